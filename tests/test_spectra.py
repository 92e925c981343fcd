"""Spectra and ranks over groups in the solver, against sorting, enumeration and cvxpy."""

import itertools
import math
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from spectral import S, by_sorting, convex_minimum, shares_in_order, table

import rankedrange as rr

X, Y, GROUPS, WEIGHTS = table()
UNEVEN = WEIGHTS * np.random.default_rng(1).random(len(X))
CONVEX = {
    "extremile": ("two", {"spectrum": S.extremile(2.5)}),
    "cut, hinge": ("two", {"spectrum": S.exponential(2), "k": 0.8, "loss": "hinge"}),
    "steps, weights": (
        "numbers",
        {"spectrum": S.from_weights([3, 1, 1]), "sample_weight": WEIGHTS, "loss": "absolute"},
    ),
    "classes, l1": ("three", {"spectrum": S.extremile(2), "l1_ratio": 0.7}),
    "worst group": ("two", {"groups": GROUPS, "k": 1}),
    "groups by size": (
        "three",
        {"groups": GROUPS, "k": 0.5, "group_weight": "size", "sample_weight": WEIGHTS},
    ),
    "both": (
        "numbers",
        {"groups": GROUPS, "spectrum": S.extremile(3), "sample_weight": UNEVEN, "loss": "squared"},
    ),
}
NOT_CONVEX = {
    "trimmed extremile": {"spectrum": S.extremile(2), "m": 3},
    "fading": {"spectrum": S.exponential(-3)},
    "fading, cut": {"spectrum": S.exponential(-2), "k": 0.8, "m": 2},
    "prospect": {"spectrum": S.prospect(0.6), "sample_weight": UNEVEN},
    "zigzag": {"spectrum": S.from_weights([1, 3, 0, 2]), "k": 0.9, "m": 0.1, "sample_weight": WEIGHTS},
    "groups aside": {"groups": GROUPS, "m": 2, "k": 5},
    "groups by size": {"groups": GROUPS, "m": 0.3, "group_weight": "size", "sample_weight": UNEVEN},
    "both": {"groups": GROUPS, "m": 1, "spectrum": S.prospect(0.7)},
}


def problem_of(kind, features=X, **arguments):
    return rr.AoRRProblem(features, Y[kind], alpha=0.02, **arguments)


@pytest.mark.parametrize("name", CONVEX)
def test_a_convex_case_has_cvxpys_minimum_and_a_true_bound(name):
    problem = problem_of(CONVEX[name][0], **CONVEX[name][1])
    least = convex_minimum(problem)
    for backend, accuracy in (("exact", 1e-6), ("newton", 1e-6), ("sgd", 1e-3)):
        result = rr.solve(problem, backend, random_state=0)
        assert result.objective == pytest.approx(least, rel=accuracy)
        assert least * (1 - accuracy) <= result.lower_bound <= least * (1 + 2e-8)
        assert result.objective == pytest.approx(
            by_sorting(problem, result.coef, result.intercept), rel=1e-12
        )
        assert rr.verify(problem, result).proved


@pytest.mark.parametrize("name", ["extremile", "worst group", "both"])
def test_sgd_proves_a_subproblem_by_itself(name):
    problem = problem_of(CONVEX[name][0], **CONVEX[name][1])
    found = rr.SGD().solve(problem.subproblem((np.ones(3), 0)), tol=1e-3, random_state=0)
    assert found.value * (1 - 1e-3) <= found.lower_bound <= rr.solve(problem, "newton").objective


@pytest.mark.parametrize("ranks", [{"spectrum": S.extremile(2)}, {"groups": np.arange(80) % 7, "k": 2}])
@pytest.mark.parametrize("columns", [5, 400])
@pytest.mark.slow
def test_sparse_data_give_the_dense_answer(ranks, columns):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, columns)) * (rng.random((80, columns)) < 0.4)
    y = features[:, :5].sum(axis=1) > 0
    least = rr.solve(rr.AoRRProblem(features, y, alpha=0.05, **ranks), "newton").objective
    sparse = rr.AoRRProblem(sp.csr_array(features), y, alpha=0.05, **ranks)
    for backend, accuracy in (("newton", 1e-6), ("sgd", 1e-3)):
        result = rr.solve(sparse, backend, random_state=0)
        assert result.lower_bound <= least * (1 + 1e-12) and result.objective == pytest.approx(
            least, rel=accuracy
        )


@pytest.mark.parametrize(
    "ranks", [{"spectrum": S.extremile(2)}, {"groups": np.arange(20_000) // 20, "k": 0.3}]
)
def test_tall_data_take_growing_batches_to_newtons_answer(ranks):
    features, targets, _, _ = table(20_000)
    problem = rr.AoRRProblem(features, targets["two"], **ranks)
    found, least = rr.solve(problem, "sgd", random_state=0), rr.solve(problem, "newton").objective
    assert found.lower_bound <= least <= found.objective * (1 + 1e-8) <= least * 1.001
    assert found.history.passes.sum() < 40


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", NOT_CONVEX)
def test_the_surrogate_lies_above_f_and_touches_it(name, surrogate):
    problem, rng = problem_of("two", **NOT_CONVEX[name]), np.random.default_rng(0)
    for anchor in (np.zeros(4), *rng.normal(size=(2, 4))):
        subproblem = problem.subproblem((anchor[:3], anchor[3]), surrogate)
        for distance in (0, *np.geomspace(1e-3, 5, 25)):
            *coef, intercept = anchor + distance * rng.normal(size=4)
            F = by_sorting(problem, np.array(coef), intercept)
            assert problem.objective(coef, intercept) == pytest.approx(F, rel=1e-11)
            assert F * (1 - 1e-10) <= subproblem.value(coef, intercept) <= F * (1 + 1e-10 + 1e9 * distance)


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
def test_an_m_by_class_is_set_aside_before_the_spectrum(surrogate):
    problem, rng = problem_of("two", m={0: 3, 1: 1}, spectrum=S.extremile(2)), np.random.default_rng(0)
    anchor = rng.normal(size=3)
    subproblem = problem.subproblem((anchor, 2.0), surrogate)
    for coef in anchor + np.linspace(0, 1, 20)[:, None] * rng.normal(size=(20, 3)):
        losses = problem.losses(coef, 2.0)
        kept = np.concatenate([np.sort(losses[Y["two"] == c])[:-m] for c, m in problem.class_m.items()])
        F = np.sort(kept)[::-1] @ problem.spectrum.weights(32) + 0.01 * coef @ coef
        assert problem.objective(coef, 2.0) == pytest.approx(F) and subproblem.value(coef, 2.0) >= F - 1e-12
    assert subproblem.value(anchor, 2.0) == pytest.approx(problem.objective(anchor, 2.0))


@pytest.mark.parametrize(
    ("name", "backend"), list(zip(NOT_CONVEX, itertools.cycle(["newton", "sgd", "exact"])))
)
@pytest.mark.slow
def test_a_descent_never_rises_and_is_verified(name, backend):
    problem = problem_of("numbers", loss="squared", **NOT_CONVEX[name])
    result = rr.solve(problem, backend, init="average", random_state=0, keep_iterates=True)
    assert result.status == "converged" and result.gap <= 1e-3 and result.lower_bound == -np.inf
    assert (np.diff(result.history.objective) <= 0).all()
    assert rr.verify(problem, result).ok


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("weights", [[0, 1, 2, 3, 4], [0, 0, 1, 1, 1]])
def test_rising_weights_reach_the_least_of_all_orders(weights, grouped):
    """They give the least weighted sum over all orders, and each of those is a ridge regression."""
    features, targets, _, _ = table(15 if grouped else 5, 2, seed=3)
    y, members = targets["numbers"], np.arange(len(features)) % 5
    ranks = {"spectrum": S.from_weights(weights), "groups": members if grouped else None}
    problem, Z = rr.AoRRProblem(features[:, :1], y, loss="squared", alpha=0.1, **ranks), features.copy()
    Z[:, 1], values = 1, []
    for order in itertools.permutations(shares_in_order(problem, np.ones(5))):
        shares = np.array(order)[members] / (len(y) / 5)
        theta = np.linalg.solve(Z.T @ (shares[:, None] * Z) + np.diag([0.05, 0]), Z.T @ (shares * y))
        values.append(shares @ (Z @ theta - y) ** 2 + 0.05 * theta[0] ** 2)
    assert rr.solve(problem, "newton", n_starts=32, random_state=0).objective == pytest.approx(
        min(values), rel=1e-6
    )


def test_a_trimmed_spectrum_reaches_the_least_of_all_choices_to_set_aside():
    y, spectrum = Y["numbers"][:7], S.extremile(2)
    fits = (
        convex_minimum(
            rr.AoRRProblem(
                np.delete(X[:7], i, 0), np.delete(y, i), loss="squared", alpha=0.5, spectrum=spectrum
            )
        )
        for i in range(7)
    )
    problem = rr.AoRRProblem(X[:7], y, m=1, loss="squared", alpha=0.5, spectrum=spectrum)
    assert rr.solve(problem, "newton", n_starts=16, random_state=0).objective == pytest.approx(
        min(fits), rel=1e-6
    )


@pytest.mark.parametrize(
    "flat", [S(lambda t: t), S.extremile(1), S.exponential(0), S.prospect(1), S.from_weights([2, 2])]
)
def test_a_flat_spectrum_changes_no_bit(flat):
    plain, shaped = (
        rr.solve(problem_of("two", k=0.8, m=2, spectrum=s), "newton", init="average") for s in (None, flat)
    )
    assert plain.coef.tolist() == shaped.coef.tolist() and plain.objective == shaped.objective


def test_groups_of_one_row_are_rows():
    rows, groups = (problem_of("two", k=20, m=3, groups=g) for g in (None, -np.arange(36)))
    first, second = (rr.solve(problem, "newton", init="average") for problem in (rows, groups))
    assert second.objective == pytest.approx(first.objective, rel=1e-7)
    assert sorted(-second.groups_set_aside) == np.flatnonzero(first.set_aside).tolist()
    assert first.groups_set_aside is None


def test_a_users_loss_is_the_built_in_one():
    ranks = {"groups": GROUPS, "spectrum": S.extremile(2)}
    own = rr.ResidualLoss(lambda r: r * r, lambda r: 2 * r)
    least = rr.solve(problem_of("numbers", loss="squared", **ranks), "newton").objective
    for backend in ("newton", "sgd"):
        found = rr.solve(problem_of("numbers", loss=own, **ranks), backend, random_state=0)
        assert found.lower_bound <= least * (1 + 1e-9) and found.objective == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize(
    "ranks", [{"spectrum": S.extremile(2)}, {"spectrum": S.from_weights([1, 2, 0]), "m": 3}]
)
def test_a_custom_problem_is_the_linear_one(ranks):
    w, b = cp.Variable(3), cp.Variable()
    custom = rr.CustomProblem(
        cp.square(X @ w + b - Y["numbers"]) - 5, 1.0, penalty=0.01 * cp.sum_squares(w), **ranks
    )
    result = rr.solve(custom, init="average")
    linear = problem_of("numbers", loss="squared", **ranks)
    assert result.objective + 5 == pytest.approx(linear.objective(w.value, b.value))
    assert rr.solve(linear, "newton", init=(w.value, b.value)).objective == pytest.approx(
        result.objective + 5, rel=1e-4
    )
    assert rr.verify(custom, result).ok


def test_a_constant_answer_is_reported_as_a_collapse():
    features, y = np.tile([[-1.0], [1.0]], (10, 1)), np.arange(20) < 4
    with pytest.warns(rr.CollapseWarning):
        result = rr.solve(rr.AoRRProblem(features, y, spectrum=S.extremile(1.5)), "newton")
    top = 1 - 0.8**1.5
    assert not result.coef.any() and result.intercept == pytest.approx(math.log(top / (1 - top)), abs=1e-3)


def test_verify_finds_faults_at_the_level_that_is_ranked():
    problem = problem_of("two", groups=GROUPS, m=2, spectrum=S.extremile(2))
    result = rr.solve(problem, "newton", random_state=0)
    means = sorted((result.losses[label == GROUPS].mean() for label in set(GROUPS)), reverse=True)
    assert (result.lam_hat, result.lam) == pytest.approx((means[1], means[-1]))
    assert rr.verify(problem, result).proved
    one_more = result.set_aside | (np.arange(36) == np.flatnonzero(~result.set_aside)[0])
    assert rr.verify(problem, replace(result, set_aside=one_more))["objective"].outcome == "fails"
    assert (
        rr.verify(problem, replace(result, lam_hat=np.sort(result.losses)[-2]))["thresholds"].outcome
        == "fails"
    )
    flat = rr.solve(problem_of("two", groups=GROUPS, m=2), "newton", random_state=0)
    assert {rr.verify(problem, flat)[name].outcome for name in ("objective", "critical")} == {"fails"}


def test_ties_between_groups_or_where_a_spectrum_rises_are_left():
    """By symmetry the centre 0 is critical, and yet either side is better."""
    features, y = np.zeros((8, 1)), np.array([-1.0, -1, 1, 1, -1, -1, 1, 1])
    rising = rr.AoRRProblem(features, y, loss="squared", spectrum=S.exponential(-3))
    assert rr.verify(rising, (np.zeros(1), 0.0))["stationary"].outcome == "fails"
    with pytest.warns(rr.CollapseWarning):  # there are no features
        assert abs(rr.solve(rising, "newton", init="zeros").intercept) > 0.1
    grouped = rr.AoRRProblem(features, y, k=2, m=1, loss="squared", groups=np.arange(8) // 2)
    assert rr.verify(grouped, (np.zeros(1), 0.0))["stationary"].outcome == "holds"
    grouped = rr.AoRRProblem(features, y, k=3, m=2, loss="squared", groups=np.arange(8) // 2)
    assert rr.verify(grouped, (np.zeros(1), 0.0))["stationary"].outcome == "fails"
