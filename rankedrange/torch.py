"""Ranked-range losses for PyTorch. The rest of the package never imports this module.

Under ties the gradient goes to exactly the k - m entries that the selection took. That is the
difference of a subgradient of the top-k sum and one of the top-m sum, as DCA requires. No shape and no
branch depends on a tensor's values, so both compile as one graph.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._ranking.spectrum import Spectrum
from ._ranking.spectrum import checked_spectrum as _checked_spectrum
from ._support import checks as _checks
from ._support import reading as _reading

try:
    import torch
except ImportError as error:
    raise ImportError("rankedrange.torch needs PyTorch, which comes with the 'torch' extra.") from error

__all__ = ["AoRRLoss", "TKMLLoss"]

_Vector: TypeAlias = torch.Tensor | ArrayLike | None
_INFINITY = float("inf")
# The unit of a spectrum's table. As integers it follows a module to its device, but not into half precision.
_UNIT = 2.0**62


def _widened(values: torch.Tensor) -> tuple[torch.Tensor, torch.dtype]:
    """In at least float32; and the type of the answer, which under autocast stays that wide."""
    wide, device = values.to(torch.promote_types(values.dtype, torch.float32)), values.device.type
    autocast = device != "meta" and torch.is_autocast_enabled(device)
    return wide, wide.dtype if autocast or not values.is_floating_point() else values.dtype


def _tensor(name: str, values: torch.Tensor | ArrayLike) -> torch.Tensor:
    """The values where they are. A compiled graph can convert arrays and lists, but cannot read a frame."""
    is_plain = isinstance(values, torch.Tensor) or type(values) in (np.ndarray, list)
    return torch.as_tensor(values if is_plain else _reading.numbers(name, values).copy())


def _refuse(wrong: torch.Tensor, values: torch.Tensor, name: str, rule: str) -> None:
    """Raise for a wrong value. Where values cannot be read, the loss turns NaN instead."""
    with suppress(RuntimeError):  # under vmap, and on the meta device
        if not torch.compiler.is_compiling() and wrong.any():
            raise ValueError(f"{name} holds {values[wrong][0].item()}: {rule}.")


def _table_of(spectrum: Spectrum) -> torch.Tensor:
    return torch.from_numpy(spectrum.table() * _UNIT).long()


class AoRRLoss(torch.nn.Module):
    """The mean of the losses ranked m + 1 to k, from a vector of one loss for each row.

    A NaN among the losses gives NaN: it is a fault, and is not set aside as an outlier.

    Parameters
    ----------
    k, m : int or float
        Counts when integers. Floats are shares of each batch's unmasked rows, so they suit a short last
        batch too; the range then always keeps at least one row.
    spectrum : Spectrum, optional
        Weights on the ranks m + 1 to k. Its G is read from a table of about 65,000 entries, with lines between them.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import torch
    >>> from rankedrange.torch import AoRRLoss
    >>> losses = torch.tensor([9.0, 1, 3, 0, 0])
    >>> AoRRLoss(k=1.0, m=1)(losses, mask=losses > 0)
    tensor(2.)
    """

    spectrum: Spectrum | None = None  # also for pickles from before it was an argument
    _table: torch.Tensor

    def __init__(self, k: float = 1.0, m: float = 0, *, spectrum: Spectrum | None = None) -> None:
        super().__init__()
        plenty = 10**9
        counts = _checks.count("k", k, plenty), _checks.count("m", m, plenty)
        if counts[0] == 0 or (_checks.is_count(k) == _checks.is_count(m) and m >= k) or counts[1] == plenty:
            raise ValueError(f"m={m} must be less than k={k}: the range needs 0 <= m < k.")
        self.k, self.m, self.spectrum = k, m, spectrum

    def __setattr__(self, name: str, value: Any) -> None:
        """k and m become plain numbers, whose type a compiled graph can tell."""
        if name in ("k", "m"):
            value = int(value) if _checks.is_count(value) else float(value)
        if name == "spectrum" and (shape := _checked_spectrum(value)) is not None:
            self.register_buffer("_table", _table_of(shape), persistent=False)
        super().__setattr__(name, value)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """The table is in no checkpoint, so it is made anew after any move: `to_empty` would leave it unset."""
        super()._apply(fn, recurse)
        if self.spectrum is not None:
            self._table = _table_of(self.spectrum).to(self._table.device)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pass k and m through `__setattr__`, which unpickling skips."""
        super().__setstate__(state)
        self.k, self.m = state["k"], state["m"]

    def forward(
        self, losses: torch.Tensor, mask: _Vector = None, sample_weight: _Vector = None
    ) -> torch.Tensor:
        """`mask` is true for the rows that count, and a row of `sample_weight` 3 counts three times.

        With either, counts that do not fit the batch shrink until they do, and a batch with no rows gives 0.
        """
        if losses.ndim != 1 or len(losses) == 0:
            raise ValueError(
                f"losses has shape {tuple(losses.shape)}: it must be a vector with one loss for each row, "
                "as reduction='none' gives."
            )
        needed = self.k if isinstance(self.k, int) else self.m + 1 if isinstance(self.m, int) else 0
        if mask is None and sample_weight is None and needed > len(losses):
            raise ValueError(
                f"k={self.k} and m={self.m} do not fit a batch of {len(losses)} rows: the range needs m < k <= n. "
                "Give them as shares (floats), which adapt to each batch."
            )
        (losses, dtype), weights = _widened(losses), self._weights(losses, mask, sample_weight)
        k, m = self._ends(weights)
        ranked, order = losses.masked_fill(weights == 0, -_INFINITY).sort(descending=True, stable=True)
        reach = torch.nn.functional.pad(weights[order].cumsum(0), (1, 0))
        shares = self._shaped((reach.clamp(m, k) - m) / torch.where(k > m, k - m, 1)).diff()
        mean = (ranked.masked_fill(shares * (k - m) <= 1e-12 * k, 0) * shares.to(losses.dtype)).sum()
        broken = ranked.isnan().any() | ~(weights >= 0).all()
        return torch.where(broken, torch.nan, mean).to(dtype)

    def _shaped(self, t: torch.Tensor) -> torch.Tensor:
        """The spectrum's G."""
        if self.spectrum is None:
            return t
        table, cells = self._table.to(t.device), len(self._table) - 1
        cell = (t * cells).long().clamp(0, cells - 1)
        return torch.lerp(table[cell].to(t.dtype), table[cell + 1].to(t.dtype), t * cells - cell) / _UNIT

    @staticmethod
    def _weights(losses: torch.Tensor, mask: _Vector, sample_weight: _Vector) -> torch.Tensor:
        exact = torch.float64 if losses.device.type in ("cpu", "cuda") else losses.dtype  # others may lack it
        weights = torch.ones_like(losses, dtype=exact)
        for name, given in (("mask", mask), ("sample_weight", sample_weight)):
            if given is not None:
                factor = _tensor(name, given).detach().to(exact).to(losses.device)
                if factor.shape != losses.shape:
                    raise ValueError(
                        f"{name} has shape {tuple(factor.shape)}: it must be {tuple(losses.shape)}, as losses."
                    )
                _refuse(
                    ~(factor.isfinite() & (factor >= 0)), factor, name, "it must be finite, and at least 0"
                )
                weights = weights * (factor != 0 if name == "mask" else factor)
        return weights

    def _ends(self, weights: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """k and m as amounts of weight. As in `AoRRProblem`, shares are rounded if the weights are whole."""
        total, whole = weights.sum(), (weights == weights.round()).all()
        least = torch.where(whole, 1, total / (weights > 0).sum()).minimum(total)  # one row's worth

        def amount(end: float) -> torch.Tensor:
            if isinstance(end, int):
                return torch.full_like(total, end)
            return torch.where(whole, (end * total + 0.5 + 1e-6).floor(), end * total)

        k, m = amount(self.k).minimum(total), amount(self.m)
        if isinstance(self.k, float):
            k = torch.where(k > m, k, (m + least).minimum(total))
        return k, torch.where(m < k, m, (k - least).clamp(min=0))

    def extra_repr(self) -> str:
        return f"k={self.k}, m={self.m}" + ("" if self.spectrum is None else f", spectrum={self.spectrum!r}")


def _hinge(scores: torch.Tensor, truth: torch.Tensor, k: int) -> torch.Tensor:
    worst = scores.masked_fill(~truth, _INFINITY).min(dim=1).values  # no true label: a loss of 0
    return torch.relu(1 + (scores.topk(k + 1, dim=1).values[:, -1] - worst))


def _smooth(scores: torch.Tensor, truth: torch.Tensor, k: int) -> torch.Tensor:
    def best(among: torch.Tensor, count: torch.Tensor) -> torch.Tensor:
        labels = scores.detach().masked_fill(~among, -_INFINITY).topk(k, dim=1).indices
        return (
            torch.zeros_like(among).scatter(1, labels, torch.arange(k, device=scores.device) < count) & among
        )

    r = truth.sum(dim=1, keepdim=True).clamp(max=k)
    false = ~truth & (scores > -_INFINITY)  # a label that is ruled out is no rival
    wanted, rivals = best(truth, r), false & ~best(false, k - r)
    # An empty sum has a NaN gradient.
    empty = ~(wanted.any(dim=1, keepdim=True) & rivals.any(dim=1, keepdim=True))
    up, down = (
        f.masked_fill(~among, -_INFINITY).masked_fill(empty, 0).logsumexp(dim=1)
        for f, among in ((scores, rivals), (-scores, wanted))
    )
    return torch.logaddexp(up + down, torch.zeros_like(up)).masked_fill(empty[:, 0], 0)


class TKMLLoss(torch.nn.Module):
    """The top-k multi-label loss of `(scores, Y)`, as in `TKMLProblem`.

    `scores` is (n, L). `Y` is a 0/1 tensor of that shape, or (n,) class indices.

    Parameters
    ----------
    k : int
        The number of labels to predict.
    reduction : {"mean", "sum", "none"}
        As in PyTorch's own losses.
    ignore_index : int
        A row with this index, or a matrix's row that holds only it, is padding: its loss is 0, and
        "mean" leaves it out.
    loss : {"hinge", "smooth"}
        The paper's loss, or the smooth one.

    References
    ----------
    Hu, Ying, Wang and Lyu, "Learning by Minimizing the Sum of Ranked Range", NeurIPS 2020.

    Examples
    --------
    >>> import torch
    >>> from rankedrange.torch import TKMLLoss
    >>> TKMLLoss(k=1)(torch.tensor([[3.0, 1, 0], [0, 0, 0]]), torch.tensor([2, -100]))
    tensor(2.)
    """

    ignore_index, loss = -100, "hinge"  # for pickles from before they were arguments

    def __init__(
        self, k: int = 1, reduction: str = "mean", *, ignore_index: int = -100, loss: str = "hinge"
    ) -> None:
        super().__init__()
        self.k = _checks.integer("k", k, 1)
        self.reduction = _checks.choice("reduction", reduction, ("mean", "sum", "none"))
        self.ignore_index = _checks.integer("ignore_index", ignore_index, -(2**63))
        self.loss = _checks.choice("loss", loss, ("hinge", "smooth"))

    def forward(self, scores: torch.Tensor, Y: torch.Tensor | ArrayLike) -> torch.Tensor:
        Y = _tensor("Y", Y)
        Y = (Y.float() if Y.is_floating_point() else Y).to(scores.device)  # some devices lack float64
        if scores.ndim != 2 or (Y.shape != scores.shape and Y.shape != scores.shape[:1]):
            shapes = f"scores has shape {tuple(scores.shape)} and Y {tuple(Y.shape)}"
            raise ValueError(f"{shapes}: they must be (n, L), and (n, L) or (n,).")
        labels = scores.shape[1]
        if self.k >= labels:
            _checks.label_count(self.k, labels, labels - 1)
        # In a narrow integer type, ignore_index would wrap.
        ignored = (Y if Y.is_floating_point() else Y.long()) == self.ignore_index
        if Y.ndim == 2:
            truth, padding = Y == 1, ignored.all(dim=1) & (self.ignore_index not in (0, 1))
            wrong = ~(truth | (Y == 0) | padding[:, None])
        else:
            truth, padding = Y[:, None] == torch.arange(labels, device=scores.device), ignored
            wrong = ~(truth.any(dim=1) | padding)
        _refuse(wrong, Y, "Y", "it must hold 0 and 1, or indices of the scores' columns")
        scores, dtype = _widened(scores.masked_fill(padding[:, None], 0))
        losses = (_hinge if self.loss == "hinge" else _smooth)(scores, truth & ~padding[:, None], self.k)
        losses = torch.where(
            scores.isnan().any(dim=1) | (wrong if Y.ndim == 1 else wrong.any(dim=1)), torch.nan, losses
        )
        if self.reduction != "none":
            losses = losses.sum() / ((~padding).sum().clamp(min=1) if self.reduction == "mean" else 1)
        return losses.to(dtype)

    def extra_repr(self) -> str:
        return f"k={self.k}, reduction={self.reduction!r}" + ", loss='smooth'" * (self.loss == "smooth")
