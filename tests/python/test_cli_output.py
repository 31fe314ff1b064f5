"""The lamina command writes whole files or none, and prints what reads back."""

import ast
import os
import re
import resource
import signal
import stat
import subprocess

import numpy as np
import pytest

from command import Command, assert_identical, npy_bytes, random_array

COPY = ("einsum", "...->...")
MATRIX = np.arange(6.0).reshape(2, 3)
OLD = npy_bytes(np.arange(3))


@pytest.fixture
def lamina(tmp_path):
    return Command(tmp_path)


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old.npy"
    path.write_bytes(OLD)
    return path


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_a_pipe_gets_the_bytes_that_numpy_writes(lamina, name):
    assert lamina.run(*COPY, MATRIX, "-o", name).stdout == npy_bytes(MATRIX)


def test_redirected_standard_output_is_not_replaced(lamina, old):
    with old.open("ab") as stream:
        lamina.run(*COPY, MATRIX, "-o", "/dev/stdout", stdout=stream)
    assert old.read_bytes() == OLD + npy_bytes(MATRIX)


def test_a_named_pipe_is_written_in_place(lamina, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with open(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        lamina.run(*COPY, MATRIX, "-o", "fifo")
        assert reader.read() == npy_bytes(MATRIX)


def test_an_output_may_be_an_input(lamina, tmp_path):
    np.save(tmp_path / "a.npy", MATRIX)
    lamina.run("einsum", "ij,kj", "a.npy", "a.npy", "--output=a.npy")
    assert_identical(np.load(tmp_path / "a.npy"), MATRIX @ MATRIX.T)
    assert lamina.files() == ["a.npy"]


def test_a_replaced_file_keeps_its_mode_and_its_readers(lamina, old):
    old.chmod(0o604)
    with old.open("rb") as reader:
        lamina.run(*COPY, MATRIX, "-o", old, umask=0o077)
        assert reader.read() == OLD
    assert_identical(np.load(old), MATRIX)
    assert stat.S_IMODE(old.stat().st_mode) == 0o604


def test_a_new_file_obeys_the_umask(lamina, tmp_path):
    longest_name = "n" * 255
    lamina.run(*COPY, MATRIX, "-o", longest_name, umask=0o027)
    assert stat.S_IMODE((tmp_path / longest_name).stat().st_mode) == 0o640


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_read_only_file_is_refused(lamina, old):
    old.chmod(0o444)
    assert "Permission denied" in lamina.error(*COPY, MATRIX, "-o", old)
    assert old.read_bytes() == OLD


@pytest.mark.parametrize("target", ["old.npy", "new.npy"])
@pytest.mark.usefixtures("old")
def test_symbolic_links_are_followed(lamina, tmp_path, target):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/first").symlink_to(tmp_path / "links/second")
    (tmp_path / "links/second").symlink_to(f"../{target}")
    lamina.run(*COPY, MATRIX, "-o", "links/first")
    assert_identical(np.load(tmp_path / target), MATRIX)
    assert all(link.is_symlink() for link in (tmp_path / "links").iterdir())


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent/out.npy", "No such file"), (".", "Is a directory"), ("loop", "link")],
)
def test_a_path_that_cannot_be_written(lamina, tmp_path, name, cause):
    (tmp_path / "loop").symlink_to("loop")
    message = lamina.error(*COPY, MATRIX, "-o", name)
    assert f"cannot write {name}: " in message
    assert cause in message


def test_a_write_that_fails_midway_leaves_the_old_file(lamina, old):
    argv = lamina.argv(*COPY, "-", "-o", old)
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
        _, message = process.communicate(npy_bytes(np.ones(1000)))
    assert process.returncode == 1
    assert b"File too large" in message
    assert old.read_bytes() == OLD
    assert lamina.files() == ["old.npy"]


@pytest.mark.parametrize("output", [(), ("-o", "-")], ids=["printed", "npy"])
def test_a_full_disk_or_a_closed_pipe_is_an_error(lamina, output):
    with open("/dev/full", "wb") as full:
        assert "No space left" in lamina.error(*COPY, MATRIX, *output, stdout=full)

    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        assert "Broken pipe" in lamina.error(*COPY, MATRIX, *output, stdout=pipe)


@pytest.mark.parametrize("name", ["INT", "TERM", "XCPU", "USR1", "ALRM", "ABRT", "BUS", "RTMIN"])
def test_a_signal_leaves_the_old_file_and_no_other(lamina, tmp_path, old, name):
    number = signal.Signals[f"SIG{name}"]
    np.save(tmp_path / "a.npy", np.ones((5_000, 8, 8)))
    # A shell makes its background jobs ignore SIGINT, and children would inherit that.
    inherited = signal.signal(number, signal.default_int_handler)
    try:
        with lamina.held("qr", "a.npy", "-o", old) as process:
            resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
            process.send_signal(number)
    finally:
        signal.signal(number, inherited)
    assert process.returncode == -number
    assert old.read_bytes() == OLD
    assert lamina.files() == ["a.npy", "fifo", "old.npy"]


def test_an_exit_by_a_library_leaves_no_file(lamina, tmp_path_factory):
    folder = tmp_path_factory.mktemp("preloaded")
    (folder / "exit.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n"
        'int pthread_create() { perror("no thread"); exit(1); }'
    )
    subprocess.run(["cc", "-shared", "-fPIC", "exit.c", "-o", "exit.so"], cwd=folder, check=True)
    env = os.environ | {"LD_PRELOAD": str(folder / "exit.so"), "OPENBLAS_NUM_THREADS": "1"}
    words = "exp", np.ones(1 << 20), "--threads=2", "-o", "out.npy"
    assert "no thread" in lamina.error(*words, env=env)


@pytest.mark.parametrize("name", ["out.csv", "out.npz", "OUT.TXT", "out.npy.gz"])
def test_a_name_that_promises_another_format_is_refused(lamina, old, name):
    message = lamina.error("qr", MATRIX, "-o", old, "-o", name)
    assert f"cannot write {name}: results are written as .npy" in message
    assert old.read_bytes() == OLD


@pytest.mark.parametrize("name", ["archive", "archive.npy", "link.npy"])
def test_a_file_that_holds_something_else_is_not_replaced(lamina, tmp_path, name):
    (tmp_path / "link.npy").symlink_to("archive")
    with (tmp_path / name).open("wb") as archive:
        np.savez(archive, first=MATRIX, second=MATRIX.T)
    assert f"will not replace {name}" in lamina.error(*COPY, MATRIX, "-o", name)
    with np.load(tmp_path / name) as kept:
        assert list(kept) == ["first", "second"]


@pytest.mark.parametrize("contents", [b"", OLD[:3], OLD[:-1]])
def test_an_empty_file_or_a_damaged_array_is_replaced(lamina, tmp_path, contents):
    (tmp_path / "tmp.Xq3vT0").write_bytes(contents)
    lamina.run(*COPY, MATRIX, "-o", "tmp.Xq3vT0")
    assert_identical(np.load(tmp_path / "tmp.Xq3vT0"), MATRIX)


def test_no_file_is_replaced_unless_every_result_is_written(lamina, old):
    assert "No space left" in lamina.error("qr", MATRIX, "-o", old, "-o", "/dev/full")
    assert old.read_bytes() == OLD


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.array(2.5), "2.5"),
        (np.array([True, False]), "[ True, False]"),
        (np.array([[1, -20], [300, 4]], np.int16), "[[  1, -20],\n [300,   4]]"),
        (np.array([2**64 - 1], np.uint64), "[18446744073709551615]"),
        (np.arange(4).reshape(2, 1, 2), "[[[0, 1]],\n\n [[2, 3]]]"),
        (np.array([np.nan, -np.inf, 100]), "[  nan,  -inf, 100.0]"),
        (np.array([1e-5, 1e16, 0.001], np.float32), "[1e-05, 1e+16, 0.001]"),
        (np.array([0.1, 6e-8], np.float16), "[  0.1, 6e-08]"),
        (np.array([1 + 0.1j, 2 - 3j], np.complex64), "[1.0+0.1j, 2.0-3.0j]"),
        (np.zeros((2, 0)), "[]\n# float64, shape (2, 0)"),
        (np.arange(1001), "[   0,    1,    2, ...,  998,  999, 1000]\n# int64, shape (1001,)"),
    ],
)
def test_printed_text(lamina, array, text):
    assert lamina.text(*COPY, array) == text + "\n"


@pytest.mark.parametrize("shape", [(40, 50), (7, 6, 30), (2, 600)])
def test_elision_is_numpys(lamina, shape):
    array = random_array(shape, np.int32)
    expected = np.array2string(array, separator=", ")
    assert lamina.text(*COPY, array) == f"{expected}\n# int32, shape {shape}\n"


@pytest.mark.parametrize("code", "efdFD")
def test_printed_digits_read_back(lamina, code):
    bits = np.random.default_rng(0).bytes(1000 * np.dtype(code).itemsize)
    array = np.frombuffer(bits, code)
    array = array[np.isfinite(array)]
    text = lamina.text(*COPY, array)
    assert_identical(np.array(ast.literal_eval(text), code), array)
    assert max(map(len, text.splitlines())) <= 100
    assert not re.search(r"\.\d+0e", text)
