import itertools

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PROBLEMS, binary, error, multiclass, multilabel, regression
from scipy.optimize import minimize

import rankedrange as rr


@pytest.mark.parametrize("surrogate", ["trim", "linearize"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_every_problem_descends_to_a_verified_point(name, surrogate, backend):
    problem = PROBLEMS[name]()
    result = rr.solve(problem, backend, surrogate=surrogate, init="average", random_state=0)
    F, between = result.history.objective, result.history.surrogate[1:]
    assert result.status == "converged" and F[-1] < F[0] and (np.diff(F) <= 0).all()
    assert (F[1:] - 1e-10 <= between).all() and (between <= F[:-1] + 1e-10).all()
    report = rr.verify(problem, result)
    assert report.ok and report["critical"].outcome == "holds", report


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_papers_surrogate_goes_on_where_its_tangents_at_kinks_hide_a_way_down(seed):
    problem = PROBLEMS["tkml"]()
    result = rr.solve(problem, "sgd", surrogate="linearize", init="average", random_state=seed)
    assert rr.verify(problem, result).ok


def test_the_history_describes_the_iterates(backend):
    problem, steps = PROBLEMS["logistic"](), []
    start = (np.array([1.0, -1, 1, 0]), 0.5)
    result = rr.solve(problem, backend, init=start, callback=steps.append, random_state=0)
    points = [start, *((step.coef, step.intercept) for step in steps)]
    losses = [problem.losses(*point) for point in points]
    ranked, aside = -np.sort(-np.array(losses)), [set(np.argsort(-s)[:20]) for s in losses]
    frame = result.history.to_frame()
    np.testing.assert_allclose(frame.objective, [problem.objective(*point) for point in points])
    np.testing.assert_allclose(frame[["lam", "lam_hat"]], ranked[:, [139, 19]])
    np.testing.assert_allclose(
        frame.step_length[1:], np.linalg.norm(np.diff([np.append(*p) for p in points], axis=0), axis=1)
    )
    assert frame.entered[1:].tolist() == [len(new - old) for old, new in itertools.pairwise(aside)]
    assert (frame.inner_work[1:] > 0).all() and frame.seconds.is_monotonic_increasing


def test_plain_dca_is_slower_and_moves_to_the_subproblem_solution():
    problem, steps = PROBLEMS["logistic"](), []
    start = rr.solve(rr.AoRRProblem(*binary()))
    plain = rr.solve(
        problem, "exact", init=start, surrogate="linearize", extrapolate=False, callback=steps.append
    )
    np.testing.assert_allclose(steps[0].coef, rr.Exact().solve(problem.subproblem(start, "linearize")).coef)
    assert rr.solve(problem, "exact", init=start).n_iter < plain.n_iter


@pytest.mark.parametrize("init", ["auto", "average", "central", "random"])
def test_the_same_seed_gives_the_same_coefficients(init, backend):
    first, second = (
        rr.solve(PROBLEMS["hinge"](), backend, init=init, n_starts=4, random_state=7) for _ in range(2)
    )
    np.testing.assert_array_equal(first.coef, second.coef)


def test_the_average_start_is_the_average_loss_model(backend):
    problem, average = PROBLEMS["logistic"](), rr.solve(rr.AoRRProblem(*binary(), alpha=1e-2))
    result = rr.solve(problem, backend, init="average", random_state=0)
    assert result.history.objective[0] == pytest.approx(
        problem.objective(average.coef, average.intercept), rel=1e-3
    )


@pytest.mark.parametrize(("k", "loss"), [(0.5, "hinge"), (0.6, "logistic")])
def test_without_far_rows_the_default_start_is_no_worse_than_the_average(k, loss):
    X, y = rr.datasets.load("monk")
    problem = rr.AoRRProblem((X - X.mean(axis=0)) / X.std(axis=0), y, k, 0.1, loss, 1e-3)
    auto, average = (rr.solve(problem, "sgd", init=init, random_state=0) for init in ("auto", "average"))
    assert auto.objective <= average.objective * 1.001


def test_more_starts_find_a_lower_objective():
    X, y = rr.datasets.load("monk")
    problem = rr.AoRRProblem(X, y, 0.5, 0.1, "hinge")
    one, many = (rr.solve(problem, "sgd", init="zeros", n_starts=n, random_state=0) for n in (0, 30))
    assert many.start == "subset" and many.objective < 0.9 * one.objective


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("d", [5, 400])
def test_the_central_start_escapes_far_outliers_in_any_units(d, convert):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, d)) * (rng.random((1500, d)) < 5 / d)
    X[:, :3] = rng.normal(size=(1500, 3))
    y = X[:, :3].sum(axis=1) > 0
    X[:150, :3], y[:150] = X[:150, :3] + 30, False
    X = X * np.logspace(0, 4, d)
    result = rr.solve(
        rr.AoRRProblem(convert(X), y, 1.0, 180, alpha=1e-3), "sgd", init="central", tol=1e-2, random_state=0
    )
    assert result.set_aside[:150].all()


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.slow
def test_large_data_reach_the_answer_through_subsamples(loss):
    X, y = binary(80_000, 10, noise=0)
    flipped = y ^ (np.random.default_rng(1).random(len(y)) < 0.1)
    problem = rr.AoRRProblem(X, flipped, 0.5, 0.12, loss)
    result = rr.solve(problem, random_state=0)
    assert result.objective < 1.01 * rr.solve(problem, init="average", tol=1e-5, random_state=0).objective
    assert error(result, X, y) < 0.01 and rr.verify(problem, result)["critical"].outcome == "holds"


def test_a_callback_stops_the_solve(backend, capsys):
    result = rr.solve(
        PROBLEMS["logistic"](),
        backend,
        init="random",
        callback=lambda step: step.iteration == 2,
        verbose=True,
        random_state=0,
    )
    assert result.status == "stopped" and result.n_iter == 2
    assert "DCA: 2 steps" in capsys.readouterr().err


def test_validation_keeps_the_best_iterate(backend):
    (X, y), held, steps = binary(noise=1.5), binary(noise=1.5, seed=1), []
    problem = rr.AoRRProblem(X, y, 30, 2)
    result = rr.solve(
        problem, backend, init="average", validation=held, callback=steps.append, random_state=0
    )
    assert result.status != "collapsed" and result.validation_score == pytest.approx(1 - error(result, *held))
    for step in steps:
        if np.abs(step.coef).max() > 1e-5:
            assert np.mean((held[0] @ step.coef + step.intercept > 0) == held[1]) <= result.validation_score
    assert result.validation_score > 0.7 and rr.verify(problem, result)["critical"].outcome == "skipped"


def test_one_validation_row_is_enough_to_keep_a_model():
    X, y = binary(noise=1.5)
    result = rr.solve(rr.AoRRProblem(X, y, 30, 2), validation=(X[:1], y[:1]), random_state=0)
    assert result.validation_score is not None and result.coef.any()


def least_constant(problem, starts):
    zeros = np.zeros((len(starts[0]), problem.d))
    return min(
        minimize(lambda b: problem.objective(zeros, b), b, method="Nelder-Mead", tol=1e-10).fun
        for b in starts
    )


@pytest.mark.parametrize(
    "kind", ["logistic", "hinge", "softmax", "crammer_singer", "tkml", "squared", "absolute"]
)
@pytest.mark.slow
def test_useless_features_give_exactly_the_best_constant(kind, backend):
    rng, X = np.random.default_rng(0), np.ones((90, 2))
    classes = rng.choice(3, 90, p=[0.7, 0.18, 0.12])
    loss = {"softmax": "logistic", "crammer_singer": "hinge"}.get(kind)
    if kind == "tkml":
        problem, width = rr.TKMLProblem(X, multilabel(90)[1], 2), 4
    elif loss:
        problem, width = rr.AoRRProblem(X, classes, 0.9, 4, loss), 3
    else:
        problem = rr.AoRRProblem(
            X, classes > 0 if kind in ("logistic", "hinge") else regression(90)[1], 0.9, 4, kind
        )
        width = 1
    with pytest.warns(rr.CollapseWarning, match="lower alpha"):
        result = rr.solve(problem, backend, init="average", random_state=0)
    assert result.status == "collapsed" and not result.coef.any()
    assert result.objective <= least_constant(problem, rng.normal(size=(6, width))) * (1 + 1e-7)
    assert rr.verify(problem, result)["descent"].outcome == "holds"


@pytest.mark.parametrize(
    ("weighted", "m", "spectrum"),
    [
        (False, 0.05, None),
        (True, {0: 0.02, 2: 0.3}, None),
        (True, 0.05, rr.Spectrum.extremile(2)),
        (False, {0: 0.02, 2: 0.3}, rr.Spectrum.extremile(2)),
    ],
)
@pytest.mark.slow
def test_many_rows_with_a_useless_feature_get_the_best_constant(weighted, m, spectrum):
    rng, n = np.random.default_rng(0), 12_000
    y = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    weights = rng.exponential(size=n) * (y + 1) if weighted else None
    problem = rr.AoRRProblem(np.ones((n, 1)), y, 0.7, m, sample_weight=weights, spectrum=spectrum)
    with pytest.warns(rr.CollapseWarning):
        result = rr.solve(problem, "newton", init="average", random_state=0)
    assert not result.coef.any()
    assert result.objective <= least_constant(problem, rng.normal(size=(1, 3))) * (1 + 1e-5)


@pytest.mark.filterwarnings("error")
def test_a_constant_that_drops_a_class_does_not_displace_a_model(backend):
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[:10] += 6
    y = np.arange(200) < 10
    y[10:22] = False
    X[10:22] = X[:10].mean(axis=0) * 2  # twelve mislabelled rows, so m = 12 is well spent
    problem = rr.AoRRProblem(X, y, 1.0, 12, "hinge", 1e-2)
    result = rr.solve(problem, backend, init=(np.ones(2), -6), random_state=0)
    assert problem.objective(np.zeros(2), -1) < result.objective
    assert result.status == "converged" and (result.decision_function(X[:10]) > 0).all()


@pytest.mark.filterwarnings("ignore::rankedrange.CollapseWarning")
def test_setting_a_whole_class_aside_warns(backend):
    X = binary()[0]
    with pytest.warns(rr.ClassSetAsideWarning, match="whole class 'rare'"):
        rr.solve(
            rr.AoRRProblem(X, np.where(np.arange(200) < 8, "rare", "usual"), 1.0, 20), backend, init="average"
        )


def test_max_iter_warns(backend):
    with pytest.warns(rr.ConvergenceWarning, match="max_iter=1"):
        assert rr.solve(PROBLEMS["logistic"](), backend, init="average", max_iter=1).status == "max_iter"


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_separable_data_without_a_penalty_end_with_a_warning(loss, backend):
    X, y = binary(noise=0)
    with pytest.warns(rr.ConvergenceWarning, match="separable"):
        result = rr.solve(rr.AoRRProblem(X, y, loss=loss, alpha=0), backend, random_state=0)
    assert error(result, X, y) == 0 and np.isfinite(result.coef).all()


@pytest.mark.parametrize("broken", [["CLARABEL"], ["CLARABEL", "SCS"]])
def test_solver_failure_falls_back_and_then_keeps_the_last_good_point(broken, monkeypatch):
    problem, start, solve = PROBLEMS["hinge"](), (np.ones(4), 0.0), cp.Problem.get_problem_data
    expected = rr.solve(problem, "exact", init=start)

    def failing(self, solver, **options):
        if solver in broken:
            raise cp.SolverError
        return solve(self, solver, **options)

    monkeypatch.setattr(cp.Problem, "get_problem_data", failing)
    if "SCS" not in broken:
        assert rr.solve(problem, "exact", init=start).objective == pytest.approx(expected.objective, rel=1e-5)
        return
    with pytest.warns(rr.ConvergenceWarning, match="CLARABEL.*SCS"):
        result = rr.solve(problem, "exact", init=start)
    assert result.status == "solver_failed" and (result.coef == 1).all()


@pytest.mark.parametrize("name", ["logistic", "squared", "tkml"])
@pytest.mark.parametrize("step", [1e5, 1e300])
def test_a_diverging_step_is_reported(name, step):
    with pytest.warns(rr.ConvergenceWarning, match="diverged"):
        result = rr.solve(PROBLEMS[name](), rr.SGD(step=step), init="average", random_state=0)
    assert (
        result.status == "solver_failed" and np.isfinite(result.coef).all() and np.isfinite(result.objective)
    )


def test_a_step_too_small_to_move_is_not_called_converged():
    with pytest.warns(rr.ConvergenceWarning, match="stalled with step=1e-12"):
        result = rr.solve(PROBLEMS["logistic"](), rr.SGD(step=1e-12), init="random", random_state=0)
    assert result.status == "solver_failed"


def test_a_sound_fixed_step_converges():
    result = rr.solve(PROBLEMS["logistic"](), rr.SGD(step=0.2), init="average", random_state=0)
    assert result.status == "converged" and rr.verify(PROBLEMS["logistic"](), result).ok


def test_fixed_settings_are_obeyed_and_traced():
    subproblem = PROBLEMS["logistic"]().subproblem((np.ones(4), 0))
    found = rr.SGD(step=0.2, schedule="inverse", epochs=30, trace=True).solve(subproblem, random_state=0)
    np.testing.assert_allclose(found.trace.step, 0.2 / np.arange(1, 31))
    assert found.trace.epoch.tolist() == list(range(1, 31)) and found.trace.surrogate[-1] == found.value


@pytest.mark.parametrize(
    "settings", [{}, {"step": 0.1, "epochs": 5}, {"variance_reduction": False}, {"precondition": False}]
)
def test_tracing_changes_no_result(settings):
    problem = PROBLEMS["hinge"]()
    plain, traced = (
        rr.solve(problem, rr.SGD(trace=t, **settings), init="average", random_state=0) for t in (False, True)
    )
    np.testing.assert_array_equal(plain.coef, traced.coef)
    assert plain.trace is None and traced.trace.iteration.max() == traced.n_iter


def test_validation_keeps_the_same_model_under_a_trace():
    problem, held = rr.AoRRProblem(*binary(noise=1.5), 1, 0), binary(noise=1.5, seed=1)
    plain, traced = (
        rr.solve(problem, rr.SGD(trace=trace), init="random", validation=held, random_state=0)
        for trace in (False, True)
    )
    np.testing.assert_array_equal(plain.coef, traced.coef)
    assert plain.validation_score == traced.validation_score > 0.5 and len(traced.trace) > 16


def test_the_backend_is_chosen_and_limited_by_size():
    small, large = rr.AoRRProblem(*multiclass()), rr.AoRRProblem(*binary(100_000))
    assert (rr.solve(small).backend, rr.solve(large).backend) == ("exact", "sgd")
    for problem, backend in ((large, "exact"), (small, rr.Exact(max_size=100))):
        with pytest.raises(ValueError, match="backend='sgd'.*max_size"):
            rr.solve(problem, backend)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("backend", "gpu"),
        ("surrogate", "cut"),
        ("init", "ones"),
        ("init", (np.ones(3), 0)),
        ("init", (np.full(4, np.nan), 0)),
        ("init", 3),
        ("n_starts", -1),
        ("tol", -1),
        ("max_iter", 0),
        ("extrapolate", "no"),
        ("callback", 3),
        ("random_state", "seed"),
        ("validation", binary(d=3)),
        ("validation", (np.ones((2, 4)), [0, 7])),
        ("validation", (np.ones((2, 4)), [0, 1, 1])),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        rr.solve(PROBLEMS["hinge"](), **{name: value})


@pytest.mark.parametrize(
    ("name", "value"), [("step", 0), ("schedule", "fast"), ("epochs", 1.5), ("batch_size", 0)]
)
def test_bad_sgd_settings_are_named(name, value):
    with pytest.raises(ValueError, match=f"{name}={value!r}"):
        rr.SGD(**{name: value})


def test_solving_a_subproblem_leaves_no_trace_on_the_next_solve():
    subproblem = PROBLEMS["hinge"]().subproblem((np.ones(4), 0))
    first, second = (rr.SGD(trace=trace).solve(subproblem, random_state=0) for trace in (False, True))
    np.testing.assert_array_equal(first.coef, second.coef)
    assert second.trace is not None
