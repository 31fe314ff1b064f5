"""The kinds of array that operations take, and how to read and make each.

Another library is never imported here: whoever passes its arrays has done that.
"""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lamina import _core, _device, _host, _loans
from lamina._host import CPU


class Kind(ABC):
    name: str
    has_autograd = False  # its owner differentiates calls, and its arrays have `requires_grad`
    runs_calls = False  # its owner does, by `call`. Its arrays never change, and may have no data.
    on_capture = (
        "a traced function captures a tensor that requires a gradient, which would be "
        "lost; pass it to the program as an argument, or detach it"
    )

    @abstractmethod
    def gpu_of(self, array: Any) -> int:
        """The index of the array's GPU, or CPU."""

    @abstractmethod
    def adopt(self, value: Any, gpu: int) -> Any:
        """An array of this kind, from a list or a scalar."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: str, gpu: int) -> Any: ...

    @abstractmethod
    def capsule(self, array: Any) -> object:
        """A DLPack capsule of the array's values, which may be a copy's."""

    @abstractmethod
    def host_copy(self, array: Any) -> object:
        """A capsule of a copy of the array, on the host."""

    def introduce(self, module: Any) -> None:  # noqa: B027
        """Lets the extension read the kind's plain arrays, once its library is loaded."""

    def maker(self, shape: tuple[int, ...], dtype: str, gpu: int) -> Callable[[], Any]:
        """`empty`, to be called many times."""
        return functools.partial(self.empty, shape, dtype, gpu)

    def dtype_of(self, array: Any) -> str:
        return str(array.dtype.name)

    def own(self, value: Any, gpu: int) -> Any:
        """The value, which is adopted unless it is of this kind."""
        return value if kind_of(value) is self else self.adopt(value, gpu)

    def is_weak(self, array: Any) -> bool:
        """Whether it takes the dtype of what it meets, as a Python number does."""
        return False

    def call(self, recording: Any, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        """Hands a call of a Recording to the owner, for a kind that `runs_calls`."""
        raise NotImplementedError

    def view(self, array: Any) -> Any:
        """The array's memory, as an array of a kind on which Lamina runs calls itself."""
        return array

    def tracks(self, values: Sequence[Any]) -> bool:
        """Whether the kind's owner is differentiating what is computed from any of these."""
        return False

    def intercepts(self, values: Sequence[Any]) -> bool:
        """Whether a call on these must go through the kind's owner, to be tracked or traced."""
        return self.tracks(values)

    def refuse_out(self, name: str, values: Sequence[Any]) -> None:  # noqa: B027
        """Raises if the kind's owner would have to see a call on these that writes to `out`."""

    def detached(self, array: Any) -> Any:
        """The array, as one that its owner does not differentiate."""
        return array

    @abstractmethod
    def loan(self, array: Any) -> _loans.Loan:
        """What a program is to read in the array's place, and how to tell if that changes."""

    def at(self, gpu: int) -> "Kind":
        """The kind that a result on that device has, among arguments of this kind."""
        return NUMPY if gpu == CPU else self

    def writable_capsule(self, array: Any) -> object | None:
        """A capsule of the array's own memory, or None if it must be assigned to instead."""
        return self.capsule(array)

    def stream(self, gpu: int) -> int:
        """The handle of the stream on which this kind's owner is queueing work."""
        return 0


class NumPy(Kind):
    name = "a NumPy array"

    def gpu_of(self, array: Any) -> int:
        return CPU

    def adopt(self, value: Any, gpu: int) -> Any:
        return _host.as_array(value)

    def empty(self, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        return np.empty(shape, _host.dtype_named(dtype))

    def capsule(self, array: Any) -> object:
        return _host.capsule_of(_host.as_array(array))

    def host_copy(self, array: Any) -> object:
        return _host.capsule_of(_host.as_array(array).copy())

    def loan(self, array: Any) -> _loans.Loan:
        return _loans.by_checksum(_host.as_array(array))

    def at(self, gpu: int) -> Kind:
        return NUMPY if gpu == CPU else LAMINA

    def writable_capsule(self, array: Any) -> object | None:
        _host.refuse_masked(array)
        if not array.flags.writeable:
            raise ValueError("out is read-only; pass a writable array, or use the result instead")
        _host.dtype_code(array.dtype)
        return _host.capsule_of(array) if _host.is_addressable(array) else None


class Lamina(Kind):
    name = "a DeviceArray"

    def gpu_of(self, array: Any) -> int:
        return int(array.gpu)

    def adopt(self, value: Any, gpu: int) -> Any:
        return _device.to_device(value, gpu)

    def empty(self, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        return _device.empty(shape, _host.dtype_named(dtype), gpu)

    def capsule(self, array: Any) -> object:
        return _device.capsule_of(array)

    def host_copy(self, array: Any) -> object:
        return _host.capsule_of(_device.to_host(array))

    def loan(self, array: Any) -> _loans.Loan:
        copy = _device.copy_of(array)
        return _loans.Loan(copy, lambda: _device.bits_differ(array, copy), is_copy=True)


class CuPy(Kind):
    name = "a CuPy array"

    def gpu_of(self, array: Any) -> int:
        return int(array.device.id)

    def adopt(self, value: Any, gpu: int) -> Any:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(gpu):
            return cupy.asarray(_host.as_array(value))

    def empty(self, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        cupy = sys.modules["cupy"]
        if cupy.cuda.runtime.getDevice() == gpu:
            return cupy.ndarray(shape, _host.dtype_named(dtype))
        with cupy.cuda.Device(gpu):
            return self.empty(shape, dtype, gpu)

    def introduce(self, module: Any) -> None:
        _core.set_cupy_type(module.ndarray)

    def capsule(self, array: Any) -> object:
        # CuPy's own export turns a negative stride into a huge positive one.
        return _host.capsule_at(array, array.data.ptr, array.device.id)

    def host_copy(self, array: Any) -> object:
        return _host.capsule_of(array.get())

    def loan(self, array: Any) -> _loans.Loan:
        def has_changed() -> bool:
            with array.device:
                now = sys.modules["cupy"].ascontiguousarray(array)
                return bool((now.view("uint8") != copy.view("uint8")).any())

        with array.device:
            copy = array.copy(order="C")
        return _loans.Loan(copy, has_changed, is_copy=True)

    def stream(self, gpu: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)


NUMPY, LAMINA = NumPy(), Lamina()
_foreign: list[tuple[str, str, Kind]] = [("cupy", "ndarray", CuPy())]
_by_type: dict[type, Kind] = {np.ndarray: NUMPY, _device.DeviceArray: LAMINA}


def register(module: str, array_type: str, kind: Kind) -> None:
    """Adds the kind of another library's arrays. The library need not be imported, or installed."""
    _foreign.append((module, array_type, kind))


def kind_of(value: Any) -> Kind | None:
    """None for a list, a scalar or anything else that NumPy must turn into an array first."""
    if known := _by_type.get(type(value)):
        return known
    if isinstance(value, np.ndarray):
        return NUMPY
    if isinstance(value, _device.DeviceArray):
        return LAMINA
    for module, name, kind in _foreign:
        array_type = getattr(sys.modules.get(module), name, None)
        if array_type is not None and isinstance(value, array_type):
            if array_type not in _by_type:
                kind.introduce(sys.modules[module])
                _by_type[array_type] = kind
            return kind
    return None


def imported(value: Any) -> Any:
    """The value, or what `borrowed` makes of it if it is of no kind."""
    return value if kind_of(value) or isinstance(value, np.generic) else borrowed(value)


def is_foreign_tracer(value: Any) -> bool:
    """Whether another library is tracing it, so that it has no data."""
    kind = kind_of(value)
    return kind is not None and kind.runs_calls and kind.tracks((value,))


def in_memory(value: Any) -> Any:
    """As `imported`, but never of a kind whose owner runs the calls."""
    return kind.view(value) if (kind := kind_of(value)) else imported(value)


def borrowed(value: Any) -> Any:
    """An array of any other library as a NumPy array or a DeviceArray.

    Neither is a copy, where the library allows. What is not such an array is passed through.
    """
    has_dlpack, has_array = hasattr(value, "__dlpack_device__"), hasattr(value, "__array__")
    if view := _device.borrow(value) if has_dlpack else _device.borrow_by_interface(value):
        return view
    if not (has_dlpack or has_array):
        return value
    return np.asarray(value) if has_array else np.from_dlpack(value)


def capsule_of(leaf: Any) -> object:
    return (kind_of(leaf) or NUMPY).capsule(leaf)


def mixture(subject: str, first: Kind, second: Kind) -> TypeError:
    return TypeError(
        f"{subject} got both {first.name} and {second.name}; "
        "convert one, as the from_dlpack of the other's library does"
    )
