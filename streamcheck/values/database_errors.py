"""A database's error as a message that names the cause and the place, and no row's value."""

import re
from typing import Any

from streamcheck.values.error_text import GAP, without_values
from streamcheck.values.secrets import redact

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
