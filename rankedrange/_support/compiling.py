"""How loops are compiled. A kernel shares a file with all that it calls, since Numba's cache watches only that one.

Only scalar loops are used, which keeps compilation short, and indices in the inner loops are
unsigned, so that no wrap-around check stops LLVM from vectorising them. Sums may be reordered,
but NaN and infinity propagate.
"""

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


def compiled(function: Callable[..., Any]) -> Any:
    if config.DISABLE_JIT:  # compiled code overflows in silence, and the shuffle relies on it
        return np.errstate(all="ignore")(function)
    try:
        return njit(cache=True, nogil=True, **OPTIONS)(function)
    except RuntimeError:  # nowhere to write a cache
        return njit(nogil=True, **OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Any:
    """For functions that only kernels call: no Python wrapper to compile, and inlined by LLVM."""
    return njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)(function)
