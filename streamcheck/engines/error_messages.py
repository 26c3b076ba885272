"""Any exception as a message that names the cause and the place, and no row's value."""

import logging
import traceback
from typing import Any

from streamcheck.engines.dialects import driver_named
from streamcheck.engines.drivers import package_of
from streamcheck.values.errors import StreamcheckError
from streamcheck.values.secrets import MASKS, redact

MAX_LENGTH = 600


def database_message(error: BaseException, *known: str) -> str:
    """`known` is what the message may repeat: the statement, and names from the catalogue."""
    cause = getattr(error, "orig", None) or error
    return _one_line(driver_named(package_of(cause)).error_message(cause, *known))


def connection_message(error: BaseException) -> str:
    """For an error in connecting, when no row has been read."""
    cause = getattr(error, "orig", None) or error
    return _one_line(driver_named(package_of(cause)).error_text(cause))


def _one_line(message: str) -> str:
    return " ".join(MASKS.redact_words(message).split())[:MAX_LENGTH]


# These are about code, files or the network.
_QUOTE_NO_DATA = (StreamcheckError, OSError, ImportError, SyntaxError, NameError, AttributeError, RecursionError)
_LIBRARIES_WITHOUT_ROWS = ("aiokafka", "faust", "mode", "aiohttp", "asyncio")


def describe(error: BaseException, *known: str) -> str:
    """Its class and its text. Of the text, what the code that raised it spells out stays, and what `known` has."""
    if isinstance(error, _QUOTE_NO_DATA) or package_of(error) in _LIBRARIES_WITHOUT_ROWS:
        text = redact(str(error))
    else:
        text = database_message(error, *known, *_spelled_in_code(error), str(getattr(error, "statement", "")))
    name = type(error).__name__
    return name if text in ("", name) else f"{name}: {text}"


def format_traceback(error: BaseException) -> str:
    """As Python prints it, causes first."""
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in chain:
        chain.append(link)
        link = link.__cause__ or (None if link.__suppress_context__ else link.__context__)
    return "\n\nThat led to:\n\n".join(map(_format_one, reversed(chain)))


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        record.exc_text = None  # another handler may have left Python's own there
        return redact(super().format(record))

    def formatException(self, ei: Any) -> str:
        return format_traceback(ei[1]) if ei[1] else ""


def _format_one(error: BaseException) -> str:
    frames = redact("".join(traceback.format_tb(error.__traceback__)))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return "\n".join([f"Traceback (most recent call last):\n{frames}{describe(error)}", *map(_format_one, members)])


def _spelled_in_code(error: BaseException) -> list[str]:
    """The short texts and the names in the function that raised it. Long texts are docstrings, with examples."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    constants = (text for frame in frames[-1:] for text in (*frame.f_code.co_consts, *frame.f_code.co_names))
    return [text for text in constants if isinstance(text, str) and text.count("\n") < 3]
