"""Draws the ratios of the `models` suite, with a panel for each machine."""

from importlib import import_module
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

# One machine's ratios, by program and whether it takes the gradient, and then by dtype.
Ratios = dict[tuple[str, bool], dict[str, float]]

BARS = {False: ("value", "#8fb8de"), True: ("value and gradient", "#1f5c99")}
INK = "#24292f"


def draw_panel(axes: Any, title: str, ratios: Ratios, programs: list[str]) -> None:
    for gradient, (label, colour) in BARS.items():
        rows = [i for i, name in enumerate(programs) if (name, gradient) in ratios]
        means = [geometric_mean(ratios[programs[i], gradient].values()) for i in rows]
        places = [i + (0.2 if gradient else -0.2) for i in rows]
        bars = axes.barh(places, means, height=0.38, color=colour, label=label)
        texts = [f"{mean:.{0 if mean >= 10 else 1}f}×" for mean in means]
        axes.bar_label(bars, texts, padding=2, fontsize=8)

    every = [ratio for by_dtype in ratios.values() for ratio in by_dtype.values()]
    heading = f"{title}: median {median(every):.1f}×, mean {geometric_mean(every):.1f}×"
    axes.set_title(heading, loc="left", fontsize=10)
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
