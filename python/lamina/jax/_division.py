"""Dividing a jaxpr between Lamina and XLA, and likewise the bodies of what stays with XLA."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from lamina._host import CPU
from lamina._partition import Operation, Part, Role, Split, partition
from lamina._recording import Type, add_input
from lamina._trace import Trace
from lamina.jax import _jaxprs, _signs, _table
from lamina.jax._functions import Function
from lamina.jax._jaxprs import Eqn, has_primitive
from lamina.jax._primitive import lamina_p
from lamina.jax._table import Refusal

# Of a captured array that a part holds a copy of, so that its indices can become slices.
MOST_CONSTANT_ENTRIES = 1 << 14
FACTORIZATIONS = {"cholesky", "eigh", "lu", "qr", "svd", "triangular_solve"}


def type_of(aval: Any) -> Type:
    return Type(aval.shape, aval.dtype.name, CPU)


def is_scan(eqn: Eqn) -> bool:
    return eqn.primitive is core.primitives.scan_p


def is_factorization(eqn: Eqn) -> bool:
    return eqn.primitive.name in FACTORIZATIONS


def _role_of(eqn: Eqn) -> Role:
    """Its rule is tried out, since that is where each condition stands."""
    role = _table.row_of(eqn).role
    with Trace() as trace:
        try:
            _table.apply(eqn, [add_input(trace, type_of(atom.aval)) for atom in eqn.invars])
        except (ValueError, TypeError, IndexError) as error:  # such as a rank past Lamina's limit
            raise Refusal(f"Lamina says: {error}") from None
    is_anchor = has_primitive(eqn, _table.is_anchor) or has_primitive(eqn, is_scan)
    return Role.ANCHOR if is_anchor else role


def _operations_of(eqns: Sequence[Eqn], admit: Callable[[Eqn], None]) -> list[Operation]:
    operations = []
    last_effect: tuple[int, ...] = ()  # as a value, which the next effect reads
    for i, eqn in enumerate(eqns):
        reads, gives = _jaxprs.variables(eqn.invars), tuple(eqn.outvars)
        if eqn.effects:
            reads, gives, last_effect = (*reads, *last_effect), (*gives, i), (i,)
        try:
            role, reason = _role_of(eqn), ""
            admit(eqn)
        except Refusal as refusal:
            role, reason = Role.FOREIGN, str(refusal)
        operations.append(Operation(eqn.primitive.name, (), reads, gives, role, reason))
    return operations


def _culprits(refusal: Refusal, part: Part, eqns: Sequence[Eqn]) -> list[int]:
    """What to leave to XLA, of a part that is refused. Factorizations go last: one gains alone."""
    blamed = [i for i in part.operations if has_primitive(eqns[i], refusal.blames or is_scan)]
    others = [i for i in part.operations if not is_factorization(eqns[i])]
    return blamed or others or [*part.operations]


def _is_small_constant(value: Any) -> bool:
    return not isinstance(value, jax.core.Tracer) and np.size(value) <= MOST_CONSTANT_ENTRIES


class Division:
    """`take` gives the function that stands for a part, or raises a Refusal. `callee_of` gives the
    body of a call that may be inlined. `admit` may refuse an equation that the table has.

    Each side's share is listed, over all that is divided.
    """

    def __init__(
        self,
        take: Callable[[core.ClosedJaxpr], Function],
        callee_of: Callable[[Eqn], core.ClosedJaxpr | None],
        admit: Callable[[Eqn], None],
    ) -> None:
        self._take, self._callee_of, self._admit = take, callee_of, admit
        self.taken: list[tuple[core.ClosedJaxpr, Any]] = []  # with what `take` gave
        self.left: list[tuple[Eqn, str]] = []  # with the reason, unless nothing is near it

    def __call__(self, closed: core.ClosedJaxpr, may_capture: bool = True) -> core.ClosedJaxpr:
        """If nothing is taken, it is the very same jaxpr."""

        def callee_of(eqn: Eqn) -> core.ClosedJaxpr | None:
            callee = self._callee_of(eqn)
            return callee if callee and (may_capture or not callee.consts) else None

        flat, count = _jaxprs.inlined(closed, callee_of), len(self.taken)
        eqns, operations = flat.jaxpr.eqns, _operations_of(flat.jaxpr.eqns, self._admit)
        calls: dict[Part, tuple[core.ClosedJaxpr, Eqn]] = {}
        split = None
        while split is None:
            split = self._try_split(flat, operations, calls)

        divided = []
        for step in split:
            if isinstance(step, Part):
                body, call = calls[step]
                self.taken.append((body, call.params["function"]))
                divided.append(call)
            else:
                self.left.append((eqns[step], operations[step].reason))
                divided.append(_jaxprs.with_bodies(eqns[step], self))
        if len(self.taken) == count:
            return closed
        return core.ClosedJaxpr(flat.jaxpr.replace(eqns=divided), flat.consts)

    def _try_split(
        self,
        flat: core.ClosedJaxpr,
        operations: list[Operation],
        calls: dict[Part, tuple[core.ClosedJaxpr, Eqn]],
    ) -> Split | None:
        """Adds the call of each part. If any is refused, it gives None, and changes some roles."""
        split, is_settled = partition(operations, _jaxprs.variables(flat.jaxpr.outvars)), True
        for part in [step for step in split if isinstance(step, Part) and step not in calls]:
            try:
                calls[part] = self._call_of(flat, part)
            except Refusal as refusal:
                is_settled = False
                for i in _culprits(refusal, part, flat.jaxpr.eqns):
                    operations[i] = operations[i]._replace(role=Role.FOREIGN, reason=str(refusal))
        return split if is_settled else None

    def _call_of(self, flat: core.ClosedJaxpr, part: Part) -> tuple[core.ClosedJaxpr, Eqn]:
        captured = dict(zip(flat.jaxpr.constvars, flat.consts, strict=True))
        consts = {x: captured[x] for x in part.reads if x in captured}
        consts = {x: value for x, value in consts.items() if _is_small_constant(value)}
        inputs = [x for x in part.reads if x not in consts]
        eqns = [flat.jaxpr.eqns[i] for i in part.operations]
        body = _jaxprs.extracted(eqns, inputs, part.gives, consts)
        _signs.require_cancelling(body)
        params = {"function": self._take(body)}
        call = core.new_jaxpr_eqn(
            inputs, [*part.gives], lamina_p, params, core.no_effects, eqns[-1].source_info
        )
        return body, call
