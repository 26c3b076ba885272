"""Everything that the run path works with."""

from dataclasses import dataclass
from functools import cached_property

from streamcheck.config.model import Config
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.scheduler.clock import Clock
from streamcheck.scheduler.dependencies import Dependencies
from streamcheck.scheduler.leases import LeaseOwner
from streamcheck.store.store import Store


@dataclass(frozen=True, eq=False)
class RunContext:
    config: Config
    evaluator: Evaluator
    store: Store
    lease_owner: LeaseOwner
    clock: Clock

    @cached_property
    def dependencies(self) -> Dependencies:
        return Dependencies(self.config)
