"""The few entities whose score and normal ranges go into the metrics, for Grafana to draw."""

import time
from collections.abc import Iterator, Mapping
from itertools import chain, islice

import numpy as np

from quesift.monitoring.metrics import Metrics, Portrait
from quesift.results.incident import subject
from quesift.service.checkpoint import Owned
from quesift.service.explanations import latest_ranges
from quesift.service.models import Models
from quesift.settings.metrics import MetricsSettings
from quesift.transport.interface import Partition

_TIME_SHARE = 0.01

Key = tuple[Partition, str | None]


class Spotlight:
    """Entities with an open incident come first. The others keep their place, so lines go on."""

    def __init__(self, settings: MetricsSettings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._leading: dict[Key, list[str]] = {}
        self._due = 0.0

    def report(self, owned: Mapping[Partition, Owned]) -> None:
        if not self._settings.top_entities or time.monotonic() < self._due:
            return
        began = time.thread_time()
        models = {where: each.scorer.models for where, each in owned.items() if each.scorer.models}
        incidents = {
            ((where, incident.entity), incident.kind): incident
            for where in models
            for incident, _ in owned[where].scorer.incidents.open()
        }
        self._choose(models, [key for key, _ in incidents])
        portraits: list[Portrait] = []
        for key in self._leading:
            if (key, "silence") not in incidents:
                incident = incidents.get((key, "anomaly"))
                blamed = [one.feature for one in incident.explanation] if incident else []
                portraits += self._portrait(key, models[key[0]], blamed)
        self._metrics.portraits(portraits)
        self._due = time.monotonic() + (time.thread_time() - began) / _TIME_SHARE

    def _choose(self, models: Mapping[Partition, Models], troubled: list[Key]) -> None:
        most = self._settings.top_entities
        held = [k for k in self._leading if k[0] in models and k[1] in models[k[0]].entities.slots]
        others = ((where, name) for where, some in models.items() for name in some.entities.slots)
        chosen = islice(dict.fromkeys(chain(troubled, held, islice(others, 2 * most))), most)
        self._leading = {key: self._leading.get(key, []) for key in chosen}

    def _portrait(self, key: Key, models: Models, blamed: list[str]) -> Iterator[Portrait]:
        (partition, entity), layout = key, models.layout
        now = models.fleet.describe(models.entities.slots[entity])
        if now.warmup_progress < 1:
            return
        table, _ = latest_ranges(layout, now)
        columns = {name: column for column, name in enumerate(layout.names[: layout.amounts])}
        value, _, low, high = table[:, : layout.amounts]
        # Only the feature furthest out may take another's place, which limits the churn of series.
        with np.errstate(all="ignore"):
            beyond = np.nan_to_num(np.maximum(value - high, low - value) / (high - low))
        odd = [layout.names[int(beyond.argmax())]] if (beyond > 0).any() else []
        ranked = dict.fromkeys(chain(blamed, odd, self._leading[key], columns))
        leading = list(islice(filter(columns.__contains__, ranked), self._settings.top_features))
        self._leading[key] = leading
        ranges = {name: table[:, columns[name]].tolist() for name in leading}
        yield Portrait(partition.topic, subject(*partition, entity), now.score, ranges)
