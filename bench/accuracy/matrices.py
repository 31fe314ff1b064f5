"""Seeded stacks of matrices, one from each family that is known to trouble a factorization."""

import numpy as np

from ..case import Array

EXTREME_SCALE = {"float32": 1e30, "float64": 1e300}


def orthonormal(rng: np.random.Generator, rows: int, columns: int) -> Array:
    return np.linalg.qr(rng.standard_normal((rows, columns))).Q


def spectra(k: int, dtype: str, *, full_rank: bool) -> list[Array]:
    """Singular values. At full rank, the condition number stays clear of 1 / eps."""
    eps, index = float(np.finfo(dtype).eps), np.arange(k)
    least = 100 * k * eps if full_rank else eps
    families = [
        np.geomspace(1, least, k),  # ill-conditioned
        np.linspace(1, least, k),
        np.where(index == 0, 1, least),
        np.where(index == k - 1, least, 1),
        1 + eps * index,  # clustered
        1 + np.sqrt(eps) * index,
        1.0 + index // 3,  # repeated
    ]
    return families if full_rank else [*families, 1.0 * (index < k // 2), 1.0 * (index == 0)]


def _finish(matrices: list[Array], dtype: str) -> Array:
    """Adds the first matrix at both extreme scales."""
    first, scale = matrices[0] / abs(matrices[0]).max(), EXTREME_SCALE[dtype]
    return np.stack([*matrices, first * scale, first / scale]).astype(dtype)


def general(m: int, n: int, dtype: str, *, full_rank: bool = False) -> Array:
    rng, k = np.random.default_rng([m, n]), min(m, n)
    random = rng.standard_normal((m, n))
    down, across = (np.geomspace(1, float(np.finfo(dtype).eps), size) for size in (m, n))
    matrices = [random, np.eye(m, n), np.eye(m, n)[::-1]]
    matrices += [random * across, random * down[::-1, None], random * across[::-1] * down[:, None]]
    for values in spectra(k, dtype, full_rank=full_rank):
        matrices.append(orthonormal(rng, m, k) * values @ orthonormal(rng, n, k).T)
    if not full_rank:
        bidiagonal = np.triu(np.tril(random, 1))
        matrices += [
            0 * random,
            np.ones((m, n)),
            np.triu(random),
            np.eye(m, n, 1),
            bidiagonal * across,
        ]
        matrices += [
            random * (rng.random((m, n)) < 0.2),
            bidiagonal * (1 - np.eye(m, n) * (np.arange(n) % 2)),
        ]
    return _finish(matrices, dtype)


def symmetric(n: int, dtype: str, *, definite: bool = False) -> Array:
    rng = np.random.default_rng(n)
    random = rng.standard_normal((n, n))
    random = random @ random.T + np.eye(n) if definite else random + random.T
    grading = np.geomspace(1, float(np.finfo(dtype).eps), n)
    graded = random * np.outer(grading, grading)
    matrices = [random, np.eye(n), np.diag(rng.permutation(grading)), graded, graded[::-1, ::-1]]
    for values in spectra(n, dtype, full_rank=definite):
        basis = orthonormal(rng, n, n)
        matrices.append(basis * values @ basis.T)
        if not definite:
            matrices.append(basis * values * rng.choice([-1, 1], n) @ basis.T)
    if not definite:
        beside = np.eye(n, k=1) + np.eye(n, k=-1)
        wilkinson = np.diag(abs(np.arange(n) - n // 2)) + beside
        matrices += [
            0 * random,
            np.ones((n, n)),
            np.eye(n)[::-1],
            beside,
            wilkinson,
            graded * beside,
        ]
    return _finish([(matrix + matrix.T) / 2 for matrix in matrices], dtype)
