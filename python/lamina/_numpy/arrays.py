"""Functions that make, convert or change an array. Those that take no array come here by `like=`.

A traced value has no layout, so `order` changes nothing.
"""

from typing import Any

import numpy as np

from lamina import _assembling, _creation, _inspection
from lamina._numpy.table import overrides, require, store
from lamina._trace import Tracer


@overrides("array", gives_view=None)
def _array(
    object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", ndmin: int = 0
) -> Any:
    x = _assembling.asarray(object, dtype, copy=copy)
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@overrides("asarray", "asanyarray", gives_view=None)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    return _assembling.asarray(a, dtype, copy=copy)


@overrides("copy")
def _copy(a: Tracer, order: Any = "K") -> Any:
    return a


@overrides("astype", gives_view=None)
def _astype(x: Tracer, dtype: Any, /, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


@overrides("real", gives_view=None)
def _real(val: Tracer) -> Any:
    return val._operate("real", (val,))._view_of(val) if _iscomplexobj(val) else val


@overrides("imag", gives_view=None)
def _imag(val: Tracer) -> Any:
    return val._operate("imag", (val,))._view_of(val) if _iscomplexobj(val) else np.zeros_like(val)


@overrides("angle")
def _angle(z: Tracer, deg: bool = False) -> Any:
    angle = z._operate("angle", (z.astype(float) if z.dtype_name == "bool" else z,))
    return np.rad2deg(angle) if deg else angle


@overrides("iscomplexobj")
def _iscomplexobj(x: Tracer) -> bool:
    return "complex" in x.dtype_name


@overrides("isrealobj")
def _isrealobj(x: Tracer) -> bool:
    return not _iscomplexobj(x)


@overrides("result_type")
def _result_type(*arrays_and_dtypes: Any) -> Any:
    return _inspection.result_type(*arrays_and_dtypes)


@overrides("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _creation.full(shape, fill_value, dtype)


@overrides("zeros", "empty")
def _zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _creation.zeros(shape, dtype=dtype)


@overrides("ones")
def _ones(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _creation.ones(shape, dtype=dtype)


@overrides("full_like")
def _full_like(
    a: Tracer, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    return _creation.full_like(a, fill_value, dtype, shape=shape)


@overrides("zeros_like")
def _zeros_like(a: Tracer, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return _creation.zeros_like(a, dtype, shape=shape)


@overrides("empty_like")
def _empty_like(
    prototype: Tracer, /, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    return _zeros_like(prototype, dtype, shape=shape)


@overrides("ones_like")
def _ones_like(a: Tracer, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return _creation.ones_like(a, dtype, shape=shape)


@overrides("eye")
def _eye(N: int, M: int | None = None, k: int = 0, dtype: Any = float, order: Any = "C") -> Any:
    return _creation.eye(N, M, k, dtype)


@overrides("identity")
def _identity(n: int, dtype: Any = None) -> Any:
    return _creation.eye(n, dtype=float if dtype is None else dtype)


@overrides("arange")
def _arange(start_or_stop: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None) -> Any:
    return _creation.arange(start_or_stop, stop, step, dtype=dtype)


@overrides("linspace")
def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    return _creation.linspace(start, stop, num, endpoint, retstep, dtype, axis)


@overrides("copyto")
def _copyto(dst: Any, src: Tracer, *, where: Any = True) -> None:
    value = np.broadcast_to(src, np.shape(dst))
    store("numpy.copyto", dst, value if where is True else np.where(where, value, dst))


@overrides("fill_diagonal")
def _fill_diagonal(a: Tracer, val: Tracer) -> None:
    require("fill_diagonal", "a.ndim", a.ndim, 2)
    rows, columns = a.shape
    if val.size > 1:  # the values are used in turn, again and again
        val = np.take(val, np.arange(columns) % val.size)
    a[...] = np.where(_creation.eye(rows, columns, dtype=bool), val.ravel().astype(a.dtype), a)
