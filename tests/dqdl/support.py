"""Shorthands for running rules."""

import json
from datetime import UTC, datetime

from streamcheck.evaluation.history import EmptyRepository
from streamcheck.values.time_limit import TimeLimit
from tests.warehouses import DAY

NOW = datetime(2026, 3, 14, 12, tzinfo=UTC)
WHOLE = {"partition": "none", "allow_empty": True}


def cases(shared, name):
    return [json.loads(line) for line in (shared / "cases" / name).read_text(encoding="utf-8").splitlines()]


def dataset(rules, references=None, **settings):
    text = rules if isinstance(rules, str) else f"Rules = [ {', '.join(rules)} ]"
    return {"checks": [{"type": "dqdl", "rules": text, "references": references or {}}], **settings}


def evaluate(project, name="t", date=DAY, clock=NOW):
    """One date, with the clock standing still."""
    found = project.config.dataset(name)
    (evaluation,) = project.evaluator.evaluate(
        found, [found.calendar.parse(date)], EmptyRepository(), clock=clock, time_limit=TimeLimit()
    )
    return evaluation


def judged(warehouse, rules, references=None, **settings):
    """The items that `rules` give on the whole of the table `t`."""
    with warehouse.load({"t": dataset(rules, references, **{"table": "t", **WHOLE, **settings})}) as project:
        return evaluate(project).items


def assert_verdicts(warehouse, expected, **settings):
    """`expected` maps each rule to its status, or to its status and value."""
    items = judged(warehouse, list(expected), **settings)
    wrong = {
        rule: (item.status, item.value, item.message)
        for (rule, wanted), item in zip(expected.items(), items, strict=True)
        if wanted not in (item.status, (item.status, item.value))
    }
    assert not wrong, wrong
    return dict(zip(expected, items, strict=True))
