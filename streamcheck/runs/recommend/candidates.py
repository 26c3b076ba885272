"""Everything that is worth trying on a dataset, in the order in which it is printed."""

from collections.abc import Iterator

from streamcheck.runs.recommend.date_rules import date_candidates, order_candidates, whole_day_candidates
from streamcheck.runs.recommend.edges import edges_for
from streamcheck.runs.recommend.forecast_rules import mix_proposal
from streamcheck.runs.recommend.key_rules import single_keys
from streamcheck.runs.recommend.label_rules import label_candidates
from streamcheck.runs.recommend.null_rules import empty_column_candidates, first_null_candidates, null_candidate
from streamcheck.runs.recommend.number_rules import number_candidates
from streamcheck.runs.recommend.pair_rules import correlation_candidates
from streamcheck.runs.recommend.personal import looks_personal, may_hold_anything
from streamcheck.runs.recommend.profile import FEW_VALUES, ColumnProfile, Profile
from streamcheck.runs.recommend.proposal import Candidate, certain
from streamcheck.runs.recommend.shares import values_rule
from streamcheck.runs.recommend.table_rules import table_candidates
from streamcheck.runs.recommend.text_rules import segment_candidates, text_candidates


def candidates_by_heading(profile: Profile) -> dict[str, list[Candidate]]:
    moments = [column for column in profile.columns if column.kind == "moment" and column.values]
    keys = single_keys(profile)
    sections = {"The whole table": [*table_candidates(profile, keys), *whole_day_candidates(moments, profile)]}
    columns = [column for column in profile.columns if column.name not in profile.partition_columns]
    key = next(iter(keys), None)
    for column in columns:
        personal = looks_personal(column)
        why = "is private" if column.private else "looks personal"
        heading = f"Column {column.name}" + (f": it {why}, so no value is shown" if personal else "")
        sections[heading] = list(_column_candidates(column, profile, personal, is_key=column is key))
    numbers = [column for column in columns if column.kind in ("integer", "number") and not column.is_identifier]
    sections["Across columns"] = [
        *first_null_candidates([column for column in columns if column is not key], profile),
        *order_candidates([column for column in columns if column.kind == "moment"], profile),
        *correlation_candidates(numbers, profile),
    ]
    return sections


def _column_candidates(column: ColumnProfile, profile: Profile, personal: bool, is_key: bool) -> Iterator[Candidate]:
    if not column.values:
        yield from empty_column_candidates(column)
        return
    yield null_candidate(column, profile, is_key)
    if column.kind == "other":
        return
    if column.kind == "text":
        yield from text_candidates(column, profile, personal)
    if column.kind == "moment":
        yield from date_candidates(column, profile, personal)
    if column.describes_partition:
        yield from label_candidates(column, profile, personal)
        return
    edges = edges_for(column, personal)
    if column.kind in ("integer", "number"):
        yield from number_candidates(column, profile, personal, has_edges=bool(edges))
    if column.kind == "boolean" and profile.is_short and not personal:
        commoner = "true" if column.counts.most_common(1)[0][0] else "false"
        yield values_rule(column, f'= "{commoner}"', "the commoner value", may_drift=True)
    is_code = column.kind == "integer" and (column.named_like_identifier or len(column.counts) <= FEW_VALUES)
    if (column.kind == "text" or is_code) and not personal and not column.moves:
        yield from segment_candidates(column, profile)
    if not (is_key and column.named_like_identifier):
        yield certain(mix_proposal(column, personal or may_hold_anything(column), edges))
