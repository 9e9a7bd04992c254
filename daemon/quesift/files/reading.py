"""What every file reader is told, and how it matches columns to the names that the user gave."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

from numpy.typing import NDArray

from quesift.records.batch import Table
from quesift.records.rejection import Rejection, quoted
from quesift.settings.input import InputSettings

PIECE_BYTES = 1 << 22
"""About how much of a file is in memory at once."""
HEAD_BYTES = 1 << 24
"""How much of a file shows its format and encoding."""
_SPARE_COLUMNS = 8192


class Unreadable(Exception):
    """The file as a whole cannot be read, or could be read in two ways. Its name is added later."""


@dataclass(frozen=True, slots=True)
class Reading:
    """How to read a file. What is left as None is worked out from the file itself."""

    input: InputSettings
    required: Sequence[str] = ()
    """Columns named on the command line, where a slip would let a label reach the detector."""
    known: Sequence[str] = ()
    """Further names whose spelling a column takes, such as a baseline's features."""
    has_baseline: bool = False
    """Its models are for the entities that the settings name, so no others may be chosen."""
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    header_line: int | None = None
    """The line of a CSV file that names its columns, from 1. 0 means that it has none."""
    as_text: bool = False
    """Leave every cell of a CSV file as it is written, so that 007 does not become 7."""

    def table(
        self,
        first: int,
        rows: int,
        columns: dict[str, NDArray[Any]],
        rejections: dict[int, Rejection] | None = None,
    ) -> Table:
        return Table(self.input.topics[0], 0, range(first, first + rows), columns, rejections or {})

    def limit_columns(self, count: int) -> None:
        """Refuses a table so wide that each row would be rejected, before time is spent on it."""
        most = self.input.max_features
        if self.input.features == "auto" and count > most + _SPARE_COLUMNS:
            raise Unreadable(
                f"it has {count:,} columns, and input.max_features is {most:,}. Raise that, or "
                "name the columns to score in input.features."
            )

    def spell(self, columns: Sequence[str]) -> list[str]:
        """The columns' names, each spelled as the settings do if only case and spacing differ."""
        self.limit_columns(len(columns))
        repeated, count = Counter(columns).most_common(1)[0] if columns else ("", 0)
        if count > 1:
            raise Unreadable(f"{count} columns are called {quoted(repeated)}. Rename all but one.")
        chosen = self.input
        needed = [*self.required, *chosen.text_paths, *filter(None, [chosen.timestamp])]
        wanted = [*self.known, *chosen.exclude, *chosen.copy_fields, *chosen.counters, *chosen.log]
        wanted += [] if chosen.features == "auto" else chosen.features
        present, alike = set(columns), Counter(map(_loose, columns))
        spelling = {_loose(name): name for name in wanted + needed if name not in present}
        names = [
            spelling.get(_loose(name), name) if alike[_loose(name)] == 1 else name
            for name in columns
        ]
        for name in needed:
            if "*" not in name and not any(_overlap(name, column) for column in names):
                nearest = get_close_matches(name, names, 1) or names[:20]
                hint = "Did you mean" if len(nearest) == 1 else "Did you mean one of"
                raise Unreadable(
                    f"there is no column {quoted(name)}. {hint} {', '.join(map(quoted, nearest))}?"
                )
        return names


def _loose(name: str) -> str:
    return re.sub(r"(?<=.)[\s_-]", "", name).casefold()


def _overlap(path: str, column: str) -> bool:
    """A path may lead into a column of vectors, or cover several columns."""
    return f"{path}.".startswith(f"{column}.") or column.startswith(f"{path}.")
