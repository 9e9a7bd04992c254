"""Puts every view of every feature on one scale."""

import numpy as np

from quesift.detector.compiled import SOURCE, entry, kernel
from quesift.detector.forecast.level import FIRST_PULL
from quesift.detector.forecast.views import TICK
from quesift.detector.model import RECENT, F, Model, V
from quesift.detector.reference.memory import fit_memory, latest

BEYOND, GAUSSIAN_SPREAD = 0.1, 1.44
"""A spread is the deviation that this share of the changes pass, over that figure."""
RANGE = 3.3
"""In spreads: a Gaussian is outside it once in a thousand."""
CREEP, CREEP_LAGS, GROWN = 0.2, 16.0, 1000.0
"""A feature with this heading goes on creeping while an episode holds its level still, so its
spread is many lags. The lag itself grows for the first rows."""
NOVELTY, FEW = 0.003, 8


def fit_scaling(model: Model, views: np.ndarray) -> None:
    """From a sample of the window, in which a column is either whole or empty."""
    f, scaling = model.features, model.scaling
    width = f.shape[1]
    fresh = (scaling[V.UNIT, :width] == 0) & ~np.isnan(views[0, :width])
    columns = views.T.copy()
    columns.sort()
    _fit_spreads(model, columns)
    if fresh.any():
        # Until its spread was known, a level could only inch from a median towards the mean.
        limit, recent = FIRST_PULL * f[F.SPREAD], model.recent[latest(model, RECENT)]
        missed = np.where(np.isnan(recent), 0, recent).clip(-limit, limit).mean(axis=0) * fresh
        f[F.LEVEL : F.SLOW_LEVEL + 1] += missed
        model.window[: model.run["filled"][0], :width] -= missed
        scaling[V.CENTRE, :width] -= missed
        views[:, :width] -= missed
    fit_memory(model)


@entry(SOURCE)
def _fit_spreads(model: Model, columns: np.ndarray) -> None:
    """Each line of `columns` is one view's values, in order."""
    f, scaling, count = model.features, model.scaling, columns.shape[1]
    width, once = f.shape[1], 0
    for j in range(width):
        once += 0 < f[F.MOVES, j] <= 2
    # By the features that have changed just once (Good and Turing), another one may be no news.
    common = once > 1 + NOVELTY * model.run[0].learned
    for i, column in enumerate(columns):
        j, centre = i % width, column[count // 2]
        scaling[V.CENTRE, i] = scaling[V.UNIT, i] = scaling[V.MEAN, i] = 0
        if np.isnan(centre):
            continue
        # A feature that seldom changes has the spread of its changes, not of its rests.
        low, high = 0, count - 1
        for _ in range(max(int(BEYOND * count * f[F.CHANGES, j]), 1)):
            above = column[high] - centre > centre - column[low]
            low, high = low + (not above), high - above
        spread = max(column[high] - centre, centre - column[low]) / GAUSSIAN_SPREAD
        # A forecast is no more exact than its lag. A step is measured from rows that lag alike.
        lag = columns[j, count // 2]
        creeps = f[F.HEADING, j] * np.sign(lag) > CREEP and i // width != 1
        lags = CREEP_LAGS * max(1, GROWN / model.run[0].learned) if creeps else 2
        spread = max(spread, lags * abs(lag), _least_spread(model, j, common))
        scaling[V.CENTRE, i], scaling[V.UNIT, i] = (
            centre,
            (f[F.MOVES, j] > 0 or not common) / spread,
        )
        # Twice the 5% and 95% points, so that a skewed feature gets a lopsided range.
        scaling[V.BELOW, i] = max(2 * (centre - column[count // 20]), RANGE / 2 * spread)
        scaling[V.ABOVE, i] = max(2 * (column[-1 - count // 20] - centre), RANGE / 2 * spread)
        f[F.SPREAD, j] = spread if i == j else f[F.SPREAD, j]


@kernel
def _least_spread(model: Model, j: int, common: bool) -> float:
    """A feature's smallest change is not many spreads."""
    f = model.features
    size, moves, resolution = abs(f[F.LEVEL, j]), f[F.MOVES, j], f[F.RESOLUTION, j]
    if not moves:
        return float(TICK * size / 10 if size else TICK)
    step = 2.5 * resolution / np.sqrt(4 - 2 * np.log(max(f[F.CHANGES, j], 1e-4)))
    # Its first few changes may have been faults, unless they were ticks.
    step *= 1 if common else min(moves / FEW, 1)
    tick = min(3 * resolution * (1 - f[F.CHANGES, j]) ** FEW, TICK * size)
    return float(max(step, tick, 1e-7 * size + 1e-36))
