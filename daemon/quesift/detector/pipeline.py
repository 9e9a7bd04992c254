"""The way of one row through one model. Everything that it calls is compiled."""

import numpy as np

from quesift.detector import evidence, scoring
from quesift.detector.compiled import kernel
from quesift.detector.forecast import clock, counters, level, seasons, views
from quesift.detector.model import Model
from quesift.detector.reference import context, distance
from quesift.detector.scratch import Limits, Scratch


@kernel
def judge(
    model: Model, scratch: Scratch, limits: Limits, raw: np.ndarray, time: float, frozen: bool
) -> None:
    """Score a row from earlier rows alone. `learning.learn` comes next, unless it is frozen."""
    run, verdict = model.run[0], scratch.verdict[0]
    verdict.own, verdict.false_per_week = 0.0, np.inf

    # Expect: take out what time explains.
    clock.tick(run, time)
    counters.read(model, raw, scratch.row, frozen)
    if not np.isnan(time):
        seasons.turn(model, scratch.cycles, time)
    level.expect(model, scratch, time)
    views.observe(model, scratch)
    if not run.refits:
        return
    if frozen and run.length:
        evidence.end(model)

    # Measure what is left against the window of normal rows, and turn that into a chance.
    distance.measure(model, scratch)
    context.measure(model, scratch, frozen)
    run.score = scoring.calibrate(model, scratch)

    # Weigh it with the rows before: is this an episode?
    if not frozen:
        evidence.weigh(model, scratch, limits)
