"""Vector arithmetic for kernels. NumPy's own takes far longer to compile, and allocates."""

from numba import uint64

from .compiling import shared
from .types import Array


@shared
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(uint64(len(a))):
        total += a[j] * b[j]
    return total


@shared
def add(a: Array, factor: float, b: Array) -> None:
    for j in range(uint64(len(a))):
        a[j] += factor * b[j]


@shared
def assign(out: Array, factor: float, a: Array) -> None:
    for j in range(uint64(len(out))):
        out[j] = factor * a[j]
