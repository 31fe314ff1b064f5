"""What the tests of the lamina command share."""

import io
import os
import subprocess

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

    def run(self, *words, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 60, **options}
        done = subprocess.run(self.argv(*words), cwd=self.directory, check=False, **options)
        assert done.returncode == status, done.stderr
        assert bool(done.stderr) == (status != 0), done.stderr
        return done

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

    def files(self):
        return sorted(os.listdir(self.directory))
