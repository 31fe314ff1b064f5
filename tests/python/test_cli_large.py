"""The lamina command on long batches: pieces, mapped files, a cap on memory, and progress."""

import io
import os
import pty
import re
import select
import signal
import time
from pathlib import Path

import numpy as np
import pytest

import lamina as lm
from command import Command, assert_identical, npy_bytes, wait_until

MEMORY_CAP = 24 << 20


@pytest.fixture
def lamina(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # its idle workers take memory and count
    yield Command(tmp_path)
    for path in tmp_path.iterdir():
        path.unlink()


def definite(count, n, dtype=np.float64):
    x = np.random.default_rng(0).random((count, n, n), dtype)
    return x + x.mT + 2 * n * np.eye(n, dtype=dtype)


def results_of(lamina, count, *words):
    stream = io.BytesIO(lamina.run(*words, *["-o", "-"] * count).stdout)
    return [np.load(stream) for _ in range(count)]


@pytest.mark.parametrize(
    ("name", "n_inputs", "n_results", "shape"),
    [
        ("det", 1, 1, (300_001, 2)),
        ("potrf", 1, 1, (577, 40)),  # alone, its last matrix would go to LAPACK
        ("solve", 2, 1, (9_001, 9)),
        ("eigh", 1, 2, (30_001, 5)),
        ("lstsq", 2, 4, (20_001, 5)),
    ],
)
def test_pieces_give_the_bits_of_one_call(lamina, name, n_inputs, n_results, shape):
    """Under a first axis of extent 1, the batch is not cut."""
    a = definite(*shape)
    cut = results_of(lamina, n_results, name, *[a] * n_inputs, "--threads=1")
    whole = results_of(lamina, n_results, name, *[a[None]] * n_inputs, "--threads=1")
    for ours, theirs in zip(cut, whole, strict=True):
        assert_identical(ours, theirs[0])


@pytest.mark.parametrize(
    "operands",
    [
        lambda a: (a[0], a),
        lambda a: (a[:1], a),
        lambda a: (a, a[0, 0]),
        lambda a: (a[:, None], a[:2]),
        lambda a: (np.asfortranarray(a), a),
    ],
    ids=["shared", "broadcast", "vector", "crossed", "fortran"],
)
def test_operands_that_cannot_be_cut(lamina, operands):
    a, b = operands(definite(20_000, 8))
    lm.configure(threads=1)
    assert_identical(lamina.result("solve", a, b, "--threads=1"), lm.linalg.solve(a, b))


def test_a_failed_matrix_is_named_by_its_index_in_the_whole_batch(lamina, tmp_path, device):
    a = np.tile(np.eye(8), (10_000, 3, 1, 1))
    a[7_001, 2] = a[9_999, 0] = -1
    (tmp_path / "old.npy").write_bytes(npy_bytes(np.eye(2)))
    words = ("potrf", a, "--threads=1", "--device", device)
    assert "index (7001, 2) is not positive definite" in lamina.error(*words, "-o", "old.npy")
    assert (tmp_path / "old.npy").read_bytes() == npy_bytes(np.eye(2))

    a[7_001, 2] = a[9_999, 0] = np.nan
    assert_identical(lamina.result(*words, "--no-check"), a)


@pytest.mark.gpu
def test_a_gpu_is_sent_a_piece_at_a_time(lamina, tmp_path):
    """With its result, the input has 2.3 GB, which makes two pieces."""
    roots = np.arange(1.0, 2_200_000)[:, None, None]
    a = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", float, (len(roots), 8, 8))
    np.multiply(roots**2, np.eye(8), out=a)
    a[-5] = -1
    words = "potrf", "a.npy", "--device=cuda", "-o", "low.npy"
    assert f"index ({len(a) - 5},) is not positive definite" in lamina.error(*words)
    lamina.run(*words, "--no-check")
    roots[-5] = np.nan
    assert np.array_equal(np.load(tmp_path / "low.npy", "r"), roots * np.eye(8), equal_nan=True)


def test_a_mapped_input_may_be_the_output(lamina, tmp_path):
    np.save(tmp_path / "a.npy", np.tile(4 * np.eye(8), (20_000, 1, 1)))
    lamina.run("potrf", "a.npy", "-o", "a.npy", "--threads=1")
    assert_identical(np.load(tmp_path / "a.npy"), np.tile(2 * np.eye(8), (20_000, 1, 1)))


@pytest.mark.parametrize("length", [8, 3], ids=["aligned", "unaligned"])
def test_a_redirected_file_carries_several_large_arrays(lamina, tmp_path, length):
    mask, a = np.ones(length, bool), np.arange(150_000.0 * length).reshape(-1, length)
    (tmp_path / "all").write_bytes(npy_bytes(mask) + npy_bytes(a) + npy_bytes(-a))
    with open(tmp_path / "all") as stream:
        assert_identical(lamina.result("where", "-", "-", "-", stdin=stream), a)


class Capped(Command):
    """Of memory that no file backs, it gets MEMORY_CAP more than its libraries take to load."""

    def __init__(self, directory):
        super().__init__(directory)
        with self.held("slogdet", np.eye(2), "-o", "sign.npy") as process:
            status = Path(f"/proc/{process.pid}/status").read_text()
            (directory / "fifo").read_bytes()
        self.kilobytes = int(re.search(r"VmData:\s*(\d+)", status)[1]) + (MEMORY_CAP >> 10)

    def run(self, *words, **options):
        limit = ("sh", "-c", f'ulimit -d {self.kilobytes} && exec "$@"', "sh")
        return super().run("--threads=2", *words, launcher=limit, **options)


@pytest.fixture(scope="module")
def past_the_cap():
    scales = np.arange(1.0, 2 * MEMORY_CAP // 512)[:, None, None]
    return scales * np.eye(8), scales**2 * np.eye(8)


@pytest.fixture
def capped(lamina, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(lamina.directory / "absent"))
    return Capped(lamina.directory)


def test_files_larger_than_memory_need_no_scratch_space(capped, past_the_cap):
    root, square = past_the_cap
    np.testing.assert_allclose(capped.result("potrf", square), root, rtol=1e-15)
    assert_identical(capped.result("einsum", "bij,bjk->bik", root, root), square)


def test_pipes_larger_than_memory_go_through_scratch_files(capped, past_the_cap, monkeypatch):
    root, _ = past_the_cap
    words, content = ("negative", "-", "-o", "-"), npy_bytes(root.astype(">f8"))
    assert "$TMPDIR" in capped.error(*words, input=content)
    assert "$TMPDIR" in capped.error("negative", root, "-o", "-")

    monkeypatch.setenv("TMPDIR", str(capped.directory))
    before = capped.files()
    assert capped.run(*words, input=content).stdout == npy_bytes(-root)
    assert capped.files() == before


def test_no_room_for_a_large_result(lamina):
    limit = ("sh", "-c", 'ulimit -f 100 && exec "$@"', "sh")
    message = lamina.error("negative", np.ones(1 << 18), "-o", "out.npy", launcher=limit)
    assert "cannot write out.npy: File too large" in message


def overwrite(path):
    with open(path, "r+b") as stream:
        stream.seek(4096)
        stream.write(bytes(8))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda path: os.truncate(path, 4096), "truncated while"), (overwrite, "changed while")],
    ids=["truncated", "overwritten"],
)
def test_an_input_that_is_spoiled_during_the_run(lamina, tmp_path, spoil, cause):
    np.save(tmp_path / "a.npy", definite(5_000, 8))
    os.utime(tmp_path / "a.npy", (0, 0))
    with lamina.held("slogdet", "a.npy", "-o", "sign.npy") as process:
        spoil(tmp_path / "a.npy")
        assert (tmp_path / "fifo").read_bytes() == b""
        assert f"lamina: a.npy: {cause}" in process.stderr.read().decode()
    assert process.returncode == 1
    assert lamina.files() == ["a.npy", "fifo"]


@pytest.fixture
def terminal():
    screen, line = pty.openpty()
    yield screen, line
    os.close(screen)
    os.close(line)


def shown_until(screen, pattern):
    text = ""
    while not re.search(pattern, text):
        assert select.select([screen], [], [], 30)[0], text
        text += os.read(screen, 1024).decode()
    return text


def test_progress_is_for_a_terminal_and_is_erased(lamina, terminal):
    """A pipe that nobody reads makes the run long."""
    screen, line = terminal
    array = np.ones(1 << 18)
    np.save(lamina.directory / "x.npy", array)
    words = ("negative", "x.npy", "-o", "-")
    with lamina.start(*words) as quiet, lamina.start(*words, stderr=line) as watched:
        first = shown_until(screen, "\r")
        assert first.startswith("lamina: writing, 0:01 elapsed\r")
        assert watched.stdout.read() == npy_bytes(-array)
        shown_until(screen, " {29}\r$")
        assert quiet.communicate() == (npy_bytes(-array), b"")


def test_a_short_run_shows_no_progress(lamina, terminal):
    screen, line = terminal
    assert lamina.run("det", np.eye(2), stderr=line).stdout == b"1.0\n"
    assert not select.select([screen], [], [], 0)[0]


def keeps_time(process):
    """Whether the thread that draws the line has begun to wait for its first second."""
    others = [t for t in Path(f"/proc/{process.pid}/task").iterdir() if t.name != str(process.pid)]
    return any(") S " in (thread / "stat").read_text() for thread in others)


def test_progress_gives_the_share_of_a_long_batch(lamina, terminal):
    screen, line = terminal
    words = ("svd", definite(2_000, 64), "--threads=1", "--isa=portable", "--engine=own")
    with lamina.start(*words, stderr=line) as process:
        wait_until(lambda: keeps_time(process))
        process.send_signal(signal.SIGSTOP)  # so that it is long on any processor
        time.sleep(1)
        process.send_signal(signal.SIGCONT)
        assert re.match(r"lamina: computing, \d\d?%, 0:01 elapsed\r", shown_until(screen, "\r"))
