from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from helpers import PROBLEMS, binary, random_point
from scipy.optimize import minimize

import rankedrange as rr


class LBFGS(rr.Backend):
    def solve(self, subproblem, tol=None, random_state=None):
        def value_and_gradient(x):
            return subproblem.value(x[:-1], x[-1]), np.append(*subproblem.gradient(x[:-1], x[-1]))

        x = minimize(value_and_gradient, np.append(*subproblem.start), jac=True, method="L-BFGS-B").x
        return rr.Solution(x[:-1], x[-1])


@pytest.mark.slow
def test_lbfgs_follows_the_exact_backend_on_phoneme(shared):
    problem = rr.AoRRProblem(*shared("phoneme", True), 1.0, 0.1)
    own, exact = (
        rr.solve(problem, backend, init="average", random_state=0) for backend in (LBFGS(), "exact")
    )
    assert own.history.objective[0] == exact.history.objective[0]
    assert own.objective == pytest.approx(exact.objective, rel=1e-4)


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
def test_it_gets_history_callbacks_starts_and_verify(surrogate):
    problem, steps = rr.AoRRProblem(*binary(), 1.0, 0.1, alpha=1e-2), []
    result = rr.solve(
        problem, LBFGS(), surrogate=surrogate, init="random", callback=steps.append, random_state=0
    )
    assert (result.backend, result.status, len(steps)) == ("LBFGS", "converged", result.n_iter)
    assert (result.history.objective[1:] <= result.history.surrogate[1:] + 1e-12).all()
    assert rr.verify(problem, result)["critical"].outcome == "holds"
    assert rr.AoRRClassifier(backend=LBFGS(), n_starts=4).fit(*binary()).score(*binary()) > 0.8


def test_one_that_takes_single_steps_is_called_until_they_stop_gaining():
    class OneStep(rr.Backend):
        def solve(self, subproblem, tol=None, random_state=None):
            start = subproblem.start
            return rr.Solution(*(x - 3 * g for x, g in zip(start, subproblem.gradient(*start), strict=True)))

    problem = rr.AoRRProblem(*binary(), alpha=1e-2)
    assert rr.solve(problem, OneStep()).objective == pytest.approx(rr.solve(problem).objective, rel=1e-4)


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_gradient_matches_differences(name, surrogate):
    problem, rng = PROBLEMS[name](), np.random.default_rng(0)
    subproblem = problem.subproblem(random_point(problem, rng), surrogate)
    (W, b), (dW, db) = random_point(problem, rng), random_point(problem, rng)
    ahead, behind = (subproblem.value(W + h * dW, b + h * db) for h in (1e-7, -1e-7))
    slope_W, slope_b = subproblem.gradient(W, b)
    assert np.sum(slope_W * dW) + np.sum(slope_b * db) == pytest.approx((ahead - behind) / 2e-7, rel=1e-5)


def test_kept_and_theta_hat_are_the_papers():
    (X, y), w = binary(), np.array([1.0, -1, 1, 0])
    A = (2 * y - 1)[:, None] * np.c_[X, np.ones(200)]
    problem, worst = rr.AoRRProblem(X, y, 140, 20, "hinge"), np.argsort(A[:, :4] @ w)[:20]
    trim, linearize = (problem.subproblem((w, 0), surrogate) for surrogate in ("trim", "linearize"))
    assert set(np.flatnonzero(~trim.kept)) == set(worst) and not np.append(*trim.theta_hat).any()
    assert linearize.kept.all() and (trim.count, linearize.count) == (120, 140) and trim.problem is problem
    np.testing.assert_allclose(np.append(*linearize.theta_hat), -A[worst].sum(axis=0))


def test_it_can_solve_a_custom_problem():
    class Flat(rr.Backend):
        def solve(self, subproblem, tol=None, random_state=None):
            found = minimize(subproblem.value, subproblem.start[0], jac=lambda x: subproblem.gradient(x)[0])
            return rr.Solution(found.x)

    X, y = binary(60)
    problem = rr.CustomProblem(cp.square(X @ cp.Variable(4) - y), 1.0, 6)
    own, exact = (rr.solve(problem, backend, init="average").objective for backend in (Flat(), "exact"))
    assert own == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("kind", [rr.Exact, rr.SGD])
def test_an_overridden_solve_is_called_and_changes_nothing(kind):
    calls = []

    class Counting(kind):
        def solve(self, *arguments, **options):
            calls.append(1)
            return super().solve(*arguments, **options)

    own, plain = (
        rr.solve(PROBLEMS["hinge"](), b, init="average", random_state=0) for b in (Counting(), kind())
    )
    assert len(calls) == own.n_iter
    np.testing.assert_array_equal(own.coef, plain.coef)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda found: replace(found, coef=found.coef * np.nan), "NaN"),
        (lambda found: replace(found, coef=found.coef[:-1]), r"shape \(3,\)"),
        (lambda found: replace(found, coef=-found.coef, value=0.0), "worse point"),
        (lambda found: (found.coef, found.intercept), "tuple, not an rr.Solution"),
    ],
)
def test_a_bad_answer_ends_the_solve_at_the_last_good_point(spoil, message):
    good = []

    class FailsLater(LBFGS):
        def solve(self, subproblem, tol=None, random_state=None):
            good.append(super().solve(subproblem))
            return good[0] if len(good) == 1 else spoil(good.pop())

    with pytest.warns(rr.ConvergenceWarning, match=message):
        result = rr.solve(PROBLEMS["logistic"](), FailsLater(), init=(np.ones(4), 0), extrapolate=False)
    assert result.status == "solver_failed"
    np.testing.assert_array_equal(result.coef, good[0].coef)


def test_one_that_hands_its_subproblem_on_changes_nothing_and_has_a_memory():
    seen = []

    class Relay(rr.Backend):
        def solve(self, subproblem, tol=None, random_state=None):
            memory = subproblem.descent.memory
            memory["calls"] = memory.get("calls", 0) + 1
            seen.append(memory["calls"])
            return rr.Newton().solve(subproblem, tol, random_state)

    options = {"init": "zeros", "tol": 1e-8, "update": rr.updates.plain(), "random_state": 0}
    own, plain = (rr.solve(PROBLEMS["logistic"](), backend, **options) for backend in (Relay(), "newton"))
    assert len(seen) > 1 and seen == list(range(1, len(seen) + 1))
    np.testing.assert_array_equal(own.history.objective[:3], plain.history.objective[:3])
