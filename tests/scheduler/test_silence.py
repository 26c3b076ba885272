"""The learnt deadline tells of a silence once, and does nothing else."""

from datetime import timedelta

import pytest

from streamcheck.scheduler.errors import NoVerdict
from tests.scheduler.rig import day


def after_14_days(rig, **dataset):
    """It ends at 01:00 on 28 March, when the 27th has landed."""
    rig.configure(t=dataset)
    rig.fill("t", *map(day, range(14, 32)))
    rig.worker()
    for number in range(14, 28):
        rig.advance(days=int(number > 14))
        rig.land("t", day(number))
        assert rig.settle() == [("t", day(number), "pass")]


def later(rig, **duration):
    rig.advance(**duration)
    return [(date, status) for _, date, status in rig.settle()]


def test_one_missing_for_each_silence(rig):
    after_14_days(rig)
    assert later(rig, days=1, hours=5) == []
    assert later(rig, hours=1) == [(day(28), "missing")]
    assert (rig.last[0]["change"], rig.last[0]["trigger"]) == ("new", "deadline")
    assert (
        rig.last[0]["message"]
        == "nothing has landed; going by earlier landings, it was due at about 2026-03-29 01:00 UTC"
    )
    rig.land("t", day(20))  # a repair does not end the silence
    assert later(rig, hours=1) == [(day(20), "pass")]
    assert later(rig, days=2) == []
    rig.land("t", day(28), day(29), day(30))
    rig.settle()
    assert [run["change"] for run in rig.last] == ["recovered", None, None]
    assert later(rig, days=1) == [(day(31), "missing")]


def test_wait_order_and_backfills_ignore_it(sqlite_rig):
    rig = sqlite_rig
    after_14_days(rig, depends_on_past=True)
    assert later(rig, days=2) == [(day(28), "missing")]
    with pytest.raises(NoVerdict, match="nothing has landed"):
        rig.runner().wait("t", day(28), timedelta())
    rig.land("t", day(29))
    assert rig.settle() == [("t", day(29), "pass")]
    assert [run.partition for run in rig.runner().backfill("t", day(27), day(29))] == [day(28)]


def test_a_date_that_a_command_has_run_is_not_missing(sqlite_rig):
    rig = sqlite_rig
    after_14_days(rig)
    rig.runner().run("t", day(28))
    rig.settle()
    assert later(rig, days=1, hours=7) == []
    assert later(rig, days=1) == [(day(29), "missing")]


def test_it_takes_over_at_once_when_a_written_deadline_is_removed(sqlite_rig):
    after_14_days(sqlite_rig, deadline="20h")
    sqlite_rig.configure(t={})
    sqlite_rig.land("t", day(28))
    assert later(sqlite_rig, days=1) == [(day(28), "pass")]
    assert later(sqlite_rig, days=1, hours=12) == [(day(29), "missing")]


def test_deadline_none_turns_it_off(sqlite_rig):
    after_14_days(sqlite_rig, deadline="none")
    assert later(sqlite_rig, days=30) == []
