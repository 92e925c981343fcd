"""Row weights, class weights, and an m for each class."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from helpers import (
    TOLERANCE,
    assert_verifier_agrees,
    binary,
    multiclass,
    multilabel,
    random_point,
    regression,
)
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import rankedrange as rr

DATA = {
    "logistic": binary,
    "hinge": binary,
    "absolute": regression,
    "squared": regression,
    "softmax": multiclass,
}
RANGES = [(1.0, 0), (1, 0), (0.7, 0.1), (1.0, 13), (41, 40)]


def weighted_and_repeated(name, k, m, n=80):
    w = np.random.default_rng(1).integers(4, size=n)
    rows = np.repeat(np.arange(n), w)
    if name == "tkml":
        X, Y = multilabel(n)
        return [
            rr.TKMLProblem(X[r], Y[r], 2, 1e-2, row_k=k, row_m=m, sample_weight=v)
            for r, v in ((slice(None), w), (rows, None))
        ]
    (X, y), loss = DATA[name](n), name.replace("softmax", "logistic")
    return [
        rr.AoRRProblem(X[r], y[r], k, m, loss, 1e-2, sample_weight=v)
        for r, v in ((slice(None), w), (rows, None))
    ]


@pytest.mark.parametrize(("k", "m"), RANGES)
@pytest.mark.parametrize("name", [*DATA, "tkml"])
def test_integer_weights_give_the_objective_and_surrogates_of_repeated_rows(name, k, m):
    (weighted, repeated), rng = weighted_and_repeated(name, k, m), np.random.default_rng(0)
    for surrogate in (
        ["trim", "linearize"] if name != "tkml" or (isinstance(k, float) and m == 0) else ["trim"]
    ):
        anchor, point = random_point(weighted, rng), random_point(weighted, rng)
        assert weighted.objective(*point) == pytest.approx(repeated.objective(*point), rel=1e-12)
        ours, theirs = (problem.subproblem(anchor, surrogate) for problem in (weighted, repeated))
        assert ours.value(*point) == pytest.approx(theirs.value(*point), rel=1e-12)
        np.testing.assert_allclose(ours.gradient(*point)[0], theirs.gradient(*point)[0], atol=1e-12)
    assert_verifier_agrees(weighted, point)


@pytest.mark.filterwarnings("ignore::rankedrange.RankedRangeWarning")
@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", DATA)
@pytest.mark.slow
def test_integer_weights_give_the_same_fit_from_the_same_start(name, surrogate, any_backend):
    weighted, repeated = weighted_and_repeated(name, 0.8, 13)
    options = {
        "surrogate": surrogate,
        "init": rr.solve(repeated, "newton", init="average", tol=0.05),
        "random_state": 0,
    }
    ours, theirs = (rr.solve(problem, any_backend, **options) for problem in (weighted, repeated))
    assert (
        ours.objective == pytest.approx(theirs.objective, rel=10 * TOLERANCE[any_backend]) and ours.coef.any()
    )
    report = rr.verify(weighted, ours)
    assert report.ok and report.complete, report


def test_long_vectors_with_ties_match_repeated_rows():
    rng = np.random.default_rng(0)
    y, w = rng.normal(size=30_000).round(2), rng.integers(3, size=30_000)
    for k, m in [(1.0, 1), (0.6, 0.3), (2, 1), (20_001, 7)]:
        problem = rr.AoRRProblem(np.ones((30_000, 1)), y, k, m, "absolute", sample_weight=w)
        assert problem.objective([0.0]) == pytest.approx(rr.aorr(np.repeat(np.abs(y), w), k, m), rel=1e-12)


def test_a_row_on_the_edge_counts_in_part_and_a_share_is_of_the_total():
    problem = rr.AoRRProblem(np.ones((3, 1)), [9, 5, 1], 0.8, 0.1, "absolute", sample_weight=[0.2, 0.3, 0.5])
    assert problem.objective([0.0]) == pytest.approx((0.1 * 9 + 0.3 * 5 + 0.3 * 1) / 0.7)


def test_fractional_weights_match_scikit_learn(any_backend):
    w = np.random.default_rng(0).exponential(size=100) * 1e-3
    for data, loss, peer in [
        (binary(100), "logistic", LogisticRegression(C=1 / (1e-2 * w.sum()), tol=1e-10)),
        (multiclass(100), "logistic", LogisticRegression(C=1 / (1e-2 * w.sum()), tol=1e-10)),
        (regression(), "squared", Ridge(1e-2 * w.sum() / 2)),
    ]:
        problem, peer = rr.AoRRProblem(*data, loss=loss, alpha=1e-2, sample_weight=w), peer.fit(*data, w)
        result = rr.solve(problem, any_backend, random_state=0)
        assert result.objective == pytest.approx(
            problem.objective(peer.coef_, peer.intercept_), rel=TOLERANCE[any_backend]
        )


def test_a_row_of_weight_0_is_gone_whatever_it_holds(any_backend):
    X, y = regression()
    X[:10], y[:10] = 1e9, -1e12
    model = rr.AoRRRegressor(m=0, backend=any_backend, random_state=0)
    np.testing.assert_allclose(
        model.fit(X, y, np.arange(100) >= 10).coef_, Ridge(45e-4).fit(X[10:], y[10:]).coef_, atol=1e-2
    )
    assert not model.set_params(m=5).fit(X, y, np.arange(100) >= 10).outlier_mask_[:10].any()


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("k", [12, 7, 4])
def test_limits_by_class_match_enumeration_and_are_majorised(k, surrogate):
    (X, y), rng = multiclass(12), np.random.default_rng(0)
    problem = rr.AoRRProblem(X, y, k, {0: 1, 2: 2}, alpha=0)
    choices = [
        [*a, *b]
        for a, b in itertools.product(
            *(itertools.combinations(np.flatnonzero(y == c), m) for c, m in ((0, 1), (2, 2)))
        )
    ]
    for _ in range(20):
        point, anchor = random_point(problem, rng), random_point(problem, rng)
        F = min(rr.aorr(np.delete(problem.losses(*point), rows), k - 3) for rows in choices)
        subproblem = problem.subproblem(anchor, surrogate)
        assert problem.objective(*point) == pytest.approx(F)
        assert subproblem.value(*point) >= F - 1e-12 and subproblem.value(*anchor) == pytest.approx(
            problem.objective(*anchor)
        )
    assert_verifier_agrees(problem, point)


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
def test_each_class_sets_aside_its_own_worst(surrogate, any_backend):
    X, y = binary()
    names = np.array(["no", "yes"])[y]
    problem = rr.AoRRProblem(X, names, 0.8, {"no": 0.1, "yes": 3}, alpha=1e-2)
    result = rr.solve(problem, any_backend, surrogate=surrogate, keep_iterates=True, random_state=0)
    assert (
        np.bincount(y[result.set_aside]).tolist()
        == [round(0.1 * (y == 0).sum()), 3]
        == list(problem.class_m.values())
    )
    report = rr.verify(problem, result)
    assert report.ok and report.complete and "in every class" in report["thresholds"].reason
    overall = result.losses >= np.sort(result.losses)[-problem.m]
    assert rr.verify(problem, replace(result, set_aside=overall))["objective"].outcome == "fails"
    assert rr.verify(problem, replace(result, lam_hat=result.losses.max()))["thresholds"].outcome == "fails"


def test_a_class_whose_outliers_are_below_lam_is_degenerate():
    X, y = binary()
    problem = rr.AoRRProblem(X, y, 30, {0: 2, 1: 2})
    check = rr.verify(problem, (np.zeros(4) + 0.01, 3.0))["thresholds"]
    assert check.outcome == "degenerate" and "of class 1" in check.reason


def rare(seed, flipped=0.03):
    rng = np.random.default_rng(seed)
    y = rng.random(3000) < 0.04
    return rng.normal(size=(3000, 4)) + 1.6 * y[:, None], y ^ (rng.random(3000) < flipped)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.3, 2: 4}])
def test_class_weights_match_scikit_learn_without_trimming(class_weight):
    (X, y), w = multiclass(), np.random.default_rng(0).random(120)
    # Written out, since scikit-learn 1.6 balances the classes' rows and not their weights.
    factors = w.sum() / 3 / np.bincount(y, w) if class_weight == "balanced" else np.array([0.3, 1, 4])
    peer = LogisticRegression(C=100 / (w @ factors[y]), class_weight=dict(enumerate(factors)), tol=1e-10)
    peer.fit(X, y, w)
    ours = rr.AoRRClassifier(m=0, alpha=1e-2, class_weight=class_weight).fit(X, y, w)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-4)


def test_balanced_weights_do_not_hand_the_fit_to_flipped_rows():
    (X, y), (X_test, y_test) = rare(0), rare(1, 0)
    flipped = y != rare(0, 0)[1]
    model = rr.AoRRClassifier(m=0.035, alpha=1e-2, class_weight="balanced", random_state=0).fit(X, y)
    ours, peer = (
        balanced_accuracy_score(y_test, m.predict(X_test))
        for m in (model, LogisticRegression(class_weight="balanced").fit(X, y))
    )
    assert model.outlier_mask_.sum() == model.m_ == 105 and model.outlier_mask_[flipped].mean() > 0.7
    assert ours > peer + 0.02


def test_setting_aside_most_of_a_class_warns():
    with pytest.warns(rr.ClassSetAsideWarning, match="More than half.*of class True"):
        rr.AoRRClassifier(m=0.05, random_state=0).fit(*rare(0))


def test_beside_one_tiny_class_the_others_are_still_trimmed():
    X, y = binary(600, noise=0.1)
    y[:3], X[:3], y[3:90] = 2, X[:3] + np.array([9, -9, 0, 0]), 1 - y[3:90]
    model = rr.AoRRClassifier(random_state=0).fit(X, y)
    assert model.m_ == model.outlier_mask_.sum() > 25 and not model.outlier_mask_[:3].any()
    search = rr.AoRRClassifierCV(ks=[1.0], alphas=[1e-2], random_state=0).fit(X, y)
    assert search.cv_results_["param_m"].max() > 100 and search.cv_results_["params"][-1]["m"][2] <= 1


def test_weights_reach_folds_scorers_and_early_stopping():
    (X, y), w = binary(), np.random.default_rng(0).random(200)
    ours = rr.AoRRClassifierCV([1.0], [0], [1, 1e-2], cv=KFold(3), scoring="neg_log_loss", tol=1e-8).fit(
        X, y, sample_weight=w
    )
    with sklearn.config_context(enable_metadata_routing=True):
        model = rr.AoRRClassifier(m=0).set_fit_request(sample_weight=True)
        scorers = {
            "loss": sklearn.metrics.get_scorer("neg_log_loss"),
            "top": rr.top_k_scorer(1),
            "accuracy": sklearn.metrics.get_scorer("accuracy"),
        }
        scorers = {name: scorer.set_score_request(sample_weight=True) for name, scorer in scorers.items()}
        theirs = (
            GridSearchCV(model, {"alpha": [1, 1e-2]}, cv=KFold(3), scoring=scorers, refit=False)
            .fit(X, y, sample_weight=w)
            .cv_results_
        )
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs["mean_test_loss"], rtol=1e-4)
    np.testing.assert_allclose(theirs["mean_test_top"], theirs["mean_test_accuracy"])

    liars = np.arange(200) % 3 > 0
    model = rr.AoRRClassifier(early_stopping=True, validation_fraction=0.4, random_state=0).fit(
        X, y ^ liars, 1.0 * ~liars
    )
    assert model.score(X, y) > 0.7 and model.result_.validation_score > 0.7


@pytest.mark.filterwarnings("ignore::rankedrange.RankedRangeWarning")
@pytest.mark.parametrize("ensemble", [AdaBoostClassifier, BaggingClassifier])
@pytest.mark.parametrize("kind", [rr.AoRRClassifier, rr.TKMLClassifier])
def test_ensembles_work_around_ours(kind, ensemble):
    X, y = binary()
    assert ensemble(kind(), n_estimators=4, random_state=0).fit(X, y).score(X, y) > 0.75


@pytest.mark.parametrize(
    "model", [rr.AoRRClassifierCV([1.0], [0, 0.05], random_state=0), rr.AoRRClassifier(random_state=0)]
)
def test_a_pipeline_transforms_the_validation_rows(model):
    X, y = binary(400)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = [("scale", StandardScaler()), ("fit", model.set_fit_request(X_val=True, y_val=True))]
        pipeline = Pipeline(steps, transform_input=["X_val"]).fit(
            X[::2] + 50, y[::2], X_val=X[1::2] + 50, y_val=y[1::2]
        )
    assert getattr(model, "best_score_", model.result_.validation_score) == pytest.approx(
        pipeline.score(X[1::2] + 50, y[1::2]), abs=0.011
    )


@pytest.mark.parametrize("kind", [rr.AoRRClassifier, rr.TKMLClassifier, rr.AoRRRegressor])
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_a_sparse_column_is_a_target(kind):
    X, y = binary()
    np.testing.assert_array_equal(
        kind(random_state=0).fit(X, sp.csr_array(y[:, None])).coef_, kind(random_state=0).fit(X, y).coef_
    )


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (rr.AoRRClassifier(k=12), "early_stopping=True"),
        (rr.AoRRClassifier(init="random", max_iter=1), "warm_start=True"),
        (rr.AoRRClassifierCV([12], [0], cv=2), "lower alphas"),
    ],
)
def test_warnings_name_remedies_that_the_estimator_has(model, remedy):
    with pytest.warns(rr.RankedRangeWarning) as said:
        model.set_params(random_state=0).fit(*binary())
    assert remedy in str(said[-1].message) and "validation=" not in str(said[-1].message)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"sample_weight": -np.ones(200)}, r"sample_weight\[0\] is -1"),
        ({}, {"sample_weight": np.full(200, np.nan)}, r"sample_weight\[0\] is nan"),
        ({}, {"sample_weight": np.zeros(200)}, "only zeros"),
        ({}, {"sample_weight": np.ones(7)}, "each of the 200 rows"),
        ({}, {"sample_weight": binary()[1]}, "only one class"),
        ({"m": 2}, {"sample_weight": np.full(200, 0.005)}, "total weight of 1"),
        ({"m": {7: 1}}, {}, "unknown class 7"),
        ({"m": {1: 1.0}}, {}, "all of that class"),
        ({"class_weight": {7: 1}}, {}, "unknown class 7"),
        ({"class_weight": {1: -1}}, {}, r"class_weight\[1\]=-1"),
        ({"class_weight": "even"}, {}, "class_weight='even'"),
        ({"l1_ratio": 1.5}, {}, "l1_ratio=1.5"),
        ({}, {"X_val": binary()[0]}, "together"),
    ],
)
def test_bad_input_is_named(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        rr.AoRRClassifier(**settings).fit(*binary(), **arguments)


def test_what_has_no_classes_or_one_score_says_so():
    for call, message in [
        (lambda: rr.AoRRRegressor(m={0: 1}).fit(*regression()), "one class for each row"),
        (lambda: rr.TKMLClassifier(class_weight="balanced").fit(*multilabel()), "use sample_weight"),
        (lambda: rr.AoRRClassifierCV(scoring=["accuracy", "f1"]).fit(*binary()), "single scorer"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_path_keeps_weights_and_limits_and_the_global_search_refuses_them():
    (X, y), w = binary(d=2), np.random.default_rng(0).random(200)
    problem = rr.AoRRProblem(X, y, 0.8, {1: 0.1}, alpha=0.01, sample_weight=w)
    along = rr.path(problem, alphas=[0.1, 0.01], backend="newton", random_state=0).to_frame()
    assert along.objective.iloc[-1] == pytest.approx(
        rr.solve(problem, "newton", random_state=0).objective, rel=1e-3
    )
    with pytest.raises(ValueError, match="no sample_weight"):
        rr.theory.global_minimum(problem)


@pytest.mark.parametrize("seed", range(3))
def test_the_starts_heed_weights_where_outliers_are_most_rows_but_little_weight(seed):
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(300, 3)), np.repeat([1, 10], [180, 120])
    y = X @ [1, 2, 0] + 0.1 * rng.normal(size=300)
    labels = (y > 0) & (w > 1)
    X[:180], y[:180] = X[:180] + 5, rng.normal(size=180) - 20
    for model, target in ((rr.AoRRRegressor(m=0.15), y), (rr.AoRRClassifier(m=0.15), labels)):
        assert model.set_params(random_state=seed).fit(X, target, w).outlier_mask_[:180].all()


def test_the_best_parameters_refit_under_fractional_weights():
    (X, y), w = binary(), np.random.default_rng(0).random(200) / 300
    search = rr.AoRRClassifierCV([0.8], [0.1], [1e-2], cv=2, random_state=0).fit(X, y, sample_weight=w)
    again = rr.AoRRClassifier(**search.best_params_, random_state=0).fit(X, y, w)
    assert (again.k_, again.m_) == pytest.approx((search.k_, search.m_)) == (0.8 * w.sum(), 0.1 * w.sum())
    with pytest.raises(ValueError, match="takes no sample_weight"):
        search.set_params(scoring=lambda model, X, y: model.score(X, y)).fit(X, y, sample_weight=w)


def test_rows_and_classes_without_weight_do_not_upset_a_split():
    X, y = binary()
    for seed in range(6):
        rr.AoRRRegressor(early_stopping=True, random_state=seed).fit(X, X[:, 0], np.arange(200) < 15)
    y[0] = 2
    search = rr.AoRRClassifierCV([1.0], [{0: 0.1, 2: 0.1}], [1e-2], cv=2).fit(X, y, sample_weight=y < 2)
    assert search.score(X, y) > 0.75 and search.m_[2] == 0
    assert rr.AoRRClassifier(m=0, class_weight={0: 1, 1: 2, 2: 5}).fit(X[1:], y[1:]).score(X, y) > 0.75


@pytest.mark.parametrize("share", [1e-4, 0.1, 0.5, 0.97])
@pytest.mark.parametrize("levels", [7, 10**9])
def test_many_uneven_weights_are_ranked_as_sorting_ranks_them(share, levels):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(levels, size=30_000) / levels, rng.pareto(1, 30_000)
    problem = rr.AoRRProblem(np.zeros((len(y), 1)), y, share, 0, "absolute", sample_weight=weights)
    order, k = np.argsort(-y), share * weights.sum()
    taken = np.diff(np.minimum(weights[order].cumsum(), k), prepend=0)
    assert problem.objective(np.zeros(1), 0) == pytest.approx(taken @ y[order] / k, rel=1e-9)
