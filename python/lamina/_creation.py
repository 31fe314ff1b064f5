"""Making arrays. In a program these take no memory; outside, they are NumPy's, or a GPU's."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lamina import _host, _trace
from lamina._arguments import Array, axes_of, shape_of
from lamina._core import operation
from lamina._dispatch import moved
from lamina._elementwise import astype, floor, logical_or, subtract, where
from lamina._kinds import kind_of
from lamina._shapes import broadcast_to, moveaxis, reshape
from lamina._trace import Tracer

_zeros_like = operation("zeros_like")


def _name_of(dtype: DTypeLike | None) -> str:
    name = _host.name_of(float if dtype is None else dtype)
    _host.code_named(name)  # refuses what is no number
    return name


def _shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, axes_of(shape) or ()))


def _placed(array: Array, device: Any) -> Array:
    return array if device is None else moved(array, device)


def _as_values(value: Any, name: str | None) -> Array:
    """An array or a Tracer. Numbers get the dtype, unless NumPy lacks it: one may not fit."""
    if _trace.has_tracer((value,)) or kind_of(value):
        return value
    return np.asarray(value, "float32" if name == "bfloat16" else name)


def full(
    shape: Any, fill_value: Any, dtype: DTypeLike | None = None, *, device: Any = None
) -> Array:
    """An array with one value everywhere, and by default with its dtype. It may be traced."""
    name = None if dtype is None else _name_of(dtype)
    value = _as_values(fill_value, name)
    if trace := _trace.current.trace:
        value = trace.lift(value)
    elif isinstance(value, np.ndarray):
        return _placed(np.full(_shape(shape), astype(value, name or value.dtype)), device)
    return _placed(broadcast_to(astype(value, name or value.dtype), _shape(shape)), device)


def zeros(shape: Any, dtype: DTypeLike | None = None, *, device: Any = None) -> Array:
    """An array of zeros, by default in float64."""
    return full(shape, 0, _name_of(dtype), device=device)


def ones(shape: Any, dtype: DTypeLike | None = None, *, device: Any = None) -> Array:
    """An array of ones, by default in float64."""
    return full(shape, 1, _name_of(dtype), device=device)


def empty(shape: Any, dtype: DTypeLike | None = None, *, device: Any = None) -> Array:
    """An array to be filled in, which is the same as `zeros`."""
    return zeros(shape, dtype, device=device)


def _beside(x: Array, value: Any) -> Array:
    """A NumPy value, as one of x's kind and on its device."""
    if isinstance(x, Tracer) and (trace := _trace.current.trace):
        return trace.lift(value)
    kind = kind_of(x)
    return kind.adopt(value, kind.gpu_of(x)) if kind and isinstance(value, np.ndarray) else value


def zeros_like(
    x: Array, dtype: DTypeLike | None = None, *, shape: Any = None, device: Any = None
) -> Array:
    """Zeros, as an array of x's kind, and by default with its shape, dtype and device."""
    like = _zeros_like((x,), None, True)
    if shape is not None:
        like = broadcast_to(astype(_beside(like, np.zeros(())), like.dtype), _shape(shape))
    return _placed(like if dtype is None else astype(like, dtype), device)


def full_like(
    x: Array,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    *,
    shape: Any = None,
    device: Any = None,
) -> Array:
    """One value everywhere, as `zeros_like` makes zeros."""
    like = zeros_like(x, dtype, shape=shape, device=device)
    name = _name_of(like.dtype)
    value = astype(_beside(like, _as_values(fill_value, name)), name)
    if shape_of(value):
        value = broadcast_to(value, shape_of(like))
    # This way, a scan's body need not know the shape of x. Adding would lose the sign of -0.0.
    return logical_or(value, like) if name == "bool" else subtract(value, like)


def ones_like(
    x: Array, dtype: DTypeLike | None = None, *, shape: Any = None, device: Any = None
) -> Array:
    """Ones, as `zeros_like` makes zeros."""
    return full_like(x, 1, dtype, shape=shape, device=device)


def empty_like(
    x: Array, dtype: DTypeLike | None = None, *, shape: Any = None, device: Any = None
) -> Array:
    """An array to be filled in, which is the same as `zeros_like`."""
    return zeros_like(x, dtype, shape=shape, device=device)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = float,
    *,
    device: Any = None,
) -> Array:
    """Ones on the k-th diagonal, and zeros elsewhere."""
    if _trace.current.trace is None or (M is not None and M < 0):
        return _placed(np.eye(N, M, k, _host.dtype_named(_name_of(dtype))), device)
    return _placed(_trace.apply("eye", (), (N, M, k, _name_of(dtype)))[0], device)


def _positions(count: int, name: str) -> Tracer:
    return _trace.apply("arange", (), (count, name))[0]


def _working(name: str) -> str:
    """The dtype in which a range of that one is computed."""
    return "float32" if name in ("float16", "bfloat16") else name


def arange(
    start: Any,
    /,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    device: Any = None,
) -> Array:
    """Evenly spaced numbers from `start` up to `stop`, which is left out; or from 0 to `start`."""
    if stop is None:
        start, stop = 0, start
    if _trace.has_tracer((start, stop, step)):
        raise TypeError(
            "arange: the length must be known, so its arguments cannot be traced; "
            "write start + step * lamina.arange(length)"
        )
    if dtype is None:
        dtype = np.result_type(np.int64, *map(np.asarray, (start, stop, step)))
    name = _name_of(dtype)
    if _trace.current.trace is None or name == "bool" or "complex" in name:
        return _placed(np.arange(start, stop, step, dtype=_host.dtype_named(name)), device)

    # As in NumPy, the step is the difference of the first two numbers, once they have the dtype.
    count = max(math.ceil((stop - start) / step), 0)
    first_two = np.array([start, start + step][:count], _host.dtype_named(name))
    first_two = first_two.astype(_working(name))
    values = _positions(count, _working(name))
    if count > 1 and (gap := np.diff(first_two))[0] != 1:
        values = values * gap
    if count > 0 and first_two[0] != 0:
        values = values + first_two[:1]
    return _placed(astype(values, name), device)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Array:
    """`num` evenly spaced numbers from `start` to `stop`, which may be arrays, and may be traced.

    With `retstep`, it also gives their spacing. A program computes them in `dtype`, if that is a
    float.
    """
    name = None if dtype is None else _name_of(dtype)
    trace = _trace.current.trace
    if trace is None or operator.index(num) < 0 or complex in map(type, (start, stop)):
        values, step = np.linspace(start, stop, num, endpoint, True, name, axis)  # type: ignore
        return (_placed(values, device), step) if retstep else _placed(values, device)

    first, last = trace.lift(start), trace.lift(stop)
    natural = ((last - first) * 1.0).dtype_name
    working = _working(name if name and "float" in name else natural)
    first, last = astype(first, working), astype(last, working)
    intervals = num - 1 if endpoint else num
    step = (last - first) / intervals if intervals > 0 else last - first
    positions = reshape(_positions(num, working), (num, *[1] * step.ndim))
    values = positions * step + first
    if endpoint and num > 1:
        values = where(positions == num - 1, last, values)
    if name and "int" in name:
        values = floor(values)
    values = _placed(moveaxis(astype(values, name or natural), 0, axis), device)
    return (values, step if intervals > 0 else math.nan) if retstep else values
