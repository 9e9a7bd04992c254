"""What time explains is normal, and what it does not is flagged."""

import numpy as np
import pytest
from scipy.signal import lfilter

from quesift.detector import Detector
from quesift.detector.fleet import Fleet
from quesift.settings.detector import DetectorSettings
from tests.support.rows import DAY, HOUR, at, clean, judge, pages, some, wave

RNG = np.random.default_rng


def requests(seconds, weekend=1.0, seed=0):
    busy = np.where(seconds // DAY % 7 >= 5, weekend, 1)
    return RNG(seed).poisson((200 + 800 * wave(seconds)) * busy)[:, None].astype(float)


@pytest.mark.parametrize("pace", [60, 300, 3600])
def test_a_daily_wave_is_quiet_and_a_night_level_at_noon_is_not(pace):
    t = np.arange(0, 21 * DAY, pace)
    rows, wrong = requests(t), (t >= 20 * DAY + 14 * HOUR) & (t < 20 * DAY + 16 * HOUR)
    rows[wrong] = 250
    verdicts = judge(rows, at(t))
    assert verdicts.anomaly[wrong].all()
    assert verdicts.anomaly[(t > 2 * DAY) & (t < 20 * DAY)].mean() < 0.005


@pytest.mark.parametrize("pace", [60, 120])
def test_a_fleet_that_starts_at_any_hour_is_not_paged_by_its_first_wave(pace):
    paged = 0
    for hour in range(24):
        t = hour * HOUR + np.arange(0, 2 * DAY, pace)
        usual = [200, 18, 78] + wave(t)[:, None] * [800, 40, 32]
        paged += len(pages(judge(usual * (1 + 0.03 * clean("gaussian", len(t), 3, hour)), at(t))))
    assert paged <= 2


def test_weekends_are_learned():
    t = np.arange(0, 35 * DAY, 300)
    verdicts = judge(requests(t, weekend=0.35), at(t))
    assert verdicts.anomaly[t >= 14 * DAY].mean() < 0.005
    assert np.isfinite(verdicts.score[100:]).all()


def test_a_season_survives_gaps_and_jitter():
    t = np.arange(0, 14 * DAY, 300) + RNG(1).uniform(-140, 140, 14 * 288)
    t = t[~some(len(t), 0.2) & ~((t > 8 * DAY) & (t < 8 * DAY + 9 * HOUR))]
    rows, wrong = requests(t), t > 13 * DAY + 13 * HOUR
    rows[wrong] /= 3
    flags = judge(rows, at(t)).anomaly
    assert flags[(t > 3 * DAY) & ~wrong].mean() < 0.005
    assert flags[wrong][:20].all()


def nightly_job(t, local):
    job = (local % DAY >= 6 * HOUR) & (local % DAY < 6 * HOUR + 900)
    return np.where(job, 85, 12)[:, None] + 2 * clean("gaussian", len(t), 1), job


@pytest.mark.parametrize("memory", [0, 0.8])
def test_a_nightly_job_is_learned_and_the_same_load_at_noon_is_flagged(memory):
    t = np.arange(12 * HOUR, 14 * DAY, 60)
    rows, job = nightly_job(t, t)
    rows += lfilter([1], [1, -memory], clean("gaussian", len(t), 1, seed=1), axis=0)
    rows[t == 13 * DAY + 12 * HOUR] = 85
    flags = judge(rows, at(t)).anomaly
    assert flags[job & (t > 7 * DAY)].mean() < 0.1
    assert flags[t == 13 * DAY + 12 * HOUR].all()


@pytest.mark.parametrize("hours", [1, -1])
def test_daylight_saving_is_followed_within_a_day_unaided(hours):
    t = np.arange(0, 20 * DAY, 300)
    local = t + hours * HOUR * (t >= 12 * DAY)
    verdicts = judge(requests(local), at(t))
    assert verdicts.anomaly[t > 13 * DAY].mean() < 0.005
    assert len(pages(verdicts)) <= 2


def test_with_a_time_zone_daylight_saving_is_never_noticed():
    # Paris moves its clocks on at 01:00 UTC on 2026-03-29, which is 83 days after the start.
    t = np.arange(70 * DAY, 88 * DAY, 60)
    rows, job = nightly_job(t, t + HOUR * (1 + (t >= 83 * DAY + HOUR)))
    fleet = Fleet(1, DetectorSettings(), "Europe/Paris")
    verdicts = fleet.process(np.full(len(t), fleet.add()), rows, at(t))
    assert verdicts.anomaly[job & (t > 83 * DAY)].mean() < 0.1
    assert fleet.describe(0).time == at(t)[-1]


@pytest.mark.parametrize("period", [420, 2 * HOUR, 6100])
def test_another_steady_period_is_found(period):
    t = np.arange(0, 30 * period, 10)
    rows = (300 + 600 * (t % period) / period)[:, None] + 5 * clean("gaussian", len(t), 1)
    wrong = len(t) - int(0.8 * period / 10)
    rows[wrong] = 850
    fleet = Fleet(1, DetectorSettings())
    verdicts = fleet.process(np.full(len(t), fleet.add()), rows, at(t))
    assert min(abs(np.array(fleet.describe(0).seasons) / period - 1)) < 0.02
    assert verdicts.anomaly[2 * len(t) // 3 :].mean() < 0.01
    assert verdicts.anomaly[wrong]


def test_a_long_outage_is_one_incident_and_is_not_expected_the_next_day():
    t = np.arange(0, 14 * DAY, 300)
    rows, out = requests(t), (t >= 10 * DAY + 9 * HOUR) & (t < 11 * DAY + 5 * HOUR)
    rows[out] = 0
    verdicts = judge(rows, at(t))
    assert verdicts.anomaly[out].mean() > 0.95
    assert verdicts.episode[out].all()
    assert out[pages(verdicts)].sum() == 1
    assert not verdicts.episode[t == 11 * DAY + 8 * HOUR].any()
    assert verdicts.anomaly[t > 11 * DAY + 6 * HOUR].mean() < 0.01


def test_a_step_on_a_wave_is_adopted_once_and_the_wave_is_still_known():
    t = np.arange(0, 24 * DAY, 300)
    rows = requests(t) + 2000 * (t >= 10 * DAY)[:, None]
    rows[-100] -= 600
    verdicts = judge(rows, at(t), adopt_after="2h")
    [adopted] = verdicts.adoptions
    assert t[adopted] - 10 * DAY == pytest.approx(2 * HOUR, abs=300)
    assert verdicts.anomaly[adopted + 1 :].mean() < 0.01
    assert verdicts.anomaly[-100]


def test_a_flood_is_held_on_a_seasonal_stream():
    t = np.arange(0, 6 * DAY, 60)
    noise, flood = clean("gaussian", len(t), 8), some(len(t), 0.8, start=len(t) - 600)
    noise[flood] = 0.1 * noise[flood] + 2
    flags = judge(noise + 10 * wave(t)[:, None], at(t)).anomaly
    assert flags[flood].mean() > 0.9
    assert flags[-600:][~flood[-600:]].mean() < 0.05


def test_a_creeping_gauge_is_quiet():
    t = np.arange(0, 14 * DAY, 60)
    rows = np.c_[(41.3 + 0.2 * t / DAY).round(1), 20 + 3 * clean("gaussian", len(t), 1)]
    assert judge(rows, at(t)).anomaly.mean() < 0.005


def test_a_counter_is_judged_by_its_rate_across_a_reset():
    rises = RNG(0).poisson(300, 5000)
    rises[4000:4020] *= 10
    totals = 1e7 + rises.cumsum()
    totals[2500:] -= totals[2500]
    verdicts = Detector(1).process(totals[:, None], at(15 * np.arange(5000)), ranges=True)
    assert verdicts.anomaly[4000:4020].all()
    assert np.delete(verdicts.anomaly, np.s_[4000:4020]).mean() < 0.005
    assert verdicts.ranges.expected[4005, 0] == pytest.approx(totals[4004] + 300, abs=20)


def test_a_stuck_feature_is_flagged_and_blamed():
    rows = clean("gaussian", 4000, 3)
    rows[3000:3360, 1] = 0.1
    verdicts = judge(rows, at(60 * np.arange(4000)))
    assert verdicts.anomaly[3100:3360].all()
    stuck = np.flatnonzero(verdicts.anomaly).searchsorted([3100, 3360])
    assert (verdicts.blame[slice(*stuck)].argmax(axis=1) == 1).mean() > 0.95


@pytest.mark.parametrize("factor", [3, 0.02])
def test_a_change_in_noise_is_an_incident(factor):
    rows = clean("gaussian", 4000, 3)
    rows[3000:, 0] *= factor
    [page] = pages(judge(rows, at(60 * np.arange(4000))))
    assert 3000 <= page < 3200


def test_every_row_has_a_range_that_follows_the_hour_and_holds_normal_values():
    t = np.arange(0, 10 * DAY, 300)
    rows, late = requests(t), t > 5 * DAY
    expected, low, high = Detector(1).process(rows, at(t), ranges=True).ranges
    assert ((low <= rows) & (rows <= high))[late].mean() > 0.99
    assert abs(expected[:, 0] - 200 - 800 * wave(t))[late].max() < 60
    assert np.median((high - low)[late]) < 400


def test_a_counter_is_judged_on_rows_without_times_after_a_baseline_with_them():
    rises = RNG(0).poisson(300, 3000)
    rises[2500] *= 30
    totals, fleet = (1e7 + rises.cumsum())[:, None], Fleet(1, DetectorSettings())
    slots = np.full(2000, fleet.add())
    fleet.process(slots, totals[:2000], at(15 * np.arange(2000)))
    fleet.rebase(0)
    flags = fleet.process(slots[:1000], totals[2000:]).anomaly
    assert flags[500]
    assert flags.mean() < 0.02


def test_an_incident_ends_though_another_feature_crept_on_while_it_was_held():
    rows = clean("gaussian", 12_000, 4)
    rows[:, 0] = np.arange(12_000) + 0.1 * rows[:, 0] - 5 * some(12_000, 0.02)
    rows[3000:6000, 1] += 20
    verdicts = judge(rows)
    assert verdicts.anomaly[3000:6000].all()
    assert verdicts.anomaly[6100:].mean() < 0.01


def test_one_feature_of_many_that_breaks_its_record_flags_the_row_that_pages():
    rows = lfilter([1], [1, -0.95], clean("gaussian", 5000, 38), axis=0)
    rows[4000:4010, 3] += 30
    verdicts = judge(rows, at(300 * np.arange(5000)))
    [page] = (page for page in pages(verdicts) if 4000 <= page < 4010)
    assert verdicts.anomaly[page]
