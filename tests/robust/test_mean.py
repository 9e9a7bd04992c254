import numpy as np
import pytest

from quesift.robust import que_filter

SHARE = 0.1


def contaminated(width, directions, distances, count=4000):
    """The first tenth sit at these distances along some axes, otherwise like the rest."""
    rows = np.random.default_rng(width).standard_normal((count, width), dtype=np.float32)
    bad = np.arange(int(SHARE * count))
    rows[bad, bad % directions] += np.resize(distances, directions)[bad % directions]
    return rows, rows[len(bad) :].mean(axis=0)


def run(rows, **options):
    return que_filter(rows, np.random.default_rng(0), contamination=SHARE, **options)


@pytest.mark.parametrize("width", [16, 64, 256, 1024])
@pytest.mark.parametrize("directions", [1, 4])
def test_error_beyond_sampling_does_not_grow_with_width(width, directions):
    # At sqrt(d), the bad rows are about as far out as the clean ones, and move the mean by more
    # the wider the rows are.
    rows, clean_mean = contaminated(width, directions, 2 * np.sqrt(width))
    assert np.linalg.norm(rows.mean(axis=0) - clean_mean) > 0.09 * np.sqrt(width)
    assert np.linalg.norm(run(rows).mean - clean_mean) < np.sqrt(SHARE)


@pytest.mark.parametrize("distance", [1, 2, 3, 4, 6, 10, 1e4])
def test_no_distance_slips_under_the_filter(distance):
    rows, clean_mean = contaminated(100, 1, distance)
    assert np.linalg.norm(run(rows).mean - clean_mean) < 1.2 * np.sqrt(SHARE)


@pytest.mark.parametrize("shape", [(400, 1), (4000, 16), (2000, 500), (50, 2000)])
def test_clean_rows_stop_it_at_once(shape):
    result = run(3 * np.random.default_rng(1).normal(size=shape), variance=9)
    assert result.rounds == 0
    assert result.weights.all()


def test_many_directions_at_many_scales_take_few_rounds():
    rows, clean_mean = contaminated(300, 100, np.geomspace(60, 6000, 100))
    result = run(rows)
    assert result.rounds <= 6
    assert result.weights[400:].mean() > 0.95
    assert np.linalg.norm(result.mean - clean_mean) < np.sqrt(SHARE)


def test_a_wrong_variance_costs_at_most_twice_the_contamination():
    rows = 10 * np.random.default_rng(0).normal(size=(1000, 20))
    assert run(rows).weights.mean() == pytest.approx(1 - 2 * SHARE)
    assert run(rows, max_rounds=1).weights.mean() == pytest.approx(1 - SHARE)
