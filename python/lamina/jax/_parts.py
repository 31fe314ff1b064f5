"""The parts of a jitted function that Lamina could run.

A part stays a jaxpr while JAX transforms it, so its derivatives are JAX's own, custom ones too.
Only when it is lowered, and its batch is known, is it divided again and translated.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import mlir

from lamina._device import gpu_count
from lamina._host import CPU
from lamina._kinds import NUMPY
from lamina._plan import Plan
from lamina._recording import Recording, row_major_capsule
from lamina._trace import Trace, Tracer
from lamina.jax import _ffi, _gains, _jaxprs, _private, _probes, _table
from lamina.jax._division import Division, type_of
from lamina.jax._functions import Avals, Axes, Flat, Function, Positions, Tangent
from lamina.jax._primitive import lamina_p
from lamina.jax._programs import Program
from lamina.jax._table import Refusal


class Candidate(Function):
    transforms = jax

    def __init__(self, jaxpr: core.ClosedJaxpr) -> None:
        super().__init__("part", jaxpr.in_avals, jaxpr.out_avals)
        self.jaxpr = jaxpr

    def __call__(self, *values: Any) -> Sequence[Any]:
        results: Sequence[Any] = core.jaxpr_as_fun(self.jaxpr)(*values)
        return results

    def derived(self, flat: Flat, avals: Avals) -> Function:
        return Candidate(jax.make_jaxpr(flat)(*_probes.types_of(avals)))

    def under_jvp(self, function: Function, xs: Positions) -> tuple[Function, Positions]:
        return function.kept(_under_jvp, xs)

    def under_vmap(self, function: Function, in_axes: Axes, avals: Avals) -> Positions:
        return _probes.under_vmap(function, in_axes, avals)

    def lower(self, ctx: Any, *operands: Any) -> Sequence[Any]:
        on_gpu = "cuda" in (ctx.platforms or ctx.module_context.platforms)
        jaxpr = self.kept(_divided, on_gpu) if _can_call_lamina(ctx) else self.jaxpr
        results: Sequence[Any] = mlir.lower_fun(core.jaxpr_as_fun(jaxpr))(ctx, *operands)
        return results


def _divided(candidate: Candidate, on_gpu: bool) -> core.ClosedJaxpr:
    return final_division(on_gpu)(candidate.jaxpr)


def _under_jvp(function: Function, xs: Positions) -> tuple[Function, Positions]:
    """A tangent stays one, so that it is transposed by reverse rules."""
    jaxpr, ys = _probes.under_jvp(function, xs)
    return function if isinstance(function, Tangent) else Candidate(jaxpr), ys


def _can_call_lamina(ctx: Any) -> bool:
    """XLA cannot divide such a call among devices, and an exported function cannot hold one."""
    module = ctx.module_context
    return (
        _ffi.PLATFORMS.keys() >= set(ctx.platforms or module.platforms)
        and getattr(module.axis_context, "num_devices", 1) == 1
        and not module.lowering_parameters.for_export
    )


def _jaxpr_of(function: Function) -> core.ClosedJaxpr | None:
    """Unless it is a program of Lamina's own."""
    traced = getattr(function, "traced", function)
    return traced.jaxpr if isinstance(traced, Candidate) else None


def _callee_of(eqn: _jaxprs.Eqn) -> core.ClosedJaxpr | None:
    """What a `jit` of ours has divided is whole again within another."""
    if eqn.primitive is lamina_p:
        return _jaxpr_of(eqn.params["function"])
    return _jaxprs.plain_callee(eqn)


def _checkified(*given: Any, function: Function) -> Any:
    """`checkify` has to see each of a part's equations, so it gets them back."""
    context, error, enabled, args = _private.split_checkify_args(given)
    if (jaxpr := _jaxpr_of(function)) is None:
        return error, lamina_p.bind(*args, function=function)
    return _private.checkify_jaxpr(*context, jaxpr, enabled, error, *args)


_private.CHECKIFY_RULES[lamina_p] = _checkified


def plan_of(recording: Recording, on_gpu: bool) -> Plan:
    """JAX may lower for a GPU on a machine that has none. The CPU's plan then stands in."""
    gpu = 0 if on_gpu and gpu_count() else CPU
    types = [x._replace(gpu=gpu) for x in recording.types]
    apart = [row_major_capsule(x, i + 1 << 44) for i, x in enumerate(types)]
    return recording.plan(apart, check=False)


def translated(jaxpr: core.ClosedJaxpr) -> Recording:
    """A failed matrix is NaN in it, as in JAX."""

    def record(trace: Trace, inputs: list[Tracer]) -> list[Tracer]:
        trace.checks = False
        return _table.evaluate(jaxpr, *inputs)

    return Recording(record, NUMPY, [*map(type_of, jaxpr.in_avals)], keeps_tape=True)


def _program_if_faster(on_gpu: bool, jaxpr: core.ClosedJaxpr) -> Function:
    _gains.require_gain_in_part(on_gpu, jaxpr)
    try:
        recording = translated(jaxpr)
        _gains.require_gain_in_plan(plan_of(recording, on_gpu))
    except ValueError as error:  # past one of Lamina's limits
        raise Refusal(f"Lamina says: {error}") from None
    return Program(recording, check=False)


def marked(jaxpr: core.ClosedJaxpr, on_gpu: bool) -> core.ClosedJaxpr:
    """With each part as one call of a candidate."""
    admit = functools.partial(_gains.require_gain_at_some_size, on_gpu)
    return Division(Candidate, _callee_of, admit)(jaxpr)


def final_division(on_gpu: bool) -> Division:
    """It gives each part that gains as one call of a program."""
    take = functools.partial(_program_if_faster, on_gpu)
    return Division(take, _callee_of, functools.partial(_gains.require_gain_in_equation, on_gpu))
