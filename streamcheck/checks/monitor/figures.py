"""Each column's shares and sizes: in the whole partition, and in each segment of another column."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.bands import Floats, Series, quantiles
from streamcheck.checks.monitor.findings import FEWEST_DATES, Kind, Sample, Watch, bursts, of_rows, percent, plain
from streamcheck.checks.monitor.profiles import FEWEST_ROWS, Profiles
from streamcheck.metrics.profile import WHOLE
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN

# Minimum effects.
_SIZE = 0.2  # a logarithm
_LENGTH = 0.03
_IN_A_SEGMENT = 0.35  # for those, and for a share

_QUIET = 2  # times the usual noise: a date with a quarter of the rows may be all one group
_CHANCE_DATES = 3  # what keys have begun to do on this many dates is no incident
_FAR_FROM_ZERO = 3  # times a key's larger steps

_SHARES = {
    "zero": "are 0 or false",
    "negative": "are negative",
    "fraction": "have a fraction",
    "blank": "are empty",
    "padded": "start or end with a space",
    "lower": "have small letters",
    "upper": "have capitals",
    "old": "are over a year old",
    "before": "are before the partition's start",
    "until the end": "are before the partition's end",
    "near": "are less than five years ahead",
    "first quarter": "are before a quarter of the partition has passed",
    "first half": "are before half of the partition has passed",
    "three quarters": "are before three quarters of the partition have passed",
}


def figures(profiles: Profiles) -> Iterator[Watch]:
    rows = profiles.sums(WHOLE, "rows")
    by = np.array([column for column, _ in profiles.segments])
    is_drawn = ~np.isin(by, list(profiles.keys))[:, None]  # a key's row is no random draw
    of_all = Sample(rows, is_drawn)
    for column, figure in profiles.today.figures:
        sums, counts = profiles.sums(column, figure), profiles.counts.get(column)
        if figure == "values":
            of_values, sums = Sample(sums, is_drawn), rows - sums
        if figure == "values" or figure in _SHARES:
            sample = of_all if figure == "values" else of_values
            if not (sums[0] > 0).any() or (sums[0] == sample.rows[0]).all():
                continue  # it never varies
            # A column's values tell nothing of how its NULLs come.
            series = sample.shares_of_a_kind(sums, counts.design_effect if counts and figure != "values" else 1)
        elif figure == "size" or (figure == "length" and not (counts and counts.of_new_values is not None)):
            # A category's length is left out, since it tells only of the mix and of new values.
            nothing = profiles.sums(column, "zero" if figure == "size" else "blank")
            values = profiles.sums(column, "values") - nothing
            # The few rows that are not 0 in a sparse column have no typical size.
            sample = Sample(np.where(values < np.minimum(FEWEST_ROWS, rows / 2), 0, values), is_drawn)
            means = sums / sample.rows
            within = (profiles.sums(column, f"{figure} squared") - sums * means)[:, :-1]
            variance = np.nansum(within, axis=1) / np.maximum(np.nansum(sample.rows[:, :-1] - 1, axis=1), 1)
            chance = np.sqrt(np.maximum(variance, 0))[:, None] * sample.error
            series = Series(means, np.full(len(by), _SIZE if figure == "size" else _LENGTH), sample.noisier, chance)
            series = sample.in_groups(series, counts.design_effect if counts else 1)
        else:
            continue
        tell = partial(_tell_of_figure, profiles, column, figure, sums, sample)
        kind = Kind.SHIFT if "quarter" in figure or "half" in figure else Kind.VALUES
        is_few = (sample.rows[:, -1] < FEWEST_ROWS_SHOWN) & (figure != "values")
        yield Watch(kind, column, figure, series.only(slice(1)), tell, hides_size=is_few[:1])
        if figure == "values" and sums[0, -1] == rows[0, -1]:
            yield Watch(kind, column, figure, _all_null(sums[:1], sample), partial(_tell_of_no_values, column))
        others = np.flatnonzero((by != WHOLE) & (by != column) & (kind == Kind.VALUES))
        series.effect[others] = _IN_A_SEGMENT
        drawn = others[is_drawn[others, 0]]
        series.effect[drawn] = np.fmax(_IN_A_SEGMENT, bursts(series.only(drawn)))
        can_fail = is_drawn[others, 0]
        if not can_fail.all():
            can_fail[~can_fail] = _tells_of_a_key(profiles, column, figure, others[~can_fail])
        can_fail &= ~_is_new_and_follows(series.values[others], series.values[0])
        name = of_rows(partial(_name_of_segment, profiles), others)
        own, told = series.only(others), of_rows(tell, others)
        yield Watch(kind, column, figure, own, told, True, can_fail, name, is_few[others], by[others])


def _all_null(nulls: Floats, sample: Sample) -> Series:
    """However its share of NULLs swings, a column that has always had many values is held to having some."""
    shares = np.where(sample.noisier[:1] < _QUIET, nulls / sample.rows[:1], np.nan)
    is_null = shares[np.isfinite(shares)] == 1
    is_unheard_of = is_null.argmax() >= FEWEST_DATES and is_null[is_null.argmax() :].all()
    is_held = is_unheard_of and sample.usual[0, 0] * (1 - np.nanmax(shares[shares < 1])) >= FEWEST_ROWS
    return plain(np.floor(shares) * is_held, 0.5)


def _tell_of_no_values(column: str, *_: float) -> str:
    return f"100% of {column} is NULL, where some values were expected"


def _is_new_and_follows(segments: Floats, whole: Floats) -> Any:
    """Whether each has only moved with the whole since it came. It may have come during a fault that has ended."""
    first = np.isfinite(segments).argmax(axis=1)
    own = segments[:, -1] - segments[np.arange(len(segments)), first]
    return (first > np.isfinite(whole).argmax()) & (np.abs(own - (whole[-1] - whole[first])) < np.abs(own) / 2)


def _tells_of_a_key(profiles: Profiles, column: str, figure: str, keys: Any) -> Any:
    """A share of one row is all or nothing, so it flips whenever a value happens to be whole, or to cross zero."""
    if figure not in _SHARES or figure == "blank":
        return True
    if figure == "fraction":
        return False
    has_value = profiles.sums(column, "values")[keys, :-1] > 0
    shares = np.where(has_value, profiles.sums(column, figure)[keys, :-1], np.nan)
    has_flipped = np.fmax.accumulate(shares, axis=1) > np.fmin.accumulate(shares, axis=1)
    if len(set(has_flipped[has_flipped[:, -1]].argmax(axis=1))) < _CHANCE_DATES:
        return True
    if figure not in ("zero", "negative") or (column, "size") not in profiles.today.figures:
        return False
    has_size = has_value & (profiles.sums(column, "zero")[keys, :-1] == 0)
    sizes = np.exp(np.where(has_size, profiles.sums(column, "size")[keys, :-1], np.nan))
    last = sizes[np.arange(len(keys)), -1 - has_size[:, ::-1].argmax(axis=1)]
    return last > _FAR_FROM_ZERO * quantiles(np.abs(np.diff(sizes)), 0.9)


def _name_of_segment(profiles: Profiles, row: int) -> str:
    by, value = profiles.segments[row]
    return f"{by}={profiles.label(by, value) or 'one value'}"


def _tell_of_figure(
    profiles: Profiles, column: str, figure: str, sums: Floats, sample: Sample, row: int, expected: float
) -> str:
    by, value = profiles.segments[row]
    label, rows = profiles.label(by, value), sample.rows[row, -1]
    where = "" if by == WHOLE else f"where {by} is {label}, " if label else f"for one value of {by}, "
    if figure != "values" and rows < FEWEST_ROWS_SHOWN:  # a figure of so few would tell their values
        return f"{where}{column} is far from its earlier values"
    if figure in ("size", "length"):
        ratio = np.exp(np.clip(sums[row, -1] / rows - expected, -50, 50))
        return f"{where}the typical {figure} of {column} is {ratio:.3g} times what was expected"
    what = f"of {column} is NULL" if figure == "values" else f"of the values of {column} {_SHARES[figure]}"
    return f"{where}{percent(sums[row, -1] / rows)} {what}, where about {sample.share(row, expected)} was expected"
