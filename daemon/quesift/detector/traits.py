"""The clipped view of points on which the context and the level take their means."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.level import freedom
from quesift.detector.tiles import TILE

CLIP = 3.0
SAMPLE = 192
WHITE = 1.0


@dataclass(frozen=True, slots=True)
class Traits:
    """A point's *vector* is its plain and its whitened coordinates side by side, clipped, centred,
    and scaled so that echoes vary by 1. Its *size* is the log of its length."""

    centre: np.ndarray
    unit: np.ndarray
    usual_size: float
    freedom: float
    noise: np.ndarray
    """(d + 1,) The variance of each plain coordinate, and of the size."""

    @classmethod
    def fit(cls, points: np.ndarray, along: np.ndarray, plain: np.ndarray) -> Self:
        width = points.shape[1]
        sides, sizes = _sides(points, along), _sizes(plain, width)
        centre = np.einsum("ij->j", sides) / len(sides)
        sides -= centre
        noise = np.append(np.einsum("ij,ij->j", sides, sides)[:width] / len(sides), sizes.var())
        sample = sides[:: max(1, len(sides) // SAMPLE)][:SAMPLE]
        unit = np.empty_like(centre)
        unit[:width], unit[width:] = _echo_unit(sample[:, :width]), _echo_unit(sample[:, width:])
        unit[width:] *= WHITE * (along.shape[1] / width) ** 0.25
        return cls(centre, unit * _echo_unit(sample * unit), float(sizes.mean()), freedom(sample[:, :width]), noise)

    def vectors(self, points: np.ndarray, along: np.ndarray) -> np.ndarray:
        vectors = _sides(points, along)
        vectors -= self.centre
        vectors *= self.unit
        return vectors

    def means(
        self, vectors: np.ndarray, plain: np.ndarray, counted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How far off the usual each tile's counted rows are: in coordinates, and in size."""
        width = len(self.noise) - 1
        shares = counted.reshape(-1, 1, TILE).astype(np.float32)
        shares /= np.maximum(shares.sum(axis=2, keepdims=True), 1)
        coordinates = (shares @ vectors.reshape(len(shares), TILE, -1))[:, 0] / self.unit
        sizes = shares @ (_sizes(plain, width) - self.usual_size).reshape(-1, TILE, 1)
        return coordinates[:, :width], sizes[:, 0]


def _sides(points: np.ndarray, along: np.ndarray) -> np.ndarray:
    sides = np.concatenate([points, along], axis=1)
    return sides.clip(-CLIP, CLIP, out=sides)


def _sizes(plain: np.ndarray, width: int) -> np.ndarray:
    sizes: np.ndarray = np.log(plain + 0.05 * width) / 2
    return sizes


def _echo_unit(centred: np.ndarray) -> float:
    """An echo's variance is TILE tr(C^2), which the inner products of distinct rows estimate."""
    gram = centred @ centred.T
    np.fill_diagonal(gram, 0)
    return float((TILE * np.vdot(gram, gram) / len(gram) ** 2 + 1e-3) ** -0.25)
