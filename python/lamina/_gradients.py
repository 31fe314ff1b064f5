"""Derivatives, with JAX's meanings. The graph takes them; this only says of what."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lamina import _core, _framework, _trace
from lamina._elementwise import astype
from lamina._kinds import imported, kind_of
from lamina._program import (
    Program,
    Recipe,
    Retraced,
    is_among,
    is_setting,
    kind_of_results,
    positions,
    retraced,
)
from lamina._recording import Type, type_of
from lamina._trace import Mode, Trace
from lamina._trees import flatten, map_leaves

Argnums = int | tuple[int, ...]


def _watched(value: Any) -> Any:
    """The value with leaves of their own, so that no other use of them counts."""
    return map_leaves(lambda leaf: _trace.apply("identity", (leaf,))[0], value)


def _pull_back(trace: Trace, ys: list[Any], cotangents: list[Any] | None, xs: Any) -> Any:
    leaves, tree = flatten(xs)
    return tree.build(trace.pull_back(ys, cotangents, leaves))


def _unpack_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError("with has_aux=True, the function must return a pair (value, aux)")
    return result[0], result[1]


def _value_of(
    trace: Trace, mode: Mode, has_aux: bool, f: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> tuple[Any, Any]:
    """(value, aux) of a function that is being differentiated."""
    with trace.differentiated(*trace.modes, mode):
        return _unpack_aux(f(*args, **kwargs), has_aux)


# From the variables, the value and aux, to what the program returns.
Finish = Callable[[Trace, Any, Any, Any], Any]


def _by_arguments(
    f: Callable[..., Any],
    argnums: Argnums,
    mode: Mode,
    has_aux: bool,
    check: bool,
    finish: Finish,
    recipe: Recipe,
) -> Program:
    """A derivative with respect to one argument of f, or a tuple of them."""
    if not callable(f):
        raise TypeError(f"a gradient is taken of a function, not of {type(f).__name__}")
    chosen = positions(argnums)

    @functools.wraps(f, updated=())
    def with_derivative(*given: Any, **kwargs: Any) -> Any:
        args, trace = list(given), _trace.current.trace
        assert trace
        if not all(-len(args) <= i < len(args) for i in chosen):
            raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
        for i in {i % len(args) for i in chosen}:
            args[i] = _watched(args[i])
        xs = map_leaves(_trace.copy_of, tuple(args[i] for i in chosen))
        value, aux = _value_of(trace, mode, has_aux, f, *args, **kwargs)
        return finish(trace, xs if isinstance(argnums, tuple) else xs[0], value, aux)

    def is_static(i: int | str, count: int, arg: Any) -> bool:
        is_fixed = is_setting(arg) or (isinstance(f, Program) and f._is_static(i, count, arg))
        return is_fixed and not is_among(chosen, i, count)

    return Retraced(with_derivative, is_static, check, recipe)


def _spelled(argnums: int | Iterable[int]) -> Argnums:
    return positions(argnums) if isinstance(argnums, Iterable) else positions(argnums)[0]


def _differentiated(
    f: Callable[..., Any], argnums: Argnums, has_aux: bool, check: bool, gives_value: bool
) -> Program:
    def finish(trace: Trace, xs: Any, value: Any, aux: Any) -> Any:
        if value is None or isinstance(value, tuple | list | dict):
            raise TypeError(
                f"a gradient needs a scalar, but the function returned {type(value).__name__}; "
                "pass has_aux=True, or use vjp"
            )
        gradient = _pull_back(trace, [value], None, xs)
        if gives_value:
            return (value, aux) if has_aux else value, gradient
        return (gradient, aux) if has_aux else gradient

    recipe = functools.partial(_differentiated, f, argnums, has_aux, check, gives_value)
    return _by_arguments(f, argnums, Mode.REVERSE, has_aux, check, finish, recipe)


def grad(
    f: Callable[..., Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    *,
    check: bool = True,
) -> Program:
    """A program for the gradient of a scalar f, with respect to one argument or a tuple of them.

    Each call traces f again, and so sees what it captures now; `compile(grad(f))` traces it once.
    With `has_aux`, f returns (value, aux), and the program (gradient, aux).
    """
    return _differentiated(f, _spelled(argnums), has_aux, check, gives_value=False)


def value_and_grad(
    f: Callable[..., Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    *,
    check: bool = True,
) -> Program:
    """As `grad`, but the program returns (value, gradient), or ((value, aux), gradient)."""
    return _differentiated(f, _spelled(argnums), has_aux, check, gives_value=True)


def _jacobian(
    f: Callable[..., Any], argnums: Argnums, has_aux: bool, check: bool, mode: Mode
) -> Program:
    def finish(trace: Trace, variables: Any, value: Any, aux: Any) -> Any:
        (xs, x_tree), (ys, y_tree) = flatten(variables), flatten(value)
        ends = trace.vars_of(ys), trace.vars_of(xs)
        blocks = iter(trace.add(_core.graph_jacobian, *ends, mode is Mode.REVERSE))
        jacobian = y_tree.build([x_tree.build(blocks) for _ in ys])
        return (jacobian, aux) if has_aux else jacobian

    recipe = functools.partial(_jacobian, f, argnums, has_aux, check, mode)
    return _by_arguments(f, argnums, mode, has_aux, check, finish, recipe)


def jacfwd(
    f: Callable[..., Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    *,
    check: bool = True,
) -> Program:
    """A program for the Jacobian of f, a column at a time: the better way if f has few inputs.

    It is nested as f's result is, with each leaf nested as the arguments are. A block has the axes
    of its result, and then those of its argument. With `has_aux`, f returns (value, aux), and the
    program (jacobian, aux).
    """
    return _jacobian(f, _spelled(argnums), has_aux, check, Mode.FORWARD)


def jacrev(
    f: Callable[..., Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    *,
    check: bool = True,
) -> Program:
    """As `jacfwd`, but a row at a time: the better way if f has few outputs."""
    return _jacobian(f, _spelled(argnums), has_aux, check, Mode.REVERSE)


def hessian(
    f: Callable[..., Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    *,
    check: bool = True,
) -> Program:
    """A program for the second derivatives of f, which is `jacfwd(jacrev(f))`."""
    argnums = _spelled(argnums)
    return jacfwd(jacrev(f, argnums, has_aux), argnums, has_aux, check=check)


def jvp(
    f: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
    *,
    check: bool = True,
) -> Any:
    """(f(*primals), its derivative along the tangents), and then aux if `has_aux`.

    Each tangent is nested and shaped as its primal is. A result that is an integer or a bool has
    zeros as its tangent.
    """
    if _framework.active.is_compiling():
        return _framework.active.call_outside_graph(jvp, f, primals, tangents, has_aux, check=check)
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError(
            "jvp: primals and tangents must be tuples or lists, with an entry for each argument, "
            f"but are {type(primals).__name__} and {type(tangents).__name__}"
        )

    @functools.wraps(f, updated=())
    def with_tangent(primals: Any, tangents: Any) -> Any:
        trace = _trace.current.trace
        assert trace
        xs, x_tree = flatten(_watched(primals))
        seeds = trace.vars_of(x_tree.leaves_of(tangents, "jvp: the tangents"))
        args = x_tree.build(map(_trace.copy_of, xs))
        value, aux = _value_of(trace, Mode.FORWARD, has_aux, f, *args)
        ys, y_tree = flatten(value)
        pushed = y_tree.build(
            trace.add(_core.graph_jvp, trace.vars_of(xs), seeds, trace.vars_of(ys))
        )
        return (value, pushed, aux) if has_aux else (value, pushed)

    return retraced(with_tangent, check)(primals, tangents)


def _traced_vjp(trace: Trace, f: Callable[..., Any], args: Any, has_aux: bool) -> tuple[Any, ...]:
    xs = _watched(args)
    value, aux = _value_of(trace, Mode.REVERSE, has_aux, f, *map_leaves(_trace.copy_of, xs))
    ys, tree = flatten(map_leaves(_trace.copy_of, value))
    real = [i for i, y in enumerate(ys) if not (y.is_integer or y.dtype_name == "bool")]

    def pullback(cotangent: Any) -> Any:
        if _trace.current.trace is not trace:
            raise _trace.escaped()
        given = tree.leaves_of(cotangent, "the cotangent")
        return _pull_back(trace, [ys[i] for i in real], [given[i] for i in real], xs)

    return (value, pullback, aux) if has_aux else (value, pullback)


def _copied(leaf: Any) -> Any:
    kind = kind_of(leaf)
    return astype(leaf, kind.dtype_of(leaf)) if kind and not kind.runs_calls else leaf


def _typed_as(result: Type, cotangent: Any) -> Any:
    """A cotangent with its result's dtype, so that one recording serves all."""
    if not (kind := kind_of(cotangent := imported(cotangent))):
        return np.asarray(cotangent, result.dtype)
    return (
        cotangent if kind.dtype_of(cotangent) == result.dtype else astype(cotangent, result.dtype)
    )


def vjp(f: Callable[..., Any], *args: Any, has_aux: bool = False, check: bool = True) -> Any:
    """(f(*args), pullback), and then aux if `has_aux`.

    pullback takes a cotangent for the result, and returns a tuple with one for each argument.
    f is called once. Outside a program, pullback does the work that this call recorded again, on
    copies of the arguments and of what f captured.
    """
    if _framework.active.is_compiling():
        return _framework.active.call_outside_graph(vjp, f, *args, has_aux=has_aux, check=check)
    if _trace.current.trace:
        return _traced_vjp(_trace.current.trace, f, args, has_aux)

    @functools.wraps(f, updated=())
    def differentiated(*args: Any) -> Any:
        assert _trace.current.trace
        return _value_of(_trace.current.trace, Mode.REVERSE, False, f, *args)[0]

    traced, leaves = _framework.active.look_up(retraced(differentiated), args, {})
    recording, saved = traced.recording, tuple(map(_copied, leaves))
    value, aux = _unpack_aux(traced.build(recording.call(leaves, check)), has_aux)
    (results, tree), (given, x_tree) = flatten(value), flatten(args)
    xs, types = tuple(range(len(given))), recording.result_types
    ys = tuple(
        i for i in range(len(results)) if "int" not in types[i].dtype and types[i].dtype != "bool"
    )
    recording.pullback(xs, ys)  # raises now, if there can be none

    def pullback(cotangent: Any) -> Any:
        given = tree.leaves_of(cotangent, "the cotangent")
        if trace := _trace.current.trace:
            inputs, cotangents = [*map(trace.lift, saved)], tuple(given[i] for i in ys)
            return x_tree.build(recording.pull_back(trace, inputs, xs, ys, cotangents))
        cotangents = tuple(_typed_as(types[i], given[i]) for i in ys)
        given_kind = kind_of_results((*saved[: len(xs)], *cotangents))
        kind = recording.kind if recording.kind.runs_calls else given_kind
        backward = recording.pullback(xs, ys, kind, tuple(map(type_of, cotangents)))
        return x_tree.build(backward.call(saved + cotangents, check))

    return (value, pullback, aux) if has_aux else (value, pullback)
