"""Making arrays of lists, blocks and other libraries' arrays, and several arrays of several."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from lamina import _device, _host, _trace
from lamina._arguments import Array, shape_of
from lamina._core import operation
from lamina._dispatch import alike
from lamina._elementwise import astype, with_weak_scalars
from lamina._kinds import NUMPY, imported, kind_of
from lamina._nests import common_dtype
from lamina._shapes import broadcast_to, concatenate, reshape, stack
from lamina._trace import Tracer
from lamina._trees import flatten

_select = operation("select")


def _holds_foreign(nest: Any) -> bool:
    """Whether it is a list with arrays of another kind than NumPy's."""
    return isinstance(nest, list | tuple) and any(
        kind_of(part) not in (None, NUMPY) or _holds_foreign(part) for part in nest
    )


def _stacked(nest: Any) -> Any:
    return stack(map(_stacked, nest)) if _holds_foreign(nest) else nest


def _array_of(obj: Any, dtype: DTypeLike | None, copy: bool | None) -> Array:
    """For a number, a nest of lists, or a buffer."""
    if _trace.has_tracer((obj,)):
        return _trace.traced(obj)
    if _holds_foreign(obj):
        return _stacked(obj)
    _host.refuse_masked(obj)
    wanted = None if dtype is None else _host.dtype_named(_host.name_of(dtype))
    return _host.as_array(np.asarray(obj, wanted, copy=copy))


def asarray(
    obj: Any, /, dtype: DTypeLike | None = None, *, device: Any = None, copy: bool | None = None
) -> Array:
    """An array, from a number, another array, or nested lists of those. In a program it is traced.

    An array keeps its kind, and is not copied unless `copy` is set or it has to be converted.
    """
    given = obj if isinstance(obj, Tracer) else imported(obj)
    if not (isinstance(given, Tracer) or kind_of(given)):
        given, copy = _array_of(given, dtype, copy), None
    if _trace.current.trace and not isinstance(given, Tracer):
        given = _trace.traced(given)

    array = astype(given, given.dtype if dtype is None else dtype, copy=bool(copy), device=device)
    if copy is False and array is not given:
        raise ValueError("asarray: copy is False, but the array has to be converted or moved")
    return np.asarray(array) if isinstance(array, np.generic) else array


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """Another library's array as a NumPy array or a DeviceArray, which shares its memory."""
    return asarray(_device.borrow(x) or np.from_dlpack(x), device=device, copy=copy)


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that arrays of these shapes broadcast to."""
    return np.broadcast_shapes(*shapes)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, each broadcast to the shape of them all."""
    shape = broadcast_shapes(*map(shape_of, arrays))
    return tuple(broadcast_to(x, shape) for x in alike("broadcast_arrays", arrays))


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    """The coordinates of each point of a grid, given those along each of its axes.

    The i-th array runs along axis i, but for "xy" the first two axes are swapped.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shapes = [[-1 if other == axis else 1 for other in range(len(axes))] for axis in axes]
    return broadcast_arrays(*map(reshape, alike("meshgrid", arrays), shapes))


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices of x along an axis, each without that axis."""
    [x], shape = alike("unstack", (x,)), shape_of(x)
    count = shape[normalize_axis_index(axis, len(shape))]
    return tuple(_select((x,), None, True, axis, index) for index in range(count))


def _depth_of(blocks: Any) -> int:
    if isinstance(blocks, tuple):
        raise TypeError("block: only lists can arrange the blocks, not tuples")
    if not isinstance(blocks, list):
        return 0
    if len(depths := set(map(_depth_of, blocks))) != 1:
        raise ValueError("block: no list may be empty, and all blocks must be at one depth")
    return 1 + depths.pop()


def block(arrays: Any) -> Array:
    """One array from nested lists of blocks.

    The innermost lists are joined along the last axis, the next along the one before, and so on.
    """
    depth, (leaves, tree) = _depth_of(arrays), flatten(arrays)
    leaves = alike("block", with_weak_scalars(tuple(leaves)))
    rank = max(depth, *(x.ndim for x in leaves))
    if _trace.has_tracer(leaves):  # a list of numbers alone would not know the others' dtype
        dtype = common_dtype(leaves)
        leaves = [x.astype(dtype, copy=False) for x in leaves]

    def joined(part: Any, depth: int) -> Array:
        if depth:
            return concatenate([joined(x, depth - 1) for x in part], -depth)
        return reshape(part, (1,) * (rank - part.ndim) + tuple(part.shape))

    return joined(tree.build(leaves), depth)
