"""Finds the table in the first lines of a CSV file. CleverCSV finds its separator."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress, islice
from typing import NamedTuple

from quesift.files.numbers import either_number
from quesift.files.reading import Reading, Unreadable

_SAMPLE_LINES, _SAMPLE_CELLS, _FEWEST_ROWS = 1000, 8000, 12
_REMARK = re.compile("#|```|sep=")


class Row(NamedTuple):
    line: int
    next_line: int
    cells: list[str]
    """Empty if the csv module could not cut it."""


class Layout(NamedTuple):
    separator: str
    header: list[str]
    """Empty if there is none."""
    numeric: list[bool]
    """For each column that has a name or a value."""
    first_line: int
    sample: list[list[str]]
    fits: bool
    """Whether the separator cuts the header as it cuts the records."""

    @property
    def names(self) -> list[str]:
        """A column with no name is called by its position, from 0."""
        names = [" ".join(name.split()) for name in self.header or [""] * len(self.numeric)]
        # numpy.savetxt writes the header as a comment.
        names[0] = names[0].removeprefix("# ")
        # pandas and R write row labels first, unnamed. `features: auto` leaves an id out.
        if not names[0] and any(names) and (self.numeric[0] or "0" in names):
            names[0] = "row id"
        return [name or str(index) for index, name in enumerate(names[: len(self.numeric)])]


def rows_of(lines: Iterable[str], separator: str, first: int) -> Iterator[Row]:
    """Those that are not blank. `first` is the number of the first line."""
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = first + reader.line_num
        try:
            if any(map(str.strip, cells := next(reader))):
                yield Row(line, first + reader.line_num, cells)
        except csv.Error:
            yield Row(line, first + reader.line_num, [])
        except StopIteration:
            return


def find_layout(piece: str, reading: Reading) -> Layout:
    """CleverCSV chooses among the separators that make a table with numbers in it."""
    skipped = max((reading.header_line or 0) - 1, 0)
    lines = list(islice(io.StringIO(piece), skipped, skipped + _SAMPLE_LINES))
    sample = "\n".join([line[:500].strip(" \n") for line in lines if line.strip()][:50])
    marks = "\t;|" if reading.decimal == "," and '"' not in sample else ",\t;|"
    layouts = {m: _layout(lines, skipped + 1, m, reading) for m in reading.separator or marks}
    if not reading.separator and not any(map(_is_table, layouts.values())):
        layouts[" "] = _layout(lines, skipped + 1, " ", reading)
    offered = [m for m in layouts if _is_table(layouts[m])]
    # A list of known incidents has no numbers, and a space may cut one off a name.
    offered = offered or [m for m in layouts if layouts[m].fits and layouts[m].header[1:]]
    offered = offered or [m for m in layouts if any(layouts[m].numeric)][:1] or [*layouts][:1]
    layout = layouts[offered[0]]
    if offered[1:]:
        from clevercsv import Detector

        dialect = Detector().detect(sample.replace("\0", ""), offered)
        layout = layouts.get(getattr(dialect, "delimiter", ""), layout)
    if not layout.fits:
        raise Unreadable(
            f"the header names {_filled(layout.header)} of the columns, but most rows have "
            f"{len(layout.sample[0]) if layout.sample else 'other'} cells between "
            f"{layout.separator!r}. Name every column; give --separator; add --decimal , "
            "if 1,5 is one number; or give --header-line N (0 if there are no names)."
        )
    return layout


def _is_table(layout: Layout) -> bool:
    return layout.fits and len(layout.numeric) > 1 and any(layout.numeric)


def _layout(lines: list[str], first: int, separator: str, reading: Reading) -> Layout:
    rows: list[Row] = []
    for row in rows_of(lines, separator, first):
        reading.limit_columns(len(row.cells))
        cells = [cell.strip() for cell in row.cells]
        if separator == " " and cells[:1] == ["#"]:
            cells = [f"# {name}" for name in cells[1:2]] + cells[2:]
        rows += [row._replace(cells=cells)] * bool(cells)
        if len(rows) >= max(_SAMPLE_CELLS / (len(cells) or 1), _FEWEST_ROWS):
            break
    if not rows:
        return Layout(separator, [], [], first, [], True)
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    whole = [row.cells for row in rows if len(row.cells) == usual]
    # Numbers are where words are outnumbered, the top rows apart. An empty column may yet be one.
    columns = zip(*whole[min(len(whole) // 2, 5) :], strict=True)
    numeric = [words <= numbers for words, numbers in map(_tally, columns)]
    if reading.header_line is None:
        above, header = _header(rows, numeric)
    else:
        above, header = (1, rows[0].cells) if reading.header_line else (0, [])
    sample = [row.cells for row in rows[above:] if len(row.cells) == usual]
    width = max(map(_filled, [header, *sample]))
    line = rows[above].line if rows[above:] else rows[-1].next_line
    fits = not header or len(header) >= width <= usual
    return Layout(separator, header, numeric[:width], line, sample, fits)


def _header(rows: list[Row], numeric: list[bool]) -> tuple[int, list[str]]:
    """How many rows stand above the records, and the names among them if there are any."""
    width = len(numeric)
    whole = {index: row.cells for index, row in enumerate(rows) if len(row.cells) == width}
    first = next((i for i, cells in whole.items() if _is_record(cells, numeric)), None)
    if first is None or not any(numeric):
        # A spreadsheet pads a title with empty cells.
        first = 1 + next((i for i, cells in whole.items() if any(cells[1:])), min(whole))
    gaps = (i for i in range(1, first) if rows[i].line > rows[i - 1].next_line)
    block = max(gaps, default=0)
    # Names are more varied than units or groups, and a blank line parts a title from its table.
    merits = {
        index: (_counts_up(row), _tally(set(row[:width]))[0], index >= block, row[0][:1] != "#")
        for index, (_, _, row) in enumerate(rows[:first])
        if index in whole or not _REMARK.match(row[0])
    }
    if not merits:
        return first, []
    best = max(merits, key=merits.__getitem__)
    # Units may follow the names. No unit starts with a digit, as a record's time or number does.
    amounts = (i for i in whole if any(re.match(r"[-+.]?\d(?!/\D)", cell) for cell in whole[i]))
    others = {*amounts, *(set(range(first)) - whole.keys()), first}
    return min(i for i in others if i > best), rows[best].cells


def _filled(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _tally(cells: Iterable[str]) -> tuple[int, int]:
    """How many are words, and how many are numbers. A missing value is neither."""
    parsed = list(map(either_number, cells))
    return parsed.count(None), sum(x is not None and not math.isnan(x) for x in parsed)


def _is_record(cells: list[str], numeric: list[bool]) -> bool:
    if _counts_up(cells) or set("".join(cells)) <= set("-%$€£"):
        return False
    words, numbers = _tally(compress(cells, numeric))
    # A title has words in its first cell and nothing in the others.
    return not words and bool(numbers or not _tally(cells)[0])


def _counts_up(cells: list[str]) -> bool:
    """pandas calls unnamed columns 0, 1, 2 and so on."""
    names = cells[1:] if cells[0] == "" else cells
    return len(cells) > 2 and names == [str(index) for index in range(len(names))]
