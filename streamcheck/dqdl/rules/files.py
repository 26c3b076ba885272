"""Rules on the files at a path, or on those behind a `files` dataset."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from streamcheck.checks.item import Item
from streamcheck.dqdl.errors import NoValue, RuleError
from streamcheck.dqdl.rule_context import RuleContext, checked_regex, fixed_numbers, moments
from streamcheck.dqdl.rule_types import RuleType
from streamcheck.dqdl.statistic import ALL, RuleStatistic, breach, item_for, some_of
from streamcheck.dqdl.syntax import Condition
from streamcheck.metrics.base import Metric
from streamcheck.metrics.files import (
    FileChoice,
    FilesModified,
    FilesOfSize,
    FilesOnBothSides,
    FilesWithChecksum,
    FilesWithoutTwin,
    FileTally,
)
from streamcheck.readers.definitions import Source
from streamcheck.values.numbers import share

_FILTERS = ("recentFiles", "uriRegex")
_ALGORITHMS = {"MD5": "md5", "SHA-1": "sha1", "SHA-256": "sha256"}
_MOST_RECENT_FILES = 1_000_000


def _files(context: RuleContext) -> tuple[Source, list[FileChoice]]:
    """The rule's source, and the files at each of its paths."""
    paths = [context.check.template(path) for path in context.rule.parameters]
    if not paths:
        if not context.source.files:
            raise RuleError(f"the dataset has no `files`, so {context.rule.type} needs a path")
        paths = [context.source.files]
    order = context.rule.tags.get("filterOrder", ())
    if not set(order) <= set(_FILTERS):
        raise RuleError('filterOrder is a list of "recentFiles" and "uriRegex"')
    filters = tuple(
        checked_regex(context.tag(name))
        if name == "uriRegex"
        else context.count(name, default=1, most=_MOST_RECENT_FILES)
        for name in dict.fromkeys([*order, *_FILTERS])
        if name in context.rule.tags
    )
    choices = [FileChoice(path, filters) for path in paths]
    # A path that does not name the date shows only today's files, so its past can come from the store alone.
    has_past = context.source.has_past and any(choice.dated for choice in choices)
    return replace(context.source, has_past=has_past), choices


def _of_tally(name: str, metric: Metric, formula: Callable[[FileTally], Any]) -> RuleStatistic:
    return RuleStatistic(f"Dataset.*.{name}", (metric,), lambda value: formula(FileTally(*value)))


def _good_share(tally: FileTally) -> Any:
    if not tally.total:
        raise NoValue("no file matches")
    return share(tally.good, tally.total)


def _compliance(name: str, metric: Metric, complaint: str) -> RuleStatistic:
    def detail(value: tuple[Any, ...]) -> str:
        tally = FileTally(*value)
        bad = tally.total - tally.good
        examples = f": {', '.join(tally.some_bad)}{', ...' * (bad > len(tally.some_bad))}" if bad else ""
        return some_of(bad, tally.total, "files", complaint) + examples

    return replace(_of_tally(name, metric, _good_share), detail=detail)


def _item(context: RuleContext, compliance: RuleStatistic, condition: Condition | None, *more: RuleStatistic) -> Item:
    count = _of_tally("FileCount", compliance.metrics[0], lambda tally: tally.total)
    return item_for(context, compliance, condition or ALL, reported=[compliance, *more, count])


@RuleType("FileFreshness", "> (now() - 24 hours)", parameters=(0, 1), kinds=("date",), threshold=True)
def file_freshness(context: RuleContext) -> Item:
    (source, [choice]), condition = _files(context), context.condition
    metric = FilesModified(source, choice, condition.operator, moments(condition.operands), context.timezone("UTC"))
    compliance = _compliance("FileFreshness.Compliance", metric, breach("a time", condition))
    return _item(context, compliance, context.rule.threshold)


def _sizes(metric: Metric) -> list[RuleStatistic]:
    smallest = _of_tally("MinimumFileSize", metric, lambda tally: tally.smallest)
    return [smallest, _of_tally("MaximumFileSize", metric, lambda tally: tally.largest)]


def _all_sizes(context: RuleContext) -> list[RuleStatistic]:
    source, [choice] = _files(context)
    return _sizes(FilesOfSize(source, choice, ">=", (0,)))


@RuleType("FileSize", "> 2 MB", parameters=(0, 1), kinds=("size",), threshold=True, statistics=_all_sizes)
def file_size(context: RuleContext) -> Item:
    (source, [choice]), condition = _files(context), context.condition
    metric = FilesOfSize(source, choice, condition.operator, fixed_numbers(condition))
    compliance = _compliance("FileSize.Compliance", metric, breach("a size", condition))
    return _item(context, compliance, context.rule.threshold, *_sizes(metric))


def _unique_share(context: RuleContext) -> list[RuleStatistic]:
    (source, [choice]), by_name = _files(context), context.flag("matchFileName")
    metric = FilesWithoutTwin(source, choice, by_name)
    return [_compliance("FileUniquenessRatio", metric, f"share their {'name' if by_name else 'content'} with another")]


@RuleType("FileUniqueness", "= 1.0", parameters=(0, 1), kinds=("number",), statistics=_unique_share)
def file_uniqueness(context: RuleContext) -> Item:
    return _item(context, _unique_share(context)[0], context.condition)


@RuleType("FileMatch", '"data.csv" in ["<checksum>"]', parameters=(0, 2), kinds=("string",))
def file_match(context: RuleContext) -> Item:
    (source, choices), condition = _files(context), context.rule.condition
    algorithm = context.tag("hashAlgorithm", "SHA-256").upper()
    if algorithm not in _ALGORITHMS:
        raise RuleError(f"hashAlgorithm is one of {', '.join(_ALGORITHMS)}")
    if condition is None:
        pairs = FilesOnBothSides(source, (choices[0], choices[1]), context.flag("matchFileName"))
        return _item(context, _compliance("FileMatch.Compliance", pairs, "have no match at the other path"), None)
    if condition.operator.endswith("matches"):
        raise RuleError("FileMatch takes checksums after =, !=, in or not in")
    checksums = tuple(str(checksum).lower() for checksum in condition.operands)
    metric = FilesWithChecksum(source, choices[0], condition.operator, checksums, _ALGORITHMS[algorithm])
    return _item(context, _compliance("FileMatch.Compliance", metric, f"have the wrong {algorithm} checksum"), None)
