"""Recognises features that only ever add up, and gives their rates."""

import numpy as np

from quesift.detector.compiled import kernel
from quesift.detector.model import SEASONS, F, Model, S, V

RISES_NEEDED = 16
LARGEST = 1e36
"""Values are cut off here, so that sums of a few of them still fit float32."""


@kernel
def read(model: Model, raw: np.ndarray, row: np.ndarray, frozen: bool) -> None:
    """Fill `row` with the values to forecast. What is missing, or follows a reset, is NaN."""
    run, f = model.run[0], model.features
    # Rows without times are taken to come at the pace that the model knows, or one a second.
    timed = run.pace > 0 and not np.isnan(run.time)
    now = run.time if timed else run.records * (run.pace if run.pace > 0 else 1.0)
    undecided = False
    for j in range(len(row)):
        row[j] = min(max(raw[j], -LARGEST), LARGEST) if abs(raw[j]) < np.inf else np.nan
        undecided |= f[F.GAUGE, j] == 0
    for j in range(len(row) if undecided else 0):
        if not f[F.GAUGE, j] and not np.isnan(row[j]):
            value, rise, passed = row[j], row[j] - f[F.RAW, j], now - f[F.RAW_CLOCK, j]
            f[F.RAW, j], f[F.RAW_CLOCK, j], f[F.PASSED, j] = value, now, passed
            if not frozen:
                _classify(model, j, value, rise)
            if f[F.COUNTER, j]:
                row[j] = min(rise / passed, LARGEST) if rise >= 0 and passed > 0 else np.nan
    for j in range(len(row)):
        f[F.RAW, j] = raw[j] if f[F.GAUGE, j] else f[F.RAW, j]


@kernel
def _classify(model: Model, j: int, value: float, rise: float) -> None:
    """A counter has risen often and never fallen, except to under half, which is a reset."""
    f = model.features
    f[F.RISES, j] = 0 if rise < 0 else f[F.RISES, j] + (rise > 0)
    f[F.GAUGE, j] = value < 0 or -value < rise < 0
    # A ramp in an episode is a fault, and is looked at again once it is adopted.
    rising = f[F.RISES, j] >= max(RISES_NEEDED, f[F.COUNT, j] / 10) and not model.run[0].length
    counter = not f[F.GAUGE, j] and (rising or f[F.COUNTER, j] > 0)
    if counter != f[F.COUNTER, j]:
        f[F.COUNTER, j] = counter
        _forget(model, j)


@kernel
def _forget(model: Model, j: int) -> None:
    """What was learned of the feature was in other units."""
    for line in range(F.COUNT.value, len(model.features)):
        model.features[line, j] = 0.0 if line < F.PREVIOUS.value else np.nan
    for k in range(SEASONS):
        for line in range(model.profiles.shape[1]):
            model.profiles[k, line, j] = 0.0 if line < S.BEFORE.value else np.nan
    for table in (model.history, model.recent):
        for i in range(len(table)):
            table[i, j] = np.nan
    for column in range(j, model.window.shape[1], model.features.shape[1]):
        model.scaling[V.UNIT, column] = 0
        for i in range(model.run[0].filled):
            model.window[i, column] = np.nan


@kernel
def in_input_units(model: Model, j: int, value: float) -> float:
    """For a counter, the total that the latest row would hold at this rate."""
    f = model.features
    if not f[F.COUNTER, j] or np.isnan(f[F.LATEST, j]):
        return value
    return float(f[F.RAW, j] + (value - f[F.LATEST, j]) * f[F.PASSED, j])


@kernel
def if_rate(model: Model, j: int, value: float) -> float:
    """The value if it is a counter's rise a second, and otherwise NaN."""
    return value if model.features[F.COUNTER, j] and model.run[0].pace > 0 else np.nan
