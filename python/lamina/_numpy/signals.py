"""Functions of sampled signals, and of polynomials."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from lamina import _cumulative
from lamina._numpy.numbers import inexact
from lamina._numpy.table import overrides, require
from lamina._numpy.ufuncs import real
from lamina._trace import Tracer, dropping_nans, traced


@overrides("polyval")
def _polyval(p: Tracer, x: Tracer) -> Any:
    value = np.zeros_like(x) if x.shape or not x.is_weak else 0
    for coefficient in p:
        value = value * x + coefficient
    return value


@overrides("vander")
def _vander(x: Tracer, N: int | None = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ValueError(f"vander: takes a vector, not {x.shape}")
    x = x.astype(np.promote_types(x.dtype, int))
    powers = [np.ones_like(x)]
    for _ in range(1, count := len(x) if N is None else N):
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], -1)[:, :count]


@overrides("interp")
def _interp(x: Tracer, xp: Tracer, fp: Tracer, left: Any = None, right: Any = None) -> Any:
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp: xp is {xp.shape} and fp {fp.shape}, but must be equal vectors")
    x, xp, fp = (real("interp", each).astype("float64") for each in (x, xp, fp))
    y = np.broadcast_to(fp[-1], x.shape)
    if len(xp) > 1:
        i = np.clip(np.searchsorted(xp, x, "right") - 1, 0, len(xp) - 2)
        with dropping_nans():
            slopes = np.diff(fp) / np.diff(xp)
            line = fp[i] + slopes[i] * (x - xp[i])
            # An infinite sample makes that NaN, where the line from the other end may not be.
            other = np.where(fp[i] == fp[i + 1], fp[i], fp[i + 1] + slopes[i] * (x - xp[i + 1]))
            line = np.where(np.isnan(line) & ~np.isnan(x), np.where(x == xp[i], fp[i], other), line)
        y = np.where(x >= xp[-1], y, line)
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return y if right is None else np.where(x > xp[-1], right, y)


@overrides("trapezoid")
def _trapezoid(y: Tracer, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    [place] = normalize_axis_tuple(axis, y.ndim)
    if x is not None and (x := traced(x)).ndim == 1:
        dx = np.diff(x).reshape((len(x[1:]),) + (1,) * (y.ndim - 1 - place))
    elif x is not None:
        dx = np.diff(x, axis=axis)
    later, earlier = (y[(slice(None),) * place + (part,)] for part in (np.s_[1:], np.s_[:-1]))
    return np.sum(dx * (later + earlier) / 2.0, axis)


@overrides("polyfit")
def _polyfit(x: Tracer, y: Tracer, deg: int, rcond: float | None = None, *, w: Any = None) -> Any:
    """The columns are scaled to one length, so that the cutoff does not depend on x's units."""
    x, y = inexact(x), inexact(y)
    design = np.vander(x, deg + 1)
    if w is not None:
        design, y = (design.T * w).T, (y.T * w).T
    lengths = np.linalg.norm(design, axis=0)
    rcond = len(x) * float(np.finfo(x.dtype).eps) if rcond is None else rcond
    return (np.linalg.lstsq(design / lengths, y, rcond)[0].T / lengths).T


@overrides("convolve")
def _convolve(a: Tracer, v: Tracer, mode: str = "full") -> Any:
    """Each entry of the shorter vector adds a shifted multiple of the longer."""
    require("convolve", "mode", mode, "full", "same", "valid")
    short, long = sorted(np.atleast_1d(v, a), key=len)
    if short.ndim != 1 or long.ndim != 1 or not (n := len(short)):
        raise ValueError(f"convolve: takes two vectors with entries, not {a.shape} and {v.shape}")
    terms = (np.pad(x * long, (i, n - 1 - i)) for i, x in enumerate(short))
    full = functools.reduce(np.add, terms)
    start = (n - 1) // 2
    return {"full": full, "same": full[start:][: len(long)], "valid": full[n - 1 : len(long)]}[mode]


@overrides("gradient")
def _gradient(f: Tracer, *varargs: Any, axis: Any = None) -> Any:
    """For evenly spaced samples."""
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    steps = varargs * len(axes) if len(varargs) == 1 else varargs or (1.0,) * len(axes)
    if len(steps) != len(axes) or any(map(np.ndim, steps)):
        raise TypeError("numpy.gradient takes one spacing for each axis of a traced value")

    def along(axis: int, step: Any) -> Any:
        y = np.moveaxis(inexact(f), axis, 0)
        if len(y) < 2:
            raise ValueError(f"gradient: axis {axis} of {f.shape} needs two samples")
        rises = np.concatenate([y[1:2] - y[:1], (y[2:] - y[:-2]) / 2, y[-1:] - y[-2:-1]])
        return np.moveaxis(rises / step, 0, axis).astype(y.dtype_name, copy=False)

    slopes = tuple(map(along, axes, steps))
    return slopes[0] if len(slopes) == 1 else slopes


@overrides("unwrap")
def _unwrap(p: Tracer, discont: Any = None, axis: int = -1, *, period: float = math.tau) -> Any:
    require("unwrap", "type(period)", type(period), float, *(() if p.is_integer else (int,)))
    p = np.moveaxis(p, axis, -1)
    jumps, half = inexact(np.diff(p)), period / 2
    wrapped = (jumps + half) % period - half
    wrapped = np.where((wrapped == -half) & (jumps > 0), half, wrapped)
    turns = np.where(abs(jumps) < (half if discont is None else discont), 0, wrapped - jumps)
    return np.moveaxis(
        p + _cumulative.cumulative_sum(turns, axis=-1, include_initial=True), -1, axis
    )
