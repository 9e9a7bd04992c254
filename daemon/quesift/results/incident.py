"""An incident's events, and the words in which a person is told of one."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType

Kind = Literal["anomaly", "silence"]
ClosedBy = Literal[
    "calm", "adopted", "accepted", "reset", "muted", "silence", "eviction", "end_of_input"
]

_ENDINGS = {
    "calm": "recovered",
    "adopted": "adopted as the new normal",
    "silence": "ended in silence",
    "eviction": "its model was evicted",
    "end_of_input": "still open at the end",
}
_EPOCH = datetime.fromtimestamp(0, UTC)


class Blamed(Struct, gc=False):
    """One feature of an explanation, in the user's units."""

    feature: str
    share: float
    value: float | str | None
    expected: float | str | None
    rate: float | UnsetType = UNSET
    """The rise a second of a counter that was recognised unaided, whose values are totals."""
    expected_rate: float | UnsetType = UNSET

    def __str__(self) -> str:
        if self.rate is not UNSET and self.expected_rate is not UNSET:
            return (
                f"{self.feature} rises {shown(self.rate)}/s, expected {shown(self.expected_rate)}/s"
            )
        return f"{self.feature} is {shown(self.value)}, expected {shown(self.expected)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    """An event: one model's trouble has opened or closed. The figures are those so far."""

    id: str
    event: Literal["open", "close"]
    kind: Kind = "anomaly"
    topic: str
    partition: int
    entity: str | None
    first_offset: int
    last_offset: int
    opened_offset: int | None = None
    closed_offset: int | None = None
    """Of the record on whose arrival it closed, if one did."""
    first_timestamp: int | None
    last_timestamp: int | None
    opened_timestamp: int | None = None
    closed_timestamp: int | None = None
    count: int
    peak_score: float
    features: dict[str, float]
    """The main features, with their share of the blame, largest first."""
    explanation: tuple[Blamed, ...] = ()
    """The features most to blame when it opened, with their values then."""
    closed_by: ClosedBy | None

    @property
    def subject(self) -> str:
        return subject(self.topic, self.partition, self.entity)

    @property
    def feature(self) -> str | None:
        """The feature most to blame when it opened. It is the same in both events."""
        return self.explanation[0].feature if self.explanation else None

    @property
    def ending(self) -> str:
        """How it closed, such as `recovered`."""
        return _ENDINGS.get(self.closed_by or "", self.closed_by or "")

    def symptoms(self, most: int | None = None) -> str:
        """What is wrong, such as `cpu is 97, expected 31`."""
        if self.kind == "silence":
            return f"no record since {moment(self.first_timestamp)}"
        return "; ".join(map(str, self.explanation[:most])) or "records are unlike the usual ones"


class OpenIncident(NamedTuple):
    """An incident that has not closed."""

    opening: Incident
    current_until: int | None
    """The time, in milliseconds, by which a live source will have told more. None if unknown."""


def subject(topic: str, partition: int, entity: str | None) -> str:
    """What to call a model: by its entity, or by its partition if it is the only one there."""
    return f"{topic}[{partition}]" if entity is None else entity


def moment(milliseconds: int | None) -> str:
    try:
        time = _EPOCH + timedelta(milliseconds=milliseconds)  # type: ignore[arg-type]
    except (OverflowError, TypeError):
        return "an unknown time"
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def shown(value: float | str | None) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
    return "missing" if value is None else str(value)
