"""Many models in one call, and what an operator or a release can do to one."""

from copy import deepcopy

import numpy as np
import pytest

from quesift.detector import Detector, fleet
from quesift.detector.fleet import Fleet
from quesift.settings.detector import DetectorSettings
from tests.support.rows import DAY, HOUR, at, clean, judge, seconds

SETTINGS = DetectorSettings()


def trained(width=4, count=2000):
    models = Fleet(width, SETTINGS)
    models.process(np.full(count, models.add()), clean("skewed", count, width), seconds(count))
    return models


def feed(models, rows, start=2000, **options):
    times = seconds(start + len(rows))[start:]
    return models.process(np.zeros(len(rows), int), rows, times, **options)


def test_a_model_in_a_fleet_scores_as_it_does_alone():
    streams = [clean("heavy", 1500, 3, seed) + seed for seed in range(5)]
    streams[2][1000:] += 20
    models = Fleet(3, SETTINGS)
    slots = np.tile([models.add() for _ in streams], 1500)
    rows = np.stack(streams, axis=1).reshape(-1, 3)
    together = models.process(slots, rows, np.repeat(seconds(1500), 5))
    for slot, alone in enumerate(streams):
        np.testing.assert_array_equal(together.score[slot::5], judge(alone, seconds(1500)).score)


def test_frozen_rows_are_scored_and_teach_nothing():
    later, scores = clean("skewed", 500, 4, seed=1), []
    for shift in (0, 1000):
        models = trained()
        frozen = feed(models, later + shift, frozen=np.ones(500, bool))
        assert not frozen.episode.any()
        scores.append(feed(models, later, start=2500).score)
    assert frozen.anomaly.all()
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("muted", [False, True])
def test_what_is_accepted_is_normal_and_pages_nobody(muted):
    models, rows = trained(), clean("skewed", 1000, 4, seed=1) + 100
    feed(models, rows[:100], frozen=np.full(100, muted))
    models.accept(0)
    after = feed(models, rows[100:], start=2100)
    assert after.anomaly[10:].mean() < 0.01
    assert after.false_per_week.min() > 0.25


def test_a_new_feature_is_learned_and_the_others_are_scored_meanwhile():
    models, rows = trained(), clean("skewed", 600, 4, seed=1)
    models.reshape([3, -1, 0, 1])
    rows[:, 1] += 5000
    rows[3, 0] = rows[500, 1] = 1e6
    flags = feed(models, rows).anomaly
    assert flags[[3, 500]].all()
    assert flags.mean() < 0.015


def test_a_feature_that_an_accepted_incident_lacked_is_learned_when_it_comes():
    models, rows = Fleet(3, SETTINGS), 100 + clean("gaussian", 4000, 3)
    models.add()
    rows[:2400, 2] = np.nan
    rows[2000:2300:3, 0] += 30
    assert feed(models, rows[:2300], start=0).episode[-1]
    models.accept(0)
    assert np.isnan(models.state(0)["window"][:, 2]).all()
    assert feed(models, rows[2300:], start=2300).anomaly.mean() < 0.01


def test_a_change_of_features_during_an_incident_does_not_teach_it():
    models, rows = Fleet(3, SETTINGS), clean("gaussian", 4000, 3)
    models.add()
    rows[2000:2600, 0] += 10
    rows[2900::100, 0] = 8
    feed(models, rows[:2300], start=0)
    models.reshape([2, 1, 0])
    assert feed(models, rows[2300:, ::-1], start=2300).anomaly[600::100].all()


def test_fits_are_a_cache():
    state = trained().state(0)
    kept = {name: array for name, array in state.items() if not name.startswith("fit.")}
    rows = clean("skewed", 1000, 4, seed=1)
    rows[0] = 1000
    flags = Detector.restore(kept).process(rows, seconds(3000)[2000:]).anomaly
    assert len(kept) < len(state)
    assert flags[0]
    assert flags.mean() < 0.01


def test_saved_lines_and_fields_are_matched_by_name():
    models = trained()
    state = models.state(0)
    names = state["lines"].tobytes().decode().split()
    features = [name for name in names if name.startswith("features.")]
    fields = list(state["run"].dtype.names)[::-1]
    other = state | {
        "lines": np.frombuffer(" ".join(features[::-1] + names[len(features) :]).encode(), "u1"),
        "features": state["features"][::-1],
        "run": np.rec.fromarrays([*(state["run"][f] for f in fields), [7]], names=[*fields, "new"]),
    }
    copy, rows = Fleet(4, SETTINGS), clean("skewed", 300, 4, seed=1)
    copy.add(other)
    np.testing.assert_array_equal(feed(copy, rows).score, feed(models, rows).score)


def test_a_refit_that_fails_leaves_the_last_one_in_use(monkeypatch):
    def fail(model, rng):
        model.basis[:] = np.nan
        raise np.linalg.LinAlgError

    models = trained()
    monkeypatch.setattr(fleet, "refit", fail)
    verdicts = feed(models, clean("skewed", 5000, 4, seed=1))
    assert verdicts.failed_refits
    assert np.isfinite(verdicts.score).all()


@pytest.mark.parametrize("width", [1, 16, 200])
def test_a_model_is_no_larger_than_promised(width):
    size = sum(array.nbytes for array in trained(width).state(0).values())
    assert 0.85 < size / Fleet.model_bytes(width, SETTINGS) <= 1


def test_a_model_of_16_features_is_near_300_kb():
    assert Fleet.model_bytes(16, SETTINGS) < 310_000


@pytest.mark.parametrize("minutes", [-14, 2, 62])
def test_a_step_that_is_accepted_at_the_edge_of_a_job_is_expected_as_it_is(minutes):
    t = np.arange(0, 7 * DAY, 60)
    rows = 100 + clean("gaussian", len(t), 1) + 1000 * (t % DAY // HOUR == 12)[:, None]
    now = (5 * DAY + 12 * HOUR) // 60 + minutes
    rows[now - 200 :] += 50
    models = Fleet(1, SETTINGS)
    models.process(np.full(now, models.add()), rows[:now], at(t[:now]))
    models.accept(0)
    after = models.process(np.zeros(600, int), rows[now:][:600], at(t[now:][:600]), ranges=True)
    assert abs(after.ranges.expected - rows[now:][:600])[[0, -1]].max() < 60
    assert after.anomaly.sum() <= 2


def test_a_slot_with_no_model_is_refused():
    models = trained()
    models.remove(0)
    with pytest.raises(ValueError, match="slots that have models"):
        feed(models, clean("gaussian", 1, 4))


def test_a_copy_of_a_detector_goes_on_by_itself():
    rows, detector = clean("gaussian", 900, 4), Detector(4)
    detector.process(rows[:600])
    copy = deepcopy(detector)
    scores = detector.process(rows[600:]).score
    np.testing.assert_array_equal(copy.process(rows[600:]).score, scores)
    with pytest.raises(TypeError, match="address"):
        deepcopy(trained())
