"""What the check for failed matrices adds to a call on a GPU."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..case import Case, Spelling
from ..contenders import Lamina
from ..programs import BY_NAME
from ..report import duration
from ..session import Session, Table
from ..targets import judge
from ..timing import Outcome
from . import factorizations, programs

TITLE = "What checking adds to a call"
UNCHECKED, WAITED = "Unchecked", "Unchecked, waited for"
MOST_SECONDS = 30e-6
BATCH = 65_536


def unchecked(lamina: Lamina, name: str = UNCHECKED, key: str = "lamina-unchecked") -> Lamina:
    other = Lamina(lamina.device, lamina.settings, name)
    other.key = key
    return other


def with_unchecked(plain: Case, spelling: Spelling) -> Case:
    def waited(lm: Any, *operands: Any) -> Any:
        results = spelling(lm, *operands)
        lm.synchronize()
        return results

    others = {"lamina-unchecked": [spelling], "lamina-waited": [waited]}
    return replace(plain, spellings={**plain.spellings, **others})


def operation(name: str, n: int, dtype: str) -> Case:
    plain = factorizations.case(name, (BATCH,), n, dtype)
    return with_unchecked(plain, lambda lm, *x: getattr(lm.linalg, name)(*x, check=False))


def program(name: str, gradient: bool, dtype: str) -> Case:
    build = partial(programs.with_lamina, BY_NAME[name], gradient, check=False)
    plain = programs.case(BY_NAME[name], gradient, BATCH, dtype)
    return with_unchecked(plain, programs.built_once(build))


CASES: dict[str, Callable[[str], Case]] = {
    "cholesky n=4": partial(operation, "cholesky", 4),
    "solve n=8": partial(operation, "solve", 8),
    "kalman-step 4x2": partial(program, "kalman-step 4x2", False),
    "kalman-step 8x4": partial(program, "kalman-step 8x4", False),
    "gp n=8 grad": partial(program, "gp n=8", True),
}


def added(seconds: dict[str, float]) -> float:
    return seconds["Lamina"] - seconds[UNCHECKED]


def run(session: Session) -> None:
    ours, start = session.lamina, len(session.report.records)
    note = f"Batches of {BATCH:,}. Unchecked calls queue up; the last column waits after each."
    variants = [unchecked(ours), unchecked(ours, WAITED, "lamina-waited")]
    session.run(Table(TITLE, note, CASES, peers=(), targets=[], variants=variants))
    records = [record for record in session.report.records[start:] if not record["failures"]]
    if costs := [added(Outcome(record["samples"], {}).seconds) for record in records]:
        verdict = judge(duration(MOST_SECONDS), max(costs) <= MOST_SECONDS)
        each = ", ".join(f"{cost * 1e6:.0f}" for cost in costs)
        session.report.paragraph(f"Checking adds **{each} µs**. {verdict}")
