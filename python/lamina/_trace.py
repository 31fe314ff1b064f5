"""Tracing: a function is called once with Tracers, and each operation on them goes into a graph."""

import enum
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from lamina import _core, _host, _indexing, _nests
from lamina._device import gpu_named
from lamina._kinds import NUMPY, Kind, imported, kind_of
from lamina._methods import ArrayMethods
from lamina._tape import Location, Step, Vars

if TYPE_CHECKING:
    from lamina._core import Described

SCALARS = (float, int, complex, np.number, np.bool_)
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")  # of the array API standard
AUTOGRAD_ORDER = 3  # to which custom rules are traced, for a framework that may differentiate them
PACKAGE = os.path.dirname(__file__) + os.sep
_OBJECTS = (
    "NumPy has made an array of objects from traced values, which few of its functions take, and "
    f"SciPy's do not. If that is the cause, use Lamina's function; or {_nests.ADVICE}."
)


class Mode(enum.Enum):
    FORWARD = enum.auto()
    REVERSE = enum.auto()


def users_line(frame: FrameType | None, end: FrameType | None = None) -> Location:
    """The innermost outside Lamina, from `frame` out to `end`."""
    while frame and frame is not end:
        if not (file := frame.f_code.co_filename).startswith(PACKAGE):
            return file, frame.f_lineno
        frame = frame.f_back
    return ()


class Trace:
    """A graph that this thread records within a `with` block, and its tape."""

    def __init__(self, has_autograd: bool = False) -> None:
        # The derivatives that will be taken of what is now recorded, the outermost first.
        self.modes = (Mode.REVERSE,) * AUTOGRAD_ORDER if has_autograd else ()
        self.rules: list[Any] = []  # what _custom knows of those that are being recorded
        self.checks = True  # False within a program that was made with check=False
        self.is_rehearsal = False  # True while what is recorded will only be compared, and dropped
        self.tape: list[Step] = []
        self.captured: list[Any] = []  # the tensors that were copied in
        self.has_made_objects = False  # an array of them, for NumPy
        self.is_watching = False  # what NumPy does with those
        self.calls: dict[Any, Any] = {}  # what _nesting knows of those made in the current body
        self.depth = 0  # of that body
        self._location: Location = ()  # that the graph was last given

    def __enter__(self) -> Self:
        self.graph = _core.graph_open()
        self._outer, current.trace = current.trace, self
        self._opener: FrameType | None = sys._getframe(1)
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        if self.is_watching:
            _nests.stop_watching()
        if isinstance(error, Exception) and self.has_made_objects:
            error.add_note(_OBJECTS)
        current.trace, self._opener, self.calls = self._outer, None, {}
        _core.graph_close(self.graph)

    @contextmanager
    def in_body(self) -> Iterator[None]:
        """For the function that gives the body of a scan or a call."""
        outer, self.calls = self.calls, {}
        self.depth += 1
        try:
            yield
        finally:
            self.calls = outer
            self.depth -= 1

    @contextmanager
    def differentiated(self, *modes: Mode) -> Iterator[None]:
        """For a function that these derivatives, and no others, will be taken of."""
        outer, self.modes = self.modes, modes
        try:
            yield
        finally:
            self.modes = outer

    def users_line(self) -> Location:
        """The innermost within the function that is being traced. The line that called the program
        does not count, since the next call may come from another."""
        return users_line(sys._getframe(1), self._opener)

    def add(
        self, function: Callable[..., list["Described"]], *args: Any, location: Location = ()
    ) -> list["Tracer"]:
        if (location := location or self.users_line()) != self._location:
            _core.graph_locate(self.graph, *location)
            self._location = location
        results = function(self.graph, *args)
        self.tape.append(Step(function, args, results, location))
        return [Tracer(self, each) for each in results]

    def replay(
        self, tape: Iterable[Step], given: dict[int, "Tracer"], outputs: Iterable[int]
    ) -> list["Tracer"]:
        """`given` has what stands for the other graph's inputs, and for any of its constants."""
        values = dict(given)
        for function, args, results, location in tape:
            if not (results and results[0][0] in given):
                ours = (
                    Vars(values[var].variable for var in x) if type(x) is Vars else x for x in args
                )
                added = self.add(function, *ours, location=location)
                values.update(zip((x[0] for x in results), added, strict=True))
        return [values[var] for var in outputs]

    def pull_back(
        self, ys: Iterable[Any], cotangents: Iterable[Any] | None, xs: Iterable[Any]
    ) -> list["Tracer"]:
        """The gradient for each x. Without cotangents, there is one scalar y."""
        given = None if cotangents is None else self.vars_of(cotangents)
        return self.add(_core.graph_vjp, self.vars_of(ys), given, self.vars_of(xs))

    def vars_of(self, values: Iterable[Any]) -> Vars:
        return Vars([self.lift(value).variable for value in values])

    def lift(self, value: Any) -> "Tracer":
        """The value as one of this graph's."""
        if isinstance(value, Tracer):
            if value.traced_by is not self:
                raise escaped()
            return value._present() if value._view or value._version else value
        if isinstance(value, float):
            return self.add(_core.graph_number, value)[0]
        if _nests.is_nest(value, self.has_made_objects):
            return self.lift(_nests.joined(value, self.lift))
        value = imported(value)
        kind = kind_of(value) or NUMPY
        if kind.tracks((value,)):
            return self.capture_tracked(kind, value)
        if (distinct := _host.without_repeats(value)) is not value:
            repeated = Vars([self.capture(kind, distinct).variable])
            return self.add(_core.graph_apply, "broadcast_to", repeated, (value.shape,), False)[0]
        return self.capture(kind, value)

    def capture_tracked(self, kind: Kind, value: Any) -> "Tracer":
        raise TypeError(kind.on_capture)

    def capture(self, kind: Kind, value: Any) -> "Tracer":
        """A constant, with a copy of the array or number."""
        if kind.has_autograd and not kind.runs_calls:
            self.captured.append(value)
        flags = isinstance(value, SCALARS) or kind.is_weak(value), isinstance(value, np.integer)
        return self.add(_core.graph_constant, kind.host_copy(value), *flags)[0]


class _Current(threading.local):
    trace: Trace | None = None


current = _Current()


def escaped() -> TypeError:
    return TypeError(
        "a traced value is used outside the call that traced it; "
        "return it from the function, and pass it in as an argument"
    )


@contextmanager
def dropping_nans() -> Iterator[None]:
    """For the part of a composed function that may make NaN, which the rest then leaves out. Its
    operations are unchecked, so `debug_nans` passes over them."""
    if (trace := current.trace) is None:
        raise escaped()
    outer, trace.checks = trace.checks, False
    try:
        yield
    finally:
        trace.checks = outer


def has_tracer(values: Sequence[Any]) -> bool:
    """Within a trace, one in a nested list counts too."""
    if Tracer in map(type, values):
        return True
    trace = current.trace
    return trace is not None and _nests.is_nest(tuple(values), trace.has_made_objects)


def traced(value: Any) -> "Tracer":
    """The value as one of the current trace's."""
    if current.trace is None:
        raise escaped()
    return current.trace.lift(value)


def copy_of(value: Any) -> "Tracer":
    """For a user's function, which may change what it is given in place. It adds no node."""
    x = traced(value)
    return Tracer(x.traced_by, (x.variable, x.shape, x.dtype_name, x.is_weak))


def sized(value: Any) -> Any:
    """A Python integer, traced or not, as the NumPy scalar that numpy.asarray makes of it."""
    if isinstance(value, Tracer) and value.is_weak and value.is_integer and not value.shape:
        return apply("positive", (value,))[0]
    return np.asarray(value)[()] if type(value) is int else value


def apply(
    name: str, inputs: Sequence[Any], params: tuple[Any, ...] = (), check: bool = True
) -> list["Tracer"]:
    trace = current.trace
    if trace is None:
        raise escaped()
    if not all(type(x) is Tracer or type(x) is float for x in inputs):
        inputs = _with_wide_integers(inputs)
    if not _PLAIN.issuperset(map(type, params)):
        refuse_tracked_params(name, params)
        params = tuple([_plain(name, param) for param in params])
    return trace.add(_core.graph_apply, name, trace.vars_of(inputs), params, check and trace.checks)


_PLAIN = frozenset({bool, int, float, str, type(None)})


def _plain(name: str, param: Any) -> Any:
    """A parameter as a tape keeps it: hashable, and safe from later changes."""
    if isinstance(param, Tracer):
        raise TypeError(
            f"{name}: only arrays can be traced, not an operation's other parameters; write that "
            "one into the function, or pass it by position and list it in static_argnums"
        )
    if hasattr(param, "tolist"):
        param = param.tolist()
    return tuple([_plain(name, x) for x in param]) if isinstance(param, list | tuple) else param


def refuse_tracked_params(name: str, params: tuple[Any, ...]) -> None:
    tensors = [param for param in params if hasattr(param, "requires_grad")]
    if any((kind_of(tensor) or NUMPY).tracks((tensor,)) for tensor in tensors):
        raise TypeError(
            f"{name}: alpha and the like are plain numbers, so a tensor's gradient would be lost; "
            "multiply by the tensor instead"
        )


def _with_wide_integers(inputs: Sequence[Any]) -> list[Any]:
    """An integer is not weak if its value, or its NumPy dtype, is too wide for another input's."""
    dtypes = [x.dtype for x in inputs if isinstance(x, Tracer) and x.is_integer]
    return [
        np.asarray(x) if any(_host.is_wider(x, dtype) for dtype in dtypes) else x for x in inputs
    ]


class Tracer(ArrayMethods):
    """A value within a program that is being traced. It has a shape and a dtype, but no data."""

    __slots__ = ("traced_by", "variable")
    device = None  # the plan decides

    def __init__(self, trace: Trace, described: "Described") -> None:
        self.traced_by, self._view, self._version, self._is_written = trace, None, 0, False
        self.variable, self._shape, self.dtype_name, self.is_weak = described

    def _operate(self, row: str, inputs: Sequence[Any], *params: Any) -> "Tracer":
        return apply(row, inputs, params)[0]

    @property
    def at(self) -> _indexing.At:
        """`x.at[key].set(values)` is x with those replaced. See also `.add`, `.min` and `.max`."""
        return _indexing.At(copy_of(self), traced, apply)

    def _picked(self, key: Any) -> "Tracer":
        picked: Tracer = self.at[key].get()
        return picked

    def _replaced(self, key: Any, value: Any) -> "Tracer":
        """A traced mask picks an unknown number of entries, but they can all be given one value."""
        if not (isinstance(key, Tracer) and key.dtype_name == "bool"):
            value = traced(value)  # whose fraction NumPy would drop, where `at` refuses to
            cast = value if value.is_integer else value.astype(self.dtype_name)
            replaced: Tracer = self.at[key].set(cast)
            return replaced
        if key.shape != self.shape[: key.ndim]:
            raise IndexError(f"a mask has shape {key.shape}, but the array has {self.shape}")
        mask = key.reshape(key.shape + (1,) * (self.ndim - key.ndim))
        entry = np.broadcast_to(traced(value).astype(self.dtype_name), self.shape[key.ndim :])
        return self._operate("where", (mask, entry, self))

    def _become(self, other: "Tracer") -> None:
        x = traced(other)
        self.variable, self.dtype_name, self.is_weak = x.variable, x.dtype_name, x.is_weak

    def copy(self, order: str = "C") -> "Tracer":
        return copy_of(self)

    def to_device(self, device: Any, /, *, stream: None = None) -> "Tracer":
        """The value on "cpu", or on a GPU such as "cuda:0"."""
        if stream is not None:
            raise ValueError("a program runs on the stream of its arguments, and takes no other")
        if (gpu := gpu_named(device)) == _host.CPU:
            return self._operate("to_host", (self,))
        return self._operate("to_device", (self,), gpu)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            raise ValueError(f"api_version must be one of {API_VERSIONS}, not {api_version!r}")
        return sys.modules["lamina"]

    def __repr__(self) -> str:
        return f"Tracer(shape={self.shape}, dtype={self.dtype_name})"

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NDArray[Any]:
        objects = _nests.as_objects(self, dtype, copy)
        self.traced_by.has_made_objects = True
        self.traced_by.is_watching |= _nests.watch_numpy()
        return objects

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value is neither true nor false until the program runs; use lamina.where "
            "or cond in place of `if`, and while_loop in place of `while`; or list the argument in "
            "static_argnums"
        )

    def __index__(self) -> NoReturn:
        raise TypeError(
            "a traced value is no Python number until the program runs; return it from the "
            "program, or list the argument in static_argnums"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "a traced value is no Python number until the program runs; use NumPy's functions in "
            "place of the math module's, or list the argument in static_argnums. To put it in an "
            f"array, {_nests.ADVICE}"
        )

    __int__, __complex__ = __index__, __float__
    item = tolist = __index__
