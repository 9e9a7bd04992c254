"""An episode: QUE turned towards the recent rows, and calibrated on normal ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quesift.detector.calibration import Calibration, Yardstick
from quesift.detector.focus import Focus, shortened
from quesift.detector.reference import Reference
from quesift.detector.tiles import padded
from quesift.robust.covariance import squared_lengths

# The episode's share of a blended score.
QUE_WEIGHT = 0.6
# Taking the larger of two scores is two chances at a false alarm, which this pays for.
SECOND_CHANCE = 0.5
# Recent rows count up to this many times the squared length that few normal rows pass.
REACH = 1.5
# Rows are split if they vary this many times as much as normal ones, along the way they moved.
SPLIT = 2.0


@dataclass(frozen=True, slots=True)
class Episode:
    focus: Focus
    yardstick: Yardstick
    calibration: Calibration

    @classmethod
    def fit(
        cls,
        recent: np.ndarray,
        normal: np.ndarray,
        reference: Reference,
        rng: np.random.Generator,
        last: Self | None,
    ) -> Self:
        whitening = reference.space.whitening
        focus = Focus.fit(
            whitening.whiten(recent),
            whitening,
            REACH * reference.geometry.reach,
            None,
            rng,
            last.focus if last else None,
        )
        tiles = padded(normal)
        lengths = np.sqrt(focus.scores(tiles, whitening.lengths(tiles)))[None, : len(normal)]
        yardstick = Yardstick.fit(lengths)
        return cls(focus, yardstick, Calibration.fit(yardstick(lengths)))

    def sharpen(self, scores: np.ndarray, que: np.ndarray) -> np.ndarray:
        """Scores that also count how far each row goes the episode's way."""
        focused = self.calibration(self.yardstick(np.sqrt(que)[None]))[0]
        blend = QUE_WEIGHT * focused + (1 - QUE_WEIGHT) * scores
        sharp: np.ndarray = np.maximum(blend, np.maximum(scores, focused) - SECOND_CHANCE)
        return sharp


def is_split(recent: np.ndarray, normal: np.ndarray, reference: Reference) -> bool:
    """Whether some recent points have moved and others not. Under drift all move together."""
    whiten, reach = reference.space.whitening.whiten, REACH * reference.geometry.reach
    centre = reference.echo.centre[: recent.shape[1]]
    recent, normal = (shortened(whiten(points - centre), reach) for points in (recent, normal))
    for count in (64, 128, 224):
        if len(recent) >= count:
            direction = recent[-count:].sum(axis=0)
            along = recent[-count * 3 // 2 :] @ direction
            # A row's own part in the direction would count as movement.
            along[-count:] -= squared_lengths(recent[-count:])
            if along.var() > SPLIT * (normal @ direction).var():
                return True
    return False
