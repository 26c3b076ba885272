import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcheck.values.error_text import without_values

SQL = "INSERT INTO shop.staff (email, salary) SELECT strptime(day, '%Y') FROM raw"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Value cannot be cast to date: Ann Archer", "Value cannot be cast to date: …"),
        ("Could not convert string 'Ann O'Brien is not' to INT32", "Could not convert string … to INT32"),
        ('invalid input syntax for type integer: "unknown"', "invalid input syntax for type integer: …"),
        ("Failing row contains (null, true)", "Failing row contains …"),
        ('Duplicate key "email: ann@x.test" violates', "Duplicate key … email … violates"),
        ("value 300 is out of range for DECIMAL(4,2)", "value … is out of range for DECIMAL(4,2)"),
        ("NOT NULL constraint failed: staff.salary", "NOT NULL constraint failed: staff.salary"),
        ('invalid value "0151" for "%Y"', 'invalid value … for "%Y"'),
        ("ungültige Eingabe: »Ann«", "…"),
        (f"invalid value '{'Ann ' * 100_000}' for type date", "invalid value … for type date"),
    ],
    ids=range(10),
)
def test_only_usual_words_and_the_statements_own_stay(text, kept):
    assert without_values(text, SQL) == kept


@given(
    st.lists(st.sampled_from(["Zq7", "'", '"', "`", " ", "\n", "(", ")", "[", "not", ",", ".", ":", "email", "="])),
    st.sampled_from(["bad value {}", "bad value '{}' in column email", 'key "{}" exists', "({}) is invalid", "{}"]),
)
def test_a_value_never_survives_however_it_is_quoted(pieces, wording):
    assert "Zq7" not in without_values(wording.format("".join(pieces)), SQL)
