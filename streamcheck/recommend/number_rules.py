"""Rules about columns of numbers."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from streamcheck.checks.anomaly.model import Floats, quantile
from streamcheck.recommend.forecast_rules import (
    FOR_SLIPS_ONLY,
    bounds_around,
    floor_under,
    forecast_of,
    usual_step,
)
from streamcheck.recommend.profile import (
    ENOUGH_PARTITIONS,
    FEW_VALUES,
    MOSTLY_FILLED,
    ColumnProfile,
    Profile,
)
from streamcheck.recommend.proposal import (
    Candidate,
    Measurements,
    Proposal,
    certain,
    quoted,
    round_down,
    round_up,
    span,
    values_rule,
)
from streamcheck.values.privacy import words_of

# With no more values than this, each one's own share is watched.
_FEW_NUMBERS = 5
_THIN_SIDE = 0.03
_CLEAR_SHIFT = 0.15  # as an angle


def edges_for(column: ColumnProfile, personal: bool) -> list[str]:
    if column.kind not in ("integer", "number") or len(column.counts) <= _FEW_NUMBERS or column.moves:
        return []
    values, digits = np.array(column.values, dtype=float), 1 if personal else 2
    # Zeros are left out, since they say nothing of how large a discount, say, usually is.
    edges = _quantiles(values[values != 0], (0.2, 0.5, 0.8), digits) | {0.0}
    # Of edges with the same values below them, the one nearest to zero stays.
    below = {_share_below(values, edge): edge for edge in sorted(edges, key=abs, reverse=True)}
    edges = {edge for share, edge in below.items() if _THIN_SIDE < share < 1 - _THIN_SIDE}
    if 0 in edges:
        edges |= _in_the_short_tail(values, digits)
    return [round_up(edge) for edge in sorted(edges)]


def _in_the_short_tail(values: Floats, digits: int) -> set[float]:
    """An edge that would show a flipped sign, for values such as delays that are symmetric except in their tails."""

    def shift(edge: float) -> float:
        return abs(math.asin(_share_below(values, edge) ** 0.5) - math.asin(_share_below(-values, edge) ** 0.5))

    best = max(sorted(_quantiles(-values, (0.05, 0.1, 0.9, 0.95), digits)), key=shift)
    return {best} if shift(best) > _CLEAR_SHIFT else set()


def _quantiles(values: Floats, shares: tuple[float, ...], digits: int) -> set[float]:
    return {float(round_up(quantile(values, share), digits)) for share in shares}


def _share_below(values: Floats, edge: float) -> float:
    return float((values < edge).mean())


_TAIL = 0.002
# A range is widened by this many times its distance from the median, to leave room for growth and the seasons.
_FAR = 3
# Values that crowd at their least, as an idle machine's power does just below zero, have a floor there.
_AT_THE_FLOOR = 0.01  # of their range
_CROWDED = 0.05
_MOSTLY_ZERO = 0.85
_SURE_ROWS = 5
# With a smaller share of ones, a column of 0 and 1 may be a count that can reach 2, and not a flag.
_SURE_FLAG = 0.15
_RARE_FILLERS = 0.03
# Readings and balances that come down to zero cross it now and then, unlike counts.
_ACROSS_ZERO = 0.05
# The usual step of a mean that is still worth a forecast, as a share of its size.
_STEADY_MEAN = 0.3
_SLIP = 1000  # as from grams to kilograms


def number_candidates(column: ColumnProfile, profile: Profile, personal: bool, has_edges: bool) -> Iterator[Candidate]:
    values = np.array(column.values, dtype=float)
    if column.counts.keys() == {0, 1} and not profile.is_short:
        is_sure = words_of(column.name)[:1] in (["is"], ["has"]) or column.counts[1] > _SURE_FLAG * len(values)
        yield values_rule(column, "in [0, 1]", "a flag", strict=is_sure)
        return
    if column.counts[0] > _MOSTLY_ZERO * len(values) and len(column.counts) > _FEW_NUMBERS and not profile.is_short:
        yield from _sparse(column, profile, personal)
        return
    positive = quantile(values, _TAIL) > 0
    unsettled = column.moves or column.is_identifier
    if column.runs_one_way or (profile.is_short and unsettled):
        if positive:
            yield values_rule(column, "> 0", "positive")
        elif quantile(values, _TAIL) == 0:
            yield values_rule(column, ">= 0", "not negative", may_drift=True)
    else:
        yield from _range(column, values, unsettled, personal)
    if not positive and (profile.is_short or column.counts[0] + column.counts[-1] < _RARE_FILLERS * len(values)):
        # Where a range has to admit 0 and -1, it cannot see that they were filled in for something missing.
        fillers = "not in [0, -1]" if values.min() < 0 else "!= 0"
        yield values_rule(column, fillers, "a default would show here", may_drift=True)
    if column.kind == "number":
        fraction = f"<> floor({column.sql})"
        yield from _always_some(column, profile, lambda value: value % 1 > 0, fraction, "its fractions are not cut off")
    # The mean of a few codes means nothing. A personal column gets none, since one salary's mean is that salary.
    if len(column.counts) > (FEW_VALUES if column.named_like_identifier else 1) and not personal:
        yield _level(column, values, has_edges)


def _sparse(column: ColumnProfile, profile: Profile, personal: bool) -> Iterator[Candidate]:
    """For an amount such as a refund. Among all rows, its few values would pass for strays whatever they were."""
    filled = replace(column, cells=[cell or None for cell in column.cells], kept="<> 0")
    yield from _range(filled, np.array(filled.values, dtype=float), column.moves, personal)
    yield from _always_some(column, profile, bool, "<> 0", "mostly 0, but never in all rows")

    def fit(means: Measurements) -> Iterator[Proposal | None]:
        bounds = bounds_around(column, means.values, "the values keep their size")
        yield bounds and replace(bounds, rule=bounds.rule + filled.where_filled)

    if not personal:
        yield Candidate((f"Mean {quoted(column.name)} >= 0{filled.where_filled}",), fit)


def _always_some(
    column: ColumnProfile, profile: Profile, counts_in: Callable[[float], bool], condition: str, evidence: str
) -> Iterator[Candidate]:
    groups = column.counts_by_partition.values()
    fewest = min(sum(count for value, count in counts.items() if counts_in(value)) for counts in groups)
    if len(groups) == len(profile.rows) and fewest >= _SURE_ROWS and not profile.is_short:
        yield certain(Proposal(f'RowCount > 0 where "{column.sql} {condition}"', evidence))


def _range(column: ColumnProfile, values: Floats, may_drift: bool, personal: bool) -> Iterator[Candidate]:
    """Each tail reaches further from the middle than it was seen to, but not across zero."""
    low, middle, high = (quantile(values, share) for share in (_TAIL, 0.5, 1 - _TAIL))
    least_room = (high - low) / 10 or abs(middle) / 2 or 1
    has_floor = _is_limit(column, low) or (np.abs(values - low) < _AT_THE_FLOOR * (high - low)).mean() > _CROWDED
    lower = low - (least_room / 2 if has_floor else _FAR * max(middle - low, least_room))
    upper = high + (least_room / 2 if _is_limit(column, high) else _FAR * max(high - middle, least_room))
    lower, upper = max(lower, 0) if low >= 0 else lower, min(upper, 0) if high < 0 else upper
    if column.kind == "integer":
        lower, upper = math.floor(lower), math.ceil(upper)
    # As many digits as it takes to keep the range near its width. A single digit reveals no one's value.
    digits = 1 if personal else 2 + max(0, int(np.log10(max(abs(lower), abs(upper)) / (upper - lower))))
    if low == 0:
        room = _ACROSS_ZERO if column.kind == "number" else 0
        yield values_rule(column, ">= 0", "not negative", may_drift=may_drift, room=room)
        if not high:
            return  # zeros do not say how large the values may be
        condition = f"< {round_up(upper, digits)}"
    else:
        condition = f"between {round_down(lower, digits)} and {round_up(upper, digits)}"  # it leaves out both ends
    yield values_rule(column, condition, "round bounds" if personal else span(values), may_drift=may_drift)


def _is_limit(column: ColumnProfile, extreme: float) -> bool:
    """Whether `extreme` is a fixed limit that nearly every partition reaches, such as 5 stars. No id is one."""
    groups = column.counts_by_partition.values()
    is_usual = len(groups) >= ENOUGH_PARTITIONS and sum(extreme in counts for counts in groups) > 0.9 * len(groups)
    is_end = extreme in (min(column.counts), max(column.counts))
    return is_usual and is_end and len(column.counts) > 2 and not column.named_like_identifier


def _level(column: ColumnProfile, values: Floats, has_edges: bool) -> Candidate:
    """Catches changed units: by the mean if it is steady, and by the spread if the mean is erratic or near zero."""
    is_amount = not (column.is_identifier or column.is_counter)

    def fit(measured: Measurements) -> Iterator[Proposal | None]:
        means = measured.values
        evidence = span(means)
        if len(means) < ENOUGH_PARTITIONS:
            # With no history to look at, only the mean of a plain amount can be trusted to be steady.
            if values.min() > 0 and is_amount:
                yield forecast_of("Mean", quoted(column.name), evidence)
        elif not is_amount:
            # Identifiers jump when a new block of them is handed out, which a forecast would page for.
            yield bounds_around(column, means, "the numbers keep their size")
        elif usual_step(means) < _STEADY_MEAN:
            yield forecast_of("Mean", quoted(column.name), evidence, bounds_around(column, means, evidence))
        elif len(column.counts) > FEW_VALUES and not has_edges:
            spreads = np.array([np.std(list(counts.elements())) for counts in column.counts_by_partition.values()])
            spread = floor_under("StandardDeviation", column, spreads, "the values keep their spread", FOR_SLIPS_ONLY)
            yield spread or _some_large(column)

    return Candidate((f"Mean {quoted(column.name)} >= 0",), fit)


def _some_large(column: ColumnProfile) -> Proposal | None:
    """The last resort against a slip of units, where no statistic is steady."""
    peaks = np.array([max(map(abs, counts)) for counts in column.counts_by_partition.values()], dtype=float)
    edge = round_down(peaks.min() / FOR_SLIPS_ONLY, 1)
    if float(edge) * _SLIP <= np.median(peaks) or column.filled < MOSTLY_FILLED:
        return None
    return Proposal(f'RowCount > 0 where "abs({column.sql}) > {edge}"', "every partition has values of this size")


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


def _fit(rule: str, series: Measurements) -> Iterator[Proposal]:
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
