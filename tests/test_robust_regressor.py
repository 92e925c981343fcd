import pickle
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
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
    # The checks' data are tiny or random.
    with warnings.catch_warnings(action="ignore", category=rr.RankedRangeWarning):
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


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize(("coef", "bad"), [(COEF, 0), (COEF, 200), (0 * COEF, 0), (0 * COEF, 1)])
def test_an_exact_fit(coef, bad, kind):
    X, _ = draw()
    y = X @ coef + 7 + np.random.default_rng(0).uniform(20, 100, 600) * (np.arange(600) < bad)
    model = fit(X.astype(kind), y.astype(kind))
    np.testing.assert_allclose(model.coef_, coef, atol=100 * np.finfo(kind).eps)
    assert model.scale_ == 0 and model.m_ == bad
    assert sorted(model.review(X.astype(kind), y.astype(kind)).row) == list(range(bad))


def good_rows_alone(X, y, bad):
    design = np.c_[np.ones(len(y)), (X - X[bad:].mean(axis=0)) / X[bad:].std(axis=0)][bad:]
    return design @ np.linalg.lstsq(design, y[bad:])[0]


@pytest.mark.parametrize(("degree", "store"), [(3, sp.csr_array), (4, np.asarray)])
def test_raw_powers_of_a_year_give_what_centred_ones_do(degree, store):
    rng = np.random.default_rng(0)
    year = rng.uniform(2010, 2024, 300)
    t = (year - 2017) / 7
    y = 4 * t**2 - 8 * t**degree + 0.3 * rng.normal(size=300) + 15 * (np.arange(300) < 25)
    raw, centred = store(np.vander(year, degree + 1)[:, :-1]), np.vander(t, degree + 1)[:, :-1]
    model, ideal = fit(raw, y), fit(centred, y)
    assert ideal.outlier_mask_[:25].all() and (model.outlier_mask_ == ideal.outlier_mask_).all()
    np.testing.assert_allclose(model.predict_interval(raw), ideal.predict_interval(centred), atol=0.01)
    assert model.summary().p_value["x0"] == pytest.approx(ideal.summary().p_value["x0"], abs=1e-6)


@pytest.mark.parametrize("case", ["date", "date that matters", "shifted y"])
def test_single_precision_does_not_make_noise_an_exact_fit(case):
    X, y = draw(bad=60, noise=1)
    days = np.random.default_rng(1).integers(0, 28, 600)
    X = np.c_[X, 20240101 + days].astype(np.float32)
    y = y + {"date": 0, "date that matters": X[:, 4].astype(float), "shifted y": 1e6}[case]
    single, double = fit(X, y), fit(X.astype(float), y)
    assert single.scale_ == pytest.approx(1, abs=0.1) and single.outlier_mask_[:60].all()
    np.testing.assert_allclose(single.summary(), double.summary(), rtol=1e-6)


def test_a_total_that_is_rounded_to_single_precision_is_still_collinear():
    X, y = draw(bad=60)
    X = np.c_[X + 10, X[:, 0] + X[:, 1] + 20].astype(np.float32)
    model = fit(X, y)
    assert model.outlier_mask_[:60].all() and abs(model.coef_).max() < 4
    with pytest.warns(rr.RankedRangeWarning, match=r"'x0', 'x1', 'x4'\] are undefined"):
        assert model.summary().std_error[["x2", "x3"]].notna().all()


@pytest.mark.parametrize("code", [1e4, 1e40])
def test_a_code_in_a_feature_costs_only_its_rows(code):
    X, y = draw()
    X[:60, 0] = code
    model = fit(X, y)
    assert model.outlier_mask_[:60].all() and model.m_ <= 63
    np.testing.assert_allclose(model.predict(X[60:]), good_rows_alone(X, y, 60), atol=0.15)


def test_shifted_sparse_columns_give_the_summary_of_dense_ones():
    X, y = draw(bad=50)
    X = np.c_[X + 1e6, np.arange(600) % 10 == 0]
    np.testing.assert_allclose(fit(sp.csr_array(X), y).summary(), fit(X, y).summary(), rtol=1e-6)


@pytest.mark.slow
def test_too_many_features_to_invert():
    rng = np.random.default_rng(0)
    X = sp.random_array((6000, 1010), density=0.005, random_state=rng, format="csr")
    y = X @ rng.normal(size=1010) + 0.1 * rng.normal(size=6000) + 30 * (np.arange(6000) < 20)
    model = fit(X, y)
    low, high = model.predict_interval(X).T
    assert model.outlier_mask_[:20].all() and model.m_ < 120 and np.mean((low < y) & (y < high)) > 0.93
    with pytest.raises(ValueError, match="up to 1000 features"):
        model.summary()


def test_a_far_cluster_is_judged_as_one_by_a_fit_without_it():
    """It lies 5 scales off, where a line through it fits the other rows almost as well."""
    unlisted = 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 3))
        y = X @ [0.5, 0.3, 0] + rng.normal(size=200)
        X[:20, 0] += 10
        model = fit(X, y)
        assert model.outlier_mask_[:20].all() and model.m_ <= 23
        assert sorted(model.review(X, y).row) == list(np.flatnonzero(model.outlier_mask_))
        unlisted += (abs(y - model.predict(X))[:20] < model.residual_cutoff_).sum()
        np.testing.assert_allclose(
            model.problem(X, y).losses(model.result_.coef, model.result_.intercept), model.losses_
        )
        assert rr.verify(model.problem(X, y), model.result_).ok
    assert unlisted > 0  # some rows went for their neighbours' sake alone


def test_a_far_cluster_on_the_line_sharpens_the_fit():
    X, y = draw(200)
    X[:20, 0] += 30
    y[:20] += 30 * COEF[0]
    model = fit(X, y)
    assert not model.outlier_mask_[:20].any() and model.summary().std_error["x0"] < 0.03


@pytest.mark.parametrize(("kind", "most"), [("a feature times 3", 0.15), ("y shuffled", 0.04)])
def test_bad_rows_that_shade_into_the_good_ones_do_not_tilt_the_line(kind, most):
    errors = []
    for seed in range(3):
        X, y = draw(1000, noise=1, seed=seed)
        if kind == "y shuffled":
            y[:200] = np.roll(y[:200], 1)
        else:
            X[:100, 1] *= 3
        model, ideal = fit(X, y), LinearRegression().fit(X[200:], y[200:])
        errors.append(np.linalg.norm(model.coef_ - ideal.coef_))
        assert model.outlier_mask_[200:].mean() < 0.01
        assert sorted(model.review(X, y).row) == list(np.flatnonzero(model.outlier_mask_))
    assert np.mean(errors) < most
    assert rr.verify(model.problem(X, y), model.result_).ok


@pytest.mark.parametrize(("n", "d"), [(5, 1), (6, 1), (9, 4), (25, 10)])
def test_a_typo_in_a_small_table_is_set_aside(n, d):
    for seed in range(2):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n, d))
        y = X.sum(axis=1) + 0.1 * rng.normal(size=n) + 100 * (np.arange(n) == 0)
        model = fit(X, y)
        assert model.outlier_mask_[0] and model.m_ <= 1 + n // 20
        np.testing.assert_allclose(model.predict(X[1:]), good_rows_alone(X, y, 1), atol=0.3)


def test_sample_weights():
    X, y = draw(bad=100)
    weights = np.random.default_rng(0).integers(0, 4, 600)
    model = fit(X, y, weights)
    kept = LinearRegression().fit(X, y, weights * ~model.outlier_mask_)
    np.testing.assert_allclose(model.coef_, kept.coef_, atol=1e-5)
    np.testing.assert_allclose(fit(X, y, weights / 777).coef_, model.coef_, atol=1e-5)
    assert model.outlier_mask_[:100][weights[:100] > 0].all() and model.m_ == weights @ model.outlier_mask_
    assert rr.verify(model.problem(X, y, weights), model.result_).ok


@pytest.mark.parametrize("seed", range(2))
def test_weights_do_not_decide_which_rows_look_bad(seed):
    X, y = draw(50, bad=5, seed=seed)
    weights = np.random.default_rng(seed).lognormal(0, 2, 50)
    weights[0] = 2 * weights.sum()  # an outlier holds most of the weight
    model = fit(X, y, weights)
    assert model.outlier_mask_[:5].all() and (model.outlier_mask_ == fit(X, y).outlier_mask_).all()
    np.testing.assert_allclose(
        model.coef_, LinearRegression().fit(X, y, weights * ~model.outlier_mask_).coef_
    )
    assert sorted(model.review(X, y).row) == list(np.flatnonzero(model.outlier_mask_))
    assert rr.verify(model.problem(X, y, weights), model.result_).ok


def test_the_scale_follows_weights_of_one_over_the_variance():
    (X, line), rng = draw(2000, noise=0), np.random.default_rng(1)
    sigma = rng.lognormal(0, 1, 2000)
    y = line + sigma * (rng.normal(size=2000) + 10 * (np.arange(2000) < 30))
    model = pickle.loads(pickle.dumps(fit(X[:600], y[:600], sigma[:600] ** -2)))
    aside = model.outlier_mask_
    assert aside[:30].all() and aside.sum() <= 33
    peer = LinearRegression().fit(X[:600], y[:600], ~aside / sigma[:600] ** 2)
    np.testing.assert_allclose(model.coef_, peer.coef_)
    theory = np.sqrt(np.linalg.inv(X[30:600].T / sigma[30:600] ** 2 @ X[30:600]).diagonal())
    np.testing.assert_allclose(model.summary().std_error[1:], theory, rtol=0.35)
    backwards = model.review(X[599::-1], y[599::-1])  # it knows its rows without being given their weights
    assert sorted(599 - backwards.row) == list(np.flatnonzero(aside))
    low, high = model.predict_interval(X[600:]).T
    assert 0.93 < np.mean((low < y[600:]) & (y[600:] < high)) < 0.97
    assert rr.verify(model.problem(X[:600], y[:600], sigma[:600] ** -2), model.result_).ok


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
    X, y = draw(6, bad=1)
    with pytest.warns(rr.RankedRangeWarning, match="Too few rows"):
        model = fit(X, y)
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(X, y).coef_, atol=1e-6)


def test_mostly_spoilt_rows_get_a_warning():
    with pytest.warns(rr.RankedRangeWarning, match="more than half spoilt"):
        fit(*draw(bad=380, noise=1))
    X, y = draw(noise=0.2)
    y[:380] = np.random.default_rng(1).permutation(y[:380])
    with pytest.warns(rr.RankedRangeWarning, match="more than half spoilt"):
        fit(X, y)


def test_bad_input_gets_the_usual_errors():
    X, y = draw(100)
    for arguments in ((np.where(X > 2, np.inf, X), y), (X, y[:-1]), (X, y * np.nan), (X, y, np.zeros(100))):
        with pytest.raises(ValueError) as usual:
            rr.AoRRRegressor().fit(*arguments)
        with pytest.raises(ValueError) as ours:
            fit(*arguments)
        assert str(ours.value) == str(usual.value)


def test_score_refuses_weights_in_another_order_as_fit_does():
    X, y = draw(50)
    X, weights = pd.DataFrame(X), pd.Series(np.arange(50.0))
    model = fit(X, y)
    assert model.score(X, y, weights) == r2_score(y, model.predict(X), sample_weight=weights)
    for method in fit, model.score:
        with pytest.raises(ValueError, match="sample_weight has X's index in another order"):
            method(X, y, weights[::-1])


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
