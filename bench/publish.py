"""Writes the manual's tables of speed, and its chart, from the JSON of `python -m bench`.

Each table stands between `<!-- bench: NAME -->` and `<!-- end -->`. It is rewritten if the runs
have all of its rows, each on some machine. The other tables, and the prose, are left alone.
"""

import argparse
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from . import chart
from .programs import PROGRAMS
from .report import duration, times
from .runs import Results, Row, Run, middle, read_run, seconds_of
from .session import FLOATS
from .suites import checking, compact, cores, entrywise, linalg, series
from .suites.checking import UNCHECKED
from .suites.indexing import SCANNED_TABLE
from .suites.programs import GRADIENT, TITLES, batch_on
from .targets import share

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "README.md", ROOT / "docs/performance.md"
CHART = ROOT / "docs/speed.svg"
ABSENT = "–"

Machines = Mapping[str, Run]

HEADLINE = Row("Programs over a batch, and their gradients", [*TITLES.values()])
SMALL_ROW = Row(
    "Factorizations and solves, long batches, n = 2 to 32", ["Long batches of small matrices"]
)
MEDIUM_ROW = Row("The same, n = 33 to 256 (64 on a GPU)", ["Batches of medium matrices"])
ROWS = (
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
    Row("Plain matrix products", ["Matrix products"], ["cuBLAS"]),
    Row('Large float32 products under `precision="split"`', ["Split products"]),
    Row("Tensor contractions", ["Tensor contractions"]),
    Row("Convolution", ["Convolution"], ["PyTorch"]),
    Row("Depthwise convolution", ["Depthwise convolution"]),
)

ENTRYWISE_ROWS = (
    Row("Against the fastest framework", [entrywise.TITLE], entrywise.FRAMEWORKS),
    Row("The same, or JAX unrolled by hand", [entrywise.TITLE], entrywise.BY_HAND.against),
    Row(
        "Against the fastest specialist, or unrolled code", [entrywise.TITLE], entrywise.SPECIALISTS
    ),
)
UNCHECKED_ROW = ENTRYWISE_ROWS[-1]._replace(label="The same, with `check=False`", ours=UNCHECKED)
TRANSFORMS = (
    Row("An extended Kalman filter with `jacfwd`, and its gradient", ["An extended Kalman filter"]),
    Row("Inverse kinematics, each target with its own stop", ["Inverse kinematics"]),
    Row("A million fits of a peak", ["Fits of a peak"]),
    Row("An iteration of iLQR", ["An iteration of iLQR"]),
    Row("A mapped program, against one batched by hand", ["Mapped against batched by hand"]),
    Row("A loop that stops, against 7 fixed steps", ["Loops that stop, against fixed steps"]),
)
WORKLOADS = (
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


def markdown(heading: Sequence[str], rows: Iterable[Sequence[str]], align: str = "--:") -> str:
    lines = [heading, ["---", *[align] * (len(heading) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summary(machines: Machines, rows: Sequence[Row]) -> str:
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


def by_size(name: str, cells: Mapping[str, Mapping[str, str]]) -> str:
    sizes = sorted({size for row in cells.values() for size in row}, key=lambda s: int(s[2:]))
    body = ([label, *(row.get(size, ABSENT) for size in sizes)] for label, row in cells.items())
    return markdown([name, *sizes], body)


def factorizations(name: str, run: Run) -> str:
    """Cases are named "OPERATION SIZE"."""
    cells: dict[str, dict[str, str]] = {}
    for (case, dtype), result in sorted(
        (run.results(SMALL_ROW) | run.results(MEDIUM_ROW)).items(),
        key=lambda item: (item[0][0].split()[0], item[0][1]),
    ):
        operation, size = case.split()
        cells.setdefault(f"`{operation}`, {dtype}", {})[size] = times(result.ratio)
    return by_size(name, cells)


def functions(name: str, run: Run) -> str:
    def rows(results: Results) -> Iterable[list[str]]:
        for case, dtype in results:
            found = (results.get((case + suffix, dtype)) for suffix in ("", GRADIENT))
            cells = [f"{duration(x.seconds)}, {times(x.ratio)}" if x else ABSENT for x in found]
            if not case.endswith(GRADIENT):
                yield [f"`{case}`", *cells]

    body = (cells for row in FUNCTIONS for cells in rows(run.results(row)))
    return markdown([name, "float32", "With gradient"], body)


def peers(machines: Machines, rows: Sequence[Row]) -> str:
    body = (
        [row.label, *(", ".join(run.peers(row)) or ABSENT for run in machines.values())]
        for row in rows
    )
    return markdown(["Peers", *machines], body, align="---")


def timings(title: str, name: str, run: Run) -> str:
    """Every contender's time in every case."""
    rows = [(record, seconds_of(record)) for record in run.cases(title)]
    ran = {contender for _, seconds in rows for contender in seconds} - {"Lamina"}
    columns = ["Lamina", *sorted(ran)]
    body = (
        [
            f"`{record['case']}`, {record['dtype']}",
            *(duration(seconds[column]) if column in seconds else ABSENT for column in columns),
        ]
        for record, seconds in rows
    )
    return markdown([name, *columns], body)


def grid(title: str, name: str, run: Run) -> str:
    """Lamina's times, and its shares of the limit. Cases are named "OPERATION SIZE"."""
    cells: dict[str, dict[str, str]] = {}
    for record in run.cases(title):
        seconds, (operation, size) = seconds_of(record), record["case"].split()
        of_limit = f", {fraction:.0%}" if (fraction := share(seconds)) else ""
        label = f"`{operation}`, {record['dtype']}"
        cells.setdefault(label, {})[size] = duration(seconds["Lamina"]) + of_limit
    return by_size(name, cells)


def speedups(name: str, run: Run) -> str:
    rows = [(record, seconds_of(record)) for record in run.cases(cores.TITLE)]
    columns = [f"{n} threads" for n in cores.THREADS if f"{n} threads" in rows[0][1]]
    body = (
        [
            f"`{record['case']}`, {record['dtype']}",
            duration(seconds["Lamina"]),
            *(times(seconds["Lamina"] / seconds[column]) for column in columns),
        ]
        for record, seconds in rows
    )
    return markdown([name, "1 thread", *columns], body)


class Place(NamedTuple):
    rows: Sequence[Row]
    text: Callable[[Machines], str]

    @property
    def titles(self) -> list[str]:
        return [title for row in self.rows for title in row.titles]


def summed_up(*rows: Row) -> Place:
    return Place(rows, partial(summary, rows=rows))


def with_peers(*rows: Row) -> Place:
    return Place(rows, lambda machines: f"{summary(machines, rows)}\n\n{peers(machines, rows)}")


def by_machine(table: Callable[[str, Run], str], *rows: Row) -> Place:
    return Place(rows, lambda machines: "\n\n".join(map(table, machines, machines.values())))


def in_full(title: str, table: Callable[[str, str, Run], str] = timings) -> Place:
    return by_machine(partial(table, title), Row(title, [title]))


PLACES = {
    "headline": summed_up(HEADLINE),
    "programs_summary": with_peers(HEADLINE),
    "programs": by_machine(programs, HEADLINE),
    "summary": summed_up(*ROWS),
    "peers": Place(ROWS, partial(peers, rows=ROWS)),
    "factorizations": by_machine(factorizations, SMALL_ROW, MEDIUM_ROW),
    "entrywise_summary": summed_up(*ENTRYWISE_ROWS, UNCHECKED_ROW),
    "entrywise": in_full(entrywise.TITLE),
    "series": in_full(series.TITLE),
    "transforms": with_peers(*TRANSFORMS),
    "workloads": with_peers(*WORKLOADS),
    "compact": summed_up(Row("Cholesky, triangular solves and products", [compact.TITLE])),
    "same_blas": in_full(linalg.SAME_BLAS),
    "midsize": in_full(linalg.MIDSIZE, grid),
    "checking": in_full(checking.TITLE),
    "cores": by_machine(speedups, Row(cores.TITLE, [cores.TITLE])),
    "package_headline": summed_up(*FUNCTIONS),
    "packages": summed_up(*PACKAGES),
    "functions": by_machine(functions, *FUNCTIONS),
}


def machines_for(place: Place, machines: Machines) -> Machines:
    """Those that have any of its rows; but none if there is a row that none of them has."""
    if not all(any(run.cases(*row.titles) for run in machines.values()) for row in place.rows):
        return {}
    return {name: run for name, run in machines.items() if run.cases(*place.titles)}


def tables(machines: Machines) -> dict[str, str]:
    """Those that can be written, by the names that mark their places."""
    chosen = {name: machines_for(place, machines) for name, place in PLACES.items()}
    return {name: PLACES[name].text(its) for name, its in chosen.items() if its}


def setups(old: str, machines: Machines) -> str:
    """A table for each machine. Those of other machines stay, since their figures may too."""
    texts = {text.split("|")[1].strip(): text.strip() for text in old.split("\n\n") if text.strip()}
    for name, run in machines.items():
        texts[name] = markdown([name, ""], run.setup.items(), align="---")
    return "\n\n".join(texts.values())


def fill(page: str, texts: Mapping[str, str], machines: Machines) -> str:
    def filled(found: re.Match[str]) -> str:
        start, name, old, end = found.groups()
        text = setups(old, machines) if name == "setup" else texts.get(name)
        return f"{start}{text}\n{end}" if text else found[0]

    return re.sub(r"(<!-- bench: (\w+) -->\n)(.*?)(<!-- end -->)", filled, page, flags=re.S)


def draw_chart(machines: Machines, path: Path) -> None:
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
    arguments = parser.parse_args()
    titles = dict.fromkeys(title for place in PLACES.values() for title in place.titles)
    try:
        machines = {
            name: middle([read_run(Path(path)) for path in paths], titles)
            for name, *paths in arguments.machine
        }
        texts = tables(machines)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if "headline" in texts:
        draw_chart(machines, CHART)
    for page in PAGES:
        page.write_text(fill(page.read_text(), texts, machines))
    print(f"Written: {', '.join(texts) or 'none'}.")
    print(f"Left for want of a row: {', '.join(p for p in PLACES if p not in texts) or 'none'}.")


if __name__ == "__main__":
    main()
