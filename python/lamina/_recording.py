"""A function of a flat list of arrays, as it was traced for one set of their types."""

import functools
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import _core, _host, _trace
from lamina._host import CPU
from lamina._kinds import NUMPY, PYTORCH, Kind, kind_of
from lamina._trace import Trace, Tracer

Positions = tuple[int, ...]  # among a recording's inputs, or its results


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    gpu: int
    is_weak: bool = False


def type_of(leaf: Any) -> Type:
    kind = kind_of(leaf)
    if kind is None or kind is NUMPY:
        array = np.asarray(leaf)
        return Type(array.shape, _host.dtype_name(array.dtype), CPU, kind is None)
    return Type(tuple(map(int, leaf.shape)), kind.dtype_of(leaf), kind.gpu_of(leaf))


def _capsule_without_data(type_: Type) -> object:
    code, strides = _host.code_named(type_.dtype), (0,) * len(type_.shape)
    return _core.make_capsule(None, 0, code, type_.gpu, type_.shape, strides, False)


def _input(trace: Trace, type_: Type) -> Tracer:
    code = _host.code_named(type_.dtype)
    return Tracer(trace, _core.graph_input(trace.graph, code, type_.shape, type_.is_weak))


@functools.cache
def _autograd_call() -> Callable[..., tuple[Any, ...]]:
    from lamina import _autograd  # which imports PyTorch

    return _autograd.call


class Recording:
    """Its results are of `kind`. For PyTorch it keeps a tape, from which its gradients are made:
    the function is never called again, since what that captures may have changed."""

    def __init__(
        self,
        function: Callable[[Trace, list[Tracer]], Iterable[Any]],
        kind: Kind,
        types: Sequence[Type],
    ) -> None:
        self.kind, self.types = kind, types
        with _trace.tracing(has_tape=kind is PYTORCH) as trace:
            inputs = [_input(trace, type_) for type_ in types]
            self._inputs = trace.vars_of(inputs)
            self._results = trace.vars_of(function(trace, inputs))
            self.program = _core.program_create(trace.graph, self._results)
        self._tape = trace.tape or []
        self._captured = trace.captured if kind is PYTORCH else []
        self._was_blind = bool(self._captured) and not sys.modules["torch"].is_grad_enabled()
        self._derivatives: dict[tuple[Positions, Positions | None], Recording] = {}
        self._scalings: dict[Positions, Recording] = {}

    @functools.cached_property
    def result_types(self) -> list[Type]:
        capsules = tuple(map(_capsule_without_data, self.types))
        return [Type(*each) for each in _core.program_infer(self.program, capsules)]

    @functools.cached_property
    def _gpu(self) -> int:
        return max((type_.gpu for type_ in (*self.types, *self.result_types)), default=CPU)

    @functools.cached_property
    def _makers(self) -> list[Callable[[], Any]]:
        return [self.kind.at(t.gpu).maker(t.shape, t.dtype, t.gpu) for t in self.result_types]

    def call(self, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        """Runs, as a node of autograd's graph if that is following any of the leaves."""
        if not self.kind.tracks(leaves):
            return self.run(leaves, check)
        return _autograd_call()(Recording.run, self, leaves, check)

    def run(self, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        self.kind.refuse_tracers()
        results = tuple(map(operator.call, self._makers))
        stream = 0 if self._gpu == CPU else self.kind.stream(self._gpu)
        _core.program_run(self.program, tuple(leaves), results, check, stream)
        if self.kind is PYTORCH:
            return results
        return tuple([x[()] if type(x) is np.ndarray and x.ndim == 0 else x for x in results])

    def explain(self, leaves: Sequence[Any], check: bool, source: bool) -> str:
        return _core.program_explain(self.program, tuple(leaves), check, source)

    def may_hide_a_gradient(self) -> bool:
        """Whether autograd may now want one for a tensor that was captured as a constant."""
        if self._was_blind:
            return bool(sys.modules["torch"].is_grad_enabled())
        return bool(self._captured) and self.kind.tracks(self._captured)

    def pullback(self, xs: Positions, ys: Positions) -> "Recording":
        """From the inputs and then the cotangents of the ys, to the gradients of the xs."""

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            results, cotangents = self._replay(trace, inputs), inputs[len(self.types) :]
            return trace.pull_back([results[i] for i in ys], cotangents, [inputs[i] for i in xs])

        if (xs, ys) not in self._derivatives:
            types = [*self.types, *(self.result_types[i] for i in ys)]
            self._derivatives[xs, ys] = Recording(function, self.kind, types)
        return self._derivatives[xs, ys]

    def with_gradient(self, xs: Positions) -> "Recording | None":
        """From the inputs, to the one scalar result and then its gradients for the xs.

        None unless those are known, but for a factor, before the cotangent is. In half precision
        they are not: they may underflow without the factor.
        """
        if known := self._derivatives.get((xs, None)):
            return known
        types = *self.result_types, *(self.types[i] for i in xs)
        if [type_.shape for type_ in self.result_types] != [()] or any(
            type_.dtype not in ("float32", "float64") for type_ in types
        ):
            return None

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            results = self._replay(trace, inputs)
            return results + trace.pull_back(results, None, [inputs[i] for i in xs])

        return self._derivatives.setdefault((xs, None), Recording(function, self.kind, self.types))

    def scaling(self, xs: Positions) -> "Recording":
        """From a cotangent and then the gradients of `with_gradient`, to those of a pullback.

        That is their product; but it is taken as a gradient, where a zero outweighs an infinity.
        """

        def function(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
            cotangent, *slopes = inputs
            steps = [_trace.apply("zeros_like", (slope,))[0] for slope in slopes]
            rises = [(step * slope).sum() for step, slope in zip(steps, slopes, strict=True)]
            return trace.pull_back(rises, [cotangent] * len(rises), steps)

        if xs not in self._scalings:
            types = [self.result_types[0], *(self.types[i] for i in xs)]
            self._scalings[xs] = Recording(function, self.kind, types)
        return self._scalings[xs]

    def _replay(self, trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
        values = dict(zip(self._inputs, inputs, strict=False))
        trace.replay(self._tape, values)
        return [values[var] for var in self._results]
