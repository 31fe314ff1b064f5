"""Seeded programs that mix everything a region can hold. Values stay near 1, and matrices well
conditioned, so that two orders of rounding agree closely."""

import numpy as np

import lamina as lm

la = lm.linalg


def definite(a):
    return a @ a.mT / a.shape[-1] + 2 * lm.eye(a.shape[-2], dtype=a.dtype)


def separated(a):
    """Symmetric, with eigenvalues well apart."""
    n = a.shape[-1]
    return 0.3 / n * lm.tanh(a + a.mT) + np.diag(np.arange(1, n + 1)).astype(a.dtype)


def filtered(a, b, x, w):
    """A loop with a shared matrix, carries that change places, and a stacked result."""

    def step(carry, weight):
        p, q, v = carry
        v = lm.tanh(lm.matvec(p, v) * weight + lm.matvec(w, v))
        return (lm.tanh(q @ w), p.mT, v), v * weight

    return lm.scan(step, (a, b, x), np.array([0.5, -0.3, 0.8], a.dtype), reverse=a.shape[-1] % 2)


def counted(a, x):
    """A loop that carries a counter and a flag beside its matrices."""

    def step(carry, limit):
        p, count, was_over = carry
        count = count + (x > limit)
        p = lm.where(was_over[..., None], lm.sin(p), p * lm.astype(count, p.dtype)[..., None])
        return (p, count, count % 2 == 1), None

    return lm.scan(step, (a, digits(x), x > 0), np.array([0.5, -0.3, 0.1], a.dtype))[0][0]


def digits(x):
    """From -2 to 1. Only an argument gives the same integers however the program rounds."""
    return lm.astype(4 * x, "int64") % 4 - 2


# Each takes two batches of matrices, a batch of vectors and a shared matrix, and gives matrices.
STEPS = [
    lambda a, b, x, w: a @ b,
    lambda a, b, x, w: w @ a @ w.mT + b,
    lambda a, b, x, w: a @ a.mT - 0.5 * b.mT,
    lambda a, b, x, w: a * b.mT + w,
    lambda a, b, x, w: lm.where(a > b, lm.sin(a), b / (2 + a * a)),
    lambda a, b, x, w: lm.exp(-((x[..., :, None] - x[..., None, :]) ** 2)) * lm.exp(w[0, 0]),
    lambda a, b, x, w: ((a[..., :, None, :2] - b[..., None, :, :2]) ** 2).sum(-1),
    lambda a, b, x, w: lm.tril(a) + lm.triu(b, 1) - lm.tril(a.mT, -1) + lm.triu(w),
    lambda a, b, x, w: a[..., ::-1, :] + lm.diagonal(b, 0, -2, -1)[..., None],
    lambda a, b, x, w: lm.concatenate([a[..., 1:], lm.matvec(b, x)[..., None]], -1),
    lambda a, b, x, w: lm.stack([a, b, a * b], -3).sum(-3),
    lambda a, b, x, w: lm.logsumexp(lm.stack([a, b, a @ w], -1), axis=-1),
    lambda a, b, x, w: a - lm.max(b, axis=-1, keepdims=True),
    lambda a, b, x, w: a * (a * b).sum((-2, -1))[..., None, None] / a.shape[-1],
    lambda a, b, x, w: a - lm.mean(b, axis=0),
    lambda a, b, x, w: lm.mean(a * x[..., None]) * b,
    lambda a, b, x, w: a.mT.reshape((*a.shape[:-2], -1))[..., ::-1].reshape(a.shape) + b,
    lambda a, b, x, w: a[::-1] + b,
    lambda a, b, x, w: lm.einsum("...ij,...j,...k->...ki", a, x, x),
    lambda a, b, x, w: lm.einsum("...ii,...jk,kl->...jl", a, b, w) / a.shape[-1],
    lambda a, b, x, w: lm.take(a, np.arange(a.shape[-1])[::-1] - 1, axis=-1) * b,
    lambda a, b, x, w: b @ la.cholesky(definite(a)),
    lambda a, b, x, w: la.cholesky(definite(a)).mT @ b,
    lambda a, b, x, w: la.cho_solve(la.cholesky(definite(a)), b),
    lambda a, b, x, w: la.solve_triangular(la.cholesky(definite(w)), a, lower=True),
    lambda a, b, x, w: b * la.sumlogdiag(la.cholesky(definite(a)))[..., None, None],
    lambda a, b, x, w: la.solve(definite(a) + 0.1 * b, x[..., None]) * a,
    lambda a, b, x, w: la.inv(definite(a)) * la.slogdet(definite(b))[1][..., None, None],
    lambda a, b, x, w: la.qr(definite(a))[0] @ b,
    lambda a, b, x, w: la.logm(separated(a)) + b,
    lambda a, b, x, w: la.svd(separated(a), compute_uv=False)[..., None] * b,
    lambda a, b, x, w: filtered(a, b, x, w)[0][0],
    lambda a, b, x, w: a * filtered(a, b, x, w)[1].sum(0)[..., None],
    lambda a, b, x, w: lm.where(digits(x)[..., None] < digits(w), a, b),
    lambda a, b, x, w: lm.take_along_axis(a * b, digits(x)[..., None, :], -1),
    lambda a, b, x, w: lm.take(w, digits(x) ^ 1, axis=0) @ a,
    lambda a, b, x, w: counted(a, x) + b,
]

BATCHES = [(1,), (5,), (70,), (333,), (67, 3), (2, 50)]


def draw(seed, dtype, length=4, sizes=(2, 3, 4, 5, 8, 9)):
    """A function that gives a scalar and some arrays, and its arguments."""
    rng = np.random.default_rng(seed)
    n, batch = rng.choice(sizes), BATCHES[rng.integers(len(BATCHES))]
    plan = [(rng.integers(len(STEPS)), *rng.integers(i + 2, size=2)) for i in range(length)]

    def program(a, b, x, w):
        made = [a, b]
        for step, _, other in plan:
            made.append(lm.tanh(STEPS[step](made[-1], made[other], x, w)))
        kept = made[plan[-1][1]]
        return (made[-1] ** 2).sum() + kept.sum(), (made[-1], kept[..., 0], made[-1].sum(0))

    shapes = [(*batch, n, n), (*batch, n, n), (*batch, n), (n, n)]
    arguments = [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]
    if seed % 3 == 0:
        arguments[0] = np.asfortranarray(arguments[0])
    return program, arguments
