"""An ndarray's operators and methods, for traced values. An operator is a row of the operation
table. Most methods are NumPy's function of the same name, which comes back to the protocol."""

import functools
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from lamina import _host
from lamina._aliasing import Aliased, Link
from lamina._arguments import axes_of


class NumPyProtocol(Protocol):
    def call_function(self, function: Any, args: Any, options: dict[str, Any]) -> Any: ...

    def call_ufunc(self, ufunc: Any, method: str, inputs: Any, options: dict[str, Any]) -> Any: ...


class Installed:
    protocol: NumPyProtocol  # set as the package is imported


Method = Callable[..., Any]


def _is_operand(value: Any) -> bool:
    """Anything else is left to its own reflected operator."""
    return (
        isinstance(value, (ArrayMethods, float, int, Sequence, numbers.Number))
        or hasattr(value, "__array__")
        or hasattr(value, "__dlpack__")
    )


def _operator(row: str) -> Method:
    def method(self: "ArrayMethods", other: Any) -> Any:
        return self._operate(row, (self, other)) if _is_operand(other) else NotImplemented

    return method


def _operators(row: str) -> tuple[Method, Method, Method]:
    """The plain one, the reflected one, and the one in place."""
    plain = _operator(row)

    def reflected(self: "ArrayMethods", other: Any) -> Any:
        return self._operate(row, (other, self))

    def in_place(self: "ArrayMethods", other: Any) -> Any:
        result = plain(self, other)
        if result is NotImplemented or self._is_number():
            return result
        # NumPy would refuse to make it longer, or of a higher kind. A scan's carry may become so.
        return self._store(result) if self._view or self._can_hold(result) else result

    return plain, reflected, in_place


def _forwarded(function: Method) -> Method:
    def method(self: "ArrayMethods", *args: Any, **options: Any) -> Any:
        return function(self, *args, **options)

    method.__doc__ = f"As numpy.{function.__name__}."
    return method


def _reduction(function: Method) -> Method:
    def method(
        self: "ArrayMethods", axis: Any = None, *args: Any, keepdims: bool = False, **options: Any
    ) -> Any:
        return function(self, axis, *args, keepdims=keepdims, **options)

    method.__doc__ = f"As numpy.{function.__name__}."
    return method


class ArrayMethods(Aliased):
    __slots__ = ("_shape", "dtype_name", "is_weak")
    __array_priority__ = 100
    dtype_name: str
    is_weak: bool
    _shape: tuple[int, ...]

    def _operate(self, row: str, inputs: Sequence[Any], *params: Any) -> Self:
        raise NotImplementedError

    def copy(self, order: str = "C") -> Self:
        """A traced value has no layout, so the order changes nothing."""
        raise NotImplementedError

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return Installed.protocol.call_function(function, args, options)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return Installed.protocol.call_ufunc(ufunc, method, inputs, options)

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, numpy.sin calls each entry's `sin`."""
        if isinstance(ufunc := vars(np).get(name), np.ufunc) and not self.shape:
            return functools.partial(ufunc, self)
        raise AttributeError(f"a traced value has no attribute {name!r}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        raise TypeError("a traced value's shape cannot be assigned to; write a = a.reshape(shape)")

    @property
    def dtype(self) -> np.dtype[Any]:
        return _host.dtype_named(self.dtype_name)

    @property
    def is_integer(self) -> bool:
        return "int" in self.dtype_name

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    # Views, and changes in place.

    def _is_number(self) -> bool:
        """Whether NumPy would have a scalar here, which never changes."""
        return not self.shape and (not self._view or self._view.link is Link.ENTRY)

    def _view_of(self, base: "ArrayMethods") -> Self:
        return self if base._is_number() else self._as_view(Link.REARRANGED, base)

    def _can_hold(self, value: "ArrayMethods") -> bool:
        return value.shape == self.shape and (
            value.dtype_name == self.dtype_name
            or _host.can_cast(value.dtype_name, self.dtype_name, "same_kind")
        )

    def _store(self, result: Self) -> Self:
        """Makes it this array's value, as `out` does."""
        if not self._can_hold(result):
            raise (TypeError if result.shape == self.shape else ValueError)(
                f"cannot write {result.dtype_name} {result.shape} in place of "
                f"{self.dtype_name} {self.shape}"
            )
        is_fit = self.is_weak or (result.dtype_name == self.dtype_name and not result.is_weak)
        self._assign(result if is_fit else result.astype(self.dtype_name))
        return self

    def __getitem__(self, key: Any) -> Self:
        picked, parts = self._picked(key), key if isinstance(key, tuple) else (key,)
        is_view = (picked.shape or any(part is Ellipsis for part in parts)) and all(
            _host.is_basic_index(part)
            or (isinstance(part, ArrayMethods) and part.is_integer and part._is_number())
            for part in parts
        )
        if not is_view or self._is_number():
            return picked.copy()
        return picked._as_view(Link.INDEXED, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        view = value._view if isinstance(value, ArrayMethods) else None
        is_written = view and view.link is Link.INDEXED and view.base is self and view.key is key
        self._note_write()
        if not is_written:  # as it is by now in x[key] += y
            self._assign(self._replaced(key, value))

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1, **options: Any) -> None:
        self._note_write()
        self._assign(np.sort(self, axis, **options))

    @property
    def T(self) -> Self:
        return self._operate("transpose", (self,))._view_of(self)

    @property
    def mT(self) -> Self:
        return self._operate("matrix_transpose", (self,))._view_of(self)

    @property
    def mH(self) -> Any:
        """The conjugate transpose of each matrix."""
        return self.conjugate().mT

    real, imag = property(np.real), property(np.imag)

    def transpose(self, *axes: Any) -> Self:
        order = axes_of(axes[0]) if len(axes) == 1 else axes or None
        return self._operate("transpose", (self,), order)._view_of(self)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def flatten(self, order: str = "C") -> Any:
        return np.ravel(self, order).copy()

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Self:
        name = _host.name_of(dtype)
        if not copy and name == self.dtype_name and not self.is_weak:
            return self
        return self._operate("astype", (self,), name)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    all, any = _reduction(np.all), _reduction(np.any)
    argmax, argmin = _reduction(np.argmax), _reduction(np.argmin)
    max, min = _reduction(np.max), _reduction(np.min)
    sum, prod = _reduction(np.sum), _reduction(np.prod)
    mean, std, var = _reduction(np.mean), _reduction(np.std), _reduction(np.var)
    cumsum, cumprod = _forwarded(np.cumsum), _forwarded(np.cumprod)
    argsort, searchsorted = _forwarded(np.argsort), _forwarded(np.searchsorted)
    ravel, squeeze, swapaxes = _forwarded(np.ravel), _forwarded(np.squeeze), _forwarded(np.swapaxes)
    diagonal, trace, dot = _forwarded(np.diagonal), _forwarded(np.trace), _forwarded(np.dot)
    take, repeat, round = _forwarded(np.take), _forwarded(np.repeat), _forwarded(np.round)

    def conjugate(self) -> Any:
        """A real array is its own conjugate."""
        return np.conjugate(self) if "complex" in self.dtype_name else self

    conj = conjugate

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    _power, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")

    def __pow__(self, other: Any) -> Any:
        """NumPy takes ** 2 for `square`, which widens bool less than `power` does."""
        is_square = self.dtype_name == "bool" and type(other) is int and other == 2
        return np.square(self) if is_square else self._power(other)

    def __divmod__(self, other: Any) -> Any:
        return np.divmod(self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return np.divmod(other, self)

    def __neg__(self) -> Self:
        return self._operate("negative", (self,))

    def __pos__(self) -> Self:
        return self.copy()

    def __abs__(self) -> Self:
        return self._operate("abs", (self,))

    def __invert__(self) -> Self:
        return self._operate("bitwise_invert", (self,))
