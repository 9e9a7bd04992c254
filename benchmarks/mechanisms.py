"""How to switch off each of the detector's mechanisms. A switch lasts as long as its process."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from quesift.detector import calibration, evidence, fleet, learning, regimes, scoring
from quesift.detector.forecast import counters, level, periods
from quesift.detector.model import DAY, VIEWS, WEEK, Model, V
from quesift.detector.reference import context, distance, fit, scaling
from quesift.robust import sift

Switch = Callable[[], None]


class Variant(NamedTuple):
    switches: list[Switch]
    recompiles: bool = False
    """Whether it changes a constant that compiled code has taken in."""


def _set(module: ModuleType, name: str, value: object) -> Switch:
    getattr(module, name)  # A name that has gone must fail, and not pass for a useless mechanism.
    return partial(setattr, module, name, value)


def _constant(module: ModuleType, name: str, value: object) -> Variant:
    return Variant([_set(module, name, value)], recompiles=True)


def _after(module: ModuleType, name: str, change: Callable[[Model], None]) -> Switch:
    """Change the model that a function returns, or else the one that it was given."""

    def switch() -> None:
        original = getattr(module, name)

        def changed(*arguments: Any) -> Any:
            result = original(*arguments)
            change(arguments[0] if result is None else result)
            return result

        setattr(module, name, changed)

    return switch


def _no_season(season: int) -> Switch:
    def change(model: Model) -> None:
        model.seasons["step"][season] = 0

    return _after(fleet, "new_model", change)


def _no_view(view: int) -> Switch:
    def change(model: Model) -> None:
        model.scaling[V.UNIT].reshape(VIEWS, -1)[view] = 0

    return _after(fit, "fit_scaling", change)


def _never_found(model: Model, *_: object) -> None:
    model.run["searched"] = 0


def _no_memory(model: Model) -> None:
    model.run["memory"] = 0


def _no_neighbours(model: Model) -> None:
    model.centres[:] = 0


def _not_turned(model: Model) -> None:
    model.run["turned"] = False


def _no_shift(model: Model) -> None:
    model.run["usual_length"] = 1e9


def variants() -> dict[str, Variant]:
    no_period = _set(periods, "search", _never_found)
    no_que = _after(fleet, "review", _not_turned)
    no_list = _set(regimes, "_list_regimes", lambda *_: None)
    return {
        "nothing": Variant([]),
        "daily season": Variant([_no_season(DAY)]),
        "weekly season": Variant([_no_season(WEEK)]),
        "other periods": Variant([no_period]),
        "all seasons": Variant([_no_season(DAY), _no_season(WEEK), no_period]),
        "stretch": _constant(level, "DOUBT", 0.0),
        "counters": _constant(counters, "RISES_NEEDED", 10**9),
        "step view": Variant([_no_view(1)]),
        "value view": Variant([_no_view(2)]),
        "memory": Variant([_after(scaling, "fit_memory", _no_memory)]),
        "neighbours": Variant([_after(fit, "_fit_neighbours", _no_neighbours)]),
        "small modes": _constant(distance, "MODE_MARGIN", 1e9),
        "largest feature, in the distance": _constant(distance, "BY_PEAK", 0.0),
        "largest feature, in the size": _constant(context, "PEAK_WEIGHT", 0.0),
        "shift": Variant([_after(fit, "_fit_shift", _no_shift)]),
        "stillness": _constant(context, "RESTLESS", 2.0),
        "censored outliers": _constant(calibration, "CENSORED", 0.0),
        "lift": _constant(scoring, "SUSPICION", 1e9),
        "breadth": _constant(evidence, "BY_BREADTH", 0.0),
        "records": _constant(context, "BY_NOVELTY", 0.0),
        "creep": _constant(scaling, "CREEP", 2.0),
        "growing spread": _constant(learning, "SWELL", 0.0),
        "QUE": Variant([no_que]),
        "SIFT's list": Variant([no_list]),
        "SIFT's filter": Variant([_set(regimes, "sift", partial(sift, filtering=False))]),
        "QUE and SIFT": Variant([no_que, no_list]),
    }
