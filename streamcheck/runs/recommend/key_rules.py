"""Finding the columns that tell a table's rows apart."""

from collections import Counter
from collections.abc import Iterator, Sequence

from streamcheck.runs.recommend.profile import ColumnProfile, Profile
from streamcheck.runs.recommend.proposal import Candidate, Proposal, Series, quoted
from streamcheck.runs.recommend.shares import bound_for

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

    def fit(*measured: Series) -> Iterator[Proposal]:
        bounds = [bound_for(series) for series in measured]
        best = max(range(len(keys)), key=lambda index: min(bounds[index].usual, _GOOD_KEY))
        (first, *others), bound = keys[best], bounds[best]
        # A timestamp or an amount may be unique by luck.
        is_lucky = first.kind == "moment" or first.named_like_a_measure
        is_meant = first.named_like_identifier or (first.nearly_unique and not is_lucky)
        if bound.lowest_seen == 1 and not others and is_meant and first.filled == 1:
            yield Proposal(f"IsPrimaryKey {spelt[best]}", "never NULL, and never repeated within a partition")
        elif bound.is_useful:
            threshold = bound.fixed if bound.usual > 0.9 else bound.following
            evidence = f"these tell apart {bound.describe('rows')}"
            floor = Proposal(f"Uniqueness {spelt[best]} {threshold}", evidence)
            # Repeats that come by chance follow the number of rows and the mix of the day.
            is_key = bound.lowest_seen > _NEARLY_A_KEY or profile.is_short
            yield floor if is_key else Proposal(f'DetectAnomalies "Uniqueness" {spelt[best]}', evidence, fallback=floor)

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
    return [column for column in columns if column.kind != "number" and not column.nulls.any()]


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
