"""Giving each text column the type that all its values fit, without losing or guessing anything."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from duckdb import DuckDBPyConnection

from streamcheck.config.files import ColumnKind, FileOptions
from streamcheck.measure.catalogue import Kind, kind_of
from streamcheck.measure.dialects import DIALECTS
from streamcheck.measure.files.info import BadFile
from streamcheck.measure.files.profiling import FLOAT_DIGITS, Profile, Size, profile, scale_of, significant_digits
from streamcheck.measure.files.raw import Format, RawColumn, RawTable
from streamcheck.measure.files.spellings import MOMENTS, NUMBERS, Spelling, spellings_for
from streamcheck.measure.files.sql import literal, quoted, trimmed
from streamcheck.values.numbers import show

_log = logging.getLogger(__name__)

_SAMPLE_ROWS = 10_000
_NEARLY_TYPED = re.compile(r"[$€£¥]? ?-?\d[\d,]*([.\uff0e]\d+)? ?[$€£¥%]?|\d{4}-\d\d-\d\d( .*)?")
_CODE = re.compile(r"\+?\d+", re.ASCII)
_WORDS: dict[ColumnKind, str] = {
    "integer": "a whole number",
    "decimal": "a number",
    "float": "a number",
    "boolean": "true or false",
    "date": "a date",
    "timestamp": "a timestamp",
    "timestamptz": "a timestamp",
}
_SQL_TYPES: dict[ColumnKind, str] = {"integer": "BIGINT", "float": "DOUBLE", "decimal": "DECIMAL(18, 0)"}


@dataclass(frozen=True)
class Reading:
    sql: str
    """A SELECT in brackets."""
    text_sql: str
    """The same, but values in a standard spelling stay text. It is quicker for rows that travel on as text."""
    types: dict[str, str]
    """Each column's DuckDB type."""
    empty: frozenset[str]
    """The columns that have no values to take a type from."""
    written: Mapping[str, str] = field(default_factory=dict)
    """For each column whose text was given a type, the SQL name of a copy that keeps the text."""
    sql_with_written: str = ""
    """`sql` with those copies as further columns. DuckDB computes only the ones that a statement names."""


@dataclass(frozen=True)
class _Conversion:
    sql: str
    type: str
    holds: str | None = None
    """The condition on a value under which the conversion is right, unless it gives NULL."""
    as_text: "_Conversion | None" = None
    """What will do in its place if the value travels on as text."""


class Typing:
    """With `from_sample`, types come from the first rows, and the SQL raises an error on a row that disagrees."""

    def __init__(self, duckdb: DuckDBPyConnection, files: Format, from_sample: bool) -> None:
        self._duckdb = duckdb
        self._files = files
        self._options = files.options
        self._from_sample = from_sample

    def read(self, raw: RawTable, wanted: Mapping[str, ColumnKind]) -> Reading:
        texts = {column.name: _text(column, self._options) for column in raw.columns}
        profiles = {
            column.name: Profile(_twin(column.name), wanted.get(column.name), spellings)
            for column in raw.columns
            if (spellings := self._spellings(column, wanted.get(column.name)))
        }
        twins = [f"{trimmed(texts[name])} AS {each.column}" for name, each in profiles.items()]
        source = f"(SELECT {', '.join(['*', *twins])} FROM ({raw.sql}))"
        profiled = f"(SELECT * FROM {source} LIMIT {_SAMPLE_ROWS})" if self._from_sample else source
        if profiles:
            untrimmed = f"SELECT {', '.join(texts[name] for name in profiles)} FROM ({raw.sql})"
            profile(self._duckdb, profiled, untrimmed, list(profiles.values()))
        else:
            self._duckdb.execute(f"SELECT count(*) FROM {profiled}").fetchall()

        conversions = {}
        for column in raw.columns:
            name, each = column.name, profiles.get(column.name)
            if each is not None:
                conversions[name] = self._convert(name, texts[name], each, list(profiles.values()), profiled)
            elif column.type == "VARCHAR" or wanted.get(name) == "text":
                conversions[name] = _Conversion(texts[name], "VARCHAR")
            else:
                conversions[name] = _Conversion(quoted(name), column.type)
        converted = [each.name for each in raw.columns if each.type == "VARCHAR" != conversions[each.name].type]
        written = {name: quoted(f"{name} as written") for name in converted}
        return Reading(
            self._select(conversions, source),
            self._select({name: each.as_text or each for name, each in conversions.items()}, source),
            {name: each.type for name, each in conversions.items()},
            frozenset(name for name, each in profiles.items() if each.example is None and not each.wanted),
            written,
            self._select(conversions, source, *(f"{texts[name]} AS {copy}" for name, copy in written.items())),
        )

    def _spellings(self, column: RawColumn, wanted: ColumnKind | None) -> list[Spelling]:
        if wanted == duckdb_kind(column.type) or (wanted is None and column.may_spell == "nothing"):
            return []
        spellings = spellings_for(wanted, self._options)
        return [each for each in spellings if wanted or column.may_spell == "anything" or each.kind in MOMENTS]

    def _select(self, conversions: Mapping[str, _Conversion], source: str, *more: str) -> str:
        columns = (f"{self._guarded(name, each)} AS {quoted(name)}" for name, each in conversions.items())
        return f"(SELECT {', '.join([*columns, *more])} FROM {source})"

    def _guarded(self, name: str, conversion: _Conversion) -> str:
        if not self._from_sample or conversion.holds is None:
            return conversion.sql
        converted = f"CASE WHEN {conversion.holds} THEN {conversion.sql} END"
        otherwise = f"CASE WHEN {_twin(name)} IS NOT NULL THEN error('a row differs from the first ones') END"
        return f"coalesce({converted}, {otherwise})"

    def _convert(self, name: str, text: str, each: Profile, profiles: Sequence[Profile], source: str) -> _Conversion:
        if each.example is None:
            sql_type = _sql_type(each.wanted or "text")
            return _Conversion(f"NULL::{sql_type}" if each.wanted else text, sql_type, f"{each.column} IS NULL")
        spelling = self._choose(name, each, profiles)
        natural = _natural(each.column, spelling, each.proven[spelling]) if spelling else None
        if each.wanted is None:
            if natural is None:
                self._warn_if_nearly_typed(name, each)
            return natural or _Conversion(text, "VARCHAR")
        if spelling is None or natural is None:
            raise self._misfit(name, each.wanted, each.misfit or each.example)
        if each.wanted == duckdb_kind(natural.type) or (each.wanted, spelling.kind) == ("decimal", "float"):
            return natural
        sql_type = _sql_type(each.wanted)
        cast, holds = f"TRY_CAST({natural.sql} AS {sql_type})", natural.holds
        if each.wanted in ("integer", "decimal", "date"):  # these casts would round a fraction or a time away
            kept = f"({each.column} IS NULL OR {cast} IS NOT DISTINCT FROM {natural.sql})"
            if lost := self._duckdb.execute(f"SELECT {each.column} FROM {source} WHERE NOT {kept} LIMIT 1").fetchall():
                raise self._misfit(name, each.wanted, lost[0][0])
            holds = f"({holds}) AND {kept}"
        return _Conversion(cast, sql_type, holds)

    def _choose(self, name: str, each: Profile, profiles: Sequence[Profile]) -> Spelling | None:
        """The one spelling that the column can have. Other columns may show which convention the file follows."""
        rivals = each.rivals
        if len(rivals) > 1:
            shown = {other.rivals[0].convention for other in profiles if other.example and len(other.rivals) == 1}
            backed = [rival for rival in rivals if rival.convention in shown]
            if len(backed) == 1:
                return backed[0]
            # 1.234 is a plain decimal, except between semicolons, which are used where the comma is the separator.
            if ";" not in self._files.delimiters and _is_plain(rivals[0]):
                return rivals[0]
            raise self._ambiguous(name, each)
        # Between commas, "1,5" is as likely to be a list.
        list_like = rivals and rivals[0].convention == "," and ";" not in self._files.delimiters
        if list_like and not each.wanted and not self._options.decimal_separator:
            raise self._ambiguous(name, each)
        return rivals[0] if rivals else None

    def _warn_if_nearly_typed(self, name: str, each: Profile) -> None:
        """Whether a stray value is bad data is for the checks to say, but it should not change a type unseen."""
        numeric = sum(_NEARLY_TYPED.fullmatch(text) is not None for text in each.first_values)
        if each.misfit and 2 * numeric >= max(len(each.first_values), 1) and not _CODE.fullmatch(each.misfit):
            _log.warning(
                "%s: the column %r is read as text because of %s; file_options.types and null_values can change that",
                self._files.files[0].label,
                name,
                show(each.misfit),
            )

    def _ambiguous(self, name: str, each: Profile) -> BadFile:
        value = each.misfit or str(each.example)
        if each.rivals[0].kind in NUMBERS:
            doubt = "may or may not have a decimal comma; set file_options.decimal_separator to ',' or '.'"
        else:
            orders = " or the ".join(str(rival.convention) for rival in each.rivals)
            doubt = f"may have the {orders}; set file_options.date_format, such as '%d/%m/%Y' or '%m/%d/%Y'"
        return self._bad_value(name, value, f"{doubt}, or give the column the type text in file_options.types")

    def _misfit(self, name: str, wanted: ColumnKind, value: str) -> BadFile:
        hint = "; if it stands for NULL, add it to file_options.null_values" if not re.search(r"\d", value) else ""
        return self._bad_value(name, value, f"is not {_WORDS[wanted]}{hint}")

    def _bad_value(self, name: str, value: str, complaint: str) -> BadFile:
        files = self._files.files
        place = self._files.place_of(name, value) or files[0].label + (" or a file beside it" if files[1:] else "")
        return BadFile(f"{place}: {show(value)} in the column {name!r} {complaint}")


def _twin(name: str) -> str:
    """The trimmed copy of a column that is to be typed."""
    return quoted(f"trimmed: {name}")


def duckdb_kind(sql_type: str) -> Kind:
    return kind_of(sql_type.lower(), DIALECTS["duckdb"])


def _is_plain(spelling: Spelling) -> bool:
    return spelling.kind in NUMBERS and not spelling.matches("1,000")


def _sql_type(kind: ColumnKind) -> str:
    return "VARCHAR" if kind == "text" else _SQL_TYPES.get(kind, kind.upper())


def _text(column: RawColumn, options: FileOptions) -> str:
    text = f"CAST({quoted(column.name)} AS VARCHAR)"
    if options.trim_spaces:
        text = trimmed(text)
    if options.null_values:
        nulls = ", ".join(map(literal, options.null_values))
        text = f"CASE WHEN trim({text}) NOT IN ({nulls}) THEN {text} END"
    return text


def _natural(column: str, spelling: Spelling, size: Size) -> _Conversion | None:
    """The conversion to the type that keeps every digit. None if there are too many for any."""
    value, holds = spelling.value(column), spelling.is_matched(column)
    sql_type = _sql_type(spelling.kind)
    if spelling.kind == "decimal":
        digits = size.whole + size.scale
        if digits > 18 and size.scale and size.significant <= FLOAT_DIGITS:  # floats, as programs print them
            sql_type, holds = "DOUBLE", f"{holds} AND {significant_digits(value)} <= {FLOAT_DIGITS}"
        elif digits <= 38:
            sql_type = f"DECIMAL({18 if digits <= 18 else 38}, {size.scale})"
            holds = f"{holds} AND {scale_of(value)} <= {size.scale}"
        else:
            return None
        value = f"CAST({value} AS {sql_type})"
    is_exact = spelling.is_standard and sql_type != "DOUBLE"
    as_text = _Conversion(column, "VARCHAR", holds) if is_exact else None
    return _Conversion(value, sql_type, holds, as_text)
