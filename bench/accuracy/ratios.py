"""LAPACK's test ratios: an error's 1-norm, over size times eps times the norms that it comes from.

Each function takes stacks, computes in float64, and gives the worst ratio. NaN counts as infinite.
"""

import numpy as np

from ..case import Array

THRESHOLD = 30  # LAPACK's own


def _norm(x: Array) -> Array:
    return np.asarray(abs(x).sum(-2, keepdims=True, dtype=float).max(-1, keepdims=True))


def _unit(x: Array) -> Array:
    """A power of two near each matrix's norm. Dividing by it is exact, and avoids overflow."""
    return np.asarray(np.ldexp(1.0, np.frexp(_norm(x))[1]))


def _ratio(error: Array, scale: Array | float, like: Array) -> float:
    bound = max(like.shape[-2:]) * float(np.finfo(like.dtype).eps) * scale
    return float(np.nan_to_num(_norm(error) / np.maximum(bound, 1e-300), nan=np.inf).max())


def product(a: Array, left: Array, right: Array, values: Array | None = None) -> float:
    """Of a = left @ right, or of a = left @ diag(values) @ right."""
    unit = _unit(a)
    scaled = right / unit if values is None else values[..., None] / unit * right
    return _ratio(left @ scaled - a / unit, _norm(a / unit), a)


def orthogonality(q: Array) -> float:
    """Of the columns."""
    return _ratio(q.conj().mT.astype(np.result_type(q, float)) @ q - np.eye(q.shape[-1]), 1, q)


def cholesky(a: Array, low: Array) -> float:
    return product(a, low, low.conj().mT)


def solve(a: Array, b: Array, x: Array) -> float:
    unit_a, unit_x = _unit(a), _unit(x)
    residual = (a / unit_a) @ (x / unit_x) - b / (unit_a * unit_x)
    return _ratio(residual, _norm(a / unit_a) * _norm(x / unit_x), a)


def inv(a: Array, inverse: Array) -> float:
    return solve(a, np.eye(a.shape[-1]), inverse)


def qr(a: Array, q: Array, r: Array) -> float:
    return max(product(a, q, np.triu(r)), orthogonality(q))


def eigh(a: Array, w: Array, v: Array) -> float:
    return max(product(a, v, v.conj().mT, w), orthogonality(v))


def svd(a: Array, u: Array, s: Array, vh: Array) -> float:
    k = s.shape[-1]
    return max(product(a, u[..., :k], vh[..., :k, :], s), orthogonality(u), orthogonality(vh.mT))
