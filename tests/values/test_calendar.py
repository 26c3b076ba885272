from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcheck import UsageError
from streamcheck.values.calendar import Calendar

BERLIN_HOURS = Calendar("hour", "Europe/Berlin")


@pytest.mark.parametrize("name", ["2026-03-14", " 20260314 ", date(2026, 3, 14), "2026-03-14T00:00:00"])
def test_spellings_of_a_day(name):
    assert Calendar().parse(name).name == "2026-03-14"


@pytest.mark.parametrize("name", ["2026-02-30", "14/03/2026", "2026-03-14T05", "9999-01-01", "2026-03-14'--", ""])
def test_what_is_no_day_is_refused(name):
    with pytest.raises(UsageError):
        Calendar().parse(name)


def test_daylight_saving():
    day = Calendar("day", "Europe/Berlin").parse("2026-03-29")
    assert day.end - day.start == timedelta(hours=23)
    repeated = BERLIN_HOURS.parse("2026-10-25T02")
    assert repeated.end - repeated.start == timedelta(hours=2)
    assert BERLIN_HOURS.next(BERLIN_HOURS.parse("2026-03-29T01")).name == "2026-03-29T03"
    assert BERLIN_HOURS.days_before(BERLIN_HOURS.parse("2026-03-30T05"), 7).name == "2026-03-23T05"
    with pytest.raises(UsageError, match="skip"):
        BERLIN_HOURS.parse("2026-03-29T02")


@given(
    st.sampled_from(["day", "hour"]),
    st.sampled_from(["UTC", "Europe/Berlin", "America/Santiago", "America/New_York", "Asia/Kolkata"]),
    st.sampled_from(
        [datetime(2026, m, d, tzinfo=UTC) for m, d in [(3, 7), (3, 28), (4, 4), (9, 5), (10, 24), (10, 31)]]
    ),
    st.integers(0, 72 * 60),
)
def test_partitions_tile_time(grain, zone, near_a_change, minutes):
    calendar, instant = Calendar(grain, zone), near_a_change + timedelta(minutes=minutes)
    partition = calendar.containing(instant)
    assert partition.start <= instant < partition.end
    assert calendar.next(partition).start == partition.end
    assert calendar.previous(partition).end == partition.start
    assert calendar.parse(partition.name) == partition


def test_a_day_spans_its_hours():
    now = datetime(2026, 3, 29, 22, 30, tzinfo=UTC)  # already the 30th in Berlin
    for name in ("2026-03-29", "20260329", date(2026, 3, 29), "yesterday"):
        assert [each.name for each in BERLIN_HOURS.span(name, now)] == ["2026-03-29T00", "2026-03-29T23"]
    assert [each.name for each in BERLIN_HOURS.span("2026-03-29T00")] == ["2026-03-29T00"] * 2
    assert [each.name for each in BERLIN_HOURS.days.span("today", now)] == ["2026-03-30"] * 2
    with pytest.raises(UsageError, match="an hour such as 2026-03-14T05"):
        BERLIN_HOURS.parse("today", now)


def test_positions_follow_the_local_clock():
    before, after = BERLIN_HOURS.parse("2026-03-28T09"), BERLIN_HOURS.parse("2026-03-29T09")
    assert after.position - before.position == BERLIN_HOURS.per_days() == 24


@pytest.mark.parametrize(("name", "label"), [("2026-03-04", "4 Mar"), ("2026-03-04T05", "4 Mar 05:00")])
def test_a_stored_name_tells_its_calendar(name, label):
    calendar = Calendar.of_name(name)
    assert calendar.label(calendar.parse(name)) == label
