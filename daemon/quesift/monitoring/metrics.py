"""Turns what the daemon does into metrics, at a cost for each batch rather than each record."""

import platform
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import islice, product
from typing import NamedTuple, get_args

import numpy as np

from quesift.monitoring.health import Health
from quesift.monitoring.metrics_list import MetricsList
from quesift.records.batch import Batch
from quesift.records.rejection import Reason
from quesift.results.incident import Incident
from quesift.results.outcomes import Outcome, Outcomes
from quesift.results.status import PartitionStatus
from quesift.settings import Settings
from quesift.settings.commands import Action

SAMPLED_ANOMALIES = 16
UNNAMED_SERIES = 100


class Portrait(NamedTuple):
    """One model, as of its latest record."""

    topic: str
    entity: str
    score: float
    ranges: dict[str, list[float]]
    """For each leading feature: its value, the expected value, and the normal low and high."""


class Metrics:
    """Called from the loop's thread. `registry` may be collected from any other."""

    def __init__(self, settings: Settings, health: Health) -> None:
        topics = settings.input.topics
        self._list = metrics = MetricsList(topics, settings.metrics.top_entities)
        self.registry = metrics.registry
        self._most_named = settings.metrics.top_entities
        self._random = np.random.default_rng(0)
        self._records = {
            topic: [metrics.records.labels(topic, outcome.label) for outcome in Outcome]
            for topic in topics
        }
        # So that the sum over statuses still says how fast records are read.
        self._bucketed = {
            topic: metrics.records.labels(topic, "bucketed")
            for topic in (topics if settings.input.bucket else ())
        }
        self._rejections = {
            topic: {reason: metrics.rejections.labels(topic, reason.value) for reason in Reason}
            for topic in topics
        }
        for labels in product(get_args(Action), ("applied", "unmatched", "lapsed")):
            metrics.commands.labels(*labels)
        metrics.false_alarm.set(settings.detector.false_alarm_rate)
        metrics.alive.set_function(lambda: health.liveness()[0])
        metrics.ready.set_function(lambda: health.readiness()[0])
        metrics.build.info(
            {
                "version": version("quesift"),
                "python": platform.python_version(),
                "client": settings.kafka.client,
                "delivery": settings.kafka.delivery,
            }
        )

    def observe(self, outcomes: Outcomes) -> None:
        """Count a batch whose results have gone to the producer."""
        metrics, batch = self._list, outcomes.batch
        topic = batch.topic
        # For a live batch, the methods of bytes cost less than numpy's.
        by_outcome = map(outcomes.status.tobytes().count, range(len(Outcome)))
        flagged = outcomes.anomaly.nonzero()[0]
        for counter, count in (
            *zip(self._records[topic], by_outcome, strict=True),
            (metrics.anomalies[topic], len(flagged)),
            (metrics.silenced[topic], outcomes.silenced.tobytes().count(True)),
            (metrics.muted[topic], outcomes.muted.tobytes().count(True)),
            (metrics.imputed[topic], len(outcomes.imputed)),
            (metrics.incidents[topic], [each.event for each in outcomes.incidents].count("open")),
            (metrics.adoptions[topic], outcomes.adoptions),
            (metrics.evictions[topic], outcomes.evictions),
            (metrics.unmodelled[topic], outcomes.unmodelled),
            (metrics.without_memory[topic], outcomes.without_memory),
            (metrics.refit_failures[topic], len(outcomes.failed_refits)),
        ):
            if count:
                counter.inc(count)
        if outcomes.bucketed:
            self._bucketed[topic].inc(outcomes.bucketed)
        if outcomes.rejections:
            for reason, count in Counter(r.reason for r in outcomes.rejections.values()).items():
                self._rejections[topic][reason].inc(count)
        for seconds in outcomes.refit_seconds:
            metrics.refits.observe(seconds)
        metrics.score.observe(topic, outcomes.score)
        # Kafka gives -1 for a record with no timestamp.
        if isinstance(batch, Batch) and batch.timestamps and batch.timestamps[0] > 0:
            delay = max(0.0, time.time() - batch.timestamps[0] / 1000)
            metrics.delay.repeat(topic, delay, len(batch))
        if len(flagged):
            self._blame(outcomes, flagged)

    def _blame(self, outcomes: Outcomes, flagged: np.ndarray) -> None:
        """A sample keeps a flood as cheap as calm. It is random, as entities may take turns."""
        count, topic = len(flagged), outcomes.batch.topic
        if count > SAMPLED_ANOMALIES:
            sample = (self._random.random(SAMPLED_ANOMALIES) * count).astype(np.intp)
        else:
            sample = np.arange(count)
        weight = count / len(sample)
        features = map(outcomes.explanations.most_blamed, sample.tolist())
        self._list.features.count(topic, filter(None, features), weight)
        if self._most_named and outcomes.entities:
            entities = map(outcomes.entities.__getitem__, flagged[sample].tolist())
            self._list.entities.count(topic, filter(None, entities), weight)

    def memory_limit(self, limit: int) -> None:
        self._list.memory_limit.set(limit)

    def models(self, topic: str, partition: int, status: PartitionStatus) -> None:
        """Record the condition of a partition's models."""
        metrics = self._list
        for gauge, value in (
            (metrics.models, status.models),
            (metrics.warming, status.warming),
            (metrics.warmup, status.warmup_progress),
            (metrics.fill, status.window_fill),
            (metrics.regimes, status.regimes),
            (metrics.foreign, status.foreign_share),
            (metrics.open_incidents, status.open_incidents),
            (metrics.memory, status.nbytes),
        ):
            gauge.labels(topic, partition).set(value)

    def incidents(self, by_state: Mapping[str, Sequence[Incident]]) -> None:
        """Record what is open. Past the limits, an incident counts without its names."""
        every = [one for some in by_state.values() for one in some]
        entities = dict.fromkeys(one.entity for one in every if one.entity is not None)
        named = {None, *islice(entities, self._most_named)}
        others = dict.fromkeys(one.feature for one in every if one.entity not in named)
        features = set(islice(others, UNNAMED_SERIES))

        def names(one: Incident) -> tuple[str, str]:
            shown = one.entity in named or one.feature in features
            return one.subject if one.entity in named else "", (shown and one.feature) or ""

        self._list.incident.rows = Counter(
            (one.topic, state, one.kind, *names(one))
            for state, some in by_state.items()
            for one in some
        )

    def alertmanagers(self, failing: int) -> None:
        """Record how many do not take alerts."""
        self._list.undelivered.set(failing)

    def portraits(self, portraits: Sequence[Portrait]) -> None:
        """Record the entities that Grafana can draw."""
        self._list.entity_score.rows = {(one.topic, one.entity): one.score for one in portraits}
        for column, gauge in enumerate(self._list.ranges):
            gauge.rows = {
                (one.topic, one.entity, feature): numbers[column]
                for one in portraits
                for feature, numbers in one.ranges.items()
            }

    def lag(self, topic: str, partition: int, records: int) -> None:
        """Record how far a partition's end is ahead."""
        self._list.lag.labels(topic, partition).set(records)

    def revoke(self, topic: str, partition: int) -> None:
        """Drop the series of a partition no longer owned, so that no sum counts it twice."""
        for gauge in self._list.by_partition:
            gauge.remove(topic, partition)

    def checkpoint(self, seconds: float, bytes_written: int) -> None:
        """Count a checkpoint that succeeded."""
        self._list.checkpoints.observe(seconds)
        self._list.state_written.inc(bytes_written)
        self._list.last_checkpoint.set_to_current_time()

    def checkpoint_failed(self) -> None:
        """Count a checkpoint that did not."""
        self._list.checkpoint_failures.inc()

    def recovered(self) -> None:
        """Count a return to the last commit."""
        self._list.recoveries.inc()

    def restored(self, seconds: float) -> None:
        """Count a partition whose saved state was loaded."""
        self._list.restores.observe(seconds)

    def state_discarded(self, topic: str) -> None:
        """Count a partition that starts afresh although it had saved state."""
        self._list.state_discards[topic].inc()

    def taking_commands(self, taking: bool) -> None:
        """Record whether commands are on."""
        self._list.taking_commands.set(taking)

    def command(self, action: str, result: str) -> None:
        """Count a command's answer from one partition."""
        self._list.commands.labels(action, result).inc()

    def offset_reset(self, topic: str) -> None:
        """Count an offset that Kafka no longer held."""
        self._list.offset_resets[topic].inc()
