"""CSV files. DuckDB reads a well-formed one as it is, and any other from a tidied copy."""

import csv
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from duckdb import DuckDBPyConnection, Error

from streamcheck.config.files import FileOptions
from streamcheck.engines.errors import NoFiles
from streamcheck.readers.files.copies import LocalFile, Scratch
from streamcheck.readers.files.csv_layout import MAX_ROW_BYTES, ONE_COLUMN_ADVICE, UNNAMED, Layout, find_layout
from streamcheck.readers.files.listing import BadFile
from streamcheck.readers.files.sql import ROWS, column_types, literal, path_list, quoted
from streamcheck.readers.files.table import FileGroup, Format, Proofs, RawColumn, ReaderCall
from streamcheck.readers.files.totals import FIRST_ROWS, LAST_ROWS, find_totals

# A smaller buffer slows a scan by a quarter. A larger one gains little, and takes memory for each thread.
_STRICT = (
    f"strict_mode = true, compression = 'none', max_line_size = {MAX_ROW_BYTES}, buffer_size = {4 * MAX_ROW_BYTES}"
)
_LENIENT = "strict_mode = false, null_padding = true"
_TAIL_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 16  # larger blocks leave the processor's cache
_ALL_BUT_QUOTES_AND_LINE_ENDS = bytes(set(range(256)) - set(b'"\r\n'))
_QUOTE_ADVICE = "If quotes in this file are ordinary characters, set file_options.quote to none"


class Csv(Format):
    finds_malformed_rows = False

    def __init__(self, files: Sequence[LocalFile], options: FileOptions, scratch: Scratch, proofs: Proofs) -> None:
        self._layouts = {file: layout for file in files if (layout := find_layout(file, options))}
        if not self._layouts:
            raise NoFiles(f"{files[0].label} is empty")
        super().__init__(list(self._layouts), options, scratch, proofs)
        for file in self.files:
            if ("layout", file.path) in proofs:
                self._layouts[file] = proofs["layout", file.path]
                continue
            is_plain = self._layouts[file].simple and file.encoding == "utf-8" and not options.skip_footer
            if not is_plain or self._survey(file):
                self._settle_quotes(file)
            if not is_plain:
                self._tidy(file)
            if options.skip_rows is None and not self._layouts[file].has_only_data:
                self._refuse_lone_name(file)
            if options.skip_footer is None:
                self._refuse_totals(file)
            if is_plain:
                proofs["layout", file.path] = self._layouts[file]

    def groups(self, duckdb: DuckDBPyConnection) -> list[FileGroup]:
        alike = defaultdict(list)
        for file in self.files:
            # Footers are counted from the end of each file.
            alone = file if self.options.skip_footer else None
            alike[self._layouts[file], file in self._copies, file.encoding, alone].append(file)
        return [self._group(files) for files in alike.values()]

    def recover(self, duckdb: DuckDBPyConnection) -> None:
        for file in self.files:
            if file not in self._copies:
                self._settle_quotes(file)
                self._tidy(file)

    def require_same_columns(self) -> None:
        names = {file: {name.casefold() for name in self._layouts[file].names} for file in self.files}
        first = self.files[0]
        for file in self.files:
            if different := names[file] ^ names[first]:
                raise BadFile(f"only one of {first.label} and {file.label} has the column {min(different)!r}")

    def line_of(self, file: LocalFile, column: str, value: str) -> int | None:
        names = [name.casefold() for name in self._layouts[file].names]
        if column.casefold() not in names:
            return None
        index = names.index(column.casefold())
        return next((line for line, cells in self._rows(file) if cells[index].strip() == value), None)

    @property
    def delimiters(self) -> set[str]:
        return {self._layouts[file].delimiter for file in self.files}

    def _group(self, files: list[LocalFile]) -> FileGroup:
        layout, is_copy = self._layouts[files[0]], files[0] in self._copies
        columns, where = [RawColumn(name) for name in layout.names], self._where(layout)
        if not is_copy:
            original = ReaderCall("read_csv", _dialect(layout), where)
            return FileGroup(files, columns, replace(original, options=f"{original.options}, {_STRICT}"), original)
        # Its rows are known to be whole, so DuckDB may overlook what is untidy in the original.
        options = f"{_dialect(layout, in_one_piece=True)}, {_LENIENT}, encoding = {literal(files[0].duckdb_encoding)}"
        if self.options.skip_footer:
            where += f" QUALIFY row_number() OVER () <= count(*) OVER () - {self.options.skip_footer}"
        copy = replace(layout, records_above_rows=1, has_quotes=True)
        call = ReaderCall("read_csv", f"{_dialect(copy)}, {_STRICT}", self._where(layout))
        cell = "nullif(ltrim({}, ' '), '')" if layout.spaced else "{}"
        return FileGroup(files, columns, call, ReaderCall("read_csv", options, where, cell))

    def _keeps_empty_rows(self, layout: Layout) -> bool:
        """With one column, an empty line is how a NULL is written."""
        return self.options.empty_rows == "keep" or (self.options.empty_rows is None and len(layout.names) == 1)

    def _where(self, layout: Layout) -> str:
        if layout.has_only_data:
            return ""
        tests = []
        if not self._keeps_empty_rows(layout):
            tests.append(f"trim(concat({', '.join(map(quoted, layout.names))})) <> ''")
        # Files that were joined with `cat` repeat their header. After a byte order mark, its first quotes are text.
        first, *others = map(quoted, layout.names)
        bare = f"trim({first}, chr(65279) || '\"')"
        if layout.names[0] == UNNAMED.format(1):
            bare = f"coalesce(nullif({bare}, ''), {literal(layout.names[0])})"
        cells = ", ".join(f"lower(trim({cell}))" for cell in (bare, *others))
        names = ", ".join(literal(name.lower()) for name in layout.names)
        is_header = f"[{cells}] IS NOT DISTINCT FROM [{names}]"
        tests.append(f"NOT ({is_header}{'' if others else f' AND prefix({first}, chr(65279))'})")
        # Most rows show by their first character that they are data, and are spared those tests.
        letter = layout.names[0].lower()[0]
        is_data = f"{first} BETWEEN '#' AND '~' AND ascii({first}) NOT IN ({ord(letter)}, {ord(letter.upper()[0])})"
        return f"WHERE CASE WHEN {is_data} THEN true ELSE {' AND '.join(tests)} END"

    def _survey(self, file: LocalFile) -> bool:
        """Looks for bad bytes, empty rows and repeated headers. True if a quote may be an ordinary character."""
        layout, has_quote, has_open_quote, headers = self._layouts[file], False, False, 0
        delimiter = re.escape(layout.delimiter.encode())
        empty_row = re.compile(rb"\n[\s\xc2\xa0\"%b]+?(?:[\r\n]|$)" % delimiter)
        # A line that starts with the header's first word, in any letter case or quoting.
        word_end = rb'[\s"\x80-\xff%b]|$' % delimiter
        word = re.split(word_end, layout.names[0].encode())[0]
        start = rb"%b(?=%b)" % (re.escape(word), word_end)
        if layout.names[0] == UNNAMED.format(1):
            start += b"|" + delimiter
        repeated = re.compile(rb'\n(?:\xef\xbb\xbf)?[" ]*(?:%b)' % start, re.IGNORECASE)
        # One quick search clears most blocks of both.
        letters = re.escape(word[:1] + word[:1].swapcase())
        odd_start = re.compile(rb'\n"?+[\s"\x80-\xff%b%b]' % (delimiter, letters))
        has_other_rows = len(layout.names) == 1 and not self._keeps_empty_rows(layout)
        with file.path.open("rb") as stream, file.decoding():
            header = stream.readline(MAX_ROW_BYTES).removeprefix(b"\xef\xbb\xbf").strip()
            stream.seek(0)
            while (block := b"".join((b"\n", stream.read(_BLOCK_BYTES), stream.readline()))) != b"\n":
                self.scratch.check_time_limit()
                if not block.isascii():
                    block.decode()  # DuckDB looks only at the columns that a statement uses
                if b'"' in block:
                    quotes = block.translate(None, _ALL_BUT_QUOTES_AND_LINE_ENDS)
                    has_quote, has_open_quote = True, has_open_quote or b'"' in quotes.replace(b'""', b"")
                if not has_other_rows and odd_start.search(block):
                    headers += len(repeated.findall(block))
                    has_other_rows = headers > 1 or b"\r" in header or bool(empty_row.search(block))
        has_only_data = headers == 1 and not has_other_rows
        self._layouts[file] = replace(layout, has_only_data=has_only_data, may_span_lines=has_open_quote)
        return has_open_quote or (has_quote and layout.delimiter == "\t")

    def _settle_quotes(self, file: LocalFile) -> None:
        """Finds a stray quote: one that makes a single field of lines which each have all the fields of a row."""
        layout = self._layouts[file]
        if self.options.quote is not None:
            return

        def are_rows(lines: Iterator[str]) -> bool:
            return all(line.count(layout.delimiter) == len(layout.names) - 1 for line in lines if line.strip())

        lines, position, swallowing = file.lines(), 0, None
        try:
            for first, last, _ in self._records(file):
                if last > first:
                    if not are_rows(islice(lines, first - 1 - position, last - position)):
                        return  # a field with a line break, so its writer does quote
                    position, swallowing = last, swallowing or first
        except BadFile:
            if layout.delimiter != "\t":
                raise
        else:
            if swallowing is None:
                return
        # Tab-separated values have no quoting, unless the file shows it.
        if layout.delimiter == "\t" and are_rows(islice(file.lines(), layout.lines_above_rows, None)):
            self._layouts[file] = replace(layout, has_quotes=False)
        elif swallowing:
            raise BadFile(
                f"{file.label}, line {swallowing}: a quote joins lines that could each be a row. {_QUOTE_ADVICE}; "
                "if the field does have line breaks, set it to double"
            )

    def _refuse_lone_name(self, file: LocalFile) -> None:
        """With one column and no byte order mark, a repeated header cannot be told from a value."""
        name, *others = self._layouts[file].names
        for line, (cell, *_) in () if others else self._rows(file):
            if cell.strip().casefold() == name.casefold():
                raise BadFile(
                    f"{file.label}, line {line} repeats the header. Remove it; if it is data, set "
                    f"file_options.skip_rows to {self._layouts[file].lines_above_rows - 1}"
                )

    def _refuse_totals(self, file: LocalFile) -> None:
        layout, path = self._layouts[file], self._copies.get(file, file.path)
        width = len(layout.names)

        def every_row() -> Iterator[list[str]]:
            return (cells for _, cells in self._rows(file) if "".join(cells).strip())

        def select(sql: str) -> Sequence[Any] | None:
            rows = f"read_csv({path_list([path])}, {self._group([file]).call.options}, hive_partitioning = false)"
            with suppress(Error), self.scratch.duckdb() as duckdb:
                return duckdb.execute(sql.replace(ROWS, rows)).fetchone()
            return None  # reading its rows says what is wrong with it

        first = list(islice(every_row(), FIRST_ROWS + LAST_ROWS + 1))
        first, last = first[:-LAST_ROWS], first[-LAST_ROWS:]
        if len(first) > FIRST_ROWS:
            with path.open("rb") as stream:
                stream.seek(max(0, stream.seek(0, os.SEEK_END) - max(_TAIL_BYTES, 256 * width)))
                lines = re.split("[\r\n]+", stream.read().decode(errors="replace"))[1:]
            last = []
            for line in lines[::-1]:
                with suppress(csv.Error):
                    cells = next(replace(layout, has_quotes=layout.has_quotes or file in self._copies).reader([line]))
                    if len(cells) >= width and "".join(cells).strip():
                        last.insert(0, cells[:width])
                if len(last) == LAST_ROWS:
                    break
        count = find_totals(first, last, every_row, select)
        places = (line for line, cells in self._rows(file) if "".join(cells).strip())
        if count:
            place = f"line {deque(places, count)[0]}{' or one below it' * (count > 1)}"
            raise BadFile(
                f"{file.label}, {place} has the total of the rows above it, which would be counted twice. "
                f"Set file_options.skip_footer to {count} to leave it out, or to 0 if it is data"
            )
        if count == 0:
            line = next(places)
            raise BadFile(
                f"{file.label}, line {line} has the total of the rows below it, which would be counted twice. To "
                f"leave it out, set file_options.skip_rows to {line} and name the file_options.columns; "
                "if it is data, set file_options.skip_footer to 0"
            )

    def _tidy(self, file: LocalFile) -> None:
        layout, path = self._layouts[file], self.scratch.new_path(file.label)
        with path.open("w", encoding="utf-8", newline="") as copy:
            writer = csv.writer(copy, delimiter=layout.delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writerow(layout.names)
            may_span_lines = False
            for _, cells in self._rows(file):
                writer.writerow(cells)
                may_span_lines = may_span_lines or "\n" in (text := "".join(cells)) or "\r" in text
        self._copies[file] = path
        self._layouts[file] = replace(layout, has_only_data=False, may_span_lines=may_span_lines)

    def _rows(self, file: LocalFile) -> Iterator[tuple[int, list[str]]]:
        """Each row of data with the line that it starts on, or a BadFile at the first that is malformed."""
        layout = self._layouts[file]
        width, keeps_empty = len(layout.names), self._keeps_empty_rows(layout)
        held_back: deque[tuple[int, list[str]]] = deque()
        for line, _, cells in self._records(file):
            if "".join(cells).strip() or (keeps_empty and max(len(cells), 1) == width):
                held_back.append((line, cells or [""]))
            if len(held_back) > (self.options.skip_footer or 0):
                first, row = held_back.popleft()
                if len(row) < width or "".join(row[width:]).strip():
                    raise BadFile(
                        f"{file.label}, line {first}: the row has {len(row)} field{'s' * (len(row) > 1)}, and the "
                        f"header has {width}. Repair it; if it is a note below the data, set file_options.skip_footer"
                        + f". {ONE_COLUMN_ADVICE}"
                        * (width == 1)
                    )
                yield first, row[:width]

    def _records(self, file: LocalFile) -> Iterator[tuple[int, int, list[str]]]:
        """Each record below the header, with its first line and its last."""
        layout = self._layouts[file]
        reader = layout.reader(islice(file.lines(), layout.lines_above_rows, None))
        ended = layout.lines_above_rows
        try:
            for cells in reader:
                if ended % 4096 == 0:
                    self.scratch.check_time_limit()
                yield ended + 1, layout.lines_above_rows + reader.line_num, cells
                ended = layout.lines_above_rows + reader.line_num
        except csv.Error as error:
            cause = f"a field is over {MAX_ROW_BYTES:,} characters long, or " if "field limit" in str(error) else ""
            raise BadFile(
                f"{file.label}, line {ended + 1}: {cause}a quote is not closed where its field ends. {_QUOTE_ADVICE}"
            ) from None


def _dialect(layout: Layout, *, in_one_piece: bool = False) -> str:
    quote = literal('"' if layout.has_quotes else "")
    # Threads guess where a row starts, and a line break in a field can make them refuse a sound file.
    in_one_piece |= layout.may_span_lines and layout.has_quotes
    return (
        f"auto_detect = false, skip = {layout.records_above_rows}, delim = {literal(layout.delimiter)}, "
        f"quote = {quote}, escape = {quote}, columns = {column_types(dict.fromkeys(layout.names, 'VARCHAR'))}"
        f"{', parallel = false' * in_one_piece}"
    )
