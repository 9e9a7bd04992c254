"""The one path from records to outcomes, shared by `run`, `score` and `demo`.

An outcome depends on the settings and on the partition's earlier records. It never depends on
where batches begin and end, or on whether the state was saved and restored in between.
"""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Self

import numpy as np

from quesift.buckets.hosts import HostWatch
from quesift.buckets.mixing import Mixing
from quesift.buckets.pooling import Pooling
from quesift.buckets.rows import Spans, decoder_settings
from quesift.buckets.stage import Buckets
from quesift.errors import QuesiftError
from quesift.features.decoded import Decoded, Fate, Notice
from quesift.features.decoder import Decoder
from quesift.features.layout import Layout
from quesift.features.revision import NO_MEMORY, Revision
from quesift.records.batch import Batch, Table
from quesift.results.joining import joined
from quesift.results.outcomes import Outcomes
from quesift.results.status import PartitionStatus
from quesift.service.incidents import Incidents
from quesift.service.memory import Memory, Share
from quesift.service.models import Models
from quesift.service.mutes import Mutes
from quesift.service.saved_models import SavedModels
from quesift.service.translation import Translator, count_events
from quesift.settings import Settings
from quesift.state import snapshot
from quesift.state.baseline import Baseline
from quesift.state.features import restore_decoder
from quesift.state.parts import ENTITIES, INCIDENTS, MUTES, PARTITION, is_model
from quesift.state.snapshot import Part

__all__ = ["PartitionScorer", "PartitionStatus"]

_BUCKETS, _UNJUDGED = "buckets", "hosts unjudged"
_FIRST_PIECE = 2048
_OTHER_COLUMNS = Notice(
    "state.baseline is not used, because the saved state has other columns: new entities warm up."
    " To start from the baseline, use a new kafka.group_id",
    warning=True,
)


class PartitionScorer:
    """Everything that is known about one partition."""

    def __init__(
        self,
        settings: Settings,
        topic: str,
        partition: int,
        baseline: Baseline | None = None,
        *,
        ranges: bool | Collection[str] = False,
        share: Share | None = None,
    ) -> None:
        """Without a `share` of a replica's memory, it may take all that the settings allow."""
        self.share = share or Memory(settings).share()
        self.ranges = settings.output.ranges or ranges
        """Whether outcomes have every feature's normal range, or the entities for which they do."""
        self.baseline = baseline
        self._settings, self._topic, self._partition = settings, topic, partition
        layout = None if baseline is None else baseline.layout
        reading, warmup = settings.input, settings.detector.warmup
        self._decoder = Decoder(decoder_settings(reading), warmup, layout)
        self.buckets = Buckets(reading, warmup, topic, partition) if reading.bucket else None
        self._pooling, self._mixing = Pooling(reading), Mixing(reading)
        self.hosts = HostWatch(reading)
        self.models: Models | None = None
        """There are none until the features are chosen."""
        self.mutes = Mutes(settings)
        self.incidents = Incidents(settings, topic, partition, self.mutes, baseline)
        self._translator: Translator | None = None
        self._notices: list[Notice] = []
        self._saved: SavedModels | None = None

    @property
    def layout(self) -> Layout | None:
        """The features, once they are chosen."""
        return self._decoder.layout

    @property
    def entities(self) -> Collection[str | None]:
        """Those that have a model."""
        return self.models.entities.slots.keys() if self.models else ()

    def interrupt(self) -> Outcomes:
        """Outcomes with no records, for a command to fill. What it then changes will be saved."""
        return self.process(Batch(self._topic, self._partition, [], [], [], []))

    def process(self, batch: Batch | Table) -> Outcomes:
        """An outcome for each record, or closed span. RegistryUnavailable changes nothing."""
        self._mixing.check(batch)
        self._pooling.check(batch)
        notices = self.hosts.check(batch)
        if self.buckets:
            outcomes = self._score_spans(self.buckets.take(batch))
        else:
            outcomes = self._score(batch, batch)
        outcomes.notices += notices
        return outcomes

    def _score_spans(self, spans: Spans) -> Outcomes:
        return spans.complete(self._score(spans.table(), spans.messages()))

    def _score(self, rows: Batch | Table, batch: Batch | Table) -> Outcomes:
        """`batch` says where each of the rows came from."""
        pieces, start = [], 0
        for piece, decoded, revision in self._decoder.follow(rows, self._most_records):
            part = slice(start, start := start + len(piece))
            pieces.append(self._answer(piece if rows is batch else batch[part], decoded))
            if revision:
                pieces[-1].notices += self._revise(revision)
        return joined(batch, pieces)

    def _most_records(self) -> int:
        return self.models.most_rows() if self.models else _FIRST_PIECE

    def _revise(self, revision: Revision) -> list[Notice]:
        if self.models:
            if not self.models.can_afford(revision.after):
                revision = revision.without_additions(NO_MEMORY)
            self.models.reshape(revision.after)
        self._decoder.adopt(revision.after)
        self._translator = None
        return revision.notices()

    def _start_models(self, layout: Layout) -> tuple[Models, SavedModels]:
        self.models = Models(self._settings, layout, self.baseline, self.share)
        self._saved = SavedModels(self.models)
        return self.models, self._saved

    def tick(self, idle: float, now: float, quiet: float = 0) -> Outcomes:
        """At `now`, no record has come for `idle` seconds. Kafka was up for the last `quiet`."""
        if self.buckets and self.buckets.overdue(quiet):
            outcomes = self._score_spans(self.buckets.wait(quiet, now))
        else:
            outcomes = self.interrupt()
        if self.models:
            outcomes.incidents += self.incidents.tick(idle, now, self.models.entities.names)
        return outcomes

    def finish(self) -> Outcomes:
        """The input has ended. This holds only the last spans, notices and closed incidents."""
        last = [self._score_spans(self.buckets.finish())] if self.buckets else []
        nothing = Batch(self._topic, self._partition, [], None, [], [])
        outcomes = self._answer(nothing, self._decoder.finish())
        outcomes.incidents += self.incidents.finish()
        if last:
            outcomes.copied = {path: [] for path in last[0].copied}
            return joined(last[0].batch, [*last, outcomes])
        return outcomes

    def _answer(self, batch: Batch | Table, decoded: Decoded) -> Outcomes:
        outcomes = Outcomes.unscored(batch, decoded)
        if (layout := self.layout) is None:
            return outcomes
        models = self.models or self._start_models(layout)[0]
        if self._translator is None:
            self._translator = Translator(self._settings, layout)
            self._notices += self._translator.notices
        self._catch_up(outcomes, decoded, models)
        if len(decoded.rows):
            ready = (decoded.fates == Fate.READY.value).nonzero()[0]
            muted = self.mutes.of_rows(decoded.rows, batch, ready)
            scored = models.score(decoded.rows, self.ranges, muted)
            records = ready[scored.order]
            outcomes.unmodelled = len(ready) - len(records)
            outcomes.without_memory = outcomes.unmodelled * models.short_of_memory
            if muted is not None:
                outcomes.muted[ready] = muted
            self._translator.enter(outcomes, scored, records, decoded)
            names = models.entities.names
            outcomes.incidents += self.incidents.follow(outcomes, scored, ready, names)
        return outcomes

    def _catch_up(self, outcomes: Outcomes, decoded: Decoded, models: Models) -> None:
        """What is owed once, when the features become known or the state has been restored."""
        if backlog := decoded.backlog:
            scored = models.score(backlog, frozen=self.mutes.of_rows(backlog))
            count_events(outcomes, scored, backlog)
            self.incidents.learn_paces(scored, backlog.times)
        outcomes.notices += self._notices
        self._notices = []
        if len(models.entities) > models.entities.cap:
            for slot in models.entities.surplus():
                outcomes.evictions += 1
                outcomes.incidents += self.incidents.close(slot, "eviction")
                models.remove(slot)

    def status(self) -> PartitionStatus:
        """Gauges for the metrics."""
        if self.models is None:
            progress = self._decoder.progress if self.layout is None else 0
            return PartitionStatus(warming=int(progress > 0), warmup_progress=progress)
        return self.models.status(len(self.incidents))

    def save_baseline(self, path: Path) -> int:
        """After `finish`, write every model to a file. Returns how many are past their warm-up."""
        status = self.status()
        if self.models is None or status.models == status.warming:
            raise QuesiftError(
                "No baseline was saved, because no model finished its warm-up of"
                f" {self._settings.detector.warmup} records. Give a longer history, or lower"
                " detector.warmup"
            )
        self.models.save_baseline(path, self.incidents.silences.rests(self.models.entities.names))
        return status.models - status.warming

    def take_changes(self, everything: bool = False) -> tuple[list[str], list[str]]:
        """Names of the parts to write, in order, and of those that have gone since last asked.

        `everything` is for a log that starts anew.
        """
        changed, gone = self._saved.take_changes(everything) if self._saved else ([], [])
        return [PARTITION, INCIDENTS, MUTES, *changed], gone

    @property
    def stale_bytes(self) -> int:
        """Of the models that the next checkpoint must write whole."""
        return len(self.models.journal.stale) * self.models.bytes_each if self.models else 0

    def take_stale(self, size: int) -> list[str]:
        """Names of some of those models, to write now. One too large for `size` goes alone."""
        assert self._saved
        return self._saved.take_stale(size)

    def part(self, name: str) -> Part:
        """Any part that has not gone. It shares memory with the model until the next batch."""
        if name == PARTITION:
            decoder, arrays = self._decoder.state()
            if self.buckets:
                arrays[_BUCKETS] = np.frombuffer(self.buckets.state(), np.uint8)
            meta = {"features": self._settings.input.shaping(), "decoder": decoder}
            return Part(meta | ({_UNJUDGED: True} if self.hosts.strict else {}), arrays)
        if name == INCIDENTS:
            return self.incidents.state()
        if name == MUTES:
            return self.mutes.state()
        assert self._saved
        return self._saved.part(name)

    @classmethod
    def restore(
        cls,
        settings: Settings,
        topic: str,
        partition: int,
        baseline: Baseline | None,
        parts: Iterable[tuple[str, Part]],
        *,
        share: Share | None = None,
        beat: Callable[[], None] = lambda: None,
    ) -> Self:
        """Go on from saved parts, calling `beat` often. Raises UnusableState or NoRoom.

        The baseline then serves only where there is no model: for new entities, or if the saved
        warm-up had not got as far as choosing the features.
        """
        scorer = cls(settings, topic, partition, baseline, share=share)
        saved = dict(parts)
        with snapshot.interpreting():
            part = saved.pop(PARTITION)
            decoder, revised = restore_decoder(settings, part)
            if decoder.layout is not None or baseline is None:
                scorer._decoder = decoder
            scorer.hosts.strict = _UNJUDGED in part.meta
            if scorer.buckets and _BUCKETS in part.arrays:
                scorer.buckets.restore(part.arrays[_BUCKETS].tobytes())
            for name, keeper in ((INCIDENTS, scorer.incidents), (MUTES, scorer.mutes)):
                if name in saved:
                    keeper.restore(saved.pop(name))
            if ENTITIES in saved or any(map(is_model, saved)):
                if decoder.layout is None:
                    raise ValueError("there are models and no features")
                _, models = scorer._start_models(decoder.layout)
                if part.format > 1:
                    models.restore(saved, beat)
                else:
                    for incident in models.migrate(part, saved, beat):
                        scorer.incidents.inherit(*incident)
        if decoder.layout and revised:
            scorer._notices += scorer._revise(Revision(decoder.layout, revised))
        if baseline and scorer.layout and not baseline.fits(scorer.layout):
            scorer._notices.append(_OTHER_COLUMNS)
        return scorer
