"""Whether Lamina would be faster than XLA, once the shapes are final.

XLA calls LAPACK for each matrix, so a factorization always gains. Other work gains from Lamina's
lanes, and so needs a batch. XLA compiles a small loop whole, and updates a carry in place.
"""

import math
from collections.abc import Iterable
from itertools import takewhile

from jax.extend import core

from lamina._plan import Plan
from lamina.jax import _private
from lamina.jax._division import is_factorization, is_scan
from lamina.jax._jaxprs import Eqn, has_primitive
from lamina.jax._table import Refusal
from lamina.jax._table.rows import LONGEST_CORE_AXIS

FEWEST_ENTRIES = 1 << 15  # of the largest value in a part with no factorization
_FACTORING = {"eigh", "lu", "potrf", "qr", "svd", "trsm"}  # among a region's instructions


def _has_batch(variables: Iterable[core.Var]) -> bool:
    return any(max(x.aval.shape, default=0) > LONGEST_CORE_AXIS for x in variables)


def _is_small_update(eqn: Eqn) -> bool:
    name, sizes = eqn.primitive.name, [x.aval.size for x in eqn.invars]
    if name == "dynamic_update_slice":
        return bool(sizes[0] > LONGEST_CORE_AXIS * sizes[1])
    return bool(name.startswith("scatter") and sizes[0] > LONGEST_CORE_AXIS * sizes[2])


def require_gain_in_equation(eqn: Eqn) -> None:
    if _is_small_update(eqn):
        raise Refusal("XLA updates a large array in place")
    if not is_scan(eqn) or has_primitive(eqn, is_factorization):
        return
    _, num_carry = _private.scan_counts(eqn.params)
    if not _has_batch(eqn.outvars[:num_carry]):
        raise Refusal("a scan has neither a factorization nor a batch")


def require_gain_in_part(jaxpr: core.ClosedJaxpr) -> None:
    if any(
        has_primitive(eqn, is_factorization) or has_primitive(eqn, is_scan) for eqn in jaxpr.eqns
    ):
        return
    variables = [*jaxpr.jaxpr.invars, *(x for eqn in jaxpr.eqns for x in eqn.outvars)]
    largest = max(math.prod(x.aval.shape) for x in variables)
    if largest < FEWEST_ENTRIES or not _has_batch(variables):
        raise Refusal("the batch is short")


def require_gain_in_plan(plan: Plan) -> None:
    for i, loop in enumerate(plan.steps):
        if loop.kind != "loop":
            continue
        body = [*takewhile(lambda step: step.depth > loop.depth, plan.steps[i + 1 :])]  # noqa: B023
        has_factorization = any(_FACTORING.intersection(step.instructions) for step in body)
        if not has_factorization or any(step.kind == "scatter" for step in body):
            raise Refusal(f"a scan would run step by step: {loop.reason}")
