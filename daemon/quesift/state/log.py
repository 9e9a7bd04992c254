"""One partition's saved state, as a log of patches packed into chunks.

The log starts at the oldest chunk that holds a part's latest whole copy. After that copy come the
part's changed bytes or, for a model, journals. When these have grown to about a third of the state,
the oldest parts are written whole again, a few at each checkpoint, and the log's start moves up.
"""

import secrets
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from quesift.state.blocks import changed_spans
from quesift.state.parts import is_journal, is_model
from quesift.state.snapshot import Buffer
from quesift.state.wire import Patch, Run, chunk_key, write_chunk

CHUNK_BYTES = 256 * 1024
UPKEEP = 2.75
"""Bytes of whole copies that a byte of changes comes to cost. Fewer would leave more to replay."""
_SLACK_BYTES = 16 * 1024
_LEAST_REWRITE_BYTES = 1024 * 1024
_MANY_RUNS = 16
# Upper bounds on MessagePack's framing.
_WRITE_OVERHEAD = 32
_SIZE_OVERHEAD = 9

Record = tuple[bytes, bytes]
Spans = list[tuple[int, int, int]]


class Chunk(NamedTuple):
    writer: str
    number: int
    size: int


class _Saved(NamedTuple):
    base: int
    """The chunk in which the part's latest whole copy begins."""
    size: int
    copy: list[bytes]
    """To find changes in. Nothing, for a model."""

    @classmethod
    def of(cls, name: str, base: int, buffers: Sequence[Buffer]) -> "_Saved":
        return cls(
            base,
            sum(map(len, buffers)),
            [] if is_model(name) or is_journal(name) else [*map(bytes, buffers)],
        )


class StateLog:
    """What the state topic holds for one partition, and what to write to bring it up to date."""

    def __init__(self, prefix: bytes, chunk_bytes: int = CHUNK_BYTES) -> None:
        self.garbage: list[bytes] = []
        """Keys to delete once a commit that no longer names them has succeeded."""
        self._prefix = prefix
        self._chunk_bytes = chunk_bytes
        self._writer = secrets.token_hex(8)
        self._chunks: deque[Chunk] = deque()
        self._runs: Counter[str] = Counter()  # Chunks by writer, oldest first.
        self._parts: OrderedDict[str, _Saved] = OrderedDict()  # Oldest base first.
        self._state_bytes = 0
        self._log_bytes = 0
        self._number = 0
        self._patches: list[Patch] = []
        self._room = chunk_bytes

    def successor(self) -> "StateLog":
        """An empty log to take this one's place, and delete whatever is left of it."""
        fresh = StateLog(self._prefix, self._chunk_bytes)
        written = (chunk_key(self._prefix, chunk.writer, chunk.number) for chunk in self._chunks)
        fresh.garbage = [*self.garbage, *written]
        return fresh

    def append(self, chunk: Chunk) -> None:
        """Count a chunk as the log's last."""
        self._chunks.append(chunk)
        self._runs[chunk.writer] += 1
        self._log_bytes += chunk.size
        self._number = chunk.number + 1

    def inherit(self, name: str, base: int, buffers: Sequence[Buffer]) -> None:
        """Count a part as saved by an earlier writer. Give the oldest base first."""
        if not is_journal(name):
            saved = self._parts[name] = _Saved.of(name, base, buffers)
            self._state_bytes += saved.size

    def runs(self) -> tuple[Run, ...]:
        """The chunks in the log, for the bookmark."""
        runs, first = [], self._number - len(self._chunks)
        for writer, count in self._runs.items():
            runs.append(Run(writer, first, count))
            first += count
        return tuple(runs)

    def write(
        self, changed: Iterable[str], gone: Iterable[str], read: Callable[[str], Sequence[Buffer]]
    ) -> Iterator[Record]:
        """The chunks that record these changes. `read` gives the buffers of any part.

        A journal comes after the models that it is for.
        If they are not all delivered, this log is of no further use.
        """
        before = self._log_bytes
        for name in gone:
            if saved := self._parts.pop(name, None):
                self._state_bytes -= saved.size
                yield from self._pack(name, [], [], whole=True)
        for name in changed:
            yield from self._save(name, read(name))
        if written := self._log_bytes - before + self._chunk_bytes - self._room:
            self._trim()
            budget = max(int((UPKEEP + 1) * written), _LEAST_REWRITE_BYTES)
            yield from self._rewrite_oldest(budget, read)
        if self._patches:
            yield self._seal()
        self._trim()

    def write_ahead(
        self, models: Iterable[str], read: Callable[[str], Sequence[Buffer]]
    ) -> Iterator[Record]:
        """The chunks of these models alone. No commit may name them before the next `write`."""
        for name in models:
            yield from self._save(name, read(name))
        if self._patches:
            yield self._seal()

    def _rewrite_oldest(
        self, budget: int, read: Callable[[str], Sequence[Buffer]]
    ) -> Iterator[Record]:
        # Every restart adds a run, and a commit's metadata has room for only about a hundred.
        budget <<= max(0, len(self._runs) - _MANY_RUNS)
        for _ in range(len(self._parts)):
            bloated = self._log_bytes > (1 + 1 / UPKEEP) * self._state_bytes + _SLACK_BYTES
            if budget <= 0 or not (bloated or len(self._runs) > _MANY_RUNS):
                return
            name, saved = next(iter(self._parts.items()))
            yield from self._save(name, read(name), whole=True)
            self._trim()
            budget -= saved.size

    def _save(self, name: str, buffers: Sequence[Buffer], whole: bool = False) -> Iterator[Record]:
        saved, now = self._parts.get(name), _Saved.of(name, self._number, buffers)
        if not is_journal(name):
            self._state_bytes += now.size - (saved.size if saved else 0)
            if saved and not whole and 0 < len(saved.copy) == len(now.copy):
                spans = [
                    (index, *span)
                    for index, (old, new) in enumerate(zip(saved.copy, now.copy, strict=True))
                    for span in changed_spans(old, new)
                ]
                if 2 * sum(end - start for _, start, end in spans) <= now.size:
                    self._parts[name] = now._replace(base=saved.base)
                    if now.copy != saved.copy:
                        yield from self._pack(name, buffers, spans, whole=False)
                    return
            self._parts[name] = now
            self._parts.move_to_end(name)
        spans = [(index, 0, len(buffer)) for index, buffer in enumerate(buffers)]
        yield from self._pack(name, buffers, spans, whole=True)

    def _pack(
        self, name: str, buffers: Sequence[Buffer], spans: Spans, whole: bool
    ) -> Iterator[Record]:
        """Add the spans to the open chunk, sealing it and opening another as each fills."""
        sizes = list(map(len, buffers))
        patch = self._open(name, whole, sizes)
        for index, start, end in spans:
            view = memoryview(buffers[index])
            while start < end:
                if self._room <= 0:
                    yield self._seal()
                    patch = self._open(name, False, sizes)
                stop = min(end, start + max(self._room, 1))
                patch.writes.append((index, start, view[start:stop]))
                self._room -= stop - start + _WRITE_OVERHEAD
                start = stop
        if self._room <= 0:
            yield self._seal()

    def _open(self, name: str, whole: bool, sizes: list[int]) -> Patch:
        self._patches.append(Patch(name, whole, sizes, []))
        self._room -= len(name.encode()) + _SIZE_OVERHEAD * len(sizes) + _WRITE_OVERHEAD
        return self._patches[-1]

    def _seal(self) -> Record:
        key = chunk_key(self._prefix, self._writer, self._number)
        value = write_chunk(key, self._patches)
        self.append(Chunk(self._writer, self._number, len(value)))
        self._patches, self._room = [], self._chunk_bytes
        return key, value

    def _trim(self) -> None:
        start = next((saved.base for saved in self._parts.values()), self._number)
        while self._chunks and self._chunks[0].number < start:
            chunk = self._chunks.popleft()
            self._runs -= Counter([chunk.writer])
            self._log_bytes -= chunk.size
            self.garbage.append(chunk_key(self._prefix, chunk.writer, chunk.number))
