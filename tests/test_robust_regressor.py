import contextlib
import pickle
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LinearRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("error::rankedrange.RankedRangeWarning")
REASON = (
    "only the ratios of the weights matter, and the random starts differ between weighted and repeated rows"
)
WEIGHTS = {f"check_sample_weight_equivalence_on_{kind}_data": REASON for kind in ("dense", "sparse")}
COEF = np.array([1.0, -2.0, 3.0, 0.5])


def draw(n=600, bad=0, kind="in y", noise=2.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    y = X @ COEF + 7 + noise * rng.normal(size=n)
    if kind == "leverage":
        X[:bad] += 4 * COEF
    else:
        y[:bad] += rng.uniform(20, 100, bad)
    return X, y


def fit(*data):
    return rr.RobustRegressor(random_state=0).fit(*data)


@parametrize_with_checks([rr.RobustRegressor()], expected_failed_checks=lambda estimator: WEIGHTS)
def test_scikit_learn_conventions(estimator, check):
    with warnings.catch_warnings(
        action="ignore", category=rr.RankedRangeWarning
    ):  # its data are tiny or random
        check(estimator)


@pytest.mark.parametrize(("bad", "kind"), [(0, "in y"), (270, "in y"), (60, "leverage"), (240, "leverage")])
def test_it_is_nearly_least_squares_on_the_good_rows(bad, kind):
    X, y = draw(bad=bad, kind=kind)
    model, ideal = fit(X, y), LinearRegression().fit(X[bad:], y[bad:])
    np.testing.assert_allclose(model.predict(X[bad:]), ideal.predict(X[bad:]), atol=0.3)
    assert model.outlier_mask_[:bad].all() and model.m_ == model.outlier_mask_.sum() <= bad + 6
    assert model.scale_ == pytest.approx(np.std(y[bad:] - ideal.predict(X[bad:])), rel=0.04)
    assert rr.verify(model.problem(X, y), model.result_).ok


def test_the_scale_is_consistent():
    model = fit(*draw(30_000, 9000))
    assert model.scale_ == pytest.approx(2, rel=0.012) and model.outlier_mask_[:9000].all()


def test_units_and_storage_do_not_matter():
    X, y = draw(bad=100)
    model = fit(X, y)
    for other in (X * [1e-6, 1, 1e5, -3] + [0, 1e6, 0, 5], sp.csr_array(X), X.astype(np.float32)):
        again = fit(other, 1e-8 * y)
        np.testing.assert_array_equal(again.outlier_mask_, model.outlier_mask_)
        np.testing.assert_allclose(1e8 * again.predict(other), model.predict(X), atol=1e-3)
        np.testing.assert_allclose(again.leverage(other), model.leverage(X), rtol=0.02)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_rare_and_collinear_dummies(store, seed):
    X, y = draw(300, seed=seed)
    level = np.minimum(np.arange(300) // 7, 10)  # ten levels of seven rows, each with two outliers
    bad = np.arange(300) % 7 < 2
    X, y = np.c_[X, np.eye(11)[level]], y + 15 * level + 60 * bad
    model = fit(store(X), y)
    assert model.outlier_mask_[bad].all() and model.outlier_mask_[~bad].sum() <= 4


@pytest.mark.parametrize("bad", [0, 200])
@pytest.mark.parametrize("constant", [False, True])
def test_an_exact_fit(bad, constant):
    X, y = draw(bad=bad, noise=0)
    y = np.where(np.arange(600) < bad, y, 7.0) if constant else y
    warned = pytest.warns(rr.RankedRangeWarning, match="67% of the targets equal 7. The fit is that constant")
    with warned if constant and bad else contextlib.nullcontext():
        model = fit(X, y)
    np.testing.assert_allclose(model.coef_, 0 if constant else COEF, atol=1e-8)
    assert model.scale_ == 0 and sorted(model.review(X, y).row) == list(range(bad)) and model.m_ == bad


def test_sample_weights():
    X, y = draw(bad=100)
    weights = np.random.default_rng(0).integers(0, 4, 600)
    model = fit(X, y, weights)
    kept = LinearRegression().fit(X, y, weights * ~model.outlier_mask_)
    np.testing.assert_allclose(model.coef_, kept.coef_, atol=1e-5)
    np.testing.assert_allclose(fit(X, y, weights / 777).coef_, model.coef_, atol=1e-5)
    assert model.outlier_mask_[:100][weights[:100] > 0].all() and model.m_ == weights @ model.outlier_mask_
    assert rr.verify(model.problem(X, y, weights), model.result_).ok


def test_review():
    X, y = draw(bad=50)
    X = pd.DataFrame(X, np.arange(600) + 1000)
    model = pickle.loads(stored := pickle.dumps(fit(X, y)))
    table = model.review(X, y)
    assert set(table.row) == set(X.index[model.outlier_mask_]) and b"rankedrange._" not in stored
    np.testing.assert_allclose(table.suggested, model.predict(X.loc[table.row]))
    np.testing.assert_allclose(table.score, abs(y[table.row - 1000] - table.suggested) / model.scale_)
    assert table.score.is_monotonic_decreasing
    assert set(model.review(*draw(100, 10, seed=1)).row[:10]) == set(range(10))


def test_too_few_rows_give_least_squares():
    X, y = draw(9, bad=1)
    with pytest.warns(rr.RankedRangeWarning, match="Too few rows"):
        model = fit(X, y)
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, atol=1e-6)


def test_mostly_spoilt_rows_get_a_warning():
    with pytest.warns(rr.RankedRangeWarning, match="more than half spoilt"):
        fit(*draw(bad=380, noise=1))


def test_bad_input_gets_the_usual_errors():
    X, y = draw(100)
    for arguments in ((np.where(X > 2, np.inf, X), y), (X, y[:-1]), (X, y * np.nan), (X, y, np.zeros(100))):
        with pytest.raises(ValueError) as usual:
            rr.AoRRRegressor().fit(*arguments)
        with pytest.raises(ValueError) as ours:
            fit(*arguments)
        assert str(ours.value) == str(usual.value)


@pytest.mark.parametrize(
    ("name", "known", "borderline"),
    [
        ("hbk", range(1, 11), []),  # 11 to 14 are far, but on the line
        ("starsCYG", [11, 20, 30, 34], [7, 9]),
        ("wood", [4, 6, 8, 19], []),
        ("telef", range(15, 21), [14, 21]),
    ],
)
def test_the_classic_sets(name, known, borderline, tmp_path):
    script = f"write.csv(robustbase::{name}, 'data.csv', row.names = FALSE)"
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", script], cwd=tmp_path).returncode:
        pytest.skip("R's robustbase, which holds the data, is not installed")
    table = np.loadtxt(tmp_path / "data.csv", delimiter=",", skiprows=1)
    flagged = set(np.flatnonzero(fit(table[:, :-1], table[:, -1]).outlier_mask_) + 1)
    assert flagged - set(borderline) == set(known)
