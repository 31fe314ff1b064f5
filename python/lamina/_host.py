"""NumPy arrays of any make, brought into a form that the library can read."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lamina import _core
from lamina._errors import require

CPU = -1  # in place of a GPU's index


def code_named(name: str) -> int:
    if name not in _core.DTYPES:
        known = ", ".join(_core.DTYPES)
        raise TypeError(
            f"dtype {name} is not supported; convert it, in its own library, to one of {known}"
        )
    return _core.DTYPES[name]


@functools.cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtype.name in _core.DTYPES else str(dtype)


@functools.cache
def dtype_code(dtype: np.dtype[Any]) -> int:
    return code_named(dtype_name(dtype))


def name_of(dtype: DTypeLike) -> str:
    """Takes PyTorch's dtypes too, and "bfloat16", which NumPy alone does not know."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    return dtype if isinstance(dtype, str) and dtype in _core.DTYPES else np.dtype(dtype).name


def dtype_named(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    bfloat16: type[np.generic] = require("ml_dtypes", "bfloat16 as a NumPy dtype").bfloat16
    return np.dtype(bfloat16)


def can_cast(given: str, wanted: str, casting: Any) -> bool:
    """numpy.can_cast for names. bfloat16 casts as float16 does, though neither holds the other."""
    code_named(given), code_named(wanted)  # refuses what Lamina does not know
    if {given, wanted} == {"float16", "bfloat16"}:
        given, wanted = "float32", "float16"
    return np.can_cast(given.replace("bfloat", "float"), wanted.replace("bfloat", "float"), casting)


def promoted(names: Iterable[str], scalars: Iterable[complex] = ()) -> str:
    """numpy.result_type for names. bfloat16 promotes as float16 does, and with that to float32."""
    names = set(names)
    half = "float16" if "bfloat16" not in names else "float32" if "float16" in names else "bfloat16"
    dtype = np.result_type(*(name.replace("bfloat", "float") for name in names), *scalars)
    return half if dtype == np.float16 else dtype.name


def widened(given: str, out: str) -> str | None:
    """The dtype to compute in for that `out`, or None if it is narrower. Reals stay real."""
    if not (given in _core.DTYPES and out in _core.DTYPES and can_cast(given, out, "safe")):
        return None
    return np.finfo(out).dtype.name if "complex" in out and "complex" not in given else out


def is_integer(index: Any) -> bool:
    return isinstance(index, int | np.integer) and not isinstance(index, bool)


def is_wider(x: Any, integers: np.dtype[Any]) -> bool:
    """Whether x is an integer that their dtype cannot hold: by its own dtype, or else its value."""
    if isinstance(x, np.integer):
        return not np.can_cast(x.dtype, integers)
    return isinstance(x, int) and not np.iinfo(integers).min <= x <= np.iinfo(integers).max


def is_basic_index(index: Any) -> bool:
    """Whether NumPy gives a view for it."""
    return index is None or index is Ellipsis or isinstance(index, slice) or is_integer(index)


def is_addressable(array: NDArray[Any]) -> bool:
    """Whether the library can use the array's memory as it is."""
    whole_strides = all(stride % array.itemsize == 0 for stride in array.strides)
    return array.dtype.isnative and array.flags.aligned and whole_strides


def without_repeats(value: Any) -> Any:
    """Of an array that is broadcast, a view with each entry once. Anything else stays as it is."""
    if type(value) is not np.ndarray:
        return value
    repeats = [stride == 0 and n > 1 for stride, n in zip(value.strides, value.shape, strict=True)]
    return value[tuple(slice(1 if r else None) for r in repeats)] if any(repeats) else value


def refuse_masked(value: object) -> None:
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
        raise TypeError("masked arrays are not supported; pass array.filled(value) instead")
    if isinstance(value, list | tuple) and value and not np.isscalar(value[0]):
        for row in value:
            refuse_masked(row)


def as_array(value: Any) -> NDArray[Any]:
    """An addressable array, copied only if need be."""
    refuse_masked(value)
    array = np.asarray(value)
    if array.dtype == object and array.ndim == 0 and array[()] is value and not np.isscalar(value):
        raise TypeError(f"{type(value).__name__} is no array of numbers; pass a dense array")
    dtype_code(array.dtype)
    return array if is_addressable(array) else array.astype(array.dtype.newbyteorder("="))


def capsule_at(array: Any, address: int, gpu: int) -> object:
    """A DLPack capsule of anything with NumPy's dtype, shape and strides."""
    strides = tuple(stride // array.itemsize for stride in array.strides)
    code = dtype_code(array.dtype)
    return _core.make_capsule(array, address, code, gpu, array.shape, strides, False)


def capsule_of(array: NDArray[Any]) -> object:
    """Unlike NumPy's own export, this takes bfloat16 and read-only arrays."""
    return capsule_at(array, array.ctypes.data, CPU)
