"""DQDL's grammar, and what to tell an author whose text does not fit it."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache

from lark import Lark, Token, UnexpectedToken
from lark.lark import PostLex

from streamcheck.dqdl.errors import ParseError
from streamcheck.dqdl.rules import RULE_TYPES
from streamcheck.values.errors import did_you_mean

DEEPEST_NESTING = 50

_GRAMMAR = r"""
start: metadata? sources? constant* defaults? rules? analyzers?

metadata: "Metadata" EQUALS dictionary
sources: "DataSources" EQUALS dictionary
constant: NAME EQUALS (STRING | strings)
defaults: "DefaultLabels" EQUALS pairs
rules: "Rules" EQUALS items
analyzers: "Analyzers" EQUALS items

dictionary: "{" entry ("," entry)* "}"
entry: STRING ":" (STRING | strings)
strings: "[" STRING ("," STRING)* "]"
pairs: "[" pair ("," pair)* "]"
pair: STRING EQUALS STRING
items: "[" (any_of ("," any_of)*)? "]"

?any_of: all_of (_OR all_of)*
?all_of: (rule | group) (_AND_RULE (rule | group))*
group: "(" any_of ")" labels?
rule: NAME parameter* condition? (where | labels | threshold | tag)*
?parameter: (_OF | _AND)? (STRING | NAME | CONSTANT)
where: "where" STRING
labels: "labels" EQUALS pairs
threshold: "with" _THRESHOLD condition
tag: "with" NAME EQUALS (STRING | NUMBER | NAME | strings)

condition: (EQUALS | COMPARISON) sum
         | NOT? BETWEEN sum (_AND | _AND_RULE) sum
         | NOT? IN ("[" sum ("," sum)* "]" | CONSTANT)
         | NOT? MATCHES STRING
?sum: operand ((MINUS | OPERATOR) operand)*
?operand: number | call | brackets | STRING | CONSTANT | KEYWORD | NAME
number: MINUS? NUMBER UNIT?
call: NAME "(" (sum ("," sum)*)? ")"
brackets: "(" sum ")"

// `and` joins two rules when a rule follows. Otherwise it is a filler word, or part of `between`.
_AND_RULE.3: /(and|AND)(?![\w.])(?=(\s|#[^\n]*+)*+(\(|(RULE_TYPES)(?![\w.])))/
_AND.2: /(and|AND)(?![\w.])/
_OR.2: /(or|OR)(?![\w.])/
_OF.2: /(of|OF)(?![\w.])/
_THRESHOLD.2: /threshold(?![\w.])/i
KEYWORD.2: /(null|NULL|empty|EMPTY|whitespaces_only|WHITESPACES_ONLY)(?![\w.])/
UNIT.2: /(days|hours|minutes|[KMGT]?B)(?![\w.])/
NUMBER.2: /[0-9]+(\.[0-9]+)?(?![\w.])/
NOT: "not"
BETWEEN: "between"
IN: "in"
MATCHES: "matches"
EQUALS: "="
MINUS: "-"
COMPARISON: /!=|<=|>=|<|>/
OPERATOR: /[+*\/]/
NAME: /[\w.]+/
CONSTANT: /\$[\w.]+/
STRING: /"([^"\\]++|\\.)*+"/s
%ignore /\s+/
%ignore /#[^\n]*/
"""


class _NestingLimit(PostLex):
    """Stops at the first parenthesis too many, long before Python would run out of stack."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        depth = 0
        for token in stream:
            depth += (token.type == "LPAR") - (token.type == "RPAR")
            if depth > DEEPEST_NESTING:
                raise ParseError(token, f"parentheses are nested more than {DEEPEST_NESTING} deep")
            yield token


@cache
def dqdl_grammar() -> Lark:
    return Lark(
        _GRAMMAR.replace("RULE_TYPES", "|".join(RULE_TYPES)),
        parser="lalr",
        lexer="basic",
        postlex=_NestingLimit(),
        propagate_positions=True,
    )


MISSING_COMMA = "a comma is missing before this rule"

_SECTIONS = ("Metadata", "DataSources", "DefaultLabels", "Rules", "Analyzers")
_SECTION_ORDER = "the order is Metadata, DataSources, constants, DefaultLabels, Rules, Analyzers, each only once"
_WORDS = ("and", "or", "between", "in", "not", "matches", "where", "with", "labels")
_UNITS = "days, hours, minutes, B, KB, MB, GB and TB"
_RESERVED = re.compile(r"[A-Za-z_]+")
_EXPECTED = {
    "NUMBER": "a number",
    "STRING": "a quoted string",
    "NAME": "a name",
    "COMPARISON": "a condition",
    "EQUALS": "'='",
    "_AND": "'and'",
    "_THRESHOLD": "'threshold'",
    "COLON": "':'",
    "LSQB": "'['",
    "LBRACE": "'{'",
    "COMMA": "','",
    "RSQB": "']'",
    "RPAR": "')'",
    "RBRACE": "'}'",
    "RULES": "'Rules = [...]'",
}
_CHARACTERS = {
    '"': "this string is never closed",
    "'": "strings take double quotes",
    "`": "names take double quotes; backticks belong inside `where` and CustomSql",
    ";": "rules are separated by commas",
    "%": "shares are fractions: write 0.95 for 95%",
    "&": "write 'and'",
    "|": "write 'or'",
    **dict.fromkeys("“”„\u2018\u2019", 'this is a typographic quote; write "'),
}


def explain_character(character: str) -> str:
    return _CHARACTERS.get(character, f"unexpected {character!r}; names with such characters need double quotes")


def explain_token(error: UnexpectedToken, text: str) -> str:
    token = error.token
    accepted = error.accepts or error.expected
    choices = [words for name, words in _EXPECTED.items() if name in accepted]
    if {"COMPARISON", "COMMA"} <= accepted or {"COMPARISON", "RPAR"} <= accepted:
        choices = ["a quoted parameter", "a condition such as > 0", "the end of the rule"]
    expected = f"expected {' or '.join(choices)}"
    if token.type == "$END":
        return f"the text ends too early; {expected}"
    before = text[: token.start_pos].rstrip()
    return _likely_cause(token, accepted, before) or f"unexpected {token[:40]!r}; {expected}"


def _likely_cause(token: Token, accepted: set[str], before: str) -> str | None:
    first_word = re.sub(r"#.*", "", before).split()[:1]
    if token in _SECTIONS:
        return f"{token} is out of place: " + ("close the list before it" if "RSQB" in accepted else _SECTION_ORDER)
    if "$END" in accepted and "RULES" not in accepted:
        return "unexpected text after the last section" + ("; remove this comma" if token == "," else "")
    if first_word and first_word[0] in RULE_TYPES:
        return "rules stand in a list: Rules = [ ... ]"
    if hint := _misspelt_section(before):
        return hint
    if token == "]" and before.endswith(","):
        return "remove the comma before ']'"
    if (token == "=" and before.endswith("=")) or (token == ">" and before.endswith("<")):
        return "write '=' for equal and '!=' for not equal"
    if "COMMA" in accepted and (token in RULE_TYPES or (token == "(" and before.endswith(")"))):
        return MISSING_COMMA
    if token == ":" and before[-1:].isalnum():
        return 'times and paths take double quotes, as in "09:30"'
    if token.type == "NUMBER" and "STRING" in accepted and "COMPARISON" not in accepted and "RSQB" not in accepted:
        return "a constant or a label holds quoted strings, not numbers" if before[-1] in "=[" else None
    if token.type == "NAME" and "COMMA" in accepted:
        if hint := did_you_mean(token, get_close_matches(token.lower(), _WORDS, cutoff=0.75)):
            return f"unexpected {token[:40]!r}{hint}"
        if "UNIT" in accepted:
            return f"unexpected {token[:40]!r}; the units are {_UNITS}"
    if token.type != "NAME" and {"NAME", "COMPARISON"} <= accepted and _RESERVED.fullmatch(token):
        return f"{str(token)!r} is a reserved word; as a column's name it needs double quotes"
    return None


def _misspelt_section(before: str) -> str | None:
    """`rules = [` reads as the start of a constant, so the mistake shows only at the first rule."""
    opening = re.search(r"(\w+)\s*=\s*[\[{]$", before[-200:])
    if opening and opening[1] not in (*_SECTIONS, "labels") and (hint := did_you_mean(opening[1], _SECTIONS)):
        return f"{opening[1]!r} is not a section{hint}"
    return None
