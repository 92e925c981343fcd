import itertools
import pickle

import numpy as np
import pytest
from helpers import binary, multiclass, multilabel, regression
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rankedrange as rr


def expected_failures(estimator):
    """The AoRR estimators pass these two checks, though with m > 0 nothing promises that."""
    if not isinstance(estimator, rr.TKMLClassifier):
        return {}
    reason = "its steps are stochastic, so the two fits agree only to the tolerance"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore::rankedrange.RankedRangeWarning")
@parametrize_with_checks(
    [rr.AoRRClassifier(), rr.TKMLClassifier(), rr.AoRRRegressor(), rr.AoRRRegressor(m=0)],
    expected_failed_checks=expected_failures,
)
@pytest.mark.slow
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rankedrange.RankedRangeWarning")
@parametrize_with_checks([rr.AoRRClassifierCV(), rr.AoRRClassifier(m=0)])
def test_scikit_learn_conventions_of_the_search(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("planted", "distance"), list(itertools.product([500, 1000], [10, 100])))
def test_far_mislabelled_rows_are_found(planted, distance):
    X, y = binary(10_000, 20, noise=0)
    direction = np.linspace(1, 2, 20) / np.linalg.norm(np.linspace(1, 2, 20))
    X[:planted], y[:planted] = X[:planted] + distance * direction, 0
    model = rr.AoRRClassifier(m=int(1.2 * planted), random_state=0).fit(X[:5000], y[:5000])
    assert model.score(X[5000:], y[5000:]) > 0.96 and model.outlier_mask_[:planted].mean() >= 0.95
    assert LogisticRegression().fit(X[:5000], y[:5000]).score(X[5000:], y[5000:]) < 0.6
    assert model.losses_[model.outlier_mask_].min() >= model.losses_[~model.outlier_mask_].max()


@pytest.mark.parametrize("name", ["australian_uci", "phoneme", "splice", "breast_cancer", "digits"])
@pytest.mark.slow
def test_outliers_planted_in_unscaled_real_data(name, request):
    bundled = getattr(datasets, f"load_{name}", None)
    data = bundled(return_X_y=True) if bundled else request.getfixturevalue("shared")(name)
    gaps = []
    for seed, (share, distance) in enumerate(itertools.product([0.1, 0.2, 0.1], [10, 100])):
        X, X_test, y, y_test = train_test_split(*data, test_size=0.4, stratify=data[1], random_state=seed)
        clean = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(X, y)
        count, W = int(share * len(y)), clean[1].coef_
        directions = (np.vstack([-W, W]) if len(W) == 1 else W)[y[:count]]
        X[:count] += (
            distance * directions / np.linalg.norm(directions, axis=1, keepdims=True) * clean[0].scale_
        )
        y[:count] = (y[:count] + 1) % len(clean.classes_)
        model = rr.AoRRClassifier(m=int(1.2 * count), random_state=0).fit(X, y)
        assert model.outlier_mask_[:count].mean() >= 0.95
        gaps.append(clean.score(X_test, y_test) - model.score(X_test, y_test))
    assert np.mean(gaps) <= 0.03


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [rr.AoRRClassifier, rr.AoRRClassifierCV])
def test_a_3_percent_minority_survives_the_defaults(kind):
    X = np.random.default_rng(0).normal(size=(2000, 5))
    y = np.arange(2000) < 60
    X[y] += 1
    model = kind(random_state=0).fit(X, y)
    assert model.m_ <= 30 and model.predict(X)[y].any()


def test_auto_m_and_the_two_meanings_of_k():
    X, y = binary(noise=0)
    labels = [X[:, 0] > np.sort(X[:, 0])[-size - 1] for size in (100, 40, 12)]
    assert [rr.AoRRClassifier().fit(X, each).m_ for each in labels] == [10, 4, 1]
    assert [rr.AoRRClassifier(k=k, m=0).fit(X, y).k_ for k in (1, 1.0)] == [1, 200]
    assert rr.AoRRClassifier(k=4).fit(X, y).m_ == 3


@pytest.mark.parametrize(
    "model",
    [
        rr.AoRRClassifier(m=7),
        rr.AoRRRegressor(m=7),
        rr.TKMLClassifier(row_m=7),
        rr.AoRRClassifierCV([1.0], [7], [1e-2], cv=2),
    ],
)
def test_m_n_iter_and_verbose_mean_the_same(model, capsys):
    model = clone(model).set_params(verbose=True, tol=1e-2, random_state=0).fit(*binary(100))
    assert model.m_ == model.outlier_mask_.sum() == 7 and model.n_iter_ == model.result_.n_iter
    shown = capsys.readouterr()
    assert shown.err and not shown.out


@pytest.mark.parametrize("data", [binary, multiclass])
def test_probabilities_match_logistic_regression_without_trimming(data):
    X, y = data()
    peer = LogisticRegression(C=100 / len(y), tol=1e-10).fit(X, y)
    np.testing.assert_allclose(
        rr.AoRRClassifier(m=0, alpha=0.01).fit(X, y).predict_proba(X), peer.predict_proba(X), atol=1e-4
    )
    assert not hasattr(rr.AoRRClassifier(loss="hinge"), "predict_proba")


def test_warm_start():
    X, y = binary()
    model = rr.AoRRClassifier(warm_start=True, random_state=0).fit(X, y)
    before = model.result_.objective
    assert model.fit(X, y).result_.start == "given" and model.result_.history.objective[0] == pytest.approx(
        before
    )
    for changed in ((X[:, :2], y), (X, y + 1)):
        with pytest.raises(ValueError, match="warm_start"):
            model.fit(*changed)
    with pytest.warns(rr.CollapseWarning):
        model.set_params(k=12).fit(X, y)
    assert model.set_params(k=1.0).fit(X, y).result_.start != "given"


def test_early_stopping_avoids_a_collapse_and_keeps_rows_aligned():
    X, y = binary(400)
    model = rr.AoRRClassifier(k=20, m=2, early_stopping=True, validation_fraction=0.3, random_state=0).fit(
        X, y
    )
    assert model.score(X, y) > 0.8 and model.outlier_mask_.sum() == 2
    np.testing.assert_allclose(model.losses_, np.logaddexp(0, -(2 * y - 1) * model.decision_function(X)))


@pytest.mark.parametrize("category", [ConvergenceWarning, rr.ConvergenceWarning])
def test_either_convergence_warning_catches_ours(category):
    with pytest.warns(category):
        rr.AoRRClassifier(init="average", max_iter=1).fit(*binary())


def test_tkml_on_a_label_matrix():
    X, Y = multilabel(200)
    Y[0], Y[1] = 0, 1
    model = rr.TKMLClassifier(alpha=1e-2, random_state=0).fit(X, Y)
    assert model.k_ == round(Y[Y.any(axis=1)].sum(axis=1).mean())
    model.set_params(k=2).fit(X, Y)
    scores, top = model.decision_function(X), model.predict_top_k(X)
    np.testing.assert_array_equal(top, np.argsort(-scores)[:, :2])
    np.testing.assert_array_equal(model.predict(X), np.eye(4)[top].sum(axis=1))
    assert model.score(X, Y) == rr.top_k_accuracy(Y, scores, 2) > 0.75


def test_tkml_on_classes_in_a_grid_search():
    X, y = multiclass()
    names = np.array(["c", "a", "b"])[y]
    pipeline = make_pipeline(StandardScaler(), rr.TKMLClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"tkmlclassifier__k": [1, 2]}, scoring=rr.top_k_scorer(1), cv=3).fit(
        X, names
    )
    assert search.score(X, names) == np.mean(search.predict(X) == names) > 0.75
    assert rr.top_k_scorer(3)(LogisticRegression().fit(X, names), X, names) == 1


@pytest.mark.parametrize("seed", range(8))
def test_least_trimmed_squares_matches_enumeration(seed):
    X, y = regression(15, 1 + seed % 3, seed)
    if seed % 2:
        X[:3], y[:3] = X[:3] + 10, y[:3] - 20
    A = np.c_[X, np.ones(15)]
    best = min(
        (np.linalg.lstsq(A[rows], y[rows]) for rows in map(list, itertools.combinations(range(15), 11))),
        key=lambda fit: fit[1][0],
    )
    model = rr.AoRRRegressor(m=4, alpha=0, random_state=0).fit(X, y)
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), best[0], atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{"k": 100, "m": 99}, {"m": 0.35, "loss": "absolute"}, {"m": 0.35, "loss": "huber"}]
)
def test_robust_regression_under_30_percent_bad_leverage(settings, backend):
    X, y = regression(200)
    X[:60], y[:60] = X[:60] + 8, -y[:60]
    model = rr.AoRRRegressor(alpha=0, backend=backend, random_state=0, **settings).fit(X, y)
    assert model.outlier_mask_[:60].all() and np.abs(model.coef_ - [1, 2, 3]).max() < 0.8


@pytest.mark.parametrize("kind", [rr.AoRRClassifier, rr.TKMLClassifier, rr.AoRRRegressor])
def test_pickle_and_clone(kind):
    X, y = multiclass()
    model = kind(backend=rr.SGD(trace=True), random_state=0).fit(X, y)
    stored = pickle.dumps(model)
    assert b"rankedrange._" not in stored
    for twin in (pickle.loads(stored), clone(model).fit(X, y)):
        np.testing.assert_array_equal(twin.predict(X), model.predict(X))


@pytest.mark.filterwarnings("ignore::rankedrange.RankedRangeWarning")
@pytest.mark.parametrize("backend", ["exact", "newton", "sgd"])
def test_softmax_intercepts_sum_to_zero_from_any_start(backend):
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, 1, size=(60, 2)), rng.integers(3, size=60)
    problem = rr.AoRRProblem(X, y, loss="logistic", alpha=0.1)
    result = rr.solve(problem, backend, init=(np.zeros((3, 2)), np.full(3, 5.0)), random_state=0)
    assert result.intercept.sum() == pytest.approx(0, abs=1e-12)
    assert problem.objective(result.coef, result.intercept) == pytest.approx(result.objective, rel=1e-12)
