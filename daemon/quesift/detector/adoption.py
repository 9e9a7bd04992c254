"""Makes the open episode the new normal."""

from typing import Any

import numpy as np

from quesift.detector.compiled import kernel
from quesift.detector.forecast.clock import SLOW
from quesift.detector.forecast.level import SHORTEST_SPAN
from quesift.detector.model import BINS, STARTS, VIEWS, YOUNG, Due, F, Model, S
from quesift.detector.reference.memory import latest
from quesift.detector.scratch import Limits, Scratch

ADOPTED_LIKENESS = 0.6
"""As on its first day, a slow stream is presumed to have memory, in case it has a wave."""
UNTIMED_TRIAL = 8192
"""Without times, the rows until a change is adopted."""


@kernel
def begin_trial(run: Any) -> None:
    run.trial_began, run.trial_length, run.ordinary, run.middling = run.clock, 0, 0, 0


@kernel
def consider(model: Model, scratch: Scratch, limits: Limits) -> None:
    """A change is adopted after a trial of `adopt_after` in which the old normal was gone.

    It is there while ordinary rows come at a tenth of their former rate, and outnumber middling
    ones as they used to. A change that merely overlaps the old normal fails the second test.
    """
    run, own = model.run[0], scratch.verdict[0].own
    run.trial_length += 1
    run.ordinary += own < 0.5
    run.middling += 0.8 < own < 2
    timed, lasted = run.usual_pace > 0, run.clock - run.trial_began
    # About half of normal rows are ordinary. Without times, a few are enough.
    former = lasted / run.usual_pace / 2 if timed else run.trial_length / 64
    run.alongside = run.ordinary > max(former / 10, 2 * run.middling * (run.foreign_share < 0.9))
    over = lasted >= limits.adopt_after if timed else run.trial_length >= UNTIMED_TRIAL
    over &= limits.adopt_after < np.inf and run.length >= 3 and not run.calm
    joined = timed and run.clock - run.began >= limits.adopt_alongside_after
    if (joined if run.alongside else over) or (run.grace == 1 and run.length > 1):
        run.due |= Due.ADOPT.value
    elif over:
        begin_trial(run)


def adopt(model: Model, rng: np.random.Generator) -> None:
    """Move the forecast to the episode's rows, and show the window those that are still odd.

    What was learned of the features that did not change is kept. A refit must follow.
    """
    run, f = model.run[0], model.features
    recent = model.recent[latest(model, run["length"])]
    rows, missing = np.nan_to_num(recent).astype(float), np.isnan(recent)
    width = rows.shape[1]
    alongside = bool(run["alongside"])
    newest = np.median(rows[-max(3, len(rows) // 8) :], axis=0)
    centre = np.median(rows, axis=0) if alongside else newest * (abs(newest) > f[F.SPREAD])
    _move(model, centre)
    rows -= centre
    window = model.window[: run["filled"]]
    if alongside:
        window[:, :width] -= centre
        window[:, -width:] -= centre
    else:
        f[F.COUNT] = np.where(centre != 0, f[F.COUNT].clip(max=2 * SHORTEST_SPAN), f[F.COUNT])
    sizes = np.quantile(abs(rows), 0.85, axis=0)
    changed = alongside | (sizes > 3 * f[F.SPREAD]) | (not centre.any())
    if changed.any():
        views = np.hstack([rows, np.diff(rows, axis=0, prepend=rows[:1]), rows])
        # Rows from alongside hold the old normal too, in its new proportion.
        share = min(len(rows) / YOUNG * 2, 0.95 if alongside else 0.5)
        slots = rng.permutation(len(window))[: int(share * len(window))]
        columns = np.tile(changed, VIEWS)
        # A missing value leaves what the window holds, so that none is made up.
        views[np.tile(missing, VIEWS)] = np.nan
        cells, shown = np.ix_(slots, columns), views[np.arange(len(slots)) % len(views)][:, columns]
        window[cells] = np.where(np.isnan(shown), window[cells], shown)
        model.outlying[slots] &= not changed.all()
        # The calibration starts again, and the model doubts itself for a while.
        run["known"], run["learned"] = -1, min(run["learned"], YOUNG // 2)
        run["likeness"] = max(run["likeness"], ADOPTED_LIKENESS * (run["pace"] >= SLOW))
    # A feature that is stuck for good is no longer one that changes.
    f[F.CHANGES] /= 1 + (f[F.MOTION] < f[F.USUAL_MOTION] / 3)
    f[F.USUAL_MOTION] = np.where(
        f[F.MOTION] < f[F.USUAL_MOTION] / 3, f[F.MOTION], f[F.USUAL_MOTION]
    )


def _move(model: Model, centre: np.ndarray) -> None:
    """Move the level, and the history from before the episode, so that this residual is 0."""
    run, f, moved = model.run[0], model.features, centre != 0
    # The range at the edge of a job is far wider than those of the rows that gave the centre.
    most = np.fmax(abs(centre), abs(f[F.LATEST] - f[F.EXPECTED]))
    target = f[F.EXPECTED] + (centre * f[F.STRETCH]).clip(-most, most)
    for k, (step, _, now, _) in enumerate(model.seasons.tolist()):
        if step:
            profile = model.profiles[k]
            shift = np.nan_to_num(target - profile[S.NOW] - profile[S.OFFSET]) * moved
            before = np.arange(now - BINS[k], now - int((run["clock"] - run["began"]) / step))
            model.history[STARTS[k] + before % BINS[k]] += shift.astype(np.float32)
            profile[S.BEFORE : S.RANGE] += shift
            # The season has to prove itself again: a dead service has none.
            profile[S.GAIN : S.SUM, moved] /= 100
    f[F.LEVEL, moved] = f[F.SLOW_LEVEL, moved] = target[moved]
    model.last[:] -= centre
    model.recent[latest(model, run["length"])] -= centre
