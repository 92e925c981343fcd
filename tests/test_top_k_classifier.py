"""The tagging estimators and their measures."""

import itertools
import pickle

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import multilabel, tags
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import rankedrange as rr
from rankedrange._estimators.tagging import recipe
from rankedrange._problems.base import objective_of


@parametrize_with_checks([rr.TopKClassifier()])
@pytest.mark.slow
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def logistic_start(X, Y):
    """The fit that `TopKClassifier` calls "logistic", at scikit-learn's C = 1 and taken to the end."""
    trainer = recipe.Trainer(objective_of(rr.TKMLProblem(X, Y)))
    return trainer.restored(trainer.plain(recipe.Recipe("logistic", 1.0, passes=300), None))


def test_the_logistic_start_is_one_regression_for_each_label(monkeypatch):
    monkeypatch.setattr(recipe, "_TOL", 1e-12)
    X, Y = tags(200, 15, 20)
    peers = [LogisticRegression(tol=1e-10).fit(X, y) for y in Y.toarray().T]
    np.testing.assert_allclose(
        logistic_start(X, Y), [np.append(peer.coef_, peer.intercept_) for peer in peers], atol=1e-3
    )


@pytest.mark.slow
def test_it_ranks_as_well_as_a_regression_for_each_label_in_any_unit():
    X, Y = tags(2500, 150, 30)
    peer = (
        OneVsRestClassifier(LogisticRegression()).fit(X[:800], Y[:800].toarray()).decision_function(X[800:])
    )
    for unit, Z in itertools.product((1, 1e4, 1e-25, 1e25), (X, X.toarray())):
        model = rr.TopKClassifier(random_state=0).fit(unit * Z[:800], Y[:800])
        ours = pickle.loads(pickle.dumps(model)).decision_function(unit * Z[800:])
        for measure, k in ((rr.top_k_accuracy, 3), (rr.precision_at_k, 1), (rr.precision_at_k, 6)):
            assert model.k_ == 3 and measure(Y[800:], ours, k) > measure(Y[800:], peer, k) - 0.02


def look_alikes():
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=8000)
    X = 3 * np.eye(6)[y] + rng.normal(size=(8000, 6))
    return X, y, np.where((y < 3) & (rng.random(8000) < 0.42), y + 3, y)


def test_it_picks_the_hinge_against_look_alike_labels():
    X, y, given = look_alikes()
    model = rr.TopKClassifier(random_state=0).fit(X, given)
    assert model.loss_ == "hinge" and model.score(X, y) > 0.88
    start, end = model.result_.history.objective
    assert end < start and end == pytest.approx(
        model.problem(X, given).objective(model.coef_, model.intercept_)
    )
    assert model.result_.status == "stopped" and rr.verify(model.problem(X, given), model.result_).ok


def test_a_discarded_step_is_not_described(monkeypatch):
    X, _, given = look_alikes()
    hinge = rr.TopKClassifier(random_state=0).fit(X, given)
    monkeypatch.setattr(recipe.Trainer, "stopped_model", lambda self, recipe, start: start)  # F cannot fall
    model = rr.TopKClassifier(random_state=0).fit(X, given)
    assert model.loss_ in ("logistic", "softmax") and model.loss_ in model.result_.message
    assert model.result_.validation_score == model.validation_score_ < hinge.validation_score_
    assert model.result_.n_iter == 0 and rr.verify(model.problem(X, given), model.result_).ok


def test_too_few_rows_to_hold_out_have_no_validation_score():
    X, y = np.tile(np.eye(4), (5, 1)), np.arange(20) % 4
    model = rr.TopKClassifier(random_state=0).fit(X, y)
    assert np.isnan(model.validation_score_) and np.isnan(model.result_.validation_score)
    assert "held-out" not in model.result_.message and model.score(X, y) == 1
    assert rr.verify(model.problem(X, y), model.result_).ok


def test_a_plain_winner_has_a_result_too():
    X, Y = tags(120, 20, 6)
    Y, weights = Y.toarray() * (np.arange(120) > 9)[:, None], np.arange(120) % 3
    model = rr.TopKClassifier(1, random_state=0).fit(X, Y, weights)
    problem = model.problem(X, Y, weights)
    assert model.loss_ in model.result_.message and model.loss_ in ("logistic", "softmax")
    assert (problem.loss, problem.alpha) == ("smooth", model.alpha_) and rr.verify(problem, model.result_).ok
    np.testing.assert_array_equal(model.result_.coef, model.coef_)


@pytest.mark.parametrize("weight", [2.0**-17, 2.0**17])
def test_a_common_factor_in_the_weights_changes_nothing(weight):
    X, Y = tags(120, 20, 6)
    plain, scaled = (rr.TopKClassifier(random_state=0).fit(X, Y, w) for w in (None, np.full(120, weight)))
    assert scaled.alpha_ == pytest.approx(plain.alpha_) and plain.coef_.any()
    np.testing.assert_allclose(scaled.coef_, plain.coef_, atol=1e-6)


@pytest.mark.parametrize("kind", [rr.TKMLClassifier, rr.TopKClassifier])
def test_rows_without_labels_and_labels_without_rows(kind):
    X, Y = tags(150, 20, 8)
    Y = np.insert(Y.toarray() * (np.arange(150) >= 90)[:, None], [0, 4], 0, axis=1)
    model = kind(random_state=0).fit(X, Y)
    assert model.k_ == round(Y[90:].sum(axis=1).mean())
    ranking = model.predict_top_k(1e3 * np.random.default_rng(0).normal(size=(50, 20)), 10)
    assert (np.sort(ranking[:, -2:]) == [0, 5]).all()


def test_precision_and_its_scorer():
    X, Y = multilabel(100)
    model = rr.TKMLClassifier(2, loss="smooth").fit(X, Y)
    scores = model.decision_function(X)
    expected = np.take_along_axis(Y, np.argsort(-scores)[:, :3], axis=1).mean()
    for labels in (Y, sp.csr_array(Y)):
        assert rr.precision_at_k(labels, scores, 3) == pytest.approx(expected)
        assert rr.precision_at_k_scorer(3)(model, X, labels) == pytest.approx(expected)
    assert rr.precision_at_k([0, 1], np.zeros((2, 3)), 1) == 0.5
    with pytest.raises(ValueError, match="k=5"):
        rr.precision_at_k(Y, scores, 5)


@pytest.mark.parametrize("constant", [0, 1])
def test_scorers_read_a_label_that_never_varies(constant):
    X = np.random.default_rng(0).normal(size=(100, 2))
    Y = np.c_[np.full(100, constant), X[:, 0] > 0, X[:, 0] <= 0]
    forest = RandomForestClassifier(10, bootstrap=False, random_state=0).fit(X, Y)
    assert (
        rr.top_k_scorer(1 + constant)(forest, X, Y)
        == rr.precision_at_k_scorer(1 + constant)(forest, X, Y)
        == 1
    )


def test_bad_input_is_named():
    X, Y = multilabel()
    for call, message in [
        (lambda: rr.TKMLClassifier(loss="soft").fit(X, Y), "loss='soft'.*'hinge', 'smooth'"),
        (lambda: rr.TopKClassifier(4).fit(X, Y), "k=4"),
        (lambda: rr.TopKClassifier().fit(X, 0 * Y), "only zeros"),
        (lambda: rr.TopKClassifier().fit(X, sp.csr_array(2 * Y)), "the value 2"),
        (lambda: rr.TopKClassifier().fit(X, Y, ~Y.any(axis=1)), "no row that has a label"),
        (lambda: rr.solve(rr.TKMLProblem(X, Y), "lbfgs"), "kinks.*'sgd'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::rankedrange.RankedRangeWarning")
@pytest.mark.parametrize("loss", ["hinge", "smooth"])
@pytest.mark.parametrize(
    "options",
    [
        {"row_m": 5, "class_weight": "balanced"},
        {"row_k": 0.8, "init": "central"},
        {"surrogate": "linearize", "init": "random"},
        {"early_stopping": True, "fit_intercept": False},
        {"l1_ratio": 0.5, "warm_start": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_every_option_works_with_many_classes(loss, options):
    y = np.arange(360) % 18
    X = sp.csr_array((np.eye(18)[y] + (np.random.default_rng(0).random((360, 18)) < 0.02)).astype(np.float32))
    model = rr.TKMLClassifier(1, 1e-3, loss=loss, tol=1e-2, random_state=0, **options)
    assert model.fit(X, y).fit(X, y).score(X, y) > (0.3 if "surrogate" in options else 0.7)


@pytest.mark.parametrize("shape", [(90, 12), (40, 120)], ids=["tall", "wide"])
def test_a_fit_along_the_principal_axes_is_the_fit_to_the_features(shape, monkeypatch):
    rng = np.random.default_rng(0)
    X, Y = 5 + rng.normal(size=shape) * np.linspace(0.3, 3, shape[1]), rng.random((shape[0], 3)) < 0.4
    monkeypatch.setattr(recipe, "_TOL", 1e-12)
    theta = logistic_start(X, Y)
    peers = [LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y) for y in Y.T]
    np.testing.assert_allclose(theta[:, :-1], [peer.coef_[0] for peer in peers], atol=1e-3)
    np.testing.assert_allclose(theta[:, -1], [peer.intercept_[0] for peer in peers], atol=2e-2)


@pytest.mark.parametrize("extra", [0, 1e9], ids=["constant", "timestamps"])
def test_a_column_of_another_size_costs_a_wide_fit_little(extra):
    X, Y = tags(400, 150, 10)
    X = X.toarray()
    wider = np.column_stack([X, 1e9 + extra * np.random.default_rng(0).random(400)])
    plain, other = (
        rr.TopKClassifier(random_state=0).fit(Z[:120], Y[:120]).score(Z[120:], Y[120:]) for Z in (X, wider)
    )
    assert other > plain - 0.05


@pytest.mark.slow
def test_the_choice_does_not_depend_on_the_threads(monkeypatch):
    X, Y = tags(800, 600, 60)
    models = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        models.append(rr.TopKClassifier(random_state=0).fit(X.toarray(), Y))
    np.testing.assert_array_equal(models[0].coef_, models[1].coef_)
