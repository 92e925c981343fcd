"""The guard against captured starts, on its own and within `solve`."""

import numpy as np
import pytest
from helpers import binary

import rankedrange as rr
from rankedrange._starts import guard

HONEST, CAPTURED = (np.array([4.0, 0]), 0), (np.array([0, 4.0]), 0)


def planted(distance):
    """Two features that each predict the label, the second better; 30 far rows have it wrong by the first."""
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = (2 * y - 1)[:, None] + rng.normal(size=(300, 2)) * [0.85, 0.8]
    X[:30], y[:30] = [distance, -1] + 0.1 * rng.normal(size=(30, 2)), 0
    return rr.AoRRProblem(X, y, 1.0, 33, alpha=1e-2)


def points(problem):
    return [problem.parts.point(problem.parts.pack(*model)) for model in (HONEST, CAPTURED)]


def test_far_rows_that_a_central_start_gets_confidently_wrong_are_gross():
    problem = planted(20)
    honest, captured = points(problem)
    gross = guard.gross_rows(problem.parts, [captured, honest], np.arange(33))
    assert set(range(30)) <= set(gross)
    assert guard.is_captured(captured, gross) and not guard.is_captured(honest, gross)


@pytest.mark.parametrize(("distance", "far"), [(1, np.arange(33)), (20, np.arange(100, 133))])
def test_rows_near_the_boundary_or_set_aside_by_chance_are_not(distance, far):
    problem = planted(distance)
    honest, captured = points(problem)
    gross = guard.gross_rows(problem.parts, [honest], far)
    assert len(gross) == 0 and not guard.is_captured(captured, gross)


@pytest.mark.parametrize(
    ("n_starts", "option", "guarded"),
    [(None, None, True), (8, None, False), (8, True, True), (None, False, False)],
)
def test_the_option_decides_and_unset_follows_n_starts(n_starts, option, guarded):
    problem = planted(20)
    result = rr.solve(problem, "sgd", n_starts=n_starts, guard=option, random_state=0)
    assert result.set_aside[:30].all() == guarded
    model = rr.AoRRClassifier(
        m=33, alpha=1e-2, backend="sgd", n_starts=n_starts, guard=option, random_state=0
    )
    assert model.fit(problem.X, problem.y).outlier_mask_[:30].all() == guarded


def test_a_bad_option_is_named():
    with pytest.raises(ValueError, match="guard='yes'"):
        rr.solve(rr.AoRRProblem(*binary()), guard="yes")
