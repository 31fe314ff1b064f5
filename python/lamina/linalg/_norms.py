"""Norms. None overflows or underflows unless its result does, and each has a gradient of 0 at 0."""

from typing import Any

from lamina._arguments import Array, axes_of, shape_of
from lamina._core import operation
from lamina._shapes import reshape, transpose

_matrix_norm = operation("matrix_norm")
_vector_norm = operation("vector_norm")


def vector_norm(
    x: Array,
    /,
    *,
    axis: Any = None,
    keepdims: bool = False,
    ord: float = 2,
    out: Array | None = None,
) -> Array:
    """sum(abs(x) ** ord) ** (1 / ord) over axes; by default, over all.

    An `ord` of inf gives the largest magnitude, -inf the smallest, and 0 a count of nonzeros.
    """
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: ord must be a number, not {ord!r}")
    return _vector_norm((x,), out, True, axes_of(axis), keepdims, ord)


def _norm_of_matrices(
    x: Array, ord: float | str, axes: tuple[int, ...], keepdims: bool, check: bool
) -> Array:
    """`axes` are those of the rows and of the columns."""
    shape = shape_of(x)
    if len(shape) < 2:
        raise ValueError(f"matrix_norm: x is {shape}, but must have at least two axes")
    if ord in ("fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    own = [axis % len(shape) for axis in axes]
    if axes != (-2, -1):
        x = transpose(x, [*(axis for axis in range(len(shape)) if axis not in own), *axes])
    norms = _matrix_norm((x,), None, check, ord if isinstance(ord, str) else f"{ord:.17g}")
    kept = [1 if axis in own else extent for axis, extent in enumerate(shape)]
    return reshape(norms, kept) if keepdims else norms


def matrix_norm(
    x: Array, /, *, keepdims: bool = False, ord: float | str = "fro", check: bool = True
) -> Array:
    """The norm of each matrix; by default, Frobenius's.

    An `ord` of 1 gives the largest sum of a column's magnitudes, inf that of a row's, and 2 the
    largest singular value. Their negatives give the smallest. "nuc" sums the singular values.
    """
    return _norm_of_matrices(x, ord, (-2, -1), keepdims, check)


def norm(
    x: Array,
    ord: float | str | None = None,
    axis: Any = None,
    keepdims: bool = False,
    *,
    check: bool = True,
) -> Array:
    """`vector_norm` along one axis, or `matrix_norm` along two. By default, all of x's length."""
    axes = axes_of(axis)
    if axes is None and ord is None:
        return vector_norm(x, keepdims=keepdims)
    if axes is None:
        axes = tuple(range(-len(shape_of(x)), 0))
    if len(axes) == 2:
        return _norm_of_matrices(x, "fro" if ord is None else ord, axes, keepdims, check)
    if len(axes) != 1:
        raise ValueError(f"norm: takes one axis or two, not {len(axes)}; vector_norm takes any")
    order: Any = 2 if ord is None else ord
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=order)
