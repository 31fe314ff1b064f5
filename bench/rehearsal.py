"""Compiling beforehand, in parallel, so that the race finds everything in the caches on disk.

Copies of the command go through the same suites. Each compiles whatever it is the first to claim.
"""

import hashlib
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from .case import Case
from .contenders import Contender
from .report import Report, duration


@dataclass(frozen=True)
class Rehearsal:
    folder: Path  # has a file for each claim

    def claims(self, work: str) -> bool:
        try:
            (self.folder / hashlib.sha256(work.encode()).hexdigest()).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def compile(
        self, label: str, build: Callable[[], Case], contenders: Sequence[Contender]
    ) -> None:
        build = cache(build)
        for contender in contenders:
            if contender.compiles and self.claims(f"{label}: {contender.name}"):
                with suppress(Exception):  # the race itself will report it
                    contender.activate()
                    contender.compile(build())
                contender.release()


class Copies:
    """Processes that rehearse this one's command line."""

    def __init__(self, count: int) -> None:
        self.folder, self.start = TemporaryDirectory(), perf_counter()
        command = [sys.executable, "-m", "bench", *sys.argv[1:], "--rehearse", self.folder.name]
        environment = os.environ | {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
        self.processes = [subprocess.Popen(command, env=environment) for _ in range(count)]

    def finish(self, report: Report) -> None:
        statuses = [process.wait() for process in self.processes]
        self.folder.cleanup()
        report.paragraph(
            f"Compiled beforehand by {len(statuses)} processes, in "
            f"{duration(perf_counter() - self.start)}. "
            "A peer that tunes its kernels did so then, on a shared device."
        )
        report.failures([f"- A process ended with status {s}" for s in statuses if s])
