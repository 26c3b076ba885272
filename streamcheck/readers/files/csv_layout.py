"""Finding a CSV file's delimiter and header from its first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile
from typing import Any

from streamcheck.config.files import FileOptions
from streamcheck.readers.files.copies import LocalFile
from streamcheck.readers.files.listing import BadFile

MAX_ROW_BYTES = 2_000_000
_LINES_LOOKED_AT = 200
_MOST_TITLE_ROWS = 20
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/T -]*")
_PERIOD = re.compile(r"\d{4}-\d\d(-\d\d)?|\d\d?[./]\d\d?[./]\d\d(\d\d)?")

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    lines_above_rows: int
    """How many lines the titles and the header take."""
    spaced: bool
    """A space follows each delimiter."""
    simple: bool
    """The first line is the header, and has nothing but the names."""
    has_quotes: bool = True
    has_only_data: bool = False
    """No row is empty, and the header is not repeated."""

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
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def reach(self) -> int:
        """The width without the empty cells at the end."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


def find_layout(file: LocalFile, options: FileOptions) -> Layout | None:
    """None if the file has nothing but empty lines."""
    lines = list(islice(file.lines(), _LINES_LOOKED_AT))
    _refuse_other_content(file, lines)
    has_quotes = options.quote != "none"
    hint = _EXCEL_HINT.fullmatch(lines[0]) if lines else None
    skipped = max(options.skip_rows or 0, 1 if hint else 0)
    delimiter = options.delimiter or (hint[1] if hint else _find_delimiter(file, lines[skipped:]))
    rows = list(_rows(lines[skipped:], delimiter, skipped))
    if not any(row.filled for row in rows):
        if len(lines) == _LINES_LOOKED_AT:
            raise BadFile(f"{file.label} has no header in its first {_LINES_LOOKED_AT} lines")
        return None
    if options.columns:
        return Layout(delimiter, _names(file.label, list(options.columns)), skipped, False, False, has_quotes)
    header = next(row for row in rows if row.filled) if options.skip_rows is not None else _find_header(file, rows)
    if options.skip_rows is None:
        _refuse_units(file, [row for row in rows if row.line > header.line and row.filled])
    cells = header.cells[: header.reach]
    text = lines[header.line - 1]
    spaced = len(cells) > 1 and text.count(delimiter + " ") >= len(cells) - 1
    simple = header.last_line == 1 and header.reach == len(header.cells) and not spaced
    names = _names(f"{file.label}, line {header.line}", cells)
    return Layout(delimiter, names, header.last_line, spaced, simple, has_quotes)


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
    widths = Counter(len(row.cells) for row in rows if row.filled and len(row.cells) > 1)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _find_delimiter(file: LocalFile, lines: list[str]) -> str:
    """The delimiter that splits most rows into equally many cells, and then into the most."""
    scores = {}
    for delimiter in ",;\t|":
        width, rows = _usual_width(_rows(lines, delimiter))
        scores[delimiter] = (rows, width)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]][0]:
        raise BadFile(f"{file.label}: {best[0]!r} and {best[1]!r} both split it evenly; set file_options.delimiter")
    return best[0]


def _find_header(file: LocalFile, rows: list[_Row]) -> _Row:
    width = _usual_width(rows)[0]
    candidates = [row for row in rows if row.filled]
    titles = list(takewhile(lambda row: _is_title(row, rows, width), candidates[:_MOST_TITLE_ROWS]))
    header = candidates[len(titles)] if len(titles) < len(candidates) else candidates[0]
    names = [cell.strip() for cell in header.cells[: header.reach]]
    below = candidates[len(titles) + 1 :]
    if any(map(_NUMBER_OR_DATE.fullmatch, names)) and not _names_periods(header, below):
        doubt = "has a number or a date where a column's name should be"
    elif "" in names[1:]:
        doubt = "leaves a column without a name"
    elif header is not candidates[0] and not _is_plainly_header(header, titles[-1], below):
        doubt = "could be the header, or a row under a header that is too short"
    else:
        return header
    raise BadFile(
        f"{file.label}, line {header.line} {doubt}. Set file_options.skip_rows to the number of lines above the "
        f"header ({header.line - 1}, if this is the header), or name the file_options.columns if it has none"
    )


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
    for index, cell in enumerate(rows[0].cells):
        below = [text for row in rows[1:] for other in row.cells[index : index + 1] if (text := other.strip())]
        if cell.strip() and len(below) > 1 and all(map(_NUMBER_OR_DATE.fullmatch, below)):
            raise BadFile(
                f"{file.label}, line {rows[0].line} looks like a row of units. To leave it out, set file_options."
                f"skip_rows to {rows[0].last_line} and name the file_options.columns; if it is data, set skip_rows to 0"
            )


def _is_title(row: _Row, rows: list[_Row], width: int) -> bool:
    """A line of its own above the table: one cell, a comment, or part of a narrow block that an empty row ends."""
    if row.reach >= width:
        return False
    if row.cells[0].startswith("#") or (row.reach == 1 and any(later.reach > 1 for later in rows)):
        return True
    block = list(takewhile(lambda later: later.filled, rows[rows.index(row) :]))
    below = next((later for later in rows if later.line > block[-1].line and later.filled), None)
    return below is not None and all(member.reach < below.reach for member in block)


def _is_plainly_header(header: _Row, above: _Row, below: list[_Row]) -> bool:
    """Whether a row under a title is set apart from it, or has words where the rows below have numbers."""
    set_apart = header.line > above.last_line + 1 or above.cells[0].startswith("#") or len(above.cells) > above.reach
    return set_apart or any(_NUMBER_OR_DATE.fullmatch(cell.strip()) for row in below[:1] for cell in row.cells)


def _names(place: str, cells: list[str]) -> tuple[str, ...]:
    tidy = (unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells)
    names = tuple(name or f"column{number}" for number, name in enumerate(tidy, start=1))
    folded = [name.casefold() for name in names]
    repeated, times = Counter(folded).most_common(1)[0]
    if times > 1:  # by number, since a line that is no header has a row's values
        first = folded.index(repeated) + 1
        raise BadFile(
            f"{place}: the columns {first} and {folded.index(repeated, first) + 1} have the same name; "
            "rename one, or set file_options.skip_rows and name the file_options.columns"
        )
    return names
