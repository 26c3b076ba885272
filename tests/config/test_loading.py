from datetime import timedelta
from textwrap import dedent

import pytest
from sqlalchemy import make_url

import streamcheck
from streamcheck import ConfigError

CONNECTION = "connections: {warehouse: 'sqlite:///shop.db'}\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, **files):
        for name, content in {"streamcheck.yaml": text, **files}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        with streamcheck.load(tmp_path / "streamcheck.yaml") as project:
            return project.config

    return write_and_load


@pytest.fixture
def problems(load):
    def refused(text, **files):
        with pytest.raises(ConfigError) as raised:
            load(text, **files)
        return [(p.place.file.rsplit("/", 1)[-1], p.place.line, p.message) for p in raised.value.problems]

    return refused


def test_defaults_and_paths_start_at_the_configs_folder(load, tmp_path):
    config = load(CONNECTION + "datasets: {orders: {table: orders}}")
    assert make_url(config.store).database == str(tmp_path / "streamcheck.db")
    assert make_url(config.connections["warehouse"].url).database == str(tmp_path / "shop.db")
    assert config.http == ("127.0.0.1", 9464)
    assert config.datasets["orders"].connection == "warehouse"
    assert config.datasets["orders"].partition.column == "ds"


def test_every_error_is_reported_at_once_with_its_line(problems):
    found = problems("""\
        connections: {warehouse: 'sqlite:///shop.db'}
        stor: x
        datasets:
          orders:
            tabel: orders
            checks:
              - type: interval
                metrics_threshold: {"COUNT(*)": 1.5}
                task_id: volume
          users:
            table: users
            connection: warehous
          clicks:
            table: clicks
            checks:
              - {type: sql, sql: "SELECT {{ dss }}"}
        """)
    assert [(line, message.split(": ", 1)[-1]) for _, line, message in found] == [
        (2, "unknown key 'stor'; did you mean 'store'?"),
        (5, "unknown key 'tabel'; did you mean 'table'?"),
        (8, "unknown key 'metrics_threshold'; did you mean 'metrics_thresholds'?"),
        (9, "unknown key 'task_id': write `name` instead"),
        (12, "there is no connection 'warehous'; did you mean 'warehouse'?"),
        (16, "check 'sql': cannot render the template: 'dss' is undefined; did you mean 'ds'?"),
    ]


@pytest.mark.parametrize(
    ("dataset", "said"),
    [
        ("{table: t, files: x.csv}", "not both"),
        ("{}", "nothing here could ever fail"),
        ("{table: t, partition: dt}", "{column: dt}"),
        ("{table: t, partition: {timezone: Europe/Berln}}", "did you mean 'Europe/Berlin'"),
        ("{table: t, partition: {format: yyyyMMdd}}", "%Y%m%d"),
        ("{table: t, partition: {grain: hour, format: '%Y%m%d'}}", "does not name one hour"),
        ("{table: t, deadline: soon}", "not a duration"),
        ("{table: t, upstream: [d]}", "circle: d -> d"),
        ("{table: t, extends: base}", "no template 'base'"),
        ("{table: t, checks: [{type: sql, sql: SELECT 1}, {type: sql, sql: SELECT 2}]}", "`name` of its own"),
        ("{table: t, checks: [{name: not_empty, type: sql, sql: SELECT 1}]}", "built-in"),
        ("{table: t, checks: [{type: sql, sql: gone.sql}]}", "gone.sql: No such file"),
        ("{table: t, checks: [{sql: SELECT 1}]}", "`type` is missing"),
        ("{checks: [{type: interval, metrics_thresholds: {'COUNT(*)': 2}}]}", "no rows to read"),
        ("{table: t, checks: [{type: column, column_mapping: {a: {min: {geq: 1}}}}]}", "did you mean 'geq_to'"),
        ("{table: t, checks: [{type: sql, sql: \"{{ ''.__class__.__mro__ }}\"}]}", "unsafe"),
        ("{checks: [{type: value, sql: SELECT 1, pass_value: 1, tolerance: -0.1}]}", "not a tolerance"),
        ("{table: t, table: u}", "given twice"),
        ("{table: {{ ds }}}", "needs quotes"),
        ("{table: !!python/object:os.system t}", "tags"),
    ],
)
def test_a_mistake_is_named(problems, dataset, said):
    [(_, line, message)] = problems(f"{CONNECTION}datasets:\n  d: {dataset}")
    assert said in message
    assert line == 3


def test_templates_share_settings_and_a_check_of_the_same_name_replaces(load):
    config = load(
        """\
        connections: {warehouse: 'sqlite:///shop.db'}
        include: teams/*.yaml
        templates:
          base:
            owner: data
            partition: {column: dt}
            params: {low: 1, high: 2}
            checks: [{name: a, type: sql, sql: SELECT 1}, {name: b, type: sql, sql: SELECT 2}]
          tokyo: {extends: base, partition: {timezone: Asia/Tokyo}, deadline: 6h}
        """,
        **{
            "teams/pay.yaml": """\
            datasets:
              orders:
                extends: [tokyo, base]
                table: o
                params: {high: 3}
                checks: [{name: b, type: sql, sql: SELECT 3}]
            """
        },
    )
    orders = config.datasets["orders"]
    assert (orders.owner, orders.partition.column, orders.partition.timezone) == ("data", "dt", "Asia/Tokyo")
    assert orders.params == {"low": 1, "high": 3}
    assert orders.deadline.after == timedelta(hours=6)
    assert [check.sql for check in orders.checks] == ["SELECT 1", "SELECT 3"]


def test_problems_in_an_included_file_name_that_file(problems):
    found = problems(
        CONNECTION + "include: [more.yaml, none/*.yaml]\ndatasets: {a: {table: a}}",
        **{"more.yaml": "store: x\ndatasets:\n  a: {table: a}\n  b: {tabl: b}"},
    )
    assert [(file, line) for file, line, _ in found] == [
        ("more.yaml", 1),
        ("more.yaml", 3),
        ("more.yaml", 4),
        ("streamcheck.yaml", 2),
    ]
    assert "already defined" in found[1][2]


def test_variables_expand_outside_sql_only(load, problems, monkeypatch):
    monkeypatch.setenv("TEAM", "payments")
    text = CONNECTION + "datasets: {d: {table: '${TABLE:-t}', owner: '${TEAM} $${TEAM}', where: \"a = '${TEAM}'\"}}"
    dataset = load(text).datasets["d"]
    assert (dataset.table, dataset.owner, dataset.where) == ("t", "payments ${TEAM}", "a = '${TEAM}'")
    monkeypatch.delenv("TEAM")
    assert problems(text) == [("streamcheck.yaml", 2, "the environment variable TEAM is not set")]


@pytest.mark.parametrize("given", ["p@ss/w0rd", "p%40ss%2Fw0rd"])
def test_a_password_from_the_environment_may_be_encoded_or_not(load, monkeypatch, given):
    monkeypatch.setenv("DB_LOGIN", given)
    config = load("connections: {w: 'postgres://me:${DB_LOGIN}@db/shop'}")
    url = make_url(config.connections["w"].url)
    assert (url.password, url.host, url.drivername) == ("p@ss/w0rd", "db", "postgresql")
    assert "w0rd" not in repr(config)


def test_bare_words_keep_their_text(load):
    config = load(CONNECTION + "datasets: {no: {table: t, params: {a: NO, b: 06:00, c: 007, d: 1e3, e: 2026-03-14}}}")
    assert config.datasets["no"].params == {"a": "NO", "b": "06:00", "c": "007", "d": 1000.0, "e": "2026-03-14"}


def test_anchors_and_merges_work(load):
    config = load(CONNECTION + "datasets:\n  a: &a {table: a, owner: x}\n  b: {<<: *a, table: b}")
    assert (config.datasets["b"].table, config.datasets["b"].owner) == ("b", "x")


def test_files_saved_on_windows_read_alike(load):
    text = CONNECTION + "datasets:\n  d:\n    checks: [{type: sql, sql: q.sql}]\n"
    saved = {
        name: ("\ufeff" + t.replace("\n", "\r\n")).encode() for name, t in {"c": text, "q": "SELECT\n1;\n"}.items()
    }
    assert load(saved["c"], **{"q.sql": saved["q"]}).datasets["d"].checks[0].sql == "SELECT\n1;\n"


def test_another_encoding_is_refused_with_the_cause(problems):
    assert "not UTF-8 text (line 2)" in problems(b"datasets:\n  caf\xe9: {}")[0][2]


def test_aliases_that_multiply_are_refused(problems):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 30)]
    assert "aliases expand past the limit" in problems("\n".join(["l0: &l0 [x]", *levels]))[0][2]


def test_deep_nesting_is_refused(problems):
    assert "nested deeper" in problems("a: " + "[" * 60 + "]" * 60)[0][2]
    assert "nest" in problems("a: " + "[" * 100_000)[0][2]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_files_url_with_two_slashes_is_refused(problems, engine):
    [(_, line, message)] = problems(f"connections:\n  w: {engine}://shop.db")
    assert (line, f"{engine}:///shop.db" in message) == (2, True)


def test_a_database_file_may_be_under_home(load, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert make_url(load("store: sqlite:///~/runs.db").store).database == str(tmp_path / "home/runs.db")


def test_a_variable_is_a_number_where_that_keeps_its_spelling(load):
    params = "{a: '${UNSET:-0.5}', b: '${UNSET:-0.50}', c: '${UNSET:-007}', d: '${UNSET:-7}'}"
    config = load(f"{CONNECTION}datasets: {{t: {{table: t, params: {params}}}}}")
    assert list(config.datasets["t"].params.values()) == [0.5, "0.50", "007", 7]


def test_validate_warns_of_an_interval_that_cannot_be_meant(invoke, tmp_path):
    check = "{type: interval, days_back: 0, metrics_thresholds: {'COUNT(*)': 0.2, 'SUM(x)': 1.2}}"
    (tmp_path / "streamcheck.yaml").write_text(f"{CONNECTION}datasets: {{t: {{table: t, checks: [{check}]}}}}")
    itself, never = invoke("validate").stderr.splitlines()
    assert "with itself" in itself
    assert "COUNT(*) can never pass" in never


def test_an_empty_sql_file_is_refused(problems):
    [(_, _, message)] = problems(CONNECTION + "datasets: {t: {checks: [{type: sql, sql: q.sql}]}}", **{"q.sql": "\n"})
    assert message.endswith("q.sql is empty")


def test_the_public_url_needs_its_scheme(load, problems):
    assert load("public_url: https://checks.example.org/a").public_url == "https://checks.example.org/a"
    assert "not a web address" in problems("public_url: checks.example.org")[0][2]


def test_a_column_check_keeps_the_spaces_of_a_name(sqlite):
    sqlite.execute('CREATE TABLE t (" x" INTEGER, x INTEGER)', "INSERT INTO t VALUES (NULL, 1)")
    check = {"type": "column", "column_mapping": {" x": {"null_check": {"equal_to": 0}}}}
    assert sqlite.check(check, partition="none").status == "fail"
