"""Opens the models of release 0.1.0, in saved state and in baselines.

A model of format 1 is arrays named by their place in that release's objects, and one array of all
its plain numbers, in order. Only its window is of use now: the rows that it held to be normal.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quesift.detector.fleet import Fleet
from quesift.features.layout import Layout
from quesift.state.snapshot import Part

Arrays = Mapping[str, NDArray[Any]]

# Places among the numbers. A warming model has [1, count, ...].
_WARMING, _WARMUP_COUNT, _OFFSET_AT, _GAIN_AT, _REFITS = 0, 1, 3, 4, -1
# These come after the numbers of an episode, if one was going on.
_WINDOW_COUNT, _WINDOW_HEAD, _PLACE, _EPISODE_NUMBERS = 24, 25, 37, 3
_TREND_HORIZON = 4000
_LEVEL = "tracker.judge.level."


def layout_fields(saved: Mapping[str, Any]) -> dict[str, Any]:
    """The time of day was a feature then."""
    return {key: value for key, value in saved.items() if key != "clock"}


def add_model(fleet: Fleet, arrays: Arrays) -> int:
    """Returns its slot. Raises ValueError or LookupError if the arrays are no such model."""
    numbers = arrays["numbers"]
    if numbers[_WARMING]:
        rows = arrays["warmup.kept"][: int(numbers[_WARMUP_COUNT])]
    else:
        rows = _normal_rows(arrays)
        # A creep goes on, so the new model must have seen it.
        slopes = arrays[_LEVEL + "offset.line"][1] * arrays[_LEVEL + "unit"]
        rows += np.arange(-len(rows), 0)[:, None] * slopes
    # The two columns of the time of day came last.
    if rows.shape[1] not in (fleet.width, fleet.width + 2):
        raise ValueError("the model has other columns")
    rows = np.array(rows[:, : fleet.width], np.float64)
    return fleet.add_trained(rows, int(numbers[_REFITS]))


def _normal_rows(arrays: Arrays) -> NDArray[np.float64]:
    """The window, oldest first, in the input's units at the level that the stream has now."""
    numbers = arrays["numbers"]
    shift = _EPISODE_NUMBERS * ("tracker.judge.episode.focus.factor" in arrays)
    count, head, place = (int(numbers[i + shift]) for i in (_WINDOW_COUNT, _WINDOW_HEAD, _PLACE))
    order = (head + np.arange(count)) % count
    tame = order[~arrays["tracker.window.wild"][order]]
    levelled = arrays["tracker.window.rows"][tame if len(tame) else order]

    def trend(name: str, at: int) -> Any:
        start, slope = arrays[f"{_LEVEL}{name}.line"]
        return start + slope * min(place - numbers[at], _TREND_HORIZON)

    moved = levelled * np.exp(trend("gain", _GAIN_AT)) + trend("offset", _OFFSET_AT)
    return np.asarray(moved * arrays[_LEVEL + "unit"] + arrays[_LEVEL + "origin"])


def model_arrays(part: Part) -> Arrays:
    """Of a model in saved state. A baseline's have no prefix."""
    return {name.removeprefix("detector."): array for name, array in part.arrays.items()}


def history(part: Part, layout: Layout) -> NDArray[np.float64]:
    """Counters and lags were remembered as they are now, but not which features had been sent."""
    history, saved = layout.new_history(), part.arrays["history"]
    history[: len(history) - len(layout.names)] = saved
    return history
