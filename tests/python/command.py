"""What the tests of the lamina command share."""

import io
import os
import subprocess
import time
from contextlib import contextmanager

import numpy as np


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version=version)
    return stream.getvalue()


def random_array(shape, dtype=np.float64, seed=0):
    """Small whole numbers, so that sums of products are exact in every dtype."""
    real, imaginary = np.random.default_rng(seed).integers(0, 6, (2, *shape))
    is_complex = np.dtype(dtype).kind == "c"
    return np.asarray(real + 1j * imaginary if is_complex else real).astype(dtype)


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


class Command:
    """Runs the real binary in a directory. An array among the words is saved there first."""

    def __init__(self, directory):
        self.directory = directory

    def argv(self, *words):
        argv = [os.path.abspath(os.environ["LAMINA_COMMAND"])]
        for position, word in enumerate(words):
            if isinstance(word, np.ndarray):
                argv.append(f"input{position}.npy")
                np.save(self.directory / argv[-1], word)
            else:
                argv.append(str(word))
        return argv

    def run(self, *words, status=0, launcher=(), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 60, **options}
        argv = [*launcher, *self.argv(*words)]
        done = subprocess.run(argv, cwd=self.directory, check=False, **options)
        assert done.returncode == status, done.stderr
        assert bool(done.stderr) == (status != 0), done.stderr
        return done

    @contextmanager
    def start(self, *words, stderr=subprocess.PIPE):
        """A process that is killed at the end, if it still runs."""
        streams = {"stdout": subprocess.PIPE, "stderr": stderr}
        with subprocess.Popen(self.argv(*words), cwd=self.directory, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def held(self, *words):
        """A process that has opened its files, and waits for a reader of its last output, fifo."""
        os.mkfifo(self.directory / "fifo")
        with self.start(*words, "-o", "fifo") as process:
            wait_until(lambda: any(name.startswith(".lamina-") for name in self.files()))
            yield process
            process.wait(30)

    def text(self, *words, **options):
        return self.run(*words, **options).stdout.decode()

    def result(self, *words, **options):
        self.run("-o", "result.npy", *words, **options)
        return np.load(self.directory / "result.npy")

    def error(self, *words, status=1, **options):
        """The message of a run that must fail, print nothing and create no file."""
        words = self.argv(*words)[1:]
        before = self.files()
        done = self.run(*words, status=status, **options)
        assert not done.stdout
        assert self.files() == before
        return done.stderr.decode()

    def operations(self):
        listing = self.text("--help").split("Operations:\n")[1].split("\n\n")[0]
        return [line.split()[0] for line in listing.splitlines()]

    def files(self):
        return sorted(os.listdir(self.directory))
