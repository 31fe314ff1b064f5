"""Functions that reduce, accumulate or sort along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lamina import _cumulative, _reductions, _sorting
from lamina._numpy.numbers import inexact
from lamina._numpy.table import overrides
from lamina._trace import Tracer, traced


def _total(reduce: Callable[..., Any], combine: np.ufunc) -> Callable[..., Any]:
    """sum or prod."""

    def override(
        a: Tracer,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if where is not True:
            kept = np.broadcast_to(traced(where), a.shape)
            a = np.where(kept, a, np.asarray(combine.identity, a.dtype))
        result = reduce(a, axis, dtype=dtype, keepdims=keepdims)
        return result if initial is None else combine(result, traced(initial).astype(result.dtype))

    return override


def _extreme(reduce: Callable[..., Any], combine: np.ufunc) -> Callable[..., Any]:
    """max or min."""

    def override(
        a: Tracer,
        axis: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if initial is None and where is not True:
            raise ValueError(f"{reduce.__name__}: with where, it needs an initial value too")
        if initial is None:
            return reduce(a, axis, keepdims=keepdims)
        initial = traced(initial).astype(a.dtype_name)
        if not a.size:
            return np.broadcast_to(initial, np.sum(a, axis, keepdims=keepdims).shape)
        a = a if where is True else np.where(where, a, initial)
        return combine(reduce(a, axis, keepdims=keepdims), initial)

    return override


def _plain(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def override(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        return reduce(a, axis, keepdims=keepdims)

    return override


def _spread(reduce: Callable[..., Any]) -> Callable[..., Any]:
    """var or std."""

    def override(
        a: Tracer,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        correction: float | None = None,
    ) -> Any:
        return reduce(a, axis, dtype, ddof=ddof, keepdims=keepdims, correction=correction)

    return override


def _running(accumulate: Callable[..., Any]) -> Callable[..., Any]:
    def override(a: Tracer, axis: int | None = None, dtype: Any = None) -> Any:
        return accumulate(a, axis, dtype)

    return override


def _standard_running(accumulate: Callable[..., Any]) -> Callable[..., Any]:
    def override(
        x: Tracer, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Any:
        return accumulate(x, axis=axis, dtype=dtype, include_initial=include_initial)

    return override


overrides("sum")(_total(_reductions.sum, np.add))
overrides("prod")(_total(_reductions.prod, np.multiply))
overrides("max", "amax")(_extreme(_reductions.max, np.maximum))
overrides("min", "amin")(_extreme(_reductions.min, np.minimum))
overrides("all")(_plain(_reductions.all))
overrides("any")(_plain(_reductions.any))
overrides("argmax")(_plain(_reductions.argmax))
overrides("argmin")(_plain(_reductions.argmin))
overrides("count_nonzero")(_plain(_reductions.count_nonzero))
overrides("var")(_spread(_reductions.var))
overrides("std")(_spread(_reductions.std))
overrides("cumsum")(_running(_cumulative.cumsum))
overrides("cumprod")(_running(_cumulative.cumprod))
overrides("cumulative_sum")(_standard_running(_cumulative.cumulative_sum))
overrides("cumulative_prod")(_standard_running(_cumulative.cumulative_prod))


@overrides("mean")
def _mean(
    a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    if where is True:
        return _reductions.mean(a, axis, dtype, keepdims=keepdims)
    kept = np.broadcast_to(traced(where), a.shape)
    a = inexact(a)
    summed_in = np.promote_types(a.dtype, np.float32) if dtype is None else dtype
    total = np.sum(a, axis, summed_in, keepdims=keepdims, where=kept)
    mean = total / np.sum(kept, axis, keepdims=keepdims)
    return mean.astype(a.dtype_name if dtype is None else dtype, copy=False)


@overrides("ptp")
def _ptp(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@overrides("nansum")
def _nansum(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


@overrides("nanmean")
def _nanmean(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.mean(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


def _skipping_nan(reduce: Callable[..., Any], never: float) -> Callable[..., Any]:
    def override(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        if "float" not in a.dtype_name:
            return reduce(a, axis, keepdims=keepdims)
        extreme = reduce(np.where(np.isnan(a), never, a), axis, keepdims=keepdims)
        return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), math.nan, extreme)

    return override


overrides("nanmax")(_skipping_nan(np.max, -math.inf))
overrides("nanmin")(_skipping_nan(np.min, math.inf))


@overrides("average")
def _average(
    a: Tracer, axis: int | None = None, weights: Any = None, *, keepdims: bool = False
) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = inexact(a), traced(weights)
    if weights.shape != a.shape:
        if not isinstance(axis, int) or weights.shape != (a.shape[axis],):
            raise ValueError(f"average: a is {a.shape}, but the weights are {weights.shape}")
        weights = np.moveaxis(weights.reshape((-1,) + (1,) * (a.ndim - 1)), 0, axis)
    weights = weights.astype(np.result_type(a, weights), copy=False)
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@overrides("cov")
def _cov(
    m: Tracer, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Any:
    parts = [m] if y is None else [m, traced(y)]
    if any(x.ndim > 2 for x in parts):
        raise ValueError("cov: takes vectors or matrices")
    rows = np.vstack([x if rowvar else x.T for x in parts])
    rows = rows.astype(np.promote_types(rows.dtype, float))
    centred = rows - rows.mean(1, keepdims=True)
    freedom = max(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return np.squeeze(centred @ centred.conj().T / freedom)


@overrides("diff", gives_view=None)
def _diff(a: Tracer, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    return _cumulative.diff(a, n=n, axis=axis, prepend=prepend, append=append) if n else a


def _sorting_by(sort: Callable[..., Any]) -> Callable[..., Any]:
    """Every kind of sort is stable here, which is one of the orders that NumPy may give."""

    def override(
        a: Tracer, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> Any:
        return sort(a, axis, kind)

    return override


overrides("sort")(_sorting_by(_sorting.sort))
overrides("argsort")(_sorting_by(_sorting.argsort))


@overrides("median")
def _median(a: Tracer, axis: int | None = None, *, keepdims: bool = False) -> Any:
    lines = np.sort(a.ravel() if axis is None else np.moveaxis(a, axis, -1))
    count = lines.shape[-1]
    middle = np.mean(lines[..., (count - 1) // 2 : count // 2 + 1], -1)
    middle = np.where(np.any(np.isnan(lines), -1), math.nan, middle)
    return middle.reshape(np.sum(a, axis, keepdims=True).shape) if keepdims else middle
