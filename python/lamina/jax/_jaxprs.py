"""Taking jaxprs apart and putting them together, with no knowledge of Lamina."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import jax
from jax.extend import core, source_info_util
from jax.interpreters import partial_eval

from lamina._tape import Location

Atom: TypeAlias = core.Var | core.Literal
Eqn: TypeAlias = core.JaxprEqn

CLOSED_CALL = core.primitives.closed_call_p.name  # which has changed between versions

# The parameters that hold the bodies of each primitive whose rules can take any body.
_BODIES = {
    CLOSED_CALL: ["call_jaxpr"],
    "cond": ["branches"],
    "custom_jvp_call": ["call_jaxpr"],
    "custom_vjp_call": ["call_jaxpr"],
    "jit": ["jaxpr"],
    "remat2": ["jaxpr"],
    "scan": ["jaxpr"],
    "shard_map": ["jaxpr"],
    "while": ["cond_jaxpr", "body_jaxpr"],
}
_CAPTURING_NOTHING = "remat2", "shard_map"
_PLACE = re.compile(r"(.*):(\d+):\d+ \(")
_JAX = os.path.dirname(jax.__file__) + os.sep

source_info_util.register_exclusion(os.path.dirname(os.path.dirname(__file__)) + os.sep)


def line_of(eqn: Eqn) -> Location:
    found = _PLACE.match(source_info_util.summarize(eqn.source_info))
    return (found[1], int(found[2])) if found else ()


def is_function_of_jax(jaxpr: core.Jaxpr, prefix: str) -> bool:
    """Whether it is the trace of one of JAX's own functions, whose name begins so."""
    source = jaxpr.debug_info.func_src_info or ""
    return source.startswith(prefix) and _JAX in source


def variables(atoms: Iterable[Atom]) -> tuple[core.Var, ...]:
    return tuple([atom for atom in atoms if isinstance(atom, core.Var)])


def has_primitive(eqn: Eqn, is_wanted: Callable[[Eqn], bool]) -> bool:
    """Whether the equation is one that is wanted, or has one in a body."""
    inner = (each for body in bodies_of(eqn) for each in body.eqns)
    return is_wanted(eqn) or any(has_primitive(each, is_wanted) for each in inner)


def bodies_of(eqn: Eqn) -> Iterable[core.Jaxpr]:
    if eqn.primitive is core.primitives.linear_solve_p:
        return [eqn.params["jaxprs"].solve.jaxpr]
    return list(core.jaxprs_in_params(eqn.params))


def with_bodies(eqn: Eqn, change: Callable[[core.ClosedJaxpr, bool], core.ClosedJaxpr]) -> Eqn:
    """The equation with each of its bodies changed. `change` is told if that may gain constants."""

    def changed(body: Any) -> Any:
        if isinstance(body, tuple):
            return tuple(map(changed, body))
        if eqn.primitive.name in _CAPTURING_NOTHING:
            return change(core.ClosedJaxpr(body, ()), False).jaxpr
        return change(body, True)

    bodies = {name: changed(eqn.params[name]) for name in _BODIES.get(eqn.primitive.name, ())}
    return eqn.replace(params=eqn.params | bodies) if bodies else eqn


def plain_callee(eqn: Eqn) -> core.ClosedJaxpr | None:
    """The body of a call of a jitted function that does nothing but run it."""
    if eqn.primitive is not core.primitives.jit_p or eqn.effects:
        return None
    params = eqn.params
    shardings, layouts = (params[f"in_{x}"] + params[f"out_{x}"] for x in ("shardings", "layouts"))
    is_placed = any(isinstance(each, jax.sharding.Sharding) for each in shardings) or any(layouts)
    has_options = params["compiler_options_kvs"] or eqn.ctx.compute_type
    return None if is_placed or has_options else params["jaxpr"]


class _Inliner:
    def __init__(self, callee_of: Callable[[Eqn], core.ClosedJaxpr | None]) -> None:
        self.callee_of = callee_of
        self.eqns: list[Eqn] = []
        self.consts: dict[core.Var, Any] = {}

    def add(self, jaxpr: core.Jaxpr, names: dict[core.Var, Atom], caller: Eqn | None) -> list[Atom]:
        """A body may be called twice, so its variables are new ones each time. JAX traces each of
        its own functions once, so the lines within those are of some earlier call."""

        def renamed(atoms: Iterable[Atom]) -> list[Atom]:
            return [names.get(x, x) if isinstance(x, core.Var) else x for x in atoms]

        is_jaxs = _JAX in (jaxpr.debug_info.func_src_info or _JAX)
        for eqn in jaxpr.eqns:
            source = caller.source_info if caller and is_jaxs else eqn.source_info
            eqn = eqn.replace(invars=renamed(eqn.invars), source_info=source)
            if callee := self.callee_of(eqn):
                names.update(zip(eqn.outvars, self._call(callee, eqn), strict=True))
                continue
            if caller:
                names.update((var, core.Var(var.aval)) for var in eqn.outvars)
            self.eqns.append(eqn.replace(outvars=renamed(eqn.outvars)))
        return renamed(jaxpr.outvars)

    def _call(self, callee: core.ClosedJaxpr, eqn: Eqn) -> list[Atom]:
        body = callee.jaxpr
        captured = [core.Var(var.aval) for var in body.constvars]
        self.consts.update(zip(captured, callee.consts, strict=True))
        names = zip([*body.constvars, *body.invars], [*captured, *eqn.invars], strict=True)
        return self.add(body, dict(names), eqn)


def inlined(
    closed: core.ClosedJaxpr, callee_of: Callable[[Eqn], core.ClosedJaxpr | None]
) -> core.ClosedJaxpr:
    """With each call that has a callee replaced by that one's equations, and no dead code."""
    inliner = _Inliner(callee_of)
    results = inliner.add(closed.jaxpr, {}, None)
    flat = closed.jaxpr.replace(
        constvars=[*closed.jaxpr.constvars, *inliner.consts], eqns=inliner.eqns, outvars=results
    )
    live, _ = partial_eval.dce_jaxpr(flat, [True] * len(results), instantiate=True)
    return core.ClosedJaxpr(live, [*closed.consts, *inliner.consts.values()])


def extracted(
    eqns: Sequence[Eqn], inputs: Sequence[Any], outputs: Sequence[Any], consts: dict[Any, Any]
) -> core.ClosedJaxpr:
    """Some equations without effects, as a function of their own."""
    about = core.DebugInfo("lamina", "a part of a jitted function", None, None)
    jaxpr = core.Jaxpr([*consts], inputs, outputs, eqns, debug_info=about)
    return core.ClosedJaxpr(jaxpr, [*consts.values()])
