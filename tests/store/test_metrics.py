from datetime import UTC, datetime, timedelta
from decimal import Decimal

from hypothesis import example, given
from hypothesis import strategies as st

from streamcheck.store import metrics
from streamcheck.store.metrics import decode, encode

zones = st.sampled_from([None, UTC])
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.decimals(),
    st.fractions(),
    st.text(st.characters()),
    st.dates(),
    st.datetimes(timezones=zones).map(lambda moment: moment.replace(fold=0)),
    st.timedeltas(),
    st.binary(),
    st.uuids(),
)
values = st.recursive(scalars, lambda inner: st.lists(inner).map(tuple), max_leaves=8)


@given(st.dictionaries(st.text(), values))
@example({"looks like a tag": ("Decimal", "1.5"), "edges": (float("nan"), float("-inf"), -0.0, Decimal("1.50"))})
def test_values_come_back_equal_and_of_the_same_type(measured):
    assert repr(decode(encode(measured))) == repr(measured)


def test_dates_are_kept_apart_and_replaced_whole(store):
    now = datetime(2026, 3, 15, tzinfo=UTC)
    odd = {"text": "a\0b\ud800", "big": 2**80, "span": timedelta(hours=1)}
    with store.writing() as connection:
        metrics.put(connection, {("a", "2026-03-13"): {"x": 1}, ("a", "2026-03-14"): {"x": 2}}, now)
        metrics.put(connection, {("a", "2026-03-14"): odd, ("b", "2026-03-14"): {"x": 3}}, now)
        assert metrics.between(connection, "a", "2026-03-13", "2026-03-14") == {
            "2026-03-13": {"x": 1},
            "2026-03-14": odd,
        }
