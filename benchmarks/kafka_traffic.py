"""Correlated Gaussian records for the Kafka benchmarks, in each format that quesift reads."""

import base64
import json
import struct
from collections.abc import Callable, Iterator
from itertools import starmap

import msgspec
import numpy as np

from tests.support.registry import MockRegistry

Encode = Callable[[np.ndarray], list[bytes]]
_CHUNK = 10_000


def chunks(count: int, width: int, flood_from: int | None = None) -> Iterator[np.ndarray]:
    """In a flood, nine records in ten are shifted by four spreads in every feature."""
    rng = np.random.default_rng(0)
    mixing = np.eye(width) + rng.normal(size=(width, width)) / np.sqrt(4 * width)
    for start in range(0, count, _CHUNK):
        rows = rng.normal(size=(min(_CHUNK, count - start), width)) @ mixing
        if flood_from is not None and start >= flood_from:
            rows[rng.random(len(rows)) < 0.9] += 4
        yield (50 + rows).round(4)


def _names(width: int) -> list[str]:
    return [f"sensor_{index:02}" for index in range(width)]


def json_objects(rows: np.ndarray) -> list[bytes]:
    record = msgspec.defstruct("Record", _names(rows.shape[1]), gc=False)
    return list(map(msgspec.json.encode, starmap(record, rows.tolist())))


def formats(width: int, registry: MockRegistry) -> dict[str, tuple[Encode, dict[str, object]]]:
    """By name: the encoder, and the `input` settings that read what it writes."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    names = _names(width)
    fields = [{"name": name, "type": "double"} for name in names]
    avro = json.dumps({"type": "record", "name": "Row", "fields": fields})
    file = descriptor_pb2.FileDescriptorProto(name="row.proto", syntax="proto3")
    message = file.message_type.add(name="Row")
    for number, name in enumerate(names, 1):
        message.field.add(name=name, number=number, type="TYPE_DOUBLE", label="LABEL_OPTIONAL")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    row_message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Row"))

    def protobuf(rows: np.ndarray) -> list[bytes]:
        messages = (row_message(**dict(zip(names, row, strict=True))) for row in rows.tolist())
        return [b"\0" + message.SerializeToString() for message in messages]

    def framed(kind: str, schema: str, encode: Encode) -> tuple[Encode, dict[str, object]]:
        known = registry.register(f"{kind}-{width}", {"schemaType": kind, "schema": schema})
        frame = struct.pack(">bI", 0, known["id"])
        settings = {"registry": {"url": registry.url}}
        return lambda rows: [frame + value for value in encode(rows)], settings

    return {
        "JSON object": (json_objects, {}),
        "JSON array": (lambda rows: list(map(msgspec.json.encode, rows.tolist())), {}),
        "raw float32": (lambda rows: list(map(bytes, rows.astype("<f4"))), {"format": "float32"}),
        # An Avro record of doubles is just those doubles.
        "Avro": framed("AVRO", avro, lambda rows: list(map(bytes, rows.astype("<f8")))),
        "Protobuf": framed(
            "PROTOBUF", base64.b64encode(file.SerializeToString()).decode(), protobuf
        ),
        "JSON Schema": framed("JSON", '{"type": "object"}', json_objects),
    }
