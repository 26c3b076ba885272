"""From a dataset's recent partitions to a contract."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from itertools import islice
from typing import Any

from streamcheck.config.checks import DqdlCheck
from streamcheck.config.dataset import Dataset
from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.evaluation.history import EmptyRepository
from streamcheck.readers.definitions import Source
from streamcheck.recommend.columns import column_proposals
from streamcheck.recommend.edits import with_checksum
from streamcheck.recommend.foreign_keys import foreign_key_proposals
from streamcheck.recommend.keys import key_proposals
from streamcheck.recommend.profile import Profile, count_rows, draw_profile
from streamcheck.recommend.proposal import MOST_RULES, Kind, Proposal, most_protective, without_overlap
from streamcheck.store.recommendations import save_recommendation
from streamcheck.store.store import Store
from streamcheck.values.calendar import Partition
from streamcheck.values.errors import UsageError
from streamcheck.values.numbers import count_of
from streamcheck.values.time_limit import TimeLimit


class NothingToProfile(UsageError):
    """None of the partitions has a row."""


@dataclass(frozen=True)
class Recommendation:
    dataset: str
    first_partition: str
    last_partition: str
    partitions: int
    """How many of those had rows."""
    rows: int
    ruleset: str
    rules: int
    dropped: int
    """Rules that held, but for which there was no room."""
    references: dict[str, str]
    """What the ruleset's check needs under that key."""
    id: str | None = None
    """Its id in the store."""


def recommend_and_keep(
    evaluator: Evaluator, store: Store, dataset: Dataset, to: str | date, days: int
) -> Recommendation:
    found = recommend(evaluator, dataset, dataset.calendar.parse(to), days)
    first, last = found.first_partition, found.last_partition
    return replace(found, id=save_recommendation(store, dataset.name, first, last, found.ruleset, datetime.now(UTC)))


def recommend(evaluator: Evaluator, dataset: Dataset, last: Partition, days: int) -> Recommendation:
    """Profiles the `days` partitions up to `last`. Raises UsageError or MeasureError."""
    most = 2016 if dataset.calendar.splits_hours else 1000  # two weeks of 10 minutes
    if not dataset.has_rows:
        raise UsageError(f"the dataset '{dataset.name}' has no `table` or `files` to profile")
    if not 1 <= days <= most:
        raise UsageError(f"from 1 to {most} partitions can be profiled, not {days}")
    source, partitions = Source.of(dataset), window(dataset, last, days)
    aliases = (each for check in dataset.checks if isinstance(check, DqdlCheck) for each in check.references.items())
    tables = {alias: table for alias, table in aliases if table not in evaluator.config.datasets}
    with evaluator.session(dataset) as session:
        rows = count_rows(session, source, partitions)
        if not rows:
            where = f"from {partitions[0]} to {last}" if dataset.partition else "at all"
            raise NothingToProfile(f"the dataset '{dataset.name}' has no rows {where}")
        profile = draw_profile(session, source, rows, dataset.private)
        links = foreign_key_proposals(session.scope(source, max(rows)), profile, tables)
        keys = key_proposals(profile)
        proposals = [*islice(keys, 1), *links, *column_proposals(profile)]
    rows = profile.rows
    statuses = _try_on_all_rows(proposals, evaluator, dataset, list(rows), tables)
    # Each further key costs a search and a scan.
    while not any(each.kind is Kind.KEY and statuses[each] == {"pass"} for each in statuses):
        if not (key := next(keys, None)):
            break
        try:
            statuses |= _try_on_all_rows([key], evaluator, dataset, list(rows), tables)
        except Unavailable:
            raise
        except MeasureError:
            statuses[key] = {"error"}
    held = without_overlap(each for each in statuses if statuses[each] == {"pass"})
    kept = most_protective(held)
    references = {each.reference: tables[each.reference] for each in kept if each.reference}
    lines = [*_header(dataset, profile, references), *_body(kept, profile, dataset.allow_empty)]
    if dropped := len(held) - len(kept):
        lines.append(f"# {dropped} more held. These {MOST_RULES} protect most.")
    # An engine's error can quote a value, so it is not repeated here.
    lines += [f"# Left out, as it could not be run: {each.rule}" for each in statuses if "error" in statuses[each]]
    text, span = with_checksum("\n".join(lines) + "\n"), (min(rows).name, max(rows).name)
    return Recommendation(dataset.name, *span, len(rows), sum(rows.values()), text, len(kept) or 1, dropped, references)


def window(dataset: Dataset, last: Partition, days: int) -> list[Partition]:
    """The `days` partitions up to `last`. An unpartitioned table is the same on every date, so it has just one."""
    window, first = [last], dataset.first_partition
    while dataset.partition and len(window) < days and (first is None or window[-1] > first):
        window.append(dataset.calendar.previous(window[-1]))
    return window[::-1]


def _try_on_all_rows(
    proposals: Sequence[Proposal],
    evaluator: Evaluator,
    dataset: Dataset,
    partitions: Sequence[Partition],
    tables: Mapping[str, str],
) -> dict[Proposal, set[str]]:
    """The statuses that each rule gets, by the same path as any check. Nothing is stored."""
    checks = tuple(
        DqdlCheck(
            type="dqdl",
            name=str(number),
            rules=f"Rules = [{each.rule}]",
            references={each.reference: tables[each.reference]} if each.reference else {},
        )
        for number, each in enumerate(proposals)
    )
    changes: dict[str, Any] = {"checks": checks, "allow_empty": True, "sample_columns": (), "explain_by": ()}
    trial, statuses = dataset.model_copy(update=changes), {each: set[str]() for each in proposals}
    for run in evaluator.evaluate(
        trial, partitions, EmptyRepository(), clock=datetime.now(UTC), time_limit=TimeLimit()
    ):
        if run.unavailable:
            raise Unavailable(run.unavailable)
        if run.items and all(result.status == "error" for result in run.items):
            raise MeasureError(run.items[0].message)
        for result in run.items:
            statuses[proposals[int(result.name)]].add(result.status)
    return statuses


def _header(dataset: Dataset, profile: Profile, references: Mapping[str, str]) -> Iterator[str]:
    first, last, rows = min(profile.rows), max(profile.rows), sum(profile.rows.values())
    seen = f"{count_of(len(profile.rows), 'partition')}, {first if first == last else f'{first} to {last}'}"
    yield f"# Recommended for {dataset.name} from {seen if dataset.partition else 'the whole table'}."
    yield f"# Each rule held for every row ({rows:,}). Volumes, shares and drift are left to {{type: monitor}}."
    if profile.is_short:
        yield "# That is little to go on, so there are fewer rules. Recommend again from more partitions."
    if references:
        yield f"# The check needs references: {json.dumps(references, ensure_ascii=False)}"


def _body(kept: Sequence[Proposal], profile: Profile, may_be_empty: bool) -> Iterator[str]:
    """The key, and then the rules of each column in the table's order."""
    names = [column.name for column in profile.columns]
    shown = sorted(kept, key=lambda each: (each.kind != Kind.KEY, names.index(each.columns[0]), not each.refuses_null))
    yield "Rules = ["
    for each in shown:
        rule = f"(RowCount = 0) or ({each.rule})" if may_be_empty and each.refuses_null else each.rule
        yield f"    {rule}{',' * (each is not shown[-1])}  # {each.evidence}"
    if not shown:
        yield "    ColumnCount > 0  # the table exists; the rows give no evidence for more"
    yield "]"
