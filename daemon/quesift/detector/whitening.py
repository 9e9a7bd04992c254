"""A shrunk covariance as a few directions plus a multiple of the identity: never d x d if wide."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.tiles import TILE, product
from quesift.robust import top_eigenpairs
from quesift.robust.covariance import squared_lengths

# The most directions with a variance of their own.
RANK = 32
# Directions added for small modes, which trimming keeps out of the covariance.
WIDENING = 8
IMPUTE_STEPS = 6


@dataclass(frozen=True, slots=True)
class Whitening:
    """The covariance is `variances` along the columns of `basis`, and `rest` across them."""

    basis: np.ndarray
    variances: np.ndarray
    rest: float

    @classmethod
    def fit(
        cls, centred: np.ndarray, shrinkage: float, rng: np.random.Generator, warm: Self | None
    ) -> Self:
        """`shrinkage` is the share of the mean variance that is added in every direction."""
        count, width = centred.shape
        values, basis = top_eigenpairs(
            centred, RANK, rng, warm.basis if warm else None, steps=1 if warm else 2
        )
        total = float(np.vdot(centred, centred)) / count
        floor = shrinkage * total / width or 1.0
        rest = max(total - float(values.sum()), 0) / max(width - len(values), 1)
        return cls(np.ascontiguousarray(basis), values + floor, rest + floor)

    @property
    def complete(self) -> bool:
        return bool(self.basis.shape[0] == self.basis.shape[1])

    def whiten(self, rows: np.ndarray) -> np.ndarray:
        """Rows (..., d) times the inverse square root of the covariance."""
        return self._power(rows, -0.5)

    def precision_times(self, rows: np.ndarray) -> np.ndarray:
        """Whole tiles of rows times the inverse covariance."""
        return self._power(rows.reshape(-1, TILE, rows.shape[1]), -1).reshape(rows.shape)

    def precision_diagonal(self) -> np.ndarray:
        diagonal: np.ndarray = self.basis**2 @ (1 / self.variances - 1 / self.rest) + 1 / self.rest
        return diagonal

    def split(self, rows: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Whole tiles' whitened coordinates in the basis, and squared lengths outside it."""
        along = product(rows, self.basis)
        outside = 0.0 if self.complete else np.abs(lengths - squared_lengths(along)) / self.rest
        along /= np.sqrt(self.variances)
        return along, outside

    def along(self, rows: np.ndarray) -> np.ndarray:
        """Whitened coordinates in the basis, for fitting: any number of rows."""
        along: np.ndarray = rows @ (self.basis / np.sqrt(self.variances))
        return along

    def widened(self, rows: np.ndarray, rng: np.random.Generator) -> Self:
        """The same covariance, with the main directions of `rows` added to its basis."""
        room = min(WIDENING, self.basis.shape[0] - self.basis.shape[1], len(rows))
        if not room:
            return self
        outside = rows - rows @ self.basis @ self.basis.T
        origin = np.zeros(rows.shape[1], np.float32)
        values, found = top_eigenpairs(outside, room, rng, centre=origin, steps=2)
        added = found[:, values > max(self.rest, 1e-4 * values[0])]
        variances = np.append(self.variances, np.full(added.shape[1], self.rest, np.float32))
        return type(self)(np.hstack([self.basis, added]), variances, self.rest)

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """The whitened squared lengths of whole tiles."""
        along, outside = self.split(rows, squared_lengths(rows))
        lengths: np.ndarray = squared_lengths(along) + outside
        return lengths

    def impute(self, rows: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Whole tiles with each missing value set to its mean given the row's other values.

        A few conjugate gradient steps shorten each row's whitened length over its missing values.
        """
        rows = np.where(missing, np.float32(0), rows)
        step = residual = -self.precision_times(rows) * missing
        size = squared_lengths(residual)
        for _ in range(IMPUTE_STEPS):
            bent = self.precision_times(step) * missing
            length = (size / (np.einsum("ij,ij->i", step, bent) + 1e-20))[:, None]
            rows += length * step
            residual = residual - length * bent
            size, before = squared_lengths(residual), size
            step = residual + (size / (before + 1e-20))[:, None] * step
        return rows

    def _power(self, rows: np.ndarray, power: float) -> np.ndarray:
        rest = self.rest**power
        result: np.ndarray = (rows @ self.basis * (self.variances**power - rest)) @ self.basis.T
        result += rest * rows
        return result
