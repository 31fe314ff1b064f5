"""Functions that make, convert or change an array. Those that take no array come here by `like=`.

A traced value has no layout, so `order` changes nothing.
"""

from typing import Any

import numpy as np

from lamina import _assembling, _inspection
from lamina._numpy.table import overrides, store
from lamina._numpy.ufuncs import real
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
    real("real", val)
    return val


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
    return np.broadcast_to(_assembling.asarray(fill_value, dtype), shape)


@overrides("full_like")
def _full_like(
    a: Tracer, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None
) -> Any:
    dtype = a.dtype_name if dtype is None else dtype
    return _full(a.shape if shape is None else shape, fill_value, dtype)


@overrides("linspace")
def _linspace(start: Tracer, stop: Tracer, num: int = 50, endpoint: bool = True) -> Any:
    start, stop = np.broadcast_arrays(start * 1.0, stop * 1.0)
    span = stop - start
    shares = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape(-1, *(1,) * span.ndim)
    points = start + shares * span
    return np.where(shares == 1, stop, points) if endpoint else points


@overrides("copyto")
def _copyto(dst: Any, src: Tracer, *, where: Any = True) -> None:
    value = np.broadcast_to(src, np.shape(dst))
    store("numpy.copyto", dst, value if where is True else np.where(where, value, dst))
