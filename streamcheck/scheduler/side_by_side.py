"""A command's work on many datasets at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from queue import SimpleQueue

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.engines.error_messages import format_traceback
from streamcheck.scheduler.errors import NoVerdict
from streamcheck.values.errors import StreamcheckError
from streamcheck.values.messages import Run
from streamcheck.values.time_limit import Interrupt

_WIDTH_WITHOUT_CONNECTION = 8


@dataclass
class Outcome:
    """What became of one dataset of a selection."""

    dataset: str
    runs: list[Run] = field(default_factory=list)
    left_out: bool = False
    """The dates stand for none of its partitions."""
    error: StreamcheckError | None = None
    """What the call for this dataset alone would have raised."""


Work = Callable[[Dataset, Outcome, Interrupt], None]
"""Adds a dataset's runs to its outcome, and stops once the interrupt has fired."""


def side_by_side(config: Config, datasets: Sequence[Dataset], work: Work, *, in_order: bool) -> list[Outcome]:
    """`in_order` starts a dataset once its `upstream` and `depends_on` are done, however they ended."""
    outcomes = {dataset.name: Outcome(dataset.name) for dataset in datasets}
    left, runs_before = list(outcomes.values()), 0
    # With wait_for_downstream, a dataset and those after it have to take turns, a date at a time.
    takes_turns = in_order and any(dataset.wait_for_downstream for dataset in datasets)
    while left:
        _one_round(config, {each.dataset: each for each in left}, work, in_order)
        runs = sum(len(each.runs) for each in outcomes.values())
        left = [each for each in left if takes_turns and runs > runs_before and isinstance(each.error, NoVerdict)]
        runs_before = runs
    return list(outcomes.values())


def _one_round(config: Config, outcomes: dict[str, Outcome], work: Work, in_order: bool) -> None:
    # Datasets that are not selected stay in the graph, as the order also runs through them.
    graph = TopologicalSorter(
        {name: each.upstream + each.depends_on for name, each in config.datasets.items()}
        if in_order
        else dict.fromkeys(outcomes, ())
    )
    graph.prepare()
    interrupt = Interrupt()
    done: SimpleQueue[Future[str]] = SimpleQueue()
    pools: dict[str | None, ThreadPoolExecutor] = {}  # so that a database that hangs holds up no other

    def attempt(dataset: Dataset) -> str:
        outcome = outcomes[dataset.name]
        outcome.error = None
        try:
            work(dataset, outcome, interrupt)
        except StreamcheckError as error:
            outcome.error = error
        except BrokenPipeError:
            raise  # nobody reads the results any more
        except Exception as error:  # noqa: BLE001 - one dataset stops no other
            outcome.error = StreamcheckError(format_traceback(error))
        return dataset.name

    try:
        while graph.is_active():
            ready = graph.get_ready()
            for dataset in (config.datasets[name] for name in ready if name in outcomes):
                if dataset.connection not in pools:
                    pools[dataset.connection] = ThreadPoolExecutor(_width(config, dataset), "streamcheck-dataset")
                pools[dataset.connection].submit(attempt, dataset).add_done_callback(done.put)
            if passed_over := [name for name in ready if name not in outcomes]:
                graph.done(*passed_over)
            else:
                graph.done(done.get().result())
    finally:
        interrupt.fire()  # after Ctrl-C, this ends the statements and jobs that are under way
        for pool in pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        for pool in pools.values():
            pool.shutdown()


def _width(config: Config, dataset: Dataset) -> int:
    """Twice the connections keeps them busy while other datasets are judged."""
    settings = config.connections.get(dataset.connection or "")
    return 2 * settings.max_connections if settings else _WIDTH_WITHOUT_CONNECTION
