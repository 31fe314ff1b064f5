"""`jit` and `explain`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import jit as jit_of_xla  # a program may put ours in its place
from jax.extend import core

from lamina._partition import Operation, Role, describe
from lamina._plan import Plan
from lamina.jax import _jaxprs, _parts


def jit(fun: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """As `jax.jit`, with its options, but Lamina runs the work on small matrices.

    All else stays with XLA. The result is JAX's own kind of jitted function.
    """
    if fun is None:
        return functools.partial(jit, **options)
    if not callable(fun):
        raise TypeError(f"jit takes a function, not {type(fun).__name__}")

    @functools.wraps(fun, updated=())
    def divided(*args: Any, **kwargs: Any) -> Any:
        if jax.config.jax_disable_jit:
            return fun(*args, **kwargs)
        trees = []

        def flat() -> list[Any]:
            leaves, tree = jax.tree.flatten(fun(*args, **kwargs))
            trees.append(tree)
            return list(leaves)

        marked = _parts.marked(jax.make_jaxpr(flat)(), _is_on_gpu())
        results = core.jaxpr_as_fun(marked)()
        return jax.tree.unflatten(trees[-1], results)

    return jit_of_xla(divided, **options)


def _described(eqn: _jaxprs.Eqn, reason: str = "") -> Operation:
    return Operation(eqn.primitive.name, _jaxprs.line_of(eqn), (), (), Role.FOREIGN, reason)


def _manner(plan: Plan) -> str:
    steps = f"{len(plan.steps)} steps" if len(plan.steps) != 1 else "one step"
    reasons = {step.reason: None for step in plan.steps if step.kind == "loop"}
    return f"in {steps}" + "".join(f"; a scan runs step by step as {each}" for each in reasons)


def _is_on_gpu(*arguments: Any) -> bool:
    """Where JAX would run a function of these: with one that is committed, or else by default."""
    for x in jax.tree.leaves(arguments):
        if isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer) and x.committed:
            return any(device.platform == "gpu" for device in x.devices())
    default = jax.config.jax_default_device or jax.default_backend()
    return bool(getattr(default, "platform", default) == "gpu")


def explain(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """What Lamina takes of `jit(fun)` for such arguments, what it leaves, and why, by your lines.

    `fun` may be jitted already, and must be if it has static arguments.
    """
    jitted: Any = fun if isinstance(fun, jax.stages.Wrapped) else jit_of_xla(fun)
    on_gpu = _is_on_gpu(args, kwargs)
    division = _parts.final_division(on_gpu)
    division(jitted.trace(*args, **kwargs).jaxpr)
    taken = [
        ([*map(_described, body.eqns)], _manner(_parts.plan_of(program.recording, on_gpu)))
        for body, program in division.taken
    ]
    return describe("XLA", taken, (_described(*each) for each in division.left))
