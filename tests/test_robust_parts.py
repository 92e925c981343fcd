"""The pieces of the estimate of label noise, each against a slow and obvious twin."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression

from rankedrange._estimators.robust import flips, geometry, latent


def labelled(classes, n=150):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4)) + 1
    y = (X @ rng.normal(size=(4, classes)) / 2 + rng.gumbel(size=(n, classes))).argmax(axis=1)
    return X, flips.Labels(y, rng.integers(3, size=n), np.ones(n), ~np.eye(classes, dtype=bool))


def test_the_gradient_of_the_posterior():
    rng, (_, labels) = np.random.default_rng(1), labelled(3)
    labels = labels._replace(weights=rng.random(150))
    posterior = flips._Posterior(rng.normal(size=(3, 150)), labels, labels.pairs, 1.5)
    z = rng.normal(size=len(posterior.steps))
    np.testing.assert_allclose(posterior(z)[1], approx_fprime(z, lambda z: posterior(z)[0], 1e-6), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_without_flips_the_fit_and_its_held_out_scores_are_scikit_learns(classes):
    X, labels = labelled(classes)
    model, y, tables = latent.Narrow(X, classes), labels.given, labels.uniform_tables(0)
    theta = model.zero
    for _ in range(4):
        theta, held_out, _ = model.fit(theta, labels, tables, 2.0)
    peer, (coef, intercept) = LogisticRegression(C=0.5, tol=1e-9, max_iter=1000), model.coefficients(theta)
    seen = flips.softmax(coef @ X.T + intercept[:, None]).T
    np.testing.assert_allclose(seen, peer.fit(X, y).predict_proba(X), atol=1e-4)
    refitted = [peer.fit(np.delete(X, i, 0), np.delete(y, i)).predict_proba(X[[i]])[0] for i in range(10)]
    error = np.abs(flips.softmax(held_out).T[:10] - refitted).max()
    assert error < 0.1 * np.abs(seen[:10] - refitted).max()


def test_folds_and_the_hessian_reach_the_same_fit():
    X, labels = labelled(3)
    tables, wide = labels.uniform_tables(0.1), latent.Wide(X, labels.given, 3, np.random.default_rng(0))
    fit = wide.fit(wide.zero, labels, tables, 1.0)
    again = latent.Narrow(X, 3).fit(fit.theta, labels, tables, fit.next_penalty)
    np.testing.assert_allclose(again.theta, fit.theta, atol=0.02)


def test_units_ignore_gross_rows_and_storage():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(5, 2, 500), rng.random(500) < 0.2, np.zeros(500), np.full(500, 0.1)])
    X[:25, 0], X[25:30, 1] = 999_999, 999_999
    for stored in (X, sp.csr_array(X)):
        gross = geometry.gross_distance(stored)
        np.testing.assert_allclose(1 / gross.scale[:2], X[30:, :2].std(axis=0))
        np.testing.assert_array_equal(gross.exceeded(stored), np.arange(500) < 30)
