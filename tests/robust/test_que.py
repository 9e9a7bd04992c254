import tracemalloc

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import spearmanr

from benchmarks.synthetic import poster
from quesift.robust import default_sharpness, exact_que, fit_que

# Full width by columns, full width by rows, and sketched.
SHAPES = [(400, 20), (40, 300), (900, 300)]


def sketched_que(rows, **options):
    return fit_que(rows, np.random.default_rng(0), **options)


def one_long_direction(shape):
    rows = np.random.default_rng(1).normal(size=shape)
    rows[:, 0] *= 8
    return rows + 3


def dense(que):
    return que.identity_weight * np.eye(len(que.centre)) + que.factor @ que.factor.T


def auc(scores, odd):
    return np.mean(scores[odd][:, None] > scores[~odd])


def test_the_oracle_is_the_definition():
    rows = one_long_direction((200, 12))
    covariance = np.cov(rows.T, ddof=0)
    u = expm(3 * covariance / np.linalg.norm(covariance, 2))
    centred = rows - rows.mean(axis=0)
    expected = np.einsum("ij,jk,ik->i", centred, u / np.trace(u), centred)
    assert exact_que(rows, sharpness=3).scores(rows) == pytest.approx(expected)


@pytest.mark.parametrize("fit", [exact_que, sketched_que])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sharpness", [0, 1e-3])
def test_low_sharpness_gives_squared_distance(fit, shape, sharpness):
    rows = one_long_direction(shape)
    expected = np.square(rows - rows.mean(axis=0)).mean(axis=1)
    assert fit(rows, sharpness=sharpness).scores(rows) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("fit", [exact_que, sketched_que])
@pytest.mark.parametrize("shape", SHAPES)
def test_high_sharpness_gives_the_top_eigenvector(fit, shape):
    rows = one_long_direction(shape)
    centred = rows - rows.mean(axis=0)
    expected = np.square(centred @ np.linalg.svd(centred, full_matrices=False).Vh[0])
    scores = fit(rows, sharpness=200).scores(rows)
    assert scores == pytest.approx(expected, abs=0.01 * expected.mean())


@pytest.mark.parametrize("shape", [(64, 1), (64, 16), (500, 64), (64, 200), (3, 9)])
@pytest.mark.parametrize("tolerance", [1e-3, 1e-7])
def test_a_full_width_fit_is_exact_to_the_tolerance(shape, tolerance):
    rows = one_long_direction(shape)
    options = {"weights": np.linspace(0.1, 1, len(rows)), "centre": np.full(shape[1], 2.5)}
    found = dense(sketched_que(rows, tolerance=tolerance, **options))
    expected = dense(exact_que(rows, **options))
    assert np.trace(found) == pytest.approx(1)
    # Below 1e-4, what is left is the error in the top eigenvalue, by which C is scaled.
    assert np.linalg.norm(found - expected, 2) < max(5 * tolerance, 1e-4)


@pytest.mark.parametrize("sharpness", [1, 4, 16, None])
@pytest.mark.parametrize("directions", [1, 10, 100])
def test_the_sketch_ranks_rows_as_the_exact_form_does(sharpness, directions):
    rows, odd = poster(np.random.default_rng(2), 3000, 400, directions, 0.1, 1)
    found = sketched_que(rows, sharpness=sharpness).scores(rows)
    expected = exact_que(rows, sharpness=sharpness).scores(rows)
    assert spearmanr(found, expected).statistic > (0.95 if directions <= 10 else 0.9)
    assert auc(found, odd) == pytest.approx(auc(expected, odd), abs=0.01)


def test_the_sketch_sees_large_directions_beyond_those_kept_exact():
    rows = np.random.default_rng(0).normal(size=(3000, 600))
    large = np.arange(600) < 150
    rows[::2] *= 5 * large
    rows[1::2] *= ~large
    que = sketched_que(rows, sharpness=4)
    unseen = np.eye(600) - que.basis @ que.basis.T
    scores = que.scores(que.centre + unseen) / np.diag(unseen)
    assert scores[large].mean() > 2 * scores[~large].mean()


def test_the_default_sharpness_finds_quiet_outliers_that_both_ends_miss():
    rows, odd = poster(np.random.default_rng(0), 6000, 512, 8, 0.2, 0.1)
    assert auc(sketched_que(rows).scores(rows), odd) > 0.98
    assert auc(sketched_que(rows, sharpness=4).scores(rows), odd) < 0.5
    assert auc(exact_que(rows, sharpness=1e4).scores(rows), odd) < 0.9


def test_the_default_sharpness_keeps_a_lesser_direction_beside_a_strong_one():
    rows = np.random.default_rng(0).normal(size=(2000, 300))
    rows[:100, 0] += 40
    rows[100:200, 1] += 20
    odd = np.arange(2000) < 200
    assert auc(sketched_que(rows).scores(rows), odd) > 0.9
    assert auc(sketched_que(rows, sharpness=default_sharpness(300)).scores(rows), odd) < 0.85


def test_no_square_matrix_is_built():
    rows = np.random.default_rng(0).standard_normal((300, 8000), dtype=np.float32)
    tracemalloc.start()
    sketched_que(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 8000 * rows.itemsize / 5
