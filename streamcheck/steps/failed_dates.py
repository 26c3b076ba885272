"""A staging table keeps every date's rows. This hides those of failed dates from the steps that publish."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from sqlglot import TokenType, tokenize

from streamcheck.config.steps import LoadStep
from streamcheck.engines.catalogue import name_parts, table_sql
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.steps.errors import StepError
from streamcheck.steps.session import StepSession
from streamcheck.steps.slices import outside
from streamcheck.steps.targets import Slicer


@dataclass(frozen=True)
class Withheld:
    table: StoredTable
    condition: str
    """Holds for the rows that may be published."""
    date_column: str
    dates: Sequence[str]

    @property
    def remark(self) -> str:
        dates = ", ".join(self.dates[-5:]) + (" and earlier ones" if self.dates[5:] else "")
        return f"; the rows in {self.table.label} of dates that have not passed were left out: {dates}"


def withheld(session: StepSession, conn: WriteConnection) -> dict[tuple[str, str], Withheld]:
    """By identity, the dataset's table and those that `before` filled, if they hold dates that did not pass."""
    context, dataset = session.context, session.context.dataset
    failed = sorted(context.failed_dates()) if session.phase == "on_pass" else []
    if not failed:
        return {}
    slices = {each.table.label: each.part for each in session.written_on(conn) if each.step in dataset.before}
    own = context.render(dataset.table or "")
    if dataset.connection == conn.database.name and name_parts(own, conn.dialect):
        slices[own] = Slicer(context, conn).slice_of(conn.existing(own))
    found = {}
    for name, part in slices.items():
        if part.spec:
            table, calendar = conn.existing(name), part.spec.source.calendar
            dates = part.dates(conn, table)
            partitions = sorted(set(map(calendar.parse, failed)))
            grouping = dates.grouping(partitions)
            rows = f"{grouping.condition} AND {part.where_sql(conn, table)}"
            if held := conn.rows(f"SELECT DISTINCT {grouping.index} FROM {table.sql} WHERE {rows} ORDER BY 1"):
                names = [partitions[int(index)].name for (index,) in held]
                found[conn.identity(name)] = Withheld(table, outside(rows), dates.column.name, names)
    return found


def without(conn: WriteConnection, sql: str, hidden: Withheld) -> str:
    """The query, reading only the rows that may be published wherever it names the table."""
    schema, name = conn.identity(hidden.table.label)
    tokens, shadowed = tokenize(sql, read=conn.dialect.sqlglot), False
    words = ["" if token.token_type == TokenType.STRING else token.text.casefold() for token in tokens]
    for (view,) in conn.ask(conn.dialect.views_on, hidden.table):
        if view.casefold() in words and hidden.date_column.casefold() not in words:
            raise StepError(f"the view {view} may show rows of dates that have not passed: read {name} itself")
    for at in reversed([at for at, word in enumerate(words) if word == name.casefold()]):
        first = at
        while first >= 2 and words[first - 1] == ".":
            first -= 2
        if first == at or words[at - 2] == schema.casefold():
            sql, shadowed = sql[: tokens[first].start] + sql[tokens[at].start :], True
    if not shadowed:
        return sql
    rows = f"SELECT * FROM {table_sql([schema, name], conn.dialect)} WHERE {hidden.condition}"
    return f"WITH {conn.dialect.quote(name)} AS NOT MATERIALIZED ({rows}) SELECT * FROM (\n{sql}\n) AS published"


def refuse_unfiltered(session: StepSession, conn: WriteConnection, sql: str) -> None:
    """Refuses a query that reads every date of a staging table which its author may take for one day's file."""
    tokens = pairwise(tokenize(sql, read=conn.dialect.sqlglot))
    words = {token.text.casefold() for before, token in tokens if before.token_type != TokenType.ALIAS}
    for load in session.written_on(conn):
        table, stamped = load.table, load.stamped
        if not isinstance(load.step, LoadStep) or load.step.mode or load.step.partition_column:
            continue
        is_read = table.parts[-1].casefold() in words
        if not (table.ours and stamped and is_read) or stamped[0].name.casefold() in words:
            continue
        part = replace(load.part, where=None)
        if conn.has_any(f"{table.sql} WHERE {outside(part.condition(conn, table))}"):
            raise StepError(
                f"the query would read every date in {table.label}: filter it with {{{{ partition_filter }}}}, or give "
                "the load `mode: replace_table` to keep one date there, or `mode: replace_partition` if all are meant"
            )
