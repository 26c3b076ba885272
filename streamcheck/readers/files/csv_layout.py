"""Finding a CSV file's delimiter and header from its first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

from streamcheck.config.files import FileOptions
from streamcheck.readers.files.copies import LocalFile
from streamcheck.readers.files.listing import BadFile

MAX_ROW_BYTES = 2_000_000
UNNAMED = "column{}"
_LINES_LOOKED_AT = 200
_MOST_TITLE_LINES = 3
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/T -]*")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_DECIMAL_COMMA = re.compile(r"\s*(-?[\d.]+(,\d+)?)?\s*")
ONE_COLUMN_ADVICE = "If the file has one column, set file_options.delimiter to a character that it lacks, such as ';'"
_PERIOD = re.compile(r"\d{4}-\d\d(-\d\d)?|\d\d?[./]\d\d?[./]\d\d(\d\d)?")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    lines_above_rows: int
    """How many lines the titles and the header take."""
    records_above_rows: int
    """The same as DuckDB counts, for which a quoted line break starts no line."""
    spaced: bool
    """A space follows each delimiter."""
    simple: bool
    """The first line is the header, and has nothing but the names."""
    has_quotes: bool = True
    has_only_data: bool = False
    """No row is empty, and the header is not repeated."""
    may_span_lines: bool = False
    """A quoted field may have a line break."""

    def reader(self, lines: Iterable[str]) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.delimiter, strict=True, skipinitialspace=self.spaced, quoting=quoting)


@dataclass(frozen=True)
class _Row:
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))

    @property
    def reach(self) -> int:
        """The width without the empty cells at the end."""
        return next((number for number in range(len(self.cells), 0, -1) if self.cells[number - 1].strip()), 0)

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and self.cells[0].strip() != "#"

    @property
    def has_values(self) -> bool:
        """Whether it has a cell that cannot be a column's name."""
        return any(_NUMBER_OR_DATE.fullmatch(text := cell.strip()) or _EMAIL.fullmatch(text) for cell in self.cells)

    @property
    def names(self) -> set[str]:
        return {cell.strip().strip('\ufeff"').casefold() for cell in self.cells} - {""}

    def heads(self, rows: "list[_Row]") -> bool:
        """Whether it has a word in a column in which the rows have only numbers or dates."""
        return any(
            cell.strip() and not _NUMBER_OR_DATE.fullmatch(cell.strip()) and _are_numbers(rows, index)
            for index, cell in enumerate(self.cells)
        )


def _are_numbers(rows: list[_Row], index: int) -> bool:
    texts = [text for row in rows for cell in row.cells[index : index + 1] if (text := cell.strip())]
    return bool(texts) and all(map(_NUMBER_OR_DATE.fullmatch, texts))


def find_layout(file: LocalFile, options: FileOptions) -> Layout | None:
    """None if the file has nothing but empty lines."""
    lines = list(islice(file.lines(), _LINES_LOOKED_AT))
    _refuse_other_content(file, lines)
    has_quotes = options.quote != "none"
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    skipped = max(options.skip_rows or 0, 1 if hint else 0)
    delimiter = options.delimiter or (hint[1] if hint else _find_delimiter(file, lines[skipped:], options))
    rows = list(_rows(lines[skipped:], delimiter, skipped))
    if not any(row.filled for row in rows):
        if len(lines) == _LINES_LOOKED_AT:
            raise BadFile(f"{file.label} has no header in its first {_LINES_LOOKED_AT} lines")
        return None
    if options.columns:
        return Layout(delimiter, _names(file.label, list(options.columns)), skipped, skipped, False, False, has_quotes)
    header = next(row for row in rows if row.filled) if options.skip_rows is not None else _find_header(file, rows)
    if options.skip_rows is None:
        _refuse_units(file, [row for row in rows if row.line > header.line and row.filled])
    cells = header.cells[: header.reach]
    text = lines[header.line - 1]
    spaced = len(cells) > 1 and text.count(delimiter + " ") >= len(cells) - 1
    simple = header.last_line == 1 and header.reach == len(header.cells) and not spaced
    names = _names(f"{file.label}, line {header.line}", cells)
    return Layout(delimiter, names, header.last_line, skipped + rows.index(header) + 1, spaced, simple, has_quotes)


def _refuse_other_content(file: LocalFile, lines: list[str]) -> None:
    start = "".join(lines[:5]).lstrip().lower()
    if start.startswith(("<!doctype", "<html", "<?xml")):
        raise BadFile(f"{file.label} is a web page or XML, not CSV")
    if start.startswith("```"):
        raise BadFile(f"{file.label} starts with a Markdown code fence; remove the lines of ```")
    if "\0" in start[:2]:
        raise BadFile(f"{file.label} is not CSV in this encoding; if it is UTF-16, set file_options.encoding")


def _rows(lines: Iterable[str], delimiter: str, skipped: int = 0) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    ended = skipped
    try:
        for cells in reader:
            yield _Row(ended + 1, skipped + reader.line_num, cells)
            ended = skipped + reader.line_num
    except csv.Error:
        return  # reading the rows in earnest reports it, with its line


def _usual_width(rows: Iterable[_Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. Rows of one cell say nothing about a delimiter."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1 and row.filled)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _find_delimiter(file: LocalFile, lines: list[str], options: FileOptions) -> str:
    """The delimiter that splits most rows into equally many cells, and then into the most."""
    has_one_name = bool(lines) and "," not in lines[0]
    if options.decimal_separator == "," and has_one_name and all(map(_DECIMAL_COMMA.fullmatch, lines[1:])):
        return ";"
    scores = {}
    for delimiter in ",;\t|":
        width, rows = _usual_width(_rows(lines, delimiter))
        scores[delimiter] = (rows, width)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0]:
        raise BadFile(f"{file.label}: {best[0]!r} and {best[1]!r} both split it evenly; set file_options.delimiter")
    return best[0]


def _find_header(file: LocalFile, rows: list[_Row]) -> _Row:
    """Lines above the header are passed over only if they cannot be a table, nor rows of this one."""
    filled = [row for row in rows if row.filled]
    titles = _titles(filled)
    header, *below = filled[len(titles) :]
    names = [cell.strip() for cell in header.cells[: header.reach]]
    line = header.line
    if header.has_values and not _names_periods(header, below):
        doubt = "has a number or a date, or an email address, where a column's name should be"
    elif "" in names[1:]:
        doubt = "leaves a column without a name"
    elif titles and not _is_plainly_header(header, titles, below):
        doubt = "could be the header, or a row under a header that is too short"
    elif any(_may_be_table(block, header) for block in _blocks([row for row in titles if not row.is_comment])):
        doubt = "could be the header, or start a second table"
    elif second := _second_header(header, below):
        doubt, line = "could be the header, or a row", second.line
    else:
        return header
    advice = f". {ONE_COLUMN_ADVICE}" if titles and len(titles[0].cells) == 1 else ""
    raise BadFile(
        f"{file.label}, line {line} {doubt}. Set file_options.skip_rows to the number of lines above the "
        f"header ({line - 1}, if this is the header), or name the file_options.columns if it has none{advice}"
    )


def _blocks(rows: list[_Row]) -> list[list[_Row]]:
    """The runs of rows that no other line interrupts."""
    blocks: list[list[_Row]] = []
    for row in rows:
        if not blocks or row.line > blocks[-1][-1].last_line + 1:
            blocks.append([])
        blocks[-1].append(row)
    return blocks


def _titles(rows: list[_Row]) -> list[_Row]:
    """The first rows that may stand above the table: comments, lone cells, and blocks narrower than the next."""
    width, has_columns = _usual_width(rows)[0], any(row.reach > 1 for row in rows)
    is_narrow = {
        row.line: all(member.reach < min(width, after[0].reach) for member in block[place:])
        for block, after in pairwise(_blocks(rows))
        for place, row in enumerate(block)
    }
    for count, (row, after) in enumerate(pairwise(rows)):
        is_comment = row.is_comment and (row.reach != after.reach or not after.has_values)
        if not (is_comment or (row.reach == 1 < width and has_columns) or is_narrow.get(row.line)):
            return rows[:count]
    return rows[:-1]


def _is_plainly_header(header: _Row, titles: list[_Row], below: list[_Row]) -> bool:
    """Whether the row under the titles is set apart from them, or has words where the rows below have numbers."""
    above = titles[-1]
    is_padded = any(title.reach == 1 < len(title.cells) for title in titles)
    if is_padded and any(row.reach == 1 for row in below[:-1] or below):
        return header.heads(below)  # the titles look just like rows that follow
    is_set_apart = header.line > above.last_line + 1 or (above.is_comment and above.reach != header.reach)
    return (is_set_apart and bool(below or not is_padded)) or header.heads(below[:1]) or header.has_values


def _may_be_table(block: list[_Row], header: _Row) -> bool:
    first, *rows = block
    if not rows or all(row.cells[0].rstrip().endswith(":") for row in block):
        return False
    if first.names & header.names or _are_numbers(rows, 0):
        return True
    if all(row.reach == 1 for row in block):
        return len(block) > _MOST_TITLE_LINES or any(_EMAIL.fullmatch(row.cells[0]) for row in rows)
    # Export details are labels with values. They are no table if the first line cannot be a header.
    is_details = (first.has_values or first.reach == 1) and all(row.reach <= 2 for row in block)
    return not is_details or _are_numbers(block, 1)


def _second_header(header: _Row, below: list[_Row]) -> _Row | None:
    """A row of words that follows an empty line, and has numbers or dates under it."""
    for first, *rows in _blocks([header, *below])[1:]:
        if first.names != header.names and not first.has_values and first.reach == first.filled and first.heads(rows):
            return first
    return None


def _names_periods(header: _Row, below: list[_Row]) -> bool:
    """Whether a row's numbers are a run of years or dates, as no row below it has."""

    def is_run(row: _Row) -> bool:
        cells = [text for cell in row.cells if _NUMBER_OR_DATE.fullmatch(text := cell.strip())]
        if len(cells) > 1 and all(re.fullmatch(r"(19|20|21)\d\d", cell) for cell in cells):
            steps = {int(later) - int(earlier) for earlier, later in pairwise(cells)}
            return all(0 < step <= 10 for step in steps) or all(-10 <= step < 0 for step in steps)
        return len(set(cells)) == len(cells) > 1 and all(map(_PERIOD.fullmatch, cells))

    has_dates = any(_PERIOD.fullmatch(cell.strip()) for row in below for cell in row.cells[1:])
    return bool(below) and is_run(header) and not has_dates and not any(map(is_run, below))


def _refuse_units(file: LocalFile, rows: list[_Row]) -> None:
    """A second header row, of units say, has no digit, and has words in a column where every other row has a number."""
    if len(rows) < 3 or rows[0].filled >= rows[1].filled or re.search(r"\d", "".join(rows[0].cells)):
        return
    if rows[0].heads(rows[1:]):
        raise BadFile(
            f"{file.label}, line {rows[0].line} looks like a row of units. To leave it out, set file_options."
            f"skip_rows to {rows[0].last_line} and name the file_options.columns; if it is data, set skip_rows to 0"
        )


def _names(place: str, cells: list[str]) -> tuple[str, ...]:
    tidy = (unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells)
    names = tuple(name or UNNAMED.format(number) for number, name in enumerate(tidy, start=1))
    folded = [name.casefold() for name in names]
    repeated, times = Counter(folded).most_common(1)[0]
    if times > 1:  # by number, since a line that is no header has a row's values
        first = folded.index(repeated) + 1
        raise BadFile(
            f"{place}: the columns {first} and {folded.index(repeated, first) + 1} have the same name; "
            "rename one, or set file_options.skip_rows and name the file_options.columns"
        )
    return names
