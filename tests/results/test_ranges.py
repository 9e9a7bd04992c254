import json

import numpy as np

from quesift.results.outcomes import Ranges
from quesift.results.ranges import Range, by_feature
from tests.support.scene import Scene, metric, turn_until
from tests.support.traffic import traffic
from tests.support.wire import Wire


def test_estimates_are_rounded_by_the_width_of_their_range_and_values_never():
    value = [1e9 + 0.123456, 0.00123456789, 7.0]
    expected = np.array([1e9 + 0.111111, 0.00111111111, 1 / 3])
    half = np.array([1, 0.0001, 0])
    tables = np.array([value, expected, expected - half, expected + half])[:, None]
    names, is_rate = ("large", "small", "constant"), np.zeros((1, 3), bool)
    [found] = by_feature(Ranges(np.array([0]), names, *tables, is_rate))
    assert found["large"] == Range(value[0], 1e9 + 0.111, 1e9 - 0.889, 1e9 + 1.111)
    assert found["small"] == Range(value[1], 0.0011111, 0.0010111, 0.0012111)
    assert found["constant"] == Range(7, 1 / 3, 1 / 3, 1 / 3)


def test_run_gives_ranges_with_every_score_when_asked_and_changes_nothing_else(kafka):
    scene = Scene(Wire(kafka.servers))
    scene.send(traffic(2000))
    with scene.daemon(output={"ranges": True}) as daemon:
        turn_until(daemon, lambda: metric(daemon, "quesift_records_total") == 2000)
    results, inside = scene.results(), []
    for result in results:
        ranges = result.pop("ranges", {})
        assert bool(ranges) == (result["status"] == "scored")
        sent = json.loads(scene.sent[0][result["offset"]][1])
        for feature, one in ranges.items():
            assert one["value"] == sent.get(feature) or (feature == "sent" and one["is_rate"])
            assert one["low"] <= one["expected"] <= one["high"]
            inside.append(one["value"] is None or one["low"] <= one["value"] <= one["high"])
    assert 0.8 < np.mean(inside) < 1
    assert results == scene.uninterrupted()
