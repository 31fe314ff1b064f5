"""Seeded inputs for the tests."""

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.float32, np.float64]
NUMPY_DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]
DTYPES = [*NUMPY_DTYPES, BFLOAT16]

# Around the edges of register blocks and of the GPU's teams, and on both sides of every crossover.
SQUARE_CASES = [
    *((n, "float32") for n in (1, 2, 3, 4, 8, 13, 32, 64, 100, 270)),
    *((n, "float64") for n in (2, 3, 5, 9, 16, 33, 64, 150)),
]
SHAPE_CASES = [
    *((n, n, dtype) for n, dtype in SQUARE_CASES),
    *((*shape, "float32") for shape in ((5, 1), (2, 4), (23, 7), (40, 90))),
    *((*shape, "float64") for shape in ((1, 5), (4, 3), (6, 19), (300, 4), (130, 75))),
]


def whole(rng, shape, dtype=np.float64):
    """Small whole numbers, whose sums of products are exact in any order."""
    dtype = np.dtype(dtype)
    values = rng.integers(-3, 4, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.integers(-3, 4, shape)
    if dtype.kind == "b":
        values = values > 1
    return np.array(values).astype(dtype)


def scattered(rng, array):
    """The same values in a random layout: axes reordered, stepped and reversed."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 2, -1, -2], array.ndim)
    room = np.ones([array.shape[axis] * abs(steps[axis]) for axis in order], array.dtype)
    view = room.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = array
    return view


def positive_definite(rng, batch, n, dtype):
    x = rng.standard_normal((*batch, n, n))
    return (x @ x.mT + np.eye(n)).astype(dtype)


def triangle(rng, batch, n, dtype, lower=True):
    """A well-conditioned triangle with zeros opposite, and the same with NaN there."""
    t = np.tril(rng.standard_normal((*batch, n, n)), -1) / max(n, 1)
    t = t + np.eye(n) * rng.uniform(1, 2, (*batch, n, 1)) * rng.choice([-1, 1], (*batch, n, 1))
    clean, poisoned = t.astype(dtype), np.where(np.tri(n, dtype=bool), t, np.nan).astype(dtype)
    return (clean, poisoned) if lower else (clean.mT.copy(), poisoned.mT.copy())
