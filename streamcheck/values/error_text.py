"""Errors as messages that name the cause and the place, and no row's value."""

import logging
import re
import traceback
from typing import Any

from streamcheck.values.errors import StreamcheckError
from streamcheck.values.secrets import redact

GAP = "…"
_KEPT_AT_EACH_END = 1000

_SIZED_TYPE = r"(?:varying|(?:var)?char|character|numeric|decimal|bit|timestamp)\(\d+(?:, ?\d+)?\)|u?int\d+"
_PLACE = r"(?:on|at|in) (?:line|row|byte|position):? \d+|precision \d+, scale \d+"
_WORD = r"""[^\s()\[\]{},;"'`=]+"""
_PIECE = re.compile(
    rf"""(?P<usual>(?:{_SIZED_TYPE}|{_PLACE}|[a-z]+n't|[a-z]+\(s\)|-)(?=[\s,.:;!)]|$))"""
    rf"""|(?P<enclosed>(?<!\w)(?P<quote>["'`]).*?(?P=quote)(?!\w)|\([^()]*\)|\[[^\[\]]*\]|\{{[^{{}}]*\}})|{_WORD}""",
    re.IGNORECASE,
)
_NAME = re.compile(r"[^\W\d]\w*")


def without_values(text: str, *known: str) -> str:
    """`text` with a gap for whatever may be a row's value. `known` is the statement, and names from the catalogue.

    Quoted or bracketed text stays if `known` has it. So does any other word, or if errors are usually made of it.
    A value can hold quotes and usual words too, so from the first piece that goes to the last only names stay.
    """
    text = " ".join(redact(text).split())
    if len(text) > 2 * _KEPT_AT_EACH_END:
        text = f"{text[:_KEPT_AT_EACH_END]}{GAP}{text[-_KEPT_AT_EACH_END:]}"
    source = " ".join(redact(" ".join(known)).casefold().split())
    doubtful = [piece for piece in _PIECE.finditer(text) if not _is_harmless(piece, source)]
    if not doubtful:
        return text
    start, end = doubtful[0].start(), doubtful[-1].end()
    words = (word.rstrip(".:") for word in re.findall(_WORD, text[start:end]))
    names = [word for word in words if _is_name(word, source)]
    kept = "".join(f" {name} {GAP}" for name in list(dict.fromkeys(names))[:5])
    return text[:start] + GAP + kept + text[end:].lstrip("\"')")


def _is_harmless(piece: re.Match[str], source: str) -> bool:
    if piece["usual"]:
        return True
    if piece["enclosed"]:
        inside = piece[0][1:-1]
        return _has(source, inside) or inside.casefold() in _TYPE_NAMES or _are_names(inside, source)
    word = piece[0].rstrip(".:!?")
    return word.casefold() in _ERROR_WORDS or _has(source, word) or _are_names(word, source)


def _are_names(text: str, source: str) -> bool:
    """Such as shop.orders, or a key's columns."""
    return all(_NAME.fullmatch(part) and _has(source, part) for part in re.split(r"\.|, ", text.replace('"', "")))


def _is_name(word: str, source: str) -> bool:
    return len(word) > 1 and word.casefold() not in _ERROR_WORDS and _are_names(word, source)


def _has(source: str, text: str) -> bool:
    text = text.casefold()
    return not text or (text in source and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", source)))


# The words that databases and Python build their errors from. One that is missing makes a message poorer, never unsafe.
_GRAMMAR = """
a about after again against all already also an and another any are as at be because been before being between both but
by can can't cannot could couldn't did do does doesn't don't due during each either else every for from had has have
here if in inside instead into is isn't it it's its least less many more most much must neither no non nor not of on
once one only or other out outside over same should since so some still such than that the their there these this
those through to too two under until up use used using via was were what when where whether which while with within
without would yet you your
"""
_TYPES = """
array bigint binary bit blob bool boolean bytea bytes char character date datetime datetime.date datetime.datetime
decimal decimal.decimal dict double enum float fraction hugeint inet int integer interval json jsonb list map nonetype
numeric precision real set smallint str string struct text time timedelta timestamp timestamptz tinyint tuple ubigint
uhugeint uinteger union usmallint utf-8 utf8 utinyint uuid varbinary varchar variant varying xml zone
"""
_WORDS = """
abort absolute access according add addition affect aggregate allocate allow alter ambiguous argument assign attempt
attribute automatically available bad balance base begin behavior bind binder block bound bounds bracket busy byte
callable cancel candidate capture cascade cast catalog change check class clause close code codec collation column
command commit compare comparison compile concatenate concurrent condition configuration conflict connect connection
constant constraint contain context conversion convert copy correct corrupt count create csv current cursor data
database datatype date/time day deadlock decode default deferred define delete delimiter deny depend dependency
destination detail detect dialect differ different digit dimension directory disk displacement distinct divide division
domain drop duplicate element empty encode end enough entry equal error escape evaluate exceed exception exclusion
execute exhausted exist expect explicit expression extension extra extract fail failure false few field file find
finite first foreign format found full function generate generated give given got group handle header hexadecimal hour
identity illegal image implement implicit incompatible incomplete incorrect index indices inexact infinite infinity
inherit input insert instance internal interrupt invalid io item iterable key large length limit line literal load lock
logarithm long magic malformed marked match math maximum memory minimum minute mismatch miss misuse mode modify modulo
month multiple multiplication name nan near need negative nest new not-null nothing null nullable number object occur
offset open operand operation operator option order output overflow owner parameter parentheses parenthesis parquet
parse parser partition path pattern perform permission policy position positional positive possible present previous
primary privilege process provide query quote raise random range read read-only readonly recognize record recursion
refer reference regex regexp regular relation remain rename repeat replace representation require resolve restrict
result return revert root round routine row row-level rule scalar scale schema second security select sequence
serialization serialize server short single size small sniff source space specifier specify square start statement
store strict subquery subscript subscriptable subtraction supply support surrogate syntax table take target temporary
terminate timeout timezone token transaction trigger true truncate try tuple twice type unable undefined underflow
unexpected unicode unique unit unknown unnest unpack unrecognized unsigned unsupported unterminated update valid value
variable view violate violation window write wrong year zero
"""


def _forms(word: str) -> list[str]:
    stem = word.removesuffix("e")
    endings = [f"{word}s", f"{word}es", f"{word}(s)", f"{word}ly", f"{word[:-1]}ies", f"{word[:-1]}ied"]
    return [word, *endings, *(f"{start}{end}" for start in (stem, word + word[-1]) for end in ("ed", "ing"))]


_ERROR_WORDS = frozenset(_GRAMMAR.split()).union(*map(_forms, (_TYPES + _WORDS).split()))
_TYPE_NAMES = frozenset(_TYPES.split())


MAX_LENGTH = 600

# SQLSTATE classes about the session or the server: connecting, rights, transactions, resources, locks, shutdowns.
_NOT_ABOUT_ROWS = ("08", "25", "28", "2B", "3D", "40", "42501", "53", "55", "57", "58")
_DUCKDB_NOT_ABOUT_ROWS = ("Parser", "Binder", "Catalog", "Dependency", "Permission", "Connection", "IO", "OutOfMemory")
_SQLITE_MAY_QUOTE = (
    "SQLITE_ERROR",
    "SQLITE_CONSTRAINT_TRIGGER",
    "SQLITE_CONSTRAINT_FUNCTION",
    "SQLITE_CONSTRAINT_VTAB",
)
_MYSQL_NOT_ABOUT_ROWS = (1044, 1049, 1064, 1142, 1143, 1305, *range(2000, 2100))  # rights, syntax; the client's own
_DIAGNOSED = ("table", "column", "constraint")


def database_message(error: BaseException, *known: str) -> str:
    """`known` is what the message may repeat: the statement, and names from the catalogue.

    An error is given whole only if its code shows that it is not about rows. Any other goes through `without_values`.
    """
    cause: Any = getattr(error, "orig", None) or error
    if getattr(getattr(cause, "diag", None), "message_primary", None):
        message = _postgres_message(cause, known)
    elif _is_not_about_rows(cause):
        message = _text_of(cause)
    else:
        message = without_values(_text_of(cause), *known, *re.findall(r"\n\nLINE \d+:(.*)", str(cause)))
        if GAP in message and (code := getattr(cause, "error_name", None)):  # Trino's
            message += f" ({code})"
    return " ".join(redact(message).split())[:MAX_LENGTH]


def connection_message(error: BaseException) -> str:
    """For an error in connecting, when no row has been read."""
    return " ".join(redact(_text_of(getattr(error, "orig", None) or error)).split())[:MAX_LENGTH]


def _text_of(cause: Any) -> str:
    # Trino's own text is a repr, with a query id that would make each repeat of one fault look new.
    if hasattr(cause, "query_id") and hasattr(cause, "message"):
        return str(cause.message)
    is_numbered = _driver(cause) in ("pymysql", "MySQLdb") and len(cause.args) == 2
    text = str(cause.args[1] if is_numbered else cause) or type(cause).__name__
    # Engines quote the statement under their message, and a shared one would only confuse.
    return re.split(r"\n+LINE \d+:", text)[0]


def _driver(cause: Any) -> str:
    return type(cause).__module__.partition(".")[0].lstrip("_")


def _is_not_about_rows(cause: Any) -> bool:
    kind = type(cause).__name__
    match _driver(cause):
        case "duckdb":
            is_of_schema = re.match(r"Constraint Error: (NOT NULL|CHECK) constraint failed", str(cause))
            return bool(is_of_schema) or kind.removesuffix("Exception") in _DUCKDB_NOT_ABOUT_ROWS
        case "sqlite3":
            code = getattr(cause, "sqlite_errorname", "SQLITE_ERROR")
            is_of_statement = code == "SQLITE_ERROR" and str(cause).startswith(("no such ", "unrecognized token"))
            return is_of_statement or code not in _SQLITE_MAY_QUOTE
        case "trino":  # only an error in the statement's text has a place in it
            return not hasattr(cause, "query_id") or bool(cause._error.get("errorLocation"))
        case "pymysql" | "MySQLdb":
            state, number = getattr(cause, "sqlstate", None) or "", next(iter(cause.args), 0)
            return number in _MYSQL_NOT_ABOUT_ROWS or state.startswith(("42S", *_NOT_ABOUT_ROWS))
        case "psycopg" | "psycopg2":  # the server did not answer
            return kind in ("OperationalError", "InterfaceError", "ConnectionTimeout")
    return isinstance(cause, OSError | ImportError)


def _postgres_message(cause: Any, known: tuple[str, ...]) -> str:
    diag = cause.diag
    is_users_own = diag.source_function == "exec_stmt_raise"  # a trigger can say anything, under any code
    if not is_users_own and (diag.statement_position or diag.sqlstate.startswith(_NOT_ABOUT_ROWS)):
        return ". ".join(filter(None, [diag.message_primary, diag.message_detail]))
    places = {kind: name for kind in _DIAGNOSED if (name := getattr(diag, f"{kind}_name"))}
    names = (*known, *places.values(), diag.datatype_name or "")
    message = without_values(diag.message_primary, *names)
    # The detail is mostly the row itself, but for a key it lists the columns.
    if key := re.match(r"Key \((.+?)\)=\(", diag.message_detail or ""):
        places["key"] = key[1]
    notes = [f"{kind} {name}" for kind, name in places.items() if kind == "key" or f'"{name}"' not in message]
    if not is_users_own and diag.sqlstate == "22003" and diag.message_detail:
        message += f". {without_values(diag.message_detail, *names)}"
    if function := is_users_own and re.match(r"PL/pgSQL function (\S+) line \d+", diag.context or ""):
        notes.append(f"raised by {function[1]}")
    if GAP in message:
        notes.append(f"SQLSTATE {diag.sqlstate}")
    message += f" ({', '.join(notes)})" if notes else ""
    if copy := re.search(r"^COPY (\S+), line (\d+)(, column [^:\n]+)?", diag.context or "", re.MULTILINE):
        message += f" CONTEXT: {copy[0]}"
    return str(message)


# These are about code, files or the network.
_QUOTE_NO_DATA = (StreamcheckError, OSError, ImportError, SyntaxError, NameError, AttributeError, RecursionError)
_LIBRARIES_WITHOUT_ROWS = ("aiokafka", "faust", "mode", "aiohttp", "asyncio")


def describe(error: BaseException, *known: str) -> str:
    """Its class and its text. Of the text, what the code that raised it spells out stays, and what `known` has."""
    if isinstance(error, _QUOTE_NO_DATA) or type(error).__module__.partition(".")[0] in _LIBRARIES_WITHOUT_ROWS:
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
