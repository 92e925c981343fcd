from dataclasses import replace

import numpy as np
import pytest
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
    assert {check.outcome for check in report.values()} == {"holds"}
    for text in (repr(report), report._repr_html_()):
        assert all(name in text for name in ("lemma1", "thresholds", "objective", "descent", "critical"))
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


def test_a_tie_is_degenerate():
    problem = rr.AoRRProblem(*binary(noise=2), 20, 2)
    with pytest.warns(rr.CollapseWarning):
        report = rr.verify(problem, rr.solve(problem, random_state=0))
    assert not report.ok and report["thresholds"].outcome == "degenerate"
    assert "constant" in report["thresholds"].reason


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
def test_a_perfect_fit_fails_no_check(loss, backend):
    X = regression()[0]
    problem = rr.AoRRProblem(X, X @ [1, 2, 3] + 5, 1.0, 0.1, loss, 0)
    report = rr.verify(problem, rr.solve(problem, backend, random_state=0))
    assert "fails" not in {check.outcome for check in report.values()}, report


def test_any_kind_of_model_is_verified():
    X, y = binary()
    problem = rr.AoRRProblem(X, y, alpha=1e-2)
    solution = rr.Newton().solve(problem.subproblem((np.zeros(4), 0)))
    ours = rr.AoRRClassifier(m=0, alpha=1e-2).fit(X, y)
    for model in (solution, (solution.coef, solution.intercept), ours, LogisticRegression(C=0.5).fit(X, y)):
        report = rr.verify(problem, model)
        assert report.ok and report.complete and "descent" not in report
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
    report = rr.verify(problem, result, max_size=0)
    assert not report.complete and "incomplete: critical" in repr(report).splitlines()[0]
    assert "CLARABEL's dual value" in rr.verify(problem, result)["critical"].reason
    assert rr.verify(problem, (result.coef * 2, result.intercept), max_size=0)["critical"].outcome == "fails"
