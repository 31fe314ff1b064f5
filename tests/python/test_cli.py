"""The lamina command: operations, options, help, info and bench."""

import json
import re
import shlex
import subprocess

import numpy as np
import pytest

from command import Command, assert_identical, npy_bytes, random_array

A, B, C = random_array((2, 3, 4)), random_array((2, 4, 5), seed=1), random_array((2, 3, 5), seed=2)
X, Y = random_array((4,), seed=3), random_array((3,), seed=4)
SPD = A @ A.mT + np.eye(3)
L = np.linalg.cholesky(SPD)
HERMITIAN = SPD + 0.25j * (np.tri(3) - np.tri(3).T)


@pytest.fixture
def lamina(tmp_path):
    return Command(tmp_path)


CALLS = [
    (("dot", A, B), np.dot(A, B)),
    (("matmul", A, B), A @ B),
    (("matvec", A, X), A @ X),
    (("vecdot", 1j * A, X), np.vecdot(1j * A, X)),
    (("dotu", 1j * A, X), 1j * A @ X),
    (("outer", X, Y), np.outer(X, Y)),
    (("tensordot", A, A[0]), np.tensordot(A, A[0])),
    (("tensordot", A, X, "--axes", 1), A @ X),
    (("tensordot", A, B, "--axes-a", "-1,0", "--axes-b=1,0"), np.einsum("bij,bjk->ik", A, B)),
    (("tensordot", X, Y, "--axes-a=", "--axes-b", ""), np.outer(X, Y)),
    (("einsum", "bij,bjk,bik->b", A, B, C), np.einsum("bij,bjk,bik->b", A, B, C)),
    (("einsum_labels", A, X, "--labels=7,-8,99,99", "--out-labels=-8,7"), (A @ X).T),
    (("einsum", "->", np.array(3.0)), np.array(3.0)),
    (("einsum", "", np.array(3.0)), np.array(3.0)),
    (("gemm", A, B, C, "--alpha", -2, "--beta=0.5"), -2 * A @ B + 0.5 * C),
    (("gemm2", "--transpose-a", A, C), A.mT @ C),
    (("gemm2", "--transpose_b", A, A), A @ A.mT),
    (("gemm2", "--transpose-a", "--no-transpose-a", A, B), A @ B),
    (("gemv", A, Y, "--transpose"), Y @ A),
    (("ger", Y, X, A[0]), np.outer(Y, X) + A[0]),
    (("potrf", SPD), L),
    (("potrf", HERMITIAN), np.linalg.cholesky(HERMITIAN)),
    (("solve", HERMITIAN, A), np.linalg.solve(HERMITIAN, A)),
    (("eigvalsh", HERMITIAN), np.linalg.eigvalsh(HERMITIAN)),
    (("conj", HERMITIAN), HERMITIAN.mT),
    (("angle", HERMITIAN), np.angle(HERMITIAN)),
    (("potrf", SPD, "--no-lower"), L.mT),
    (("cholesky", SPD, "--upper"), L.mT),
    (("trsm", L, C, "--transpose"), np.linalg.solve(L.mT, C)),
    (("solve_triangular", L, C, "--lower"), np.linalg.solve(L, C)),
    (("cho_solve", L, C), np.linalg.solve(SPD, C)),
    (("sumlogdiag", L), np.linalg.slogdet(L).logabsdet),
]


@pytest.mark.parametrize(("words", "expected"), CALLS, ids=[words[0] for words, _ in CALLS])
def test_operations_agree_with_numpy(lamina, words, expected):
    np.testing.assert_allclose(lamina.result(*words), expected, atol=1e-12, strict=True)


def test_inputs_of_any_layout_reach_the_device(lamina, device):
    a, b = np.asfortranarray(A), B.astype(">f8")
    assert_identical(lamina.result("matmul", a, b, "--device", device), A @ B)


def test_empty_inputs_reach_the_device(lamina, device):
    result = lamina.result("--device", device, "matmul", np.ones((2, 0)), np.ones((0, 3)))
    assert_identical(result, np.zeros((2, 3)))


def test_a_failed_matrix_is_an_error_unless_unchecked(lamina, device):
    batch = np.tile(np.eye(2), (3, 8, 1, 1))
    batch[2, 7] *= -1
    message = lamina.error("potrf", batch, "--device", device, "-o", "l.npy")
    assert "not positive definite" in message
    assert "(2, 7)" in message

    expected = batch.copy()
    expected[2, 7] = np.nan
    assert_identical(lamina.result("potrf", batch, "--device", device, "--no-check"), expected)


def test_an_index_out_of_range_is_an_error_unless_unchecked(lamina):
    words = "take", np.array([1.0, 2]), np.array([1, 5])
    assert "the index at (1,) is out of range" in lamina.error(*words)
    assert_identical(lamina.result(*words, "--no-check"), np.array([2, np.nan]))
    assert "--no-check" in lamina.text("take", "--help")


def test_several_results_go_to_several_files(lamina, device, tmp_path):
    a = random_array((3, 4, 2))
    outputs = ["-o", "u.npy", "-o", "s.npy", "-o", "vh.npy"]
    lamina.run("svd", a, "--no-full-matrices", "--device", device, *outputs)
    u, s, vh = (np.load(tmp_path / f"{name}.npy") for name in ("u", "s", "vh"))
    np.testing.assert_allclose(u * s[:, None] @ vh, a, atol=1e-13)
    assert b"3 " in lamina.run("svd", a, "-o", "lone.npy", status=2).stderr
    for twin in ("lone.npy", "./lone.npy", tmp_path / "lone.npy"):
        assert b"two results" in lamina.run("qr", a, "-o", "lone.npy", "-o", twin, status=1).stderr
    assert not (tmp_path / "lone.npy").exists()


def test_a_refused_call_leaves_the_old_output(lamina, tmp_path):
    (tmp_path / "old.npy").write_bytes(npy_bytes(X))
    assert "(2, 3, 4)" in lamina.error("matmul", A, A, "-o", "old.npy")
    assert "einsum" in lamina.error("einsum", "i->j", X, "-o", "old.npy")
    assert (tmp_path / "old.npy").read_bytes() == npy_bytes(X)


def test_two_dashes_end_the_options(lamina, tmp_path):
    np.save(tmp_path / "--x.npy", X)
    assert_identical(lamina.result("dot", "--", "--x.npy", "--x.npy"), X @ X)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "Usage:"),
        (("frobnicate",), "unknown operation 'frobnicate'"),
        (("einsum",), "needs its equation"),
        (("einsum", "i"), "at least 1 input file,"),
        (("matmul", A), "takes 2 input files, not 1"),
        (("potrf", A, A), "takes 1 input file, not 2"),
        (("potrf", A, "-o", "x", "-o", "y"), "has 1 result, but got 2 -o"),
        (("potrf", A, "-o"), "-o needs a value"),
        (("potrf", A, "-o", ""), "empty"),
        (("potrf", A, "--low"), "unknown option '--low'"),
        (("potrf", A, "--lower=false"), "--lower takes no value"),
        (("gemm2", A, B, "--no-alpha"), "unknown option"),
        (("gemm2", A, B, "--alpha", "1,5"), "--alpha takes a real number, not '1,5'"),
        (("gemm2", A, B, "--alpha=1e999"), "--alpha takes a real number"),
        (("tensordot", A, B, "--axes", "1.5"), "--axes takes a 64-bit integer"),
        (("tensordot", A, B, "--axes", 2**63), "--axes takes a 64-bit integer"),
        (("tensordot", A, B, "--axes-a", "0,"), "--axes-a takes integers"),
        (("info", "--device", "gpu"), "cpu, cuda or cuda:N"),
        (("info", "--device", "cuda:-1"), "cpu, cuda or cuda:N"),
        (("info", "--threads", -1), "threads must be"),
        (("info", "--threads", 2**32 + 1), "--threads"),
        (("info", "--engine", "steam"), "steam"),
        (("info", "extra"), "no operand"),
        (("bench",), "gemm"),
        (("bench", "gemm", "--k", 0), "--k must be at least 1"),
        (("bench", "gemm", "--dtype", "int8"), "floating-point"),
    ],
)
def test_misuse(lamina, words, cause):
    assert cause in lamina.error(*words, status=2)


def test_every_operation_has_help_and_no_option_is_shadowed(lamina):
    names = lamina.operations()
    assert set(names) >= {words[0] for words, _ in CALLS}
    for name in [*names, "bench", "info"]:
        text = lamina.text(name, "--help")
        assert text.startswith(f"Usage: lamina {name} ")
        options = re.findall(r"^  (?:-\w, )?--(?:\[no-]|no-)?([\w-]+)", text, re.MULTILINE)
        assert len(options) == len(set(options)) >= 6


def test_every_example_in_the_help_runs(lamina, tmp_path):
    files = dict.fromkeys(["a", "b", "c", "condition"], SPD[0])
    files |= {
        "l": L[0],
        "x": np.array([0.5, -0.25, 2]),
        "y": Y,
        "values": Y[:2],
        "min": -Y,
        "max": Y,
        "table": np.arange(5.0),
    }
    files |= dict.fromkeys(["indices", "rows", "columns"], np.array([2, 0]))
    files |= {"images": np.ones((2, 3, 8, 8)), "filters": np.ones((4, 3, 3, 3))}
    others = {"": {"a": SPD, "b": SPD}, "einsum": {"a": A, "b": B}}
    others |= {name: {"x": A} for name in ("matrix_transpose", "diagonal", "tril", "triu")}
    integers = dict.fromkeys("xyab", np.arange(3))

    for name in ["", *lamina.operations(), "bench", "info"]:
        examples = re.split(r"\nExamples?:\n", lamina.text(*name.split(), "--help"))[1]
        assert examples.startswith(f"  lamina {name}")
        special = integers if name.startswith("bitwise") else others.get(name, {})
        for stem, array in (files | special).items():
            if f" {stem}.npy" in examples:
                np.save(tmp_path / f"{stem}.npy", array)
        script = f'lamina() {{ {shlex.quote(lamina.argv()[0])} "$@"; }}\n{examples}'
        printed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path)
        outputs = [tmp_path / path for path in re.findall(r"-o (\S+\.npy)", examples)]
        assert printed or outputs, name
        for path in outputs:
            assert np.isfinite(np.load(path)).any(), name
            path.unlink()


def test_help_gives_defaults(lamina):
    text = lamina.text("trsm", "--help")
    assert re.search(r"--\[no-]lower +use the lower triangle; default: on\n", text)
    assert re.search(r"--alpha X +scales .*; default: 1\n", text)
    assert "--no-check" in text


def test_info_shows_the_settings_in_force(lamina, device):
    text = lamina.text("info", "--threads=3", "--isa=portable", "--engine=own", "--device", device)
    fields = dict(re.split(r"  +", line, maxsplit=1) for line in text.splitlines())
    assert lamina.text("--version") == f"lamina {fields['version']}\n"
    assert fields["threads"] == "3"
    assert fields["instruction set"] == "portable"
    assert fields["engine"] == "own"
    assert fields["BLAS"]
    assert device == "cpu" or "cuda:0" in fields


def test_info_as_json(lamina):
    words = ("info", "--threads=3", "--isa=portable", "--engine=own")
    fields = dict(re.split(r"  +", line, maxsplit=1) for line in lamina.text(*words).splitlines())
    assert json.loads(lamina.text(*words, "--json")) == {
        "version": fields["version"],
        "isa": "portable",
        "blas": fields["BLAS"],
        "engine": "own",
        "precision": "exact",
        "threads": 3,
        "gpus": [text for label, text in fields.items() if label.startswith("cuda:")],
    }


def test_a_missing_gpu_is_an_error_only_when_asked_for(lamina, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert re.search(r"GPUs +none: \w", lamina.text("info"))
    assert "--device cuda: " in lamina.error("info", "--device", "cuda")
    assert "--device cuda:1: " in lamina.error("dot", X, X, "--device", "cuda:1", "-o", "out.npy")


def check_bench(text, operations):
    rows = [line.split() for line in text.splitlines()[-4:]]
    assert [layout for layout, _, _ in rows] == ["nn", "nt", "tn", "tt"]
    for _, ms, gflops in rows:
        assert float(gflops) == pytest.approx(operations / float(ms) / 1e6, rel=0.01, abs=0.001)


BENCH = ("bench", "gemm", "--size=40", "--m=33", "--k=50", "--batch=3", "--threads=1")


def test_bench(lamina, device):
    text = lamina.text(*BENCH, "--device", device)
    assert "float32, batch 3, m 33, n 40, k 50" in text
    check_bench(text, 2 * 3 * 33 * 40 * 50)


def test_bench_as_json(lamina):
    report = json.loads(lamina.text(*BENCH, "--json"))
    layouts = report.pop("layouts")
    assert report.pop("info") == json.loads(lamina.text("info", "--json", "--threads=1"))
    sizes = {"batch": 3, "m": 33, "n": 40, "k": 50}
    assert report == {"benchmark": "gemm", "dtype": "float32", "device": "cpu", **sizes}
    assert list(layouts) == ["nn", "nt", "tn", "tt"]
    for timing in layouts.values():
        assert timing["gflops"] * timing["ms"] == pytest.approx(2e-6 * 3 * 33 * 40 * 50, rel=1e-4)


@pytest.mark.parametrize(
    ("dtype", "per_term"), [("float16", 2), ("bfloat16", 2), ("complex128", 8)]
)
def test_bench_of_other_dtypes(lamina, dtype, per_term):
    check_bench(lamina.text(*BENCH, "--dtype", dtype), per_term * 3 * 33 * 40 * 50)


def test_bench_of_a_size_that_overflows(lamina):
    assert re.search("overflow|too large", lamina.error("bench", "gemm", "--size", 2**40))
