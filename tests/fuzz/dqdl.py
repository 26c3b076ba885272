"""Fuzz DQDL: parsing, compiling, and writing each engine's SQL. It is not part of the test run.

pip install atheris && python -m tests.fuzz.dqdl -max_total_time=60
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["streamcheck"]):
    import streamcheck.dqdl.compile
    import streamcheck.metrics.spark_sql  # noqa: F401 - otherwise imported too late to be instrumented
    from streamcheck.config.checks import DqdlCheck
    from streamcheck.config.loader import config_from_text
    from streamcheck.evaluation.evaluate import Evaluator
    from streamcheck.metrics.planner import make_plan
    from streamcheck.values.errors import ConfigError

CASES = Path(__file__).resolve().parents[3] / "shared" / "cases" / "dqdl_parse.jsonl"
CONFIG = "connections: {w: 'postgresql://127.0.0.1/never_asked'}\ndatasets: {d: {table: t}}"
EVALUATOR = Evaluator(config_from_text(CONFIG, Path()))


def plan(data: bytes) -> None:
    check = DqdlCheck.model_validate({"type": "dqdl", "rules": data.decode(errors="replace") or " "})
    dataset = EVALUATOR.config.datasets["d"].model_copy(update={"checks": (check,)})
    with contextlib.suppress(ConfigError), EVALUATOR.session(dataset, offline=True) as session:
        make_plan(session, {dataset.calendar.parse("2026-03-14"): EVALUATOR.suite(dataset).metrics}, {})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, line in enumerate(CASES.read_text().splitlines()):
            Path(corpus, str(number)).write_text(json.loads(line)["dqdl"])
        atheris.Setup([*sys.argv, corpus], plan)
        atheris.Fuzz()
