"""Reads back what a StateLog wrote."""

import mmap
from collections import deque
from collections.abc import Callable, Iterator
from itertools import accumulate

from quesift.state.log import Chunk, StateLog
from quesift.state.parts import entity_of, is_model
from quesift.state.snapshot import UnusableState
from quesift.state.wire import Bookmark, Patch, chunk_key, read_chunk

_WORTH_A_MAPPING = 32 << 10
_MAPPING = mmap.MAP_PRIVATE | getattr(mmap, "MAP_POPULATE", 0)
_ALIGNMENT = 16


def _blank(sizes: list[int]) -> list[memoryview]:
    """A large part has a mapping of its own, which goes back to the system when it is freed.

    The allocator would keep that memory beside the models', and a restore would need twice theirs.
    """
    *starts, total = accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
    large = total >= _WORTH_A_MAPPING
    whole = memoryview(mmap.mmap(-1, total, _MAPPING) if large else bytearray(total))
    return [whole[start : start + size] for start, size in zip(starts, sizes, strict=True)]


class Replay:
    """Rebuilds one partition's parts from its records in the state topic, taken in any order."""

    def __init__(
        self,
        prefix: bytes,
        bookmark: Bookmark | None,
        wanted: Callable[[str | None], bool] = lambda _: True,
    ) -> None:
        """Of the model of an entity that is not `wanted`, only the header is kept."""
        self._wanted = wanted
        self.keys: set[bytes] = set()
        """Of every chunk seen, whether or not the bookmark names it."""
        chunks = bookmark.chunks() if bookmark else ()
        self._named = {chunk_key(prefix, *chunk): chunk for chunk in chunks}
        self._awaited = deque(self._named)
        self._arrived: dict[bytes, tuple[int, list[Patch]]] = {}
        self._applied: list[Chunk] = []
        self._parts: dict[str, tuple[int, list[memoryview]]] = {}
        self._damage: UnusableState | None = None

    def take(self, key: bytes, value: bytes | None) -> None:
        # A deletion may be part of an aborted transaction, and to repeat one does no harm.
        if value is not None:
            self.keys.add(key)
        if key not in self._named or self._damage:
            return
        try:
            patches = read_chunk(key, value)
            assert value
            # Every model of format 1 is needed, since they are converted together.
            self._arrived[key] = (
                len(value),
                [*map(self._skim, patches)] if value[0] > 1 else patches,
            )
        except UnusableState as error:
            self._damage = error
        while self._awaited and self._awaited[0] in self._arrived:
            key = self._awaited.popleft()
            size, patches = self._arrived.pop(key)
            self._applied.append(Chunk(*self._named[key], size))
            for patch in patches:
                self._apply(patch, self._applied[-1].number)

    def _skim(self, patch: Patch) -> Patch:
        if is_model(patch.part) and not self._wanted(entity_of(patch.part)):
            patch.sizes, patch.writes = patch.sizes[:1], [w for w in patch.writes if w[0] == 0]
        return patch

    def _apply(self, patch: Patch, number: int) -> None:
        if patch.whole:
            self._parts.pop(patch.part, None)
            if patch.sizes:
                self._parts[patch.part] = number, _blank(patch.sizes)
        if patch.part not in self._parts:
            return  # It changes a copy from before the log's start, which a later one replaces.
        buffers = self._parts[patch.part][1]
        for index, (buffer, size) in enumerate(zip(buffers, patch.sizes, strict=True)):
            if len(buffer) != size:
                buffers[index] = memoryview(bytearray(buffer[:size]).ljust(size, b"\0"))
        for index, start, data in patch.writes:
            buffers[index][start : start + len(data)] = data

    def resume(self, log: StateLog) -> Iterator[tuple[str, list[memoryview]]]:
        """Make an empty log continue this one, and hand over the parts. Raises UnusableState."""
        if self._damage:
            raise self._damage
        if missing := sum(key not in self._arrived for key in self._awaited):
            raise UnusableState(
                f"it is damaged: {missing} of {len(self._named)} chunks are missing"
            )
        log.garbage += self.keys - self._named.keys()
        for chunk in self._applied:
            log.append(chunk)
        return self._hand_over(log)

    def _hand_over(self, log: StateLog) -> Iterator[tuple[str, list[memoryview]]]:
        """One part at a time, so that each can be freed as soon as it has become a model."""
        for name in list(self._parts):
            base, buffers = self._parts.pop(name)
            log.inherit(name, base, buffers)
            yield name, buffers
