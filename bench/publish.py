"""Writes the manual's tables of speed, and its chart, from the JSON of `python -m bench`.

Each table stands between `<!-- bench: NAME -->` and `<!-- end -->`. The prose is left alone.
"""

import argparse
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from . import chart
from .__main__ import WITHOUT_DATA
from .bandwidth import LIMIT
from .programs import PROGRAMS
from .report import duration, times
from .session import FLOATS
from .suites.indexing import SCANNED_TABLE
from .suites.programs import GRADIENT, TITLES, batch_on
from .targets import Target
from .timing import lower_quartile

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", ROOT / "docs/performance.md"
CHART = ROOT / "docs/speed.svg"

NOT_PEERS = {"Lamina", "Own", LIMIT}
ABSENT = "–"
HEADLINE_RUNS = 3


class Row(NamedTuple):
    """A row of the summary."""

    label: str
    titles: Sequence[str]  # of the tables that hold its cases
    rival: str = ""  # the only peer that counts, where it ran


HEADLINE = Row("Programs over a batch, and their gradients", [*TITLES.values()])
SMALL_ROW = Row(
    "Factorizations and solves, long batches, n = 2 to 32", ["Long batches of small matrices"]
)
MEDIUM_ROW = Row("The same, n = 33 to 256 (64 on a GPU)", ["Batches of medium matrices"])
ROWS = (
    HEADLINE,
    SMALL_ROW,
    MEDIUM_ROW,
    Row("One matrix from Python, n = 2 to 32", ["Batches of 1, from Python"]),
    Row("One large matrix, n = 1,000 to 4,096", ["One large matrix"]),
    Row(
        "One Gaussian process of 2,000 points, with its gradient",
        ["Value and gradient of a Gaussian-process likelihood"],
    ),
    Row("Triangular solves, long batches", ["Batched triangular solves, n right-hand sides"]),
    Row("Matrix products, long batches, n = 2 to 32", ["Batched products"]),
    Row("Plain matrix products", ["Matrix products"], "cuBLAS"),
    Row('Large float32 products under `precision="split"`', ["Split products"]),
    Row("Tensor contractions", ["Tensor contractions"]),
    Row("Convolution", ["Convolution"], "PyTorch"),
    Row("Depthwise convolution", ["Depthwise convolution"]),
)

# These need no data, and have tables of their own, which may be from other machines.
WORKLOADS = (
    Row("An extended Kalman filter with `jacfwd`, and its gradient", ["An extended Kalman filter"]),
    Row("Inverse kinematics, each target with its own stop", ["Inverse kinematics"]),
    Row("A million fits of a peak", ["Fits of a peak"]),
    Row("An iteration of iLQR", ["An iteration of iLQR"]),
    Row("Viterbi's algorithm", ["Viterbi's algorithm"]),
    Row("Corotated forces on a mesh", ["Corotated forces on a mesh"]),
    Row("A scatter into 8 or 100 rows", ["A scatter into a few rows"]),
    Row("A scatter into 100,000 rows", ["A scatter into many rows"]),
    Row("The gradient of one scan that indexes a table", [SCANNED_TABLE]),
    Row("Elementary functions", ["Elementary functions"]),
    Row("Rounding and signs", ["Rounding and signs"]),
)


def _package_rows(framework: str, how: str) -> tuple[Row, Row, Row]:
    factoring, other = (
        f"{framework} code with a factorization or a solve",
        f"Other {framework} code",
    )
    network = f"A {framework} model with nothing for Lamina"
    return (
        Row(f"{factoring}, under {how}", [factoring]),
        Row(other, [other]),
        Row(network, [network]),
    )


# Other people's code, and for each framework a network that should stay as fast as it is.
_JAX = _package_rows("JAX", "`lamina.jax.jit`")
_TORCH = _package_rows("PyTorch", '`backend="lamina"`')
PACKAGES, FUNCTIONS = (*_JAX, *_TORCH), (*_JAX[:2], *_TORCH[:2])


class Result(NamedTuple):
    seconds: float  # Lamina's
    ratio: float


Results = dict[tuple[str, str], Result]  # by case and dtype


@dataclass(frozen=True)
class Run:
    setup: Mapping[str, str]
    device: str
    records: Sequence[Mapping[str, Any]]

    def cases(self, row: Row) -> list[Mapping[str, Any]]:
        return [record for record in self.records if record["table"] in row.titles]

    def peers(self, row: Row) -> list[str]:
        ran = {name for record in self.cases(row) for name in record["samples"]}
        return [row.rival] if row.rival in ran else sorted(ran - NOT_PEERS)

    def results(self, row: Row) -> Results:
        """A case that no peer could run is left out. One that Lamina failed is an error."""
        results, peers = {}, self.peers(row)
        for record in self.cases(row):
            seconds = {name: lower_quartile(times) for name, times in record["samples"].items()}
            key = record["case"], record["dtype"]
            if "Lamina" not in seconds:
                raise ValueError(f"Lamina has no result for {', '.join(key)}")
            if ratio := Target().ratio(seconds, peers):
                results[key] = Result(seconds["Lamina"], ratio)
        return results

    def ratios(self, row: Row) -> list[float]:
        return [result.ratio for result in self.results(row).values()]


def read_run(path: Path, needs_data: bool = True) -> Run:
    """`path` is one JSON file, or a folder of them if the suites were run one by one."""
    files = sorted(path.glob("*.json")) if path.is_dir() else [path]
    parts = [json.loads(file.read_text()) for file in files]
    if len({part["device"] for part in parts}) != 1:
        raise ValueError(f"{path} must hold results, all from one device")
    departures = [option for part in parts for option in part["departures"]]
    if departures := [option for option in departures if needs_data or option != WITHOUT_DATA]:
        raise ValueError(f"{path} cannot be published, since it was run {departures[0]}")
    setup = {name: text for part in parts for name, text in part["setup"].items()}
    return Run(setup, parts[0]["device"], [record for part in parts for record in part["cases"]])


def middle(runs: Sequence[Run], rows: Sequence[Row] = ROWS) -> Run:
    """Takes each row's cases from the middle one, by their mean, of the runs that have that row."""
    records = []
    for row in rows:
        ranked = [run for run in runs if run.ratios(row)]
        if row is HEADLINE and len(ranked) < HEADLINE_RUNS:
            raise ValueError(f"the headline needs {HEADLINE_RUNS} runs of the programs suite")
        if not ranked:
            continue
        if len(ranked) % 2 == 0:
            raise ValueError(f"{row.label}: {len(ranked)} runs have no middle one")
        ranked.sort(key=lambda run: geometric_mean(run.ratios(row)))
        records += ranked[len(ranked) // 2].cases(row)
    setup = {name: text for run in runs for name, text in run.setup.items()}
    return Run(setup, runs[0].device, records)


def markdown(heading: Sequence[str], rows: Iterable[Sequence[str]], align: str = "--:") -> str:
    lines = [heading, ["---", *[align] * (len(heading) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summary(machines: Mapping[str, Run], rows: Sequence[Row]) -> str:
    def cells(ratios: Sequence[float]) -> list[str]:
        return [times(f(ratios)) if ratios else ABSENT for f in (median, geometric_mean, min)]

    heading = [cell for name in machines for cell in (f"{name}: median", "mean", "worst")]
    body = (
        [row.label, *(cell for run in machines.values() for cell in cells(run.ratios(row)))]
        for row in rows
    )
    return markdown(["", *heading], body)


def programs(name: str, run: Run) -> str:
    results = run.results(HEADLINE)

    def cell(case: str, dtype: str) -> str:
        result = results.get((case, dtype))
        return f"{duration(result.seconds)}, {times(result.ratio)}" if result else ABSENT

    body = (
        [
            f"`{program.name}`",
            f"{batch_on(run.device, program):,}",
            *(cell(program.name + suffix, dtype) for dtype in FLOATS for suffix in ("", GRADIENT)),
        ]
        for program in PROGRAMS
    )
    return markdown([name, "Batch", "float32", "With gradient", "float64", "With gradient"], body)


def factorizations(name: str, run: Run) -> str:
    """Cases are named "OPERATION SIZE"."""
    grid: dict[str, dict[str, str]] = {}
    for (case, dtype), result in sorted(
        (run.results(SMALL_ROW) | run.results(MEDIUM_ROW)).items(),
        key=lambda item: (item[0][0].split()[0], item[0][1]),
    ):
        operation, size = case.split()
        grid.setdefault(f"`{operation}`, {dtype}", {})[size] = times(result.ratio)
    sizes = sorted({size for row in grid.values() for size in row}, key=lambda s: int(s[2:]))
    body = ([label, *(row.get(size, ABSENT) for size in sizes)] for label, row in grid.items())
    return markdown([name, *sizes], body)


def peers(machines: Mapping[str, Run], rows: Sequence[Row]) -> str:
    body = (
        [row.label, *(", ".join(run.peers(row)) or ABSENT for run in machines.values())]
        for row in rows
    )
    return markdown(["Peers", *machines], body, align="---")


def setup(name: str, run: Run) -> str:
    return markdown([name, ""], run.setup.items(), align="---")


def tables(machines: Mapping[str, Run]) -> dict[str, str]:
    """By the names that mark their places."""
    return {
        "headline": summary(machines, [HEADLINE]),
        "summary": summary(machines, ROWS),
        "peers": peers(machines, ROWS),
    } | {
        table.__name__: "\n\n".join(table(name, run) for name, run in machines.items())
        for table in (programs, factorizations, setup)
    }


def workload_tables(machines: Mapping[str, Run]) -> dict[str, str]:
    method = [peers(machines, WORKLOADS), *(setup(name, run) for name, run in machines.items())]
    return {"workloads": summary(machines, WORKLOADS), "workload_method": "\n\n".join(method)}


def functions(name: str, run: Run) -> str:
    def rows(results: Results) -> Iterable[list[str]]:
        for case, dtype in results:
            found = (results.get((case + suffix, dtype)) for suffix in ("", GRADIENT))
            cells = [f"{duration(x.seconds)}, {times(x.ratio)}" if x else ABSENT for x in found]
            if not case.endswith(GRADIENT):
                yield [f"`{case}`", *cells]

    body = (cells for row in FUNCTIONS for cells in rows(run.results(row)))
    return markdown([name, "float32", "With gradient"], body)


def package_tables(machines: Mapping[str, Run]) -> dict[str, str]:
    return {
        "package_headline": summary(machines, FUNCTIONS),
        "packages": summary(machines, PACKAGES),
        "functions": "\n\n".join(functions(name, run) for name, run in machines.items()),
        "package_method": "\n\n".join(setup(name, run) for name, run in machines.items()),
    }


def fill(page: str, texts: Mapping[str, str]) -> str:
    """A table that is not among the texts stays as it is."""
    return re.sub(
        rf"(<!-- bench: ({'|'.join(texts)}) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{texts[found[2]]}\n{found[3]}",
        page,
        flags=re.S,
    )


def draw_chart(machines: Mapping[str, Run], path: Path) -> None:
    panels: dict[str, chart.Ratios] = {}
    for name, run in machines.items():
        for (case, dtype), result in run.results(HEADLINE).items():
            key = case.removesuffix(GRADIENT), case.endswith(GRADIENT)
            panels.setdefault(name, {}).setdefault(key, {})[dtype] = result.ratio
    chart.draw(panels, path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.publish", description=__doc__)
    parser.add_argument(
        "--machine",
        action="append",
        nargs="+",
        required=True,
        metavar=("NAME", "RUN"),
        help="a column's name, and then its runs; of each suite, the middle run is published",
    )
    apart = {"workloads": (WORKLOADS, workload_tables), "packages": (PACKAGES, package_tables)}
    for name in apart:
        parser.add_argument(
            f"--{name}",
            action="store_const",
            const=name,
            dest="only",
            help="write only their tables",
        )
    arguments = parser.parse_args()
    rows, tables_of = apart.get(arguments.only, (ROWS, tables))
    try:
        machines = {
            name: middle([read_run(Path(path), not arguments.only) for path in paths], rows)
            for name, *paths in arguments.machine
        }
        texts = tables_of(machines)
        if not arguments.only:
            draw_chart(machines, CHART)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    for page in PAGES:
        page.write_text(fill(page.read_text(), texts))


if __name__ == "__main__":
    main()
