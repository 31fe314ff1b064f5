"""Well-conditioned float64 operands for each program, in the order that it takes them."""

import numpy as np
from numpy.random import Generator

from ..case import Array

THETA = (0.2, -0.3, -1.5)  # the logarithms of a kernel's variance, scale and noise


def covariances(rng: Generator, batch: tuple[int, ...], n: int) -> Array:
    """Exactly symmetric."""
    roots = rng.normal(size=(*batch, n, n))
    a = roots @ roots.mT / (4 * n)
    return np.asarray(a + a.mT + 0.5 * np.eye(n))


def state_space(rng: Generator, batch: tuple[int, ...], n: int, m: int) -> list[Array]:
    """F, Q, H and R, with F stable."""
    f = 0.6 * np.eye(n) + 0.3 * rng.uniform(-1, 1, (*batch, n, n)) / np.sqrt(n)
    h = rng.normal(size=(*batch, m, n)) / np.sqrt(n)
    return [f, covariances(rng, batch, n), h, covariances(rng, batch, m)]


def kalman_step(rng: Generator, batch: int, n: int, m: int) -> list[Array]:
    state = rng.normal(size=(batch, n)), covariances(rng, (batch,), n)
    return [*state, rng.normal(size=(batch, m)), *state_space(rng, (batch,), n, m)]


def kalman_filter(rng: Generator, batch: int, n: int, m: int, steps: int) -> list[Array]:
    state = rng.normal(size=(batch, n)), covariances(rng, (batch,), n)
    return [*state, rng.normal(size=(steps, batch, m)), *state_space(rng, (), n, m)]


def gp(rng: Generator, batch: int, n: int) -> list[Array]:
    x = rng.uniform(0, n / 2, (batch, n))
    return [np.array(THETA), x, np.sin(x) + rng.normal(size=x.shape)]


def vecchia(rng: Generator, batch: int, n: int) -> list[Array]:
    """Sites along a strip. Each has the nearest n - 1 of the 2 n before it as its neighbours."""
    count = batch + 2 * n
    sites = np.column_stack([np.arange(count) / 8, rng.uniform(0, 2, count)])
    own = np.arange(2 * n, count)[:, None]
    candidates = own - np.arange(2 * n + 1)
    distances = np.linalg.norm(sites[candidates] - sites[own], axis=-1)
    windows = np.take_along_axis(candidates, distances.argsort()[:, n - 1 :: -1], axis=1)
    values = np.sin(sites.sum(1)) + rng.normal(size=count)
    return [np.array(THETA), sites, values, windows]


def mixture(rng: Generator, batch: int, d: int, k: int) -> list[Array]:
    weights, means = rng.dirichlet(np.full(k, 8.0)), rng.normal(size=(k, d))
    points = means[rng.integers(k, size=batch)] + 1.5 * rng.normal(size=(batch, d))
    return [points, weights, means, covariances(rng, (k,), d)]


def kabsch(rng: Generator, batch: int, points: int) -> list[Array]:
    """About half the partners are mirrored. Unequal axes keep the singular values apart."""
    moving = rng.normal(size=(batch, points, 3)) * [3, 1.5, 0.5]
    turns = np.linalg.qr(rng.normal(size=(batch, 3, 3))).Q * rng.choice([-1, 1], (batch, 1, 1))
    return [moving, moving @ turns + 0.1 * rng.normal(size=moving.shape) + 1]


def log_euclidean(rng: Generator, batch: int, n: int) -> list[Array]:
    """Unequal variances keep the mean's eigenvalues apart, as the peers' gradients need."""
    return [covariances(rng, (batch,), n) + np.diag(np.arange(n) / 2)]


def chain(rng: Generator, batch: int, n: int) -> list[Array]:
    return list(rng.normal(size=(4, batch, n, n)) / np.sqrt(n))
