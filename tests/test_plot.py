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
