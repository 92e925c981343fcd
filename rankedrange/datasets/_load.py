"""Finding a named data set, and checking that it is the one that the paper used."""

import os
import warnings
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._support import checks
from .._support.types import Array
from .._support.warnings import RankedRangeWarning
from . import _coding, _synthetic


class _Source(NamedTuple):
    openml: int | None
    shape: tuple[int, int]
    counts: tuple[int, ...]  # of each class, or of each label
    multi_label: bool = False


_SOURCES = {
    "australian": _Source(40981, (690, 14), (383, 307)),
    "australian_uci": _Source(None, (690, 14), (383, 307)),
    "phoneme": _Source(1489, (5404, 5), (3818, 1586)),
    "splice": _Source(46, (3175, 60), (1648, 1527)),
    "emotions": _Source(40589, (593, 72), (173, 166, 264, 148, 168, 189), True),
    "scene": _Source(40595, (2407, 294), (427, 364, 397, 433, 533, 431), True),
    "yeast": _Source(
        40597, (2417, 103), (762, 1038, 983, 862, 722, 597, 428, 480, 178, 253, 289, 1816, 1799, 34), True
    ),
    "mnist": _Source(554, (70_000, 784), (6903, 7877, 6990, 7141, 6824, 6313, 6876, 7293, 6825, 6958)),
}
_BUILT_IN = {
    "monk": _synthetic.monk,
    "titanic": _synthetic.titanic,
    "outlier_balanced": lambda: _synthetic.make_outlier(True, 0),
    "outlier_imbalanced": lambda: _synthetic.make_outlier(False, 0),
}
NAMES = (*_BUILT_IN, *_SOURCES)
"""The names that `load` takes."""
_BASES = {"A": 1, "G": 2, "C": 3, "T": 4}  # LIBSVM's coding of Splice; a linear model's error depends on it


def _help(name: str, online: bool = True) -> str:
    source = _SOURCES[name]
    keys = "X and Y" if source.multi_label else "X and y"
    if name == "mnist":
        keys = "X_train, y_train, X_test and y_test"
    advice = f"Set RANKEDRANGE_DATA to a folder that holds {name}.npz, with the arrays {keys}"
    if source.openml and online:
        advice += f", or leave it unset to download OpenML's data set {source.openml}"
    return f"{advice}."


def _from_folder(name: str, folder: Path) -> tuple[Array, Array]:
    path = folder / f"{name}.npz"
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist. {_help(name)}")
    try:
        with open(path, "rb") as stream, np.load(stream, allow_pickle=False) as file:
            if name == "mnist":
                X = np.vstack([file["X_train"], file["X_test"]])
                return X, np.concatenate([file["y_train"], file["y_test"]])
            return file["X"], file["Y" if _SOURCES[name].multi_label else "y"]
    except (KeyError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read ({error}). {_help(name)}") from error


def _from_openml(name: str) -> tuple[Array, Array]:
    import sklearn.datasets

    source = _SOURCES[name]
    if source.openml is None:
        raise FileNotFoundError(f"{name} has no known copy on OpenML. {_help(name)}")
    try:
        reply = sklearn.datasets.fetch_openml(data_id=source.openml, as_frame=False, parser="liac-arff")
    # A download that is cut short raises one of the last three.
    except (OSError, ValueError, HTTPException, EOFError, zlib.error) as error:
        raise OSError(f"{name} could not be fetched from OpenML ({error!r}). {_help(name)}") from error
    X, target = np.array(reply.data, dtype=float), np.asarray(reply.target).astype(str)
    for j, feature in enumerate(reply.feature_names):
        if levels := (reply.categories or {}).get(feature):  # a nominal column holds positions in this list
            values = [_BASES.get(level, np.nan) if name == "splice" else float(level) for level in levels]
            X[:, j] = np.array([*values, np.nan])[np.nan_to_num(X[:, j], nan=-1).astype(int)]
    if name == "splice":
        clear = ~np.isnan(X).any(axis=1)
        return X[clear], target[clear] != "N"
    if source.multi_label:
        return X, np.isin(np.char.upper(target), ("TRUE", "1"))
    return X, np.unique(target, return_inverse=True)[1]


def load(name: str) -> tuple[Array, Array]:
    """`(X, y)` of one of `NAMES`, unshuffled, and coded as its source has it.

    Monk, Titanic and the two outlier sets are built in. The rest are read from the folder named by
    the environment variable RANKEDRANGE_DATA if it is set, and are otherwise fetched from OpenML.
    A warning says how the features are coded if that is not as in our figures. OpenML's `australian`
    has ranks in place of six measurements, and its `phoneme` is z-scored.

    Returns
    -------
    X : ndarray of float64
        For MNIST uint8, with the 60,000 training rows before the 10,000 test rows.
    y : ndarray of int
        Class indices, or a 0/1 matrix for emotions, scene and yeast.

    Examples
    --------
    >>> import rankedrange as rr
    >>> rr.datasets.load("monk")[0].shape
    (432, 6)
    """
    if checks.choice("name", name, NAMES) in _BUILT_IN:
        return _BUILT_IN[name]()
    folder, source = os.environ.get("RANKEDRANGE_DATA"), _SOURCES[name]
    X, y = _from_folder(name, Path(folder).expanduser()) if folder else _from_openml(name)
    y = y.astype(int)
    counts = tuple((y.sum(axis=0) if y.ndim == 2 else np.unique(y, return_counts=True)[1]).tolist())
    if X.shape != source.shape or len(y) != len(X) or counts != source.counts or not np.isfinite(X).all():
        raise ValueError(
            f"The {name} data from {folder or 'OpenML'} have shape {X.shape} and class counts {counts}; expected "
            f"finite values, shape {source.shape} and counts {source.counts}. {_help(name)}"
        )
    if (coding := _coding.other_than_ours(name, X)) is not None:
        warnings.warn(
            f"The {name} data from {folder or 'OpenML'} are not coded as those behind our published figures: {coding}. "
            f"They are returned as they came, and results may differ. {_help(name, False)}",
            RankedRangeWarning,
            stacklevel=2,
        )
    return X.astype(np.uint8 if name == "mnist" else np.float64, copy=False), y
