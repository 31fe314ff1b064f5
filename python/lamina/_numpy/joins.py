"""Functions that join arrays, or cut one into pieces."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from lamina import _assembling, _host, _shapes
from lamina._numpy.table import overrides, require
from lamina._trace import Tracer, traced


def _pieces(name: str, arrays: Any, dtype: Any) -> list[Tracer]:
    pieces = list(map(traced, arrays))
    for piece in pieces if dtype is not None else ():
        if not _host.can_cast(piece.dtype_name, _host.name_of(dtype), "same_kind"):
            raise TypeError(f"{name}: dtype {np.dtype(dtype)} cannot hold {piece.dtype_name}")
    return pieces if dtype is None else [piece.astype(dtype) for piece in pieces]


@overrides("concatenate")
def _concatenate(arrays: Any, /, axis: int | None = 0, *, dtype: Any = None) -> Any:
    return _shapes.concatenate(_pieces("concatenate", arrays, dtype), axis)


@overrides("stack")
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    return _shapes.stack(_pieces("stack", arrays, dtype), axis)


@overrides("hstack")
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    pieces = list(map(np.atleast_1d, _pieces("hstack", tup, dtype)))
    return _shapes.concatenate(pieces, 0 if pieces[0].ndim == 1 else 1)


@overrides("vstack")
def _vstack(tup: Any, *, dtype: Any = None) -> Any:
    return _shapes.concatenate(map(np.atleast_2d, _pieces("vstack", tup, dtype)), 0)


@overrides("dstack")
def _dstack(tup: Any) -> Any:
    return _shapes.concatenate([np.atleast_3d(traced(x)) for x in tup], 2)


@overrides("column_stack")
def _column_stack(tup: Any) -> Any:
    return _shapes.concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(traced, tup)], 1)


@overrides("block")
def _block(arrays: Any) -> Any:
    return _assembling.block(arrays)


@overrides("append")
def _append(arr: Tracer, values: Tracer, axis: int | None = None) -> Any:
    return _shapes.concatenate((arr, values), axis)


@overrides("delete")
def _delete(arr: Tracer, obj: Any, axis: int | None = None) -> Any:
    if isinstance(obj, Tracer):
        raise TypeError("numpy.delete: obj decides the result's shape, so it cannot be traced")
    extent = arr.size if axis is None else arr.shape[normalize_axis_index(axis, arr.ndim)]
    return np.take(arr, np.delete(np.arange(extent), obj), axis)


@overrides("array_split", gives_view=None)
def _array_split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> Any:
    axis = normalize_axis_index(axis, ary.ndim)
    cuts = indices_or_sections
    if np.ndim(cuts) == 0:
        runs = np.array_split(np.broadcast_to(0, ary.shape[axis]), operator.index(cuts))
        cuts = itertools.accumulate(map(len, runs[:-1]))
    bounds = itertools.pairwise([0, *cuts, None])
    return [ary[(slice(None),) * axis + (slice(*each),)] for each in bounds]


@overrides("split", gives_view=None)
def _split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError(
            f"split: {ary.shape[axis]} entries make no {indices_or_sections} equal parts"
        )
    return _array_split(ary, indices_or_sections, axis)


@overrides("hsplit", gives_view=None)
def _hsplit(ary: Tracer, indices_or_sections: Any) -> Any:
    return _split(ary, indices_or_sections, int(ary.ndim > 1))


@overrides("vsplit", gives_view=None)
def _vsplit(ary: Tracer, indices_or_sections: Any) -> Any:
    return _split(ary, indices_or_sections, 0)


@overrides("pad")
def _pad(array: Tracer, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    require("pad", "mode", mode, "constant", "edge", "reflect", "symmetric", "wrap")
    if isinstance(pad_width, dict):
        listed = {normalize_axis_index(axis, array.ndim): x for axis, x in pad_width.items()}
        pad_width = [np.broadcast_to(listed.get(axis, 0), 2) for axis in range(array.ndim)]
    values = np.broadcast_to(traced(constant_values).astype(array.dtype_name), (array.ndim, 2))
    for axis, widths in enumerate(np.broadcast_to(pad_width, (array.ndim, 2))):
        if not widths.any():
            continue
        if mode != "constant":
            array = np.take(array, np.pad(np.arange(array.shape[axis]), widths, mode), axis)
            continue
        before, after = (
            np.broadcast_to(value, (*array.shape[:axis], width, *array.shape[axis + 1 :]))
            for value, width in zip(values[axis], widths, strict=True)
        )
        array = _shapes.concatenate([x for x in (before, array, after) if x.shape[axis]], axis)
    return array
