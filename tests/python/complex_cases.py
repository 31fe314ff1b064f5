"""Samples of complex numbers, and a check of every derivative against central differences."""

import numpy as np
from numpy.testing import assert_allclose

import lamina as lm

COMPLEX = [np.complex64, np.complex128]


def draw(seed, *shape, dtype=np.complex128):
    return (np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j]).astype(dtype)


def adjoint(a):
    return a.conj().mT


def definite(seed, *shape, dtype=np.complex128):
    """Hermitian to the last bit, with distinct eigenvalues."""
    a = draw(seed, *shape, shape[-1])
    a = a @ adjoint(a) / shape[-1] + np.eye(shape[-1])
    return ((a + adjoint(a)) / 2).astype(dtype)


def hermitian(a):
    return (a + adjoint(a)) / 2


def eps(dtype):
    return float(np.finfo(dtype).eps)


def close(got, want, bound):
    """Within `bound` times the largest magnitude."""
    assert np.shape(got) == np.shape(want)
    assert_allclose(got, want, rtol=0, atol=bound * np.max(abs(want), initial=0), equal_nan=False)


def like(seed, x):
    z = draw(seed, *np.shape(x))
    return np.asarray(z if np.iscomplexobj(x) else z.real)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def check_derivatives(backend, f, *args, bound=2e-6):
    """Both modes, and each of them through the other and through itself."""
    count, step = len(args), 1e-5
    targets = [like(50 + i, y) for i, y in enumerate(as_tuple(lm.compile(f)(*args)))]
    directions = tuple(like(90 + i, x) for i, x in enumerate(args))

    def loss(*xs):
        return sum(lm.sum(abs(y - t) ** 2) for y, t in zip(as_tuple(f(*xs)), targets, strict=True))

    def along(gradients):
        return sum(np.sum(np.conj(g) * d).real for g, d in zip(gradients, directions, strict=True))

    def slope(*xs):
        return lm.jvp(loss, xs, directions)[1]

    gradient = lm.grad(loss, argnums=tuple(range(count)))

    @lm.compile
    def first(*xs):
        return loss(*xs), slope(*xs), *gradient(*xs)

    @lm.compile
    def second(*xs):
        every = tuple(range(count))
        return (
            lm.jvp(slope, xs, directions)[1],
            *lm.jvp(gradient, xs, directions)[1],
            *lm.grad(slope, argnums=every)(*xs),
            *lm.grad(lambda *xs: along(gradient(*xs)), argnums=every)(*xs),
        )

    def at(distance):
        moved = (np.asarray(x + distance * d) for x, d in zip(args, directions, strict=True))
        return backend.call(first, *moved)

    (_, forward, *reverse), ahead, behind = at(0), at(step), at(-step)
    rise, bend, *bends = ((a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True))
    close(forward, rise, bound)
    close(along(reverse), rise, bound)
    twice_forward, *products = backend.call(second, *args)
    close(twice_forward, bend, bound)
    for got, want in zip(products, bends * 3, strict=True):
        close(got, want, bound)
