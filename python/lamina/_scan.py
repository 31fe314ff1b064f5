"""Loops over a leading time axis."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lamina import _core, _trace
from lamina._kinds import outside_torch_graph, torch_is_compiling
from lamina._program import compile
from lamina._trace import Trace, Tracer
from lamina._trees import Tree, flatten

Body = Callable[[Any, Any], tuple[Any, Any]]


def scan(
    f: Body, init: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each x along the first axis of xs, from `init`.

    Returns the last carry, and the ys stacked. All may be nested tuples, lists and dicts. The
    initial carry is broadcast and promoted to what f returns. Without xs, give a `length`.
    """
    if torch_is_compiling():
        return outside_torch_graph(scan, f, init, xs, length, reverse)
    if _trace.current.trace is None:
        program = compile(lambda init, xs: scan(f, init, xs, length, reverse))
        result: tuple[Any, Any] = program(init, xs)
        return result
    if length is not None and operator.index(length) < 0:
        raise ValueError(f"scan: length is {length}, but must not be negative")
    trace = _trace.current.trace
    (carries, carry_tree), (sliced, x_tree) = flatten(init), flatten(xs)
    carries, sliced = list(map(trace.lift, carries)), list(map(trace.lift, sliced))

    # f may look at its carry's shape, so it is traced again whenever that turns out too narrow.
    while True:
        trace.add(_core.scan_begin, -1 if length is None else length, reverse)
        try:
            step = f(_bound(trace, carries, carry_tree, True), _bound(trace, sliced, x_tree, False))
            if not (isinstance(step, tuple | list) and len(step) == 2):
                raise TypeError("scan: the body must return a pair (carry, y); y may be None")
            following = list(map(trace.lift, carry_tree.leaves_of(step[0], "scan: the new carry")))
            ys, y_tree = flatten(step[1])
            ids = trace.vars_of(following + ys)
            types = list(map(_type_for_both, carries, following))
        except BaseException:
            trace.add(_core.scan_cancel)
            raise
        if types == list(map(_type_of, carries)):
            break
        trace.add(_core.scan_cancel)
        carries = list(map(_with_type, carries, types))

    results = trace.add(_core.scan_end, ids)
    return carry_tree.build(results[: len(carries)]), y_tree.build(results[len(carries) :])


def _bound(trace: Trace, outer: list[Tracer], tree: Tree, carries: bool) -> Any:
    return tree.build([trace.add(_core.scan_bind, trace.vars_of([x]), carries)[0] for x in outer])


class _Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    is_weak: bool


def _type_of(x: Tracer) -> _Type:
    return _Type(x.shape, x.dtype_name, x.is_weak)


def _type_for_both(carry: Tracer, following: Tracer) -> _Type:
    """The graph's own rules give it. The node is never used, so it costs nothing."""
    pairs = zip(reversed(carry.shape), reversed(following.shape), strict=False)
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(f"scan: a carry is {carry.shape}, but the body makes it {following.shape}")
    both = _trace.apply("add", (carry, following))[0]
    return _Type(both.shape, both.dtype_name, carry.is_weak and following.is_weak)


def _with_type(carry: Tracer, wanted: _Type) -> Tracer:
    if _type_of(carry) == wanted:
        return carry
    if carry.is_weak and carry.is_integer and "int" in wanted.dtype and not wanted.is_weak:
        carry = carry + np.zeros((), wanted.dtype)  # which is checked, where astype would wrap
    elif carry.dtype_name != wanted.dtype or not wanted.is_weak:
        carry = carry.astype(wanted.dtype)
    return _trace.apply("broadcast_to", (carry,), (wanted.shape,))[0]
