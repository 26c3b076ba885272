"""Stored history is found by its metrics' keys, so a key that changes by accident orphans it."""

from dataclasses import MISSING, fields
from datetime import time, timedelta
from fractions import Fraction
from importlib import import_module
from pathlib import Path

import pytest

import streamcheck
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count
from streamcheck.metrics.dates import Day, Now
from streamcheck.metrics.predicates import IsNull
from streamcheck.metrics.statistics import Sum
from streamcheck.metrics.text import Keyword
from streamcheck.readers.definitions import STORED_NAMES, Definition, Source, Template, definition

PACKAGE = Path(streamcheck.__file__).parent
for path in PACKAGE.rglob("*.py"):
    if "@definition(" in path.read_text():
        import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))

LINES = Path(__file__).with_name("keys.txt").read_text().splitlines()
PINNED = [line.split() for line in LINES if not line.startswith("#")]
CLASSES = {stored.name: cls for cls, stored in STORED_NAMES.items()}

SOURCE = Source("warehouse")
NUMBERS = (1, Fraction(1, 3), 2.5)
# A value for each stored field name, and never the field's default.
VALUES = {
    "source": SOURCE,
    "reference": SOURCE,
    "references": (("other", SOURCE),),
    "where": IsNull("a"),
    "predicate": IsNull("b"),
    "predicates": (IsNull("a"), IsNull("b")),
    "metric": Count(SOURCE),
    "sql": Template("SUM(a)"),
    "condition": Template("a > 0"),
    "columns": ("a", "b"),
    "keys": (("a", "b"),),
    "values": ("é", Keyword.NULL, Keyword.EMPTY, Keyword.WHITESPACES_ONLY),
    "numbers": NUMBERS,
    "sizes": NUMBERS,
    "moments": (Day("2026-03-14"), Now(timedelta(hours=-3)), time(9, 30)),
}


def example(cls, stored_names):
    """An instance with these fields given, besides those that must be."""
    names = {field.name: name for name, field in STORED_NAMES[cls].fields.items()}
    given = [field.name for field in fields(cls) if field.default is MISSING or names.get(field.name) in stored_names]
    return cls(**{field: VALUES.get(names.get(field), names.get(field)) for field in given})


@pytest.mark.parametrize("line", PINNED, ids=lambda line: line[2])
def test_a_key_is_the_one_that_stores_hold(line):
    full, least, name, *stored_names = line
    assert (example(CLASSES[name], stored_names).key, example(CLASSES[name], ()).key) == (full, least)


def test_every_definition_is_pinned_with_all_its_fields():
    def descendants(cls):
        return {found for child in cls.__subclasses__() for found in (child, *descendants(child))}

    ours = {cls for cls in descendants(Definition) if cls.__module__.startswith("streamcheck.")}
    assert [cls for cls in ours if cls not in STORED_NAMES and not cls.__subclasses__()] == []
    named = ours & STORED_NAMES.keys()
    assert named == set(CLASSES.values()), "two classes share a stored name"
    lines = {cls: [STORED_NAMES[cls].name, *STORED_NAMES[cls].fields] for cls in named}
    missing = [
        " ".join([example(cls, line).key, example(cls, ()).key, *line])
        for cls, line in lines.items()
        if line not in [pinned[2:] for pinned in PINNED]
    ]
    assert not missing, "add to keys.txt:\n" + "\n".join(missing)


def test_python_names_are_no_part_of_a_key(monkeypatch):
    monkeypatch.setattr("streamcheck.readers.definitions.STORED_NAMES", dict(STORED_NAMES))

    @definition("Sum(source, column)")
    class Total(Metric):
        of: str

    assert Total(SOURCE, of="amount").key == Sum(SOURCE, column="amount").key
