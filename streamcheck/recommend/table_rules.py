"""Rules about the table as a whole: its schema, its rows and its keys."""

from collections import Counter
from collections.abc import Iterator, Sequence

from streamcheck.recommend.forecast_rules import forecast_of, usual_step
from streamcheck.recommend.profile import ColumnProfile, Profile, looks_personal
from streamcheck.recommend.proposal import (
    Candidate,
    Measurements,
    Proposal,
    bound_for,
    certain,
    quoted,
    round_down,
    span,
)
from streamcheck.values.privacy import named_like_a_measure

_LONGEST_KEY = 4
_MOST_KEY_COLUMNS = 24
_MOST_SINGLE_KEYS = 3
_GOOD_KEY = 0.998
_NEARLY_A_KEY = 0.99
_FEWEST_ROWS_FOR_A_KEY = 20


def key_candidates(profile: Profile, singles: Sequence[ColumnProfile]) -> Iterator[Candidate]:
    """Rows that were loaded twice show as repeats of a key, or failing that of all the columns."""
    usable = _usable(profile)
    keys = [[column] for column in singles] + [_composite(_complete(usable)), usable]
    keys = [key for key in keys if key]
    order = profile.column_names.index
    spelt = [" ".join(map(quoted, sorted((column.name for column in key), key=order))) for key in keys]

    def fit(*measured: Measurements) -> Iterator[Proposal]:
        bounds = [bound_for(series) for series in measured]
        best = max(range(len(keys)), key=lambda index: min(bounds[index].usual, _GOOD_KEY))
        (first, *others), bound = keys[best], bounds[best]
        # A timestamp or an amount may be unique by luck.
        is_lucky = first.kind == "moment" or named_like_a_measure(first.name)
        is_meant = first.named_like_identifier or (first.nearly_unique and not is_lucky)
        if bound.lowest_seen == 1 and not others and is_meant and first.filled == 1:
            yield Proposal(f"IsPrimaryKey {spelt[best]}", "never NULL, and never repeated within a partition")
        elif bound.is_useful:
            evidence = f"these tell apart {bound.describe('rows')}"
            floor = bound.proposal(f"Uniqueness {spelt[best]}", evidence, follows=bound.usual <= 0.9)
            # Repeats that come by chance follow the number of rows and the mix of the day.
            is_key = bound.lowest_seen > _NEARLY_A_KEY or profile.is_short
            yield floor if is_key else forecast_of("Uniqueness", spelt[best], evidence, floor)

    if keys:
        yield Candidate(tuple(f"Uniqueness {names} >= 0" for names in spelt), fit)


def single_keys(profile: Profile) -> list[ColumnProfile]:
    """The columns that tell the sample's rows apart by themselves, the likeliest first."""
    singles = [column for column in _complete(_usable(profile)) if _uniqueness([column]) >= _GOOD_KEY]
    singles.sort(key=lambda column: (not column.named_like_identifier, column.kind == "moment"))
    return singles[:_MOST_SINGLE_KEYS]


def _usable(profile: Profile) -> list[ColumnProfile]:
    usable = [c for c in profile.columns if c.kind != "other" and len(c.counts) > 1 and not c.describes_partition]
    if sum(profile.rows.values()) < _FEWEST_ROWS_FOR_A_KEY:
        usable = [column for column in _complete(usable) if column.named_like_identifier]
    return sorted(usable, key=lambda column: -len(column.counts))[:_MOST_KEY_COLUMNS]


def _complete(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    return [column for column in columns if column.kind != "number" and column.filled == 1]


def _composite(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Add the column that tells most rows apart, until nearly all are. Identifiers go first among near equals."""
    key: list[ColumnProfile] = []
    while len(key) < _LONGEST_KEY and (others := [column for column in columns if all(column is not c for c in key)]):
        key.append(max(others, key=lambda column: _uniqueness([*key, column]) + 0.001 * column.named_like_identifier))
        if _uniqueness(key) >= _GOOD_KEY:
            break
    return key


def _uniqueness(key: Sequence[ColumnProfile]) -> float:
    rows = Counter(zip((partition.name for partition in key[0].partitions), *(c.cells for c in key), strict=True))
    return list(rows.values()).count(1) / rows.total()


_GAPLESS = 0.95
_STEADY_DENSITY = 0.1
# With this many distinct values, two partitions do not have the same mean by chance.
_VARIED = 100
_MOST_MEANS = 3
_KEPT_OF_A_TABLE = 0.9


def table_candidates(profile: Profile, single_keys: Sequence[ColumnProfile]) -> Iterator[Candidate]:
    count = len(profile.column_names)
    yield certain(Proposal(f"ColumnCount = {count}", "a column that is dropped or renamed also fails its own rules"))
    yield certain(*_volume(profile))
    yield from key_candidates(profile, single_keys)
    if not profile.is_short:
        yield from _no_gaps(profile)
        yield from _no_copy(profile)


def _volume(profile: Profile) -> Iterator[Proposal]:
    rows = profile.rows.values()
    seen = f"{min(rows):,} rows" if min(rows) == max(rows) else f"{min(rows):,} to {max(rows):,} rows"
    evidence = f"{seen}, usually {profile.usual_rows:,.0f}" if len(rows) > 2 else seen
    yield Proposal('DetectAnomalies "RowCount"', evidence, "forecast", essential=True)
    if profile.is_whole_table:
        floor = round_down(max(int(min(rows) * _KEPT_OF_A_TABLE), 1))
        yield Proposal(f"RowCount >= {floor}", "a table seldom shrinks; lower this if each load replaces it")
    elif profile.is_short and min(rows) >= 10:
        yield Proposal(f"RowCount >= {round_down(min(rows) / 5, 1)}", "a floor, while the forecast has little history")


def _no_gaps(profile: Profile) -> Iterator[Candidate]:
    """Lost rows leave gaps in a counter, however much the volume varies by itself."""
    counter = next((column for column in profile.columns if column.is_counter and column.filled == 1), None)
    if counter is None or profile.usual_rows < 2:
        return
    query = quoted(f"select count(*) / (max({counter.sql}) - min({counter.sql}) + 1) from primary")

    def fit(series: Measurements) -> Iterator[Proposal]:
        bound = bound_for(series)
        if series.values.max() <= 1 and bound.usual > _GAPLESS and bound.is_useful:
            evidence = f"{counter.name} has no gaps: {bound.describe('its numbers')} are used"
            yield Proposal(f"CustomSql {query} {bound.fixed}", evidence)
        elif usual_step(series.values) < _STEADY_DENSITY:
            evidence = f"rows for each number of {counter.name}: {span(series.values)}"
            yield forecast_of("CustomSql", query, evidence)

    yield Candidate((f"CustomSql {query} >= 0",), fit)


def _no_copy(profile: Profile) -> Iterator[Candidate]:
    """A job that reads a stale source writes the same rows again, which every other rule finds in order."""
    numbers = [column for column in profile.columns if column.kind in ("integer", "number") and column.filled > 0.9]
    numbers = [column for column in numbers if len(column.counts) > _VARIED and not column.describes_partition]
    numbers = [column for column in numbers if not looks_personal(column)]
    # A sum of floats may differ in its last digit when the same rows are added up in another order.
    numbers.sort(key=lambda column: (column.kind != "integer", -len(column.counts)))
    statistics = [f"Mean {quoted(column.name)}" for column in numbers[:_MOST_MEANS]]

    def fit(*measured: Measurements) -> Iterator[Proposal]:
        for statistic, means in zip(statistics, measured, strict=True):
            if len(set(means.values)) == len(profile.rows):
                yield Proposal(f"{statistic} != last()", "no partition is a copy of the one before", "history")
                return

    yield Candidate(tuple(f"{statistic} >= 0" for statistic in statistics), fit)
