"""From the records of one partition to rows of numbers."""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from quesift.features.categories import code
from quesift.features.decoded import Decoded, Fate, Notice, Rows
from quesift.features.labels import Labels, check_source, paths_of_labels, read_copies, read_labels
from quesift.features.layout import Layout
from quesift.features.revision import NO_MEMORY, Revision
from quesift.features.survey import Survey, missing_feature, no_features
from quesift.features.watch import Watch
from quesift.records.batch import Batch, Table
from quesift.records.columns import Columns, each
from quesift.records.reader import Payload, Reader
from quesift.records.rejection import Rejected, Rejection
from quesift.records.template import Wanted
from quesift.records.values import label
from quesift.settings.input import InputSettings

_AFTER_A_CHANGE = 256


class Decoder:
    """What is learned and scored depends on earlier records alone, never on how they are batched.

    Nor does a record's fate, except that a misfit among a partition's first few is rejected only
    if the rest of its batch shows it up.
    """

    def __init__(self, settings: InputSettings, warmup: int, layout: Layout | None = None) -> None:
        """Without a layout, one is chosen from the first `warmup` usable records."""
        self._settings = settings
        self._reader = Reader(settings)
        self._survey: Survey | None = Survey(settings, warmup)
        self.layout: Layout | None = None
        self._watch: Watch | None = None
        if layout:
            self.adopt(layout)

    @property
    def progress(self) -> float:
        """From 0 to 1, when the features are chosen."""
        return self._survey.progress if self._survey else 1.0

    def decode(self, batch: Batch | Table) -> Decoded:
        """The whole batch, for a reader that does not follow changes of the features.

        Raises RegistryUnavailable before anything has changed. No record makes it raise.
        """
        check_source(batch, self._settings)
        return self._decode(batch, self._reader.payloads(batch), watching=False)[0]

    def follow(
        self, batch: Batch | Table, most: Callable[[], int] = lambda: sys.maxsize
    ) -> Iterator[tuple[Batch | Table, Decoded, Revision | None]]:
        """Like `decode`, in pieces of at most so many records that end where features change.

        `adopt` a revision's layout before asking for the next piece.
        """
        check_source(batch, self._settings)
        payloads = self._reader.payloads(batch)
        start, size = 0, len(batch)
        while True:
            span = slice(start, start + min(size, most()))
            piece = batch if (start, span.stop) == (0, len(batch)) else batch[span]
            decoded, revision = self._decode(piece, payloads and payloads[span], watching=True)
            count = len(decoded.fates)
            yield piece if count == len(piece) else piece[:count], decoded, revision
            if (start := start + count) >= len(batch):
                return
            # Changes come in bursts, and all that was read past one must be read again.
            size = _AFTER_A_CHANGE if revision else 2 * size

    def _decode(
        self, batch: Batch | Table, payloads: Sequence[Payload] | None, watching: bool
    ) -> tuple[Decoded, Revision | None]:
        parts: list[Decoded] = []
        start = 0
        while self._survey and (start < len(batch) or not parts):
            # No more than the survey can take, so that the choice falls at the same record always.
            span = slice(start, start + self._survey.wanted)
            parts.append(self._withhold(self._survey, batch[span], payloads and payloads[span]))
            start = span.stop
        if not parts:
            return self._read(batch, payloads, watching)
        revision = None
        if start < len(batch):
            rest, revision = self._read(batch[start:], payloads and payloads[start:], watching)
            parts.append(rest)
        return _concatenate(parts), revision

    def finish(self) -> Decoded:
        """At the end of the input: chooses the features now, if there are records to go by."""
        labels = Labels(np.zeros(0, np.uint8), {}, [] if self._settings.entity else None)
        chosen = self._choose(self._survey) if self._survey and self.progress else (None, [])
        return self._decoded(Columns(0), labels, self._no_rows(), *chosen)

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """JSON values and arrays, for `restore`."""
        meta = {"layout": self.layout and self.layout.to_dict()}
        if self._survey:
            return meta, {"withheld": self._survey.state()}
        return meta, {"watch": self._watch.state()} if self._watch else {}

    @classmethod
    def restore(
        cls,
        settings: InputSettings,
        warmup: int,
        meta: dict[str, Any],
        arrays: dict[str, NDArray[Any]],
    ) -> Self:
        """Raises ValueError if this is not what `state` gave."""
        if meta.get("layout") is not None:
            layout = Layout.from_dict(meta["layout"])
            # There may be more memory now.
            left_out = {path: why for path, why in layout.left_out.items() if why != NO_MEMORY}
            decoder = cls(settings, warmup, replace(layout, left_out=left_out))
            if decoder._watch and "watch" in arrays:
                decoder._watch.restore(arrays["watch"])
            return decoder
        decoder = cls(settings, warmup)
        if decoder._survey is None or "withheld" not in arrays:
            raise ValueError("the state has neither features nor withheld records")
        decoder._survey.restore(arrays["withheld"])
        return decoder

    def adopt(self, layout: Layout) -> None:
        """Read these features from the next record on."""
        if self.layout and self.layout.sources != layout.sources:
            self._reader.forget_template()
        self.layout, self._survey = layout, None
        self._watch = self._watch or Watch(self._settings, layout)
        self._watch.adopt(layout)
        vectors = [source.path for source in layout.sources if source.length is not None]
        self._wanted = Wanted(
            [source.path for source in layout.sources if source.length is None],
            [*vectors, *paths_of_labels(self._settings), *self._settings.categories],
        )

    def _read(
        self, batch: Batch | Table, payloads: Sequence[Payload] | None, watching: bool
    ) -> tuple[Decoded, Revision | None]:
        columns = self._reader.in_bulk(batch, payloads)
        labels = read_labels(batch, columns, self._settings)
        rows, revision = self._rows(columns, labels), None
        if watching and self._watch:
            count, revision = self._watch.review(columns, labels, rows.values)
            if count < len(batch):
                return self._read(batch[:count], payloads and payloads[:count], False)[0], revision
        self._reader.learn(columns, payloads, labels.rejections, self._wanted)
        return self._decoded(columns, labels, rows, None, []), revision

    def _rows(self, columns: Columns, labels: Labels) -> Rows:
        """Reads the features, and rejects the records whose features will not do."""
        layout = self.layout
        assert layout is not None
        faults: dict[int, Rejection] = {}
        scalars = self._wanted.amounts
        plain = columns.numbers(scalars) if len(scalars) == len(layout.sources) else None
        blocks = [s.read(columns, faults) for s in layout.sources] if plain is None else [plain]
        for category in layout.categories:
            codes = each(lambda value: code(label(value)), columns.cells(category.path))
            blocks.append(np.array(codes, np.float64)[:, None])
        if plain is None or layout.categories:
            values = np.empty((columns.n, len(layout.names)))
            with np.errstate(invalid="ignore"):
                np.concatenate(blocks, axis=1, out=values)
        else:
            values = plain
        for i, fault in faults.items():
            labels.reject(i, fault)
        present = np.isfinite(values)
        if not present.all():
            values[~present] = np.nan
            usable = labels.fates == Fate.READY
            for i in np.flatnonzero(usable & ~present.any(axis=1)).tolist():
                labels.reject(i, no_features(layout.names).rejection)
            if self._settings.missing == "reject":
                for i in np.flatnonzero(usable & ~present.all(axis=1)).tolist():
                    labels.reject(i, missing_feature(layout.names[present[i].argmin()]).rejection)
        entities: Any = labels.entities
        if not labels.fates.any():
            return Rows(values, entities, labels.times)
        ready = labels.fates == Fate.READY
        return Rows(
            values[ready],
            None if entities is None else list(compress(entities, ready.tolist())),
            None if labels.times is None else labels.times[ready],
        )

    def _withhold(
        self, survey: Survey, batch: Batch | Table, payloads: Sequence[Payload] | None
    ) -> Decoded:
        columns = self._reader.one_by_one(batch, payloads)
        labels = read_labels(batch, columns, self._settings)
        early = []
        for i in np.flatnonzero(labels.fates == Fate.READY).tolist():
            young = survey.is_young
            entity = None if labels.entities is None else labels.entities[i]
            time = None if labels.times is None else int(labels.times[i])
            try:
                survey.offer(columns.records[i], entity, time)
                if young:
                    early.append(i)
            except Rejected as fault:
                labels.reject(i, fault.rejection)
        # These stay in the survey, so that its choice is the same however they were batched.
        for i in early:
            if misfit := survey.misfit(columns.records[i]):
                labels.reject(i, misfit.rejection)
        labels.fates[labels.fates == Fate.READY] = Fate.WITHHELD
        chosen = (None, []) if survey.wanted else self._choose(survey)
        return self._decoded(columns, labels, self._no_rows(labels.times), *chosen)

    def _choose(self, survey: Survey) -> tuple[Rows | None, list[Notice]]:
        withheld = survey.withheld()
        layout, notices = survey.choose(withheld)
        if layout is None:
            return None, notices
        self.adopt(layout)
        labels = Labels(
            np.zeros(withheld.n, np.uint8),
            {},
            list(survey.entities) if self._settings.entity else None,
            np.array(survey.times, np.int64) if len(survey.times) == withheld.n else None,
        )
        backlog = self._rows(withheld, labels)
        if misfits := labels.rejections:
            message = f"{len(misfits)} warm-up records do not fit the features and are not learned"
            notices.append(
                Notice(f"{message}; in the first, {misfits[min(misfits)].message}", True)
            )
        return backlog, notices

    def _no_rows(self, times: NDArray[np.int64] | None = None) -> Rows:
        width = self.layout.amounts + len(self.layout.categories) if self.layout else 0
        entities: list[str] | None = [] if self._settings.entity else None
        return Rows(np.empty((0, width)), entities, None if times is None else times[:0])

    def _decoded(
        self,
        columns: Columns,
        labels: Labels,
        rows: Rows,
        backlog: Rows | None,
        notices: list[Notice],
    ) -> Decoded:
        return Decoded(
            labels.fates,
            dict(sorted(labels.rejections.items())),
            rows,
            labels.entities,
            labels.times,
            read_copies(columns, self._settings),
            {path: each(label, columns.cells(path)) for path in self._settings.categories},
            backlog,
            notices,
        )


def _concatenate(parts: list[Decoded]) -> Decoded:
    """Only the last part has rows: the others were withheld."""
    last = parts[-1]
    starts = np.cumsum([0] + [len(part.fates) for part in parts]).tolist()
    return Decoded(
        np.concatenate([part.fates for part in parts]),
        {starts[n] + i: r for n, part in enumerate(parts) for i, r in part.rejections.items()},
        last.rows,
        None if last.entities is None else [e for part in parts for e in part.entities or ()],
        None
        if last.times is None
        else np.concatenate([part.times for part in parts if part.times is not None]),
        {path: list(chain(*(part.copied[path] for part in parts))) for path in last.copied},
        {path: list(chain(*(part.labels[path] for part in parts))) for path in last.labels},
        next((part.backlog for part in parts if part.backlog is not None), None),
        [notice for part in parts for notice in part.notices],
    )
