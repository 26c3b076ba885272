"""A run's page."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from streamcheck.config.model import Config
from streamcheck.store import metrics, views
from streamcheck.store.metrics import NewNormal
from streamcheck.store.views import DateStatus, RunEntry
from streamcheck.values.messages import Run
from streamcheck.web.query import NotFound, PageQuery

_MOST_RUNS = 20


@dataclass(frozen=True)
class RunView:
    run: Run
    date: DateStatus
    """Where the run's date stands now, which a later run may have changed."""
    runs_of_date: list[RunEntry]
    new_normal: NewNormal | None


def run_view(connection: Connection, config: Config, now: datetime, query: PageQuery) -> RunView:
    run = views.runs_by_id(connection, [query.name]).get(query.name) if query.name.isprintable() else None
    if run is None:
        raise NotFound("there is no such run; it may be older than the store's retention")
    [date] = views.dates_between(connection, [run.dataset], run.partition, run.partition)
    new_normal = metrics.new_normals_of(connection, run.dataset).get(run.partition)
    return RunView(run, date, views.runs_of_date(connection, run.dataset, run.partition, _MOST_RUNS), new_normal)
