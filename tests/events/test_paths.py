from datetime import date
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcheck.config.path_patterns import PathPattern, words_of
from streamcheck.config.sources import LandedWhen
from streamcheck.events.event import FileWritten
from streamcheck.events.matching import Claims
from tests.events.support import config_of, landed, route, router_for, s3_event


def routed_for(pattern, key, match=None, **dataset):
    claim = {"path": f"s3://lake/{pattern}", "match": match or {}}
    return route(router_for({"d": {"landed_when": claim, **dataset}}), "s3", s3_event(quote_plus(key)))


@pytest.mark.parametrize(
    ("pattern", "key", "partition"),
    [
        ("{date}/_SUCCESS", "20260314/_SUCCESS", "2026-03-14"),
        ("{date}/_SUCCESS", "2026-3-4/_SUCCESS", "2026-03-04"),
        ("{year}/{month}/{day}/done", "2026/03/04/done", "2026-03-04"),
        ("{day}-{month}-{year}.csv", "4-3-2026.csv", "2026-03-04"),
        ("{year}{month}{day}.csv", "20261103.csv", "2026-11-03"),
        ("{year}{month}{day}.csv", "2026113.csv", None),
        ("{year}/{date}/x_{date}.csv", "2026/2026-03-14/x_20260314.csv", "2026-03-14"),
        ("{date}/*.parquet", "2026-03-14/part-0.snappy.parquet", "2026-03-14"),
        ("{date}/*.parquet", "2026-03-14/.part-0.parquet", None),
        ("{date}/*.parquet", "2026-03-14/deeper/part-0.parquet", None),
        ("{date}/*", "2026-03-14/", None),
        ("{date}/**", "2026-03-14/a/b/c.csv", "2026-03-14"),
        ("**/dt={date}/_SUCCESS", "dt=2026-03-14/_SUCCESS", "2026-03-14"),
        ("**/dt={date}/_SUCCESS", "a/b/dt=2026-03-14/_SUCCESS", "2026-03-14"),
        ("**/dt={date}/_SUCCESS", "a/_temporary/0/dt=2026-03-14/_SUCCESS", None),
        ("*{date}*.csv", "export_2026-03-14_final.csv", "2026-03-14"),
        ("*{date}*.csv", "export_1773540607412.csv", None),
        ("*{day}.{month}.{year}.csv", "export14.03.2026.csv", "2026-03-14"),
        ("v?/{date}.csv", "v2/2026-03-14.csv", "2026-03-14"),
        ("a.b (1)[x]/{date}.csv", "a.b (1)[x]/2026-03-14.csv", "2026-03-14"),
        ("a.b/{date}.csv", "aXb/2026-03-14.csv", None),
        ("größe/{date}.csv", "größe/2026-03-14.csv", "2026-03-14"),
        ("{date}/_SUCCESS", "2026-03-14/_SUCCESS.crc", None),
        ("{date}/_SUCCESS", "2026-03-14/_SUCCESS\n", None),
        ("dt={date}/_SUCCESS", "dt=__HIVE_DEFAULT_PARTITION__/_SUCCESS", None),
        ("{date}/{hour}/_SUCCESS", "2026-03-14/5/_SUCCESS", "2026-03-14"),
    ],
)
def test_patterns(pattern, key, partition):
    routed = routed_for(pattern, key)
    assert landed(routed) == ([("d", partition)] if partition else [])
    assert routed.rejected is None


@pytest.mark.parametrize(
    ("pattern", "key"),
    [
        ("dt={date}/hour={hour}/_SUCCESS", "dt=2026-03-14/hour=5/_SUCCESS"),
        ("{year}/{month}/{day}/{hour}/_SUCCESS", "2026/3/14/05/_SUCCESS"),
        ("{date}T{hour}/_SUCCESS", "2026-03-14T05/_SUCCESS"),
        ("{date}{hour}/_SUCCESS", "2026031405/_SUCCESS"),
        ("ts={date}/_SUCCESS", "ts=2026-03-14 05%3A00%3A00/_SUCCESS"),
    ],
)
def test_hours(pattern, key):
    assert landed(routed_for(pattern, key, partition={"grain": "hour"})) == [("d", "2026-03-14T05")]


@pytest.mark.parametrize(
    ("key", "reason"),
    [("2026-03-08/02/x", "the clocks skip it"), ("2026-03-09/24/x", "not on the calendar")],
)
def test_an_hour_that_does_not_exist_is_rejected(key, reason):
    hourly = {"grain": "hour", "timezone": "America/New_York"}
    assert reason in routed_for("{date}/{hour}/x", key, partition=hourly).rejected


def test_a_day_is_no_landing_of_an_hourly_dataset():
    assert "names no hour" in routed_for("{date}/x", "2026-03-14/x", partition={"grain": "hour"}).rejected


def test_match_picks_among_folders_and_placeholders():
    pattern, match = "region=*/dt={date}/{hour}/_SUCCESS", {"Region": ["eu", "a/b"], "hour": 5}
    assert landed(routed_for(pattern, "region=eu/dt=2026-03-14/05/_SUCCESS", match))
    assert landed(routed_for(pattern, "region=a%2Fb/dt=2026-03-14/5/_SUCCESS", match))
    assert "its Region is 'us'" in routed_for(pattern, "region=us/dt=2026-03-14/05/_SUCCESS", match).skipped
    assert "its hour is '06'" in routed_for(pattern, "region=eu/dt=2026-03-14/06/_SUCCESS", match).skipped


def test_a_misspelt_match_key_is_not_silently_skipped():
    routed = routed_for("region=*/{date}/x", "region=eu/2026-03-14/x", {"regoin": "eu"})
    assert "'regoin'" in routed.rejected


def test_an_unpartitioned_dataset_takes_the_day_of_the_event():
    assert landed(routed_for("dim/_SUCCESS", "dim/_SUCCESS", partition="none")) == [("d", "2026-03-15")]


def test_hadoop_schemes_mean_s3():
    router = router_for({"d": {"landed_when": {"path": "s3a://lake/{date}/x"}}})
    assert landed(route(router, "s3", s3_event("2026-03-14/x"))) == [("d", "2026-03-14")]


@pytest.mark.parametrize(
    ("claim", "is_marker"),
    [
        ({"path": "s3://b/*/{date}/_SUCCESS"}, True),
        ({"path": "s3://b/{date}/*.csv"}, False),
        ({"name": "t"}, False),
        ({"path": "s3://b/{date}/*.done"}, True),
    ],
)
def test_marker_files(claim, is_marker):
    assert LandedWhen(**claim).names_marker_file is is_marker


@pytest.mark.parametrize(
    "pattern", ["s3://lake/tN/dt={date}/_SUCCESS", "s3://lake/dt={date}/tN/*", "s3://lake/in/tN_{date}.csv"]
)
def test_a_path_is_tried_on_few_of_many_patterns(pattern):
    config = config_of({f"d{n}": {"landed_when": {"path": pattern.replace("N", str(n))}} for n in range(1000)})
    file = FileWritten(pattern.replace("N", "617").format(date="2026-03-14"))
    candidates = Claims(config.datasets.values()).candidates(file, by_own_name=False)
    assert [claim.dataset.name for claim in candidates] == ["d617"]


def test_many_stars_do_not_backtrack():
    assert PathPattern("s3://lake/{date}/" + "*-" * 12 + "x").match("s3://lake/2026-03-14/" + "-" * 2000) is None


PIECES = st.sampled_from([("a", "a"), ("b1", "b1"), ("-", "-"), ("=", "="), ("/c", "/c"), ("*x", "ab1x"), ("?", "q")])


@given(st.lists(PIECES, max_size=6), st.lists(PIECES, max_size=6), st.dates(date(1900, 1, 1), date(2999, 12, 31)))
def test_a_path_made_from_a_pattern_matches_it_and_holds_its_words(before, after, day):
    text, path = ("".join(piece[side] for piece in [*before, ("-{date}.", f"-{day}."), *after]) for side in (0, 1))
    pattern = PathPattern(f"s3://lake/k{text}")
    assert pattern.match(f"s3://lake/k{path}") == {"date": str(day)}
    assert set(pattern.words) <= set(words_of(f"s3://lake/k{path}"))
