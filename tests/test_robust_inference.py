"""`RobustRegressor` where the noise is unequal or skewed, rows repeat or tie, and uncertainty is reported."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy import stats
from sklearn.linear_model import LinearRegression

import rankedrange as rr

pytestmark = pytest.mark.filterwarnings("error::rankedrange.RankedRangeWarning")
COEF = np.array([1.0, -2.0, 0.5])
SCALES = {
    "equal": lambda X: np.ones(len(X)),
    "feature": lambda X: np.exp(0.6 * X[:, 2]),
    "fitted": lambda X: np.exp(0.3 * X @ COEF),
    "group": lambda X: np.where(X[:, 0] > 0.5, 4.0, 1.0),
    "both ends": lambda X: 0.5 + np.abs(X[:, 0]),
}


def draw(n=600, scale="equal", seed=0, noise=np.random.Generator.standard_normal):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, X @ COEF + 7 + SCALES[scale](X) * noise(rng, size=n)


def fit(*data):
    return rr.RobustRegressor(random_state=0).fit(*data)


def inside(intervals, y):
    return np.mean((intervals[:, 0] <= y) & (y <= intervals[:, 1]))


@pytest.mark.parametrize("scale", SCALES)
def test_each_row_is_judged_by_its_own_scale(scale):
    (X, y), (new, new_y) = draw(1000, scale), draw(4000, scale, seed=1)
    y[:50] += 8 * SCALES[scale](X[:50])
    model = fit(X, y)
    assert model.outlier_mask_[:50].mean() > 0.95 and model.outlier_mask_[50:].mean() < 0.02
    assert np.median(np.abs(np.log(model.predict_scale(new) / SCALES[scale](new)))) < 0.2
    assert (np.ptp(model.predict_scale(new)) == 0) == (scale == "equal")
    assert 0.93 < inside(model.predict_interval(new), new_y) < 0.97
    assert rr.verify(model.problem(X, y), model.result_).ok and model.m_ == model.outlier_mask_.sum()
    table = model.review(X, y)
    assert sorted(table.row) == list(np.flatnonzero(model.outlier_mask_))
    np.testing.assert_allclose(table.score, (abs(y - model.predict(X)) / model.predict_scale(X))[table.row])


def test_noise_in_proportion_to_the_target_keeps_the_largest_rows():
    rng = np.random.default_rng(0)
    size = rng.lognormal(3, 1, (800, 1))
    model = fit(size, 2 * size[:, 0] * (1 + 0.15 * rng.normal(size=800)))
    assert model.outlier_mask_[size[:, 0] > np.quantile(size, 0.9)].mean() < 0.04
    np.testing.assert_allclose(model.predict_scale([[10], [100]]), [3, 30], rtol=0.2)


@pytest.mark.parametrize("kind", ["cluster", "scattered"])
def test_a_varying_scale_hides_no_bad_leverage_points(kind):
    X, y = draw(600, "fitted")
    # The cluster lies about 3 of the widest scales from the line, on the side where the noise is widest.
    X[:90] = X[:90] / 4 + 4 * COEF if kind == "cluster" else 8 * X[:90]
    model = fit(X, y)
    beyond_any_noise = abs(y - X @ COEF - 7) > 3 * SCALES["fitted"](X[90:]).max()
    assert model.outlier_mask_[slice(90) if kind == "cluster" else beyond_any_noise].all()
    assert np.ptp(model.predict_scale(X)) > 0 and rr.verify(model.problem(X, y), model.result_).ok
    np.testing.assert_allclose(model.coef_, COEF, atol=0.25)  # least squares is off by about 1.8


def test_a_varying_scale_with_other_units_storage_and_weights():
    X, y = draw(400, "feature")
    y[:20] += 30
    model = pickle.loads(stored := pickle.dumps(fit(X, y)))
    assert b"rankedrange._" not in stored
    for other in (X * [1e-6, 1, 1e5] + [0, 1e4, 0], sp.csr_array(X)):
        again = fit(other, 1e-8 * y)
        np.testing.assert_allclose(1e8 * again.predict_interval(other), model.predict_interval(X), atol=0.02)
    weights = np.random.default_rng(0).integers(0, 4, 400)
    model = fit(X, y, weights)
    peer = LinearRegression().fit(
        X, y, weights * ~model.outlier_mask_ / model.predict_scale(X).clip(model.scale_)
    )
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-5)
    assert (
        model.m_ == weights @ model.outlier_mask_
        and rr.verify(model.problem(X, y, weights), model.result_).ok
    )


@pytest.mark.parametrize(
    ("n", "d", "copies"), [(30, 10, 1), pytest.param(60, 20, 1, marks=pytest.mark.slow), (30, 5, 3)]
)
def test_small_clean_samples_keep_their_rows(n, d, copies):
    aside, scales = [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n, d)), rng.normal(size=n)
        model = fit(np.tile(X, (copies, 1)), np.tile(y, copies))
        aside.append(model.outlier_mask_.mean())
        scales.append(model.scale_)
    assert np.mean(aside) < 0.02 and np.mean(scales) == pytest.approx(1, abs=0.15)


def test_copies_of_a_bad_row_are_all_set_aside():
    X, y = draw(100)
    X[:15], y[:15] = 4 * COEF, 0
    model = fit(X, y)
    assert model.outlier_mask_[:15].all() and model.m_ <= 17


def test_the_summary_is_the_sandwich_of_least_squares():
    X, y = draw(2000, noise=lambda rng, size: rng.uniform(-1, 1, size))  # no row comes near the cutoff
    y[:200] += 50
    table = fit(pd.DataFrame(X * [1, 1e3, 1] + 5, columns=list("abc")), y).summary(0.9)
    assert list(table.index) == ["intercept", *"abc"]
    assert list(table.columns) == ["coef", "std_error", "low", "high", "p_value"]
    design = np.c_[np.ones(1800), X[200:] * [1, 1e3, 1] + 5]
    pulls = np.linalg.pinv(design)
    residuals, leverages = y[200:] - design @ pulls @ y[200:], np.einsum("ij,ji->i", design, pulls)
    errors = np.sqrt(pulls**2 @ (residuals**2 / (1 - leverages)))
    np.testing.assert_allclose(table.coef, pulls @ y[200:], rtol=1e-5)
    np.testing.assert_allclose(table.std_error, errors, rtol=1e-4)
    np.testing.assert_allclose(table.high - table.coef, stats.norm.isf(0.05) * errors, rtol=3e-3)


def sites(count, size, seed=0):
    """The first feature and most of the noise are the site's own."""
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    X = np.c_[rng.normal(size=count)[site], rng.normal(size=len(site))]
    return X, X.sum(axis=1) + rng.uniform(-2, 2, count)[site] + rng.uniform(-1, 1, len(site)), site


def test_groups_give_the_cluster_sandwich():
    X, y, site = sites(300, np.arange(300) % 7 + 1)
    y[::20] += 50
    order = np.random.default_rng(0).permutation(len(y))
    X, y, site = X[order], y[order], site[order]
    model = rr.RobustRegressor(random_state=0).fit(X, y, groups=[f"site {each}" for each in site])
    kept, plain = y < 25, fit(X, y)
    design = np.c_[np.ones(len(y)), X][kept]
    pulls = np.linalg.pinv(design)
    sums = [np.bincount(site[kept], pull * (y[kept] - design @ pulls @ y[kept])) for pull in pulls]
    np.testing.assert_allclose(model.summary().std_error, np.linalg.norm(sums, axis=1), rtol=0.02)
    assert model.summary().std_error["x0"] > 1.6 * plain.summary().std_error["x0"]
    np.testing.assert_array_equal(model.coef_, plain.coef_)
    alone = rr.RobustRegressor(random_state=0).fit(X, y, groups=np.arange(len(y)))
    np.testing.assert_allclose(alone.summary(), plain.summary())


def test_few_groups_give_few_degrees_of_freedom():
    X, y, site = sites(5, 40)
    row = rr.RobustRegressor(random_state=0).fit(X, y, groups=site).summary().loc["x0"]
    assert (row.high - row.coef) / row.std_error >= stats.t.isf(0.025, 4) - 1e-9


def test_groups_that_cannot_be_used_are_refused():
    X, y, site = sites(5, 4)
    for groups, message in [
        (site[1:], "groups has 19 rows"),
        (0 * site, "only one group"),
        (np.where(site == 2, np.nan, site), "groups"),
        (pd.Series(site)[::-1], "another order"),
    ]:
        with pytest.raises(ValueError, match=message):
            rr.RobustRegressor().fit(pd.DataFrame(X), y, groups=groups)


def test_an_interval_ends_at_zero_at_the_level_of_its_p_value():
    X, y = draw(40)
    model = fit(X, y - X[:, 2] / 4)
    row = model.summary(1 - model.summary().p_value["x2"]).loc["x2"]
    assert min(abs(row.low), abs(row.high)) < 1e-8 < row.std_error


def test_standard_errors_allow_for_the_trimming():
    X, y = draw(20_000, noise=lambda rng, size: rng.standard_t(3, size))
    model = fit(X, y)
    cut, noise = model.residual_cutoff_, stats.t(3)
    slope = 2 * noise.cdf(cut) - 1 - 2 * cut * noise.pdf(cut)
    theory = np.sqrt(noise.expect(np.square, lb=-cut, ub=cut) / 20_000) / slope
    assert slope < 0.92 and model.summary().std_error.mean() == pytest.approx(theory, rel=0.04)


def test_collinear_columns_are_named():
    X, y = draw(200)
    level = np.eye(2)[np.arange(200) % 2]
    X = pd.DataFrame(np.c_[X, level, np.full(200, 3)], columns=[*"abc", "odd", "even", "constant"])
    with pytest.warns(
        rr.RankedRangeWarning, match=r"\['intercept', 'odd', 'even', 'constant'\] are undefined"
    ):
        table = fit(X, y).summary()
    assert table.coef.notna().all() and table.drop(index=[*"abc"], columns="coef").isna().all(axis=None)
    np.testing.assert_allclose(table.loc[[*"abc"]], fit(X.iloc[:, :4], y).summary().loc[[*"abc"]], atol=1e-4)


def test_a_category_of_one_row_is_as_uncertain_as_the_noise():
    X, y = draw(200)
    model = fit(np.c_[X, np.arange(200) == 0], y)
    assert model.summary().std_error["x3"] == pytest.approx(model.scale_, rel=0.05)


def test_without_spare_rows_there_is_no_uncertainty_to_report():
    X, y = draw(4)
    with pytest.warns(rr.RankedRangeWarning, match="Too few rows"):
        model = fit(X, y)
    with pytest.warns(rr.RankedRangeWarning, match="undefined"):
        assert model.summary().std_error.isna().all()
    with pytest.raises(ValueError, match="no more rows than parameters"):
        model.predict_interval(X)


def test_skewed_noise_gets_lopsided_intervals():
    (X, y), (new, new_y) = (draw(4000, seed=seed, noise=np.random.Generator.lognormal) for seed in (0, 1))
    model = fit(X, y)
    for level in (0.5, 0.95):
        low, high = model.predict_interval(new, level).T
        tails = np.mean(new_y < low), np.mean(new_y > high)
        np.testing.assert_allclose(tails, (1 - level) / 2, rtol=0.1, atol=0.008)


def test_intervals_widen_beyond_the_rows_seen():
    X, y = draw(30)
    model = fit(X, y)
    widths = [np.ptp(model.predict_interval([[0, 0, 0], [9, 9, 9]], p), axis=1) for p in (0.9, 0.99, 0.9999)]
    assert (np.diff(widths, axis=0) > 0).all() and (np.diff(widths, axis=1) > 0).all()


@pytest.mark.parametrize("level", [0, 1, 95, -0.5, "high", None, np.nan])
def test_a_level_must_be_a_share(level):
    X, y = draw(20)
    model = fit(X, y)
    for call in (model.summary, lambda level: model.predict_interval(X, level)):
        with pytest.raises(ValueError, match="level=.* between 0 and 1"):
            call(level)


def test_review_lists_n_rows():
    X, y = draw(100)
    y[:5] += 20
    model = fit(X, y)
    for n in (0, 2, 20, 500):
        assert list(model.review(X, y, n).row) == list(np.argsort(-abs(y - model.predict(X)))[:n])
    with pytest.raises(ValueError, match="n=-1"):
        model.review(X, y, -1)


@pytest.mark.parametrize("size", [1e12, 1e100])
def test_one_huge_cell_is_one_outlier(size):
    X, y = draw(300, "feature")
    X[4, 1] = size
    model = fit(X, y)
    assert model.outlier_mask_[4] and model.m_ < 6 and np.isfinite(model.summary()).all(axis=None)
    np.testing.assert_allclose(model.coef_, COEF, atol=0.2)


def test_a_cell_whose_square_overflows_is_named():
    X, y = draw(50)
    with pytest.raises(ValueError, match=r"y\[4, 0\] is 1e\+200"):
        fit(X, np.where(np.arange(50) == 4, 1e200, y))
    X[4, 1] = 1e200
    with pytest.raises(ValueError, match="Column 1 of X"):
        fit(X, y)


def test_a_few_heavy_rows_do_not_pass_for_a_tight_minority():
    model = fit(*draw(300), np.random.default_rng(0).lognormal(0, 2, 300))  # a warning is an error here
    np.testing.assert_allclose(model.coef_, COEF, atol=0.6)


@pytest.mark.parametrize("verbose", [False, True])
def test_verbose_shows_a_bar(verbose, capsys):
    rr.RobustRegressor(random_state=0, verbose=verbose).fit(*draw(20))
    assert bool(capsys.readouterr().err) == verbose


def test_a_model_of_an_earlier_release_says_to_refit():
    with warnings.catch_warnings(action="ignore"):
        stored = pickle.loads((Path(__file__).parent / "fixtures" / "estimators-df620e6.pickle").read_bytes())
    entry = next(entry for entry in stored if isinstance(entry["model"], rr.RobustRegressor))
    model, X = entry["model"], rr.datasets.load("monk")[0]
    assert (model.predict_scale(X) == model.scale_).all() and len(model.review(X, entry["y"], 3)) == 3
    for call in (model.summary, lambda: model.predict_interval(X)):
        with pytest.raises(ValueError, match="earlier release.*fit it again"):
            call()
