"""The search for a start, and its guard against captured ones."""

import numpy as np
import pytest
from helpers import binary, multiclass, multilabel, regression

import rankedrange as rr
from rankedrange._solver.starts import concentration, guard
from rankedrange._solver.starts.polish import Together

HONEST, CAPTURED = (np.array([4.0, 0]), 0), (np.array([0, 4.0]), 0)


def planted(distance):
    """Two features that each predict the label, the second better; 30 far rows have it wrong by the first."""
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = (2 * y - 1)[:, None] + rng.normal(size=(300, 2)) * [0.85, 0.8]
    X[:30], y[:30] = [distance, -1] + 0.1 * rng.normal(size=(30, 2)), 0
    return rr.AoRRProblem(X, y, 1.0, 33, alpha=1e-2)


def points(problem):
    return [problem.function.point(problem.function.pack(*model)) for model in (HONEST, CAPTURED)]


def test_far_rows_that_a_central_start_gets_confidently_wrong_are_gross():
    problem = planted(20)
    honest, captured = points(problem)
    gross = guard.gross_rows(problem.function, [captured, honest], np.arange(33))
    assert set(range(30)) <= set(gross)
    assert guard.is_captured(captured, gross) and not guard.is_captured(honest, gross)


@pytest.mark.parametrize(("distance", "far"), [(1, np.arange(33)), (20, np.arange(100, 133))])
def test_rows_near_the_boundary_or_set_aside_by_chance_are_not(distance, far):
    problem = planted(distance)
    honest, captured = points(problem)
    gross = guard.gross_rows(problem.function, [honest], far)
    assert len(gross) == 0 and not guard.is_captured(captured, gross)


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
        lambda: rr.AoRRProblem(*multiclass(), 0.8, 0.1, l1_ratio=0.5),
        lambda: rr.TKMLProblem(*multilabel(), 2),
        lambda: rr.AoRRProblem(*regression(), 0.8, 0.1, "huber", sample_weight=np.arange(100)),
    ],
)
def test_a_batch_of_starts_sees_the_true_objective_and_its_gradient(make):
    objective, rng = make().function, np.random.default_rng(0)
    whitened = Together(objective, objective.whitened, objective.origin())
    x, move = rng.normal(size=(2, 3, objective.variables))
    values, gradients = whitened.evaluate(x, np.arange(3))
    ahead, here, behind = (
        [objective.point(whitened.theta(row)).objective for row in x + h * move] for h in (1e-7, 0, -1e-7)
    )
    np.testing.assert_allclose(values, here)
    np.testing.assert_allclose((gradients * move).sum(axis=1), np.subtract(ahead, behind) / 2e-7, rtol=1e-5)
    np.testing.assert_allclose(whitened.locate(whitened.theta(x[0])), x[0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: rr.AoRRProblem(*binary(), 0.7, 0.1, alpha=0.1),
        lambda: rr.AoRRProblem(np.sign(binary()[0]), binary()[1], 0.9, 0.2, "hinge"),
        lambda: rr.AoRRProblem(*regression(), 1.0, 1, "squared", fit_intercept=False),
        lambda: rr.AoRRProblem(*multiclass(), 3, 0),
    ],
    ids=["logistic", "ties", "squared", "softmax"],
)
def test_the_compiled_screening_sees_what_numpy_does(make):
    objective = make().function
    together = Together(objective, objective.whitened, objective.origin())
    x = 5 * np.random.default_rng(0).normal(
        size=(3, len(objective.origin()) * objective.whitened.whitening.size)
    )
    x[0] = 0  # where all losses of a classifier tie
    state, (values, gradients) = together.polished(x, 0.0, 0).batch.state, together.evaluate(x, np.arange(3))
    np.testing.assert_allclose(state.progress["value"], values, rtol=1e-10)
    np.testing.assert_allclose(state.gradient, gradients, atol=1e-10)


def test_watching_the_starts_changes_none():
    objective, seen = rr.AoRRProblem(*binary(), 0.7, 0.1).function, []
    x = np.random.default_rng(0).normal(size=(3, objective.variables))
    plain, watched = (
        Together(objective, objective.whitened, objective.origin(), observe).polished(x, 1e-4, 40).x
        for observe in (None, seen.append)
    )
    np.testing.assert_array_equal(plain, watched)
    assert len(seen) > 12 and not np.array_equal(plain, x)


def test_each_concentrated_fit_is_least_squares_on_the_rows_that_it_fits_best():
    X, y = regression(60, 3)
    Z, y = np.column_stack([X, np.ones(60)]), np.append(y[:45], y[45:] + 50)
    fits = concentration.trimmed_fits(Z, y, 0.6, 3, np.random.default_rng(0))
    assert len(fits) == 3
    for fit in fits:
        kept = np.argsort(np.abs(Z @ fit - y))[:36]
        assert kept.max() < 45
        np.testing.assert_allclose(fit, np.linalg.lstsq(Z[kept], y[kept])[0], atol=1e-8)
