"""What the stages hand on about the row in hand, and the settings that they read."""

from typing import NamedTuple

import numpy as np

from quesift.detector.model import CENTRES, QUE_RANK, RANK, SEASONS, VIEWS, Statistic

_FIGURES = "que length from_bulk missing breadth novelty push echo own false_per_week"
_VERDICT = np.dtype([(name, "f8") for name in _FIGURES.split()] + [("regime", "i8")])


class Scratch(NamedTuple):
    row: np.ndarray
    """(d,) Values, with counters as rates."""
    usual: np.ndarray
    """(d,) The forecast from the slow level."""
    bases: np.ndarray
    """(SEASONS, d) The forecast before each season."""
    gains: np.ndarray
    """(SEASONS, d) What each season would add to it."""
    views: np.ndarray
    spreads: np.ndarray
    """(3d,) The views, and the same in spreads."""
    point: np.ndarray
    implied: np.ndarray
    """(d,) The residual's point, and as the main directions would have it."""
    along: np.ndarray
    """The point's whitened coordinates, and then QUE's."""
    shift: np.ndarray
    shift_along: np.ndarray
    """The running mean of the points, and its whitened coordinates."""
    gaps: np.ndarray
    cycles: np.ndarray
    figures: np.ndarray
    scores: np.ndarray
    """(Statistic,) Before and after calibration."""
    verdict: np.ndarray
    """(1,) `own` is the score of the row by itself, and `missing` a share of its views."""


def new_scratch(width: int) -> Scratch:
    return Scratch(
        row=np.zeros(width),
        usual=np.zeros(width),
        bases=np.zeros((SEASONS, width)),
        gains=np.zeros((SEASONS, width)),
        views=np.zeros(VIEWS * width),
        spreads=np.zeros(VIEWS * width, np.float32),
        point=np.zeros(width, np.float32),
        implied=np.zeros(width, np.float32),
        along=np.zeros(RANK + QUE_RANK, np.float32),
        shift=np.zeros(width, np.float32),
        shift_along=np.zeros(RANK, np.float32),
        gaps=np.zeros(CENTRES, np.float32),
        cycles=np.zeros(8),
        figures=np.zeros(len(Statistic)),
        scores=np.zeros(len(Statistic)),
        verdict=np.zeros(1, _VERDICT),
    )


class Limits(NamedTuple):
    """The settings, as plain numbers. Durations are in seconds, and infinite for never."""

    warmup: int
    seed: int
    span: float
    threshold: float
    adopt_after: float
    adopt_alongside_after: float
