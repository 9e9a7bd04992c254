"""From a row's statistics to its one score."""

from quesift.detector import calibration
from quesift.detector.compiled import kernel
from quesift.detector.model import Model, Statistic
from quesift.detector.regimes import regime_of
from quesift.detector.scratch import Scratch

RAREST = 2.0
"""A row in a small mode ranks by its distance from the bulk, but stays under this score."""
LEAN_WEIGHT = 0.6
CONTEXT = 2.0
"""The most that earlier rows add or take, so that an ordinary row among odd ones is no flag."""
BY_BULK, LEAST_BULK = 1.2, 0.3
"""A size of twice its bulk scores at least twice BY_BULK. The bulk ends at its last decile."""
SUSPICION, LIFT, ECHO = 1.3, 0.6, 0.5
"""From this much evidence on, rows are lifted, and more if they go the way of the others."""


@kernel
def calibrate(model: Model, scratch: Scratch) -> float:
    """Score every statistic, and return the row's score."""
    run, scores, verdict = model.run[0], scratch.scores, scratch.verdict[0]
    for s in range(Statistic.LEAN.value + run.turned):
        scores[s] = calibration.score(model, s, scratch.figures[s])
    verdict.own = score = _by_itself(model, scratch)

    # With memory, the last few rows say more than one. The tail of their size is then made of
    # past incidents, so the bulk is a yardstick too.
    verdict.bulk = 1 + LEAST_BULK + calibration.decile(model, Statistic.SIZE.value)
    ratio = (1 + scratch.figures[Statistic.SIZE]) / verdict.bulk
    size = max(scores[Statistic.SIZE], BY_BULK * ratio * (ratio > 1))
    score += run.memory * min(max(size - score, -CONTEXT), CONTEXT)
    # A stuck feature gets a tenth of the false alarms.
    stuck = scores[Statistic.STILLNESS] - 1
    score = max(score, stuck) if stuck > RAREST else score

    # After a run of odd rows, the next is likelier to be odd too.
    likely = min(max((max(run.evidence, scores[Statistic.SHIFT]) - SUSPICION) / 2, 0.0), 1.0)
    lift = likely * min(max(LIFT + ECHO * verdict.echo, 0.0), CONTEXT)
    return float(max(score + lift / (1 + score * score / 2), 0.0))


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
