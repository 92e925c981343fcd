"""Results on disk: a `.npz` of plain arrays, with no pickle. The format is in docs/storage.md."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from .._backends.base import Trace
from .._base.files import replacing
from .result import STATUSES, History, Result

_FORMAT, _VERSION = "rankedrange.Result", 1
_NUMBERS = ("coef", "intercept", "objective", "lam", "lam_hat", "losses", "set_aside")
_TEXTS = ("status", "message", "backend", "surrogate", "start")


def save(result: Result, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, Any] = {"format": _FORMAT, "version": _VERSION}
    arrays |= {name: getattr(result, name) for name in _NUMBERS + _TEXTS}
    if result.validation_score is not None:
        arrays["validation_score"] = result.validation_score
    for prefix, table in (("history", result.history), ("trace", result.trace)):
        if table is not None:
            arrays |= {f"{prefix}.{name}": getattr(table, name) for name in table._names()}
    with replacing(Path(path)) as file:
        np.savez_compressed(file, **arrays)


def _build(arrays: dict[str, Any]) -> Result:
    def table(prefix: str, kind: Any) -> Any:
        columns = [arrays[f"{prefix}.{name}"] for name in kind._names()]
        if any(column.ndim != 1 or column.shape != columns[0].shape for column in columns):
            raise ValueError(f"the columns of its {prefix} differ in length")
        return kind(*columns)

    numbers = {name: arrays[name] for name in _NUMBERS}
    texts: dict[str, Any] = {name: str(arrays[name]) for name in _TEXTS}
    if any(array.dtype.kind not in "fb" for array in numbers.values()) or texts["status"] not in STATUSES:
        raise ValueError("a field has the wrong type")
    coef, losses = numbers["coef"], numbers["losses"]
    if numbers["intercept"].shape != coef.shape[:-1] or numbers["set_aside"].shape != losses.shape:
        raise ValueError("its arrays do not fit together")
    figures: dict[str, Any] = {name: array if array.ndim else float(array) for name, array in numbers.items()}
    return Result(
        **figures,
        **texts,
        history=table("history", History),
        trace=table("trace", Trace) if "trace.epoch" in arrays else None,
        validation_score=float(arrays["validation_score"]) if "validation_score" in arrays else None,
    )


def load_result(path: str | os.PathLike[str]) -> Result:
    """Read a file written by `Result.save`. A damaged, foreign or newer file raises `ValueError`."""
    with open(path, "rb") as file:
        try:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not a complete .npz archive")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                if "format" not in archive or str(archive["format"]) != _FORMAT:
                    raise ValueError("it was not written by Result.save")
                version = int(archive["version"])
                if version <= _VERSION:
                    return _build(dict(archive))
        except Exception as error:  # zipfile, zlib and NumPy each have several ways to say "corrupt"
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{os.fspath(path)} is damaged or is not a saved result: {reason}.") from error
    raise ValueError(
        f"{os.fspath(path)} has format version {version}, which is newer than this rankedrange reads "
        f"({_VERSION}). Upgrade rankedrange to open it."
    )
