import re
from datetime import date
from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamcheck.metrics import cast_patterns
from streamcheck.metrics.regex import translate_regex


def matches(pattern, text):
    return bool(re.search(translate_regex(pattern, "python"), text))


@given(st.sampled_from([32, 64]), st.integers(-3, 3), st.sampled_from([1, -1]), st.integers(0, 2**66))
def test_whole_numbers_up_to_their_limits(bits, nudge, sign, anything):
    for number in (sign * 2 ** (bits - 1) + nudge, sign * anything, sign * (anything >> 33)):
        assert matches(cast_patterns.whole_number(bits), str(number)) == (
            -(2 ** (bits - 1)) <= number < 2 ** (bits - 1)
        )


@given(st.integers(0, 2), st.integers(0, 2), st.from_regex(r"-?[059]{1,3}(\.[0459]{1,4})?", fullmatch=True))
@example(2, 2, "99.995")
@example(2, 2, "99.994")
def test_decimals_fit_after_rounding(whole, scale, text):
    fits = abs(Decimal(text).quantize(Decimal(10) ** -scale, ROUND_HALF_UP)) < 10**whole
    assert matches(cast_patterns.decimal(whole + scale, scale), text) == fits


@pytest.mark.parametrize("year", [1900, 2000, 2023, 2024])
def test_only_days_on_the_calendar(year):
    for month in range(14):
        for day in range(33):
            try:
                exists = bool(date(year, month, day))
            except ValueError:
                exists = False
            assert matches(cast_patterns.DATE, f"{year}-{month}-{day}") == exists
            assert matches(cast_patterns.date_in("dd/MM/yyyy"), f"{day:02}/{month:02}/{year}") == exists
