"""A model as plain named arrays, and back.

Fields and lines are matched by name, so a release may add or reorder them. Names that start with
"fit." are a cache: without them the model is refitted from its window.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from quesift.detector.model import VIEWS, F, Model, S, Statistic, V

_FITS = ("scaling", "basis", "axes", "centres", "regimes", "means")
_NAMED_LINES = {"features": (F, 0), "profiles": (S, 1), "tails": (Statistic, 0)}
_LINES = " ".join(
    f"{t}.{line.name.lower()}" for t, (kind, _) in _NAMED_LINES.items() for line in kind
)
_PARTIAL = ("window", "outlying", "admitted", "recent", "history")
_NOT_A_MODEL = "the arrays are not a whole model"


def fitted(model: Model) -> list[np.ndarray]:
    """The arrays that a refit writes."""
    return [model.run, model.tails, *(getattr(model, name) for name in _FITS)]


def to_arrays(model: Model) -> dict[str, np.ndarray]:
    """Views of the live model. What it has never filled is left out."""
    run = model.run[0]
    arrays = {f"fit.{n}" if n in _FITS else n: array for n, array in model._asdict().items()}
    arrays["window"], arrays["outlying"] = (
        model.window[: run["filled"]],
        model.outlying[: run["filled"]],
    )
    arrays["recent"] = model.recent[: run["records"]]
    if (model.seasons["bin"] == -1).all():
        arrays["history"] = model.history[:0]
    return arrays | {"lines": np.frombuffer(_LINES.encode(), np.uint8)}


def width_of(arrays: Mapping[str, np.ndarray]) -> int:
    if "features" not in arrays:
        raise ValueError(_NOT_A_MODEL)
    return int(arrays["features"].shape[-1])


def fill(model: Model, arrays: Mapping[str, np.ndarray]) -> None:
    """Copy into a blank model, with any size of window. Its `axes` stay 0 if it needs a refit."""
    try:
        saved_lines = arrays["lines"].tobytes().decode()
        for name, array in model._asdict().items():
            if name in _FITS:
                continue
            saved = arrays[name]
            if array.dtype.names:
                _copy_fields(saved, array)
            elif name in _NAMED_LINES and saved_lines != _LINES:
                _copy_lines(saved, array, name, saved_lines.split())
            else:
                # The window is in no order, so a smaller one may take any of its rows.
                _whole(saved[: len(array)], array[: len(saved)] if name in _PARTIAL else array)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(_NOT_A_MODEL) from error
    run = model.run[0]
    if not len(arrays["window"]) == len(arrays["outlying"]) == run["filled"]:
        raise ValueError(_NOT_A_MODEL)
    run["filled"] = min(run["filled"], len(model.window))
    fits = [(arrays.get(f"fit.{name}"), getattr(model, name)) for name in _FITS]
    if all(s is not None and (s.shape, s.dtype) == (a.shape, a.dtype) for s, a in fits):
        for fit, array in fits:
            array[:] = fit
    else:
        run["regimes"] = run["turned"] = 0
    if not 0 <= run["regimes"] <= len(model.regimes):
        raise ValueError(_NOT_A_MODEL)


def _whole(saved: np.ndarray, array: np.ndarray) -> None:
    if saved.shape != array.shape:
        raise ValueError("an array has another shape")
    array[:] = saved


def _copy_fields(saved: np.ndarray, array: np.ndarray) -> None:
    if saved.dtype == array.dtype:
        return _whole(saved, array)
    for field in set(saved.dtype.names or ()) & set(array.dtype.names or ()):
        _whole(saved[field], array[field])
    return None


def _copy_lines(saved: np.ndarray, array: np.ndarray, table: str, names: list[str]) -> None:
    kind, axis = _NAMED_LINES[table]
    lines = [name.partition(".")[2].upper() for name in names if name.startswith(f"{table}.")]
    for line, values in zip(lines, saved.swapaxes(0, axis), strict=True):
        if line in kind.__members__:
            _whole(values, array.swapaxes(0, axis)[kind[line]])


def carry_over(model: Model, new: Model, columns: Sequence[int]) -> None:
    """Feature i of a blank model goes on from `columns[i]`, unless that is -1. It needs a refit."""
    old = model.features.shape[1]
    kept = [i for i, column in enumerate(columns) if column >= 0]
    sources = [columns[i] for i in kept]
    new.window[: model.run["filled"][0]] = new.recent[:] = np.nan
    for name in ("features", "last", "recent", "profiles", "history"):
        getattr(new, name)[..., kept] = getattr(model, name)[..., sources]
    views = new.window.reshape(-1, VIEWS, len(columns))
    views[..., kept] = model.window.reshape(-1, VIEWS, old)[..., sources]
    # A feature without a unit is taken for new, and its level is moved to the latest rows.
    new.scaling[V.UNIT, kept] = model.scaling[V.UNIT, sources]
    for name in ("run", "seasons", "outlying", "admitted", "tails"):
        getattr(new, name)[:] = getattr(model, name)
    new.run["regimes"] = new.run["turned"] = 0
