"""Small programs against the limit: the same, unrolled to scalars and compiled on vectors."""

import shutil
from dataclasses import replace
from functools import partial
from typing import Any

from ..case import Array, Case, matches
from ..contenders import Call, Lamina, Library
from ..programs.entrywise import ENTRYWISE, Entrywise
from ..programs.ops import LAMINA, NUMPY
from ..programs.unrolled_c import ISAS, compiled
from ..session import Session, Table
from ..targets import Target
from .programs import built_once

BATCH = 4096


class UnrolledC(Library):
    """Its spelling of a case is the program itself."""

    name, key = "Unrolled C", "unrolled-c"

    def __init__(self, isa: str) -> None:
        self.isa = isa

    def bind(self, spelling: Any, operands: list[Any]) -> Call:
        return compiled(spelling, operands, self.isa)


def case(program: Entrywise, dtype: str) -> Case:
    operands = program.operands(BATCH, dtype)
    references = program.function(NUMPY, *(x.astype(float) for x in operands))

    def check(*results: Array) -> None:
        for result, reference in zip(results, references, strict=True):
            matches(reference, dtype)(result)

    ours = built_once(lambda lm: lm.compile(partial(program.function, LAMINA)))
    return Case(operands, {"lamina": [ours], UnrolledC.key: [program.function]}, check)


def run(session: Session) -> None:
    ours = Lamina("cpu", {**session.lamina.settings, "threads": 1})
    isa = ours.module.info()["isa"]
    table = Table(
        "Against unrolled C",
        f"Batches of {BATCH:,}, on one thread. The C is compiled by GCC for these shapes, takes "
        "its elementary functions from glibc, checks nothing, and reuses its results' memory.",
        {name: partial(case, program) for name, program in ENTRYWISE.items()},
        peers=(UnrolledC.key,),
        targets=[Target(0.8, floor=0.5)],
    )
    limits = [UnrolledC(isa)] if isa in ISAS and shutil.which("gcc") else []
    alone = replace(session, lamina=ours, peers=limits)
    alone.run(table)
    session.failed |= alone.failed
    session.lamina.activate()
