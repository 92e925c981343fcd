"""How loops are compiled.

Only scalar loops are used, which keeps compilation short, and indices in the inner loops are
unsigned, so that no wrap-around check stops LLVM from vectorising them. Sums may be reordered,
but NaN and infinity propagate. A kernel writes into arrays that it is given, and returns none of them.
"""

import inspect
import zlib
from collections.abc import Callable
from functools import update_wrapper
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


def _without_owners(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    if isinstance(kind, types.Array):
        owner = context.data_model_manager[kind].get_field_position("meminfo")
        return builder.insert_value(value, ir.Constant(value.type.elements[owner], None), owner)
    if isinstance(kind, types.BaseTuple):
        for place, member in enumerate(kind):
            borrowed = _without_owners(context, builder, member, builder.extract_value(value, place))
            value = builder.insert_value(value, borrowed, place)
    return value


@intrinsic
def _borrowed(_: object, kind: types.Type) -> tuple[object, Kernel]:
    """The same arrays, also within tuples, with no reference count: like those that `numba.carray` makes."""
    return kind(kind), lambda context, builder, _, values: _without_owners(context, builder, kind, values[0])


def _on_borrowed_arrays(function: Kernel) -> Kernel:
    """The caller keeps the arrays alive. Counting references in the loop, atomically, can double a row's cost.

    The arguments are written out, since Numba is slow to find the types of `*arguments`.
    """
    names = ", ".join(inspect.signature(function).parameters)
    source = f"def kernel({names}): return body(*borrowed(({names},)))"
    namespace: dict[str, Any] = {"body": inner(function), "borrowed": _borrowed}
    exec(compile(source, inspect.getfile(function), "exec"), namespace)  # the file says where to cache it
    namespace["kernel"].__defaults__ = function.__defaults__
    return update_wrapper(namespace["kernel"], function)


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
    kernel = _on_borrowed_arrays(function)
    kernel.__qualname__ += f"_{zlib.crc32(b''.join(sources)):08x}"
    try:
        return njit(cache=True, nogil=True, **OPTIONS)(kernel)
    except RuntimeError:  # nowhere to write a cache
        return njit(nogil=True, **OPTIONS)(kernel)
