"""Reading the JSON of `python -m bench`, and choosing among runs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from .__main__ import WITHOUT_DATA
from .bandwidth import LIMIT
from .suites.checking import UNCHECKED
from .targets import Target
from .timing import Outcome

NOT_PEERS = {"Lamina", "Own", UNCHECKED, LIMIT}
NEED_DATA = {"Matrix products", "Tensor contractions", "Convolution"}  # to have the published cases

Record = Mapping[str, Any]


class Row(NamedTuple):
    """A row of a summary."""

    label: str
    titles: Sequence[str]  # of the tables that hold its cases
    rivals: Sequence[str] = ()  # the only peers that count, if any of them ran
    ours: str = "Lamina"


class Result(NamedTuple):
    seconds: float  # Lamina's
    ratio: float


Results = dict[tuple[str, str], Result]  # by case and dtype


def seconds_of(record: Record) -> dict[str, float]:
    if "Lamina" not in record["samples"]:
        raise ValueError(f"Lamina has no result for {record['case']}, {record['dtype']}")
    return Outcome(record["samples"], {}).seconds


@dataclass(frozen=True)
class Run:
    setup: Mapping[str, str]
    device: str
    records: Sequence[Record]

    def cases(self, *titles: str) -> list[Record]:
        return [record for record in self.records if record["table"] in titles]

    def peers(self, row: Row) -> list[str]:
        ran = {name for record in self.cases(*row.titles) for name in record["samples"]}
        return sorted(ran & {*row.rivals} or ran - NOT_PEERS)

    def results(self, row: Row) -> Results:
        """A case that no peer could run is left out. One that Lamina failed is an error."""
        results, peers = {}, self.peers(row)
        for record in self.cases(*row.titles):
            seconds = seconds_of(record)
            if ratio := Target(ours=row.ours).ratio(seconds, peers):
                results[record["case"], record["dtype"]] = Result(seconds[row.ours], ratio)
        return results

    def ratios(self, row: Row) -> list[float]:
        return [result.ratio for result in self.results(row).values()]


def read_run(path: Path) -> Run:
    """`path` is one JSON file, or a folder of them if the suites were run one by one."""
    files = sorted(path.glob("*.json")) if path.is_dir() else [path]
    parts = [json.loads(file.read_text()) for file in files]
    if len({part["device"] for part in parts}) != 1:
        raise ValueError(f"{path} must hold results, all from one device")
    if changed := [o for part in parts for o in part["departures"] if o != WITHOUT_DATA]:
        raise ValueError(f"{path} cannot be published, since it was run {changed[0]}")
    records = [
        record
        for part in parts
        for record in part["cases"]
        if not (WITHOUT_DATA in part["departures"] and record["table"] in NEED_DATA)
    ]
    setup = {name: text for part in parts for name, text in part["setup"].items()}
    return Run(setup, parts[0]["device"], records)


def middle(runs: Sequence[Run], titles: Iterable[str]) -> Run:
    """Takes each table from the middle one, by its mean, of the runs that have it; of two in the
    middle, from the worse."""

    def merit(title: str, run: Run) -> float:
        speeds = (1 / seconds_of(record)["Lamina"] for record in run.cases(title))
        return geometric_mean(run.ratios(Row("", [title])) or speeds)

    records = []
    for title in titles:
        ranked = sorted((merit(title, run), i) for i, run in enumerate(runs) if run.cases(title))
        records += runs[ranked[(len(ranked) - 1) // 2][1]].cases(title) if ranked else []
    setup = {name: text for run in runs for name, text in run.setup.items()}
    return Run(setup, runs[0].device, records)
