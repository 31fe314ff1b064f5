"""The rest of the array API standard's linalg, which needs no factorization of its own."""

from numpy.typing import DTypeLike

from lamina import _products, _shapes
from lamina._arguments import Array, require_64_bits, shape_of
from lamina._core import operation
from lamina._elementwise import astype

_cross = operation("cross")
_matrix_power = operation("matrix_power")
_matrix_rank = operation("matrix_rank")
_trace = operation("trace")


def cross(x1: Array, x2: Array, /, *, axis: int = -1, out: Array | None = None) -> Array:
    """The cross products of the vectors along an axis, which has three entries."""
    return _cross((x1, x2), out, True, axis)


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """The diagonal of each matrix on which column - row = offset."""
    return _shapes.diagonal(x, offset, -2, -1)


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of a diagonal of each matrix. Without a `dtype`, integers are summed in 64 bits."""
    if dtype is None:
        return _trace((x,), None, True, offset)
    return astype(_trace((astype(x, dtype, copy=False),), None, True, offset), dtype, copy=False)


def outer(x1: Array, x2: Array, /, *, out: Array | None = None) -> Array:
    """The outer product of two vectors."""
    if not len(shape_of(x1)) == len(shape_of(x2)) == 1:
        raise ValueError(f"outer: takes two vectors, not {shape_of(x1)} and {shape_of(x2)}")
    return _products.outer(x1, x2, out)


def matrix_power(x: Array, n: int, *, check: bool = True, out: Array | None = None) -> Array:
    """Each matrix to a whole power. For a negative one, it is inverted first."""
    require_64_bits("matrix_power: n", n)
    return _matrix_power((x,), out, check, n)


def matrix_rank(
    x: Array, tol: Array | None = None, *, rtol: Array | None = None, check: bool = True
) -> Array:
    """How many singular values of each matrix are above `tol`, or `rtol` times the largest.

    Each is a number, or has one for each matrix. By default, rtol is max(m, n) times the
    precision of x's dtype.
    """
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give tol or rtol, not both")
    given = [tolerance for tolerance in (tol, rtol) if tolerance is not None]
    return _matrix_rank((x, *given), None, check, tol is None)
