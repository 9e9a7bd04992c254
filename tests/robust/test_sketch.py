import numpy as np
import pytest
from scipy.linalg import hadamard

from quesift.robust.sketch import hadamard_sketch


def test_columns_are_distinct_hadamard_columns_under_one_set_of_signs():
    sketch = hadamard_sketch(64, 8, np.random.default_rng(0)) * np.sqrt(8)
    # Multiplying by one column cancels the signs, and Hadamard columns are closed under it.
    matches = hadamard(64).T @ (sketch * sketch[:, :1]) / 64
    assert np.allclose(matches.max(axis=0), 1)
    assert len(set(matches.argmax(axis=0))) == 8


@pytest.mark.parametrize("size", [5, 16, 37])
def test_sketch_times_its_transpose_averages_to_the_identity(size):
    rng = np.random.default_rng(0)
    sketches = np.hstack([hadamard_sketch(size, 4, rng) for _ in range(2000)])
    assert np.abs(sketches @ sketches.T / 2000 - np.eye(size)).max() < 0.06


def test_random_signs_keep_a_hadamard_column_from_vanishing():
    sketch = hadamard_sketch(1024, 64, np.random.default_rng(0))
    lengths = np.square(hadamard(1024) @ sketch).sum(axis=1) / 1024
    assert lengths.min() > 0.4
    assert lengths.max() < 2


def test_full_width_is_exact():
    sketch = hadamard_sketch(5, 8, np.random.default_rng(0))
    assert np.allclose(sketch @ sketch.T, np.eye(5))
