"""The tree of settings, as the loader and the manual see it."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from quesift.settings.section import Section


def fields(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every section and setting by dotted name, each followed by those inside it.

    The entries of a list or a mapping of sections are written `name.*.key`.
    """
    for key, field in section.model_fields.items():
        name = prefix + (field.alias or key)
        yield name, field
        for inner, suffix in _sections(field.annotation, "."):
            yield from fields(inner, name + suffix)


def kinds(annotation: Any) -> set[Any]:
    """Every class that a type annotation mentions, containers included."""
    return {get_origin(annotation) or annotation}.union(*map(kinds, _types_in(annotation)))


def _types_in(annotation: Any) -> list[Any]:
    return [each for each in get_args(annotation) if isinstance(each, type) or get_origin(each)]


def _sections(annotation: Any, suffix: str) -> Iterator[tuple[type[Section], str]]:
    if get_origin(annotation) in (list, tuple, dict):
        suffix += "*."
    elif isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation, suffix
    for inner in _types_in(annotation):
        yield from _sections(inner, suffix)
