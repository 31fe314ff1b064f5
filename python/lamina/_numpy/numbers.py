"""Functions that work entry by entry but are no ufuncs, and those that pick entries."""

import math
from typing import Any

import numpy as np

from lamina import _elementwise, _sorting, _taking
from lamina._numpy.table import overrides, unsupported
from lamina._numpy.ufuncs import real
from lamina._trace import Tracer, dropping_nans, traced


def inexact(x: Tracer) -> Tracer:
    """Integers and bool as float64."""
    return x.astype("float64") if x.is_integer or x.dtype_name == "bool" else x


@overrides("where")
def _where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        raise unsupported("numpy.where with one argument, which is numpy.nonzero")
    return _elementwise.where(traced(condition), x, y)


@overrides("select")
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(traced(condition), choice, default)
    return default


@overrides("take")
def _take(a: Tracer, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    return _taking.take(a, indices, axis, mode=mode)


@overrides("take_along_axis")
def _take_along_axis(arr: Tracer, indices: Tracer, axis: int | None = -1) -> Any:
    return _taking.take_along_axis(arr, indices, axis)


@overrides("clip")
def _clip(
    a: Tracer, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    return _elementwise.clip(a, min if a_min is None else a_min, max if a_max is None else a_max)


@overrides("round", "around")
def _round(a: Tracer, decimals: int = 0) -> Any:
    return _elementwise.round(a, decimals)


@overrides("fix")
def _fix(x: Tracer) -> Any:
    return np.trunc(x)


@overrides("isposinf")
def _isposinf(x: Tracer) -> Any:
    return real("isposinf", x) == math.inf


@overrides("isneginf")
def _isneginf(x: Tracer) -> Any:
    return real("isneginf", x) == -math.inf


@overrides("isclose")
def _isclose(
    a: Tracer, b: Tracer, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> Any:
    b = b if b.is_weak else inexact(b)
    with dropping_nans():
        is_near = abs(a - b * 1.0) <= atol + rtol * abs(b)
    close = (is_near & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@overrides("allclose")
def _allclose(
    a: Tracer, b: Tracer, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False
) -> Any:
    return np.all(_isclose(a, b, rtol, atol, equal_nan))


@overrides("array_equal")
def _array_equal(a1: Tracer, a2: Tracer, equal_nan: bool = False) -> Any:
    if a1.shape != a2.shape:
        return False
    return np.all((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2)


@overrides("nan_to_num")
def _nan_to_num(x: Tracer, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if "float" not in real("nan_to_num", x).dtype_name:
        return x
    largest = float(np.finfo(x.dtype).max)
    with dropping_nans():
        y = np.where(np.isposinf(x), largest if posinf is None else posinf, x)
        y = np.where(np.isneginf(x), -largest if neginf is None else neginf, y)
    return np.where(np.isnan(x), nan, y).astype(x.dtype_name, copy=False)


@overrides("sinc")
def _sinc(x: Tracer) -> Any:
    """Near 0 it is the series, whose derivatives do not cancel."""
    angle = math.pi * x
    is_small = abs(angle) < float(np.finfo(angle.dtype).eps) ** (1 / 6)
    with dropping_nans():
        series, ratio = 1 - angle**2 / 6 * (1 - angle**2 / 20), np.sin(angle) / angle
    return np.where(is_small, series, ratio)


@overrides("searchsorted")
def _searchsorted(a: Tracer, v: Tracer, side: str = "left", sorter: Any = None) -> Any:
    return _sorting.searchsorted(a, v, side=side, sorter=sorter)


@overrides("isin")
def _isin(
    element: Tracer, test_elements: Tracer, assume_unique: bool = False, invert: bool = False
) -> Any:
    return _sorting.isin(element, test_elements, invert=invert)
