"""Each kernel against a slow, obvious twin."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import binary

import rankedrange as rr
from rankedrange._backends.sgd import kernel, preconditioner
from rankedrange._backends.sgd.steps import Stage, shuffle_runs
from rankedrange._data.design import Design
from rankedrange._losses.labels import Binary, Pairs, RivalHinge, Softmax
from rankedrange._losses.margin import Hinge, Logistic, SquaredHinge
from rankedrange._losses.residual import Absolute, Huber, Pinball

rng = np.random.default_rng(0)
SIGNS, Y = rng.choice([-1.0, 1.0], (30, 1)), rng.random((30, 5)) < 0.4
ONE = np.eye(5, dtype=bool)[rng.integers(5, size=30)]
LOSSES = {
    "hinge": Hinge(SIGNS),
    "logistic": Logistic(SIGNS),
    "squared_hinge": SquaredHinge(SIGNS),
    "one_versus_rest": SquaredHinge(2.0 * ONE - 1),
    "pinball": Pinball(SIGNS, 0.8),
    "absolute": Absolute(SIGNS),
    "huber": Huber(SIGNS, 0.8),
    "squared": Huber(SIGNS, np.inf),
    "softmax": Softmax(Y),
    "pairs": Pairs(Y, ONE & ~Y),
    "binary": Binary(Y),
    "crammer_singer": RivalHinge(ONE, ONE),
    "top_k_svm": RivalHinge(ONE, ONE, 3),
    "tkml_trim": RivalHinge(Y, ONE),
    "tkml_top_sum": RivalHinge(Y, np.zeros_like(Y), 3, summed=True),
}


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_a_loss_is_the_same_in_cvxpy_and_the_kernels(loss):
    scores = np.random.default_rng(1).normal(scale=2, size=(30, loss.width))
    values, cuts = loss.values(scores), np.zeros((30, loss.width + 2))
    kernel.move_cuts(loss.kernel(), np.arange(30), scores, 0.0, 0.0, np.zeros(30), cuts, np.empty(loss.width))
    np.testing.assert_allclose(cuts[:, -1] + (cuts[:, :-2] * scores).sum(axis=1), values, atol=1e-12)
    differences = [
        (loss.values(scores + h) - loss.values(scores - h)) / 2e-6 for h in 1e-6 * np.eye(loss.width)
    ]
    np.testing.assert_allclose(cuts[:, :-2], np.transpose(differences), atol=1e-6)
    np.testing.assert_allclose(loss.tangent(scores, np.arange(30)).slopes, cuts[:, :-2], atol=1e-12)
    f = cp.Variable(scores.shape)
    total = cp.Problem(cp.Minimize(cp.sum(loss.expression(f))), [f == scores]).solve("CLARABEL")
    assert total == pytest.approx(values.sum(), rel=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("scores", [3, 8, 20])
def test_passes_match_matrix_products(convert, scores):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, size=(60_000, 37)).astype(float)  # several blocks, and exact in float32
    part = rng.choice(len(X), 50_000)
    design, X = Design(convert(X)).subset(part), X[part]
    theta, rows, weights = rng.normal(size=(scores, 38)), np.arange(50_000), rng.normal(size=(50_000, scores))
    np.testing.assert_allclose(design.scores(theta), X @ theta[:, :-1].T + theta[:, -1], atol=1e-10)
    np.testing.assert_allclose(
        design.combine(rows, weights), weights.T @ np.c_[X, np.ones(len(X))], atol=1e-8
    )
    np.testing.assert_allclose(
        design.moments(rows, weights[:, 0]), [weights[:, 0] @ X, weights[:, 0] @ X**2], atol=1e-8
    )


@pytest.mark.parametrize("run", [1, 4])
def test_each_epoch_visits_every_row_once(run):
    order = np.empty(30, dtype=np.int64)
    shuffle_runs(np.arange(0, 10, run), run, 10, np.ones(1, dtype=np.uint64), order)
    assert (np.sort(order.reshape(3, 10)) == np.arange(10)).all() and len(
        {tuple(e) for e in order.reshape(3, 10)}
    ) > 1


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_the_plain_step_is_the_corrected_single_row_step(convert):
    X, y = binary(40)
    t, k, m, step, w = 2.0 * y - 1, 20, 4, 0.05, np.array([0.5, -0.2, 0.1, 0.3, 0.0])
    subproblem = rr.AoRRProblem(convert(X), y, k, m, "hinge", 0).subproblem((w[:-1], 0), "linearize")
    design, generator = subproblem.objective.design, np.random.default_rng(0)
    start = subproblem.evaluate(w[None].copy())
    stage = Stage(subproblem, start, np.arange(40), preconditioner.identity(design, generator), 1, generator)
    order = generator.integers(40, size=200)
    stage.visit(order, step)

    A = t[:, None] * np.c_[X, np.ones(40)]
    ranking = np.argsort(A @ w)
    theta_hat, lam = -A[ranking[:m]].sum(axis=0), start.lam
    for i in order:
        above = 1 - A[i] @ w > lam
        w, lam = w - step * (-A[i] * above - theta_hat / 40), max(lam - step * (k / 40 - above), 0)
    np.testing.assert_allclose(stage.last[0], w, atol=1e-10)
    assert stage.lam == pytest.approx(lam)
