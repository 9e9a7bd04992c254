"""What became of each record of a batch, as columns."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from quesift.features.decoded import Decoded, Fate, Notice
from quesift.records.batch import Batch, Table
from quesift.records.rejection import Rejection
from quesift.records.times import NO_TIME
from quesift.results.incident import Blamed, Incident

SHARE_STEPS = 10_000
"""Shares of blame are whole multiples of one over this."""


class Outcome(IntEnum):
    """A record's `status`. The first two are published."""

    SCORED = 0
    WARMING_UP = 1
    SKIPPED = 2
    REJECTED = 3

    @property
    def label(self) -> str:
        """The name in results and metrics."""
        return self.name.lower()


_BY_FATE = np.full(len(Fate), Outcome.WARMING_UP, np.uint8)
_BY_FATE[[Fate.SKIPPED, Fate.REJECTED]] = Outcome.SKIPPED, Outcome.REJECTED
_UNSCORED = np.array([[np.nan], [np.nan], [np.inf]])


@dataclass(frozen=True, slots=True)
class Explanations:
    """For each of m anomalies in order, up to k features, the most blamed first."""

    names: tuple[str, ...] = ()
    feature: NDArray[np.intp] = field(default_factory=lambda: np.empty((0, 1), np.intp))
    """(m, k) Indexes into `names`. A row with fewer features ends in -1s."""
    share: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 1)))
    """(m, k) Each feature's share of the blame, and 0 beside a -1."""
    value: NDArray[Any] = field(default_factory=lambda: np.empty((0, 1)))
    """(m, k) In the user's units. Floats, or objects if a category is there."""
    expected: NDArray[Any] = field(default_factory=lambda: np.empty((0, 1)))
    """(m, k) Like `value`."""
    rate: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 1)))
    """(m, k) As in Blamed, or NaN."""
    expected_rate: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 1)))

    def __len__(self) -> int:
        return len(self.feature)

    def of(self, row: int) -> list[Blamed]:
        """One row's features. A missing number is None."""
        tables = self.feature, self.share, self.value, self.expected, self.rate, self.expected_rate
        return [
            Blamed(
                self.names[feature],
                share,
                None if value != value else value,
                None if expected != expected else expected,
                *(rates if np.isfinite(rates).all() else ()),
            )
            for feature, share, value, expected, *rates in zip(
                *(table[row].tolist() for table in tables), strict=True
            )
            if feature >= 0
        ]

    def most_blamed(self, anomaly: int) -> str | None:
        """The first feature of the batch's nth anomaly. None if no feature it has is to blame."""
        index = self.feature[anomaly, 0]
        return self.names[index] if index >= 0 else None


NO_EXPLANATIONS = Explanations()


@dataclass(frozen=True, slots=True)
class Ranges:
    """The numeric features of k scored records, in the user's units. Counters are rates."""

    records: NDArray[np.intp]
    """(k,) Indexes in the batch."""
    names: tuple[str, ...]
    value: NDArray[np.float64]
    """(k, len(names)) NaN where it is missing. The others have this shape too."""
    expected: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    is_rate: NDArray[np.bool_]


class Extent(NamedTuple):
    """The records of one span. An empty span has no offsets."""

    records: int
    first_offset: int | None
    last_offset: int | None


@dataclass(slots=True)
class Outcomes:
    """The n records of `batch`. The scorer fills this in; everyone else only reads it."""

    batch: Batch | Table
    status: NDArray[np.uint8]
    """(n,) An Outcome for each record."""
    score: NDArray[np.float64]
    """(n,) NaN unless scored."""
    anomaly: NDArray[np.bool_]
    """(n,) Flagged, and not silenced."""
    silenced: NDArray[np.bool_]
    """(n,) Would have been an anomaly but for a rule or a mute."""
    muted: NDArray[np.bool_]
    """(n,) Under a mute or in a maintenance window: scored, but not learned."""
    que: NDArray[np.float64]
    """(n,) NaN unless scored."""
    regime: NDArray[np.int64]
    """(n,) -1 unless scored."""
    model: NDArray[np.int64]
    """(n,) -1 unless scored."""
    episode: NDArray[np.bool_]
    """(n,) The model's evidence of trouble has risen and not yet subsided."""
    false_per_week: NDArray[np.float64]
    """(n,) How often normal traffic would give evidence this strong. Infinite outside an episode,
    and where a rule excuses the record."""
    adopted: NDArray[np.bool_]
    """(n,) With this record a lasting change became normal."""
    timestamps: NDArray[np.int64] | None
    """(n,) The input's, in milliseconds, or NO_TIME. None when the source has no times."""
    entities: list[str | None] | None
    """(n,) None when `input.entity` is not set."""
    copied: dict[str, list[Any]]
    """For each path of `input.copy_fields`, n JSON values."""
    rejections: dict[int, Rejection]
    """By index in the batch."""
    notices: list[Notice]
    """To log."""
    explanations: Explanations = NO_EXPLANATIONS
    """One row for each of `np.flatnonzero(anomaly)`."""
    episode_explanations: Explanations = NO_EXPLANATIONS
    """One row for each of `np.flatnonzero(episode)`."""
    ranges: Ranges | None = None
    """For the scored records that `PartitionScorer.ranges` asks for."""
    imputed: dict[int, tuple[str, ...]] = field(default_factory=dict)
    """By index in the batch, for the records that lack features."""
    extents: dict[int, Extent] = field(default_factory=dict)
    """With `input.bucket`, by index. A span's own offset is the record that closed it."""
    incidents: list[Incident] = field(default_factory=list)
    """In the order of the records that caused them, with or without an incident topic."""
    bucketed: int = 0
    """Records that went into spans, and have no outcome of their own."""
    unmodelled: int = 0
    """Records that are `warming_up` because a limit left their entity no model."""
    without_memory: int = 0
    """Those of them for which the limit was `state.max_memory`."""
    evictions: int = 0
    adoptions: int = 0
    failed_refits: list[str | None] = field(default_factory=list)
    """The entity of each."""
    refit_seconds: list[float] = field(default_factory=list)

    @classmethod
    def unscored(cls, batch: Batch | Table, decoded: Decoded) -> Self:
        """Every usable record is `warming_up`, until a model gives it a score."""
        count = len(batch)
        score, que, false_per_week = _UNSCORED.repeat(count, axis=1)
        anomaly, silenced, muted, episode, adopted = np.zeros((5, count), bool)
        regime, model = np.full((2, count), -1)
        return cls(
            batch,
            status=_BY_FATE.take(decoded.fates),
            score=score,
            anomaly=anomaly,
            silenced=silenced,
            muted=muted,
            que=que,
            regime=regime,
            model=model,
            episode=episode,
            false_per_week=false_per_week,
            adopted=adopted,
            timestamps=decoded.times,
            entities=decoded.entities,
            copied=decoded.copied,
            rejections=decoded.rejections,
            notices=list(decoded.notices),
        )

    def __len__(self) -> int:
        return len(self.status)

    def position(self, index: int) -> tuple[int, int | None]:
        """A record's offset and timestamp."""
        time = NO_TIME if self.timestamps is None else int(self.timestamps[index])
        return self.batch.offsets[index], None if time == NO_TIME else time
