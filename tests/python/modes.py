"""Derivatives in either mode, for tests that hold both to the same."""

import functools
import itertools

import lamina as lm

DERIVATIVES = {"reverse": lm.grad, "forward": lm.jacfwd}
MODES = list(DERIVATIVES)


def stacks(order):
    """Every choice of modes for a derivative of that order, the innermost first."""
    return list(itertools.product(MODES, repeat=order))


def derivative(f, modes):
    """Of a scalar function."""
    return functools.reduce(lambda f, mode: DERIVATIVES[mode](f), modes, f)


def inner(us, vs):
    return sum(lm.sum(u * v) for u, v in zip(us, vs, strict=True))


def along(f, ts, mode):
    """The derivative of a scalar function along ts, which has a direction for each argument."""
    if mode == "forward":
        return lambda *xs: lm.jvp(f, xs, ts)[1]
    return lambda *xs: inner(lm.grad(f, tuple(range(len(xs))))(*xs), ts)
