"""A tree of dataclasses as named arrays, and back. Nothing in it can run code."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

T = TypeVar("T")
_NUMBERS = "numbers"


def flatten(tree: object) -> dict[str, np.ndarray]:
    """Arrays go under their dotted paths, uncopied. Plain numbers share one array, in order."""
    arrays: dict[str, np.ndarray] = {}
    numbers: list[float] = []

    def visit(node: Any, path: str) -> None:
        for name, kind, optional in _layout(node.__class__):
            value = getattr(node, name)
            if optional:
                numbers.append(value is not None)
            if kind is np.ndarray:
                arrays[path + name] = value
            elif not is_dataclass(kind):
                numbers.append(value)
            elif value is not None:
                visit(value, f"{path}{name}.")

    visit(tree, "")
    return arrays | {_NUMBERS: np.array(numbers, float)}


def unflatten(root: type[T], arrays: Mapping[str, np.ndarray]) -> T:
    """The inverse of `flatten`, on copies. Raises ValueError for arrays of anything else."""

    def build(kind: Any, path: str) -> Any:
        values: list[Any] = []
        for name, inner, optional in _layout(kind):
            if optional and not next(numbers):
                values.append(None)
            elif inner is np.ndarray:
                values.append(np.array(arrays[path + name], order="C"))
            elif is_dataclass(inner):
                values.append(build(inner, f"{path}{name}."))
            else:
                values.append(inner(next(numbers)))
        return kind(*values)

    try:
        numbers = iter(arrays[_NUMBERS].tolist())
        tree: T = build(root, "")
    except (KeyError, StopIteration, TypeError, OverflowError) as error:
        raise ValueError("the arrays are not a whole model") from error
    if next(numbers, None) is not None:
        raise ValueError("the arrays hold more than a model")
    return tree


@cache
def _layout(kind: Any) -> list[tuple[str, Any, bool]]:
    """Each field's name, its type, and whether it may be None."""
    hints = get_type_hints(kind)
    layout = []
    for field in fields(kind):
        choices = get_args(hints[field.name])
        layout.append((field.name, choices[0] if choices else hints[field.name], bool(choices)))
    return layout
