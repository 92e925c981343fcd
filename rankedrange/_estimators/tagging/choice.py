"""Choosing a recipe on held-out rows. Another loss must win by more than chance, row for row."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from ..._data.whitening import column_units
from ..._losses.leaders import are_right, leaders, looked_up
from ..._losses.tkml import TopK, as_top_k
from ..._problems.linear import LinearObjective
from ..._ranking.rows import RowRanking
from ..._support.threads import in_one_thread, map_blocks, serial_blas
from ..._support.types import Array
from ..copies import row_hashes, scrambled
from ..folds import splits
from .recipe import STOPS, Recipe, Trainer

T = TypeVar("T")
_PASSES = 4  # of a fold's work that must add up to a block, for a thread to repay sharing the interpreter
_THREADED = 1e8  # the work of a pass from which it keeps the threads busy by itself
_FIRST_RIDGE, _FACTOR, _MOST_MOVES = 3.0, 3.0, 8  # in the features' units; scikit-learn's C is 1 / ridge
_DEPTH = 20  # labels past k whose order is judged too
_CLEARLY, _SOMEWHAT = 1.0, 0.3  # standard errors by which another loss must lead, and another penalty
# The lead that a loss's first trial needs, for its penalty to be moved.
_PROMISING = {"smooth": -_CLEARLY, "hinge": 0.0}
_PARTS = 4  # of the rows; one is held out at a time
_ENOUGH = 600  # held-out rows, short of which further parts are held out in turn
_MOST_VARIABLES = 2e6  # in all folds but the last, since each holds a dozen copies of its own
_LEAST_ROWS, _MOST_SCORES = 10_000, 5e7  # with more of both, the choice is made on a sample


class Fold(NamedTuple):
    training: LinearObjective
    held_out: LinearObjective


def merged(objective: LinearObjective) -> tuple[LinearObjective, Array]:
    """Each row that has weight and a label, once, with the weight of all its copies; and a key to its features.

    They come in an order of their own, so a weight of 3 gives the very model that three copies give.
    """
    true, weights = as_top_k(objective.loss).true, objective.ranking.weights
    rows = np.flatnonzero(objective.counted & (np.diff(true.indptr) > 0))
    if len(rows) == 0:
        raise ValueError("sample_weight leaves no row that has a label.")
    keys = row_hashes(objective.design.matrix)[rows]
    _, firsts, copies = np.unique(
        keys + scrambled(row_hashes(true)[rows]), return_index=True, return_inverse=True
    )
    sums = np.bincount(copies, weights[rows])
    return objective.on_rows(rows[firsts]).replace(ranking=RowRanking.mean(sums)), keys[firsts]


def _folds(objective: LinearObjective, keys: Array, rng: np.random.Generator) -> list[Fold]:
    """As many folds as the choice needs. Rows with the same key share one."""
    n, groups = len(keys), np.unique(keys, return_inverse=True)[1]
    if groups.max() < _PARTS:
        return [Fold(objective, objective)]
    parts = splits(_PARTS, groups[:, None], None, rng, groups=groups)
    sampled = rng.permutation(n) < max(_LEAST_ROWS, _MOST_SCORES / objective.loss.width)
    count = math.ceil(min(_PARTS * _ENOUGH / n, _MOST_VARIABLES / objective.variables))
    sides = ([objective.on_rows(rows[sampled[rows]]) for rows in split] for split in parts[:count])
    return [Fold(*(side.replace(ranking=side.ranking.averaged()) for side in pair)) for pair in sides]


class Trial(NamedTuple):
    recipe: Recipe
    merits: Array  # of each held-out row
    models: Sequence[Array]  # of each fold, if they may serve as starts


def _judged(rows: LinearObjective, theta: Array) -> tuple[Array, Array]:
    """Each row's merit, and whether its top k are right. The merit adds the average precision of its ranking."""
    true, k = as_top_k(rows.loss).true, as_top_k(rows.loss).k
    ranking = leaders(true, rows.scores(theta), k + _DEPTH).labels
    hits, right = looked_up(true, ranking) > 0, are_right(true, ranking[:, :k])
    precisions = hits * hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    return right + precisions.sum(axis=1) / np.minimum(np.diff(true.indptr), hits.shape[1]), right


def _unit(objective: LinearObjective) -> float:
    """The unit of a ridge: a typical row's weight, times a typical feature's variance where it is not 0.

    The second is about 1 for words, and for standardised columns.
    """
    centre, variances, _ = column_units(objective.design, centred=True)
    varied = variances > 1e-12 * np.square(centre)  # by more than rounding
    typical = np.median(variances[varied]) if varied.any() else 1.0
    return float(typical * objective.ranking.total / objective.design.n)


class Choice:
    """The trials of recipes on folds. Its `winner` is the best recipe."""

    def __init__(
        self,
        objective: LinearObjective,
        keys: Array,
        rng: np.random.Generator,
        on_trial: Callable[[], object],
    ) -> None:
        folds = _folds(objective, keys, rng)
        self._folds, self._work, self._on_trial = folds, folds[0].training.pass_cost, on_trial
        self._trainers = self._each(lambda i: Trainer(folds[i].training))
        self._weights = np.concatenate([fold.held_out.ranking.weights for fold in folds])
        self._weights /= self._weights.sum()
        self._accuracies: dict[Recipe, float] = {}
        self.winner = self._choose(as_top_k(objective.loss), _FIRST_RIDGE * _unit(objective)).recipe

    def accuracy(self, recipe: Recipe) -> float:
        """The held-out top-k accuracy of a recipe that was tried. NaN if the rows were too few to hold any out."""
        return math.nan if self._folds[0].held_out is self._folds[0].training else self._accuracies[recipe]

    def _choose(self, loss: TopK, ridge: float) -> Trial:
        sizes = np.diff(loss.true.indptr)
        best = self._climb(self._plain(Recipe("logistic", ridge)), self._plain_from)
        # In the other losses, a row's labels share one slope.
        ridge = best.recipe.ridge / np.sqrt(sizes.mean())
        best = self._winner(best, self._climb(self._plain(Recipe("softmax", ridge)), self._plain_from))
        start, ridge = best, ridge if best.recipe.loss == "logistic" else best.recipe.ridge

        def again(last: Trial, ridge: float) -> Trial:
            return self._top_k(start, last.recipe.loss, ridge)

        suits_hinge = np.mean(sizes > loss.k) < 0.5  # or else it collapses
        for name in ("smooth", "hinge") if suits_hinge else ("smooth",):
            if self._beats(first := self._top_k(start, name, ridge), best, _PROMISING[name]):
                best = self._winner(best, self._climb(first, again))
        return best

    def _each(self, task: Callable[[int], T]) -> list[T]:
        """`task` of each fold's number. Folds of middling size run side by side."""
        numbers = range(len(self._folds))
        if len(numbers) == 1 or self._work >= _THREADED:
            return list(map(task, numbers))
        with serial_blas():
            parts = map_blocks(
                lambda some: [in_one_thread(partial(task, i)) for i in numbers[some]],
                len(numbers),
                _PASSES * self._work,
            )
            return [answer for part in parts for answer in part]

    def _trial(self, recipe: Recipe, fit: Callable[[int], Array]) -> Trial:
        def run(i: int) -> tuple[Array, Array, Array]:
            theta = fit(i)
            return *_judged(self._folds[i].held_out, self._trainers[i].restored(theta)), theta

        merits, right, models = zip(*self._each(run), strict=True)
        self._on_trial()
        self._accuracies[recipe] = float(self._weights @ np.concatenate(right))
        return Trial(recipe, np.concatenate(merits), models if recipe.is_plain else ())

    def _plain(self, recipe: Recipe, starts: Sequence[Array] = ()) -> Trial:
        return self._trial(recipe, lambda i: self._trainers[i].plain(recipe, starts[i] if starts else None))

    def _plain_from(self, last: Trial, ridge: float) -> Trial:
        return self._plain(Recipe(last.recipe.loss, ridge, last.recipe), last.models)

    def _top_k(self, start: Trial, loss: str, ridge: float) -> Trial:
        """The trial of a top-k loss from this start, at the last stopping point before its merit fails to rise."""
        recipe = Recipe(loss, ridge, start.recipe)
        runs = [
            trainer.stops(recipe, theta) for trainer, theta in zip(self._trainers, start.models, strict=True)
        ]
        trials = (self._trial(recipe._replace(passes=passes), lambda i: next(runs[i])) for passes in STOPS)
        best = next(trials)
        for trial in trials:
            if not self._beats(trial, best, 0):
                break
            best = trial
        return best

    def _beats(self, challenger: Trial, holder: Trial, errors: float) -> bool:
        """Whether the challenger leads by this many standard errors of the difference."""
        differences = challenger.merits - holder.merits
        lead = self._weights @ differences
        return bool(lead > errors * np.sqrt(np.square(self._weights * (differences - lead)).sum()))

    def _winner(self, holder: Trial, challenger: Trial) -> Trial:
        return challenger if self._beats(challenger, holder, _CLEARLY) else holder

    def _climb(self, best: Trial, attempt: Callable[[Trial, float], Trial]) -> Trial:
        """Weaken the penalty for as long as that helps; if it never does, strengthen it."""
        first = best.recipe.ridge
        for factor in (1 / _FACTOR, _FACTOR):
            for _ in range(_MOST_MOVES):
                if not self._beats(trial := attempt(best, best.recipe.ridge * factor), best, _SOMEWHAT):
                    break
                best = trial
            del trial  # its models
            if best.recipe.ridge != first:
                break
        return best
