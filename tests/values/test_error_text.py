import sqlite3
from contextlib import closing

import pytest

from streamcheck.engines.error_messages import database_message
from streamcheck.values.error_text import without_values
from streamcheck.values.secrets import MASKS


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("requested character too large for encoding: 77700014", "requested character too large for encoding: …"),
        ("Invalid isoformat string: 'ZQXann'", "Invalid isoformat string: …"),
    ],
)
def test_an_error_keeps_its_cause_without_the_value(text, shown):
    assert without_values(text) == shown


def test_a_database_does_not_show_the_start_of_an_unquoted_variable():
    MASKS.add_variable("TENANT", "ZQXtenant-4471")
    with closing(sqlite3.connect(":memory:")) as database, pytest.raises(sqlite3.Error) as raised:
        database.execute("SELECT ZQXtenant-4471")
    assert database_message(raised.value) == "no such column: ${TENANT}"
