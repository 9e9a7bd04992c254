"""From a row's statistics to its one score."""

from quesift.detector import calibration
from quesift.detector.compiled import kernel
from quesift.detector.evidence import FAR
from quesift.detector.forecast.clock import SLOW
from quesift.detector.model import YOUNG, Model, Statistic
from quesift.detector.regimes import regime_of
from quesift.detector.scratch import Scratch

RAREST = 2.0
"""A row in a small mode ranks by its distance from the bulk, but stays under this score."""
LEAN_WEIGHT = 0.6
CONTEXT = 2.0
"""The most that earlier rows add or take, so that an ordinary row among odd ones is no flag."""
BY_BULK = 1.4
"""A size of twice its bulk scores at least twice this."""
SUSPICION, LIFT, ECHO = 1.15, 0.6, 0.5
"""From this much evidence on, rows are lifted, and more if they go the way of the others."""
FADE = 4.0
"""The squared score at which a row gets half of the lift."""
ONSET = 4.0
"""In an episode's first rows, a feature that breaks its record flags the row."""


@kernel
def calibrate(model: Model, scratch: Scratch) -> float:
    """Score every statistic, and return the row's score."""
    run, scores, verdict = model.run[0], scratch.scores, scratch.verdict[0]
    for s in range(Statistic.LEAN.value + run.turned):
        scores[s] = calibration.score(model, s, scratch.figures[s])
    verdict.own = _by_itself(model, scratch)
    score = _in_context(model, scratch)

    # What one feature shows would be lost among the others. Being stuck gets a tenth of the rate.
    novel = run.memory * verdict.novelty * (run.length < ONSET)
    alone = max(scores[Statistic.STILLNESS] - 1, novel)
    return float(max(score, alone if alone > FAR else 0.0))


@kernel
def _in_context(model: Model, scratch: Scratch) -> float:
    """With memory, the last few rows say more than one. Without, odd ones just before lift it."""
    run, scores, verdict = model.run[0], scratch.scores, scratch.verdict[0]
    # The tail of the sizes is made of past incidents, so their bulk is a yardstick too.
    ratio = (1 + scratch.figures[Statistic.SIZE]) / run.bulk
    size = max(scores[Statistic.SIZE], BY_BULK * ratio * (ratio > 1))
    likely = min(max((max(run.evidence, scores[Statistic.SHIFT]) - SUSPICION) / 2, 0.0), 1.0)
    lift = likely * min(max(LIFT + ECHO * verdict.echo, 0.0), CONTEXT)
    lift *= min(run.learned / YOUNG, 1.0) / (1 + verdict.own**2 / FADE)
    # A lone metric's odd values come in runs, even where its usual ones are independent.
    memory = max(run.memory, 0.5 * (run.known == 1 and run.pace >= SLOW))
    change = min(max(size - verdict.own, -CONTEXT), CONTEXT)
    return float(verdict.own + memory * change + (1 - memory) * lift)


@kernel
def _by_itself(model: Model, scratch: Scratch) -> float:
    """How far the row is and, in an episode, which way it leans (QUE) and where it lies (SIFT)."""
    run, scores, verdict = model.run[0], scratch.scores, scratch.verdict[0]
    rare = calibration.score(model, Statistic.DISTANCE.value, verdict.from_bulk)
    score = max(scores[Statistic.DISTANCE], min(rare, RAREST - 1 / (rare + 3)))
    if run.turned:
        score += LEAN_WEIGHT * run.independence * max(scores[Statistic.LEAN] - score, -1.0)
    regime = regime_of(model, scratch)
    verdict.regime = 0 if regime < 0 else model.regimes[regime].id
    return float(score if regime < 0 else score + run.independence * model.regimes[regime].lift)
