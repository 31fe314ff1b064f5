"""The benchmark's programs compute what their names say, and its checks can tell."""

import io
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import MagicMock

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal as normal

import lamina as lm
from bench import contenders, process, timing
from bench.case import WrongResult
from bench.programs import BY_NAME, LAMINA, PROGRAMS
from bench.programs.repeated import DISTINCT
from bench.report import Report
from bench.session import Session
from bench.suites import first_program, from_jax, from_torch, programs, workers


def one_kalman_step(mean, cov, y, f, q, h, r):
    """In information form, which shares no formula with the program's update."""
    mean, cov = f @ mean, f @ cov @ f.T + q
    new_cov = np.linalg.inv(np.linalg.inv(cov) + h.T @ np.linalg.solve(r, h))
    new_mean = new_cov @ (np.linalg.solve(cov, mean) + h.T @ np.linalg.solve(r, y))
    return new_mean, new_cov, normal.logpdf(y, h @ mean, h @ cov @ h.T + r)


def kalman_step(*operands):
    return tuple(map(np.stack, zip(*map(one_kalman_step, *operands), strict=True)))


def kalman_filter(mean, cov, ys, *model):
    total = 0
    for y in ys:
        mean, cov, terms = kalman_step(mean, cov, y, *([x] * len(y) for x in model))
        total += terms.sum()
    return total


def gp(theta, xs, ys):
    variance, scale, noise = np.exp(theta)
    kernels = [variance * np.exp(-(np.subtract.outer(x, x) ** 2) / (2 * scale**2)) for x in xs]
    pairs = zip(kernels, ys, strict=True)
    return sum(normal.logpdf(y, cov=k + noise * np.eye(len(k))) for k, y in pairs)


def vecchia(theta, sites, values, windows):
    variance, scale, noise = np.exp(theta)

    def joint(rows):
        r = np.sqrt(3) * cdist(sites[rows], sites[rows]) / scale
        k = variance * (1 + r) * np.exp(-r) + noise * np.eye(len(rows))
        return normal.logpdf(values[rows], cov=k)

    assert (windows[:, :-1] < windows[:, -1:]).all()
    return sum(joint(window) - joint(window[:-1]) for window in windows)


def mixture(points, weights, means, covs):
    return np.log(weights @ [normal.pdf(points, *pair) for pair in zip(means, covs, strict=True)])


def kabsch(moving, fixed):
    moving, fixed = (x - x.mean(1, keepdims=True) for x in (moving, fixed))
    turns, distances = zip(*map(Rotation.align_vectors, fixed, moving), strict=True)
    return np.stack([t.as_matrix().T for t in turns]), distances / np.sqrt(moving.shape[1])


def log_euclidean(covs):
    return scipy.linalg.expm(np.mean([scipy.linalg.logm(cov) for cov in covs], axis=0))


REFERENCES = {
    "chain": lambda *factors: np.einsum("bij,bjk,bkl,blm->bim", *factors, optimize=True),
    "kalman-step": kalman_step,
    "kalman-filter": kalman_filter,
    "gp": gp,
    "vecchia": vecchia,
    "mixture": mixture,
    "kabsch": kabsch,
    "log-euclidean": log_euclidean,
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("name", BY_NAME)
def test_programs_agree_with_scipy(name):
    operands = BY_NAME[name].inputs(6, "float64")
    results = lm.compile(BY_NAME[name].function(LAMINA))(*operands)
    expected = REFERENCES[name.split()[0]](*operands)
    for result, value in zip(as_tuple(results), as_tuple(expected), strict=True):
        np.testing.assert_allclose(result, value, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize("name", ["kalman-step 4x2", "vecchia n=16", "log-euclidean 8x8"])
def test_checks_refuse_near_misses(name, gradient):
    case = programs.case(BY_NAME[name], gradient, 2 * DISTINCT, "float64")
    results = [np.asarray(x) for x in as_tuple(case.spellings["lamina"][0](lm, *case.operands))]
    case.check(*results)
    for i, result in enumerate(results):
        misses = [result * 1.001, result * np.nan, result * 0, result.astype(np.float32)]
        if result.shape[:1] == (2 * DISTINCT,):
            misses.append(np.roll(result, DISTINCT, axis=0))
        for miss in misses:
            with pytest.raises(WrongResult):
                case.check(*results[:i], miss, *results[i + 1 :])


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "BURST_SECONDS", 1e-6)
    monkeypatch.setattr(timing, "CASE_SECONDS", 0)
    monkeypatch.setattr(timing, "wait_until_idle", lambda: None)
    monkeypatch.setattr(contenders.Lamina, "activate", lambda self: None)
    report = Report(io.StringIO(), tmp_path / "results.json")
    return Session(contenders.Lamina("cpu", {"threads": 2}), [], report, data=tmp_path)


def test_every_case_passes_its_check(session, monkeypatch):
    monkeypatch.setattr(programs, "batch_on", lambda device, program: 2 * DISTINCT)
    session.dtype = "float32"
    programs.run(session)
    assert [record["failures"] for record in session.report.records] == [{}] * 2 * len(PROGRAMS)


@pytest.mark.parametrize("is_right", [True, False])
def test_calls_from_pytorch_race_those_on_arrays(session, monkeypatch, is_right):
    pytest.importorskip("torch")
    monkeypatch.setattr(programs, "batch_on", lambda device, program: 2 * DISTINCT)
    if not is_right:
        monkeypatch.setattr(from_torch.OnArraysOf, "download", lambda self, x: 2 * x.numpy())
    session.peers, session.pattern = [contenders.PyTorch("cpu")], "vecchia"
    session.dtype = "float32"
    from_torch.run(session)
    timed = {"Lamina", "From PyTorch"} if is_right else {"Lamina"}
    assert [set(record["samples"]) for record in session.report.records] == [timed] * 2
    assert session.failed != is_right


def test_calls_from_jax_race_those_outside_it(session, monkeypatch):
    jax = pytest.importorskip("jax")
    monkeypatch.setattr(programs, "batch_on", lambda device, program: 2 * DISTINCT)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)  # the other tests keep its settings
    session.peers, session.pattern, session.dtype = [contenders.Jax("cpu")], "vecchia", "float32"
    from_jax.run(session)
    timed = [set(record["samples"]) for record in session.report.records]
    assert timed == [{"Lamina", "From JAX"}] * 3
    assert not session.failed


def test_two_workers_race_one(session, monkeypatch):
    """As threads of this process, which start sooner."""
    start = pytest.importorskip("distributed").LocalCluster
    monkeypatch.setattr("distributed.LocalCluster", lambda **o: start(**o | {"processes": False}))
    monkeypatch.setattr(workers, "CHUNKS", 2)
    monkeypatch.setattr(workers, "rows_of_a_chunk", lambda program: DISTINCT)
    session.pattern, session.dtype = "mixture", "float32"
    workers.run(session)
    [record] = session.report.records
    assert set(record["samples"]) == {"One worker", "Two workers"}
    assert "Target 1.6×" in session.report.stream.getvalue()


@pytest.mark.parametrize(
    ("card", "verdict"), [("H100", "**met**"), ("H200", "**missed**"), ("A100", "no target")]
)
def test_the_kalman_step_is_held_to_its_cards_time(session, card, verdict):
    report = session.report
    report.header({"Lamina": f"gpus: NVIDIA {card}"})
    report.table(programs.TITLES["cuda"], "", [])
    report.row(*programs.CLOCKED_CASE, [], samples={"Lamina": [200e-6]})
    programs.judge_clocked_case(session)
    assert verdict in report.stream.getvalue()


def test_first_calls_are_judged_by_the_slower_dtype(session, monkeypatch):
    def measure_here(function, gradient, dtype, environment):
        assert function(gradient, dtype) > 0
        return 3 if dtype == "float64" else 0.01

    monkeypatch.setattr(lm, "to_device", np.asarray)
    monkeypatch.setattr(lm, "synchronize", lambda: None)
    monkeypatch.setattr(process, "call_in_fresh_process", measure_here)
    monkeypatch.setattr(first_program, "PROGRAM", replace(PROGRAMS[0], gpu_batch=DISTINCT))
    first_program.run(session)
    assert "2 s: **missed**" in session.report.stream.getvalue()
    assert "10 s: **met**" in session.report.stream.getvalue()


@pytest.mark.parametrize(("failing_call", "captures"), [(None, 1), (2, 0), (3, 1)])
def test_a_capture_leaves_no_mode_behind(monkeypatch, failing_call, captures):
    torch = MagicMock()
    torch.cuda.stream.return_value = nullcontext()
    monkeypatch.setattr(contenders, "import_module", lambda name: torch)
    outcomes = [RuntimeError("waited") if i == failing_call else i for i in (1, 2, 3)]
    with pytest.raises(RuntimeError, match="waited") if failing_call else nullcontext():
        assert contenders.GraphedPyTorch("cuda").bind(MagicMock(side_effect=outcomes), [])() == 3
    graph = torch.cuda.CUDAGraph()
    assert graph.capture_begin.call_count == graph.capture_end.call_count == captures
    torch.cuda.set_sync_debug_mode.assert_called_with("default")


@pytest.mark.parametrize("name", ["kalman-filter 4x2", "gp n=8", "mixture d=8 k=8", "kabsch 3x3"])
def test_jax_unrolled_passes_the_check(name):
    jax = pytest.importorskip("jax")
    case = programs.case(BY_NAME[name], False, DISTINCT, "float32")
    _, unrolled = case.spellings["jax"]
    results = jax.jit(lambda *operands: unrolled(jax, *operands))(*case.operands)
    case.check(*map(np.asarray, as_tuple(results)))
