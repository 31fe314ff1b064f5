"""Batched linear algebra, under NumPy's and SciPy's names and under those of BLAS and MXNet.

The last two axes are the matrix; the others are the batch, and broadcast. Factorizations and solves
compute in float32 or float64, and use one triangle of their matrix. If a matrix fails they raise
FailedMatrixError, or under `check=False` give NaN for that matrix alone, without waiting for a GPU.
"""

from lamina._core import operation
from lamina._errors import FailedMatrixError
from lamina._products import Array

__all__ = [
    "FailedMatrixError",
    "cho_solve",
    "cholesky",
    "dotu",
    "gemm",
    "gemm2",
    "gemv",
    "ger",
    "potrf",
    "solve_triangular",
    "sumlogdiag",
    "trsm",
]

_cho_solve = operation("cho_solve")
_cholesky = operation("cholesky")
_dotu = operation("dotu")
_gemm = operation("gemm")
_gemm2 = operation("gemm2")
_gemv = operation("gemv")
_ger = operation("ger")
_potrf = operation("potrf")
_solve_triangular = operation("solve_triangular")
_sumlogdiag = operation("sumlogdiag")
_trsm = operation("trsm")

_TRANSPOSES = {0: False, "N": False, 1: True, "T": True, 2: True, "C": True}


def cholesky(
    a: Array, upper: bool = False, *, check: bool = True, out: Array | None = None
) -> Array:
    """The factor of a = l @ l.mT, from a's lower triangle; or of a = r.mT @ r, from its upper."""
    return _cholesky((a,), out, check, upper)


def solve_triangular(
    a: Array,
    b: Array,
    *,
    trans: int | str = False,
    lower: bool = False,
    unit_diagonal: bool = False,
    check: bool = True,
    out: Array | None = None,
) -> Array:
    """Solves a @ x = b, or a.mT @ x = b. `b` is a vector only if it is exactly 1-d."""
    if trans not in _TRANSPOSES:
        raise ValueError(f"solve_triangular: trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return _solve_triangular((a, b), out, check, _TRANSPOSES[trans], lower, unit_diagonal)


def cho_solve(
    c: Array, b: Array, lower: bool = True, *, check: bool = True, out: Array | None = None
) -> Array:
    """Solves a @ x = b, given the Cholesky factor c of a. `b` is as in solve_triangular."""
    return _cho_solve((c, b), out, check, lower)


def potrf(A: Array, lower: bool = True, *, check: bool = True, out: Array | None = None) -> Array:
    """`cholesky`, by LAPACK's name."""
    return _potrf((A,), out, check, lower)


def trsm(
    A: Array,
    B: Array,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: float = 1.0,
    *,
    unit_diagonal: bool = False,
    check: bool = True,
    out: Array | None = None,
) -> Array:
    """Solves op(A) @ X = alpha * B, or X @ op(A) = alpha * B if `rightside`, for a triangular A."""
    return _trsm((A, B), out, check, alpha, transpose, rightside, lower, unit_diagonal)


def sumlogdiag(A: Array, *, out: Array | None = None) -> Array:
    """The sum of the logarithms of each diagonal: -inf if an entry is 0, NaN if one is negative."""
    return _sumlogdiag((A,), out, False)


def gemm(
    A: Array,
    B: Array,
    C: Array,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 1.0,
    axis: int = -2,
    *,
    out: Array | None = None,
) -> Array:
    """alpha * op(A) @ op(B) + beta * C, with the rows along `axis`. beta=0 never reads C."""
    return _gemm((A, B, C), out, False, alpha, beta, transpose_a, transpose_b, axis)


def gemm2(
    A: Array,
    B: Array,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    axis: int = -2,
    *,
    out: Array | None = None,
) -> Array:
    """alpha * op(A) @ op(B), with the rows along `axis`."""
    return _gemm2((A, B), out, False, alpha, transpose_a, transpose_b, axis)


def gemv(
    A: Array,
    x: Array,
    y: Array | None = None,
    transpose: bool = False,
    alpha: float = 1.0,
    beta: float = 1.0,
    *,
    out: Array | None = None,
) -> Array:
    """alpha * op(A) @ x + beta * y, for (..., m, k), (..., k) and (..., m)."""
    return _gemv((A, x) if y is None else (A, x, y), out, False, alpha, beta, transpose)


def ger(
    x: Array,
    y: Array,
    A: Array | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    *,
    out: Array | None = None,
) -> Array:
    """alpha * x[..., :, None] * y[..., None, :] + beta * A."""
    return _ger((x, y) if A is None else (x, y, A), out, False, alpha, beta)


def dotu(x: Array, y: Array, alpha: float = 1.0, *, out: Array | None = None) -> Array:
    """The inner product along the last axis, times alpha, with nothing conjugated."""
    return _dotu((x, y), out, False, alpha)
