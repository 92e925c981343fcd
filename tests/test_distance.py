"""The robust distance that the starts and the robust estimators share."""

import numpy as np
import pytest
import scipy.sparse as sp

import rankedrange as rr
from rankedrange._data.distance import Distance, robust_distance


@pytest.mark.parametrize("shape", [(5,), (5, 5)])
def test_a_distance_is_a_norm_however_the_rows_are_stored(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5)) * (rng.random((40, 5)) < 0.4)
    centre, scale = rng.normal(size=5), rng.normal(size=shape)
    expected = np.linalg.norm((X - centre) @ (scale if scale.ndim == 2 else np.diag(scale)), axis=1)
    for stored in (X, sp.csr_array(X)):
        np.testing.assert_allclose(Distance(centre, scale).of(stored), expected)
        np.testing.assert_allclose(Distance(centre, scale).of(stored), expected)  # the rows are unchanged


def test_rows_that_break_a_correlation_are_the_farthest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1)) + 0.05 * rng.normal(size=(500, 3))
    X[:50] = X[:50] / 10 + [1.2, -1.2, 0]  # ordinary in each feature
    distances = robust_distance(X * [1e-5, 1, 1e5]).of(X * [1e-5, 1, 1e5])
    assert distances[:50].min() > distances[50:].max()


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("numbers", [0, 2])
def test_a_dummy_makes_no_row_far_but_a_code_in_it_does(store, numbers):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((500, 6)) < [0.02, 0.2, 0.2, 0.35, 0.5, 0.8], rng.normal(size=(500, numbers))]
    y = X.sum(axis=1) + rng.normal(size=500)
    X[0, 1] = 99
    model = rr.RobustRegressor(random_state=0).fit(store(X), y)
    far = model.leverage(store(X)) > model.leverage_cutoff_
    assert far[0] and far.mean() < 0.04 and far[X[:, 1] == 1].mean() < 0.1
