"""QUE as the detector uses it: a squared length that leans the way a set of rows pushes."""

import numpy as np

from quesift.detector import calibration
from quesift.detector.model import QUE_RANK, RANK, Model, Statistic
from quesift.robust import fit_que
from quesift.robust.covariance import squared_lengths


def whiten(model: Model, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whitened coordinates along the main directions, and whole squared whitened lengths."""
    along = points @ model.basis[:RANK].T
    outside = np.maximum(squared_lengths(points) - squared_lengths(along), 0)
    along *= model.axes
    return along, squared_lengths(along) + outside / float(model.run["rest"][0])


def whitened(model: Model, points: np.ndarray) -> np.ndarray:
    """The points times the inverse square root of the covariance."""
    basis, rest = model.basis[:RANK], float(model.run["rest"][0]) ** -0.5
    return np.asarray(rest * points + (points @ basis.T * (model.axes - rest)) @ basis)


def fit_lean(model: Model, rows: np.ndarray, normal: np.ndarray, rng: np.random.Generator) -> None:
    """Fit QUE to the points `rows`, and calibrate it on `normal` ones that no fit has used."""
    run, width = model.run[0], rows.shape[1]
    white = whitened(model, rows)
    lengths = squared_lengths(white)
    # No few far rows may own the covariance.
    usual = whiten(model, normal)[1]
    reach = np.sort(usual)[len(usual) * 9 // 10] + 1
    white *= (reach / np.maximum(lengths, reach))[:, None] ** 0.75
    que = fit_que(white, rng, centre=np.zeros(width, np.float32))
    # The factor's main directions are kept, and the rest of its trace is spread evenly.
    values, turn = np.linalg.eigh(que.factor.T @ que.factor)
    factor = (que.factor @ turn[:, -QUE_RANK:]).T
    model.basis[RANK:] = 0
    model.basis[RANK : RANK + len(factor)] = whitened(model, factor)
    run["que_identity"] = que.identity_weight + values[:-QUE_RANK].sum() / width
    scores = squared_lengths(normal @ model.basis[RANK:].T)
    scores = np.sort(np.sqrt(scores + run["que_identity"] * usual))
    run["que_middle"] = middle = scores[len(scores) // 2]
    decile, percentile = scores[[len(scores) * 9 // 10, -1 - len(scores) // 100]] - middle
    # The spread and the guess are wide enough to take in a small mode.
    run["que_spread"] = spread = max(decile, percentile / 4, 0.05 * middle + 1e-3)
    guess = max(percentile / spread / 2, 0.8)
    calibration.start(model, Statistic.LEAN, guess, 4.0, (scores - middle) / spread)
