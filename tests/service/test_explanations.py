import pytest

from quesift.service.inspection import inspect_model
from quesift.service.saved import Saved
from quesift.transport.interface import Partition
from tests.support.scoring import Stream, make_settings, reading, readings, warmed


def blamed(result):
    return [item["feature"] for item in result["explanation"]]


def test_an_anomaly_names_its_features_largest_first_in_their_own_units():
    [result] = warmed().send([reading(latency=412.3456789, errors=0.5)])
    first, second = result["explanation"]
    assert list(first) == ["feature", "share", "value", "expected"]
    assert (first["feature"], first["value"]) == ("latency", 412.3456789)
    assert (second["feature"], second["value"]) == ("errors", 0.5)
    assert first["expected"] == pytest.approx(200, abs=10)
    assert second["expected"] == pytest.approx(10, abs=1)
    assert first["share"] > second["share"]
    assert 0.9 < first["share"] + second["share"] <= 1


def test_explain_limits_the_features_named():
    far = reading(load=150, latency=400, errors=30)
    assert len(warmed().send([far])[0]["explanation"]) == 3
    assert len(warmed(output={"explain": 2}).send([far])[0]["explanation"]) == 2


def test_unnamed_columns_are_called_by_number():
    stream = Stream(make_settings())
    stream.send([list(record.values()) for record in readings(600)])
    assert blamed(stream.send([[50, 200, 99]])[0]) == ["2"]


def test_expected_keeps_the_digits_that_a_large_offset_would_hide():
    stream = Stream(make_settings(input={"features": ["load", "latency", "errors"]}))
    stream.send(readings(600, shift=[0, 0, 5e6]))
    [item] = stream.send([reading(errors=5_000_030)])[0]["explanation"]
    assert item["expected"] == pytest.approx(5_000_010, abs=1)


def test_imputed_features_are_named_and_never_blamed():
    stream = warmed(input={"lags": [1]})
    spike, after, both, whole = stream.send(
        [reading(load=500), reading(load=None, errors=40), {"errors": 10}, reading()]
    )
    assert blamed(spike) == ["load"]
    assert (after["imputed"], blamed(after)) == (["load"], ["errors"])
    assert sorted(both["imputed"]) == ["latency", "load"]
    assert "imputed" not in whole


def test_a_logarithm_is_undone():
    [item] = warmed(input={"log": ["latency"]}).send([reading(latency=987.6)])[0]["explanation"]
    assert item["value"] == 987.6
    assert item["expected"] == pytest.approx(200, abs=10)


def test_a_counter_is_told_as_a_rate():
    stream, total, records = Stream(make_settings(input={"counters": ["load"]})), 0, readings(600)
    for record in records:
        record["load"] = total = total + record["load"]
    stream.send(records)
    [item] = stream.send([reading(load=total + 500)])[0]["explanation"]
    assert (item["feature"], item["value"]) == ("load", pytest.approx(500))
    assert item["expected"] == pytest.approx(50, abs=5)


def test_a_counter_that_was_not_named_is_told_by_its_rate_and_meets_rules_as_one():
    output = {"ranges": True, "rules": [{"feature": "*", "min_relative_change": 0.5}]}
    stream, total = Stream(make_settings(output=output)), 0
    records = readings(600) + readings(5, 1, [450, 0, 0])
    for record in records:
        record["load"] = total = total + record["load"]
    result = stream.send(records)[600]
    first, ranges = result["explanation"][0], result["ranges"]
    assert (first["rate"], first["expected_rate"]) == pytest.approx((500, 50), rel=0.1)
    assert [name for name in ranges if ranges[name].get("is_rate")] == ["load"]
    assert ranges["load"]["low"] < 50 < ranges["load"]["high"] < 400 < ranges["load"]["value"] < 600
    stream.restart()
    [opened] = stream.scorer.incidents.of(0)
    blamed = opened.explanation[0]
    assert blamed.value == records[opened.opened_offset]["load"]
    assert (blamed.rate, blamed.expected_rate) == pytest.approx((500, 50), rel=0.1)
    assert opened.symptoms().startswith("load rises ")
    saved = Saved(Partition("in", 0), len(records), 0, stream.scorer)
    worst, *others = inspect_model(saved, None, 0).features
    assert [one.is_rate for one in (worst, *others)] == [True, False, False]
    assert worst.low < 50 < worst.high < 400 < worst.value < 600


def test_a_category_is_one_feature_told_as_text():
    stream = Stream(make_settings(input={"categories": ["method"]}))
    stream.send([{**r, "method": "GET" if n % 5 else "POST"} for n, r in enumerate(readings(1500))])
    _, odd, far = stream.send([None, reading(method="BREW"), reading(method="GET", load=500)])
    [item] = odd["explanation"]
    assert (item["feature"], item["value"]) == ("method", "BREW")
    assert item["expected"] in ("GET", "POST")
    assert far["explanation"][0]["value"] == 500
