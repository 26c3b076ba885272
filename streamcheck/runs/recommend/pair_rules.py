"""Rules about columns of numbers that rise and fall together. They see a fault in one that its own rules cannot."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from streamcheck.checks.anomaly.medians import Floats
from streamcheck.runs.recommend.profile import ColumnProfile, Profile
from streamcheck.runs.recommend.proposal import Candidate, Proposal, Series, quoted

_MOST_COLUMNS = 40
_STRONG = 0.6
_DEVIATIONS = 5
_LEAST_MARGIN = 0.1
_WEAKEST_BOUND = 0.15


def correlation_candidates(columns: Sequence[ColumnProfile], profile: Profile) -> Iterator[Candidate]:
    """Each column is paired with the one that follows it most closely within a partition."""
    columns = [column for column in columns if len(column.counts) > 2 and column.filled > 0.5][:_MOST_COLUMNS]
    if len(columns) < 2 or profile.is_short:
        return
    strengths = np.abs(_correlations(columns))
    np.fill_diagonal(strengths, 0)
    pairs = {tuple(sorted((one, int(row.argmax())))) for one, row in enumerate(strengths) if row.max() > _STRONG}
    for pair in sorted(pairs):
        rule = "ColumnCorrelation " + " ".join(quoted(columns[place].name) for place in pair)
        yield Candidate((f"{rule} >= 0",), partial(_fit, rule))


def _correlations(columns: Sequence[ColumnProfile]) -> Floats:
    """The median over the partitions. A NULL counts as its partition's mean."""
    table = np.ma.masked_invalid(np.array([column.cells for column in columns], dtype=float))
    names = np.array([partition.name for partition in columns[0].partitions])
    found = []
    for name in np.unique(names):
        rows = table[:, names == name]
        centred = (rows - rows.mean(axis=1)[:, np.newaxis]).filled(0)
        units = centred / np.maximum(np.linalg.norm(centred, axis=1), 1e-100)[:, np.newaxis]
        found.append(units @ units.T)
    medians: Floats = np.median(found, axis=0)
    return medians


def _fit(rule: str, series: Series) -> Iterator[Proposal]:
    """On Fisher's scale, where a correlation varies about as much wherever it lies."""
    sign = math.copysign(1, float(np.median(series.values)))
    strengths = sign * series.values
    scaled = np.arctanh(np.clip(strengths, -0.99, 0.99))
    usual, weakest = float(np.median(strengths)), float(strengths.min())
    by_spread = math.tanh(float(np.median(scaled)) - _DEVIATIONS * float(scaled.std()))
    least = math.floor(20 * min(by_spread, 2 * weakest - usual, usual - _LEAST_MARGIN)) / 20
    if least >= _WEAKEST_BOUND:
        condition = f">= {least:g}" if sign > 0 else f"<= {-least:g}"
        yield Proposal(f"{rule} {condition}", f"usually {sign * usual:.2f}, and {sign * weakest:.2f} at worst")
