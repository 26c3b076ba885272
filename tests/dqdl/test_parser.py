import re
from datetime import time, timedelta
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcheck.dqdl.compile import review
from streamcheck.dqdl.errors import DqdlError
from streamcheck.dqdl.parser import LONGEST_RULESET, parse
from streamcheck.dqdl.rules import RULE_TYPES
from streamcheck.dqdl.syntax import Composite
from streamcheck.metrics.dates import Day, Now
from streamcheck.metrics.text import Keyword
from tests.dqdl.support import cases

# Where we part from AWS's public parser on purpose, each with how to recognise its cases.
DEPARTURES = {
    "text after the last section is an error, not dropped": lambda text: text.count("]") > text.count("["),
    "a label's value may be empty, as in Glue's guide": lambda text: '"key"=""' in text,
}


def accepts(text):
    try:
        parse(text)
    except DqdlError:
        return False
    return True


def only_rule(text):
    (rule,) = parse(f"Rules = [ {text} ]").rules
    return rule


def test_agrees_with_the_public_parser_but_for_named_departures(shared):
    differing = [case["dqdl"] for case in cases(shared, "dqdl_parse.jsonl") if accepts(case["dqdl"]) != case["valid"]]
    reasons = [next((name for name, fits in DEPARTURES.items() if fits(text)), text) for text in differing]
    assert {reason: reasons.count(reason) for reason in reasons} == dict(zip(DEPARTURES, (9, 1), strict=True))


def test_accepts_what_the_guide_documents_but_not_its_typos(shared):
    documented = ('"frequency"="daily"', "Distribution", "filterOrder", "* 0.6 and RowCount")
    for case in cases(shared, "dqdl_parse_disputed.jsonl"):
        assert accepts(case["dqdl"]) == any(mark in case["dqdl"] for mark in documented), case["dqdl"]


@pytest.mark.parametrize(
    ("condition", "operands"),
    [
        ("between -1.5 and 2", (Fraction(-3, 2), 2)),
        (r'in ["a\"b", "c\\d", NULL, empty]', ('a"b', "c\\d", Keyword.NULL, Keyword.EMPTY)),
        (r'matches "\d+\\"', (r"\d+\\",)),
        ('between "2026-02-30" and (now() - 3 hours)', (Day("2026-02-30"), Now(timedelta(hours=-3)))),
        ('in ["12:05 AM", "12:05 PM", "9:30 PM", "07:15"]', (time(0, 5), time(12, 5), time(21, 30), time(7, 15))),
    ],
)
def test_operands(condition, operands):
    assert only_rule(f'ColumnValues "a" {condition}').condition.operands == operands


def test_sizes_go_in_steps_of_1024():
    assert only_rule("FileSize in [3, 2 KB, 1 GB]").condition.operands == (3, 2048, 2**30)


def test_and_binds_tighter_than_or():
    rule = only_rule('RowCount > 0 or RowCount > 1 and IsComplete "a"')
    assert rule.operator == "or"
    assert rule.operands[1].operator == "and"


def test_and_before_a_rule_type_joins_rules_and_is_a_filler_before_a_column():
    joined = only_rule('IsUnique "a" and # why\n IsComplete "a"')
    assert isinstance(joined, Composite)
    assert [leaf.type for leaf in joined.leaves()] == ["IsUnique", "IsComplete"]
    assert only_rule('IsUnique of a and b AND "c"').parameters == ("a", "b", "c")


def test_constants_and_labels():
    (rule,) = parse("""
        column = "status"  codes = ["a", "b"]
        DefaultLabels = ["team"="data", "tier"="low"]
        Rules = [ ColumnValues $column in $codes labels=["tier"="high"] with threshold > 0.9 ]""").rules
    assert (rule.parameters, rule.condition.operands) == (("status",), ("a", "b"))
    assert rule.labels == {"team": "data", "tier": "high"}
    assert rule.text == "ColumnValues $column in $codes with threshold > 0.9"


def test_a_rule_is_named_by_its_text_whatever_the_layout():
    assert only_rule('ColumnValues  "a"  # note\n\t= "x  # y"').text == 'ColumnValues "a" = "x  # y"'


def test_a_file_saved_on_windows_reads_the_same():
    plain = 'Rules = [\n  CustomSql "select 1\n  from primary" > 0 # one\n]\n'
    assert parse("\ufeff" + plain.replace("\n", "\r\n") + "# no last newline") == parse(plain)


def test_an_error_shows_the_place():
    with pytest.raises(DqdlError) as caught:
        parse('Rules = [\n  RowCount > 0,\n  IsComplet "id"\n]', "orders.dqdl")
    assert str(caught.value).splitlines() == [
        "orders.dqdl:3:3: unknown rule type 'IsComplet'; did you mean 'IsComplete'?",
        '      IsComplet "id"',
        "      ^",
    ]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('Rules = [ IsUnique "a"\n IsComplete "a" ]', "comma is missing"),
        ('Rules = [ RowCount > 0\n IsComplete "a" ]', "comma is missing"),
        ("Rules = [ (RowCount > 0) (RowCount < 9) ]", "comma is missing"),
        ('Analyzers = [ RowCount Completeness "a" ]', "comma is missing"),
        ("Rules = [ RowCount > 0 ], Analyzers = [ RowCount ]", "remove this comma"),
        ("Rules = [ RowCount > 0 ] RowCount < 9", "after the last section"),
        ("Rules = [ RowCount > 0, ]", "remove the comma"),
        ("Analyzers = [ RowCount ] Rules = [ RowCount > 0 ]", "the order is"),
        ("rules = [ RowCount > 0 ]", "did you mean 'Rules'"),
        ('IsComplete "a"', "Rules = [ ... ]"),
        ("Rules = [ IsComplete 'a' ]", "double quotes"),
        ("Rules = [ IsComplete “a” ]", "typographic"),
        ("Rules = [ IsComplete B ]", "reserved word"),
        ("Rules = [ RowCount == 1 ]", "write '='"),
        ("Rules = [ RowCount > 1e3 ]", "write numbers as"),
        ('Rules = [ Completeness "a" > 95% ]', "0.95"),
        ('Rules = [ ColumnValues "a" > b ]', "use CustomSql"),
        ('Rules = [ ColumnValues "a" > "5" ]', "numbers have no quotes"),
        ('Rules = [ DataFreshness "a" < 1 day ]', "the units are"),
        ('Rules = [ RowCount > 0 WHERE "a" ]', "did you mean 'where'"),
        ('Rules = [ ColumnValues "a" > 0 with threshold > 0.5 where "b" ]', "comes before"),
        ('Rules = [ IsComplete "a ]', "never closed"),
        ("Rules = [ RowCount > " + "(" * 5000 + "1" + ")" * 5000 + " ]", "nested more than 50"),
        ("Rules = [ RowCount > " + "9" * 5000 + " ]", "at most 300 digits"),
        ('Rules = [ DataFreshness "a" < 99999999999999 days ]', "at most 365000 days"),
        (" " * (LONGEST_RULESET + 1), "at most 1,000,000 characters"),
    ],
    ids=lambda value: value[:50],
)
def test_errors_say_what_to_write(text, advice):
    with pytest.raises(DqdlError, match=re.escape(advice)):
        parse(text)


EVERY_CONSTRUCT = """
Metadata = { "Version" : "1.0" } c = [ "a" ]
Rules = [ ( ColumnValues "a" not in $c where "b" labels = [ "k" = "v" ]
            with threshold between avg ( last ( 3 ) ) * 2 and - 1 )
          or FileFreshness > ( now ( ) - 3 days ) with t = 1 , FileSize < 1 KB ]
Analyzers = [ Distribution of a with bins = 2 , rebin = false ]
"""
SAMPLE = EVERY_CONSTRUCT.split()


@given(st.lists(st.tuples(st.integers(0, len(SAMPLE) - 1), st.sampled_from([*SAMPLE, "", "NULL"])), max_size=3))
def test_any_edit_gives_a_ruleset_or_an_error_with_a_place(edits):
    words = list(SAMPLE)
    for position, word in edits:
        words[position] = word
    try:
        assert parse(" ".join(words)).rules
    except DqdlError as error:
        assert edits
        assert 1 <= error.column <= len(" ".join(words)) + 1


@pytest.mark.parametrize("name", RULE_TYPES)
def test_the_example_that_errors_show_is_a_sound_rule(name):
    section = "Analyzers" if RULE_TYPES[name].analyzer_only else "Rules"
    assert list(review(parse(f"{section} = [ {name} {RULE_TYPES[name].example} ]"))) == []
