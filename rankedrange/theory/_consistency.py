"""Is TKML consistent for top-k multi-label accuracy? The paper leaves it open; few labels allow an exact answer.

Fix the set T of the k top scores. The conditional TKML risk is then convex and piecewise linear, so
one linear program for each T gives the least risk with that prediction, and all minimisers. The smooth
loss needs the whole order fixed, and then one small convex problem for each.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog, minimize

from .._support import checks
from .._support.types import Array, Seed
from ._report import Check

_WIDEST = 25  # gap between two scores: a wider one lowers the smooth loss by less than its accuracy
LabelSet = tuple[int, ...]


@dataclass(frozen=True)
class Consistency(Check):
    """A `Check` whose residual is the accuracy that a minimiser of the TKML risk loses.

    Attributes
    ----------
    distribution : dict
        Label sets and their probabilities.
    k : int
        The number of labels to predict.
    risks, accuracies : dict
        For each prediction of k labels: the least conditional risk with it, and its accuracy.
    scores : ndarray
        A minimiser of the risk; of several, one whose prediction is the least accurate.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.theory.consistency({(0, 1): 0.6, (2,): 0.4}, k=1).accuracies
    {(0,): 0.6, (1,): 0.6, (2,): 0.4}
    """

    distribution: dict[LabelSet, float]
    k: int
    risks: dict[LabelSet, float]
    accuracies: dict[LabelSet, float]
    scores: Array


def _least_risk(distribution: dict[LabelSet, float], top: LabelSet, labels: int) -> tuple[float, Array]:
    """Variables: the scores, then one loss for each label set. The (k+1)-th score is at most 0."""
    sets = [(members, p) for members, p in distribution.items() if members]
    rows = np.zeros((sum(len(members) for members, _ in sets), labels + len(sets)))
    pairs = [(y, labels + i) for i, (members, _) in enumerate(sets) for y in members]
    for row, pair in zip(rows, pairs, strict=True):
        row[list(pair)] = -1  # loss >= 1 + 0 - f_y
    bounds = [(0, None) if j in top else (None, 0) for j in range(labels)] + [(0, None)] * len(sets)
    found = linprog([0] * labels + [p for _, p in sets], A_ub=rows, b_ub=-np.ones(len(rows)), bounds=bounds)
    if not found.success:
        raise RuntimeError(f"The linear program for the top labels {top} failed: {found.message}")
    # Raising the top scores costs nothing, and makes the prediction unambiguous.
    scores = np.where(np.isin(np.arange(labels), top), found.x[:labels].clip(1), found.x[:labels])
    return float(found.fun), scores + 0.0  # -0.0 would print with its sign


def _least_smooth_risk(
    distribution: dict[LabelSet, float], top: LabelSet, labels: int
) -> tuple[float, Array]:
    """The least over every order of the labels that begins with `top`. Within one, the risk is smooth and convex.

    The variables are the gaps between neighbours in the order. Labels in the same sets are interchangeable.
    """
    sets = [(np.isin(np.arange(labels), members), p) for members, p in distribution.items() if members]
    kinds, rest = np.array([truth for truth, _ in sets]).T, [j for j in range(labels) if j not in top]
    orders = (head + tail for head in itertools.permutations(top) for tail in itertools.permutations(rest))
    below, k, best = -np.tri(labels, labels - 1, -1), len(top), (np.inf, np.zeros(labels))  # gaps to scores
    for order in {kinds[list(order)].tobytes(): list(order) for order in orders}.values():
        true = kinds[order].T
        r = np.minimum(true.sum(axis=1, keepdims=True), k)
        wanted, rivals = true & (true.cumsum(axis=1) <= r), ~true & ((~true).cumsum(axis=1) > k - r)
        found = minimize(
            _pairs_risk,
            np.ones(labels - 1),
            (below, wanted, rivals, np.array([p for _, p in sets])),
            "L-BFGS-B",
            jac=True,
            bounds=[(0, _WIDEST)] * (labels - 1),
            options={"ftol": 1e-14, "gtol": 1e-10},
        )
        if found.fun < best[0]:
            best = float(found.fun), (below @ found.x)[np.argsort(order)].round(4) + 0.0
    return best


def _pairs_risk(
    gaps: Array, below: Array, wanted: Array, rivals: Array, chances: Array
) -> tuple[float, Array]:
    up, down = rivals * np.exp(below @ gaps), wanted * np.exp(-below @ gaps)
    pairs = up.sum(axis=1) * down.sum(axis=1)
    slopes = up * down.sum(axis=1, keepdims=True) - down * up.sum(axis=1, keepdims=True)
    return chances @ np.log1p(pairs), chances / (1 + pairs) @ slopes @ below


class _Method(NamedTuple):
    least_risk: Callable[[dict[LabelSet, float], LabelSet, int], tuple[float, Array]]
    most_labels: int
    accuracy: float  # risks closer than this tie


_METHODS = {"hinge": _Method(_least_risk, 8, 1e-9), "smooth": _Method(_least_smooth_risk, 6, 1e-7)}


def _distribution(
    given: Mapping[Iterable[int], float], n_labels: int | None, most: int
) -> tuple[dict[LabelSet, float], int]:
    merged: dict[LabelSet, float] = {}
    try:
        for members, p in given.items():
            key = tuple(sorted({checks.integer("label", label, 0) for label in members}))
            merged[key] = merged.get(key, 0) + checks.number("probability", p)
    except (AttributeError, TypeError):
        raise ValueError(
            "distribution must map label sets to probabilities, as {(0, 1): 0.7, (2,): 0.3}."
        ) from None
    if not math.isclose(sum(merged.values()), 1, abs_tol=1e-9) or not any(merged):
        raise ValueError(
            f"distribution sums to {sum(merged.values()):g}: it must sum to 1, and hold a label."
        )
    needed = 1 + max(max(members) for members in merged if members)
    labels = needed if n_labels is None else checks.integer("n_labels", n_labels, needed)
    if labels > most:
        raise ValueError(f"There are {labels} labels: at most {most} are allowed.")
    return merged, labels


def consistency(
    distribution: Mapping[Iterable[int], float], k: int, n_labels: int | None = None, *, loss: str = "hinge"
) -> Consistency:
    """Does every minimiser of the conditional TKML risk make a best top-k prediction?

    Parameters
    ----------
    distribution : mapping
        Label sets to probabilities, as `{(0, 1): 0.7, (2,): 0.3}`.
    k : int
        The number of labels to predict.
    n_labels : int, optional
        At most 8, or 6 for the smooth loss. By default one more than the largest label.
    loss : {"hinge", "smooth"}
        The paper's loss, or the smooth one.

    Examples
    --------
    >>> import rankedrange as rr
    >>> [rr.theory.consistency({(0, 1): 0.6, (2,): 0.4}, 1, loss=loss).outcome for loss in ("hinge", "smooth")]
    ['fails', 'holds']
    >>> rr.theory.consistency({(0,): 0.24, (2,): 0.37, (1, 3): 0.39}, 2, loss="smooth").outcome
    'fails'
    """
    least_risk, most, accuracy = _METHODS[checks.choice("loss", loss, _METHODS)]
    sets, labels = _distribution(distribution, n_labels, most)
    k = checks.label_count(k, labels, labels - 1)
    solved = {top: least_risk(sets, top, labels) for top in itertools.combinations(range(labels), k)}
    risks = {top: risk for top, (risk, _) in solved.items()}
    accuracies = {
        top: sum(p for Y, p in sets.items() if {*Y} <= {*top} or {*top} <= {*Y}) + 0.0 for top in solved
    }
    least = min(risks.values())
    chosen = min((top for top in risks if risks[top] <= least + accuracy), key=accuracies.__getitem__)
    best = max(accuracies, key=accuracies.__getitem__)
    regret = accuracies[best] - accuracies[chosen]
    if regret <= 1e-8:
        outcome = "holds"
        reason = f"Every minimiser (risk {least:.4g}) has the best accuracy, {accuracies[best]:.4g}."
    else:
        table = ", ".join(f"P({set(Y) or '{}'}) = {p:.4g}" for Y, p in sets.items())
        outcome = "fails"
        reason = (
            f"With {table} and k = {k}, the scores {solved[chosen][1].tolist()} have the least risk, {least:.4g}, "
            f"and predict {set(chosen)} with accuracy {accuracies[chosen]:.4g}. Predicting {set(best)} has "
            f"accuracy {accuracies[best]:.4g}, at a risk of {risks[best]:.4g}."
        )
    return Consistency("consistency", outcome, regret, reason, sets, k, risks, accuracies, solved[chosen][1])


def search_consistency(
    n_labels: int,
    k: int,
    *,
    larger_sets: bool = False,
    trials: int = 200,
    random_state: Seed = None,
    loss: str = "hinge",
) -> Consistency:
    """Look for a counter-example among random distributions, and return the worst case found.

    Label sets have at most k labels; with `larger_sets`, each distribution has one with more.
    "holds" is numerical evidence, not a proof.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.theory.search_consistency(3, 1, larger_sets=True, trials=10, random_state=0).outcome
    'fails'
    """
    _, most, accuracy = _METHODS[checks.choice("loss", loss, _METHODS)]
    if checks.integer("n_labels", n_labels, 2) > most:
        raise ValueError(f"n_labels={n_labels} is not allowed: it must be at most {most}.")
    k, rng, found = checks.label_count(k, n_labels, n_labels - 1), checks.generator(random_state), []
    for _ in range(checks.integer("trials", trials, 1)):
        sizes = rng.integers(1, (n_labels if larger_sets else k) + 1, size=rng.integers(2, 7))
        if larger_sets:
            sizes[0] = rng.integers(k + 1, n_labels + 1)
        shares = (rng.multinomial(100 - len(sizes), rng.dirichlet(np.ones(len(sizes)))) + 1) / 100
        sets: dict[Iterable[int], float] = {}
        for size, share in zip(sizes, shares, strict=True):
            members = frozenset(rng.choice(n_labels, size, replace=False).tolist())
            sets[members] = sets.get(members, 0) + share
        found.append(consistency(sets, k, n_labels, loss=loss))

    # Prefer a case whose minimiser is unique: no tie-breaking rule can excuse it.
    def strictly(case: Consistency) -> bool:
        lowest, second = sorted(case.risks.values())[:2]
        return case.outcome == "fails" and second > lowest + accuracy

    worst = max(found, key=lambda case: (strictly(case), case.residual))
    failures = sum(case.outcome == "fails" for case in found)
    if failures:
        return replace(
            worst, reason=f"{failures} of {trials} random distributions are counter-examples. {worst.reason}"
        )
    return replace(
        worst, reason=f"No counter-example in {trials} random distributions: numerical evidence, not a proof."
    )
