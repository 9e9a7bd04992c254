"""The ways into compiled code. The main one is the loop over a batch of rows for any models."""

from typing import NamedTuple

import numpy as np

from quesift.detector import evidence, explanation
from quesift.detector.compiled import SOURCE, entry, kernel
from quesift.detector.learning import learn
from quesift.detector.model import F, Model
from quesift.detector.packing import model_at
from quesift.detector.pipeline import judge
from quesift.detector.scratch import Limits, Scratch


class Sheet(NamedTuple):
    """A batch of n rows, and room for their verdicts."""

    addresses: np.ndarray
    """Of each row's model."""
    rows: np.ndarray
    times: np.ndarray
    """Local seconds, or NaN."""
    frozen: np.ndarray
    wanted: np.ndarray
    """Whose ranges to give."""
    score: np.ndarray
    que: np.ndarray
    false_per_week: np.ndarray
    regime: np.ndarray
    model: np.ndarray
    episode: np.ndarray
    explained: np.ndarray
    blame: np.ndarray
    surprise: np.ndarray
    expected: np.ndarray
    ranges: np.ndarray
    filled: np.ndarray
    """(2,) How many explanations and ranges there are so far."""


@kernel
def _share_out(blame: np.ndarray) -> float:
    total = 0.0
    for part in blame:
        total += part
    for j in range(len(blame)):
        blame[j] /= max(total, 1e-30)
    return total


@kernel
def _take(model: Model, scratch: Scratch, limits: Limits, sheet: Sheet, n: int) -> None:
    run, verdict, frozen = model.run[0], scratch.verdict[0], sheet.frozen[n]
    judge(model, scratch, limits, sheet.rows[n], sheet.times[n], frozen)
    if run.refits:
        sheet.score[n], sheet.que[n], sheet.regime[n] = run.score, verdict.que, verdict.regime
        sheet.model[n], sheet.episode[n] = run.refits, run.length > 0
        sheet.false_per_week[n] = verdict.false_per_week
    for j in range(len(scratch.row)):
        model.features[F.LATEST, j] = scratch.row[j]
    if run.score >= limits.threshold or run.length:
        at, sheet.explained[n] = sheet.filled[0], True
        explanation.explain(model, scratch, sheet.blame[at], sheet.expected[at])
        sheet.surprise[at] = _share_out(sheet.blame[at])
        sheet.filled[0] += 1
    if sheet.wanted[n]:
        explanation.ranges(model, sheet.ranges[sheet.filled[1]])
        sheet.filled[1] += 1
    if not frozen:
        learn(model, scratch, limits, sheet.times[n])


@entry(SOURCE)
def advance(
    pattern: Model, scratch: Scratch, limits: Limits, sheet: Sheet, n: int
) -> tuple[int, int]:
    """Take rows from the nth on, until one leaves work due. Gives the next row, and that work."""
    while n < len(sheet.addresses):
        model = model_at(pattern, sheet.addresses[n])
        _take(model, scratch, limits, sheet, n)
        n += 1
        if model.run[0].due:
            return n, model.run[0].due
    return n, 0


@entry(SOURCE)
def end_episode(model: Model) -> None:
    evidence.end(model)


@entry(SOURCE)
def ranges(model: Model, out: np.ndarray) -> None:
    explanation.ranges(model, out)


@entry(SOURCE)
def gather_runs(pattern: Model, addresses: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(addresses)):
        out[i] = model_at(pattern, addresses[i]).run[0]
