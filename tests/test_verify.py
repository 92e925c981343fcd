import pickle
from dataclasses import replace
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from adversary import attack
from helpers import PROBLEMS, binary, regression
from sklearn.linear_model import LogisticRegression

import rankedrange as rr


@pytest.fixture(scope="module", params=["logistic", "tkml"])
def solved(request):
    problem = PROBLEMS[request.param]()
    return problem, rr.solve(problem, "exact", init="average")


def failures(problem, result):
    report = rr.verify(problem, result)
    failed = {name for name, check in report.items() if check.outcome == "fails"}
    assert report.ok == (not failed)
    return failed


def test_a_true_result_passes_and_prints(solved):
    report = rr.verify(*solved)
    assert {check.outcome for check in report.values()} == {"holds"} and report.proved
    for text in (repr(report), report._repr_html_()):
        assert all(
            name in text
            for name in ("lemma1", "thresholds", "objective", "descent", "critical", "stationary")
        )
    assert "converged" in repr(solved[1]) and "converged" in solved[1]._repr_html_()


def test_each_forgery_fails_its_own_check(solved):
    problem, result = solved
    rising = result.history.objective.copy()
    rising[0] = rising[1] - 0.01
    for changes, check in [
        ({"objective": result.objective * 0.9999}, "objective"),
        ({"objective": np.nan}, "objective"),
        ({"losses": result.losses * 0.9}, "objective"),
        ({"set_aside": ~result.set_aside}, "objective"),
        ({"lam": result.lam + 0.01}, "thresholds"),
        ({"lam_hat": result.lam_hat + 0.5}, "thresholds"),
        ({"lam_hat": result.lam_hat * np.nan}, "thresholds"),
        ({"lam": result.lam_hat, "lam_hat": result.lam}, "thresholds"),
        ({"history": replace(result.history, objective=rising)}, "descent"),
        ({"history": replace(result.history, objective=result.history.objective / 2)}, "descent"),
        ({"coef": result.coef * np.nan}, "objective"),
    ]:
        assert failures(problem, replace(result, **changes)) == {check}, changes
    assert {"objective", "critical"} <= failures(problem, replace(result, coef=result.coef * 1.3))


def test_an_unfinished_run_is_not_critical_whatever_it_claims(solved):
    problem = solved[0]
    early = rr.solve(problem, "sgd", init="random", callback=lambda step: True, random_state=0)
    assert failures(problem, replace(early, status="converged")) == {"critical"}


def test_any_minimiser_is_accepted_as_a_threshold():
    problem = PROBLEMS["logistic"]()
    result = rr.solve(problem, init="average")
    s = np.sort(result.losses)[::-1]
    assert not failures(problem, replace(result, lam=s[139:141].mean(), lam_hat=s[19:21].mean()))


@pytest.mark.slow
def test_a_collapse_is_degenerate_and_its_many_ties_are_only_searched():
    problem = rr.AoRRProblem(*binary(noise=2), 20, 2)
    with pytest.warns(rr.CollapseWarning):
        report = rr.verify(problem, rr.solve(problem, "newton", random_state=0))
    assert report["thresholds"].outcome == "degenerate" and "constant" in report["thresholds"].reason
    assert not report.proved and "search" in report["stationary"].reason
    assert "degenerate: thresholds" in repr(report).splitlines()[0]


def test_tkml_reports_the_share_of_strict_rows():
    problem = PROBLEMS["tkml"]()
    result = rr.solve(problem, "sgd", random_state=0)
    assert result.lam.shape == (80,)
    assert (
        f"{np.mean(result.lam_hat > result.lam + 1e-7):.1%}"
        in rr.verify(problem, result)["thresholds"].reason
    )


def test_the_wrong_arguments_are_refused(solved):
    with pytest.raises(ValueError, match="in that order"):
        rr.verify(*solved[::-1])
    with pytest.raises(ValueError, match="result does not fit"):
        rr.verify(rr.AoRRProblem(*binary(d=7)), solved[1])


def test_a_false_status_and_a_short_mask_fail(solved):
    problem, result = solved
    for changes in ({"status": "collapsed"}, {"set_aside": result.set_aside[:-1]}):
        assert failures(problem, replace(result, **changes)) == {"objective"}


@pytest.mark.parametrize("kind", ["offset", "gross"])
def test_large_targets_neither_fail_a_true_result_nor_hide_a_forged_one(kind, backend):
    X, y = regression()
    y = y + 1e8 * (np.arange(100) < (100 if kind == "offset" else 5))
    problem = rr.AoRRProblem(X, y, 0.9, 0.1, "squared", 0)
    result = rr.solve(problem, backend, random_state=0)
    assert not failures(problem, result)
    assert failures(problem, replace(result, objective=result.objective * 0.99)) == {"objective"}
    halved = np.where(result.set_aside, result.losses, result.losses / 2)
    assert failures(problem, replace(result, losses=halved)) == {"objective"}


@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_a_perfect_fit_is_proved(loss, backend):
    X = regression()[0]
    problem = rr.AoRRProblem(X, X @ [1, 2, 3] + 5, 1.0, 0.1, loss, 0)
    report = rr.verify(problem, rr.solve(problem, backend, random_state=0))
    assert report.proved and "lam_hat" in report["thresholds"].reason, report


def test_any_kind_of_model_is_verified():
    X, y = binary()
    problem = rr.AoRRProblem(X, y, alpha=1e-2)
    solution = rr.Newton().solve(problem.subproblem((np.zeros(4), 0)))
    ours = rr.AoRRClassifier(m=0, alpha=1e-2).fit(X, y)
    for model in (solution, (solution.coef, solution.intercept), ours, LogisticRegression(C=0.5).fit(X, y)):
        report = rr.verify(problem, model)
        assert report.proved and "descent" not in report
    assert failures(problem, LogisticRegression(C=0.05).fit(X, y)) == {"critical"}
    assert rr.verify(problem, LogisticRegression(C=0.05).fit(X, y), tol=0.5).ok
    for model, message in [
        (LogisticRegression(), "once fitted"),
        (LogisticRegression().fit(X, y + 1), "classes"),
    ]:
        with pytest.raises(ValueError, match=message):
            rr.verify(problem, model)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_large_unfinished_fit_fails(loss):
    problem = rr.AoRRProblem(*binary(60_000, 20), 0.6, 0.1, loss)
    early = rr.solve(
        problem, "sgd", init="random", callback=lambda step: True, extrapolate=False, random_state=0
    )
    assert failures(problem, early) == {"critical"}


def test_without_a_bound_or_a_gain_the_report_is_incomplete():
    problem = PROBLEMS["tkml"]()
    result = rr.solve(problem, "exact", init="average")
    report = rr.verify(problem, result, max_size=0, tol=1e-12)
    assert not report.complete and "incomplete: critical" in repr(report).splitlines()[0]
    assert "the verifier checked and added up" in rr.verify(problem, result)["critical"].reason
    assert rr.verify(problem, (result.coef * 2, result.intercept), max_size=0)["critical"].outcome == "fails"


def outcomes(report):
    return [report[name].outcome for name in ("thresholds", "objective", "critical", "stationary")]


@pytest.mark.parametrize("seed", [*range(32), 47, 77])
@pytest.mark.slow
def test_enumeration_cannot_fool_it(seed):
    assert not [name for name in attack(seed) if name.startswith("FAULT")]


def test_the_surrogate_and_the_backend_that_made_a_model_do_not_decide():
    X, y = regression(200)
    X[:20], y[:20] = 1000 * X[:20], 1e5  # their tangents make "linearize" crawl
    problem = rr.AoRRProblem(X, y, m=20, loss="squared", alpha=0)
    best = rr.solve(problem, "newton", init=([1, 2, 3], 5))
    for start, is_good in [
        ((best.coef / 2, best.intercept), False),
        ((1.001 * best.coef, best.intercept), True),
    ]:
        result = rr.solve(
            problem, "newton", init=start, update=lambda state: state.point, monotone=False, max_iter=1
        )
        for model in start, result, replace(result, surrogate="linearize", backend="sgd"):
            assert rr.verify(problem, model).proved == rr.verify(problem, model).ok == is_good


def test_a_result_is_held_to_the_gap_that_it_claims():
    problem = PROBLEMS["logistic"]()
    best = rr.solve(problem, "newton", init="average")
    near = rr.solve(
        problem,
        "newton",
        init=(1.005 * best.coef, best.intercept),
        update=lambda s: s.point,
        monotone=False,
        max_iter=1,
    )
    assert rr.verify(problem, near).proved and failures(problem, replace(near, gap=1e-9)) == {"gap"}


@pytest.mark.parametrize("y", [[2.0, 0, 2, 1, 1], [0.0, 2, 2, 1, 1], [1.0, 1, 2, 2, 0]])
@pytest.mark.parametrize("form", ["plain", "weighted", "custom", "dask"])
def test_a_critical_point_with_a_way_down_is_not_stationary(y, form):
    """At w = 1 three losses tie. Setting the 0 aside leads to w = 1.5 and F = 0.25; setting a 2 aside, nowhere."""
    X, y, options = np.ones((5, 1)), np.array(y), {"loss": "squared", "alpha": 0, "fit_intercept": False}
    if form == "custom":
        problem = rr.CustomProblem(cp.square(cp.Variable() - y), 5, 1)
    elif form == "weighted":
        targets, counts = np.unique(y, return_counts=True)
        problem = rr.AoRRProblem(X[:3], targets[::-1], m=1, sample_weight=counts[::-1], **options)
    else:
        lazy = pytest.importorskip("dask.array").from_array if form == "dask" else lambda values, _: values
        problem = rr.AoRRProblem(lazy(X, 3), lazy(y, 3), m=1, **options)
    assert outcomes(rr.verify(problem, ([1.0], 0))) == ["holds", "holds", "holds", "fails"]
    assert rr.verify(problem, ([1.5], 0)).proved
    if form != "dask":
        assert rr.solve(problem, init=([1.0], 0)).objective == pytest.approx(0.25)


def test_equal_rows_are_one_choice():
    X, y = binary(30)
    problem = rr.AoRRProblem(np.repeat(X, 40, axis=0), np.repeat(y, 40), m=100, alpha=1e-2)
    report = rr.verify(problem, rr.solve(problem, "newton", random_state=0))
    assert report.proved and "one choice" in report["stationary"].reason


def test_the_ties_of_titanic_are_found_and_left():
    problem = rr.AoRRProblem(*rr.datasets.load("titanic"), 0.8, 0.1, "hinge", 1e-2)
    stuck = [0, -2 / 4.608, -2 / 2.441], -0.6720841  # it puts every adult's score at 1 or -1
    assert problem.objective(*stuck) > 0.37 and failures(problem, stuck) == {"stationary"}
    left = rr.solve(problem, "newton", init=stuck, extrapolate=False)
    assert left.objective < 0.358 and not failures(problem, left)


def test_ties_among_labels_can_hide_a_way_down():
    """At zero every label ties. Setting label 0 aside leaves the true label 1 its own rival, at a loss of 1."""
    problem, zero = rr.TKMLProblem(np.ones((2, 1)), [[0, 1], [0, 1]], 1, 1.0, False), (np.zeros((2, 1)), 0)
    assert outcomes(rr.verify(problem, zero))[2:] == ["holds", "fails"]
    result = rr.solve(problem, init=zero)
    assert result.objective == pytest.approx(0.25) and rr.verify(problem, result).proved


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-7, 0), (1e6, 0), (1, 1e4), (1, -1e4), (1e-4, 1)])
def test_the_scale_and_offset_of_the_losses_decide_nothing(scale, offset):
    returns = np.random.default_rng(0).standard_t(3, size=(60, 4)) * 0.01

    def portfolio(scale, offset, order):
        w = cp.Variable(4, nonneg=True)
        return rr.CustomProblem(offset - scale * returns[order] @ w, 12, 2, constraints=[cp.sum(w) == 1])

    best, problem = (
        rr.solve(portfolio(1, 0, slice(None))).coef,
        portfolio(scale, offset, slice(None, None, -1)),
    )
    assert rr.verify(problem, (best, 0)).proved
    assert failures(problem, (0.9 * best + [0.1, 0, 0, 0], 0)) == {"critical"}
    assert failures(problem, (0 * best, 0)) == {"objective"}  # infeasible


def test_nor_do_those_of_a_users_loss():
    X, y = binary()
    best = rr.solve(rr.AoRRProblem(X, y, m=10, loss="squared_hinge", alpha=0), "newton", init="average")
    loss = rr.MarginLoss(lambda t: 1e-3 + 1e-7 * max(1 - t, 0) ** 2, lambda t: -2e-7 * max(1 - t, 0))
    problem = rr.AoRRProblem(X, y, m=10, loss=loss, alpha=0)
    assert rr.verify(problem, (best.coef, best.intercept)).proved
    assert failures(problem, (1.2 * best.coef, best.intercept)) == {"critical"}


def test_a_run_that_was_allowed_to_rise_is_no_forgery():
    problem = PROBLEMS["logistic"]()
    options = {"monotone": False, "max_iter": 8, "init": "average", "keep_iterates": True, "random_state": 0}
    first = rr.solve(problem, rr.SGD.published(0.1, 50), **options)
    both = first.join(rr.solve(problem, "newton", init=first, keep_iterates=True))
    assert (np.diff(both.history.objective) > 0).any() and rr.verify(problem, both).proved
    strict = replace(both.history, monotone=np.ones(len(both.history), dtype=bool))
    assert failures(problem, replace(both, history=strict)) == {"descent"}


@pytest.mark.parametrize("windfall", [1, 50])
def test_a_windfall_outside_the_range_loosens_nothing(windfall):
    returns = np.random.default_rng(0).standard_t(3, size=(100, 4)) * 0.01

    def report(gain):
        w = cp.Variable(4, nonneg=True)
        losses = -np.vstack([returns, np.full(4, gain)]) @ w
        return rr.verify(
            rr.CustomProblem(losses, 10, 2, constraints=[cp.sum(w) == 1]), ([0.4, 0.2, 0.2, 0.2], 0)
        )

    usual, found = report(0.1)["critical"], report(windfall)["critical"]
    assert found.outcome == "fails" and found.residual == pytest.approx(usual.residual, rel=1e-3)


@pytest.mark.parametrize(
    "form", ["most of F", "most of the range", pytest.param("dask", marks=pytest.mark.slow)]
)
def test_stuck_outliers_loosen_nothing(form):
    X, y = regression(400)
    X[:24], y[:24] = X[0], 1e6 * (-1) ** np.arange(24) * np.where(np.arange(24) < 4, 10, 1)
    k = 40 if form == "most of the range" else 400
    # The far losses add up to a constant, so the other rows alone have the same minimiser.
    best = rr.solve(rr.AoRRProblem(X[24:], y[24:], k - 24, 0, "huber", 0), "newton")
    if form == "dask":
        X, y = (pytest.importorskip("dask.array").from_array(each, 200) for each in (X, y))
    problem = rr.AoRRProblem(X, y, k, 4, "huber", 0)
    assert rr.verify(problem, (best.coef, best.intercept)).proved
    assert failures(problem, (best.coef + np.array([0, 1.2, -0.4]), best.intercept)) == {"critical"}


def test_a_gain_that_rounding_would_hide_is_not_ruled_out():
    X, y = regression()
    y[:4] = 1e18
    report = rr.verify(rr.AoRRProblem(X, y, m=1, loss="absolute"), ([0, 0, 0], 0))
    assert not report.proved and "Raise m" in report["critical"].reason


def test_the_printed_gain_is_a_share_of_the_printed_scale():
    X, y = regression()
    y[:5] = 1e3
    problem, point = rr.AoRRProblem(X, y, loss="absolute", alpha=0), ([1, 2, 2.5], 5)
    w, b = cp.Variable(3), cp.Variable()
    gain = problem.objective(*point) - cp.Problem(cp.Minimize(cp.norm1(X @ w + b - y) / 100)).solve(
        "CLARABEL"
    )
    share, scale = rr.verify(problem, point)["critical"].reason.split("gains ")[1].split(",")[0].split(" of ")
    assert float(share) * float(scale) == pytest.approx(gain, rel=0.06)


def test_a_point_on_a_long_slope_fails_though_one_subproblem_gains_little():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 10))
    problem = rr.AoRRProblem(X, X.sum(axis=1) / 10**0.5 + rng.normal(size=len(X)) > 0, 0.3, 0.28, alpha=1e-3)
    early = [5.202, 5.573, 4.724, 4.605, 5.658, 5.329, 4.428, 6.568, 4.906, 4.665], 0.124
    report, later = rr.verify(problem, early), rr.solve(problem, init=early, random_state=0)
    assert later.objective < 0.97 * problem.objective(*early)
    assert (report["critical"].outcome, report["further"].outcome) == ("holds", "fails")
    assert rr.verify(problem, later)["further"].outcome == "holds"


def test_a_lower_bound_above_some_models_f_fails():
    problem = rr.AoRRProblem(*binary(), alpha=1e-2)
    best = rr.solve(problem, "newton")
    near = rr.solve(
        problem, init=(1.01 * best.coef, best.intercept), update=lambda s: s.point, monotone=False, max_iter=1
    )
    assert rr.verify(problem, best)["lower_bound"].outcome == "holds"
    for forged in replace(best, lower_bound=2 * best.objective), replace(near, lower_bound=near.objective):
        assert failures(problem, forged) == {"lower_bound"}


@pytest.mark.parametrize(("name", "k", "m"), [("monk", 0.6, 0.1), ("titanic", 0.8, 0.15)])
def test_many_ties_are_proved_at_once(name, k, m):
    problem = rr.AoRRProblem(*rr.datasets.load(name), k, m, "hinge", 1e-3)
    report = rr.verify(problem, rr.solve(problem, "newton", random_state=0))
    assert report.proved and "rule" in report["stationary"].reason


@pytest.mark.parametrize("lie", ["bound", "shares", "slopes"])
def test_a_backend_that_lies_proves_nothing(lie, monkeypatch):
    """Each backend returns its start, with a false bound, or with cuts that would give one."""
    problem = PROBLEMS["hinge"]()
    best, honest = rr.solve(problem, "newton", init="average"), rr.Newton._solve_with_cuts
    point = 1.2 * best.coef, best.intercept

    def lying(self, subproblem, tol=None, random_state=None):
        found, cuts = honest(rr.Newton(), subproblem, tol, random_state)
        shares, slopes = cuts.dual_point(subproblem)
        dual = {
            "bound": (shares, slopes),
            "shares": (2 * shares, 2 * slopes),
            "slopes": (shares, 2 * slopes),
        }[lie]
        proposal = SimpleNamespace(dual_point=lambda _: SimpleNamespace(shares=dual[0], slopes=dual[1]))
        F = problem.objective(*point)
        return replace(found, coef=point[0], intercept=point[1], value=F, lower_bound=F), proposal

    assert failures(problem, point) == {"critical"}
    for backend in rr.Newton, rr.SGD, rr.Exact:
        monkeypatch.setattr(backend, "_solve_with_cuts", lying)
    assert rr.verify(problem, point)["critical"].outcome == "skipped"


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_verifier_adds_up_the_bound_of_every_loss_itself(name):
    problem = PROBLEMS[name]()
    check = rr.verify(problem, rr.solve(problem, "fastest", init="average", random_state=0))["critical"]
    assert check.outcome == "holds" and "the verifier checked and added up" in check.reason


def test_ties_among_labels_are_listed():
    """At zero every label ties, and each is the true one of as many rows, so no choice leads down."""
    problem = rr.TKMLProblem(np.zeros((2, 1)), np.eye(2), 1, 1.0, False)
    report = rr.verify(problem, (np.zeros((2, 1)), 0))
    assert report.proved and "4 ways" in report["stationary"].reason


def test_a_pickled_report_names_public_classes():
    stored = pickle.dumps(rr.theory.Report([rr.theory.lemma1([3.0, 1, 2], k=2)]))
    assert b"theory._" not in stored and pickle.loads(stored).proved
