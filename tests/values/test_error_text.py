import pytest

from streamcheck.values.error_text import without_values


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("requested character too large for encoding: 77700014", "requested character too large for encoding: …"),
        ("Invalid isoformat string: 'ZQXann'", "Invalid isoformat string: …"),
    ],
)
def test_an_error_keeps_its_cause_without_the_value(text, shown):
    assert without_values(text) == shown
