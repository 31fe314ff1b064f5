"""Gradients at singular matrices and ties, and of large factorizations."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg as la
from modes import DERIVATIVES, MODES, derivative, stacks
from repeated_spectra import REPEATED, WEIGHTS, symmetric


def cofactors(a):
    n = len(a)
    minor = lambda i, j: np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))  # noqa: E731
    return np.array([[(-1) ** (i + j) * minor(i, j) for j in range(n)] for i in range(n)])


@pytest.mark.parametrize("n", [1, 2, 3, 5, 9, 30])
def test_det_gives_the_cofactors_at_any_rank(solver, n):
    rng = np.random.default_rng(n)
    matrices = [np.zeros((n, n)), np.eye(n, k=1), np.eye(n, k=-1), rng.normal(size=(n, n))]
    for lost in (1, 2)[:n]:
        matrices.append(rng.integers(-2, 3, (n, n - lost)) @ rng.integers(-2, 3, (n - lost, n)) / 4)
        matrices.append(rng.normal(size=(n, n)) * (np.arange(n) >= lost))
    got = solver.call(lm.grad(lambda a: lm.sum(la.det(a))), np.stack(matrices))
    for a, slopes in zip(matrices, got, strict=True):
        scale = np.prod(np.linalg.svd(a, compute_uv=False)[: max(n - 2, 0)]) * max(
            np.linalg.norm(a), 1
        )
        assert_allclose(slopes, cofactors(a), rtol=0, atol=1e-13 * n * scale)


@pytest.mark.parametrize(
    ("dtype", "entries"),
    [(np.float64, [1e-200, 1e-200]), (np.float64, [1e200, 1e200]), (np.float64, [1e-300, 3, 5]),
     (np.float32, [1e-30, 1e-30]), (np.float32, [1e30, 1e30]), (np.float32, [1e-15] * 3)],
)  # fmt: skip
def test_det_gradient_is_right_where_det_is_out_of_range(backend, dtype, entries):
    a = np.diag(np.array(entries, dtype))
    want = [np.prod(np.delete(np.diag(a), i)) for i in range(len(a))]
    assert_allclose(backend.call(lm.grad(la.det), a), np.diag(want), rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "upper"),
    [((700, 700), False), ((2, 330, 330), True), ((2, 545, 545), True), ((2081, 2081), False)],
)
def test_a_large_cholesky_gradient(somewhere, shape, upper):
    rng = np.random.default_rng(0)
    a = rng.normal(size=shape) / 100 + np.eye(shape[-1])
    a, weights = a @ a.mT, rng.normal(size=shape)
    got = somewhere.call(lm.grad(lambda a: lm.sum(la.cholesky(a, upper) * weights)), a)
    low = np.linalg.cholesky(a)
    inner = np.tril(low.mT @ (weights.mT if upper else weights))
    inner = (inner + np.tril(inner, -1).mT) / 2
    assert_allclose(low.mT @ got @ low, inner, atol=1e-11)
    assert_array_equal(got, got.mT)


def test_a_large_cholesky_gradient_is_as_accurate_as_substitution(somewhere):
    """For a smooth process in order, where multiplying by inverses alone is ten times worse."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-2, 2, 1200))
    a = np.float32(np.exp(-2 * np.subtract.outer(x, x) ** 2) + 1e-3 * np.eye(len(x)))
    weights = np.float32(np.tril(rng.normal(size=a.shape)))

    def factor_and_gradient(a):
        low, pullback = lm.vjp(la.cholesky, a)
        return low, pullback(weights)[0]

    low, got = somewhere.call(lm.compile(factor_and_gradient), a)
    inner = np.tril(low.T.astype(float) @ weights)
    inner = (inner + np.tril(inner, -1).T) / 2
    half = scipy.linalg.solve_triangular(low, np.float32(inner), trans="T", lower=True)
    substituted = symmetric(scipy.linalg.solve_triangular(low, half.T, trans="T", lower=True))
    ours, theirs = (
        np.linalg.norm(low.T @ y.astype(float) @ low - inner) for y in (got, substituted)
    )
    assert ours <= 2 * theirs


def test_a_large_cholesky_has_a_second_derivative(somewhere):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(520, 520)) / 100 + np.eye(520)
    a, direction = a @ a.T, symmetric(rng.normal(size=a.shape))
    slope = lm.grad(lambda a: lm.sum(la.sumlogdiag(la.cholesky(a))))
    got = somewhere.call(lm.grad(lambda a: lm.sum(slope(a) * direction)), a)
    assert_allclose(got, -np.linalg.solve(a, np.linalg.solve(a, direction).T) / 2, atol=1e-11)


def test_ties_share_the_gradient(backend):
    x = np.array([[0.0, 2, 2, 2], [5, 0, 1, 0]])
    assert_allclose(
        backend.call(lm.grad(lambda x: x.max(1).sum()), x), [[0, *[1 / 3] * 3], [1, 0, 0, 0]]
    )
    assert_array_equal(
        backend.call(lm.grad(lambda x: lm.maximum(x, 2).sum()), x), (np.sign(x - 2) + 1) / 2
    )
    assert_array_equal(backend.call(lm.grad(lambda x: abs(x).sum()), x - 2), np.sign(x - 2))


def test_logsumexp_of_infinities(backend):
    x = np.array([[1e300, 1e300], [-np.inf, 0]])
    assert_array_equal(
        backend.call(lm.grad(lambda x: lm.logsumexp(x, 1).sum()), x), [[0.5, 0.5], [0, 1]]
    )


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("name", ["trsm", "trmm", "cho_solve"])
def test_an_unread_triangle_may_hold_nan_and_gets_zeros(somewhere, lower, name):
    read = np.tri(4, dtype=bool) if lower else np.tri(4, dtype=bool).T
    f = lm.grad(lambda a: lm.sum(getattr(la, name)(a, WEIGHTS, lower=lower) ** 2))
    got = somewhere.call(f, np.where(read, REPEATED[1], np.nan))
    assert_array_equal(got, somewhere.call(f, REPEATED[1]))
    assert not got[~read].any()


@pytest.mark.parametrize(
    "f", [lambda a: la.qr(a)[0], lambda a: la.slogdet(a)[1]], ids=["qr", "slogdet"]
)
@pytest.mark.parametrize("mode", MODES)
def test_a_matrix_without_a_gradient_fails(solver, f, mode):
    def slopes(a):
        return lm.jvp(f, (a,), (a.mT,))[1] if mode == "forward" else lm.vjp(f, a)[1](f(a))[0]

    a = np.stack([np.eye(3), np.array([[1.0, 2, 0], [2, 4, 1], [4, 8, 3]])])
    with pytest.raises(lm.FailedMatrixError, match="has no gradient") as caught:
        solver.call(lm.compile(slopes), a)
    assert caught.value.index == (1,)
    got = solver.call(lm.compile(slopes, check=False), a)
    assert np.isfinite(got[0]).all()
    assert np.isnan(got[1]).all()


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda a: la.svd(a)[0], ValueError, "full_matrices=False"),
        (lambda a: la.svd(a)[0][:, 1:3], ValueError, "extra vectors"),
        (lambda a: la.qr(a, "complete")[0], ValueError, "mode 'reduced'"),
    ],
)
@pytest.mark.parametrize("mode", MODES)
def test_an_unsupported_gradient_is_an_error(f, error, message, mode):
    with pytest.raises(error, match=message):
        DERIVATIVES[mode](lambda a: lm.sum(f(a)))(WEIGHTS[:, :2])


def hessian_of_det(a):
    """The cofactors are linear in each entry, so a step of 1 gives their exact derivative."""
    steps = np.eye(a.size).reshape(-1, *a.shape)
    return np.reshape([cofactors(a + step) - cofactors(a) for step in steps], a.shape * 2)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6])
@pytest.mark.parametrize("modes", stacks(2), ids="-".join)
def test_det_has_its_hessian_at_any_rank(somewhere, n, modes):
    rng = np.random.default_rng(n)
    factors = [rng.integers(-2, 3, (2, n, rank)) / 2 for rank in range(max(n - 3, 0), n + 1)]
    matrices = np.stack([np.eye(n, k=1), *(left @ right.T for left, right in factors)])
    first, second = ({"forward": lm.jacfwd, "reverse": lm.jacrev}[mode] for mode in modes)
    got = somewhere.call(lm.vmap(second(first(la.det))), matrices)
    assert_allclose(got, [hessian_of_det(a) for a in matrices], atol=1e-11)


@pytest.mark.parametrize("modes", stacks(3), ids="-".join)
def test_det_has_a_third_derivative_at_zero(somewhere, modes):
    f = derivative(lambda t: la.det(t * WEIGHTS[:3, :3]), modes)
    assert_allclose(somewhere.call(f, np.array(0.0)), 6 * np.linalg.det(WEIGHTS[:3, :3]))


def test_the_hessian_of_det_ignores_the_units_of_rows_and_columns(somewhere):
    units, a = 10.0 ** np.linspace(-9, 9, 4), WEIGHTS.copy()
    a[3] = a[0] - a[1]
    scales = np.outer(units, units[::-1] ** 0.5)
    got = somewhere.call(lm.hessian(lambda a: la.det(a * scales)), a)
    assert_allclose(got, hessian_of_det(a), atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_large_det_has_no_second_derivative_where_it_is_lost_in_rounding(somewhere, dtype):
    n, rng = 17, np.random.default_rng(0)
    a = (rng.normal(size=(40, n, n - 1)) @ rng.normal(size=(40, n - 1, n))).astype(dtype)
    units = 10.0 ** np.linspace(-6, 6, n)
    a[0] = np.diag(units)

    def slope(a):
        return lm.sum(lm.grad(lambda a: lm.sum(la.det(a)))(a)[:, 0, 0])

    with pytest.raises(lm.FailedMatrixError, match="has no gradient"):
        somewhere.call(lm.grad(slope), a)
    got = somewhere.call(lm.grad(slope, check=False), a)
    assert_allclose(np.diag(got[0])[1:], 1 / (units[0] * units[1:]), rtol=1e-5)
    assert np.isnan(got[1:]).all()
