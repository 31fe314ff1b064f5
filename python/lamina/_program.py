"""Programs: functions that are traced, once for each set of types or at each call, and then run."""

import abc
import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Callable, Container, Hashable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Self, overload
from weakref import WeakValueDictionary

import numpy as np

from lamina import _aliasing, _core, _framework, _host, _nesting, _trace
from lamina._kinds import LAMINA, NUMPY, Kind, imported, kind_of, mixture
from lamina._plan import Plan
from lamina._recording import Recording, type_of
from lamina._retracing import retrace, source_of
from lamina._trace import SCALARS, Tracer
from lamina._trees import LEAF, Tree, flatten

MOST_TRACES = 256  # that one function keeps; the oldest goes first

# Takes an argument's position or keyword, the number of positional arguments, and the argument.
IsStatic = Callable[[int | str, int, Any], bool]
Statics = dict[int | str, Any]
Shapes = tuple[tuple[int, ...], ...]
Recipe = functools.partial["Program"]  # the call that made a program, whose first argument is f

# torch.compile can put a string in its graph, but not a Program.
BY_NAME: WeakValueDictionary[str, "Program"] = WeakValueDictionary()
_serials = itertools.count()


class Traced(NamedTuple):
    recording: Recording
    build: Callable[[tuple[Any, ...]], Any]  # the function's result, from the recording's


class Mapped(abc.ABC):
    """A function whose tape is the same for every size of its batch."""

    @abc.abstractmethod
    def item_shapes(self, arguments: Tree, shapes: Shapes) -> Shapes:
        """What is left of the shapes of the leaves of (args, kwargs), without the batch's axes."""


def _builder(tree: Tree) -> Callable[[tuple[Any, ...]], Any]:
    if tree == LEAF:
        return operator.itemgetter(0)
    return tuple if tree.kind is tuple and set(tree.children) <= {LEAF} else tree.build


def _as_argument(leaf: Any) -> Any:
    if kind_of(leaf) or isinstance(leaf, SCALARS):
        return leaf
    if isinstance(leaf, str | bytes) or callable(leaf):
        raise TypeError(
            f"a program takes arrays and numbers, not {type(leaf).__name__}; "
            "list that argument in static_argnums"
        )
    return array if kind_of(array := imported(leaf)) else _host.as_array(leaf)


def kind_of_results(leaves: Iterable[Any]) -> Kind:
    """NumPy arrays may go with any other kind, since a program may span devices."""
    kinds = {kind for leaf in leaves if (kind := kind_of(leaf))} - {NUMPY}
    if len(kinds) > 1:
        raise mixture("a program", *sorted(kinds, key=lambda kind: kind.name)[:2])
    return kinds.pop() if kinds else LAMINA


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def make_findable(function: Any) -> None:
    """pickle finds a function by its name, which a decorator gives to the program around it."""
    if not inspect.isfunction(function):
        return
    path, module = function.__qualname__, sys.modules.get(function.__module__)
    with suppress(AttributeError):
        while operator.attrgetter(path)(module) is not function:
            path += ".__wrapped__"
        function.__qualname__ = path


def replaced(args: Any, kwargs: Any, others: Statics) -> tuple[list[Any], dict[str, Any]]:
    positional = [others.get(i, arg) for i, arg in enumerate(args)]
    return positional, {name: others.get(name, arg) for name, arg in kwargs.items()}


def _exactly(arg: Any) -> Any:
    """A key that tells apart what only compares equal, such as (2,) and (2.0,), or 0.0 and -0.0."""
    if isinstance(arg, tuple):
        return type(arg), tuple(map(_exactly, arg))
    if isinstance(arg, float | complex | np.inexact):
        return type(arg), np.asarray(arg).tobytes()
    return type(arg), arg


def _key_of(statics: Statics) -> tuple[Any, ...]:
    return tuple([(i, _exactly(arg)) for i, arg in statics.items()])


def _is_record(instance: Any) -> bool:
    """Whether it cannot be changed, and holds only what a method would not mind being traced."""
    parameters = getattr(instance, "__dataclass_params__", None)
    if not (parameters.frozen if parameters else hasattr(instance, "_fields")):
        return False
    return all(kind_of(x) or isinstance(x, float | Tracer) for x in flatten(instance)[0])


class _Call:
    """A call of a program's function, as a function of the leaves of its arguments."""

    def __init__(self, program: "Program", args: Any, kwargs: Any) -> None:
        self._program = program
        self.statics, dynamic = program._separate(args, kwargs)
        given, self.tree = flatten(dynamic)
        if _trace.has_tracer(given):
            raise _trace.escaped()
        self.leaves = tuple(map(_as_argument, given))
        self.kind = kind = kind_of_results(self.leaves)
        if kind.runs_calls:
            self.leaves = tuple([kind.own(x, _host.CPU) for x in self.leaves])
        self.types = tuple(map(type_of, self.leaves))

    def __call__(self, trace: _trace.Trace, inputs: list[Tracer]) -> list[Any]:
        dynamic = self.tree.build(map(_trace.copy_of, inputs))
        results, tree = flatten(self._program._call_with(self.statics, dynamic))
        self.build = _builder(tree)
        return results


class Program:
    """A compiled function. Called within another that is being traced, it is one node of that.

    `check=False` in a call gives NaN for a failed matrix, unless the function has a `check` itself.
    It pickles as its function does, without its traces.
    """

    def __init__(
        self, function: Callable[..., Any], is_static: IsStatic, check: bool, recipe: Recipe
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._recipe = recipe
        self._function, self._is_static, self._check = function, is_static, bool(check)
        self._owner: type | None = None  # the class that it is a method of
        self._traces: dict[Any, Traced] = {}
        self._transforms: dict[Hashable, Program] = {}  # the first that was made of each kind
        self._name = f"program {next(_serials)}"
        BY_NAME[self._name] = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _framework.active.is_compiling():
            if self._owner is not None and args and isinstance(args[0], self._owner):
                return _framework.active.call_outside_graph(self._call, args, kwargs)
            return _framework.active.call_in_graph(self._name, args, kwargs)
        if not kwargs and _trace.current.trace is None:
            plain = _core.fingerprint(args)
            if plain and (traced := self._traces.get(plain[0])):
                recording, leaves = traced.recording, plain[1]
                if not (recording.captured and recording.has_copied_a_parameter()):
                    if recording.kind is not LAMINA:
                        return traced.build(recording.call(leaves, self._check))
                    return traced.build(_core.program_call(recording.program, leaves, self._check))
        return self._call(args, kwargs)

    def _call(self, args: Any, kwargs: dict[str, Any]) -> Any:
        check = self._pop_check(kwargs)
        if _trace.current.trace:
            return self._call_within(_trace.current.trace, args, kwargs, check)
        traced, leaves = _framework.active.look_up(self, args, kwargs)
        return traced.build(traced.recording.call(leaves, check))

    def __set_name__(self, owner: type, name: str) -> None:
        self._owner = owner

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else Method(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        make_findable(self._recipe.args[0])
        return operator.call, (self._recipe,)

    def explain(self, *args: Any, **kwargs: Any) -> str:
        check = self._pop_check(kwargs)
        source, stages = (self._pop_option(kwargs, name, False) for name in ("source", "stages"))
        traced, leaves = self._look_up(args, kwargs)
        return traced.recording.explain(leaves, check, source, stages)

    def plan(self, *args: Any, **kwargs: Any) -> Plan:
        check = self._pop_check(kwargs)
        traced, leaves = self._look_up(args, kwargs)
        return traced.recording.plan(leaves, check)

    @property
    def keeps_traces(self) -> bool:
        """Whether it is traced once for each set of types, whatever it is called with."""
        return self._owner is None and not self._is_retraced(())

    def as_transform_of(self, source: "Program", key: Hashable) -> Self:
        """Shares its traces with each program that was made from `source` in the same way."""
        first = source._transforms.setdefault(key, self)
        self._traces, self._transforms = first._traces, first._transforms
        return self

    def _captures_self(self, args: Any) -> bool:
        """Whether it is a method whose instance cannot go in as arrays, and goes in as it is."""
        if self._owner is None or not args or not isinstance(args[0], self._owner):
            return False
        return self._is_static(0, len(args), args[0]) or not _is_record(args[0])

    def _is_retraced(self, args: Any) -> bool:
        """Nothing tells when an instance's attributes have changed."""
        return self._captures_self(args)

    def _pop_check(self, kwargs: dict[str, Any]) -> bool:
        return self._pop_option(kwargs, "check", self._check)

    def _pop_option(self, kwargs: dict[str, Any], name: str, default: bool) -> bool:
        """Takes a keyword that is meant for Lamina, unless the function has one of that name."""
        if name in kwargs and not _has_parameter(self._function, name):
            return bool(kwargs.pop(name))
        return default

    def _call_within(self, trace: _trace.Trace, args: Any, kwargs: Any, check: bool) -> Any:
        outer, trace.checks = trace.checks, trace.checks and check
        try:
            statics, dynamic = self._separate(args, kwargs)
            leaves, tree = flatten(dynamic)
            return self._add_to(trace, statics, tree, [*map(_trace.copy_of, leaves)])
        finally:
            trace.checks = outer

    def _add_to(
        self, trace: _trace.Trace, statics: Statics, tree: Tree, leaves: list[Tracer]
    ) -> Any:
        def on_leaves(given: list[Tracer]) -> Any:
            return self._call_with(statics, tree.build(given))

        key: Any = self, tree, _key_of(statics), trace.checks, trace.modes, *trace.rules
        try:
            hash(key)
        except TypeError:
            key = None
        callee = _nesting.Callee(self._function, [*statics.values()], on_leaves, key)
        return _nesting.call(trace, callee, leaves)

    def _separate(self, args: Any, kwargs: Any) -> tuple[Statics, Any]:
        """The static arguments, and all the others, with None in their places."""
        given = [*enumerate(args), *kwargs.items()]
        statics = {
            i: arg
            for i, arg in given
            if self._is_static(i, len(args), arg) or (i == "check" and isinstance(arg, bool))
        }
        if self._captures_self(args):
            statics[0] = args[0]
        return statics, replaced(args, kwargs, dict.fromkeys(statics))

    def _call_with(self, statics: Statics, dynamic: Any) -> Any:
        args, kwargs = replaced(dynamic[0], dynamic[1], statics)
        leaves = flatten(dynamic)[0]
        results = self._function(*args, **kwargs)
        _aliasing.require_returned(leaves, flatten(results)[0])
        return results

    def _look_up(self, args: Any, kwargs: Any) -> tuple[Traced, tuple[Any, ...]]:
        """The trace for these arguments, and the leaves to run it on."""
        call = _Call(self, args, kwargs)
        if self._is_retraced(args):
            return self._retrace(call)
        statics = _key_of(call.statics)
        key = call.tree, call.kind, call.types, statics
        try:
            traced = self._traces.get(key)
        except TypeError as error:
            raise TypeError(f"a static argument must be hashable: {error}") from None
        if traced is None or traced.recording.has_copied_a_parameter():
            with _framework.active.gradients_in_sight():
                self._keep(key, traced := self._record(call, statics))
        if not (statics or kwargs) and (plain := _core.fingerprint(args)):
            self._keep(plain[0], traced)
        return traced, call.leaves

    def _record(self, call: _Call, statics: Hashable) -> Traced:
        """A mapped function is called for its first batch, and its tape serves for the others."""
        if not isinstance(self._function, Mapped):
            return Traced(Recording(call, call.kind, call.types), call.build)
        shapes = self._function.item_shapes(call.tree, tuple([x.shape for x in call.types]))
        items = [x._replace(shape=shape) for x, shape in zip(call.types, shapes, strict=True)]
        key = Mapped, call.tree, call.kind, tuple(items), statics
        if (first := self._traces.get(key)) and not first.recording.has_copied_a_parameter():
            with suppress(ValueError):  # a trace raises it again, with the line of this program
                recording = first.recording.with_types(call.types)
                self._keep(key, self._traces.pop(key, first))  # as the newest, so that it lasts
                return first._replace(recording=recording)
        traced = Traced(Recording(call, call.kind, call.types, keeps_tape=True), call.build)
        self._keep(key, traced)
        return traced

    def _retrace(self, call: _Call) -> tuple[Traced, tuple[Any, ...]]:
        recording, captured = retrace(call, source_of(self._function), call.kind, call.types)
        traced = Traced(recording, call.build)
        self._keep(recording, traced)  # a CUDA graph may use its plan for as long as this lives
        return traced, call.leaves + captured

    def _keep(self, key: Any, traced: Traced) -> None:
        self._traces[key] = traced
        if len(self._traces) > 2 * MOST_TRACES:
            for oldest in list(self._traces)[: -2 * MOST_TRACES]:
                self._traces.pop(oldest, None)


class Retraced(Program):
    """A program that traces its function at each call, and so sees what that captures now."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _framework.active.is_compiling():  # which would keep one trace for good
            return _framework.active.call_outside_graph(self._call, args, kwargs)
        return self._call(args, kwargs)

    def _is_retraced(self, args: Any) -> bool:
        return True

    def _add_to(
        self, trace: _trace.Trace, statics: Statics, tree: Tree, leaves: list[Tracer]
    ) -> Any:
        """It is no compiled function, so its operations go into the trace as they are."""
        return self._call_with(statics, tree.build(leaves))


class Method(functools.partial[Any]):
    """A program with an instance as its first argument."""

    func: Program

    def explain(self, *args: Any, **kwargs: Any) -> str:
        return Program.explain(self.func, *self.args, *args, **kwargs)

    def plan(self, *args: Any, **kwargs: Any) -> Plan:
        return Program.plan(self.func, *self.args, *args, **kwargs)


def retraced(f: Callable[..., Any], check: bool = True) -> Program:
    """f as such a program, with no static arguments."""
    return Retraced(f, lambda *_: False, check, functools.partial(retraced, f, check))


def positions(argnums: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, argnums if isinstance(argnums, Iterable) else (argnums,)))


def is_among(chosen: Container[int], i: int | str, count: int) -> bool:
    return isinstance(i, int) and (i in chosen or i - count in chosen)


def is_setting(arg: Any) -> bool:
    """Whether an argument could only be meant as static, where there is no static_argnums."""
    if isinstance(arg, tuple):
        return bool(arg) and all(map(is_setting, arg))
    return isinstance(arg, int | np.integer | str) or callable(arg)


@overload
def compile(
    f: Callable[..., Any], static_argnums: int | Iterable[int] = (), *, check: bool = True
) -> Program: ...
@overload
def compile(
    *, static_argnums: int | Iterable[int] = (), check: bool = True
) -> Callable[[Callable[..., Any]], Program]: ...
def compile(f: Any = ..., static_argnums: int | Iterable[int] = (), *, check: bool = True) -> Any:
    """f as a program, traced once for each set of shapes, dtypes, devices and static arguments.

    Arguments and results may be nested tuples, lists and dicts. An array that f captures is copied
    when f is traced, and must not require a gradient. With `check=False`, a failed matrix gives
    NaN, and no GPU is waited for. Without f, it gives a decorator. A method is traced at each
    call, unless its instance is a frozen dataclass or a named tuple of arrays and floats.
    """
    if f is ...:
        return functools.partial(compile, static_argnums=positions(static_argnums), check=check)
    if not callable(f):
        raise TypeError(f"compile takes a function, not {type(f).__name__}")
    static = positions(static_argnums)
    recipe = functools.partial(compile, f, static, check=check)
    if isinstance(f, Program) and not static:
        return Program(f._function, f._is_static, check and f._check, recipe)
    return Program(f, lambda i, count, _: is_among(static, i, count), check, recipe)


def _as_program(f: Callable[..., Any]) -> Program | Method:
    return f if isinstance(f, (Program, Method)) else compile(f)


def plan(f: Callable[..., Any], *args: Any, **kwargs: Any) -> Plan:
    """The plan that `explain` describes, as named tuples for a test or a tool to read."""
    return _as_program(f).plan(*args, **kwargs)


def explain(f: Callable[..., Any], *args: Any, **kwargs: Any) -> str:
    """The plan of f for such arguments: its steps, their kernels, and the memory that it needs.

    With `source=True`, the source of each kernel that was generated for a GPU follows its step.
    With `stages=True`, the program's graph comes first, as it is after each stage of compiling.
    """
    return _as_program(f).explain(*args, **kwargs)
