"""Rules about the table as a whole: its schema and its rows."""

from collections.abc import Iterator, Sequence

from streamcheck.runs.recommend.forecast_rules import usual_step
from streamcheck.runs.recommend.key_rules import key_candidates
from streamcheck.runs.recommend.personal import looks_personal
from streamcheck.runs.recommend.profile import ColumnProfile, Profile
from streamcheck.runs.recommend.proposal import Candidate, Proposal, Series, certain, quoted, round_down, span
from streamcheck.runs.recommend.shares import bound_for

_GAPLESS = 0.95
_STEADY_DENSITY = 0.1
# With this many distinct values, two partitions do not have the same mean by chance.
_VARIED = 100
_MOST_MEANS = 3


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
    yield Proposal(
        'DetectAnomalies "RowCount"', f"{seen}, usually {profile.usual_rows:,.0f}" if len(rows) > 2 else seen, True
    )
    if profile.is_short and min(rows) >= 10:
        yield Proposal(f"RowCount >= {round_down(min(rows) / 5, 1)}", "a floor, while the forecast has little history")


def _no_gaps(profile: Profile) -> Iterator[Candidate]:
    """Lost rows leave gaps in a counter, however much the volume varies by itself."""
    counter = next((column for column in profile.columns if column.is_counter and column.filled == 1), None)
    if counter is None or profile.usual_rows < 2:
        return
    query = quoted(f"select count(*) / (max({counter.sql}) - min({counter.sql}) + 1) from primary")

    def fit(series: Series) -> Iterator[Proposal]:
        bound = bound_for(series)
        if series.values.max() <= 1 and bound.usual > _GAPLESS and bound.is_useful:
            evidence = f"{counter.name} has no gaps: {bound.describe('its numbers')} are used"
            yield Proposal(f"CustomSql {query} {bound.fixed}", evidence)
        elif usual_step(series.values) < _STEADY_DENSITY:
            evidence = f"rows for each number of {counter.name}: {span(series.values)}"
            yield Proposal(f'DetectAnomalies "CustomSql" {query}', evidence)

    yield Candidate((f"CustomSql {query} >= 0",), fit)


def _no_copy(profile: Profile) -> Iterator[Candidate]:
    """A job that reads a stale source writes the same rows again, which every other rule finds in order."""
    numbers = [column for column in profile.columns if column.kind in ("integer", "number") and column.filled > 0.9]
    numbers = [column for column in numbers if len(column.counts) > _VARIED and not column.describes_partition]
    numbers = [column for column in numbers if not looks_personal(column)]
    # A sum of floats may differ in its last digit when the same rows are added up in another order.
    numbers.sort(key=lambda column: (column.kind != "integer", -len(column.counts)))
    statistics = [f"Mean {quoted(column.name)}" for column in numbers[:_MOST_MEANS]]

    def fit(*measured: Series) -> Iterator[Proposal]:
        for statistic, means in zip(statistics, measured, strict=True):
            if len(set(means.values)) == len(profile.rows):
                yield Proposal(f"{statistic} != last()", "no partition is a copy of the one before")
                return

    yield Candidate(tuple(f"{statistic} >= 0" for statistic in statistics), fit)
