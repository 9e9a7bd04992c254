"""Following drift: how the level learns from tiles, and how it mends its own errors."""

from dataclasses import replace

import numpy as np

from quesift.detector.episode import is_split
from quesift.detector.judge import Judge, Judged
from quesift.detector.level import Level
from quesift.detector.tiles import TILE
from quesift.detector.trend import Trend
from quesift.robust.covariance import squared_lengths

# A feature that remembers its value for this many rows does not move just because others do.
SLOWEST = 20
# Where rows are all much of a length, the slightest growth looks like an episode. So growth up to
# this size is followed even in one.
SMALL_GAIN, STEADY_SIZE = 0.08, 0.01
# A tile whose log spread is further off than this and four standard errors has jumped, not drifted.
# A stuck feature never answers a change of gain, so following it would never end.
JUMP = 0.25
# The log spread is followed by at most this much a row: a doubling in 1,400 rows.
FASTEST_GAIN = 0.0005
# Oddness that varies makes growth harder to believe, by this factor at most: growth that is not
# followed makes it vary too.
MOST_RESTLESS = 2.0
# The level's error is at most this many spreads and its own size, plus half of its extrapolation.
MOST_ERROR = 0.3
# Normal rows score 0.43 on average.
ORDINARY = 0.6


def middles(start: int, tiles: int) -> np.ndarray:
    """The places of the middles of tiles, the first of which begins at `start`."""
    return start + TILE // 2 + TILE * np.arange(tiles)


def observe(judge: Judge, judged: Judged, count: int, start: int) -> np.ndarray:
    """(tiles, d + 1) Where the normal ones of the first rows put the level and the log spread."""
    normal = ~(judged.foreign | judged.wild)[:count]
    moved, grown = judge.reference.probe.read(
        judged.levelled[:count], judged.points[:count], normal
    )
    if not judge.level.moving:
        return np.concatenate([moved, grown], axis=1)
    places = middles(start, len(moved))
    gain = judge.level.gain(places)
    return np.concatenate([judge.level.offset(places) + moved * np.exp(gain), gain + grown], axis=1)


def follow_offset(judge: Judge, places: np.ndarray, counts: np.ndarray, seen: np.ndarray) -> None:
    """Learn from what `observe` gave for clean tiles, of `counts` normal rows each."""
    probe, gain = judge.reference.probe, float(np.exp(judge.level.gain.line[0, 0]))
    slowness = np.maximum(1 + judge.reference.space.memory, judge.context.slowness)
    errors = gain * np.sqrt(slowness)

    def jointly(changes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        belief: np.ndarray = probe.belief(changes / errors, rows) * (slowness < SLOWEST)
        return belief

    if (use := counts > 0).any():
        noise = probe.noise * errors**2
        judge.level.offset.learn(
            places[use], counts[use], seen[use, :-1], noise, probe.rows, jointly
        )


def follow_gain(
    judge: Judge, places: np.ndarray, counts: np.ndarray, seen: np.ndarray, clean: np.ndarray
) -> None:
    gain, probe = judge.level.gain, judge.reference.probe
    noise, before = probe.size_noise, gain(places)[:, 0]
    error = np.abs(seen[:, -1] - before)
    if noise < STEADY_SIZE:
        clean = clean | (error < SMALL_GAIN)
    if (use := clean & (counts > 0) & (error < JUMP + 4 * (noise / TILE) ** 0.5)).any():
        slowness, restless = judge.context.slowness, judge.context.oddness_variance
        noise *= max(slowness, restless if judge.sticky else min(restless, MOST_RESTLESS))
        gain.learn(places[use], counts[use], seen[use, -1:], np.array([noise + 1e-3]), probe.rows)
        last, most = before[use][-1], FASTEST_GAIN * TILE * np.count_nonzero(use)
        gain.line = gain.line.clip(
            [[last - most], [-FASTEST_GAIN]], [[last + most], [FASTEST_GAIN]]
        )


def mended(judge: Judge, levelled: np.ndarray, start: int, normal: np.ndarray) -> Level | None:
    """A level under which these alarming rows are normal, if the present one's error may be why.

    An episode stops the level from learning, so without this its error would feed on itself.
    """
    level, probe = judge.level, judge.reference.probe
    count, width = levelled.shape
    points = judge.reference.space.locate(levelled)
    error = probe.read(levelled, points, np.ones(count, bool))[0].mean(axis=0)
    extrapolated = np.abs(level.offset.line[1]) * (start + count - level.offset.at + 256)
    most = np.minimum(MOST_ERROR * probe.spread, np.abs(level.offset.line[0])) + extrapolated / 2
    still = replace(level, offset=Trend.flat(width), gain=Trend.flat(1))
    moved = replace(
        level, offset=level.offset.moved((error * np.exp(level.gain.line[0])).clip(-most, most))
    )
    rows = level.restore(levelled, np.arange(start, start + count))
    # Where only some rows have moved, no correction of the level can be right.
    split = not judge.sticky and is_split(points, normal, judge.reference)
    for candidate in [still] if split else [still, moved]:
        trial = replace(judge, level=candidate, episode=None, regimes=judge.regimes.cleared())
        judged = trial.judge(rows, start)
        if np.minimum(judged.own, 2).mean() >= ORDINARY:
            continue
        if judge.sticky and candidate is still:
            return candidate
        mean = judged.vectors.mean(axis=0)
        chance = judge.context.echo_variance**0.5 * squared_lengths(judged.vectors).mean() / count
        if mean @ mean < 4 * chance:
            return candidate
    return None
