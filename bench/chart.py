"""Draws the ratios of the `programs` suite: `python -m bench.chart RESULTS.json ... -o FILE`."""

import argparse
import json
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from .suites.programs import GRADIENT, TITLES
from .targets import Target
from .timing import lower_quartile

# One device's ratios, by program and whether it takes the gradient, and then by dtype.
Ratios = dict[tuple[str, bool], dict[str, float]]

BARS = {False: ("value", "#8fb8de"), True: ("value and gradient", "#1f5c99")}
INK = "#24292f"


def read_ratios(paths: Iterable[Path]) -> dict[str, Ratios]:
    """By table. Of two measurements of a case the later counts, and one with no ratio does not."""
    tables: dict[str, Ratios] = {title: {} for title in TITLES.values()}
    for path in paths:
        for record in json.loads(path.read_text())["cases"]:
            if record["table"] not in tables:
                continue
            seconds = {name: lower_quartile(times) for name, times in record["samples"].items()}
            if ratio := Target().ratio(seconds, [name for name in seconds if name != "Lamina"]):
                key = record["case"].removesuffix(GRADIENT), record["case"].endswith(GRADIENT)
                tables[record["table"]].setdefault(key, {})[record["dtype"]] = ratio
    return {title: ratios for title, ratios in tables.items() if ratios}


def draw_panel(axes: Any, title: str, ratios: Ratios, programs: list[str]) -> None:
    for gradient, (label, colour) in BARS.items():
        rows = [i for i, name in enumerate(programs) if (name, gradient) in ratios]
        means = [geometric_mean(ratios[programs[i], gradient].values()) for i in rows]
        places = [i + (0.2 if gradient else -0.2) for i in rows]
        bars = axes.barh(places, means, height=0.38, color=colour, label=label)
        texts = [f"{mean:.{0 if mean >= 10 else 1}f}×" for mean in means]
        axes.bar_label(bars, texts, padding=2, fontsize=8)

    every = [ratio for by_dtype in ratios.values() for ratio in by_dtype.values()]
    mean = geometric_mean(every)
    axes.set_title(f"{title}: {mean:.1f}× over {len(every)} cases", loc="left", fontsize=10)
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set(xticks=[], ylim=(len(programs) - 0.5, -0.5))
    axes.set_yticks(range(len(programs)), programs)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(tables: dict[str, Ratios], path: Path) -> None:
    """The same ratios give the same bytes. The white ground keeps it legible on a dark page."""
    programs = list(dict.fromkeys(name for ratios in tables.values() for name, _ in ratios))
    style = {"font.size": 9, "text.color": INK, "svg.fonttype": "none", "svg.hashsalt": "lamina"}
    with import_module("matplotlib").rc_context(style):
        size = 8, 1 + 0.32 * len(programs)
        figure = import_module("matplotlib.figure").Figure(size, layout="constrained")
        panels = figure.subplots(1, len(tables), sharex=True, sharey=True, squeeze=False)[0]
        for axes, (title, ratios) in zip(panels, tables.items(), strict=True):
            draw_panel(axes, title, ratios, programs)
        every = [x for table in tables.values() for row in table.values() for x in row.values()]
        panels[0].set_xlim(min(1, *every), 3 * max(every))
        figure.legend(
            *panels[0].get_legend_handles_labels(),
            title="Times as fast as the fastest peer, on a log scale; means over the dtypes",
            loc="outside lower center",
            ncols=2,
            frameon=False,
        )
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.chart", description="Draw the ratios of the programs suite."
    )
    parser.add_argument("results", nargs="+", type=Path, help="from `python -m bench --json`")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="an .svg")
    arguments = parser.parse_args()
    if not (tables := read_ratios(arguments.results)):
        parser.error("these files have no ratio from the programs suite")
    draw(tables, arguments.output)


if __name__ == "__main__":
    main()
