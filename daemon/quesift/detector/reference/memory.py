"""How far a stream's rows resemble the ones before them, as metrics do and embeddings do not."""

import numpy as np

from quesift.detector.compiled import SOURCE, entry
from quesift.detector.forecast.level import leaned_on
from quesift.detector.model import RECENT, F, Model
from quesift.detector.reference.distance import KNEE, points

LAG = 31
ALIKE = 0.15
"""Rows may be this alike by chance, or through a few wandering features. A tenth more is full."""


def latest(model: Model, count: int) -> np.ndarray:
    """Where up to `count` of the latest residuals are in `Model.recent`, oldest first."""
    records = model.run["records"][0]
    return np.arange(records - min(count, records, RECENT), records) % RECENT


@entry(SOURCE)
def _gaps(rows: np.ndarray, lags: np.ndarray, out: np.ndarray) -> None:
    for k, lag in enumerate(lags):
        for i in range(lag, len(rows)):
            for j in range(rows.shape[1]):
                out[k, j] += abs(rows[i, j] - rows[i - lag, j]) / (len(rows) - lag)


def likeness(rows: np.ndarray) -> tuple[float, np.ndarray]:
    """How much nearer consecutive points are than distant ones: overall, and for each feature."""
    gaps = np.zeros((5, rows.shape[1]))
    _gaps(rows.clip(-KNEE, KNEE), np.array([min(LAG, len(rows) // 3), 1, 2, 3, 4]), gaps)
    gaps[2:] *= 1.2  # A few sources may take turns in one stream.
    totals = gaps.sum(axis=1) + 1e-3
    near = 1 + totals[1:].argmin()
    wander = ((gaps[0] + 0.01) / (gaps[near] + 0.01)) ** 2 - 1.2
    return float(1 - totals[near] / totals[0]), np.maximum(wander, 0)


def memory(alike: float) -> float:
    """From 0 for independent rows to 1."""
    return min(max(10 * (alike - ALIKE), 0.0), 1.0)


def fit_memory(model: Model) -> None:
    run, f = model.run[0], model.features
    if not run["length"] and run["records"] > LAG:
        alike, wander = likeness(points(model, model.recent[latest(model, RECENT)]))
        rate = 1 / min(run["refits"] + 1, 3)
        run["likeness"] += (alike - run["likeness"]) * rate
        f[F.WANDER] += (wander - f[F.WANDER]) * rate
    # On a slow stream's first day, a calm night says nothing about the morning.
    run["memory"] = run["swing"] = max(memory(run["likeness"]), run["first_day"])
    # No forecast leaves a seasonal stream the same at all hours.
    if model.seasons["known"].any() and leaned_on(model).any():
        run["swing"] = 1
