"""What was solved before, and the process that solves it, change no answer. Only a shared generator moves on."""

import pickle
import subprocess
import sys

import cloudpickle
import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from distributed import Client
from helpers import PROBLEMS, binary, regression
from numba.core import event

import rankedrange as rr


@pytest.mark.parametrize("backend", ["newton", "sgd"])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_solves_that_share_a_generator_get_new_starts_and_an_equal_one_repeats_them(make, backend):
    def starts(rng):
        runs = (rr.solve(PROBLEMS["logistic"](), backend, init="random", random_state=rng) for _ in range(3))
        return [run.history.objective[0] for run in runs]

    first = starts(make(5))
    assert len(set(first)) == 3 and starts(make(5)) == first


def two_lines(w, m=18):
    """Trimmed regression with a local minimum on each of two lines, at slopes 2 and -3."""
    x = np.linspace(1, 2, 30)
    y = np.where(np.arange(30) % 5 < 3, 2 * x, -3 * x) + 0.05 * np.sin(40 * x)
    return rr.CustomProblem(cp.abs(x * w - y), 1.0, m)


@pytest.mark.parametrize("before", ["the same problem", "another on its variables"])
def test_a_custom_problem_forgets_what_was_solved_before_and_init_continues(before):
    w = cp.Variable()
    problem, fresh = two_lines(w), rr.solve(two_lines(cp.Variable()), random_state=0)
    earlier = rr.solve(
        problem if before == "the same problem" else two_lines(w, 19), init=(np.array([-3.0]), 0)
    )
    again = rr.solve(problem, random_state=0)
    assert (earlier.coef[0], fresh.coef[0]) == pytest.approx((-3, 2), abs=0.1)
    assert again.start == fresh.start and again.coef[0] == pytest.approx(fresh.coef[0]) == float(w.value)
    assert rr.solve(problem, init=earlier).coef == pytest.approx(earlier.coef, abs=0.1)


def test_an_unpickled_custom_problem_is_solved_whatever_ids_its_variables_had():
    """cvxpy numbers its objects from 1 in each process, so new ones may get the numbers of those that arrive."""
    code = """
import pickle, cvxpy as cp, numpy as np, rankedrange as rr
from cvxpy.lin_ops.lin_utils import ID_COUNTER
X, y = np.random.default_rng(0).normal(size=(20, 2)), np.sin(np.arange(20))
def study(problem):
    return rr.study(problem, {"one": {"init": "average"}}, 1, verbose=False, warm_up=False).runs("one")[0]
def solve(problem):
    return rr.solve(problem, init="average")
for first_id in range(1, 60, 5):
    for run in solve, study:
        ID_COUNTER.count = first_id
        w = cp.Variable(2)
        problem = rr.CustomProblem(cp.abs(X @ w + cp.Variable() - y), 12, 2, constraints=[w <= 1])
        sent, expected = pickle.dumps(problem), run(problem).objective
        ID_COUNTER.count = 1
        assert abs(run(pickle.loads(sent)).objective - expected) < 1e-6, (first_id, run)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("kind", [rr.ResidualLoss, rr.MarginLoss])
def test_a_loss_that_is_sent_keeps_the_globals_that_it_was_made_with(kind):
    script = {"__name__": "__main__", "kind": kind, "steepness": 3.0}  # as in a notebook
    exec("loss = kind(lambda t: steepness * (1 - t) ** 2, lambda t: -2 * steepness * (1 - t))", script)
    script["steepness"] = 50.0
    X, y = binary(20, 1)
    t = X[:, 0] - y if kind is rr.ResidualLoss else X[:, 0] * (2 * y - 1)
    for loss in script["loss"], pickle.loads(cloudpickle.dumps(script["loss"])):
        problem = rr.AoRRProblem(X, y, loss=loss)
        np.testing.assert_allclose(problem.losses([1.0]), 3 * (1 - t) ** 2)
        assert rr.verify(problem, rr.solve(problem, "newton")).ok


def quartic(r):
    return r**4 + r**2


def quartic_slope(r):
    return 4 * r**3 + 2 * r


@pytest.mark.slow
def test_a_worker_does_not_compile_a_loss_for_every_task():
    (X, y), loss = regression(600), rr.ResidualLoss(quartic, quartic_slope)
    in_this_process = Client(
        processes=False, protocol="tcp", host="127.0.0.1", n_workers=1, dashboard_address=None
    )
    with in_this_process, event.install_recorder("numba:run_pass") as compiler:
        found = rr.solve(rr.AoRRProblem(da.from_array(X, (200, 3)), y, loss=loss), tol=1e-3)
    passes = [each.data for _, each in compiler.buffer if each.is_start]
    compiled = [
        each for each in passes if "quartic" in each["qualname"] and "nopython_backend" in each["name"]
    ]
    assert found.status == "converged" and len(compiled) <= 6
