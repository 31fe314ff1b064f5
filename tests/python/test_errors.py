"""Bad input gets a message that names the cause, and nothing is written."""

import pickle

import numpy as np
import pytest
from numpy import ones

import lamina as lm
from lamina import linalg

M, V = ones((3, 3)), ones(3)


def huge(*shape):
    return np.broadcast_to(np.float32(1), shape)


BAD_VALUES = [
    (lambda: linalg.gemm(ones((5, 3, 4)), ones((5, 6, 2)), M),
     "gemm: a is (5, 3, 4) but b is (5, 6, 2): 4 != 6"),
    (lambda: linalg.gemm(M, M, ones((1, 3))), "a is (3, 3) but c is (1, 3): 3 != 1"),
    (lambda: lm.matmul(ones((2, 3, 3)), ones((4, 3, 3))), "2 != 4"),
    (lambda: lm.matmul(ones((3, 1)), M), "1 != 3"),
    (lambda: lm.matmul(2.0, M), "matmul: a is (), but must have at least one axis"),
    (lambda: lm.matvec(V, V), "a is (3,), but must have at least two axes"),
    (lambda: lm.dot(M, ones(4)), "dot: a is (3, 3) but b is (4,): 3 != 4"),
    (lambda: lm.vecdot(M, V, axis=1), "axis 1 is out of range: y is (3,)"),
    (lambda: lm.outer(V, V, O=V), "O is (3,), but must have two axes"),
    (lambda: lm.outer(M, V, O=M), "x is (3, 3) but O is (3, 3): 9 != 3"),
    (lambda: linalg.gemm2(M, M, axis=-1), "axis -1 is that of the columns"),
    (lambda: linalg.gemm2(M, M, axis=2), "axis 2 is out of range"),
    (lambda: linalg.gemm2(M, ones((3, 3, 3)), axis=0), "needs inputs of one rank"),
    (lambda: lm.tensordot(M, M, 3), "axes is out of range"),
    (lambda: lm.tensordot(M, M, -1), "axes is out of range"),
    (lambda: lm.tensordot(M, M, 2**70), "axes is out of range"),
    (lambda: lm.tensordot(M, M, ([0, -2], [0, 1])), "axis -2 of a is repeated"),
    (lambda: lm.tensordot(M, M, (0, 2)), "axis 2 of b is out of range: b is (3, 3)"),
    (lambda: lm.tensordot(V, V, ([0, 1], [0, 1])), "axis 1 of a is out of range"),
    (lambda: lm.tensordot(M, M, ([0, 1], [0])), "differ in length: 2 for a but 1 for b"),
    (lambda: lm.tensordot(M, M, (0, 1, 2)), "an integer or a pair"),
    (lambda: lm.tensordot(M, ones((1, 3)), 1), "3 != 1"),
    (lambda: lm.einsum("i$", M), "unexpected '$' at position 1"),
    (lambda: lm.einsum("ié", M), "unexpected byte 0xc3 at position 1"),
    (lambda: lm.einsum("ij\0", M), "has a NUL character"),
    (lambda: lm.einsum("i..j", M), "a term may have one '...'"),
    (lambda: lm.einsum("...i...", M), "a term may have one '...'"),
    (lambda: lm.einsum("ij-i", M), "an equation may have one '->'"),
    (lambda: lm.einsum("ij->i->j", M), "an equation may have one '->'"),
    (lambda: lm.einsum("ij->i,j", M), "the output is a single term"),
    (lambda: lm.einsum("ij,jk", M), "terms for 2 operands, but was given 1"),
    (lambda: lm.einsum("ij", M, M), "terms for 1 operand, but was given 2"),
    (lambda: lm.einsum("ij"), "takes at least 1"),
    (lambda: lm.einsum("ijk", M), "operand 0 is (3, 3), of rank 2, but its term 'ijk' has 3"),
    (lambda: lm.einsum("ij->ii", M), "output label 'i' is repeated"),
    (lambda: lm.einsum("ij->k", M), "output label 'k' is in no operand"),
    (lambda: lm.einsum("...j->j", M), "the output has no '...'"),
    (lambda: lm.einsum("ii", ones((1, 3))), "where a label repeats: 1 != 3"),
    (lambda: lm.einsum("i,j,i", V, V, ones(4)), "operand 0 is (3,) but operand 2 is (4,): 3 != 4"),
    (lambda: lm.einsum(M, [0]), "operand 0 has rank 2, but its labels are [0]"),
    (lambda: lm.einsum(M, [0, -1]), "label -1 is outside"),
    (lambda: lm.einsum(M, [0, 1], [99]), "output label 99 is in no operand"),
    (lambda: lm.einsum(M, [0, 1], [1, 1]), "output label 1 is repeated"),
    (lambda: lm.einsum(" " * 10**6, 1.0), "longer than 65536"),
    (lambda: lm.einsum("," * 5000, *[1.0] * 5001), "at most 4096"),
    (lambda: lm.dot(ones((1,) * 33), V), "rank 33; the limit is 32"),
    (lambda: lm.tensordot(ones((1,) * 20), ones((1,) * 20), 0), "rank 40; the limit is 32"),
    (lambda: lm.outer(huge(2**40), huge(2**40)), "its size overflows"),
    (lambda: lm.matmul(M, M, out=ones((3, 4))), "out is (3, 4) but the result is (3, 3)"),
    (lambda: lm.matmul(M, M, out=ones((1, 3, 3))), "out is (1, 3, 3) but the result is (3, 3)"),
    (lambda: lm.matmul(M, M, out=huge(3, 3)), "out is read-only"),
    (lambda: lm.matmul(M, M, out=np.lib.stride_tricks.as_strided(ones(9), (3, 3), (8, 8))),
     "its elements overlap"),
    (lambda: linalg.cholesky(ones((2, 3))), "cholesky: a is (2, 3), but must be square: 2 != 3"),
    (lambda: linalg.cholesky(V), "must have at least two axes"),
    (lambda: linalg.trsm(M, ones((3, 4)), rightside=True), "a is (3, 3) but b is (3, 4): 3 != 4"),
    (lambda: linalg.solve_triangular(M, 1.0), "b is (), but must have at least one axis"),
    (lambda: linalg.solve_triangular(M, V, trans="X"), "trans must be"),
    (lambda: lm.configure(engine="fast"), "engine must be auto, own or blas, not 'fast'"),
    (lambda: lm.configure(precision="half"), "precision must be exact, tf32 or split"),
    (lambda: lm.configure(strategy="best"), "strategy must be auto, gemm, permute, tiles or"),
    (lambda: lm.configure(threads=-1), "threads must be from 1 to 1024"),
]  # fmt: skip

BAD_TYPES = [
    (lambda: lm.matmul(M, M, out=ones((3, 3), int)), "int64, which cannot hold the float64 result"),
    (
        lambda: lm.matmul(M, M, out=[]),
        "out must be an array of NumPy, PyTorch, CuPy or Lamina, not list",
    ),
    (lambda: lm.einsum("i,i", [1, 2, 3], V, dtype=int), "int64, which cannot hold operand 1"),
    (lambda: lm.compile(lambda v: lm.einsum("i", v, dtype=int))(V), "cannot hold operand 0"),
    (lambda: lm.einsum("i", V + 1j, dtype=float), "dtype is float64, which cannot hold operand 0"),
    (lambda: lm.dot(V.astype(object), V), "dtype object is not supported"),
    (lambda: lm.dot(["a"], ["b"]), "dtype <U1 is not supported"),
    (lambda: lm.dot(np.ma.array(V), V), "masked arrays are not supported"),
    (lambda: lm.tensordot(M, M, 1.5), "axes must be an integer, not 1.5"),
    (lambda: lm.tensordot(M, M, (["a"], [0])), "axes_a must be a sequence of integers"),
    (lambda: linalg.gemm2(M, M, alpha="2"), "alpha must be a real number"),
    (lambda: linalg.gemm2(*ones((2, 3, 3), int), alpha=0.5), "alpha must be a whole number"),
    (lambda: lm.floor(M + 0j), "takes no complex values"),
    (lambda: linalg.trsm(M, M.astype("f2")), "b is float16, but must be float32 or float64"),
]


@pytest.mark.parametrize(
    ("kind", "call", "message"),
    [(ValueError, *case) for case in BAD_VALUES] + [(TypeError, *case) for case in BAD_TYPES],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_the_message_names_the_cause(kind, call, message):
    with pytest.raises(kind) as caught:
        call()
    assert message in str(caught.value)


@pytest.mark.parametrize("function", [lm.roll, linalg.matrix_power])
@pytest.mark.parametrize("n", [2**63, -(2**100)])
def test_a_huge_shift_or_power_is_not_clamped(function, n):
    with pytest.raises(OverflowError, match="must fit in 64 bits"):
        function(M, n)


def test_a_refused_call_writes_nothing(backend):
    out = np.full((3, 3), 7.0)
    with pytest.raises(ValueError, match="3 != 4"):
        backend.call(lm.matmul, M, ones((4, 3)), out=out)
    assert (backend.get(out) == 7).all()


def test_a_cached_plan_does_not_excuse_a_fraction():
    a = ones((3, 3), int)
    assert (linalg.gemm2(a, a, alpha=2) == 6).all()
    with pytest.raises(TypeError, match="whole number"):
        linalg.gemm2(a, a, alpha=2.5)


def test_a_result_too_large_for_memory():
    with pytest.raises(MemoryError):
        lm.outer(huge(2**28), huge(2**28))


def test_a_refused_setting_changes_none():
    before = lm.info()
    with pytest.raises(ValueError, match="isa must be"):
        lm.configure(threads=7, engine="own", isa="mmx")
    assert lm.info() == before


def test_a_failure_survives_pickling():
    with pytest.raises(lm.FailedMatrixError) as caught:
        linalg.cholesky(-M)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.index, str(copy)) == ((), str(caught.value))
    assert str(copy).startswith("cholesky: the matrix is not positive definite")


@pytest.mark.skipif(lm.gpu_count() > 0, reason="there is a GPU")
def test_asking_for_cuda_says_what_is_missing():
    with pytest.raises(RuntimeError, match=r"CUDA is unavailable: .*(driver|toolkit)"):
        lm.to_device(M)
