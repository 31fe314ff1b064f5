"""What a suite is given: the contenders, the choice of cases, and a way to race a table of them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Literal

from .bandwidth import CpuBandwidth, GpuBandwidth
from .case import Case
from .contenders import Contender, Jax, Lamina, Library
from .rehearsal import Rehearsal
from .report import Grid, Report, duration, grid_text
from .targets import Seconds, Target, share
from .timing import Outcome, race

FLOATS = ("float32", "float64")
CHECKING = "Lamina checks for failed matrices, as it does by default. Peers skip that if they can."


@dataclass(frozen=True)
class Table:
    title: str
    note: str  # what is timed, and on what terms
    cases: Mapping[str, Callable[[str], Case]]  # by name; each is built from a dtype when it is run
    peers: Sequence[str]  # the keys of the libraries that take part
    targets: Sequence[Target]  # a column of ratios and a verdict each
    variants: Sequence[Lamina] = ()  # Lamina under other settings
    rates: Sequence[Literal["GFLOPS", "Of limit"]] = ()  # further columns on Lamina's speed
    has_grid: bool = False  # cases are named "OPERATION SIZE", and are summed up by both


@dataclass
class Session:
    lamina: Lamina
    peers: Sequence[Library]
    report: Report
    data: Path | None = None  # the folder of the published sets of cases
    pattern: str = ""
    dtype: str | None = None
    rehearsal: Rehearsal | None = None  # if so, cases are only compiled
    failed: bool = False  # Lamina has raised, or given a wrong result

    @property
    def on_gpu(self) -> bool:
        return self.lamina.device == "cuda"

    @property
    def threads(self) -> int:
        return int(self.lamina.settings["threads"])

    def select(self, names: Iterable[str], dtypes: Sequence[str] = FLOATS) -> list[tuple[str, str]]:
        """The names and dtypes that the command line asks for."""
        names = [name for name in names if re.search(self.pattern, name)]
        return [(name, dtype) for dtype in dtypes if self.dtype in (None, dtype) for name in names]

    def read_rows(self, file_name: str, built_in: Iterable[Sequence[object]]) -> list[list[str]]:
        """The rows of a .tsv file in the data folder; with no folder, the built-in ones."""
        if self.data is None:
            return [list(map(str, row)) for row in built_in]
        return [line.split("\t") for line in (self.data / file_name).read_text().splitlines()]

    def run(self, table: Table) -> None:
        if not (selected := self.select(table.cases)):
            return
        ours = [self.lamina, *table.variants]
        peers = [peer for peer in self.peers if peer.key in table.peers]
        contenders: list[Contender] = [*ours, *peers]
        if self.rehearsal:
            for name, dtype in selected:
                build = partial(table.cases[name], dtype)
                self.rehearsal.compile(f"{table.title}: {name}, {dtype}", build, contenders)
            return
        if "Of limit" in table.rates:
            contenders.append(GpuBandwidth() if self.on_gpu else CpuBandwidth(self.threads))
        names, peer_names = [c.name for c in contenders], [peer.name for peer in peers]
        targets = [t for t in table.targets if {*(t.against or peer_names)} & {*names}]

        ratio_columns = [f"{t.rival or 'Best'} ÷ {t.ours}" for t in targets]
        self.report.table(table.title, table.note, [*names, *table.rates, *ratio_columns])
        results: dict[str, Seconds] = {}
        grid: Grid = {}
        failures = []
        for name, dtype in selected:
            case = table.cases[name](dtype)
            outcome = race(case, contenders)
            for contender in contenders:
                contender.release()
            ratios = [target.ratio(outcome.seconds, peer_names) for target in targets]
            cells = [
                *(_time_cell(outcome, contender) for contender in names),
                *(RATE_CELLS[rate](outcome, case) for rate in table.rates),
                *("–" if ratio is None else f"{ratio:.2f}×" for ratio in ratios),
            ]
            self.report.row(
                name, dtype, cells, flops=case.flops, traffic=case.traffic, **vars(outcome)
            )
            if ratios and ratios[0] is not None:
                grid[name, dtype] = ratios[0], share(outcome.seconds)
            label = f"`{name}`, {dtype}"
            results[label] = outcome.seconds
            failures += [f"- {who} on {label}: {why}" for who, why in outcome.failures.items()]
            self.failed |= any(lamina.name in outcome.failures for lamina in ours)

        if table.has_grid and grid:
            self.report.paragraph(grid_text(grid))
        for target in targets:
            self.report.paragraph(target.verdict(results, peer_names))
        if not targets:
            self._summarize_alone(results.values(), names)
        self.report.failures(failures)

    def run_batched(self, table: Table) -> None:
        """The same, with JAX set up for programs over a batch."""
        with ExitStack() as stack:
            for peer in self.peers:
                if isinstance(peer, Jax):
                    stack.enter_context(peer.for_batched_programs(self.threads))
            self.run(table)

    def run_between(self, ours: Lamina, baselines: Sequence[Library], table: Table) -> None:
        """Races another way of using Lamina, against baselines that stand in the peers' place."""
        start = len(self.report.records)
        replace(self, lamina=ours, peers=baselines).run(table)
        self.failed |= any(record["failures"] for record in self.report.records[start:])

    def _summarize_alone(self, results: Collection[Seconds], names: Sequence[str]) -> None:
        """One figure to watch while tuning without peers."""
        means = [
            f"{name} {duration(geometric_mean(seconds[name] for seconds in results))}"
            for name in names
            if all(name in seconds for seconds in results)
        ]
        self.report.paragraph(f"No peer ran. Geometric mean time: {', '.join(means) or 'none'}.")


def _time_cell(outcome: Outcome, name: str) -> str:
    if name in outcome.seconds:
        return duration(outcome.seconds[name])
    return "failed" if name in outcome.failures else "–"


def _share_cell(outcome: Outcome, case: Case) -> str:
    fraction = share(outcome.seconds)
    return "–" if fraction is None else f"{fraction:.0%}"


def _gflops_cell(outcome: Outcome, case: Case) -> str:
    seconds = outcome.seconds.get("Lamina")
    return f"{case.flops / seconds / 1e9:.1f}" if seconds else "–"


RATE_CELLS = {"GFLOPS": _gflops_cell, "Of limit": _share_cell}
