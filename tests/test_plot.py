from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import PROBLEMS, binary, multiclass

import rankedrange as rr

plt.switch_backend("Agg")


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    assert ax.get_xlabel() and ax.get_ylabel()
    figure.canvas.draw()
    plt.close(figure)


@pytest.fixture(scope="module")
def solved():
    problem = rr.AoRRProblem(*binary(d=2), 0.7, 0.1)
    return problem, rr.solve(problem, rr.SGD(trace=True), init="average", random_state=0)


@pytest.mark.parametrize("x", ["steps", "seconds", "epochs"])
def test_convergence(solved, ax, x):
    result = solved[1]
    assert rr.plot.convergence({"a": result, "b": result}, x, optimum=0.01, ax=ax) is ax
    values = result.trace.surrogate if x == "epochs" else result.history.objective
    np.testing.assert_allclose(ax.lines[1].get_ydata(), values - 0.01)


def test_thresholds(solved, ax):
    history = solved[1].history
    np.testing.assert_equal(
        [line.get_ydata() for line in rr.plot.thresholds(solved[1], ax=ax).lines],
        [history.lam_hat, history.lam],
    )


def test_sorted_losses(solved, ax):
    rr.plot.sorted_losses(*solved, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sort(solved[1].losses)[::-1])
    assert (ax.patches[1].get_x(), ax.patches[1].get_width()) == (20.5, 120)


def test_boundary(solved, ax):
    problem, result = solved
    *_, contour, rings = rr.plot.boundary(problem, result, ax=ax).collections
    np.testing.assert_allclose(result.decision_function(contour.get_paths()[0].vertices), 0, atol=1e-8)
    np.testing.assert_array_equal(rings.get_offsets(), problem.X[result.set_aside])
    with pytest.raises(ValueError, match="2 features"):
        rr.plot.boundary(PROBLEMS["hinge"](), result)


def test_boundary_of_three_classes(ax):
    X, y = multiclass()
    problem = rr.AoRRProblem(X[:, :2], y)
    assert len(rr.plot.boundary(problem, rr.solve(problem), ax=ax).collections) == 6


def test_clipped_loss(ax):
    t, values = rr.plot.clipped_loss("hinge", 0.3, 2, ax=ax).lines[1].get_data()
    np.testing.assert_allclose(values, np.maximum(0.7 - t, 0) - np.maximum(-1 - t, 0), atol=1e-12)


def test_validation_map(ax):
    search = rr.AoRRClassifierCV([10, 1.0], [0, 2], [1e-2], cv=2, random_state=0).fit(*binary())
    errors = rr.plot.validation_map(search, ax=ax).images[0].get_array()
    assert errors.mask.tolist() == [[True, False]] * 2 and len(ax.patches) == 2
    assert errors.min() == pytest.approx(1 - search.best_score_)


def test_a_curve_below_the_optimum_is_reported(solved, ax):
    with pytest.warns(rr.RankedRangeWarning, match="undercut by 'a' by 0.01"):
        rr.plot.convergence({"a": solved[1]}, optimum=solved[1].objective + 0.01, ax=ax)
    assert "1e-12 or less" in ax.get_legend().get_texts()[-1].get_text()


@pytest.mark.parametrize(("lam", "lam_hat"), [(0.003, 65), (1e-9, 2), (0.3, 0.6)])
def test_both_clips_take_up_room(ax, lam, lam_hat):
    t, values = rr.plot.clipped_loss("logistic", lam, lam_hat, ax=ax).lines[1].get_data()
    ax.figure.canvas.draw()
    across = (ax.transData + ax.transAxes.inverted()).transform(np.c_[t, values])[:, 0]
    assert min(np.ptp(across[values == 0]), np.ptp(across[values == lam_hat - lam])) > 0.03
    assert "shifted down" in ax.lines[1].get_label()


@pytest.fixture(scope="module")
def study(solved):
    variants = {"trim": {}, "linearize": {"surrogate": "linearize"}}
    return rr.study(solved[0], variants, 5, backend="sgd", init="random", verbose=False)


def test_a_study_is_drawn_as_median_and_band(study, ax):
    rr.plot.convergence(study, optimum=0.1, ax=ax, band=1)
    table = study.to_frame().query("variant == 'linearize'")
    gaps = table.pivot(index="step", columns="seed", values="objective").ffill() - 0.1
    np.testing.assert_allclose(ax.lines[1].get_ydata(), gaps.median(axis=1))
    edges = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert set(edges) == {*gaps.min(axis=1), *gaps.max(axis=1)} and ax.get_yscale() == "log"


@pytest.mark.parametrize("x", ["passes", "seconds"])
def test_a_study_against_effort(study, ax, x):
    table = study.to_frame().query("variant == 'trim'")
    table = table.assign(passes=table.groupby("seed").passes.cumsum())
    where, median = rr.plot.convergence(study, x, "own", ax).lines[0].get_data()
    middle = len(where) // 2
    runs = table.groupby("seed").objective
    reached = table[table[x] <= where[middle]].groupby("seed").objective.last().combine_first(runs.first())
    assert median[middle] == pytest.approx((reached - runs.min()).clip(1e-12).median())
    assert "log" in ax.get_xscale() and median[-1] == 1e-12


@pytest.mark.parametrize("wrong", [{"x": "epochs"}, {"optimum": "best"}, {"optimum": np.nan}, {"band": 2}])
def test_bad_arguments_are_named(study, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        rr.plot.convergence(study, **wrong)


def test_path():
    problem = rr.AoRRProblem(*binary(d=10), 0.8, 0.05)
    path = rr.path(problem, alphas=[1, 0.1, 0.01], backend="sgd", init="average", random_state=0)
    left, right = rr.plot.path(path)
    np.testing.assert_array_equal(left.lines[0].get_data(), [[1, 0.1, 0.01], path.objective])
    lines = [
        *(line.get_ydata() for line in right.lines),
        *(xy[:, 1] for xy in right.collections[0].get_segments()),
    ]
    assert sorted(map(tuple, lines)) == sorted(map(tuple, path.coef.T)) and right.get_xscale() == "log"
    left.figure.canvas.draw()
    plt.close(left.figure)
    with pytest.raises(ValueError, match="pair of axes"):
        rr.plot.path(path, left)


def test_set_aside_follows_each_row(ax):
    problem = rr.AoRRProblem(*binary(60), 1.0, 8, alpha=1e-2)
    result = rr.solve(problem, "newton", init="random", keep_iterates=True, random_state=0)
    states = rr.plot.set_aside(result, ax).images[0].get_array()
    rows = [int(label.get_text()) for label in ax.get_yticklabels()]
    for step, model in enumerate(zip(result.iterates.coef, result.iterates.intercept, strict=True)):
        worst = np.argsort(-problem.losses(*model))[:8]
        np.testing.assert_array_equal(states[:, step] % 2, np.isin(rows, worst))
    np.testing.assert_array_equal((states == 1).sum(axis=0), result.history.entered)
    np.testing.assert_array_equal((states == 2).sum(axis=0), result.history.entered)


def test_set_aside_when_nothing_changes(solved, ax):
    result = rr.solve(rr.AoRRProblem(*binary(60)), "newton", keep_iterates=True)
    assert rr.plot.set_aside(result, ax).get_title("left").startswith("0 rows change")
    with pytest.raises(ValueError, match="keep_iterates=True"):
        rr.plot.set_aside(solved[1])


def test_plain_sequences_are_curves_too():
    result = rr.solve(PROBLEMS["logistic"](), "newton", init="average")
    assert rr.plot.convergence([3, 2.0, 1.5]).lines[0].get_ydata().tolist() == [3, 2, 1.5]
    ax = rr.plot.convergence({"mine": np.array([3, 2, 1.5]), "DCA": result}, optimum=0.0)
    assert [line.get_label() for line in ax.lines] == ["mine", "DCA"] and ax.lines[
        0
    ].get_xdata().tolist() == [0, 1, 2]
    for values, x, message in [([3, 2], "seconds", "x='steps'"), ([3, np.nan], "steps", "NaN")]:
        with pytest.raises(ValueError, match=message):
            rr.plot.convergence(values, x)


def test_an_axis_of_work_has_one_unit():
    runs = {name: rr.solve(PROBLEMS["logistic"](), name, init="average") for name in ("exact", "newton")}
    with pytest.warns(rr.RankedRangeWarning, match="not counted for 'exact'"):
        (line,) = rr.plot.convergence(runs, "passes").lines
    np.testing.assert_array_equal(line.get_xdata(), runs["newton"].history.passes.cumsum())
    assert "iterations" in rr.plot.convergence(runs["exact"], "passes").get_xlabel()


def test_the_floor_can_be_raised():
    ax = rr.plot.convergence([3, 2, 1.0001, 1], optimum="own", floor=0.01)
    assert (
        ax.lines[0].get_ydata().tolist() == [2, 1, 0.01, 0.01]
        and "0.01" in ax.get_legend().texts[-1].get_text()
    )


def test_a_run_that_ran_out_of_steps_draws_no_cliff(solved):
    gaps = 0.8 ** np.arange(15)
    run = replace(solved[1], status="max_iter", history=rr.History(3 + gaps, *np.zeros((7, 15))))
    for drawn in run, rr.Study(("a",), (0,), {("a", 0): run}, {}):
        ax = rr.plot.convergence(drawn, optimum="own")
        np.testing.assert_allclose(ax.lines[0].get_ydata(), gaps)
        assert "estimated" in ax.get_ylabel()
        plt.close(ax.figure)


@pytest.mark.parametrize("optimum", [None, 0.0])
def test_the_legend_covers_no_curve(optimum):
    curves = {f"curve {i}": 2 + np.sin(np.arange(60) + i) for i in range(6)}
    ax = rr.plot.convergence(curves, optimum=optimum)
    ax.figure.canvas.draw()
    highest = max(ax.transData.transform(line.get_xydata())[:, 1].max() for line in ax.lines)
    assert highest < ax.get_legend().get_window_extent().y0
    plt.close(ax.figure)
