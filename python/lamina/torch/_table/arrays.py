"""The rows of operators that make, view and join tensors."""

import itertools
from typing import Any

import numpy as np

from lamina import _creation, _shapes
from lamina._elementwise import conj, from_parts, is_complex, where
from lamina._partition import Role
from lamina.torch._table.rows import Refused, cast, key_along, row

# No part gives a view. PyTorch takes it of what the part gives, so that it has PyTorch's strides,
# and shares the memory that it would have shared.
VIEW = Role.SPREAD


@row("full", Role.SPREAD)
def _full(result: str, size: list[int], value: Any, **options: Any) -> Any:
    return _shapes.broadcast_to(cast(value, result), size)


@row("scalar_tensor", Role.SPREAD)
def _scalar(result: str, value: Any, **options: Any) -> Any:
    return cast(value, result)


@row("empty.memory_format", Role.SPREAD)
def _empty(result: str, size: list[int], **options: Any) -> Any:
    return _creation.zeros(size, result)


@row("prims.iota", Role.SPREAD)
def _iota(result: str, length: int, start: int, step: int, **options: Any) -> Any:
    return _creation.arange(start, start + length * step, step, result)


@row("alias", VIEW)
def _same(_: str, x: Any, memory_format: Any = None) -> Any:
    return x


row("clone")(_same)


@row("_conj", VIEW)
def _conjugate(dtype: str, x: Any) -> Any:
    return conj(cast(x, dtype))


@row("_neg_view", VIEW)
def _negate(dtype: str, x: Any) -> Any:
    return -cast(x, dtype)


@row("view_as_real", VIEW)
def _view_as_real(_: str, x: Any) -> Any:
    return _shapes.stack([x.real, x.imag], axis=-1)


@row("view_as_complex", VIEW)
def _view_as_complex(_: str, x: Any) -> Any:
    return from_parts(x[..., 0], x[..., 1])


@row("view.dtype", VIEW)
def _view_as_dtype(dtype: str, x: Any, _: Any) -> Any:
    """Inductor writes a sum of complex tensors with these."""
    if is_complex(x) and dtype == x.real.dtype_name:
        return _shapes.reshape(_view_as_real(dtype, x), (*x.shape[:-1], -1))
    if "complex" in dtype and x.dtype == np.finfo(dtype).dtype:
        return _view_as_complex(dtype, _shapes.reshape(x, (*x.shape[:-1], -1, 2)))
    raise Refused("it reads bits as another dtype")


@row("new_empty_strided")
def _new_empty(result: str, x: Any, size: list[int], stride: list[int], **options: Any) -> Any:
    return _creation.zeros(size, result)


@row("copy")
def _copy(dtype: str, x: Any, source: Any, non_blocking: bool = False) -> Any:
    return _shapes.broadcast_to(cast(source, dtype), x.shape)


@row("view reshape _unsafe_view", VIEW)
def _reshape(_: str, x: Any, size: list[int]) -> Any:
    return _shapes.reshape(x, size)


@row("permute", VIEW)
def _permute(_: str, x: Any, dims: list[int]) -> Any:
    return _shapes.transpose(x, dims)


@row("expand", VIEW)
def _expand(_: str, x: Any, size: list[int], implicit: bool = False) -> Any:
    own = (1,) * (len(size) - x.ndim) + x.shape
    return _shapes.broadcast_to(x, [m if n == -1 else n for m, n in zip(own, size, strict=True)])


@row("unsqueeze", VIEW)
def _unsqueeze(_: str, x: Any, dim: int) -> Any:
    return _shapes.expand_dims(x, dim)


@row("squeeze.dim squeeze.dims", VIEW)
def _squeeze(_: str, x: Any, dim: Any) -> Any:
    axes = dim if isinstance(dim, list) else [dim]
    return _shapes.squeeze(x, tuple(axis for axis in axes if x.ndim and x.shape[axis] == 1))


@row("select.int", VIEW)
def _select(_: str, x: Any, dim: int, index: int) -> Any:
    return x[key_along(x, dim, index)]


@row("slice.Tensor", VIEW)
def _slice(_: str, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return x[key_along(x, dim, slice(start, end, step))]


@row("diagonal", VIEW)
def _diagonal(_: str, x: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    return _shapes.diagonal(x, offset, dim1, dim2)


@row("unbind.int", VIEW)
def _unbind(_: str, x: Any, dim: int = 0) -> Any:
    return [x[key_along(x, dim, i)] for i in range(x.shape[dim])]


@row("split_with_sizes", VIEW)
def _split_by_sizes(_: str, x: Any, sizes: list[int], dim: int = 0) -> Any:
    ends = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [x[key_along(x, dim, slice(*each))] for each in ends]


@row("split.Tensor", VIEW)
def _split(_: str, x: Any, size: int, dim: int = 0) -> Any:
    return [x[key_along(x, dim, slice(i, i + size))] for i in range(0, x.shape[dim], size)]


@row("prims.rev")
def _reverse(_: str, x: Any, dims: list[int]) -> Any:
    return _shapes.flip(x, tuple(dims))


@row("repeat")
def _repeat(_: str, x: Any, repeats: list[int]) -> Any:
    return _shapes.tile(x, repeats)


@row("cat")
def _concatenate(dtype: str, tensors: list[Any], dim: int = 0) -> Any:
    return _shapes.concatenate([cast(x, dtype) for x in tensors], dim)


@row("constant_pad_nd")
def _pad(dtype: str, x: Any, pad: list[int], value: Any = 0) -> Any:
    """A negative width cuts."""
    shape, kept, place = list(x.shape), list[slice](), list[slice]()
    for axis, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        kept.insert(0, slice(max(-before, 0), shape[-axis] - max(-after, 0)))
        shape[-axis] += before + after
        place.insert(0, slice(max(before, 0), shape[-axis] - max(after, 0)))
    return _full(dtype, shape, value).at[(..., *place)].set(x[(..., *kept)])


@row("select_scatter")
def _select_scatter(dtype: str, x: Any, source: Any, dim: int, index: int) -> Any:
    return x.at[key_along(x, dim, index)].set(cast(source, dtype))


@row("slice_scatter")
def _slice_scatter(
    dtype: str, x: Any, source: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    return x.at[key_along(x, dim, slice(start, end, step))].set(cast(source, dtype))


@row("diagonal_scatter")
def _diagonal_scatter(
    dtype: str, x: Any, source: Any, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Any:
    matrices = _shapes.moveaxis(x, (dim1, dim2), (-2, -1))
    rows, columns = matrices.shape[-2:]
    by_column = _pad(dtype, cast(source, dtype), [max(offset, 0), 0])
    if (rest := columns - by_column.shape[-1]) or offset > 0:
        source = _pad(dtype, by_column, [0, rest])
    on_diagonal = _creation.eye(rows, columns, offset, dtype="bool")
    updated = where(on_diagonal, cast(source, dtype)[..., None, :], matrices)
    return _shapes.moveaxis(updated, (-2, -1), (dim1, dim2))
