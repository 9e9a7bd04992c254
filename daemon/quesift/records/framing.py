"""Confluent's wire format: which schema a record was written with, and where its data starts."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from msgspec import Struct

from quesift.records.batch import Headers
from quesift.records.rejection import Reason, Rejected

_HEADER = "__value_schema_id"
_ID, _GUID = b"\x00", b"\x01"


class Parsed(Struct, frozen=True):
    """A record that came in a format other than JSON, as JSON values."""

    document: Any


Decode = Callable[[bytes], bytes | Parsed]
"""Reads the data of one schema. JSON stays text."""
Lookup = Callable[[Any], tuple[Any, "Lookup"]]
"""Gives the schema that a reference names, and the lookup for that schema's own references."""


class Frame(Struct, frozen=True):
    schema: int | str
    """An id or a GUID."""
    data: bytes
    """For Protobuf, the message indexes come first."""


def is_framed(value: bytes, headers: Headers) -> bool:
    return (value[:1] == _ID and len(value) >= 5) or any(key == _HEADER for key, _ in headers)


def unframe(value: bytes, headers: Headers) -> Frame | None:
    """None for a record with no framing. A header, where there is one, wins over the prefix."""
    header = dict(headers).get(_HEADER) if headers else None
    framed = value if header is None else header
    size = {_ID: 5, _GUID: 17}.get(framed[:1])
    if size is None and header is None:
        return None
    if size is None or len(framed) < size:
        raise Rejected(Reason.MALFORMED, "the record's schema id is damaged")
    schema = int.from_bytes(framed[1:5]) if size == 5 else str(UUID(bytes=framed[1:17]))
    return Frame(schema, framed[size:] + (b"" if header is None else value))
