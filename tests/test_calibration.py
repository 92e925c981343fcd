"""The calibration that the classifiers share, against scikit-learn and against labels drawn from a known law."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from rankedrange._estimators.calibration import calibrate


def drawn(n, slope, shifts, floor=0.0):
    rng = np.random.default_rng(0)
    scores = 4 * rng.normal(size=(n, len(shifts)))
    chances = (1 - floor) * softmax(slope * scores + shifts, axis=1) + floor / len(shifts)
    return scores, (chances.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1), chances


def test_two_classes_get_a_weighted_logistic_regression_on_the_score():
    scores, y, _ = drawn(3000, 0.4, [0, -1])
    margin, weights = scores[:, 1:] - scores[:, :1], 1.0 + np.arange(3000) % 3
    peer = LogisticRegression(C=1e6, tol=1e-8).fit(margin, y, weights).predict_proba(margin)
    np.testing.assert_allclose(np.exp(calibrate(margin, y, weights).log_proba(margin)), peer, atol=1e-3)


@pytest.mark.parametrize(("n", "floor"), [(6000, "even"), (60_000, "by class")])
def test_a_known_law_is_found(n, floor):
    scores, y, chances = drawn(n, 0.7, [0, 1, -2], floor=0.1)
    fit = calibrate(scores, y, floor=floor)
    assert fit.floors.sum() == pytest.approx(0.1, abs=0.02)
    assert np.abs(np.exp(fit.log_proba(scores)) - chances).mean() < 0.01


def test_a_blend_finds_the_model_that_knows_from_soft_targets():
    scores, _, chances = drawn(2000, 0.7, [0, 1, -2])
    np.testing.assert_allclose(
        calibrate(np.stack([scores, scores[::-1]]), chances).slopes, [0.7, 0], atol=0.02
    )


def test_without_shifts_the_order_stays_even_for_scores_that_mislead():
    scores, y, _ = drawn(500, -1, [0, 1, -2])
    logs = calibrate(scores, y, shift=False, floor="even").log_proba(scores)
    np.testing.assert_array_equal(logs.argmax(axis=1), scores.argmax(axis=1))
