"""How many bytes the models of one replica may take, over all its partitions."""

import math
import os
import weakref
from pathlib import Path

from quesift.detector.fleet import Fleet
from quesift.errors import QuesiftError
from quesift.features.layout import Layout
from quesift.settings import Settings

CURE = "Give the replica more memory or raise state.max_memory, or add replicas"

_FOR_THE_PROGRAM = 512 * 1024 * 1024
_FOR_MODELS = 0.7
"""The rest is for journals, and for evicted models until their batch is done."""


class NoRoom(QuesiftError):
    """Saved models do not fit beside those that the replica has."""

    def __init__(self, needed: int, room: int) -> None:
        super().__init__(
            f"The saved models need {needed / 1e6:,.0f} MB, and {max(room, 0) / 1e6:,.0f} MB are"
            f" left for them. {CURE}"
        )


class Memory:
    def __init__(self, settings: Settings) -> None:
        self.limit = int(settings.state.max_memory or default_limit(machine_memory()))
        self._holdings: dict[int, int] = {}

    def share(self) -> "Share":
        """For one partition. What it holds is free again when nothing refers to it."""
        share = Share(self, self._holdings)
        weakref.finalize(share, self._holdings.pop, id(share), None)
        return share

    @property
    def held(self) -> int:
        return sum(self._holdings.values())


class Share:
    def __init__(self, memory: Memory, holdings: dict[int, int]) -> None:
        self.memory, self._holdings = memory, holdings

    @property
    def held(self) -> int:
        return self._holdings.get(id(self), 0)

    @held.setter
    def held(self, size: int) -> None:
        self._holdings[id(self)] = size

    @property
    def room(self) -> int:
        """The most that it could hold now."""
        return self.memory.limit - self.memory.held + self.held

    def reserve(self, needed: int) -> None:
        """Raises NoRoom."""
        if needed > max(self.room, 0):
            raise NoRoom(needed, self.room)
        self.held = needed


def model_bytes(layout: Layout, settings: Settings) -> int:
    """The most that one entity comes to take."""
    return Fleet.model_bytes(layout.width, settings.detector) + layout.new_history().nbytes


def default_limit(machine: int) -> int:
    return int(_FOR_MODELS * max(machine - _FOR_THE_PROGRAM, machine / 8))


def machine_for(limit: int) -> int:
    """The memory of a machine whose `default_limit` is this much."""
    return _FOR_THE_PROGRAM + math.ceil(limit / _FOR_MODELS)


def machine_memory(root: Path = Path("/")) -> int:
    """The least of the machine's memory and the limits of a container or a systemd unit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        # A container may see its own group as the root, and a slice above a unit may have a limit.
        for each in (group, *group.parents):
            text = _text(root / "sys/fs/cgroup" / controllers / each / name).strip()
            limits += [int(text)] if text.isdigit() else []
    return min(limits)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
