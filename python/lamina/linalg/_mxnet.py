"""Linear algebra under the names of BLAS, LAPACK and MXNet."""

from lamina._arguments import Array
from lamina._core import operation

_dotu = operation("dotu")
_extractdiag = operation("extractdiag")
_extracttrian = operation("extracttrian")
_gelqf = operation("gelqf")
_gemm = operation("gemm")
_gemm2 = operation("gemm2")
_gemv = operation("gemv")
_ger = operation("ger")
_inverse = operation("inverse")
_makediag = operation("makediag")
_maketrian = operation("maketrian")
_potrf = operation("potrf")
_potri = operation("potri")
_sumlogdiag = operation("sumlogdiag")
_syevd = operation("syevd")
_syrk = operation("syrk")
_trmm = operation("trmm")
_trsm = operation("trsm")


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
    return _gemm((A, B, C), out, True, alpha, beta, transpose_a, transpose_b, axis)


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
    return _gemm2((A, B), out, True, alpha, transpose_a, transpose_b, axis)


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
    return _gemv((A, x) if y is None else (A, x, y), out, True, alpha, beta, transpose)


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
    return _ger((x, y) if A is None else (x, y, A), out, True, alpha, beta)


def dotu(x: Array, y: Array, alpha: float = 1.0, *, out: Array | None = None) -> Array:
    """The inner product along the last axis, times alpha, with nothing conjugated."""
    return _dotu((x, y), out, True, alpha)


def potrf(A: Array, lower: bool = True, *, check: bool = True, out: Array | None = None) -> Array:
    """`cholesky`, by LAPACK's name."""
    return _potrf((A,), out, check, lower)


def potri(A: Array, lower: bool = True, *, check: bool = True, out: Array | None = None) -> Array:
    """The inverse of a matrix, given its Cholesky factor A."""
    return _potri((A,), out, check, lower)


def trmm(
    A: Array,
    B: Array,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: float = 1.0,
    *,
    out: Array | None = None,
) -> Array:
    """alpha * op(A) @ B, or alpha * B @ op(A) if `rightside`, for a triangular A."""
    return _trmm((A, B), out, True, alpha, transpose, rightside, lower)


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


def syrk(
    A: Array, transpose: bool = False, alpha: float = 1.0, *, out: Array | None = None
) -> Array:
    """alpha * A @ A.mT, or alpha * A.mT @ A if `transpose`."""
    return _syrk((A,), out, True, alpha, transpose)


def gelqf(
    A: Array, *, check: bool = True, out: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """(Q, L) with A = L @ Q, for an A that is no taller than wide. L's diagonal is >= 0."""
    q, lower = _gelqf((A,), out, check)
    return q, lower


def syevd(
    A: Array, *, check: bool = True, out: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """(U, w): eigenvectors in rows, and ascending eigenvalues, from A's lower triangle."""
    u, w = _syevd((A,), out, check)
    return u, w


def inverse(A: Array, *, check: bool = True, out: Array | None = None) -> Array:
    """`inv`, by MXNet's name."""
    return _inverse((A,), out, check)


def sumlogdiag(A: Array, *, out: Array | None = None) -> Array:
    """The sum of the logarithms of each diagonal: -inf if an entry is 0, NaN if one is negative."""
    return _sumlogdiag((A,), out, True)


def extractdiag(A: Array, offset: int = 0, *, out: Array | None = None) -> Array:
    """The diagonal on which column - row = offset."""
    return _extractdiag((A,), out, True, offset)


def makediag(A: Array, offset: int = 0, *, out: Array | None = None) -> Array:
    """Square matrices with the vectors A on that diagonal, and zeros elsewhere."""
    return _makediag((A,), out, True, offset)


def extracttrian(
    A: Array, offset: int = 0, lower: bool = True, *, out: Array | None = None
) -> Array:
    """The triangle from that diagonal outwards, row by row. `lower` decides only at offset 0."""
    return _extracttrian((A,), out, True, offset, lower)


def maketrian(A: Array, offset: int = 0, lower: bool = True, *, out: Array | None = None) -> Array:
    """The reverse of `extracttrian`, with zeros elsewhere."""
    return _maketrian((A,), out, True, offset, lower)
