"""Three ways to see a row, and how each feature moves from one row to the next."""

import numpy as np

from quesift.detector.compiled import kernel
from quesift.detector.forecast.level import FIRST_PULL, median_of_last
from quesift.detector.model import LAST, RECENT, Due, F, Model
from quesift.detector.scratch import Scratch

MOTION_SPAN = 1024.0
TIE = 0.05
"""A move of less than this share of the usual one is no change."""
TICK = 0.01
"""A change of less than this share of the level may be only the last digit ticking over."""


@kernel
def observe(model: Model, scratch: Scratch) -> None:
    """The residual shows a value that is wrong for its hour, and the step a sudden one. The value,
    seen from the slow forecast, shows what the level has already followed."""
    f, row, views = model.features, scratch.row, scratch.views
    width = len(row)
    for j in range(width):
        residual = (row[j] - f[F.EXPECTED, j]) / f[F.STRETCH, j]
        views[j] = residual if f[F.COUNT, j] >= LAST else np.nan
    for j in range(width):
        step = views[j] - median_of_last(model.last, j)
        # A return to what was expected is no step.
        views[width + j] = step if abs(step) < abs(views[j]) else views[j]
        views[2 * width + j] = views[j] + (f[F.EXPECTED, j] - scratch.usual[j]) / f[F.STRETCH, j]


@kernel
def learn_motion(model: Model, scratch: Scratch) -> None:
    f = model.features
    for j in range(len(scratch.row)):
        moved, usual = abs(scratch.row[j] - f[F.PREVIOUS, j]), f[F.USUAL_MOTION, j]
        if np.isnan(moved):
            continue
        changed, rate = moved > TIE * usual, 1 / min(max(f[F.COUNT, j], 1), MOTION_SPAN)
        f[F.CHANGES, j] += (changed - f[F.CHANGES, j]) * rate
        f[F.USUAL_MOTION, j] += (min(moved, FIRST_PULL * f[F.SPREAD, j]) - usual) * rate
        f[F.HEADING, j] += (np.sign(scratch.row[j] - f[F.PREVIOUS, j]) - f[F.HEADING, j]) * rate
        f[F.MOVES, j] += changed
        if changed and not 0 < f[F.RESOLUTION, j] < moved:
            first_tick = not f[F.RESOLUTION, j] and moved < TICK * abs(f[F.LEVEL, j])
            model.run[0].due |= Due.REFIT.value * (first_tick and model.run[0].refits > 0)
            f[F.RESOLUTION, j] = moved


@kernel
def keep(model: Model, scratch: Scratch) -> None:
    """Note the row as the latest. What is missing leaves the last real value in place."""
    records, previous = model.run[0].records, model.features[F.PREVIOUS]
    last, recent = model.last[records % LAST], model.recent[records % RECENT]
    for j in range(len(previous)):
        previous[j] = previous[j] if np.isnan(scratch.row[j]) else scratch.row[j]
        last[j] = last[j] if np.isnan(scratch.views[j]) else scratch.views[j]
        recent[j] = scratch.views[j]
