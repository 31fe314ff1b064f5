"""Functions of symmetric matrices, pinv and lstsq, on every back end."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from bench.accuracy import longley, matrices
from lamina.linalg import expm, logm, lstsq, pinv, sqrtm
from samples import FLOATS, positive_definite


@pytest.mark.parametrize("n", [1, 3, 12, 70])
@pytest.mark.parametrize("name", ["sqrtm", "logm", "expm"])
def test_functions_are_scipys(solver, name, n):
    a = positive_definite(np.random.default_rng(n), (5,), n, np.float64) / n
    got = solver.call(getattr(lm.linalg, name), a)
    assert_allclose(got, [getattr(scipy.linalg, name)(matrix) for matrix in a], atol=1e-11)
    assert_array_equal(got, got.mT)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_exponential_over_the_whole_range(backend, dtype):
    limits = np.finfo(dtype)
    x = np.linspace(
        np.log(limits.smallest_subnormal) - 9, np.log(limits.max) - 0.01, 9999, dtype=dtype
    )
    want = np.exp(x.astype(np.longdouble)).astype(float)
    got = backend.call(expm, x[:, None, None]).ravel()
    assert_allclose(got, want, rtol=3 * limits.eps, atol=limits.smallest_subnormal)


def test_the_root_of_a_singular_matrix(solver):
    x = np.random.default_rng(0).standard_normal((50, 3, 1))
    root = solver.call(sqrtm, x @ x.mT)
    assert_allclose(root @ root, x @ x.mT, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [4, 40])
def test_large_rows_hide_no_negative_eigenvalue(solver, n, dtype):
    """Units change no eigenvalue's sign. The last block has no indefinite part of two rows."""
    blocks = np.diag([1, 1, -1]), [[1, 2, 0], [2, 1, 0], [0, 0, 1]], 1.6 * np.eye(3) - 0.6
    a = np.tile(np.eye(n), (6, 1, 1))
    a[::2, -3:, -3:] = blocks
    x = np.random.default_rng(n).normal(size=(n, 2))
    a[3], a[5, -1, -1] = x @ x.T, 0
    for large in 1e4, 1e12:
        units = np.where(np.arange(n) == 0, large, 1)
        graded = (units[:, None] * units * a).astype(dtype)
        root = solver.call(sqrtm, graded, check=False)
        assert np.isnan(root[::2]).all()
        atol = 20 * n * np.finfo(dtype).eps * graded.max()
        assert_allclose(root[1::2] @ root[1::2], graded[1::2], rtol=0, atol=atol)
    with pytest.raises(lm.FailedMatrixError, match="has a negative eigenvalue"):
        solver.call(sqrtm, graded)


@pytest.mark.parametrize(
    ("function", "bad", "message"),
    [
        (sqrtm, np.diag([1, -1e-9, 1]), "has a negative eigenvalue"),
        (logm, np.diag([1, 0, 1]), "is not positive definite"),
        (expm, np.diag([1, 800, 1]), "exponential overflows"),
        (sqrtm, np.eye(3) + 1e-6 * np.eye(3, k=2), "is not symmetric"),
        (expm, np.eye(3) + np.diag([np.nan], 2), "has a NaN"),
    ],
)
def test_a_matrix_outside_the_domain(solver, function, bad, message):
    a = np.stack([np.eye(3) + 1e-10 * np.eye(3, k=1), bad])
    with pytest.raises(lm.FailedMatrixError, match=rf"\(1,\) .*{message}"):
        solver.call(function, a)
    assert_array_equal(np.isnan(solver.call(function, a, check=False)).sum((1, 2)), [0, 9])


def of_every_rank(m, n, dtype):
    rng, k = np.random.default_rng(m), min(m, n)
    ranks = np.unique([0, 1, k // 2, k - 1, k])
    values = rng.uniform(1, 5, (len(ranks), 1, k)) * (np.arange(k) < ranks[:, None, None])
    left, right = matrices.orthonormal(rng, m, k), matrices.orthonormal(rng, n, k)
    inverses = right * np.divide(1, values, np.zeros_like(values), where=values > 0) @ left.T
    return (left * values @ right.T).astype(dtype), inverses, ranks


SHAPES = [(3, 3, np.float32), (5, 2, np.float64), (6, 13, np.float64), (90, 70, np.float32)]
RCOND = {np.float32: 1e-6, np.float64: None}  # rounding to float32 fills the rank


@pytest.mark.parametrize(("m", "n", "dtype"), SHAPES)
def test_pinv(solver, m, n, dtype):
    a, want, _ = of_every_rank(m, n, dtype)
    got = solver.call(pinv, a, RCOND[dtype])
    assert got.dtype == dtype
    assert_allclose(got, want, atol=30 * np.finfo(dtype).eps)


def test_the_cutoff(solver):
    a = np.diag([4, 1, 2.0**-80])
    for cutoff, want in [
        ({}, [0.25, 1, 0]),
        ({"rcond": 0}, [0.25, 1, 2.0**80]),
        ({"rtol": 0.3}, [0.25, 0, 0]),
    ]:
        assert_allclose(solver.call(pinv, a, **cutoff), np.diag(want), rtol=1e-15)


@pytest.mark.parametrize(("m", "n", "dtype"), SHAPES)
def test_lstsq_is_least_norm_at_every_rank(solver, m, n, dtype):
    a, inverses, ranks = of_every_rank(m, n, dtype)
    b = np.random.default_rng(n).standard_normal((m, 2)).astype(dtype)
    x, residuals, rank, s = solver.call(lstsq, a, b, RCOND[dtype])
    eps = np.finfo(dtype).eps
    assert_allclose(x, inverses @ b, atol=100 * eps)
    assert_array_equal(rank, ranks.astype(np.int32), strict=True)
    assert_allclose(s, np.linalg.svdvals(a.astype(float)), atol=max(m, n) * eps * s.max())
    want = ((a @ inverses @ b - b) ** 2).sum(-2)
    assert_allclose(residuals, want if m > n else want[:, :0], rtol=100 * eps)


@pytest.mark.parametrize("b_shape", [(6,), (6, 2)], ids=str)
@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1, 1], range(6), range(8)], ids=str)
def test_lstsq_of_one_matrix_is_numpys(solver, columns, b_shape):
    rng = np.random.default_rng(1)
    a, b = rng.standard_normal((6, 8))[:, columns].copy(), rng.standard_normal(b_shape)
    for got, want in zip(solver.call(lstsq, a, b), np.linalg.lstsq(a, b), strict=True):
        assert_allclose(got, want, atol=1e-12, strict=True)


def powers_of_years(columns):
    return np.vander(np.arange(1990, 2021), 3)[:, columns].astype(np.float32)


@pytest.mark.parametrize("columns", [[2, 1], [2, 1, 0], [2, 1, 1]], ids=str)
def test_float32_has_numpys_rank(solver, columns):
    a, b = powers_of_years(columns), np.sin(np.arange(31, dtype=np.float32))
    for got, want in zip(solver.call(lstsq, a, b), np.linalg.lstsq(a, b), strict=True):
        assert_allclose(got, want, rtol=1e-5, atol=1e-11, strict=True)
    want = np.linalg.pinv(a.astype(float))
    assert_allclose(solver.call(pinv, a), want, rtol=0, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize("fit", [lambda a, b: lstsq(a, b)[0], lambda a, b: pinv(a) @ b])
def test_a_float32_gradient_has_that_rank_too(somewhere, fit):
    a, b = powers_of_years([2, 1]), np.sin(np.arange(31, dtype=np.float32))
    got = somewhere.call(lm.grad(lambda a, b: fit(a, b)[1], (0, 1)), a, b)
    years = a[:, 1] - a[:, 1].mean(dtype=float)
    slope, spread = years @ b / (years @ years), years @ years
    assert_allclose(got[0][:, 1], (b - b.mean() - 2 * slope * years) / spread, rtol=0, atol=1e-8)
    assert_allclose(got[1], years / spread, rtol=0, atol=1e-8)


def test_a_long_sum_does_not_hide_the_rank(backend):
    a = np.full((16, 10_000, 3), 0.1, np.float32)
    assert_allclose(backend.call(pinv, a), np.full((16, 3, 10_000), 1 / 3000), rtol=10_000 * 2**-23)


def test_a_singular_value_that_overflows_gives_no_number(solver):
    assert np.isnan(solver.call(pinv, np.full((2, 2), 1e308))).all()


def test_longley(solver):
    assert longley.correct_digits(solver.call(lstsq, *longley.problem())[0]) > 10
