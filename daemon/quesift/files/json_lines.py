"""JSON Lines and line protocol: each line is handed on as a Kafka record's value would be."""

import codecs
import json
import logging
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain

from quesift.files.prometheus import is_range_answer, read_range_answer
from quesift.files.reading import PIECE_BYTES, Reading, Unreadable
from quesift.records.batch import Batch, Table

log = logging.getLogger(__name__)

_ADVICE = "JSON Lines has one record on each line; convert an array with: jq -c '.[]'"


def read_json_lines(stream: BufferedReader, reading: Reading) -> Iterator[Batch | Table]:
    """Blank lines are not records. Lines from a pipe are handed on as soon as they arrive."""
    pieces = _pieces(stream, reading.encoding)
    first = next(pieces, b"\n")
    pieces = chain([first], pieces)
    if is_range_answer(first):
        yield from read_range_answer(pieces, reading)
        return
    count = 0
    for lines in _lines(pieces, reading.input.max_record_bytes):
        values = list(filter(bytes.strip, lines))
        if not values:
            continue
        if count == 0:
            _notice_a_document(values)
        offsets = range(count, count + len(values))
        yield Batch(reading.input.topics[0], 0, offsets, None, [None] * len(values), values)
        count += len(values)


def _notice_a_document(lines: list[bytes]) -> None:
    """One odd first line may be just a bad record, so it takes two to refuse the file."""
    first, second = lines[0].strip(), b"".join(lines[1:2])
    opens = first in (b"[", b"{") or first.startswith((b"[{", b"[["))
    if opens and (second[:1].isspace() or second.endswith(b",")):
        raise Unreadable(f"it is one JSON document. {_ADVICE}")
    if opens:
        log.warning("The first line looks like a whole JSON document. %s", _ADVICE)


def _pieces(stream: BufferedReader, encoding: str | None) -> Iterator[bytes]:
    """The file as UTF-8. Bad bytes in UTF-8 are left in, to reject only their own record."""
    pieces = iter(lambda: stream.read1(PIECE_BYTES), b"")
    encoding = encoding or json.detect_encoding(stream.peek()[:4])
    for text in codecs.iterdecode(pieces, encoding, "surrogateescape"):
        yield text.encode("utf-8", "surrogateescape")


def _lines(pieces: Iterator[bytes], longest: int) -> Iterator[list[bytes]]:
    """Of a line that is too long, only enough is kept for it to be rejected."""
    unfinished = bytearray()
    for piece in pieces:
        lines = piece.splitlines()
        rest = b"" if piece.endswith((b"\n", b"\r")) else lines.pop()
        if lines:
            lines[0] = bytes(unfinished) + lines[0]
            unfinished.clear()
            yield lines
        if len(unfinished) <= longest:
            unfinished += rest
    yield [bytes(unfinished)]
