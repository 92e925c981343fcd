import pickle
import warnings
from dataclasses import fields, replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from helpers import PROBLEMS, binary, convex_optimum, multiclass, multilabel

import rankedrange as rr
from rankedrange import path, study

VARIANTS = {"trim": {}, "plain": {"surrogate": "linearize", "extrapolate": False}}


class Breaks(rr.Backend):
    """SGD, but for the subproblems that `when` picks."""

    def __init__(self, error, when=lambda subproblem: True):
        self.error, self.when = error, when

    def solve(self, subproblem, tol=None, random_state=None):
        if self.when(subproblem):
            raise self.error
        return rr.SGD().solve(subproblem, tol, random_state)


@pytest.fixture(scope="module")
def done():
    return study(PROBLEMS["logistic"](), VARIANTS, [4, 1, 2], backend="sgd", init="random")


def test_the_frame_holds_the_history_of_each_solve(done):
    table = done.to_frame()
    assert list(table) == ["variant", "seed", "step", *(field.name for field in fields(rr.History))]
    for name, options in VARIANTS.items():
        for seed in (4, 1, 2):
            alone = rr.solve(PROBLEMS["logistic"](), "sgd", init="random", random_state=seed, **options)
            rows = table[(table.variant == name) & (table.seed == seed)]
            np.testing.assert_array_equal(rows.objective, alone.history.objective)
            assert list(rows.step) == list(range(alone.n_iter + 1))


def test_the_summary_agrees_with_the_frame(done):
    summary, last = done.summary(), done.to_frame().groupby(["variant", "seed"]).last().groupby("variant")
    assert list(summary.index) == list(VARIANTS) and list(summary.runs) == list(summary.converged) == [3, 3]
    assert summary.steps.to_dict() == last.step.median().to_dict()
    assert summary.best.to_dict() == pytest.approx(last.objective.min().to_dict())
    assert summary.rate.between(0, 1).all() and "plain" in repr(pickle.loads(pickle.dumps(done)))


def test_the_rate_of_a_known_descent():
    class Halfway(rr.Backend):
        def solve(self, subproblem, tol=None, random_state=None):
            return rr.Solution((subproblem.start[0] + 1) / 2)

    problem = rr.AoRRProblem([[1.0], [2.0]], [1.0, 2.0], loss="squared", alpha=0, fit_intercept=False)
    with pytest.warns(rr.ConvergenceWarning, match="In 1 of 1 runs"):
        found = study(problem, {"half": {"backend": Halfway()}}, 1, init="zeros", max_iter=40)
    # The error halves, and F is its square.
    assert found.summary().rate["half"] == pytest.approx(0.25, rel=0.01)


@pytest.mark.parametrize(
    ("gaps", "rate"),
    [(0.6 ** np.arange(80), 0.6), ([1, 0.5, 0.25, 0.125, 1e-7, 0], 0.5), ([1, 0, 0], np.nan)],
)
def test_the_rate_ignores_rounding_and_a_final_plunge(gaps, rate):
    def forged(problem, seed):
        history = rr.History(3.0 + np.array(gaps), *np.zeros((7, len(gaps))))
        return replace(rr.solve(problem, "newton", init="zeros"), history=history)

    summary = study(PROBLEMS["logistic"](), {"forged": forged}, 1).summary()
    assert summary.rate["forged"] == pytest.approx(rate, rel=1e-4, nan_ok=True)


@pytest.mark.slow
def test_results_do_not_depend_on_n_jobs(done):
    parallel = study(PROBLEMS["logistic"](), VARIANTS, [4, 1, 2], n_jobs=2, backend="sgd", init="random")
    tables = (found.to_frame().drop(columns="seconds") for found in (done, parallel))
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_runs_of_a_custom_problem_do_not_see_each_other():
    w = cp.Variable()
    found = study(rr.CustomProblem(cp.square(w - np.array([0, 1, 2, 9.0])), 4, 1), {"a": {}}, 2)
    first, second = (run.history.objective for run in found.runs("a"))
    np.testing.assert_array_equal(first, second)
    assert first[0] > first[-1] == pytest.approx(2 / 3) and w.value is None


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"surogate": "trim"}, "'surogate' is unknown"),
        ({"max_iter": 0}, "max_iter=0"),
        ({"random_state": 1}, "seeds"),
        ({"init": ([1.0], 0)}, "init does not fit"),
        ({"backend": rr.Exact(max_size=1)}, "max_size"),
    ],
)
def test_a_bad_variant_is_refused_before_any_run(wrong, cause):
    steps = []
    with pytest.raises(ValueError, match=f"Variant 'second'.*{cause}"):
        study(PROBLEMS["hinge"](), {"first": {"callback": steps.append}, "second": wrong})
    assert not steps


@pytest.mark.parametrize(
    "wrong",
    [
        {"variants": {}},
        {"variants": {"a": "sgd"}},
        {"seeds": 0},
        {"seeds": [1, 1]},
        {"n_jobs": 0},
        {"problem": 3},
    ],
)
def test_bad_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        study(**{"problem": PROBLEMS["hinge"](), "variants": VARIANTS, **wrong})


def test_a_failed_run_loses_no_other():
    variants = {"bad": {"backend": Breaks(OSError("disk"))}, "good": {"backend": "sgd"}}
    with pytest.warns(rr.RankedRangeWarning, match="2 of 4 runs.*OSError: disk"):
        found = study(PROBLEMS["hinge"](), variants, 2, init="average")
    assert list(found.results) == [("good", 0), ("good", 1)] and list(found.failures) == [
        ("bad", 0),
        ("bad", 1),
    ]
    assert list(found.summary().runs) == [0, 2]


def test_an_interrupt_keeps_the_finished_runs(capsys):
    variants = {"good": {"backend": "sgd"}, "stop": {"backend": Breaks(KeyboardInterrupt())}}
    with pytest.warns(rr.RankedRangeWarning, match="3 of 4 runs.*interrupted"):
        found = study(PROBLEMS["hinge"](), variants, 2, init="average")
    assert list(found.results) == [("good", 0)] and set(found.failures.values()) == {"interrupted"}
    assert "study" in capsys.readouterr().err  # the progress bar


def test_a_convex_path_finds_each_optimum():
    X, y = binary(60)
    alphas = [1, 0.1, 0.01]
    found = path(rr.AoRRProblem(X, y, 40, 0, "hinge"), alphas=alphas, backend="exact")
    np.testing.assert_allclose(found.objective, [convex_optimum(X, y, 40, "hinge", a) for a in alphas], 1e-6)
    table = found.to_frame()
    assert list(table.alpha) == alphas and "alpha = 0.1" in repr(found)
    np.testing.assert_array_equal(table.filter(like="coef"), found.coef)


def test_each_solve_starts_from_the_last_and_keeps_the_other_arguments():
    problem = PROBLEMS["pinball"]()
    found = path(problem, ms=[0, 0.05, 20], backend="sgd", random_state=0)
    assert (found.parameter, list(found.values)) == ("m", [0, 5, 20])
    for m, before, after in zip((5, 20), found.results, found.results[1:], strict=False):
        alone = rr.AoRRProblem(problem.X, problem.y, 80, m, "pinball", 1e-2, quantile=0.7)
        assert after.history.objective[0] == pytest.approx(alone.objective(before.coef, before.intercept))


def test_a_path_leaves_a_collapse_behind():
    with pytest.warns(rr.CollapseWarning, match="1 of 2 runs, first for k=5"):
        found = path(
            rr.AoRRProblem(*binary(), 5, 2), ks=[5, 1.0], backend="sgd", init="average", random_state=0
        )
    assert [(run.status, run.start) for run in found.results] == [
        ("collapsed", "average"),
        ("converged", "average"),
    ]


def test_paths_of_tkml():
    X, y = multiclass()
    options = {"backend": "sgd", "init": "average", "validation": (X, y), "random_state": 0}
    assert path(rr.TKMLProblem(X, y, alpha=0.1), ks=[1, 2], **options).coef.shape == (2, 3, 4)
    found = path(rr.TKMLProblem(X, y, alpha=0.1), ms=[0, 6], **options)
    assert found.results[1].set_aside.sum() == 6 and {"row_m", "intercept_2", "coef_2_3"} <= {
        *found.to_frame()
    }


@pytest.mark.parametrize(("error", "kept"), [(OSError(), [0, 8]), (KeyboardInterrupt(), [0])])
def test_a_path_keeps_what_it_finished(error, kept):
    backend = Breaks(error, lambda subproblem: subproblem.problem.m == 4)
    with pytest.warns(rr.RankedRangeWarning, match="first for m=4"):
        found = path(PROBLEMS["logistic"](), ms=[0, 4, 8], backend=backend, init="average", random_state=0)
    assert list(found.values) == kept and 4 in found.failures


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({}, "exactly one"),
        ({"ks": [1.0], "ms": [0]}, "exactly one"),
        ({"ms": 3}, "sequence"),
        ({"ms": [0, 500]}, "m=500"),
        ({"ms": [0], "tolerance": 1}, "'tolerance' is unknown"),
    ],
)
def test_a_bad_path_is_refused_before_any_solve(wrong, cause):
    steps = []
    with pytest.raises(ValueError, match=cause):
        path(PROBLEMS["hinge"](), callback=steps.append, **wrong)
    assert not steps


def test_a_function_is_a_variant():
    X, y = binary()

    def annealed(problem, seed):
        first = rr.solve(rr.AoRRProblem(X, y, m=2, alpha=1e-2), "newton", init="random", random_state=seed)
        return first.join(rr.solve(problem, "newton", init=first, max_iter=1))

    problem = rr.AoRRProblem(X, y, m=20, alpha=1e-2)
    with pytest.warns(rr.RankedRangeWarning) as caught:
        found = study(problem, {"annealed": annealed, "wrong": lambda problem, seed: 3}, 2)
    assert sorted(note.category.__name__ for note in caught) == ["ConvergenceWarning", "RankedRangeWarning"]
    assert "not an rr.Result" in found.failures["wrong", 1]
    with pytest.warns(rr.ConvergenceWarning):
        np.testing.assert_array_equal(found.results["annealed", 1].coef, annealed(problem, 1).coef)


@pytest.mark.parametrize(("warm_up", "expected"), [(True, [3, 3, 4]), (False, [3, 4])])
def test_each_variant_runs_once_unseen(warm_up, expected):
    seeds, steps = [], []

    def variant(problem, seed):
        seeds.append(seed)
        return rr.solve(problem, "newton", init="average")

    variants = {"function": variant, "options": {"backend": "newton", "callback": steps.append}}
    found = study(PROBLEMS["logistic"](), variants, [3, 4], warm_up=warm_up)
    assert seeds == expected and len(steps) == sum(run.n_iter for run in found.runs("options"))


def test_a_stalled_run_has_no_rate_and_one_that_is_cut_short_has_its_own():
    problem = PROBLEMS["logistic"]()
    stalls = {"backend": rr.SGD.published(1e-2, 500), "monotone": False, "max_iter": 40}
    slow = {"backend": "newton", "update": rr.updates.proximal(1.0), "inner_tol": 1e-9, "max_iter": 12}
    with pytest.warns(rr.ConvergenceWarning):
        found = study(
            problem, {"stalls": stalls, "cut short": slow}, 1, init="average", surrogate="linearize"
        )
    gains, rates = -np.diff(found.runs("cut short")[0].history.objective), found.summary().rate
    assert np.isnan(rates["stalls"]) and rates["cut short"] == pytest.approx(gains[6] / gains[5], abs=0.02)


def test_a_path_matches_validation_columns_by_name():
    X, Y = (pd.DataFrame(each).add_prefix("c") for each in multilabel())
    problem = rr.TKMLProblem(X, Y, 2, 0.1, loss="smooth")
    options = {"backend": "fastest", "init": "zeros", "random_state": 0}
    expected = rr.solve(problem, validation=(X, Y), **options).validation_score
    for held in (X.iloc[:, ::-1], Y), (X, Y.iloc[:, ::-1]):
        assert path(problem, alphas=[0.1], validation=held, **options).results[0].validation_score == expected


class Outdated(FutureWarning):
    def __init__(self, old, new):
        super().__init__(f"{old} is now {new}")


@pytest.mark.parametrize("n_jobs", [None, pytest.param(2, marks=pytest.mark.slow)])
def test_a_warning_with_arguments_of_its_own_loses_no_run(n_jobs):
    def variant(problem, seed):
        warnings.simplefilter("always")
        warnings.warn(Outdated("a", "b"), stacklevel=1)
        return rr.solve(problem, "newton", init="average")

    with pytest.warns(FutureWarning, match="2 of 2 runs.*Outdated: a is now b"):
        assert len(study(PROBLEMS["logistic"](), {"old": variant}, 2, n_jobs).results) == 2
