"""Control flow that depends on traced values: `while_loop`, `fori_loop` and `cond`."""

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from lamina import _core, _framework, _trace
from lamina._creation import zeros
from lamina._kinds import is_foreign_tracer
from lamina._program import retraced
from lamina._scan import LoopBody, scan
from lamina._tape import Vars
from lamina._trace import Trace, Tracer, copy_of
from lamina._trees import Tree, flatten


def while_loop(
    cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any, max_steps: int | None = None
) -> Any:
    """Runs `carry = body(carry)` for as long as `cond(carry)` holds, from `init`.

    Returns the last carry, which may be nested, and keeps its shapes and dtypes. Under `vmap`, each
    item stops by itself. A gradient needs `max_steps`. If the condition still holds after so many
    steps, the call raises RuntimeError; under `check=False`, that item's floats are NaN.
    """
    if _framework.active.is_compiling():
        return _framework.active.call_outside_graph(while_loop, cond, body, init, max_steps)
    if max_steps is not None and operator.index(max_steps) < 0:
        raise ValueError(f"while_loop: max_steps is {max_steps}, but must not be negative")
    if (trace := _trace.current.trace) is None:
        return _run(lambda init: while_loop(cond, body, init, max_steps), body, init)

    leaves, tree = flatten(init)

    def holds(carry: list[Any]) -> Tracer:
        return trace.lift(cond(tree.build(map(copy_of, carry))))

    def step(carry: Any, _: None) -> tuple[Any, Tracer]:
        following = tree.leaves_of(body(carry), "while_loop: the new carry")
        return tree.build(following), holds(following)

    loop = LoopBody("while_loop", trace, step, tree, flatten(None)[1], [])
    bound = -1 if max_steps is None else operator.index(max_steps)
    initial = list(map(copy_of, leaves))
    carries = trace.add(
        _core.while_begin, trace.vars_of([holds(initial)]), bound, trace.vars_of(initial)
    )
    with _cancelled_on_error(trace):
        first = loop.record(carries)
    values, condition = Vars(first.outputs[:-1]), Vars(first.outputs[-1:])
    results = trace.add(_core.while_end, condition, values, trace.checks)
    if not trace.is_rehearsal:
        loop.require_alike(first, sys.maxsize)
    return tree.build(results)


def fori_loop(
    lower: Any,
    upper: Any,
    body: Callable[[Any, Any], Any],
    init: Any,
    max_steps: int | None = None,
) -> Any:
    """Runs `carry = body(i, carry)` for each i in `range(lower, upper)`, from `init`.

    Returns the last carry. If a bound is traced this is a `while_loop`, whose gradient needs
    `max_steps`; otherwise it is a `scan`.
    """
    if _framework.active.is_compiling():
        return _framework.active.call_outside_graph(fori_loop, lower, upper, body, init, max_steps)
    if _trace.current.trace is None:
        return _run(lambda init: fori_loop(lower, upper, body, init, max_steps), body, init)
    lower, upper = _promoted(_bound(lower, "lower"), _bound(upper, "upper"))
    tree = flatten(init)[1]

    def step(state: tuple[Any, Any]) -> tuple[Any, Any]:
        carry, i = state
        return _steady(tree, carry, lambda: body(copy_of(i), carry)), i + 1

    if isinstance(lower, int) and isinstance(upper, int):
        length = max(upper - lower, 0)
        if max_steps is None or length <= max_steps:
            return scan(lambda state, _: (step(state), None), (init, lower), length=length)[0][0]
    return while_loop(lambda state: state[1] < upper, step, (init, lower), max_steps)[0]


def cond(
    pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands)` if the scalar `pred` is true, and else `false_fun(*operands)`.

    Both must give the same structure and shapes. Both are computed, but the one that is not taken
    raises nothing, and adds nothing to a derivative. Under `vmap`, each item takes its own.
    """
    if _framework.active.is_compiling():
        return _framework.active.call_outside_graph(cond, pred, true_fun, false_fun, *operands)
    if (trace := _trace.current.trace) is None:
        return _run(lambda pred, xs: cond(pred, true_fun, false_fun, *xs), true_fun, pred, operands)

    pred = trace.lift(pred)
    if pred.dtype_name != "bool":
        pred = pred != 0
    if_true, tree = flatten(_branch(trace, pred, true_fun, operands))
    if_false = tree.leaves_of(
        _branch(trace, ~pred, false_fun, operands), "cond: the false branch's result"
    )
    return tree.build(
        trace.add(_core.graph_choose, trace.vars_of([pred, *pair]))[0]
        for pair in zip(if_true, if_false, strict=True)
    )


def _run(whole: Callable[..., Any], source: Callable[..., Any], *args: Any) -> Any:
    """Traces and runs a call that no trace is around. Its plans are filed under `source`."""
    whole.__wrapped__ = source  # type: ignore[attr-defined]
    return retraced(whole)(*args)


@contextmanager
def _cancelled_on_error(trace: Trace) -> Iterator[None]:
    """For recording a body that has been begun."""
    try:
        yield
    except BaseException:
        with suppress(Exception):  # the graph's own error, which it keeps
            trace.add(_core.scan_cancel)
        raise


def _branch(trace: Trace, is_taken: Tracer, f: Callable[..., Any], operands: Any) -> Any:
    leaves, tree = flatten(operands)
    trace.add(_core.branch_begin, trace.vars_of([is_taken]))
    with _cancelled_on_error(trace), trace.in_body():
        leaves, tree = flatten(f(*tree.build(map(copy_of, leaves))))
        values = trace.vars_of(leaves)
    return tree.build(trace.add(_core.branch_end, values))


def _bound(value: Any, name: str) -> int | Tracer:
    with suppress(TypeError):
        return operator.index(value)
    is_traced = isinstance(value, Tracer) or is_foreign_tracer(value)
    if is_traced and (bound := copy_of(value)).is_integer and not bound.shape:
        return bound
    raise TypeError(f"fori_loop: {name} must be a scalar integer, but is {value!r}")


def _promoted(lower: int | Tracer, upper: int | Tracer) -> tuple[int | Tracer, int | Tracer]:
    """The counter has the dtype of `lower`, and would wrap round if that could not hold `upper`."""
    if isinstance(lower, int) or lower.is_weak:
        return lower, upper
    widened = upper + zeros((), lower.dtype)
    return (lower.astype(widened.dtype), widened) if widened.is_integer else (lower, upper)


def _steady(tree: Tree, carry: Any, step: Callable[[], Any]) -> Any:
    """The next carry. A scan would let its shapes change, where a while loop would not."""
    shapes = [x.shape for x in flatten(carry)[0]]
    following = list(map(copy_of, tree.leaves_of(step(), "fori_loop: the new carry")))
    for i, (shape, x) in enumerate(zip(shapes, following, strict=True)):
        if x.shape != shape:
            raise ValueError(
                f"fori_loop: a step turns the shape of carry {i} from {shape} into {x.shape}; "
                "start it with the shape that it is to keep"
            )
    return tree.build(following)
