"""The rows of the primitives that read and update windows of an array, at traced places."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from lamina._assembling import unstack
from lamina._creation import arange, ones, zeros
from lamina._elementwise import clip, where
from lamina._mapping import vmap
from lamina._shapes import broadcast_to, expand_dims, moveaxis, squeeze, transpose
from lamina._trace import Tracer
from lamina.jax._table.rows import Refusal, constant, row

Axes = Sequence[int]
Mode = jax.lax.GatherScatterMode


class Windows:
    """Boxes of one size in an array. `starts` has their corners along some of its axes, as arrays
    of one shape. Their contents have those arrays' axes, and then the array's own."""

    def __init__(self, shape: Axes, sizes: Axes, starts: dict[int, Tracer], places: Axes) -> None:
        if any(start.dtype == np.uint64 for start in starts.values()):
            raise Refusal("an index is uint64")
        self._shape, self._sizes, self._places = shape, sizes, tuple(places)
        self._starts = {
            axis: start if start.dtype == np.int32 else start.astype("int64")
            for axis, start in starts.items()
        }
        self._moving = [axis for axis in sorted(starts) if sizes[axis] < shape[axis]]
        self._first = min(self._moving, default=0)
        self._later = [a for a in range(self._first, len(shape)) if a not in self._moving]
        self._order = [*range(self._first), *self._moving, *self._later]  # the moving ones together

    def are_inside(self) -> Any:
        """For each entry of the contents."""
        inside = ones(self._places, bool)
        for axis, start in self._starts.items():
            inside = inside & (start >= 0) & (start <= self._shape[axis] - self._sizes[axis])
        return inside[..., *[None] * len(self._shape)]

    def _slice(self, axis: int) -> slice:
        return slice(self._sizes[axis] if self._sizes[axis] < self._shape[axis] else None)

    def _key(self) -> list[Any]:
        """Into the array with its axes in order. Each window is shifted to lie inside."""
        key: list[Any] = [*map(self._slice, range(self._first))]
        for axis in self._moving:
            size, new_axes = self._sizes[axis], [None] * len(self._moving)
            start = clip(self._starts[axis], 0, self._shape[axis] - size)[..., *new_axes]
            along = [size if each == axis else 1 for each in self._moving]
            key.append(start + arange(size).reshape(along) if size != 1 else start)
        return [*key, *map(self._slice, self._later)]

    def _picked_axes(self) -> list[int]:
        """For each axis of what the key picks, that of the contents."""
        own = [len(self._places) + axis for axis in self._order]
        return [*own[: self._first], *range(len(self._places)), *own[self._first :]]

    def read(self, x: Tracer) -> Any:
        found = transpose(x, self._order)[*self._key()]
        if not self._moving:
            return broadcast_to(found, [*self._places, *self._sizes])
        return transpose(found, np.argsort(self._picked_axes()))

    def update(self, x: Tracer, method: str, contents: Tracer, drops: bool) -> Any:
        """By a method of `at`. A window that is not inside is dropped, or else shifted."""
        key, ordered = self._key(), transpose(x, self._order)
        table = ordered if self._moving else ordered[None]
        if not self._moving:
            key.insert(0, zeros(self._places, "int32"))
        if drops:
            inside = self.are_inside()[..., *[0] * (x.ndim - len(self._moving))]
            key[self._first] = where(inside, key[self._first], table.shape[self._first])
        updated = getattr(table.at[*key], method)(transpose(contents, self._picked_axes()))
        return transpose(updated.reshape(ordered.shape), np.argsort(self._order))


@row("dynamic_slice")
def dynamic_slice(x: Tracer, *starts: Tracer, slice_sizes: Axes) -> Any:
    return Windows(x.shape, slice_sizes, dict(enumerate(starts)), ()).read(x)


@row("dynamic_update_slice")
def dynamic_update_slice(x: Tracer, contents: Tracer, *starts: Tracer) -> Any:
    if contents.shape == x.shape:
        return contents
    windows = Windows(x.shape, contents.shape, dict(enumerate(starts)), ())
    return windows.update(x, "set", contents, drops=False)


def _for_each_item(
    function: Callable[..., Any], count: int, *operands: tuple[Tracer, Axes]
) -> Tracer:
    """Maps over the `count` axes that each operand comes with, which lead in the result."""
    for _ in range(count):
        function = vmap(function)
    result: Tracer = function(*(moveaxis(x, axes, range(count)) for x, axes in operands))
    return result


def _windows(x: Tracer, indices: Tracer, sizes: Axes, along: Axes, batch: Axes) -> Windows:
    """Of one item. `along` counts the axes of the batch too."""
    own = [axis - sum(each < axis for each in batch) for axis in along]
    starts = dict(zip(own, unstack(indices, axis=-1), strict=True))
    return Windows(x.shape, sizes, starts, indices.shape[:-1])


def _clips(mode: Any, is_update: bool) -> bool:
    """If a promise is broken, XLA clips a read and drops an update."""
    if mode not in (Mode.CLIP, Mode.PROMISE_IN_BOUNDS, Mode.FILL_OR_DROP):
        raise Refusal(f"Lamina has no {mode}")
    return bool(mode == Mode.CLIP or (mode == Mode.PROMISE_IN_BOUNDS and not is_update))


@row("gather")
def gather(
    x: Tracer,
    indices: Tracer,
    *,
    dimension_numbers: Any,
    slice_sizes: Axes,
    mode: Any,
    fill_value: Any = None,
) -> Any:
    offsets, collapsed, along, batch, indices_batch = dimension_numbers
    axes = [axis for axis in range(x.ndim) if axis not in batch]

    def gather_one(x: Tracer, indices: Tracer) -> Any:
        windows = _windows(x, indices, [slice_sizes[axis] for axis in axes], along, batch)
        found = windows.read(x)
        if not _clips(mode, is_update=False):
            found = where(windows.are_inside(), found, constant(fill_value, x.dtype))
        return squeeze(found, [axes.index(axis) - len(axes) for axis in collapsed])

    found = _for_each_item(gather_one, len(batch), (x, batch), (indices, indices_batch))
    found = moveaxis(found, range(len(batch)), indices_batch)
    return moveaxis(found, range(indices.ndim - 1, found.ndim), offsets)


def _scatter(method: str) -> Callable[..., Any]:
    def rule(
        x: Tracer,
        indices: Tracer,
        updates: Tracer,
        *,
        dimension_numbers: Any,
        mode: Any,
        update_jaxpr: Any = None,
        update_consts: Any = (),
    ) -> Any:
        if method == "set" and update_jaxpr is not None:
            raise Refusal("a scatter applies a function")
        offsets, inserted, along, batch, indices_batch = dimension_numbers
        axes = [axis for axis in range(x.ndim) if axis not in batch]

        def scatter_one(x: Tracer, indices: Tracer, updates: Tracer) -> Any:
            contents = expand_dims(updates, [axes.index(axis) - len(axes) for axis in inserted])
            windows = _windows(x, indices, contents.shape[indices.ndim - 1 :], along, batch)
            return windows.update(x, method, contents, drops=not _clips(mode, is_update=True))

        updates = moveaxis(updates, offsets, range(indices.ndim - 1, updates.ndim))
        operands = (x, batch), (indices, indices_batch), (updates, indices_batch)
        updated = _for_each_item(scatter_one, len(batch), *operands)
        return moveaxis(updated, range(len(batch)), batch)

    return rule


row("scatter")(_scatter("set"))
row("scatter-add")(_scatter("add"))
row("scatter-min")(_scatter("min"))
row("scatter-max")(_scatter("max"))
