"""What one model holds: plain arrays, which the compiled stages and the refits share.

The names on this page are those of the saved state. Renaming one needs a migration.
"""

from enum import IntEnum, IntFlag, auto
from typing import NamedTuple

import numpy as np

VIEWS = 3
"""A row is seen three ways, side by side: its residual, its step and its value."""
LAST = 5
"""The residuals that a step is measured from."""
RECENT = 256
RANK, QUE_RANK = 16, 8
CENTRES = 128
MOST_REGIMES = 8
TAIL_BINS = 96
YOUNG = 400
"""Until it has learned this many rows, a model doubts itself more than the rows."""

SEASONS = 3
DAY, WEEK, FOUND = range(SEASONS)
BINS = (7 * 96, 3 * 168, 384)
"""Each season's history: a week of quarter hours, three weeks of hours, and bins of any length."""
STARTS = (0, BINS[DAY], BINS[DAY] + BINS[WEEK])


class F(IntEnum):
    """The lines of `Model.features`. Those before COUNT are about the raw values."""

    RAW = 0
    RAW_CLOCK = auto()
    PASSED = auto()
    """Seconds from the raw value before."""
    RISES = auto()
    GAUGE = auto()
    """Whether it has ever fallen as no counter does."""
    COUNTER = auto()
    COUNT = auto()
    LEVEL = auto()
    SLOW_LEVEL = auto()
    SPREAD = auto()
    """Of the residual."""
    STRETCH = auto()
    """How many times wider than usual the range is, for this hour."""
    SHIFT = auto()
    """The running mean of the point's coordinate."""
    LATELY = auto()
    """The same, with far rows at their full length."""
    SURGE = auto()
    HIGHEST = auto()
    RECORD = auto()
    """The mean of the last few residuals, in spreads; its largest size of late; and before that."""
    MOTION = auto()
    USUAL_MOTION = auto()
    """The mean move from row to row: lately, and in the long run."""
    CHANGES = auto()
    """The share of rows that differ from the one before."""
    HEADING = auto()
    """The share of rows that rise, less that of those that fall."""
    MOVES = auto()
    """How many did."""
    RESOLUTION = auto()
    """The smallest change."""
    WANDER = auto()
    """Roughly for how many rows the residual remembers itself."""
    PREVIOUS = auto()
    EXPECTED = auto()
    LATEST = auto()
    """The latest value, learned or not. A counter's is a rate."""


class S(IntEnum):
    """The lines of each season in `Model.profiles`."""

    OFFSET = 0
    SLOW_OFFSET = auto()
    """How far values have lain above the season: lately, and in the long run."""
    GAIN = auto()
    WEIGHT = auto()
    """The gain over the weight is the season's share in the forecast."""
    SUM = auto()
    ADDED = auto()
    """Of the open bin."""
    BEFORE = auto()
    NOW = auto()
    AFTER = auto()
    """The median of earlier cycles, in the open bin and those beside it."""
    RANGE = auto()
    """How far those cycles disagree."""


class V(IntEnum):
    """The lines of `Model.scaling`. A point is (view - CENTRE) * UNIT, softened, less MEAN."""

    CENTRE = 0
    UNIT = auto()
    MEAN = auto()
    BIAS = auto()
    """What a normal point adds to the running mean of points."""
    BELOW = auto()
    ABOVE = auto()
    """The normal range, from the centre."""


class Statistic(IntEnum):
    """What is measured and calibrated: the lines of `Model.tails`."""

    DISTANCE = 0
    """To normal neighbours."""
    SIZE = auto()
    """The root mean square of the last few rows' views, in spreads."""
    SHIFT = auto()
    """How far the last dozens of points push one way."""
    STILLNESS = auto()
    """Of the feature that has most stopped moving."""
    LEAN = auto()
    """The root of the QUE score, in spreads."""


class Due(IntFlag):
    """Work that a compiled stage leaves for numpy."""

    REFIT = auto()
    REVIEW = auto()
    SEARCH = auto()
    ADOPT = auto()


_COUNTS = "records learned filled fresh refits random due known stamps searched"
_EPISODE = (
    "length calm ordinary middling alongside next_review regimes last_regime grace turned pushing"
    " flooded novel_rows"
)
_CLOCK = "time clock pace gap first_day summer summer_early summer_none summer_late"
_EVIDENCE = (
    "score energy breadth evidence highest far_share far_rows patience"
    " calm_since began trial_began trial_length usual_pace"
)
_FITTED = (
    "likeness memory swing independence rest typical swell reach usual_length usual_push"
    " bulk foreign_share que_identity que_middle que_spread"
)
RUN = np.dtype(
    [(name, "i8") for name in f"{_COUNTS} {_EPISODE}".split()]
    + [(name, "f8") for name in f"{_CLOCK} {_EVIDENCE} {_FITTED}".split()]
)
SEASON = np.dtype([("step", "f8"), ("period", "f8"), ("bin", "i8"), ("known", "i8")])
REGIME = np.dtype([("id", "i8"), ("radius", "f8"), ("lift", "f8")])


class Model(NamedTuple):
    """For d features, and so 3d views."""

    run: np.ndarray
    """(1,) Counts, the clock and the open episode."""
    features: np.ndarray
    """(F, d)"""
    last: np.ndarray
    """(LAST, d) The latest residuals, as a ring."""
    recent: np.ndarray
    """(RECENT, d) More of them."""
    seasons: np.ndarray
    """(SEASONS,) Seconds in a bin, bins in a period, the open bin, and if it has any history."""
    profiles: np.ndarray
    """(SEASONS, S, d)"""
    history: np.ndarray
    """(BINS, d) Mean values, as one ring for each season."""
    window: np.ndarray
    """(detector.window, 3d) A sample of the views of normal rows."""
    outlying: np.ndarray
    """(detector.window,) Rows that count towards the spreads, but are nobody's neighbour."""
    admitted: np.ndarray
    """(detector.window,) The number of the record that each row was, as far as 32 bits hold it."""
    tails: np.ndarray
    """(Statistic, 2, TAIL_BINS) See calibration.py."""
    scaling: np.ndarray
    """(V, 3d) This and the rest are fits, which the window can give again."""
    basis: np.ndarray
    """(RANK + QUE_RANK, d) The main directions of normal points, then QUE's factor."""
    axes: np.ndarray
    """(RANK,) One over the standard deviation along each main direction."""
    centres: np.ndarray
    """(RANK + 1, CENTRES) Whitened normal points as columns, over their squared lengths."""
    regimes: np.ndarray
    """(MOST_REGIMES,) Each foreign regime's id, squared radius, and what it adds to a score."""
    means: np.ndarray
    """(MOST_REGIMES, d) Their means."""


def new_model(width: int, window: int) -> Model:
    model = Model(
        run=np.zeros(1, RUN),
        features=np.zeros((len(F), width)),
        last=np.zeros((LAST, width)),
        recent=np.zeros((RECENT, width), np.float32),
        seasons=np.array([(900, 96, -1, 0), (3600, 168, -1, 0), (0, 0, -1, 0)], SEASON),
        profiles=np.zeros((SEASONS, len(S), width)),
        history=np.full((sum(BINS), width), np.nan, np.float32),
        window=np.zeros((window, VIEWS * width), np.float32),
        outlying=np.zeros(window, bool),
        admitted=np.zeros(window, np.int32),
        tails=np.zeros((len(Statistic), 2, TAIL_BINS), np.float32),
        scaling=np.zeros((len(V), VIEWS * width)),
        basis=np.zeros((RANK + QUE_RANK, width), np.float32),
        axes=np.zeros(RANK, np.float32),
        centres=np.zeros((RANK + 1, CENTRES), np.float32),
        regimes=np.zeros(MOST_REGIMES, REGIME),
        means=np.zeros((MOST_REGIMES, width), np.float32),
    )
    model.run["time"] = model.run["score"] = model.profiles[:, S.BEFORE :] = np.nan
    model.run["swell"] = 1
    model.features[F.RAW] = model.features[F.PREVIOUS :] = np.nan
    return model
