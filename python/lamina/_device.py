"""Arrays on a GPU, for programs that use neither PyTorch nor CuPy."""

import ctypes
import math
import re
import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lamina import _core, _host

_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_MANAGED = 1, 2, 13
_einsum, _not_equal = _core.operation("einsum"), _core.operation("not_equal")


@dataclass(frozen=True, eq=False, repr=False, slots=True, weakref_slot=True)
class DeviceArray:
    """A view of GPU memory, made by `to_device` or as a result. It takes basic indexing.

    Its work is queued on the legacy default stream. Other libraries take it through DLPack.
    """

    # The extension reads and sets these by name.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    gpu: int
    _strides: tuple[int, ...]  # in elements
    _address: int
    _owner: object

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def device(self) -> str:
        return f"cuda:{self.gpu}"

    @property
    def mT(self) -> "DeviceArray":
        """A view with the last two axes swapped."""
        return self._view_like(self._stand_in().mT)

    def __getitem__(self, key: Any) -> "DeviceArray":
        parts = key if isinstance(key, tuple) else (key,)
        if not all(map(_host.is_basic_index, parts)):
            raise IndexError("a DeviceArray takes integers, slices, None and ... as indices")
        # With an ellipsis, NumPy gives a view even of a single element, and reads nothing.
        return self._view_like(self._stand_in()[parts if Ellipsis in parts else (*parts, ...)])

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, gpu={self.gpu})"

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        raise TypeError("a DeviceArray is on the GPU; copy it with lamina.to_host")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.gpu

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        versioned = max_version is not None and max_version[0] >= 1
        if dl_device == (_DLPACK_CPU, 0) and copy is not False:
            return _host_capsule(to_host(self), versioned)
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray is exported on its own GPU, or as a copy on the host")
        # PyTorch has no negative strides, and one can end its process.
        is_reversed = any(stride < 0 for stride in self._strides)
        if is_reversed and copy is False:
            raise BufferError("a DeviceArray with a negative stride is exported only as a copy")
        array = copy_of(self) if copy or is_reversed else self
        if stream not in (None, 1, -1):
            synchronize(self.gpu)
        return capsule_of(array, versioned, is_copy=array is not self)

    def _stand_in(self) -> NDArray[Any]:
        """A host array with this one's layout, a byte an element, that must never be read."""
        return np.lib.stride_tricks.as_strided(_ORIGIN, self.shape, self._strides, writeable=False)

    def _view_like(self, view: NDArray[Any]) -> "DeviceArray":
        address = self._address + (view.ctypes.data - _ORIGIN.ctypes.data) * self.dtype.itemsize
        return replace(self, shape=view.shape, _strides=view.strides, _address=address)


_ORIGIN = np.zeros(1, np.uint8)
_core.set_device_array_type(DeviceArray)


def _row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def empty(shape: tuple[int, ...], dtype: DTypeLike, gpu: int) -> DeviceArray:
    dtype = np.dtype(dtype)
    owner, address = _core.allocate(math.prod(shape) * dtype.itemsize, gpu)
    return DeviceArray(shape, dtype, gpu, _row_major_strides(shape), address, owner)


class _Loan:
    """Another library's memory, which goes back only once the work on it is done."""

    def __init__(self, owner: object, gpu: int) -> None:
        weakref.finalize(self, lambda owner: synchronize(gpu), owner).atexit = False


def borrow(producer: Any) -> DeviceArray | None:
    """A view of a DLPack producer's memory, if that is on a GPU."""
    try:
        device, gpu = producer.__dlpack_device__()
    except (BufferError, TypeError):  # it is sharded, say
        return None
    if device not in (_DLPACK_CUDA, _DLPACK_MANAGED):
        return None
    try:  # on the legacy default stream; a read-only array needs a capsule that has a version
        capsule = producer.__dlpack__(stream=1, max_version=(1, 0))
    except TypeError:  # it is from before DLPack 1.0
        capsule = producer.__dlpack__(stream=1)
    shape, dtype, strides, address = _core.describe_capsule(capsule)
    return DeviceArray(shape, _host.dtype_named(dtype), gpu, strides, address, _Loan(capsule, gpu))


def _ask_driver(function: str, *args: Any) -> None:
    if status := getattr(ctypes.CDLL("libcuda.so.1"), function)(*args):
        raise RuntimeError(f"{function} failed with status {status}, for another library's array")


def _gpu_holding(address: int) -> int:
    gpu, device_ordinal = ctypes.c_int(0), 9
    if address and gpu_count() > 1:
        _ask_driver(
            "cuPointerGetAttribute", ctypes.byref(gpu), device_ordinal, ctypes.c_uint64(address)
        )
    return gpu.value


def borrow_by_interface(producer: Any) -> DeviceArray | None:
    """A view of what has `__cuda_array_interface__`, as Numba's arrays do, if there is a GPU."""
    if not (interface := getattr(producer, "__cuda_array_interface__", None)) or not gpu_count():
        return None
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    _host.dtype_code(dtype)
    in_bytes = interface.get("strides") or [n * dtype.itemsize for n in _row_major_strides(shape)]
    if (
        interface.get("mask") is not None
        or not dtype.isnative
        or any(n % dtype.itemsize for n in in_bytes)
    ):
        raise TypeError(
            "an array on a GPU has a mask, swapped bytes or strides that split its elements; "
            "copy it to a plain one in its own library"
        )
    if (stream := interface.get("stream") or 1) > 2:  # the default streams wait for each other
        _ask_driver("cuStreamSynchronize", ctypes.c_void_p(stream))
    address, strides = interface["data"][0], tuple([n // dtype.itemsize for n in in_bytes])
    gpu = _gpu_holding(address)
    return DeviceArray(shape, dtype, gpu, strides, address, _Loan(producer, gpu))


def capsule_of(array: DeviceArray, versioned: bool = False, is_copy: bool = False) -> object:
    """A DLPack capsule of the array's own memory, whatever its strides."""
    layout = _host.dtype_code(array.dtype), array.gpu, array.shape, array._strides
    return _core.make_capsule(array._owner, array._address, *layout, versioned, is_copy)


def _host_capsule(copy: NDArray[Any], versioned: bool) -> object:
    layout = _host.dtype_code(copy.dtype), _host.CPU, copy.shape, _row_major_strides(copy.shape)
    return _core.make_capsule(copy, copy.ctypes.data, *layout, versioned, True)


def copy_of(array: DeviceArray) -> DeviceArray:
    copy: DeviceArray = _einsum((array,), None, True, None, "...")
    return copy


def _row_major(array: DeviceArray) -> DeviceArray:
    return array if array._strides == _row_major_strides(array.shape) else copy_of(array)


def _words_of(array: DeviceArray) -> DeviceArray:
    """Its bits, as a vector of integers."""
    size = math.gcd(array.dtype.itemsize, 4)
    shape = (array.size * array.dtype.itemsize // size,)
    return replace(_row_major(array), shape=shape, dtype=np.dtype(f"i{size}"), _strides=(1,))


def bits_differ(a: DeviceArray, b: DeviceArray) -> bool:
    """For arrays of one shape and dtype. It waits for the GPU."""
    differences = _not_equal((_words_of(a), _words_of(b)), None, True)
    return bool(to_host(_einsum((differences,), None, True, None, "i->")))


def to_device(array: Any, gpu: int = 0) -> DeviceArray:
    """Copies a host array to a GPU. Raises RuntimeError, saying what is missing, without one."""
    if isinstance(array, DeviceArray):
        return array if array.gpu == gpu else to_device(to_host(array), gpu)
    source = np.asarray(_host.as_array(array), order="C")
    result = empty(source.shape, source.dtype, gpu)
    _core.transfer(_host.capsule_of(source), capsule_of(result))
    return result


def to_host(array: Any) -> NDArray[Any]:
    """Copies a DeviceArray to a NumPy array. What is on the host already is passed through."""
    if not isinstance(array, DeviceArray):
        _host.refuse_masked(array)
        return np.asarray(array)
    result = np.empty(array.shape, array.dtype)
    _core.transfer(capsule_of(_row_major(array)), _host.capsule_of(result))
    return result


def gpu_named(device: Any) -> int:
    """CPU or a GPU's index, for "cpu", "cuda" or "cuda:1", or for PyTorch's or CuPy's device."""
    if type(device).__module__.startswith("cupy"):
        return int(device.id)
    if not (found := re.fullmatch(r"cpu|cuda(?::([0-9]+))?", str(device))):
        raise ValueError(f"a device is 'cpu', or a GPU such as 'cuda:0', not {device!r}")
    return _host.CPU if found[0] == "cpu" else int(found[1] or 0)


def gpu_count() -> int:
    """How many GPUs Lamina can use: 0 without the driver or the CUDA plug-in."""
    return _core.gpu_count()


def synchronize(gpu: int = 0) -> None:
    """Waits for the work on a GPU's DeviceArrays."""
    _core.synchronize(gpu)
