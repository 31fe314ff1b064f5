"""Gradients, with JAX's meanings. The graph takes them; this only says of what."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lamina import _framework, _trace
from lamina._elementwise import astype
from lamina._kinds import imported, kind_of
from lamina._program import (
    Program,
    Retraced,
    is_among,
    is_setting,
    kind_of_results,
    positions,
    retraced,
)
from lamina._recording import Type, type_of
from lamina._trace import Trace
from lamina._trees import flatten, map_leaves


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


def _differentiated(
    f: Callable[..., Any],
    argnums: int | Iterable[int],
    has_aux: bool,
    check: bool,
    gives_value: bool,
) -> Program:
    if not callable(f):
        raise TypeError(f"a gradient is taken of a function, not of {type(f).__name__}")
    chosen = positions(argnums)

    @functools.wraps(f, updated=())
    def with_gradient(*given: Any, **kwargs: Any) -> Any:
        args = list(given)
        if not all(-len(args) <= i < len(args) for i in chosen):
            raise TypeError(f"argnums is {argnums}, but there are {len(args)} positional arguments")
        for i in {i % len(args) for i in chosen}:
            args[i] = _watched(args[i])
        xs = map_leaves(_trace.copy_of, tuple(args[i] for i in chosen))
        value, aux = _unpack_aux(f(*args, **kwargs), has_aux)
        if value is None or isinstance(value, tuple | list | dict):
            raise TypeError(
                f"a gradient needs a scalar, but the function returned {type(value).__name__}; "
                "pass has_aux=True, or use vjp"
            )
        assert _trace.current.trace
        gradients = _pull_back(_trace.current.trace, [value], None, xs)
        gradient = gradients if isinstance(argnums, Iterable) else gradients[0]
        if gives_value:
            return (value, aux) if has_aux else value, gradient
        return (gradient, aux) if has_aux else gradient

    def is_static(i: int | str, count: int, arg: Any) -> bool:
        is_fixed = is_setting(arg) or (isinstance(f, Program) and f._is_static(i, count, arg))
        return is_fixed and not is_among(chosen, i, count)

    spelled = chosen if isinstance(argnums, Iterable) else chosen[0]
    recipe = functools.partial(_differentiated, f, spelled, has_aux, check, gives_value)
    return Retraced(with_gradient, is_static, check, recipe)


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
    return _differentiated(f, argnums, has_aux, check, gives_value=False)


def value_and_grad(
    f: Callable[..., Any],
    argnums: int | Iterable[int] = 0,
    has_aux: bool = False,
    *,
    check: bool = True,
) -> Program:
    """As `grad`, but the program returns (value, gradient), or ((value, aux), gradient)."""
    return _differentiated(f, argnums, has_aux, check, gives_value=True)


def _traced_vjp(trace: Trace, f: Callable[..., Any], args: Any, has_aux: bool) -> tuple[Any, ...]:
    xs = _watched(args)
    value, aux = _unpack_aux(f(*map_leaves(_trace.copy_of, xs)), has_aux)
    ys, tree = flatten(map_leaves(_trace.copy_of, value))
    real = [i for i, y in enumerate(ys) if not (y.is_integer or y.dtype_name == "bool")]

    def pullback(cotangent: Any) -> Any:
        if _trace.current.trace is not trace:
            raise _trace.escaped()
        given = tree.leaves_of(cotangent, "the cotangent")
        return _pull_back(trace, [ys[i] for i in real], [given[i] for i in real], xs)

    return (value, pullback, aux) if has_aux else (value, pullback)


def _copied(leaf: Any) -> Any:
    return astype(leaf, kind.dtype_of(leaf)) if (kind := kind_of(leaf)) else leaf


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

    traced, leaves = retraced(f)._look_up(args, {})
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
        kind = kind_of_results((*saved[: len(xs)], *cotangents))
        backward = recording.pullback(xs, ys, kind, tuple(map(type_of, cotangents)))
        return x_tree.build(backward.call(saved + cotangents, check))

    return (value, pullback, aux) if has_aux else (value, pullback)
