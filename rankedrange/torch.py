"""Ranked-range losses for PyTorch. The rest of the package never imports this module.

Under ties the gradient goes to exactly the k - m entries that the selection took. That is the
difference of a subgradient of the top-k sum and one of the top-m sum, as DCA requires.
"""

from typing import Any

from ._base import checks as _checks

try:
    import torch
except ImportError as error:
    raise ImportError("rankedrange.torch needs PyTorch, which comes with the 'torch' extra.") from error

__all__ = ["AoRRLoss", "TKMLLoss"]


class AoRRLoss(torch.nn.Module):
    """The mean of the losses ranked m + 1 to k, from a vector of one loss for each row.

    Parameters
    ----------
    k, m : int or float
        Counts when integers. Floats are shares of each batch, so they suit a short last batch too;
        the range then always keeps at least one row.

    A NaN among the losses gives NaN: it is a fault, and is not set aside as an outlier.
    """

    def __init__(self, k: float = 1.0, m: float = 0) -> None:
        super().__init__()
        plenty = 10**9
        counts = _checks.count("k", k, plenty), _checks.count("m", m, plenty)
        if counts[0] == 0 or (_checks.is_count(k) == _checks.is_count(m) and m >= k) or counts[1] == plenty:
            raise ValueError(f"m={m} must be less than k={k}: the range needs 0 <= m < k.")
        self.k, self.m = k, m

    def forward(self, losses: torch.Tensor) -> torch.Tensor:
        if losses.ndim != 1 or len(losses) == 0:
            raise ValueError(
                f"losses has shape {tuple(losses.shape)}: it must be a vector with one loss for each row, "
                "as reduction='none' gives."
            )
        n = len(losses)
        k, m = _checks.count("k", self.k, n), _checks.count("m", self.m, n)
        if not _checks.is_count(self.k):
            k = min(max(k, m + 1), n)
        if not _checks.is_count(self.m):
            m = min(m, k - 1)
        if not m < k <= n:
            raise ValueError(
                f"k={self.k} and m={self.m} do not fit a batch of {n} rows: the range needs m < k <= n. "
                "Give them as shares (floats), which adapt to each batch."
            )
        top = losses.topk(k).values  # NaN ranks first
        return torch.where(top[0].isnan(), top[0], top[m:].mean())

    def extra_repr(self) -> str:
        return f"k={self.k}, m={self.m}"


class TKMLLoss(torch.nn.Module):
    """The top-k multi-label loss of `(scores, Y)`, as `rr.tkml_loss`.

    Parameters
    ----------
    k : int
    reduction : {"mean", "sum", "none"}

    `scores` is (n, L). `Y` is a 0/1 tensor of that shape, or (n,) class indices.
    """

    def __init__(self, k: int = 1, reduction: str = "mean") -> None:
        super().__init__()
        self.k = _checks.integer("k", k, 1)
        self.reduction = _checks.choice("reduction", reduction, ("mean", "sum", "none"))

    def forward(self, scores: torch.Tensor, Y: Any) -> torch.Tensor:
        Y = torch.as_tensor(Y, device=scores.device)
        if scores.ndim != 2 or Y.shape not in (scores.shape, scores.shape[:1]):
            shapes = f"scores has shape {tuple(scores.shape)} and Y {tuple(Y.shape)}"
            raise ValueError(f"{shapes}: they must be (n, L), and (n, L) or (n,).")
        labels = scores.shape[1]
        _checks.label_count(self.k, labels, labels - 1)
        truth = Y == 1 if Y.ndim == 2 else Y[:, None] == torch.arange(labels, device=scores.device)
        valid = truth | (Y == 0) if Y.ndim == 2 else truth.any(dim=1)
        if not Y.is_meta and not valid.all():
            raise ValueError(
                f"Y holds {Y[~valid][0].item()}: it must hold 0 and 1, or indices from 0 to {labels - 1}."
            )
        worst = scores.masked_fill(~truth, float("inf")).min(dim=1).values  # no true label: a loss of 0
        top = scores.topk(self.k + 1, dim=1).values
        losses = torch.where(top[:, 0].isnan(), top[:, 0], torch.relu(1 + (top[:, -1] - worst)))
        return losses if self.reduction == "none" else getattr(losses, self.reduction)()

    def extra_repr(self) -> str:
        return f"k={self.k}, reduction={self.reduction!r}"
