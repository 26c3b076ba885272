"""What a seed stands for: the loads, the garbage and the faults. Only their exact timing is left to the machine."""

import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

SESSION_SECONDS = 6
TIMEOUT_SECONDS = 20
"""Of a statement in the warehouse. It has to outlast a pause of its worker."""
SERVER_FAULTS = [
    *(f"{kind} {server}" for kind in ("stop", "silence") for server in ("kafka", "warehouse", "store")),
    *("freeze warehouse", "freeze store", "depose kafka"),
]
WORKER_FAULTS = ["kill worker", "pause worker", "add worker", "remove worker"]
WEBHOOK_FAULT = "refuse webhook"
PLAIN = [f"plain{number}" for number in range(30)]
DEPENDS_ON = {"plain1": "plain0", "plain2": "plain0", "plain3": "plain1", "plain4": "plain3"}
"""A date's first load is bad if that of its parent was."""
PUBLISHING = [f"publishing{number}" for number in range(4)]
"""These have steps, which copy a date's rows to two tables if it passes."""
MONITORED = "monitored"
"""Its bad loads also lack their notes. It has no repairs, so what its monitor should say is known."""
IN_PARTS = "in_parts"
UNDATED = "undated"
"""Its landings name no date, and its partitions are weeks."""
WATCHED = "watched"
"""A Delta table, whose commits nobody announces."""
SPLIT = "split"
"""A quarantine step splits its rows, whether they pass or not."""
QUARTER_HOURLY = "quarter_hourly"
FEATURED = [MONITORED, IN_PARTS, UNDATED, WATCHED, SPLIT, QUARTER_HOURLY]
LOOKED_AT = (UNDATED, WATCHED)
DATASETS = PLAIN + PUBLISHING + FEATURED
FIRST_DATE = datetime.fromisocalendar(datetime.now(UTC).year - 6, 2, 1)
"""A Monday within the longest `lookback`, and so long ago that every week of a long run has ended."""
WEEK_BEFORE = f"{FIRST_DATE - timedelta(weeks=1):%Y-%m-%d}"

_REPAIRS, _GARBAGE, _BAD_DATA, _WITH_STEPS = 0.3, 0.03, 0.2, 0.05


class Load(NamedTuple):
    """One version of a date's rows. Each row's amount is `amount`, so a result shows which version was checked."""

    number: int
    dataset: str
    date: str
    good: bool
    is_repair: bool = False
    more_rows: int = 0
    """A look sees only a repair that changes the count."""

    @property
    def amount(self) -> int:
        return self.number if self.good else -self.number

    @property
    def rows(self) -> int:
        start = datetime.fromisoformat(self.date)
        return 40 if self.dataset == MONITORED else 1 + (start.day + start.minute // 15) % 5 + self.more_rows

    @property
    def is_written_late(self) -> bool:
        """The others are there from the start, so that landings can go on while the warehouse is down."""
        return self.is_repair or self.dataset in LOOKED_AT


class Part(NamedTuple):
    """The landing of one of a date's two parts. Its loads announce the other."""

    date: str


class Garbage(NamedTuple):
    value: bytes | None


Event = Load | Part | Garbage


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

    events: list[Event]
    faults: list[Fault]

    @property
    def seconds(self) -> float:
        return max(fault.at + fault.seconds for fault in self.faults) + 1


def plan(seed: int, *, short: bool = False) -> list[Round]:
    chance = random.Random(seed)
    if short:
        kinds = [
            ["stop store", "silence warehouse", "depose kafka", "pause worker"],
            ["stop kafka", "stop warehouse", "freeze store", "add worker", WEBHOOK_FAULT],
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
        for names in chance.sample(kinds, 3):
            names.append(WEBHOOK_FAULT)
        chance.shuffle(kinds)
    events = _events(chance, 1000 if short else 10_000)
    size = -(-len(events) // len(kinds))
    return [
        Round(events[number * size : (number + 1) * size], _faults(chance, names, *((3, 5) if short else (5, 12))))
        for number, names in enumerate(kinds)
    ]


def _faults(chance: random.Random, names: list[str], latest_start: float, longest_outage: float) -> list[Fault]:
    faults = []
    for kind, target in map(str.split, names):
        at = chance.uniform(1, latest_start)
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


def _events(chance: random.Random, landings: int) -> list[Event]:
    events: list[Event] = []
    loads: list[Load] = []
    versions: dict[tuple[str, str], list[Load]] = defaultdict(list)
    dates: Counter[str] = Counter()
    for number in range(1, landings + 1):
        good = chance.random() > _BAD_DATA
        # Half follow so closely that the date's first run is likely to be waiting or under way.
        earlier = chance.choice(loads[-chance.choice([50, len(loads)]) :]) if loads else None
        if earlier and earlier.dataset != MONITORED and chance.random() < _REPAIRS:
            dataset, date = earlier.dataset, earlier.date
            load = Load(number, dataset, date, good, True, len(versions[dataset, date]) * (dataset == UNDATED))
        else:
            dataset = chance.choice(PUBLISHING if chance.random() < _WITH_STEPS else PLAIN + FEATURED)
            date = _date(dataset, dates[dataset])
            if dataset == MONITORED:  # a monitor takes what happens often for usual
                good = dates[dataset] % 20 != 3
            dates[dataset] += 1
            parents = versions.get((DEPENDS_ON.get(dataset, ""), date), [])
            load = Load(number, dataset, date, good and all(each.good for each in parents[:1]))
            if dataset == IN_PARTS:  # long enough before for a run to start too early
                events.insert(max(0, len(events) - chance.randrange(100)), Part(date))
        loads.append(load)
        versions[dataset, date].append(load)
        events.append(load)
        if chance.random() < _GARBAGE:
            events.append(_garbage(chance))
    return events


def _date(dataset: str, number: int) -> str:
    if dataset == QUARTER_HOURLY:  # they cross midnight
        return f"{FIRST_DATE + timedelta(minutes=15 * (number - 8)):%Y-%m-%dT%H:%M}"
    return f"{FIRST_DATE + timedelta(days=number * (7 if dataset == UNDATED else 1)):%Y-%m-%d}"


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
