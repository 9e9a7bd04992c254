"""QUE as the detector uses it: a squared length that leans the way odd rows push together."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.tiles import product
from quesift.detector.whitening import Whitening
from quesift.robust import fit_que
from quesift.robust.covariance import squared_lengths


@dataclass(frozen=True, slots=True)
class Focus:
    """QUE's U for whitened points, with the whitening folded into its factor."""

    identity_weight: float
    factor: np.ndarray
    basis: np.ndarray
    """The next fit's warm start."""

    @classmethod
    def fit(
        cls,
        whitened: np.ndarray,
        whitening: Whitening,
        reach: float,
        sharpness: float | None,
        rng: np.random.Generator,
        last: Self | None,
    ) -> Self:
        """Rows are shortened to the squared length `reach`, so that no wild one can own U."""
        origin = np.zeros(whitened.shape[1], np.float32)
        que = fit_que(
            shortened(whitened, reach),
            rng,
            centre=origin,
            sharpness=sharpness,
            warm=last.basis if last else None,
        )
        factor = np.ascontiguousarray(whitening.whiten(que.factor.T).T, np.float32)
        return cls(float(que.identity_weight), factor, que.basis)

    def scores(self, points: np.ndarray, whitened_lengths: np.ndarray) -> np.ndarray:
        """The QUE score of whole tiles of points."""
        along = squared_lengths(product(points, self.factor))
        scores: np.ndarray = along + self.identity_weight * whitened_lengths
        return scores


def shortened(rows: np.ndarray, reach: float) -> np.ndarray:
    """The rows, with none of a squared length above `reach`."""
    shrink = np.sqrt(reach / np.maximum(squared_lengths(rows), reach))
    short: np.ndarray = rows * shrink[:, None]
    return short
