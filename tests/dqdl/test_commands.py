import json

import pytest

RULES = 'Rules = [ IsComplete "id", ColumnValues "amount" > 0 ]\nAnalyzers = [ RowCount ]\n'


@pytest.fixture
def rules(tmp_path):
    path = tmp_path / "mine.dqdl"
    path.write_text(RULES)
    return path


def test_save_list_and_show(invoke, rules):
    saved = invoke("ruleset", "save", "money", "--from", rules, "--description", "Amounts: all\npositive")
    assert saved.output.startswith("Saved 2 rules and 1 analyzer in ")
    (listed,) = json.loads(invoke("ruleset", "list", "--json").output)
    assert (listed["name"], listed["description"], listed["rules"]) == ("money", "Amounts: all\npositive", 2)
    assert invoke("ruleset", "show", "money").output.endswith(RULES)
    assert "did you mean 'money'" in invoke("ruleset", "show", "mony").output


def test_save_overwrites_only_with_update_and_keeps_the_description(invoke, rules):
    invoke("ruleset", "save", "money", "--from", rules, "--description", "Amounts")
    again = ("ruleset", "save", "money", "--from", "-")
    refused = invoke(*again, input="Rules = [ RowCount > 0 ]")
    assert (refused.exit_code, "--update" in refused.output) == (2, True)
    assert invoke(*again, "--update", input="Rules = [ RowCount > 0 ]").exit_code == 0
    assert invoke("ruleset", "show", "money").output == "# Description: Amounts\nRules = [ RowCount > 0 ]\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [("money", "Rules = [ RowCount ]"), ("money", b'Rules = [ IsComplete "caf\xe9" ]'), ("../money", RULES)],
)
def test_save_refuses_bad_text_and_bad_names(invoke, tmp_path, name, text):
    assert invoke("ruleset", "save", name, "--from", "-", input=text).exit_code == 2
    assert list(tmp_path.rglob("*.dqdl")) == []


def test_save_warns_of_what_parses_but_will_not_work(invoke):
    text = """Rules = [ RowCountMatch "elsewhere" = 1, FileSize > 0,
        RowCount > average(last(3)),
        Mean "a" > avg(last(9)) - 2 * std(last(9)),
        ColumnValues "a" = "x" with ignorecase = "true" ]"""
    saved = invoke("ruleset", "save", "odd", "--from", "-", input=text)
    assert saved.exit_code == 0
    function, arithmetic, tag = saved.stderr.splitlines()
    assert function.startswith("warning: line 2: RowCount will end as `error`: unknown function 'average'")
    assert "left to right" in arithmetic
    assert "did you mean 'ignoreCase'" in tag


def test_trying_rulesets_on_a_dataset(invoke, sqlite, rules):
    sqlite.create("t", {"ds": "date", "id": "integer", "amount": "integer"}, [["2026-03-14", 1, -5]])
    config = ("--config", sqlite.config({"t": {"table": "t"}}, rulesets="shared/rules"))
    invoke("ruleset", "save", "money", "--from", rules, *config)
    invoke("ruleset", "save", "size", "--from", "-", *config, input="Rules = [ RowCount = 1 ]")
    assert (sqlite.folder / "shared/rules/money.dqdl").read_text() == RULES
    check = ("check", "t", "--date", "2026-03-14", "--ruleset", "money", "size", "--json", *config)
    result = invoke(*check)
    run = json.loads(result.output)
    assert (result.exit_code, run["score"], run["metrics"]) == (1, 0.75, {"Dataset.*.RowCount": 1})
    assert [item["name"] for item in run["checks"]] == ["not_empty", "money", "money", "size"]
    assert invoke(*check, "--no-fail").exit_code == 0


def test_validate_finds_a_column_of_the_wrong_type_but_lets_analyzers_choose(invoke, sqlite):
    sqlite.create("t", {"ds": "date", "n": "integer", "s": "text"})

    def validated(rules):
        config = sqlite.config({"t": {"table": "t", "checks": [{"type": "dqdl", "rules": rules}]}})
        return invoke("validate", "--connect", "--config", config).exit_code

    assert validated('Rules = [ ColumnValues "s" = 1 ] Analyzers = [ ColumnValues "n", AllStatistics "s" ]') == 0
    assert validated('Rules = [ Mean "s" > 1 ]') == 2


@pytest.mark.parametrize("rule", ["RowCount > average(1)", 'RowCountMatch "x" = 1', 'ColumnValues "s" matches "("'])
def test_a_rule_that_can_never_work_is_a_warning_and_with_connect_a_fault(invoke, sqlite, rule):
    sqlite.create("t", {"ds": "date", "s": "text"})
    rules = f"Rules = [ (RowCount > 0) or ({rule}) ]"
    config = sqlite.config({"t": {"table": "t", "checks": [{"type": "dqdl", "rules": rules}]}})
    plain, connected = (invoke("validate", "--config", config, *option) for option in ([], ["--connect"]))
    assert (plain.exit_code, "will end as `error`" in plain.stderr) == (0, True)
    assert (connected.exit_code, rule in connected.stderr) == (2, True)


@pytest.mark.parametrize(("name", "content"), [("d.csv", 's,n\na,1\n"",2\n'), ("d.jsonl", '{"s": "", "n": 1}\n' * 2)])
def test_an_empty_field_is_empty(invoke, tmp_path, name, content):
    (tmp_path / name).write_text(content + ('{"s": null}\n' if name == "d.jsonl" else ",3\n"))
    rules = 'Rules = [ ColumnValues "s" != EMPTY, ColumnValues "s" in ["a", ""] ]'
    _, not_empty, listed = json.loads(invoke("check", "--file", name, "--rules", rules, "--json").stdout)["checks"]
    assert (not_empty["failed_rows"], listed["status"]) == (2, "pass" if name == "d.csv" else "fail")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_checking_a_file_needs_no_config(invoke, new_warehouse, tmp_path, rules, suffix):
    data = tmp_path / f"data.{suffix}"
    new_warehouse("duckdb").execute(f"COPY (FROM (VALUES (1, 5), (2, -1)) AS v(id, amount)) TO '{data}'")
    result = invoke("check", "--file", data.name, "--rules", rules, "--json")
    assert result.exit_code == 1
    assert [item["status"] for item in json.loads(result.output)["checks"]] == ["pass", "pass", "fail"]


@pytest.mark.parametrize("config", [None, "streamcheck.yaml", "team/checks.yaml"])
def test_checking_a_file_finds_the_rulesets_that_were_saved(invoke, tmp_path, rules, config):
    (tmp_path / "data.csv").write_text("id,amount\n1,5\n")
    if config:
        (tmp_path / config).parent.mkdir(exist_ok=True)
        (tmp_path / config).write_text(
            "rulesets: shared/rules\ndatasets: {t: {checks: [{type: dqdl, ruleset: later}]}}"
        )
    option = ("--config", config) if config == "team/checks.yaml" else ()
    for name in ("money", "more"):
        invoke("ruleset", "save", name, "--from", rules, *option)
    result = invoke("check", "--file", "data.csv", "--ruleset", "money", "more", "--json", *option)
    assert result.exit_code == 0, result.output
    assert {item["name"] for item in json.loads(result.stdout)["checks"]} == {"not_empty", "money", "more"}


def test_checking_a_file_reads_the_config_only_for_a_ruleset(invoke, tmp_path, rules):
    (tmp_path / "data.csv").write_text("id,amount\n1,5\n")
    invoke("ruleset", "save", "money", "--from", rules)
    check = ("check", "--file", "data.csv", "--config", "absent.yaml")
    assert invoke(*check, "--rules", rules).exit_code == 0
    refused = invoke(*check, "--ruleset", "money")
    assert (refused.exit_code, "absent.yaml" in refused.stderr) == (2, True)
