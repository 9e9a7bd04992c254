"""Episodes: from the row at which evidence of trouble is strong, until recovery or adoption."""

import numpy as np

from quesift.detector.adoption import begin_trial, consider
from quesift.detector.compiled import kernel
from quesift.detector.model import RECENT, Due, F, Model, Statistic
from quesift.detector.scratch import Limits, Scratch

WEEK, UNTIMED_PACE = 604_800.0, 60.0
FAR, OPENING = 3.0, 3.3
"""The score that one normal row in a thousand passes, and the one that opens an episode."""
TROUBLE, MOST_ROW, MOST_EVIDENCE = 0.5, 5.0, 16.0
"""In trouble, a score of s is taken to be as common as one of TROUBLE times s is otherwise."""
BELIEF, MEMORY_DOUBT = 0.75, 0.6
"""How much of a score is believed as evidence. Rows that are not independent mislead more."""
BROAD, BROAD_SLOPE, BY_BREADTH = 1.65, 2.0, 0.85
"""On real metrics a breadth of BROAD bulks comes by chance once a week, and each further bulk
makes it a hundred times rarer. That has this share of the say, beside the stream's own tail."""
OWN_TAIL = 4000.0
"""One feature has no breadth to steady it, so after this many rows its own tail says more."""
SPIKE_ROWS, LONG_ROWS = 2.0, 12.0
"""A fault between these lengths sets no record, so that it pages when it comes again. Shorter
ones are a feature's habit, and longer ones page as long runs."""
TRUST_ROWS = 300.0
"""Evidence beyond FAR is extrapolated. It counts in full up to 1 for each so many rows learned."""
CALM_ROWS, CALM_SECONDS, CALM_SIZE = 24.0, 2700.0, 1.3
"""An episode ends after such a lull, in which the size stays under so many bulks."""
FIRST_REVIEW, LONGEST_REVIEW = 32, 4096


@kernel
def weigh(model: Model, scratch: Scratch, limits: Limits) -> None:
    """Open or go on with an episode, and say how often chance would give its evidence."""
    run, scores, verdict = model.run[0], scratch.scores, scratch.verdict[0]
    # Page's cumulative sum of log likelihood ratios, as far as rows are independent.
    # A row that is certainly but only slightly further than usual counts for little.
    slight = max(0.5 + 1.5 * scratch.figures[Statistic.DISTANCE], 0.0)
    odd = (1 - run.swing) * min(scores[Statistic.DISTANCE], slight, MOST_ROW)
    run.evidence += (1 - TROUBLE) * odd + np.log10(TROUBLE)
    run.evidence = min(max(run.evidence, 0.0), MOST_EVIDENCE)
    lasting = max(scores[Statistic.SHIFT], scores[Statistic.STILLNESS], run.evidence)
    chances = np.log10(WEEK / (run.pace if run.pace > 0 else UNTIMED_PACE))
    strength, trusted = _strength(model, scratch, chances), 1 - MEMORY_DOUBT * run.memory
    if run.length or max(strength, trusted * lasting) > min(OPENING, max(chances, 2.0)):
        run.highest = max(run.highest, trusted * lasting)
        run.novel_rows += run.memory * verdict.novelty > FAR
        # Rows that are each ordinary may yet be a flood, which the first reviews will find.
        pushed = trusted * scores[Statistic.SHIFT] > FAR and run.length < 4 * FIRST_REVIEW
        broad = run.memory * (1 + scratch.figures[Statistic.SIZE]) > CALM_SIZE * run.bulk
        # Evidence that is ebbing shows trouble only while the rows still push.
        rising = trusted * lasting > max(FAR, 0.85 * run.highest * (verdict.push < 1))
        troubled = run.score > FAR or (verdict.own > 1 and (broad or rising))
        _go_on(model, scratch, limits, pushed or troubled)
    if run.length and not run.grace:
        verdict.false_per_week = 10 ** (chances - strength)
    run.grace = max(run.grace - 1, 0)


@kernel
def _strength(model: Model, scratch: Scratch, chances: float) -> float:
    """The strongest of one row, a few rows, a long run and one feature, on the scale of a score."""
    run, scores, verdict = model.run[0], scratch.scores, scratch.verdict[0]
    one = BELIEF * (1 - MEMORY_DOUBT * run.memory) * verdict.own
    few = (BELIEF + (1 - BELIEF) * run.memory) * scores[Statistic.SIZE]
    broad = chances + BROAD_SLOPE * (verdict.breadth / run.bulk - BROAD)
    alone = run.learned / (run.learned + OWN_TAIL) / max(run.known, 1)
    few += BY_BREADTH * run.memory * (1 - alone) * (broad - few)
    # A level that lags by a fraction of a spread is certain in the end, but no incident.
    effect = min(max(verdict.push, 0.0) / min(0.3 + run.known / 8, 3.0), 1.0) ** 2
    many = max(effect * scores[Statistic.SHIFT], scores[Statistic.STILLNESS], run.evidence)
    many *= BELIEF * (1 - MEMORY_DOUBT * run.swing)
    strength, trust = max(one, few), run.learned / TRUST_ROWS
    strength = min(strength, FAR + trust * np.log1p(max(strength - FAR, 0.0) / trust))
    return float(max(strength, many, verdict.novelty))


@kernel
def _go_on(model: Model, scratch: Scratch, limits: Limits, troubled: bool) -> None:
    run = model.run[0]
    if not run.length:
        run.began, run.usual_pace, run.next_review, run.calm = run.clock, run.pace, FIRST_REVIEW, 0
        begin_trial(run)
    run.length += 1
    if run.length >= run.next_review:
        run.due |= Due.REVIEW.value
        settled = run.regimes or run.length > LONGEST_REVIEW
        run.next_review += min(run.next_review, LONGEST_REVIEW if settled else RECENT)
    run.calm = 0 if troubled else run.calm + 1
    run.calm_since = run.clock if troubled or run.length == 1 else run.calm_since
    # The longer the trouble has gone on, the longer a lull it may have: in time, up to twice.
    lull = CALM_ROWS + min(run.length - run.calm, 2 * RECENT) / 4
    if run.calm >= lull or run.clock - run.calm_since >= CALM_SECONDS * min(lull / CALM_ROWS, 2.0):
        end(model)
    else:
        consider(model, scratch, limits)


@kernel
def end(model: Model) -> None:
    """What the running means still hold of the episode must not open another."""
    run, f = model.run[0], model.features
    run.due |= Due.REFIT.value * run.turned
    sets_no_record = SPIKE_ROWS < run.novel_rows <= LONG_ROWS
    run.length = run.regimes = run.foreign_share = run.evidence = run.far_rows = run.highest = 0
    run.energy, run.breadth = min(run.energy, 1.0), min(run.breadth, 1.0)
    run.turned = run.novel_rows = 0
    for j in range(f.shape[1]):
        f[F.SHIFT, j] = f[F.LATELY, j] = f[F.SURGE, j] = 0
        f[F.MOTION, j] = f[F.USUAL_MOTION, j]
        if sets_no_record:
            f[F.HIGHEST, j] = 0
