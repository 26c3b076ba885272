"""The merge step."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from streamcheck.config.steps import LoadStep, MergeStep
from streamcheck.engines.catalogue import TEMPORAL, Column
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.readers.files.sql import same_column
from streamcheck.steps.errors import StepError
from streamcheck.steps.failed_dates import withheld
from streamcheck.steps.fitting import Fit, create_for, fit_into
from streamcheck.steps.replacing import StepOutput, overwrites_newer
from streamcheck.steps.rows import TableRows
from streamcheck.steps.session import StepSession
from streamcheck.steps.slices import Slice, outside
from streamcheck.steps.targets import Slicer
from streamcheck.values.errors import did_you_mean
from streamcheck.values.numbers import count_of


def merge(step: MergeStep, session: StepSession) -> StepOutput:
    source_name, target_name = session.context.render(step.merge), session.context.render(step.into)
    conn = session.conn(step.connection or session.connection_of(source_name))
    with session.transaction(conn, step, session.time_limits(step)):
        target = conn.look_up(target_name, to_write=True)
        source = session.table(conn, source_name)
        if source_name not in session.temporaries and conn.identity(source_name) == conn.identity(target_name):
            raise StepError(f"{source_name} cannot be merged into itself")
        # A temporary table holds only what this run put there.
        taken = (
            Slice() if source_name in session.temporaries else Slicer.of(session.context, conn, step).slice_of(source)
        )
        chosen = _chosen(conn, source, step)
        _refuse_leaving_loaded_rows(session, conn, step, source, taken)
        source_rows = f"{source.sql} WHERE {taken.condition(conn, source)}"
        skipped = set(_columns_to_skip(session, conn, chosen, source_rows, target, step) if target.exists else ())
        kept = (each for each in chosen.columns if each.name not in skipped or same_column(each.name, step.keys))
        chosen = replace(chosen, columns=tuple(kept))
        every_date = not taken.spec and source_name not in session.temporaries
        hidden = withheld(session, conn).get(conn.identity(source_name)) if every_date else None
        condition = taken.condition(conn, source) + (f" AND {hidden.condition}" if hidden else "")
        keys = [each for each in chosen.columns if same_column(each.name, step.keys)]
        rows = TableRows(conn, chosen, condition, keys=keys, spellings=session.spellings_of(conn, step, chosen))
        shape = target if target.exists else replace(target, columns=tuple(rows.columns()))
        has_date = step.partition_column and conn.relation(shape).find(step.partition_column)
        part = Slicer(session.context, conn, column=step.partition_column if has_date else None).slice_of(shape)
        if target.exists:
            fit = fit_into(conn, target, rows, part, skipped=skipped)
        else:
            fit = create_for(conn, target, rows.columns(), part)

        merging = _Merge.stage(conn, rows, fit, part, step.keys)
        merging.refuse_bad_keys()
        merging.refuse_twin_keys(_undeclared_keys(session, conn, step))
        merging.refuse_strays()
        with conn.confined(fit.table, cascade=step.cascade):
            settled = merging.settle_conflicts(step, session)
            inserted = merging.insert_new()
        merging.refuse_respelled_keys(rows, fit)
        merging.refuse_strays()
        conn.rows(f"DROP TABLE {merging.staged.sql}")
    message = f"merged {taken} of {source_name} into {target_name}: {inserted} inserted, {settled.message}"
    message += hidden.remark if hidden else ""
    return StepOutput(message + fit.remarks(merging.staged.columns), inserted + (settled.rows or 0))


def _named(table: StoredTable, name: str) -> Column:
    columns = {column.name: column for column in table.columns}
    found = same_column(name, columns)
    if found is None:
        raise StepError(f"{table.label} has no column '{name}'{did_you_mean(name, columns)}")
    return columns[found]


def _chosen(conn: WriteConnection, source: StoredTable, step: MergeStep) -> StoredTable:
    """The source with only the columns to copy, under the target's names for them."""
    unmapped_keys = [key for key in step.keys if same_column(key, step.columns.values()) is None]
    keys = [_named(source, key) for key in unmapped_keys]
    if not step.columns:
        return source
    renamed = [replace(_named(source, own), name=name) for own, name in step.columns.items()]
    return replace(source, columns=(*keys, *renamed))


def _refuse_leaving_loaded_rows(
    session: StepSession, conn: WriteConnection, step: MergeStep, source: StoredTable, taken: Slice
) -> None:
    """If a load has replaced every date's rows, those that are not merged now are gone with the next load."""
    if step.scope or not taken.spec:
        return
    whole = (each for each in session.written_on(conn) if isinstance(each.step, LoadStep))
    if any(not each.part.spec and conn.identity(each.table.label) == conn.identity(source.label) for each in whole):
        others = f"{taken.where_sql(conn, source)} AND {outside(taken.condition(conn, source))}"
        if left := conn.count(f"{source.sql} WHERE {others}"):
            raise StepError(
                f"{left} of the rows just loaded into {source.label} are not among {taken}: write `scope: table` to "
                "merge them too, or `scope: partition` to leave them out"
            )


def _columns_to_skip(
    session: StepSession, conn: WriteConnection, chosen: StoredTable, rows: str, target: StoredTable, step: MergeStep
) -> Iterator[str]:
    """The columns that the rows have only because the staging table has them, though this run's file does not."""
    for loaded, flow in session.loads_behind(conn, step):
        # A user's table needs no place for the date that the load added.
        if not (target.ours or step.columns):
            dates = (each.name for each in loaded.stamped)
            yield from (name for name in dates if flow.copied(name) and not conn.relation(target).find(name))
        for column in chosen.columns:
            # A column that the file lacks must not blank the published one.
            is_lacking = flow.sources(column.name) & set(loaded.not_given)
            if is_lacking and not conn.has_any(f"{rows} AND {column.sql} IS NOT NULL"):
                yield column.name


def _undeclared_keys(session: StepSession, conn: WriteConnection, step: MergeStep) -> set[str]:
    """The keys that come from a file, and that nobody has declared to be text."""
    loads = session.loads_behind(conn, step)
    return {key for load, flow in loads for key in step.keys if flow.copied(key) - load.spellings.declared_text}


@dataclass(frozen=True)
class _Merge:
    """The incoming rows, staged in the target's types so that both sides compare as they will be stored."""

    conn: WriteConnection
    label: str
    staged: StoredTable
    target: StoredTable
    part: Slice
    keys: list[Column]

    @classmethod
    def stage(cls, conn: WriteConnection, rows: TableRows, fit: Fit, part: Slice, keys: tuple[str, ...]) -> "_Merge":
        stamps = part.stamps(conn, fit.table, fit.pairs)
        staged = conn.create_temporary(rows.label, [*fit.pairs, *stamps])
        rows.insert(staged, fit.pairs, stamps)
        if conn.dialect.analyze:
            conn.rows(conn.dialect.analyze.format(table=staged.sql))
        return cls(conn, rows.label, staged, fit.table, part, [_named(fit.table, key) for key in keys])

    def refuse_bad_keys(self) -> None:
        for key in self.keys:
            # NULL matches nothing, so each run would insert the row again.
            if missing := self.conn.count(f"{self.staged.sql} WHERE {key.sql} IS NULL"):
                raise StepError(f"{self.label} has no value for the key {key.name!r} in {missing} of its rows")
        keys = ", ".join(key.sql for key in self.keys)
        repeated = f"(SELECT 1 FROM {self.staged.sql} GROUP BY {keys} HAVING COUNT(*) > 1) AS repeated"
        if found := self.conn.count(repeated):
            raise StepError(f"{self.label} has duplicate keys: more than one row for {self._keys(found)}")

    def refuse_twin_keys(self, undeclared: Collection[str]) -> None:
        """As text, a new key 1.0 would be inserted beside the target's 1, or the other way round."""
        tables = (self.staged.sql, self.target.sql)
        texts = (key for key in self.keys if key.kind == "text" and same_column(key.name, undeclared))
        odd = [key for key in texts if any(self.conn.has_any(f"{each} WHERE {key.sql} LIKE '%.0'") for each in tables)]
        if not odd:
            return

        def without_zero(key: Column) -> str:
            is_whole = self.conn.matches(key, "-?[0-9]+[.]0")
            return f"CASE WHEN {is_whole} THEN REPLACE({key.sql}, '.0', '') ELSE {key.sql} END"

        keys = ", ".join(key.sql for key in self.keys)
        plain = ", ".join(without_zero(key) if key in odd else key.sql for key in self.keys)
        new = f"(SELECT {keys} FROM {self.staged.sql} EXCEPT SELECT {keys} FROM {self.target.sql}) AS unmatched"
        if self.conn.rows(f"SELECT {plain} FROM {new} INTERSECT SELECT {plain} FROM {self.target.sql} LIMIT 1"):
            raise StepError(
                f"{self.label} and {self.target.label} write the key {odd[0].name!r} in two ways, such as 1 and 1.0: "
                "in the load's file_options.types, give it the type text if those are different keys, or else "
                f"integer, and remove any '.0' from the keys in {self.target.label}"
            )

    def refuse_strays(self) -> None:
        """Before and after the merge, no row with a merged key may lie outside the dataset's `where`."""
        if self.part.where is None:
            return
        beyond = outside(self.part.where_sql(self.conn, self.target))
        if found := self._matches(beyond, "1 = 1"):
            raise StepError(f"{self.target.label} has {found} outside the rows where {self.part.where}")

    def refuse_respelled_keys(self, rows: TableRows, fit: Fit) -> None:
        """After the merge, a key that came as text must be there as it was written: as numbers, 4.10 is 4.1."""
        for key in self.keys:
            own = fit.pairs.get(key)
            if own and own.kind == "text" and key.kind in ("decimal", "float"):
                stored = f"SELECT CAST({key.sql} AS TEXT) FROM {self.target.sql}"
                given = f"SELECT {own.sql} FROM {rows.sql}"
                if self.conn.rows(f"{given} EXCEPT {stored} LIMIT 1"):
                    raise StepError(
                        f"the key {key.name!r} is a number in {self.target.label}, where keys such as 4.1 and 4.10 "
                        "are one: make that column text, or if the key is a number, give it the "
                        "type decimal in the load's file_options.types"
                    )

    def settle_conflicts(self, step: MergeStep, session: StepSession) -> StepOutput:
        matched = self.conn.count(f"{self.staged.sql} AS s JOIN {self.target.sql} AS t ON {self._same_key}")
        if step.if_conflicts == "ignore":
            return StepOutput(f"{matched} ignored", 0)
        if step.if_conflicts == "exception":
            # The rows that an earlier attempt at this date wrote are no conflict, or it could never be finished.
            if found := self._matches("1 = 1", self._differs if session.context.repeated else "1 = 1"):
                raise StepError(f"{self.target.label} already has {found}, and `if_conflicts` is `exception`")
            return StepOutput(f"{matched} already there", matched)
        if (newer := session.newer_to_protect(step)) and (found := self._matches(self._may_be_newer, self._differs)):
            raise overwrites_newer(f"updating {found} in {self.target.label}", newer)
        updated = self._update() if matched and self._values else 0
        return StepOutput(f"{updated} updated, {matched - updated} unchanged", matched)

    def insert_new(self) -> int:
        names = [column.sql for column in self.staged.columns]
        # A join, because SQLite builds an index for one by itself.
        return self.conn.change(
            f"{self.conn.dialect.insert} {self.target.sql} ({', '.join(names)}) "
            f"SELECT {', '.join(f's.{name}' for name in names)} "
            f"FROM {self.staged.sql} AS s LEFT JOIN {self.target.sql} AS t ON {self._same_key} "
            f"WHERE t.{self.keys[0].sql} IS NULL"
        )

    def _update(self) -> int:
        changes = ", ".join(f"{column.sql} = s.{column.sql}" for column in self._values)
        return self.conn.change(
            f"{self.conn.dialect.update} {self.target.sql} AS t SET {changes} FROM {self.staged.sql} AS s "
            f"WHERE {self._same_key} AND ({self._differs})"
        )

    def _matches(self, among: str, condition: str) -> str | None:
        """How many keys the source shares with the target's rows `among` for which `condition` holds, in words."""
        found = self.conn.count(
            f"{self.staged.sql} AS s JOIN (SELECT * FROM {self.target.sql} WHERE {among}) AS t "
            f"ON {self._same_key} WHERE {condition}"
        )
        return self._keys(found) if found else None

    def _keys(self, count: int) -> str:
        return f"{count_of(count, 'key')} ({', '.join(key.name for key in self.keys)})"

    @property
    def _values(self) -> list[Column]:
        return [column for column in self.staged.columns if column.name not in {key.name for key in self.keys}]

    @property
    def _same_key(self) -> str:
        return " AND ".join(f"t.{key.sql} = s.{key.sql}" for key in self.keys)

    @property
    def _differs(self) -> str:
        def side(table: str, column: Column) -> str:  # some types, such as PostgreSQL's json, have no equality
            return f"CAST({table}.{column.sql} AS TEXT)" if column.kind == "other" else f"{table}.{column.sql}"

        differs = self.conn.dialect.differs
        return " OR ".join(differs.format(side("t", each), side("s", each)) for each in self._values) or "1 = 0"

    @property
    def _may_be_newer(self) -> str:
        """The target's rows that a later date may have written: all, unless they carry their date."""
        spec = self.part.spec
        if spec is None:
            return "1 = 1"
        dates = self.part.dates(self.conn, self.target)
        own = dates.condition(spec.partition)
        if dates.column.kind not in TEMPORAL:
            return outside(own)
        return outside(f"{own} OR {dates.column.sql} < {dates.values(spec.partition)[dates.column]}")
