"""Turns a statistic into a score: -log10 of the share of normal rows that exceed it.

Each statistic has a histogram of its values on normal rows, which starts as a guess. The tail is
exponential, with the mean excess of the highest values (peaks over a threshold).
"""

import numpy as np
from numpy.typing import ArrayLike

from quesift.detector.compiled import SOURCE, entry, kernel
from quesift.detector.model import TAIL_BINS, YOUNG, Model, Statistic

COUNT, SCORE = range(2)
"""The lines of a statistic in `Model.tails`."""
_FIRST, _STEP, _END = -3.0, 0.1, 8.0
_SQUEEZED = _FIRST + _STEP * np.arange(TAIL_BINS + 1)
EDGES = _SQUEEZED / (1 - abs(_SQUEEZED) / _END)
"""Bins are a tenth wide near 0, where normal values lie, and grow wider."""
PEAK_SHARE, FEWEST_PEAKS, PEAKS = 0.03, 8.0, 48.0
"""The values that give the tail."""
OUTLYING, CENSORED = 5.0, 0.001
"""Values that score higher are outliers, until the tail comes to reach them. While they are
rare, up to this share of all values counts as lying somewhere past that point."""
STEEPEST = 4.0
"""Where every value is the same, a slightly larger one is still no news."""
FORGET, MEMORY = 4.0, 32_768.0
"""Counts fade over this many times the rows learned, or that many rows."""
LEAST_BULK = 1.3
"""The bulk of the sizes ends at their last decile, plus this."""
LOG10_E = float(np.log10(np.e))


def start(model: Model, s: int, spread: float, mass: float, values: ArrayLike = ()) -> None:
    """Guess a logistic distribution round 0, which counts for `mass` values, and add these."""
    above = np.logaddexp(0, 2 * EDGES / spread)
    model.tails[s] = -mass * np.diff(np.exp(-above)), LOG10_E * above[:-1]
    _start(model, int(s), np.asarray(values, float))


@entry(SOURCE)
def _start(model: Model, s: int, values: np.ndarray) -> None:
    for value in values:
        learn(model, s, value)
    for _ in range(3):
        settle(model, s, 0)


@kernel
def _bin(value: float) -> int:
    return int(min(max((value / (1 + abs(value) / _END) - _FIRST) / _STEP, 0), TAIL_BINS - 3))


@kernel
def score(model: Model, s: int, value: float) -> float:
    scores, k = model.tails[s, SCORE], _bin(value)
    slope = (scores[k + 1] - scores[k]) / (EDGES[k + 1] - EDGES[k])
    return float(max(scores[k] + slope * (value - EDGES[k]), 0.0))


@kernel
def _decile(model: Model, s: int) -> float:
    """The value that a tenth of normal rows exceed."""
    scores, k = model.tails[s, SCORE], 0
    while scores[k + 1] < 1:
        k += 1
    part = (1 - scores[k]) / (scores[k + 1] - scores[k])
    return float(EDGES[k] + part * (EDGES[k + 1] - EDGES[k]))


@kernel
def learn(model: Model, s: int, value: float) -> None:
    model.tails[s, COUNT, _bin(value)] += 1


@kernel
def settle(model: Model, s: int, rows: int) -> None:
    """Age the counts by so many rows, and work out the score at each edge."""
    counts, scores = model.tails[s, COUNT], model.tails[s, SCORE]
    keep = 1 - rows / min(FORGET * model.run[0].learned + YOUNG, MEMORY)
    top, total, beyond, excess = 0, 0.0, 0.0, 0.0
    for k in range(TAIL_BINS - 1):
        counts[k] *= keep
        if scores[k] < OUTLYING:
            top, total = k + 1, total + counts[k]
        else:
            beyond += counts[k]
    above = censored = min(beyond, CENSORED * total) if beyond < 5 * CENSORED * total else 0.0
    total += censored
    while top and above - censored < min(max(PEAK_SHARE * total, FEWEST_PEAKS), PEAKS):
        top -= 1
        excess += (above + counts[top] / 2) * (EDGES[top + 1] - EDGES[top])
        above += counts[top]
    slope, above = LOG10_E * (above - censored) / excess, total
    for k in range(TAIL_BINS - 1):
        above -= counts[k]
        width = EDGES[k + 1] - EDGES[k]
        found = np.log10(total / above) if k < top else scores[k] + slope * width
        scores[k + 1] = min(found, scores[k] + STEEPEST * width)
    if s == Statistic.SIZE.value:
        model.run[0].bulk = LEAST_BULK + _decile(model, s)
