"""Loops over a leading time axis."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import _core, _framework, _tape, _trace
from lamina._program import retraced
from lamina._trace import Trace, Tracer, copy_of
from lamina._trees import Tree, flatten

Body = Callable[[Any, Any], tuple[Any, Any]]


def scan(
    f: Body, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each x along the first axis of xs, from `init`.

    Returns the last carry, and the ys stacked. All may be nested tuples, lists and dicts. Without
    xs, give a `length`. f is traced, not called at each step, so it must do the same at each call.
    """
    if _framework.active.is_compiling():
        return _framework.active.call_outside_graph(scan, f, init, xs, length, reverse)
    if _trace.current.trace is None:

        def whole(init: Any, xs: Any) -> Any:
            return scan(f, init, xs, length, reverse)

        whole.__wrapped__ = f  # type: ignore[attr-defined]  # which its plans are filed under
        result: tuple[Any, Any] = retraced(whole)(init, xs)
        return result
    if length is not None and operator.index(length) < 0:
        raise ValueError(f"scan: length is {length}, but must not be negative")
    trace = _trace.current.trace
    (carries, carry_tree), (sliced, x_tree) = flatten(init), flatten(xs)
    carries, sliced = list(map(copy_of, carries)), list(map(copy_of, sliced))
    body = LoopBody("scan", trace, f, carry_tree, x_tree, sliced)

    trace.add(_core.scan_begin, -1 if length is None else operator.index(length), bool(reverse))
    try:
        first = body.record([_bound(carry, is_carry=True) for carry in carries])
    except BaseException:
        trace.add(_core.scan_cancel)
        raise
    results = trace.add(_core.scan_end, first.outputs)
    if not trace.is_rehearsal:
        body.require_alike(first, len(sliced[0]) if sliced else length or 0)
    return carry_tree.build(results[: len(carries)]), first.y_tree.build(results[len(carries) :])


def _bound(outer: Tracer, is_carry: bool) -> Tracer:
    trace = outer.traced_by
    return trace.add(_core.scan_bind, trace.vars_of([outer]), is_carry)[0]


class _Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    is_weak: bool

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"


def _types_of(values: Sequence[Tracer]) -> list[_Type]:
    return [_Type(x.shape, x.dtype_name, x.is_weak) for x in values]


def _stand_in(trace: Trace, type_: _Type) -> Tracer:
    if type_.is_weak:
        scalar = trace.lift(0 if type_.dtype == "int64" else np.zeros((), type_.dtype)[()])
    else:
        scalar = trace.lift(0.0).astype(type_.dtype)
    return _trace.apply("broadcast_to", (scalar,), (type_.shape,))[0] if type_.shape else scalar


class _Step(NamedTuple):
    """What one call of the body recorded."""

    outline: _tape.Outline
    outputs: _tape.Vars  # the new carries, and then the ys
    y_tree: Tree
    before: list[_Type]  # of the carries
    after: list[_Type]

    def is_like(self, other: "_Step") -> bool:
        return self.outline.is_like(other.outline) and self.y_tree == other.y_tree


class LoopBody(NamedTuple):
    """A function that gives a loop's next carry, and other values."""

    name: str  # of the loop, for messages
    trace: Trace
    f: Body
    carry_tree: Tree
    x_tree: Tree
    sliced: list[Tracer]

    def record(self, carries: list[Tracer]) -> _Step:
        trace = self.trace
        slices = [_bound(x, is_carry=False) for x in self.sliced]
        start = len(trace.tape)
        with trace.in_body():
            step = self.f(
                self.carry_tree.build(map(copy_of, carries)),
                self.x_tree.build(map(copy_of, slices)),
            )
        if not (isinstance(step, tuple | list) and len(step) == 2):
            raise TypeError("scan: the body must return a pair (carry, y); y may be None")
        following = [
            trace.lift(x) for x in self.carry_tree.leaves_of(step[0], "scan: the new carry")
        ]
        ys, y_tree = flatten(step[1])
        inputs, outputs = trace.vars_of(carries + slices), trace.vars_of(following + ys)
        tape, in_tape = _tape.without_identities(*_tape.inlined(trace.tape[start:], outputs))
        outline = _tape.outline(tape, inputs, in_tape)
        return _Step(outline, outputs, y_tree, _types_of(carries), _types_of(following))

    def _rehearse(self, types: list[_Type]) -> _Step:
        """Calls the body on carries of these types, and leaves nothing in the graph or its tape."""
        trace, start = self.trace, len(self.trace.tape)
        trace.add(_core.scan_begin, -1, False)
        trace.is_rehearsal = True
        try:
            return self.record([_stand_in(trace, type_) for type_ in types])
        finally:
            trace.is_rehearsal = False
            trace.add(_core.scan_cancel)
            del trace.tape[start:]

    def require_alike(self, first: _Step, length: int) -> None:
        """The graph repeats the first step, whatever the carries become. So the body is called for
        a second step, and on until their types settle, to see that a Python loop would do that."""
        step = first
        for _ in range(length - 1):
            step = self._rehearse(step.after)
            if not step.is_like(first):
                raise _unlike(self.name, first, step)
            if step.after == step.before:
                return


def _unlike(name: str, first: _Step, later: _Step) -> ValueError:
    message = (
        f"{name}: the body does something else when it is called again; pass what changes from "
        "step to step, such as random numbers, in the carry or in a scan's xs"
    )
    if changes := [
        pair for pair in zip(first.before, later.before, strict=True) if len(set(pair)) > 1
    ]:
        was, now = changes[0]
        message += f"; or if it looks at the type of the carry that is {was}, start that as {now}"
    return ValueError(message)
