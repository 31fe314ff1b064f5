"""A function of a flat list of arrays, as it was traced for one set of their types."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import _core, _framework, _host, _tape
from lamina._host import CPU
from lamina._kinds import NUMPY, Kind, kind_of
from lamina._plan import VIA_LIBRARY, Plan, read_plan
from lamina._trace import Trace, Tracer, apply

Positions = tuple[int, ...]  # among a recording's inputs, or its results
Shapes = tuple[tuple[int, ...], ...]

MOST_SIZES = 64  # of a batch, for which one recording keeps its replays; the oldest goes first


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    gpu: int
    is_weak: bool = False
    is_movable: bool = False  # it goes to any device that needs it, as a constant does
    is_sized: bool = False  # it is one of NumPy's integers, which are weak only beside floats


def type_of(leaf: Any) -> Type:
    kind = kind_of(leaf)
    if kind is None or kind is NUMPY:
        array = np.asarray(leaf)
        dtype, is_sized = _host.dtype_name(array.dtype), isinstance(leaf, np.integer)
        return Type(array.shape, dtype, CPU, kind is None, is_sized=is_sized)
    gpu = kind.gpu_of(leaf)  # which refuses what has no shape
    return Type(tuple(map(int, leaf.shape)), kind.dtype_of(leaf), gpu, kind.is_weak(leaf))


def _capsule_without_data(type_: Type) -> object:
    code, strides = _host.code_named(type_.dtype), (0,) * len(type_.shape)
    return _core.make_capsule(None, 0, code, type_.gpu, type_.shape, strides, False)


def row_major_capsule(type_: Type, address: int = 0) -> object:
    """For planning, which reads no data."""
    code, shape = _host.code_named(type_.dtype), type_.shape
    strides = tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
    return _core.make_capsule(None, address, code, type_.gpu, shape, strides, False)


def add_input(trace: Trace, type_: Type) -> Tracer:
    code, flags = _host.code_named(type_.dtype), (type_.is_weak, type_.is_movable, type_.is_sized)
    return Tracer(trace, _core.graph_input(trace.graph, code, type_.shape, *flags))


def _scaled_or_nan(factor: Tracer, slope: Tracer) -> Tracer:
    """NaN where the slope may have underflowed, if the factor could make a normal number of what
    that lost."""
    limits, product = np.finfo(slope.dtype), factor * slope
    least = abs(factor) * float(limits.smallest_normal)
    [doubtful] = apply("where", (abs(factor) > 2 / float(limits.eps), least, 0.0))
    return apply("where", (abs(product) < doubtful, math.nan, product))[0]


class Recording:
    """Its results are of `kind`. It keeps its tape for autograd, or if asked, and makes derivatives
    from that: the function is never called again, since what it captures may have changed."""

    def __init__(
        self,
        function: Callable[[Trace, list[Tracer]], Iterable[Any]],
        kind: Kind,
        types: Sequence[Type],
        keeps_tape: bool = False,
    ) -> None:
        self.kind, self.types = kind, types
        self._may_give_numpy = kind.at(CPU) is NUMPY
        with Trace(kind.has_autograd) as trace:
            inputs = [add_input(trace, type_) for type_ in types]
            self._inputs = trace.vars_of(inputs)
            self._results = trace.vars_of(function(trace, inputs))
            self.program = _core.program_create(trace.graph, self._results)
        self._tape = trace.tape if keeps_tape or kind.has_autograd else []
        self.captured = trace.captured
        self.wrappers: dict[Any, Any] = {}  # what the kind's owner calls in its place
        self._pullbacks: dict[Any, Recording] = {}
        self._with_gradients: dict[Positions, Recording | None] = {}
        self._scalings: dict[tuple[Positions, bool], Recording] = {}
        self._generalized: dict[Positions, Recording] = {}
        self._pushforwards: dict[tuple[Positions, Positions], Recording] = {}
        self._sized: dict[Any, Recording] = {}
        self._reached: dict[Positions, Positions] = {}
        self._used: dict[tuple[Positions, Positions], Positions] = {}

    @functools.cached_property
    def result_types(self) -> list[Type]:
        capsules = tuple(map(_capsule_without_data, self.types))
        return [Type(*each) for each in _core.program_infer(self.program, capsules)]

    @functools.cached_property
    def _shapes(self) -> Shapes:
        return tuple([type_.shape for type_ in self.types])

    @functools.cached_property
    def _gpu(self) -> int:
        return max((type_.gpu for type_ in (*self.types, *self.result_types)), default=CPU)

    @functools.cached_property
    def _makers(self) -> list[Callable[[], Any]]:
        return [self.kind.at(t.gpu).maker(t.shape, t.dtype, t.gpu) for t in self.result_types]

    def call(self, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        """Runs, through the owner of the leaves if that is tracking or tracing them."""
        if self.kind.runs_calls:
            return self.kind.call(self, leaves, check)
        if not self.kind.intercepts(leaves):
            return self.run(leaves, check)
        return _framework.active.call_tracked(self, leaves, check)

    def run(self, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        results = tuple(map(operator.call, self._makers))
        stream = 0 if self._gpu == CPU else self.kind.stream(self._gpu)
        _core.program_run(self.program, tuple(leaves), results, check, stream)
        if not self._may_give_numpy:
            return results
        return tuple([x[()] if type(x) is np.ndarray and x.ndim == 0 else x for x in results])

    def explain(self, leaves: Sequence[Any], check: bool, source: bool, stages: bool) -> str:
        return _core.program_explain(self.program, tuple(leaves), check, source, stages, False)

    def plan(self, leaves: Sequence[Any], check: bool) -> Plan:
        as_json = _core.program_explain(self.program, tuple(leaves), check, False, False, True)
        return read_plan(as_json)

    def may_wait(self) -> bool:
        """Whether the host may wait for a GPU's stream, even in a run that checks nothing."""
        # The plan is made for arrays that lie apart, which it never reads.
        steps = self.plan(
            [row_major_capsule(x, i + 1 << 44) for i, x in enumerate(self.types)], False
        ).steps
        has_while = any(step.function is _core.while_begin for step in self._tape)
        waiting = {"transfer", "print", "loop"} if has_while else {"transfer", "print"}
        return any(x.kind in waiting or (x.kernel or "").startswith(VIA_LIBRARY) for x in steps)

    @property
    def contents(self) -> tuple[Any, ...]:
        """All that it takes to record it again: the types, the inputs, the tape and the results."""
        return self.types, self._inputs, self._tape, self._results

    def has_copied_a_parameter(self) -> bool:
        """Whether a tensor that was captured as a constant now requires a gradient."""
        return any(tensor.requires_grad for tensor in self.captured)

    @functools.cached_property
    def squares(self) -> Positions:
        """The inputs that are square matrices."""
        shapes = enumerate(self._shapes)
        return tuple([i for i, shape in shapes if len(shape) > 1 and shape[-1] == shape[-2] > 1])

    def with_types(self, types: Sequence[Type]) -> "Recording":
        """The same steps, for inputs of other types."""
        recording = Recording(self._replay, self.kind, types)
        recording.captured = self.captured
        return recording

    def resized(self, shapes: Shapes) -> "Recording":
        """`with_types`, for other shapes alone; and kept."""
        if shapes == self._shapes:
            return self
        types = (x._replace(shape=shape) for x, shape in zip(self.types, shapes, strict=True))
        return self._sized.get(shapes) or self._keep_sized(shapes, self.with_types([*types]))

    def mapped(self, xs: Positions, size: int) -> "Recording":
        """For a batch of items, which the xs and the `reached` results have along a new axis 0."""

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            batches = trace.vars_of([inputs[i] for i in xs])
            items = iter(trace.add(_core.vmap_begin, -1, batches, (0,) * len(xs)))
            # A derivative within the body can be taken only for values of the body.
            given = [
                next(items) if i in xs else apply("identity", (x,))[0] for i, x in enumerate(inputs)
            ]
            results = self._replay(trace, given)
            axes = tuple([0 if i in self.reached(xs) else None for i in range(len(results))])
            return trace.add(_core.vmap_end, trace.vars_of(results), axes)

        if known := self._sized.get((xs, size)):
            return known
        types = [
            x._replace(shape=(size, *x.shape)) if i in xs else x for i, x in enumerate(self.types)
        ]
        return self._keep_sized((xs, size), Recording(function, self.kind, types))

    def _keep_sized(self, key: Any, recording: "Recording") -> "Recording":
        self._sized[key] = recording
        for oldest in list(self._sized)[:-MOST_SIZES]:
            self._sized.pop(oldest, None)
        return recording

    def with_general(self, matrices: Positions) -> "Recording":
        """The same function, where those inputs need not stay symmetric as they vary."""

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            marked = {i: apply("general_matrix", (inputs[i],))[0] for i in matrices}
            return self._replay(trace, [marked.get(i, x) for i, x in enumerate(inputs)])

        if matrices not in self._generalized:
            self._generalized[matrices] = Recording(function, self.kind, self.types)
        return self._generalized[matrices]

    def _between(self, xs: Positions, ys: Positions) -> dict[int, str]:
        dtypes = {self._inputs[i]: self.types[i].dtype for i in xs}
        return _tape.between(self._tape, dtypes, [self._results[i] for i in ys])

    def used(self, xs: Positions, ys: Positions) -> Positions:
        """Those of the xs that a gradient of the ys can reach."""
        if (known := self._used.get((xs, ys))) is None:
            between = self._between(xs, ys)
            known = self._used[xs, ys] = tuple([i for i in xs if self._inputs[i] in between])
        return known

    def reached(self, xs: Positions) -> Positions:
        """The results whose values may depend on the xs."""
        if (known := self._reached.get(xs)) is None:
            inputs = [self._inputs[i] for i in xs]
            known = self._reached[xs] = _tape.dependents(self._tape, inputs, self._results)
        return known

    def pull_back(
        self,
        trace: Trace,
        inputs: list[Tracer],
        xs: Positions,
        ys: Positions,
        cotangents: Iterable[Any],
    ) -> list[Tracer]:
        """Adds the gradients of the xs to another trace. The value's run has done the printing."""
        results = self._replay(trace, inputs, _tape.without_prints(self._tape))
        return trace.pull_back([results[i] for i in ys], cotangents, [inputs[i] for i in xs])

    def pullback(
        self,
        xs: Positions,
        ys: Positions,
        kind: Kind | None = None,
        cotangent_types: tuple[Type, ...] | None = None,
    ) -> "Recording":
        """From the inputs and then the cotangents of the ys, to the gradients of the xs. By default
        the cotangents are like the ys."""

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            return self.pull_back(trace, inputs, xs, ys, inputs[len(self.types) :])

        key = xs, ys, kind, cotangent_types
        if key not in self._pullbacks:
            types = [*self.types, *(cotangent_types or (self.result_types[i] for i in ys))]
            self._pullbacks[key] = Recording(function, kind or self.kind, types)
        return self._pullbacks[key]

    def pushforward(self, xs: Positions, ys: Positions) -> "Recording":
        """From the inputs and then the tangents of the xs, to those of the ys."""

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            tape = _tape.for_forward_mode(_tape.without_prints(self._tape))
            results = self._replay(trace, inputs, tape)
            ends = [inputs[i] for i in xs], inputs[len(self.types) :], [results[i] for i in ys]
            return trace.add(_core.graph_jvp, *map(trace.vars_of, ends))

        if (xs, ys) not in self._pushforwards:
            types = [*self.types, *(self.types[i] for i in xs)]
            self._pushforwards[xs, ys] = Recording(function, self.kind, types)
        return self._pushforwards[xs, ys]

    def with_gradient(self, xs: Positions) -> "Recording | None":
        """From the inputs, to the one scalar result and then its gradients for the xs that it uses.

        None unless those are known, but for a factor, before the cotangent is. They are not if they
        pass through half precision, or a narrower dtype than the result's: without the factor they
        may leave its range.
        """

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            results = self._replay(trace, inputs)
            return results + trace.pull_back(
                results, None, [inputs[i] for i in self.used(xs, (0,))]
            )

        if xs not in self._with_gradients:
            is_known = (
                [type_.shape for type_ in self.result_types] == [()]
                and (dtype := self.result_types[0].dtype) in ("float32", "float64")
                and {dtype, "float64"}.issuperset(self._between(xs, (0,)).values())
            )
            self._with_gradients[xs] = (
                Recording(function, self.kind, self.types) if is_known else None
            )
        return self._with_gradients[xs]

    def scaling(self, xs: Positions, is_guarded: bool) -> "Recording":
        """From a cotangent and then the gradients of `with_gradient`, to those of a pullback."""

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            cotangent, *slopes = inputs
            scaled = _scaled_or_nan if is_guarded else operator.mul
            return [scaled(cotangent.astype(slope.dtype_name), slope) for slope in slopes]

        if (xs, is_guarded) not in self._scalings:
            types = [self.result_types[0], *(self.types[i] for i in xs)]
            self._scalings[xs, is_guarded] = Recording(function, self.kind, types)
        return self._scalings[xs, is_guarded]

    def _replay(
        self, trace: Trace, inputs: list[Tracer], tape: list[_tape.Step] | None = None
    ) -> list[Tracer]:
        given = dict(zip(self._inputs, inputs, strict=False))
        return trace.replay(self._tape if tape is None else tape, given, self._results)
