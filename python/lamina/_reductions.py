"""Reductions. `axis` is an integer, a tuple of them, or None for all."""

from typing import Any

from numpy.typing import DTypeLike

from lamina import _host
from lamina._arguments import Array, axes_of
from lamina._core import operation
from lamina._elementwise import astype, widened_for

_all = operation("all")
_any = operation("any")
_argmax = operation("argmax")
_argmin = operation("argmin")
_astype = operation("astype")
_count_nonzero = operation("count_nonzero")
_logsumexp = operation("logsumexp")
_max = operation("max")
_mean = operation("mean")
_min = operation("min")
_prod = operation("prod")
_softmax = operation("softmax")
_std = operation("std")
_sum = operation("sum")
_var = operation("var")


def in_dtype(run: Any, x: Array, dtype: DTypeLike | None, out: Array | None, *params: Any) -> Array:
    """Runs an operation in a dtype, if there is one. Narrow integers wrap as they would in it."""
    if dtype is None:
        return run((x,) if out is None else widened_for(out, (x,)), out, True, *params)
    result = run((astype(x, dtype),), None, True, *params)
    return _astype((result,), out, True, _host.name_of(dtype))


def sum(
    x: Array,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The sum over axes. By default, integers are summed in 64 bits."""
    if dtype is None and out is None:
        return _sum((x,), None, True, axes_of(axis), keepdims)
    return in_dtype(_sum, x, dtype, out, axes_of(axis), keepdims)


def prod(
    x: Array,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The product over axes. By default, integers are multiplied in 64 bits."""
    return in_dtype(_prod, x, dtype, out, axes_of(axis), keepdims)


def mean(
    x: Array,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    keepdims: bool = False,
) -> Array:
    """The mean over axes. That of integers is float64."""
    if dtype is None and out is None:
        return _mean((x,), None, True, axes_of(axis), keepdims)
    return in_dtype(_mean, x, dtype, out, axes_of(axis), keepdims)


def _correction_of(name: str, ddof: float, correction: float | None) -> float:
    if correction is not None and ddof != 0:
        raise ValueError(f"{name}: ddof and correction mean the same; give only one")
    return ddof if correction is None else correction


def var(
    x: Array,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Array:
    """The variance over axes. It divides by the count less `correction`, also called `ddof`."""
    correction = _correction_of("var", ddof, correction)
    return in_dtype(_var, x, dtype, out, axes_of(axis), keepdims, correction)


def std(
    x: Array,
    axis: Any = None,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Array:
    """The standard deviation over axes: the square root of `var`."""
    correction = _correction_of("std", ddof, correction)
    return in_dtype(_std, x, dtype, out, axes_of(axis), keepdims, correction)


def max(x: Array, axis: Any = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The largest entry over axes, or NaN if there is one. Ties share the gradient equally."""
    return _max((x,), out, True, axes_of(axis), keepdims)


def min(x: Array, axis: Any = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """The smallest entry over axes, or NaN if there is one. Ties share the gradient equally."""
    return _min((x,), out, True, axes_of(axis), keepdims)


def argmax(x: Array, axis: Any = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """Where the first largest entry is, or the first NaN. Several axes count in row-major order."""
    return _argmax((x,), out, True, axes_of(axis), keepdims)


def argmin(x: Array, axis: Any = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """Where the first smallest entry is, or the first NaN. Axes count as in `argmax`."""
    return _argmin((x,), out, True, axes_of(axis), keepdims)


def all(x: Array, axis: Any = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """Whether no entry is 0, over axes."""
    return _all((x,), out, True, axes_of(axis), keepdims)


def any(x: Array, axis: Any = None, out: Array | None = None, keepdims: bool = False) -> Array:
    """Whether some entry is not 0, over axes."""
    return _any((x,), out, True, axes_of(axis), keepdims)


def count_nonzero(
    x: Array, axis: Any = None, *, keepdims: bool = False, out: Array | None = None
) -> Array:
    """How many entries are not 0, over axes."""
    return _count_nonzero((x,), out, True, axes_of(axis), keepdims)


def logsumexp(
    x: Array, axis: Any = None, *, keepdims: bool = False, out: Array | None = None
) -> Array:
    """log(sum(exp(x))), without overflow."""
    return _logsumexp((x,), out, True, axes_of(axis), keepdims)


def softmax(x: Array, axis: Any = None, *, out: Array | None = None) -> Array:
    """exp(x) / sum(exp(x)), without overflow. As in SciPy, the sum is by default over all axes."""
    return _softmax((x,), out, True, axes_of(axis))
