"""streamcheck through its Python API, with default settings. A backfill stores its runs.

Variant "dqdl" spells every check as a rule, but for the three changes against a week before. "plain" has `column` and
`table` checks for the key, the ranges, the extremes and the row condition.
By default it also looks for the causes of the four failures, which no peer does. "+no-causes" sets `explain_by: none`.
A DuckDB file is opened and closed for each run, so that its writers are not locked out. The others keep it open.
"""

import json
from pathlib import Path

import harness
import suite as s

import streamcheck

MARGIN = 0.005  # finer than any of the values


def checks(in_dqdl):
    def column(name, column, **statistics):
        return {"name": name, "type": "column", "column_mapping": {column: statistics}}

    def rule(name, text):
        return {"name": name, "type": "dqdl", "rules": f"Rules = [{text}]"}

    def between(low, high):  # DQDL's leaves out its ends
        return f"between {low - MARGIN} and {high + MARGIN}"

    yield rule("row_count", f"RowCount between {s.ROW_COUNT[0]} and {s.ROW_COUNT[1]}")
    for c in s.NOT_NULL:
        yield rule(f"complete_{c}", f'IsComplete "{c}"')
    yield rule("complete_email", f'Completeness "email" >= {1 - s.EMAIL_MAX_NULL_PERCENT / 100}')
    if in_dqdl:
        yield rule("unique_order_id", 'IsUnique "order_id"')
    else:
        yield column("unique_order_id", "order_id", unique_check={"equal_to": 0})
    for c, values in s.ACCEPTED.items():
        yield rule(f"accepted_{c}", f'ColumnValues "{c}" in {json.dumps(values)}')
    for c, (low, high) in s.RANGES.items():
        if in_dqdl:
            unless_null = f' where "{c} is not null"' if c == "discount" else ""  # NULL fails a rule
            yield rule(f"range_{c}", f'ColumnValues "{c}" {between(low, high)}{unless_null}')
        else:
            yield column(f"range_{c}", c, min={"geq_to": low}, max={"leq_to": high})
    for name, (function, c, low, high) in s.BOUNDS.items():
        if function not in ("min", "max"):
            yield rule(name, f'{"Mean" if function == "avg" else "Sum"} "{c}" between {low} and {high}')
        elif in_dqdl:
            yield rule(name, f'CustomSql "select {function}({c}) from primary" {between(low, high)}')
        else:
            yield column(name, c, **{function: {"geq_to": low, "leq_to": high}})
    yield rule("length_email", f'ColumnLength "email" <= {s.EMAIL_MAX_LENGTH}')
    yield rule("regex_sku", f'ColumnValues "sku" matches "{s.SKU_REGEX}"')
    if in_dqdl:
        yield rule("predicate", f'CustomSql "select count(*) from primary where not ({s.PREDICATE})" = 0')
    else:
        yield {"name": "predicate", "type": "table", "checks": {"same_day": {"check_statement": s.PREDICATE}}}
    for name, (metric, limit) in s.CHANGES.items():
        yield {
            "name": name,
            "type": "interval",
            "ratio_formula": "relative_diff",
            "metrics_thresholds": {metric: limit},
        }


def verdicts(run):
    passed = {}
    for item in run.checks:
        if item.status in ("error", "skip"):
            raise RuntimeError(f"{item.name}: {item.message}")
        passed[item.name] = passed.get(item.name, True) and item.status == "pass"
    return passed


def make(engine, target, variant):
    config = Path(harness.HOME.name, "streamcheck.yaml")
    url = f"duckdb:///{target}" if engine == "duckdb" else target
    dataset = {"table": "orders", "checks": list(checks(in_dqdl=variant.startswith("dqdl")))}
    if variant.endswith("+no-causes"):
        dataset["explain_by"] = "none"
    config.write_text(json.dumps({"connections": {"db": url}, "datasets": {"orders": dataset}}))
    project = streamcheck.load(config)

    def check(ds):
        return verdicts(project.check("orders", ds))

    def backfill(days):
        return {run.partition: verdicts(run) for run in project.backfill("orders", days[0], days[-1], reprocess="all")}

    check.backfill = backfill
    return check


if __name__ == "__main__":
    harness.serve(make)
