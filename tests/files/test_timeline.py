import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from quesift.errors import QuesiftError
from quesift.features.decoder import Decoder
from quesift.files import Reading, RecordFile, csv_table, json_lines, parquet
from quesift.files.timeline import Timeline
from quesift.records.batch import Batch
from quesift.settings.input import InputSettings
from tests.support.backtest import save, score_fixture  # noqa: F401
from tests.support.files import columns, pieces, rejections
from tests.support.metrics import SHAPES, readings

START = datetime(2024, 1, 30, 22, tzinfo=UTC)
MOMENTS = [START + timedelta(minutes=7 * index) for index in range(60)]
MILLISECONDS = [int(moment.timestamp() * 1000) for moment in MOMENTS]
SHUFFLED = np.random.default_rng(0).permutation(60).tolist()
FORMATS = pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])


def rows_with(forms, order=range(60)):
    """Each form is a strftime pattern, or a function of the time."""
    return [
        {"x": index + 0.5}
        | {
            k: f(MOMENTS[index]) if callable(f) else f"{MOMENTS[index]:{f}}"
            for k, f in forms.items()
        }
        for index in order
    ]


def times(path, **settings):
    """As the decoder gets them."""
    reading = Reading(InputSettings(**settings))
    timeline = Timeline(RecordFile(path, reading), reading, path.name)
    decoder = Decoder(timeline.input, 10)
    found = [decoder.decode(piece).times for piece in timeline]
    return None if found[0] is None else np.concatenate(found).tolist()


def digits(form):
    return lambda moment: int(f"{moment:{form}}")


@FORMATS
@pytest.mark.parametrize(
    "forms",
    [
        {"Time": "%Y-%m-%d %H:%M:%S"},
        {"@timestamp": "%Y-%m-%dT%H:%M:%SZ"},
        {"ts": datetime.timestamp},
        {"eventTimeMs": lambda moment: int(moment.timestamp() * 1000)},
        {"Zeitpunkt": "%d.%m.%Y %H:%M"},
        {"timestamp": digits("%Y%m%d%H%M%S")},
        {"Date": "%Y-%m-%d", "Time": "%H:%M:%S"},
        {"Time": "%I:%M %p", "Date": "%m/%d/%Y"},
        {"Datum": "%d.%m.%Y", "Uhrzeit": "%H.%M.%S"},
        {"date": "%Y%m%d", "time": "%H%M%S"},
        {"date": digits("%Y%m%d"), "time": digits("%H%M%S")},
        {"day": "%Y-%m-%d", "timestamp": "%Y-%m-%d %H:%M"},
        {"born": lambda moment: f"19{70 + moment.minute % 29}-01-01", "seen": "%Y-%m-%d %H:%M"},
        {"Year": "%Y", "Month": "%m", "Day": "%d", "Hour": "%H", "Minute": "%M"},
    ],
    ids=" ".join,
)
def test_an_evident_time_is_used_without_being_told(tmp_path, suffix, forms):
    assert times(save(tmp_path / f"a{suffix}", rows_with(forms))) == MILLISECONDS


@FORMATS
@pytest.mark.parametrize(
    "forms",
    [
        {"rss": lambda moment: str(int(moment.timestamp()) + moment.minute**2 % 97)},
        {"cpu_time": datetime.timestamp},
        {"time": lambda moment: (moment - START).seconds},
        {"time": "%H:%M:%S"},
        {"date": "%Y-%m-%d"},
        {"released": lambda moment: "2020-01-01 10:00"},
        {"due": lambda moment: f"2020-01-01 10:{moment.minute**2 % 59:02}"},
        {"version": lambda moment: f"1.2.{moment.day}"},
    ],
    ids=" ".join,
)
def test_what_only_resembles_the_time_is_not(tmp_path, suffix, forms):
    assert times(save(tmp_path / f"a{suffix}", rows_with(forms))) is None


def test_a_time_is_evident_though_no_entity_has_yet_come_twice(tmp_path):
    path = save(tmp_path / "a.csv", rows_with({"seen": "%F %T", "host": "h%d%H%M"}))
    assert times(path, entity="host") == MILLISECONDS


def test_an_excluded_column_is_no_clock_and_a_named_one_wins(tmp_path):
    later = {"time": "%Y-%m-%d %H:%M", "sent": lambda moment: moment.timestamp() + 1}
    path = save(tmp_path / "a.csv", rows_with(later))
    assert times(path, timestamp="sent") == [time + 1000 for time in MILLISECONDS]
    assert times(path, exclude=["time", "sent"]) is None


@pytest.mark.parametrize(
    ("form", "cure"), [("01/02/2024 %H:%M", "--date-order"), ("45321.%M", "count of days")]
)
def test_times_that_could_mean_two_things_are_left_unread(tmp_path, caplog, form, cure):
    assert times(save(tmp_path / "a.csv", rows_with({"time": form}))) is None
    assert cure in caplog.text


@pytest.mark.parametrize("told", ["Date", "Time"])
@pytest.mark.parametrize("form", ["%H:%M:%S", "%H%M%S"])
def test_naming_either_half_of_the_time_joins_both(tmp_path, told, form):
    path = save(tmp_path / "a.csv", rows_with({"Date": "%Y-%m-%d", "Time": form}))
    assert times(path, timestamp=told) == MILLISECONDS


@FORMATS
@pytest.mark.parametrize("form", ["%H:%M:%S", "%H%M%S"])
def test_a_time_of_day_alone_is_never_in_1970(tmp_path, suffix, form):
    with pytest.raises(QuesiftError, match="times of day"):
        times(save(tmp_path / f"a{suffix}", rows_with({"Time": form})), timestamp="Time")


@FORMATS
@pytest.mark.parametrize("order", [range(59, -1, -1), SHUFFLED], ids=["newest first", "shuffled"])
@pytest.mark.parametrize("forms", [{"ts": datetime.timestamp}, {"date": "%F", "time": "%T"}])
def test_a_file_out_of_order_is_sorted(tmp_path, monkeypatch, caplog, suffix, order, forms):
    for reader in (csv_table, json_lines, parquet):
        monkeypatch.setattr(reader, "PIECE_BYTES", 1400)
    assert times(save(tmp_path / f"a{suffix}", rows_with(forms, order))) == MILLISECONDS
    assert "is sorted" in caplog.text


def test_sorting_keeps_each_row_whole_and_a_bad_row_bad(tmp_path):
    lines = [f"{MILLISECONDS[index]},{index}" for index in range(59, -1, -1)]
    tables = pieces(tmp_path / "a.csv", "\n".join(["ts,x", *lines[:9], "7", *lines[9:]]))
    assert columns(tables)["x"] == [None, *range(60)]
    assert rejections(tables) == {0: "line 11 has 1 cell, but the table has 2"}


@pytest.mark.parametrize(
    "order",
    [[index ^ 1 for index in range(60)], [*range(0, 60, 2), *range(1, 60, 2)]],
    ids=["late records", "one series after another"],
)
def test_the_order_that_a_topic_could_have_is_kept(tmp_path, order):
    path = save(tmp_path / "a.jsonl", rows_with({"ts": datetime.timestamp}, order))
    assert times(path) == [MILLISECONDS[index] for index in order]


@pytest.mark.parametrize(
    "shape",
    [
        lambda time: {"name": "cpu", "fields": {"ts": time, "x": 1}, "timestamp": time},
        lambda time: {"name": "up", "labels": {"job": "a"}, "value": "1", "timestamp": time},
        lambda time: {"metrics": [{"name": "cpu", "fields": {"x": 1}, "timestamp": time}]},
    ],
)
def test_metric_formats_keep_their_own_times_and_are_sorted_by_them(tmp_path, shape):
    path = save(tmp_path / "a.jsonl", [shape(time) for time in MILLISECONDS[::-1]])
    reading = Reading(InputSettings())
    timeline = Timeline(RecordFile(path, reading), reading, "a")
    (batch,) = timeline
    assert (timeline.input.timestamp, batch.timestamps) == (None, None)
    assert batch.values == path.read_bytes().splitlines()[::-1]


@pytest.mark.parametrize("shape", ["line protocol", "Prometheus samples"])
def test_metrics_exported_one_series_after_another_are_joined(score, tmp_path, shape):
    (entity, write), given, found = SHAPES[shape], list(readings(330)), []
    for order in (given, sorted(given, key=lambda r: (r.name, str(r.tags), r.host))):
        (path := tmp_path / "metrics").write_bytes(b"\n".join(write(order)))
        ran = score(path, f"--set=input.entity={entity}", "--set=input.bucket=1m")
        found.append({(r["entity"], r["timestamp"]): r["score"] for r in ran.results})
    assert found[0] == found[1]
    assert any(found[0].values())


@pytest.mark.parametrize("size", [50, 200])
def test_a_pipe_that_runs_newest_first_is_refused(size):
    lines = [json.dumps({"ts": 1_700_000_000 - i, "x": 1}).encode() for i in range(200)]
    whole = Batch("t", 0, range(200), None, [None] * 200, lines)
    arriving = (whole[start : start + size] for start in range(0, 200, size))
    with pytest.raises(QuesiftError, match="newest first"):
        list(Timeline(arriving, Reading(InputSettings()), "the pipe", live=True))
