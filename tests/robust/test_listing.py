import numpy as np
import pytest

from benchmarks.synthetic import ADVERSARIES, decoys, far_directions, outnumbered
from quesift.robust import sift


def error(result, truth=0):
    return np.linalg.norm(result.means - truth, axis=1).min()


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("share", [0.05, 0.1, 0.2])
@pytest.mark.parametrize("width", [8, 400])
def test_a_short_list_holds_a_mean_near_the_normal_one(adversary, share, width):
    rng = np.random.default_rng(0)
    rows, _ = outnumbered(rng, ADVERSARIES[adversary], 3000, width, share)
    result = sift(rows + 100, share, rng)
    assert len(result.means) <= 2 / share
    # Near decoys are 1.5 / sqrt(share) away, and may be taken for the normal rows.
    limit = 1.6 if adversary == "near decoys" else 0.6
    assert error(result, 100) < limit / np.sqrt(share)


@pytest.mark.parametrize("share", [0.05, 0.1, 0.2])
def test_the_filter_runs_on_wide_rows_unless_switched_off(share):
    rng = np.random.default_rng(0)
    rows, normal = outnumbered(rng, far_directions, 3000, 400, share)
    result, unfiltered = sift(rows, share, rng), sift(rows, share, rng, filtering=False)
    assert result.rounds > 0
    assert result.weights[normal].mean() > 2 * result.weights[~normal].mean()
    assert unfiltered.rounds == 0
    assert unfiltered.weights.all()


@pytest.mark.parametrize("width", [16, 200])
def test_polishing_does_as_well_as_knowing_the_labels(width):
    rng = np.random.default_rng(0)
    rows, normal = outnumbered(rng, decoys, 2000, width, 0.1)
    result = sift(rows, 0.1, rng)
    assert len(result.means) == 10
    assert error(result, rows[normal].mean(axis=0)) < 1e-3
    assert result.shares == pytest.approx(np.full(10, 0.1))
    assert (result.members[result.nearest[-1]] == normal).all()


def test_normal_rows_may_have_heavy_tails_and_any_scale():
    rng = np.random.default_rng(0)
    rows, normal = outnumbered(rng, far_directions, 3000, 200, 0.1)
    rows[normal] /= np.sqrt(rng.chisquare(3, (normal.sum(), 1)))
    assert error(sift(rows / 1000, 0.1, rng, variance=1e-6)) < 2 / 1000


def test_wild_rows_are_pruned_without_a_round():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((1000, 200), dtype=np.float32)
    rows[:300] *= np.geomspace(10, 1e12, 300)[:, None]
    result = sift(rows, 0.1, rng)
    assert result.rounds == 0
    assert (result.weights == (np.arange(1000) >= 300)).all()
    assert error(result) < 2


@pytest.mark.parametrize("width", [4, 100])
def test_a_seed_keeps_a_cluster_that_the_draws_miss(width):
    class FirstRowOnly(np.random.Generator):
        def integers(self, high, size, **options):
            return super().integers(high if high == 2 else 1, size=size, **options)

        def random(self, size):
            return np.zeros(size)

    rows = np.random.default_rng(0).normal(size=(500, width))
    rows[400:, 0] += 20
    far = 20 * np.eye(width)[:1]
    rng = FirstRowOnly(np.random.PCG64(0))
    assert error(sift(rows, 0.1, rng), far) > 15
    assert error(sift(rows, 0.1, rng, seeds=far + 0.1), far) < 3
