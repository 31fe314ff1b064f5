"""Functions that work entry by entry but are no ufuncs, and those that pick entries."""

import math
from typing import Any

import numpy as np

from lamina import _elementwise, _taking
from lamina._numpy.table import overrides, unsupported
from lamina._numpy.ufuncs import real
from lamina._trace import Tracer, traced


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


@overrides("isposinf")
def _isposinf(x: Tracer) -> Any:
    return x == math.inf


@overrides("isneginf")
def _isneginf(x: Tracer) -> Any:
    return x == -math.inf


@overrides("nan_to_num")
def _nan_to_num(x: Tracer, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if "float" not in real("nan_to_num", x).dtype_name:
        return x
    largest = float(np.finfo(x.dtype).max)
    y = np.where(np.isposinf(x), largest if posinf is None else posinf, x)
    y = np.where(np.isneginf(x), -largest if neginf is None else neginf, y)
    return np.where(np.isnan(x), nan, y).astype(x.dtype_name, copy=False)


@overrides("sinc")
def _sinc(x: Tracer) -> Any:
    """Near 0 it is the series, whose derivatives do not cancel."""
    angle = math.pi * x
    is_small = abs(angle) < float(np.finfo(angle.dtype).eps) ** (1 / 6)
    series = 1 - angle**2 / 6 * (1 - angle**2 / 20)
    return np.where(is_small, series, np.sin(angle) / angle)
