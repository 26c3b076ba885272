from datetime import date

from hypothesis import given
from hypothesis import strategies as st

from streamcheck.config.dataset import Dataset
from streamcheck.evaluation.history import EarlierDates


@given(
    asked=st.lists(st.tuples(st.integers(0, 6), st.sampled_from([1, 5, 40])), max_size=30),
    start_date=st.sampled_from([None, date(2026, 3, 7), date(2026, 3, 8), date(2026, 3, 9)]),
)
def test_gives_the_dates_of_a_plain_walk_in_whatever_order_it_is_asked(asked, start_date):
    """The clocks skip an hour on 8 March."""
    partition = {"grain": "hour", "timezone": "America/New_York"}
    dataset = Dataset(name="t", table="t", partition=partition, start_date=start_date)
    calendar, earlier = dataset.calendar, EarlierDates(dataset)
    hours = list(calendar.between(calendar.parse("2026-03-05T00"), calendar.parse("2026-03-08T05")))
    for back, count in asked:
        place = len(hours) - 1 - back
        expected = [hour for hour in hours[:place][::-1][:count] if not start_date or hour.name >= str(start_date)]
        assert list(earlier.before(hours[place], count)) == expected
