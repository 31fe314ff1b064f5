"""JAX and other DLPack producers, opt_einsum, SciPy's optimizers, pickle, and what is imported."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, rosen_der

import lamina as lm
from samples import BFLOAT16, whole

A = np.float32([[4, 1, 0], [1, 5, 2], [0, 2, 6]])


class Producer:
    """Has DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def as_jax(array):
    jax = pytest.importorskip("jax")
    return jax.device_put(array, jax.devices("cpu")[0])


USES = {
    "product": lambda x: lm.matmul(x, A),
    "weak scalar": lambda x: lm.multiply(2.0, x),
    "labels": lambda x: lm.einsum(x, [0, 1], x, [1, 2], dtype="float64"),
    "tril": lm.tril,
    "lstsq": lambda x: lm.linalg.lstsq(x, x)[0],
    "argument": lm.grad(lm.linalg.det),
    "captured": lambda x: lm.compile(lambda y: y @ x)(A),
    "vjp": lambda x: lm.vjp(lm.exp, x)[1](x)[0],
    "to_host": lm.to_host,
}


@pytest.mark.parametrize("use", USES)
def test_foreign_arrays_count_as_numpys(use):
    got = USES[use](Producer(A))
    assert type(got) is np.ndarray
    assert_array_equal(got, USES[use](A), strict=True)


@pytest.mark.parametrize("use", USES)
def test_jax_arrays_give_jax_arrays(use):
    x, jax = as_jax(A), sys.modules["jax"]
    with jax.enable_x64(True):
        got = USES[use](x)
    assert isinstance(got, np.ndarray if use in ("captured", "to_host") else jax.Array)
    assert_array_equal(np.asarray(got), USES[use](A), strict=True)


def test_foreign_arrays_are_not_copied():
    assert np.shares_memory(lm.to_host(Producer(A)), A)
    x = as_jax(A.astype(BFLOAT16))
    assert lm.to_host(x).ctypes.data == x.unsafe_buffer_pointer()
    assert_array_equal(lm.matmul(x, x), (A @ A).astype(BFLOAT16), strict=True)


def test_a_foreign_array_is_no_out():
    with pytest.raises(TypeError, match="CuPy or Lamina, not Producer"):
        lm.exp(A, out=Producer(A.copy()))


def test_a_producer_on_a_gpu_is_borrowed_until_the_stream_is_done(monkeypatch):
    """Its memory is never touched, so any address will do."""
    waits = []
    monkeypatch.setattr(lm._device, "synchronize", waits.append)
    lent = lm.DeviceArray((2, 3), A.dtype, 1, (1, 2), 4096, None)
    view = lm.to_device(Producer(lent), 1)[1]
    assert (view.shape, view.dtype, view._strides, view._address) == ((3,), A.dtype, (2,), 4100)
    assert waits == []
    del view
    assert waits == [1]


@pytest.mark.parametrize("is_old", [False, True])
def test_a_producer_is_asked_for_a_versioned_capsule_if_it_knows_of_those(monkeypatch, is_old):
    monkeypatch.setattr(lm._device, "synchronize", lambda gpu: None)
    lent, versions = lm.DeviceArray((3,), A.dtype, 0, (1,), 4096, None), []
    producer = Producer(lent)

    def export(stream, max_version=None):
        versions.append(max_version)
        return lent.__dlpack__(stream=stream, max_version=max_version)

    producer.__dlpack__ = (lambda stream: export(stream)) if is_old else export
    assert lm._kinds.imported(producer)._address == 4096
    assert versions == [None if is_old else (1, 0)]


def test_a_device_array_is_exported_to_the_host_as_a_copy(monkeypatch):
    monkeypatch.setattr(lm._device, "to_host", lambda _: A.copy())
    array = lm.DeviceArray(A.shape, A.dtype, 0, (3, 1), 4096, None)
    assert_array_equal(np.from_dlpack(array, device="cpu"), A, strict=True)
    with pytest.raises(BufferError, match="as a copy on the host"):
        np.from_dlpack(array, device="cpu", copy=False)


class Interfaced:
    """Has the CUDA array interface, and a copy for NumPy, as Numba's arrays do."""

    def __init__(self, **fields):
        plain = {"shape": (2, 3), "typestr": "<f4", "data": (4096, False), "version": 3}
        self.__cuda_array_interface__ = plain | fields

    def __array__(self, dtype=None, copy=None):
        return A[:2]


def test_an_array_with_the_cuda_interface_is_borrowed(monkeypatch):
    asked = []

    def driver(function, first, *_):
        asked.append(function)
        if function == "cuPointerGetAttribute":
            first._obj.value = 1

    monkeypatch.setattr(lm._device, "_ask_driver", driver)
    monkeypatch.setattr(lm._device, "synchronize", lambda gpu: None)
    monkeypatch.setattr(lm._device, "gpu_count", lambda: 2)
    views = [lm._kinds.imported(x) for x in (Interfaced(), Interfaced(strides=(4, 8), stream=77))]
    layouts = [(x.shape, x.dtype, x.gpu, x._strides, x._address) for x in views]
    assert layouts == [((2, 3), A.dtype, 1, strides, 4096) for strides in ((3, 1), (1, 2))]
    assert asked == ["cuPointerGetAttribute", "cuStreamSynchronize", "cuPointerGetAttribute"]
    del views
    for fields in {"mask": Interfaced()}, {"strides": (12, 2)}, {"typestr": ">f4"}:
        with pytest.raises(TypeError, match="copy it to a plain one"):
            lm.exp(Interfaced(**fields))
    monkeypatch.setattr(lm._device, "gpu_count", lambda: 0)
    assert_array_equal(lm.negative(Interfaced()), -A[:2])


@pytest.mark.gpu
def test_the_cuda_interface_of_a_real_array():
    lent = pytest.importorskip("cupy").asarray(A).T
    got = lm.negative(Interfaced(**lent.__cuda_array_interface__))
    assert_array_equal(np.from_dlpack(got, device="cpu"), -A.T)


@pytest.mark.gpu
def test_jax_arrays_on_a_gpu_stay_there():
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    x = jax.numpy.asarray(A)
    for got in lm.matmul(x + 1, x), lm.compile(lm.matmul)(x + 1, x):
        assert got.devices() == x.devices()
        assert_array_equal(got, (A + 1) @ A)


@pytest.mark.parametrize("equation", ["ij,jk,kl->li", "bij,bjk,k->ib", "ii,ij,jk->", "ij->ji"])
def test_opt_einsum(somewhere, equation):
    contract, rng = pytest.importorskip("opt_einsum").contract, np.random.default_rng(0)
    terms = equation.partition("->")[0].split(",")
    operands = [whole(rng, [2 + ord(label) % 4 for label in term]) for term in terms]
    for f in (
        lambda *xs: contract(equation, *xs, backend="lamina"),
        lm.compile(lambda *xs: contract(equation, *xs)),
    ):
        assert_array_equal(somewhere.call(f, *operands), np.einsum(equation, *operands))


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP"])
def test_scipy_minimizes_a_program(method):
    @lm.value_and_grad
    def rosenbrock(x, steepness):
        return lm.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    start = np.array([1.3, 0.7, 0.8])
    assert_allclose(rosenbrock(start, 100.0)[1], rosen_der(start))
    fit = minimize(rosenbrock, start, (100.0,), method, jac=True, tol=1e-12)
    assert_allclose(fit.x, 1, atol=1e-5)


def power(x, exponent):
    return lm.sum(x**exponent), x


@lm.compile
@lm.grad
def decorated(x):
    return lm.sum(x**3)


class Model:
    @lm.compile
    def method(x):
        return 2 * x


PROGRAMS = {
    "static": (lm.compile(power, iter([1])), (A, 2), (np.sum(A**2), A)),
    "unchecked": (lm.compile(lm.linalg.inv, check=False), (0 * A,), np.nan * A),
    "grad": (lm.grad(power, [0], has_aux=True), (A, 2), ((2 * A,), A)),
    "value": (lm.value_and_grad(power, has_aux=True), (A, 2), ((np.sum(A**2), A), 2 * A)),
    "decorated": (decorated, (A,), 3 * A**2),
    "in a class": (Model.method, (A,), 2 * A),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_pickle(name):
    program, args, expected = PROGRAMS[name]
    pickled = pickle.dumps(program)
    program(*args)
    assert pickle.dumps(program) == pickled
    for clone in pickle.loads(pickled), copy.deepcopy(program):
        np.testing.assert_equal(clone(*args), expected)


def run_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, **options)


def test_a_scripts_program_reaches_another_process():
    pytest.importorskip("cloudpickle")
    sent = run_python(
        "import sys, cloudpickle, lamina as lm\n"
        "@lm.grad\n"
        "def f(x): return x**3\n"
        "sys.stdout.buffer.write(cloudpickle.dumps(f))",
        check=True,
    )
    assert pickle.loads(sent.stdout)(2.0) == 12


def test_no_optional_package_is_imported():
    code = "import sys, lamina; lamina.grad(lamina.exp)(1.0); print(*sys.modules)"
    modules = set(run_python(code, check=True, text=True).stdout.split())
    assert {"lamina", "torch", "cupy", "jax", "dask", "scipy", "ml_dtypes"} & modules == {"lamina"}


@pytest.mark.parametrize(
    ("missing", "code", "remedy"),
    [
        ("dask", "import lamina.dask", "pip install 'lamina[dask]'"),
        ("ml_dtypes", "lamina.astype(numpy.ones(2), 'bfloat16')", "pip install 'ml_dtypes'"),
    ],
)
def test_a_missing_package_is_named(missing, code, remedy):
    done = run_python(f"import sys; sys.modules['{missing}'] = None; import lamina, numpy; {code}")
    assert done.stderr.decode().strip().endswith(remedy)
