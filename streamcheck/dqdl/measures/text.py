"""Conditions on a column's text."""

import re

from streamcheck.config.files import CSV_SUFFIXES, FileOptions
from streamcheck.dqdl.conditions import is_finite
from streamcheck.dqdl.syntax import Keyword
from streamcheck.measure.catalogue import NUMERIC, Column
from streamcheck.measure.definitions import definition
from streamcheck.measure.dialects import Dialect
from streamcheck.measure.errors import NoColumn
from streamcheck.measure.predicates import Predicate
from streamcheck.measure.regex import regex_searches
from streamcheck.measure.scope import Scope
from streamcheck.values.numbers import Exact, exact

_FEW = 16
_CSV_NAME = re.compile(rf"({'|'.join(map(re.escape, CSV_SUFFIXES))})(\.\w+)?$", re.IGNORECASE)


def as_text(column: Column, dialect: Dialect) -> str:
    if column.kind == "boolean":
        return (
            f"CASE {column.sql} WHEN {dialect.literal(True)} THEN 'true' WHEN {dialect.literal(False)} THEN 'false' END"
        )
    is_plain_text = column.kind == "text" and not column.type.startswith("enum")
    return column.sql if is_plain_text else f"CAST({column.sql} AS {dialect.text})"


def regex_test(sql: str, pattern: str, dialect: Dialect, *, whole: bool = True) -> str:
    if dialect.regex_match is None:
        raise dialect.cannot("match a regex")
    tests = (
        ("" if wanted else "NOT ") + dialect.regex_match.format(value=sql, pattern=dialect.literal(search))
        for search, wanted in regex_searches(pattern, dialect.regex_flavour, whole=whole)
    )
    return f"({' AND '.join(tests)})"


def any_of(tests: list[str]) -> str:
    return f"({' OR '.join(tests)})" if tests else "1 = 0"


def wrong_type(column: Column, wanted: str) -> NoColumn:
    return NoColumn(f"the column '{column.name}' is {column.type}, not {wanted}")


@definition()
class OnColumn(Predicate):
    column: str


@definition("MatchesRegex(column, pattern, negated)")
class MatchesRegex(OnColumn):
    """The whole value matches, or with `negated` does not. NULL does neither."""

    pattern: str
    negated: bool = False

    def sql(self, scope: Scope) -> str:
        test = regex_test(as_text(scope.as_written(self.column), scope.dialect), self.pattern, scope.dialect)
        return f"(NOT {test})" if self.negated else test

    @property
    def costly_column(self) -> str:
        return self.column


@definition("CastsToDate(column, pattern, negated)")
class CastsToDate(MatchesRegex):
    """A column that is stored as dates needs no spelling."""

    def sql(self, scope: Scope) -> str:
        column = scope.as_written(self.column)
        if column.kind in ("date", "timestamp", "timestamptz") and not scope.dialect.dates_are_text:
            return f"{column.sql} IS NOT NULL"
        return super().sql(scope)


@definition("AnyOf(predicates)")
class AnyOf(Predicate):
    predicates: tuple[Predicate, ...]

    def sql(self, scope: Scope) -> str:
        return any_of([predicate.sql(scope) for predicate in self.predicates])

    @property
    def costly_column(self) -> str | None:
        columns = {predicate.costly_column for predicate in self.predicates}
        return columns.pop() if len(columns) == 1 else None


@definition("TextIn(column, values, ignore_case)")
class TextIn(OnColumn):
    """The value is one of these strings, or is blank in one of these ways. Against numbers, "1.0" means 1."""

    values: tuple[str | Keyword, ...]
    ignore_case: bool = False

    def sql(self, scope: Scope) -> str:
        column, written = scope.column(self.column), scope.as_written(self.column)
        test = self._test(column, scope.dialect)
        if written != column:
            test = any_of([test, self._test(written, scope.dialect)])
        # An empty field of a CSV file is read as NULL, which would pass `!= EMPTY`.
        if (Keyword.EMPTY in self.values or "" in self.values) and _reads_csv(scope):
            return any_of([test, f"{column.sql} IS NULL"])
        return test

    def _test(self, column: Column, dialect: Dialect) -> str:
        strings = [value for value in self.values if isinstance(value, str)]
        if column.kind in NUMERIC:
            numbers = [number for number in map(exact, strings) if number is not None and is_finite(number)]
            return _among(column.sql, [number_literal(number, column, dialect) for number in numbers])
        text = as_text(column, dialect)
        length = dialect.length.format
        blanks = {
            Keyword.EMPTY: f"{length(text)} = 0",
            Keyword.WHITESPACES_ONLY: f"""{length(text)} > 0 AND {length(f"REPLACE({text}, ' ', '')")} = 0""",
        }
        tests = [test for keyword, test in blanks.items() if keyword in self.values]
        if self.ignore_case or column.kind == "boolean":
            # Not every engine's LOWER knows letters beyond ASCII.
            tests += [regex_test(text, f"(?iu){re.escape(other)}", dialect) for other in strings if not other.isascii()]
            text, strings = f"LOWER({text})", [string.lower() for string in strings if string.isascii()]
        among = dialect.in_few_texts if len(strings) <= _FEW else "{value} IN ({texts})"
        texts = ", ".join(map(dialect.literal, strings))
        listed = [among.format(value=dialect.exact_text.format(text), texts=texts)] if strings else []
        return any_of(listed + tests)


def _reads_csv(scope: Scope) -> bool:
    if not scope.source.files or scope.session.offline:
        return False
    if chosen := FileOptions.model_validate_json(scope.source.file_options).format:
        return chosen == "csv"
    return any(_CSV_NAME.search(file.label) for file in scope.session.files(scope.render(scope.source.files))[:1])


def number_literal(number: Exact, column: Column, dialect: Dialect) -> str:
    """A 4-byte float column holds no 0.1, so the literal is rounded as the column's values were."""
    ends = isinstance(number, float) or 10**18 % number.denominator == 0
    literal = dialect.literal(number if ends else float(number))
    return f"CAST({literal} AS {column.type})" if column.type in ("real", "float") else literal


def _among(sql: str, literals: list[str]) -> str:
    return f"{sql} IN ({', '.join(literals)})" if literals else "1 = 0"
