"""Running sums and products along an axis, and differences."""

from typing import Any

from numpy.typing import DTypeLike

from lamina._arguments import Array, shape_of
from lamina._core import operation
from lamina._elementwise import add
from lamina._reductions import in_dtype, sum
from lamina._shapes import concatenate, reshape
from lamina._trace import sized

_cumulative_prod = operation("cumulative_prod")
_cumulative_sum = operation("cumulative_sum")
_diff = operation("diff")
_slice = operation("slice")


def along(x: Array, axis: int | None) -> tuple[Array, int]:
    """x and an axis of it, where None stands for x flattened."""
    if axis is not None:
        return x, axis
    return (x if len(shape_of(x)) == 1 else reshape(x, -1)), 0


def _accumulated(
    run: Any, x: Array, axis: int | None, dtype: DTypeLike | None, out: Any, initial: bool = False
) -> Array:
    x, axis = along(x if shape_of(x) else reshape(x, 1), axis)
    return in_dtype(run, x, dtype, out, axis, initial)


def _require_axis(name: str, x: Array, axis: int | None) -> None:
    if axis is None and len(shape_of(x)) > 1:
        raise ValueError(f"{name}: x is {shape_of(x)}, so it needs an axis")


def cumulative_sum(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """The running sums along an axis. With `include_initial`, they begin with a 0."""
    _require_axis("cumulative_sum", x, axis)
    return _accumulated(_cumulative_sum, x, axis, dtype, out, include_initial)


def cumulative_prod(
    x: Array,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    include_initial: bool = False,
) -> Array:
    """The running products along an axis. With `include_initial`, they begin with a 1."""
    _require_axis("cumulative_prod", x, axis)
    return _accumulated(_cumulative_prod, x, axis, dtype, out, include_initial)


def cumsum(
    x: Array, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """The running sums along an axis; by default, along x flattened."""
    return _accumulated(_cumulative_sum, x, axis, dtype, out)


def cumprod(
    x: Array, axis: int | None = None, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """The running products along an axis; by default, along x flattened."""
    return _accumulated(_cumulative_prod, x, axis, dtype, out)


def _as_edge(value: Any, x: Array, axis: int) -> Array:
    """A number becomes one slice of x. A sum of no entries has that shape, and x's device."""
    if shape_of(value):
        return value
    nothing = _slice((x,), None, True, axis, 0, 0, 1)
    return add(sum(nothing, axis, nothing.dtype, keepdims=True), sized(value))


def diff(
    x: Array,
    n: int = 1,
    axis: int = -1,
    prepend: Any = None,
    append: Any = None,
    *,
    out: Array | None = None,
) -> Array:
    """Each entry less the one before it, n times over. For bool, whether the two differ.

    `prepend` and `append` are arrays or numbers that are first joined to x along the axis.
    """
    if n == 0:  # NumPy then joins nothing
        prepend = append = None
    before = [] if prepend is None else [_as_edge(prepend, x, axis)]
    after = [] if append is None else [_as_edge(append, x, axis)]
    if before or after:
        x = concatenate([*before, x, *after], axis)
    return _diff((x,), out, True, axis, n)
