"""The forecast: a level, and each season as far as it has proved better than what came before."""

import numpy as np

from quesift.detector.compiled import kernel
from quesift.detector.forecast import seasons
from quesift.detector.model import FOUND, LAST, SEASONS, F, Model, S, V
from quesift.detector.scratch import Scratch

DOUBT = 0.45
"""The share of a season's slope, and of its cycles' disagreement, that widens the range."""
LEVEL_SECONDS, FIRST_DAY_SECONDS = 14_400.0, 1200.0
"""The level's span: up to ten times longer if the stream has no memory.

On the first day it must follow what the seasons will explain later."""
SHORTEST_SPAN, LONGEST_SPAN = 16.0, 256.0
"""The same in rows. With memory, it may be three times as long."""
SLOWER = 16.0
"""The slow level's span, in those of the level."""
TRUST_PERIODS = 3
FIRST_PULL, MEMORY_PULL = 6.0, 20.0
"""In spreads, the most that one row counts for: before the first fit, and with memory. Else 1."""


@kernel
def _or(value: float, otherwise: float) -> float:
    return otherwise if np.isnan(value) else value


@kernel
def expect(model: Model, scratch: Scratch, time: float) -> None:
    """Forecast each feature from both levels, and say how much wider than usual its range is."""
    f = model.features
    expected, usual, stretch = f[F.EXPECTED], scratch.usual, f[F.STRETCH]
    for j in range(len(expected)):
        expected[j], usual[j], stretch[j] = f[F.LEVEL, j], f[F.SLOW_LEVEL, j], 0.0
    for k in range(SEASONS):
        season, profile = model.seasons[k], model.profiles[k]
        if not season.known:
            continue
        # How far the row lies from the middle of the rows in its bin.
        middle = season.bin + 0.5 - min(model.run[0].pace / season.step, 1.0) / 2
        lean = min(max(seasons.place(model, k, time) - middle, -0.5), 0.5)
        for j in range(len(expected)):
            now = profile[S.NOW, j]
            rise, fall = _or(profile[S.AFTER, j] - now, 0.0), _or(now - profile[S.BEFORE, j], 0.0)
            # The lesser slope, so that a job keeps its square edges.
            slope = (rise if abs(rise) < abs(fall) else fall) if rise * fall > 0 else 0.0
            gain = now + lean * slope + profile[S.OFFSET, j] - expected[j]
            gain = np.nan if np.isnan(time) else gain
            scratch.bases[k, j], scratch.gains[k, j] = expected[j], gain
            share = 0.0 if np.isnan(gain) else seasons.share(model, k, j)
            doubt = max(abs(rise), abs(fall)) + _or(profile[S.RANGE, j], _or(abs(gain), 0.0))
            expected[j] += share * _or(gain, 0.0)
            usual[j] += share * _or(now + lean * slope + profile[S.SLOW_OFFSET, j] - usual[j], 0.0)
            stretch[j] += share * (DOUBT * doubt - stretch[j])
    for j in range(len(expected)):
        stretch[j] = np.sqrt(1 + (stretch[j] / (f[F.SPREAD, j] + 1e-100)) ** 2)


@kernel
def weigh_seasons(model: Model, scratch: Scratch) -> None:
    """Regress what the forecast so far has missed on what each season would add.

    This goes on in an episode, or a nightly job would never be learned, but then not on values
    that neither side explains.
    """
    run = model.run[0]
    reach = 1.0 if run.length else np.inf
    for k in range(SEASONS):
        season, profile = model.seasons[k], model.profiles[k]
        if not season.known:
            continue
        keep = 1 - min(run.pace / (TRUST_PERIODS * season.step * season.period), 1 / SHORTEST_SPAN)
        for j in range(len(scratch.row)):
            ratio = (scratch.row[j] - scratch.bases[k, j]) / scratch.gains[k, j]
            usable = abs(ratio - 0.5) < reach
            weight = scratch.gains[k, j] ** 2 if usable else 0.0
            gain = weight * min(max(ratio, -1.0), 2.0) if usable else 0.0
            profile[S.WEIGHT, j] = keep * profile[S.WEIGHT, j] + weight
            profile[S.GAIN, j] = keep * profile[S.GAIN, j] + gain


def leaned_on(model: Model) -> np.ndarray:
    """(SEASONS, d) Where a season explains a good part of a feature."""
    gain, weight = model.profiles[:, S.GAIN], model.profiles[:, S.WEIGHT]
    run, seconds = model.run[0], TRUST_PERIODS * model.seasons["step"] * model.seasons["period"]
    rows = np.clip(
        seconds / max(run["pace"], 1e-9), SHORTEST_SPAN, max(run["records"], SHORTEST_SPAN)
    )
    rows[FOUND] = 0  # Its search has shown that already, and the day may explain the same.
    least = rows[:, None] * model.features[F.SPREAD] ** 2 / 4
    return np.asarray(gain > np.maximum(weight / 2, least))


@kernel
def follow(model: Model, scratch: Scratch) -> None:
    """Move the level and each season's offset towards a normal row."""
    run, f = model.run[0], model.features
    rows_a_second = 1 / run.pace if run.pace > 0 else np.inf
    later, longest = LEVEL_SECONDS / max(run.memory, 0.1), LONGEST_SPAN * (1 + 2 * run.memory)
    for j in range(len(scratch.row)):
        missed = scratch.views[j] * f[F.STRETCH, j]
        if np.isnan(missed):
            continue
        f[F.COUNT, j] = count = f[F.COUNT, j] + 1
        fitted, spread = model.scaling[V.UNIT, j] > 0, f[F.SPREAD, j]
        most = (1 + MEMORY_PULL * run.memory if fitted else FIRST_PULL) * spread
        most = most if spread else 1e-3 * abs(f[F.LEVEL, j]) + 1e-30
        pull = min(max(missed, -most), most)
        value = scratch.row[j] - missed + pull
        if not fitted:
            f[F.SPREAD, j] += (abs(pull) - spread) / count
        seconds = later if count > 86_400 * rows_a_second else FIRST_DAY_SECONDS
        span = min(max(seconds * rows_a_second, SHORTEST_SPAN), longest)
        rate = 1 / min(1 + count / (1 + run.memory), span)
        for k in range(SEASONS):
            if model.seasons[k].known:
                off = _or(value - scratch.bases[k, j] - scratch.gains[k, j], 0.0)
                model.profiles[k, S.OFFSET, j] += rate * off
                off = model.profiles[k, S.OFFSET, j] - model.profiles[k, S.SLOW_OFFSET, j]
                model.profiles[k, S.SLOW_OFFSET, j] += off / (SLOWER * span)
        f[F.LEVEL, j] += rate * (value - f[F.LEVEL, j])
        f[F.SLOW_LEVEL, j] += (value - f[F.SLOW_LEVEL, j]) / min(count, SLOWER * span)


@kernel
def begin(model: Model, scratch: Scratch) -> None:
    """A feature's first few values only place its level, at their median."""
    f, last = model.features, model.last
    for j in range(len(scratch.row)):
        if f[F.COUNT, j] < LAST and not np.isnan(scratch.row[j]):
            last[int(f[F.COUNT, j]), j] = scratch.row[j]
            f[F.COUNT, j] += 1
            if f[F.COUNT, j] == LAST:
                f[F.LEVEL, j] = f[F.SLOW_LEVEL, j] = median_of_last(last, j)
                for i in range(LAST):
                    last[i, j] = abs(last[i, j] - f[F.LEVEL, j])
                f[F.SPREAD, j] = median_of_last(last, j)
                for i in range(LAST):
                    last[i, j] = 0


@kernel
def median_of_last(last: np.ndarray, j: int) -> float:
    a, b, c, d, e = last[0, j], last[1, j], last[2, j], last[3, j], last[4, j]
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return float(max(min(low, high), min(max(low, high), e)))
