"""A part of the saved state as versioned bytes. Reading them can run no code.

A part is a JSON header and then the raw bytes of each array. The state topic stores these buffers
as patches. A file holds them framed and checksummed.
"""

import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, BinaryIO

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from quesift.errors import QuesiftError

FORMAT = 2

Buffer = bytes | bytearray | memoryview
_WORD = struct.Struct("<Q")


class UnusableState(QuesiftError):
    """Saved state is damaged, of a newer format, or for other features.

    The message is a clause about "it", for the caller to add what was read and what to do.
    """


@dataclass(frozen=True, slots=True)
class Part:
    """Plain values and numeric arrays that are saved and restored together."""

    meta: dict[str, Any]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    format: int = FORMAT


class _Versioned(msgspec.Struct):
    format: int


class _Header(_Versioned):
    arrays: list[tuple[str, msgspec.Raw, list[int]]]
    meta: dict[str, Any]


@contextmanager
def interpreting() -> Iterator[None]:
    """Reports saved values that are absent, or of the wrong kind or shape, as damage."""
    try:
        yield
    except (LookupError, TypeError, ValueError, msgspec.DecodeError) as error:
        raise UnusableState("it is damaged: it does not hold what a saved model holds") from error


def check_features(saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Raises UnusableState, naming each difference between two of `InputSettings.shaping`."""
    differences = [
        f"input.{key} was {json.dumps(saved.get(key))} and is now {json.dumps(value)}"
        for key, value in now.items()
        if saved.get(key) != value
    ]
    if differences:
        raise UnusableState("it was learned for other features: " + "; ".join(differences))


def to_buffers(part: Part) -> list[Buffer]:
    """The header, then each array's bytes, which are shared with the live model."""
    shapes = [
        (name, _described(array.dtype), list(array.shape)) for name, array in part.arrays.items()
    ]
    header = msgspec.json.encode(_Header(FORMAT, shapes, part.meta))
    return [header, *(array.ravel().view(np.uint8).data for array in part.arrays.values())]


@cache
def _described(dtype: np.dtype[Any]) -> msgspec.Raw:
    """In JSON, as `np.dtype` takes it. The fields of a record array keep their names."""
    if dtype.fields is None:
        return msgspec.Raw(msgspec.json.encode(dtype.str))
    kinds, offsets = zip(*(field[:2] for field in dtype.fields.values()), strict=True)
    formats = [kind.str for kind in kinds]
    described = {"names": dtype.names, "formats": formats, "offsets": offsets}
    return msgspec.Raw(msgspec.json.encode(described | {"itemsize": dtype.itemsize}))


@lru_cache(64)
def _dtype(described: bytes) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(msgspec.json.decode(described))
    return dtype


def from_buffers(buffers: Sequence[Buffer]) -> Part:
    """The part, with arrays that share the buffers. Raises UnusableState."""
    with interpreting():
        version = msgspec.json.decode(buffers[0], type=_Versioned).format
        if version > FORMAT:
            raise UnusableState(
                f"a newer quesift wrote it in format {version}, and this one reads up to {FORMAT}"
            )
        header = msgspec.json.decode(buffers[0], type=_Header)
        arrays = {
            name: np.frombuffer(buffer, _dtype(bytes(dtype))).reshape(shape)
            for (name, dtype, shape), buffer in zip(header.arrays, buffers[1:], strict=True)
        }
    return Part(header.meta, arrays, version)


def meta_of(header: Buffer) -> dict[str, Any]:
    with interpreting():
        return msgspec.json.decode(header, type=_Header).meta


def write(file: BinaryIO, part: Part) -> None:
    """Append one frame: its length, each buffer behind its own length, and a checksum."""
    body = b"".join(piece for each in to_buffers(part) for piece in (_WORD.pack(len(each)), each))
    file.writelines([_WORD.pack(len(body)), body, xxhash.xxh3_64_digest(body)])


def read(file: BinaryIO, size: int) -> Part:
    """Read one frame from a file of `size` bytes. Raises UnusableState."""
    length = int.from_bytes(file.read(_WORD.size), "little")
    if file.tell() + length + _WORD.size > size:
        raise UnusableState("it is damaged: it ends too soon")
    body = memoryview(file.read(length))
    if file.read(_WORD.size) != xxhash.xxh3_64_digest(body):
        raise UnusableState("it is damaged: a checksum is wrong")
    buffers = []
    while body:
        end = _WORD.size + int.from_bytes(body[: _WORD.size], "little")
        buffers.append(body[_WORD.size : end])
        body = body[end:]
    return from_buffers(buffers)
