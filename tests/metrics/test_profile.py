"""Each plan for a profile is held to the same figures, worked out here from the rows."""

import json
import math
import random
from collections import Counter
from datetime import date, timedelta

import pytest

from streamcheck.metrics import by_value
from streamcheck.metrics.measure import measure
from streamcheck.metrics.profile import Profile
from streamcheck.readers.definitions import Source
from streamcheck.values.privacy import hidden_name

DAYS = [date(2026, 3, 1) + timedelta(number) for number in range(4)]
COLUMNS = {"ds": "date", "serial": "bigint", "kind": "text", "shelf": "bigint", "word": "text", "weight": "double"}


def rows_of(day, dice):
    """The second day has too many shelves for segments, the third repeats rows, and the last has none."""
    number = DAYS.index(day)
    rows = [
        {
            "ds": day,
            "serial": serial if number < 2 else dice.choice([serial, serial, None]),
            "kind": dice.choice(["a", "A", "a ", " b", "", None]),
            "shelf": dice.choice([None, dice.randrange(-1, 60 if number == 1 else 29)]),
            "word": f"w{dice.randrange(150 if number else 5000)}",
            "weight": dice.choice([None, 0.5, -2.25, dice.randrange(1, 900) + 0.5]),
        }
        for serial in range(300 * (number < 3))
    ]
    return rows + rows[:7] * (number == 2)


def profiles(warehouse, days, rows_expected):
    with warehouse.load({"t": {"table": "t", "checks": [{"type": "monitor"}]}}) as project:
        dataset = project.config.datasets["t"]
        profile, dates = Profile(Source.of(dataset)), [dataset.calendar.parse(day) for day in days]
        project.evaluator.databases.row_counts[profile.source] = rows_expected
        with project.evaluator.session(dataset) as session:
            readings = measure(session, {each: [profile] for each in dates})
    return [json.loads(readings[each][profile.key] or "null") for each in dates]


def term(figure, value):
    if figure.endswith(" squared"):
        return term(figure.split()[0], value) ** 2
    if figure in ("size", "length"):
        return math.log((abs if figure == "size" else len)(value) or 1)
    return {
        "values": lambda: True,
        "zero": lambda: value == 0,
        "negative": lambda: value < 0,
        "fraction": lambda: value % 1 != 0,
        "blank": lambda: value == "",
        "padded": lambda: value != value.strip(),
        "lower": lambda: value != value.upper(),
        "upper": lambda: value != value.lower(),
    }[figure]()


def by_checksum(counts):
    return dict(sum((Counter({hidden_name(value): rows}) for value, rows in counts), Counter()))


@pytest.mark.parametrize("are_many", [False, True], ids=["few rows", "many rows"])
def test_every_plan_gives_the_figures_of_the_rows(warehouse, monkeypatch, sent, are_many):
    monkeypatch.setattr(by_value, "MANY_ROWS", 100 if are_many else 1000)
    monkeypatch.setattr(by_value, "_MOST_COMBINATIONS", 200)
    dice = random.Random(0)
    tables = [rows_of(day, dice) for day in DAYS]
    warehouse.create("t", COLUMNS, [tuple(row.values()) for rows in tables for row in rows])
    *found, empty = profiles(warehouse, DAYS, 300)
    assert sum("GROUPING SETS" in sql for sql in sent) == 2 * (are_many and warehouse.dialect.grouping_sets)
    assert empty is None
    assert [set(each["segments"]) - {"", "kind"} for each in found] == [{"shelf"}, {"word"}, {"shelf", "word"}]
    for day, rows, summary in zip(DAYS, tables, found, strict=False):
        assert profiles(warehouse, [day], 300) == [summary]
        assert summary["repeats"] == len(rows) - len({tuple(row.values()) for row in rows})
        for name in list(COLUMNS)[1:]:
            counts = Counter(str(row[name]) for row in rows if row[name] is not None)
            is_complete = len(counts) <= (200 if COLUMNS[name] == "text" else 30)
            commonest = sorted(counts.items(), key=lambda each: (-each[1], each[0]))[: None if is_complete else 10]
            assert (name in summary["complete"], summary["counts"][name]) == (is_complete, by_checksum(commonest))
        for by, segments in summary["segments"].items():
            assert not by or segments.keys() == summary["counts"][by].keys()
            for segment, sums in segments.items():
                own = [row for row in rows if not by or (row[by] is not None and hidden_name(str(row[by])) == segment)]
                expected = [
                    sum(term(figure, row[name]) for row in own if row[name] is not None)
                    for name, figure in summary["figures"]
                ]
                assert sums == pytest.approx([len(own), *expected], abs=0.002)


def test_a_column_that_tells_the_rows_apart_spares_the_scan_for_repeats(sqlite, sent):
    sqlite.create("t", {"ds": "date", "serial": "bigint"}, [(DAYS[0], 1), (DAYS[0], 2), (DAYS[0], None)])
    for statements in (3, 2):
        sent.clear()
        assert profiles(sqlite, DAYS[:1], 3)[0]["repeats"] == 0
        assert sum("sc_source" in sql for sql in sent) == statements
        sqlite.execute("UPDATE t SET serial = 3 WHERE serial IS NULL")


@pytest.mark.parametrize("rows_expected", [1, 10**6])
def test_values_are_told_apart_by_their_characters_and_zero_has_one_name(new_warehouse, rows_expected):
    duckdb = new_warehouse("duckdb")
    duckdb.create("t", {"ds": "date", "kind": "VARCHAR COLLATE NOCASE", "weight": "double"})
    values = "('a', '-0.0'), ('A', '0.0'), (chr(160) || 'a', '0.0')"
    duckdb.execute(f"INSERT INTO t SELECT '{DAYS[0]}', * FROM (VALUES {values})")
    [summary] = profiles(duckdb, DAYS[:1], rows_expected)
    assert summary["counts"] == {
        "kind": by_checksum([("a", 1), ("A", 1), ("\N{NO-BREAK SPACE}a", 1)]),
        "weight": by_checksum([("0.0", 3)]),
    }
    assert summary["segments"][""][""][1 + summary["figures"].index(["kind", "padded"])] == 1
