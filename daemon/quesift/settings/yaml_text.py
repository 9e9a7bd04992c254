"""Reads YAML without changing what was typed, and without repeating it in an error."""

import re
from itertools import chain
from typing import Any, ClassVar

import yaml

from quesift.errors import SettingsError

MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """Gives a plain value a type only if it is certain to be one.

    YAML 1.1 would make the topic `no` false, the password `0123` 83 and the id `1.10` 1.1. Here
    they stay text, and the setting that receives them converts them if it needs to.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_document(self, node: yaml.Node) -> Any:
        # Aliases can make a few lines stand for billions of values, or contain themselves.
        waiting = [node]
        for _ in range(MAX_VALUES):
            inner = waiting.pop()
            if isinstance(inner, yaml.SequenceNode):
                waiting += inner.value
            elif isinstance(inner, yaml.MappingNode):
                waiting += chain.from_iterable(inner.value)
            if not 0 < len(waiting) < MAX_VALUES:
                break
        if waiting:
            raise _Refused(f"holds over {MAX_VALUES:,} values, once its aliases are written out")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML readers keep the last of two equal keys, which would drop settings unseen.
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise _Refused(
                    f"{safe_key(name)} is given twice, on lines {lines[name]} and {line}. "
                    "Merge the two"
                )
            lines[name] = line
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]{0,30}",
    "float": r"-?(0|[1-9][0-9]{0,6})\.(0|(?!0000)[0-9]{0,7}[1-9])",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


class _Refused(Exception):
    """The text is YAML, but unfit to use."""


def parse_yaml(text: str | bytes, source: str) -> Any:
    """The one document in `text`. `source` names where it came from, for errors."""
    try:
        documents = [each for each in yaml.load_all(text, _Loader) if each is not None]
    except _Refused as error:
        raise SettingsError(f"{source}: {error}.") from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(
            f"{source}: byte {error.position} is not UTF-8 text. Save the file as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        lines = sorted({mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark})
        raise SettingsError(
            f"{source}: not valid YAML at line {' to '.join(map(str, lines))}. Indent with plain "
            "spaces, not tabs, put a space after each colon, and put 'single quotes' round a "
            "value that holds punctuation."
        ) from None
    except (RecursionError, ValueError, LookupError, AttributeError, TypeError):
        raise SettingsError(f"{source}: a value is nested too deeply or wrongly tagged.") from None
    if len(documents) > 1:
        raise SettingsError(f"{source}: holds several YAML documents. Remove the --- between them.")
    return documents[0] if documents else None


def safe_key(key: object) -> str:
    """A key as far as it looks like a name: `password:hunter2`, with no space, is all one key."""
    return re.sub(r"[^\w.$-].*", "...", str(key)[:80], flags=re.DOTALL)
