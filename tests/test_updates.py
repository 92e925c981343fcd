"""The outer step as a hook, inexact subproblems, and what the history says of both."""

from dataclasses import asdict

import cvxpy as cp
import numpy as np
import pytest
from helpers import PROBLEMS, binary, multiclass, tags

import rankedrange as rr

START = np.array([0.5, -0.2, 0.1, 0.3]), 0.0
UPDATES = {
    "boosted": rr.updates.boosted(),
    "proximal": rr.updates.proximal(0.02),
    "accelerated": rr.updates.accelerated(),
}


def custom():
    X, y = binary(40)
    w = cp.Variable(4)
    return rr.CustomProblem(cp.abs(X @ w - y), 1.0, 4, constraints=[cp.sum(w) <= 0.5])


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("logistic", "newton"),
        ("hinge", "sgd"),
        ("softmax", "lbfgs"),
        ("absolute", "exact"),
        ("custom", "exact"),
    ],
)
def test_each_update_descends_to_a_proved_point(update, name, backend):
    problem = custom() if name == "custom" else PROBLEMS[name]()
    if backend == "lbfgs":
        problem = rr.AoRRProblem(*multiclass(), m=6, alpha=1e-2)
    result = rr.solve(problem, backend, update=UPDATES[update], init="average", random_state=0)
    assert result.status == "converged" and result.gap <= 1e-3 and "stalled" not in result.message
    assert (np.diff(result.history.objective) <= 0).all() and rr.verify(problem, result).proved


@pytest.mark.parametrize("extrapolate", [False, True])
def test_the_default_steps_are_updates_too(extrapolate):
    update = rr.updates.extrapolated() if extrapolate else rr.updates.plain()
    own, default = (
        rr.solve(PROBLEMS["logistic"](), "newton", init=START, **options).history.objective
        for options in ({"update": update}, {"extrapolate": extrapolate})
    )
    np.testing.assert_array_equal(own, default)


@pytest.mark.parametrize("name", ["boosted", "accelerated"])
def test_the_published_steps_one_by_one(name):
    problem = rr.AoRRProblem(*binary(), m=20, alpha=1e-2)
    options = {"surrogate": "linearize", "init": START, "inner_tol": 1e-12, "keep_iterates": True}
    iterates = rr.solve(problem, "newton", update=UPDATES[name], **options).iterates
    path, departures = np.column_stack([iterates.coef, iterates.intercept]), 0

    def F(x):
        return problem.objective(x[:-1], x[-1])

    def dca(x):
        found = rr.Newton().solve(problem.subproblem((x[:-1], x[-1]), "linearize"), 1e-12)
        return np.append(found.coef, found.intercept)

    for step, x in enumerate(path[:4]):
        if name == "boosted":
            y, d = dca(x), dca(x) - x
            lengths = (t for t in 8 * 0.5 ** np.arange(10) if F(y + t * d) < F(y) - 1e-4 * t**2 * d @ d)
            expected = y + next(lengths, 0) * d
        else:
            expected = dca(min(x, x + step / (step + 3) * (x - path[step - 1]), key=F))
        np.testing.assert_allclose(path[step + 1], expected, atol=1e-4)
        departures += np.abs(expected - dca(x)).max() > 1e-3
    assert departures


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize(
    ("backend", "l1_ratio"),
    [("exact", 0), ("newton", 0), ("newton", 0.5), ("sgd", 0), ("sgd", 0.5), ("lbfgs", 0)],
)
def test_a_proximal_subproblem_matches_cvxpy_and_its_bound_is_true(backend, l1_ratio, surrogate):
    (X, y), rho, found = binary(), 0.3, []
    problem = rr.AoRRProblem(X, y, m=20, alpha=0.02, l1_ratio=l1_ratio)
    at = np.array([1.0, -1, 2, 0.5]), 0.2

    def update(state):
        found.append(state.solve(at, proximal=rho, tol=1e-5))
        return state.point

    rr.solve(problem, backend, update=update, surrogate=surrogate, init=START, monotone=False, max_iter=1)
    w, b, plain = cp.Variable(4), cp.Variable(), problem.subproblem(at, surrogate)
    total = plain.weights @ cp.logistic(-cp.multiply(2 * y - 1, X @ w + b)) - plain.theta_hat[0] @ w
    penalty = 0.02 * (l1_ratio * cp.norm1(w) + (1 - l1_ratio) / 2 * cp.sum_squares(w))
    cost = (total - plain.theta_hat[1] * b) / 180 + penalty + rho / 2 * cp.sum_squares(w - at[0])
    cp.Problem(cp.Minimize(cost)).solve("CLARABEL")

    def value(coef, intercept):
        return plain.value(coef, intercept) + rho / 2 * np.square(coef - at[0]).sum()

    least, answer = value(w.value, b.value), found[0]
    assert answer.value == pytest.approx(value(answer.coef, answer.intercept), rel=1e-9)
    assert answer.lower_bound <= least + 1e-9 and answer.value == pytest.approx(least, rel=2e-5)
    assert answer.lower_bound >= least * (1 - 2e-5)


@pytest.mark.parametrize("backend", ["exact", "sgd"])
def test_a_proximal_term_holds_several_scores_back(backend):
    problem = PROBLEMS["tkml_one_label"]()
    start = rr.solve(problem, "sgd", init="average", callback=lambda step: True, random_state=0)
    start, options = (2 * start.coef, start.intercept), {"callback": lambda step: True, "inner_tol": 1e-4}
    held, free = (
        rr.solve(problem, backend, init=start, update=rr.updates.proximal(rho), **options) for rho in (1, 0)
    )
    moved = np.square(held.coef - start[0]).sum()
    assert 0 < moved < 0.1 * np.square(free.coef - start[0]).sum()
    surrogate = problem.subproblem(start).value(held.coef, held.intercept) + moved / 2
    assert held.history.surrogate[1] == pytest.approx(surrogate)


@pytest.mark.parametrize("kind", ["wide, L1", "many labels", "offset targets"])
def test_proximal_steps_end_on_a_proof_whatever_the_shape(kind):
    X, y = binary(60, 80)
    problem = {
        "wide, L1": lambda: rr.AoRRProblem(X, y, m=4, alpha=0.05, l1_ratio=0.9),
        "many labels": lambda: rr.TKMLProblem(*tags(100, 30, 20), 2, 0.05, loss="smooth"),
        "offset targets": lambda: rr.AoRRProblem(
            X[:, :3] + 1e3, 1e6 + X[:, :4].sum(axis=1), m=4, loss="huber"
        ),
    }[kind]()
    result = rr.solve(problem, "fastest", update=rr.updates.proximal(0.05), init="random", random_state=0)
    assert result.status == "converged" and result.n_iter > 2 and rr.verify(problem, result).proved


def test_the_state_says_where_the_run_is():
    problem, seen = PROBLEMS["logistic"](), []

    def update(state):
        found = state.solve()
        assert state.objective(*state.point) == state.value == problem.objective(*state.point)
        value, further = state.along(1.5)
        assert value == pytest.approx(problem.objective(*further))
        seen.append((state.iteration, state.point[0], state.previous))
        return found

    result = rr.solve(problem, "newton", update=update, init=START, keep_iterates=True)
    iterations, points, previous = zip(*seen, strict=True)
    assert iterations == tuple(range(result.n_iter)) and previous[0] is None
    np.testing.assert_array_equal(points, result.iterates.coef[:-1])
    np.testing.assert_array_equal([coef for coef, _ in previous[1:]], points[:-1])


def test_an_update_needs_no_subproblem_and_a_slow_one_goes_on_to_the_proof():
    problem = rr.AoRRProblem(*binary(), m=10, alpha=0.1)

    def gradient_step(state):
        slopes = problem.subproblem(state.point).gradient(*state.point)
        return tuple(x - 0.5 * slope for x, slope in zip(state.point, slopes, strict=True))

    result = rr.solve(problem, "newton", update=gradient_step, init=START, tol=1e-5)
    assert result.status == "converged" and result.gap <= 1e-5 and rr.verify(problem, result).proved


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda coef, intercept: (coef * np.nan, intercept), "NaN"),
        (lambda coef, intercept: (coef[:-1], intercept), r"shape \(3,\)"),
        (lambda coef, intercept: (-coef, intercept), "a higher F"),
        (lambda coef, intercept: (coef * 1e300, intercept), "overflows"),
        (lambda coef, intercept: None, "not a point"),
        (lambda coef, intercept: (coef, intercept), "stalled"),
    ],
)
def test_a_bad_update_ends_the_solve_at_the_last_good_point(spoil, message):
    good = []

    def update(state):
        good.append(state.solve())
        return spoil(*state.point) if state.iteration else good[0]

    with pytest.warns(rr.ConvergenceWarning, match=f"The update failed: .*{message}"):
        result = rr.solve(PROBLEMS["logistic"](), "newton", update=update, init=START)
    assert result.status == "solver_failed" and result.n_iter == 2
    np.testing.assert_array_equal(result.coef, good[0].coef)


def test_bad_settings_are_named():
    problem = PROBLEMS["logistic"]()
    for call, message in [
        (lambda: rr.solve(problem, update="boosted"), "update='boosted'"),
        (lambda: rr.solve(problem, "newton", inner_tol=lambda iteration: 0), r"inner_tol\(0\)=0"),
        (lambda: rr.solve(problem, "newton", update=lambda state: state.solve(proximal=-1)), "proximal=-1"),
        (lambda: rr.solve(problem, "newton", update=lambda state: state.along(2)), "call that first"),
        (lambda: rr.updates.proximal(-1), "rho"),
        (lambda: rr.updates.boosted(shrink=1), "shrink"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("backend", ["newton", "sgd"])
def test_a_schedule_is_met_and_proven_and_the_run_still_ends_on_a_proof(backend):
    def schedule(iteration):
        return 0.1 / (1 + iteration) ** 2

    problem, options = PROBLEMS["logistic"](), {"init": START, "extrapolate": False, "random_state": 0}
    result = rr.solve(problem, backend, inner_tol=schedule, keep_iterates=True, **options)
    history = result.history
    assert (history.inner_gap[1:] <= schedule(np.arange(result.n_iter))).all() and history.inner_gap[1] > 1e-5
    for step in (1, 2):
        at = result.iterates.coef[step - 1], result.iterates.intercept[step - 1]
        least = rr.Exact().solve(problem.subproblem(at)).value
        assert 1 - least / history.surrogate[step] <= history.inner_gap[step] + 1e-9
    assert result.status == "converged" and result.gap <= {"newton": 1e-6, "sgd": 1e-3}[backend]


def test_passes_are_reads_of_the_rows():
    problem = rr.AoRRProblem(*binary(), alpha=1e-2)

    def three_passes(state):
        values = [state.objective(state.point[0] * t, 0) for t in (1.01, 1.02, 1.03)]
        assert values[2] < values[0]
        return state.point[0] * 1.03, 0  # which is known, and costs no fourth

    steps = []
    options = {
        "init": START,
        "validation": binary(),
        "callback": lambda step: steps.append(step) or len(steps) == 2,
    }
    result = rr.solve(problem, "newton", update=three_passes, **options)
    assert (
        result.history.passes.tolist() == [0, 3, 3] and steps[0].passes == 3 and np.isnan(steps[0].inner_gap)
    )
    assert np.isnan(rr.solve(problem, "exact", init=START).history.passes[1:]).all()


def test_runs_with_different_m_join(tmp_path):
    X, y = binary()
    problems, options = [rr.AoRRProblem(X, y, m=m, alpha=1e-2) for m in (40, 20, 5)], {"keep_iterates": True}
    whole, steps = rr.solve(problems[0], "newton", init=START, **options), []
    for problem in problems[1:]:
        steps.append(whole.n_iter)
        whole = whole.join(rr.solve(problem, "newton", init=whole, **options))
    rises = np.flatnonzero(np.diff(whole.history.objective) > 0)
    assert rises.tolist() == steps and whole.problem_from == steps[-1] + 1
    assert rr.verify(problems[-1], whole).proved
    whole.save(tmp_path / "joined")
    np.testing.assert_equal(asdict(rr.load_result(tmp_path / "joined")), asdict(whole))
    with pytest.raises(ValueError, match="starts where this one ends"):
        whole.join(rr.solve(problems[0], "newton", init=START))


def test_large_data_leave_a_tie_and_take_no_step_for_repeated_rows():
    X, y = np.ones((50_000, 20)), np.repeat([2.0, 0, 2, 1, 1], 10_000)
    options, start = {"loss": "squared", "alpha": 0, "fit_intercept": False}, (np.full(20, 0.05), 0)
    tied = rr.AoRRProblem(X, y, m=10_000, **options)
    assert rr.solve(tied, "newton", init=start).objective == pytest.approx(0.25)

    copies = rr.AoRRProblem(X, y**2, m=5_000, **options)
    staying, leaving = (rr.solve(copies, "newton", init=start, leave_ties=flag) for flag in (False, True))
    assert (leaving.objective, leaving.n_iter) == (staying.objective, staying.n_iter)
    assert leaving.history.passes.sum() < staying.history.passes.sum() + 1
