"""Programs that are written entry by entry, against frameworks, specialists and the limit."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ..case import Array, Case
from ..contenders import UnrolledJax
from ..programs import Program
from ..programs.entrywise import ENTRYWISE
from ..programs.ops import Ops
from ..session import CHECKING, Session, Table
from ..specialists.unrolling import gradients, unroll
from ..targets import Target
from . import programs
from .checking import UNCHECKED, unchecked

TITLE = "Programs written entry by entry"
PEERS = "torch", "torch-graph", "torch-compile", "jax", "jax-unrolled", "numba", "warp", "unrolled"
FRAMEWORKS = "JAX", "PyTorch", "CUDA graph", "torch.compile"
SPECIALISTS = UnrolledJax.name, "Numba", "Warp", "Unrolled C", "Unrolled CUDA"
MOST_STATEMENTS = 2500  # beyond which Numba and Warp take minutes to compile

AS_WRITTEN = Target(against=FRAMEWORKS, label="Frameworks")
BY_HAND = Target(against=(*FRAMEWORKS, UnrolledJax.name), label="Frameworks, unrolled too")
LIMIT = Target(against=SPECIALISTS, label="Specialists")
TARGETS = {
    "cpu": [
        *(replace(target, mean=16, floor=6) for target in (AS_WRITTEN, BY_HAND)),
        replace(LIMIT, mean=0.8, floor=0.5),
    ],
    "cuda": [
        *(replace(target, mean=30, floor=6) for target in (AS_WRITTEN, BY_HAND)),
        *(replace(LIMIT, mean=0.85, floor=0.85, ours=ours) for ours in ("Lamina", UNCHECKED)),
    ],
}


def with_gradients(program: Program, ops: Ops, *operands: Any) -> list[Any]:
    loss = program.objective(ops, *operands)
    return [[loss], *gradients(loss, (operands[i] for i in program.argnums))]


def case(program: Program, gradient: bool, batch: int, dtype: str) -> Case:
    plain = programs.case(program, gradient, batch, dtype)
    function = partial(with_gradients, program) if gradient else program.model
    unrolled = cache(partial(unroll, function, [x.shape[1:] for x in plain.operands]))
    as_written, by_hand = plain.spellings["jax"]
    spellings = {**plain.spellings, "jax": [as_written], "jax-unrolled": [by_hand]}
    spellings["unrolled"] = [unrolled]
    spellings["lamina-unchecked"] = [
        programs.built_once(partial(programs.with_lamina, program, gradient, check=False))
    ]
    if len(unrolled().statements) <= MOST_STATEMENTS:
        spellings |= {"numba": [unrolled], "warp": [unrolled]}

    def check(first: Array, *others: Array) -> None:
        """A specialist leaves the problems' losses to be summed."""
        plain.check(first.sum() if gradient else first, *others)

    return replace(plain, spellings=spellings, check=check)


def run(session: Session) -> None:
    device = session.lamina.device
    cases: dict[str, Callable[[str], Case]] = {
        program.name + suffix: partial(
            case, program, bool(suffix), programs.batch_on(device, program)
        )
        for program in ENTRYWISE
        for suffix in ("", programs.GRADIENT)
    }
    batches = "; ".join(f"{p.name}, {programs.batch_on(device, p):,}" for p in ENTRYWISE)
    table = Table(
        TITLE,
        f"`grad` is a scalar loss with its gradient. {CHECKING} The specialists (Numba, Warp, and "
        "unrolled C or CUDA) get a statement for each scalar operation, reuse their results' "
        f"memory, and do not sum the loss. Numba and Warp sit out beyond {MOST_STATEMENTS:,} "
        f"statements. Batches: {batches}.",
        cases,
        peers=PEERS,
        targets=TARGETS[device],
        variants=[unchecked(session.lamina)] if session.on_gpu else [],
    )
    session.run_batched(table)
    programs.repeated.cache_clear()
