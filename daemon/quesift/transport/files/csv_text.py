"""Cuts a CSV file into cells, a piece at a time."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import chardet
import pyarrow as pa
import pyarrow.csv as arrow_csv

from quesift.records.rejection import Reason, Rejection
from quesift.transport.files.reading import PIECE_BYTES, Unreadable

# A table of numbers has too few words to tell one national code page from another.
_USUAL = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_TOTAL = re.compile(r'"?(grand )?(totals?|sum|average|mean)\b', re.IGNORECASE)


class Text:
    """A file's text in pieces of whole lines, with every kind of line end made the same."""

    def __init__(self, stream: io.BufferedReader, encoding: str | None, longest_line: int) -> None:
        head = stream.peek()
        self._encoding = (
            encoding
            or chardet.detect(head, max_bytes=len(head) + 1, include_encodings=_USUAL)["encoding"]
        )
        if self._encoding is None:
            raise Unreadable("it is not CSV, JSON Lines, Parquet or .npy.")
        self._stream = io.TextIOWrapper(stream, self._encoding)
        self._longest = longest_line

    def piece(self) -> str:
        """Empty at the end of the file."""
        return self._read(PIECE_BYTES)

    def line(self) -> str:
        return self._read(0)

    def _read(self, size: int) -> str:
        try:
            text, rest = self._stream.read(size), self._stream.readline(self._longest + 1)
        except UnicodeError:
            raise Unreadable(
                f"it is not all {self._encoding} text. Save it as UTF-8, or name its encoding, "
                "as in --encoding cp1252."
            ) from None
        if len(rest) > self._longest:
            raise Unreadable("a line is longer than input.max_record_bytes. Is it a CSV file?")
        # Each file that was joined on to make this one may have brought a byte order mark.
        return (text + rest).replace("\ufeff", "")


@dataclass(frozen=True, slots=True)
class Cells:
    """Consecutive rows, as one Arrow array of text for each column."""

    columns: list[Any]
    lines: Sequence[int]
    """Where each row starts in the file."""
    rejections: dict[int, Rejection] = field(default_factory=dict)


def rows_of(lines: Iterator[str], separator: str, *, strict: bool = False) -> Any:
    """A csv.reader, for the one dialect that is read."""
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def split(text: Text, piece: str, line: int, separator: str, width: int) -> Iterator[Cells]:
    """The rows of `piece`, which starts at `line`, and of all the text after it."""
    while piece:
        count = piece.count("\n") + (not piece.endswith("\n"))
        columns = _split_tidy(piece, count, separator, width)
        if columns is None:
            cells, count = _split_untidy(piece, text, line, separator, width)
        else:
            cells = Cells(columns, range(line, line + count))
        line += count
        piece = text.piece()
        if not cells.lines:
            continue
        if not piece.strip() and _ends_with_totals(cells.columns[0]):
            cells.rejections[len(cells.lines) - 1] = _malformed(
                cells.lines[-1], "is a row of totals"
            )
        yield cells


def _ends_with_totals(first_column: Any) -> bool:
    matches = [bool(_TOTAL.match(cell)) for cell in first_column[-1000:].to_pylist()]
    return matches[-1] and sum(matches) == 1


def _split_tidy(piece: str, count: int, separator: str, width: int) -> list[Any] | None:
    """Arrow is many times faster than the csv module, but can be used only if a line is a row."""
    blank_row = re.compile(rf'\n[ \t"{separator}]*\n')
    if blank_row.search("\n" + piece.removesuffix("\n") + "\n"):
        return None
    if '"' in piece and (piece.count('"') % 2 or f'{separator} "' in piece):
        return None
    if separator == " " and (piece[0] == " " or "  " in piece or "\n " in piece):
        return None
    data = piece.encode()
    names = [str(index) for index in range(max(width, _cells_in_first_line(piece, separator)))]
    # Separators at the end of every row are allowed, so long as nothing stands between them.
    types = {name: pa.string() if int(name) < width else pa.null() for name in names}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(column_types=types, null_values=[""], check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != count:
        return None
    return [column.combine_chunks() for column in table.columns[:width]]


def _cells_in_first_line(piece: str, separator: str) -> int:
    line = piece[: piece.find("\n")]
    return 0 if '"' in line else line.count(separator) + 1


def _split_untidy(
    piece: str, text: Text, line: int, separator: str, width: int
) -> tuple[Cells, int]:
    """The rows, and how many lines they took: the last may run on past the piece, in quotes."""
    lines = io.StringIO(piece).readlines()
    reader = rows_of(chain(lines, iter(text.line, "")), separator, strict=True)
    rows: list[list[str]] = []
    starts: list[int] = []
    rejections: dict[int, Rejection] = {}
    blank = [""] * width
    while reader.line_num < len(lines):
        start, fault = line + reader.line_num, None
        try:
            row = next(reader)
        except csv.Error as error:
            if line + reader.line_num > start + 1:
                raise Unreadable(
                    f'line {start}: a quote (") is opened and not closed. Close or remove it.'
                ) from None
            fault = "has an overlong cell" if "limit" in str(error) else "has a stray quote"
        else:
            if not any(map(str.strip, row)):
                continue
            if len(row) < width or any(map(str.strip, row[width:])):
                fault = (
                    f"has {len(row)} cell{'s' * (len(row) > 1)}, but the table has {width} columns"
                )
        if fault:
            rejections[len(rows)] = _malformed(start, fault)
        rows.append(blank if fault else row[:width])
        starts.append(start)
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    return Cells(columns, starts, rejections), reader.line_num


def _malformed(line: int, fault: str) -> Rejection:
    return Rejection(Reason.MALFORMED, f"line {line} {fault}")
