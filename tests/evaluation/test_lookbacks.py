from hypothesis import given
from hypothesis import strategies as st

from streamcheck.evaluation.lookbacks import timeline
from streamcheck.values.calendar import Calendar

CALENDAR = Calendar("hour", "America/New_York")  # the clocks skip an hour on 8 March
HOURS = list(CALENDAR.between(CALENDAR.parse("2026-03-05T00"), CALENDAR.parse("2026-03-08T08")))


@given(st.integers(70, 76), st.integers(0, 3), st.sampled_from([1, 5, 40]), st.sampled_from([None, 48, 72, 79]))
def test_a_timeline_has_the_dates_of_a_plain_walk(first, more, reach, start):
    found = timeline(CALENDAR, HOURS[first], HOURS[first + more], reach, start and HOURS[start])
    assert list(found) == HOURS[max(first - reach, start or 0) : first + more + 1]
