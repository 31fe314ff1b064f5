"""The manual's tables of speed say what a run measured."""

import json
import re
import sys
from pathlib import Path

import pytest

from bench import __main__ as command
from bench import publish
from bench.suites import cores, entrywise, linalg
from bench.suites.programs import TITLES


def record(table, case, dtype="float32", **seconds):
    samples = {name: [9 * time, time, 5 * time] for name, time in seconds.items()}
    return {"table": table, "case": case, "dtype": dtype, "samples": samples}


def write_run(path, lamina=1e-3, more=(), departures=()):
    """With Lamina at 1 ms, the programs' ratios are 1, 2 and 32."""
    table = TITLES["cpu"]
    cases = [
        record(table, "gp n=8", Lamina=lamina, JAX=1e-3, PyTorch=7e-3),
        record(table, "gp n=8 grad", Lamina=lamina, JAX=5e-3, PyTorch=2e-3),
        record(table, "gp n=8", "float64", Lamina=lamina, JAX=32e-3),
        record(table, "gp n=16", Lamina=lamina),
        *more,
    ]
    run = {
        "setup": {"Machine": "a test"},
        "device": "cpu",
        "departures": departures,
        "cases": cases,
    }
    path.write_text(json.dumps(run))
    return path


def tables_of(path):
    return publish.tables({"Here": publish.read_run(path)})


def text_of(place, run):
    return publish.PLACES[place].text({"Here": run})


def test_the_summary_has_the_median_the_mean_and_the_worst(tmp_path):
    tables = tables_of(write_run(tmp_path / "run.json"))
    assert "their gradients | 2.0× | 4.0× | 1.00× |" in tables["headline"]
    assert sorted(tables) == ["headline", "programs", "programs_summary"]
    assert "| `gp n=8` | 32,768 | 1 ms, 1.00× | 1 ms, 2.0× | 1 ms, 32× | – |" in tables["programs"]


def test_only_peers_count_and_a_named_rival_counts_alone(tmp_path):
    more = [
        record("Matrix products", "square", Lamina=2, Own=1, NumPy=6),
        record("Convolution", "layer", Lamina=2, NumPy=1, PyTorch=8),
        record("Batches of medium matrices", "qr n=128", Lamina=1, Limit=0.5, JAX=3),
        record("Long batches of small matrices", "qr n=16", Lamina=1, Limit=0.5, JAX=5),
    ]
    run = publish.read_run(write_run(tmp_path / "run.json", more=more))
    tables = publish.tables({"Here": run}) | {x: text_of(x, run) for x in ("summary", "peers")}
    assert "| Plain matrix products | 3.0× |" in tables["summary"]
    assert "| Convolution | 4.0× |" in tables["summary"]
    assert "| Convolution | PyTorch |" in tables["peers"]
    assert "their gradients | JAX, PyTorch |" in tables["programs_summary"]
    assert tables["factorizations"].splitlines()[::2] == [
        "| Here | n=16 | n=128 |",
        "| `qr`, float32 | 5.0× | 3.0× |",
    ]


def test_every_row_names_a_table_that_a_suite_has():
    source = "".join(path.read_text() for path in Path(publish.__file__).parent.glob("suites/*.py"))
    source = source.replace("{count}", "1")
    rows = publish.HEADLINE, *publish.ROWS, *publish.TRANSFORMS, *publish.WORKLOADS
    assert [t for row in rows for t in row.titles if f'"{t}"' not in source] == []


def test_the_pages_have_a_place_for_every_table():
    pages = "".join(page.read_text() for page in publish.PAGES)
    places = re.findall(r"<!-- bench: (\w+) -->", pages)
    assert sorted(places) == sorted([*publish.PLACES, "setup"])


def test_a_partial_run_writes_only_its_own_tables(tmp_path, monkeypatch):
    page, place = tmp_path / "page.md", "<!-- bench: {} -->\n| Old |\n<!-- end -->\n".format
    page.write_text("".join(map(place, ["summary", "cores", "midsize", "entrywise", "setup"])))
    more = [
        record("Batched products", "n=2", Lamina=1, JAX=6),
        record(cores.TITLE, "arm", **{"Lamina": 6, "2 threads": 4, "4 threads": 2}),
        record(linalg.MIDSIZE, "qr n=12", Lamina=4, Limit=1),
        record(entrywise.TITLE, "arm", Lamina=2, JAX=6, Numba=1),
    ]
    run = write_run(tmp_path / "run.json", more=more, departures=["without --data"])
    monkeypatch.setattr(publish, "PAGES", [page])
    monkeypatch.setattr(publish, "draw_chart", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["publish", "--machine", "Here", str(run)])
    publish.main()
    text = page.read_text()
    assert text.startswith(place("summary"))
    assert "| `arm`, float32 | 6 s | 1.50× | 3.0× |" in text
    assert "| `qr`, float32 | 4 s, 25% |" in text
    assert "| `arm`, float32 | 2 s | 6 s | 1 s |" in text
    assert text.endswith(
        "| Old |\n\n| Here |  |\n| --- | --- |\n| Machine | a test |\n<!-- end -->\n"
    )
    summary = tables_of(run)["entrywise_summary"]
    assert "framework | 3.0× |" in summary
    assert "unrolled code | 0.50× |" in summary


def test_each_function_of_a_package_is_published_with_its_gradient(tmp_path):
    title = "JAX code with a factorization or a solve"
    more = [record(title, "f", Lamina=1, JAX=4), record(title, "f grad", Lamina=2, JAX=18)]
    run = publish.read_run(write_run(tmp_path / "run.json", more=more))
    tables = {place: text_of(place, run) for place in ("functions", "package_headline")}
    assert "| `f` | 1 s, 4.0× | 2 s, 9.0× |" in tables["functions"]
    assert "`lamina.jax.jit` | 6.5× | 6.0× | 4.0× |" in tables["package_headline"]


def test_the_middle_run_is_published_and_the_prose_stays(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    page, chart = tmp_path / "page.md", tmp_path / "chart.svg"
    page.write_text("Before\n<!-- bench: programs -->\nstale\n<!-- end -->\nAfter\n")
    runs = [str(write_run(tmp_path / f"{ms}.json", ms * 1e-3)) for ms in (2, 4, 1)]
    monkeypatch.setattr(publish, "PAGES", [page])
    monkeypatch.setattr(publish, "CHART", chart)
    monkeypatch.setattr(sys, "argv", ["publish", "--machine", "Here", *runs])
    publish.main()
    table = tables_of(tmp_path / "2.json")["programs"]
    assert page.read_text() == f"Before\n<!-- bench: programs -->\n{table}\n<!-- end -->\nAfter\n"
    assert "Here: median 1.0×, mean 2.0×" in chart.read_text()


def test_a_run_may_be_a_folder(tmp_path):
    write_run(tmp_path / "first.json")
    write_run(tmp_path / "second.json", more=[record("Convolution", "x", Lamina=1, PyTorch=3)])
    assert "| Convolution | 3.0× |" in text_of("summary", publish.read_run(tmp_path))


def test_each_row_has_a_middle_run_of_its_own(tmp_path):
    def run(ms, convolution):
        more = [record("Convolution", "x", Lamina=1, PyTorch=convolution)]
        more += [record("Tensor contractions", "x", Lamina=1, JAX=7)] * (ms == 4)
        return publish.read_run(write_run(tmp_path / f"{ms}.json", ms * 1e-3, more))

    titles = TITLES["cpu"], "Convolution", "Tensor contractions"
    middle = publish.middle([run(1, 5), run(2, 9), run(4, 3)], titles)
    summary = text_of("headline", middle) + text_of("summary", middle)
    worse = publish.middle([run(1, 9), run(2, 5)], titles)
    assert "| Convolution | 5.0× |" in text_of("summary", worse)
    assert "their gradients | 1.00× |" in summary
    assert "| Convolution | 5.0× |" in summary
    assert "| Tensor contractions | 7.0× |" in summary


def test_runs_that_would_mislead_are_refused(tmp_path):
    more = [record("Convolution", "x", Lamina=1, PyTorch=3)]
    built_in = write_run(tmp_path / "built-in.json", more=more, departures=["without --data"])
    assert not publish.read_run(built_in).cases("Convolution")
    with pytest.raises(ValueError, match="no result for x, float32"):
        tables_of(write_run(tmp_path / "failed.json", more=[record(TITLES["cpu"], "x", JAX=3)]))
    with pytest.raises(ValueError, match="with --engine"):
        tables_of(write_run(tmp_path / "tuned.json", departures=["with --engine"]))


def test_the_command_notes_what_it_was_run_with(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(sys, "argv", ["bench", "--subnormals", "flush"])
    assert command.parse_arguments().departures == ["with --subnormals", "without --data"]
    monkeypatch.setattr(sys, "argv", ["bench", "--data", str(tmp_path)])
    with pytest.raises(SystemExit):
        command.parse_arguments()
    assert "has no tccg.tsv" in capsys.readouterr().err
