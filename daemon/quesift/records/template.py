"""Parses records of a familiar shape straight into columns.

This is a cache and no more. A template takes only records that `open_record` would take, gives
the values it would give, and leaves every other record to it. So it is never saved, and results
do not depend on when it is built. Each record is parsed by itself, never joined to the next.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import starmap
from operator import attrgetter, iadd
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple

from quesift.records.columns import Columns, concatenated
from quesift.records.envelopes import DELETED, PAYLOAD, WRITES, connect_opening, marks
from quesift.records.framing import Parsed
from quesift.records.metrics.telegraf import as_json, is_line_protocol, parse_lines
from quesift.records.record import Record, is_branch, join, open_record
from quesift.records.rejection import Rejected
from quesift.records.typed_values import may_be_typed
from quesift.settings.input import InputSettings

_Scalar = int | float | str | bool | None
_Leaf = _Scalar | list[_Scalar]
# msgspec finds a key that is out of order by linear search.
_MOST_FIELDS = 2048
_PIECE_VALUES = 768
"""Values parsed at a time. As Python objects, so few reuse memory that is still in the cache."""
_MISFIT = (msgspec.DecodeError, ValueError, TypeError, Rejected)


class Wanted(NamedTuple):
    """Every path that will be asked for."""

    amounts: Sequence[str]
    """Read as one number, so that 1, 1.0 and true need not be told apart."""
    others: Collection[str]


class _Node:
    """An object, or an array with objects or arrays in it, as a generated Struct."""

    def __init__(self, example: Any, path: str, pinned: dict[str, Any], amounts: set[str]) -> None:
        is_array = type(example) is list
        if path and not is_array and may_be_typed(example):
            raise ValueError("an object with some of these keys is read as one value")
        self.members: list[_Node | str] = []
        fields: list[Any] = []
        for i, (key, value) in enumerate(enumerate(example) if is_array else example.items()):
            name = join(path, '""' if key == "" else key)
            member = _Node(value, name, {}, amounts) if is_branch(value) else name
            self.members.append(member)
            if key in pinned and isinstance(member, _Node):
                fields.append((f"f{i}", member.type))
            elif key in pinned:
                fields.append((f"f{i}", pinned[key]))
            else:
                kind = member.type | None if isinstance(member, _Node) else _Leaf
                fields.append((f"f{i}", kind, None))
        self.type: Any = msgspec.defstruct(
            "Node",
            fields,
            rename=None if is_array else {f"f{i}": key for i, key in enumerate(example)},
            array_like=is_array,
            kw_only=True,
            forbid_unknown_fields=True,
            gc=False,
        )
        self.blank = self.type(**{field[0]: None for field in fields})
        self._apart = [
            (member, attrgetter(f"f{i}"))
            for i, member in enumerate(self.members)
            if member not in amounts
        ]
        self._places = {m: i for i, m in enumerate(self.members) if m in amounts}
        # The truth of any other value is packed in its place, which costs less than to skip it.
        self._row = struct.Struct("".join("d" if m in amounts else "?7x" for m in self.members))

    def gather(self, nodes: list[Any], pieces: "_Pieces") -> None:
        for member, get in self._apart:
            if isinstance(member, _Node):
                member.gather([member.blank if n is None else n for n in map(get, nodes)], pieces)
            else:
                pieces[member] += map(get, nodes)
        if len(self._apart) < len(self.members):
            try:
                block = np.frombuffer(b"".join(starmap(self._row.pack, map(astuple, nodes))))
                pieces[self].append(block)
            except struct.error:
                pieces[self].append(reduce(iadd, map(astuple, nodes), []))

    def enter(self, pieces: "_Pieces", columns: Columns) -> None:
        block, width = concatenated(pieces[self]) if self in pieces else [], len(self.members)
        named = columns.named
        for i, member in enumerate(self.members):
            if isinstance(member, _Node):
                member.enter(pieces, columns)
            else:
                named[member] = pieces[member] if member in pieces else block[i::width]
        if isinstance(block, np.ndarray):
            columns.blocks.append((self._places, block.reshape(-1, width)))


_Pieces = defaultdict[_Node | str, list[Any]]
"""The cells of each leaf that is gathered apart, and the blocks of each node's other leaves."""


class Template:
    """Takes records that have some or all of the example's fields, and no others."""

    def __init__(
        self, example: Any, connect: bytes | None, settings: InputSettings, wanted: Wanted
    ) -> None:
        """Raises ValueError if none can be built.

        `connect` is the text of a record, if they come in Connect's envelope.
        """
        self.example = example
        self._opening = connect and connect_opening(connect)
        whole = {"schema": None, "payload": example["payload"]} if connect else example
        record = _check(whole, settings, [*wanted.amounts, *wanted.others])
        self._scopes = scopes = record.scopes
        self._step = max(32, _PIECE_VALUES // len(record.fields))
        amounts, others = ({s + path for s in scopes for path in paths} for paths in wanted)
        path = ""
        if connect:
            example, path = example["payload"], PAYLOAD.rstrip(".")
            scopes = tuple(scope.removeprefix(PAYLOAD) for scope in scopes)
        self._root = None
        if is_branch(example):
            pinned = _pins(example, scopes) if type(example) is dict else {}
            self._root = _Node(example, path, pinned, amounts - others)
        self._type = self._root.type if self._root else list[_Scalar]
        self._decode = msgspec.json.Decoder(self._type).decode

    def parse(self, payloads: Sequence[Any]) -> tuple[Columns, list[int]]:
        """The columns, and the indexes of the records that did not fit."""
        misses: list[int] = []
        if self._opening:
            payloads = [_between(self._opening, payload, b"}") for payload in payloads]
        if not self._root:
            return Columns(
                len(payloads), {"": self._nodes(payloads, 0, misses)}, self._scopes
            ), misses
        pieces: _Pieces = defaultdict(list)
        for start in range(0, len(payloads) or 1, self._step):
            self._root.gather(
                self._nodes(payloads[start : start + self._step], start, misses), pieces
            )
        self._root.enter(pieces, columns := Columns(len(payloads), {}, self._scopes))
        return columns, misses

    def _nodes(self, payloads: Sequence[Any], start: int, misses: list[int]) -> list[Any]:
        nodes: list[Any] = []
        remaining = iter(payloads)
        # Where the first is not JSON text, a first try would only cost each an exception.
        is_json = payloads and type(payloads[0]) is bytes and not is_line_protocol(payloads[0])
        decode = self._decode if is_json else self._second_try
        while len(nodes) < len(payloads):
            try:
                # `extend` keeps what came before a failure, and the iterator goes on after it.
                nodes.extend(map(decode, remaining))
            except _MISFIT:
                try:
                    nodes.append(self._second_try(payloads[len(nodes)]))
                except _MISFIT:
                    misses.append(start + len(nodes))
                    nodes.append(self._root.blank if self._root else None)
        return nodes

    def _second_try(self, payload: Any) -> Any:
        if type(payload) is Parsed:
            return msgspec.convert(payload.document, self._type)
        if is_line_protocol(payload):
            (line,) = parse_lines(payload)
            return msgspec.convert(as_json(line), self._type)
        # A tab is allowed between values and not inside a string, so text is never changed.
        return self._decode(bytes.replace(payload, b"NaN", b"\tnull"))


def _between(opening: bytes, text: Any, ending: bytes) -> bytes | None:
    fits = type(text) is bytes and text.startswith(opening) and text.endswith(ending)
    return text[len(opening) : -len(ending)] if fits else None


def _check(example: Any, settings: InputSettings, wanted: Collection[str]) -> Record:
    # Any leaf may turn out to be an array, which is one level more.
    shallower = settings.model_copy(update={"max_depth": settings.max_depth - is_branch(example)})
    try:
        record = open_record(example, shallower)
    except Rejected:
        record = None
    if record is None or type(example) not in (dict, list) or len(record.fields) > _MOST_FIELDS:
        raise ValueError("the example is past the limits")
    if any(is_branch(record.fields.get(s + path)) for path in wanted for s in record.scopes):
        raise ValueError("columns do not keep whole objects")
    return record


def _pins(example: dict[str, Any], scopes: tuple[str, ...]) -> dict[str, Any]:
    """The keys that a record must have, and their types, to be in the example's envelope."""
    keys = marks(example, scopes)
    if keys is None or any(is_branch(example.get(key)) for key in (DELETED, *keys[:1])):
        raise ValueError("the keys leave the envelope open")
    pinned: dict[str, Any] = {key: Literal[WRITES] if key == "op" else _Leaf for key in keys}
    if DELETED in example:
        pinned[DELETED] = Literal["false"]
    return pinned


def merged(old: Any, new: Any) -> Any:
    """An example with the fields of both. Where their shapes differ the new one wins."""
    if type(old) is dict and type(new) is dict:
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    if type(old) is list and type(new) is list and is_branch(old):
        return [*map(merged, old, new), *old[len(new) :], *new[len(old) :]]
    return old if new is None else new
