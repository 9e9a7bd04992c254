"""When evidence is strong enough for a page, and when it is over."""

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.support.rows import DAY, at, clean, judge, pages, wave

ROWS = 40_000


def traffic(kind, t, width):
    if kind == "seasonal":
        return np.random.default_rng(0).poisson(200 + 800 * wave(t)[:, None], (len(t), width))
    if kind == "autocorrelated":
        return lfilter([1], [1, -0.95], clean("gaussian", len(t), width), axis=0)
    return clean(kind, len(t), width)


@pytest.mark.parametrize("kind", ["gaussian", "heavy", "seasonal", "autocorrelated"])
@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("pace", [3600, 300, 60, 1e-5])
def test_clean_traffic_keeps_within_the_budget(kind, width, pace):
    t = pace * np.arange(ROWS // (4 if pace == 3600 else 1))
    allowed = 0.25 * t[-1] / (7 * DAY)
    # The count is a Poisson one, so it may pass its mean by chance.
    assert len(pages(judge(traffic(kind, t, width), at(t)))) <= allowed + 2 * allowed**0.5


@pytest.mark.parametrize("pace", [3600, 60, 1e-5])
@pytest.mark.parametrize("width", [1, 16])
def test_one_violent_row_is_an_incident_that_soon_ends(pace, width):
    rows = clean("gaussian", 3000, width)
    rows[2500, 0] = 1000
    verdicts = judge(rows, at(pace * np.arange(3000)))
    assert 2500 in pages(verdicts)
    assert not verdicts.episode[2500:2540].all()


@pytest.mark.parametrize("width", [1, 16])
def test_a_long_mild_run_opens_an_incident(width):
    rows = clean("gaussian", 4000, width)
    rows[3000:3300, : 1 + width // 8] += 1.5
    verdicts = judge(rows, at(300 * np.arange(4000)))
    [page] = (page for page in pages(verdicts) if 3000 <= page < 3300)
    assert page < 3100
    assert verdicts.anomaly[3000:3300].mean() < 0.5


@pytest.mark.parametrize("lead", [0, 6000])
@pytest.mark.parametrize("width", [3, 20])
def test_a_fault_in_one_feature_pages_again_after_a_larger_one(width, lead):
    rows, rate = clean("gaussian", lead + 420, width), np.full(lead + 420, 180.0)
    starts = lead + np.array([150, 250, 350])
    for start, factor in zip(starts, [10, 0.05, 0], strict=True):
        rate[start : start + 6] *= factor
    rows[:, 0] = np.random.default_rng(0).poisson(rate)
    rows[:, 1:] = lfilter([1], [1, -0.9], rows[:, 1:], axis=0)
    found = pages(judge(rows, at(60 * np.arange(len(rows)))))
    assert all(((found >= start) & (found < start + 6)).any() for start in starts)
