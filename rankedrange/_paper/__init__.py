"""The experiments of Hu, Ying, Wang and Lyu (NeurIPS 2020). docs/reproduction.md has the protocols."""

from collections.abc import Sequence
from pathlib import Path

from .. import datasets
from . import binary, figures, mnist, multilabel
from .runner import Runner, Settings

__all__ = ["Settings", "reproduce"]

_EXPERIMENTS = {
    "table1": (binary.table1, binary.DATA),
    "table2": (multilabel.table2, multilabel.DATA),
    "table3": (mnist.table3, ("mnist",)),
    "figure1": (figures.figure1, binary.DATA),
    "synthetic": (figures.synthetic, ()),
}


def reproduce(names: Sequence[str], out: Path, settings: Settings, jobs: int) -> None:
    if {"figure1", "synthetic"} & {*names}:
        from .. import plot  # noqa: F401  (a missing extra should show now, not after the tables)
    data = {
        name: datasets.load(name) for name in sorted({d for name in names for d in _EXPERIMENTS[name][1]})
    }
    runner = Runner(out, settings, jobs, data)
    for name in names:
        _EXPERIMENTS[name][0](runner)
