import json

import pytest

from streamcheck.config.loader import config_from_text
from streamcheck.config.templates import fixed_variables, render
from streamcheck.readers.definitions import Source, Template
from streamcheck.values.errors import ConfigError
from streamcheck.values.secrets import MASKS, Masks, redact

ODD = ["{{ 7 * 7 }}", "in{{vented", "{% endraw %}{{ ds }}", "a{# b #}", "ends in {", "% x", 'é"\\\n{{', "') }}{{ (7"]


@pytest.fixture(autouse=True)
def own_masks(monkeypatch):
    monkeypatch.setattr(MASKS, "_shown_as", {})


@pytest.fixture
def dataset(tmp_path):
    def load(**settings):
        config = {"connections": {"w": "sqlite:///w.db"}, "datasets": {"t": {"table": "t", **settings}}}
        return config_from_text(json.dumps(config), tmp_path).datasets["t"]

    return load


@pytest.mark.parametrize("value", ODD)
@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        ("${X}", "VALUE"),
        ("{${X}}", "{VALUE}"),
        ("${X}{{ ds }}${X}", "VALUEdayVALUE"),
        ("{{ '${X}' ~ ds }}", "VALUEday"),
        ("{% raw %}{{ ${X}{% endraw %}", "{{ VALUE"),
        ("{# ${X} #}", ""),
        ("{{ params.x }}", "VALUE"),
        ("{{ var.value.x }}", "VALUE"),
    ],
)
def test_a_variables_value_is_never_run_as_a_template(dataset, monkeypatch, written, wanted, value):
    monkeypatch.setenv("X", value)
    monkeypatch.setenv("AIRFLOW_VAR_X", value)
    loaded = dataset(params={"x": "${X}"}, on_pass=[{"job": ["echo", written], "env": {"name": written}}])
    variables, [job] = {"ds": "day", **fixed_variables(loaded.params)}, loaded.on_pass
    assert render(job.job[1], variables) == render(job.env["name"], variables) == wanted.replace("VALUE", value)


def test_inside_an_expression_a_variable_must_be_a_number(dataset, monkeypatch):
    monkeypatch.setenv("LAG", "-1")
    assert dataset(table="t_{{ macros.ds_add(ds, ${LAG}) }}").table == "t_{{ macros.ds_add(ds, -1) }}"
    monkeypatch.setenv("LAG", "var.value.other")
    with pytest.raises(ConfigError, match=r"\$\{LAG\} is no number"):
        dataset(table="t_{{ macros.ds_add(ds, ${LAG}) }}")


def test_metrics_are_known_by_the_value_and_not_by_the_variable(dataset, monkeypatch):
    monkeypatch.setenv("SCHEMA", "shop_eu_1")
    assert Source.of(dataset(table="${SCHEMA}.t")).table.key == Template("shop_eu_1.t").key
    assert Source.of(dataset(table="${SCHEMA}.t_{{ ds }}")).key == Source.of(dataset(table="shop_eu_1.t_{{ ds }}")).key


def test_what_is_published_is_as_it_was_written(dataset, monkeypatch):
    monkeypatch.setenv("WIKI", "https://wiki.example/invented1")
    monkeypatch.setenv("TEAM", "payments")
    check = {"type": "sql", "sql": "select 1", "name": "${WIKI}", "labels": {"page": "${WIKI}"}}
    loaded = dataset(owner="${TEAM}", runbook="${WIKI}/t", checks=[check])
    assert (loaded.owner, loaded.runbook) == ("payments", "${WIKI}/t")
    assert (loaded.checks[0].name, loaded.checks[0].labels) == ("${WIKI}", {"page": "${WIKI}"})


def test_a_problem_names_the_variable(dataset, monkeypatch):
    monkeypatch.setenv("X", "invented-" * 20)
    for settings in ({"timeout": "${X}"}, {"sensitivity": "${X}"}, {"connection": "${X}"}):
        with pytest.raises(ConfigError, match=r"\$\{X\}") as raised:
            dataset(**settings)
        assert "invented" not in repr(raised.value.problems)


@pytest.mark.parametrize("value", ["eu", "5432", "0.95", "v2", "analytics", "PRODUCTION", "2026-03-14"])
def test_plain_values_garble_nothing(value):
    masks = Masks()
    masks.add_variable("X", value)
    assert masks.redact(f"a {value} b") == f"a {value} b"


@pytest.mark.parametrize(
    ("name", "value", "text", "shown"),
    [
        ("X", "hunter2", "-phunter2", "-p${X}"),
        ("DB_PASSWORD", "PASSWORD", "PASSWORD", "${DB_PASSWORD}"),
        ("X", "100000", "100000 of 1000000", "${X} of 1000000"),
        ("X", "it's a/b", "'it''s a/b' it%27s%20a%2Fb", "'${X}' ${X}"),
        ("X", "ab12/cd+34=", 'sslmode "ab12/cd 34="', 'sslmode "${X}"'),
        ("X", "first-line\nsecond-line", "second-line", "${X}"),
        ("X", "Mixed_Case", 'no table "mixed_case"', 'no table "${X}"'),
        ("X", "https://h.example/T0/B0/invented?a=1", "404 for /T0/B0/invented", "404 for ${X}"),
        ("X", "p-1234", "db://me:p-1234@host db://me:other@host", "db://me:${X}@host db://me:***@host"),
    ],
)
def test_any_other_value_is_shown_as_its_variable(name, value, text, shown):
    masks = Masks()
    masks.add_variable(name, value)
    assert masks.redact(text) == masks.redact(shown) == shown


@pytest.mark.parametrize(
    ("value", "text", "shown"),
    [
        ("ZQXtenant-4471", "no such column: ZQXtenant", "no such column: ${X}"),
        ("ZQXtenant-4471", 'column "zqxtenant" does not exist', 'column "${X}" does not exist'),
        ("ZQXab99&cd", 'invalid sslmode value: "ZQXab99"', 'invalid sslmode value: "${X}"'),
        ("column-4471", "no such column: n", "no such column: n"),
        ("s3://lake/order_items", "no such table: order_items", "no such table: order_items"),
    ],
)
def test_a_databases_error_shows_no_word_of_a_variable(value, text, shown):
    masks = Masks()
    masks.add_variable("X", value)
    assert masks.redact_words(text) == shown


@pytest.mark.parametrize(
    "expression",
    [
        "value.x",
        "value.x | upper",
        "value.x[2:-3]",
        "value.x.replace('-', '_')",
        "json.x.login.word",
        "json.x.password",
    ],
)
def test_what_a_template_reads_or_makes_of_the_environment_is_masked(monkeypatch, expression):
    monkeypatch.setenv("AIRFLOW_VAR_X", '{"login": {"word": "invented-1"}, "password": "plain"}')
    assert redact(render(f"<{{{{ var.{expression} }}}}>", fixed_variables({}))) == "<${AIRFLOW_VAR_X}>"
