"""What the Python layer adds: kinds of input, results, threads and processes."""

import gc
import subprocess
import sys
import weakref
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import lamina as lm
from samples import BFLOAT16

A = np.arange(12.0).reshape(3, 4)


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def field_of_a_record(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("tag", "i4")])
    records["value"] = array
    return records["value"]


AWKWARD = [lambda x: x.astype(">f8"), unaligned, field_of_a_record, lambda x: x.view(np.recarray)]


@pytest.mark.parametrize("make", [*AWKWARD, np.ndarray.tolist, memoryview])
def test_inputs_of_any_make(make):
    assert_array_equal(lm.matmul(make(A), A.T), A @ A.T, strict=True)


@pytest.mark.parametrize("make", AWKWARD)
def test_outputs_of_any_make(make):
    out = make(np.zeros((3, 3)))
    assert lm.matmul(A, A.T, out=out) is out
    assert_array_equal(out, A @ A.T)


@pytest.mark.parametrize("make", [*AWKWARD, lambda x: np.broadcast_to(x, x.shape)])
def test_arguments_of_any_make(make):
    assert_array_equal(lm.grad(lambda a: lm.sum(a * a))(make(A)), 2 * A, strict=True)
    assert_array_equal(lm.multiply(make(A), 2), 2 * A, strict=True)


def test_memory_mapped_files(tmp_path):
    np.save(tmp_path / "a.npy", A)
    a = np.load(tmp_path / "a.npy", mmap_mode="r")
    out = np.memmap(tmp_path / "out", A.dtype, "w+", shape=(3, 3))
    lm.matmul(a, a.T, out=out).flush()
    assert_array_equal(np.fromfile(tmp_path / "out").reshape(3, 3), A @ A.T)
    assert_array_equal(lm.compile(lambda a: a @ a.T)(a), A @ A.T, strict=True)


ENTRIES = [
    lambda x: lm.matmul(A.T, x),
    lambda x: lm.add(x, 1.0),
    lambda x: lm.add(A, A, out=x),
    lambda x: lm.compile(lm.exp)(x),
    lambda x: lm.compile(lambda a: a + x)(A),
]


@pytest.mark.parametrize("enter", ENTRIES)
@pytest.mark.parametrize("dtype", [object, str, "datetime64[s]"])
def test_what_is_no_number_is_refused_with_the_remedy(enter, dtype):
    with pytest.raises(TypeError, match="is not supported; convert it, in its own library"):
        enter(A.astype(int).astype(dtype))


@pytest.mark.parametrize("enter", [*ENTRIES, lm.to_host, lambda x: lm.exp([list(x)])])
def test_a_mask_is_never_dropped(enter):
    with pytest.raises(TypeError, match=r"masked arrays .* pass array\.filled"):
        enter(np.ma.masked_less(A, 2))


@pytest.mark.parametrize("enter", [lm.exp, lm.compile(lm.exp)])
def test_a_sparse_matrix_is_refused_by_name(enter):
    with pytest.raises(TypeError, match="csr_array is no array of numbers; pass a dense array"):
        enter(csr_array(A))


def test_mixed_devices_are_refused_before_any_is_used():
    elsewhere = lm.DeviceArray(A.shape, A.dtype, 0, (4, 1), 4096, None)
    with pytest.raises(ValueError, match="different devices, cpu and cuda:0; move them to one"):
        lm.add(A, elsewhere)


def test_bfloat16_comes_of_other_dtypes():
    program = lm.compile(lambda a: a.astype(BFLOAT16))
    for got in lm.astype(A, BFLOAT16), program(A), program(A):
        assert_array_equal(got, A.astype(BFLOAT16), strict=True)


def test_arguments_are_spelled_as_numpy_allows():
    one = np.array(1)
    assert_array_equal(lm.einsum(b"ij->j", A), A.sum(0))
    assert_array_equal(lm.sum(A, one), A.sum(1))
    assert_array_equal(lm.tensordot(A, A.T, one), A @ A.T)
    assert_array_equal(lm.tensordot(A, A, (one, one)), A @ A.T)


def test_long_long_is_int64():
    assert_array_equal(lm.dot(A.astype(np.longlong), 2), 2 * A.astype(np.int64), strict=True)


def test_a_0d_result_is_a_scalar_unless_it_is_out():
    assert type(lm.dot(A[0], A[1])) is type(lm.dot([1.0], [2.0])) is np.float64
    out = np.zeros(())
    assert lm.dot(A[0], A[1], out) is out
    assert out == A[0] @ A[1]


def test_a_result_is_never_a_view():
    assert not np.shares_memory(lm.einsum("ij->ji", A), A)


def test_einsum_converts_to_dtype():
    x = np.full(4, 100, np.int8)
    got = lm.einsum("i,i", x, x, dtype=np.int32, optimize=True)
    assert (got, got.dtype) == (40000, np.int32)


def test_calls_leak_no_references():
    """The arrays are its own: garbage from other tests refers to `A`, and may go at any time."""
    a, swapped, out = A.copy(), A.astype(">f8"), np.zeros((3, 3))
    before = [sys.getrefcount(x) for x in (a, swapped, out)]
    for _ in range(10):
        lm.tensordot(a, a, ([1], [1]), out=out)
        lm.tensordot(swapped, a, ([1], [1]), out=out)
        with pytest.raises(ValueError, match="4 != 3"):
            lm.matmul(a, swapped, out=out)
    assert [sys.getrefcount(x) for x in (a, swapped, out)] == before


def halve(carry, x):
    return carry / 2 + x, carry


CALLS = {
    "eager": lambda a: lm.linalg.solve(a, a),
    "einsum": lambda a: lm.einsum("ij,jk,kl", a, a, a),
    "program": lambda a: lm.compile(lambda x: x @ x)(a),
    "nested arguments": lambda a: lm.compile(lambda x, y: x["a"][0] @ y)({"a": [a]}, y=a),
    "captured": lambda a: lm.compile(lambda x: x * a)(2.0),
    "grad": lambda a: lm.value_and_grad(lambda x: (lm.sum(x), x), has_aux=True)(a),
    "vjp": lambda a: lm.vjp(lm.exp, a)[1](a),
    "scan": lambda a: lm.scan(halve, a[0], a),
    "explain": lambda a: lm.explain(lm.exp, a),
    "funm": lambda a: lm.linalg.funm(a, lm.exp),
    "failed matrix": lambda a: lm.linalg.cholesky(np.negative(a, out=a)),
    "failed program": lambda a: lm.compile(lambda x: lm.linalg.cholesky(-x[0]))([a]),
    "bad shape": lambda a: lm.compile(lambda x: x @ x[:2])(a),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_argument_is_freed_without_the_garbage_collector(name):
    a = np.eye(3)
    alive = weakref.ref(a)
    gc.disable()
    try:
        with suppress(ValueError):
            CALLS[name](a)
        del a
        assert alive() is None
    finally:
        gc.enable()


def test_more_shapes_than_the_plan_cache_holds():
    x = np.ones(3000)
    for _ in range(2):
        assert [lm.dot(x[:n], x[:n]) for n in range(len(x))] == list(range(len(x)))


def test_the_module_runs_the_command():
    done = subprocess.run([sys.executable, "-m", "lamina", "--version"], capture_output=True)
    assert lm.__version__ in done.stdout.decode()


def test_take_with_an_empty_list():
    assert lm.take(A, [], axis=0).shape == np.take(A, [], axis=0).shape
    assert lm.compile(lambda a: lm.take(a, []))(A).shape == (0,)
