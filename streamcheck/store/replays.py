"""Which dead letters have been replayed, so that a second replay does not run their dates again."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from streamcheck.store.schema import Upsert, facts

_PREFIX = "replayed:"
_ADD = Upsert(facts)


def replayed(connection: Connection) -> set[str]:
    keys = connection.scalars(select(facts.c.key).where(facts.c.key.startswith(_PREFIX)))
    return {key.removeprefix(_PREFIX) for key in keys}


def note_replayed(connection: Connection, letters: Iterable[str]) -> None:
    _ADD.run(connection, [{"key": _PREFIX + letter, "value": ""} for letter in letters])
