"""One parsed record, as values by dotted path."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from quesift.records.envelopes import unwrap
from quesift.records.rejection import Reason, Rejected, quoted
from quesift.records.typed_values import plain, plain_path
from quesift.records.values import MAX_NAME_LENGTH
from quesift.settings.input import InputSettings

_CONTAINERS = frozenset({dict, list})
_decode = msgspec.json.Decoder().decode
_decode_any_size = msgspec.json.Decoder(float_hook=float).decode
# Python writes bare NaN and Infinity. JavaScript leaves half a surrogate pair where it cuts text.
_NOT_JSON = re.compile(r'(NaN|-?Infinity)|"(?:[^"\\]++|\\.)*+"?')
_ESCAPE = re.compile(r"(?i)\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f][\da-f]{2}))")


@dataclass(slots=True)
class Record:
    fields: dict[str, Any]
    """Every value by its full path, objects and the root "" too. A flat array is one value."""
    scopes: tuple[str, ...] = ("",)
    """What to put before a path to find it: the envelope's body first, the whole record last."""

    def get(self, path: str) -> Any:
        for scope in self.scopes:
            value = self.fields.get(scope + path)
            if value is None:
                parent, index = split_index(scope + path)
                if index is not None:
                    value = element(self.fields.get(parent), index)
            if value is not None:
                return value
        return self.get(plain_path(path)) if "$" in path and plain_path(path) != path else None

    def body(self) -> Iterator[tuple[str, Any]]:
        """The fields inside the envelope, by their paths from there."""
        scope = self.scopes[0]
        if not scope:
            return iter(self.fields.items())
        return ((k[len(scope) :], v) for k, v in self.fields.items() if k.startswith(scope))


def join(parent: str, key: object) -> str:
    return f"{parent}.{key}" if parent else str(key)


def split_index(path: str) -> tuple[str, int | None]:
    """The array and the place in it that a path such as `vector.3` may mean."""
    parent, _, last = path.rpartition(".")
    return parent, int(last) if last.isascii() and last.isdigit() and len(last) < 10 else None


def element(array: object, index: int) -> Any:
    return array[index] if type(array) is list and index < len(array) else None


def is_branch(value: object) -> bool:
    """Whether the value has fields of its own. An array of plain values has not."""
    if type(value) is list:
        return not _CONTAINERS.isdisjoint(map(type, value))
    return type(value) is dict


def most_fields(settings: InputSettings) -> int:
    """A record may have more fields than features, but not without end."""
    return settings.max_features + 1000


def parse_json(text: bytes) -> Any:
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:
            document = _decode_any_size(_NOT_JSON.sub(_mended, text.decode("utf-8-sig")))
            # A lone NaN is a missing number, where a lone null is a tombstone.
            return math.nan if document is None else document
    except RecursionError:
        raise too_deep() from None
    except UnicodeDecodeError:
        problem = "UTF-8 text; give a file --encoding, or bare vectors input.format: float32"
    except msgspec.DecodeError as error:
        problem = f"JSON: {str(error).removeprefix('JSON is malformed: ')}"
    raise Rejected(Reason.MALFORMED, f"the record is not {problem}")


def _mended(token: re.Match[str]) -> str:
    return "null" if token[1] else _ESCAPE.sub(lambda each: "?" if each[1] else each[0], token[0])


def open_record(document: Any, settings: InputSettings) -> Record | None:
    """None for a record that only marks a deletion. Raises Rejected past the limits."""
    try:
        opened = unwrap(document, parse_json)
    except RecursionError:
        raise too_deep() from None
    if opened is None:
        return None
    document, scopes = opened
    fields = {"": document}
    if type(document) in _CONTAINERS:
        _flatten(document, "", settings.max_depth, most_fields(settings), fields)
    return Record(fields, scopes)


def _flatten(node: Any, path: str, depth: int, most: int, fields: dict[str, Any]) -> None:
    if depth == 0:
        raise too_deep()
    if not is_branch(node):
        return
    if len(fields) + len(node) > most:
        raise Rejected(
            Reason.TOO_MANY_FEATURES, f"the record has over {most} fields; see input.max_features"
        )
    longest_key = max(map(len, node), default=0) if type(node) is dict else 0
    if len(path) + longest_key > MAX_NAME_LENGTH:
        raise Rejected(Reason.TOO_LARGE, f"a path is longer than {MAX_NAME_LENGTH} characters")
    if type(node) is dict and not path and "" not in node and not is_branch([*node.values()]):
        fields.update(node)
        return
    prefix = path and path + "."
    items = node.items() if type(node) is dict else ((str(i), v) for i, v in enumerate(node))
    for key, value in items:
        # The empty path is the root's, so an empty key needs another spelling.
        name = prefix + (key or '""')
        if name in fields:
            raise Rejected(Reason.MALFORMED, f"two fields have the path {quoted(name)}")
        fields[name] = value
        if type(value) in _CONTAINERS:
            fields[name] = value = plain(value)
            if type(value) in _CONTAINERS:
                _flatten(value, name, depth - 1, most, fields)


def too_deep() -> Rejected:
    return Rejected(Reason.TOO_DEEP, "the record is nested deeper than input.max_depth")
