import itertools
import math

import numpy as np
import pytest
from helpers import binary, convex_optimum, regression

import rankedrange as rr
from rankedrange import theory


@pytest.mark.parametrize("seed", range(10))
def test_lemma1_holds_at_any_scale_and_under_ties(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_cauchy((3, 25)).round(seed % 3) * 10.0 ** rng.integers(-100, 100)
    assert all(theory.lemma1(row, k).outcome == "holds" for row in (values, values[0]) for k in (1, 7, 25))


def test_lemma1_fails_at_a_lam_outside_the_interval():
    assert [theory.lemma1([5, 3, 1], 2, lam).outcome for lam in (0.5, 1, 2, 3, 4)] == [
        "fails",
        *["holds"] * 3,
        "fails",
    ]


@pytest.mark.parametrize(
    ("lam", "lam_hat", "margin"), [(0, 2, 0.4), (0.3, 0.6, 0.12), (1, 3, 0), (0, np.inf, 0.4)]
)
def test_calibration_margins_of_the_hinge(lam, lam_hat, margin):
    check = theory.calibration("hinge", lam, lam_hat, eta=0.7)
    assert check.residual == pytest.approx(margin, abs=1e-6)
    assert (
        check.outcome == theory.calibration("hinge", lam, lam_hat).outcome == ("holds" if margin else "fails")
    )


def test_calibration_of_other_losses():
    assert theory.calibration("logistic", 0.69, 0.7).outcome == "holds"
    assert (
        theory.calibration("logistic", 0.7, 2).outcome
        == theory.calibration("logistic", 0.3, 0.3).outcome
        == "fails"
    )
    assert theory.calibration(lambda t: math.exp(-t), 0.1, 5).outcome == "holds"
    assert theory.calibration(lambda t: np.maximum(0, -t), 0, 5).outcome == "fails"  # the perceptron
    with pytest.raises(ValueError, match="lam <= lam_hat"):
        theory.calibration("hinge", 2, 1)


def test_proposition1_needs_k_to_cover_the_labels():
    assert theory.proposition1(random_state=0).outcome == "holds"
    check = theory.proposition1([[1, 1, 0]], [[5.0, 5.0, 0.0]], k=1)
    assert (check.outcome, check.residual) == ("fails", 1)


@pytest.mark.parametrize("relation", [theory.crammer_singer, theory.top_k_multiclass])
def test_relations_to_multiclass_losses(relation):
    assert relation(random_state=0).outcome == relation([0], [[1.0, 2.0, 0.5]]).outcome == "holds"
    assert relation(loss=lambda Y, f, k: rr.tkml_loss(Y, f, k + 1), random_state=0).outcome == "fails"


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize(
    ("loss", "k"), [("hinge", 10), ("hinge", 5), ("logistic", 7), ("squared", 10), ("absolute", 6)]
)
@pytest.mark.slow
def test_the_global_minimum_matches_enumeration(loss, k):
    X, y = binary(10, 2, noise=2, seed=3) if loss in ("hinge", "logistic") else regression(10, 2)
    kept = map(list, itertools.combinations(range(10), 8))
    best = min(convex_optimum(X[rows], y[rows], k - 2, loss, 1e-2) for rows in kept)
    problem = rr.AoRRProblem(X, y, k, 2, loss, 1e-2)
    result = theory.global_minimum(problem)
    assert result.objective == pytest.approx(best, rel=1e-5)
    assert rr.verify(problem, result)["critical"].outcome == "holds"


@pytest.mark.slow
def test_dca_can_miss_the_global_minimum():
    problems = [
        rr.AoRRProblem(*binary(16, 2, noise=1.2, seed=seed), 12, 2, "hinge", 1e-2) for seed in range(6)
    ]
    minima = [theory.global_minimum(problem) for problem in problems]
    stuck, searched = (
        theory.global_rate(problems, minima, init=init, random_state=0) for init in ("zeros", "auto")
    )
    assert stuck < searched


def test_the_global_search_refuses_large_problems():
    with pytest.raises(ValueError, match="too large"):
        theory.global_minimum(rr.AoRRProblem(*binary(d=10), 1.0, 10))


def test_least_conditional_risks_match_a_grid_of_scores():
    distribution = {(0, 1): 0.35, (1, 2, 3): 0.25, (2,): 0.3, (): 0.1}
    grid = np.array(list(itertools.product(np.arange(-1, 2.1, 0.5), repeat=4)))
    for k in (1, 2, 3):
        risks = sum(
            p * rr.tkml_loss(np.tile(np.isin(range(4), Y), (len(grid), 1)), grid, k)
            for Y, p in distribution.items()
        )
        found = theory.consistency(distribution, k)
        for top, risk in found.risks.items():
            ranked_first = grid[:, top].min(axis=1) >= np.delete(grid, top, axis=1).max(axis=1)
            assert risk == pytest.approx(risks[ranked_first].min())


def test_tkml_is_inconsistent_only_with_larger_sets():
    example = theory.consistency({(0, 1): 0.6, (2,): 0.4}, 1)
    assert (
        example.outcome == "fails" and example.residual == pytest.approx(0.2) and example.scores.argmax() == 2
    )
    assert theory.search_consistency(4, 2, trials=30, random_state=0).outcome == "holds"
    assert theory.search_consistency(4, 2, larger_sets=True, trials=30, random_state=0).outcome == "fails"
    with pytest.raises(ValueError, match="sum to 1"):
        theory.consistency({(0,): 0.5, (1,): 0.1}, 1)
