"""What a detector reports, about rows and about its models."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Ranges(NamedTuple):
    """Each is (k, d), in input units, and NaN for a feature that is not scored yet."""

    expected: Floats
    low: Floats
    high: Floats


class Counters(NamedTuple):
    """What turns the totals of recognised counters into rates, in the shape of their ranges."""

    rate: Floats
    """The row's rise a second, or a row if there are no times. NaN after a reset."""
    passed: Floats
    """The seconds, or rows, that the rise took. NaN for a feature that is no counter."""


@dataclass(frozen=True, slots=True)
class Verdicts:
    """The outcome for n rows of d features, m of which are explained."""

    score: Floats
    """(n,) -log10 of the chance that a normal row looks this odd. NaN during warm-up."""
    anomaly: NDArray[np.bool_]
    """(n,) Whether that chance is at most the false alarm rate."""
    que: Floats
    """(n,) The QUE score. NaN during warm-up."""
    regime: NDArray[np.int64]
    """(n,) The stable id of the foreign regime that holds the row, or 0."""
    model: NDArray[np.int64]
    """(n,) How many refits came before the row."""
    episode: NDArray[np.bool_]
    """(n,) Whether evidence of trouble has risen, and not yet subsided."""
    false_per_week: Floats
    """(n,) How often a week normal rows give evidence this strong. Infinite outside an episode."""
    explained: NDArray[np.bool_]
    """(n,) The anomalies. A Fleet also explains the rows of an episode."""
    blame: NDArray[np.float32]
    """(m, d) Each feature's share of the blame. Rows sum to 1."""
    surprise: NDArray[np.float32]
    """(m,) The blame before it was shared out, in squared spreads beyond chance."""
    expected: Floats
    """(m, d) The value expected of each feature, in input units."""
    rates: Floats
    """(m, 2, d) A counter's rise a second, and the rise expected. NaN for other features."""
    ranges: Ranges | None
    """For the rows that were asked about."""
    counters: Counters | None
    """For the same rows."""
    adoptions: tuple[int, ...]
    """Rows after which a lasting change became normal."""
    refit_seconds: tuple[float, ...]
    """How long each refit in this call took. For metrics; it never reaches a score."""
    failed_refits: tuple[int, ...]
    """Rows after which a refit failed numerically, so that the last good fit stayed in use."""


@dataclass(frozen=True, slots=True)
class Status:
    """A model's condition, for metrics."""

    warmup_progress: float
    """From 0 to 1."""
    window_fill: float
    """From 0 to 1."""
    regimes: int
    """Means on the list, the normal one included."""
    foreign_share: float
    """Share of recent rows that belong to a regime the reference does not know."""


class Gauges(NamedTuple):
    """The fields of `Status`, for every model of a fleet."""

    warmup_progress: Floats
    window_fill: Floats
    regimes: Floats
    foreign_share: Floats


class Description(NamedTuple):
    """What a model holds now. Scores, times and values are those of its latest row."""

    records: int
    warmup_progress: float
    seasons: tuple[float, ...]
    """The periods that some feature's forecast leans on, in seconds."""
    score: float
    time: int | None
    value: Floats
    expected: Floats
    low: Floats
    high: Floats
    counters: Counters
    adopts_in: float | None
    """Seconds until the open episode would be adopted."""
    regimes: int
