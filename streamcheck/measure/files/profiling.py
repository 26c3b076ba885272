"""Finding the spellings that every value of a text column fits.

The first rows rule most spellings out. One scan then tries the plainest that is left, and a value that does not fit
it rules out more, so a clean file is scanned once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamcheck.measure.files.spellings import NUMBERS, Spelling
from streamcheck.measure.files.sql import trimmed

Select = Callable[[str], list[Any]]
"""Gives the rows of a query in which ROWS stands for the table."""
ROWS = "\0rows"

FLOAT_DIGITS = 17
_FIRST_ROWS = 200


@dataclass(frozen=True)
class Size:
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
    proven: dict[Spelling, Size] = field(default_factory=dict)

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
        numeric = self.spellings[0].kind in NUMBERS
        firsts: dict[str, Spelling] = {}
        for spelling in self.spellings:
            if spelling.convention and (spelling.kind in NUMBERS) == numeric:
                firsts.setdefault(spelling.convention, spelling)
        return list(firsts.values())


def scale_of(digits: str) -> str:
    return f"((strlen({digits}) - instr({digits}, '.')) * contains({digits}, '.')::INTEGER)"


def significant_digits(digits: str) -> str:
    """Or more, in a value that is too short for it to matter."""
    exactly = f"strlen(replace(ltrim({digits}, '+-0.'), '.', ''))"
    return f"CASE WHEN strlen({digits}) > {FLOAT_DIGITS} THEN {exactly} ELSE strlen({digits}) END"


def profile(select: Select, profiles: Sequence[ColumnSpellings]) -> int:
    """Leave each profile with rivals that all the values fit, or with none. Gives the number of scans."""
    first_rows = select(f"SELECT {', '.join(each.text for each in profiles)} FROM {ROWS} LIMIT {_FIRST_ROWS}")
    for index, each in enumerate(profiles):
        each.values = [text for row in first_rows if (text := (row[index] or "").strip())]
        for text in dict.fromkeys(each.values):
            each.see(text)
    scans, unseen = 0, [each for each in profiles if each.example is None]
    while True:
        trials = [(each, one) for each in profiles if each.example for one in each.rivals if one not in each.proven]
        if not (trials or unseen):
            return scans
        # Each expression is written once and named, or planning takes seconds on a few hundred columns.
        texts = [f"{each.text} AS sc_text_{n}, {each.column} AS sc_value_{n}" for n, (each, _) in enumerate(trials)]
        aggregates = [_trial(f"sc_text_{n}", f"sc_value_{n}", rival) for n, (_, rival) in enumerate(trials)]
        aggregates += [f"min({each.column})" for each in unseen]
        [answers] = select(f"SELECT {', '.join(aggregates)} FROM (SELECT {', '.join(['*', *texts])} FROM {ROWS})")
        for (each, rival), (misfit, *size) in zip(trials, answers, strict=False):
            if misfit is None:
                each.proven[rival] = Size(*size)
            elif rival in each.spellings:
                each.rule_out(rival, misfit)
                each.see(misfit)
        for each, text in zip(unseen, answers[len(trials) :], strict=True):
            if text is not None:
                each.see(text)
        scans, unseen = scans + 1, []


def _trial(text: str, column: str, spelling: Spelling) -> str:
    fits = f"{spelling.is_matched(column)} AND {spelling.value(column)} IS NOT NULL"
    parts = [f"min(CASE WHEN NOT ({fits}) THEN {column} END)", f"bool_or({column} IS DISTINCT FROM {text})"]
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
