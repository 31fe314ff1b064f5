"""Arranging and moving values. In a program most of these cost nothing; outside, they copy."""

from array import array as typed_list
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from lamina import _device, _trace
from lamina._arguments import Array, axes_of, is_sequence, require_64_bits, shape_of
from lamina._core import operation
from lamina._elementwise import with_weak_scalars
from lamina._kinds import in_memory, kind_of
from lamina._trace import Tracer
from lamina._trees import map_leaves

_broadcast_to = operation("broadcast_to")
_concatenate = operation("concatenate")
_diagonal = operation("diagonal")
_expand_dims = operation("expand_dims")
_flip = operation("flip")
_matrix_transpose = operation("matrix_transpose")
_moveaxis = operation("moveaxis")
_repeat = operation("repeat")
_reshape = operation("reshape")
_roll = operation("roll")
_squeeze = operation("squeeze")
_stack = operation("stack")
_swapaxes = operation("swapaxes")
_take = operation("take")
_tile = operation("tile")
_transpose = operation("transpose")
_tril = operation("tril")
_triu = operation("triu")


def reshape(x: Array, /, shape: Any, *, copy: bool | None = None) -> Array:
    """The entries in row-major order, in a shape of which one extent may be -1."""
    if copy is False:
        raise ValueError("reshape: the result is always a new array, so copy cannot be False")
    return _reshape((x,), None, True, axes_of(shape))


def transpose(x: Array, axes: Any = None) -> Array:
    """x with its axes in that order; by default, reversed."""
    return _transpose((x,), None, True, axes_of(axes))


def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    """a with two axes swapped."""
    return _swapaxes((a,), None, True, axis1, axis2)


def moveaxis(x: Array, source: Any, destination: Any) -> Array:
    """x with some axes moved, and the others in their order."""
    return _moveaxis((x,), None, True, axes_of(source), axes_of(destination))


def matrix_transpose(x: Array, /) -> Array:
    """x with its last two axes swapped."""
    return _matrix_transpose((x,), None, True)


def broadcast_to(x: Array, shape: Any) -> Array:
    """x, repeated to fill a shape."""
    return _broadcast_to((x,), None, True, axes_of(shape))


def expand_dims(x: Array, axis: Any) -> Array:
    """x with a new axis of extent 1, at each of these places in the result."""
    if not is_sequence(axis):
        return _expand_dims((x,), None, True, axis)
    shape = list(shape_of(x))
    for place in sorted(normalize_axis_tuple(axis, len(shape) + len(axis))):
        shape.insert(place, 1)
    return reshape(x, shape)


def squeeze(x: Array, axis: Any = None) -> Array:
    """x without these axes, whose extent is 1; by default, without all such axes."""
    return _squeeze((x,), None, True, axes_of(axis))


def flip(x: Array, axis: Any = None) -> Array:
    """x, reversed along these axes; by default, along all."""
    return _flip((x,), None, True, axes_of(axis))


def roll(x: Array, shift: Any, axis: Any = None) -> Array:
    """x shifted along axes, or as if flattened, with what leaves one end entering at the other."""
    shifts = axes_of(shift)
    require_64_bits("roll: shift", *shifts or ())
    return _roll((x,), None, True, shifts, axes_of(axis))


def tile(x: Array, repetitions: Any, /) -> Array:
    """Copies of x, so many along each of the last axes."""
    return _tile((x,), None, True, axes_of(repetitions))


def repeat(x: Array, repeats: Any, axis: int | None = None) -> Array:
    """x with each entry repeated along an axis, or along x flattened.

    `repeats` is one count, or one for each entry. It decides the shape, so it cannot be traced.
    """
    if _trace.has_tracer((repeats,)):
        raise TypeError("repeat: the counts decide the result's shape, so they cannot be traced")
    if axis is None:
        x, axis = reshape(x, -1), 0
    if type(repeats) is int:
        return _repeat((x,), None, True, axis, repeats)
    counts = _device.to_host(in_memory(repeats))
    if counts.size == 1 and counts.ndim <= 1:
        return _repeat((x,), None, True, axis, counts.item())
    shape = shape_of(x)
    picks = np.repeat(np.arange(shape[normalize_axis_index(axis, len(shape))]), counts)
    return _take((x, picks.tolist() or typed_list("q")), None, True, axis)


def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal, as a new last axis. As in NumPy, it is by default that of the first two axes."""
    return _diagonal((x,), None, True, offset, axis1, axis2)


def _as_matrices(x: Array) -> Array:
    return broadcast_to(x, shape * 2) if len(shape := shape_of(x)) == 1 else x


def tril(x: Array, k: int = 0) -> Array:
    """Each matrix, with zeros above its k-th diagonal."""
    return _tril((_as_matrices(x),), None, True, k)


def triu(x: Array, k: int = 0) -> Array:
    """Each matrix, with zeros below its k-th diagonal."""
    return _triu((_as_matrices(x),), None, True, k)


def concatenate(
    arrays: Iterable[Array], /, axis: int | None = 0, out: Array | None = None
) -> Array:
    """The arrays end to end along an axis, or flattened if that is None."""
    pieces = tuple(reshape(x, -1) if axis is None else x for x in arrays)
    return _concatenate(pieces, out, True, axis)


def stack(arrays: Iterable[Array], axis: int = 0, out: Array | None = None) -> Array:
    """The arrays side by side, along a new axis."""
    return _stack(with_weak_scalars(tuple(arrays)), out, True, axis)


def _stopped(leaf: Any) -> Any:
    if _trace.has_tracer((leaf,)):
        return _trace.apply("stop_gradient", (leaf,))[0]
    return kind.detached(leaf) if (kind := kind_of(leaf)) else leaf


def stop_gradient(x: Any) -> Any:
    """x, or a nest of values, through which no gradient flows."""
    return map_leaves(_stopped, x)


def to_device(array: Any, gpu: int = 0) -> Any:
    """Copies a host array to a GPU. Raises RuntimeError, saying what is missing, without one."""
    if _trace.current.trace or isinstance(array, Tracer):
        return _trace.apply("to_device", (array,), (gpu,))[0]
    return _device.to_device(in_memory(array), gpu)


def to_host(array: Any) -> Any:
    """Copies a DeviceArray to a NumPy array. What is on the host already is passed through."""
    if _trace.has_tracer((array,)):
        return _trace.apply("to_host", (array,))[0]
    return _device.to_host(in_memory(array))
