"""Rules about NULLs."""

from collections.abc import Iterator
from dataclasses import replace

from streamcheck.runs.recommend.forecast_rules import forecast_of, mix_proposal
from streamcheck.runs.recommend.profile import ColumnProfile, Profile
from streamcheck.runs.recommend.proposal import Candidate, Proposal, Series, certain, quoted
from streamcheck.runs.recommend.shares import bound_for

_MOSTLY_FILLED = 0.95
_TIGHT_MARGIN = 0.03
# Another column explains this one's NULLs if, where it is filled, they are this much rarer.
_EXPLAINED = 0.1


def null_candidate(column: ColumnProfile, profile: Profile) -> Candidate:
    name = quoted(column.name)
    partner = _null_partner(column, profile)

    def fit(overall: Series, beside_partner: Series | None = None) -> Iterator[Proposal]:
        bound = bound_for(overall)
        if profile.is_short:
            # Of all shares, this is the one that varies most from day to day.
            bound = replace(bound, least=min(bound.least, bound.usual / 2))
        filled = f"filled in {bound.describe('rows')}"
        anything = Proposal(f"Completeness {name} > 0" if bound.lowest_seen else f"ColumnExists {name}", filled)
        if bound.lowest_seen == 1:
            yield Proposal(f"IsComplete {name}", "never NULL")
        else:
            threshold = bound.fixed if bound.usual >= _MOSTLY_FILLED else bound.following
            floor = Proposal(f"Completeness {name} {threshold}", filled, fallback=anything)
            floor = floor if bound.is_useful else anything
            # A forecast follows the weekday, and also sees NULLs being filled in with something.
            is_fixed = bound.usual >= _MOSTLY_FILLED or profile.is_short
            yield floor if is_fixed else forecast_of("Completeness", column, filled, floor)
        # On a day of cancellations many columns are NULL together. A fault empties one and leaves the others.
        if partner and beside_partner and bound.margin > _TIGHT_MARGIN:
            joint = bound_for(beside_partner.of_rows(partner.filled))
            if joint.is_useful and joint.margin < bound.margin / 2:
                rule = f"Completeness {name} {joint.fixed}{partner.where_filled}"
                yield Proposal(rule, f"where {partner.name} is filled, so are {joint.describe('rows')}")

    wheres = ["", partner.where_filled] if partner else [""]
    return Candidate(tuple(f"Completeness {name} >= 0{where}" for where in wheres), fit)


def empty_column_candidates(column: ColumnProfile) -> Iterator[Candidate]:
    """Nothing is known of its values, so they are left to rules that learn, and none is shown."""
    name = quoted(column.name)
    yield certain(
        Proposal(f"ColumnExists {name}", "always NULL so far"),
        Proposal(
            f"Completeness {name} between (median(last(14)) - 0.3) and (max(last(14)) * 100 + 0.05)",
            "fails once when it starts to be filled, and then if it loses much",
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
