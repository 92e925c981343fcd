"""The search for a start, and its guard against captured ones."""

import numpy as np
import pytest
from helpers import binary, multiclass, multilabel, objective_by_definition, regression

import rankedrange as rr


def planted(distance):
    """Two features that each predict the label, the second better; 30 far rows have it wrong by the first."""
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = (2 * y - 1)[:, None] + rng.normal(size=(300, 2)) * [0.85, 0.8]
    X[:30], y[:30] = [distance, -1] + 0.1 * rng.normal(size=(30, 2)), 0
    return rr.AoRRProblem(X, y, 1.0, 33, alpha=1e-2)


def test_the_guard_gives_up_a_lower_objective_that_fits_far_wrong_rows():
    honest, captured = (rr.solve(planted(20), "newton", guard=flag, random_state=0) for flag in (True, False))
    assert honest.set_aside[:30].all() and not captured.set_aside[:30].any()
    assert captured.objective < honest.objective


def far_but_right():
    X, y = binary(300, 2, noise=1.5)
    X[:33] *= 10
    return rr.AoRRProblem(X, y, 1.0, 33, alpha=1e-2)


@pytest.mark.parametrize("make", [lambda: planted(1), far_but_right], ids=["near the boundary", "by chance"])
def test_rows_near_the_boundary_or_set_aside_by_chance_do_not_stir_the_guard(make):
    guarded, free = (rr.solve(make(), "newton", guard=flag, random_state=0) for flag in (True, False))
    assert guarded.objective == pytest.approx(free.objective, rel=1e-6)


@pytest.mark.parametrize(
    ("n_starts", "option", "guarded"),
    [(None, None, True), (8, None, False), (8, True, True), (None, False, False)],
)
def test_the_option_decides_and_unset_follows_n_starts(n_starts, option, guarded):
    problem = planted(20)
    result = rr.solve(problem, "sgd", n_starts=n_starts, guard=option, random_state=0)
    assert result.set_aside[:30].all() == guarded
    model = rr.AoRRClassifier(
        m=33, alpha=1e-2, backend="sgd", n_starts=n_starts, guard=option, random_state=0
    )
    assert model.fit(problem.X, problem.y).outlier_mask_[:30].all() == guarded


def test_a_bad_option_is_named():
    with pytest.raises(ValueError, match="guard='yes'"):
        rr.solve(rr.AoRRProblem(*binary()), guard="yes")


def test_more_starts_never_give_a_higher_objective():
    gains = []
    for seed in range(3):
        problem = rr.AoRRProblem(*binary(150, 6, 1.0, seed), 0.7, 0.2, "hinge", 1e-3)
        F = [rr.solve(problem, "sgd", n_starts=n, random_state=seed).objective for n in (0, 5, 16, None, 50)]
        assert F[0] >= F[1] >= F[2] >= F[4] <= F[3]
        gains.append(F[0] - F[4])
    assert max(gains) > 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: rr.AoRRProblem(*multiclass(), 0.8, 0.1, alpha=1e-2, l1_ratio=0.5),
        lambda: rr.AoRRProblem(*regression(), 0.8, 0.1, "huber", sample_weight=np.arange(100)),
        lambda: rr.AoRRProblem(*binary(), 0.7, 0.1, alpha=0.1),
        lambda: rr.AoRRProblem(np.sign(binary()[0]), binary()[1], 0.9, 0.2, "hinge", 1e-2),
        lambda: rr.AoRRProblem(*regression(), 1.0, 1, "squared", fit_intercept=False),
        lambda: rr.TKMLProblem(*multilabel(), 2, 1e-2),
    ],
    ids=["elastic net", "weights", "logistic", "ties", "no intercept", "tkml"],
)
def test_the_search_descends_the_true_objective(make):
    problem = make()
    result = rr.solve(problem, "fastest", n_starts=8, keep_iterates=True, random_state=0)
    start = objective_by_definition(problem, result.iterates.coef[0], result.iterates.intercept[0])
    assert result.history.objective[0] == pytest.approx(start) and start <= 1.2 * result.objective


def test_validation_changes_no_start():
    problem = rr.AoRRProblem(*binary(), 0.7, 0.1)
    plain, watched = (
        rr.solve(problem, "newton", validation=held, keep_iterates=True, random_state=0)
        for held in (None, binary(seed=1))
    )
    np.testing.assert_array_equal(plain.iterates.coef[0], watched.iterates.coef[0])


def test_a_trimmed_regression_starts_at_least_squares_on_the_rows_that_it_fits_best():
    X, y = regression(60, 3)
    Z, y = np.column_stack([X, np.ones(60)]), np.append(y[:45], y[45:] + 50)
    problem = rr.AoRRProblem(X, y, 1.0, 24, "squared", 0)
    iterates = rr.solve(problem, "newton", keep_iterates=True, random_state=0).iterates
    start = np.append(iterates.coef[0], iterates.intercept[0])
    kept = np.argsort(np.abs(Z @ start - y))[:36]
    assert kept.max() < 45
    np.testing.assert_allclose(start, np.linalg.lstsq(Z[kept], y[kept])[0], atol=1e-2)
