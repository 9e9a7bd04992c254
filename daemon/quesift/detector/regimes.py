"""Foreign regimes: the means on SIFT's list that hold many recent rows and few normal ones."""

import numpy as np

from quesift.detector.compiled import kernel
from quesift.detector.model import MOST_REGIMES, Model
from quesift.detector.reference.distance import points
from quesift.detector.reference.fit import FIT_ROWS
from quesift.detector.reference.memory import latest, likeness, memory
from quesift.detector.reference.que import fit_lean
from quesift.detector.scratch import Scratch
from quesift.robust import sift
from quesift.robust.covariance import squared_lengths

MOST_NORMAL, PENALTY = 0.06, 4.0
"""A ball gains its share of recent rows, less PENALTY times its share of normal ones."""
CLEARANCE = 0.15
"""A ball stops this far short of a normal row, or the least jitter would carry ties across."""
MOST_LIFT = 4.0
LEAD = 96


@kernel
def regime_of(model: Model, scratch: Scratch) -> int:
    """The index of the first foreign regime whose ball holds the residual, or -1."""
    for r in range(model.run[0].regimes):
        gap = np.float32(0)
        for j in range(len(scratch.row)):
            gap += (scratch.point[j] - model.means[r, j]) ** 2
        if gap <= model.regimes[r].radius:
            return r
    return -1


def review(model: Model, min_share: float, rng: np.random.Generator) -> None:
    """Turn QUE towards the episode's rows, and list where they have settled."""
    run, width = model.run[0], model.recent.shape[1]
    recent = points(model, model.recent[latest(model, run["length"])])
    # Rows that resemble their neighbours in time always push together, and always cluster.
    run["independence"], run["turned"] = 1 - min(run["memory"], memory(likeness(recent)[0])), True
    slots = rng.permutation(run["filled"])[: FIT_ROWS // 2]
    # A flood is under way for a while before its evidence is strong.
    ages = np.asarray(run["records"] - run["length"]).astype(np.int32) - model.admitted[slots]
    sound = abs(ages) > LEAD
    slots = slots[sound] if 2 * sound.sum() > len(slots) else slots
    normal = points(model, model.window[slots, :width])
    fit_lean(model, recent, normal, rng)
    _list_regimes(model, rng.permutation(recent), normal, min_share, rng)


def _list_regimes(
    model: Model, recent: np.ndarray, normal: np.ndarray, min_share: float, rng: np.random.Generator
) -> None:
    """Means come from half of the rows. Take the ball that gains most on the other half, again and
    again, among the rows that none holds yet."""
    run, fitted, tested = model.run[0], recent[::2], recent[1::2]
    known, known_means = model.regimes[: run["regimes"]].copy(), model.means[: run["regimes"]]
    owned = _gaps(known_means, tested) <= known["radius"][:, None]
    listed = sift(fitted, min_share, rng, seeds=known_means)
    cells = (listed.nearest == np.arange(len(listed.means))[:, None]) * listed.weights
    means = np.vstack([listed.means, cells @ fitted / (cells.sum(axis=1, keepdims=True) + 1e-6)])
    gaps, normal_gaps = _gaps(means, tested), np.sort(_gaps(means, normal))
    # A ball may reach up to just before its first normal row, or its second, and so on.
    reaches = np.sqrt(normal_gaps[:, : int(MOST_NORMAL * len(normal)) + 1]) - CLEARANCE
    reaches -= np.sqrt(recent.shape[1] / run["learned"])  # The level's own error.
    reaches *= abs(reaches)
    holds = (gaps[:, None, :] <= reaches[:, :, None]).astype(np.float32)
    costs = PENALTY * np.arange(1, reaches.shape[1] + 1) / len(normal) * len(tested)
    free, run["regimes"] = np.ones(len(tested), bool), 0
    while run["regimes"] < MOST_REGIMES:
        gains = holds @ free.astype(np.float32) - costs
        best, step = np.unravel_index(gains.argmax(), gains.shape)
        if gains[best, step] < max(min_share * len(tested) / 2, 4):
            break
        inside = np.sort(gaps[best, free & (gaps[best] <= reaches[best, step])])
        # The level goes on moving a little, and the rows with it.
        radius = min(reaches[best, step], 2 * inside[len(inside) * 9 // 10] + recent.shape[1] / 128)
        members = free & (gaps[best] <= radius)
        odds = members.mean() * len(normal) / (normal_gaps[best].searchsorted(radius) + 0.5)
        # A regime keeps the id of the known one that held most of its rows.
        shared = owned[:, members].sum(axis=1)
        if 2 * shared.max(initial=0) > members.sum():
            name, owned[shared.argmax()] = known["id"][shared.argmax()], False
        else:
            name = run["last_regime"] = run["last_regime"] + 1
        model.regimes[run["regimes"]] = name, radius, min(2.2 * np.log10(odds), MOST_LIFT)
        model.means[run["regimes"]] = means[best]
        run["regimes"] += 1
        free &= ~members
    run["foreign_share"] = 1 - free.mean()


def _gaps(means: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(means, rows) Squared distances."""
    gaps = squared_lengths(means)[:, None] - 2 * means @ rows.T + squared_lengths(rows)
    return np.asarray(gaps.clip(0))
