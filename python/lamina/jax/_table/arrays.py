"""The rows of the primitives that make, arrange and reduce arrays."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from lamina import _assembling, _reductions, _shapes
from lamina._creation import arange, zeros
from lamina._cumulative import cumprod, cumsum
from lamina._partition import Role
from lamina._shapes import broadcast_to, expand_dims, flip
from lamina._sorting import argsort
from lamina._taking import take_along_axis
from lamina._trace import Tracer
from lamina.jax._table.rows import LONGEST_CORE_AXIS, Refusal, row

Axes = Sequence[int]


@row("iota", role=Role.SPREAD)
def iota(*, dtype: Any, shape: Axes, dimension: int) -> Any:
    positions = arange(shape[dimension]).astype(dtype)
    return broadcast(positions, shape=shape, broadcast_dimensions=[dimension])


@row("empty", "empty2", role=Role.SPREAD)
def empty(*, dtype: Any, shape: Axes = (), memory_space: Any = None) -> Any:
    return zeros(shape, dtype)


@row("broadcast_in_dim", role=Role.SPREAD)
def broadcast(x: Tracer, *, shape: Axes, broadcast_dimensions: Axes) -> Any:
    x = _shapes.transpose(x, np.argsort(broadcast_dimensions))
    new_axes = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return broadcast_to(expand_dims(x, new_axes), shape)


@row("transpose", role=Role.VIEW)
def transpose(x: Tracer, *, permutation: Axes) -> Any:
    return _shapes.transpose(x, permutation)


@row("reshape", role=Role.VIEW)
def reshape(x: Tracer, *, new_sizes: Axes, dimensions: Axes | None = None) -> Any:
    return _shapes.reshape(x if dimensions is None else _shapes.transpose(x, dimensions), new_sizes)


@row("squeeze", role=Role.VIEW)
def squeeze(x: Tracer, *, dimensions: Axes) -> Any:
    return _shapes.squeeze(x, dimensions)


@row("rev", role=Role.VIEW)
def reverse(x: Tracer, *, dimensions: Axes) -> Any:
    return flip(x, dimensions)


@row("slice", role=Role.VIEW)
def slice_(x: Tracer, *, start_indices: Axes, limit_indices: Axes, strides: Axes = ()) -> Any:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


@row("split", role=Role.VIEW)
def split(x: Tracer, *, sizes: Axes, axis: int) -> list[Any]:
    before = [slice(None)] * axis
    return [x[*before, start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]


@row("unstack", role=Role.VIEW)
def unstack(x: Tracer, *, axis: int) -> Any:
    return _assembling.unstack(x, axis=axis)


@row("concatenate")
def concatenate(*xs: Tracer, dimension: int) -> Any:
    return _shapes.concatenate(xs, dimension)


@row("stack")
def stack(*xs: Tracer, axis: int) -> Any:
    return _shapes.stack(xs, axis)


@row("tile")
def tile(x: Tracer, *, reps: Axes) -> Any:
    return _shapes.tile(x, reps)


@row("pad")
def pad(x: Tracer, value: Tracer, *, padding_config: Sequence[tuple[int, int, int]]) -> Any:
    """Negative padding cuts, after the rest has been added."""
    shape, places, kept = [], [], []
    for extent, (low, high, gap) in zip(x.shape, padding_config, strict=True):
        start, span = max(low, 0), extent + gap * max(extent - 1, 0)
        shape.append(start + span + max(high, 0))
        places.append(slice(start, start + span, gap + 1))
        kept.append(slice(start - low, start + span + high))
    return broadcast_to(value, shape).at[*places].set(x)[*kept]


def _reduction(function: Callable[..., Any] | None, logical: Callable[..., Any] | None) -> Any:
    """`logical` does the same for bool."""

    def rule(x: Tracer, *, axes: Axes) -> Any:
        if not (chosen := logical if x.dtype == bool else function):
            raise Refusal(f"Lamina has no such reduction of {x.dtype}")
        return chosen(x, tuple(axes)) if len(axes) else x

    return rule


row("reduce_sum")(_reduction(_reductions.sum, None))
row("reduce_prod")(_reduction(_reductions.prod, None))
row("reduce_max")(_reduction(_reductions.max, _reductions.any))
row("reduce_min")(_reduction(_reductions.min, _reductions.all))
row("reduce_or")(_reduction(None, _reductions.any))
row("reduce_and")(_reduction(None, _reductions.all))


@row("argmax")
def argmax(x: Tracer, *, axes: Axes, index_dtype: Any) -> Any:
    return _reductions.argmax(x, axes[0])


@row("argmin")
def argmin(x: Tracer, *, axes: Axes, index_dtype: Any) -> Any:
    return _reductions.argmin(x, axes[0])


def _running(function: Callable[..., Any]) -> Callable[..., Any]:
    def rule(x: Tracer, *, axis: int, reverse: bool) -> Any:
        return flip(function(flip(x, axis), axis), axis) if reverse else function(x, axis)

    return rule


row("cumsum")(_running(cumsum))
row("cumprod")(_running(cumprod))


@row("sort")
def sort(key: Tracer, *others: Tracer, dimension: int, num_keys: int) -> list[Any]:
    if num_keys > 1 or key.shape[dimension] > LONGEST_CORE_AXIS:
        raise Refusal("a sort is long, or has several keys")
    order = argsort(key, dimension)
    return [take_along_axis(x, order, dimension) for x in (key, *others)]
