"""What the array API standard lets a program ask about dtypes, and about the library."""

from typing import Any

import numpy as np

from lamina import _core, _device, _host
from lamina._errors import require
from lamina._trace import SCALARS, Tracer

MOST_AXES = 32
_NOT_STANDARD = ("float16", "bfloat16")


def _name_of(subject: Any) -> str:
    """That of a dtype, or of an array's."""
    is_array = hasattr(subject, "dtype") and not isinstance(subject, type)
    return _host.name_of(subject.dtype if is_array else subject)


def _dtype_of(subject: Any) -> np.dtype[Any]:
    return _host.dtype_named(_name_of(subject))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether promotion can take a dtype, or an array's, to another."""
    return _host.can_cast(_name_of(from_), _name_of(to), "safe")


def finfo(type: Any, /) -> Any:
    """The precision and the range of a floating-point dtype, or of an array's."""
    dtype = _dtype_of(type)
    return (require("ml_dtypes", "bfloat16") if dtype.name == "bfloat16" else np).finfo(dtype)


def iinfo(type: Any, /) -> Any:
    """The range of an integer dtype, or of an array's."""
    return np.iinfo(_dtype_of(type))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is a given one, or of a kind such as "real floating", or any in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return _name_of(dtype) == _name_of(kind)
    return np.isdtype(np.dtype(_name_of(dtype).replace("bfloat", "float")), kind)


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The dtype that elementwise functions promote these arrays, dtypes and scalars to."""
    names, scalars = set(), []
    for x in arrays_and_dtypes:
        if isinstance(x, Tracer) and x.is_weak:
            scalars.append(x.dtype.type().item())
        elif isinstance(x, SCALARS) and not isinstance(x, np.generic):
            scalars.append(x)
        else:
            names.add(_name_of(x))
    return _host.dtype_named(_host.promoted(names, scalars))


class Info:
    """The answers of the standard's inspection functions."""

    def capabilities(self) -> dict[str, bool | int]:
        return {
            "boolean indexing": False,
            "data-dependent shapes": False,
            "max dimensions": MOST_AXES,
        }

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        return "cpu", *(f"cuda:{gpu}" for gpu in range(_device.gpu_count()))

    def default_dtypes(self, *, device: Any = None) -> dict[str, np.dtype[Any]]:
        dtypes = self.dtypes(device=device)
        return {
            "real floating": dtypes["float64"],
            "complex floating": dtypes["complex128"],
            "integral": dtypes["int64"],
            "indexing": dtypes["int64"],
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, np.dtype[Any]]:
        """Every device has them all."""
        _device.gpu_named(device or "cpu")
        names = [name for name in _core.DTYPES if name not in _NOT_STANDARD]
        return {name: np.dtype(name) for name in names if kind is None or isdtype(name, kind)}


def __array_namespace_info__() -> Info:
    """What the library can do, and its devices and dtypes, as the array API standard asks."""
    return Info()
