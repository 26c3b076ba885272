"""How a guess from the sample becomes a rule: it names what to measure, and is then fitted to the measurements."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np

from streamcheck.checks.anomaly.medians import Floats


@dataclass(frozen=True)
class Proposal:
    rule: str
    evidence: str
    essential: bool = False
    """Kept even if it alarms now and then, as long as it is not plainly noisy."""
    fallback: "Proposal | None" = None
    """A blunter rule, to use if this one turns out to be noisy."""
    is_broad: bool = False
    """It sees many faults that its fallback does not, so it is forgiven one alarm."""

    @property
    def with_fallbacks(self) -> list["Proposal"]:
        return [self, *(self.fallback.with_fallbacks if self.fallback else ())]

    @property
    def reads_history(self) -> bool:
        return self.is_forecast or "(last(" in self.rule

    @property
    def is_forecast(self) -> bool:
        return self.rule.startswith("DetectAnomalies")


@dataclass(frozen=True)
class Series:
    """What a probe measured in each partition that gave a number, and how many rows that was about."""

    values: Floats
    rows: Floats

    def of_rows(self, share: float) -> "Series":
        """For a probe that looked at only a share of the rows."""
        return Series(self.values, np.maximum(self.rows * share, 1))


@dataclass(frozen=True)
class Candidate:
    probes: tuple[str, ...]
    """DQDL rules that are run only for the values they measure."""
    fit: Callable[..., Iterable[Proposal | None]]
    """Takes a Series for each probe. None stands for a rule that turned out not to fit."""


def certain(*proposals: Proposal | None) -> Candidate:
    return Candidate((), lambda: proposals)


def quoted(text: str) -> str:
    """Names and values that would need escaping never get this far."""
    return f'"{text}"'


def round_down(value: float, digits: int = 2) -> str:
    return _rounded(value, digits, ROUND_FLOOR)


def round_up(value: float, digits: int = 2) -> str:
    return _rounded(value, digits, ROUND_CEILING)


def _rounded(value: float, digits: int, rounding: str) -> str:
    """To significant digits, and never with an exponent, which DQDL cannot read."""
    number = Decimal(f"{value:.12g}")
    rounded = number.quantize(Decimal(1).scaleb(number.adjusted() - digits + 1), rounding)
    return f"{rounded.normalize():f}" if rounded else "0"


def span(values: Floats) -> str:
    """The least and the greatest value, for a comment."""
    low, high = round_down(values.min(), 3), round_up(values.max(), 3)
    return f"always {low}" if low == high else f"seen from {low} to {high}"


def percent(share: float) -> str:
    """Rounded down, so that only all is 100%."""
    return f"{math.floor(share * 1000 + 1e-9) / 10:g}%"
