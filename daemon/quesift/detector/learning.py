"""What a row may teach its model. A flood is held out, which is why it stays odd."""

from typing import Any

import numpy as np

from quesift.detector import calibration
from quesift.detector.compiled import kernel
from quesift.detector.evidence import FAR, FIRST_REVIEW
from quesift.detector.forecast import level, seasons, views
from quesift.detector.model import LAST, RECENT, YOUNG, Due, Model, Statistic
from quesift.detector.reference import context, window
from quesift.detector.scratch import Limits, Scratch

YOUNG_FAR = 8.0
"""A young model has not seen all that is normal, so only a score above this is far to it."""
BRIEF = 10.0
"""On a stream with memory, trouble of so few rows is part of the tail."""
CROWD, FLOOD = 0.016, 0.3
"""Shares of far rows: too many to be a tail, and enough to make an episode a flood."""
BESIDE = 1.1
"""A statistic that is at most this much over its usual value may be a tie's."""
PUSH = 4.0
"""In squared spreads: a shift that comes at once and is this large is no drift."""
ORDINARY, PLAINEST = 2.0, 0.5
"""In a held episode the level follows rows under this score, and if need be that lean."""
SWELL = 5e-4
"""The most that a spread is taken to grow in a row. Wide rows, which show it better, allow less."""
SETTLE_ROWS = 16
_CALIBRATED = Statistic.LEAN.value


@kernel
def learn(model: Model, scratch: Scratch, limits: Limits, time: float) -> None:
    """The seasons take every row, the level ordinary ones, and the reference any not held."""
    run = model.run[0]
    young, lasting = run.learned < YOUNG or run.first_day, run.length > 1 + BRIEF * run.memory
    far = run.score > (YOUNG_FAR if young else FAR)
    run.far_share += (far - run.far_share) / YOUNG
    held = _is_held(run, scratch, far, young) and lasting
    if not np.isnan(time):
        seasons.remember(model, scratch.row)
        level.weigh_seasons(model, scratch)
    if not (held or (far and run.length)) or _is_ordinary(run, scratch):
        level.follow(model, scratch)
        _follow_growth(run, scratch)
    if not held:
        views.learn_motion(model, scratch)
        _learn_tails(model, scratch)
        if young or not (far and lasting):
            _admit(model, scratch, limits, far, young)
    views.keep(model, scratch)
    level.begin(model, scratch)
    if not run.records:
        window.seed(run, scratch.row, limits.seed)
    run.records += 1
    run.due |= Due.REFIT.value * (not run.refits and run.records >= limits.warmup)


@kernel
def _follow_growth(run: Any, scratch: Scratch) -> None:
    """Between refits, all spreads grow or shrink until half of the rows are further than usual."""
    if run.refits and not run.flooded:
        larger = min(max(3 * scratch.figures[Statistic.DISTANCE], -1.0), 1.0)
        run.swell *= 1 + SWELL * (1 - run.memory) * larger / (1 + run.typical / 8)


@kernel
def _admit(model: Model, scratch: Scratch, limits: Limits, far: bool, young: bool) -> None:
    """A far row widens the spreads, but is nobody's neighbour. A wild one does neither."""
    run, own = model.run[0], scratch.verdict[0].own
    wild = own > YOUNG_FAR and not (run.memory or young)
    if run.records >= LAST and not wild:
        window.admit(model, scratch.views, limits.span, far and own > FAR + 2 * run.memory)


@kernel
def _lean(run: Any, scratch: Scratch) -> float:
    return float(scratch.scores[Statistic.LEAN] * run.independence) if run.turned else 0.0


@kernel
def _is_held(run: Any, scratch: Scratch, far: bool, young: bool) -> bool:
    """An episode is a flood if many of its rows are far or lean its way, or if it began with a
    strong push. It is also held while independent rows are too often odd, or have a regime.

    Any other is taken for drift, and learned.
    """
    apart = far or (_lean(run, scratch) > ORDINARY and not young)
    run.far_rows += apart * (run.length > 0) - run.far_rows / RECENT
    # A push has this long to prove itself, and may then ebb a little.
    proof = 2 * FIRST_REVIEW
    needed = PUSH / 3 if run.length > proof else PUSH
    strong = run.length < proof or (run.pushing and scratch.verdict[0].push > needed)
    run.pushing = run.length > 0 and strong and not (run.memory or young)
    run.flooded = run.pushing or (run.length > 0 and run.far_rows > FLOOD * min(run.length, RECENT))
    foreign = run.evidence > FAR or (run.regimes and run.independence > 0.5)
    return bool(run.flooded or (foreign and not young))


@kernel
def _is_ordinary(run: Any, scratch: Scratch) -> bool:
    """A flood's rows that look ordinary must not drag the level along. So none counts before QUE
    has been turned to them, or if SIFT finds most rows foreign."""
    if (run.pushing and not run.turned) or run.foreign_share * run.independence > 0.5:
        return False
    own = scratch.verdict[0].own
    plain = _lean(run, scratch) < PLAINEST or not run.flooded
    return bool(plain and own + run.memory * (run.score - own) < ORDINARY)


@kernel
def _learn_tails(model: Model, scratch: Scratch) -> None:
    run, figures = model.run[0], scratch.figures
    if not run.refits:
        return
    # Far rows that are many are no tail, unless they lie just beside the others, as ties do.
    crowded = run.far_share > CROWD and not run.swing
    turn, rest = divmod(run.records, SETTLE_ROWS)
    if not (rest or run.length):
        context.learn_records(model, SETTLE_ROWS)
    for s in range(_CALIBRATED):
        # Slow statistics are nearly the same from one row to the next.
        fresh = s < Statistic.SHIFT.value or not rest
        if fresh and not (crowded and scratch.scores[s] > FAR and figures[s] > BESIDE):
            calibration.learn(model, s, figures[s])
        if not rest and (turn % _CALIBRATED == s or run.learned < YOUNG):
            calibration.settle(model, s, SETTLE_ROWS * _CALIBRATED)
