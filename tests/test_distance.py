"""The robust distance that the starts and the robust estimators share."""

import numpy as np
import pytest
import scipy.sparse as sp

import rankedrange as rr


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [5, 300])
@pytest.mark.filterwarnings("ignore:Too few rows")
def test_a_distance_is_a_norm_however_the_rows_are_stored(d, store):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, d)) * (rng.random((40, d)) < 0.4)
    model = rr.RobustRegressor(random_state=0).fit(store(X), X[:, 0] + rng.normal(size=40))
    expected = model.leverage(X.copy())
    for stored in (X, sp.csr_array(X)):
        np.testing.assert_allclose(model.leverage(stored), expected)
        np.testing.assert_allclose(model.leverage(stored), expected)  # the rows are unchanged
    step = rng.normal(size=d)  # the square of a norm bends the same way everywhere
    bends = model.leverage(X + step) ** 2 + model.leverage(X - step) ** 2 - 2 * expected**2
    assert bends[0] > 0
    np.testing.assert_allclose(bends, bends[0])


def test_rows_that_break_a_correlation_are_the_farthest():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1)) + 0.05 * rng.normal(size=(500, 3))
    X[:50] = X[:50] / 10 + [1.2, -1.2, 0]  # ordinary in each feature
    X *= [1e-5, 1, 1e5]
    distances = rr.RobustRegressor(random_state=0).fit(X, rng.normal(size=500)).leverage(X)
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
