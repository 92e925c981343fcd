"""The pieces of the estimate of label noise, each against a slow and obvious twin."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression

from rankedrange._estimators.robust import geometry, latent, noise
from rankedrange._estimators.robust.labels import Labels, one_hot


def labelled(classes, n=150):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4)) + 1
    y = (X @ rng.normal(size=(4, classes)) / 2 + rng.gumbel(size=(n, classes))).argmax(axis=1)
    return X, Labels.plain(y, classes)._replace(sources=rng.integers(3, size=n), weights=rng.random(n))


def test_the_noise_model_and_its_gradient():
    rng, (_, labels) = np.random.default_rng(1), labelled(3)
    scores = noise.Scores.of_any_scale(rng.normal(size=(2, 3, 150)))
    fit = noise.NoiseFit(scores, labels, 3)
    point = rng.normal(size=len(fit.units))

    def value(z):
        deviations = z * fit.units / fit.sds
        return deviations @ deviations / 2 - fit.noise(z).log_likelihoods(scores.values, labels).sum()

    assert fit(point)[0] == pytest.approx(value(point), rel=1e-6)
    np.testing.assert_allclose(fit(point)[1], approx_fprime(point, value, 1e-6), atol=1e-4)

    model = fit.noise(point)
    odds = np.eye(3) + model.pair_odds * model.source_odds[:, None]
    tables = (odds / odds.sum(axis=2, keepdims=True))[labels.sources]
    np.testing.assert_allclose(model.chances(labels), tables[np.arange(150), :, labels.given].T)
    expected = np.einsum("ji,ijk->ki", model.probabilities(scores.values), tables)
    np.testing.assert_allclose(model.label_probabilities(scores.values, labels), expected)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("width", [4, latent.MOST_ROTATED + 1])
def test_without_flips_each_fold_is_scikit_learns_fit(classes, width):
    X, labels = labelled(classes)
    padded, train = sp.csr_array(np.pad(X, [(0, 0), (0, width - 4)])), np.arange(150) % 3 != [[0], [1], [2]]
    model = latent.LatentModel(padded, train, classes)
    theta = model.zero
    for _ in range(3):
        theta = model.fit(theta, one_hot(labels.given, classes), labels.weights, 2.0)
    for rows, scores, coef, intercept in zip(
        train, model.scores(theta), *model.coefficients(theta), strict=True
    ):
        peer = LogisticRegression(C=0.5, tol=1e-9).fit(X[rows], labels.given[rows], labels.weights[rows])
        np.testing.assert_allclose(noise.softmax(scores).T, peer.predict_proba(X), atol=0.01)
        np.testing.assert_allclose(padded @ coef.T + intercept, scores.T, atol=1e-5)  # float32


def test_units_ignore_gross_rows_and_storage():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(5, 2, 500), rng.random(500) < 0.2, np.zeros(500), np.full(500, 0.1)])
    X[:25, 0], X[25:30, 1] = 999_999, 999_999
    for stored in (X, sp.csr_array(X)):
        gross = geometry.gross_distance(stored)
        np.testing.assert_allclose(1 / gross.scale[:2], X[30:, :2].std(axis=0))
        np.testing.assert_array_equal(gross.exceeded(stored), np.arange(500) < 30)
