"""A symmetric matrix has a symmetric gradient. Any other has the derivative of what was read."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from differences import check_gradient
from plans import work

la = lm.linalg
N = 3
DIAGONAL = np.diag([4.0, 6, 9])
LOWER = np.tril(np.ones((N, N)))

# Each reads the lower triangle.
READERS = {
    "cholesky": la.cholesky,
    "upper cholesky": lambda a: la.cholesky(a.mT, upper=True),
    "potrf": la.potrf,
    "upper potrf": lambda a: la.potrf(a.mT, lower=False),
    "eigvalsh": la.eigvalsh,
    "upper eigvalsh": lambda a: la.eigvalsh(a.mT, "U"),
}
each_reader = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


def stacked(p):
    zero = lm.zeros_like(p[0, 0])
    return lm.stack([lm.stack([p[i, j] if j <= i else zero for j in range(N)]) for i in range(N)])


def in_blocks(p):
    top = lm.concatenate([p[:1, :1], np.zeros((1, 2))], 1)
    return lm.concatenate([top, lm.concatenate([p[1:, :1], p[1:, 1:] + p[1:, 1:].mT], 1)])


# How a triangle is filled, and the shape of what fills it.
FILLINGS = {
    "tril": (lm.tril, (N, N)),
    "triu": (lambda p: lm.triu(p).mT, (N, N)),
    "a batch": (lm.tril, (5, N, N)),
    "a mask": (lambda p: p * LOWER, (N, N)),
    "where": (lambda p: lm.where(LOWER > 0, p, 0), (N, N)),
    "what triu leaves": (lambda p: p - lm.triu(p, 1), (N, N)),
    "a function of a triangle": (lambda p: lm.tanh(lm.tril(p)) / (2 + p[0, 0]), (N, N)),
    "a triangle and a whole": (lambda p: lm.tril(p[0]) + p[1], (2, N, N)),
    "maketrian": (la.maketrian, (6,)),
    "maketrian of a square": (la.maketrian, (6, 6)),
    "entries": (stacked, (N, N)),
    "blocks": (in_blocks, (N, N)),
    "a number": (lambda p: p * np.arange(9.0).reshape(N, N), ()),
    "an outer product": (lambda p: lm.outer(p, np.array([1.0, -2, 3])), (N,)),
}


@each_reader
@pytest.mark.parametrize("size", [0, 1e-9, 0.1])
@pytest.mark.parametrize("name", FILLINGS)
def test_a_filled_triangle_has_its_true_derivatives(somewhere, read, name, size):
    fill, shape = FILLINGS[name]
    p = np.asarray(size * np.random.default_rng(0).normal(size=shape))
    check_gradient(somewhere, lambda p: read(DIAGONAL + fill(p)), p, rtol=1e-6)


def test_a_triangle_may_be_filled_outside_the_scan_that_reads_it(somewhere):
    def f(p):
        a = DIAGONAL + lm.tril(p)
        return lm.scan(lambda x, _: (la.cholesky(a) @ x, None), np.ones(N), length=2)[0]

    check_gradient(somewhere, f, np.zeros((N, N)), second_order=False)


def test_a_mask_may_be_an_argument(somewhere):
    def loss(p, mask):
        return la.cholesky(np.eye(2) + p * mask)[1, 0]

    gradient = lm.grad(loss)
    p = np.zeros((2, 2))
    assert_array_equal(somewhere.call(gradient, p, np.tri(2)), [[0, 0], [1, 0]])
    assert_array_equal(somewhere.call(gradient, p, np.ones((2, 2))), [[0, 0.5], [0.5, 0]])


def log_determinant(a):
    return 2 * lm.sum(la.sumlogdiag(la.cholesky(a)))


def folded(symmetric):
    return np.tril(symmetric) + np.tril(symmetric, -1)


def covariances(count, n):
    x = np.random.default_rng(n).normal(size=(count, n, 2 * n))
    return x @ x.mT / n + np.eye(n)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("n", [2, 3, 7, 40])
def test_each_matrix_of_a_batch_is_judged_by_its_own_data(solver, dtype, rtol, n):
    whole = covariances(21, n).astype(dtype)
    a, want = whole.copy(), np.linalg.inv(whole.astype(float))
    above = np.triu(np.ones((n, n), bool), 1)
    a[0, above], a[5, above], a[6, 0, -1], a[20, -2, -1] = 0, np.nan, np.inf, 7
    a[1, above] *= 1 + 100 * np.finfo(dtype).eps
    want[[0, 5, 6, 20]] = folded(want[[0, 5, 6, 20]])
    assert_allclose(solver.call(lm.grad(log_determinant), a), want, rtol=0, atol=rtol)


@pytest.mark.parametrize(
    "a",
    [[[1e12, 0, 0], [0, 2, 0.5], [0, 1, 2]], [[1, 0], [1e-4, 1]], [[2e-30, 3e-30], [1e-30, 2e-30]]],
    ids=["beside a large entry", "barely filled", "tiny"],
)
def test_no_scale_hides_an_asymmetry(backend, a):
    a = np.array(a, np.float32)
    want = folded(np.linalg.inv(np.tril(a).astype(float) + np.tril(a, -1).T))
    assert_allclose(backend.call(lm.grad(log_determinant), a), want, rtol=1e-5)


def test_second_derivatives_of_a_matrix_that_is_not_symmetric(somewhere):
    check_gradient(somewhere, la.cholesky, np.tril(covariances(4, N)), rtol=1e-6)


D = np.array([1.0, 0.3, 7])
KEEPING_SYMMETRY = {
    "as it is": lambda p: p,
    "with jitter": lambda p: 0.5 * p + 1e-3 * np.eye(N),
    "rescaled": lambda p: p * D[:, None] * D,
    "tapered": lambda p: p * (np.eye(N) + 0.5 * np.eye(N, k=1) + 0.5 * np.eye(N, k=-1)),
    "from both triangles": lambda p: lm.tril(p) + lm.triu(p, 1),
    "a congruence": lambda p: LOWER @ p @ LOWER.T,
    "a corner": lambda p: p[1:, 1:],
    "a block": lambda p: lm.concatenate(
        [lm.concatenate([p, np.zeros((N, N))], 1), lm.concatenate([np.zeros((N, N)), p], 1)]
    ),
}


@pytest.mark.parametrize("make", KEEPING_SYMMETRY.values(), ids=KEEPING_SYMMETRY)
def test_a_covariance_keeps_its_symmetric_gradient(somewhere, make):
    p = covariances(1, N)[0]
    got = somewhere.call(lm.grad(lambda p: log_determinant(make(p))), p)
    assert_allclose(got, lm.grad(lambda p: la.slogdet(make(p))[1])(p), atol=1e-12)


def test_a_flat_covariance_keeps_its_symmetric_gradient(somewhere):
    p = covariances(1, N)[0]
    got = somewhere.call(lm.grad(lambda p: log_determinant(p.reshape(N, N))), p.ravel())
    assert_allclose(got, np.linalg.inv(p).ravel())


def test_the_drift_of_a_float32_filter_is_no_asymmetry(somewhere):
    rng = np.random.default_rng(0)
    f, h = np.eye(4) + 0.1 * np.eye(4, k=2), rng.normal(size=(2, 4))
    start, r = 300 * covariances(50, 4), covariances(1, 2)[0]

    def loss(r, cov, f, h):
        def step(cov, _):
            cov = f @ cov @ f.mT + 0.01 * lm.eye(4, dtype=cov.dtype)
            low = la.cholesky(h @ cov @ h.mT + r)
            return cov - la.cho_solve(low, h @ cov).mT @ (h @ cov), la.sumlogdiag(low)

        return lm.sum(lm.scan(step, cov, lm.eye(30))[1])

    got = somewhere.call(lm.grad(loss), *(x.astype(np.float32) for x in (r, start, f, h)))
    assert_allclose(got, got.T, rtol=1e-4)
    assert_allclose(got, lm.grad(loss)(r, start, f, h), rtol=1e-2)


def test_a_kernel_matrix_is_not_examined():
    def loss(theta, x):
        squares = ((x[:, :, None] - x[:, None, :]) ** 2).sum(-1)
        return log_determinant(theta[0] * lm.exp(-squares / theta[1]) + lm.eye(4))

    operands = np.ones(2), np.ones((100, 4, 4))
    assert "asymmetry" not in work(lm.grad(loss, (0, 1)), *operands)
    assert "asymmetry" in work(lm.grad(log_determinant), operands[1])


def test_a_triangle_that_pytorch_fills():
    torch = pytest.importorskip("torch")
    p = torch.tensor(covariances(2, N), requires_grad=True)
    assert torch.autograd.gradcheck(lambda p: la.cholesky(p.tril()), p)
    assert torch.autograd.gradgradcheck(lambda p: la.cholesky(p.tril()), p)


def test_a_symmetric_tensor_has_the_gradient_that_pytorch_gives_it():
    """At 0, nothing in the tensor tells a covariance from a filled triangle."""
    torch = pytest.importorskip("torch")
    p, diagonal = torch.zeros(N, N, dtype=torch.float64, requires_grad=True), torch.tensor(DIAGONAL)
    for fill in torch.clone, torch.tril:
        lows = [xp.linalg.cholesky(diagonal + fill(p)) for xp in (lm, torch)]
        torch.testing.assert_close(*(torch.autograd.grad(low.sum(), p) for low in lows))
