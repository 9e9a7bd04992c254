"""Avro records as JSON values."""

import io
import json
from typing import Any

import fastavro
import msgspec

from quesift.records.framing import Decode, Lookup, Parsed
from quesift.records.record import too_deep


def avro_decoder(schema: Any, lookup: Lookup) -> Decode:
    named: dict[str, Any] = {}
    seen = set()

    def parse(schema: Any) -> Any:
        for reference in schema.references or ():
            if reference.name not in seen:
                seen.add(reference.name)
                parse(lookup(reference))
        return fastavro.parse_schema(json.loads(schema.schema_str), named)

    parsed = parse(schema)
    read = fastavro.schemaless_reader
    if _inspect(parsed, named, {})[1]:
        # The compiled reader has no limit on depth, so a long chain would overflow the C stack.
        # The one in Python is private, so only recursive schemas depend on it.
        from fastavro._read_py import schemaless_reader as read

    def decode(data: bytes) -> Parsed:
        stream = io.BytesIO(data)
        try:
            document = msgspec.to_builtins(read(stream, parsed))
        except RecursionError:
            raise too_deep() from None
        if stream.tell() != len(data):
            raise ValueError("bytes are left over")
        return Parsed(document)

    return decode


def _inspect(
    schema: Any, named: dict[str, Any], records: dict[str, tuple[bool, bool]]
) -> tuple[bool, bool]:
    """Whether a value of this type can take no bytes, and whether it can contain its own type."""
    if isinstance(schema, list):
        branches = [_inspect(branch, named, records) for branch in schema]
        return False, any(recursive for _, recursive in branches)
    if isinstance(schema, str):
        if schema in named:
            return _inspect(named[schema], named, records)
        return schema == "null", False
    kind = schema["type"]
    if kind in ("record", "error"):
        if schema["name"] not in records:
            records[schema["name"]] = (False, True)
            fields = [_inspect(field["type"], named, records) for field in schema["fields"]]
            records[schema["name"]] = (all(f[0] for f in fields), any(f[1] for f in fields))
        return records[schema["name"]]
    if kind in ("array", "map"):
        empty, recursive = _inspect(
            schema["items" if kind == "array" else "values"], named, records
        )
        if empty and kind == "array":
            raise ValueError("a few bytes could claim billions of items that take none")
        return False, recursive
    return kind == "null" or (kind == "fixed" and schema["size"] == 0), False
