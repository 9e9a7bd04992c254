import numpy as np
import pytest
from scipy.linalg import expm

from quesift.robust.chebyshev import evaluate, expand


def series_of_exp(rate, tolerance):
    return expand(lambda x: np.exp(rate * (x - 1)), tolerance)


@pytest.mark.parametrize("rate", [0.1, 8, 500])
@pytest.mark.parametrize("tolerance", [1e-2, 1e-5, 1e-9])
def test_matrix_exponential_is_within_the_tolerance(rate, tolerance):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30))).Q
    matrix = rotation * np.linspace(0, 7, 30) @ rotation.T
    found = evaluate(series_of_exp(rate, tolerance), matrix.dot, 7, np.eye(30))
    assert np.linalg.norm(found - expm(rate * (matrix / 7 - np.eye(30))), 2) <= tolerance


def test_degree_follows_the_tolerance_and_the_root_of_the_rate():
    assert len(series_of_exp(8, 1e-2)) < len(series_of_exp(8, 1e-6))
    assert len(series_of_exp(1600, 1e-3)) <= 11 * len(series_of_exp(16, 1e-3))


def test_a_tolerance_out_of_reach_is_refused():
    with pytest.raises(ValueError, match="tolerance"):
        series_of_exp(8, 0)
