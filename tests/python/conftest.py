"""Fixtures that run one test on every back end."""

import dataclasses
import os

import numpy as np
import pytest

import lamina as lm

# JAX's tests run on its default device. On a GPU, it shares the memory, and is a fit reference.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")

DEFAULTS = {
    "threads": 0,
    "engine": "auto",
    "isa": "auto",
    "precision": "exact",
    "rewrites": "on",
    "fusion": "on",
    "subnormals": "keep",
    "strategy": "auto",
    "checkpoint": "auto",
    "debug_nans": "off",
}


def accepts(**settings):
    try:
        lm.configure(**settings)
    except RuntimeError:
        return False
    lm.configure(**DEFAULTS)
    return True


class Host:
    takes_long_batches = True

    def put(self, array):
        return array

    def get(self, array):
        return np.asarray(array)

    def call(self, function, *args, **kwargs):
        """Calls with every array on the back end, and brings the results back."""

        def place(value):
            if isinstance(value, tuple):
                return tuple(map(place, value))
            return self.put(value) if isinstance(value, np.ndarray) else value

        result = function(*map(place, args), **{k: place(v) for k, v in kwargs.items()})
        return tuple(map(self.get, result)) if isinstance(result, tuple) else self.get(result)


class Gpu(Host):
    """Mirrors whole allocations, so that views keep their strides and their overlaps. One that the
    host has changed is mirrored anew."""

    def __init__(self):
        self.mirrors = {}

    def put(self, array):
        whole = array
        while getattr(whole, "base", None) is not None:
            whole = whole.base
        flat = whole.ravel(order="K")
        _, mirror, contents = self.mirrors.get(id(whole), (None, None, None))
        if contents != flat.tobytes():
            mirror = lm.to_device(flat)
            self.mirrors[id(whole)] = whole, mirror, flat.tobytes()
        return dataclasses.replace(
            mirror,
            shape=array.shape,
            dtype=array.dtype,
            _strides=tuple(stride // array.itemsize for stride in array.strides),
            _address=mirror._address + array.ctypes.data - whole.ctypes.data,
        )

    def get(self, array):
        return lm.to_host(self.put(array) if isinstance(array, np.ndarray) else array)


# Three threads split work unevenly, on any machine.
CPU_SETTINGS = {
    **{
        isa: {"isa": isa, "engine": "own", "threads": 3}
        for isa in ("portable", "neon", "avx2", "avx512")
    },
    "blas": {"engine": "blas"},
    "auto": {"threads": 3},
}
STRATEGIES = ["gemm", "permute", "tiles", "strided"]
GPU_SETTINGS = {
    "cuda": {},
    "cusolver": {"engine": "blas"},
    **{name: {"strategy": name} for name in STRATEGIES},
}
BACKENDS = [name for name, settings in CPU_SETTINGS.items() if accepts(**settings)]
GPUS = ["cuda"] if lm.gpu_count() else []


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")
    config.addinivalue_line("markers", "slow: NumPy's own tests, which some here import, have it")
    if os.environ.get("LAMINA_REQUIRE_GPU") and not GPUS:
        lm.synchronize()  # raises, saying what is missing


def pytest_report_header():
    return f"lamina back ends: {', '.join(BACKENDS + GPUS)}"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not GPUS:
        pytest.skip("no GPU")


@pytest.fixture(autouse=True)
def _default_settings():
    yield
    lm.configure(**DEFAULTS)


def start(name):
    on_gpu = name in GPU_SETTINGS
    lm.configure(**(GPU_SETTINGS if on_gpu else CPU_SETTINGS)[name])
    made = Gpu() if on_gpu else Host()
    made.takes_long_batches = name != "cusolver"  # which launches several kernels for each matrix
    return made


EACH_BACKEND = [name for name in BACKENDS if name != "auto"] + GPUS


@pytest.fixture(params=EACH_BACKEND)
def backend(request):
    return start(request.param)


@pytest.fixture(params=EACH_BACKEND + (STRATEGIES if GPUS else []))
def contractor(request):
    """A back end; or a GPU that is forced to contract in one way."""
    return start(request.param)


@pytest.fixture(params=BACKENDS + (["cuda", "cusolver"] if GPUS else []))
def solver(request):
    """A back end; or one with the choice between lanes and a library made in the other ways."""
    return start(request.param)


@pytest.fixture(params=["cpu", *GPUS])
def device(request):
    return request.param


@pytest.fixture(params=["auto", *GPUS])
def somewhere(request):
    """Each device, with its default choices: for what does not depend on the instruction set."""
    return start(request.param)
