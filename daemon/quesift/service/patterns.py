"""Finds the entities that an operator means."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from fnmatch import translate

from quesift.records.rejection import quoted
from quesift.results.incident import subject

EVERYTHING = "*"
_SUGGESTIONS = 3


def matcher(patterns: Iterable[str]) -> Callable[[str | None], bool]:
    """Only `*` is special. It also matches the one model that there is without `input.entity`."""
    globs = (re.sub(r"[\[?]", r"[\g<0>]", pattern) for pattern in patterns)
    match = re.compile("|".join(map(translate, globs))).match
    return lambda entity: match(entity or "") is not None


def by_name(topic: str, partition: int, entities: Iterable[str | None]) -> dict[str, str | None]:
    """A partition's entities, under the names that `inspect` and alerts give them."""
    return {subject(topic, partition, entity): entity for entity in entities}


def nearest(pattern: str, entities: Iterable[str | None]) -> list[str]:
    """Names that hold the text in any case, as a host's full name does, or else are like it."""
    text, names = pattern.replace("*", "").casefold(), set(filter(None, entities))
    holding = sorted((name for name in names if text in name.casefold()), key=lambda n: (len(n), n))
    return holding[:_SUGGESTIONS] or get_close_matches(pattern, names, _SUGGESTIONS)


def unknown(pattern: str, entities: Iterable[str | None]) -> str:
    """The error for a pattern that matches none of these."""
    if pattern == EVERYTHING:
        return "There are no models yet."
    near = " or ".join(map(quoted, nearest(pattern, entities)))
    cure = f"Did you mean {near}?" if near else "`quesift inspect` lists those that have."
    return f"No entity that has a model matches {quoted(pattern)}. {cure}"
