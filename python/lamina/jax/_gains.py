"""Whether Lamina would be faster than XLA, once the shapes are final.

XLA calls a library for a factorization, so that always gains. Other work gains from Lamina's lanes,
and so needs a batch. XLA updates a carry in place. On the CPU it compiles a small loop whole; but
on a GPU it launches kernels for each step, so there any scan gains that Lamina can fuse.
"""

import math
from collections.abc import Iterable
from itertools import takewhile

from jax.extend import core

from lamina._plan import Plan
from lamina.jax import _private
from lamina.jax._division import is_factorization, is_scan
from lamina.jax._jaxprs import Eqn, has_primitive
from lamina.jax._table import Refusal, is_anchor
from lamina.jax._table.rows import LONGEST_CORE_AXIS

# Of the largest value in a part with neither a factorization nor a scan.
FEWEST_ENTRIES, FEWEST_ENTRIES_ON_GPU = 1 << 15, 1 << 20
_FACTORING = {"eigh", "lu", "potrf", "qr", "svd", "trsm"}  # among a region's instructions
_FACTORING |= {f"complex_{name}" for name in _FACTORING}


def _has_batch(variables: Iterable[core.Var]) -> bool:
    return any(max(x.aval.shape, default=0) > LONGEST_CORE_AXIS for x in variables)


def _is_small_update(eqn: Eqn) -> bool:
    name, sizes = eqn.primitive.name, [x.aval.size for x in eqn.invars]
    if name == "dynamic_update_slice":
        return bool(sizes[0] > LONGEST_CORE_AXIS * sizes[1])
    return bool(name.startswith("scatter") and sizes[0] > LONGEST_CORE_AXIS * sizes[2])


def _reduces(eqn: Eqn) -> bool:
    return bool(eqn.primitive.name.startswith(("reduce_", "argm")))


def require_gain_at_some_size(on_gpu: bool, eqn: Eqn) -> None:
    """This one holds before the shapes are final."""
    if on_gpu or not has_primitive(eqn, is_scan) or has_primitive(eqn, is_anchor):
        return
    if not (is_scan(eqn) and has_primitive(eqn, _reduces)):
        raise Refusal("a scan works entry by entry, which XLA does as well")


def require_gain_in_equation(on_gpu: bool, eqn: Eqn) -> None:
    require_gain_at_some_size(on_gpu, eqn)
    if _is_small_update(eqn):
        raise Refusal("XLA updates a large array in place")
    if on_gpu or not is_scan(eqn) or has_primitive(eqn, is_factorization):
        return
    _, num_carry = _private.scan_counts(eqn.params)
    if not _has_batch(eqn.outvars[:num_carry]):
        raise Refusal("a scan has neither a factorization nor a batch")


def require_gain_in_part(on_gpu: bool, jaxpr: core.ClosedJaxpr) -> None:
    if any(
        has_primitive(eqn, is_factorization) or has_primitive(eqn, is_scan) for eqn in jaxpr.eqns
    ):
        return
    variables = [*jaxpr.jaxpr.invars, *(x for eqn in jaxpr.eqns for x in eqn.outvars)]
    largest = max(math.prod(x.aval.shape) for x in variables)
    if largest < (FEWEST_ENTRIES_ON_GPU if on_gpu else FEWEST_ENTRIES) or not _has_batch(variables):
        raise Refusal("the batch is short")


def require_gain_in_plan(plan: Plan) -> None:
    for i, loop in enumerate(plan.steps):
        if loop.kind != "loop":
            continue
        body = [*takewhile(lambda step: step.depth > loop.depth, plan.steps[i + 1 :])]  # noqa: B023
        has_factorization = any(_FACTORING.intersection(step.instructions) for step in body)
        if not has_factorization or any(step.kind == "scatter" for step in body):
            raise Refusal(f"a scan would run step by step: {loop.reason}")
