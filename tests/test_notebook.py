import json

import numpy as np
import pandas as pd
import pytest

import quesift
from quesift.errors import QuesiftError
from tests.support.backtest import score_fixture
from tests.support.fleet import at, fleet_rows

__all__ = ["score_fixture"]


@pytest.fixture(scope="module")
def frame():
    frame = pd.DataFrame(fleet_rows(800))
    return frame.set_index(pd.to_datetime(frame.pop("time")))


@pytest.fixture(scope="module")
def result(frame):
    return quesift.score(frame, entity="host")


def test_scores_ranges_and_incidents_are_the_commands(frame, result, score, tmp_path):
    frame.to_csv(tmp_path / "a.csv")
    options = "--set", "input.entity=host", "--ranges", "--incidents", tmp_path / "events"
    ran = score(tmp_path / "a.csv", *options)
    np.testing.assert_array_equal(result.scores["score"], np.array(ran.column("score"), float))
    assert result.scores["status"].tolist() == ran.column("status")
    for name in ("value", "expected", "low", "high"):
        told = [ranges["disk"][name] if ranges else np.nan for ranges in ran.column("ranges")]
        np.testing.assert_allclose(getattr(result, name)["disk"], told, atol=0.01)
    events = map(json.loads, (tmp_path / "events").read_text().splitlines())
    assert result.incidents["id"].tolist() == [e["id"] for e in events if e["event"] == "open"]


def test_an_incident_points_into_the_frame(frame, result):
    [incident] = result.incidents.itertuples()
    assert (incident.entity, next(iter(incident.features))) == ("db", "disk")
    assert frame.index[incident.opened_offset] == incident.opened_timestamp >= pd.Timestamp(at(700))
    row = incident.opened_offset
    assert result.scores["blame"].iloc[row] == "disk"
    assert (
        result.expected["disk"].iloc[row] < result.high["disk"].iloc[row] < frame["disk"].iloc[row]
    )


@pytest.mark.parametrize(
    "reshape",
    [
        lambda frame: frame.reset_index(),
        lambda frame: frame.rename_axis(None),
        lambda frame: frame.set_index("host", append=True).swaplevel(),
        lambda frame: frame.tz_localize("UTC"),
        lambda frame: frame.set_axis(frame.index.strftime("%d/%m/%Y %H:%M")),
        lambda frame: frame.to_period("min"),
        lambda frame: frame.set_axis(frame.index.astype(str)),
        lambda frame: frame.astype({"host": "category", "cpu": "Float64", "disk": object}),
    ],
)
def test_any_usual_shape_of_frame_scores_alike(frame, result, reshape):
    data = reshape(frame)
    before = data.copy()
    other = quesift.score(data, entity="host")
    np.testing.assert_array_equal(other.scores["score"], result.scores["score"])
    assert other.scores.index.equals(data.index)
    assert (
        other.incidents["opened_timestamp"][0].minute
        == result.incidents["opened_timestamp"][0].minute
    )
    assert data.equals(before)


@pytest.mark.parametrize("timestamp", [None, "time"])
def test_elapsed_times_are_times(frame, result, timestamp):
    start = frame.index[0]
    data = frame.set_axis(frame.index - start)
    data = data.reset_index() if timestamp else data
    other = quesift.score(data, entity="host", timestamp=timestamp)
    assert other.scores.index.equals(data.index)
    assert list(other.value) == list(result.value)
    [opened] = other.incidents["opened_timestamp"]
    assert opened == result.incidents["opened_timestamp"][0] - start


def test_rows_are_scored_in_time_order_and_come_back_in_their_own(frame, result):
    backward = quesift.score(frame[::-1], entity="host")
    np.testing.assert_array_equal(backward.scores["score"][::-1], result.scores["score"])
    assert frame[::-1]["host"].iloc[backward.incidents["opened_offset"][0]] == "db"


def test_a_series_keeps_its_zone_and_a_bad_cell_costs_only_its_row(frame):
    series = frame[frame["host"] == "db"]["disk"].tz_localize("Asia/Tokyo").astype(object)
    series.iloc[600] = "broken"
    result = quesift.score(series.rename(None), settings={"detector.warmup": 200})
    assert result.scores["status"].value_counts()[["warming_up", "rejected"]].tolist() == [200, 1]
    assert "'value'" in result.scores["reason"].iloc[600]
    assert result.incidents["opened_timestamp"][0] in series.index[700:705]


def test_buckets_come_back_by_their_own_times(frame):
    local = frame.tz_localize("Asia/Tokyo")
    result = quesift.score(local, entity="host", settings={"input.bucket": "1m"})
    assert result.scores.index.tz == local.index.tz
    assert set(result.scores.index) == set(local.index)
    assert len(result.expected) == len(result.scores)


def test_too_few_rows_give_empty_tables_and_say_why(frame):
    result = quesift.score(frame[:9], entity="host")
    assert (len(result.scores), len(result.expected), len(result.incidents)) == (9, 9, 0)
    assert "Nothing was scored" in repr(result)


@pytest.mark.parametrize(
    ("rows", "options", "why"),
    [
        (9, {"entity": "hots"}, "Did you mean 'host'"),
        (9, {"timestamp": "when"}, "no column 'when'"),
        (9, {"settings": {"detector.warmpu": 5}}, "Did you mean detector.warmup"),
        (0, {}, "holds no records"),
    ],
)
def test_a_mistake_is_named(frame, rows, options, why):
    with pytest.raises(QuesiftError, match=why):
        quesift.score(frame[:rows], **options)
