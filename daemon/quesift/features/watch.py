"""Watches for fields that appear, and features that go, after the features are chosen.

Both are decided at a record that follows from the records alone, however they are batched.
"""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from heapq import merge
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from quesift.features.choice import BRANCH, MOST_LEFT_OUT, RARE, RAREST, TEXT, Shape
from quesift.features.decoded import Fate
from quesift.features.labels import Labels
from quesift.features.layout import Layout, carry, continued
from quesift.features.revision import NewField, Revision, revise, unread_paths
from quesift.features.survey import simplify
from quesift.records.columns import Cells, Columns, listed
from quesift.records.record import most_fields
from quesift.records.rejection import Reason
from quesift.settings.input import InputSettings

SIGHTINGS = 20
"""A new field is judged when one entity has sent it this often."""
_ENOUGH_BESIDE_ANOTHER = 12
"""Fields that have come this far are judged along with it, since each change costs a save."""
GONE_AFTER_MS, GONE_AFTER_RECORDS = 86_400_000, 1000
"""A feature is retired when this long has passed without it, and then this many records. That
outlasts an exporter's outage, and one wrong clock is not enough."""

Integers = NDArray[np.int64]


class _Sighting(NamedTuple):
    row: int
    path: str
    value: Any
    scopes: tuple[str, ...]


class _Trial(msgspec.Struct, array_like=True):
    """A new field, as one entity sends it. Another's values would hide a sequence number."""

    witness: str | None
    began: int
    """The witness's record with the first value, counted from the start of the batch."""
    patience: int = SIGHTINGS
    """How often others may send the field before the witness is taken to have gone."""
    unheard: int = 0
    values: list[tuple[Shape, Any]] = []


class _Saved(msgspec.Struct):
    trials: list[tuple[str, _Trial]]
    absence: bytes
    position: int
    latest: int


class Watch:
    def __init__(self, settings: InputSettings, layout: Layout) -> None:
        self._settings, self._layout = settings, layout
        self._trials: OrderedDict[str, _Trial] = OrderedDict()  # The longest unseen first.
        # For each feature: the time at which it was last seen, and the overdue records since.
        self._absence = np.zeros((len(layout.names), 2), np.int64)
        self._position = self._latest = 0
        self.adopt(layout)

    def adopt(self, layout: Layout) -> None:
        kept = continued(self._layout.names, layout.names)
        self._absence = carry(self._absence.T, kept, 0).T.copy()
        self._absence[np.array(kept) < 0, 0] = self._latest
        self._layout = layout
        judged = [path for path, why in layout.left_out.items() if why != RARE]
        read = [*layout.names, *(source.path for source in layout.sources)]
        envelopes = [layout.scopes[0].removeprefix(scope) for scope in layout.scopes]
        self._known = {"", *judged, *(p.removeprefix(each) for p in read for each in envelopes)}
        self._unread = [p for p in unread_paths(layout, self._settings) if p not in judged]
        # Under `reject`, a new feature would shut out all who lack it. And keys that are really
        # data, such as one for each user, must not be remembered without end.
        self._auto = self._settings.features == "auto" and self._settings.missing != "reject"
        self._full = len(judged) >= MOST_LEFT_OUT

    def review(
        self, columns: Columns, labels: Labels, values: NDArray[np.float64]
    ) -> tuple[int, Revision | None]:
        """Take records up to the next change, and say how many. `values` are the READY ones'."""
        ready = labels.ready
        if labels.times is None:
            times = (self._position + np.arange(len(ready))) * 1000
        else:
            times = labels.times[ready]
        missing = np.isnan(values)
        count = columns.n
        if self._auto and missing.any():
            _, overdue = self._absent(missing, times)
            gone = np.flatnonzero((overdue >= GONE_AFTER_RECORDS).any(axis=1))
            count = int(ready[gone[0]]) + 1 if len(gone) else count
        fields: list[NewField] = []
        if self._may_be_new(columns):
            count, fields = self._try(columns, labels, count)
        if taken := int(ready.searchsorted(count)):
            self._note(missing[:taken], times[:taken])
        retired = (self._absence[:, 1] >= GONE_AFTER_RECORDS).nonzero()[0].tolist()
        if not (fields or retired):
            return count, None
        self._absence[retired] = self._latest, 0
        names = {self._layout.names[feature] for feature in retired}
        return count, revise(self._layout, self._settings, fields, names)

    def _may_be_new(self, columns: Columns) -> bool:
        if self._trials or columns.records or self._unread:
            return True
        scope = columns.scopes[0]
        return not self._known.issuperset(
            [path[len(scope) :] for path in columns.named if path.startswith(scope)]
        )

    def _absent(self, missing: NDArray[np.bool_], times: Integers) -> tuple[Integers, Integers]:
        """After each row, when each feature was last seen, and the overdue records since.

        The last row alone, if nothing can be overdue.
        """
        since, overdue = self._absence.T
        # Two records must be dated too early to make a feature look long gone.
        seen = np.maximum(times, np.concatenate([[self._latest], times[:-1]]))
        if not self._position:
            since = np.full_like(since, seen[0])
        if times.max() - min(since.min(), seen.min()) <= GONE_AFTER_MS:
            absent, last = missing.all(axis=0), len(times) - 1 - missing[::-1].argmin(axis=0)
            return np.where(absent, since, seen[last])[None], (overdue * absent)[None]
        latest = np.maximum.accumulate(np.where(missing, -1, np.arange(len(times))[:, None]))
        since = np.where(latest < 0, since, seen[latest])
        late = np.cumsum(times[:, None] - since > GONE_AFTER_MS, axis=0)
        return since, late - np.where(latest < 0, -overdue, np.take_along_axis(late, latest, 0))

    def _note(self, missing: NDArray[np.bool_], times: Integers) -> None:
        if self._auto and missing.any():
            since, overdue = self._absent(missing, times)
            self._absence[:, 0], self._absence[:, 1] = since[-1], overdue[-1]
        else:
            self._absence[:] = max([self._latest, *times[-2:].tolist()][-2:]), 0
        self._position, self._latest = self._position + len(times), int(times[-1])

    def _try(self, columns: Columns, labels: Labels, count: int) -> tuple[int, list[NewField]]:
        """Go on with the trials in the first `count` records, or until one of them ends."""
        entities: Sequence[str | None] = labels.entities or [None] * columns.n
        sent, counted, scopes = Counter[str | None](), 0, None
        for row, path, value, its_scopes in self._sightings(columns, labels):
            if row >= count:
                break
            shape, simple = simplify(value, listed=not self._auto)
            if shape is None or shape == BRANCH:
                continue
            if row > counted:
                sent.update(entities[counted:row])
                counted = row
            trial = self._hear(path, entities[row], sent[entities[row]], (shape, simple))
            if len(trial.values) < SIGHTINGS:
                continue
            if self._is_rare(trial, sent[trial.witness] + 1):
                del self._trials[path]
            else:
                count, scopes = row + 1, its_scopes
        if not self._trials:
            return count, []
        sent.update(entities[counted:count])
        fields = []
        for path, trial in list(self._trials.items()):
            trial.began -= sent[trial.witness]
            if (
                scopes
                and len(trial.values) >= _ENOUGH_BESIDE_ANOTHER
                and not self._is_rare(trial, 0)
            ):
                fields.append(NewField(path, self._trials.pop(path).values, scopes))
        return count, fields

    def _hear(self, path: str, entity: str | None, record: int, value: Any) -> _Trial:
        trial = self._trials.pop(path, None)
        if trial is None or (trial.witness != entity and trial.unheard >= trial.patience):
            trial = _Trial(entity, record, 2 * trial.patience if trial else SIGHTINGS)
        self._trials[path] = trial
        if len(self._trials) > most_fields(self._settings):
            self._trials.popitem(last=False)
        trial.unheard += 1
        if trial.witness == entity:
            trial.values.append(value)
            trial.unheard = 0
        return trial

    def _is_rare(self, trial: _Trial, record: int) -> bool:
        """A rare number may yet become common, so it is tried again. Text is judged once."""
        sparse = len(trial.values) < RAREST * (record - trial.began)
        return self._auto and sparse and trial.values[-1][0] != TEXT

    def _sightings(self, columns: Columns, labels: Labels) -> Iterator[_Sighting]:
        """The values of unknown fields, by record and then by path."""
        among = labels.fates == Fate.READY
        among[[i for i, r in labels.rejections.items() if r.reason == Reason.NO_FEATURES]] = True
        if not self._auto or self._full:
            scopes = self._layout.scopes
            found = [_in_cells(p, columns.cells(p), among, scopes) for p in self._unread]
            return merge(*found, key=itemgetter(0, 1))
        scope, known = columns.scopes[0], self._known
        found = [
            _in_cells(path[len(scope) :], cells, among, columns.scopes)
            for path, cells in columns.named.items()
            if path.startswith(scope) and path[len(scope) :] not in known
        ]
        singly = (
            _Sighting(row, path, fields[path], record.scopes)
            for row, record in sorted(columns.records.items())
            if among[row] and (fields := dict(record.body()))
            for path in sorted(fields.keys() - known)
        )
        return merge(*found, singly, key=itemgetter(0, 1))

    def state(self) -> NDArray[np.uint8]:
        trials = list(self._trials.items())
        saved = _Saved(trials, self._absence.tobytes(), self._position, self._latest)
        return np.frombuffer(msgspec.msgpack.encode(saved), np.uint8)

    def restore(self, state: NDArray[Any]) -> None:
        saved = msgspec.msgpack.decode(state.tobytes(), type=_Saved)
        self._trials = OrderedDict(saved.trials)
        self._absence[:] = np.frombuffer(saved.absence, np.int64).reshape(-1, 2)
        self._position, self._latest = saved.position, saved.latest


def _in_cells(
    path: str, cells: Cells, among: NDArray[np.bool_], scopes: tuple[str, ...]
) -> Iterator[_Sighting]:
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f" and cells.ndim == 1:
        rows = np.flatnonzero(among & np.isfinite(cells)).tolist()
        return (_Sighting(row, path, float(cells[row]), scopes) for row in rows)
    values = enumerate(listed(cells))
    return (_Sighting(row, path, v, scopes) for row, v in values if v is not None and among[row])
