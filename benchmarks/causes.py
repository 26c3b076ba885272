"""How often a failure's cause is right, and how often one is named for a fault that has none.

    python -m benchmarks.causes                  # the tables of benchmarks/tables.py
    python -m benchmarks.causes --table my.parquet --details

The checks are the contract and the monitor that `init --from` sets up from the first 56 days, and an `interval` check
on the row count and on each sum. There is no `explain_by`. Each trial spoils one later day of the clean table with a
fault from faults.py: in the whole day, or in one segment of one or two columns that has 5% to 60% of its rows, and at
least 10. Any column with 2 to 30 values may be drawn for the segment, whether or not streamcheck may show it. A fault
is caught if an item fails that does not on the clean day.

The cause of a one-segment fault is that of the first such item that names one. It is right if it picks the same rows as
the true segment: at least 90% of those that either picks. For a whole-table fault, any cause of such an item is wrong.
If no item has a cause, a message may still name a column with its value hidden. That is never right: it is counted
apart if the column is one of the true segment's, and is wrong otherwise.
"""

import argparse
import re
import tempfile
from collections import Counter
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import yaml

import streamcheck
from benchmarks.detection import TRAINING_DAYS, set_up, write_table
from benchmarks.faults import FAULTS, DoesNotApply, spoil
from benchmarks.tables import TABLES, read_table
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS

KINDS = [name for name in FAULTS if name != "segment gone"]
SAME_ROWS = 0.9


def rows_in(day: pd.DataFrame, segment: dict) -> pd.Series:
    tests = (
        day[name].isna() if value is None else day[name].eq(value).fillna(False) for name, value in segment.items()
    )
    return pd.concat(tests, axis=1).all(axis=1)


def draw_segment(day: pd.DataFrame, categories: list[str], rng: np.random.Generator) -> dict:
    """Of two columns half of the time, each of which must then leave out a fifth of the other's rows."""
    for _ in range(100 if categories else 0):
        columns = rng.choice(categories, min(rng.integers(1, 3), len(categories)), replace=False).tolist()
        segment = day[columns].iloc[rng.integers(len(day))].to_dict()
        if not any(map(pd.isna, segment.values())):
            rows, wider = rows_in(day, segment).sum(), [rows_in(day, dict([each])).sum() for each in segment.items()]
            if max(10, 0.05 * len(day)) <= rows <= 0.6 * len(day) and (len(columns) == 1 or rows <= 0.8 * min(wider)):
                return segment
    raise DoesNotApply


def spoil_segment(day: pd.DataFrame, table: pd.DataFrame, kind: str, segment: dict, rng: np.random.Generator):
    """The segment's own columns are left alone, or there would be no segment to find."""
    inside = rows_in(day, segment)
    if kind == "segment gone":
        return day[~inside], ""
    spoilt, what = spoil(day[inside].drop(columns=[*segment]), table.drop(columns=[*segment]), FAULTS[kind], rng)
    return pd.concat([day[~inside], spoilt.assign(**segment)]).astype(day.dtypes), what


class Trials:
    def __init__(self, folder: Path, table: pd.DataFrame, dates: list[str]) -> None:
        self.file, self.path = folder / "data.duckdb", folder / "streamcheck.yaml"
        set_up(folder, table)
        write_table(folder, table)
        self._config = yaml.safe_load(self.path.read_text())
        sums = {f'SUM("{name}")': 2 for name in table.select_dtypes("number") if table[name].min() >= 0}
        interval = {"type": "interval", "metrics_thresholds": {"COUNT(*)": 1.5, **sums}}
        self._config["datasets"]["data"]["checks"].insert(0, interval)
        self._configure(explain_by="none")
        with streamcheck.load(self.path) as project:
            runs = project.backfill("data", dates[TRAINING_DAYS], dates[-1])
        self.clean = {run.partition: {each.item for each in run.checks if each.status == "fail"} for run in runs}
        self._configure()

    def _configure(self, **more: str) -> None:
        self.path.write_text(yaml.dump(self._config | {"datasets": {"data": self._config["datasets"]["data"] | more}}))

    def _database(self):
        return closing(duckdb.connect(self.file, config=dict(DUCKDB_SETTINGS)))

    def _put(self, date: str, rows: pd.DataFrame) -> None:
        with self._database() as database:
            database.execute("DELETE FROM data WHERE ds = ?", [date])
            database.from_df(rows).insert_into("data")

    def new_failures(self, date: str, day: pd.DataFrame, spoilt: pd.DataFrame) -> list:
        try:
            self._put(date, spoilt[day.columns])
            with streamcheck.load(self.path) as project:
                items = project.check("data", date).checks
        finally:
            self._put(date, day)
        return [each for each in items if each.status == "fail" and each.item not in self.clean[date]]


def outcome(day: pd.DataFrame, segment: dict | None, failed: list) -> str:
    named = next((each.cause.segment for each in failed if each.cause), None)
    hidden = [name for each in failed for name in re.findall(r"in a hidden value of ([^,;]+)", each.message)]
    if named is None:
        return "none" if not hidden else "hidden" if hidden[0] in (segment or ()) else "wrong"
    if segment is None:
        return "wrong"
    ours, true = rows_in(day, named), rows_in(day, segment)
    if (ours & true).sum() >= SAME_ROWS * (ours | true).sum():
        return "right"
    return "wider" if named.items() < segment.items() else "wrong"


def measure(name: str, trials: int, seed: int, details: bool) -> Counter:
    table, rng, score = read_table(name), np.random.default_rng(seed), Counter()
    days = {str(date): rows for date, rows in table.groupby("ds")}
    dates = list(days)[: TRAINING_DAYS + 120]
    table = table[table["ds"].astype(str) <= dates[-1]]
    categories = [
        each for each in table.select_dtypes(["string", "boolean", "integer"]) if 1 < table[each].nunique() <= 30
    ]
    with tempfile.TemporaryDirectory() as folder:
        project = Trials(Path(folder), table, dates)
        for scope, kinds in (("segment", list(FAULTS)), ("whole", KINDS)):
            for kind, _ in zip(cycle(kinds), range(trials), strict=False):
                day = days[date := str(rng.choice(dates[TRAINING_DAYS:]))]
                with suppress(DoesNotApply):
                    segment = draw_segment(day, categories, rng) if scope == "segment" else None
                    spoilt, what = (
                        spoil_segment(day, table, kind, segment, rng)
                        if segment
                        else spoil(day, table, FAULTS[kind], rng)
                    )
                    if failed := project.new_failures(date, day, spoilt):
                        score[scope, result := outcome(day, segment, failed)] += 1
                        if details and result != ("right" if segment else "none"):
                            print(f"{result}: {date}, {len(day)} rows, {kind}: {what}, in {segment}")
                            for each in sorted(failed, key=lambda each: not each.cause)[:3]:
                                print(f"    {each.item[:70]}: {each.message[-150:]}")
    report(name, score)
    return score


def report(name: str, score: Counter) -> None:
    caught = {scope: sum(n for (each, _), n in score.items() if each == scope) for scope in ("segment", "whole")}
    parts = [f"{score['segment', each]} {each}" for each in ("right", "hidden", "wider", "wrong", "none")]
    right, wrong = (
        score["segment", "right"] / (caught["segment"] or 1),
        score["whole", "wrong"] / (caught["whole"] or 1),
    )
    print(
        f"{Path(name).stem:10} one segment: {right:4.0%} of {caught['segment']} ({', '.join(parts)}); "
        f"whole table: {score['whole', 'wrong']} of {caught['whole']} named, {wrong:.1%}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--table", action="append", help=f"{', '.join(TABLES)}, or a Parquet file")
    parser.add_argument("--trials", type=int, default=48, help="of each of the two kinds, for each table")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--details", action="store_true", help="print each miss")
    options = parser.parse_args()
    names = options.table or TABLES
    report("all", sum((measure(name, options.trials, options.seed, options.details) for name in names), Counter()))
