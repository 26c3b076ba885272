"""Files as a relation for checks. A column gets its type only when something reads it.

Statements are written with a placeholder for the rows, which is then replaced with SQL for the columns they name.
"""

import glob
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from streamcheck.config.files import ColumnKind
from streamcheck.engines.catalogue import Column, Relation, Use
from streamcheck.engines.dialects.duckdb import DUCKDB
from streamcheck.engines.errors import NoColumn
from streamcheck.readers.files.conversion import Conversion, Misfit, TypeInference
from streamcheck.readers.files.copies import LocalFile
from streamcheck.readers.files.listing import BadFile, FileInfo
from streamcheck.readers.files.sql import literal, literals, quoted
from streamcheck.readers.files.table import FILE

if TYPE_CHECKING:
    from streamcheck.readers.files.column_uses import ColumnUses

Find = Callable[[str], Sequence[FileInfo]]
"""Gives the files that a pattern matches."""

_MOST_LISTED = 10
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"|(\w+)""")
# Not the star of COUNT(*), nor one that only hands rows on to another part of the statement.
_EVERY_COLUMN = re.compile(r"(?<!AS \()\b(select|distinct)\s+\*(?! FROM \()|[,.]\s*\*|\bcolumns\s*\(", re.IGNORECASE)
# What most statements do with a text column. These are spared the parser.
_PLAINLY_TEXT = r"(COUNT|LENGTH|regexp_matches)\(NAME[,)]|NAME (IS (NOT )?NULL|COLLATE C)"
_MAY_COMPARE = re.compile(r"\b(distinct|by|join|union|except|intersect)\b|(=|>|\bin\s*\()\s*'", re.IGNORECASE)


class FileColumns:
    """The columns of some files, and the SQL for the ways in which checks read them."""

    def __init__(
        self,
        inference: TypeInference,
        placeholder: str,
        is_expected: Callable[[str], bool],
        texts: Collection[str],
        own_rows: TypeInference | None,
    ) -> None:
        """The columns in `texts` stay text. With `own_rows`, only those rows have to be numbers for a rule."""
        self.inference = inference
        self._placeholder = placeholder
        self._is_expected = is_expected
        self._own_rows = own_rows
        self._columns = inference.table.columns
        self._kinds: dict[str, ColumnKind] = {**dict.fromkeys(texts, "text"), **inference.declared}
        self.types_ahead = True
        """Whether to type the expected columns along with any other. It is False while only dates are read."""
        files = inference.table.files.files
        self.relation = FileRelation(
            f"{self._placeholder}_and_copies",
            files[0].label if len(files) == 1 else "the files",
            DUCKDB,
            tuple(_LazyColumn.of(name, self) for name in self._columns),
            f"{self._placeholder}_alone",
            file_columns=self,
        )

    def typed(self, names: Collection[str]) -> dict[str, Conversion | BadFile]:
        """Each column in the type that is declared for it, or that its values prove."""
        requests = {name: (name, self._kinds.get(name)) for name in self._columns}
        new = {name for name in names if not self.inference.is_known(requests[name])}
        if new and self.types_ahead:
            # One scan types the columns that the run expects, or all of them once another is asked for.
            foreseen = {*filter(self._is_expected, self._columns), *self._kinds}
            self.inference.convert([requests[name] for name in (foreseen if new <= foreseen else self._columns)])
        return self.inference.convert([requests[name] for name in names])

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

    def fillings(self, sql: str, find: Find | None) -> Iterator[tuple[str, str]]:
        """Each placeholder with its SQL, which with `find` names the original files and not the run's copies.

        Raises BadFile if the statement needs a type that is in doubt.
        """
        if self._placeholder + "_" not in sql:
            return
        words = _words(sql)
        named = [name for name in self._columns if name.casefold() in words]
        cells, read = {}, self._columns if _EVERY_COLUMN.search(sql) else [*named, *self._kinds]
        for name, typed in self.typed(read).items():
            if isinstance(typed, BadFile):
                if name in self._kinds or (name in named and _uses(sql, name).need_a_type):
                    raise typed
            elif name in named:
                self._refuse_merging(sql, name, typed)
                self._refuse_misreading(sql, name, typed)
                cells[name] = typed.sql
            elif typed.is_lossless:
                cells[name] = typed.sql
        changed = [f"{cell} AS {quoted(name)}" for name, cell in cells.items() if cell != quoted(name)]
        own = f"* REPLACE ({', '.join(changed)})" if changed else "*"
        rows = self.inference.table.sql(with_file=FILE in words, originals=partial(_originals, find) if find else None)
        for placeholder, selected in (("alone", [own]), ("and_copies", [own, *self._copies(sql)])):
            select = rows if selected == ["*"] else f"(SELECT {', '.join(selected)} FROM {rows})"
            yield f"{self._placeholder}_{placeholder}", select

    def _copies(self, sql: str) -> Iterator[str]:
        for name in self._columns:
            if (copy := _copy(name, "written")) in sql:
                yield f"{self.inference.text(name)} AS {copy}"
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
        number, raw = self.inference.convert([(name, "decimal")])[name], self._columns[name]
        if self._own_rows and name in self.inference.with_strays:
            number = self._own_rows.convert([(name, "decimal")])[name]
            if isinstance(number, Conversion):
                return replace(number, sql=f"CASE WHEN {self._own_rows.table.where} THEN {number.sql} END")
        if isinstance(number, Misfit) and not raw.is_text and not raw.conflict:
            return Conversion(f"CAST({self.inference.text(name)} AS DOUBLE)", "DOUBLE")
        return number

    def _keeps_apart(self, name: str, typed: Conversion) -> bool:
        return name in self._kinds or self.inference.stay_distinct({name: typed})[name]

    def _refuse_misreading(self, sql: str, name: str, typed: Conversion) -> None:
        if typed.type != "VARCHAR" or self._columns[name].may_spell == "nothing" or name in self._kinds:
            return
        rest = re.sub(_PLAINLY_TEXT.replace("NAME", re.escape(quoted(name))), "", sql)
        if name.casefold() in _words(rest):
            self.inference.refuse_misreading(name, _uses(sql, name).needs_of_text)

    def _refuse_merging(self, sql: str, name: str, typed: Conversion) -> None:
        """Refuses SQL that groups or joins on a column in which two different texts are the same number."""
        may_merge = not typed.is_lossless and typed.kind in ("integer", "decimal", "float") and _MAY_COMPARE.search(sql)
        if may_merge and _uses(sql, name).tell_values_apart and not self._keeps_apart(name, typed):
            raise BadFile(
                f"{self.relation.label}: the column {name!r} has values that differ as text and not as numbers, as "
                "4.1 and 4.10 do, and the SQL compares them; give it the type text or decimal in file_options.types"
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class FileRelation(Relation):
    file_columns: FileColumns

    def read_as(self, written: str, use: Use) -> Column:
        return self.file_columns.read_as(self.column(written), use)


class _LazyColumn(Column):
    """Its values are looked at when its type is first asked for. If that is in doubt, its kind is unknown."""

    _owner: FileColumns

    @classmethod
    def of(cls, name: str, owner: FileColumns) -> Column:
        column = object.__new__(cls)
        vars(column).update(name=name, sql=quoted(name), _owner=owner)
        return column

    def __getattr__(self, attribute: str) -> Any:
        if attribute not in ("type", "kind"):
            raise AttributeError(attribute)
        typed = self._owner.typed([self.name])[self.name]
        if isinstance(typed, Conversion):
            vars(self).update(type=_spelled(typed.type), kind=typed.kind)
        else:
            vars(self).update(type="varchar", kind="unknown")
        return vars(self)[attribute]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and (self.name, self.sql) == (other.name, other.sql)

    def __hash__(self) -> int:
        return hash(self.sql)


def _originals(find: Find, files: Sequence[LocalFile]) -> str:
    """SQL that names the files. Many go by a glob, if it matches just those, so that a result stays short."""
    labels = [file.label for file in files]
    paths = [label.split("/") for label in labels]
    if len(labels) > _MOST_LISTED and len(set(map(len, paths))) == 1:
        levels = map(set, zip(*paths, strict=True))
        # DuckDB's * would match _SUCCESS too.
        pattern = "/".join(glob.escape(min(names)) if len(names) == 1 else "[!_.~]*" for names in levels)
        if {file.label for file in find(pattern)} == set(labels):
            return literal(pattern)
    return literals(map(glob.escape, labels))


def _uses(sql: str, name: str) -> "ColumnUses":
    from streamcheck.readers.files.column_uses import ColumnUses  # sqlglot is slow to import

    return ColumnUses(sql, name)


def _words(sql: str) -> set[str]:
    return {(name.replace('""', '"') or word).casefold() for name, word in _TOKEN.findall(sql)}


def _copy(name: str, how: str) -> str:
    return quoted(f"{name} as {how}")


def _spelled(sql_type: str) -> str:
    """As DuckDB's catalogue would."""
    return re.sub(r"^(decimal\(\d+,) ", r"\1", sql_type.lower()).replace("timestamptz", "timestamp with time zone")
