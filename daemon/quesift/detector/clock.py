"""Model time: the records' own, made proof against wrong stamps and long silences."""

from dataclasses import dataclass, field

import numpy as np

from quesift.detector.tiles import TILE

LONGEST_STEP = 60.0
# Times this far behind the latest mean that the latest was wrong.
SETBACK = 3600.0


@dataclass(slots=True)
class Clock:
    """Moves by the forward steps between the median times of tiles, each step capped."""

    seconds: float = 0.0
    latest: float = np.nan
    """The highest median so far, or NaN while records carry no times."""
    unread: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def running(self) -> bool:
        return not np.isnan(self.latest)

    def note(self, times: np.ndarray | None) -> None:
        """Times are in milliseconds."""
        if times is not None:
            self.unread = np.concatenate([self.unread, times / 1000])

    def settle(self) -> float:
        """Read the whole tiles noted so far, and return the seconds that passed."""
        count = len(self.unread) // TILE * TILE
        tiles, self.unread = self.unread[:count].reshape(-1, TILE), self.unread[count:].copy()
        before = self.seconds
        for index, middle in enumerate(np.sort(tiles, axis=1)[:, TILE // 2].tolist()):
            step = middle - self.latest
            if step > LONGEST_STEP:
                # A slow stream's steps are long; a silence is one long gap among short ones.
                usual_gap = float(np.sort(np.diff(np.sort(tiles[index])))[-4])
                step = min(step, max(LONGEST_STEP, 2 * TILE * usual_gap))
            if step > 0:
                self.seconds += step
            if not -SETBACK < step <= 0:
                self.latest = middle
        return self.seconds - before
