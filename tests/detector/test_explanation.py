import numpy as np
import pytest

from tests.support.rows import clean, judge, some


@pytest.mark.parametrize("sigmas", [2, 5, 1000])
def test_the_one_disturbed_feature_of_50_correlated_ones_comes_first(sigmas):
    truth = clean("correlated", 12_000, 50) * np.geomspace(1e-3, 1e3, 50) + 500
    spreads, odd = truth.std(axis=0), np.arange(3000, 12_000, 45)
    rows, features = truth.copy(), np.arange(len(odd)) % 50
    rows[odd, features] += sigmas * spreads[features]
    verdicts = judge(rows)
    flagged = verdicts.anomaly[odd]
    assert flagged.sum() > 40
    lines, features = np.cumsum(verdicts.anomaly)[odd[flagged]] - 1, features[flagged]
    assert np.mean(verdicts.blame[lines].argmax(axis=1) == features) >= 0.95
    errors = verdicts.expected[lines, features] - truth[odd[flagged], features]
    assert np.median(np.abs(errors) / spreads[features]) < 0.3
    np.testing.assert_allclose(verdicts.blame.sum(axis=1), 1, rtol=1e-4)


def test_a_row_between_two_modes_is_expected_at_one_of_them():
    rows = clean("gaussian", 3000, 1) + 40 * some(3000, 0.5)[:, None]
    rows[-1] = 16
    verdicts = judge(rows)
    assert verdicts.anomaly[-1]
    assert verdicts.expected[-1, 0] == pytest.approx(0, abs=4)


def test_the_expected_value_follows_a_drift():
    rows = clean("gaussian", 10_000, 4) + np.arange(10_000)[:, None] / 2000
    rows[-1, 2] = 100
    assert judge(rows).expected[-1, 2] == pytest.approx(5, abs=0.5)


def test_a_missing_feature_is_never_blamed():
    rows = clean("correlated", 3000, 8)
    rows[-1, :2] = np.nan, 100
    blame = judge(rows).blame[-1]
    assert (blame[0], blame.argmax()) == (0, 1)
