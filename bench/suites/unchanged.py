"""What the suites of other people's code share: their check, their tables and their targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..case import Array, Case, Spelling, WrongResult, require_form
from ..session import Session, Table
from ..targets import Seconds, Target
from ..timing import Outcome
from .programs import GRADIENT

TOLERANCE = 1e-4  # of float32 against the framework's float64, relative to the largest element
FACTORING = {"cpu": Target(10, floor=1), "cuda": Target(15, floor=1)}
ALL = {"cpu": Target(5, floor=1), "cuda": Target(6, floor=1)}


@dataclass(frozen=True)
class Batch:
    """It repeats a few distinct problems, so that the reference costs little."""

    size: int
    distinct: int  # which is the length of no other axis
    device: str

    def _has(self, x: Array) -> bool:
        return x.shape[:1] == (self.distinct,)

    def repeated(self, x: Array) -> Array:
        return np.resize(x, (self.size, *x.shape[1:])) if self._has(x) else x

    def _require_close(self, got: Any, want: Array, dtype: str) -> None:
        """A result without the batch is a sum over it."""
        xp = import_module("cupy" if self.device == "cuda" else "numpy")
        shape = (self.size, *want.shape[1:]) if self._has(want) else want.shape
        got = xp.from_dlpack(got)
        require_form(got, shape, dtype if want.dtype.kind == "f" else got.dtype.name)
        want = want if self._has(want) else want * self.size / self.distinct
        difference = got.reshape(-1, want.size) - xp.asarray(want.ravel())
        if not (error := float(abs(difference).max()) / np.abs(want).max()) <= TOLERANCE:
            raise WrongResult(f"relative error {error:.1e}")

    def case(
        self,
        operands: Sequence[Array],
        spellings: Mapping[str, Sequence[Spelling]],
        references: Sequence[Array],
    ) -> Case:
        """From the operands and the results of the distinct problems."""

        def check(*results: Any) -> None:
            for got, want in zip(results, references, strict=True):
                self._require_close(got, want, operands[0].dtype.name)

        return Case([*map(self.repeated, operands)], spellings, check, checks_in_place=True)


def race_packages(
    session: Session,
    framework: str,
    note: str,
    peers: Sequence[str],
    calls: Mapping[str, Any],
    network: Any,
    case: Callable[[Any, bool, str], Case],
) -> None:
    """A call says whether it `factors` a matrix, and whether it `has_gradient`. `case` takes a
    call, whether to add its gradient, and a dtype."""
    device = session.lamina.device

    def race(title: str, chosen: Mapping[str, Any], target: Target) -> dict[str, Seconds]:
        cases = {
            name + suffix: partial(case, call, bool(suffix))
            for name, call in chosen.items()
            for suffix in ("", GRADIENT)[: 1 + call.has_gradient]
        }
        start = len(session.report.records)
        whole_note = f"{note} `grad` adds the gradient of every operand."
        session.run(Table(title, whole_note, cases, peers, [target]))
        return {
            f"`{r['case']}`, {r['dtype']}": Outcome(r["samples"], {}).seconds
            for r in session.report.records[start:]
        }

    factoring = {name: call for name, call in calls.items() if call.factors}
    others = {name: call for name, call in calls.items() if not call.factors}
    seconds = race(
        f"{framework} code with a factorization or a solve", factoring, FACTORING[device]
    )
    seconds |= race(f"Other {framework} code", others, Target())
    if seconds:
        names = [peer.name for peer in session.peers if peer.key in peers]
        session.report.paragraph(f"Over both tables, {ALL[device].verdict(seconds, names)}")
    race(f"A {framework} model with nothing for Lamina", {"MLP": network}, Target(0.97))
