"""Checks gradients against central differences, along random directions."""

import numpy as np
from numpy.testing import assert_allclose

import lamina as lm


def as_scalar(f, seed=0):
    """Weighs each of f's real results at random, and squares some, so that no term cancels."""

    def loss(*args):
        results = f(*args)
        rng, total = np.random.default_rng(seed), 0.0
        for y in results if isinstance(results, tuple) else (results,):
            if y.dtype.kind == "f":
                total = total + lm.sum(y * (rng.normal(size=y.shape) + 0.3 * y))
        return total

    return loss


def check_scalar(backend, loss, args, seed, rtol):
    """Returns the directions that it took."""
    rng, step = np.random.default_rng(seed), 1e-4
    value = lm.compile(loss)
    gradients = backend.call(lm.grad(loss, tuple(range(len(args)))), *args)
    directions = [np.asarray(rng.normal(size=x.shape)) for x in args]
    for i, (x, direction, gradient) in enumerate(zip(args, directions, gradients, strict=True)):
        assert (gradient.shape, gradient.dtype) == (x.shape, x.dtype)
        at = {
            k: backend.call(value, *args[:i], np.asarray(x + k * step * direction), *args[i + 1 :])
            for k in (-2, -1, 1, 2)
        }
        slope = (8 * (at[1] - at[-1]) - (at[2] - at[-2])) / (12 * step)
        scale = np.abs(gradient * direction).sum() + 1e-2 * abs(at[1])
        assert_allclose(np.sum(gradient * direction), slope, rtol=0, atol=rtol * scale + 1e-12)
    return directions


def check_gradient(backend, f, *args, second_order=True, rtol=1e-7):
    loss = as_scalar(f)
    directions = check_scalar(backend, loss, args, 1, rtol)
    if not second_order:
        return

    def slope(*xs):
        gradients = lm.grad(loss, tuple(range(len(xs))))(*xs)
        return sum(lm.sum(g * d) for g, d in zip(gradients, directions, strict=True))

    check_scalar(backend, slope, args, 2, rtol)
