"""Reading only a part of a config gives what reading all of it afresh does."""

import gc
import random
import weakref
from functools import partial

import pytest

import streamcheck
from streamcheck import ConfigError
from streamcheck.config.entries import Miscut, Unparsed, parsed, read_outline
from streamcheck.config.loader import read_config
from streamcheck.config.yaml_reader import read_yaml
from streamcheck.project import load_checked_config
from streamcheck.worker import reloading

CONFIG = """\
connections:
  warehouse: sqlite:///shop.db
templates:
  daily:
    partition: &by_day {column: dt}
    owner: payments
datasets:
  # the first
  orders:
    extends: daily
    table: orders
    checks:
    - {type: dqdl, ruleset: orders}
    - type: sql
      sql: |+
        SELECT 1
        # no comment

  "refunds":
    table: refunds
    partition: *by_day
    upstream: [orders]
    checks:
    - type: dqdl
      rules: 'Rules = [RowCountMatch "orders" > 0.1, RowCountMatch "users" > 0.1]'
# at the margin
  clicks: {table: clicks, checks: [{type: sql, sql: count.sql}]}
  views:
    table: views
    params: &limits {most: 1}
    on_pass:
    - {transform: copy.sql, into: copied}
  visits: {table: visits, params: *limits}
rulesets: rules
"""
FILES = {
    "streamcheck.yaml": CONFIG,
    "rules/orders.dqdl": "Rules = [RowCount > 1]",
    "count.sql": "SELECT 1",
    "copy.sql": "SELECT * FROM {{ table }}",
}
EDITS = [
    ("streamcheck.yaml", "connections:", "# moves every line\nconnections:"),
    ("streamcheck.yaml", "owner: payments", "owner: billing"),
    ("streamcheck.yaml", "column: dt", "column: day"),
    ("streamcheck.yaml", "most: 1}", "most: true}"),
    ("streamcheck.yaml", "table: orders", "table: sales"),
    ("streamcheck.yaml", "table: orders", "table: orders\n    depends_on: [refunds]"),
    ("streamcheck.yaml", "table: orders", "table: '{{ nothing }}'"),
    ("streamcheck.yaml", "  orders:", "  sales:"),
    ("streamcheck.yaml", "  clicks:", "  users: {table: users}\n  clicks:"),
    ("streamcheck.yaml", "  clicks:", "  userz: {table: users}\n  clicks:"),
    ("streamcheck.yaml", "table: refunds", "table: [refunds"),
    ("streamcheck.yaml", "  daily:", "  nightly:"),
    ("streamcheck.yaml", "  warehouse:", "  lake:"),
    ("streamcheck.yaml", "rulesets: rules", "rulesets: rules\nholidays: {dates: [2026-03-14]}"),
    ("streamcheck.yaml", "rulesets: rules", "rulesets: rules\nstor: x"),
    ("streamcheck.yaml", "rulesets: rules", "rulesets: elsewhere"),
    ("rules/orders.dqdl", "> 1", "> 2"),
    ("rules/orders.dqdl", "RowCount", "RowCuont"),
    ("count.sql", "1", "2"),
    ("count.sql", "1", "{{ nothing }}"),
    ("copy.sql", "table", "tabel"),
]


@pytest.fixture
def write(tmp_path):
    (tmp_path / "rules").mkdir()

    def write_files(*edits):
        files = dict(FILES)
        for name, old, new in edits:
            files[name] = files[name].replace(old, new, 1)
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return tmp_path / "streamcheck.yaml"

    return write_files


def spelt(data):
    """With each key's line."""
    if isinstance(data, dict):
        return [(key, key.place.line, spelt(parsed(value))) for key, value in data.items()]
    return [spelt(each) for each in data] if isinstance(data, list) else repr(data)


def test_cutting_a_file_never_changes_what_it_says():
    def outcome(read, text):
        try:
            return spelt(read(text, "config"))
        except ConfigError as error:
            return str(error)

    cut = [name for name, each in read_outline(CONFIG, "config")["datasets"].items() if isinstance(each, Unparsed)]
    assert cut == ["orders", "refunds", "clicks", "visits"]
    chance, compared = random.Random(1), 0
    marks = [*"\"'{}[]\t\n #|:\x85", "  ", "- ", "? ", "&by_day ", "*limits", "\n---\n", "\n  x: y\n", "\n  - z\n"]
    for _ in range(1500):
        text = CONFIG
        for _ in range(chance.randint(1, 2)):
            at = chance.choice([index + 1 for index, each in enumerate(text) if each in " \n:"])
            text = text[:at] + chance.choice(marks) + text[at + chance.randint(0, 2) :]
        try:
            assert outcome(read_outline, text) == outcome(read_yaml, text), text
            compared += 1
        except Miscut:
            pass
    assert compared > 500


def test_a_value_that_runs_on_at_a_datasets_indent_is_no_dataset(tmp_path):
    path = tmp_path / "streamcheck.yaml"
    path.write_text("datasets:\n  a: {files: a.csv,\n  params: {b: 1}}\n  c: {files: c.csv}\n")
    assert list(load_checked_config(path).datasets) == ["a", "c"]
    assert load_checked_config(path, only="a").dataset("a").params == {"b": 1}
    assert load_checked_config(path, only="c").dataset("a").params == {"b": 1}


def test_after_any_edits_a_worker_has_what_a_fresh_start_would(write):
    def outcome(path, **options):
        try:
            config = load_checked_config(path, **options)
        except ConfigError as error:
            return str(error)
        return {
            name: (repr(each), config.compiled[name].dataset is each, repr(config.compiled[name].metrics))
            for name, each in config.datasets.items()
        }

    chance, known = random.Random(1), {}
    alone = [edits for edit in EDITS for edits in ([], [EDITS[0], edit])]
    for edits in [*alone, *(chance.sample(EDITS, chance.randint(0, 2)) for _ in range(60))]:
        path = write(*edits)
        assert outcome(path, known=known) == outcome(path), edits


@pytest.mark.parametrize(
    ("edit", "compiled"),
    [
        (("streamcheck.yaml", "connections:", "# moves every line\nretention: 9d\nconnections:"), []),
        (("streamcheck.yaml", "table: visits", "table: calls"), ["visits"]),
        (("streamcheck.yaml", "owner: payments", "owner: billing"), ["orders", "refunds"]),
        (("count.sql", "1", "2"), ["clicks"]),
    ],
)
def test_an_edit_compiles_only_what_it_reaches_even_after_a_slip(write, edit, compiled):
    load = partial(load_checked_config, known={})
    before = load(write())
    for slip in ("rulesets: [", "stor: x"):
        with pytest.raises(ConfigError):
            load(write(("streamcheck.yaml", "rulesets: rules", slip)))
    after = load(write(edit))
    assert [name for name, suite in after.compiled.items() if suite is not before.compiled[name]] == compiled


def test_nothing_is_kept_that_was_compiled_while_the_top_level_was_broken(write):
    load = partial(load_checked_config, known={})
    load(write(("streamcheck.yaml", "  clicks:", "  users: {table: users}\n  clicks:")))
    with pytest.raises(ConfigError):
        load(write(("streamcheck.yaml", "rulesets: rules", "rulesets: rules\nstor: x")))
    compiled = []
    read_config(write(), known=load.keywords["known"], compiler=lambda _, each: compiled.append(each.name) or [None])
    assert set(compiled) == {"refunds"}


def test_a_replaced_dataset_is_not_kept_alive(write):
    load = partial(load_checked_config, known={})
    old = weakref.ref(load(write()).datasets["visits"])
    new = load(write(("streamcheck.yaml", "table: visits", "table: calls")))
    gc.collect()
    assert (old(), new.datasets["visits"].table) == (None, "calls")


def test_one_dataset_is_loaded_without_the_others_but_none_is_run_until_all_are_sound(write):
    path = write(("streamcheck.yaml", "table: visits", "tabel: visits"))
    with streamcheck.load(path, dataset="refunds") as project:
        assert list(project.config.compiled) == ["refunds"]
        for attempt in (
            lambda: streamcheck.load(path),
            lambda: streamcheck.load(path, dataset="visits"),
            lambda: project.check("visits", "2026-03-14"),
            lambda: project.run("refunds", "2026-03-14"),
            lambda: project.accept("refunds", "2026-03-14", "why not"),
        ):
            with pytest.raises(ConfigError, match=r"streamcheck.yaml:33: .* unknown key 'tabel'"):
                attempt()
        assert not project.runner.history("refunds").requests


def test_a_mistake_in_a_dataset_that_a_rule_names_is_found(write):
    with pytest.raises(ConfigError, match="unknown key 'tabel'"):
        streamcheck.load(write(("streamcheck.yaml", "table: orders", "tabel: orders")), dataset="refunds")


def test_a_broken_config_is_left_alone_until_a_file_that_it_names_changes(write, tmp_path, monkeypatch):
    monkeypatch.setattr(reloading, "_SETTLE_SECONDS", 0)
    monkeypatch.setattr(reloading, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(reloading, "_MOST_BUSY", 1e-9)
    path, loads = write(), []
    live = reloading.LiveConfig(lambda: loads.append(path) or load_checked_config(path))
    write(("streamcheck.yaml", "count.sql", "new.sql"))
    assert [live.refresh() for _ in range(3)] == [False] * 3
    assert len(loads) == 2
    (tmp_path / "new.sql").write_text("SELECT 3")
    assert live.refresh()
    assert live.current.datasets["clicks"].checks[0].sql == "SELECT 3"


@pytest.mark.parametrize("line", ["where: id > 0", "checks: [{type: monitor}]", "partition: {column: dt}"])
def test_a_setting_that_is_indented_too_little_is_not_dropped(write, line):
    path = write(("streamcheck.yaml", "  visits:", f"  {line}\n  visits:"))
    with pytest.raises(ConfigError, match=f"streamcheck.yaml:33: datasets.{line.partition(':')[0]}"):
        streamcheck.load(path, dataset="views")


@pytest.mark.parametrize("is_at_start", [True, False])
@pytest.mark.parametrize("edited", ["team-a.yaml", "team-b.yaml", "a.sql"])
def test_an_edit_made_while_the_config_is_being_read_is_noticed(tmp_path, monkeypatch, edited, is_at_start):
    monkeypatch.setattr(reloading, "_SETTLE_SECONDS", 0)
    path, edits = tmp_path / "streamcheck.yaml", []
    path.write_text("include: team-0.yaml")
    (tmp_path / "team-0.yaml").write_text("datasets: {}")
    (tmp_path / "team-a.yaml").write_text("datasets: {a: {files: a.csv, checks: [{type: sql, sql: a.sql}]}}")
    (tmp_path / "a.sql").write_text("SELECT 1")

    def load():
        config = load_checked_config(path)
        if edits:
            (tmp_path / edits.pop()).write_text("SELECT 22" if edited == "a.sql" else "datasets: {b: {files: b.csv}}")
        return config

    live = None if is_at_start else reloading.LiveConfig(load)
    path.write_text("include: team-*.yaml")
    edits.append(edited)
    if is_at_start:
        live = reloading.LiveConfig(load)
    else:
        assert live.refresh()
    assert [live.refresh(), live.refresh()] == [True, False]
    assert repr(live.current.datasets) == repr(load().datasets)
