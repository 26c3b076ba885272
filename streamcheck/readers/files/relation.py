"""Files as a relation for checks. A column gets its type only when something reads it.

Statements are written with a placeholder for the rows, which is then replaced with SQL for the columns they name.
"""

import glob
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from streamcheck.config.files import ColumnKind
from streamcheck.engines.catalogue import Column, Relation, Use
from streamcheck.engines.dialects.duckdb import DUCKDB
from streamcheck.engines.errors import NoColumn
from streamcheck.readers.files.conversion import Conversion, Misfit, Typing
from streamcheck.readers.files.copies import LocalFile
from streamcheck.readers.files.listing import BadFile
from streamcheck.readers.files.sql import literal, literals, quoted
from streamcheck.readers.files.table import FILE
from streamcheck.readers.session import Session

_MOST_LISTED = 10
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"|(\w+)""")
# Not the star of COUNT(*), nor one that only hands rows on to another part of the statement.
_EVERY_COLUMN = re.compile(r"(?<!AS \()\b(select|distinct)\s+\*(?! FROM \()|[,.]\s*\*|\bcolumns\s*\(", re.IGNORECASE)
_MAY_COMPARE = re.compile(r"\b(distinct|by|join|union|except|intersect)\b|(=|>|\bin\s*\()\s*'", re.IGNORECASE)


class FileRows:
    """The columns of some files, and the SQL for the ways in which checks read them."""

    def __init__(self, typing: Typing, session: Session, texts: Collection[str] = ()) -> None:
        self.typing = typing
        self._session = session
        self._columns = typing.table.columns
        self._kinds: dict[str, ColumnKind] = {**dict.fromkeys(texts, "text"), **typing.declared}
        self._met: dict[str, set[Any]] = defaultdict(set)
        self.types_ahead = True
        """False while only the dates of its rows are wanted."""
        self._placeholder = f"sc_files_{len(session.file_rows)}"
        session.file_rows.append(self)
        files = typing.table.files.files
        self.relation = FileRelation(
            f"{self._placeholder}_and_copies",
            files[0].label if len(files) == 1 else "the files",
            DUCKDB,
            tuple(_LazyColumn.of(name, self) for name in self._columns),
            f"{self._placeholder}_alone",
            rows=self,
        )

    def typed(self, names: Collection[str]) -> dict[str, Conversion | BadFile]:
        """Each column in the type that is declared for it, or that its values prove."""
        requests = {name: (name, self._kinds.get(name)) for name in self._columns}
        if new := {name for name in names if not self.typing.is_known(requests[name])}:
            self.typing.convert([requests[name] for name in (self._batch(new) if self.types_ahead else new)])
        return self.typing.convert([requests[name] for name in names])

    def read_as(self, column: Column, use: Use) -> Column:
        name = column.name
        typed = self.typed([name])[name]
        if use == "number":
            return self._as_number(column, typed)
        if isinstance(typed, Conversion):
            raw = self._columns[name]
            if typed.type == "VARCHAR" or raw.type != "VARCHAR" or (use == "text" and not raw.is_text):
                return column
            if use == "identity" and self._keeps_apart(name, typed):
                return column
        return Column(name, "varchar", "text", _copy(name, "written"))

    def fillings(self, sql: str, *, for_people: bool = False) -> Iterator[tuple[str, str]]:
        """Each placeholder with its SQL. Raises BadFile if the statement needs a type that is in doubt."""
        if self._placeholder + "_" not in sql:
            return
        words = _words(sql)
        named = [name for name in self._columns if name.casefold() in words]
        cells, read = {}, self._columns if _EVERY_COLUMN.search(sql) else [*named, *self._kinds]
        for name, typed in self.typed(read).items():
            if isinstance(typed, BadFile):
                if name in self._kinds or (name in named and _column_uses().needs_type(sql, name)):
                    raise typed
            elif name in named:
                self._refuse_merging(sql, name, typed)
                self._refuse_misreading(sql, name, typed)
                cells[name] = typed.sql
            elif typed.is_lossless:
                cells[name] = typed.sql
        changed = [f"{cell} AS {quoted(name)}" for name, cell in cells.items() if cell != quoted(name)]
        own = f"* REPLACE ({', '.join(changed)})" if changed else "*"
        rows = self.typing.table.sql(with_file=FILE in words, originals=self._originals if for_people else None)
        for placeholder, selected in (("alone", [own]), ("and_copies", [own, *self._copies(sql)])):
            select = rows if selected == ["*"] else f"(SELECT {', '.join(selected)} FROM {rows})"
            yield f"{self._placeholder}_{placeholder}", select

    def _batch(self, needed: set[str]) -> Collection[str]:
        """One scan types all that the run will read. Whatever asks for more is likely to go through every column."""
        expected = self._session.expected_names
        named = (name for name in self._columns if re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", expected))
        foreseen = {*named, *self._kinds}
        return foreseen if needed <= foreseen else self._columns

    def _originals(self, files: Sequence[LocalFile]) -> str:
        """Many files go by a glob, if it matches just those, so that a result stays short."""
        labels = [file.label for file in files]
        paths = [label.split("/") for label in labels]
        if len(labels) > _MOST_LISTED and len(set(map(len, paths))) == 1:
            levels = map(set, zip(*paths, strict=True))
            # DuckDB's * would match _SUCCESS too.
            pattern = "/".join(glob.escape(min(names)) if len(names) == 1 else "[!_.~]*" for names in levels)
            if {file.label for file in self._session.files(pattern)} == set(labels):
                return literal(pattern)
        return literals(map(glob.escape, labels))

    def _copies(self, sql: str) -> Iterator[str]:
        for name in self._columns:
            if (copy := _copy(name, "written")) in sql:
                yield f"{self.typing.text(name)} AS {copy}"
            if (copy := _copy(name, "a number")) in sql:
                # Another dataset of the statement may be the one that it is meant for.
                number = self._number(name)
                yield f"{number.sql if isinstance(number, Conversion) else 'NULL'} AS {copy}"

    def _as_number(self, column: Column, typed: Conversion | BadFile) -> Column:
        """Codes such as 007 stay text, unless a number is needed."""
        name, raw = column.name, self._columns[column.name]
        if isinstance(typed, BadFile):
            raise typed
        if column.kind != "text" or raw.may_spell == "nothing" or name in self._kinds:
            return column
        number = self._number(name)
        if isinstance(number, Misfit):
            raise NoColumn(str(number))
        if isinstance(number, BadFile):
            raise number
        return Column(name, _spelled(number.type), number.kind, _copy(name, "a number"))

    def _number(self, name: str) -> Conversion | BadFile:
        """A file's own numbers that are too long for any decimal are floats in arithmetic."""
        number, raw = self.typing.convert([(name, "decimal")])[name], self._columns[name]
        if isinstance(number, Misfit) and not raw.is_text and not raw.conflict:
            return Conversion(f"CAST({self.typing.text(name)} AS DOUBLE)", "DOUBLE")
        return number

    def _keeps_apart(self, name: str, typed: Conversion) -> bool:
        return name in self._kinds or self.typing.stay_distinct({name: typed})[name]

    def _refuse_misreading(self, sql: str, name: str, typed: Conversion) -> None:
        if typed.type != "VARCHAR" or self._columns[name].may_spell == "nothing" or name in self._kinds:
            return
        # Most statements only count or group the column, and are spared the parser.
        own = re.escape(quoted(name))
        rest = re.sub(rf"(COUNT\(|DISTINCT |GROUP BY ){own}(?=[)\n]|$)|{own} IS (NOT )?NULL", "", sql)
        if name.casefold() in _words(rest):
            needs = _column_uses().needs_of_text(sql, name) - self._met[name]
            self.typing.refuse_misreading(name, needs)
            self._met[name] |= needs

    def _refuse_merging(self, sql: str, name: str, typed: Conversion) -> None:
        """A user's SQL sees numbers. If it also tells values apart, no two may be one number."""
        may_merge = not typed.is_lossless and typed.kind in ("integer", "decimal", "float") and _MAY_COMPARE.search(sql)
        if may_merge and _column_uses().tells_apart(sql, name) and not self._keeps_apart(name, typed):
            raise BadFile(
                f"{self.relation.label}: the column {name!r} has values that differ as text and not as numbers, as "
                "4.1 and 4.10 do, and the SQL compares them; give it the type text or decimal in file_options.types"
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class FileRelation(Relation):
    rows: FileRows

    def read_as(self, written: str, use: Use) -> Column:
        return self.rows.read_as(self.column(written), use)


class _LazyColumn(Column):
    """Its values are looked at when its type is first asked for. If that is in doubt, its kind is unknown."""

    _rows: FileRows

    @classmethod
    def of(cls, name: str, rows: FileRows) -> Column:
        column = object.__new__(cls)
        vars(column).update(name=name, sql=quoted(name), _rows=rows)
        return column

    def __getattr__(self, attribute: str) -> Any:
        if attribute not in ("type", "kind"):
            raise AttributeError(attribute)
        typed = self._rows.typed([self.name])[self.name]
        if isinstance(typed, Conversion):
            vars(self).update(type=_spelled(typed.type), kind=typed.kind)
        else:
            vars(self).update(type="varchar", kind="unknown")
        return vars(self)[attribute]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and (self.name, self.sql) == (other.name, other.sql)

    def __hash__(self) -> int:
        return hash(self.sql)


def _words(sql: str) -> set[str]:
    return {(name.replace('""', '"') or word).casefold() for name, word in _TOKEN.findall(sql)}


def _column_uses() -> Any:
    from streamcheck.readers.files import column_uses

    return column_uses


def _copy(name: str, how: str) -> str:
    return quoted(f"{name} as {how}")


def _spelled(sql_type: str) -> str:
    """As DuckDB's catalogue would."""
    return re.sub(r"^(decimal\(\d+,) ", r"\1", sql_type.lower()).replace("timestamptz", "timestamp with time zone")
