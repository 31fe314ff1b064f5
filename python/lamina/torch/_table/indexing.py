"""The rows of operators that read and update a tensor by indices."""

import math
from typing import Any

from lamina import _creation, _shapes
from lamina._elementwise import where
from lamina._taking import take, take_along_axis
from lamina.torch._table.rows import Refused, cast, row

LONGEST_SCATTER = 16  # a scatter is a `where` for each of its indices
LONGEST_ROW = 48


def _key_of(indices: list[Any]) -> tuple[Any, ...]:
    if any(index is not None and index.dtype_name in ("bool", "uint8") for index in indices):
        raise Refused("a mask picks an unknown number of entries")
    return tuple(slice(None) if index is None else index for index in indices)


def _precedes_batch(x: Any, indices: list[Any]) -> bool:
    """Whether one short list picks along a short axis, and a long one follows. Such an axis fuses
    only if it is moved into the core."""
    *others, index = indices
    return (
        all(other is None for other in others)
        and index is not None
        and index.ndim == 1
        and max(index.size, x.shape[len(others)]) <= LONGEST_SCATTER
        and math.prod(x.shape[len(indices) :]) > LONGEST_ROW
    )


@row("index.Tensor", may_fail=True)
def _index(_: str, x: Any, indices: list[Any]) -> Any:
    key, axis = _key_of(indices), len(indices) - 1
    if not _precedes_batch(x, indices):
        return x[key]
    return _shapes.moveaxis(_shapes.moveaxis(x, axis, -1)[..., key[-1]], -1, axis)


@row("index_put", may_fail=True)
def _index_put(
    dtype: str, x: Any, indices: list[Any], values: Any, accumulate: bool = False
) -> Any:
    def updated(x: Any, key: Any, values: Any) -> Any:
        return (x.at[key].add if accumulate else x.at[key].set)(cast(values, dtype))

    key, axis = _key_of(indices), len(indices) - 1
    pairs = zip(indices, x.shape, strict=False)
    if any(max(index.size, n) > LONGEST_SCATTER for index, n in pairs if index is not None):
        raise Refused("a scatter has a long axis, or many indices")
    if not _precedes_batch(x, indices):
        return updated(x, key, values)
    values = _shapes.broadcast_to(values, (*x.shape[:axis], key[-1].size, *x.shape[axis + 1 :]))
    x, values = (_shapes.moveaxis(each, axis, -1) for each in (x, values))
    return _shapes.moveaxis(updated(x, (..., key[-1]), values), -1, axis)


def _not_negative(index: Any, extent: int) -> Any:
    """To `gather` and `scatter`, a negative index is out of range."""
    return where(index < 0, extent, index)


@row("gather", may_fail=True)
def _gather(_: str, x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    corner = [slice(None if axis == dim % x.ndim else n) for axis, n in enumerate(index.shape)]
    return take_along_axis(x[tuple(corner)], _not_negative(index, x.shape[dim]), dim)


@row("scatter.src", may_fail=True)
def _scatter(_: str, x: Any, dim: int, index: Any, source: Any, adds: bool = False) -> Any:
    x, index, source = (_shapes.moveaxis(each, dim, -1) for each in (x, index, source))
    if max(x.shape[-1], index.shape[-1]) > LONGEST_SCATTER:
        raise Refused("a scatter has a long axis, or many indices")
    if not x.shape[:-1] == index.shape[:-1] == source.shape[:-1]:
        raise Refused("a scatter's indices cover only a corner of the tensor")
    places = _creation.arange(x.shape[-1])
    checked = take(places, _not_negative(index, x.shape[-1]))
    for i in range(index.shape[-1]):
        value = source[..., i, None]
        x = where(checked[..., i, None] == places, x + value if adds else value, x)
    return _shapes.moveaxis(x, -1, dim)


@row("scatter_add", may_fail=True)
def _scatter_add(dtype: str, x: Any, dim: int, index: Any, source: Any) -> Any:
    return _scatter(dtype, x, dim, index, source, adds=True)
