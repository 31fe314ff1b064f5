"""What a row of the table is, and running a jaxpr on Lamina's tracers by looking up each row."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from lamina._creation import full
from lamina._partition import Role
from lamina._trace import Tracer

LONGEST_CORE_AXIS = 48  # a longer axis is a batch

_FLOATS = {"float32", "float64", "complex64", "complex128"}
_DTYPES = _FLOATS | {"bool"} | {f"{u}int{8 << i}" for u in ("", "u") for i in range(4)}
# Parameters that change no value, or that only allow a rougher one.
_HINTS = {
    "_split_transpose",
    "accuracy",
    "algorithm",
    "indices_are_sorted",
    "is_stable",
    "linear",
    "out_sharding",
    "precision",
    "sharding",
    "unique_indices",
    "unroll",
    "use_magma",
    "weak_type",
}
_PRIMITIVES_OF_JAX = {
    each.name: each
    for module in (jax.lax, jax.lax.linalg, core.primitives)
    for each in vars(module).values()
    if isinstance(each, core.Primitive)
}


class Refusal(Exception):
    """An equation stays with XLA. The message says why, and follows the word "as".

    For a whole part, `blames` may say which of its equations have to go.
    """

    def __init__(self, reason: str, blames: Callable[[core.JaxprEqn], bool] | None = None) -> None:
        super().__init__(reason)
        self.blames = blames


class Row(NamedTuple):
    rule: Callable[..., Any]  # takes the operands, and the parameters that are not None or hints
    role: Role


ROWS: dict[str, Row] = {}


def row(*names: str, role: Role = Role.FOLLOWER) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function the rule of the primitives with these names."""

    def add(rule: Callable[..., Any]) -> Any:
        ROWS.update(dict.fromkeys(names, Row(rule, role)))
        return rule

    return add


def constant(value: Any, dtype: Any) -> Tracer:
    """A scalar becomes a number within a kernel, and not an array that the kernel reads."""
    array = np.asarray(value, dtype)
    kind = array.dtype.kind
    if array.shape or kind == "c" or (kind != "f" and abs(int(array)) > 2**53):
        tracer: Tracer = full(array.shape, array)
    else:
        tracer = full((), float(array), "float64")
    return tracer.astype(array.dtype)


@functools.cache
def _takes(rule: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(rule).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _require_plain(aval: Any) -> None:
    if not isinstance(aval, jax.core.ShapedArray) or aval.dtype.name not in _DTYPES:
        raise Refusal(f"Lamina fuses no {getattr(aval, 'dtype', aval)}")
    if not all(isinstance(extent, int | np.integer) for extent in aval.shape):
        raise Refusal("a shape is symbolic")
    if any(aval.sharding.spec) or aval.manual_axis_type.varying:
        raise Refusal("an array is sharded")


def row_of(eqn: core.JaxprEqn) -> Row:
    name = eqn.primitive.name
    if name not in ROWS or _PRIMITIVES_OF_JAX.get(name, eqn.primitive) is not eqn.primitive:
        raise Refusal("Lamina has no such operation")
    if eqn.effects:
        raise Refusal("it has an effect")
    for atom in (*eqn.invars, *eqn.outvars):
        _require_plain(atom.aval)
    return ROWS[name]


def is_anchor(eqn: core.JaxprEqn) -> bool:
    return eqn.primitive.name in ROWS and ROWS[eqn.primitive.name].role is Role.ANCHOR


def apply_rule(eqn: core.JaxprEqn, operands: Sequence[Tracer]) -> list[Tracer]:
    """A parameter that a later JAX adds may change the meaning, so an unknown one is refused."""
    rule = row_of(eqn).rule
    params = {k: v for k, v in eqn.params.items() if v is not None and k not in _HINTS}
    for name in params:
        if not _takes(rule, name):
            raise Refusal(f"Lamina's {eqn.primitive.name} has no {name}")
    try:
        results = rule(*operands, **params)
    except TypeError:  # JAX orders complex numbers, for one
        if not any(x.aval.dtype.kind == "c" for x in eqn.invars):
            raise
        raise Refusal(f"Lamina's {eqn.primitive.name} takes no complex values") from None
    return list(results) if eqn.primitive.multiple_results else [results]


def apply(eqn: core.JaxprEqn, operands: Sequence[Tracer]) -> list[Tracer]:
    typed = zip(apply_rule(eqn, operands), eqn.outvars, strict=True)
    return [_as_typed(result, var.aval) for result, var in typed]


def _as_typed(x: Tracer, aval: Any) -> Tracer:
    """NumPy widens a sum of integers, and gives int64 indices, where JAX does neither."""
    if x.shape != aval.shape:
        raise AssertionError(f"a rule gave the shape {x.shape} for {aval}")
    return x if x.dtype == aval.dtype and not x.is_weak else x.astype(aval.dtype)


def evaluate(jaxpr: core.Jaxpr | core.ClosedJaxpr, *arguments: Tracer) -> list[Tracer]:
    """Adds the jaxpr's work to the current trace."""
    values: dict[core.Var, Tracer] = {}
    if isinstance(jaxpr, core.ClosedJaxpr):
        for var, value in zip(jaxpr.jaxpr.constvars, jaxpr.consts, strict=True):
            _require_plain(var.aval)
            values[var] = constant(value, var.aval.dtype)
        jaxpr = jaxpr.jaxpr

    def read(atom: core.Var | core.Literal) -> Tracer:
        is_literal = isinstance(atom, core.Literal)
        return constant(atom.val, atom.aval.dtype) if is_literal else values[atom]

    values.update(zip(jaxpr.invars, arguments, strict=True))
    for eqn in jaxpr.eqns:
        row_of(eqn)  # before a literal of a dtype that NumPy lacks is read
        values.update(zip(eqn.outvars, apply(eqn, [*map(read, eqn.invars)]), strict=True))
    return [*map(read, jaxpr.outvars)]
