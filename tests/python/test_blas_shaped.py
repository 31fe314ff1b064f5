"""gemm, gemv, ger and the inner product: alpha, beta, transposes and `axis`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina as lm
from lamina.linalg import dotu, gemm, gemm2, gemv, ger
from samples import scattered, whole

SIZES = [((), 3, 2, 5), ((2,), 37, 19, 41), ((301,), 3, 4, 2), ((260,), 9, 10, 11), ((2,), 3, 0, 4)]


def stored(matrix, transposed):
    return np.ascontiguousarray(matrix.mT) if transposed else matrix


@pytest.mark.parametrize(("batch", "m", "k", "n"), SIZES)
@pytest.mark.parametrize("transposes", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_gemm(backend, batch, m, k, n, transposes, dtype):
    rng = np.random.default_rng(1)
    a, b, c = (whole(rng, (*batch, *core), dtype) for core in [(m, k), (k, n), (m, n)])
    before = c.copy()
    given = stored(a, transposes[0]), stored(b, transposes[1])
    # One plan serves all the fractions, so it must not keep the first.
    for alpha, beta in [(1, 1), (0.5, -0.25), (-1.5, 0.75), (2, 0), (0, 3)]:
        got = backend.call(gemm, *given, c, *transposes, alpha, beta)
        assert_array_equal(got, alpha * (a @ b) + beta * before)
    assert_array_equal(backend.get(c), before)


@pytest.mark.parametrize(("batch", "m", "k", "n"), SIZES)
@pytest.mark.parametrize("dtype", ["f2", "f8", "i4"])
def test_gemm_accumulates_in_place(backend, batch, m, k, n, dtype):
    rng = np.random.default_rng(2)
    a, b, c = (scattered(rng, whole(rng, (*batch, *s), dtype)) for s in [(m, k), (k, n), (m, n)])
    want = 2 * c - a @ b
    assert_array_equal(backend.call(gemm, a, b, c, alpha=-1, beta=2, out=c), want, strict=True)


@pytest.mark.parametrize("shape", [(20, 20), (300, 4, 4)])
def test_gemm_may_use_one_array_for_everything(backend, shape):
    x = whole(np.random.default_rng(3), shape)
    want = x @ x.mT + x.mT
    assert_array_equal(backend.call(gemm, x, x, x.mT, transpose_b=True, out=x), want)


@pytest.mark.parametrize(("batch", "m", "k", "n"), SIZES)
def test_beta_zero_never_reads_c(backend, batch, m, k, n):
    rng = np.random.default_rng(4)
    a, b = whole(rng, (*batch, m, k)), whole(rng, (*batch, k, n))
    assert_array_equal(backend.call(gemm, a, b, np.full((*batch, m, n), np.nan), beta=0), a @ b)


def test_c_broadcasts_and_promotes(backend):
    rng = np.random.default_rng(5)
    a, b = whole(rng, (3, 6, 5), "f4"), whole(rng, (5, 7), "f4")
    for c in (whole(rng, (6, 7), "f4"), whole(rng, (2, 1, 6, 7), "f8"), whole(rng, (6, 7), "c8")):
        assert_array_equal(backend.call(gemm, a, b, c), a @ b + c, strict=True)
    a, b, c = a.astype("i4"), b.astype("i4"), whole(rng, (6, 7))
    assert_array_equal(backend.call(gemm, a, b, c, alpha=0.5), 0.5 * (a @ b) + c, strict=True)


@pytest.mark.parametrize("axis", [0, 1, 2, -3, -4])
def test_axis_names_the_rows(backend, axis):
    rng = np.random.default_rng(6)
    a, b, c = (whole(rng, (2, 3, *core)) for core in [(5, 4), (5, 6), (4, 6)])
    moved = [np.moveaxis(x, -2, axis) for x in (a, b, c)]
    got = backend.call(gemm, *moved, transpose_a=True, axis=axis)
    assert_array_equal(got, np.moveaxis(a.mT @ b + c, -2, axis))
    got = backend.call(gemm2, *moved[:2], transpose_a=True, alpha=3, axis=axis)
    assert_array_equal(got, np.moveaxis(3 * a.mT @ b, -2, axis))


@pytest.mark.parametrize("batch", [(), (4,), (300,)])
@pytest.mark.parametrize(("m", "n"), [(3, 2), (40, 50)])
def test_vector_products(backend, batch, m, n):
    rng = np.random.default_rng(7)
    a, x, y = (whole(rng, (*batch, *core), "c8") for core in [(m, n), (n,), (m,)])
    assert_array_equal(backend.call(gemv, a, x), np.matvec(a, x))
    assert_array_equal(backend.call(gemv, a, y, x, True, 2, -1), 2 * np.matvec(a.mT, y) - x)
    assert_array_equal(backend.call(ger, y, x, a, 2, 3), 2 * y[..., None] * x[..., None, :] + 3 * a)
    assert_array_equal(backend.call(dotu, x, x, alpha=0.5), 0.5 * (x * x).sum(-1))


def test_outer_adds_to_o(backend):
    rng = np.random.default_rng(8)
    x, y, o = whole(rng, (2, 3)).T, whole(rng, 4), whole(rng, (6, 4))
    want = 2 * np.outer(x, y) - o
    assert_array_equal(backend.call(lm.outer, x, y, O=o, alpha=2, beta=-1), want)
    assert_array_equal(backend.call(lm.outer, x, y, o, O=o, alpha=2, beta=-1), want)


def test_a_long_sum_is_added_to_y(backend):
    rng = np.random.default_rng(9)
    a, x, y = whole(rng, (2, 50000), "i8"), whole(rng, 50000, "i8"), whole(rng, 2, "i8")
    assert_array_equal(backend.call(gemv, a, x, y, alpha=-2, beta=5), 5 * y - 2 * a @ x)
