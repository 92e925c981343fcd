"""The starts of a linear model, which are the same for every backend.

The search makes candidates, takes each most of the way down F on a sample of the rows, and carries the best through
ever larger samples. Random candidates come in rounds. A round's outcome depends only on the rounds before it, and
with `n_starts` every candidate that has led is a start. So more rounds can only add starts, and never raise F.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._backends.base import minimize
from ..._backends.choice import default_gap, fastest
from ..._backends.newton import sampled
from ..._data.whitening import Whitening
from ..._problems.linear import LinearObjective
from ..._problems.points import RowPoint
from ..._problems.samples import growing_samples, near_range, sampling_error
from ..._problems.subproblem import Observer
from ..._support.types import Array
from . import centrality, concentration, guard
from .descent import Landscape

INITS = ("auto", "average", "central", "random", "zeros")

# The cost of a pass up to which random candidates are tried, and from which few others are.
_CHEAP, _COSTLY = 4e5, 4e6
_ROUND = 8  # subset fits in a round, and as many restarts for each round so far
_SURVIVORS = 2  # of each kind in the first round. Each later one seeks rarer minima, and has as many more
_TRIMMED_PER_ROUND = 0.06  # of the range: the more is set aside, the more local minima there are to try
_FEW_TRIALS, _TRIALS = 6, 60  # of L-BFGS: to sort the candidates of the first round, and for a survivor
# Tolerances: for a model that only has to rank the rows, and to tell two minima apart.
_ROUGH, _FINE = 1e-2, 1e-4
_ROWS_PER_VARIABLE = 2, 10  # in a classifier's subset: few enough that the fits differ
# Of a restart, beside the weights' size: enough to change which rows are set aside, and no more.
_NOISE = 0.35


class Start(NamedTuple):
    name: str
    theta: Array


class Request(NamedTuple):
    """What a search is asked to do."""

    init: str | Start
    n_starts: int | None
    guard: bool  # whether to refuse the starts that outliers have captured
    known: Sequence[Start]  # more for "auto" to try
    most_random: int  # that "auto" tries on small data, unless n_starts is given


class _Candidate(NamedTuple):
    name: str
    x: Array
    sort_key: tuple[bool, float]


def linear_starts(
    objective: LinearObjective, request: Request, rng: np.random.Generator, observe: Observer | None
) -> list[Start]:
    if not objective.counted.all():
        objective = objective.on_rows(np.flatnonzero(objective.counted))
    if request.init == "auto":
        return _Search(objective, rng, observe).best(request)
    init = request.init
    first = init if isinstance(init, Start) else Start(init, _named(objective, init, request, rng))
    if not request.n_starts or objective.convex:
        return [first]
    return [first, *_Search(objective, rng, observe).random(request.n_starts)]


def _named(objective: LinearObjective, init: str, request: Request, rng: np.random.Generator) -> Array:
    design = objective.design
    if init == "zeros":
        return objective.zeros()
    if init == "random":  # Gaussian weights that give scores of about unit size, whatever the features' units
        rows, ridge = np.arange(design.n), objective.penalty.ridge
        whitening = Whitening.of(
            design, rows, np.ones(design.n), ridge, objective.fit_intercept, diagonal=True
        )
        W = rng.normal(size=(objective.loss.width, design.d)) * whitening.root / np.sqrt(design.d)
        return np.column_stack([W, -(W * whitening.centre).sum(axis=1)])
    if init == "central":
        distances, kept = centrality.squared_distances(objective), 1 - objective.ranking.trimmed_share
        objective = objective.on_rows(np.flatnonzero(centrality.nearest(objective, distances, kept)))
    if objective.loss.in_blocks:  # no backend proves a softmax without holding its scores
        return _Search(objective, rng, None).plain_model()
    plain = objective.averaged()
    backend, near = fastest(plain), plain.point(_Search(plain, rng, None).best(request)[0].theta)
    return plain.given(
        "the average model", minimize(backend, plain.subproblem(near), default_gap(plain, backend), rng)
    )


class _Search:
    def __init__(
        self, objective: LinearObjective, rng: np.random.Generator, observe: Observer | None
    ) -> None:
        self._objective, self._rng, self._observe = objective, rng, observe
        self._samples = [] if objective.loss.in_blocks else growing_samples(objective, rng)
        self._first = [*self._samples, objective][0]
        self._first.point(self._first.origin())  # scoring finds a NaN before the algebra does
        self._gross = np.empty(0, dtype=int)  # the rows that the guard wants set aside

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape(self._first)

    def best(self, request: Request) -> list[Start]:
        """Of the average, central, known and random candidates."""
        if self._first.convex:
            return [Start("zeros", self._carried(self._first.origin(), self._samples))]
        is_enough = concentration.is_reliable(self._first) and not request.known
        leader = (self._round(None, 1) if is_enough else None) or self._best_plain_fit(request)
        if request.n_starts is not None:
            return [self._finished(each) for each in (leader, *self._leaders(leader, request.n_starts))]
        return [
            self._finished(
                [leader, *self._leaders(leader, min(self._default_starts, request.most_random))][-1]
            )
        ]

    def random(self, n_starts: int) -> list[Start]:
        return [self._finished(each) for each in self._leaders(None, n_starts)]

    def plain_model(self) -> Array:
        return self._landscape.variables.theta(
            self._plain_fits(self._first.counted[None], _FINE / 10, 5 * _TRIALS)[0]
        )

    # Candidates

    def _plain_fits(self, masks: Array, tol: float, trials: int) -> Array:
        """The average-loss model of each of these sets of rows."""
        objective, variables = self._first, self._landscape.variables
        x = variables.locate(objective.plain_origin())
        fits = []
        for part in self._batches(len(masks)):
            plain = Landscape(objective, variables, objective.loss.plain(), masks[part])
            fits.append(
                plain.descend(variables.batch(x.repeat(len(masks[part]), 0)), tol, trials, self._observe).x
            )
        return np.vstack(fits)

    def _subset_fits(self, leader: Array | None) -> Array:
        """To random subsets, by least squares. That serves every loss, since a start only has to rank the rows.

        A classifier's are made as long as the `leader`, because least squares knows nothing of confidence.
        """
        objective, variables, rng = self._first, self._landscape.variables, self._rng
        n, (low, high) = objective.design.n, _ROWS_PER_VARIABLE
        if objective.loss.in_blocks:  # a response for every label would not fit in memory
            return self._plain_fits(rng.random((_ROUND, n)) < 1 / 2, _ROUGH, 2 * _FEW_TRIALS)
        sizes = np.minimum(variables.whitening.size * low * (high / low) ** rng.random(_ROUND), n / 2)
        chances = objective.ranking.weights[:, None] / objective.ranking.weights.sum()
        shares = (rng.random((n, _ROUND)) < sizes * chances) / sizes
        origin = objective.origin()
        slopes = (shares[:, :, None] * (objective.loss.response() - origin[:, -1])[:, None, :]).reshape(n, -1)
        # In whitened variables, a subset's covariance is near the identity and need not be solved for.
        V = variables.whitening.gradient(objective.design.combine(np.arange(n), slopes))
        x = variables.locate(variables.whitening.theta(V) + np.tile(origin, (_ROUND, 1)))
        if leader is not None and objective.loss.numeric_targets() is None:
            lengths = np.linalg.norm(x, axis=1, keepdims=True)
            x *= np.maximum(np.linalg.norm(leader) / np.maximum(lengths, 1e-300), 1)
        return x

    @property
    def _default_starts(self) -> int:
        ranking = self._first.ranking
        if not ranking.ignored_share or concentration.is_reliable(self._first):
            return 0
        if concentration.applies(self._first):
            return 2 * _ROUND  # each is already the best of many
        if self._objective.pass_cost > _CHEAP or self._objective.loss.in_blocks:
            return 0
        return _ROUND * math.ceil(ranking.ignored_share / ranking.range_share / _TRIMMED_PER_ROUND)

    # The descent

    def _batches(self, count: int) -> list[slice]:
        """Candidates descend together, unless one model's scores already fill a block."""
        size = 1 if self._first.loss.in_blocks else count
        return [slice(first, first + size) for first in range(0, count, size)]

    def _descended(self, x: Array, tol: float, trials: int) -> tuple[Array, Array]:
        """The candidates further down F, and their values."""
        landscape, loss = self._landscape, self._first.loss
        if (
            loss.in_blocks and loss.has_kinks
        ):  # coordinate steps on its active labels cost far less than a trial
            trials = 0
        batches = (landscape.variables.batch(x[part]) for part in self._batches(len(x)))
        ends = [(b.x, b.values) for b in (landscape.descend(b, tol, trials, self._observe) for b in batches)]
        return np.vstack([x for x, _ in ends]), np.concatenate([values for _, values in ends])

    def _finished(self, candidate: _Candidate) -> Start:
        return Start(
            candidate.name, self._carried(self._landscape.variables.theta(candidate.x), self._samples[1:])
        )

    def _carried(self, theta: Array, samples: list[LinearObjective]) -> Array:
        """Through the samples, each solved no more finely than it represents the whole, and the rows near the range."""
        if not samples:
            return theta
        if sampled.suit(self._objective):
            for sample in samples:
                theta = sampled.descend(sample, theta, 2 * sampling_error(sample), self._rng)
            near = near_range(self._objective, self._first, theta)
            return theta if near is None else sampled.descend(near, theta, 10 * _FINE, self._rng)
        variables = self._landscape.variables
        batch = variables.batch(variables.locate(theta))
        for place, sample in enumerate(samples):
            Landscape(sample, variables).descend(
                batch, _ROUGH, max(_TRIALS >> place, _FEW_TRIALS), self._observe
            )
        return variables.theta(batch.x[0])

    # The best

    def _point(self, x: Array) -> RowPoint:
        return self._first.point(self._landscape.variables.theta(x))

    def _lowest(self, names: list[str], x: Array, values: Array) -> _Candidate | None:
        """Leaving out those that outliers have captured. One that sets a whole class aside comes last."""
        best = None
        for i in np.argsort(values, kind="stable"):
            with np.errstate(all="ignore"):
                point = self._point(x[i])
            if np.isfinite(point.objective) and not guard.is_captured(point, self._gross):
                candidate = _Candidate(names[i], x[i].copy(), self._first.sort_key(point))
                if self._first.class_aside(point) is None:
                    return candidate
                best = best or candidate
        return best

    def _best_plain_fit(self, request: Request) -> _Candidate:
        """Of the known models and the plain fits: to all rows, and to the most central."""
        objective, kept = self._first, 1 - self._first.ranking.ignored_share
        is_costly = objective.pass_cost > _COSTLY or objective.loss.in_blocks
        distances = centrality.squared_distances(objective) if kept < 1 else np.ones(objective.design.n)
        # A few outliers left among the n - m can still capture the fit, so half is tried too.
        shares = [] if kept == 1 else [kept, 0.5] if kept > 0.6 and not is_costly else [kept]
        masks = np.array(
            [objective.counted, *(centrality.nearest(objective, distances, share) for share in shares)]
        )
        names = ["average", *["central"] * len(shares), *(start.name for start in request.known)]
        # A plain fit that is cut short ranks the rows badly, and outliers capture it on its way down.
        # Under an L1 penalty on wide data, it slows down long before its end.
        is_wide = objective.rows_per_variable < 1
        plain = self._plain_fits(
            masks,
            _FINE if is_wide and objective.penalty.has_lasso else _ROUGH,
            2 * _FEW_TRIALS if is_costly else _TRIALS,
        )
        plain = np.vstack(
            [plain, *(self._landscape.variables.locate(start.theta) for start in request.known)]
        )
        # Where the variables outnumber the rows in the range, DCA swaps only a row or so a step.
        tol = _ROUGH if self._samples else _FINE if is_wide else 10 * _FINE
        x, values = self._descended(plain, tol, _TRIALS)
        if request.guard and objective.ranking.trims and not objective.loss.in_blocks:
            central = slice(1, len(masks))
            self._gross = guard.gross_rows(
                objective, distances, map(self._point, x[central]), map(self._point, plain[central])
            )
        found = self._lowest(names, x, values) or self._lowest(names, plain, np.zeros(len(x)))
        return found or _Candidate(names[0], plain[0], (True, np.inf))

    def _leaders(self, leader: _Candidate | None, n_starts: int) -> Iterator[_Candidate]:
        """Each candidate that takes the lead in a round, by more than the descent could tell."""
        for number in range(1, math.ceil(n_starts / _ROUND) + 1):
            best = self._round(leader, number)
            if best and (
                leader is None or best.sort_key < (leader.sort_key[0], leader.sort_key[1] * (1 - _FINE))
            ):
                yield (leader := best)

    def _round(self, leader: _Candidate | None, number: int) -> _Candidate | None:
        """The best of some subset fits, and of restarts near the leader."""
        tol = 10 * _FINE if number == 1 else _FINE
        if concentration.applies(self._first):
            x = self._landscape.variables.locate(concentration.trimmed_fits(self._first, _ROUND, self._rng))
            return self._lowest(["subset"] * len(x), *self._descended(x, tol, _TRIALS))
        x = self._subset_fits(leader and leader.x)
        if leader is not None:
            noise = (
                _NOISE
                * np.sqrt(np.square(leader.x).mean())
                * self._rng.normal(size=(_ROUND * number, len(leader.x)))
            )
            x = np.vstack([x, leader.x + noise])
        x, values = self._descended(x, 10 * _FINE, _FEW_TRIALS * min(number, 3))
        order, count = np.argsort(values, kind="stable"), _SURVIVORS * number
        best = np.append(
            order[order < _ROUND][:count], order[order >= _ROUND][:count]
        )  # restarts compete apart
        names = ["subset" if leader is None or i < _ROUND else leader.name for i in best]
        return self._lowest(names, *self._descended(x[best], tol, _TRIALS))
