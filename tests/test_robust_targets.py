"""`RobustRegressor` on counts, ratings, floors, caps and skewed times, and the advice in its warnings."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("error::rankedrange.RankedRangeWarning")
TARGETS = {  # from a line and a generator
    "a fifth at a floor": lambda line, rng: (line + 0.1 * rng.normal(size=len(line))).clip(-1),
    "half at a cap": lambda line, rng: (line + rng.normal(size=len(line))).clip(max=0),
    "mostly zeros": lambda line, rng: (line + rng.normal(size=len(line)) - 1.5).clip(0),
    "zeros, then a gap": lambda line, rng: (
        (line > rng.normal(1, 1, len(line))) * rng.uniform(5, 9, len(line))
    ),
    "ratings": lambda line, rng: (4 + line / 4 + 0.3 * rng.normal(size=len(line))).round().clip(1, 5),
    "counts": lambda line, rng: rng.poisson(np.exp(line / 3 - 0.5)),
    "yes or no": lambda line, rng: line + rng.normal(size=len(line)) > 2,
    "times": lambda line, rng: line + rng.exponential(2, len(line)),
}


def draw(target, n=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    return X, target(X.to_numpy() @ [1, -0.5, 0.3], rng).astype(float)


def fit(X, y):
    return rr.RobustRegressor(random_state=0).fit(X, y)


@pytest.mark.parametrize("bad", [pytest.param(0, marks=pytest.mark.slow), 20])
@pytest.mark.parametrize("name", TARGETS)
def test_the_fit_is_near_least_squares_and_only_gross_errors_go(name, bad):
    (X, y), (new, new_y) = draw(TARGETS[name]), draw(TARGETS[name], 4000, seed=1)
    y[:bad] += np.ptp(y) * np.linspace(6, 30, bad) * (-1) ** (np.arange(bad) % 4 == 0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* lie at a (floor|cap)")
        model, peer = fit(X, y), LinearRegression().fit(X[bad:], y[bad:])
    assert model.outlier_mask_[:bad].all() and model.outlier_mask_[bad:].mean() < 0.02
    assert np.linalg.norm(model.coef_ - peer.coef_) < 0.2 * np.linalg.norm(peer.coef_)
    assert (model.summary().std_error > 0).all()
    low, high = model.predict_interval(new).T
    assert 0.9 < np.mean((low <= new_y) & (new_y <= high)) < 0.98
    assert (model.result_.set_aside <= model.outlier_mask_).all()
    assert rr.verify(model.problem(X, y), model.result_).ok


def test_a_code_for_a_missing_target_is_no_floor():
    X, y = draw(TARGETS["times"])
    y[:240] = -999
    model = fit(X, y)
    assert model.outlier_mask_[:240].all() and model.m_ <= 244


def test_ratings_that_mostly_repeat_a_feature_are_no_exact_fit():
    rng = np.random.default_rng(0)
    before = rng.integers(2, 7, (400, 1))
    after = before[:, 0] + rng.choice([-1, 0, 1], 400, p=[0.15, 0.7, 0.15]) + 50 * (np.arange(400) == 0)
    model = fit(before, after)
    assert list(np.flatnonzero(model.outlier_mask_)) == [0]
    assert model.scale_ == pytest.approx(np.sqrt(0.3), rel=0.15)


def test_rows_that_are_equal_by_chance_are_not_copies():
    rng = np.random.default_rng(0)
    treated = rng.random((300, 1)) < 0.3
    cured = treated[:, 0] != (rng.random(300) < 0.1)
    residuals = cured - LinearRegression().fit(treated, cured).predict(treated)
    assert fit(treated, cured).scale_ == pytest.approx(residuals.std(), rel=0.02)


def test_the_slope_of_exponential_times_is_that_of_their_mean():
    rng = np.random.default_rng(0)
    treated = rng.random((5000, 1)) < 0.5
    times = rng.exponential(1 + treated[:, 0])
    row = fit(treated, times).summary().loc["x0"]
    assert abs(row.coef - LinearRegression().fit(treated, times).coef_[0]) < row.std_error / 2


def test_outliers_just_beyond_an_exponential_tail_are_set_aside():
    X, y = draw(TARGETS["times"])
    y[:20] += np.linspace(18, 40, 20)
    model = fit(X, y)
    assert model.outlier_mask_[:20].all() and model.m_ <= 23


@pytest.mark.parametrize("heap", [lambda y: y.clip(-1.5, 1.5), lambda y: y * (abs(y) > 2)])
def test_heaped_targets_are_not_taken_for_rows_that_tilt_the_line(heap):
    X, y = draw(lambda line, rng: heap(line + 0.3 * rng.normal(size=len(line))), 2000)
    with warnings.catch_warnings(action="ignore", category=rr.RankedRangeWarning):
        assert fit(X, y).m_ < 10


def test_skew_does_not_admit_a_cluster_that_stands_apart():
    X, y = draw(lambda line, rng: line + rng.normal(size=len(line)))
    y[:120] += 6
    model = fit(X, y)
    assert model.outlier_mask_[:120].mean() > 0.97 and abs(model.intercept_) < 0.15


def saving(warnings):
    return int(str(warnings[0].message).split()[-1].rstrip("%.")) / 100


def test_the_advice_on_curved_features_names_them_all_and_ends_the_warning():
    X, y = draw(lambda line, rng: line + rng.normal(size=len(line)))
    X["b"], y = np.exp(X.b), y + X.c**2 + 3 * X.b
    with pytest.warns(rr.RankedRangeWarning, match="the logarithm of 'b' and the square of 'c' cuts") as said:
        before = fit(X, y)
    after = fit(X.assign(log=np.log(X.b), square=X.c**2), y)
    assert 1 - after.scale_ / before.scale_ == pytest.approx(saving(said), abs=0.1)


def test_the_advice_to_take_a_logarithm_ends_the_warning():
    X, y = draw(lambda line, rng: np.exp(line + 0.1 * rng.normal(size=len(line))))
    with pytest.warns(rr.RankedRangeWarning, match="curve in the fitted value. Fitting the logarithm of y"):
        fit(X, y)
    assert fit(X, np.log(y)).scale_ == pytest.approx(0.1, rel=0.1)


def test_the_advice_to_square_the_predictions_ends_the_warning():
    X, y = draw(lambda line, rng: line - 0.3 * line**2 + 0.3 * rng.normal(size=len(line)))
    with pytest.warns(rr.RankedRangeWarning, match="the square of this model's predictions"):
        model = fit(X, y)
    assert fit(X.assign(square=model.predict(X) ** 2), y).scale_ == pytest.approx(0.3, rel=0.1)


def test_a_floor_is_named_as_the_cause_of_its_curve():
    X, y = draw(TARGETS["a fifth at a floor"])
    with pytest.warns(rr.RankedRangeWarning, match="of the targets lie at a floor of -1.*other rows alone"):
        fit(X, y)
    np.testing.assert_allclose(fit(X[y > -1], y[y > -1]).coef_, [1, -0.5, 0.3], atol=0.02)


def test_a_slight_curve_gets_no_warning_however_certain():
    X, y = draw(lambda line, rng: line + 0.1 * line**2 + rng.normal(size=len(line)), 3000)
    line = X @ [1, -0.5, 0.3]
    assert fit(X, y).m_ < 10 and fit(X.assign(square=line**2), y).summary().p_value["square"] < 1e-10
