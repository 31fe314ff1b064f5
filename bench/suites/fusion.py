"""Programs against themselves, with a step for each operation."""

from ..contenders import Lamina
from ..programs import LARGER_PROGRAMS, PROGRAMS
from ..session import Session, Table
from ..targets import Target
from . import programs


def run(session: Session) -> None:
    fused = session.lamina
    unfused = Lamina(fused.device, {**fused.settings, "fusion": "off"}, "Unfused")
    table = Table(
        "Fused against unfused",
        "The cases of `models`, and some with larger matrices.",
        programs.cases_on(fused.device, (*PROGRAMS, *LARGER_PROGRAMS)),
        peers=(unfused.key,),
        targets=[Target(1, floor=1, against=(unfused.name,))],
    )
    session.run_between(fused, [unfused], table)
    programs.repeated.cache_clear()
