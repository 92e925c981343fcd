"""How loops are compiled.

Only scalar loops are used, which keeps compilation short, and indices in the inner loops are
unsigned, so that no wrap-around check stops LLVM from vectorising them. Sums may be reordered,
but NaN and infinity propagate.
"""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, njit

# No kernel allocates, so reference counting (_nrt) is off: its atomic updates double a row's cost.
OPTIONS = {
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


INLINED = {"forceinline": True, **OPTIONS}


def _modules_called(function: Callable[..., Any]) -> dict[str, dict[str, Any]]:
    """The namespaces of the modules that hold a kernel and all that it calls, by file."""
    namespace = function.__globals__
    found = {namespace["__file__"]: namespace}
    for name in function.__code__.co_names:
        if hasattr(namespace.get(name), "py_func"):
            found |= _modules_called(namespace[name].py_func)
    return found


def compiled(function: Callable[..., Any]) -> Any:
    """Numba's cache watches only a kernel's own file, so its name there gets a checksum of its callees' files too."""
    if config.DISABLE_JIT:  # compiled code overflows in silence, and the shuffle relies on it
        return np.errstate(all="ignore")(function)
    sources = (module["__loader__"].get_data(file) for file, module in _modules_called(function).items())
    function.__qualname__ += f"_{zlib.crc32(b''.join(sources)):08x}"
    try:
        return njit(cache=True, nogil=True, **OPTIONS)(function)
    except RuntimeError:  # nowhere to write a cache
        return njit(nogil=True, **OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Any:
    """For functions that only kernels call: no Python wrapper to compile, and inlined by LLVM."""
    return njit(no_cpython_wrapper=True, **INLINED)(function)
