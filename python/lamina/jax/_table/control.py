"""The rows of the primitives that run other jaxprs."""

from collections.abc import Sequence
from typing import Any

from jax.extend import core

from lamina import _scan
from lamina._partition import Role
from lamina._trace import Tracer
from lamina.jax import _private
from lamina.jax._jaxprs import CLOSED_CALL
from lamina.jax._table.elementwise import select
from lamina.jax._table.rows import Refusal, constant, evaluate, row

Platforms = Sequence[Sequence[str] | None]  # of each branch; None stands for any other


@row("jit", "remat2")
def call(*operands: Tracer, jaxpr: Any, **_: Any) -> list[Tracer]:
    return evaluate(jaxpr, *operands)


@row(CLOSED_CALL, "custom_jvp_call", "custom_vjp_call")
def custom_call(*operands: Tracer, call_jaxpr: Any, **_: Any) -> list[Tracer]:
    """JAX applies a custom rule when it differentiates, which is before a jaxpr gets here."""
    return evaluate(call_jaxpr, *operands)


@row("custom_linear_solve")
def linear_solve(*operands: Tracer, const_lengths: Any, jaxprs: Any) -> list[Tracer]:
    """The operands are what each of four jaxprs captures, and then the right-hand sides."""
    start = const_lengths.matvec + const_lengths.vecmat
    captured = operands[start : start + const_lengths.solve]
    return evaluate(jaxprs.solve, *captured, *operands[sum(const_lengths) :])


@row("scan")
def scan(*operands: Tracer, jaxpr: Any, length: int, reverse: bool, **counts: Any) -> list[Any]:
    if others := counts.keys() - {"ft_in", "ft_out", "num_carry", "num_consts"}:
        raise Refusal(f"Lamina's scan has no {others.pop()}")
    num_consts, num_carry = _private.scan_counts(counts)
    shared, rest = operands[:num_consts], operands[num_consts:]

    def step(carry: list[Tracer], slices: list[Tracer]) -> tuple[Any, Any]:
        results = evaluate(jaxpr, *shared, *carry, *slices)
        return results[:num_carry], results[num_carry:]

    carry, stacked = _scan.scan(step, [*rest[:num_carry]], [*rest[num_carry:]], length, reverse)
    return [*carry, *stacked]


@row("while")
def while_(*operands: Tracer, **_: Any) -> Any:
    raise Refusal("only the body of a while loop gains from Lamina")


def _default_of(platforms: Platforms) -> int:
    if None not in platforms or any({"cpu", "cuda", "gpu"} & set(each or ()) for each in platforms):
        raise Refusal("it depends on the platform")
    return platforms.index(None)


@row("platform_index", role=Role.SPREAD)
def platform_index(*, platforms: Platforms) -> Any:
    return constant(_default_of(platforms), "int32")


def _has_scan(jaxpr: core.Jaxpr) -> bool:
    return any(eqn.primitive.name == "scan" for eqn in jaxpr.eqns) or any(
        map(_has_scan, core.subjaxprs(jaxpr))
    )


@row("cond")
def cond(
    index: Tracer, *operands: Tracer, branches: Any, branches_platforms: Platforms = ()
) -> list[Any]:
    """Every branch is computed."""
    if branches_platforms:
        return evaluate(branches[_default_of(branches_platforms)], *operands)
    if any(_has_scan(branch.jaxpr) for branch in branches):
        raise Refusal("a branch has a loop, which XLA can skip")
    results = [evaluate(branch, *operands) for branch in branches]
    return [select(index, *cases) for cases in zip(*results, strict=True)]
