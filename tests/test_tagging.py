"""The two top-k losses, with few labels and with many."""

import itertools
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import binary, multiclass, multilabel, random_point, regression, smooth_sets, tags, top_k_loss

import rankedrange as rr


def by_definition(loss, Y, F, k):
    return np.array([top_k_loss(loss, y, f, k) for y, f in zip(Y, F, strict=True)])


@pytest.mark.parametrize(
    ("loss", "labels", "k"), list(itertools.product(["hinge", "smooth"], [6, 40], [1, 3, 5]))
)
@pytest.mark.parametrize("ties", [False, True])
def test_losses_and_majorants_match_the_definition(loss, labels, k, ties):
    rng = np.random.default_rng(0)
    X, Y = rng.integers(2, size=(60, 4)), rng.random((60, labels)) < rng.random((60, 1)) * 6 / labels
    Y[0], Y[1] = False, True
    W, b = (
        np.round(each, 0 if ties else 9) for each in (rng.normal(size=(labels, 4)), rng.normal(size=labels))
    )
    problem = rr.TKMLProblem(sp.csr_array(X), sp.csr_array(Y), k, loss=loss)
    np.testing.assert_allclose(problem.losses(W, b), by_definition(loss, Y, X @ W.T + b, k), atol=1e-11)
    subproblem = problem.subproblem((W, b))
    assert subproblem.value(W, b) == pytest.approx(problem.objective(W, b), rel=1e-11)
    for other in W + rng.normal(size=(5, labels, 4)):
        assert subproblem.value(other, b) >= problem.objective(other, b) - 1e-11


@pytest.mark.parametrize("loss", ["hinge", "smooth"])
def test_millions_of_scores_give_what_their_distinct_rows_do(loss):
    """So many are computed a block of rows at a time."""
    (X, Y), rng, rows = tags(70, 8, 300), np.random.default_rng(0), np.arange(7070) % 70
    few, many = (rr.TKMLProblem(X[r], Y[r], 3, loss=loss, row_m=0.1) for r in (slice(None), rows))
    anchor, (W, b) = random_point(few, rng), random_point(few, rng)
    np.testing.assert_allclose(many.losses(W, b), by_definition(loss, Y.toarray() > 0, X @ W.T + b, 3)[rows])
    small, large = few.subproblem(anchor), many.subproblem(anchor)
    assert large.value(W, b) == pytest.approx(small.value(W, b), rel=1e-11)
    for found, expected in zip(large.gradient(W, b), small.gradient(W, b), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-12)


def least_by_cvxpy(problem, subproblem, X, Y):
    """The subproblem's minimum, written row by row from the definitions."""
    (W, b), k, losses = subproblem.start, problem.k, []
    V, c = cp.Variable(W.shape), cp.Variable(len(W))
    for x, y in zip(X[subproblem.kept], Y[subproblem.kept], strict=True):
        f, (T, R) = V @ x + c * problem.fit_intercept, smooth_sets(y, W @ x + b, k)
        if not y.any():
            losses.append(0)
        elif problem.loss == "hinge":
            losses.append(cp.pos(1 + cp.max(f[np.argsort(-(W @ x + b))[k:]]) - cp.min(f[y])))
        else:
            losses.append(cp.logistic(cp.log_sum_exp(f[R]) + cp.log_sum_exp(-f[T])) if len(R) else 0)
    lam, count = cp.Variable(), subproblem.count
    total = count * lam + subproblem.weights[subproblem.kept] @ cp.pos(cp.hstack(losses) - lam)
    objective = total / count + problem.alpha / 2 * cp.sum_squares(V)
    return cp.Problem(cp.Minimize(objective), [lam >= 0]).solve("CLARABEL")


@pytest.mark.parametrize(("labels", "row_k", "row_m"), [(4, 50, 0), (4, 40, 5), (18, 50, 5)])
@pytest.mark.slow
def test_a_smooth_subproblem_matches_a_cvxpy_model(labels, row_k, row_m):
    X, Y = tags(50, 8, labels)
    X, Y, W = X.toarray(), Y.toarray() > 0, np.random.default_rng(0).normal(size=(labels, 8))
    problem = rr.TKMLProblem(X, Y, 2, 0.1, False, loss="smooth", row_k=row_k, row_m=row_m)
    subproblem = problem.subproblem((W, 0))
    least = least_by_cvxpy(problem, subproblem, X, Y)
    for backend, tol in ((rr.Exact(), 1e-7), (rr.Newton(), 1e-7), (rr.SGD(), 1e-3), (rr.LBFGS(), 1e-5)):
        found = backend.solve(subproblem, tol=tol, random_state=0)
        assert found.value == pytest.approx(least, rel=max(tol, 1e-6))
        assert least * (1 - max(tol, 1e-6)) <= found.lower_bound <= least * (1 + 1e-7)


@pytest.mark.parametrize("loss", ["hinge", "smooth"])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_bound_with_intercepts_is_never_false_and_closes(loss, seed):
    """With a label that no row has, perhaps one that every row has, a row with none, and features far from 0."""
    rng = np.random.default_rng(seed)
    labels, k = [(2, 1), (5, 2), (19, 3)][seed % 3]
    X, Y = (
        rng.normal(size=(40, 3)) + 5 * (seed % 2),
        rng.random((40, labels)) < (1 + 3 * rng.random(labels)) / (labels + 4),
    )
    if labels > 2:
        Y[:, 0], Y[:, 1], Y[0] = False, seed > 2, False
    weights = rng.integers(4, size=40) if seed > 2 else None
    features = sp.csr_array(X) if seed % 2 else X
    problem = rr.TKMLProblem(features, Y, k, 1e-2, loss=loss, row_m=seed % 4, sample_weight=weights)
    subproblem = problem.subproblem((rng.normal(size=(labels, 3)), rng.normal(size=labels)))
    least = least_by_cvxpy(problem, subproblem, X, Y)
    rough, full = (rr.SGD(), rr.SGD()) if loss == "hinge" else (rr.LBFGS(max_passes=4), rr.LBFGS())
    assert -np.inf < rough.solve(subproblem, tol=0.5, random_state=0).lower_bound <= least + 1e-7
    found = full.solve(subproblem, tol=1e-3, random_state=0)
    assert found.value * (1 - 1e-3) <= found.lower_bound <= least + 1e-7


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: rr.AoRRProblem(*binary(), 1.0, 0.1, alpha=1e-2),
        lambda: rr.AoRRProblem(*binary(), 0.6, 0.05, "squared_hinge", 1e-2, sample_weight=np.arange(200) % 3),
        lambda: rr.AoRRProblem(*multiclass(), 0.7, 0.05, alpha=1e-2),
        lambda: rr.AoRRProblem(*regression(), 0.8, 0.1, "squared", 1e-2, fit_intercept=False),
    ],
)
def test_lbfgs_proves_the_other_smooth_losses_too(make, surrogate):
    problem = make()
    subproblem = problem.subproblem(
        rr.solve(problem, "newton", init="average", max_iter=1, callback=bool), surrogate
    )
    exact, found = rr.Exact().solve(subproblem), rr.LBFGS().solve(subproblem, tol=1e-4)
    assert found.settled and found.value * (1 - 1e-4) <= found.lower_bound <= exact.value + 1e-9


@pytest.mark.parametrize(
    "options",
    [{}, {"row_m": 6}, {"l1_ratio": 0.5}, {"fit_intercept": False}, {"sample_weight": np.arange(60) % 3}],
    ids=lambda options: "".join(options),
)
@pytest.mark.slow
def test_steps_on_active_labels_reach_the_exact_minimum(options):
    X, Y = tags(60, 12, 18)
    start = np.random.default_rng(0).normal(size=(18, 12)), 0
    for features in (X, X.toarray() + 2 * options.get("fit_intercept", True)):
        subproblem = rr.TKMLProblem(features, Y, 3, 1e-2, **options).subproblem(start)
        found = rr.SGD().solve(subproblem, tol=1e-3, random_state=0)
        assert found.lower_bound - 1e-7 <= (least := rr.Exact().solve(subproblem).value)
        assert found.value == pytest.approx(least, rel=2e-3)


def test_sparse_rows_with_few_labels_take_few_passes():
    problem = rr.TKMLProblem(*tags(150, 120, 8), 3, 1e-3)
    result = rr.solve(problem, "sgd", random_state=0)
    assert result.objective <= 1.01 * rr.Exact().solve(problem.subproblem(result)).value
    assert result.history.inner_work.sum() < 500


@pytest.mark.parametrize("labels", [8, 18])
def test_a_year_among_sparse_columns_does_not_stall_the_steps(labels):
    X, Y = tags(80, 150, labels)
    year = 2000 + Y[:, [0]].toarray() + 0.1 * np.random.default_rng(0).normal(size=(80, 1))
    problem = rr.TKMLProblem(sp.hstack([X, year], format="csr"), Y, 3, 1e-2)
    subproblem = problem.subproblem((np.zeros((labels, 151)), -np.arange(labels) / labels))
    assert (
        rr.SGD().solve(subproblem, tol=1e-4, random_state=0).value
        <= 1.01 * rr.Exact().solve(subproblem).value
    )


@pytest.mark.parametrize("loss", ["hinge", "smooth"])
@pytest.mark.slow
def test_many_labels_are_fitted_and_verified_in_blocks(loss):
    X, Y = tags(7000, 600, 300)  # more scores than are held at once
    problem = rr.TKMLProblem(X, Y, 3, 1e-3, loss=loss, row_m=10)
    result = rr.solve(problem, "fastest", random_state=0)
    assert result.status == "converged" and result.gap <= 0.01 and rr.verify(problem, result).ok
    assert rr.top_k_accuracy(Y, result.decision_function(X), 3) > 0.5 and result.set_aside.sum() == 10
    assert rr.solve(problem, "fastest", n_starts=1, random_state=0).objective <= result.objective


@pytest.mark.parametrize("loss", ["hinge", "smooth"])
@pytest.mark.slow
def test_memory_is_that_of_the_coefficients_and_not_of_the_scores(loss):
    X, Y = (sp.vstack([part] * 6, "csr") for part in tags(4000, 30, 1500))
    model = rr.TKMLClassifier(loss=loss, tol=0.2, random_state=0).fit(*tags(100, 30, 20))  # compiles
    tracemalloc.start()
    top = model.fit(X, Y).predict_top_k(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    table = 8 * 1500**2 * (loss == "smooth")  # of the flows between labels, for the proof
    assert top.shape == (24_000, 3) and peak < 0.4 * 8 * 24_000 * 1500 + table


def test_the_smooth_loss_does_not_collapse_where_the_hinge_does():
    X, Y = multilabel(150, 8, 7)
    Y[:, 5], Y[:, 6] = np.arange(150) % 3 > 0, np.arange(150) % 7 > 0
    X, Y = X[Y.sum(axis=1) > 1], Y[Y.sum(axis=1) > 1]
    with pytest.warns(rr.CollapseWarning, match='loss="smooth"'):
        hinge = rr.TKMLClassifier(1, 1e-2, loss="hinge", random_state=0).fit(X, Y)
    assert (np.diff(Y.sum(axis=0)[hinge.predict_top_k(X[:1], 7)[0]]) <= 0).all()
    assert hinge.result_.objective == pytest.approx(1, abs=1e-9)
    assert (
        rr.TKMLClassifier(1, 1e-2, loss="smooth", random_state=0).fit(X, Y).score(X, Y)
        > hinge.score(X, Y) + 0.03
    )


@pytest.mark.filterwarnings("ignore::rankedrange.RankedRangeWarning")
@pytest.mark.parametrize("max_iter", [1, 2])
def test_a_collapse_takes_no_step_beyond_max_iter(max_iter):
    X, Y = np.random.default_rng(0).normal(size=(100, 3)), np.random.default_rng(1).random((100, 6)) < 0.7
    model = rr.TKMLClassifier(1, 1e-4, loss="hinge", init="random", max_iter=max_iter, random_state=0).fit(
        X, Y
    )
    assert model.result_.status == "collapsed" and model.n_iter_ <= max_iter
    assert model.result_.history.objective[-1] == model.result_.objective


@pytest.mark.parametrize("k", [2, 3])
def test_the_best_constant_covers_as_many_rows_as_any(k):
    X, Y = tags(80, 5, 7)
    Y = Y.toarray() > 0
    with pytest.warns(rr.CollapseWarning):
        result = rr.solve(rr.TKMLProblem(0 * X, Y, k), "sgd", random_state=0)
    best = max(np.mean(~np.delete(Y, top, axis=1).any(axis=1)) for top in itertools.combinations(range(7), k))
    assert result.objective == pytest.approx(1 - best, abs=1e-9)


def test_many_rows_with_few_label_sets_get_the_best_constant():
    """Swaps from the most frequent labels never reach the commonest set."""
    sets = [(0, 1, 2, 8, 9), (0, 1, 2, 10, 11), (0, 1, 2, 12, 13), (3, 4, 5, 6, 7), (8, 10, 12, 0, 1)]
    Y = np.repeat([np.isin(range(14), labels) for labels in sets], [500, 500, 500, 600, 400], axis=0)
    with pytest.warns(rr.CollapseWarning):
        result = rr.solve(rr.TKMLProblem(np.zeros((len(Y), 1)), Y, 5), "sgd", init="zeros", random_state=0)
    assert result.objective == pytest.approx(1 - 600 / 2500, abs=1e-9)


def test_the_smooth_risks_match_a_grid():
    distribution = {(0, 1): 0.5, (2,): 0.3, (1,): 0.2}
    grid = np.mgrid[-4:4:81j, -4:4:81j, 0:0:1j].reshape(3, -1).T
    risks = sum(
        p * by_definition("smooth", np.tile(np.isin(range(3), Y), (len(grid), 1)), grid, 1)
        for Y, p in distribution.items()
    )
    for (top,), risk in rr.theory.consistency(distribution, 1, loss="smooth").risks.items():
        assert risk <= risks[grid[:, top] == grid.max(axis=1)].min() + 1e-9 < risk + 0.01
