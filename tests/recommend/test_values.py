import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcheck.metrics.regex_syntax import read_regex
from streamcheck.recommend.formats import pattern_for
from streamcheck.recommend.profile import ColumnProfile


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        (["AB-12", "CD-345"], "[A-Z]{2}-[0-9]+"),
        (["2026-01-02", "2026-11-12"], "[0-9]+-[0-9]{2}-[0-9]{2}"),
        (["N14228", "N3ALAA"], "[A-Z0-9]{6}"),
        (["(1.5)", "(2.25)"], "[(][0-9]+[.][0-9]+[)]"),
        (["o998", "o999"], "[a-z][0-9]+"),
        (["o098", "o099"], "[a-z][0-9]{3}"),
        (["ann@example.com", "b.o@x.test"], "[^@ ]+@[^@ ]+"),
        (["AB12", "ab12"], "[A-Za-z0-9]{4}"),
        (["don't", "café"], None),
        (["pug", "terrier"], None),
        (["Anna", "Omar"], None),
    ],
)
def test_patterns(values, pattern):
    assert pattern_for(values) == pattern


@given(st.lists(st.text('aZ09 .-@(*\\"é\0\n', max_size=8), min_size=1, max_size=6))
def test_a_pattern_is_valid_and_matches_its_values(values):
    if pattern := pattern_for(values):
        read_regex(pattern)
        assert all(re.fullmatch(pattern, value) for value in values)


@pytest.mark.parametrize(
    ("name", "values", "personal"),
    [
        ("contactEmail", ["x"], True),
        ("first_name", ["Ann"], True),
        ("name", ["ann"], True),
        ("customer_id", [1], True),
        ("created_by", ["jsmith"], True),
        ("analyst", ["alice", "bob"], True),
        ("c1", ["ok", "ann@example.com"], True),
        ("c2", ["+1 (555) 010-2030"], True),
        ("c3", ["10.0.0.1"], True),
        ("c4", ["Ann Archer", "Bo Li"], True),
        ("c5", ["12 High Street"], True),
        ("c6", ["ANN ARCHER", "Mary McLeod", "Archer, Ann"], True),
        ("c7", ["Smithe,Alicia"], True),
        ("c8", ["山田 太郎"], True),
        ("c9", ["@jdoe"], True),
        ("cc", [4111111111111111], True),
        ("caller", [4155551234.0], True),
        ("revenue_cents", [5_000_000_000], False),
        ("customerid", [7], True),
        ("users", ["jdoe"], True),
        ("passengers", [2], False),
        ("city", ["Ann Arbor", "New York"], False),
        ("product_name", ["Tea"], False),
        ("store_manager_name", ["Ann Archer"], True),
        ("productOwnerName", ["ann"], True),
        ("machine_name", ["R80711", "T-2"], False),
        ("machine_name", ["R80711", "Ann"], True),
        ("screen_name", ["ann99"], True),
        ("screen_name", ["AA1984"], True),
        ("driver_name", ["D17"], True),
        ("customer_tier", ["gold"], False),
        ("status", ["in transit"], False),
        ("shipping_cost", [5], False),
        ("is_mobile", [0, 1], False),
    ],
)
def test_what_looks_personal(name, values, personal):
    kind = {str: "text", int: "integer", float: "number"}[type(values[0])]
    assert ColumnProfile(name, kind, values).is_personal is personal
