"""Rules about NULLs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamcheck.recommend.forecast_rules import forecast_of, mix_proposal
from streamcheck.recommend.profile import ENOUGH_PARTITIONS, MOSTLY_FILLED, ColumnProfile, Profile
from streamcheck.recommend.proposal import Candidate, Measurements, Proposal, bound_for, certain, quoted

_COLUMNS_IN_A_RULE = 10
_TIGHT_MARGIN = 0.03
# Another column explains this one's NULLs if, where it is filled, they are this much rarer.
_EXPLAINED = 0.1


def null_candidate(column: ColumnProfile, profile: Profile, is_key: bool) -> Candidate:
    name = quoted(column.name)
    partner = _null_partner(column, profile)

    def fit(overall: Measurements, beside_partner: Measurements | None = None) -> Iterator[Proposal]:
        bound = bound_for(overall)
        if profile.is_short and bound.lowest_seen < 1:
            # Of all shares, this is the one that varies most from day to day.
            bound = replace(bound, least=min(bound.least, bound.usual / 2))
        filled = f"filled in {bound.describe('rows')}"
        anything = Proposal(f"Completeness {name} > 0" if bound.lowest_seen else f"ColumnExists {name}", filled)
        if bound.lowest_seen == 1:
            # A source that takes to leaving out a value now and then would break IsComplete on every date.
            is_strict = is_key or profile.is_whole_table
            yield Proposal(f"IsComplete {name}" if is_strict else f"Completeness {name} {bound.fixed}", "never NULL")
        else:
            is_patchy = bound.usual < MOSTLY_FILLED
            floor = bound.proposal(f"Completeness {name}", filled, follows=is_patchy, fallback=anything)
            floor = floor if bound.is_useful else _since_it_was_filled(column, overall, anything)
            # A forecast follows the weekday, and also sees NULLs being filled in with something.
            yield forecast_of("Completeness", name, filled, floor) if is_patchy and not profile.is_short else floor
        # Some columns are NULL together, as for a cancelled flight. A fault empties just one, so they are compared.
        if partner and beside_partner and bound.margin > _TIGHT_MARGIN:
            joint = bound_for(beside_partner, of_rows=partner.filled)
            if joint.is_useful and joint.margin < bound.margin / 2:
                rule = f"Completeness {name} {joint.fixed}{partner.where_filled}"
                yield Proposal(rule, f"where {partner.name} is filled, so are {joint.describe('rows')}")

    wheres = ["", partner.where_filled] if partner else [""]
    return Candidate(tuple(f"Completeness {name} >= 0{where}" for where in wheres), fit)


def _since_it_was_filled(column: ColumnProfile, overall: Measurements, otherwise: Proposal) -> Proposal:
    """For a column that was added during the profiled partitions, a bound from the most recent ones only."""
    recent = bound_for(Measurements(overall.values[-ENOUGH_PARTITIONS:], overall.rows[-ENOUGH_PARTITIONS:]))
    if overall.values[0] or not recent.is_useful:
        return otherwise
    evidence = f"of late, filled in {recent.describe('rows')}"
    return recent.proposal(f"Completeness {quoted(column.name)}", evidence, follows=True, fallback=otherwise)


def first_null_candidates(columns: Sequence[ColumnProfile], profile: Profile) -> Iterator[Candidate]:
    """Rules that fail on the first NULL in a column that had none, which its Completeness threshold would allow."""
    hopeful = [] if profile.is_whole_table else [column for column in columns if column.filled == 1]

    def fit(*measured: Measurements) -> Iterator[Proposal]:
        # The columns share one count, so one with NULLs that the sample missed would hide those of the others.
        complete = [column for column, series in zip(hopeful, measured, strict=True) if series.values.min() == 1]
        for start in range(0, len(complete), _COLUMNS_IN_A_RULE):
            any_null = " or ".join(f"{column.sql} is null" for column in complete[start : start + _COLUMNS_IN_A_RULE])
            evidence = "fails on the first NULL in any of these in 28 partitions, and then on over ten times as many"
            yield Proposal(f'RowCount <= max(last(28)) * 10 where "{any_null}"', evidence, "history")

    yield Candidate(tuple(f"Completeness {quoted(column.name)} >= 0" for column in hopeful), fit)


def empty_column_candidates(column: ColumnProfile) -> Iterator[Candidate]:
    """Nothing is known of its values, so they are left to rules that learn, and none is shown."""
    name = quoted(column.name)
    yield certain(
        Proposal(f"ColumnExists {name}", "always NULL so far"),
        Proposal(
            f"Completeness {name} between (median(last(14)) - 0.3) and (max(last(14)) * 100 + 0.05)",
            "fails once when it starts to be filled, and then if it loses much",
            "history",
        ),
    )
    if column.kind != "other":
        yield certain(mix_proposal(column, personal=True))


def _null_partner(column: ColumnProfile, profile: Profile) -> ColumnProfile | None:
    """The column that is NULL whenever this one is, and as seldom as possible besides."""
    if not column.nulls.any():
        return None

    def unexplained(other: ColumnProfile) -> int:
        return int((column.nulls & ~other.nulls).sum())

    partners = [
        other
        for other in profile.columns
        if other is not column
        and len(other.values) > len(column.values) / 2
        and unexplained(other) <= _EXPLAINED * column.nulls.sum()
    ]
    return min(partners, key=lambda other: (unexplained(other), -len(other.values)), default=None)
