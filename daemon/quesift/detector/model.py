"""A diagonal detector, fitted once on the warm-up."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from quesift.detector.verdicts import Status, Verdicts
from quesift.settings.detector import DetectorSettings


class Detector:
    """Scores each row by its standardised distance from the warm-up's median."""

    def __init__(
        self, width: int, settings: DetectorSettings | None = None, *, daily: bool = False
    ) -> None:
        self.width, self.settings = width, settings or DetectorSettings()
        self._window = np.zeros((0, width))
        self._fit = np.zeros((0, width))

    def process(self, rows: NDArray[Any], times: NDArray[Any] | None = None) -> Verdicts:
        wanted = 0 if len(self._fit) else self.settings.warmup - len(self._window)
        score, que = np.full((2, len(rows)), np.nan)
        blame = expected = np.zeros((0, self.width))
        if wanted:
            self._window = np.concatenate([self._window, np.nan_to_num(rows[:wanted])])
            if len(self._window) >= self.settings.warmup:
                centre = np.median(self._window, axis=0)
                spread = np.quantile(abs(self._window - centre), 0.9, axis=0) / 1.64 + 1e-9
                self._fit = np.stack([centre, spread])
        anomaly = np.zeros(len(rows), bool)
        if len(rows) > wanted:
            with np.errstate(over="ignore"):
                z = np.nan_to_num((rows[wanted:] - self._fit[0]) / self._fit[1])
            squares = z.clip(-1e9, 1e9) ** 2
            que[wanted:] = squares.mean(axis=1)
            normal = (np.cbrt(que) - 1 + 2 / (9 * self.width)) / np.sqrt(2 / (9 * self.width))
            score = np.logaddexp(0, 2.1 * normal) / np.log(10)
            anomaly = score >= -np.log10(self.settings.false_alarm_rate)
            blame = squares[anomaly[wanted:]]
            blame /= blame.sum(axis=1, keepdims=True)
            expected = np.broadcast_to(self._fit[0], blame.shape)
        ids = np.zeros(len(rows), np.int64)
        return Verdicts(score, anomaly, que, ids, ids + (score >= 0), blame.astype("f4"), expected)

    def status(self) -> Status:
        count = len(self._window)
        return Status(min(count / self.settings.warmup, 1), count / self.settings.window, 1, 0.0)

    @property
    def nbytes(self) -> int:
        return self._window.nbytes + self._fit.nbytes

    @staticmethod
    def memory_needed(width: int, settings: DetectorSettings) -> int:
        return settings.warmup * width * 8

    def state(self) -> dict[str, NDArray[Any]]:
        return {"window": self._window, "fit": self._fit}

    @classmethod
    def restore(
        cls, state: Mapping[str, NDArray[Any]], settings: DetectorSettings | None = None
    ) -> Self:
        if set(state) != {"window", "fit"}:
            raise ValueError("the arrays are not a model")
        model = cls(state["window"].shape[1], settings)
        model._window, model._fit = state["window"].copy(), state["fit"].copy()
        return model

    def rebase(self) -> None:
        """This model keeps no clock."""
