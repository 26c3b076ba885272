import pytest

from streamcheck.config.loader import load_config
from streamcheck.steps.dry_run import explain_steps
from streamcheck.steps.validation import is_made_by_steps, step_problems
from streamcheck.values.errors import ConfigError
from tests.steps.test_example import EXAMPLE


def problems(folder, step):
    (folder / "q.sql").write_text("SELECT * FROM {{ staff }} {% if n is defined %} LIMIT {{ n }} {% endif %}")
    (folder / "pipelines.py").write_text("def headcount(): ...\nraise SystemExit('validation must not run this')")
    (folder / "c.yaml").write_text(
        "connections: {w: 'sqlite:///w.db', m: 'mysql://127.0.0.1/x'}\n"
        f"datasets:\n  d:\n    connection: w\n    before:\n      - {step}\n"
    )
    try:
        config = load_config(folder / "c.yaml")
    except ConfigError as error:
        return error.problems
    return list(step_problems(config, config.datasets["d"]))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("{lode: a.csv, into: t}", "exactly one of the keys"),
        ("{load: a.csv, into: t, if_exists: append}", "mode: replace_table"),
        ("{load: a.csv, into: t, delimiter: ';'}", "under `file_options`"),
        ("{load: a.csv, into: t, file_options: {encoding: klingon}}", "not an encoding"),
        ("{load: '{{ dss }}.csv', into: t}", "did you mean 'ds'"),
        ("{load: a.csv, into: t, connection: x}", "no connection 'x'"),
        ("{load: a.csv, into: t, connection: m}", "use a job to write there"),
        ("{transform: none.sql}", "cannot read"),
        ("{transform: q.sql, args: {staf: {table: t}}}", "uses 'staff', which is not in `args`"),
        ("{transform: 'pipelines:hedcount'}", "did you mean 'headcount'"),
        ("{transform: 'nowhere:f'}", "no nowhere.py"),
        ("{merge: s, into: t}", "keys"),
        ("{job: python export.py}", "write a list"),
        ("{job: [x], wait: false, retries: 1}", "needs `wait: true`"),
    ],
)
def test_a_faulty_step_is_reported_with_its_line(tmp_path, step, cause):
    [problem] = problems(tmp_path, step)
    assert cause in problem.message
    assert problem.place.line == 6


@pytest.mark.parametrize(
    "step", ["{transform: q.sql, args: {staff: {table: t}}}", "{transform: 'pipelines:headcount'}"]
)
def test_a_sound_step(tmp_path, step):
    assert problems(tmp_path, step) == []


def test_the_example_is_explained_without_a_database(monkeypatch, tmp_path):
    monkeypatch.setenv("WAREHOUSE_URL", f"duckdb:///{tmp_path}/none.duckdb")
    config = load_config(EXAMPLE / "streamcheck.yaml")
    employees = config.datasets["employees"]
    load, _, transform, job, rejected = explain_steps(config, employees, employees.calendar.parse("2026-03-14"))
    assert load.summary == "load incoming/employees_20260314.csv into staging_employees"
    assert 'FROM "employees"' in transform.sql
    assert job.summary == "job python announce.py 2026-03-14"
    assert 'FROM "staging_employees"' in rejected.sql
    assert is_made_by_steps(config, config.datasets["headcount"])
    assert list(tmp_path.iterdir()) == []
