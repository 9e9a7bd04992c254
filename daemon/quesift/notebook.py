"""`quesift.score`: a pandas DataFrame through the same replay as the command of that name."""

import json
import logging
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta, tzinfo
from os import PathLike
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from quesift.cli.score.replay import Plan, Replay
from quesift.errors import QuesiftError, SettingsError
from quesift.features.roles import is_clock
from quesift.files.parquet import arrow_tables
from quesift.files.reading import Reading, Unreadable
from quesift.files.timeline import Timeline
from quesift.records.batch import Table
from quesift.records.times import NO_TIME, zone
from quesift.results.incident import Incident
from quesift.results.outcomes import Outcome, Outcomes
from quesift.settings import Settings
from quesift.settings.load import load_settings

log = logging.getLogger(__name__)

_CELLS_AT_ONCE = 1 << 19
_SOURCE = "the DataFrame"
_ROW = "(row)"
_STATUSES = pd.Index([kind.label for kind in Outcome])
_ORIGIN = pd.Timestamp("2001-01-01", tz="UTC")
"""What elapsed times count from."""
_RANGES = ("value", "expected", "low", "high")


@dataclass(frozen=True, slots=True, repr=False)
class Backtest:
    """All but `incidents` have the input's index, or with `input.bucket` a row for each bucket."""

    scores: pd.DataFrame
    """`status`, `score`, `anomaly`, the first feature to `blame`, and a rejection's `reason`."""
    value: pd.DataFrame
    """A column for each numeric feature, as it was scored: a counter's is its rate."""
    expected: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame
    incidents: pd.DataFrame
    """A row for each, with the fields of its closing event."""
    summary: str

    def __repr__(self) -> str:
        return self.summary


def score(
    data: "pd.DataFrame | pd.Series[Any]",
    *,
    entity: str | Sequence[str] | None = None,
    timestamp: str | None = None,
    settings: Mapping[str, Any] | None = None,
    config: str | PathLike[str] | None = None,
) -> Backtest:
    """Scores each row from the rows that are earlier in time. Raises QuesiftError.

    `entity` and `timestamp` name columns or levels of the index. With no `timestamp`, the times
    are the index's, or are found as in a file. `config` is a settings file, and
    `settings`, such as `{"input.counters": ["bytes"]}`, override it.
    """
    if not isinstance(data, pd.DataFrame | pd.Series):
        raise TypeError(f"score takes a pandas DataFrame or Series, not {type(data).__name__}")
    named = {"input.entity": entity, "input.timestamp": timestamp}
    given = {**(settings or {}), **{key: name for key, name in named.items() if name is not None}}
    chosen = _settings(config, given)
    frame, when = _with_labels(data, chosen)
    elapsed = when is not None and when in frame and frame[when].dtype.kind == "m"
    if elapsed:
        frame[when] += _ORIGIN
    dated = [cells for _, cells in frame.items() if cells.dtype.kind == "M"]
    local = dated[-1].dt.tz if dated else None
    if when:
        given["input.timestamp"] = when
    zone_given = "timezone" in chosen.input.model_fields_set
    if local and not zone_given and str(local) in available_timezones():
        given["input.timezone"] = str(local)
    bucketed = chosen.input.bucket is not None
    if not bucketed:
        # The rows may be sorted on the way, so each carries its position.
        frame[_ROW] = np.arange(len(frame))
        given["input.copy_fields"] = [_ROW]
    plan = Plan(_settings(config, given), exclude=[] if bucketed else [_ROW])
    replay = Replay(plan, Timeline(_tables(frame, plan.reading), plan.reading, _SOURCE), _SOURCE)
    replay.scorer.ranges = True
    parts, events = [], []
    # Sums split over threads round differently, and the scores must equal the command's.
    with threadpool_limits(1):
        for outcomes in replay:
            parts.append(_columns(outcomes))
            events += [event for event in outcomes.incidents if event.event == "close"]
    if not replay.summary.scored:
        log.warning("%s", replay.summary.why_nothing_was_scored())

    clock = _Clock(zone(plan.settings.input.timezone), local, elapsed)
    tables = [pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True)]
    times, rows = tables[0].pop("timestamp"), tables[0].pop(_ROW).to_numpy(np.intp)
    if bucketed:
        tables = [table.set_axis(clock.times(times).rename("timestamp")) for table in tables]
    else:
        tables = [table.iloc[rows.argsort()].set_axis(data.index) for table in tables]
    scores, value, expected, low, high = tables
    incidents = _incidents(events, None if bucketed else rows, clock)
    summary = "\n".join(replay.summary.lines())
    return Backtest(scores, value, expected, low, high, incidents, summary)


def _settings(config: str | PathLike[str] | None, given: Mapping[str, Any]) -> Settings:
    # JSON is YAML, so these are read as `--set` would be.
    overrides = [f"{key}={json.dumps(value, default=_plain)}" for key, value in given.items()]
    try:
        return load_settings(None if config is None else Path(config), overrides)
    except SettingsError as error:
        raise SettingsError(str(error).replace(" (in --set)", "")) from None


def _plain(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _with_labels(
    data: "pd.DataFrame | pd.Series[Any]", settings: Settings
) -> tuple[pd.DataFrame, str | None]:
    """The data with the levels of its index that matter as columns, and the name of its times."""
    if isinstance(data, pd.Series):
        data = data.to_frame("value" if data.name is None else data.name)
    frame = data.reset_index(drop=True).set_axis(list(map(_path, data.columns)), axis="columns")
    when = settings.input.timestamp
    for level, label in enumerate(data.index.names):
        cells = pd.Series(data.index.get_level_values(level))
        name = "index" if label is None else _path(label)
        if when is None and _dated(cells):
            when = name = f"{name} (index)" if name in frame else name
        if name not in frame and (is_clock(name) or name in {when, *settings.input.text_paths}):
            frame[name] = cells
    return frame, when


def _path(label: Hashable) -> str:
    return ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _dated(cells: "pd.Series[Any]") -> bool:
    if cells.dtype.kind != "O":
        return cells.dtype.kind in "Mm"
    first = cells.dropna().head(1).astype(str)
    return bool(first.str.match(r"\d{4}-\d\d-\d\d([T ]\d\d:|$)").any())


def _tables(frame: pd.DataFrame, reading: Reading) -> Iterator[Table]:
    table = pa.Table.from_arrays([_arrow(cells) for _, cells in frame.items()], list(frame.columns))
    rows = min(_CELLS_AT_ONCE // max(table.num_columns, 1) + 1, 1 << 14)
    try:
        yield from arrow_tables(table.to_batches(rows), reading)
    except Unreadable as error:
        raise QuesiftError(f"{_SOURCE}: {error}".replace(f", {_ROW!r}", "")) from None


def _arrow(cells: "pd.Series[Any]") -> Any:
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        # A column of mixed types. As text, numbers are still read and a word rejects only its row.
        return pa.array(cells.astype(object).map(str, na_action="ignore"), from_pandas=True)


def _columns(outcomes: Outcomes) -> list[pd.DataFrame]:
    """One batch's part of each table."""
    count, ranges, explained = len(outcomes), outcomes.ranges, outcomes.explanations
    blame, reason = np.full((2, count), None)
    blame[outcomes.anomaly] = np.array([*explained.names, None], object)[explained.feature[:, 0]]
    reason[list(outcomes.rejections)] = [one.message for one in outcomes.rejections.values()]
    scores = pd.DataFrame(
        {
            _ROW: outcomes.copied.get(_ROW, 0),
            "timestamp": NO_TIME if outcomes.timestamps is None else outcomes.timestamps,
            **({} if outcomes.entities is None else {"entity": outcomes.entities}),
            "status": pd.Categorical.from_codes(outcomes.status, _STATUSES),
            "score": outcomes.score,
            "anomaly": outcomes.anomaly,
            "blame": blame,
            "reason": reason,
        }
    )
    tables = [
        pd.DataFrame(getattr(ranges, name), ranges.records, ranges.names)
        if ranges
        else pd.DataFrame()
        for name in _RANGES
    ]
    return [scores, *(table.reindex(scores.index) for table in tables)]


@dataclass(frozen=True, slots=True)
class _Clock:
    """Gives times back as they came, with a zone, without one or elapsed, so that they compare."""

    assumed: tzinfo
    given: tzinfo | None
    elapsed: bool

    def times(self, milliseconds: "pd.Series[Any]") -> pd.DatetimeIndex | pd.TimedeltaIndex:
        stamps = milliseconds.astype("Int64").fillna(NO_TIME).to_numpy(np.int64)
        times = pd.DatetimeIndex(stamps.view("datetime64[ms]"), tz="UTC")
        if self.elapsed:
            return times - _ORIGIN
        if self.given:
            return times.tz_convert(self.given)
        return times.tz_convert(self.assumed).tz_localize(None)


def _incidents(
    events: list[Incident], rows: NDArray[np.intp] | None, clock: _Clock
) -> pd.DataFrame:
    names = [field.name for field in fields(Incident)]
    table = pd.DataFrame(msgspec.to_builtins(events), columns=names)
    table = table.sort_values("opened_offset", kind="stable", ignore_index=True)
    for name in names:
        if name.endswith("_timestamp"):
            table[name] = clock.times(table[name])
        elif name.endswith("_offset") and rows is not None:
            table[name] = table[name].map(pd.Series(rows)).astype("Int64")
    return table.drop(columns=["event", "topic", "partition"])
