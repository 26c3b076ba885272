"""The columns that tell a partition's rows apart by design, and not by luck."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from streamcheck.recommend.profile import ColumnProfile, Profile
from streamcheck.recommend.proposal import FEWEST_BY_CHANCE, FEWEST_ROWS, Kind, Proposal
from streamcheck.values.privacy import named_like_a_measure, named_like_identifier

_LONGEST_KEY = 3
_MOST_PARTS_TRIED = 12


def key_proposals(profile: Profile) -> Iterator[Proposal]:
    """The likeliest first. Others are of use only if the sample may have missed a repeat."""
    is_all = len(profile.places) == sum(profile.rows.values())
    for key in islice(_keys(profile), 1 if is_all else 3):
        names = tuple(column.name for column in profile.columns if column in key)
        rule = "IsPrimaryKey " + " ".join(f'"{name}"' for name in names)
        yield Proposal(Kind.KEY, names, rule, "never NULL, and never repeated within a partition", refuses_null=True)


def _keys(profile: Profile) -> Iterator[Sequence[ColumnProfile]]:
    own = [column for column in profile.columns if column.name not in profile.partition_columns]
    parts = [
        column
        for column in profile.columns
        if column.kind == "moment"
        or (column.kind != "other" and named_like_identifier(column.name))
        or (column.kind in ("integer", "text", "token") and not named_like_a_measure(column.name))
    ]
    parts = [column for column in parts if column.is_complete]
    parts.sort(key=lambda column: not named_like_identifier(column.name))
    serials = [column for column in parts if column in own and _is_serial(column, is_first=column is own[0])]
    yield from ([column] for column in serials)
    parts = [column for column in parts if column not in serials and profile.varies(column)][:_MOST_PARTS_TRIED]
    for size in range(1, _LONGEST_KEY + 1):
        for key in combinations(parts, size):
            if _is_unique(key, profile) and _is_meant(key, profile):
                yield key


def _is_serial(column: ColumnProfile, is_first: bool) -> bool:
    """No value ever comes again, and two signs of three say that this is no accident."""
    signs = named_like_identifier(column.name) + is_first + (len(column.cells) >= FEWEST_ROWS)
    return column.kind != "moment" and len(column.counts) == len(column.cells) and signs >= 2


def _is_unique(key: Sequence[ColumnProfile], profile: Profile) -> bool:
    seen = set()
    for row in zip(profile.places, *(column.cells for column in key), strict=True):
        if row in seen:
            return False
        seen.add(row)
    return True


def _is_meant(key: Sequence[ColumnProfile], profile: Profile) -> bool:
    """Chance would have repeated it, and it is made of identifiers or is a grid, such as each sensor in each minute."""
    if all(column.kind == "moment" for column in key):
        return False  # a second sensor would repeat them
    pairs = sum(math.comb(rows, 2) for rows in profile.rows.values())
    if pairs * math.prod(column.chance_of_a_tie for column in key) < FEWEST_BY_CHANCE:
        return False
    partitions = len(profile.rows)
    grid = math.prod(len(set(zip(profile.places, column.cells, strict=True))) / partitions for column in key)
    return all(named_like_identifier(column.name) for column in key) or grid * partitions <= 2 * len(profile.places)
