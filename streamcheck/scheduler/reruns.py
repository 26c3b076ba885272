"""Whether an acceptance outlives a rerun: it does while nothing else is wrong, and nothing is clearly worse."""

from typing import Any

from sqlalchemy import Connection

from streamcheck.config.dataset import NOT_EMPTY
from streamcheck.evaluation.privacy import HIDDEN
from streamcheck.store import acceptances, runs
from streamcheck.store.partitions import PartitionState
from streamcheck.values.messages import FAILING, MOST_FINDINGS, PASSING, Acceptance, Finding, ItemResult, Run
from streamcheck.values.numbers import exact

TOLERANCE = 0.1


def outliving(connection: Connection, run: Run, before: PartitionState | None) -> Acceptance | None:
    """The date's acceptance, if it holds for this run too."""
    if not (run.status in FAILING and before and before.accepted_run):
        return None
    accepted = runs.get(connection, before.accepted_run)
    if not (accepted and is_no_worse(run, accepted)):
        return None
    return acceptances.between(connection, run.dataset, run.partition, run.partition)[run.partition][accepted.run_id]


def is_inconclusive(run: Run) -> bool:
    """It does not say whether an accepted fault is still there, so the acceptance holds again for a later run."""
    return run.status == "error" or (run.status in PASSING and any(item.excused for item in run.checks))


def is_no_worse(run: Run, accepted: Run) -> bool:
    """In doubt it is worse, and pages."""
    if _broken_steps(run) - _broken_steps(accepted):
        return False
    faults = [item for item in run.checks if item.status in FAILING]
    if not faults:
        return run.status == accepted.status and (run.status == "missing" or run.message == accepted.message)
    before = {(item.name, item.item): item for item in accepted.checks}
    rows, rows_before = _rows(run), _rows(accepted)
    growth = rows / rows_before if rows and rows_before else 1
    return all((old := before.get((item.name, item.item))) and _item_is_no_worse(item, old, growth) for item in faults)


def _item_is_no_worse(new: ItemResult, old: ItemResult, growth: float) -> bool:
    if new.status == "error" or old.status == "error":
        return (new.status, new.message) == (old.status, old.message)
    if old.status not in ("fail", "warn"):
        return False
    if _has_moved(new, old, growth):
        return False
    if new.findings or old.findings:
        return _findings_are_no_worse(new, old, growth)
    # Where no number has moved, only the words can tell another fault. A cause, not always looked for, follows them.
    is_told_alike = new.message.partition("; ")[0] == old.message.partition("; ")[0]
    has_figures = new.value != old.value or old.reference is not None or old.failed_rows
    return bool(has_figures or is_told_alike) and _figure_is_no_worse(new, old, growth)


def _has_moved(new: ItemResult, old: ItemResult, growth: float) -> bool:
    """Whether the failure lies in another segment, beyond what a repair of the accepted one would leave there."""
    if not (new.cause and old.cause):
        return False
    segment, before = new.cause.segment.items(), old.cause.segment.items()
    if segment <= before or before <= segment:
        return False
    if old.findings:
        left = {each.name: each for each in new.findings or ()}
        size = min(_size(left[each.name], each, growth) if each.name in left else 0 for each in old.findings)
    else:
        size = _size(new, old, growth)
    return size * new.cause.share > 1 - old.cause.share + TOLERANCE


def _size(new: ItemResult | Finding, old: ItemResult | Finding, growth: float) -> float:
    """Of a failure, where the accepted one's is 1."""
    if new.failed_rows and old.failed_rows:
        return new.failed_rows / (old.failed_rows * growth)
    value, before = _number(new.value), _number(old.value)
    if value is None or before is None:
        return 1
    target = _nearest(before, [old.reference, *(old.expected_range or ())])
    target = _number(old.bound) if target is None else target
    return 1 if target is None or target == before else abs((value - target) / (before - target))


def _findings_are_no_worse(new: ItemResult, old: ItemResult, growth: float) -> bool:
    if not (new.findings and old.findings):
        return False
    if len(new.findings) == MOST_FINDINGS and (new.findings, new.value) != (old.findings, old.value):
        return False  # there may be more
    known = list(old.findings)
    for each in new.findings:  # hidden values share a name, so each of the known answers for only one
        same = next((one for one in known if one.name == each.name and _figure_is_no_worse(each, one, growth)), None)
        if same is None:
            return False
        known.remove(same)
    return True


def _figure_is_no_worse(new: ItemResult | Finding, old: ItemResult | Finding, growth: float) -> bool:
    if new.failed_rows and old.failed_rows:  # it is their share that counts, as rows may have come or gone
        return new.failed_rows <= old.failed_rows * growth * (1 + TOLERANCE)
    value, before = _number(new.value), _number(old.value)
    if value is None or before is None:
        return bool(new.value == old.value) and HIDDEN not in str(new.value)
    if (target := _nearest(before, [old.reference, *(old.expected_range or ())])) is not None:
        return _is_nearer(value, before, target) or _is_close(value, before, abs(before - target))
    return _is_nearer(value, before, _number(old.bound)) or _is_close(value, before)


def _is_nearer(value: float, before: float, target: float | None) -> bool:
    return target is not None and value != before and min(before, target) <= value <= max(before, target)


def _is_close(value: float, before: float, distance: float = float("inf")) -> bool:
    """A share that goes from 0.99 to 0.91 has moved far."""
    scale = min(abs(before), distance, 1 - before if 0 < before < 1 else distance)
    return abs(value - before) <= TOLERANCE * scale


def _nearest(value: float, targets: list[Any]) -> float | None:
    numbers = [number for each in targets if (number := _number(each)) is not None]
    return min(numbers, key=lambda each: abs(each - value), default=None)


def _number(value: Any) -> float | None:
    number = None if isinstance(value, bool) else exact(value)
    return float(number) if number is not None and -1e300 < number < 1e300 else None


def _rows(run: Run) -> float | None:
    return next((_number(item.value) for item in run.checks if item.name == NOT_EMPTY), None)


def _broken_steps(run: Run) -> set[tuple[str, str, str]]:
    return {(step.phase, step.name, step.message) for step in run.steps if step.status == "error"}
