"""What one rule is compiled with."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from streamcheck.checks.item import CheckContext, Evidence, Item, Verdict
from streamcheck.config.checks import DqdlCheck
from streamcheck.config.steps import LoadStep
from streamcheck.dqdl.conditions import bounds, history_needed
from streamcheck.dqdl.errors import RuleError, UnknownAlias
from streamcheck.dqdl.syntax import Condition, Rule
from streamcheck.engines.catalogue import may_be_same_table
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.base import Metric
from streamcheck.metrics.custom_sql import SparkCondition, is_shifted
from streamcheck.metrics.dates import Day, Moment
from streamcheck.metrics.predicates import Predicate
from streamcheck.metrics.regex_syntax import read_regex
from streamcheck.metrics.text import Keyword
from streamcheck.readers.definitions import FILES, Source
from streamcheck.values.errors import did_you_mean
from streamcheck.values.numbers import Exact

_LARGEST = 10**308
_DATA_FILE = re.compile(r"/|\.(parquet|csv|tsv|jsonl?|ndjson)(\.gz|\.zst)?$", re.IGNORECASE)


@dataclass(frozen=True)
class RuleContext:
    """One rule, in its check. The methods raise RuleError for a rule that makes no sense."""

    check: CheckContext
    spec: DqdlCheck
    rule: Rule

    @cached_property
    def source(self) -> Source:
        return self.check.rows(self.spec.table, self.spec.partition_clause)

    @property
    def column(self) -> str:
        return self.rule.parameters[0]

    @property
    def condition(self) -> Condition:
        assert self.rule.condition, "the parser requires a condition for this rule type"
        return self.rule.condition

    @cached_property
    def where(self) -> Predicate | None:
        if not self.rule.where:
            return None
        condition = self.check.template(self.rule.where)
        return SparkCondition(condition, is_shifted(condition, self.check.dialect))

    @property
    def is_loaded_from_csv(self) -> bool:
        """Whether the run fills the rule's table from CSV files."""
        dataset = self.check.dataset
        table = self.spec.table or dataset.table or ""
        loads = (step for step in dataset.before if isinstance(step, LoadStep) and not self._is_table(step.load))
        formats = {step.format for step in loads if may_be_same_table(step.into, table, self.check.dialect)}
        if None in formats:
            raise RuleError("NULL is EMPTY only if it comes from CSV, so give the load a `file_options.format`")
        return "csv" in formats

    def _is_table(self, loaded: str) -> bool:
        return loaded in self.check.config.datasets and self.check.config.datasets[loaded].has_commits

    def name(self, metric: str) -> str:
        """Glue's name for a metric of the rule's columns."""
        columns = self.rule.parameters
        return f"{'Multicolumn' if len(columns) > 1 else 'Column'}.{','.join(columns)}.{metric}"

    def item(self, metrics: Iterable[Metric], judge: Callable[[Evidence], Verdict], expected: str, **more: Any) -> Item:
        return self.check.item(self.rule.text, metrics, judge, expected, labels=self.rule.labels, **more)

    def reference(self, alias: str) -> Source:
        """The rows that an alias stands for. An alias is a key of `references`, or a dataset's name."""
        datasets = self.check.config.datasets
        if alias not in self.spec.references and alias not in datasets:
            hint = did_you_mean(alias, [*self.spec.references, *datasets]) or "; give it under the check's `references`"
            raise UnknownAlias(f"there is no reference or dataset '{alias}'{hint}")
        target = self.spec.references.get(alias, alias)
        if target not in datasets:
            source = self.check.table(target)
            is_file = _DATA_FILE.search(target)
            return replace(source, connection=FILES, table=None, files=source.table) if is_file else source
        source = Source.of(datasets[target])
        if source.has_past and source.grain != self.source.grain:
            raise RuleError(f"'{target}' is partitioned by {source.grain}, so it shares no dates with this dataset")
        if source.has_past and source.week_starts != self.source.week_starts:
            raise RuleError(f"the weeks of '{target}' start on another day, so it shares none with this dataset")
        return source.whole() if self.spec.scope == "table" else source

    def split_alias(self, name: str) -> tuple[str | None, str]:
        """`alias.column` as its two parts, either of which may have dots of its own. None if no alias is known."""
        references, datasets = self.spec.references, self.check.config.datasets
        for dot in reversed(list(re.finditer(r"\.", name))):
            if (alias := name[: dot.start()]) in references or alias in datasets or alias.lower() == "primary":
                return alias, name[dot.end() :]
        return None, name

    def tag(self, name: str, default: str = "") -> str:
        value = self.rule.tags.get(name, default)
        if not isinstance(value, str):
            raise RuleError(f"{name} takes one value, not a list")
        return value

    def flag(self, name: str) -> bool:
        if (value := self.tag(name, "false").lower()) not in ("true", "false"):
            raise RuleError(f'{name} is "true" or "false"')
        return value == "true"

    def count(self, name: str, *, default: int, most: int) -> int:
        value = self.tag(name, str(default))
        if not (value.isdecimal() and len(value) < 10 and 0 < int(value) <= most):
            raise RuleError(f"{name} takes a whole number from 1 to {most:,}")
        return int(value)

    def timezone(self, default: str) -> str:
        try:
            return ZoneInfo(self.tag("timeZone", default)).key
        except (KeyError, ValueError, OSError):
            raise RuleError(f"unknown time zone '{self.tag('timeZone')}'; use a name such as Europe/Paris") from None


def fixed_numbers(condition: Condition) -> tuple[Exact, ...]:
    """The operands of a condition that each row or file has to meet."""
    if history_needed(condition):
        raise RuleError("last() cannot be compared with single values; it can follow `with threshold`")
    numbers = tuple(bounds(condition))
    if any(not -_LARGEST < number < _LARGEST for number in numbers):
        raise RuleError("the condition works out to a number too large for any column")
    return numbers


def moments(operands: Sequence[Any]) -> tuple[Moment, ...]:
    """The operands of a condition on dates or times."""
    for operand in operands:
        if isinstance(operand, Keyword):
            raise RuleError("NULL cannot be used in this condition")
        if isinstance(operand, Day):
            try:
                date.fromisoformat(operand.text)
            except ValueError:
                raise RuleError(f"{operand.text} is not on the calendar") from None
    return tuple(operands)


def checked_regex(pattern: str) -> str:
    try:
        read_regex(pattern)
    except MeasureError as error:
        raise RuleError(str(error)) from None
    return pattern
