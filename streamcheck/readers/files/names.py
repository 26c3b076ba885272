"""Matching a file's column names with those of a table or an option."""

import re
from collections.abc import Iterable


def same_column(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that `name` means: itself, or else itself in another letter case or with _ for a space."""
    names = list(known)
    for fold in (str, str.casefold, lambda text: re.sub(r"[\s_]+", "_", text.strip().casefold())):
        matches = [candidate for candidate in names if fold(candidate) == fold(name)]
        if len(matches) == 1:
            return matches[0]
    return None
