"""Asking JAX which results of a function have a tangent, or a batch.

Depending on an argument does not tell. A comparison has no tangent, and a scan has a batch in only
some of its carries. So the results go through an identity whose rule notes what it is given.
"""

from collections.abc import Sequence
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero
from jax.extend import core

from lamina.jax import _jaxprs
from lamina.jax._functions import Avals, Function, Positions, picked, replaced


def types_of(avals: Avals) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in avals]


def under_jvp(function: Function, xs: Positions) -> tuple[core.ClosedJaxpr, Positions]:
    """The function as its derivative rules compute it, and the results that have a tangent."""
    ys: list[int] = []

    def note(results: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        ys[:] = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]
        return results, tangents

    probe: Any = jax.custom_jvp(lambda *results: results)
    probe.defjvp(note, symbolic_zeros=True)

    def values(*args: Any) -> Any:
        def restricted(*moved: Any) -> Any:
            return probe(*function(*replaced(args, xs, moved)))

        return jax.jvp(restricted, picked(args, xs), picked(args, xs))[0]

    jaxpr = jax.make_jaxpr(values)(*types_of(function.avals))
    return _jaxprs.inlined(jaxpr, lambda _: None), tuple(ys)


def under_vmap(function: Function, in_axes: tuple[int | None, ...], avals: Avals) -> Positions:
    """The results that have a batch. `avals` are the arguments with theirs."""
    ys: list[int] = []
    probe = jax.custom_batching.custom_vmap(lambda *results: results)

    def note(_: int, has_batch: Sequence[bool], *results: Any) -> tuple[Any, Any]:
        ys[:] = [i for i, holds in enumerate(has_batch) if holds]
        return results, tuple(has_batch)

    probe.def_vmap(note)
    jax.eval_shape(jax.vmap(lambda *item: probe(*function(*item)), in_axes), *types_of(avals))
    return tuple(ys)
