"""Reading an array along one axis, by an array of indices."""

from array import array as typed_list
from typing import Any

from lamina._arguments import Array, shape_of
from lamina._core import operation
from lamina._elementwise import astype, clip, remainder
from lamina._shapes import reshape

_take = operation("take")
_take_along_axis = operation("take_along_axis")


def _within(indices: Any, shape: tuple[int, ...], axis: int | None, mode: str) -> Any:
    if mode not in ("wrap", "clip"):
        raise ValueError(f"take: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    extent = shape[axis or 0] if -len(shape) <= (axis or 0) < len(shape) else 0
    if extent == 0 or "int" not in str(getattr(indices, "dtype", "int")):
        return indices  # which `take` refuses
    indices = astype(indices, "int64")
    return remainder(indices, extent) if mode == "wrap" else clip(indices, 0, extent - 1)


def take(
    x: Array,
    indices: Any,
    axis: int | None = None,
    out: Array | None = None,
    mode: str = "raise",
    *,
    check: bool = True,
) -> Array:
    """x at these indices along an axis, or along x flattened. Negative ones count from the end.

    One out of range raises IndexError, or under `check=False` gives NaN. With `mode="wrap"` it
    wraps around, and with `mode="clip"` it takes the nearer end, so a negative one takes the first.
    """
    if isinstance(indices, list | tuple) and not indices:
        indices = typed_list("q")  # NumPy reads an empty list as floats
    if axis is None:
        x = reshape(x, -1)
    if mode != "raise":
        indices = _within(indices, shape_of(x), axis, mode)
    return _take((x, indices), out, check, axis)


def take_along_axis(
    x: Array, indices: Array, /, axis: int | None = -1, *, check: bool = True
) -> Array:
    """Each line of x along an axis, at its own line of the indices, such as `argsort` gives.

    The two have the same rank, and their other axes broadcast. With `axis=None`, x is flattened.
    """
    return _take_along_axis((reshape(x, -1) if axis is None else x, indices), None, check, axis)
