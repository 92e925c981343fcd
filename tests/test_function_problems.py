"""Ranked ranges of any model, given as functions."""

import dataclasses
import itertools

import cvxpy as cp
import numpy as np
import pytest

import rankedrange as rr


def counts(unit=1.0, offset=0.0):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(300, 2))
    y = rng.poisson(np.exp(1 + Z @ [0.5, -0.3])).astype(float)
    y[:15] = 0
    return np.c_[Z * [1, unit] + offset, np.ones(300)], y


def poisson(X, y, **settings):
    def losses(theta):
        return np.exp(X @ theta) - y * (X @ theta)

    def gradient(theta, weights):
        return X.T @ (weights * (np.exp(X @ theta) - y))

    return rr.FunctionProblem(losses, np.zeros(3), **{"gradient": gradient} | settings)


def least_top_mean(X, y, weights, count):
    Z, theta, lam = np.linalg.qr(X)[0] * np.sqrt(len(X)), cp.Variable(3), cp.Variable()
    losses = cp.exp(Z @ theta) - cp.multiply(y, Z @ theta)
    total = weights @ losses if count == weights.sum() else count * lam + weights @ cp.pos(losses - lam)
    return cp.Problem(cp.Minimize(total / count)).solve("CLARABEL")


@pytest.mark.parametrize(("k", "m"), [(300, 0), (300, 30), (100, 0), (200, 30)])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1000, 0), (1, 20)])
def test_trimmed_poisson_regression_meets_cvxpy_on_the_rows_that_it_keeps(k, m, unit, offset):
    X, y = counts(unit, offset)
    problem = poisson(X, y, k=k, m=m)
    result = rr.solve(problem)
    kept = np.argsort(problem.losses(result.coef))[: 300 - m]
    assert result.objective == pytest.approx(
        least_top_mean(X[kept], y[kept], np.ones(300 - m), k - m), abs=2e-5
    )
    assert (result.status, result.backend) == ("converged", "lbfgs") and (
        np.diff(result.history.objective) <= 0
    ).all()
    assert np.isnan(result.gap) and result.lower_bound == -np.inf and "no gap" in result.message


def test_a_weight_counts_as_copies():
    (X, y), weights = counts(), np.arange(300) % 3
    weighted = rr.solve(poisson(X, y, k=150, sample_weight=weights))
    assert weighted.objective == pytest.approx(least_top_mean(X, y, 1.0 * weights, 150), abs=1e-5)


def lines():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    y = X @ [1, 2, 3] + rng.normal(size=100)
    X[:20] += 5
    y[:20] -= 20
    return X, y


def squares(**settings):
    X, y = lines()
    Z = np.c_[X, np.ones(100)]

    def fit(_, weights):
        return np.linalg.lstsq(Z * weights[:, None] ** 0.5, y * weights**0.5)[0]

    def start(rng):
        return fit(None, 1.0 * (rng.permutation(100) < 4))

    def gradient(theta, weights):
        return 2 * Z.T @ (weights * (Z @ theta - y))

    functions = {
        "losses": lambda theta: (Z @ theta - y) ** 2,
        "start": start,
        "refit": fit,
        "gradient": gradient,
    }
    return rr.FunctionProblem(**functions | settings)


@pytest.mark.parametrize("backend", ["auto", "lbfgs"])
def test_least_trimmed_squares_meets_ltsreg(backend):
    """robustbase's ltsReg(X, y, alpha=0.75) keeps 76 of these rows, and their squares sum to this."""
    result = rr.solve(squares(m=24), backend, n_starts=30, random_state=0)
    assert 76 * result.objective == pytest.approx(43.1777910436, rel=1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"k": 0.6, "m": 0.25},
        {"spectrum": rr.Spectrum.extremile(2), "m": 0.25},
        {"spectrum": rr.Spectrum.from_weights([1, 2, 3, 4]), "m": 0.25},
        {"spectrum": rr.Spectrum.from_weights([1, 3, 2]), "m": 0.25},
    ],
)
@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
def test_any_range_ends_where_the_linear_solver_can_gain_no_more(settings, surrogate):
    result = rr.solve(squares(**settings), init=([1, 2, 3, 0], 0), surrogate=surrogate)
    linear = rr.AoRRProblem(*lines(), loss="squared", alpha=0, **{"k": 1.0} | settings)
    point = result.coef[:3], result.coef[3]
    assert result.objective == pytest.approx(linear.objective(*point))
    assert rr.Newton().solve(linear.subproblem(point)).value > result.objective * (1 - 1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_trimmed_k_means_meets_enumeration(seed):
    points = np.random.default_rng(seed).standard_t(2, size=(7, 2))

    def distances(centres):
        return np.square(points[:, None] - centres).sum(axis=2)

    def refit(centres, weights):
        members = np.eye(2)[distances(centres).argmin(axis=1)] * weights[:, None]
        for j in np.flatnonzero(members.any(axis=0)):
            centres[j] = np.average(points, axis=0, weights=members[:, j])
        return centres

    problem = rr.FunctionProblem(
        lambda centres: distances(centres).min(axis=1),
        lambda rng: rng.choice(points, 2, replace=False),
        m=2,
        refit=refit,
    )
    least = min(
        sum(
            np.square(part - part.mean(axis=0)).sum()
            for part in (points[labels == 0], points[labels == 1])
            if len(part)
        )
        for labels in map(np.array, itertools.product(range(3), repeat=7))
        if (labels == 2).sum() == 2
    )
    result = rr.solve(problem, n_starts=60, random_state=0)
    assert result.objective == pytest.approx(least / 5) and result.coef.shape == (2, 2)


def test_a_step_is_one_refit_so_its_constraints_hold():
    rng, calls = np.random.default_rng(0), []
    X = rng.normal(size=(200, 3)) * [3, 2, 1]

    def refit(_, weights):
        calls.append(weights.sum())
        return np.linalg.eigh(X.T * weights @ X)[1][:, -1]

    problem = rr.FunctionProblem(lambda axis: -((X @ axis) ** 2), [0, 0, 1], m=20, refit=refit)
    result = rr.solve(problem, keep_iterates=True, leave_ties=False)
    assert calls == [180] * result.n_iter and result.backend == "refit"
    np.testing.assert_allclose(np.linalg.norm(result.iterates.coef, axis=1), 1)


@pytest.mark.parametrize("update", [rr.updates.plain(), rr.updates.extrapolated(), rr.updates.proximal(0.5)])
@pytest.mark.parametrize("backend", ["auto", "lbfgs"])
def test_updates_end_at_the_fit_of_the_rows_kept(update, backend):
    result, (X, y) = rr.solve(squares(m=25), backend, init=([1, 2, 3, 0], 0), update=update), lines()
    kept = ~result.set_aside
    least = np.linalg.lstsq(np.c_[X, np.ones(100)][kept], y[kept])[1][0] / 75
    assert result.status == "converged" and result.objective == pytest.approx(least, rel=1e-5)


def test_it_can_be_stored_studied_and_followed_along_a_path(tmp_path):
    result = rr.solve(squares(m=25), init="average")
    result.save(tmp_path / "r.npz")
    np.testing.assert_array_equal(rr.load_result(tmp_path / "r.npz").coef, result.coef)
    study = rr.study(squares(m=25), {"refit": {}, "gradient": {"backend": "lbfgs"}}, seeds=2)
    assert "gradient" in str(study)
    path = rr.path(squares(), ms=[30, 25, 20], verbose=False, n_starts=10, random_state=0)
    assert (np.diff([step.objective for step in path.results]) > 0).all()


def test_verify_checks_the_figures_and_skips_what_needs_a_bound():
    problem = poisson(*counts(), k=200, m=30)
    result = rr.solve(problem, keep_iterates=True)
    outcomes = {name: check.outcome for name, check in rr.verify(problem, result).items()}
    held = dict.fromkeys(["lemma1", "thresholds", "objective", "descent", "history"], "holds")
    assert outcomes == held | dict.fromkeys(["critical", "stationary"], "skipped")
    false = dataclasses.replace(result, objective=result.objective - 0.1)
    assert rr.verify(problem, false)["objective"].outcome == "fails"


def spoilt_after(calls, function, spoil):
    count = itertools.count()
    return lambda *arguments: (spoil if next(count) >= calls else np.asarray)(function(*arguments))


@pytest.mark.parametrize(
    ("name", "calls", "spoil", "message"),
    [
        ("refit", 1, lambda theta: theta * np.nan, "refit returned NaN"),
        ("refit", 1, lambda theta: theta[:2], r"refit returned shape \(2,\)"),
        ("refit", 1, lambda theta: theta + 5, "refit raised"),
        ("losses", 3, lambda losses: losses * np.nan, "losses returned NaN"),
        ("losses", 3, lambda losses: losses[:5], r"losses returned shape \(5,\)"),
        ("gradient", 0, lambda gradient: gradient / 2, "gradient disagrees"),
        ("gradient", 0, lambda gradient: gradient * [1, 1, 1, 0], "gradient disagrees"),
        ("gradient", 25, lambda gradient: gradient * np.nan, "gradient returned NaN"),
    ],
)
def test_a_faulty_function_is_named_and_the_last_good_point_kept(name, calls, spoil, message):
    (X, y), good = lines(), squares(m=25)
    Z = np.c_[X, np.ones(100)]
    function = {
        "losses": good.losses,
        "refit": lambda _, weights: np.linalg.lstsq(Z[weights > 0], y[weights > 0])[0],
        "gradient": lambda theta, weights: 2 * Z.T @ (weights * (Z @ theta - y)),
    }[name]
    problem = squares(m=25, start=np.zeros(4), **{name: spoilt_after(calls, function, spoil)})
    with pytest.warns(rr.ConvergenceWarning, match=message):
        result = rr.solve(problem, "lbfgs" if name == "gradient" else "auto")
    assert result.status == "solver_failed" and result.objective == good.objective(result.coef)
    assert calls == 0 or result.objective < good.objective(np.zeros(4))


@pytest.mark.parametrize(
    ("problem", "solve", "message"),
    [
        ({"k": 0.5, "gradient": None}, {}, "refit cannot serve this range"),
        ({"refit": None, "gradient": None}, {}, "give refit or gradient"),
        ({"losses": lambda theta: np.ones((4, 4))}, {}, "one number for each row"),
        ({"losses": lambda theta: np.full(9, np.nan)}, {}, "at the start, returned NaN"),
        ({"refit": 3}, {}, "must be a function"),
        ({"start": np.zeros(4)}, {"n_starts": 3}, "give start as a function"),
        ({"gradient": None}, {"surrogate": "linearize"}, "give gradient"),
        ({"gradient": None}, {"backend": "lbfgs"}, "needs a gradient"),
        ({}, {"backend": "exact"}, "cannot solve a FunctionProblem"),
    ],
)
def test_what_cannot_work_is_refused(problem, solve, message):
    with pytest.raises(ValueError, match=message):
        rr.solve(squares(**problem), **solve)


@pytest.mark.parametrize("shape", [(), (2,), (2, 3), (2, 1, 3)])
def test_a_saved_model_of_any_shape_comes_back(shape, tmp_path):
    points = np.random.default_rng(0).normal(size=(9, *shape))
    problem = rr.FunctionProblem(
        lambda centre: np.square(points - centre).reshape(9, -1).sum(axis=1),
        np.zeros(shape),
        m=2,
        refit=lambda centre, weights: np.average(points, axis=0, weights=weights),
    )
    result = rr.solve(problem, keep_iterates=True)
    result.save(tmp_path / "fit.npz")
    loaded = rr.load_result(tmp_path / "fit.npz")
    np.testing.assert_array_equal(loaded.coef, result.coef, strict=True)
    assert repr(loaded) == repr(result)
    assert rr.solve(problem, init=loaded).objective == pytest.approx(result.objective)
