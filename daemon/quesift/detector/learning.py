"""What a row may teach its model. A flood is held out, which is why it stays odd."""

from typing import Any

import numpy as np

from quesift.detector import calibration
from quesift.detector.compiled import kernel
from quesift.detector.evidence import FAR, FIRST_REVIEW
from quesift.detector.forecast import level, seasons, views
from quesift.detector.model import LAST, RECENT, YOUNG, Due, Model, Statistic
from quesift.detector.reference import window
from quesift.detector.scratch import Limits, Scratch

YOUNG_FAR = 8.0
"""A young model has not seen all that is normal, so only a score above this is far to it."""
BRIEF = 10.0
"""On a stream with memory, trouble of so few rows is part of the tail."""
CROWD, FLOOD = 0.015, 0.3
"""Shares of far rows: too many to be a tail, and enough to hold an episode out."""
PUSH = 3.0
"""In squared spreads: a shift that comes at once and is this large is no drift."""
ORDINARY, PLAINEST = 2.0, 0.3
"""The level follows rows under this score even so, or under the second if a flood may hide."""
SWELL = 4e-4
"""The most that a spread is taken to grow in a row."""
SETTLE_ROWS = 16
_CALIBRATED = Statistic.LEAN.value


@kernel
def learn(model: Model, scratch: Scratch, limits: Limits, time: float) -> None:
    run, own = model.run[0], scratch.verdict[0].own
    young = run.learned < YOUNG
    far = run.score > (YOUNG_FAR if young else FAR)
    run.far_share += (far - run.far_share) / RECENT
    lasting = run.length > 1 + BRIEF * run.memory
    held = _is_held(run, scratch.verdict[0].push, young) and lasting
    if not np.isnan(time):
        seasons.remember(model, scratch.row)
        level.weigh_seasons(model, scratch)
    ordinary = own + run.memory * (run.score - own) < (PLAINEST if run.pushing else ORDINARY)
    if ordinary or not (held or (far and run.length)):
        level.follow(model, scratch)
        larger = min(max(3 * scratch.figures[Statistic.DISTANCE], -1.0), 1.0)
        run.swell *= 1 + SWELL * (1 - run.memory) * larger * (run.refits > 0 and not run.pushing)
    if not held:
        views.learn_motion(model, scratch)
        if run.refits:
            _learn_tails(model, scratch)
        if run.records >= LAST and (young or not (far and lasting)):
            window.admit(model, scratch.views, limits.span, far and own > FAR + 2 * run.memory)
    views.keep(model, scratch)
    level.begin(model, scratch)
    if not run.records:
        window.seed(run, scratch.row, limits.seed)
    run.records += 1
    run.due |= Due.REFIT.value * (not run.refits and run.records >= limits.warmup)


@kernel
def _is_held(run: Any, push: float, young: bool) -> bool:
    """An episode is held out if many of its rows are far. Among independent rows it is also held
    while they are too often odd, have a regime of their own, or push one way.

    Otherwise it is taken for drift, and learned.
    """
    proof = 2 * FIRST_REVIEW
    strong = run.length < proof or (run.pushing and push > PUSH / (3 if run.length > proof else 1))
    run.pushing = run.length > 0 and strong and not (run.memory or young)
    flood = run.far_share * RECENT > FLOOD * min(run.length, RECENT)
    foreign = run.evidence > FAR or (run.regimes and run.independence > 0.5)
    return bool(flood or run.pushing or (foreign and not young))


@kernel
def _learn_tails(model: Model, scratch: Scratch) -> None:
    run, figures = model.run[0], scratch.figures
    crowded = run.far_share > CROWD and not run.swing
    turn, rest = divmod(run.records, SETTLE_ROWS)
    for s in range(_CALIBRATED):
        # Slow statistics are nearly the same from one row to the next.
        fresh = s < Statistic.SHIFT.value or not rest
        if fresh and not (crowded and scratch.scores[s] > FAR):
            calibration.learn(model, s, figures[s])
        if not rest and (turn % _CALIBRATED == s or run.learned < YOUNG):
            calibration.settle(model, s, SETTLE_ROWS * _CALIBRATED)
