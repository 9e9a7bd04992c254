"""One model by itself: the detector of the Python API."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from quesift.detector.fleet import Fleet
from quesift.detector.saving import width_of
from quesift.detector.verdicts import Status, Verdicts
from quesift.settings.detector import DetectorSettings


class Detector:
    """Scores a stream of rows, each from earlier rows alone, however they are batched."""

    def __init__(self, width: int, settings: DetectorSettings | None = None) -> None:
        if width < 1:
            raise ValueError("a detector needs at least one feature")
        self.width = width
        self.settings = settings or DetectorSettings()
        self._fleet = Fleet(width, self.settings)
        self._fleet.add()

    def process(
        self, rows: ArrayLike, times: ArrayLike | None = None, *, ranges: bool = False
    ) -> Verdicts:
        """Score and learn `rows` (n, width). `times` (n,) are milliseconds, or datetime64.

        NaN and infinite values count as missing.
        """
        rows = np.asarray(rows, float)
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise ValueError(f"expected rows of shape (n, {self.width}), got {rows.shape}")
        stamps = None if times is None else _milliseconds(times)
        if stamps is not None and stamps.shape != (len(rows),):
            raise ValueError(f"expected {len(rows)} times, got shape {stamps.shape}")
        got = self._fleet.process(np.zeros(len(rows), np.intp), rows, stamps, ranges=ranges)
        kept = got.anomaly[got.explained]
        if kept.all():
            return got
        explained = ("blame", "surprise", "expected", "rates")
        return replace(got, explained=got.anomaly, **{n: getattr(got, n)[kept] for n in explained})

    def status(self) -> Status:
        progress, fill, regimes, foreign = (float(each[0]) for each in self._fleet.gauges())
        return Status(progress, fill, int(regimes), foreign)

    def state(self) -> dict[str, np.ndarray]:
        """The model as named arrays. They are views, good until the next `process`."""
        return self._fleet.state(0)

    def __reduce__(self) -> tuple[object, ...]:
        return self.restore, (self.state(), self.settings)

    @classmethod
    def restore(
        cls, state: Mapping[str, np.ndarray], settings: DetectorSettings | None = None
    ) -> Self:
        """The model that gave `state`, under any settings. Raises ValueError if none did."""
        detector = cls(width_of(state), settings)
        detector._fleet.remove(0)
        detector._fleet.add(state)
        return detector


def _milliseconds(times: ArrayLike) -> np.ndarray:
    """A pandas index with a time zone gives its instants only when it is asked for datetime64."""
    if getattr(getattr(times, "dtype", None), "kind", "") in ("M", "O"):
        return np.asarray(times, "datetime64[ms]").view(np.int64)
    return np.asarray(times)
