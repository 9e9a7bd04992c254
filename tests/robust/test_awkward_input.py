"""What every function of the package promises, whatever the rows."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quesift.robust import exact_que, fit_que, que_filter, sift, top_eigenpairs

CALLS = {
    "fit_que": lambda rows, rng: fit_que(rows, rng).scores(rows),
    "exact_que": lambda rows, rng: exact_que(rows).scores(rows),
    "que_filter": lambda rows, rng: que_filter(rows, rng, contamination=0.3).mean,
    "top_eigenpairs": lambda rows, rng: top_eigenpairs(rows, 5, rng).basis,
    "sift": lambda rows, rng: sift(rows, 0.25, rng).means,
}
FORMS = {
    "noise": lambda noise: noise,
    "constant": lambda noise: np.full_like(noise, 0.3),
    "zero": np.zeros_like,
    "rank one": lambda noise: noise[:, :1] * noise[:1],
    "two rows repeated": lambda noise: np.resize(noise[:2], noise.shape),
    "rare flags": lambda noise: 1.0 * (noise > 2.5),
    "heavy tails": lambda noise: noise / np.maximum(np.abs(noise[:, -1:]), 0.05) ** 2,
    "uneven columns": lambda noise: noise * np.geomspace(1, 1e-12, noise.shape[1]),
}
SIZES = st.sampled_from([1, 2, 3, 17, 41, 64, 65, 200, 270])
calls = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@calls
@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, database=None, max_examples=120)
@given(
    shape=st.tuples(SIZES, SIZES),
    form=st.sampled_from(list(FORMS)),
    scale=st.sampled_from([1e-30, 1e-9, 1, 30, 1e9]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_results_are_finite_repeatable_and_of_the_input_type(call, shape, form, scale, dtype):
    rows = (scale * FORMS[form](np.random.default_rng(0).normal(size=shape))).astype(dtype)
    rows.flags.writeable = False
    result = call(rows, np.random.default_rng(1))
    assert result.size
    assert result.dtype == dtype
    assert np.isfinite(result).all()
    assert np.array_equal(result, call(rows, np.random.default_rng(1)))


@calls
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.ones(5), "shape"),
        (np.ones((0, 5)), "shape"),
        (np.array([[1, np.nan], [2, 3]]), "finite"),
        (np.array([[1, 1e30], [2, 3]], np.float32), "small enough"),
    ],
)
def test_bad_rows_are_refused_by_name(call, rows, cause):
    with pytest.raises(ValueError, match=cause):
        call(rows, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (fit_que, {"sharpness": -1}, "sharpness"),
        (fit_que, {"weights": np.zeros(3)}, "weights"),
        (que_filter, {"contamination": 0.5}, "contamination"),
        (que_filter, {"contamination": 0.1, "variance": -1}, "variance"),
        (top_eigenpairs, {"k": 0}, "k must"),
        (sift, {"min_share": 0}, "min_share"),
        (sift, {"min_share": 0.1, "variance": 0}, "variance"),
    ],
)
def test_bad_options_are_refused_by_name(function, options, cause):
    with pytest.raises(ValueError, match=cause):
        function(np.eye(3), rng=np.random.default_rng(0), **options)


def test_scipy_is_not_imported():
    code = "import sys, quesift.robust; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
