"""The options for studying convergence: the published algorithm, inner accuracy, iterates and joined runs."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PROBLEMS, binary, random_point
from scipy.special import expit

import rankedrange as rr

START = np.array([0.5, -0.2, 0.1, 0.3]), 0.0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_algorithm_1_step_for_step(loss, convert):
    (X, y), n, k, m, alpha, step = binary(40), 40, 25, 4, 0.01, 0.2
    problem = rr.AoRRProblem(convert(X), y, k, m, loss, alpha)
    options = {"surrogate": "linearize", "init": START, "monotone": False, "keep_iterates": True}
    result = rr.solve(problem, rr.SGD.published(step, 30), max_iter=12, random_state=5, **options)

    A, w, rng = (2 * y - 1)[:, None] * np.c_[X, np.ones(n)], np.append(*START), np.random.default_rng(5)
    value, fall = {
        "hinge": (lambda t: np.maximum(1 - t, 0), lambda t: 1.0 * (t < 1)),
        "logistic": (lambda t: np.logaddexp(0, -t), lambda t: expit(-t)),
    }[loss]
    for coef, intercept in zip(result.iterates.coef[1:], result.iterates.intercept[1:], strict=True):
        order = np.argsort(A @ w)
        theta_hat, lam = -fall(A[order[:m]] @ w) @ A[order[:m]], value(A[order[k - 1]] @ w)
        for i in rng.integers(n, size=30):
            above = value(A[i] @ w) > lam
            penalty = alpha * (k - m) / n * np.append(w[:-1], 0)
            w = w - step * (-fall(A[i] @ w) * A[i] * above - theta_hat / n + penalty)
            lam = max(lam - step * (k / n - above), 0)
        np.testing.assert_allclose(np.append(coef, intercept), w, atol=1e-9)
    assert result.n_iter == 12 and (np.diff(result.history.objective) > 0).any()


def test_without_monotone_every_backend_runs_all_its_steps(any_backend):
    assert rr.solve(PROBLEMS["hinge"](), any_backend, monotone=False, max_iter=9, random_state=0).n_iter == 9


def test_the_published_loop_reports_divergence_and_bad_settings():
    with pytest.warns(rr.ConvergenceWarning, match="diverged"):
        result = rr.solve(PROBLEMS["squared"](), rr.SGD.published(1e3, 500), init="zeros", monotone=False)
    assert result.status == "solver_failed" and np.isfinite(result.objective)
    for call in (
        lambda: rr.SGD.published(0.1, 0),
        lambda: rr.SGD.published(None, 5),
        lambda: rr.SGD(steps=5),
    ):
        with pytest.raises(ValueError, match="step"):
            call()


@pytest.mark.parametrize("backend", ["exact", "newton", "sgd", rr.SGD(step=0.2, epochs=10)])
def test_inner_tol_solves_each_subproblem_before_ranking_again(backend):
    problem = PROBLEMS["logistic"]()
    options = {"init": START, "extrapolate": False, "keep_iterates": True, "random_state": 0}
    result = rr.solve(problem, backend, inner_tol=1e-7, tol=1e-3, **options)
    anchors = list(zip(result.iterates.coef, result.iterates.intercept, strict=True))
    least = [rr.Exact().solve(problem.subproblem(anchor)).value for anchor in anchors[:2]]
    np.testing.assert_allclose(result.history.surrogate[1:3], least, rtol=1e-5)


@pytest.mark.parametrize("name", ["hinge", "softmax"])
def test_iterates_are_the_history_and_are_stored(name, tmp_path):
    problem = PROBLEMS[name]()
    result = rr.solve(problem, "sgd", init="random", keep_iterates=True, random_state=0)
    kept = result.iterates
    for coef, intercept, aside, F in zip(
        kept.coef, kept.intercept, kept.set_aside, result.history.objective, strict=True
    ):
        losses = problem.losses(coef, intercept)
        assert problem.objective(coef, intercept) == F and losses[aside].min() >= losses[~aside].max()
    assert kept.packed.nbytes == len(result.history) * problem.n / 8 and rr.solve(problem).iterates is None
    result.save(tmp_path / "kept")
    np.testing.assert_equal(asdict(rr.load_result(tmp_path / "kept")), asdict(result))

    assert rr.verify(problem, result)["history"].outcome == "holds"
    forged = replace(result, history=replace(result.history, lam_hat=result.history.lam_hat[::-1]))
    assert rr.verify(problem, forged)["history"].outcome == "fails"


def test_a_run_continued_on_another_backend_joins_the_first():
    problem = PROBLEMS["logistic"]()
    first = rr.solve(problem, rr.SGD(trace=True), init="random", tol=0.1, keep_iterates=True, random_state=0)
    second = rr.solve(problem, "newton", init=first, keep_iterates=True)
    whole = first.join(second)
    assert (whole.n_iter, whole.backend, whole.start) == (
        first.n_iter + second.n_iter,
        "sgd then newton",
        "random",
    )
    assert (np.diff(whole.history.seconds) > 0).all() and len(whole.trace) == len(first.trace)
    report = rr.verify(problem, whole)
    assert report.ok and report.complete and "history" in report
    with pytest.raises(ValueError, match="starts where this one ends"):
        second.join(first)


def honoured_or_refused(sgd, change, name):
    """A setting may be refused, with an error that says which or why. Otherwise it must make a difference."""
    problem = PROBLEMS[name]()
    subproblem = problem.subproblem(random_point(problem, np.random.default_rng(0)))
    usual = sgd.solve(subproblem, random_state=0)
    try:
        changed = replace(sgd, **change).solve(subproblem, random_state=0)
    except ValueError as error:
        return next(iter(change)) in str(error) or "published" in str(error)
    if "trace" in change:
        return changed.trace is not None and len(changed.trace) > 0 and (changed.coef == usual.coef).all()
    return not np.allclose(changed.coef, usual.coef, rtol=1e-9, atol=0)


@pytest.mark.parametrize(
    "change",
    [
        {"step": 0.02},
        {"schedule": "inverse"},
        {"epochs": 2},
        {"batch_size": 7},
        {"precondition": True},
        {"variance_reduction": True},
        {"trace": True},
        {"steps": 350},
    ],
    ids="".join,
)
@pytest.mark.parametrize("name", ["hinge", "softmax", "tkml"])
def test_a_published_or_fixed_step_honours_or_refuses_each_other_setting(name, change):
    fixed = rr.SGD(0.01, epochs=3, batch_size=1, precondition=False, variance_reduction=False)
    assert honoured_or_refused(fixed, change, name)
    assert honoured_or_refused(rr.SGD.published(0.01, 500), change, name)
