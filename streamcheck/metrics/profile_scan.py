"""Measuring a Profile in three scans: for each column's values, for each segment's sums, and for repeated rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

from streamcheck.engines.catalogue import NUMERIC, TEMPORAL, Column
from streamcheck.engines.column_types import as_text, comparable, decimal_size
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.statement import Answer, Row, Statement
from streamcheck.metrics.base import MAX_SEGMENTS
from streamcheck.metrics.by_value import MANY_ROWS, by_few_values, by_value
from streamcheck.metrics.profile import LOGARITHMS, WHOLE, Profile, Summary, as_json, figures_of, readable
from streamcheck.metrics.scans import Measurement, Scan
from streamcheck.readers.session import Scope
from streamcheck.values.lazy import lazy
from streamcheck.values.numbers import LONGEST_SHOWN, exact, show
from streamcheck.values.paths import overlaps
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN, hidden_name, is_listed, looks_personal, may_identify
from streamcheck.values.secrets import redact

MOST_COLUMNS = 120
MOST_NAMED_SEGMENTS = 2000
_MOST_CODES = 30  # a column of numbers with more values is a measure
_COMMONEST = 10

Values = dict[str, list[tuple[str, int]]]
"""By column, one date's listed values with their rows."""


class ProfileScan(Scan):
    """For one Profile. The statement is the first of the three, and `read` runs the others."""

    @classmethod
    def _compile(cls, metric: Profile, scope: Scope) -> Sequence[str]:
        for name in (*metric.by, *metric.unique_key):
            scope.relation.column(name)  # so that one which is missing is refused with the plan
        return [comparable(column, scope.dialect) for column in _watched(metric, scope) if column.kind != "other"]

    def statement(self) -> Statement:
        dialect, limits = self.scope.dialect, [self._most_values(name) for name in self._counted]
        rows = self._rows(self._keys(list(self._counted)))
        expected = self.scope.session.databases.row_counts.get(self.scope.source, MANY_ROWS)
        groups = by_value(rows, list(self._aliases.values()), {"sc_rows": self._count}, dialect, expected)
        each, order = "PARTITION BY sc_date, sc_n", dialect.most_first.format(count="sc_rows", value="sc_value")
        found = "sc_date, sc_n, sc_value, sc_rows"
        ranked = f"SELECT {found}, ROW_NUMBER() OVER ({each} ORDER BY {order}) AS sc_rank FROM ({groups}) sc_groups"
        # One more than the limit is enough to tell that there are too many, and spares sorting the rest.
        first = (
            f"SELECT {found}, sc_rank, COUNT(*) OVER ({each}) AS sc_distinct FROM ({ranked}) sc_ranked "
            f"WHERE sc_rank <= {max(limits) + 1}"
        )
        limit = " ".join(f"WHEN {number} THEN {most}" for number, most in enumerate(limits))
        query = (
            f"SELECT * FROM ({first}) sc_first WHERE sc_rank <= {_COMMONEST} OR sc_distinct <= CASE sc_n {limit} END"
        )
        return Statement(query, sum(limits) * len(self.partitions), timeout=self.timeout)

    def read(self, answer: Answer) -> Iterator[Measurement]:
        summaries = {
            place: Summary(repeats=0, figures=[], segments={}, complete=[], counts={}, labels={})
            for place in sorted({int(row[0]) for row in answer.rows})
        }
        if summaries:
            values = self._add_values(summaries, answer.rows)
            self._add_segments(summaries, values, max(int(row[3]) for row in answer.rows))
            if not all(self._has_unique_column(summaries[place], values[place]) for place in summaries):
                self._add_repeats(summaries)
        for place, partition in enumerate(self.partitions):
            summary = summaries.get(place)
            yield partition, self._profile, as_json(summary) if summary and summary["segments"] else None

    def _add_values(self, summaries: Mapping[int, Summary], answer: Sequence[Row]) -> dict[int, Values]:
        found: dict[int, Values] = {place: defaultdict(list) for place in summaries}
        names = list(self._counted)
        for place, number, value, rows, rank, distinct in answer:
            if (name := names[number]) != WHOLE:
                found[int(place)][name].append((_decoded(value), int(rows)))
                if rank == 1 and distinct <= self._most_values(name):
                    summaries[int(place)]["complete"].append(name)
                elif rank == 1 and name in self._named:
                    raise MeasureError(f"{name} has over {MOST_NAMED_SEGMENTS} values, the limit for `by` and `key`")
        for place, summary in summaries.items():
            summary["complete"].sort()
            for name, listed in found[place].items():
                counts: Counter[str] = Counter()
                for value, rows in listed:
                    counts[hidden_name(value)] += rows
                summary["counts"][name], summary["labels"][name] = dict(counts), self._labels(name, listed)
                if name == self._key and (repeated := sum(rows > 1 for _, rows in listed)):
                    summary["repeated_keys"] = {name: repeated}
        return found

    def _add_segments(self, summaries: Mapping[int, Summary], values: Mapping[int, Values], most_rows: int) -> None:
        chosen = {place: [WHOLE, *self._segmented_by(summary, values[place])] for place, summary in summaries.items()}
        names, dialect = sorted({name for each in chosen.values() for name in each}), self.scope.dialect
        read = [f"{readable(column, dialect)} AS sc_c{number}" for number, column in enumerate(self._columns)]
        figures, terms, sums = [], ["sc_date"], [self._count]
        for number, column in enumerate(self._columns):
            for figure, term in figures_of(column, f"sc_c{number}", dialect, self.partitions):
                name = f"sc_f{len(terms)}"
                terms.append(f"{term} AS {name}")
                figures.append((column.name, figure))
                sums.append(f"SUM({name})")
                if figure in LOGARITHMS:
                    figures.append((column.name, f"{figure} squared"))
                    sums.append(f"SUM({name} * {name})")
        keys = {}
        for name in names:
            key, places = self._aliases[name], [place for place in chosen if name in chosen[place]]
            # On another date it may have any number of values.
            on_own_dates = f"CASE WHEN sc_date IN ({', '.join(map(str, places))}) THEN {key.sql} END AS {key.sql}"
            terms.append(key.sql if len(places) == len(chosen) else on_own_dates)
            keys[key] = max(len(values[place].get(name, ())) for place in places)
        rows = f"(SELECT {', '.join(terms)} FROM {self._rows([*self._keys(names), *read])}) sc_source"
        query = by_few_values(rows, keys, {f"sc_s{n}": sql for n, sql in enumerate(sums)}, dialect, most_rows)
        for place, number, value, *cells in self._ask(query, 1 + 2 * sum(keys.values())):
            if summary := summaries.get(int(place)):
                name = names[number]
                segment = WHOLE if name == WHOLE else hidden_name(_decoded(value))
                summary["figures"], segments = figures, summary["segments"].setdefault(name, {})
                if known := segments.get(segment):  # two values may have one checksum
                    cells = [float(cell or 0) + (other or 0) for cell, other in zip(cells, known, strict=True)]
                segments[segment] = [cell if type(cell) is int else _short(cell) for cell in cells]
        for place, summary in summaries.items():
            self._hide_rows(summary, values[place])

    def _has_unique_column(self, summary: Summary, values: Values) -> bool:
        """Then no row repeats another. Other numbers may be equal and yet be spelt apart."""
        sums = summary["segments"].get(WHOLE, {}).get(WHOLE, [])
        return any(
            figure == "values" and sums[place] == sums[0] and {rows for _, rows in values.get(name, ())} == {1}
            for place, (name, figure) in enumerate(summary["figures"], 1)
            if self._kinds[name] in ("integer", "text")
        )

    def _add_repeats(self, summaries: Mapping[int, Summary]) -> None:
        names = [f"sc_{number}" for number in range(len(self._selected))]
        rows = self._rows([f"{sql} AS {name}" for sql, name in zip(self._selected, names, strict=True)])
        groups = f"SELECT sc_date, {self._count} AS sc_rows FROM {rows} GROUP BY {', '.join(['sc_date', *names])}"
        query = f"SELECT sc_date, SUM(sc_rows - 1) FROM ({groups}) sc_groups GROUP BY sc_date"
        for place, repeats in self._ask(query, 1):
            if int(place) in summaries:
                summaries[int(place)]["repeats"] = int(repeats)

    def _hide_rows(self, summary: Summary, values: Values) -> None:
        """The sum of a few values all but gives them away."""
        places = defaultdict(list)
        for place, (name, _) in enumerate(summary["figures"], 1):
            places[name].append(place)
        all_sums = [sums for segments in summary["segments"].values() for sums in segments.values()]
        for name, (counted_at, *others) in places.items():  # a column's first figure counts its values
            few = [sums for sums in all_sums if (sums[counted_at] or 0) < FEWEST_ROWS_SHOWN]
            if few and not self._may_show(name, values.get(name, [])):
                for sums, place in product(few, others):
                    sums[place] = None

    def _segmented_by(self, summary: Summary, values: Values) -> list[str]:
        """The columns that the config names, and those with the fewest values, as far as there is room."""
        distinct, chosen, room = {name: len(values[name]) for name in summary["complete"]}, [], 2 * MAX_SEGMENTS
        for name in sorted(distinct, key=lambda name: (distinct[name], name)):
            if name in self._named:
                chosen.append(name)
            elif 1 < distinct[name] <= room and self._kinds[name] != "float" and self._may_show(name, values[name]):
                chosen.append(name)
                room -= distinct[name]
        return chosen

    def _labels(self, name: str, listed: Sequence[tuple[str, int]]) -> dict[str, str]:
        if not self._may_show(name, listed):
            return {}
        is_named = name in self._named or is_listed(name, self._profile.named)
        return {
            hidden_name(value): value if self._kinds.get(name) in (*NUMERIC, "boolean") else show(value)
            for value, rows in listed
            if len(value) <= LONGEST_SHOWN and redact(value) == value
            if is_named or (rows >= FEWEST_ROWS_SHOWN and not may_identify(value))
        }

    def _may_show(self, name: str, listed: Sequence[tuple[str, int]]) -> bool:
        if is_listed(name, self._profile.named):
            return True
        if any(overlaps(part, self._profile.private) for part in self._named.get(name, [name])):
            return False
        is_number = self._kinds.get(name) in NUMERIC
        return name in self._named or not looks_personal(name, [exact(v) if is_number else v for v, _ in listed])

    def _most_values(self, name: str) -> int:
        if name in self._named:
            return MOST_NAMED_SEGMENTS
        return _MOST_CODES if self._kinds.get(name) in NUMERIC else MAX_SEGMENTS

    def _rows(self, selected: Sequence[str]) -> str:
        """The rows as a subquery, in which `sc_date` is each one's place in `partitions`."""
        found = self.scope.partition_filter
        place = found.grouping(self.partitions).index if found and len(self.partitions) > 1 else "0"
        return f"({self._select([*selected, f'{place} AS sc_date'], by_date=False)}) sc_source"

    def _keys(self, names: Sequence[str]) -> list[str]:
        return [f"{comparable(self._counted[name], self.scope.dialect)} AS {self._aliases[name].sql}" for name in names]

    def _ask(self, sql: str, rows_a_date: int) -> list[Row]:
        return self.scope.query(Statement(sql, rows_a_date * len(self.partitions), timeout=self.timeout)).rows

    @property
    def _profile(self) -> Profile:
        profile: Profile = self.metrics[0]
        return profile

    @property
    def _count(self) -> str:
        return f"{self.scope.dialect.count}(*)"

    @lazy
    def _columns(self) -> list[Column]:
        return _watched(self._profile, self.scope)

    @lazy
    def _kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self._columns}

    @lazy
    def _key(self) -> str:
        return ", ".join(self.scope.relation.column(name).name for name in self._profile.unique_key)

    @lazy
    def _named(self) -> dict[str, list[str]]:
        """Each column of `by`, and the `key` as a whole, with the columns that it is made of."""
        groups = [*([name] for name in self._profile.by), self._profile.unique_key]
        found = [[self.scope.relation.column(name).name for name in group] for group in groups if group]
        return {", ".join(group): group for group in found}

    @lazy
    def _counted(self) -> dict[str, Column]:
        """What has its values counted, by name. The whole partition has one value."""
        dialect = self.scope.dialect
        named = {name: list(map(self.scope.relation.column, parts)) for name, parts in self._named.items()}
        own = {each.name: [each] for each in self._columns if each.kind in (*NUMERIC, "text", "boolean")}
        counted = {WHOLE: Column(WHOLE, "integer", "integer", "0")}
        for name, [first, *others] in (own | named).items():
            # Spelling each row's value takes longer than grouping, but 1.0 and 1.00 would get one name or the other.
            is_spelt_alike = first.kind in ("integer", "float", "boolean") or (
                first.kind == "decimal" and decimal_size(first)
            )
            text = reduce(
                lambda left, right: dialect.concat.format(dialect.concat.format(left, "', '"), right),
                (as_text(part, dialect) for part in (first, *others)),
            )
            counted[name] = first if is_spelt_alike and not others else Column(name, "text", "text", text)
        return counted

    @lazy
    def _aliases(self) -> dict[str, Column]:
        """The same, as a query on `_keys` has them."""
        return {name: replace(each, sql=f"sc_k{number}") for number, (name, each) in enumerate(self._counted.items())}


def _included(profile: Profile, scope: Scope) -> list[Column]:
    if scope.relation.columns is None:
        raise scope.dialect.cannot("monitor a table without looking up its columns")
    return [column for column in scope.relation.columns if profile.includes(column.name)]


def _watched(profile: Profile, scope: Scope) -> list[Column]:
    """Of the partition's own columns, only a timestamp tells anything."""
    own = [name for name in (scope.source.column, scope.source.hour_column) if name]
    columns = [
        column for column in _included(profile, scope) if column.kind in TEMPORAL[1:] or not is_listed(column.name, own)
    ]
    if len(columns) > MOST_COLUMNS:
        raise MeasureError(f"a monitor watches at most {MOST_COLUMNS} columns: choose with `columns` or `exclude`")
    return columns


def _decoded(value: Any) -> str:
    return bytes(value).decode(errors="replace") if isinstance(value, bytes | bytearray) else str(value)


def _short(cell: Any) -> float:
    number = float(cell or 0)
    return int(number) if number.is_integer() else round(number, 3)
