"""Which features are to blame for a row, and what was expected of each."""

import numpy as np

from quesift.detector.compiled import kernel
from quesift.detector.forecast.counters import if_rate, in_input_units
from quesift.detector.model import RANK, F, Model, Statistic, V
from quesift.detector.reference.context import stillness
from quesift.detector.reference.distance import KNEE, imply
from quesift.detector.scratch import Scratch


@kernel
def explain(model: Model, scratch: Scratch, blame: np.ndarray, expected: np.ndarray) -> None:
    """A feature's blame is its squared distance from its forecast or, if that is more, from what
    the other features imply. It is in spreads, less the 1 that chance gives.

    `expected` is (3, d): the expected values, and a counter's rate and expected rate.
    """
    run, point, width = model.run[0], scratch.point, len(blame)
    imply(model, scratch)
    stuck = scratch.scores[Statistic.STILLNESS] - 1 > scratch.scores[Statistic.DISTANCE]
    # A feature that is far out by itself implies nothing about the others.
    believable = True
    for j in range(width):
        believable &= abs(point[j]) < 2 * KNEE
    for j in range(width):
        alone = point[j] ** 2
        for i in range(j + width, len(scratch.spreads), width):
            alone += run.memory * scratch.spreads[i] ** 2
        precision = 1 / run.rest
        for k in range(RANK):
            precision += model.basis[k, j] ** 2 * (model.axes[k] ** 2 - 1 / run.rest)
        error = (point[j] - scratch.implied[j]) / (run.rest * max(precision, 1e-9))
        given_others = error**2 * precision * (believable or abs(point[j]) >= 2 * KNEE)
        value = _centre(model, j)
        if given_others > 2 * alone and model.scaling[V.UNIT, j]:
            value += (point[j] - error) / model.scaling[V.UNIT, j] * model.features[F.STRETCH, j]
        still = 8 * np.log(max(stillness(model, scratch, j), 1.0)) ** 2 if stuck else 0.0
        size = max(alone, given_others, still)
        # A little of the size always counts, so that a row of mild features still has a leader.
        blame[j] = 0.0 if np.isnan(scratch.views[j]) else max(size - 1, 1e-3 * size + 1e-9)
        expected[0, j] = in_input_units(model, j, value)
        expected[1, j] = if_rate(model, j, scratch.row[j])
        expected[2, j] = if_rate(model, j, value)


@kernel
def _centre(model: Model, j: int) -> float:
    f = model.features
    return float(f[F.EXPECTED, j] + model.scaling[V.CENTRE, j] * f[F.STRETCH, j])


@kernel
def ranges(model: Model, out: np.ndarray) -> None:
    """Fill (5, d) for the latest row: expected, low, high, and the two lines of `Counters`."""
    for j in range(out.shape[1]):
        known = model.scaling[V.UNIT, j] > 0 or (
            model.run[0].refits and model.features[F.COUNT, j] > 64
        )
        centre, stretch = _centre(model, j) if known else np.nan, model.features[F.STRETCH, j]
        out[0, j] = in_input_units(model, j, centre)
        out[1, j] = in_input_units(model, j, centre - stretch * model.scaling[V.BELOW, j])
        out[2, j] = in_input_units(model, j, centre + stretch * model.scaling[V.ABOVE, j])
        out[3, j] = model.features[F.LATEST, j]
        out[4, j] = model.features[F.PASSED, j] if model.features[F.COUNTER, j] else np.nan
