"""NumPy's indexing, for a Tracer: reading what a key picks, and the updates of `x.at[key]`."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lamina._host import is_basic_index, is_integer

Tracer = Any  # whose module imports this one
Lift = Callable[[Any], Tracer]
Apply = Callable[[str, tuple[Any, ...], tuple[Any, ...]], list[Tracer]]  # as _trace.apply

_FAR = 2**63 - 1
_WHOLE = 0, _FAR, 1
_COMBINERS = {"add": "add", "min": "minimum", "max": "maximum"}


class _Key(NamedTuple):
    """A key in three stages, each with the axes of what the one before gives. After an ellipsis,
    axes are counted from the end, so that what is recorded fits any rank."""

    new_axes: list[int]  # in an order in which they can be added one by one
    slices: dict[int, tuple[int, int, int]]  # a step of 0 stands for an integer
    arrays: dict[int, Any]
    is_leading: bool  # the arrays' axes come first in the result


def _first_leaf(part: Any) -> Any:
    while isinstance(part, list | tuple | range) and part:
        part = part[0]
    return part


def _as_indices(part: Any, lift: Lift) -> Any:
    """A part of a key that is not basic, as a Tracer of integers or as a NumPy mask."""
    leaf = _first_leaf(part)
    if isinstance(leaf, list | tuple | range):
        part = np.asarray(part, np.int64)  # NumPy reads an empty list as floats
    elif isinstance(leaf, bool | np.bool_ | np.ndarray) and np.asarray(part).dtype == bool:
        return np.asarray(part)
    indices = lift(part)
    if indices.dtype_name == "bool":
        raise IndexError(
            "a traced mask picks an unknown number of entries; use lamina.where(mask, a, b) instead"
        )
    if not indices.is_integer:
        raise IndexError(f"an index is {indices.dtype_name}, but must be an integer; use astype")
    return indices


def _axes_taken(part: Any) -> int:
    return part.ndim if isinstance(part, np.ndarray) else part is not None and part is not Ellipsis


def _bound(end: Any, default: int) -> int:
    try:
        return default if end is None else operator.index(end)
    except TypeError:
        raise TypeError(
            f"a slice takes Python integers, since its length must be known, and not {end!r}; "
            "for a traced start, write x[start + lamina.arange(length)]"
        ) from None


def _bounds(part: slice) -> tuple[int, int, int]:
    if (step := _bound(part.step, 1)) == 0:
        raise ValueError("the step is 0 in a slice")
    start, stop = (_FAR, -_FAR) if step < 0 else (0, _FAR)
    return _bound(part.start, start), _bound(part.stop, stop), step


def _without_masks(shape: tuple[int, ...], parts: list[Any], spare: int) -> list[tuple[Any, bool]]:
    """Each part that takes one axis, or the ellipsis, and whether its axis must first be added."""
    simple: list[tuple[Any, bool]] = []
    axis = 0
    for part in parts:
        if part is None:
            simple.append((slice(None), True))
        elif not isinstance(part, np.ndarray):
            simple.append((part, False))
        elif part.shape == (extents := shape[axis : axis + part.ndim]):
            simple += [(indices, part.ndim == 0) for indices in np.atleast_1d(part).nonzero()]
        else:
            raise IndexError(f"a mask has shape {part.shape}, but its axes have {extents}")
        axis += spare if part is Ellipsis else _axes_taken(part)
    return simple


def _read_key(shape: tuple[int, ...], key: Any, lift: Lift) -> _Key:
    given = key if isinstance(key, tuple) else (key,)
    parts = [part if is_basic_index(part) else _as_indices(part, lift) for part in given]
    spare = len(shape) - sum(map(_axes_taken, parts))
    if spare < 0 or sum(part is Ellipsis for part in parts) > 1:
        raise IndexError(f"too many indices for a value of shape {shape}")

    # As in NumPy, an integer among arrays counts as one of them.
    picks = [i for i, part in enumerate(parts) if is_integer(part) or not is_basic_index(part)]
    read = _Key([], {}, {}, is_leading=bool(picks) and picks[-1] - picks[0] >= len(picks))
    simple = _without_masks(shape, parts, spare)
    ellipsis = next((i for i, (part, _) in enumerate(simple) if part is Ellipsis), len(simple))
    for side, first, step in (simple[:ellipsis], 0, 1), (simple[:ellipsis:-1], -1, -1):
        axis = kept = first
        for part, is_new in side:
            if is_new:
                read.new_axes.append(axis)
            if is_integer(part):
                read.slices[axis] = int(part), 0, 0
            elif not isinstance(part, slice):
                read.arrays[kept] = part
            elif (bounds := _bounds(part)) != _WHOLE:
                read.slices[axis] = bounds
            axis += step
            kept += 0 if is_integer(part) else step
    return read


class Selection:
    """What `x.at[key]` gives. Each method returns a new value, and leaves x as it is."""

    def __init__(self, x: Tracer, key: Any, lift: Lift, apply: Apply) -> None:
        self._key, self._lift, self._apply = _read_key(x.shape, key, lift), lift, apply
        for axis in self._key.new_axes:
            [x] = apply("expand_dims", (x,), (axis,))
        self._x = x

    def get(self) -> Tracer:
        """x[key]."""
        x, key = self._sliced(), self._key
        inputs, axes = (x, *key.arrays.values()), tuple(key.arrays)
        if len(axes) == 1 and not key.is_leading:
            return self._apply("take", inputs, axes)[0]
        return self._apply("index", inputs, (axes, key.is_leading))[0] if axes else x

    def set(self, values: Any) -> Tracer:
        """x after `x[key] = values`. Of several values for one entry, the last stays."""
        return self._updated("index_set", None, values)

    def add(self, values: Any) -> Tracer:
        """x after `np.add.at(x, key, values)`. An entry that is picked twice is added to twice."""
        return self._updated("index_add", "add", values)

    def min(self, values: Any) -> Tracer:
        """x after `np.minimum.at(x, key, values)`."""
        return self._updated("index_min", "minimum", self._capped("minimum", "max", values))

    def max(self, values: Any) -> Tracer:
        """x after `np.maximum.at(x, key, values)`."""
        return self._updated("index_max", "maximum", self._capped("maximum", "min", values))

    def _capped(self, pick: str, end: str, values: Any) -> Any:
        """An integer beyond that end of x's range loses to every entry, and must not wrap."""
        if not self._x.is_integer or not (given := self._lift(values)).is_integer:
            return values
        ours, theirs = (getattr(np.iinfo(x.dtype), end) for x in (self._x, given))
        return self._apply(pick, (given, ours), ())[0] if abs(theirs) > abs(ours) else values

    def _sliced(self) -> Tracer:
        """An axis that an integer drops renumbers those further from its end, so they go first."""
        x = self._x
        for axis, (start, stop, step) in reversed(self._key.slices.items()):
            name, params = ("slice", (start, stop, step)) if step else ("select", (start,))
            [x] = self._apply(name, (x,), (axis, *params))
        return x

    def _updated(self, by_arrays: str, by_entries: str | None, values: Any) -> Tracer:
        """Updates the sliced part of x, by one of the two operations, and puts that back."""
        key, apply = self._key, self._apply
        if key.arrays:
            inputs = self._sliced(), values, *key.arrays.values()
            [values] = apply(by_arrays, inputs, (tuple(key.arrays), key.is_leading))
        elif by_entries:
            [values] = apply(by_entries, (self._sliced(), values), ())

        x = values
        if key.slices or not key.arrays:
            bounds = [tuple(each[i] for each in key.slices.values()) for i in range(3)]
            [x] = apply("slice_set", (self._x, values), (tuple(key.slices), *bounds))
        for axis in reversed(key.new_axes):
            [x] = apply("select", (x,), (axis, 0))
        return x


class At:
    """What `x.at` gives. Index it as x is indexed, and then call a method of the Selection."""

    def __init__(self, x: Tracer, lift: Lift, apply: Apply) -> None:
        self._x, self._lift, self._apply = x, lift, apply

    def __getitem__(self, key: Any) -> Selection:
        return Selection(self._x, key, self._lift, self._apply)
