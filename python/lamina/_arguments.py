"""Reading the arguments of operations, whatever kind of array they are."""

import operator
from typing import Any

import numpy as np

from lamina._kinds import imported

Array = Any


def shape_of(value: Any) -> tuple[int, ...]:
    """A list may hold traced values, of which NumPy could make no array."""
    if isinstance(value, list | tuple):
        shapes = [() if isinstance(part, float | int) else shape_of(part) for part in value]
        return len(value), *max(shapes, key=len, default=())
    return tuple(value.shape if hasattr(value, "shape") else np.shape(imported(value)))


def is_sequence(value: Any) -> bool:
    """An array of rank 0 is a number, though it has a __len__."""
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def require_64_bits(name: str, *integers: Any) -> None:
    """The core clamps an integer to 64 bits, which suits a bound, but not a shift or a power."""
    if any(isinstance(n, int) and not -(2**63) <= n < 2**63 for n in integers):
        raise OverflowError(f"{name} must fit in 64 bits")


def axes_of(axis: Any) -> tuple[int, ...] | None:
    """An integer or a sequence of them, as a tuple; None stays."""
    if axis is None:
        return None
    return tuple(axis) if is_sequence(axis) else (operator.index(axis),)
