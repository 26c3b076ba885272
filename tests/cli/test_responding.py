"""incidents, accept, mute and unmute, and check over a range or on a terminal."""

import getpass
import json
import os
import pty
import subprocess
import sys

import pytest

import streamcheck as package
from tests.cli.test_runs import lines
from tests.scheduler.rig import NO_NEGATIVES, day
from tests.scheduler.test_backfill import FLIGHT_CHECKS

AMOUNTS = {1: 10, 2: -1, 3: -2, 4: 60, 5: 200}
RANGE = f"--from {day(1)} --to {day(5)}"


def datasets(most=100, **more):
    limit = {"name": "limit", "type": "dqdl", "rules": f'Rules = [Mean "amount" < {most}]'}
    orders = {"table": "orders", "owner": "payments", "checks": [NO_NEGATIVES, limit]}
    return {"orders": orders, "revenue": {"table": "orders", "depends_on": "orders", "checks": [NO_NEGATIVES]}, **more}


@pytest.fixture
def config(sqlite):
    sqlite.create("orders", {"ds": "text", "amount": "bigint"}, [(day(n), amount) for n, amount in AMOUNTS.items()])
    return sqlite.config(datasets())


@pytest.fixture
def streamcheck(config, invoke):
    return lambda line, *more: invoke(*line.split(), *more, "--config", config)


@pytest.fixture
def older(sqlite, config, tmp_path):
    """In another folder, as `git show` would leave it."""

    def write(own):
        path = tmp_path / "elsewhere" / "old.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"connections": {"warehouse": "sqlite:///not-here.db"}, "datasets": own}))
        return path

    return write


def test_from_the_list_of_incidents_to_accepting_one(streamcheck, config, tmp_path):
    assert streamcheck("incidents").stdout == "No incident is open.\n"
    assert not (tmp_path / "streamcheck.db").exists()
    streamcheck(f"backfill --all --from {day(1)} --to {day(3)} --publish")
    [incident] = lines(streamcheck("incidents --json"))
    assert (incident["kind"], incident["dataset"], incident["run"]["partition"]) == ("incident", "orders", day(3))
    title, fault, downstream = streamcheck("incidents").stdout.splitlines()
    assert title.startswith(f"FAIL  orders {day(2)} and {day(3)}  incident {incident['id']}, open since ")
    assert title.endswith("owner payments")
    assert fault.startswith(f"  orders {day(3)}: amounts: ")
    assert downstream == f"  downstream: revenue {day(2)} and {day(3)}"
    with package.load(config) as project:
        assert [{"kind": "incident", **each.to_dict()} for each in project.incidents()] == [incident]

    one = streamcheck(f"accept orders --date {day(2)} --reason refund")
    assert one.stderr == f"Still bad downstream: revenue {day(2)}. See --downstream.\n"
    rest = lines(streamcheck(f"accept orders {RANGE} --downstream --reason refund --by ann --json"))
    assert [(each["dataset"], each["partition"], each["by"]) for each in rest] == [
        ("orders", day(3), "ann"),
        ("revenue", day(2), "ann"),
        ("revenue", day(3), "ann"),
    ]
    assert streamcheck("incidents --json").stdout == ""
    assert "accepted by ann: refund" in streamcheck(f"run orders --date {day(3)}").stdout
    assert streamcheck(f"wait orders --date {day(3)} --timeout 0").exit_code == 0


def test_accept_prints_what_it_takes_as_normal_and_what_it_does_not_publish(sqlite, invoke):
    sqlite.create("t", {"ds": "text", "amount": "bigint"}, [(day(1), 10)] * 10 + [(day(2), 900), (day(2), -1)])
    limits = {"COUNT(*)": 1.5, "AVG(amount)": 1.5}
    checks = [NO_NEGATIVES, {"name": "level", "type": "interval", "days_back": -1, "metrics_thresholds": limits}]
    config = sqlite.config({"t": {"table": "t", "checks": checks, "on_pass": [{"job": ["true"]}]}})
    invoke("run", "t", "--date", day(2), "--config", config)
    accept = ["accept", "t", "--date", day(2), "--new-normal", "--reason", "fewer shops", "--config", config]
    done = invoke(*accept)
    title, *normal = done.stdout.splitlines()
    assert title == f"Accepted t {day(2)} (fail) as the new normal for:"
    assert [line.partition(",")[0] for line in sorted(normal)] == [
        "  level: AVG(amount) rose from 10 to 449.5",
        "  level: COUNT(*) fell from 10 to 2",
    ]
    assert done.stderr.startswith(f"No on_pass step has run for the accepted runs of t {day(2)}.")
    [line] = lines(invoke(*accept, "--json"))
    assert {each["item"] for each in line["new_normal_for"]} == set(limits)


def test_mute_shows_in_check_incidents_and_history_until_unmute(streamcheck):
    streamcheck(f"run orders --date {day(2)}")
    made = streamcheck("mute orders --check amount* --until 7d --reason", "[red]new\x1b[2J\nschema").stdout.splitlines()
    assert made[0].endswith(f"UTC, by {getpass.getuser()}: [red]new [2J schema")
    assert made[1] == f"Accepted orders {day(2)}, where nothing else was wrong."
    checked = streamcheck(f"check orders --date {day(3)}")
    assert (checked.exit_code, "muted until" in checked.stdout) == (0, True)
    assert streamcheck(f"check orders --date {day(5)}").exit_code == 1
    assert "MUTED  orders 'amount*' from" in streamcheck("incidents").stdout
    assert [(each["kind"], each["check"]) for each in lines(streamcheck("incidents --json"))] == [("mute", "amount*")]
    assert lines(streamcheck("unmute orders --by bob --json"))[0]["unmuted_by"] == "bob"
    assert (streamcheck("unmute orders").exit_code, streamcheck(f"check orders --date {day(3)}").exit_code) == (2, 1)
    assert "(ended by bob at " in streamcheck("history orders").stdout


def test_each_of_several_checks_is_muted(streamcheck):
    streamcheck("mute orders --check amounts --check not_empty --until 7d --reason x")
    assert {each["check"] for each in lines(streamcheck("incidents --json"))} == {"amounts", "not_empty"}
    assert len(lines(streamcheck("unmute orders --check amounts --check not_empty --json"))) == 2


def test_rules_on_trial_are_not_muted(streamcheck):
    streamcheck("mute orders --until 7d --reason x")
    assert streamcheck(f"check orders --date {day(1)} --rules", "Rules = [RowCount > 5]").exit_code == 1


def test_check_needs_no_store_and_says_when_it_could_not_read_the_mutes(streamcheck, tmp_path, caplog):
    (tmp_path / "streamcheck.db").write_text("not a database, " * 100)
    assert streamcheck(f"check orders --date {day(2)}").exit_code == 1
    assert "orders is judged without its mutes" in caplog.text


def test_a_backtest_prints_the_bad_dates_and_stores_nothing(streamcheck, tmp_path):
    result = streamcheck(f"check orders {RANGE}")
    assert [line[:16] for line in result.stdout.splitlines()] == [f"{day(number)}  FAIL" for number in (2, 3, 5)]
    assert result.stderr.splitlines() == [
        "orders amounts positive fails on 2 dates",
        'orders limit Mean "amount" < 100 fails on 1 date',
        "1 dataset: 3 fail, 2 pass",
    ]
    assert (result.exit_code, streamcheck(f"check orders {RANGE} --no-fail").exit_code) == (1, 0)
    assert len(streamcheck(f"check orders {RANGE} --passes").stdout.splitlines()) == 5
    assert len(lines(streamcheck(f"check --all {RANGE} --json"))) == 10
    tried = lines(streamcheck(f"check orders {RANGE} --json --rules", 'Rules = [Sum "amount" < 50]'))
    assert [run["status"] for run in tried] == ["pass"] * 3 + ["fail"] * 2
    assert not (tmp_path / "streamcheck.db").exists()


def test_a_backtest_has_the_verdicts_of_a_backfill_and_no_more_statements(new_warehouse, shared, sent):
    def verdicts(runs):
        return [(run.partition, [(item.status, item.value, item.reference) for item in run.checks]) for run in runs]

    warehouse = new_warehouse("duckdb")
    warehouse.execute(f"CREATE TABLE flights AS FROM '{shared}/data/flights.parquet' WHERE ds < '2013-03-01'")
    with warehouse.load({"flights": {"table": "flights", "checks": FLIGHT_CHECKS, "explain_by": "none"}}) as project:
        tested = project.backtest("flights", "2013-01-15", "2013-02-28")
        statements = len(sent)
        assert verdicts(tested) == verdicts(project.backfill("flights", "2013-01-15", "2013-02-28"))
    assert "fail" in {run.status for run in tested}
    assert statements <= min(len(sent) - statements, len(tested) / 2)


def test_against_prints_only_what_differs(streamcheck, older):
    result = streamcheck(f"check orders {RANGE} --against {older(datasets(most=50))}")
    heading, item = result.stdout.splitlines()  # the 5th fails under both, though its rule reads differently
    assert (result.exit_code, heading) == (1, f"orders {day(4)}  FAIL -> PASS")
    assert item.startswith('  FAIL -> PASS  limit Mean "amount" < 50: ')
    assert result.stderr.splitlines() == [
        "old: 4 fail, 1 pass",
        "new: 3 fail, 2 pass",
        "differences on 1 of 5 dates: 1 fail -> pass",
    ]
    same = streamcheck(f"check --all {RANGE} --against {older(datasets(most=101))}")
    assert (same.exit_code, same.stdout) == (0, "")
    assert streamcheck(f"check orders --date {day(4)} --against {older(datasets(most=50))}").exit_code == 1


def test_against_shows_checks_and_datasets_that_came_or_went(streamcheck, older):
    orders = {"table": "orders", "checks": [NO_NEGATIVES | {"name": "renamed"}]}
    path = older({"orders": orders, "gone": {"table": "orders", "checks": [NO_NEGATIVES]}})
    found = lines(streamcheck(f"check --all --from {day(3)} --to {day(5)} --against {path} --json"))
    assert [(each["dataset"], each["partition"], each["old"], each["new"]) for each in found] == [
        ("gone", day(3), "fail", None),
        ("orders", day(5), "pass", "fail"),
        ("revenue", day(3), None, "fail"),
    ]
    assert [(item["old"], item["new"]["name"]) for item in found[1]["items"]] == [(None, "limit")]
    assert len(lines(streamcheck(f"check --select owner:payments {RANGE} --against {path} --json"))) == 1


def test_two_errors_are_not_taken_for_agreement(streamcheck, older, sqlite):
    sqlite.execute("DROP TABLE orders")
    result = streamcheck(f"check orders {RANGE} --against {older(datasets(most=50))}")
    assert (result.exit_code, result.stdout) == (3, "")
    assert "5 dates could not be judged in full" in result.stderr


def test_a_table_without_partitions_is_judged_once_and_the_future_not_at_all(streamcheck, sqlite):
    with sqlite.load({"whole": {"table": "orders", "partition": "none"}}) as project:
        assert [run.partition for run in project.backtest("whole", day(1), day(5))] == [day(5)]
    assert len(lines(streamcheck("check orders --from yesterday --to 2900-01-01 --json"))) == 2


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        (f"check orders --from {day(1)}", "both --from and --to"),
        (f"check orders {RANGE} --date {day(1)}", "either --date"),
        (f"check orders --from {day(2)} --to {day(1)}", "backwards"),
        (f"check orders --from 1900-01-01 --to {day(1)}", "may have 20,000"),
        ("check orders --from 2900-01-01 --to 2900-01-02", "has not begun"),
        (f"check orders {RANGE} --against nowhere.yaml", "nowhere.yaml"),
        ("check orders --against {config}", "say which partition"),
        (f"check --file a.csv --rules r {RANGE}", "a file has no dates"),
        (f"accept orders --to {day(1)} --reason x", "both --from and --to"),
    ],
)
def test_refusals(streamcheck, config, line, refusal):
    result = streamcheck(line.format(config=config))
    assert (result.exit_code, refusal in result.stderr) == (2, True), result.stderr


def test_on_a_terminal_passes_are_only_counted(streamcheck, config, monkeypatch):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "streamcheck", "check", "orders", "--date", day(2), "--config", config]
    assert subprocess.run(command, stdout=theirs, check=False).returncode == 1
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert ("amounts" in shown, "not_empty" in shown, "1 fail, 2 pass" in shown) == (True, False, True)
    assert "not_empty" in streamcheck(f"check orders --date {day(2)}").stdout  # a pipe

    monkeypatch.setattr("streamcheck.cli.check.on_terminal", lambda: True)
    assert "not_empty" in streamcheck(f"check orders --date {day(2)} --passes").stdout
    assert streamcheck(f"check --all --date {day(1)}").stdout == ""
    assert len(lines(streamcheck(f"check --all --date {day(1)} --json"))) == 2
