"""NumPy's products. Each takes NumPy arrays, PyTorch tensors, CuPy arrays or DeviceArrays, with
lists and scalars among them, and gives a result of the same kind, or fills and returns `out`."""

from collections.abc import Sequence
from typing import Any

from lamina._arguments import Array, is_sequence
from lamina._core import operation

# The first parameter of each is alpha.
_dot = operation("dot")
_matmul = operation("matmul")
_matvec = operation("matvec")
_vecdot = operation("vecdot")
_outer = operation("outer")
_tensordot = operation("tensordot")

_kron = operation("kron")


def dot(a: Array, b: Array, out: Array | None = None) -> Array:
    """Sums a's last axis against b's last but one, or its only one. A 0-d operand scales."""
    return _dot((a, b), out, True)


def matmul(a: Array, b: Array, /, out: Array | None = None) -> Array:
    """Batched matrix product. A 1-d `a` is a row, and a 1-d `b` a column."""
    return _matmul((a, b), out, True)


def matvec(a: Array, x: Array, /, out: Array | None = None) -> Array:
    """Batched matrix-vector product: (..., m, k) and (..., k) give (..., m)."""
    return _matvec((a, x), out, True)


def vecdot(x: Array, y: Array, /, out: Array | None = None, *, axis: int = -1) -> Array:
    """Batched inner product along `axis`. As in NumPy, a complex `x` is conjugated."""
    return _vecdot((x, y), out, True, None, axis)


def outer(
    a: Array,
    b: Array,
    out: Array | None = None,
    *,
    O: Array | None = None,  # noqa: E741
    alpha: float = 1.0,
    beta: float = 1.0,
) -> Array:
    """alpha * a[i] * b[j] + beta * O[i, j], with `a` and `b` flattened."""
    return _outer((a, b) if O is None else (a, b, O), out, True, alpha, beta)


def tensordot(
    a: Array, b: Array, axes: int | Sequence[int | Sequence[int]] = 2, *, out: Array | None = None
) -> Array:
    """Sums a's last `axes` axes against b's first, or a pair of lists of axes by position."""
    if not is_sequence(axes):
        return _tensordot((a, b), out, True, None, axes)
    pair: Any = axes
    if len(pair) != 2:
        raise ValueError(f"tensordot: axes must be an integer or a pair, not {len(pair)} items")
    of_a, of_b = (side if is_sequence(side) else (side,) for side in pair)
    return _tensordot((a, b), out, True, None, None, of_a, of_b)


def kron(a: Array, b: Array, *, out: Array | None = None) -> Array:
    """The Kronecker product over all axes: a block for each entry of a, which is b times that."""
    return _kron((a, b), out, True)
