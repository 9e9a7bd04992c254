"""Baselines: models learned from trusted history, for new models to start from.

The file is a signature line, a part with the features, the entities and their rests, and then one
part for each entity's detector. It has no topic or partition in it, since a live stream is seldom
cut up as the history was.
"""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from quesift.detector.fleet import Fleet
from quesift.errors import QuesiftError
from quesift.features.choice import matches
from quesift.features.layout import Layout, continued
from quesift.settings import Settings
from quesift.state import format_1, snapshot
from quesift.state.drafts import replacing
from quesift.state.snapshot import Part, UnusableState

_SIGNATURE = b"quesift baseline\n"

Rests = Mapping[str | None, list[tuple[int, int]]]
"""The start and length of entities' latest long gaps, in milliseconds, the newest first."""
_SAVED_RESTS = list[tuple[str | None, list[tuple[int, int]]]]


class Baseline:
    """A checked file. It stays open, and a model is read when its entity first appears."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._starts: dict[str | None, int] = {}
        with self._reading():
            self._file = path.open("rb")
            weakref.finalize(self, self._file.close)
            self._size = os.fstat(self._file.fileno()).st_size
            if self._file.read(len(_SIGNATURE)) != _SIGNATURE:
                raise UnusableState("it is not a baseline")
            header = snapshot.read(self._file, self._size).meta
            self.layout = Layout.from_dict(format_1.layout_fields(header["layout"]))
            self.rests: Rests = dict(msgspec.convert(header.get("rests", []), _SAVED_RESTS))
            saved = header["features"]
            snapshot.check_features(saved, _asked_of(saved, self.layout, settings))
            for entity in header["entities"]:
                self._starts[entity] = self._file.tell()
                self._read(entity)
            for entity in header["entities"][:1]:
                self.state(entity, self.layout)

    @property
    def entities(self) -> KeysView[str | None]:
        """Those that have a model. It is None alone when there are no entities."""
        return self._starts.keys()

    def fits(self, layout: Layout) -> bool:
        """Whether its models have any of these columns."""
        return layout is self.layout or not set(layout.columns).isdisjoint(self.layout.columns)

    def serves(self, entity: str | None, layout: Layout) -> bool:
        return entity in self._starts and self.fits(layout)

    def state(self, entity: str | None, layout: Layout) -> dict[str, np.ndarray]:
        """A new copy of the entity's model, for these features and ready for another stream."""
        settings = self._settings
        fleet = Fleet(self.layout.width, settings.detector, settings.input.timezone)
        slot = self._add(fleet, entity)
        if layout.columns != self.layout.columns:
            fleet.reshape(continued(self.layout.columns, layout.columns))
        fleet.rebase(slot)
        return fleet.state(slot)

    def add_to(self, fleet: Fleet, entity: str | None, layout: Layout) -> int:
        """Put that copy in a fleet, and give its slot."""
        if layout.columns != self.layout.columns:
            return fleet.add(self.state(entity, layout))
        fleet.rebase(slot := self._add(fleet, entity))
        return slot

    def _add(self, fleet: Fleet, entity: str | None) -> int:
        with self._reading():
            part = self._read(entity)
            old = part.format == 1
            return format_1.add_model(fleet, part.arrays) if old else fleet.add(part.arrays)

    def _read(self, entity: str | None) -> Part:
        self._file.seek(self._starts[entity])
        part = snapshot.read(self._file, self._size)
        if part.meta["entity"] != entity:
            raise UnusableState("it is damaged, or was overwritten while in use")
        return part

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with snapshot.interpreting():
                yield
        except OSError as error:
            raise QuesiftError(
                f"Cannot read the baseline {self._path}: {error.strerror}. Check state.baseline"
            ) from error
        except UnusableState as error:
            raise QuesiftError(
                f"Cannot use the baseline {self._path}: {error}. Make one for these settings with"
                " `quesift score HISTORY --save-baseline FILE`, or unset state.baseline"
            ) from error


def _asked_of(saved: dict[str, Any], layout: Layout, settings: Settings) -> dict[str, Any]:
    """The live settings, less what may differ between a file of history and a topic."""

    def named(patterns: Iterable[str]) -> list[bool]:
        return [matches(name, patterns, ("",)) for name in layout.names[: layout.amounts]]

    live = settings.input
    harmless = {
        "entity": live.entity and saved["entity"],
        "exclude": not any(named(set(live.exclude) - set(saved["exclude"]))),
        "features": live.features == "auto"
        or (
            all(named(live.features))
            and all(any(named([path])) for path in {*live.features} - {*live.categories})
        ),
    }
    return live.shaping() | {key: saved[key] for key in harmless if harmless[key]}


def load_baseline(settings: Settings) -> Baseline | None:
    """The file that `state.baseline` names, if any. One serves every partition."""
    return None if settings.state.baseline is None else Baseline(settings.state.baseline, settings)


def write_baseline(
    path: Path,
    settings: Settings,
    layout: Layout,
    entities: Sequence[str | None],
    state_of: Callable[[str | None], dict[str, np.ndarray]],
    rests: Rests,
) -> None:
    """Replace the file whole, so that a daemon with the old one open is not disturbed."""
    header = {
        "features": settings.input.shaping(),
        "layout": layout.to_dict(),
        "entities": entities,
        "rests": [(entity, rests[entity]) for entity in entities if entity in rests],
    }
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(_SIGNATURE)
        snapshot.write(file, Part(header))
        for entity in entities:
            snapshot.write(file, Part({"entity": entity}, state_of(entity)))
