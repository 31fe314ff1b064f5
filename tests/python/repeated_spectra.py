"""Matrices with repeated eigenvalues, weights that make a loss of a matrix, and an exponential
of it to differentiate."""

import numpy as np

import lamina as lm

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(4, 4))
ROTATION = np.linalg.qr(RNG.normal(size=(4, 4)))[0]
REPEATED = np.stack(
    [np.eye(4), *((ROTATION * w) @ ROTATION.T for w in ([2, 2, 2, 3], [1, 1, 4, 4]))]
)


def symmetric(x):
    return (x + x.mT) * 0.5


def frechet(f, a):
    """The derivative along WEIGHTS, from the corner of f of a block matrix. It is self-adjoint."""
    return f(np.block([[a, symmetric(WEIGHTS)], [0 * a, a]]))[:4, 4:]


def applied(w, v, x=WEIGHTS):
    return v @ (lm.exp(w)[..., None] * (v.mT @ x))
