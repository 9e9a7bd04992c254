import numpy as np
import pytest

from quesift.robust import top_eigenpairs


def spiked(count, width, variances, seed=0):
    rows = np.random.default_rng(seed).normal(size=(count, width))
    rows[:, : len(variances)] *= np.sqrt(variances)
    return rows + 5


@pytest.mark.parametrize("shape", [(500, 6), (500, 100), (900, 400), (20, 500), (300, 700)])
def test_agrees_with_a_full_decomposition(shape):
    rows = spiked(*shape, [900, 400, 200])
    weights = np.random.default_rng(1).random(len(rows))
    values, basis = top_eigenpairs(rows, 3, np.random.default_rng(2), weights=weights)
    true_values, true_basis = np.linalg.eigh(np.cov(rows.T, aweights=weights, ddof=0))
    assert values == pytest.approx(true_values[:-4:-1], rel=1e-4)
    assert np.abs(basis.T @ true_basis[:, :-4:-1]) == pytest.approx(np.eye(3), abs=1e-2)


@pytest.mark.parametrize("shape", [(2000, 400), (200, 400)])
def test_a_warm_start_saves_steps(shape):
    rng = np.random.default_rng(0)
    earlier = top_eigenpairs(spiked(*shape, [15], seed=1), 1, rng, steps=8).basis
    rows = spiked(*shape, [15], seed=2)
    best = top_eigenpairs(rows, 1, rng, steps=8).values[0]
    assert top_eigenpairs(rows, 1, rng, earlier, steps=1).values[0] > 0.98 * best
    assert top_eigenpairs(rows, 1, rng, steps=1).values[0] < 0.95 * best


def test_a_stale_warm_start_does_not_hide_a_new_direction():
    rows = spiked(1000, 400, [30])
    basis = top_eigenpairs(rows, 8, np.random.default_rng(0), np.eye(400)[:, 1:40]).basis
    assert abs(basis[0, 0]) > 0.98


def test_rows_of_low_rank_give_no_direction_twice():
    rows = np.zeros((600, 300), np.float32)
    rows[::2, 0] = 2
    values, basis = top_eigenpairs(rows, 6, np.random.default_rng(0))
    assert values == pytest.approx([1, 0, 0, 0, 0, 0], abs=1e-5)
    assert basis.T @ basis == pytest.approx(np.eye(6), abs=1e-5)
