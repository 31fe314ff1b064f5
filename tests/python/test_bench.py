"""The benchmark harness's logic. Nothing here depends on how fast anything is."""

import io
import json
import sys
from dataclasses import replace

import numpy as np
import pytest

from bench import contenders, process, timing
from bench.case import Case, WrongResult, matches
from bench.peers import load_peers
from bench.rehearsal import Rehearsal
from bench.report import Report, duration
from bench.session import Session, Table
from bench.suites import (
    SUITES,
    batched,
    checking,
    cliffs,
    complex_numbers,
    elementary,
    gemm,
    ilqr,
    indexing,
    linalg,
    peaks,
    programs,
    series,
    stopping,
    tccg,
    tracking,
    unchanged_jax,
    unchanged_torch,
)
from bench.targets import Target


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "BURST_SECONDS", 1e-6)
    monkeypatch.setattr(timing, "wait_until_idle", lambda: None)
    # The rest of the test run keeps its own settings.
    monkeypatch.setattr(contenders.Lamina, "activate", lambda self: None)
    peers = [contenders.NumPy("cpu"), contenders.SciPy("cpu")]
    report = Report(io.StringIO(), tmp_path / "results.json")
    return Session(contenders.Lamina("cpu", {"threads": 2}), peers, report, data=tmp_path)


def records(session):
    return json.loads(session.report.json_path.read_text())["cases"]


def race_doubling(session, **spellings):
    x = np.arange(1.0, 5.0)
    case = Case([x], spellings, matches(2 * x, "float64"))
    session.dtype = "float64"
    session.run(Table("Doubling", "", {"x": lambda dtype: case}, ["numpy"], [Target(0.0)]))
    return session.report.stream.getvalue()


def right(module, x):
    return x + x


def wrong(module, x):
    return x + x + 1e-9


def broken(module, x):
    raise MemoryError("no room")


def test_a_wrong_result_of_ours_gets_no_time_and_fails_the_run(session):
    text = race_doubling(session, lamina=[wrong], numpy=[right])
    assert session.failed
    assert list(records(session)[0]["samples"]) == ["NumPy"]
    assert "**missed**" in text
    assert "WrongResult" in text


@pytest.mark.parametrize(("spelling", "reason"), [(wrong, "relative error"), (broken, "no room")])
def test_a_failing_peer_is_named_and_gives_no_ratio(session, spelling, reason):
    text = race_doubling(session, lamina=[right], numpy=[spelling])
    assert not session.failed
    assert "NumPy on `x`" in text
    assert reason in text
    assert "not measured" in text


def test_a_peer_keeps_the_spelling_that_works(session):
    assert "**met**" in race_doubling(session, lamina=[right], numpy=[broken, right])


def test_the_fastest_spelling_counts_and_slow_ones_stop_early(session, monkeypatch):
    # Each spelling advances a pretend clock by its cost.
    clock, calls = [0.0], []
    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])

    def costing(seconds):
        def spelling(module, x):
            clock[0] += seconds
            calls.append(seconds)
            return x

        return spelling

    spellings = {"lamina": [costing(64)], "numpy": [costing(2), costing(1)], "scipy": [costing(32)]}
    case = Case([np.ones(1)], spellings, lambda result: None)
    outcome = timing.race(case, [session.lamina, *session.peers])
    assert outcome.seconds == {"Lamina": 64, "NumPy": 1, "SciPy": 32}
    assert calls == [64, 2, 1, 32, 64, 1, 1, 64]


def test_a_missing_peer_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytblis", None)
    peers, missing = load_peers(["numpy", "tblis"], "cpu")
    assert [peer.name for peer in peers] == ["NumPy"]
    assert "pytblis" in missing["TBLIS"]


def test_extents_grow_alike_but_for_the_short_one():
    given = {"a": 40, "b": 48, "c": 24, "d": 24}
    got = tccg.scaled("adb,cd->cba", "intensli", given, 8 * 40 * 48 * 24)
    assert got == {"a": 80, "b": 96, "c": 24, "d": 48}


@pytest.mark.parametrize(("limit", "word"), [(0.9, "met"), (0.7, "missed")])
def test_a_share_of_the_limit_may_be_the_whole_target(limit, word):
    cases = {"x": {"Lamina": 1.0, "NumPy": 9.0, "Limit": limit}}
    assert f"**{word}**" in Target(share=0.8).verdict(cases, ["NumPy"])


SMALL_CASES = {
    "tccg": lambda: tccg.contraction("adb,cd->cba", {"a": 3, "b": 4, "c": 5, "d": 6}, "float32"),
    "gemm": lambda: gemm.product(gemm.Shape(5, 6, 7, 1, 0), "float32"),
    "batched gemm": lambda: batched.gemm(3, 100_000, "float32"),
    "cholesky": lambda: batched.cholesky(3, 100_000, "float32"),
    "trsm": lambda: batched.trsm(3, 100_000, "float32"),
}


@pytest.mark.parametrize("name", SMALL_CASES)
def test_each_check_passes_the_truth_and_refuses_near_misses(session, name):
    case = SMALL_CASES[name]()
    for library in session.lamina, session.peers[0]:
        for call in library.calls(case):
            case.check(result := call())

    last_is_nan, last_is_off = result.copy(), result.copy()
    last_is_nan.flat[-1] = np.nan
    last_is_off.flat[-1] += 0.01
    as_tf32 = (result.view(np.uint32) & 0xFFFFE000).view(np.float32)
    displaced = np.roll(result, 1, axis=0)
    for bad in last_is_nan, last_is_off, as_tf32, displaced, result[:-1], result.astype(np.float64):
        with pytest.raises(WrongResult):
            case.check(bad)


def test_a_contraction_must_be_contiguous(session):
    case = SMALL_CASES["tccg"]()
    lazy = replace(
        case, spellings={"numpy": [lambda np, *x: np.einsum("adb,cd->abc", *x, order="C").T]}
    )
    assert "not contiguous" in timing.race(lazy, session.peers).failures["NumPy"]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (Target(1.9), "**met**"),
        (Target(2.1), "**missed**"),
        (Target(1.9, floor=0.9), "**missed**"),
        (Target(7.9, share=0.8), "**met**"),
        (Target(8.1, share=0.8), "**missed**"),
        (Target(7.9, share=0.95), "**missed**"),
        (Target(), "mean **2.00×** over 2 cases; median **4.25×**; worst 0.50× (second)"),
        (Target(against=("A",)), "mean **4.00×**"),
    ],
)
def test_verdicts(target, expected):
    cases = {
        "first": {"Lamina": 1, "A": 8, "B": 9, "Limit": 0.1},
        "second": {"Lamina": 2, "A": 4, "B": 1, "Limit": 1.8},
    }
    assert expected in target.verdict(cases, peers=["A", "B"])


@pytest.mark.parametrize(
    ("suite", "pattern"), [("tccg", "^aibk"), ("gemm", "^24x.* tn"), ("conv", "16x16.*1x1")]
)
def test_built_in_cases_need_no_data(session, suite, pattern):
    session.data, session.pattern, session.dtype = None, pattern, "float32"
    SUITES["cpu"][suite](session)
    [record] = records(session)
    assert not record["failures"]
    assert {"Lamina", "NumPy"} <= set(record["samples"])


def test_cases_are_read_and_filtered(session):
    (session.data / "deepbench.tsv").write_text("5\t6\t7\t0\t1\n8\t6\t7\t1\t0\n")
    session.pattern, session.dtype = "^5x", "float32"
    SUITES["cpu"]["gemm"](session)
    [record] = records(session)
    assert (record["case"], record["dtype"]) == ("5x6x7 nt", "float32")
    assert set(record["samples"]) == {"Lamina", "Own", "NumPy"}


@pytest.mark.parametrize("suite", ["calls", "batched-gemm", "cholesky", "trsm"])
def test_suites_run(session, monkeypatch, suite):
    monkeypatch.setattr(batched, "CPU_BYTES", 1 << 16)
    monkeypatch.setattr(batched, "CPU_SIZES", (2, 12))
    SUITES["cpu"][suite](session)
    for record in records(session):
        assert not record["failures"]
        assert len(record["samples"]) >= 2


@pytest.mark.parametrize("suite", ["corotated", "scatter", "tables"])
def test_the_indexing_suites_run(session, monkeypatch, suite):
    small = {"CUBES_ALONG_SIDE": 3, "SCATTERED_ROWS": 500, "STEPS": (20, 200), "LOOKUPS": 50}
    for name, value in {**small, "LARGE_TABLE": (300, 2)}.items():
        monkeypatch.setattr(indexing, name, value)
    SUITES["cpu"][suite](session)
    assert all(
        "Lamina" in record["samples"] and not record["failures"] for record in records(session)
    )
    assert ("Ten times the steps" in session.report.stream.getvalue()) == (suite == "tables")


def test_the_mapping_suite_runs(session, monkeypatch):
    monkeypatch.setattr(programs, "batch_on", lambda *_: 256)
    session.pattern, session.dtype = "4x2|n=8", "float32"
    SUITES["cpu"]["mapping"](session)
    assert [(set(r["samples"]), r["failures"]) for r in records(session)] == [
        ({"Lamina", "By hand"}, {})
    ] * 6


def test_the_cliffs_suite_runs(session, monkeypatch):
    monkeypatch.setattr(cliffs, "SAMPLES", 1)
    session.dtype = "float32"
    SUITES["cpu"]["cliffs"](session)
    assert len(session.report.records) == len(cliffs.PAIRS) + 1


def test_the_stopping_suite_runs(session, monkeypatch):
    monkeypatch.setattr(stopping, "ITEMS", 200)
    SUITES["cpu"]["stopping"](session)
    assert [("Lamina" in r["samples"], r["failures"]) for r in records(session)] == [(True, {})] * 8


def test_the_suite_of_unchanged_pytorch_code_runs(session, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setitem(unchanged_torch.BATCH, "cpu", 2000)
    session.peers, session.pattern = [contenders.PyTorch("cpu")], "^MultivariateNormal.log_prob$"
    SUITES["cpu"]["unchanged-torch"](session)
    assert [(set(r["samples"]), r["failures"]) for r in records(session)] == [
        ({"Lamina", "PyTorch"}, {})
    ]


def test_the_suite_of_unchanged_jax_code_runs(session, monkeypatch):
    pytest.importorskip("dynamax")
    monkeypatch.setattr("jax.config.update", lambda *_: None)  # the other tests keep its settings
    monkeypatch.setitem(unchanged_jax.SERIES, "cpu", 64)
    session.peers, session.pattern = [contenders.Jax("cpu")], "^hmm_filter"
    SUITES["cpu"]["unchanged-jax"](session)
    assert [(set(r["samples"]), r["failures"]) for r in records(session)] == [
        ({"Lamina", "JAX"}, {})
    ] * 2


def with_specialists(session):
    """Those that are installed. Unrolled C needs only GCC and AVX2."""
    session.peers = load_peers(["unrolled", "numba", "compact"], "cpu")[0]
    session.dtype = "float32"
    return {"Lamina", *(peer.name for peer in session.peers if peer.key != "compact")}


@pytest.mark.parametrize(
    ("suite", "pattern", "count"), [("entrywise", "markov|flow$", 3), ("series", "garch$|4$", 2)]
)
def test_unrolled_programs_pass_the_same_checks(session, monkeypatch, suite, pattern, count):
    monkeypatch.setattr(programs, "batch_on", lambda *_: 256)
    monkeypatch.setitem(series.STEPS, "cpu", 300)
    monkeypatch.setenv("XDG_CACHE_HOME", str(session.data))
    timed, session.pattern = with_specialists(session), pattern
    SUITES["cpu"][suite](session)
    assert [(set(r["samples"]), r["failures"]) for r in records(session)] == [(timed, {})] * count


@pytest.mark.parametrize(
    ("suite", "pattern", "count"),
    [("entrywise", "", 20), ("series", "", 6), ("midsize", "n=12", 9), ("checking", "", 5)],
)
def test_lamina_passes_the_checks_of_small_programs(session, monkeypatch, suite, pattern, count):
    monkeypatch.setattr(programs, "batch_on", lambda *_: 256)
    monkeypatch.setitem(series.STEPS, "cpu", 300)
    monkeypatch.setattr(linalg, "GPU_BYTES", 1 << 16)
    monkeypatch.setattr(checking, "BATCH", 256)
    monkeypatch.setattr("lamina.synchronize", lambda: None)
    session.pattern, session.dtype = pattern, "float64"
    SUITES["cuda"][suite](session)
    assert [record["failures"] for record in records(session)] == [{}] * count


@pytest.mark.parametrize(("suite", "pattern"), [("compact", "cholesky n=3$"), ("cores", "tracker")])
def test_the_suites_that_set_their_own_threads_run(session, monkeypatch, suite, pattern):
    monkeypatch.setattr(tracking, "TRACKS", tracking.DISTINCT)
    with_specialists(session)
    session.pattern = pattern
    SUITES["cpu"][suite](session)
    assert [("Lamina" in r["samples"], r["failures"]) for r in records(session)] == [(True, {})]
    assert ("2 threads against Lamina" in session.report.stream.getvalue()) == (suite == "cores")


@pytest.mark.parametrize(
    ("suite", "pattern", "count"), [("complex-small", "n=8", 7), ("complex-programs", "", 8)]
)
def test_the_complex_suites_run(session, monkeypatch, suite, pattern, count):
    for program in complex_numbers.PROGRAMS.values():
        monkeypatch.setitem(program.copies, "cpu", 2)
    session.pattern, session.dtype = pattern, "float32"
    SUITES["cpu"][suite](session)
    assert [("Lamina" in r["samples"], r["failures"]) for r in records(session)] == [
        (True, {})
    ] * count


def test_the_tracking_suite_runs(session, monkeypatch):
    monkeypatch.setattr(tracking, "TRACKS", 2 * tracking.DISTINCT)
    SUITES["cpu"]["tracking"](session)
    assert [("Lamina" in r["samples"], r["failures"]) for r in records(session)] == [(True, {})] * 4


@pytest.mark.parametrize("suite", ["peaks", "ilqr"])
def test_the_solvers_suites_run(session, monkeypatch, suite):
    monkeypatch.setattr(peaks, "FITS", 64)
    monkeypatch.setattr(ilqr, "PROBLEMS", 64)
    SUITES["cpu"][suite](session)
    assert [("Lamina" in r["samples"], r["failures"]) for r in records(session)] == [(True, {})] * 2


def test_the_elementary_functions_pass_their_checks(session, monkeypatch):
    monkeypatch.setattr(elementary, "ENTRIES", 1000)
    session.pattern, session.dtype = "^(tan|erfc|pow|floor)$", "float32"
    SUITES["cpu"]["elementary"](session)
    assert [record["failures"] for record in records(session)] == [{}] * 4


def test_a_fresh_process_returns_its_result_or_its_error():
    assert process.call_in_fresh_process(tccg.parse_extents, "a=72,b=4") == {"a": 72, "b": 4}
    with pytest.raises(RuntimeError, match="ValueError"):
        process.call_in_fresh_process(tccg.parse_extents, "a=many")


def test_durations_round_before_choosing_a_unit():
    assert [duration(t) for t in (2.5, 0.9999e-3, 4.321e-7)] == ["2.5 s", "1 ms", "432 ns"]


def test_rehearsals_compile_each_case_once_and_time_nothing(session, tmp_path):
    compiled = []
    session.rehearsal = Rehearsal(tmp_path)
    for _ in range(2):
        race_doubling(session, lamina=[lambda *_: compiled.append("ours")], numpy=[broken])
    assert compiled == ["ours"]
    assert not session.report.records
