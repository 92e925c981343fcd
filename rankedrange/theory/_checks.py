"""Claims about arrays and losses, which need no fitted model."""

from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._ranking.operators import labels_and_scores, tkml_loss
from .._support import checks
from .._support.types import Array, MatrixLike, Seed
from ._reference import MARGIN_LOSSES, descending, least_lemma_form, lemma_form
from ._report import Check, judged

ROUNDING = 1e-9
RowLoss = Callable[[Array, Array, int], ArrayLike]


def top_sum_gap(values: Array, k: int, lam: Array | None = None) -> float:
    """How far Lemma 1's form, at `lam` or minimised, is from the sorted sum: the worst relative gap."""
    top = descending(values)[..., :k]
    other = least_lemma_form(values, k) if lam is None else lemma_form(values, k, lam)
    return relative_gap(other - top.sum(axis=-1), np.abs(top).sum(axis=-1), values)


def relative_gap(difference: Array | float, size: Array | float, values: Array) -> float:
    """The worst, for sums of this size. One of 0 is measured against the `values` that it was taken from."""
    return float(np.max(np.abs(difference) / (size + 1e-4 * np.abs(values).mean() + 1e-300)))


def lemma1(values: ArrayLike, k: float, lam: float | None = None) -> Check:
    """Lemma 1: the sum of the k largest values is the minimum over lam of k lam + sum [s - lam]+.

    Parameters
    ----------
    values : array_like
        Checked along the last axis.
    k : int or float
        A count or a share.
    lam : float, optional
        Check instead that this lam attains the minimum, as those from s[k+1] to s[k] do.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020, Lemma 1.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.theory.lemma1([3.0, 1, 2], k=2).outcome
    'holds'
    """
    array = checks.finite("values", values)
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"values has shape {array.shape}: it must hold at least one value along an axis.")
    k = checks.rank_range(k, 0, array.shape[-1])[0]
    gap = top_sum_gap(array, k, None if lam is None else checks.finite("lam", lam))
    other = "the minimum over lam" if lam is None else f"the form at lam = {lam}"
    return judged("lemma1", gap <= ROUNDING, gap, f"The sorted top-{k} sum against {other}.")


def clipped_loss(
    loss: str | Callable[[Array], ArrayLike], lam: float, lam_hat: float
) -> Callable[[Array], Array]:
    """t -> [l(t) - lam]+ - [l(t) - lam_hat]+."""
    function = (
        loss if callable(loss) else MARGIN_LOSSES[checks.choice("loss", loss, MARGIN_LOSSES, "a function")]
    )
    if not (
        isinstance(lam, Real) and isinstance(lam_hat, Real) and -np.inf < lam <= lam_hat and lam < np.inf
    ):
        raise ValueError(
            f"lam={lam!r} and lam_hat={lam_hat!r} are not allowed: they must be numbers, lam <= lam_hat."
        )

    def clipped(t: Array) -> Array:
        with np.errstate(all="ignore"):
            try:
                values = np.asarray(function(t), dtype=float)
            except (TypeError, ValueError):  # a function of one number
                values = np.array([function(one) for one in t], dtype=float)
        if values.shape != t.shape or np.isnan(values).any():
            raise ValueError("loss must give one number, not NaN, for each margin that it is given.")
        return values.clip(lam, lam_hat) - lam

    return clipped


def calibration(
    loss: str | Callable[[Array], ArrayLike], lam: float, lam_hat: float, eta: ArrayLike | None = None
) -> Check:
    """Theorem 2: is the loss, clipped between lam and lam_hat, classification calibrated?

    For each class probability the conditional risk is minimised over a grid of scores up to 100.
    The residual is the least margin by which the best score beats every score of the wrong sign
    or 0. The check holds if that is positive.

    Parameters
    ----------
    loss : {"hinge", "logistic", "squared_hinge"} or callable
        A function of the margin y f(x).
    lam, lam_hat : float
        `lam_hat` may be infinite.
    eta : float or array_like, optional
        Class probabilities other than 1/2. By default 0.01, 0.02, ..., 0.99.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020, Theorem 2.

    Examples
    --------
    >>> import rankedrange as rr
    >>> [rr.theory.calibration("hinge", lam, 3).outcome for lam in (0, 1)]
    ['holds', 'fails']
    """
    clipped = clipped_loss(loss, lam, lam_hat)
    p = np.delete(np.arange(1, 100), 49) / 100 if eta is None else checks.finite("eta", eta).ravel()
    if len(p) == 0 or ((p < 0) | (p > 1) | (p == 0.5)).any():
        raise ValueError(f"eta={eta!r} is not allowed: it must hold probabilities other than 0.5.")
    sizes = np.unique(np.concatenate([np.geomspace(1e-8, 100, 1000), np.arange(10_001) / 1000]))
    right, wrong = clipped(sizes), clipped(-sizes)
    likely = np.maximum(p, 1 - p)[:, None]
    best_right = (likely * right + (1 - likely) * wrong).min(axis=1)
    margins = (likely * wrong + (1 - likely) * right).min(axis=1) - best_right
    worst = int(margins.argmin())
    if margins[worst] > 1e-13 * best_right[worst]:
        reason = f"The right sign always has the lower risk; the least margin is at eta = {p[worst]:g}."
        return Check("calibration", "holds", float(margins[worst]), reason)
    reason = f"At eta = {p[worst]:g} a score of the wrong sign, or 0, does as well as any."
    return Check("calibration", "fails", max(float(margins[worst]), 0.0), reason)


def _rows(
    Y: MatrixLike | None, scores: ArrayLike | None, single: bool, random_state: Seed
) -> tuple[Array, Array]:
    """The given rows as matrices, or 2,000 random ones over 6 labels, half of them with ties."""
    if (Y is None) != (scores is None):
        raise ValueError("Y and scores must be given together, or both left out for random ones.")
    if scores is None:
        rng = checks.generator(random_state)
        scores = rng.normal(scale=2, size=(2000, 6))
        scores[1000:] = scores[1000:].round()
        Y = rng.random((2000, 6)).argsort(axis=1) < (1 if single else rng.integers(1, 6, size=(2000, 1)))
    truth, f = labels_and_scores(Y, scores)
    if single and (truth.sum(axis=-1) != 1).any():
        raise ValueError("Y has rows without exactly one label: this relation is about one label a row.")
    return truth.reshape(-1, f.shape[-1]), f.reshape(-1, f.shape[-1])


def _conventional(Y: Array, f: Array) -> Array:
    """[1 + the best false score - the worst true score]+; with one label, Crammer-Singer."""
    return np.maximum(0, 1 + np.where(Y, -np.inf, f).max(axis=1) - np.where(Y, f, np.inf).min(axis=1))


def _compared(name: str, excess: Array, f: Array, claim: str) -> Check:
    broken = excess > ROUNDING * (1 + np.abs(f).max(axis=1))
    verdict = f"broken in {broken.sum()} of {len(f)} rows" if broken.any() else f"true in all {len(f)} rows"
    return judged(name, not broken.any(), max(excess.max(), 0), f"{claim}: {verdict}.")


def proposition1(
    Y: MatrixLike | None = None,
    scores: ArrayLike | None = None,
    k: int | None = None,
    *,
    random_state: Seed = None,
) -> Check:
    """Proposition 1: with k = |Y|, the TKML loss is at most the conventional multi-label hinge.

    Parameters
    ----------
    Y, scores : optional
        As for `rr.tkml_loss`; random if left out. Rows with no label or with all are passed over.
    k : int, optional
        Use this k in every row instead of |Y|. The bound can fail in rows with more than k labels.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020, Proposition 1.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.theory.proposition1(random_state=0).outcome
    'holds'
    """
    truth, f = _rows(Y, scores, False, random_state)
    proper = truth.any(axis=1) & ~truth.all(axis=1)
    if not proper.any():
        raise ValueError("Y has no row with both a true and a false label: there is nothing to check.")
    truth, f = truth[proper], f[proper]
    sizes = (
        truth.sum(axis=1) if k is None else np.full(len(f), checks.label_count(k, f.shape[1], f.shape[1] - 1))
    )
    excess = -_conventional(truth, f)
    for size in np.unique(sizes):
        excess[sizes == size] += tkml_loss(truth[sizes == size], f[sizes == size], int(size))
    return _compared("proposition1", excess, f, f"TKML at k = {k or '|Y|'} <= the conventional hinge")


def crammer_singer(
    y: MatrixLike | None = None,
    scores: ArrayLike | None = None,
    *,
    loss: RowLoss = tkml_loss,
    random_state: Seed = None,
) -> Check:
    """With one label a row and k = 1, TKML equals Crammer-Singer where that label ranks first.

    Elsewhere it is at most Crammer-Singer. `y` and `scores` are random if left out, and `loss`, a
    function of (Y, scores, k), puts another loss to the same test.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.theory.crammer_singer(random_state=0).outcome
    'holds'
    """
    truth, f = _rows(y, scores, True, random_state)
    excess = np.asarray(loss(truth, f, 1)) - _conventional(truth, f)
    excess = np.where(f[truth] >= f.max(axis=1), np.abs(excess), excess)
    return _compared("crammer_singer", excess, f, "Equal where the true label ranks first, and never above")


def top_k_multiclass(
    y: MatrixLike | None = None,
    scores: ArrayLike | None = None,
    k: int = 2,
    *,
    loss: RowLoss = tkml_loss,
    random_state: Seed = None,
) -> Check:
    """With one label a row, TKML is Yang and Koyejo's top-k loss, [1 + f_[k+1] - f_y]+.

    Arguments are as for `crammer_singer`.

    References
    ----------
    Yang and Koyejo (2020), for the top-k loss.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.theory.top_k_multiclass(k=3, random_state=0).outcome
    'holds'
    """
    truth, f = _rows(y, scores, True, random_state)
    k = checks.label_count(k, f.shape[1], f.shape[1] - 1)
    excess = np.abs(np.asarray(loss(truth, f, k)) - np.maximum(0, 1 + descending(f)[:, k] - f[truth]))
    return _compared("top_k_multiclass", excess, f, f"Equal to the top-{k} multi-class loss")
