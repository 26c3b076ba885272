import json
import time
from collections import Counter
from pathlib import Path

import click

from tests.chaos.checker import check
from tests.chaos.plan import Garbage, Load, plan
from tests.chaos.running import run

_CASES_SHOWN = 5


@click.command()
@click.option("--seed", type=int, required=True)
@click.option("--short", is_flag=True, help="1,000 landings in three rounds, as in CI.")
@click.option("--logs", type=click.Path(path_type=Path), help="A folder to keep every worker's and server's log in.")
def main(seed: int, short: bool, logs: Path | None) -> None:
    """Send landings through three workers while they and their servers fail. Exits with 1 if a rule was broken."""
    began, rounds = time.monotonic(), plan(seed, short=short)
    evidence = run(rounds, seed, logs=logs)
    events = [event for each in rounds for event in each.events]
    loads = [event for event in events if isinstance(event, Load)]
    faults = Counter(fault.name for each in rounds for fault in each.faults)
    figures = {
        "landings": len(loads),
        "of them repairs": sum(load.is_repair for load in loads),
        "garbage": sum(isinstance(event, Garbage) for event in events),
        "roll-call landings": len(evidence.sent) - len(events),
        "faults": ", ".join(f"{count} {kind}" for kind, count in sorted(faults.items())),
        "runs": len(evidence.stored_runs),
        "of them errors": sum(json.loads(body)["status"] == "error" for body in evidence.stored_runs),
        "repeated results": len(evidence.results) - len(set(evidence.results)),
        "repeated dead letters": len(evidence.dead_letters) - len(set(evidence.dead_letters)),
        "incidents": len(evidence.incidents),
        "of them closed": sum(each.is_closed for each in evidence.incidents.values()),
        "runs with caused_by": sum("caused_by" in json.loads(body) for body in evidence.stored_runs),
        "notifications": len(evidence.notifications),
        "rows published": sum(map(len, evidence.published.values())),
        "longest recovery": f"{max(call.seconds for call in evidence.roll_calls):.0f} s",
        "time": f"{time.monotonic() - began:.0f} s",
    }
    for name, figure in figures.items():
        print(f"{name:>22}  {figure}")
    broken = check(evidence)
    for rule, cases in broken.items():
        print(f"BROKEN, {len(cases)} times: {rule}", *cases[:_CASES_SHOWN], sep="\n  ")
    if broken:
        raise SystemExit(1)
    print("every rule held")


main()
