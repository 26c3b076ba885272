"""How many faults recommended rules catch, and how often they alarm on days that were left alone.

    python -m benchmarks.recommend                     # every table in benchmarks/tables.py
    python -m benchmarks.recommend --further           # with the subtler faults
    python -m benchmarks.recommend --table stops --seeds 1 --details
    python -m benchmarks.recommend --table my.parquet  # any table with a date column `ds`

Rules are recommended from the first 56 days. One later day in five then gets a fault, and the days are backfilled in
order, so every fault stays in the history of the days after it. It counts as caught if a rule fails that does not fail
on that day of the clean table. An alarm on any other day is false, storm or not.
One draw of faults differs from the next, but the untouched days are mostly the same ones under every seed.

The method was changed in response to every one of these tables but the sales and the ratings, so expect less of it on a
new table. Whoever changes it again should leave those two alone, or hold out another first.
"""

import argparse
import json
import math
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import streamcheck
from benchmarks.faults import FAULTS, FURTHER_FAULTS, DoesNotApply, Fault, spoil
from benchmarks.tables import TABLES, read_table
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from streamcheck.recommend.recommender import recommend
from streamcheck.values.messages import FAILING

TRAINING_DAYS = 56
FAULTY_SHARE = 0.2


def with_faults(
    table: pd.DataFrame, seed: int, known: dict[str, Fault]
) -> tuple[pd.DataFrame, dict[str, tuple[str, str]]]:
    rng = np.random.default_rng(seed)
    days = {str(date): rows for date, rows in table.groupby("ds")}
    later = list(days)[TRAINING_DAYS:]
    kinds, faults = cycle(rng.permutation(list(known)).tolist()), {}
    for date in rng.choice(later, round(len(later) * FAULTY_SHARE), replace=False).tolist():
        while date not in faults:
            try:
                days[date], what = spoil(days[date], table, known[kind := next(kinds)], rng)
            except DoesNotApply:
                continue
            faults[date] = kind, what
    return pd.concat(days.values(), ignore_index=True), faults


def one_day_bounds(day: pd.DataFrame) -> list[str]:
    """Rules in the manner of AWS Glue's recommendations, from one day. Those that fail on it are dropped later."""

    def lower_bound(share: float) -> float:
        return math.floor(100 * (share - 1.96 * math.sqrt(share * (1 - share) / len(day)))) / 100

    rules = [f"RowCount between {len(day) // 2} and {2 * len(day)}"]
    for name in day.columns.drop("ds"):
        values, filled = day[name].dropna(), day[name].notna().mean()
        if filled > 0.2:
            rules.append(f'IsComplete "{name}"' if filled == 1 else f'Completeness "{name}" >= {lower_bound(filled)}')
        if values.empty:
            continue
        counts = values.value_counts()
        if values.dtype in ("string", "Int64") and len(counts) <= 120 and (counts == 1).mean() <= 0.1:
            rules.append(f'ColumnValues "{name}" in {json.dumps(list(map(str, counts.index)))}')
        if values.dtype == "string":
            lengths = values.str.len()
            rules.append(f'ColumnLength "{name}" between {lengths.min() - 1} and {lengths.max() + 1}')
        if values.dtype in ("Int64", "Float64"):
            rules.append(f'ColumnValues "{name}" between {values.min() - 1:f} and {values.max() + 1:f}')
            spread = values.std(ddof=0)
            rules.append(f'StandardDeviation "{name}" between {0.95 * spread:.2f} and {1.05 * spread:.2f}')
        if filled == 1 and len(counts) > 0.95 * len(day):
            rules.append(f'Uniqueness "{name}" > 0.95')
    return rules


def three_deviations(table: pd.DataFrame) -> list[str]:
    """The row count, and each column's completeness and mean, within three standard deviations of the last 28 days."""
    metrics = ["RowCount", *(f'Completeness "{name}"' for name in table.columns.drop("ds"))]
    metrics += [f'Mean "{name}"' for name in table.select_dtypes("number")]
    return [
        f"({metric} >= avg(last(28)) - (3 * std(last(28)))) and ({metric} <= avg(last(28)) + (3 * std(last(28))))"
        for metric in metrics
    ]


def as_ruleset(rules: list[str]) -> str:
    return "Rules = [\n" + ",\n".join(rules) + "\n]"


def make_project(folder: Path, table: pd.DataFrame, rulesets: dict[str, str]) -> Path:
    folder.mkdir()
    with duckdb.connect(folder / "data.duckdb", config=dict(DUCKDB_SETTINGS)) as database:
        database.from_df(table).create("data")
    checks = [{"name": name, "type": "dqdl", "rules": rules} for name, rules in rulesets.items()]
    config = {"connections": {"db": "duckdb:///data.duckdb"}, "datasets": {"data": {"table": "data", "checks": checks}}}
    (folder / "streamcheck.yaml").write_text(json.dumps(config))
    return folder / "streamcheck.yaml"


def contestants(folder: Path, table: pd.DataFrame, dates: list[str]) -> dict[str, str]:
    """Each ruleset is made from a database that holds the training days and no others."""
    last = dates[TRAINING_DAYS - 1]
    training = table[table["ds"].astype(str) <= last]
    bounds = one_day_bounds(training[training["ds"].astype(str) == last])
    with streamcheck.load(make_project(folder, training, {"bounds": as_ruleset(bounds)})) as project:
        dataset = project.config.dataset("data")
        recommended = recommend(project.evaluator, dataset, dataset.calendar.parse(last), TRAINING_DAYS).ruleset
        tried = [item for item in project.check("data", last).checks if item.name == "bounds"]
    return {
        "recommended": recommended,
        "one day's bounds": as_ruleset(
            [rule for rule, item in zip(bounds, tried, strict=True) if item.status == "pass"]
        ),
        "3 deviations": as_ruleset(three_deviations(table)),
    }


@dataclass
class Score:
    caught: Counter = field(default_factory=Counter)
    false_alarms: int = 0
    alarms_when_clean: int = 0


def failures(folder: Path, table: pd.DataFrame, rulesets: dict[str, str], dates: list[str]) -> dict[str, set]:
    """For each day after the training, the contestant, rule and status of whatever would page."""
    with streamcheck.load(make_project(folder, table, rulesets)) as project:
        runs = project.backfill("data", dates[TRAINING_DAYS], dates[-1])
    return {
        run.partition: {(item.name, item.item, item.status) for item in run.checks if item.status in FAILING}
        for run in runs
        if run.partition in dates
    }


def measure(name: str, known: dict[str, Fault], seeds: range, details: bool) -> None:
    table = read_table(name)
    dates = sorted(map(str, table["ds"].unique()))
    injected, untouched = Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        rulesets = contestants(Path(folder, "training"), table, dates)
        scores = {contestant: Score() for contestant in rulesets}
        if details:
            print(rulesets["recommended"])
        clean = failures(Path(folder, "clean"), table, rulesets, dates)
        for contestant, score in scores.items():
            score.alarms_when_clean = sum(any(each[0] == contestant for each in failed) for failed in clean.values())
        for seed in seeds:
            spoilt, faults = with_faults(table, seed, known)
            injected.update(kind for kind, _ in faults.values())
            untouched += len(clean) - len(faults)
            for date, failed in failures(Path(folder, str(seed)), spoilt, rulesets, dates).items():
                if fault := faults.get(date):
                    failed = {each for each in failed - clean[date] if each[2] == "fail"}
                for contestant in {each[0] for each in failed}:
                    if fault:
                        scores[contestant].caught[fault[0]] += 1
                    else:
                        scores[contestant].false_alarms += 1
                ours = sorted(rule[:70] for contestant, rule, _ in failed if contestant == "recommended")
                if details and bool(ours) != bool(fault):
                    print(f"seed {seed}, {date}:", f"missed {': '.join(fault)}" if fault else f"false {ours}")
    title = f"{name}: {len(table):,} rows, {len(dates)} days, {len(seeds)} seeds"
    report(title, scores, injected, untouched, len(clean))


def report(title: str, scores: dict[str, Score], injected: Counter, untouched: int, days: int) -> None:
    def line(label: str, counts: list[int], of: int) -> None:
        print(f"{label:18}" + "".join(f"{count}/{of} {count / of:6.1%}".rjust(20) for count in counts))

    print(f"\n{title}\n{'':18}" + "".join(name.rjust(20) for name in scores))
    for kind in FAULTS | FURTHER_FAULTS:
        if injected[kind]:
            line(kind, [score.caught[kind] for score in scores.values()], injected[kind])
    line("FAULTS CAUGHT", [score.caught.total() for score in scores.values()], injected.total())
    line("FALSE ALARMS", [score.false_alarms for score in scores.values()], untouched)
    line("with no faults in", [score.alarms_when_clean for score in scores.values()], days)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--table", action="append", help=f"{', '.join(TABLES)}, or a Parquet file")
    parser.add_argument("--further", action="store_true", help="put in the subtler faults instead")
    parser.add_argument("--seeds", type=int, default=4, help="how many times to draw faults")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--details", action="store_true", help="print the rules, each miss and each false alarm")
    options = parser.parse_args()
    draws = range(options.first_seed, options.first_seed + options.seeds)
    for table_name in options.table or TABLES:
        measure(table_name, FURTHER_FAULTS if options.further else FAULTS, draws, options.details)
