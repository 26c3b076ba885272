"""Giving a text column the type that all its values prove, or the one that is asked for."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from duckdb import DuckDBPyConnection

from streamcheck.config.files import ColumnKind
from streamcheck.engines.catalogue import NUMERIC, TEMPORAL, Kind, kind_of
from streamcheck.engines.dialects.duckdb import DUCKDB
from streamcheck.readers.files.listing import BadFile
from streamcheck.readers.files.spellings import (
    FLOAT_DIGITS,
    ColumnSpellings,
    ColumnStats,
    Spelling,
    profile,
    scale_of,
    significant_digits,
    spellings_for,
)
from streamcheck.readers.files.sql import ROWS, literal, quoted, same_column, trimmed
from streamcheck.readers.files.table import FILE, Format, RawTable
from streamcheck.values.errors import did_you_mean

_log = logging.getLogger(__name__)

_SAMPLE_ROWS = 10_000
_TELLING_VALUES = 200
_WORDS = {"integer": "a whole number", "decimal": "a number", "float": "a number", "boolean": "true or false"}
_SQL_TYPES = {"text": "VARCHAR", "integer": "BIGINT", "float": "DOUBLE", "decimal": "DECIMAL(38, 0)"}
_NUMBER_LIKE = "[-+(\u2212]?[$€£¥]? ?-?\\.?\\d[\\d.,' \u00a0\u202f\u2019]*([eE][-+]?\\d+)? ?[$€£¥%]?[-)]?"
_CENTURY = "set file_options.earliest_year to the first year that it can stand for, such as 1930"
_OR_TEXT = ", or give the column the type text in file_options.types"

Request = tuple[str, ColumnKind | None]
"""A column, and the kind that it has to get. With None, its values decide."""
Need = Literal["cast", "order", "date"] | int
"""What SQL does with text: casts it to a number, orders or adds it as numbers, or takes it for a date.

An integer is an ordering that is right for numbers of that many digits; 0 stands for any one length.
"""


class Misfit(BadFile):
    """A value is not of the kind that is wanted."""


@dataclass(frozen=True)
class Reading:
    sql: str
    """A SELECT in brackets."""
    text_sql: str
    """The same, but values in a standard spelling stay text. This is quicker for rows that are sent as text."""
    types: dict[str, str]
    """Each column's DuckDB type."""
    empty: frozenset[str]
    """The columns that have no values to take a type from."""
    verbatim: frozenset[str] = frozenset()
    """The columns that every engine prints just as the file has them."""


@dataclass(frozen=True)
class Conversion:
    sql: str
    type: str
    holds: str | None = None
    """The condition on a value under which the conversion is right, unless it gives NULL."""
    is_lossless: bool | None = True
    """Whether different values stay different. None if only comparing them all can tell."""
    standard_text: str | None = None
    """The text itself, if any database would read it as `sql` does."""
    is_empty: bool = False
    """There is no value to take a type from."""
    is_verbatim: bool = True
    """Every engine prints the values just as the file has them."""

    @property
    def kind(self) -> Kind:
        return duckdb_kind(self.type)


class TypeInference:
    """Finds the types of the files' columns, or of only the rows that `where` keeps.

    With `from_sample` it looks at the first rows only, and `guarded` SQL raises an error on a row that disagrees.
    """

    def __init__(
        self, duckdb: DuckDBPyConnection, files: Format, from_sample: bool = False, where: str | None = None
    ) -> None:
        self.table = RawTable(duckdb, files, where)
        self.with_strays: set[str] = set()
        """The columns seen so far that are text only for a few words among their numbers."""
        self._duckdb = duckdb
        self._options = files.options
        self._from_sample = from_sample
        self._known: dict[Request, Conversion | BadFile] = {}
        self._profiles: dict[Request, ColumnSpellings] = {}
        self._distinct: dict[str, bool] = {}
        self._well_read: set[tuple[str, Need]] = set()
        self._is_scanned = files.finds_malformed_rows

    @cached_property
    def declared(self) -> dict[str, ColumnKind]:
        found = {}
        for written, kind in self._options.types.items():
            if (name := same_column(written, self.table.columns)) is None:
                raise BadFile(
                    f"{self.table.files.files[0].label} has no column {written!r}, which file_options.types names"
                    + did_you_mean(written, list(self.table.columns))
                )
            found[name] = kind
        return found

    def text(self, name: str) -> str:
        """The column as it is written."""
        column, text = self.table.columns[name], quoted(name)
        if column.type != "VARCHAR":
            text = f"CAST({f'to_json({text})' if column.is_nested else text} AS VARCHAR)"
        if self._options.trim_spaces:
            text = trimmed(text)
        if self._options.null_values:
            nulls = ", ".join(map(literal, self._options.null_values))
            text = f"CASE WHEN trim({text}) NOT IN ({nulls}) THEN {text} END"
        return text

    def is_known(self, request: Request) -> bool:
        return request in self._known

    def convert(self, requests: Collection[Request]) -> dict[str, Conversion | BadFile]:
        """Each column's conversion, or its error, from one scan. The first scan also finds any malformed row."""
        new = [request for request in requests if request not in self._known]
        profiles = self._profile(new)
        for name, wanted in new:
            try:
                self._known[name, wanted] = self._convert(name, wanted, profiles.get((name, wanted)))
            except BadFile as error:
                self._known[name, wanted] = error
        return {name: self._known[name, wanted] for name, wanted in requests}

    def stay_distinct(self, conversions: Mapping[str, Conversion]) -> dict[str, bool]:
        """Whether each column's different values, such as 4.1 and 4.10, still differ in the type that they prove."""
        if conversions.keys() - self._distinct.keys():
            self._distinct |= self._proved("distinct")
        counts = {
            name: f"count(DISTINCT {trimmed(self.text(name))}) = count(DISTINCT {self.guarded(name, each.sql, each)})"
            for name, each in conversions.items()
            if each.is_lossless is None and name not in self._distinct
        }
        if counts:
            [answers] = self.table.query(f"SELECT {', '.join(counts.values())} FROM {ROWS}")
            self._distinct |= dict(zip(counts, answers, strict=True))
            self._proved("distinct").update(self._distinct)
        return {name: self._distinct.get(name, bool(each.is_lossless)) for name, each in conversions.items()}

    def refuse_misreading(self, name: str, needs: Collection[Need]) -> None:
        """A column is text if even one value is no number or date. SQL must not misread the others because of it."""
        column = trimmed(self.text(name))
        for need in sorted((need for need in needs if (name, need) not in self._well_read), key=str):
            if (value := self._first(column, self._is_misread(column, need))) is not None:
                cause = self.convert([(name, "timestamp" if need == "date" else "decimal")])[name]
                if isinstance(cause, Conversion):
                    cause = self._bad_value(name, value, "could be a number or a date, but others are codes")
                raise BadFile(
                    f"{cause}. As text, the SQL would misread its {'dates' if need == 'date' else 'numbers'}; "
                    "file_options.types can say which the column is"
                )
            self._well_read.add((name, need))

    def _is_misread(self, column: str, need: Need) -> str:
        is_number = f"regexp_full_match({column}, {literal(_NUMBER_LIKE)})"
        if need == "date":
            dates = (each.fits(column) for each in spellings_for(None, self._options) if each.kind in TEMPORAL)
            return rf"NOT regexp_matches({column}, '^\d{{4}}-\d\d-\d\d') AND ({' OR '.join(dates)})"
        if need == "order":
            return is_number
        if need == "cast":
            has_point = (self._options.decimal_separator or ("." if self._has_commas else None)) == "."
            may_be_grouped = "false" if has_point else rf"regexp_full_match({column}, '-?[1-9]\d?\d?\.\d{{3}}')"
            return f"{is_number} AND (TRY_CAST({column} AS DOUBLE) IS NULL OR {may_be_grouped})"
        digits = need or len(self._first(column, is_number) or "")
        return rf"{is_number} AND NOT (regexp_full_match({column}, '\d+') AND strlen({column}) = {digits})"

    @property
    def _has_commas(self) -> bool:
        return self.table.files.delimiters <= {","}

    def guarded(self, name: str, sql: str, conversion: Conversion) -> str:
        if not self._from_sample or conversion.holds is None:
            return sql
        otherwise = f"CASE WHEN {trimmed(self.text(name))} IS NOT NULL THEN error('a row differs from the first') END"
        return f"coalesce(CASE WHEN {conversion.holds} THEN {sql} END, {otherwise})"

    def _profile(self, requests: Sequence[Request]) -> dict[Request, ColumnSpellings]:
        if requests and (proved := self._proved("profiles")):
            self._profiles, self._is_scanned = proved | self._profiles, True
        new = {
            (name, wanted): ColumnSpellings(self.text(name), spellings)
            for name, wanted in requests
            if (name, wanted) not in self._profiles and (spellings := self._spellings(name, wanted))
        }
        scans = profile(self._select, list(new.values())) if new else 0
        if not (scans or self._is_scanned):
            self._select(f"SELECT count(*) FROM {ROWS}")
        self._is_scanned = True
        if new:
            self._profiles |= new
            self._proved("profiles").update(new)
        return self._profiles

    def _proved(self, what: str) -> dict[Any, Any]:
        """By any inference on just these rows. A scan that has a file tidied changes their SQL."""
        proved: dict[Any, Any] = self.table.files.proofs.setdefault((what, self.table.sql(), self._from_sample), {})
        return proved

    def _select(self, sql: str) -> list[tuple[object, ...]]:
        return self.table.query(sql.replace(ROWS, f"(FROM {ROWS} LIMIT {_SAMPLE_ROWS})") if self._from_sample else sql)

    def _first(self, column: str, condition: str) -> str | None:
        """A value of the column that meets the condition."""
        found = self._select(f"SELECT {column} FROM {ROWS} WHERE {condition} LIMIT 1")
        return str(found[0][0]) if found else None

    def _spellings(self, name: str, wanted: ColumnKind | None) -> list[Spelling]:
        column = self.table.columns[name]
        if wanted == duckdb_kind(column.type) or (wanted is None and column.may_spell == "nothing"):
            return []
        spellings = spellings_for(wanted, self._options)
        return [each for each in spellings if wanted or column.may_spell == "anything" or each.kind in TEMPORAL]

    def _convert(self, name: str, wanted: ColumnKind | None, each: ColumnSpellings | None) -> Conversion:
        column, text = self.table.columns[name], Conversion(self.text(name), "VARCHAR")
        if each is None:
            if column.type == '"NULL"':
                return replace(text, is_empty=wanted is None)
            return text if column.type == "VARCHAR" or wanted == "text" else Conversion(quoted(name), column.type)
        if each.example is None:
            sql_type = _sql_type(wanted or "text")
            sql = f"NULL::{sql_type}" if wanted else text.sql
            return Conversion(sql, sql_type, f"{trimmed(text.sql)} IS NULL", is_empty=wanted is None)
        spelling = self._choose(name, wanted, each)
        natural = _natural(text.sql, spelling, each.proven[spelling]) if spelling else None
        if spelling is None or natural is None:
            if wanted:
                fits = " OR ".join(spelling.fits(each.column) for spelling in self._spellings(name, wanted))
                stray = self._first(each.column, f"NOT ({fits})")
                raise self._misfit(name, wanted, stray or each.misfit or each.example)
            if column.conflict:
                raise BadFile(f"{column.conflict}; repair one, or give the column its type in file_options.types")
            self._warn_of_stray_value(name, each)
            return text
        if wanted is None and each.proven[spelling].is_padded and self.table.files.format != "csv":
            blank = f"{each.text} IS NOT NULL AND {each.column} IS NULL"
            if self._first(each.text, blank) is not None:
                return text  # only in CSV is an empty string a NULL
        if not column.is_text and natural.is_lossless is None:
            natural = replace(natural, is_lossless=True)
        if wanted in (None, natural.kind) or (wanted, natural.kind) == ("decimal", "float"):
            return natural
        assert wanted
        cast, holds = f"TRY_CAST({natural.sql} AS {_sql_type(wanted)})", natural.holds
        # These casts would drop a fraction, a time, an offset or the last digits of an id.
        if wanted in ("integer", "date", "timestamp") or (wanted == "float" and not each.proven[spelling].scale):
            kept = f"TRY_CAST({cast} AS {natural.type}) IS NOT DISTINCT FROM {natural.sql}"
            kept = "true" if natural.kind == "float" == wanted else kept
            if lost := self._first(each.column, f"NOT ({kept})"):
                raise self._misfit(name, wanted, lost)
            holds = f"({holds}) AND {kept}"
        return Conversion(cast, _sql_type(wanted), holds, is_verbatim=False)

    def _choose(self, name: str, wanted: ColumnKind | None, each: ColumnSpellings) -> Spelling | None:
        """The one spelling that the column can have."""
        files = self.table.files
        rivals, delimiters = each.rivals, files.delimiters
        is_doubt = len(rivals) > 1 and rivals[0].kind in NUMERIC
        if is_doubt and not self._first(each.column, f"regexp_matches({each.column}, '[.,]')"):
            rivals = rivals[:1] if wanted else []  # (7) and 1'200 are numbers only if one is needed
        if len(rivals) > 1:
            rivals = self._settled_by_file(each)
        if not rivals:
            return None
        chosen = rivals[0]
        # Between commas, "1,5" is as likely to be a list.
        may_be_list = chosen.convention == "," and "," in delimiters and not (wanted or self._options.decimal_separator)
        if len(rivals) > 1 or may_be_list:
            raise self._ambiguous(name, each)
        if chosen.lacks_century and (short := self._first(each.column, chosen.century_is_open(each.column))):
            raise self._bad_value(name, short, f"has a year of two digits; {_CENTURY}{_OR_TEXT}")
        if chosen.convention and len(files.files) > 1 and (len(delimiters) > 1 or not chosen.is_standard):
            self._require_in_each_file(name, wanted, chosen)
        return chosen

    def _settled_by_file(self, each: ColumnSpellings) -> list[Spelling]:
        """Of a column's rival spellings, the one that the rest of the file proves; otherwise all of them."""
        rivals, has_commas = each.rivals, self._has_commas
        others = self._profile([(other, None) for other in self.table.columns]).values()
        shown = [other.rivals[0] for other in others if other.example and len(other.rivals) == 1]
        backed = [rival for rival in rivals if any(other.convention == rival.convention for other in shown)]
        # A plain 1.2 may be a version, or a day and a month, so it proves no decimal point.
        proofs = {other.convention for other in shown if has_commas or not other.is_standard}
        if len(backed) == 1 and backed[0].convention in proofs:
            return backed
        # Programs that put commas between fields write a decimal point, and pad no number unevenly.
        return rivals[:1] if has_commas and rivals[0].is_standard and not each.proven[rivals[0]].is_uneven else rivals

    def _require_in_each_file(self, name: str, wanted: ColumnKind | None, chosen: Spelling) -> None:
        """Each file has to prove its own decimal separator or order of dates."""
        for file in self.table.files.files:
            alone = TypeInference(self._duckdb, self.table.files.only([file]), self._from_sample)
            if name in alone.table.columns and (each := alone._profile([(name, wanted)]).get((name, wanted))):
                own = alone._choose(name, wanted, each) if each.example else None
                if own and own.convention not in (None, chosen.convention):
                    raise alone._ambiguous(name, each)

    def _warn_of_stray_value(self, name: str, each: ColumnSpellings) -> None:
        """The checks judge the value itself. The warning explains why the column is text."""
        if not each.misfit or re.fullmatch(r"[-+.,]*\d[-+\d.,]*", each.misfit):
            return
        later = f"SELECT {each.column} FROM {ROWS} WHERE {each.column} IS NOT NULL LIMIT {_TELLING_VALUES}"
        values = each.values or [str(text) for (text,) in self._select(later)]
        if 2 * sum(re.fullmatch(_NUMBER_LIKE, text) is not None for text in values) >= len(values):
            self.with_strays.add(name)
            advice = "is not a number, so the column is text; see file_options.types and file_options.null_values"
            _log.warning("%s", self._bad_value(name, each.misfit, advice))

    def _ambiguous(self, name: str, each: ColumnSpellings) -> BadFile:
        if each.rivals[0].kind in NUMERIC:
            doubt = "may or may not have a decimal comma; set file_options.decimal_separator to ',' or '.'"
        else:
            orders = " or the ".join(str(rival.convention) for rival in each.rivals)
            doubt = f"may have the {orders}; set file_options.date_format, such as '%d/%m/%Y' or '%m/%d/%Y'"
        return self._bad_value(name, each.misfit or str(each.example), doubt + _OR_TEXT)

    def _misfit(self, name: str, wanted: ColumnKind, value: str) -> BadFile:
        if wanted in TEMPORAL:
            advice = "; repair it, or set file_options.date_format or file_options.null_values"
        else:
            advice = "; repair it, or if it stands for NULL, add it to file_options.null_values"
        words = _WORDS.get(wanted, "a date" if wanted == "date" else "a date or a timestamp")
        exactly = " that its type can hold" if re.fullmatch(r"[-+]?\d{16,}", value) else ""
        return Misfit(*self._bad_value(name, value, f"is not {words}{exactly}{advice}").args)

    def _bad_value(self, name: str, value: str, complaint: str) -> BadFile:
        """An error that names the value's file, line and column, but never the value."""
        where = f"{trimmed(self.text(name))} = {literal(value)}"
        found = self.table.query(f"SELECT {FILE} FROM {ROWS} WHERE {where} LIMIT 1", with_file=True)
        file = [*self.table.files_at([row[0] for row in found]), *self.table.files.files][0]
        line = self.table.files.line_of(file, name, value)
        return BadFile(f"{file.label}{f', line {line}' if line else ''}: a value in the column {name!r} {complaint}")


def duckdb_kind(sql_type: str) -> Kind:
    return kind_of(sql_type.lower(), DUCKDB)


def _sql_type(kind: ColumnKind) -> str:
    return _SQL_TYPES.get(kind, kind.upper())


def _natural(text: str, spelling: Spelling, size: ColumnStats) -> Conversion | None:
    """The conversion to the type that keeps every digit. None if there are too many for any."""
    column = trimmed(text) if size.is_padded else text
    value, holds = spelling.value(column), spelling.is_matched(column)
    if spelling.lacks_century:
        holds += f" AND NOT {spelling.century_is_open(column)}"
    sql_type, is_lossless = _sql_type(spelling.kind), spelling.is_lossless
    if spelling.kind == "decimal":
        digits, scale = size.whole + size.scale, scale_of(value)
        if digits > 18 and size.scale and size.significant <= FLOAT_DIGITS and size.whole < 13:
            sql_type, is_lossless = "DOUBLE", None  # floats, as programs print them
            holds += f" AND {significant_digits(value)} <= {FLOAT_DIGITS}"
        elif digits <= 38:
            sql_type = f"DECIMAL({18 if digits <= 18 else 38}, {size.scale})"
            holds += f" AND {scale} BETWEEN {size.least_scale} AND {size.scale}"
            if size.is_uneven:
                is_lossless = None
            elif size.least_scale < size.scale:
                holds += f" AND ({scale} = {size.least_scale} OR NOT suffix({value}, '0'))"
        else:
            return None
        value = f"CAST({value} AS {sql_type})"
    standard_text = column if spelling.is_standard and sql_type != "DOUBLE" else None
    is_verbatim = bool(standard_text and is_lossless) and spelling.kind in ("integer", "date") and not size.is_padded
    return Conversion(value, sql_type, holds, is_lossless, standard_text, is_verbatim=is_verbatim)
