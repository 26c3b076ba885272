"""Regexes for the text that Spark can cast to each type.

Databases disagree on what casts, and most of them abort a statement on the first value that does not. A regex gives
the same answer everywhere and never aborts.
"""

import re

_SPACE = r"\s*"
_YEAR = r"\d{4}"
_LEAP_YEAR = r"(?:\d\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)"
_CLOCK = r"(?:[01]?\d|2[0-3])(?::[0-5]?\d(?::[0-5]?\d(?:\.\d*)?\s*(?:Z|UTC|GMT|[+-]\d\d?(?::?\d\d)?)?)?)?"
_DATE_FORMAT = re.compile(r"(?:dd([-/])MM|MM([-/])dd)(?:(?:\1|\2)yyyy)?|yyyy([-/])MM(?:\3dd)?|MM[-/]yyyy")


def _calendar(layout: str, zero: str = "0") -> str:
    """Real days only, laid out as in `dd/MM/yyyy`. With `0?` for `zero`, the leading zeros are optional."""
    every_month = rf"{zero}[1-9]|1[0-2]"
    years_months_days = [
        (_YEAR, every_month, rf"{zero}[1-9]|1\d|2[0-8]"),
        (_YEAR, rf"{zero}[13-9]|1[0-2]", "29|30"),
        (_YEAR, rf"{zero}[13578]|1[02]", "31"),
        (_LEAP_YEAR, f"{zero}2", "29"),
    ]
    spellings = (
        layout.replace("dd", f"(?:{day})").replace("MM", f"(?:{month})").replace("yyyy", year)
        for year, month, day in years_months_days
    )
    return f"(?:{'|'.join(spellings)})"


def _up_to(limit: int) -> str:
    """Whole numbers from 0 to `limit`."""
    digits = str(limit)
    smaller = (
        rf"{digits[:place]}[0-{int(digit) - 1}]\d{{{len(digits) - place - 1}}}"
        for place, digit in enumerate(digits)
        if digit != "0"
    )
    return rf"0*(?:\d{{1,{len(digits) - 1}}}|{'|'.join(smaller)}|{digits})"


def whole_number(bits: int) -> str:
    """Spark drops a fraction, so 1.5 is an Integer."""
    return rf"{_SPACE}(?:(?:\+?{_up_to(2 ** (bits - 1) - 1)}|-{_up_to(2 ** (bits - 1))})(?:\.\d*)?|[+-]?\.\d+){_SPACE}"


def decimal(precision: int, scale: int) -> str:
    """Digits beyond the scale are rounded off, which overflows if every digit before them is a 9."""
    whole = precision - scale
    stays_below_one = rf"9{{{scale}}}[0-4]\d*" + (rf"|9{{1,{scale}}}|9{{0,{scale - 1}}}[0-8]\d*" if scale else "")
    if whole == 0:
        return rf"{_SPACE}[+-]?(?:0+\.?|0*\.(?:{stays_below_one})){_SPACE}"
    with_room = [rf"9{{{nines}}}[0-8]\d{{{whole - nines - 1}}}" for nines in range(whole)]
    with_room += [rf"\d{{1,{whole - 1}}}"] if whole > 1 else []
    all_nines = rf"9{{{whole}}}(?:\.(?:{stays_below_one})?)?"
    return rf"{_SPACE}[+-]?(?:0*(?:{'|'.join(with_room)})(?:\.\d*)?|0*{all_nines}|\.\d+){_SPACE}"


def date_in(layout: str) -> str | None:
    """Dates in one of the layouts that Glue knows; None for any other layout."""
    return _calendar(layout) if _DATE_FORMAT.fullmatch(layout) else None


_LOOSE_DAY = _calendar("yyyy-MM-dd", "0?")
_YEAR_OR_MONTH = rf"{_YEAR}(?:-(?:0?[1-9]|1[0-2]))?"

FLOAT = rf"(?i){_SPACE}(?:[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?[df]?|inf|infinity)|nan){_SPACE}"
BOOLEAN = rf"(?i){_SPACE}(?:t|true|y|yes|1|f|false|n|no|0){_SPACE}"
DATE = rf"(?s){_SPACE}(?:{_YEAR_OR_MONTH}|{_LOOSE_DAY}(?:[ T].*)?){_SPACE}"
TIMESTAMP = rf"{_SPACE}(?:{_YEAR_OR_MONTH}|{_LOOSE_DAY}(?:[ T]{_CLOCK})?){_SPACE}"

ISO_DAY = _calendar("yyyy-MM-dd")
_ISO_HOUR = rf"{ISO_DAY}[ T](?:[01]\d|2[0-3])"
_ISO_MINUTES = r":[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?"
ISO_WALL_TIME = rf"{_ISO_HOUR}(?:{_ISO_MINUTES})?"
ISO_INSTANT = rf"{_ISO_HOUR}{_ISO_MINUTES} ?(?:Z|UTC|GMT|[+-](?:0\d|1[0-3])(?::?[0-5]\d)?)"
