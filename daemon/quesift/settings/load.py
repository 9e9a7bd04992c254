"""Gathers the settings: the file, then the environment, then `--set`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError
from pydantic_core import ErrorDetails

from quesift.errors import SettingsError
from quesift.settings import Settings
from quesift.settings.fields import fields, kinds
from quesift.settings.yaml_text import parse_yaml, safe_key

MAX_FILE_BYTES = 1 << 20
_PREFIX = "QUESIFT_"
_FIELDS = dict(fields(Settings))


def load_settings(path: Path | None = None, overrides: Sequence[str] = ()) -> Settings:
    """Validated settings. Raises SettingsError, whose message never holds a value."""
    tree: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for name, value, origin in (
        *_from_file(path),
        *_from_environment(os.environ),
        *_from_overrides(overrides),
    ):
        _assign(tree, _keys(name), value)
        origins[name] = origin
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise SettingsError(_explain(error, origins)) from None


def _from_file(path: Path | None) -> Iterator[tuple[str, Any, str]]:
    if path is None:
        return
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"cannot read the settings file {path}: {error.strerror}.") from None
    if len(text) > MAX_FILE_BYTES:
        raise SettingsError(f"{path} is over 1 MiB. Is it the settings file?")
    document = parse_yaml(text, str(path)) or {}
    if not isinstance(document, dict):
        raise SettingsError(f"{path} must hold sections, such as `kafka:`, with keys under them.")
    for name, value in document.items():
        yield str(name), value, str(path)


def _from_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, Any, str]]:
    by_flat_name = {name.replace(".", "_"): name for name in _FIELDS if "." in name}
    for variable, text in sorted(environment.items()):
        if not variable.startswith(_PREFIX):
            continue
        rest = variable.removeprefix(_PREFIX).lower()
        if rest in by_flat_name:
            meant = _PREFIX + by_flat_name[rest].replace(".", "__").upper()
            raise SettingsError(f"{variable} needs two underscores between its parts: {meant}.")
        # Kubernetes sets QUESIFT_PORT and the like for a Service named quesift.
        if "__" in rest.strip("_"):
            name = rest.replace("__", ".")
            yield name, _environment_value(name, text, variable), variable


def _environment_value(name: str, text: str, variable: str) -> Any:
    """Variables are filled in by tools that do not quote, so one piece of text stays as it is."""
    accepted = kinds(_FIELDS[name].annotation) if name in _FIELDS else set()
    is_text = accepted & {str, Path} and not accepted & {list, dict}
    if text and (SecretStr in accepted or (is_text and text != "null" and text[-1] != "]")):
        return text
    return parse_yaml(text, variable)


def _from_overrides(overrides: Sequence[str]) -> Iterator[tuple[str, Any, str]]:
    for override in overrides:
        name, equals, text = override.partition("=")
        source = f"--set {safe_key(name.strip())}"
        if not equals:
            raise SettingsError(f"{source}: write section.key=value, such as detector.window=4096.")
        yield name.strip(), parse_yaml(text, source), "--set"


def _keys(name: str) -> list[str]:
    """Splits at dots, except in the key of a mapping, which may be a dotted path itself."""
    keys = name.split(".")
    for depth in range(1, len(keys)):
        field = _FIELDS.get(".".join(keys[:depth]))
        if field is not None and dict in kinds(field.annotation):
            return [*keys[:depth], ".".join(keys[depth:])]
    return keys


def _assign(tree: dict[str, Any], keys: list[str], value: Any, prefix: str = "") -> None:
    """Sections merge key by key. Any other value, a list or a mapping too, replaces the last."""
    key, *deeper = keys
    # A section whose keys are all commented out is null.
    merges = _children(f"{prefix}{key}.") and isinstance(value, dict | None)
    if not (deeper or merges):
        tree[key] = value
        return
    tree[key] = branch = dict(tree[key]) if isinstance(tree.get(key), dict) else {}
    if deeper:
        _assign(branch, deeper, value, f"{prefix}{key}.")
    else:
        for inner_key, inner in (value or {}).items():
            _assign(branch, [str(inner_key)], inner, f"{prefix}{key}.")


def _children(prefix: str) -> list[str]:
    """The keys of a section, given its name and a dot, or nothing for the top level."""
    inside = [name.removeprefix(prefix) for name in _FIELDS if name.startswith(prefix)]
    return [key for key in inside if "." not in key]


def _explain(error: ValidationError, origins: dict[str, str]) -> str:
    faults: dict[str, str] = {}
    for detail in error.errors(include_input=False):
        name, text = _fault(detail)
        sources = [origin for given, origin in origins.items() if _overlap(name, given)]
        # A check of a whole section names the settings in its own words.
        if detail["type"] != "value_error" or not _children(f"{name}." if name else ""):
            text = f"{name}{f' (in {sources[-1]})' if sources else ''}: {text}"
        faults[name] = text if text.endswith("?") else f"{text}."
    lines = list(faults.values())[:20]
    return lines[0] if len(lines) == 1 else "\n  ".join(["wrong settings:", *lines])


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or other.startswith(f"{one}.")


def _fault(detail: ErrorDetails) -> tuple[str, str]:
    """The dotted name of the setting at fault, and what is wrong with it."""
    shown: list[str] = []
    prefix = ""
    # Pydantic also lists each member of a union that it tried, and those are not keys.
    for key in detail["loc"]:
        if f"{prefix}{key}" in _FIELDS or (isinstance(key, int) and _children(f"{prefix}*.")):
            prefix += "*." if isinstance(key, int) else f"{key}."
            shown.append(str(key))
    if detail["type"] == "extra_forbidden":
        key = safe_key(detail["loc"][-1])
        return ".".join([*shown, key]), f"no such setting. {_suggestion(prefix, key)}"
    if detail["type"] == "model_type":
        return ".".join(shown), "needs keys under it, indented, each with a space after its colon"
    text = detail["msg"].removeprefix("Value error, ").rstrip(".")
    return ".".join(shown), text.replace("Input should", "should")


def _suggestion(prefix: str, key: str) -> str:
    """A close key in the same section, or the same key in another, or else all that there are."""
    siblings = _children(prefix)
    key = key.lower().replace("-", "_").replace(".", "_")
    likely = (
        [prefix + name for name in get_close_matches(key, siblings, 1, 0.8)]
        or [name for name in _FIELDS if name.endswith(f".{key}") and "*" not in name]
        or [prefix + name for name in get_close_matches(key, siblings, 1)]
    )
    return f"Did you mean {' or '.join(likely)}?" if likely else f"There are {', '.join(siblings)}"
