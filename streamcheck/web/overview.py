"""The front page: a grid of datasets by date."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.store import views
from streamcheck.store.views import DateStatus
from streamcheck.values.calendar import Calendar
from streamcheck.web.query import Page, PageQuery, Window
from streamcheck.web.summaries import MARKS, Problems, Work, bad_dates, mark_of, problems_among, work_of

DAYS = 28
DATASETS_PER_PAGE = 50

_DAY = slice(len("2026-03-14"))


@dataclass(frozen=True)
class Cell:
    """A day of a dataset. Of an hourly one, it shows the worst hour."""

    partition: str
    status: str
    run_id: str


@dataclass(frozen=True)
class Row:
    dataset: str
    owner: str | None
    newest: DateStatus | None
    cells: list[Cell | None]


@dataclass(frozen=True)
class Overview:
    owners: list[str]
    newest_statuses: dict[str, int]
    """How many datasets have each status in their newest partition."""
    datasets_with_problems: int
    problems: Problems
    work: Work
    window: Window
    rows: Page[Row]


def overview(connection: Connection, config: Config, now: datetime, query: PageQuery) -> Overview:
    chosen = {name: dataset for name, dataset in config.datasets.items() if _matches(dataset, query)}
    newest = {name: date for name, date in views.newest_dates(connection).items() if name in chosen}
    bad = [date for date in bad_dates(connection, newest.values(), now) if date.dataset in chosen]
    troubled = {date.dataset for date in bad}
    marks = {name: mark_of(newest.get(name)) for name in chosen}
    counts = Counter(marks.values())

    days = Calendar()
    last_day = max((date.partition[_DAY] for date in newest.values()), default=now.date())
    window = query.window(days, days.parse(last_day), DAYS)
    order = sorted(chosen, key=lambda name: (name not in troubled, MARKS.index(marks[name]), name))
    page = query.page_of(order, DATASETS_PER_PAGE)
    cells = _cells(connection, page.entries, window)
    rows = [
        Row(name, chosen[name].owner, newest.get(name), [cells.get((name, day)) for day in window.dates])
        for name in page.entries
    ]
    return Overview(
        owners=sorted({dataset.owner for dataset in config.datasets.values() if dataset.owner}),
        newest_statuses={mark: counts[mark] for mark in MARKS if counts[mark]},
        datasets_with_problems=len(troubled),
        problems=problems_among(connection, bad),
        work=work_of(connection, chosen, now),
        window=window,
        rows=Page(rows, page.number, page.pages, page.total),
    )


def _matches(dataset: Dataset, query: PageQuery) -> bool:
    return query.owner in ("", dataset.owner) and query.search.casefold() in dataset.name.casefold()


def _cells(connection: Connection, names: Sequence[str], window: Window) -> dict[tuple[str, str], Cell]:
    """By dataset and day."""
    # "U" sorts after the "T" of a time, so this takes in every partition of the last day.
    dates = views.dates_between(connection, names, window.dates[0], f"{window.dates[-1]}U")
    dates.sort(key=lambda date: (-MARKS.index(mark_of(date)), date.partition))
    # The worst of a day's hours comes last, and stays.
    return {(date.dataset, date.partition[_DAY]): Cell(date.partition, mark_of(date), date.run_id) for date in dates}
