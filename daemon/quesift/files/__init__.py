"""Files as a source of records: each is read as one partition, a piece at a time."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from pathlib import Path
from typing import cast

from quesift.errors import QuesiftError
from quesift.files.reading import HEAD_BYTES, Reading, Unreadable
from quesift.records.batch import Batch, Table
from quesift.records.metrics import read_points

__all__ = ["STANDARD_INPUT", "Reading", "RecordFile"]

STANDARD_INPUT = Path("-")

_JSON_LINES = {".jsonl", ".ndjson", ".json"}
_CSV = {".csv", ".tsv"}
_AS_JSON = re.compile(rb"[\s\0\xef\xbb\xbf\xfe\xff]*[{[]")
_OTHER_FORMATS = {
    b"PK\x03\x04": "is a zip archive, a workbook or an .npz. Unpack it, or save it as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it; gzip is read as it is",
    b"\xfd7zXZ": "is compressed with xz. Unpack it; gzip is read as it is",
    b"BZh91AY": "is compressed with bzip2. Unpack it; gzip is read as it is",
    b"ARROW1": "is an Arrow file. Save it as Parquet",
    b"Obj\x01": "is an Avro container. Save it as JSON Lines or Parquet",
}


def _is_metrics(head: bytes) -> bool:
    """By most of the first lines, as one may be a bad record."""
    lines = [line for line in head.splitlines()[:100] if line.strip() and line[:1] != b"#"][:9]
    fits = [isinstance(read_points(line), list) for line in lines]
    return 2 * sum(fits) > len(fits)


class RecordFile:
    """The records of a CSV, JSON Lines, Parquet or .npy file, numbered from 0."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.piped = path == STANDARD_INPUT
        self.name = "standard input" if self.piped else str(path)
        self.progress: float | None = None
        """The share of the file that has been read. None for a pipe."""
        self._path = path
        self._reading = reading

    def __iter__(self) -> Iterator[Batch | Table]:
        """Raises QuesiftError if the file as a whole cannot be read."""
        try:
            with ExitStack() as stack:
                yield from self._pieces(stack)
        except Unreadable as error:
            raise QuesiftError(f"{self.name}: {error}") from None
        except UnicodeError as error:
            raise QuesiftError(
                f"{self.name}: it is not all {getattr(error, 'encoding', 'such')} text. Save it as "
                "UTF-8, or name its encoding, as in --encoding cp1252."
            ) from None
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
            raise QuesiftError(f"cannot read {self.name}: {cause}.") from None

    def _pieces(self, stack: ExitStack) -> Iterator[Batch | Table]:
        piped = self.piped
        if piped and sys.stdin is None:
            raise Unreadable("it is closed. Pipe records in, or name a file.")
        raw = cast(
            BufferedReader,
            sys.stdin.buffer if piped else stack.enter_context(self._path.open("rb", HEAD_BYTES)),
        )
        size = os.fstat(raw.fileno()).st_size if raw.seekable() else 0
        stream, name = raw, self._path.name.lower()
        if raw.peek().startswith(b"\x1f\x8b"):
            stream, name = (
                BufferedReader(gzip.GzipFile(fileobj=raw), HEAD_BYTES),
                name.removesuffix(".gz"),
            )
        head = stream.peek()[: 1 << 16]
        for mark, advice in _OTHER_FORMATS.items():
            if head.startswith(mark):
                raise Unreadable(f"it {advice}.")

        if head.startswith((b"\x93NUMPY", b"PAR1")):
            if piped or stream is not raw or not size:
                raise Unreadable("Parquet and .npy are read from a plain file, not a pipe or gzip.")
            for table, rows in self._arrays(head):
                self.progress = (table.offsets[-1] + 1) / rows
                yield table
            return
        suffix = Path(name).suffix
        is_json = suffix in _JSON_LINES or (suffix not in _CSV and bool(_AS_JSON.match(head)))
        for records in self._text(stream, piped or is_json or _is_metrics(head)):
            self.progress = raw.tell() / size if size else None
            yield records

    # pyarrow takes a while to import, so only the reader that is needed is loaded.

    def _arrays(self, head: bytes) -> Iterator[tuple[Table, int]]:
        if head.startswith(b"PAR1"):
            from quesift.files.parquet import read_parquet

            return read_parquet(self._path, self._reading)
        from quesift.files.npy import read_npy

        return read_npy(self._path, self._reading)

    def _text(self, stream: BufferedReader, by_line: bool) -> Iterator[Batch | Table]:
        if by_line:
            from quesift.files.json_lines import read_json_lines

            return read_json_lines(stream, self._reading)
        from quesift.files.csv_table import read_csv

        return read_csv(stream, self._reading)
