import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    PROBLEMS,
    TOLERANCE,
    assert_verifier_agrees,
    binary,
    multiclass,
    multilabel,
    objective_by_definition,
    random_point,
)

import rankedrange as rr


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_surrogates_are_convex_lie_above_and_touch(name, surrogate):
    problem, rng = PROBLEMS[name](), np.random.default_rng(0)
    for scale in (0, 0.3, 3):  # at 0, all losses tie
        anchor = [scale * part for part in random_point(problem, rng)]
        subproblem, trim = problem.subproblem(anchor, surrogate), problem.subproblem(anchor)
        assert subproblem.value(*anchor) == pytest.approx(
            objective_by_definition(problem, *anchor), rel=1e-10
        )
        if surrogate == "trim":
            assert_verifier_agrees(problem, anchor)
        for _ in range(15):
            a, b = random_point(problem, rng), random_point(problem, rng)
            F = objective_by_definition(problem, *a)
            assert problem.objective(*a) == pytest.approx(F, rel=1e-12)
            assert F - 1e-10 <= trim.value(*a) <= subproblem.value(*a) + 1e-10
            middle = subproblem.value((a[0] + b[0]) / 2, (a[1] + b[1]) / 2)
            assert middle <= (subproblem.value(*a) + subproblem.value(*b)) / 2 + 1e-10


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_both_backends_solve_a_subproblem_alike(name, surrogate):
    problem = PROBLEMS[name]()
    subproblem = problem.subproblem(
        rr.solve(problem, "sgd", init="average", max_iter=99, tol=0.3, random_state=0), surrogate
    )
    exact, sgd = rr.Exact().solve(subproblem), rr.SGD().solve(subproblem, random_state=0)
    assert exact.failure is None
    assert exact.value == pytest.approx(subproblem.value(exact.coef, exact.intercept))
    assert exact.value * (1 - TOLERANCE["exact"]) <= sgd.value <= exact.value * (1 + TOLERANCE["sgd"])


@pytest.mark.slow
def test_data_are_neither_copied_nor_changed(backend):
    X, y = binary()
    wide = sp.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    for given in (X, X.astype(np.float32), sp.csr_matrix(X), wide):
        before, problem = given.copy(), rr.AoRRProblem(given, y, 0.8, 0.1)
        rr.solve(problem, backend, init="central", random_state=0)
        if sp.issparse(given):
            assert np.shares_memory(problem.X.data, given.data) and np.shares_memory(
                problem.X.indices, given.indices
            )
        else:
            assert np.shares_memory(problem.X, given) and given.flags.writeable
        assert (given != before).sum() == 0
    np.testing.assert_array_equal(y, binary()[1])


def with_value(X, value):
    X = X.copy()
    X[3, 1] = value
    return X


X, y = binary(20)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": with_value(X, np.nan)}, r"X\[3, 1\] is nan"),
        ({"X": with_value(X, -np.inf).astype(np.float32)}, r"X\[3, 1\] is -inf"),
        ({"X": sp.csr_array(with_value(X, np.inf))}, r"X\[3, 1\] is inf"),
        ({"X": X[:0], "y": y[:0]}, "at least one row"),
        ({"X": X[:, 0]}, "must be 2-D"),
        ({"y": y[1:]}, "y has 19 rows and X has 20"),
        ({"y": np.ones(20)}, "only one class"),
        ({"y": np.r_[np.nan, y[1:]]}, r"y\[0\] is nan"),
        ({"y": np.array([None, *y[1:]])}, "missing"),
        ({"y": X[:, 0]}, "continuous"),
        ({"k": 5, "m": 5}, "m=5 must be less than k=5"),
        ({"k": 1, "m": 2}, "write k=1.0"),
        ({"k": 21}, "k=21 is too large.*n = 20"),
        ({"m": -1}, "m=-1"),
        ({"alpha": -1}, "alpha=-1.*at least 0"),
        ({"alpha": np.nan}, "alpha=nan"),
        ({"loss": "log"}, "loss='log'.*'logistic', 'hinge'"),
        ({"fit_intercept": "no"}, "fit_intercept='no'"),
    ],
)
def test_bad_aorr_input(changes, message):
    with pytest.raises(ValueError, match=message):
        rr.AoRRProblem(**{"X": X, "y": y} | changes)


def test_bad_tkml_input():
    X, Y = multilabel()
    for arguments, message in [
        ((X, Y, 4), "k=4.*L = 4"),
        ((X, Y, 1.0), "k=1.0"),
        ((X, 2 * Y, 1), "only 0 and 1"),
        ((X, 0 * Y, 1), "only zeros"),
        ((X, Y[1:], 1), "79 rows"),
        ((X, np.zeros(80), 1), "only one class"),
    ]:
        with pytest.raises(ValueError, match=message):
            rr.TKMLProblem(*arguments)
    with pytest.raises(ValueError, match="row_m=80"):
        rr.TKMLProblem(X, Y, 1, row_m=80)
    with pytest.raises(ValueError, match="needs surrogate='trim'"):
        rr.solve(rr.TKMLProblem(X, Y, 1, row_m=2), surrogate="linearize")


def test_a_positive_score_means_the_larger_label():
    X, y = binary()
    result = rr.solve(rr.AoRRProblem(X, np.array(["no", "yes"])[y]))
    assert result.coef.shape == (4,) and isinstance(result.intercept, float)
    assert np.mean((X @ result.coef + result.intercept > 0) == y) > 0.8


def test_row_trimming_sets_corrupted_rows_aside(backend):
    X, y = multiclass(150)
    X[:12] *= 8
    y[:12] = X[:12, :3].argmin(axis=1)
    problem = rr.TKMLProblem(X, y, 1, 1e-2, row_k=0.9, row_m=15)
    result = rr.solve(problem, backend, random_state=0)
    losses = np.sort(rr.tkml_loss(y, result.decision_function(X), 1))[::-1]
    assert result.objective == pytest.approx(losses[15:135].mean() + 5e-3 * (result.coef**2).sum())
    assert result.set_aside[:12].sum() >= 10 and rr.verify(problem, result).ok
