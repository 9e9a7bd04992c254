import numpy as np
import pytest

from benchmarks.synthetic import far_directions, heavy_tails, outnumbered, wide_cloud
from quesift.robust import top_eigenpairs
from quesift.robust.sift_filter import (
    directions_needed,
    downweightings,
    find_subspace,
    safe_scores,
    stopping_level,
)

WIDTH = 300
adversaries = pytest.mark.parametrize("adversary", [far_directions, heavy_tails, wide_cloud])
shares = pytest.mark.parametrize("share", [0.05, 0.1, 0.2])


@adversaries
@shares
def test_scores_are_safe_and_weights_stay_saturated(adversary, share):
    rng = np.random.default_rng(0)
    rows, normal = outnumbered(rng, adversary, 3000, WIDTH, share)
    weights, rounds = np.ones(len(rows)), 0
    for _ in range(3):
        basis = top_eigenpairs(rows, directions_needed(share), rng, weights=weights).basis
        coordinates = rows.astype(float) @ basis
        for after in downweightings(coordinates, weights, WIDTH, share, 1):
            scores = safe_scores(coordinates, weights, stopping_level(weights, WIDTH, 1))
            everyone = np.average(scores, weights=weights)
            assert np.average(scores[normal], weights=weights[normal]) <= everyone / 2
            assert (after <= weights).all()
            assert after.min() >= 0
            assert after[normal].sum() / len(rows) >= share * np.sqrt(after.mean())
            weights, rounds = after, rounds + 1
    assert rounds > 0


@adversaries
@shares
def test_it_ends_in_few_rounds_with_the_mean_right_outside_the_basis(adversary, share):
    rng = np.random.default_rng(1)
    rows, _ = outnumbered(rng, adversary, 3000, WIDTH, share)
    found = find_subspace(rows.astype(float), np.ones(len(rows)), share, 1, rng, None, True)
    values = np.linalg.eigvalsh(np.cov(rows.T, aweights=found.weights, ddof=0))
    assert values[-directions_needed(share)] < 1.1 * stopping_level(found.weights, WIDTH, 1)
    assert 0 < found.rounds <= 12
    basis = found.top.basis
    assert np.linalg.norm(found.centre - basis @ (basis.T @ found.centre)) < 3 / np.sqrt(share)


@pytest.mark.parametrize("shape", [(3000, 200), (100, 4000)])
def test_normal_rows_alone_are_not_filtered(shape):
    rng = np.random.default_rng(0)
    found = find_subspace(rng.normal(size=shape), np.ones(shape[0]), 0.1, 1, rng, None, True)
    assert found.rounds == 0
