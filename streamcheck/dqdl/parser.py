"""From DQDL text to a Ruleset."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import time, timedelta
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

from lark import Token, UnexpectedCharacters, UnexpectedToken

from streamcheck.dqdl.errors import DqdlError, ParseError
from streamcheck.dqdl.grammar import MISSING_COMMA, dqdl_grammar, explain_character, explain_token
from streamcheck.dqdl.rule_types import RuleType
from streamcheck.dqdl.rules import RULE_TYPES
from streamcheck.dqdl.syntax import (
    Arithmetic,
    Composite,
    Condition,
    FunctionCall,
    Numeric,
    Operand,
    OperandKind,
    Rule,
    Ruleset,
)
from streamcheck.metrics.dates import Day, Now
from streamcheck.metrics.text import Keyword
from streamcheck.values.errors import did_you_mean

# A lark Tree or Token. The grammar fixes which one stands where, and a type checker cannot see that.
Node: TypeAlias = Any
Constants: TypeAlias = Mapping[str, str | tuple[str, ...]]

_MOST_LABELS = 10
_LONGEST_LABEL_KEY = 128
_LONGEST_LABEL_VALUE = 256
LONGEST_RULESET = 1_000_000  # characters; Glue stops at 65 KB
_DICTIONARY_KEYS = {"metadata": ("Version",), "sources": ("Primary", "AdditionalDataSources")}
_LONGEST_NUMBER = 300
_LONGEST_DURATION = timedelta(days=365_000)
_TIME_UNITS = {"days": 86400, "hours": 3600, "minutes": 60}
_SIZE_UNITS = {unit: 1024**power for power, unit in enumerate(("B", "KB", "MB", "GB", "TB"))}
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(r"([01][0-9]|2[0-3]):([0-5][0-9])|(0?[1-9]|1[0-2]):([0-5][0-9]) ([AP]M)")
_SPACING = re.compile(r'("(?:[^"\\]++|\\.)*+")|(?:\s|#[^\n]*)+', re.DOTALL)


def parse(text: str, source: str = "rules") -> Ruleset:
    """The ruleset that `text` spells, or a DqdlError. `source` names the text in that error."""
    if len(text) > LONGEST_RULESET:
        raise DqdlError(f"a ruleset has at most {LONGEST_RULESET:,} characters; split it up", text, 0, source)
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    try:
        return _parse(text)
    except ParseError as mistake:
        reason, position = str(mistake), mistake.position
    except UnexpectedCharacters as error:
        reason, position = explain_character(error.char), error.pos_in_stream or 0
    except UnexpectedToken as error:
        reason = explain_token(error, text)
        position = (error.token.end_pos if error.token.type == "$END" else error.token.start_pos) or 0
    raise DqdlError(reason, text, position, source)


@lru_cache(maxsize=256)  # datasets share rulesets
def _parse(text: str) -> Ruleset:
    document: Node = dqdl_grammar().parse(text)
    sections = {section.data: section.children[-1] for section in document.children}
    for name, known in _DICTIONARY_KEYS.items():
        for key, _ in (entry.children for entry in getattr(sections.get(name), "children", [])):
            if key[1:-1] not in known:
                hint = did_you_mean(key[1:-1], known) or f"; expected {' or '.join(known)}"
                raise ParseError(key, f"unknown key {key[:40]}{hint}")
    constants = _constants([section for section in document.children if section.data == "constant"])
    reader = _RuleReader(text, constants, _read_labels(sections["defaults"], {}) if "defaults" in sections else {})
    rules, analyzers = (getattr(sections.get(name), "children", []) for name in ("rules", "analyzers"))
    if not rules and not analyzers:
        at = document.children[-1] if document.children else Token("", "")
        raise ParseError(at, "a ruleset needs at least one rule or analyzer, as in: Rules = [ RowCount > 0 ]")
    return Ruleset(tuple(map(reader.top_level, rules)), reader.analyzers(analyzers))


def _constants(definitions: list[Node]) -> Constants:
    constants: dict[str, str | tuple[str, ...]] = {}
    for name, _, value in (definition.children for definition in definitions):
        if name in constants:
            raise ParseError(name, f"{name} is defined twice")
        if name[0] in "._":
            raise ParseError(name, "a constant's name starts with a letter")
        strings = [value] if isinstance(value, Token) else value.children
        for string in strings:
            if re.search(r"\$[A-Za-z_]", string):
                raise ParseError(string, "a constant cannot contain $name; write the value out")
        values = tuple(string[1:-1] for string in strings)
        constants[str(name)] = values[0] if isinstance(value, Token) else values
    return constants


def _one_line(text: str) -> str:
    """DQDL text without its comments and line breaks. Strings keep their spaces."""
    return _SPACING.sub(lambda found: re.sub(r"\s*\n\s*", " ", found[1] or " "), text).strip()


def _constant(token: Token, constants: Constants) -> str | tuple[str, ...]:
    if token[1:] not in constants:
        raise ParseError(token, f"{token} is not defined{did_you_mean(token[1:], constants)}")
    return constants[token[1:]]


def _string_constant(token: Token, constants: Constants) -> str:
    value = _constant(token, constants)
    if not isinstance(value, str):
        raise ParseError(token, f"{token} is a list, which can only follow 'in'")
    return value


def _read_moment(text: str) -> Day | time | None:
    if _DAY.fullmatch(text):
        return Day(text)
    if not (found := _TIME.fullmatch(text)):
        return None
    if found[1]:
        return time(int(found[1]), int(found[2]))
    return time(int(found[3]) % 12 + (12 if found[5] == "PM" else 0), int(found[4]))


def _read_condition(tree: Node, allowed: tuple[OperandKind, ...], constants: Constants, text: str) -> Condition:
    words = 2 if tree.children[0] == "not" else 1
    operator, nodes = " ".join(tree.children[:words]), tree.children[words:]
    written = _one_line(text[tree.meta.start_pos : tree.meta.end_pos])
    operands: list[tuple[Operand, OperandKind | None]]
    if operator.endswith("matches"):
        operands = [(str(nodes[0][1:-1]), "string")]
    elif operator.endswith("in") and not written.endswith("]"):
        values = _constant(nodes[0], constants)
        operands = [(_unescape(value), "string") for value in ([values] if isinstance(values, str) else values)]
    else:
        operands = [_operand(node, constants) for node in nodes]
    kind = _kind_of(tree, [kind for _, kind in operands], allowed)
    if kind == "string" and operator.removeprefix("not ") not in ("=", "!=", "in", "matches"):
        raise ParseError(tree, f"'{operator}' does not take strings; numbers have no quotes, and dates are YYYY-MM-DD")
    return Condition(operator, tuple(operand for operand, _ in operands), kind, written)


def _kind_of(tree: Node, found: list[OperandKind | None], allowed: tuple[OperandKind, ...]) -> OperandKind:
    kinds: set[OperandKind] = {"size" if kind == "number" and "size" in allowed else kind for kind in found if kind}
    if len(kinds) > 1:
        raise ParseError(tree, f"this condition mixes {' and '.join(f'{kind}s' for kind in sorted(kinds))}")
    kind = kinds.pop() if kinds else allowed[0]
    if kind not in allowed:
        examples = {"duration": ", such as 24 hours", "size": ", such as 2 MB", "date": ", such as (now() - 1 days)"}
        raise ParseError(tree, f"expected a {' or a '.join(allowed)} here{examples.get(allowed[0], '')}, not a {kind}")
    return kind


def _operand(node: Node, constants: Constants) -> tuple[Operand, OperandKind | None]:
    """An operand and its kind. NULL goes with any kind, so it has none."""
    if isinstance(node, Token):
        return _word(node, constants)
    if node.data == "number":
        return _quantity(node)
    if _is_now(node):
        return Now(), "date"
    if node.data == "brackets" and _is(node.children[0], "sum") and _is_now(node.children[0].children[0]):
        return _shifted_now(node.children[0]), "date"
    return _expression(node), "number"


def _word(token: Token, constants: Constants) -> tuple[Operand, OperandKind | None]:
    if token.type == "KEYWORD":
        keyword = Keyword(token.upper())
        return keyword, None if keyword is Keyword.NULL else "string"
    if token.type == "CONSTANT":
        return _unescape(_string_constant(token, constants)), "string"
    if token.type == "STRING":
        moment = _read_moment(token[1:-1])
        return (_unescape(token[1:-1]), "string") if moment is None else (moment, "date")
    if token[0].isdigit() or token[0] == ".":
        raise ParseError(token, "write numbers as 1000 or 0.5, with a space before any unit")
    raise ParseError(token, "strings take double quotes, and constants a '$'; to compare two columns, use CustomSql")


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)


def _quantity(node: Node) -> tuple[Fraction | timedelta, OperandKind]:
    parts = {token.type: str(token) for token in node.children}
    if len(parts["NUMBER"]) > _LONGEST_NUMBER:
        raise ParseError(node, f"a number has at most {_LONGEST_NUMBER} digits")
    number, unit = Fraction(parts.get("MINUS", "") + parts["NUMBER"]), parts.get("UNIT")
    if unit is None:
        return number, "number"
    if "MINUS" in parts or "." in parts["NUMBER"]:
        raise ParseError(node, f"{unit} are counted in whole numbers, from 0 up")
    if unit in _SIZE_UNITS:
        return number * _SIZE_UNITS[unit], "size"
    if number * _TIME_UNITS[unit] > _LONGEST_DURATION.total_seconds():
        raise ParseError(node, f"a duration is at most {_LONGEST_DURATION.days} days")
    return timedelta(seconds=int(number) * _TIME_UNITS[unit]), "duration"


def _is(node: Node, name: str) -> bool:
    return not isinstance(node, Token) and node.data == name


def _is_now(node: Node) -> bool:
    return _is(node, "call") and node.children == ["now"]


def _shifted_now(chain: Node) -> Now:
    _, sign, *rest = chain.children
    amount = _quantity(rest[0])[0] if len(rest) == 1 and _is(rest[0], "number") else None
    if sign not in ("+", "-") or not isinstance(amount, timedelta):
        raise ParseError(chain, "write an offset as (now() - 3 days), in days, hours or minutes")
    return Now(amount if sign == "+" else -amount)


def _expression(node: Node) -> Numeric:
    if isinstance(node, Token):
        raise ParseError(node, "expected a number here")
    if _is_now(node):
        raise ParseError(node, "now() with an offset needs parentheses, as in (now() - 3 days)")
    if node.data == "brackets":
        return _expression(node.children[0])
    if node.data == "call":
        return FunctionCall(str(node.children[0]), tuple(map(_expression, node.children[1:])))
    if node.data == "sum":
        return Arithmetic("".join(node.children[1::2]), tuple(map(_expression, node.children[::2])))
    number, kind = _quantity(node)
    if kind != "number" or isinstance(number, timedelta):
        raise ParseError(node, "arithmetic takes plain numbers, without a unit")
    return number


def _unquote(text: str) -> str:
    """The inside of a string. Backslashes stay, for regexes and SQL, except those that protect a quote."""
    return text.replace('\\"', '"')


def _read_labels(pairs: Node, inherited: dict[str, str]) -> dict[str, str]:
    own: dict[str, str] = {}
    for pair in pairs.children:
        key, value = _unquote(pair.children[0][1:-1]), _unquote(pair.children[2][1:-1])
        if key in own:
            raise ParseError(pair, f"the label {key!r} is given twice")
        if not 0 < len(key) <= _LONGEST_LABEL_KEY or len(value) > _LONGEST_LABEL_VALUE:
            limits = f"1 to {_LONGEST_LABEL_KEY} characters, and its value at most {_LONGEST_LABEL_VALUE}"
            raise ParseError(pair, f"a label's key has {limits}")
        own[key] = value
    if len(inherited | own) > _MOST_LABELS:
        raise ParseError(pairs, f"a rule has at most {_MOST_LABELS} labels, counting the default ones")
    return own


@dataclass(frozen=True)
class _RuleReader:
    text: str
    constants: Constants
    default_labels: dict[str, str]

    def top_level(self, tree: Node) -> Rule | Composite:
        rule = self._rule_or_composite(tree)
        return replace(rule, labels={**self.default_labels, **rule.labels}) if self.default_labels else rule

    def analyzers(self, trees: list[Node]) -> tuple[Rule, ...]:
        analyzers: list[Rule] = []
        for tree in trees:
            if analyzers and analyzers[-1].tags and (option := _further_option(tree)):
                analyzers[-1] = replace(analyzers[-1], tags={**analyzers[-1].tags, **option})
            else:
                analyzers.append(self._analyzer(tree))
        return tuple(analyzers)

    def _rule_or_composite(self, tree: Node) -> Rule | Composite:
        if tree.data == "rule":
            return self._rule(tree)
        if tree.data == "group":
            inner = self._rule_or_composite(tree.children[0])
            return replace(inner, labels={**inner.labels, **self._labels(*tree.children[1:])})
        operands = tuple(map(self._rule_or_composite, tree.children))
        labels = {key: value for operand in operands for key, value in operand.labels.items()}
        return Composite("or" if tree.data == "any_of" else "and", operands, labels, self._written(tree))

    def _rule(self, tree: Node) -> Rule:
        rule, rule_type, clauses = self._head(tree)
        if rule_type.analyzer_only:
            raise ParseError(tree, f"{rule.type} gives no verdict; it belongs in Analyzers = [...]")
        _check_clauses(tree, rule, rule_type, clauses)
        where = clauses["where"].children[0] if "where" in clauses else None
        if where is not None and not where[1:-1].strip():
            raise ParseError(where, "`where` needs a SQL condition")
        if clause := clauses.get("condition"):
            rule = replace(rule, condition=_read_condition(clause, rule_type.kinds, self.constants, self.text))
        if clause := clauses.get("threshold"):
            rule = replace(rule, threshold=_read_condition(clause.children[0], ("number",), self.constants, self.text))
        return replace(rule, where=where and _unquote(where[1:-1]), labels=self._labels(clauses.get("labels")))

    def _analyzer(self, tree: Node) -> Rule:
        if tree.data != "rule":
            raise ParseError(tree, "analyzers cannot be combined; separate them with commas")
        rule, rule_type, clauses = self._head(tree)
        if not rule_type.kinds:
            raise ParseError(tree, f"{rule.type} is a yes/no rule; it belongs in Rules = [...]")
        for name, clause in clauses.items():
            raise ParseError(clause, f"an analyzer only measures, so it takes no {name}")
        return rule

    def _head(self, tree: Node) -> tuple[Rule, RuleType, dict[str, Node]]:
        """What rules and analyzers share (type, parameters, tags), and the other clauses by name."""
        name, *children = tree.children
        if name not in RULE_TYPES:
            raise ParseError(name, f"unknown rule type {name[:40]!r}{did_you_mean(name, RULE_TYPES)}")
        rule_type = RULE_TYPES[name]
        parameters = self._parameters(name, rule_type, [child for child in children if isinstance(child, Token)])
        clauses: dict[str, Node] = {}
        tags: dict[str, str | tuple[str, ...]] = {}
        for clause in (child for child in children if not isinstance(child, Token)):
            if clause.data == "where" and (tags or clauses.keys() - {"condition"}) and "where" not in clauses:
                raise ParseError(clause, "`where` comes before `labels` and `with`")
            if clause.data == "tag":
                tags[str(clause.children[0])] = _tag_value(clause.children[2], name)
            elif clauses.setdefault(str(clause.data), clause) is not clause:
                raise ParseError(clause, f"a rule takes `{clause.data}` only once")
        return Rule(str(name), parameters, tags=tags, text=self._written(tree), line=name.line), rule_type, clauses

    def _parameters(self, name: Token, rule_type: RuleType, tokens: list[Token]) -> tuple[str, ...]:
        fewest, most = rule_type.parameters
        # A bare word that names a rule type is a column only where no new rule could begin.
        for token in tokens[min(fewest, 1) :]:
            if token.type == "NAME" and token in RULE_TYPES:
                raise ParseError(token, f"{MISSING_COMMA}; if {token} is a column, put it in double quotes")
        if not fewest <= len(tokens) <= most:
            at = tokens[most] if len(tokens) > most else name
            raise ParseError(at, f"{name} takes {_how_many(fewest, most)}, as in: {name} {rule_type.example}")
        for token in tokens:
            if token.type == "STRING" and _read_moment(token[1:-1]) is not None:
                raise ParseError(token, "a date or a time cannot be a parameter; is an operator missing before it?")
        return tuple(map(self._parameter, tokens))

    def _parameter(self, token: Token) -> str:
        if token.type == "CONSTANT":
            return _unquote(_string_constant(token, self.constants))
        return _unquote(token[1:-1]) if token.type == "STRING" else str(token)

    def _labels(self, clause: Node = None) -> dict[str, str]:
        return _read_labels(clause.children[1], self.default_labels) if clause else {}

    def _written(self, tree: Node) -> str:
        """The rule's text. It names the rule in results, so a change of labels or layout must leave it alone."""
        pieces, position = [], tree.meta.start_pos
        if "labels" in self.text[position : tree.meta.end_pos]:
            for labels in sorted(tree.find_data("labels"), key=lambda clause: clause.meta.start_pos):
                pieces.append(self.text[position : labels.meta.start_pos].rstrip(" "))
                position = labels.meta.end_pos
        return _one_line("".join([*pieces, self.text[position : tree.meta.end_pos]]))


def _check_clauses(tree: Node, rule: Rule, rule_type: RuleType, clauses: dict[str, Node]) -> None:
    takes_condition = bool(rule_type.kinds) and (rule.type, len(rule.parameters)) != ("FileMatch", 2)
    if takes_condition and "condition" not in clauses and rule.type != "CustomSql":
        raise ParseError(tree, f"{rule.type} needs a condition, as in: {rule.type} {rule_type.example}")
    allowed = {"condition": takes_condition, "where": rule_type.where, "threshold": rule_type.threshold}
    for name, clause in clauses.items():
        if not allowed.get(name, True):
            raise ParseError(clause, f"{rule.type} takes no {name}; write it as: {rule.type} {rule_type.example}")


def _how_many(fewest: int, most: int) -> str:
    if fewest != most:
        return f"{fewest} to {most} parameters"
    return {0: "no parameters", 1: "one parameter"}.get(most, f"{most} parameters")


def _tag_value(node: Node, type_name: str) -> str | tuple[str, ...]:
    if not isinstance(node, Token):
        return tuple(_unquote(item[1:-1]) for item in node.children)
    if node.type == "NAME" and type_name != "Distribution":
        raise ParseError(node, f'a tag takes a number or a quoted string: write "{node[:40]}"')
    return _unquote(node[1:-1]) if node.type == "STRING" else str(node)


def _further_option(tree: Node) -> dict[str, str] | None:
    """In `Distribution "a" with bins = 20, rebin = false`, the grammar takes the second option for an analyzer."""
    if tree.data != "rule" or tree.children[0] not in ("bins", "rebin") or len(tree.children) != 2:
        return None
    words = [str(token) for token in tree.scan_values(lambda value: True)]
    return {words[0]: words[2].strip('"')} if len(words) == 3 and words[1] == "=" else None
