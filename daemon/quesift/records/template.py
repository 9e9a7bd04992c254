"""Parses JSON records of a familiar shape straight into columns.

This is a cache and no more. A template takes only records that `open_record` would take, gives
the values it would give, and leaves every other record to it. So it is never saved, and results
do not depend on when it is built. Each record is parsed by itself, never joined to the next.
"""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple

from quesift.records.columns import Cells, Columns
from quesift.records.envelopes import DELETED, WRITES, marks
from quesift.records.record import Record, is_branch, join, open_record
from quesift.records.rejection import Rejected
from quesift.settings.input import InputSettings

_Scalar = int | float | str | bool | None
_Leaf = _Scalar | list[_Scalar]
# msgspec finds a key that is out of order by linear search.
_MOST_FIELDS = 2048


class _Node:
    """An object, or an array with objects or arrays in it, as a generated Struct."""

    def __init__(self, example: Any, path: str, pinned: dict[str, Any]) -> None:
        is_array = type(example) is list
        self.members: list[_Node | str] = []
        fields: list[Any] = []
        for i, (key, value) in enumerate(enumerate(example) if is_array else example.items()):
            name = join(path, '""' if key == "" else key)
            member = _Node(value, name, {}) if is_branch(value) else name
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

    def gather(self, nodes: list[Any], named: dict[str, Cells]) -> None:
        flat = list(chain.from_iterable(map(astuple, nodes)))
        for i, member in enumerate(self.members):
            cells = flat[i :: len(self.members)]
            if isinstance(member, str):
                named[member] = cells
            else:
                member.gather([member.blank if c is None else c for c in cells], named)


class Template:
    """Takes records that have some or all of the example's fields, and no others."""

    def __init__(self, example: Any, settings: InputSettings, wanted: Collection[str]) -> None:
        """`wanted` is every path that will be asked for. Raises ValueError if none can be built."""
        self.example = example
        record = _check(example, settings, wanted)
        self._scopes = record.scopes
        self._root = None
        if is_branch(example):
            pinned = _pins(example, record) if type(example) is dict else {}
            self._root = _Node(example, "", pinned)
        root = self._root.type if self._root else list[_Scalar]
        self._decode = msgspec.json.Decoder(root).decode

    def parse(self, payloads: Sequence[Any]) -> tuple[Columns, list[int]]:
        """The columns, and the indexes of the records that did not fit."""
        nodes: list[Any] = []
        misses = []
        remaining = iter(payloads)
        while len(nodes) < len(payloads):
            try:
                # `extend` keeps what came before a failure, and the iterator goes on after it.
                nodes.extend(map(self._decode, remaining))
            except (msgspec.DecodeError, ValueError, TypeError):
                misses.append(len(nodes))
                nodes.append(self._root.blank if self._root else None)
        columns = Columns(len(nodes), scopes=self._scopes)
        if self._root:
            self._root.gather(nodes, columns.named)
        else:
            columns.named[""] = nodes
        return columns, misses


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


def _pins(example: dict[str, Any], record: Record) -> dict[str, Any]:
    """The keys that a record must have, and their types, to be in the example's envelope."""
    keys = marks(example, record.scopes)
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
