"""Cholesky, and what is done with triangles, on every back end.

Accuracy is LAPACK's measure: a residual, scaled by the norms and by n * eps, under 30.
"""

import itertools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from bench.accuracy import matrices, ratios
from lamina.linalg import (
    cho_solve,
    cholesky,
    potrf,
    potri,
    solve_triangular,
    sumlogdiag,
    syrk,
    trmm,
    trsm,
)
from samples import FLOATS, positive_definite, scattered, triangle

# Around the edges of register blocks, and of the GPU's teams and shared memory.
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 23, 32, 33, 70, 250]


def norm(matrices):
    return abs(matrices.astype(float)).sum(-2).max(-1)


def assert_product(left, right, target):
    scale = norm(left) * norm(right) * left.shape[-1] * np.finfo(np.result_type(left, right)).eps
    assert (norm(left.astype(float) @ right - target) < 30 * scale).all()


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_cholesky(solver, n, dtype):
    rng = np.random.default_rng(n)
    for batch in [(), (3,), (211 if n < 40 else 9,)]:
        a = positive_definite(rng, batch, n, dtype)
        low = solver.call(cholesky, np.where(np.tri(n, dtype=bool), a, dtype("nan")))
        assert (low.dtype, low.shape) == (dtype, a.shape)
        assert_array_equal(np.triu(low, 1), 0)
        assert (np.diagonal(low, 0, -2, -1) > 0).all()
        assert_product(low, low.mT, a)


@pytest.mark.parametrize("n", [3, 6, 19])
def test_the_upper_factor_in_any_layout(solver, n):
    rng = np.random.default_rng(n)
    a = positive_definite(rng, (3, 5, 7), n, np.float64)
    given = scattered(rng, np.where(np.tri(n, k=-1, dtype=bool), np.nan, a))
    want = np.linalg.cholesky(a, upper=True)
    assert_allclose(solver.call(cholesky, given, upper=True), want, atol=1e-12)
    out = scattered(rng, np.full_like(a, np.nan))
    assert_allclose(solver.call(potrf, given, lower=False, out=out), want, atol=1e-12)


@pytest.mark.parametrize("n", [3, 19])
@pytest.mark.parametrize("out_of", [lambda x: x, lambda x: x.mT, lambda x: x[::-1]])
def test_in_place(solver, n, out_of):
    rng = np.random.default_rng(n)
    a, b = positive_definite(rng, (700,), n, np.float64), rng.standard_normal((700, n, n))
    want = np.linalg.cholesky(a)
    assert_allclose(solver.call(cholesky, a, out=out_of(a)), want, atol=1e-12)
    solution = np.linalg.solve(want, b)
    assert_allclose(solver.call(trsm, want, b, out=out_of(b)), solution, atol=1e-11)


@pytest.mark.parametrize("n", [3, 16, 70])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_cholesky_of_hard_matrices(solver, n, dtype):
    a = matrices.symmetric(n, dtype, definite=True)
    assert ratios.cholesky(a, solver.call(cholesky, a)) < ratios.THRESHOLD


@pytest.mark.parametrize("n", [2, 5, 18, 70])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("where", "poison"),
    [((-1, -1), -1), ((0, 0), 0), ((-1, -1), np.inf), ((-1, 0), np.nan), ((1, 0), np.inf)],
)
def test_a_failed_factorization_is_named_and_confined(solver, n, dtype, where, poison):
    good = positive_definite(np.random.default_rng(n), (3, 7), n, dtype)
    bad = np.zeros((3, 7), bool)
    bad[1, 4] = bad[2, 0] = True
    a = good.copy()
    a[(bad, *where)] = poison
    with pytest.raises(np.linalg.LinAlgError, match=r"\(1, 4\) is not positive definite") as caught:
        solver.call(cholesky, a)
    assert caught.value.index == (1, 4)
    got = solver.call(cholesky, a, check=False)
    assert np.isnan(got[bad]).all()
    assert_array_equal(got[~bad], solver.call(cholesky, good)[~bad])


def test_the_first_failure_of_a_long_batch(backend):
    a = np.tile(np.eye(2), (2**19 + 3, 1, 1))
    a[[-1, 400_000, 70_000], 0, 0] = -1
    with pytest.raises(lm.FailedMatrixError) as caught:
        backend.call(cholesky, a)
    assert caught.value.index == (70_000,)
    assert np.isnan(backend.call(cholesky, a, check=False)).sum() == 3 * 4


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("dtype", FLOATS)
def test_trsm_sizes(solver, n, dtype):
    rng = np.random.default_rng(n)
    for batch, cols in [((), 1), ((37 if n < 40 else 3,), n), ((19,), 1), ((5,), 6)]:
        clean, given = triangle(rng, batch, n, dtype)
        b = rng.standard_normal((*batch, n, cols)).astype(dtype)
        assert_product(clean, solver.call(trsm, given, b), b)


@pytest.mark.parametrize(("m", "n"), [(3, 2), (14, 11)])
@pytest.mark.parametrize("options", list(itertools.product([False, True], repeat=4)), ids=str)
def test_trsm_options(solver, m, n, options):
    transpose, rightside, lower, unit = options
    rng = np.random.default_rng(2)
    size = n if rightside else m
    clean, given = triangle(rng, (21,), size, np.float64, lower)
    if unit:
        clean[:, range(size), range(size)], given[:, range(size), range(size)] = 1, np.nan
    b = rng.standard_normal((21, m, n))
    x = solver.call(trsm, given, b, transpose, rightside, lower, -1.5, unit_diagonal=unit)
    t = clean.mT if transpose else clean
    assert_product(*((x, t) if rightside else (t, x)), -1.5 * b)


@pytest.mark.parametrize("trans", [0, 1, "N", "T", "C"])
@pytest.mark.parametrize("b_shape", [(5,), (5, 3)])
def test_solve_triangular_is_scipys(solver, trans, b_shape):
    rng = np.random.default_rng(3)
    a, b = rng.uniform(1, 2, (5, 5)), rng.standard_normal(b_shape)
    want = scipy.linalg.solve_triangular(a, b, trans=trans)
    assert_allclose(solver.call(solve_triangular, a, b, trans=trans), want, atol=1e-13, strict=True)


@pytest.mark.parametrize(
    ("a_batch", "b_shape"),
    [((), (40, 4, 2)), ((40,), (4,)), ((6, 1), (9, 4, 3)), ((4,), (4, 4))],
    ids=str,
)
def test_batches_broadcast(solver, a_batch, b_shape):
    rng = np.random.default_rng(4)
    clean, given = triangle(rng, a_batch, 4, np.float64)
    b = scattered(rng, rng.standard_normal(b_shape))
    got = solver.call(solve_triangular, scattered(rng, given), b, lower=True)
    assert_allclose(got, np.linalg.solve(clean, b), atol=1e-13, strict=True)


def test_a_matrix_may_be_its_own_right_hand_side(solver):
    a = np.random.default_rng(5).uniform(1, 2, (20, 9, 9))
    assert_allclose(solver.call(trsm, a, a), np.linalg.solve(np.tril(a), a), atol=1e-12)


@pytest.mark.parametrize("n", [3, 20, 150])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(("where", "poison"), [((1, 1), 0), ((0, 0), np.inf), ((-1, 0), np.nan)])
def test_a_failed_solve_is_named_and_confined(solver, n, lower, where, poison):
    good = triangle(np.random.default_rng(n), (11,), n, np.float32, lower)[1]
    a, b = good.copy(), np.ones((11, n, 2), np.float32)
    a[(6, *(where if lower else where[::-1]))] = poison
    for solve in (solve_triangular, cho_solve):
        with pytest.raises(lm.FailedMatrixError, match="NaN" if poison else "singular") as caught:
            solver.call(solve, a, b, lower=lower)
        assert caught.value.index == (6,)
        want = solver.call(solve, good, b, lower=lower)
        want[6] = np.nan
        assert_array_equal(solver.call(solve, a, b, lower=lower, check=False), want)


def test_nan_on_the_right_is_no_failure(solver):
    got = solver.call(trsm, np.eye(2), np.array([[1, np.nan], [2, 3]]))
    assert_array_equal(got, [[1, np.nan], [2, np.nan]])


def test_a_subnormal_diagonal_does_not_overflow(solver):
    tiny = np.float32(1e-42) * np.eye(3, dtype=np.float32)
    assert_array_equal(solver.call(trsm, tiny, tiny.copy()), np.eye(3))


@pytest.mark.parametrize("n", [2, 6, 20])
@pytest.mark.parametrize("lower", [True, False])
def test_cho_solve(solver, n, lower):
    rng = np.random.default_rng(n)
    a = positive_definite(rng, (23,), n, np.float64)
    factor = np.linalg.cholesky(a, upper=not lower)
    for b in (rng.standard_normal(n), rng.standard_normal((23, n, 3))):
        got = solver.call(cho_solve, factor, b, lower)
        assert_allclose(got, np.linalg.solve(a, b), atol=1e-12, strict=True)


@pytest.mark.parametrize(("n", "lower"), [(1, True), (3, False), (14, True), (70, False)])
def test_potri(solver, n, lower):
    clean, given = triangle(np.random.default_rng(n), (9,), n, np.float64, lower)
    got = solver.call(potri, given, lower)
    assert_allclose(got, np.linalg.inv(clean @ clean.mT if lower else clean.mT @ clean), atol=1e-14)
    assert_array_equal(got, got.mT)


@pytest.mark.parametrize(("m", "n"), [(3, 2), (14, 11)])
@pytest.mark.parametrize("options", list(itertools.product([False, True], repeat=3)), ids=str)
def test_trmm(solver, m, n, options):
    transpose, rightside, lower = options
    rng = np.random.default_rng(7)
    clean, given = triangle(rng, (21,), n if rightside else m, np.float64, lower)
    b, t = rng.standard_normal((21, m, n)), clean.mT if transpose else clean
    got = solver.call(trmm, given, b, *options, -1.5, out=b.copy())
    assert_allclose(got, -1.5 * (b @ t if rightside else t @ b), atol=1e-14)


@pytest.mark.parametrize("shape", [(300, 3, 2), (5, 20, 31), (150, 135)], ids=str)
@pytest.mark.parametrize("transpose", [False, True])
def test_syrk(solver, shape, transpose):
    a = np.random.default_rng(8).standard_normal(shape)
    got = solver.call(syrk, a, transpose, 0.3)
    assert_allclose(got, 0.3 * (a.mT @ a if transpose else a @ a.mT), atol=1e-13, strict=True)
    assert_array_equal(got, got.mT)
    assert np.isnan(solver.call(syrk, a * np.nan, transpose, 0)).all()


@pytest.mark.parametrize("n", [1, 3, 16, 400])
@pytest.mark.parametrize("dtype", FLOATS)
def test_sumlogdiag(solver, n, dtype):
    diagonals = np.random.default_rng(n).uniform(1, 5, (19, n)).astype(dtype)
    a = np.full((19, n, n), np.nan, dtype)
    a[:, range(n), range(n)] = diagonals
    want = np.log(diagonals.astype(float)).sum(-1)
    assert_allclose(solver.call(sumlogdiag, a), want, rtol=(3 + n**0.5) * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_logarithm_over_the_whole_range(backend, dtype):
    limits, rng = np.finfo(dtype), np.random.default_rng(6)
    exponents = rng.integers(limits.minexp - limits.nmant, limits.maxexp - 1, 5000)
    x = np.concatenate([
        np.ldexp(rng.uniform(1, 2, 5000), exponents),
        rng.uniform(0.5, 2, 5000),
        1 + limits.eps * np.arange(-9, 9),
        [limits.max, limits.smallest_subnormal, 0, -0.0, -1, np.inf, -np.inf, np.nan],
    ]).astype(dtype)  # fmt: skip
    with np.errstate(all="ignore"):
        want = np.log(x.astype(np.longdouble)).astype(float)
    assert_allclose(backend.call(sumlogdiag, x[:, None, None]), want, rtol=3 * limits.eps)


def test_empty_batches_and_matrices(solver):
    assert solver.call(cholesky, np.zeros((0, 3, 3))).shape == (0, 3, 3)
    assert solver.call(cholesky, np.zeros((4, 0, 0))).shape == (4, 0, 0)
    assert solver.call(trsm, np.zeros((2, 0, 0)), np.zeros((0, 3))).shape == (2, 0, 3)
    assert solver.call(trsm, np.eye(3), np.zeros((3, 0))).shape == (3, 0)
    assert_array_equal(solver.call(sumlogdiag, np.zeros((4, 0, 0))), np.zeros(4), strict=True)


def test_inputs_promote(solver):
    a = np.array([[4, 2], [2, 10]])
    assert_array_equal(solver.call(cholesky, a), [[2.0, 0], [1, 3]], strict=True)
    got = solver.call(trsm, a.astype(np.float32), np.array([[1.0], [0.5]]))
    assert_array_equal(got, [[0.25], [0.0]], strict=True)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("threads", [2, 5])
def test_one_large_matrix_shared_by_threads(threads, upper):
    lm.configure(threads=threads)
    rng = np.random.default_rng(0)
    x, b = rng.normal(size=(2, 610, 610))
    a = x @ x.T + 610 * np.eye(610)
    factor = lm.linalg.cholesky(a, upper)
    np.testing.assert_allclose(factor, np.linalg.cholesky(a, upper=upper), atol=1e-11)
    for right in False, True:
        solved = lm.linalg.trsm(factor, b, rightside=right, lower=not upper)
        back = lm.linalg.trmm(factor, solved, rightside=right, lower=not upper)
        np.testing.assert_allclose(solved @ factor if right else factor @ solved, b, atol=1e-12)
        np.testing.assert_allclose(back, b, atol=1e-12)
    np.testing.assert_allclose(
        lm.linalg.potri(factor, lower=not upper) @ a, np.eye(610), atol=1e-12
    )
    a[500, 500] = -1
    assert np.isnan(lm.linalg.cholesky(a, upper, check=False)).all()
