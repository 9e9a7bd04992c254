"""What a row shows together with the rows before it."""

import numpy as np

from quesift.detector.calibration import MEMORY
from quesift.detector.compiled import kernel
from quesift.detector.model import RANK, YOUNG, F, Model, Statistic, V
from quesift.detector.reference.distance import KNEE, project, squared
from quesift.detector.scratch import Scratch

SIZE_SPAN, BREADTH_SPAN, SHIFT_SPAN, STILL_SPAN = 12.0, 4.0, 24.0, 16.0
"""Of the running means, in rows."""
VALUE_SHARE = 0.2
"""The value's weight among the views."""
LATEST_SIZE, LATEST_BREADTH, SPIKE = 0.2, 0.4, 0.3
"""The latest row's own share in each, and the share of the size in the breadth."""
PEAK_WEIGHT = 0.4
"""One feature that stays out counts for this much of its running mean, however many are calm."""
LEAST_RECORD, RECORD_SECONDS = 1.5, 1_209_600.0
"""The spreads that are added to every record, and the time over which it fades."""
BY_NOVELTY = 2.6
"""The score of a feature whose surge has reached its record."""
RESTLESS = 0.85
"""Only a feature that changes in this share of its rows can be stuck."""


@kernel
def measure(model: Model, scratch: Scratch, frozen: bool) -> None:
    """The running means stand still while the model is frozen."""
    if not frozen:
        _follow(model, scratch)
    _measure_size(model, scratch, frozen)
    _measure_shift(model, scratch)
    f, stillest, novelty = model.features, 1.0, 0.0
    for j in range(len(scratch.row)):
        stillest = max(stillest, stillness(model, scratch, j))
        # A feature is measured against its own record, which no noisy neighbour raises.
        surge = min(abs(f[F.SURGE, j]), abs(scratch.point[j]))
        novelty = max(novelty, surge / (f[F.RECORD, j] + LEAST_RECORD))
    scratch.figures[Statistic.STILLNESS] = 0.6 * np.log(stillest)
    scratch.verdict[0].novelty = BY_NOVELTY * novelty


@kernel
def _follow(model: Model, scratch: Scratch) -> None:
    f, reach = model.features, model.run[0].reach
    # A far row pushes no harder than one at the reach, and a wandering feature counts for less.
    shrink = np.sqrt(reach / max(scratch.verdict[0].length, reach))
    for j in range(len(scratch.row)):
        steady = 1 / np.sqrt(1 + 2 * f[F.WANDER, j])
        push = shrink * scratch.point[j] - model.scaling[V.BIAS, j]
        f[F.SHIFT, j] += (steady * push - f[F.SHIFT, j]) / SHIFT_SPAN
        f[F.LATELY, j] += (steady * scratch.point[j] - f[F.LATELY, j]) / SHIFT_SPAN
        f[F.SURGE, j] += (scratch.point[j] - f[F.SURGE, j]) / BREADTH_SPAN
        f[F.HIGHEST, j] = max(f[F.HIGHEST, j], abs(f[F.SURGE, j]))
        moved = abs(scratch.row[j] - f[F.PREVIOUS, j])
        moved = f[F.MOTION, j] if np.isnan(moved) else min(moved, KNEE * f[F.USUAL_MOTION, j])
        f[F.MOTION, j] += (moved - f[F.MOTION, j]) / STILL_SPAN


@kernel
def _measure_size(model: Model, scratch: Scratch, frozen: bool) -> None:
    """The root mean square of the views ranks rows best. Their mean, the breadth, pages best,
    since one feature's spike moves it little."""
    run, verdict, spreads = model.run[0], scratch.verdict[0], scratch.spreads
    width, squares, total, peak = len(scratch.row), 0.0, 0.0, 0.0
    for j in range(width):
        residual, step, value = spreads[j], spreads[width + j], spreads[2 * width + j]
        squares += (1 - VALUE_SHARE) * (residual**2 + step**2) / 2 + VALUE_SHARE * value**2
        total += (1 - VALUE_SHARE) * (abs(residual) + abs(step)) / 2 + VALUE_SHARE * abs(value)
        peak = max(peak, min(abs(model.features[F.LATELY, j]), 2 * abs(residual)))
    squares = squares / max(run.known, 1) + verdict.missing
    total = np.sqrt(np.pi / 2) * total / max(run.known, 1) + verdict.missing
    total += SPIKE * (np.sqrt(squares) - total)
    energy = run.energy + (squares - run.energy) / SIZE_SPAN
    breadth = run.breadth + (total - run.breadth) / BREADTH_SPAN
    if not frozen:
        run.energy, run.breadth = energy, breadth
    peak = PEAK_WEIGHT * max(peak - 1, 0.0)
    size = np.sqrt(energy) + LATEST_SIZE * (np.sqrt(squares) - np.sqrt(energy))
    scratch.figures[Statistic.SIZE] = size + peak - 1
    verdict.breadth = breadth + LATEST_BREADTH * (total - breadth) + peak


@kernel
def _measure_shift(model: Model, scratch: Scratch) -> None:
    """The whitened length of the running mean of the points, and how far this row goes its way."""
    run, verdict, mean, along = model.run[0], scratch.verdict[0], scratch.shift, scratch.shift_along
    for j in range(len(mean)):
        mean[j] = model.features[F.SHIFT, j]
    # The window's mean has an error of its own.
    variance = 1 / (2 * SHIFT_SPAN) + 1 / run.filled
    length = np.sqrt(project(model, mean, along) / variance)
    scratch.figures[Statistic.SHIFT] = length / run.swell - run.usual_length
    verdict.push, echo = squared(mean) / run.swell**2 - variance * run.usual_push, 0.0
    for k in range(RANK):
        echo += scratch.along[k] * (along[k] - scratch.along[k] / SHIFT_SPAN)
    verdict.echo = echo / (np.sqrt(squared(along)) + 1e-6)


@kernel
def learn_records(model: Model, rows: int) -> None:
    """Records fade, and take in the highest surge of these rows."""
    f = model.features
    keep = 1 - rows * min(max(model.run[0].pace / RECORD_SECONDS, 1 / MEMORY), 1 / YOUNG)
    for j in range(f.shape[1]):
        # One glitch must not set a record that nothing real can reach.
        highest = min(f[F.HIGHEST, j], 2 * (f[F.RECORD, j] + KNEE))
        f[F.RECORD, j] = max(keep * f[F.RECORD, j], highest)
        f[F.HIGHEST, j] = 0


@kernel
def stillness(model: Model, scratch: Scratch, j: int) -> float:
    """How many times less than usual a feature moves, up to and with this row."""
    f = model.features
    usual, motion = f[F.USUAL_MOTION, j], f[F.MOTION, j]
    still = abs(scratch.row[j] - f[F.PREVIOUS, j]) <= 1.5 * motion
    counts = still & (f[F.CHANGES, j] > RESTLESS) & (f[F.COUNT, j] > 4 * STILL_SPAN)
    return float(usual / (motion + 1e-12 * usual + 1e-300)) if counts else 0.0
