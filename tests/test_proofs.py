"""Only a proof is called one, and an answer that is short is mended or reported."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import awkward
import cvxpy as cp
import numpy as np
import pytest
from helpers import PROBLEMS, binary, convex_optimum, multiclass, regression
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import scale

import rankedrange as rr

strict = pytest.mark.filterwarnings("error")


QUICK, SLOW = (222, 364, 660, 1883, *range(1000, 1024)), (*range(150), 234, 314, 349)


@pytest.mark.parametrize("seed", [*QUICK, *(pytest.param(seed, marks=pytest.mark.slow) for seed in SLOW)])
def test_generated_problems(seed):
    problem = awkward.generate(seed)
    assert list(awkward.faults(problem, awkward.fits(problem, seed))) == []


@strict
@pytest.mark.parametrize("seed", [578, 636, 640, 860])
def test_an_l1_penalty_on_nearly_collinear_columns_is_proved(seed):
    problem = awkward.generate(seed)
    assert problem.l1_ratio > 0 and rr.solve(problem, "newton").gap < 1e-3


@pytest.mark.filterwarnings("ignore:The rows that are kept are separable")
def test_the_exact_backend_accepts_a_start_with_no_loss():
    X, Y = np.eye(3), np.eye(3, dtype=bool)
    result = rr.solve(rr.TKMLProblem(X, Y, 1, 0), "exact", init=(5 * np.eye(3), 0))
    assert (result.status, result.gap, result.history.inner_work.sum()) == ("converged", 0, 0)


@pytest.mark.filterwarnings("ignore::rankedrange.ConvergenceWarning")
def test_sgd_that_creeps_on_a_convex_problem_hands_over():
    problem = awkward.generate(1327)
    result = rr.solve(problem, "sgd", random_state=1327)
    assert awkward.is_convex(problem) and "took the last steps" in result.message
    assert result.objective == pytest.approx(rr.solve(problem, "exact").objective, rel=1e-2)


def test_lbfgs_is_not_called_again_once_all_its_passes_gain_nothing():
    problem = awkward.generate(1825)
    with pytest.warns(rr.CollapseWarning):
        result = rr.solve(problem, rr.LBFGS(max_passes=50), max_iter=20)
    assert result.n_iter <= 2 and result.gap < 1e-2


@strict
def test_a_lasso_on_few_rows_needs_no_matrix_over_all_its_columns():
    rng, options = np.random.default_rng(0), {"loss": "absolute", "alpha": 1e-4, "l1_ratio": 1}
    X, y = rng.normal(size=(20, 30)) @ rng.normal(size=(30, 3000)).cumsum(axis=1), rng.normal(size=20)
    rr.solve(rr.AoRRProblem(X[:, :200], y, **options), "newton")  # compiles
    tracemalloc.start()
    result, peak = rr.solve(rr.AoRRProblem(X, y, **options), "newton"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    least = QuantileRegressor(alpha=1e-4 / 2).fit(X, y)
    least = np.abs(y - least.predict(X)).mean() + 1e-4 * np.abs(least.coef_).sum()
    assert result.objective == pytest.approx(least, rel=1e-3) and peak < 8 * 3000**2 / 10


@strict
def test_the_exact_backend_proves_a_tiny_crammer_singer_objective():
    X, y = multiclass(12, 20)
    result = rr.solve(rr.AoRRProblem(X, y, loss="hinge", alpha=1e-7), "exact")
    larger = rr.solve(
        rr.AoRRProblem(X, y, loss="hinge", alpha=1e-3), "exact"
    )  # the margin is as hard at both
    assert result.gap < 1e-5 and result.objective == pytest.approx(1e-4 * larger.objective, rel=1e-4)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize(
    ("data", "loss"), [(binary, "logistic"), (regression, "absolute"), (multiclass, "hinge")]
)
def test_only_a_bound_earns_the_word_reached(data, loss, backend):
    X, y = data()
    result = rr.solve(rr.AoRRProblem(X, y, 80, 0, loss, 1e-3), backend)
    best = convex_optimum(X, y, 80, loss, 1e-3)
    if backend == "sgd":
        assert best * (1 - 1e-3) <= result.lower_bound <= best * (1 + 1e-8) and result.gap <= 1e-3
        assert ("Reached" in result.message) == (result.gap <= 1e-5)
        return
    assert best * (1 - 1e-6) <= result.lower_bound <= best * (1 + 1e-8) and result.gap < 1e-6
    assert "Reached the minimum" in result.message
    assert ("CLARABEL's dual value" if loss == "hinge" else "our own dual point") in result.message


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("backend", ["exact", "newton"])
def test_the_gap_is_about_the_subproblem_at_the_answer(backend, surrogate):
    problem = PROBLEMS["logistic"]()
    result = rr.solve(problem, backend, surrogate=surrogate, init="average", tol=1e-3)
    reachable = rr.Newton().solve(problem.subproblem(result, surrogate)).value
    assert 1 - reachable / result.objective <= result.gap + 1e-12 <= 3e-3 and result.lower_bound == -np.inf


def hard_columns(kind):
    """Features as users have them, and tame ones with the same span."""
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, 300))
    missing = 1.0 * (np.arange(300) < 9)
    return {
        "years": ((2007 + 17 * u[:, None]) ** [1, 2, 3, 4], u[:, None] ** [1, 2, 3, 4]),
        "times": (np.c_[1.7e9 + 1e8 * u, 1.7e9 + 1e8 * u + 5 * v], np.c_[u, v]),
        "milliseconds": (np.c_[1.6e12 + 3e4 * u, v], np.c_[u, v]),
        "codes": (np.c_[np.where(missing, 999_999, u), missing, v], np.c_[u * (1 - missing), missing, v]),
    }[kind]


@strict
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic"])
@pytest.mark.parametrize("kind", ["years", "times", "milliseconds", "codes"])
def test_ill_conditioned_columns_are_solved_by_each_backend_itself(kind, loss, any_backend):
    X, tame = hard_columns(kind)
    y = tame.sum(axis=1) + np.random.default_rng(1).normal(size=300) * (2 if loss == "logistic" else 0.01)
    y = y > 0.5 if loss == "logistic" else y
    result = rr.solve(rr.AoRRProblem(X, y, 1.0, 0, loss, 0), any_backend, random_state=0)
    assert result.objective == pytest.approx(convex_optimum(tame, y, 300, loss, 0), rel=1e-3)
    assert "last steps" not in result.message and result.history.objective[-1] == result.objective


@strict
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("kind", ["flagged", "well classified", "misclassified"])
def test_sgd_itself_solves_a_classifier_with_far_rows(kind, loss):
    X, y = binary(600)
    X[:18, 0] = 999_999
    if kind == "flagged":  # so that their scores need not be extreme
        X[:, 1] = np.arange(600) < 18
    else:
        y[:18] = y.max() if kind == "well classified" else y.min()
    problem = rr.AoRRProblem(X, y, 1.0, 0, loss)
    result = rr.solve(problem, "sgd", random_state=0)
    assert result.backend == "sgd"
    assert result.objective == pytest.approx(rr.solve(problem, "newton").objective, rel=1e-3)


@strict
def test_huber_with_targets_far_beyond_delta(any_backend):
    X, y = regression()
    result = rr.solve(rr.AoRRProblem(X, 1e6 * y, 1, 0, "huber", 0), any_backend, random_state=0)
    assert result.objective == pytest.approx(2e6 * convex_optimum(X, y, 1, "absolute", 0), rel=1e-3)


@strict
def test_perfect_fits_are_no_trouble(any_backend):
    rng = np.random.default_rng(0)
    X = rng.random((50, 2)) * (rng.random((50, 2)) < 0.3)
    model = rr.AoRRRegressor(m=2, alpha=0, backend=any_backend, random_state=0)
    np.testing.assert_allclose(model.fit(X, X @ [2, 3] + 40 * (np.arange(50) < 2)).coef_, [2, 3])
    assert model.fit(X, np.full(50, 4.2)).result_.status == "converged" and model.intercept_ == pytest.approx(
        4.2
    )


@pytest.mark.parametrize(
    "data", [(np.array([[0, 0, 1, 1, 2, 2, 2, 3, 4.0]]).T, [0] * 5 + [1] * 4), load_iris(return_X_y=True)]
)
@pytest.mark.filterwarnings("ignore::rankedrange.ConvergenceWarning")
def test_partly_separable_classes_without_a_penalty_end_near_the_least_loss(data, any_backend):
    """F has no minimiser, and falls towards a limit, which a tiny penalty all but reaches."""
    result = rr.solve(rr.AoRRProblem(*data, alpha=0), any_backend, random_state=0)
    peer = LogisticRegression(C=1e8, solver="newton-cholesky", tol=1e-10, max_iter=1000).fit(*data)
    assert result.objective == pytest.approx(log_loss(data[1], peer.predict_proba(data[0])), rel=1e-2)


def test_a_noisy_fixed_step_is_not_converged():
    problem = rr.AoRRProblem(*binary(3000, 5, 1.0), 0.6, 0.1, alpha=1e-3)
    plain = rr.SGD(step=0.1, epochs=1, batch_size=1, precondition=False, variance_reduction=False)
    with pytest.warns(rr.ConvergenceWarning, match="stalled with step=0.1"):
        assert rr.solve(problem, plain, init="average", tol=0, random_state=0).status == "solver_failed"


@pytest.mark.parametrize("name", ["logistic", "tkml"])
def test_a_user_backend_that_stands_still_is_reported(name):
    class Idle(rr.Backend):
        def solve(self, subproblem, tol=None, random_state=None):
            return rr.Solution(*subproblem.start)

    with pytest.warns(rr.ConvergenceWarning, match="Idle stalled"):
        assert rr.solve(PROBLEMS[name](), Idle(), init="random", random_state=0).status == "solver_failed"


@strict
def test_self_tuning_sgd_that_stalls_is_relieved():
    X, y = binary()
    problem = rr.AoRRProblem(X * [1, 1, 1e-4, 1e4], y, alpha=0)
    result = rr.solve(problem, rr.SGD(precondition=False), random_state=0)
    assert "newton backend took the last steps" in result.message
    assert result.objective == pytest.approx(rr.solve(rr.AoRRProblem(X, y, alpha=0)).objective, rel=1e-4)


@strict
def test_a_solver_of_quadratic_programs_gives_no_false_collapse():
    pytest.importorskip("highspy", reason="cvxpy 1.6 does not install it")
    problem = rr.AoRRProblem(*rr.datasets.load("monk"), 0.6, 0.1, "hinge")
    other, usual = (rr.solve(problem, rr.Exact(solvers=(s,)), init="average") for s in ("HIGHS", "CLARABEL"))
    assert other.objective == pytest.approx(usual.objective, rel=1e-4)


def test_concurrent_exact_solves_leave_the_warning_filters_alone():
    rr.solve(PROBLEMS["hinge"](), "exact")
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: rr.solve(PROBLEMS["hinge"](), "exact", init="zeros"), range(8)))
    assert warnings.filters == before


@pytest.mark.parametrize("init", ["auto", "central", "random"])
def test_a_nan_written_into_x_later_is_named(init, any_backend):
    X, y = binary()
    problem = rr.AoRRProblem(X, y, 0.8, 0.1)
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match=r"X\[7, 2\] is nan"):
        rr.solve(problem, any_backend, init=init)


def test_a_custom_problem_in_large_units():
    X, y = regression()
    small, large = (
        rr.solve(rr.CustomProblem(cp.abs(X @ cp.Variable(3) - unit * y), 0.5, 6)) for unit in (1, 1e9)
    )
    assert large.objective == pytest.approx(1e9 * small.objective, rel=1e-5) and large.gap < 1e-6


def test_a_separable_custom_problem_warns():
    X, y = binary(noise=0)
    margins = cp.multiply(2 * y - 1, X @ cp.Variable(4) + cp.Variable())
    with pytest.warns(rr.ConvergenceWarning, match="separable"):
        rr.solve(rr.CustomProblem(cp.logistic(-margins), 1.0))


@pytest.mark.parametrize("kind", ["symmetric", "diag"])
def test_a_random_start_respects_how_a_variable_was_declared(kind):
    S, target = cp.Variable((3, 3), **{kind: True}), np.arange(9.0).reshape(3, 3)
    problem = rr.CustomProblem(cp.vec(cp.square(S - target), order="C"), 1.0, 1)
    result = rr.solve(problem, init="random", keep_iterates=True, random_state=0)
    for matrix in result.iterates.coef.reshape(-1, 3, 3):
        np.testing.assert_allclose(matrix, matrix.T if kind == "symmetric" else np.diag(matrix.diagonal()))


@strict
def test_a_last_gain_just_within_tol_is_taken_so_that_the_gap_is_too():
    """Here the first subproblem gains less than tol, and its bound lies a little further down."""
    X, y = rr.datasets.load("monk")
    X, _, y, _ = train_test_split(scale(X), y, test_size=0.5, stratify=y, random_state=0)
    rows, _ = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))[2]
    problem = rr.AoRRProblem(X[rows], y[rows], 0.5, 0.2, alpha=1e-2)
    assert rr.solve(problem, "newton", tol=1e-3, n_starts=8, random_state=100).gap <= 1e-3
