"""What a record says about itself: whether to score it, whose it is, and when it was made."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quesift.errors import SettingsError
from quesift.features.decoded import Fate
from quesift.records.batch import Batch, Table
from quesift.records.columns import Columns, each, listed
from quesift.records.rejection import Reason, Rejection, quoted
from quesift.records.times import NO_TIME, YEAR_9999, read_times, zone
from quesift.records.values import MAX_NAME_LENGTH, NO_NAMES, name, number
from quesift.settings.input import KEY, InputSettings


@dataclass(slots=True)
class Labels:
    """For each of n records. A record that is still READY has passed every check so far."""

    fates: NDArray[np.uint8]
    rejections: dict[int, Rejection]
    entities: list[str | None] | None = None
    times: NDArray[np.int64] | None = None

    @property
    def ready(self) -> NDArray[np.intp]:
        """The indexes of the records that are READY."""
        return np.logical_not(self.fates).nonzero()[0]

    def reject(self, index: int, rejection: Rejection) -> None:
        """A record's first fault is its reason, and a skipped record has none."""
        if self.fates[index] == Fate.READY:
            self.fates[index] = Fate.REJECTED
            self.rejections[index] = rejection


def paths_of_labels(settings: InputSettings) -> set[str]:
    paths = {*settings.filter, *settings.copy_fields, *settings.entity_paths, settings.timestamp}
    return {path for path in paths if path not in (None, KEY) and path}


def check_source(batch: Batch | Table, settings: InputSettings) -> None:
    """Refuses settings that no record of this source could meet."""
    if KEY in settings.entity_paths and isinstance(batch, Table):
        raise SettingsError(f"this file has no keys: set input.entity to a column, not {KEY}")


def read_labels(batch: Batch | Table, columns: Columns, settings: InputSettings) -> Labels:
    labels = Labels(np.zeros(len(batch), np.uint8), dict(columns.rejections))
    for path, choices in settings.filter.items():
        passed = np.array(each(partial(is_among, choices), columns.cells(path)), bool)
        labels.fates[~passed] = Fate.SKIPPED
    if columns.skipped or columns.rejections:
        labels.fates[columns.skipped] = Fate.SKIPPED
        labels.fates[list(columns.rejections)] = Fate.REJECTED

    if settings.entity:
        parts = [
            _of_keys(batch.keys)
            if path == KEY and isinstance(batch, Batch)
            else each(_entity, columns.cells(path))
            for path in settings.entity_paths
        ]
        labels.entities = parts[0]
        if len(parts) > 1:
            labels.entities = each(entity_of, list(zip(*parts, strict=True)))
        if not all(labels.entities):
            rejection = bad_entity(settings)
            for i in [i for i, entity in enumerate(labels.entities) if entity is None]:
                labels.reject(i, rejection)

    if settings.timestamp:
        cells = columns.cells(settings.timestamp, np.nan)
        labels.times = read_times(cells, settings.timestamp_unit, zone(settings.timezone))
        problem = "is missing, or is no epoch number or ISO 8601 time from 1970 on"
        message = f"input.timestamp: {quoted(settings.timestamp)} {problem}"
        for i in np.flatnonzero(labels.times == NO_TIME).tolist():
            labels.reject(i, Rejection(Reason.BAD_TIMESTAMP, message))
    elif isinstance(batch, Batch) and batch.timestamps is not None:
        # Kafka gives -1 for a record with no timestamp, and a producer may give any number.
        labels.times = stamps = np.array(batch.timestamps, np.int64)
        stamps[stamps.view(np.uint64) >= YEAR_9999] = NO_TIME
    return labels


def read_copies(columns: Columns, settings: InputSettings) -> dict[str, list[Any]]:
    return {path: listed(columns.cells(path)) for path in settings.copy_fields}


def is_among(choices: list[Any], value: object) -> bool:
    label = name(value)
    for choice in choices:
        if label == name(choice) and not isinstance(value, list | dict):
            return True
        # A file may spell 1 as "1.0", and true as "True". Large ids must match to the digit.
        if isinstance(choice, int | float) and abs(choice) < 2**53 and number(value) == choice:
            return True
        # YAML leaves 1.50 as text, in case it is a version.
        if type(choice) is str and type(value) is float and number(choice) == value:
            return True
    return False


def entity_of(values: Sequence[object]) -> str | None:
    """The name for the values at `input.entity`: they are joined by commas."""
    parts = list(map(_entity, values))
    if len(parts) < 2 or None in parts:
        return parts[0] if len(parts) == 1 else None
    return _entity(",".join(str(p).replace("\\", "\\\\").replace(",", "\\,") for p in parts))


def bad_entity(settings: InputSettings) -> Rejection:
    what = " or ".join("the key" if p == KEY else quoted(p) for p in settings.entity_paths)
    problem = f"is missing, is no plain value, or is over {MAX_NAME_LENGTH} characters"
    return Rejection(Reason.BAD_ENTITY, f"input.entity: {what} {problem}")


def _of_keys(keys: Sequence[Any]) -> list[str | None]:
    """In a live batch each key is another, so they are decoded together if all are plain."""
    with suppress(TypeError, UnicodeDecodeError):
        texts: list[Any] = list(map(bytes.decode, keys))
        if NO_NAMES.isdisjoint(texts) and max(map(len, texts), default=0) <= MAX_NAME_LENGTH:
            return texts
    return each(_entity, list(keys))


def _entity(value: object) -> str | None:
    label = name(value.decode(errors="backslashreplace") if type(value) is bytes else value)
    return label if label and len(label) <= MAX_NAME_LENGTH else None
