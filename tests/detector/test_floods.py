"""Incidents that are much, or most, of the traffic."""

import numpy as np
import pytest

from quesift.detector import Detector, regimes
from quesift.robust import chebyshev, que
from tests.support.rows import auc, clean, direction, judge, seconds, some


def flooded(width, share, count=12_000):
    rows, flood = clean("gaussian", count, width), some(count, share, start=3000)
    centres = 2.5 * clean("gaussian", 3, width, seed=1)
    rows[flood] = 0.1 * rows[flood] + centres[np.arange(flood.sum()) % 3]
    return rows, flood


@pytest.mark.parametrize("share", [0.4, 0.8, 0.98])
@pytest.mark.parametrize("width", [6, 100])
def test_a_flood_is_flagged_and_the_normal_rows_in_it_are_not(width, share):
    rows, flood = flooded(width, share)
    flags = judge(rows).anomaly
    assert flags[flood].mean() >= 0.97
    assert flags[3000:][~flood[3000:]].mean() <= 0.01


def test_a_flood_of_rows_that_are_each_ordinary_is_flagged():
    rows, flood = clean("gaussian", 12_000, 16), some(12_000, 0.8, start=3000)
    rows[flood] = 0.1 * rows[flood] + 3 * direction(16)
    assert judge(rows).anomaly[flood].mean() >= 0.97


@pytest.mark.parametrize("width", [8, 200, 768])
def test_a_flood_of_normal_spread_shifted_one_way_ranks_high(width):
    rows, flood = clean("gaussian", 9000, width), some(9000, 0.8, start=3000)
    rows[flood] += 4 * direction(width)
    assert auc(flood[3000:], judge(rows).score[3000:]) >= 0.95


def test_regimes_keep_their_ids_and_end_with_the_flood():
    rows, flood = flooded(6, 0.8)
    detector = Detector(6)
    verdicts = detector.process(rows)
    ids = verdicts.regime[flood].reshape(-1)[600 : 600 + 6000].reshape(-1, 3)
    commonest = [np.bincount(column).argmax() for column in ids.T]
    assert len({0, *commonest}) == 4
    assert np.mean(ids == commonest) > 0.99
    assert np.mean(verdicts.regime[~flood] == 0) > 0.99
    assert detector.status().regimes == 4
    assert detector.status().foreign_share == pytest.approx(0.8, abs=0.1)

    assert detector.process(clean("gaussian", 4000, 6, seed=2)).anomaly.mean() < 0.005
    assert (detector.status().regimes, detector.status().foreign_share) == (1, 0)


@pytest.mark.parametrize("every", [5, 25])
def test_a_tight_far_cluster_is_still_flagged_windows_later(every):
    rows = clean("gaussian", 50_000, 4)
    rows[2000::every] = 0.05 * rows[2000::every] + 12
    flags = judge(rows, seconds(len(rows))).anomaly
    assert flags[40_000::every].mean() > 0.99
    assert flags[40_001::every].mean() < 0.01


def test_the_default_path_runs_the_sketched_que_and_the_filter_of_sift(monkeypatch):
    calls = {"sketch": [], "chebyshev": [], "sift": []}

    def spy(module, name, results):
        real = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *a, **k: results.append(real(*a, **k)) or results[-1]
        )

    spy(que, "hadamard_sketch", calls["sketch"])
    spy(chebyshev, "evaluate", calls["chebyshev"])
    spy(regimes, "sift", calls["sift"])
    rows, flood = clean("gaussian", 3000, 768), some(3000, 0.85, start=1000)
    rows[flood] = 3.5 * rows[flood] + 1
    assert judge(rows).anomaly[flood].mean() > 0.99
    for name in ("sketch", "chebyshev"):
        assert any(block.shape[0] == 768 and block.shape[1] < 64 for block in calls[name])
    assert any(listed.rounds for listed in calls["sift"])


@pytest.mark.parametrize("window", [2048, 8192])
def test_a_wide_flood_round_the_normal_rows_is_not_taken_for_their_growth(window):
    rows, flood = clean("gaussian", 12_000, 1), some(12_000, 0.95, start=1500)
    rows[flood] *= 30
    assert judge(rows, window=window).anomaly[np.abs(rows[:, 0]) > 15].mean() > 0.97


@pytest.mark.parametrize("spread", [0.1, 1])
@pytest.mark.parametrize("width", [4, 20])
def test_a_near_cluster_too_small_for_a_regime_does_not_become_the_tail(width, spread):
    rows, odd = clean("gaussian", 20_000, width), some(20_000, 0.05, start=2000)
    rows[odd] = spread * rows[odd] + 9 * direction(width)
    assert judge(rows).anomaly[15_000:][odd[15_000:]].mean() > 0.95
