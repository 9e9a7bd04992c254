"""What a detector reports, about records and about itself."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Verdicts:
    """The outcome for n rows of d features, m of which are anomalies."""

    score: NDArray[np.float64]
    """(n,) -log10 of the chance that a normal row looks this odd. NaN during warm-up."""
    anomaly: NDArray[np.bool_]
    """(n,) Whether that chance is at most the false alarm rate."""
    que: NDArray[np.float64]
    """(n,) The QUE score. NaN during warm-up."""
    regime: NDArray[np.int64]
    """(n,) The stable id of the nearest mean on SIFT's list."""
    model: NDArray[np.int64]
    """(n,) How many refits came before the row."""
    blame: NDArray[np.float32]
    """(m, d) For each anomaly in order, each feature's share of the blame. Rows sum to 1."""
    expected: NDArray[np.float64]
    """(m, d) For each anomaly in order, the value expected of each feature, in input units."""
    adoptions: tuple[int, ...] = ()
    """Rows after which a lasting change became normal."""
    refit_seconds: tuple[float, ...] = ()
    """How long each refit in this call took. For metrics; it never reaches a score."""
    refit_failures: int = 0
    """Refits that failed numerically, after which the last good fit stayed in use."""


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
