"""The ways in which text spells numbers, dates and truth values, and finding those that a whole column fits."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from streamcheck.config.files import ColumnKind, FileOptions
from streamcheck.engines.catalogue import NUMERIC, TEMPORAL
from streamcheck.readers.files.sql import ROWS, literal, literals, trimmed

_TEXT = "\0"  # stands for the column in a spelling's SQL; no option or format can hold it


@dataclass(frozen=True)
class Spelling:
    kind: ColumnKind
    pattern: str
    """What each value matches, in the syntax that Python and DuckDB share."""
    template: str = _TEXT
    """SQL for the value, or NULL if there is none. For a decimal it is still text, in plain digits."""
    convention: str | None = None
    """The decimal separator or the order of a date, if another convention could read the same text differently."""
    is_standard: bool = False
    """Any database reads this spelling, and in the same way."""
    is_lossless: bool | None = True
    """Whether different values stay different. None if a number has several spellings, such as +5 and 5."""
    lacks_century: str | None = None
    """SQL that is true of a value whose year has two digits, and could be in either of two centuries."""

    def matches(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text, re.ASCII) is not None

    def value(self, column: str) -> str:
        return self.template.replace(_TEXT, column)

    def century_is_open(self, column: str) -> str:
        return f"({self.lacks_century})".replace(_TEXT, column)

    def fits(self, column: str) -> str:
        return f"({self.is_matched(column)} AND {self.value(column)} IS NOT NULL)"

    def is_matched(self, column: str) -> str:
        return f"regexp_full_match({column}, {literal(self.pattern)})"


def spellings_for(wanted: ColumnKind | None, options: FileOptions) -> list[Spelling]:
    """The spellings to try on a column, the plainest first. A column whose type is known is read more freely."""
    numbers = [
        spelling
        for spelling in _numbers(known=wanted is not None)
        if options.decimal_separator is None or spelling.convention in (None, options.decimal_separator)
    ]
    moments = [_formatted(each, options.earliest_year) for each in options.date_format]
    moments += _ISO if moments else _moments(options.earliest_year)
    if wanted is None:
        # A format of bare digits would take a column of ids for dates, so numbers go first.
        return [*numbers, _truth("true|false"), *moments]
    if wanted in NUMERIC:
        return numbers
    if wanted in TEMPORAL:
        return [*moments, _strptime("date", r"\d{8}", ["%Y%m%d"])]
    return [_truth("true|false|t|f|yes|no|y|n|1|0")] if wanted == "boolean" else []


def _truth(words: str) -> Spelling:
    return Spelling("boolean", f"(?i:{words})", f"TRY_CAST({_TEXT} AS BOOLEAN)")


@cache
def _numbers(known: bool) -> Sequence[Spelling]:
    # A leading zero, or a plus before many digits, marks a code or a telephone number, which has to stay text.
    whole = r"[-+]?\d+" if known else r"(-?(0|[1-9]\d*)|\+(0|[1-9]\d{0,5}))"
    plain = rf"({whole}(\.\d+)?|[-+]?\.\d+)"
    exponent = r"[-+]?\d+(\.\d+)?[eE][-+]?\d+" if known else r"[-+]?\d(\.\d+[eE][-+]?|[eE][-+])\d+"
    # A float would change the last digits of a long id, as in a column that spells NULL as NaN.
    short = r"[-+]?\d{1,15}" if known else r"-?(0|[1-9]\d{0,14})|\+(0|[1-9]\d{0,5})"
    floating = rf"{whole}\.\d+|[-+]?\.\d+|{short}|{exponent}|[-+]?(?i:nan|inf|infinity)"
    spaces, minus = "\u00a0\u202f'\u2019", "\u2212"

    def typed_by_hand(point: str, group: str) -> Spelling:
        # Four groups with points between them are an IP address.
        grouped = rf"[1-9]\d{{0,2}}([{group}{spaces}]\d{{3}}){{1,{2 if group == '.' and not known else 9}}}"
        size = rf"({grouped}|0|[1-9]\d*)([{point}]\d+)?"
        signed = f"CASE WHEN suffix({_TEXT}, '-') THEN '-' || rtrim({_TEXT}, '-') ELSE {_TEXT} END"
        digits = f"translate({signed}, {literal(f'{point}{minus}({group}{spaces})')}, '.--')"
        return Spelling("decimal", rf"{whole}|[-{minus}]?{size}|\({size}\)|{size}-", digits, point, False, None)

    return (
        Spelling("integer", r"0|-?[1-9]\d*", f"TRY_CAST({_TEXT} AS BIGINT)", is_standard=True),
        Spelling("integer", whole, f"TRY_CAST({_TEXT} AS BIGINT)", is_standard=True, is_lossless=None),
        Spelling("decimal", whole, is_lossless=None),
        Spelling("decimal", r"(0|-?[1-9]\d*)(\.\d+)?|-0\.0*[1-9]\d*", convention=".", is_standard=True),
        Spelling("decimal", plain, convention=".", is_standard=True, is_lossless=None),
        Spelling("float", floating, f"TRY_CAST({_TEXT} AS DOUBLE)", ".", is_lossless=None),
        typed_by_hand(".", ","),
        typed_by_hand(",", "."),
    )


_ISO_DATE = r"\d{4}-\d\d-\d\d"
_MICROSECONDS = r"\d{1,6}0*"
_ISO_TIME = rf"[T ]\d\d:\d\d(:\d\d(\.{_MICROSECONDS})?)?"
_ISO: tuple[Spelling, ...] = (
    Spelling("date", _ISO_DATE, f"TRY_CAST({_TEXT} AS DATE)", is_standard=True),
    Spelling("timestamp", f"{_ISO_DATE}({_ISO_TIME})?", f"TRY_CAST({_TEXT} AS TIMESTAMP)", is_standard=True),
    Spelling(
        "timestamptz",
        rf"{_ISO_DATE}{_ISO_TIME}(Z| UTC|[-+]\d\d(:?\d\d)?)",
        rf"TRY_CAST(regexp_replace({_TEXT}, '^(.{{16}})([^:])', '\1:00\2') AS TIMESTAMPTZ)",  # DuckDB needs seconds
    ),
)
_ISO += tuple(
    replace(each, pattern=each.pattern.replace(_MICROSECONDS, r"\d+"), is_lossless=False) for each in _ISO[1:]
)
_TIME = r"[T ]\d\d?:\d\d(:\d\d(\.\d{1,6})?)?( [AaPp][Mm])?"
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", "T%H:%M", "T%H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_NUMERIC = r"\d\d?/\d\d?/\d\d(\d\d)?|\d\d?-\d\d?-\d{4}"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_DATE_STYLES: tuple[tuple[str, tuple[str, ...], str | None], ...] = (
    (r"\d{4}[-/.]\d\d?[-/.]\d\d?", ("%Y/%m/%d", "%Y.%m.%d"), None),
    (r"\d\d?\.\d\d?\.\d{4}", ("%d.%m.%Y",), None),
    (
        rf"\d\d? {_MONTH} \d{{4}}|\d\d?-{_MONTH}-\d\d(\d\d)?|{_MONTH} \d\d?, \d{{4}}",
        ("%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
        None,
    ),
    (_NUMERIC, ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"), "day first"),
    (_NUMERIC, ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"), "month first"),
    (r"\d\d/\d\d/\d\d", ("%y/%m/%d",), "year first"),
)


@cache
def _moments(earliest_year: int | None) -> Sequence[Spelling]:
    dates, timestamps = [], []
    for style, own_formats, convention in _DATE_STYLES:
        pattern, formats = f"({style}|{_ISO_DATE})", (*own_formats, "%Y-%m-%d")
        timed = [day + time for day in formats for time in _TIME_FORMATS]
        dates.append(_strptime("date", pattern, formats, earliest_year, convention))
        timestamps.append(_strptime("timestamp", f"{pattern}({_TIME})?", timed, earliest_year, convention))
    return (*_ISO, *dates, *timestamps)


def _formatted(date_format: str, earliest_year: int | None) -> Spelling:
    kind: ColumnKind = "date"
    if re.search("%-?[HI]", date_format):
        kind = "timestamptz" if re.search("%[zZ]", date_format) else "timestamp"
    # The pattern only spares the plainly different columns a scan, and keeps %Y from taking two digits.
    codes = {"%Y": r"\d{4}", "%d": r"\d\d?", "%m": r"\d\d?", "%y": r"\d\d"}
    pieces = re.findall("%-?.|.", date_format)
    pattern = "".join(
        codes.get(piece, ".+" if piece[0] == "%" else r"\d" if piece.isdigit() else ".") for piece in pieces
    )
    spelling = _strptime(kind, pattern, [date_format], earliest_year)
    # %y declares the years 1969 to 2068. Those that are far off are as likely to be birthdays.
    far_off = f"year({spelling.template}) > year(current_date) + 10"
    return replace(spelling, lacks_century=far_off) if spelling.lacks_century else spelling


def _strptime(
    kind: ColumnKind, pattern: str, formats: Sequence[str], earliest_year: int | None = None, order: str | None = None
) -> Spelling:
    short, long = ([each for each in formats if ("%y" in each) == is_short] for is_short in (True, False))
    values = [f"try_strptime({_TEXT}, {literals(each)})" for each in (short, long) if each]
    lacks_century = f"{values[0]} IS NOT NULL" if short and earliest_year is None else None
    if short and earliest_year is not None:
        values[0] += f" + to_centuries(CAST(ceil(({earliest_year} - year({values[0]})) / 100) AS INTEGER))"
    # Two-digit years go first, or %Y would read 26 as the year 26.
    sql = f"CAST(coalesce({', '.join(values)}) AS {kind.upper()})"
    return Spelling(kind, pattern, sql, order, lacks_century=lacks_century)


# Finding the spellings that every value of a text column fits.
#
# The first rows rule most spellings out. One scan then tries the plainest that is left, and a value that does not fit
# it rules out more, so a clean file is scanned once.


FLOAT_DIGITS = 17
_FIRST_ROWS = 200


@dataclass(frozen=True)
class ColumnStats:
    """What a scan found out about a column, and about its digits if it has decimals."""

    is_padded: bool = False
    """A value has spaces around it."""
    whole: int = 0
    """The most digits before the point."""
    significant: int = 0
    scale: int = 0
    """The most digits after the point."""
    least_scale: int = 0
    scale_with_zero: int = 0
    """The most digits after the point in a value that ends in 0."""

    @property
    def is_uneven(self) -> bool:
        """Whether one number could be there in two spellings, as 4.1 and 4.10."""
        return self.scale_with_zero > self.least_scale


@dataclass
class ColumnSpellings:
    text: str
    """The column's SQL."""
    spellings: list[Spelling]
    """Those not ruled out."""
    example: str | None = None
    """A value; None if the column has none."""
    misfit: str | None = None
    """The value that last ruled out the plainest spelling."""
    values: list[str] = field(default_factory=list)
    """The first ones."""
    proven: dict[Spelling, ColumnStats] = field(default_factory=dict)
    may_be_padded: bool = False
    """Trimming is slow, so scans do without it until a value with spaces around it turns up."""

    @property
    def column(self) -> str:
        return trimmed(self.text)

    def see(self, text: str) -> None:
        self.example = self.example or text
        for spelling in [spelling for spelling in self.spellings if not spelling.matches(text)][::-1]:
            self.rule_out(spelling, text)

    def rule_out(self, spelling: Spelling, text: str) -> None:
        # An impossible date rules out every spelling in turn; the first value to be blamed is the one to show.
        if spelling == self.spellings[0] and (self.misfit is None or spelling.matches(self.misfit)):
            self.misfit = text
        self.spellings.remove(spelling)

    @property
    def rivals(self) -> list[Spelling]:
        """The plainest spelling left, and the plainest of each convention that competes with it."""
        if not self.spellings or self.spellings[0].convention is None:
            return self.spellings[:1]
        numeric = self.spellings[0].kind in NUMERIC
        firsts: dict[str, Spelling] = {}
        for spelling in self.spellings:
            if spelling.convention and (spelling.kind in NUMERIC) == numeric:
                firsts.setdefault(spelling.convention, spelling)
        return list(firsts.values())


def scale_of(digits: str) -> str:
    return f"((strlen({digits}) - instr({digits}, '.')) * contains({digits}, '.')::INTEGER)"


def significant_digits(digits: str) -> str:
    """Or more, in a value that is too short for it to matter."""
    exactly = f"strlen(replace(ltrim({digits}, '+-0.'), '.', ''))"
    return f"CASE WHEN strlen({digits}) > {FLOAT_DIGITS} THEN {exactly} ELSE strlen({digits}) END"


def profile(select: Callable[[str], list[Any]], profiles: Sequence[ColumnSpellings]) -> int:
    """Leave each profile with rivals that all the values fit, or with none. Gives the number of scans."""
    first_rows = select(f"SELECT {', '.join(each.text for each in profiles)} FROM {ROWS} LIMIT {_FIRST_ROWS}")
    for index, each in enumerate(profiles):
        each.values = [text for row in first_rows if (text := (row[index] or "").strip())]
        each.may_be_padded = any(_is_padded(row[index]) for row in first_rows)
        for text in dict.fromkeys(each.values):
            each.see(text)
    scans, unseen = 0, [each for each in profiles if each.example is None]
    while True:
        trials = [(each, one) for each in profiles if each.example for one in each.rivals if one not in each.proven]
        if not (trials or unseen):
            return scans
        # Each expression is written once and named, or planning takes seconds on a few hundred columns.
        trims = [each.may_be_padded for each, _ in trials]
        texts = [
            f"{each.text} AS sc_text_{n}, {each.column if trims[n] else each.text} AS sc_value_{n}"
            for n, (each, _) in enumerate(trials)
        ]
        aggregates = [_trial(f"sc_text_{n}", f"sc_value_{n}", rival) for n, (_, rival) in enumerate(trials)]
        aggregates += [f"min({each.column})" for each in unseen]
        [answers] = select(f"SELECT {', '.join(aggregates)} FROM (SELECT {', '.join(['*', *texts])} FROM {ROWS})")
        for (each, rival), is_trimmed, (misfit, *size) in zip(trials, trims, answers, strict=False):
            if misfit is None:
                each.proven[rival] = ColumnStats(*size)
            elif not is_trimmed and _is_padded(misfit):
                each.may_be_padded = True
            elif rival in each.spellings:
                each.rule_out(rival, misfit)
                each.see(misfit)
        for each, text in zip(unseen, answers[len(trials) :], strict=True):
            if text is not None:
                each.see(text)
        scans, unseen = scans + 1, []


def _is_padded(text: str | None) -> bool:
    return text is not None and (not text or text != text.strip())


def _trial(text: str, column: str, spelling: Spelling) -> str:
    parts = [
        f"min(CASE WHEN NOT {spelling.fits(column)} THEN {column} END)",
        f"bool_or({column} IS DISTINCT FROM {text})",
    ]
    if spelling.kind == "decimal":
        digits = spelling.value(column)
        scale = scale_of(digits)
        parts += [
            f"max(strlen({digits}) - {scale} - sign({scale}))",
            f"max({significant_digits(digits)})",
            f"max({scale})",
            f"min({scale})",
            f"max({scale} * suffix({digits}, '0')::INTEGER)",
        ]
    return f"row({', '.join(parts)})"
