"""Seeded random programs on complex matrices, against NumPy. They mix sizes, layouts and batches,
so that planes and interleaved values meet in every way."""

import os

import numpy as np
import pytest

import lamina as lm
from complex_cases import adjoint, close, draw

SEEDS = int(os.environ.get("LAMINA_RANDOM_PROGRAMS", 60))
BATCHES = [(), (1,), (3,), (70,), (5, 3), (60, 2), (2, 3, 4)]
LAYOUTS = [
    lambda z: z,
    np.asfortranarray,
    lambda z: np.ascontiguousarray(z.mT).mT,
    lambda z: np.repeat(z, 2, -1)[..., ::2],
    lambda z: np.ascontiguousarray(z[..., ::-1, :])[..., ::-1, :],
    lambda z: z[(0,) * (z.ndim - 2)],
    lambda z: z.real,
]


def identity(a):
    return np.eye(a.shape[-1])


def positive(a):
    return adjoint(a) @ a / a.shape[-1] + identity(a)


def bounded(a):
    return a / (1 + abs(a) ** 2) / a.shape[-1]


def recomposed(a):
    w, v = np.linalg.eigh(a + adjoint(a))
    return v * np.sin(w)[..., None, :] @ adjoint(v)


def smoothed(a):
    u, s, vh = np.linalg.svd(a + 3 * identity(a))
    return u * np.tanh(s)[..., None, :] @ vh


def looped(a, b):
    def step(x, _):
        return (bounded(x @ b) + 1j * x.conj(), None)

    start = a + 0j * b
    if isinstance(start, np.ndarray):
        return step(step(start, None)[0], None)[0]
    return lm.scan(step, start, None, length=2)[0]


STEPS = [
    lambda a, b: a * b,
    lambda a, b: a - 1j * b.mT,
    lambda a, b: a @ b / a.shape[-1],
    lambda a, b: adjoint(a),
    lambda a, b: a[..., ::-1, :] + b[..., :1, :],
    lambda a, b: a.real * np.exp(1j * b.imag),
    lambda a, b: np.where(a.real > 0.1, a, b),
    lambda a, b: a + b.sum(-1, keepdims=True) / a.shape[-1] + b.mean(),
    lambda a, b: np.tril(a) + np.diagonal(b, 0, -2, -1)[..., None],
    lambda a, b: a.mT.reshape(*a.shape[:-2], -1)[..., ::-1].reshape(a.shape),
    lambda a, b: np.concatenate([a[..., 1:], 2 * a[..., :1]], -1),
    lambda a, b: a[..., np.arange(a.shape[-1])[::-1] // 2],
    lambda a, b: np.linalg.cholesky(positive(a)),
    lambda a, b: np.linalg.solve(positive(a), b),
    lambda a, b: np.linalg.solve(positive(a), b[..., :1]) + a,
    lambda a, b: np.linalg.inv(bounded(a).mT + identity(a)),
    lambda a, b: a * np.linalg.det(bounded(b) + identity(b))[..., None, None],
    lambda a, b: np.matmul(*np.linalg.qr(a + 3 * identity(a))),
    lambda a, b: recomposed(a),
    lambda a, b: smoothed(a),
    looped,
]


def random_case(seed):
    rng = np.random.default_rng(seed)

    def pick(items):
        return items[rng.integers(len(items))]

    batch, n = pick(BATCHES), pick([1, 2, 2, 3, 4, 5, 9, 17, 34])
    args = [pick(LAYOUTS)(draw(3 * seed + i, *batch, n, n)) for i in range(3)]
    steps = [(pick(STEPS), *rng.integers(3 + i, size=2)) for i in range(rng.integers(1, 7))]

    def program(*args):
        values = list(args)
        for step, i, j in steps:
            values.append(step(values[i], values[j]))
        return values[-1], values[-2].mT, values[len(values) // 2].imag

    return program, args


@pytest.mark.parametrize("seed", range(SEEDS))
def test_values_and_derivatives(somewhere, seed):
    program, args = random_case(seed)
    for got, want in zip(somewhere.call(lm.compile(program), *args), program(*args), strict=True):
        assert got.dtype == want.dtype
        close(got + 1, want + 1, 1e-10)

    def loss(*args):
        return sum(np.sum(np.sin(y.real + 2 * y.imag)) for y in program(*args))

    directions = [np.cos(x) for x in args]

    def moved(t):
        return loss(*(x + t * d for x, d in zip(args, directions, strict=True)))

    want = (moved(1e-6) - moved(-1e-6)) / 2e-6
    gradients = somewhere.call(lm.grad(loss, argnums=(0, 1, 2)), *args)
    terms = [(g.conj() * d).real for g, d in zip(gradients, directions, strict=True)]
    assert abs(sum(map(np.sum, terms)) - want) <= 1e-6 * (1 + sum(abs(t).sum() for t in terms))
