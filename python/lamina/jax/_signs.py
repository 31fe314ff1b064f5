"""Whether the signs of eigenvectors or singular vectors can show in a jaxpr's results.

Lamina's signs are not LAPACK's, so it takes a part only if they cancel. `_parities` has the method.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.extend import core

from lamina._kinds import NUMPY
from lamina._parities import EVEN, SignsShow, determinant, plus, product, times
from lamina._partition import Role
from lamina._recording import Recording, type_of
from lamina.jax import _jaxprs, _table
from lamina.jax._jaxprs import Eqn

# For each result that has signs, the axis that counts the vectors.
_SIGNED = {"eigh": {0: -1}, "svd": {1: -1, 2: -2}}
_JOINS = {"concatenate", "pad", "stack", "tile"}
_CALLS = {_jaxprs.CLOSED_CALL, "custom_jvp_call", "custom_vjp_call", "jit", "remat2"}


class _Value(NamedTuple):
    parity: Any
    known: Any = None  # the array itself, if it depends on no argument


def _has_signs(eqn: Eqn) -> bool:
    return eqn.primitive.name in _SIGNED and eqn.params.get("compute_uv", True)


def _any_value(aval: Any) -> _Value:
    return _Value(np.broadcast_to(np.int64(EVEN), aval.shape))


def _constant(value: Any) -> _Value:
    return _Value((np.asarray(value) != 0).astype(np.int64), np.asarray(value))


def _is_odd(x: _Value) -> bool:
    return bool((x.parity > EVEN).any())


def _run(eqn: Eqn, *arrays: Any, **params: Any) -> list[Any]:
    """The equation's rule on these arrays, whatever their dtype."""
    arrays, eqn = tuple(map(np.asarray, arrays)), eqn.replace(params=eqn.params | params)
    types = [*map(type_of, arrays)]
    recording = Recording(lambda _, inputs: _table.apply_rule(eqn, inputs), NUMPY, types)
    return [*map(np.asarray, recording.run(arrays, check=False))]


def _at_source(eqn: Eqn, random: np.random.Generator) -> list[Any]:
    matrices = eqn.invars[0].aval.shape
    numbers = random.integers(2**62, size=(*matrices[:-2], max(matrices[-2:]))) | EVEN
    parities = [_any_value(var.aval).parity for var in eqn.outvars]
    for i, axis in _SIGNED[eqn.primitive.name].items():
        own = np.expand_dims(numbers[..., : parities[i].shape[axis]], -3 - axis)
        parities[i] = np.broadcast_to(own, parities[i].shape)
    return parities


def _sum(x: Any, axes: Sequence[int]) -> Any:
    plus(x, largest := x.max(tuple(axes), keepdims=True, initial=0))
    return largest.squeeze(tuple(axes))


def _contraction(eqn: Eqn, a: Any, b: Any) -> Any:
    def as_matrices(x: Any, summed: Sequence[int], batch: Sequence[int]) -> Any:
        free = [axis for axis in range(x.ndim) if axis not in (*summed, *batch)]
        shape = [math.prod(x.shape[axis] for axis in axes) for axes in (batch, free, summed)]
        return x.transpose([*batch, *free, *summed]).reshape(shape)

    summed, batch = eqn.params["dimension_numbers"]
    a, b = map(as_matrices, (a, b), summed, batch)
    if a.shape[-1] > max(a.shape[:-1]):  # a sum over the batch, which has few results
        whole = _sum(times(a[:, :, None], b[:, None]), [-1])
    else:
        whole = product(a, b.mT) if a.shape[-1] else np.zeros((*a.shape[:2], b.shape[1]), np.int64)
    return whole.reshape(eqn.outvars[0].aval.shape)


def _scattered_sum(eqn: Eqn, table: Any, indices: Any, updates: Any) -> Any:
    zeros = np.zeros_like(table)
    if _run(eqn, zeros, indices, np.ones_like(updates))[0].max(initial=0) > 1:
        raise SignsShow
    return plus(table, _run(eqn, zeros, indices, updates)[0])


def _parities(eqn: Eqn, operands: Sequence[_Value]) -> list[Any]:
    """Raises SignsShow for what has no rule here."""
    name, parities = eqn.primitive.name, [x.parity for x in operands]
    x, y = (*parities, EVEN)[:2]
    known = [each.known for each in operands]
    has_known_indices = len(known) > 1 and known[1] is not None
    match name:
        case _ if name in _JOINS or _table.row_of(eqn).role in (Role.VIEW, Role.SPREAD):
            return _run(eqn, *parities)
        case "gather" if has_known_indices:
            return _run(eqn, x, known[1], fill_value=EVEN)
        case "scatter" if has_known_indices:
            return _run(eqn, x, known[1], parities[2])
        case "scatter-add" if has_known_indices:
            return [_scattered_sum(eqn, x, known[1], parities[2])]
        case "select_n" if known[0] is not None:
            return _run(eqn, known[0], *parities[1:])
        case "select_n" if not _is_odd(operands[0]):
            return [functools.reduce(plus, parities[1:])]
        case "neg" | "sign" | "convert_element_type" if eqn.outvars[0].aval.dtype.kind == "f":
            return [x]
        case "eq" | "ne" if known[1] is not None and not known[1].any():
            return [np.ones_like(x)]
        case "abs" | "square":
            return [x & EVEN]
        case "integer_pow":
            return [x | EVEN if eqn.params["y"] % 2 else np.ones_like(x)]
        case "mul":
            return [times(x, y)]
        case "div":
            return [times(x, y | EVEN)]
        case "add" | "add_any" | "sub":
            return [plus(x, y)]
        case "reduce_sum":
            return [_sum(x, eqn.params["axes"])]
        case "dot_general":
            return [_contraction(eqn, x, y)]
    raise SignsShow


def _is_determinant(eqn: Eqn) -> bool:
    """JAX pivots even in a 2 x 2 or a 3 x 3 one, which the proof could not follow."""
    if eqn.primitive is not core.primitives.custom_jvp_call_p:
        return False
    if not _jaxprs.is_function_of_jax(eqn.params["call_jaxpr"].jaxpr, "_det_"):
        return False
    *batch, rows, columns = eqn.invars[0].aval.shape
    return bool(rows == columns and rows not in batch and eqn.outvars[0].aval.shape == (*batch,))


def _callee(eqn: Eqn) -> Any:
    if platforms := eqn.params.get("branches_platforms"):
        return eqn.params["branches"][platforms.index(None)]
    return (
        eqn.params.get("jaxpr", eqn.params.get("call_jaxpr"))
        if eqn.primitive.name in _CALLS
        else None
    )


class _Proof:
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)

    def require_even(self, jaxpr: Any) -> None:
        """Of its results, for any arguments."""
        plain = getattr(jaxpr, "jaxpr", jaxpr)
        if any(map(_is_odd, self._follow(jaxpr, [_any_value(x.aval) for x in plain.invars]))):
            raise SignsShow

    def _follow(self, jaxpr: Any, arguments: Sequence[_Value]) -> list[_Value]:
        plain = getattr(jaxpr, "jaxpr", jaxpr)
        values = {var: _any_value(var.aval) for var in plain.constvars}
        values.update(
            zip(plain.constvars, map(_constant, getattr(jaxpr, "consts", ())), strict=False)
        )
        values.update(zip(plain.invars, arguments, strict=True))
        last_readers = {x: eqn for eqn in plain.eqns for x in _jaxprs.variables(eqn.invars)}
        last_readers.update(dict.fromkeys(_jaxprs.variables(plain.outvars)))

        def read(atom: _jaxprs.Atom) -> _Value:
            return _constant(atom.val) if isinstance(atom, core.Literal) else values[atom]

        for eqn in plain.eqns:
            values.update(zip(eqn.outvars, self._step(eqn, [*map(read, eqn.invars)]), strict=True))
            for x in _jaxprs.variables(eqn.invars):
                if last_readers[x] is eqn:
                    values.pop(x, None)
        return [*map(read, plain.outvars)]

    def _step(self, eqn: Eqn, operands: Sequence[_Value]) -> list[_Value]:
        if _is_determinant(eqn):
            return [_Value(np.asarray(determinant(operands[0].parity)))]
        if (callee := _callee(eqn)) is not None:
            return self._follow(callee, operands[eqn.primitive.name == "cond" :])
        is_odd, unknown = any(map(_is_odd, operands)), [_any_value(y.aval) for y in eqn.outvars]
        if is_odd and any(x.aval.dtype.kind == "c" for x in eqn.invars):
            raise SignsShow  # a complex vector has a phase, which two factors do not cancel
        if _jaxprs.has_primitive(eqn, _has_signs) and not is_odd:
            for body in _jaxprs.bodies_of(eqn):
                self.require_even(body)
            return [*map(_Value, _at_source(eqn, self._random))] if _has_signs(eqn) else unknown
        if all(x.known is not None for x in operands) and not any(_jaxprs.bodies_of(eqn)):
            results = zip(_run(eqn, *(x.known for x in operands)), eqn.outvars, strict=True)
            return [_constant(y.astype(var.aval.dtype)) for y, var in results]
        if not is_odd and all(x.parity.all() for x in operands):
            return unknown
        try:
            return [_Value(np.asarray(parity)) for parity in _parities(eqn, operands)]
        except SignsShow:
            if is_odd:
                raise
            return unknown


def require_cancelling(jaxpr: core.ClosedJaxpr) -> None:
    if not any(_jaxprs.has_primitive(eqn, _has_signs) for eqn in jaxpr.eqns):
        return
    try:
        _Proof().require_even(jaxpr)
    except SignsShow:
        raise _table.Refusal("the signs of its vectors may show", _has_signs) from None
