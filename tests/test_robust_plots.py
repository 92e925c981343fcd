import matplotlib.pyplot as plt
import numpy as np
import pytest

import rankedrange as rr

plt.switch_backend("Agg")


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close(figure)


def test_flips_run_from_the_true_class_to_the_given_label(ax):
    y = np.arange(600) % 3
    X = np.random.default_rng(0).normal(size=(600, 3)) + 4 * np.eye(3)[y]
    given = np.where((y == 2) & (np.arange(600) < 150), 0, y)
    assert rr.plot.flips(rr.RobustClassifier().fit(X, given), ax) is ax
    np.testing.assert_allclose(ax.images[0].get_array().filled(0), [[0, 0, 0], [0, 0, 0], [25, 0, 0]], atol=3)


def test_residuals_tell_good_leverage_from_bad(ax):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    X[:10] += 20
    y = X.sum(axis=1) + rng.uniform(-1, 1, 100) + 30 * (np.arange(100) < 4)
    model = rr.RobustRegressor(random_state=0).fit(X, y)
    fitting, suspect = rr.plot.residuals(model, X, y, ax).lines[:2]
    assert len(suspect.get_xdata()) == 4 and min(suspect.get_xdata()) > model.leverage_cutoff_
    assert (fitting.get_xdata() > 3 * model.leverage_cutoff_).sum() == 6


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="must be a fitted RobustClassifier"):
        rr.plot.flips(rr.RobustRegressor())
    with pytest.raises(ValueError, match="not fitted"):
        rr.plot.residuals(rr.RobustRegressor(), [[0]], [0])
