"""CSV as people save it: one record for each row."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from quesift.files.csv_layout import find_layout, rows_of
from quesift.files.numbers import decimal_marks, parse_numbers
from quesift.files.reading import HEAD_BYTES, PIECE_BYTES, Reading, Unreadable
from quesift.records.batch import Table
from quesift.records.rejection import Reason, Rejection

log = logging.getLogger(__name__)

# A table of numbers has too few words to tell one national code page from another.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_IDENTIFIER = re.compile(r"0\d+|\d{16,}")
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?$", re.IGNORECASE)

Cut = tuple[list[Any], Sequence[int], dict[int, str], int]
"""An Arrow array of text for each column, each row's line, faults by row, and the next line."""


def read_csv(stream: io.BufferedReader, reading: Reading) -> Iterator[Table]:
    """Blank rows, and all that stands above the header, are not records."""
    text = io.TextIOWrapper(stream, reading.encoding or _encoding(stream.peek()))

    def read(size: int) -> str:
        """Whole lines: at least one, and at least `size` characters."""
        start, rest = text.read(size), text.readline(reading.input.max_record_bytes + 1)
        if len(rest) > reading.input.max_record_bytes:
            raise Unreadable("a line is longer than input.max_record_bytes. Is it a CSV file?")
        # Each file that was joined on to make this one may have brought a byte order mark.
        lines = (start + rest).replace("\ufeff", "")
        return lines + "\n" * (lines[-1:] not in "\n")

    layout = find_layout(piece := read(PIECE_BYTES), reading)
    if not layout.numeric:
        return
    first, line, separator = 0, layout.first_line, layout.separator
    if line != 2:
        log.info("The records start on line %d. --header-line overrides this.", line)
    names, chosen = reading.spell(layout.names), reading.input
    samples = {
        name: [row[index] for row in layout.sample]
        for index, name in enumerate(names)
        if layout.numeric[index] and not (reading.as_text or name in chosen.text_paths)
    }
    for name in samples.keys() & chosen.copy_fields:
        if any(map(_IDENTIFIER.fullmatch, samples[name])):
            del samples[name]
    marks = dict.fromkeys(samples, reading.decimal) if reading.decimal else decimal_marks(samples)
    piece = piece.split("\n", line - 1)[-1] or read(PIECE_BYTES)
    while piece:
        cells, lines, faults, line = _cut_regular(piece, separator, len(names), line) or _cut_any(
            piece, iter(lambda: read(0), ""), separator, len(names), line
        )
        piece = read(PIECE_BYTES)
        totals = [bool(_TOTAL.match(cell)) for cell in cells[0][-1000:].to_pylist()]
        if not piece.strip() and sum(totals) == 1 and totals[-1]:
            faults[len(lines) - 1] = "is a row of totals"
        columns = {
            name: parse_numbers(c, marks[name], separator, lines) if name in marks else _words(c)
            for name, c in zip(names, cells, strict=True)
        }
        bad = {i: Rejection(Reason.MALFORMED, f"line {lines[i]} {f}") for i, f in faults.items()}
        if lines:
            yield reading.table(first, len(lines), columns, bad)
        first += len(lines)


def _encoding(head: bytes) -> str:
    found = chardet.detect(head, max_bytes=HEAD_BYTES - 1, include_encodings=_ENCODINGS)["encoding"]
    if not found:
        raise Unreadable("it is not CSV, JSON Lines, Parquet or .npy.")
    if found == "Windows-1252":
        log.info("It is not all UTF-8, so it is read as %s. --encoding overrides this.", found)
    return found.replace("ascii", "utf-8")


def _cut_regular(piece: str, separator: str, width: int, line: int) -> Cut | None:
    """Arrow is many times faster than the csv module, but each line must be one whole row."""
    padded = f'{separator} "' in piece or (separator == " " and re.search(r"  |\n ", "\n" + piece))
    blank = re.search(rf'\n[ \t"{re.escape(separator)}]*\n', "\n" + piece)
    if padded or blank or piece.count('"') % 2:
        return None
    data, names, end = piece.encode(), list(map(str, range(width))), line + piece.count("\n")
    with suppress(pa.ArrowInvalid):
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        if line + len(table) == end:
            return [column.combine_chunks() for column in table.columns], range(line, end), {}, end
    return None


def _cut_any(piece: str, later: Iterator[str], separator: str, width: int, line: int) -> Cut:
    """A cell in quotes may run on into `later` lines."""
    cells: list[str] = []
    lines: list[int] = []
    faults, end = {}, line + piece.count("\n")
    for start, after, row in rows_of(chain(io.StringIO(piece), later), separator, line):
        if not row and after > start + 1:
            raise Unreadable(
                f'line {start}: a quote (") is opened and not closed. Close or remove it.'
            )
        if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
            count = f"has {len(row)} cell{'s' * (len(row) > 1)}, but the table has {width}"
            faults[len(lines)] = count if row else "has a stray quote, or an overlong cell"
            row = [""] * width
        cells += row[:width]
        lines.append(start)
        if after >= end:
            end = after
            break
    return [pa.array(cells[i::width], pa.string()) for i in range(width)], lines, faults, end


def _words(column: Any) -> Any:
    texts = pc.utf8_trim_whitespace(column).to_numpy(zero_copy_only=False)
    return np.where(texts == "", None, texts)
