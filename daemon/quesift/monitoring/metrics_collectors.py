"""Kinds of metric that take a whole batch at once, which prometheus_client's own do not."""

import heapq
import math
import threading
import time
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

FADE_SECONDS = 300
LONGEST_LABEL = 120
_MOST_WAITING = 5000


class BatchHistogram(Collector):
    """A histogram for each topic."""

    def __init__(
        self, name: str, documentation: str, bounds: Sequence[float], topics: Iterable[str]
    ) -> None:
        self._name, self._documentation = name, documentation
        self._bounds = [*bounds, math.inf]
        self._at_most = {topic: np.zeros(len(self._bounds), np.int64) for topic in topics}
        self._repeats = {topic: [0] * len(self._bounds) for topic in self._at_most}
        self._sums = dict.fromkeys(self._at_most, 0.0)
        self._waiting: dict[str, list[NDArray[np.float64]]] = {topic: [] for topic in self._sums}
        self._count_waiting = 0
        self._lock = threading.Lock()

    def observe(self, topic: str, values: NDArray[np.float64]) -> None:
        """Count each value. NaN is left out. Small batches wait, to be counted together."""
        with self._lock:
            self._waiting[topic].append(values)
            self._count_waiting += 1 + len(values)
            if self._count_waiting > _MOST_WAITING:
                self._count()

    def _count(self) -> None:
        for topic, batches in self._waiting.items():
            if batches:
                # One vectorised sort costs far less than a search for each value. NaN comes last.
                ordered = np.sort(np.concatenate(batches))
                at_most = ordered.searchsorted(self._bounds, side="right")
                self._at_most[topic] += at_most
                self._sums[topic] += float(ordered[: at_most[-1]].sum())
                batches.clear()
        self._count_waiting = 0

    def repeat(self, topic: str, value: float, times: int) -> None:
        """Count one value several times."""
        with self._lock:
            self._repeats[topic][bisect_left(self._bounds, value)] += times
            self._sums[topic] += value * times

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._documentation, labels=["topic"])
        bounds = [floatToGoString(bound) for bound in self._bounds]
        with self._lock:
            self._count()
            for topic, at_most in self._at_most.items():
                counts = at_most + np.cumsum(self._repeats[topic])
                buckets = list(zip(bounds, counts.tolist(), strict=True))
                family.add_metric([topic], buckets, self._sums[topic])
        yield family


class GaugeTable(Collector):
    """A gauge whose series are all replaced at once."""

    def __init__(self, name: str, documentation: str, *labels: str) -> None:
        self._name, self._documentation, self._labels = name, documentation, labels
        self.rows: Mapping[tuple[str, ...], float] = {}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._documentation, labels=self._labels)
        for key, value in {tuple(map(_label, k)): v for k, v in self.rows.items()}.items():
            family.add_metric(key, value)
        yield family


def _label(text: str) -> str:
    """Short and valid. A checksum keeps long names apart that begin alike."""
    # JSON can carry half a surrogate pair, which UTF-8 cannot.
    encoded = text.encode(errors="replace")
    if len(text) <= LONGEST_LABEL:
        return encoded.decode()
    return f"{encoded.decode()[: LONGEST_LABEL - 9]}~{zlib.crc32(encoded):08x}"


class Leaders(Collector):
    """The few names counted most of late, in bounded memory however many names there are.

    Counts fade exponentially, so a name leaves the list by itself once its incident is over.
    """

    _TRACKED = 1000
    _FAINTEST = 0.5

    def __init__(
        self,
        name: str,
        documentation: str,
        label: str,
        shown: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._name, self._documentation, self._label = name, documentation, label
        self._shown = shown
        self._clock = clock
        self._faded_at = clock()
        self._counts: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()

    def count(self, topic: str, names: Iterable[str], weight: float) -> None:
        """Add `weight` for each mention of a name."""
        with self._lock:
            if len(self._counts) > 2 * self._TRACKED or self._clock() - self._faded_at > 1:
                self._fade()
            counts = self._counts
            for name in names:
                key = topic, _label(name)
                counts[key] = counts.get(key, 0) + weight

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(self._name, self._documentation, labels=["topic", self._label])
        with self._lock:
            self._fade()
            leaders = heapq.nlargest(self._shown, self._counts.items(), key=itemgetter(1))
        for key, count in leaders:
            family.add_metric(key, count)
        yield family

    def _fade(self) -> None:
        now = self._clock()
        factor = math.exp((self._faded_at - now) / FADE_SECONDS)
        # Misra and Gries: make room by taking the same from every count. Were the smallest just
        # dropped, a crowd of older names could keep a new leader from ever adding up.
        crowded = len(self._counts) > 2 * self._TRACKED
        toll = sorted(self._counts.values())[-self._TRACKED] if crowded else 0
        faded = ((key, (count - toll) * factor) for key, count in self._counts.items())
        self._counts = {key: count for key, count in faded if count >= self._FAINTEST}
        self._faded_at = now
