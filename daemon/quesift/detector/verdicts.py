"""What a detector reports, about records and about itself."""

from dataclasses import dataclass
from math import log10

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
    surprise: NDArray[np.float32]
    """(m,) The blame before it was shared out, in squared spreads beyond chance."""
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


class Tally:
    """Collects the verdicts of one call as its rows are scored."""

    def __init__(self, count: int, width: int, false_alarm_rate: float) -> None:
        self.done = 0
        self.adoptions: list[int] = []
        self.refit_seconds: list[float] = []
        self.refit_failures = 0
        self._width, self._threshold = width, -log10(false_alarm_rate)
        self._score, self._que = np.full((2, count), np.nan)
        self._regime, self._model = np.zeros((2, count), np.int64)
        self._blame: list[np.ndarray] = []
        self._surprise: list[np.ndarray] = []
        self._expected: list[np.ndarray] = []

    def add(self, score: np.ndarray, que: np.ndarray, regime: np.ndarray, model: int) -> np.ndarray:
        """Note the next rows. Returns the indices of the anomalies among them, to `explain`."""
        rows = slice(self.done, self.done + len(score))
        self._score[rows], self._que[rows] = score, que
        self._regime[rows], self._model[rows] = regime, model
        self.done = rows.stop
        return (score >= self._threshold).nonzero()[0]

    def explain(self, blame: np.ndarray, surprise: np.ndarray, expected: np.ndarray) -> None:
        self._blame.append(blame)
        self._surprise.append(surprise)
        self._expected.append(expected)

    def verdicts(self) -> Verdicts:
        none = [np.zeros((0, self._width), np.float32)]
        return Verdicts(
            self._score,
            self._score >= self._threshold,
            self._que,
            self._regime,
            self._model,
            np.concatenate(self._blame or none),
            np.concatenate(self._surprise or [none[0][:, 0]]),
            np.concatenate(self._expected or none, dtype=float),
            tuple(self.adoptions),
            tuple(self.refit_seconds),
            self.refit_failures,
        )
