"""The vectors whose inner products are the context's echoes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.tiles import TILE

# Coordinates count up to this many spreads, so that one wild row makes no echo.
CLIP = 3.0
SAMPLE = 192


@dataclass(frozen=True, slots=True)
class Echo:
    """Plain and whitened coordinates side by side: clipped, centred, and scaled so that normal
    rows' echoes vary by 1."""

    centre: np.ndarray
    unit: np.ndarray
    bias: float
    """The mean echo that the centre's own error gives new rows."""

    @classmethod
    def fit(cls, points: np.ndarray, along: np.ndarray) -> Self:
        width, sides = points.shape[1], _sides(points, along)
        centre = np.einsum("ij->j", sides) / len(sides)
        sample = sides[:: max(1, len(sides) // SAMPLE)][:SAMPLE] - centre
        unit = np.empty_like(centre)
        unit[:width] = _unit(sample[:, :width])
        # Of wide points, the whitened coordinates show only a part.
        unit[width:] = _unit(sample[:, width:]) * (along.shape[1] / width) ** 0.25
        unit *= _unit(sample * unit)
        sample *= unit
        return cls(centre, unit, TILE * float(np.vdot(sample, sample)) / len(sample) / len(sides))

    def vectors(self, points: np.ndarray, along: np.ndarray) -> np.ndarray:
        vectors = _sides(points, along)
        vectors -= self.centre
        vectors *= self.unit
        return vectors


def _sides(points: np.ndarray, along: np.ndarray) -> np.ndarray:
    sides = np.concatenate([points, along], axis=1)
    return sides.clip(-CLIP, CLIP, out=sides)


def _unit(centred: np.ndarray) -> float:
    """An echo's variance is TILE tr(C^2), which the inner products of distinct rows estimate."""
    gram = centred @ centred.T
    np.fill_diagonal(gram, 0)
    return float((TILE * np.vdot(gram, gram) / len(gram) ** 2 + 1e-3) ** -0.25)
