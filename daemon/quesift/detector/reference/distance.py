"""How far a row is from normal ones."""

import numpy as np

from quesift.detector.compiled import SOURCE, entry, kernel
from quesift.detector.model import CENTRES, RANK, Model, Statistic, V
from quesift.detector.scratch import Scratch

GROUP = 32
KNEE = 4.0
"""Past this many spreads a coordinate grows as a logarithm, so that none can own a distance."""
BLUR = 0.5
"""A gap of less than this is none, even between values that tie."""
MODE_MARGIN = 1.1
"""A point is beside a row if the others are further by this much."""
BY_PEAK = 0.5
"""The share of the largest coordinate, past the knee, that is added to a distance."""
IMPUTE_STEPS = 12


@kernel
def measure(model: Model, scratch: Scratch) -> None:
    """Place the row, and measure its residual against normal neighbours and by QUE."""
    run, verdict, point = model.run[0], scratch.verdict[0], scratch.point
    _locate(model, scratch)
    length = project(model, point, scratch.along)
    for _ in range(IMPUTE_STEPS if verdict.missing else 0):
        imply(model, scratch)
        for j in range(len(point)):
            point[j] = scratch.implied[j] if np.isnan(scratch.views[j]) else point[j]
        length = project(model, point, scratch.along)
    verdict.length = length
    verdict.que = run.que_identity * length + squared(scratch.along[RANK:])
    lean = np.sqrt(verdict.que) / run.swell
    scratch.figures[Statistic.LEAN] = (lean - run.que_middle) / run.que_spread
    # An imputed value adds nothing to a distance, where a real one would add its share.
    length += verdict.missing * run.typical**2 / 2
    distance, from_bulk = _to_neighbours(model, point, scratch.along, length, scratch.gaps)
    scratch.figures[Statistic.DISTANCE] = distance / run.swell - run.typical
    verdict.from_bulk = from_bulk / run.swell - run.typical


def points(model: Model, residuals: np.ndarray) -> np.ndarray:
    """The points of any number of rows."""
    found = residuals.astype(np.float32, order="C")
    _place(model, found)
    return found


@entry(SOURCE)
def _place(model: Model, rows: np.ndarray) -> None:
    for row in rows:
        _in_spreads(model, row, row)
        for j in range(len(row)):
            row[j] -= model.scaling[V.MEAN, j]


def distances(model: Model, rows: np.ndarray) -> np.ndarray:
    """Of points, to their normal neighbours."""
    found = np.empty(len(rows))
    _measure_all(model, rows, np.empty(RANK, np.float32), np.empty(CENTRES, np.float32), found)
    return found


@entry(SOURCE)
def _measure_all(
    model: Model, rows: np.ndarray, along: np.ndarray, gaps: np.ndarray, out: np.ndarray
) -> None:
    for i, row in enumerate(rows):
        out[i] = _to_neighbours(model, row, along, project(model, row, along), gaps)[0]


@kernel
def squared(vector: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(vector)):
        total += vector[i] * vector[i]
    return float(total)


@kernel
def _in_spreads(model: Model, views: np.ndarray, out: np.ndarray) -> None:
    """What is missing is put at the mean."""
    centre, unit, mean = model.scaling[V.CENTRE], model.scaling[V.UNIT], model.scaling[V.MEAN]
    for i in range(len(out)):
        z = (views[i] - centre[i]) * unit[i]
        out[i] = mean[i] if np.isnan(z) else min(max(z, -1e30), 1e30)
    for i in range(len(out)):
        if abs(out[i]) > KNEE:
            out[i] = np.copysign(KNEE * (1 + np.log(abs(out[i]) / KNEE)), out[i])


@kernel
def _locate(model: Model, scratch: Scratch) -> None:
    """Views to spreads, and the residual to a point."""
    unit, mean, spreads = model.scaling[V.UNIT], model.scaling[V.MEAN], scratch.spreads
    _in_spreads(model, scratch.views, spreads)
    missing = known = 0
    for j in range(len(scratch.point)):
        scratch.point[j] = spreads[j] - mean[j]
        known += unit[j] > 0
        missing += np.isnan(scratch.views[j]) & (unit[j] > 0)
    scratch.verdict[0].missing = missing / max(known, 1)


@kernel
def project(model: Model, point: np.ndarray, along: np.ndarray) -> float:
    """Fill `along` with whitened coordinates, and QUE's. Returns the squared whitened length."""
    for k in range(len(along)):
        total = np.float32(0)
        for j in range(len(point)):
            total += model.basis[k, j] * point[j]
        along[k] = total
    outside = squared(point) - squared(along[:RANK])
    for k in range(RANK):
        along[k] *= model.axes[k]
    return float(max(outside, 0) / model.run[0].rest + squared(along[:RANK]))


@kernel
def imply(model: Model, scratch: Scratch) -> None:
    """The point as the main directions alone would have it, without its noise."""
    implied = scratch.implied
    for j in range(len(implied)):
        implied[j] = 0
    for k in range(RANK):
        axis = model.axes[k]
        part = np.float32(scratch.along[k] * (1 / axis - model.run[0].rest * axis) if axis else 0)
        for j in range(len(implied)):
            implied[j] += part * model.basis[k, j]


@kernel
def _to_neighbours(
    model: Model, point: np.ndarray, along: np.ndarray, length: float, gaps: np.ndarray
) -> tuple[float, float]:
    """The distance to the nearest of a group of normal points, averaged over groups.

    A row beside one normal point is in a small mode, however far that is from the rest. Its
    distance is to that point, and the average comes second.
    """
    centres = model.centres
    for c in range(len(gaps)):
        gaps[c] = centres[RANK, c]
    for k in range(RANK):
        twice = np.float32(2) * along[k]
        for c in range(len(gaps)):
            gaps[c] -= twice * centres[k, c]
    # Halving keeps the search for each group's minimum in vector instructions.
    size, groups = CENTRES, CENTRES // GROUP
    while size > groups:
        size //= 2
        for c in range(size):
            gaps[c] = min(gaps[c], gaps[size + c])
    mean, nearest = 0.0, np.inf
    for c in range(groups):
        distance = np.sqrt(max(gaps[c] + length, 0) + BLUR**2)
        mean, nearest = mean + distance / groups, min(nearest, distance)
    # One feature that is far out is not lost among hundreds.
    peak = np.float32(KNEE)
    for j in range(len(point)):
        peak = max(peak, abs(point[j]))
    far = mean + BY_PEAK * (peak - KNEE)
    return float(nearest if nearest < mean - MODE_MARGIN else far), float(far)
