"""Functions that rearrange the entries of one array."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from lamina import _assembling, _shapes
from lamina._arguments import axes_of
from lamina._numpy.table import overrides, require
from lamina._trace import Tracer, apply, traced


@overrides("shape")
def _shape(a: Tracer) -> tuple[int, ...]:
    return a.shape


@overrides("ndim")
def _ndim(a: Tracer) -> int:
    return a.ndim


@overrides("size")
def _size(a: Tracer, axis: Any = None) -> int:
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    return math.prod(a.shape[each] for each in axes)


@overrides("reshape", gives_view=True)
def _reshape(a: Tracer, /, shape: Any, order: str = "C") -> Any:
    require("reshape", "order", order, "C", "F")
    if order == "F":
        return _shapes.transpose(_shapes.reshape(a.T, (axes_of(shape) or ())[::-1]))
    return _shapes.reshape(a, shape)


@overrides("ravel", gives_view=True)
def _ravel(a: Tracer, order: str = "C") -> Any:
    require("ravel", "order", order, "C", "F")
    return _reshape(a, -1, order)


@overrides("transpose", gives_view=True)
def _transpose(a: Tracer, axes: Any = None) -> Any:
    return _shapes.transpose(a, axes)


@overrides("matrix_transpose", "linalg.matrix_transpose", gives_view=True)
def _matrix_transpose(x: Tracer, /) -> Any:
    return _shapes.matrix_transpose(x)


@overrides("swapaxes", gives_view=True)
def _swapaxes(a: Tracer, axis1: int, axis2: int) -> Any:
    return _shapes.swapaxes(a, axis1, axis2)


@overrides("moveaxis", gives_view=True)
def _moveaxis(a: Tracer, source: Any, destination: Any) -> Any:
    return _shapes.moveaxis(a, source, destination)


@overrides("squeeze", gives_view=True)
def _squeeze(a: Tracer, axis: Any = None) -> Any:
    return _shapes.squeeze(a, axis)


@overrides("expand_dims", gives_view=True)
def _expand_dims(a: Tracer, axis: Any) -> Any:
    return _shapes.expand_dims(a, axis)


def _at_least(arrays: tuple[Any, ...], keys: list[Any]) -> Any:
    """Each array is indexed by the key for its rank, if there is one."""
    xs = [x if isinstance(x, Tracer) else traced(x) for x in arrays]
    results = tuple(x[keys[x.ndim]] if x.ndim < len(keys) else x for x in xs)
    return results[0] if len(results) == 1 else results


@overrides("atleast_1d", gives_view=None)
def _atleast_1d(*arys: Any) -> Any:
    return _at_least(arys, [None])


@overrides("atleast_2d", gives_view=None)
def _atleast_2d(*arys: Any) -> Any:
    return _at_least(arys, [(None, None), None])


@overrides("atleast_3d", gives_view=None)
def _atleast_3d(*arys: Any) -> Any:
    return _at_least(arys, [(None, None, None), (None, ..., None), (..., None)])


@overrides("broadcast_to", gives_view=True)
def _broadcast_to(array: Tracer, shape: Any) -> Any:
    return _shapes.broadcast_to(array, shape)


@overrides("broadcast_arrays", gives_view=None)
def _broadcast_arrays(*args: Any) -> Any:
    shape = np.broadcast_shapes(*(traced(x).shape for x in args))
    return tuple(np.broadcast_to(x if isinstance(x, Tracer) else traced(x), shape) for x in args)


@overrides("flip", gives_view=True)
def _flip(m: Tracer, axis: Any = None) -> Any:
    return _shapes.flip(m, axis)


@overrides("flipud", gives_view=None)
def _flipud(m: Tracer) -> Any:
    return m[::-1]


@overrides("fliplr", gives_view=None)
def _fliplr(m: Tracer) -> Any:
    return m[:, ::-1]


@overrides("rot90", gives_view=True)
def _rot90(m: Tracer, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = _shapes.swapaxes(_shapes.flip(m, second), first, second)
    return m


@overrides("roll")
def _roll(a: Tracer, shift: Any, axis: Any = None) -> Any:
    return _shapes.roll(a, shift, axis)


@overrides("tile")
def _tile(A: Tracer, reps: Any) -> Any:
    return _shapes.tile(A, reps)


@overrides("repeat")
def _repeat(a: Tracer, repeats: Any, axis: int | None = None) -> Any:
    return _shapes.repeat(a, repeats, axis)


@overrides("unstack", gives_view=None)
def _unstack(x: Tracer, /, *, axis: int = 0) -> Any:
    [axis] = normalize_axis_tuple(axis, x.ndim)
    return tuple(x[(slice(None),) * axis + (index,)] for index in range(x.shape[axis]))


@overrides("diagonal", gives_view=True)
def _diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return _shapes.diagonal(a, offset, axis1, axis2)


@overrides("diagflat")
def _diagflat(v: Tracer, k: int = 0) -> Any:
    v = v.ravel()
    if v.dtype_name in ("float32", "float64"):
        return apply("makediag", (v,), (k,))[0]
    entries = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(np.eye(len(entries), k=k, dtype=bool), entries, np.zeros((), v.dtype))


@overrides("diag", gives_view=None)
def _diag(v: Tracer, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: takes a vector or a matrix, not {v.shape}")
    return np.diagflat(v, k) if v.ndim == 1 else np.diagonal(v, k)


@overrides("tril")
def _tril(m: Tracer, k: int = 0) -> Any:
    return _shapes.tril(m, k)


@overrides("triu")
def _triu(m: Tracer, k: int = 0) -> Any:
    return _shapes.triu(m, k)


@overrides("diag_indices_from")
def _diag_indices_from(arr: Tracer) -> Any:
    return np.diag_indices_from(np.broadcast_to(0, arr.shape))


@overrides("tril_indices_from")
def _tril_indices_from(arr: Tracer, k: int = 0) -> Any:
    return np.tril_indices_from(np.broadcast_to(0, arr.shape), k)


@overrides("triu_indices_from")
def _triu_indices_from(arr: Tracer, k: int = 0) -> Any:
    return np.triu_indices_from(np.broadcast_to(0, arr.shape), k)


@overrides("meshgrid")
def _meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    return _assembling.meshgrid(*xi, indexing=indexing)
