"""What a program loses when XLA calls it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..case import Case, Spelling
from ..contenders import Call, Jax
from ..programs import LAMINA, PROGRAMS, Program
from ..session import Session, Table
from ..targets import Target
from . import programs
from .from_torch import OnArraysOf


class WithinJit(OnArraysOf):
    """Lamina, inside a function that JAX has compiled."""

    def bind(self, spelling: Spelling, operands: list[Any]) -> Call:
        jax = self.library.module
        call = partial(jax.jit(partial(spelling, self.module)), *operands)
        # As for JAX itself: calls on the CPU could overlap, but a GPU's stream keeps them in order.
        return call if self.device == "cuda" else lambda: jax.block_until_ready(call())


def through_jax(program: Program, jax: Any, lm: Any) -> Callable[..., Any]:
    return programs.flat(jax.value_and_grad(lm.compile(program.loss(LAMINA)), program.argnums))


def case(program: Program, suffix: str, device: str, jax: Any, dtype: str) -> Case:
    plain = programs.case(program, bool(suffix), programs.batch_on(device, program), dtype)
    own = plain.spellings["lamina"]
    by_jax = [programs.built_once(partial(through_jax, program, jax))]
    return replace(
        plain, spellings={"lamina": own, "lamina-jax": by_jax if "jax" in suffix else own}
    )


def run(session: Session) -> None:
    lamina = session.lamina
    if not (jax := next((peer for peer in session.peers if isinstance(peer, Jax)), None)):
        session.report.paragraph("Skipped the calls from JAX, which is not among the peers.")
        return
    ours = WithinJit(jax, lamina)

    def race(title: str, note: str, suffixes: list[str], target: float) -> None:
        cases: dict[str, Callable[[str], Case]] = {
            program.name + suffix: partial(case, program, suffix, lamina.device, jax.module)
            for program in PROGRAMS
            for suffix in suffixes
        }
        targets = [Target(target, against=(lamina.name,), ours=ours.name)]
        session.run_between(ours, [lamina], Table(title, note, cases, [lamina.key], targets))

    race(
        "Programs called from JAX",
        "The cases of `models`, inside `jax.jit` and outside it.",
        ["", programs.GRADIENT],
        0.9,
    )
    race(
        "Programs differentiated by JAX",
        "`jax.value_and_grad` of a compiled loss, which is one call for the value and one for the "
        "gradient, against Lamina's own `value_and_grad`, which is one for both.",
        [" jax.grad"],
        0.5,  # neither call does more than that one
    )
    programs.repeated.cache_clear()
