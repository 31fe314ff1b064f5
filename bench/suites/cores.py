"""How Lamina's speed grows with its threads."""

from collections.abc import Callable
from functools import partial

from ..case import Case
from ..contenders import Lamina
from ..programs import BY_NAME
from ..programs.entrywise import ENTRYWISE
from ..session import Session, Table
from ..targets import Target
from . import factorizations, programs, tracking

TITLE = "From one thread to many"
THREADS = 2, 4, 8, 16, 32, 64
PROGRAMS = BY_NAME | {program.name: program for program in ENTRYWISE}

CASES: dict[str, Callable[[str], Case]] = {
    "arm": partial(programs.case, PROGRAMS["arm"], False, 262_144),
    "kalman-step 8x4": partial(programs.case, PROGRAMS["kalman-step 8x4"], False, 65_536),
    "kalman-filter 4x2 grad": partial(programs.case, PROGRAMS["kalman-filter 4x2"], True, 4096),
    "gp n=16 grad": partial(programs.case, PROGRAMS["gp n=16"], True, 16_384),
    "tracker": partial(tracking.case, False),
    "solve n=8": partial(factorizations.case, "solve", (131_072,), 8),
    "eigh n=8": partial(factorizations.case, "eigh", (32_768,), 8),
    "cholesky n=2000": partial(factorizations.case, "cholesky", (), 2000),
}


def run(session: Session) -> None:
    def on(threads: int, name: str) -> Lamina:
        return Lamina("cpu", {**session.lamina.settings, "threads": threads}, name)

    many = [on(count, f"{count} threads") for count in THREADS if count <= session.threads]
    table = Table(
        TITLE,
        "The first column is Lamina on one thread, and each ratio is a speed-up.",
        CASES,
        peers=(),
        targets=[Target(against=("Lamina",), ours=lamina.name) for lamina in many],
        variants=many,
    )
    session.run_between(on(1, "Lamina"), [], table)
    session.lamina.activate()
    programs.repeated.cache_clear()
