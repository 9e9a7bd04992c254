"""Refits the reference on the window: scales, main directions, neighbours and QUE."""

import numpy as np

from quesift.detector import calibration
from quesift.detector.model import CENTRES, RANK, F, Model, Statistic, V
from quesift.detector.reference.distance import GROUP, distances, points
from quesift.detector.reference.memory import memory
from quesift.detector.reference.que import fit_lean, whiten
from quesift.detector.reference.scaling import fit_scaling
from quesift.robust import top_eigenpairs
from quesift.robust.covariance import squared_lengths

FIT_ROWS = 2048
HELD_OUT = 4
"""One slot of the window in so many is never fitted, and stands for new normal rows."""
FEWEST_VALUES = 32
REACH = 3.0
"""In a mean, a point counts as if its squared length were at most this many times the median."""
BULK, CORE = 0.82, 0.95
"""The least odd rows give the covariance, and the neighbours."""
STRAY, MODE_SHARE = 4.0, 0.02
SHRINKAGE, MEMORY_SHRINKAGE = 0.025, 0.4
"""Of the mean variance, added in every direction. Incidents on a stream with memory lie along the
main directions, so there it is far more."""
LEAST_VARIANCE = 0.25
GUESS, SLOW_GUESS, SIZE_GUESS = 40.0, 100.0, 400.0
"""How many values a first guess at a statistic counts for."""
GUESSED_SPREAD = 0.8


def refit(model: Model, rng: np.random.Generator) -> None:
    run, width = model.run[0], model.features.shape[1]
    slots = rng.permutation(run["filled"])[:FIT_ROWS]
    views, outlying = _filled(model.window[slots], rng), model.outlying[slots]
    fit_scaling(model, views)
    inlying = ~outlying | (2 * np.count_nonzero(outlying) > len(slots))
    normal = points(model, views[inlying, :width])
    pulls = _pulls(squared_lengths(normal))[0]
    model.scaling[V.MEAN, :width] = mean = pulls @ normal / pulls.sum()
    normal -= mean
    lengths, held = squared_lengths(normal), slots[inlying] % HELD_OUT == 0
    fitted = ~(held | _strays(normal, lengths))
    _fit_directions(model, normal[fitted], lengths[fitted], rng)
    along, whitened = whiten(model, normal)
    _fit_neighbours(model, along[fitted], (lengths * whitened)[fitted])
    usual = np.sort(distances(model, normal[held]))
    run["typical"] = usual[len(usual) // 5 : -len(usual) // 5].mean()
    _fit_shift(model, normal, lengths, whitened, held)
    if not run["turned"]:
        fit_lean(model, normal[fitted], normal[held], rng)
    known = width - np.count_nonzero(np.isnan(views[0, :width]))
    if known != run["known"] or not run["refits"]:
        _guess_tails(model, usual - run["typical"])
    run["known"], run["fresh"] = known, 0
    run["refits"] += 1


def _filled(views: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For the fit alone, gaps take real values of their column. One with too few is emptied."""
    missing = np.isnan(views)
    for column in np.flatnonzero(missing.any(axis=0)) if missing.any() else ():
        gaps = missing[:, column]
        values = views[~gaps, column]
        if len(values) < min(FEWEST_VALUES, len(views) // 2 + 1):
            views[:, column] = np.nan
        else:
            views[gaps, column] = values[rng.integers(len(values), size=len(views) - len(values))]
    return views


def _ranked(values: np.ndarray, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])


def _pulls(lengths: np.ndarray) -> tuple[np.ndarray, float]:
    """Huber's weights for points of these squared lengths, and the reach."""
    reach = REACH * _ranked(lengths, 0.5) + 0.6
    return np.sqrt(reach / np.maximum(lengths, reach)), reach


def _strays(normal: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Points that are far out, with too few beside them to be a mode."""
    usual = _ranked(lengths, 0.5) + 1
    far = lengths > STRAY * usual
    gaps = lengths[far, None] - 2 * normal[far] @ normal.T + lengths
    far[far] = (gaps < 2 * usual).sum(axis=1) < MODE_SHARE * len(normal) + 1
    return np.asarray(far)


def _fit_directions(
    model: Model, normal: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
) -> None:
    """A shrunk covariance, as main directions and an even rest. It is never d x d if wide."""
    run, (count, width) = model.run[0], normal.shape
    bulk = normal[lengths <= _ranked(lengths, BULK)]
    variances = np.einsum("ij,ij->j", bulk, bulk) / len(bulk)
    # Whitening must not undo the scaling, where that has made a feature count for less.
    lacking = np.maximum(LEAST_VARIANCE - variances, 0) * (model.scaling[V.UNIT, :width] > 0)
    basis = np.eye(min(width, RANK), dtype=np.float32)
    if width > RANK:
        # The directions must also reach the modes that are too small for the bulk.
        warm = model.basis[:RANK].T if model.axes.any() else None
        origin, steps = np.zeros(width, np.float32), 1 + (warm is None)
        basis = top_eigenpairs(normal, RANK, rng, warm, centre=origin, steps=steps).basis
    along = bulk @ basis
    values, turn = np.linalg.eigh(along.T @ along / len(bulk) + basis.T * lacking @ basis)
    total = float((variances + lacking).sum())
    shrinkage = SHRINKAGE + MEMORY_SHRINKAGE * run["memory"] + min(width, RANK) / count
    floor = shrinkage * max(total / width, 0.1)
    rest = max(total - float(values.sum()), 0) / (width - RANK) if width > RANK else 0.0
    run["rest"], model.basis[:RANK], model.axes[:] = rest + floor, 0, 0
    model.basis[: len(values)] = (basis @ turn).T
    model.axes[: len(values)] = (np.maximum(values, rest) + floor) ** -0.5


def _fit_neighbours(model: Model, along: np.ndarray, oddness: np.ndarray) -> None:
    core = oddness <= _ranked(oddness, CORE)
    centres = along[core][np.arange(CENTRES) % np.count_nonzero(core)]
    # Half of one group stands for the fringe.
    fringe = along[~core][: GROUP // 2]
    centres[:: CENTRES // GROUP][: len(fringe)] = fringe
    model.centres[:RANK], model.centres[RANK] = centres.T, squared_lengths(centres)


def _fit_shift(
    model: Model, normal: np.ndarray, lengths: np.ndarray, whitened: np.ndarray, held: np.ndarray
) -> None:
    """What normal points add to a running mean."""
    run = model.run[0]
    pulls, run["reach"] = _pulls(whitened)
    model.scaling[V.BIAS, : normal.shape[1]] = pulls @ normal / len(normal)
    squares = pulls**2 * held / np.count_nonzero(held)
    run["usual_push"], run["usual_length"] = squares @ lengths, np.sqrt(squares @ whitened)


def _guess_tails(model: Model, usual: np.ndarray) -> None:
    """From the distances of held rows, less the typical one."""
    run, width = model.run[0], model.features.shape[1]
    spread, wider = max(2 * _ranked(usual, 0.75), GUESSED_SPREAD), 1 + memory(run["likeness"])
    calibration.start(model, Statistic.DISTANCE, spread, GUESS, usual)
    mass = GUESS + SIZE_GUESS * run["memory"]
    calibration.start(model, Statistic.SIZE, GUESSED_SPREAD / width**0.25, mass)
    calibration.start(model, Statistic.SHIFT, wider * GUESSED_SPREAD, SLOW_GUESS)
    calibration.start(model, Statistic.STILLNESS, wider * GUESSED_SPREAD / 3, SLOW_GUESS)
    run["energy"] = run["breadth"] = run["swell"] = 1
    model.features[F.RECORD] = np.maximum(model.features[F.RECORD], 1)
    model.features[F.MOTION] = model.features[F.USUAL_MOTION]
