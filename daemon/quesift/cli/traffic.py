"""Example traffic: invented readings from four services, with two incidents in them.

Every reading follows the shared load and its own service's condition, so the features are
correlated, as real ones are. The same seed always gives the same records.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

KEY = b"shop"

_SERVICES = ("gateway", "search", "cart", "payments")
_READINGS = {
    # The mean and the standard deviation.
    "requests": (900, 60),
    "latency_ms": (120, 9),
    "cpu_percent": (45, 4),
    "memory_mb": (2100, 70),
    "queue": (60, 6),
    "retries": (30, 3),
}
_MEAN, _SPREAD = np.tile(np.array(list(_READINGS.values()), float).T, len(_SERVICES))
_LOAD, _CONDITION, _NOISE = 0.5, 0.4, 0.77
"""What each contributes to a reading. Their squares sum to 1."""


@dataclass(frozen=True, slots=True)
class Phase:
    """A stretch of the traffic."""

    name: str
    story: str
    length: float
    """Its share of all records."""
    affected: float = 0.0
    """The share of its records that belong to the incident."""
    shift: tuple[float, ...] = (0.0,) * len(_MEAN)
    """How far each feature of those records is moved, in standard deviations."""


PHASES = (
    Phase("normal", "learning what is usual", 0.3),
    Phase(
        "subtle",
        "half the records lean the same way, and no one reading is remarkable",
        0.1,
        affected=0.5,
        shift=(-0.8, 0.8, -0.8, -0.8, 0.8, 0.8) * len(_SERVICES),
    ),
    Phase("normal", "all is well again", 0.2),
    Phase(
        "flood",
        "payments is failing, and four records in five are bad",
        0.25,
        affected=0.8,
        shift=(0,) * (len(_MEAN) - len(_READINGS)) + (0, 12, 0, 0, 7, 9),
    ),
    Phase("normal", "all is well again", 0.15),
)


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive records of one phase."""

    phase: Phase
    values: list[bytes]
    """JSON, to send under KEY."""
    affected: NDArray[np.bool_]
    """Which of them belong to the incident. The records themselves do not say."""


def example_traffic(records: int, chunk: int = 100, seed: int = 0) -> Iterator[Chunk]:
    """All the phases, with this many records between them, at most `chunk` at a time."""
    rng = np.random.default_rng(seed)
    ends = [round(records * share) for share in accumulate(phase.length for phase in PHASES)]
    for phase, (start, end) in zip(PHASES, pairwise([0, *ends]), strict=True):
        for first in range(start, end, chunk):
            yield _chunk(phase, min(chunk, end - first), rng)


def _chunk(phase: Phase, count: int, rng: np.random.Generator) -> Chunk:
    shape = count, len(_SERVICES), len(_READINGS)
    standard = (
        _LOAD * rng.normal(size=(count, 1, 1))
        + _CONDITION * rng.normal(size=(count, len(_SERVICES), 1))
        + _NOISE * rng.normal(size=shape)
    ).reshape(count, -1)
    affected = rng.random(count) < phase.affected
    standard[affected] += phase.shift
    records = [
        {
            service: dict(zip(_READINGS, readings, strict=True))
            for service, readings in zip(_SERVICES, record, strict=True)
        }
        for record in (_MEAN + _SPREAD * standard).round(1).reshape(shape).tolist()
    ]
    return Chunk(phase, list(map(msgspec.json.encode, records)), affected)
