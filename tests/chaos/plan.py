"""What a seed stands for: the loads, the garbage and the faults. Only their exact timing is left to the machine."""

import json
import random
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

SESSION_SECONDS = 6
TIMEOUT_SECONDS = 20
"""Of a statement in the warehouse. It has to outlast a pause of its worker."""
SERVER_FAULTS = [
    *(f"{kind} {server}" for kind in ("stop", "silence") for server in ("kafka", "warehouse", "store")),
    *("freeze warehouse", "freeze store", "depose kafka"),
]
WORKER_FAULTS = ["kill worker", "pause worker", "add worker", "remove worker"]
PLAIN = [f"plain{number}" for number in range(36)]
PUBLISHING = [f"publishing{number}" for number in range(4)]
"""These have steps, which copy a date's rows to two tables if it passes."""
DATASETS = PLAIN + PUBLISHING

_REPAIRS, _GARBAGE, _BAD_DATA, _WITH_STEPS = 0.3, 0.03, 0.2, 0.05


class Load(NamedTuple):
    """One version of a date's rows. Each row's amount is `amount`, so a result shows which version was checked."""

    number: int
    dataset: str
    date: str
    good: bool
    is_repair: bool = False

    @property
    def amount(self) -> int:
        return self.number if self.good else -self.number

    @property
    def rows(self) -> int:
        return 1 + date.fromisoformat(self.date).day % 5


class Garbage(NamedTuple):
    value: bytes | None


class Fault(NamedTuple):
    kind: str
    target: str
    at: float = 0
    seconds: float = 0
    hard: bool = False
    """A server crashes, and does not shut down; or new connections to it are silent too."""

    @property
    def name(self) -> str:
        return f"{self.kind} {self.target}"


@dataclass(frozen=True)
class Round:
    """Its events are sent while its faults overlap. Then everything has to recover."""

    events: list[Load | Garbage]
    faults: list[Fault]

    @property
    def seconds(self) -> float:
        return max(fault.at + fault.seconds for fault in self.faults) + 2


def plan(seed: int, *, short: bool = False) -> list[Round]:
    chance = random.Random(seed)
    if short:
        kinds = [
            ["stop store", "silence warehouse", "depose kafka", "pause worker"],
            ["stop kafka", "stop warehouse", "freeze store", "add worker"],
            ["silence kafka", "silence store", "freeze warehouse", "remove worker"],
        ]
    else:
        kinds = [["kill worker", "pause worker", "add worker"], ["pause worker", "remove worker", "kill worker"]]
        kinds += [[name, chance.choice(WORKER_FAULTS[1:])] for name in SERVER_FAULTS]
        one_each = [
            chance.choice([name for name in SERVER_FAULTS if name.endswith(server)])
            for server in ("kafka", "warehouse", "store")
        ]
        kinds.append(chance.sample(one_each, 2))
        chance.shuffle(kinds)
    events = _events(chance, 1000 if short else 10_000)
    size = -(-len(events) // len(kinds))
    return [
        Round(events[number * size : (number + 1) * size], _faults(chance, names, 5 if short else 12))
        for number, names in enumerate(kinds)
    ]


def _faults(chance: random.Random, names: list[str], longest_outage: float) -> list[Fault]:
    faults = []
    for kind, target in map(str.split, names):
        at = chance.uniform(1, 5)
        if kind == "pause":
            seconds = SESSION_SECONDS + chance.uniform(2, 6)
        elif kind in ("freeze", "depose"):  # past a statement's timeout, or an election
            seconds = (TIMEOUT_SECONDS if kind == "freeze" else 10) + chance.uniform(4, longest_outage)
        else:
            seconds = chance.uniform(2, 8) if target == "worker" else chance.uniform(4, longest_outage)
        faults.append(Fault(kind, target, at, seconds, hard=kind in ("stop", "silence") and chance.random() < 0.5))
        if kind == "stop":  # by now the worker holds what it could not pass on, which is when a death costs most
            faults.append(Fault("kill", "worker", at + seconds - 0.5, chance.uniform(0, 2)))
    return sorted(faults, key=lambda fault: fault.at)


def _events(chance: random.Random, landings: int) -> list[Load | Garbage]:
    events: list[Load | Garbage] = []
    loads: list[Load] = []
    next_date = dict.fromkeys(DATASETS, date(2020, 1, 1))
    for number in range(1, landings + 1):
        good = chance.random() > _BAD_DATA
        if loads and chance.random() < _REPAIRS:
            # Half follow so closely that the date's first run is likely to be waiting or under way.
            earlier = chance.choice(loads[-chance.choice([50, len(loads)]) :])
            loads.append(Load(number, earlier.dataset, earlier.date, good, is_repair=True))
        else:
            dataset = chance.choice(PUBLISHING if chance.random() < _WITH_STEPS else PLAIN)
            loads.append(Load(number, dataset, next_date[dataset].isoformat(), good))
            next_date[dataset] += timedelta(days=1)
        events.append(loads[-1])
        if chance.random() < _GARBAGE:
            events.append(_garbage(chance))
    return events


def _garbage(chance: random.Random) -> Garbage:
    values = [
        None,
        b"",
        b"\xff" + chance.randbytes(chance.randrange(200)),
        b'{"dataset": "plain1", "partition": "2020-01',
        b"[" * 5000,
        b"x" * 200_000,
        json.dumps({"dataset": "nobodys", "partition": "2020-01-01"}).encode(),
        json.dumps({"dataset": "plain1", "partition": "2020-02-30"}).encode(),
        json.dumps({"dataset": "plain1\0", "partition": ["2020-01-01"]}).encode(),
    ]
    return Garbage(chance.choice(values))
