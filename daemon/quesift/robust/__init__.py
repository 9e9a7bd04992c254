"""Robust statistics on plain arrays: QUE scores, the QUE filter and SIFT's list of means.

Rows are finite and of shape (n, d). float32 stays float32, and no input is modified. All randomness
comes from the generator passed in.
"""

from quesift.robust.covariance import noise_edge
from quesift.robust.listing import Sifted, sift
from quesift.robust.mean import Filtered, que_filter
from quesift.robust.que import Que, default_sharpness, exact_que, fit_que
from quesift.robust.subspace import Eigenpairs, top_eigenpairs

__all__ = [
    "Eigenpairs",
    "Filtered",
    "Que",
    "Sifted",
    "default_sharpness",
    "exact_que",
    "fit_que",
    "noise_edge",
    "que_filter",
    "sift",
    "top_eigenpairs",
]
