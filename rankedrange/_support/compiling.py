"""How loops are compiled.

Only scalar loops are used, which keeps compilation short, and indices in the inner loops are
unsigned, so that no wrap-around check stops LLVM from vectorising them. Sums may be reordered,
but NaN and infinity propagate. A kernel writes into arrays that it is given, and returns none of them.
"""

import inspect
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.extending import intrinsic

OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = {"forceinline": True, **OPTIONS}

Kernel = Callable[..., Any]


def inner(function: Kernel) -> Kernel:
    """For functions that only kernels call: no Python wrapper to compile, and inlined by LLVM."""
    return njit(no_cpython_wrapper=True, **INLINED)(function)


def shared(function: Kernel) -> Kernel:
    """`inner`, for functions that do too much to gain from inlining. Each copy of a loop takes time to compile."""
    return njit(no_cpython_wrapper=True, **OPTIONS)(function)


def _without_owners(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    if isinstance(kind, types.Array):
        owner = context.data_model_manager[kind].get_field_position("meminfo")
        return builder.insert_value(value, ir.Constant(value.type.elements[owner], None), owner)
    if isinstance(kind, types.BaseTuple):
        for place, member in enumerate(kind):
            borrowed = _without_owners(context, builder, member, builder.extract_value(value, place))
            value = builder.insert_value(value, borrowed, place)
    return value


def _borrow(_: object, kind: types.Type) -> tuple[object, Kernel]:
    return kind(kind), lambda context, builder, _, values: _without_owners(context, builder, kind, values[0])


# The same arrays, also within tuples, with no reference count, as `numba.carray` makes them. The caller keeps them
# alive. A kernel that hands its arrays to a function for each row needs this: counting can double that row's cost.
borrowed: Kernel = (lambda values: values) if config.DISABLE_JIT else intrinsic(_borrow)


def _modules_called(function: Kernel) -> dict[str, dict[str, Any]]:
    """The namespaces of the modules that hold a kernel and all that it calls, by file."""
    namespace = function.__globals__
    found = {namespace["__file__"]: namespace}
    for name in function.__code__.co_names:
        if hasattr(namespace.get(name), "py_func"):
            found |= _modules_called(inspect.unwrap(namespace[name].py_func))
    return found


def compiled(function: Kernel) -> Kernel:
    """Numba's cache watches only a kernel's own file, so its name there gets a checksum of its callees' files too."""
    if config.DISABLE_JIT:  # compiled code overflows in silence, and the shuffle relies on it
        return np.errstate(all="ignore")(function)
    modules = _modules_called(function) | {__file__: globals()}
    sources = (module["__loader__"].get_data(file) for file, module in modules.items())
    function.__qualname__ += f"_{zlib.crc32(b''.join(sources)):08x}"
    try:
        return njit(cache=True, nogil=True, **OPTIONS)(function)
    except RuntimeError:  # nowhere to write a cache
        return njit(nogil=True, **OPTIONS)(function)
