import pytest
from pydantic import ValidationError

from tests.support.scoring import make_settings, mix, reading, readings, warmed

ABOVE = {"feature": "latency", "direction": "above"}


@pytest.mark.parametrize(
    ("rules", "fields", "flagged"),
    [
        ([ABOVE], {"latency": 300}, True),
        ([ABOVE], {"latency": 100}, False),
        ([ABOVE], {"errors": 0}, True),
        ([ABOVE], {"latency": 100, "errors": 11.5}, False),
        ([ABOVE], {"latency": 0, "errors": 18}, True),
        ([ABOVE], {"latency": -1e9, "errors": 18}, True),
        ([ABOVE], {"latency": -1e9}, False),
        ([{"feature": "latency", "direction": "below"}], {"latency": 300}, False),
        ([{"feature": "l*", "min_change": 150}], {"latency": 300}, False),
        ([{"feature": "l*", "min_change": 150}], {"latency": 400}, True),
        ([{"feature": "l*", "min_change": 150}], {"latency": 0}, True),
        ([{"feature": "*", "min_relative_change": 0.75}], {"latency": 300, "errors": 16}, False),
        ([{"feature": "*", "min_relative_change": 0.75}], {"errors": 19}, True),
        ([ABOVE, {"feature": "*", "min_change": 150}], {"latency": 0}, False),
        ([ABOVE, {"feature": "*", "min_change": 150}], {"latency": 300}, False),
    ],
)
def test_which_flags_stand(rules, fields, flagged):
    [result] = warmed(600, output={"rules": rules}).send([reading(**fields)])
    assert result["score"] > 3
    assert result["anomaly"] is flagged
    assert ("explanation" in result) is flagged
    assert result.get("silenced", False) is not flagged


def test_rules_and_the_rate_change_no_score_and_nothing_that_is_learned():
    later = mix(0, readings(2000, 1), readings(300, 2, [0, -120, 0])) + readings(1000, 3)
    streams = [
        warmed(),
        warmed(output={"rules": [ABOVE]}),
        warmed(detector={"false_alarm_rate": 0.05}),
    ]
    plain, *others = (
        [(r["score"], r["que"], r["regime"], r["model"]) for r in stream.send(later)]
        for stream in streams
    )
    assert others == [plain, plain]
    assert streams[0].incidents
    assert not streams[1].incidents


def test_a_silenced_spike_stays_silenced_when_a_lag_brings_it_back():
    stream = warmed(input={"lags": [1]}, output={"rules": [ABOVE]})
    low = stream.send([reading(latency=0), reading(latency=205), reading()])
    high = stream.send([reading(latency=400), reading(latency=195), reading()])
    assert [result.get("silenced") for result in low] == [True, True, None]
    assert [result["anomaly"] for result in high] == [True, True, False]


def test_a_rule_for_no_feature_is_reported_once():
    stream = warmed(600, output={"rules": [{"feature": "latncy", "min_change": 1}]})
    stream.send(readings(10))
    assert sum("'latncy'" in notice.message and notice.warning for notice in stream.notices) == 1


def test_a_rule_that_says_nothing_is_refused():
    with pytest.raises(ValidationError, match="needs a direction"):
        make_settings(output={"rules": [{"feature": "latency"}]})
