import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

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
    assert rr.plot.flips(make_pipeline(StandardScaler(), rr.RobustClassifier()).fit(X, given), ax) is ax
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


def test_the_band_follows_the_scale_through_a_search_and_a_pipeline():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (400, 1))
    y = np.exp(X[:, 0]) * (1 + 0.1 * rng.normal(size=400) + (np.arange(400) < 10))
    pipeline = make_pipeline(FunctionTransformer(np.exp), rr.RobustRegressor(random_state=0))
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, y)
    left, right = (figure := rr.plot.residuals(search, X, y).figure).axes
    aside = search.best_estimator_[-1].outlier_mask_
    np.testing.assert_allclose(
        right.lines[1].get_xydata(), np.c_[(fitted := search.predict(X)), y - fitted][aside]
    )
    assert aside[:10].all() and len(left.lines[1].get_xdata()) == aside.sum()
    across, up = right.collections[0].get_paths()[0].vertices.T
    scales = search.best_estimator_[-1].residual_cutoff_ / search.best_estimator_[-1].scale_
    assert 3 < scales < 4
    np.testing.assert_allclose(abs(up), 0.1 * scales * across, rtol=0.35)
    with pytest.raises(ValueError, match="one axes, or a pair"):
        rr.plot.residuals(search, X, y, [left] * 3)
    plt.close(figure)


def test_other_models_are_refused():
    with pytest.raises(ValueError, match="must be a fitted RobustClassifier"):
        rr.plot.flips(rr.RobustRegressor())
    with pytest.raises(ValueError, match="not fitted"):
        rr.plot.residuals(rr.RobustRegressor(), [[0]], [0])


def test_the_worst_rows_are_labelled_and_a_far_one_crushes_no_axis():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), [f"id{i}" for i in range(200)], ["a", "b"])
    y = X.sum(axis=1) + rng.uniform(-1, 1, 200) + 10 * np.arange(200) * (np.arange(200) < 8)
    X.iloc[100, 0] = 99999
    model = rr.RobustRegressor(random_state=0).fit(X, y)
    figure = rr.plot.residuals(model, X, y).figure
    figure.canvas.draw()
    for ax in figure.axes:
        assert [text.get_text() for text in ax.texts] == ["id100", "id7", "id6", "id5", "id4"]
        bulk = (ax.transData - ax.transAxes).transform(ax.lines[0].get_xydata())
        assert (np.ptp(bulk, axis=0) > 0.2).all()
    plt.close(figure)
