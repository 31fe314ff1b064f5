"""The one primitive by which JAX calls Lamina, and its rules. Its parameter is a `Function`.

Each rule binds the primitive again, to a function that is derived from that one. A tangent is bound
apart from its value, so a backward pass keeps only the arguments, and is one fused program.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import ad, batching, mlir, partial_eval
from jax.sharding import NamedSharding, PartitionSpec

from lamina.jax._functions import (
    Batched,
    Function,
    Positions,
    Pullback,
    Tangent,
    inexact,
    picked,
    pruned,
    replaced,
)

lamina_p = Primitive("lamina")
lamina_p.multiple_results = True


def bind(function: Function, *arrays: Any) -> list[Any]:
    """The function's results, under whatever JAX is tracing. The arrays must have its types."""
    varying = _varying(map(jax.typeof, arrays))
    return list(lamina_p.bind(*(_whole(x, varying) for x in arrays), function=function))


def _varying(avals: Iterable[Any]) -> frozenset[Any]:
    """The axes of a shard_map along which any of them differs from shard to shard."""
    return frozenset().union(*(aval.manual_axis_type.varying for aval in avals))


def _whole(x: Any, varying: frozenset[Any]) -> Any:
    """The array with no explicit sharding, since a call cannot be divided, and varying along those
    axes. JAX transposes both changes, and so adds up the shards' gradients of what they share."""
    aval = jax.typeof(x)
    if any(aval.sharding.spec):
        x = jax.sharding.reshard(x, NamedSharding(aval.sharding.mesh, PartitionSpec()))
    missing = tuple(varying - aval.manual_axis_type.varying)
    return jax.lax.pcast(x, missing, to="varying") if missing else x


def _abstract_eval(*avals: Any, function: Function) -> tuple[list[Any], Any]:
    meshes = [aval.sharding.mesh for aval in avals if not aval.sharding.mesh.empty]
    sharding = NamedSharding(meshes[0] if meshes else jax.sharding.get_abstract_mesh(), jax.P())
    manual = jax.sharding.ManualAxisType(varying=_varying(avals))
    results: Any = function.result_avals
    return [x.update(sharding=sharding, manual_axis_type=manual) for x in results], function.effects


def _compiled(function: Function, *types: Any) -> Any:
    """Ahead of time: a jitted function that its own trace refers to would never be freed."""
    return jax.jit(functools.partial(bind, function)).lower(*types).compile()


def _impl(*arrays: Any, function: Function) -> Sequence[Any]:
    arrays = tuple([x if isinstance(x, jax.Array) else jax.numpy.asarray(x) for x in arrays])
    if (results := function.run(*arrays)) is not None:
        return results
    types = [
        jax.ShapeDtypeStruct(
            x.shape, x.dtype, sharding=x.sharding if x.committed else None, weak_type=x.weak_type
        )
        for x in arrays
    ]
    return list(function.kept(_compiled, *types)(*arrays))


def _lower(ctx: Any, *operands: Any, function: Function) -> Sequence[Any]:
    return function.lower(ctx, *operands)


def _nonzero(values: Sequence[Any]) -> Positions:
    return tuple([i for i, x in enumerate(values) if type(x) is not ad.Zero])


def _jvp(args: Sequence[Any], tangents: Sequence[Any], *, function: Function) -> tuple[Any, Any]:
    xs = inexact(function.avals, _nonzero(tangents))
    values, moved = function.under_jvp(function, xs)
    results = bind(values, *args)
    zeros = [ad.Zero(jax.typeof(y).to_tangent_aval()) for y in results]
    if not (xs and (ys := inexact(function.result_avals, moved))):
        return results, zeros
    pushed = bind(function.kept(Tangent, xs, ys), *args, *picked(tangents, xs))
    return results, replaced(zeros, ys, pushed)


def _transpose(cotangents: Sequence[Any], *args: Any, function: Function) -> list[Any]:
    """The transpose of a tangent is its function's pullback. That of any other linear function is
    its own, which is the same at every point."""
    linear = tuple([i for i, x in enumerate(args) if ad.is_undefined_primal(x)])
    if not (given := _nonzero(cotangents)):
        return [None] * len(args)
    if isinstance(function, Tangent) and linear[0] >= (count := len(function.base.avals)):
        xs, ys = picked(function.xs, (i - count for i in linear)), picked(function.ys, given)
        pullback, point = function.base.kept(Pullback, xs, ys), list(args[:count])
    else:
        pullback = function.kept(Pullback, linear, given)
        point = replaced(args, linear, (ad.zeros_like_aval(args[i].aval) for i in linear))
    return replaced([None] * len(args), linear, bind(pullback, *point, *picked(cotangents, given)))


def _batch(
    axis: Any, args: Sequence[Any], axes: Sequence[int | None], *, function: Function
) -> tuple[Any, Any]:
    if all(each is None for each in axes):
        return bind(function, *args), [None] * len(function.result_avals)
    batched = function.kept(Batched, tuple(axes), axis.size)
    return bind(batched, *args), batched.out_axes


def _prune(used: list[bool], eqn: JaxprEqn) -> tuple[list[bool], JaxprEqn | None]:
    ys = tuple([i for i, is_used in enumerate(used) if is_used])
    if not (ys or eqn.effects):
        return [False] * len(eqn.invars), None
    if not all(used):
        function = pruned(eqn.params["function"], ys)
        eqn = eqn.replace(outvars=list(picked(eqn.outvars, ys)), params={"function": function})
    return [True] * len(eqn.invars), eqn


lamina_p.def_effectful_abstract_eval(_abstract_eval)
lamina_p.def_impl(_impl)
mlir.register_lowering(lamina_p, _lower)
ad.primitive_jvps[lamina_p] = _jvp
ad.primitive_transposes[lamina_p] = _transpose
batching.fancy_primitive_batchers[lamina_p] = _batch
partial_eval.dce_rules[lamina_p] = _prune
