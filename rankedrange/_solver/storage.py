"""Results on disk: a `.npz` of plain arrays, with no pickle. The format is in docs/storage.md."""

import os
import zipfile
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .._support.files import replacing
from .._support.types import Array

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T")
_FORMAT, _VERSION = "rankedrange.Result", 2


def _arrays(record: "DataclassInstance", prefix: str = "") -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for field in fields(record):
        value = vars(record).get(field.name, field.default)
        if is_dataclass(value) and not isinstance(value, type):
            arrays |= _arrays(value, f"{field.name}.")
        elif value is not None:
            needs_pickle = isinstance(value, np.ndarray) and value.dtype.hasobject  # NumPy 2's strings do too
            arrays[prefix + field.name] = (
                np.array(list(map(str, value)), dtype=str) if needs_pickle else value
            )
    return arrays


def write(path: str | os.PathLike[str], result: "DataclassInstance") -> None:
    with replacing(Path(path)) as file:
        np.savez_compressed(file, format=_FORMAT, version=_VERSION, **_arrays(result))


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Array]], T]) -> T:
    """`build` of the file's arrays. Whatever goes wrong is reported as a fault of the file."""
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
                    return build(dict(archive))
        except Exception as error:  # zipfile, zlib and NumPy each have several ways to say "corrupt"
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{os.fspath(path)} is damaged or is not a saved result: {reason}.") from error
    raise ValueError(
        f"{os.fspath(path)} has format version {version}, which is newer than this rankedrange reads "
        f"({_VERSION}). Upgrade rankedrange to open it."
    )
