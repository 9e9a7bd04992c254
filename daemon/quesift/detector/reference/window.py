"""The window: a random sample of normal rows, which asks for a refit when enough of it is new."""

from typing import Any

import numpy as np

from quesift.detector.compiled import kernel
from quesift.detector.model import Due, F, Model

UNTIMED_SPAN = 5.0
"""Without times, the window is a sample of this many windows of rows."""
RECENCY = 1.5


@kernel
def seed(run: Any, row: np.ndarray, setting: int) -> None:
    """Models draw from their own first row, so that a fleet does not refit all at once."""
    size = 0.0
    for j in range(len(row)):
        size = max(size, 0.0 if np.isnan(row[j]) else abs(row[j]))
    run.random = setting + int(1e4 * np.log1p(size))
    run.patience = _draw(run)


@kernel
def _draw(run: Any) -> float:
    """Uniform from 0 to 1, by Knuth's linear congruential generator."""
    run.random = run.random * 6364136223846793005 + 1442695040888963407
    return float((run.random >> 11) & (2**53 - 1)) / 2**53


@kernel
def admit(model: Model, views: np.ndarray, span: float, outlying: bool) -> None:
    """Sample the last `span` seconds, or a shorter life with more of its end."""
    run, window = model.run[0], model.window
    size, width = len(window), model.features.shape[1]
    run.learned += 1
    for j in range(width):
        # A feature that came late fills its own column, and is fitted each time that doubles.
        count = int(model.features[F.COUNT, j])
        if count < run.filled and run.refits and not np.isnan(views[j]):
            late = run.known < width or np.isnan(window[count, j])
            run.due |= Due.REFIT.value * (late and count >= 64 and count & (count - 1) == 0)
            for i in range(j, len(views) * np.isnan(window[count, j]), width):
                window[count, i] = views[i]
    full = run.filled == size
    covered = min(run.learned / RECENCY, span / run.pace if run.pace > 0 else UNTIMED_SPAN * size)
    slot = int(_draw(run) * max(covered, size)) if full else run.filled
    if slot >= size:
        return
    for i in range(len(views)):
        # A missing value leaves the real one of the row that it replaces.
        window[slot, i] = window[slot, i] if full and np.isnan(views[i]) else views[i]
    model.outlying[slot], model.admitted[slot] = outlying, run.records
    run.filled += not full
    run.fresh += 1
    if run.refits and run.fresh >= run.filled * (1 + full + run.patience) / 3.5:
        run.due, run.patience = run.due | Due.REFIT.value, _draw(run)
