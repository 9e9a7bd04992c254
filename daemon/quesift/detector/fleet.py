"""All the models of one partition, each known by its slot and all advanced in one call."""

import math
from collections.abc import Mapping, Sequence
from time import perf_counter

import numpy as np

from quesift.detector import batch, saving
from quesift.detector.adoption import adopt
from quesift.detector.forecast import periods
from quesift.detector.forecast.clock import local_seconds, utc_milliseconds
from quesift.detector.forecast.level import leaned_on
from quesift.detector.model import FOUND, RUN, Due, F, Model, new_model
from quesift.detector.packing import Packing, address
from quesift.detector.reference.fit import refit
from quesift.detector.regimes import review
from quesift.detector.scratch import Limits, new_scratch
from quesift.detector.verdicts import Counters, Description, Gauges, Ranges, Verdicts
from quesift.settings.detector import DetectorSettings

ACCEPT_ROWS = 8
"""After `accept`, an episode among this many rows is adopted too, and is no evidence."""
_OVERHEAD = 4000
_UNSCORED = np.array([[np.nan], [np.nan], [np.inf]])


class Fleet:
    """Slots count from 0, and the one that was freed last is used first."""

    def __init__(self, width: int, settings: DetectorSettings, zone: str = "UTC") -> None:
        self.width, self.settings, self._zone = width, settings, zone
        self._models: dict[int, Model] = {}
        self._free: list[int] = []
        self._packing = Packing(new_model(width, settings.window))
        self._addresses = np.zeros(0, np.intp)
        """By slot, and 0 in a free one."""
        self._scratch = new_scratch(width)
        self._limits = Limits(
            settings.warmup,
            settings.seed % 2**62,
            float(settings.span),
            -math.log10(settings.false_alarm_rate),
            float(settings.adopt_after),
            float(settings.adopt_alongside_after),
        )

    def add(self, state: Mapping[str, np.ndarray] | None = None, slot: int | None = None) -> int:
        """A new model, or a copy of a saved one. Raises ValueError if `state` is none.

        A `slot` must lie past all that were ever used. Those in between become free.
        """
        model = self._packing.new()
        if state is not None:
            saving.fill(model, state)
        if slot is None:
            slot = self._free.pop() if self._free else len(self._models)
        else:
            self._free += range(len(self._models) + len(self._free), slot)
        if slot >= len(self._addresses):
            self._addresses = np.append(self._addresses, np.zeros(slot + 1, np.intp))
        self._put(slot, model)
        return slot

    def add_trained(self, rows: np.ndarray, refits: int) -> int:
        """A model that takes these rows, oldest first, as normal."""
        slot, limits = self.add(), self._limits
        self._limits = limits._replace(warmup=max(len(rows), limits.warmup))
        self.process(np.full(len(rows), slot), rows)
        self._limits, run = limits, self._models[slot].run
        run["refits"] = np.where(run["refits"], max(refits, 1), 0)
        return slot

    def _put(self, slot: int, model: Model) -> None:
        self._models[slot], self._addresses[slot] = model, address(model)
        if model.run["refits"][0] and not model.axes.any():
            self._maintain(model, Due.REFIT)

    def remove(self, slot: int) -> None:
        del self._models[slot]
        self._addresses[slot] = 0
        self._free.append(slot)

    def process(
        self,
        slots: np.ndarray,
        rows: np.ndarray,
        times: np.ndarray | None = None,
        *,
        frozen: np.ndarray | None = None,
        ranges: bool | np.ndarray = False,
    ) -> Verdicts:
        """Score each of `rows` (n, width) with the model in its slot, and then learn it.

        `times` are in milliseconds. A `frozen` row is scored, but teaches nothing.
        """
        n, shape = len(rows), (len(rows), self.width)
        addresses = self._addresses[slots]
        if rows.shape != shape or not np.count_nonzero(addresses) == len(slots) == n:
            raise ValueError(f"expected {n} slots that have models, and rows of shape {shape}")
        # A live poll brings a few rows at a time, and pays for each call to numpy.
        is_frozen, wanted, episode, explained = np.zeros((4, n), bool)
        score, que, false_per_week = _UNSCORED.repeat(n, axis=1)
        is_frozen[:], wanted[:] = False if frozen is None else frozen, ranges
        sheet = batch.Sheet(
            addresses=addresses,
            rows=np.array(rows, float, order="C", copy=None if rows.flags.writeable else True),
            times=np.full(n, np.nan) if times is None else local_seconds(times, self._zone),
            frozen=is_frozen,
            wanted=wanted,
            score=score,
            que=que,
            false_per_week=false_per_week,
            regime=np.zeros(n, np.int64),
            model=np.zeros(n, np.int64),
            episode=episode,
            explained=explained,
            blame=np.empty(shape, np.float32),
            surprise=np.empty(n, np.float32),
            expected=np.empty((n, 3, self.width)),
            ranges=np.empty((np.count_nonzero(wanted), 5, self.width)),
            filled=np.zeros(2, np.int64),
        )
        done, failures, adoptions, seconds = 0, [], [], []
        while done < n:
            done, due = batch.advance(
                self._packing.pattern, self._scratch, self._limits, sheet, done
            )
            if due:
                model, began = self._models[slots[done - 1]], perf_counter()
                failures += [done - 1] * (not self._maintain(model, due))
                adoptions += [done - 1] * bool(due & Due.ADOPT)
                seconds += [perf_counter() - began] * bool(due & (Due.REFIT | Due.ADOPT))
        blame, expected = sheet.blame[: sheet.filled[0]], sheet.expected[: sheet.filled[0]]
        lines = sheet.ranges.swapaxes(0, 1)
        return Verdicts(
            score=sheet.score,
            anomaly=sheet.score >= self._limits.threshold,
            que=sheet.que,
            regime=sheet.regime,
            model=sheet.model,
            episode=sheet.episode,
            false_per_week=sheet.false_per_week,
            explained=sheet.explained,
            blame=blame,
            surprise=sheet.surprise[: len(blame)],
            expected=expected[:, 0],
            rates=expected[:, 1:],
            ranges=None if ranges is False else Ranges(*lines[:3]),
            counters=None if ranges is False else Counters(*lines[3:]),
            adoptions=tuple(adoptions),
            refit_seconds=tuple(seconds),
            failed_refits=tuple(failures),
        )

    def _maintain(self, model: Model, due: int) -> bool:
        """Do the work that is too large for a compiled stage. Returns whether it succeeded."""
        run = model.run[0]
        run["due"], rng = 0, np.random.default_rng([self.settings.seed, run["records"]])
        fit = None
        try:
            # Values near the end of float32's range overflow on their way to being softened.
            with np.errstate(all="ignore"):
                if due & Due.ADOPT:
                    adopt(model, rng)
                    batch.end_episode(model)
                    run["due"] = 0
                if due & (Due.REFIT | Due.ADOPT):
                    fit = [array.copy() for array in saving.fitted(model)]
                    refit(model, rng)
                if due & Due.REVIEW and run["length"]:
                    review(model, self.settings.min_share, rng)
                if due & Due.SEARCH:
                    periods.search(model, rng)
                elif run["pace"] > 0 and not model.seasons["step"][FOUND]:
                    periods.start_search(model, rng)
        except np.linalg.LinAlgError:
            for array, before in zip(saving.fitted(model), fit or (), strict=False):
                array[:] = before
            run["fresh"] = 0
            return False
        return True

    def state(self, slot: int) -> dict[str, np.ndarray]:
        """Named arrays, which are views of the live model."""
        return saving.to_arrays(self._models[slot])

    def rebase(self, slot: int) -> None:
        """Get ready for another stream: keep what was learned, and forget what was going on."""
        model = self._models[slot]
        batch.end_episode(model)
        model.run["time"], model.run["stamps"], model.features[F.RAW] = np.nan, 0, np.nan
        if model.run["due"][0]:
            self._maintain(model, Due.REFIT)

    def accept(self, slot: int) -> None:
        """What it sends now is normal."""
        model = self._models[slot]
        if model.run["length"][0]:
            self._maintain(model, Due.ADOPT)
        model.run["grace"] = ACCEPT_ROWS

    def reshape(self, columns: Sequence[int]) -> None:
        """Feature i goes on from the old feature `columns[i]`, or is new if that is -1."""
        self.width, self._scratch = len(columns), new_scratch(len(columns))
        self._packing = Packing(new_model(self.width, self.settings.window))
        for slot, model in self._models.items():
            saving.carry_over(model, new := self._packing.new(), columns)
            self._put(slot, new)

    def gauges(self) -> Gauges:
        runs = np.empty(len(self._models), RUN)
        batch.gather_runs(self._packing.pattern, self._addresses[self._addresses != 0], runs)
        fill, regimes = (
            runs["filled"] / self.settings.window,
            runs["regimes"] + (runs["refits"] > 0),
        )
        return Gauges(self._progress(runs), fill, regimes.astype(float), runs["foreign_share"])

    def _progress(self, runs: np.ndarray) -> np.ndarray:
        return np.where(runs["refits"], 1, (runs["records"] / self.settings.warmup).clip(max=0.999))

    def describe(self, slot: int) -> Description:
        model = self._models[slot]
        run, table = model.run[0], np.empty((6, self.width))
        table[0] = np.where(np.isnan(model.features[F.LATEST]), np.nan, model.features[F.RAW])
        batch.ranges(model, table[1:])
        lengths = model.seasons["step"] * model.seasons["period"]
        return Description(
            int(run["records"]),
            float(self._progress(model.run)[0]),
            tuple(sorted(lengths[leaned_on(model).any(axis=1)].tolist())),
            float(run["score"]),
            None if np.isnan(run["time"]) else utc_milliseconds(run["time"], self._zone),
            table[0],
            table[1],
            table[2],
            table[3],
            Counters(*table[4:]),
            self._adopts_in(run),
            int(run["regimes"] + (run["refits"] > 0)),
        )

    def _adopts_in(self, run: np.void) -> float | None:
        if not (run["length"] and run["usual_pace"] > 0):
            return None
        if run["alongside"]:
            due = run["began"] + self._limits.adopt_alongside_after
        else:
            due = run["trial_began"] + self._limits.adopt_after
        return max(float(due - run["clock"]), 0.0) if due < math.inf else None

    @staticmethod
    def model_bytes(width: int, settings: DetectorSettings) -> int:
        one, two = (sum(a.nbytes for a in new_model(d, settings.window)) for d in (1, 2))
        return _OVERHEAD + one + (width - 1) * (two - one)
