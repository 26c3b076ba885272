"""Running users' regexes in this process. Python's `re` holds up every thread meanwhile, and cannot be stopped."""

import re
import time
from functools import lru_cache
from re import _parser
from typing import TYPE_CHECKING, Any

from streamcheck.engines.errors import MeasureError
from streamcheck.engines.watchdog import current, raise_if_over

if TYPE_CHECKING:
    from regex import Pattern

NAME_SECONDS = 5
_FIRST_TRY_SECONDS = 0.02
_MOST_PARTS = 100_000


@lru_cache(maxsize=512)
def compiled(pattern: str) -> "Pattern[str]":
    """`pattern` is in the syntax of `re`."""
    import regex

    try:
        # The library writes repeats out, so that ((a{1000}){1000}){1000} would take all memory.
        if _parts(_parser.parse(pattern)) > _MOST_PARTS:
            raise MeasureError(f'the regex "{pattern[:80]}" cannot be used: it nests too many repeats')
        return regex.compile(pattern, regex.VERSION0, cache_pattern=False)
    except (re.error, regex.error, OverflowError) as error:
        raise MeasureError(f'the regex "{pattern[:80]}" cannot be used: {error}') from None


def is_found(pattern: str, text: str) -> bool:
    """Whether it matches anywhere in `text`. It raises TimedOut or Cancelled once this thread's time is up."""
    search = compiled(pattern).search
    try:
        return search(text, None, None, False, False, _FIRST_TRY_SECONDS) is not None  # keywords double its cost
    except TimeoutError:
        return _search_patiently(pattern, text, float("inf"))


def is_found_in_name(pattern: str, name: str) -> bool:
    """For the name of a file or a column, which no statement's timeout covers."""
    return _search_patiently(pattern, name, NAME_SECONDS)


def _search_patiently(pattern: str, text: str, limit: float) -> bool:
    """Other threads run meanwhile. A search cannot be resumed, so each try is as long as all before it."""
    began = time.monotonic()
    while (spent := time.monotonic() - began) < limit:
        raise_if_over(*current.time_limits)
        seconds = min([spent, limit - spent, *(time_limit.seconds_left for time_limit in current.time_limits)])
        try:
            found = compiled(pattern).search(text, concurrent=True, timeout=max(seconds, _FIRST_TRY_SECONDS))
        except TimeoutError:
            continue
        return found is not None
    raise MeasureError(f'the regex "{pattern[:80]}" took more than {limit:g} s on one name: simplify its repeats')


def _parts(parsed: Any) -> int:
    """How long a pattern is with each repeat written out as often as it has to match, and once more for the rest."""
    match parsed:
        case (_parser.MAX_REPEAT | _parser.MIN_REPEAT | _parser.POSSESSIVE_REPEAT, (fewest, _, part)):
            return int(fewest + 1) * _parts(part)
        case (_parser.IN, list()):
            return 1
        case _parser.SubPattern() | list() | tuple():
            return max(1, sum(map(_parts, parsed)))
    return 0
