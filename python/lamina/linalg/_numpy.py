"""Linear algebra under NumPy's and SciPy's names."""

from collections.abc import Callable
from typing import Any, NamedTuple

from lamina import _framework
from lamina._arguments import Array, shape_of
from lamina._core import operation
from lamina._device import DeviceArray, to_host
from lamina._elementwise import add, conjugated, imag, is_complex, multiply, real
from lamina._kinds import kind_of
from lamina._products import matmul
from lamina._program import retraced
from lamina._shapes import expand_dims, matrix_transpose, stop_gradient, tril
from lamina._trace import has_tracer

_cho_solve = operation("cho_solve")
_cholesky = operation("cholesky")
_det = operation("det")
_eigh = operation("eigh")
_eigh_symmetric = operation("eigh_symmetric")
_eigvalsh = operation("eigvalsh")
_expm = operation("expm")
_inv = operation("inv")
_logm = operation("logm")
_lstsq = operation("lstsq")
_pinv = operation("pinv")
_polar = operation("polar")
_qr = operation("qr")
_qr_r = operation("qr_r")
_slogdet = operation("slogdet")
_solve = operation("solve")
_solve_triangular = operation("solve_triangular")
_sqrtm = operation("sqrtm")
_svd = operation("svd")
_svdvals = operation("svdvals")

_TRANSPOSES = {0: False, "N": False, 1: True, "T": True, 2: True, "C": True}
_IS_UPPER = {"L": False, "l": False, "U": True, "u": True}


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def cholesky(
    a: Array, upper: bool = False, *, check: bool = True, out: Array | None = None
) -> Array:
    """The factor of a = l @ l.mH, from a's lower triangle; or of a = r.mH @ r, from its upper."""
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
    """Solves a @ x = b, or a.mT @ x = b. `b` is a vector only if it is exactly 1-d.

    A `trans` of 2 or "C" also conjugates a.
    """
    if trans not in _TRANSPOSES:
        raise ValueError(f"solve_triangular: trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    a = conjugated(a) if trans in (2, "C") else a
    return _solve_triangular((a, b), out, check, _TRANSPOSES[trans], lower, unit_diagonal)


def cho_solve(
    c: Array, b: Array, lower: bool = True, *, check: bool = True, out: Array | None = None
) -> Array:
    """Solves a @ x = b, given the Cholesky factor c of a. `b` is as in solve_triangular.

    As in SciPy, c may also be the pair (c, lower).
    """
    if isinstance(c, tuple) and len(c) == 2 and not shape_of(c[1]):
        c, lower = c
    return _cho_solve((c, b), out, check, lower)


def solve(a: Array, b: Array, *, check: bool = True, out: Array | None = None) -> Array:
    """Solves a @ x = b, by pivoted LU. `b` is a vector only if it is exactly 1-d."""
    return _solve((a, b), out, check)


def inv(a: Array, *, check: bool = True, out: Array | None = None) -> Array:
    """The inverse. Only an exactly zero pivot counts as singular."""
    return _inv((a,), out, check)


def det(a: Array, *, out: Array | None = None) -> Array:
    """The determinant: NaN for a matrix that is not finite."""
    return _det((a,), out, True)


def slogdet(a: Array, *, out: tuple[Array, Array] | None = None) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude: 0 and -inf at a zero pivot."""
    return SlogdetResult(*_slogdet((a,), out, True))


def qr(a: Array, mode: str = "reduced", *, check: bool = True, out: Any = None) -> Any:
    """(Q, R), or R alone in mode 'r'. Q is square in mode 'complete'. R's diagonal is >= 0."""
    if mode == "r":
        return _qr_r((a,), out, check)
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    return QRResult(*_qr((a,), out, check, mode == "complete"))


def _is_upper(name: str, uplo: str) -> bool:
    if uplo not in _IS_UPPER:
        raise ValueError(f"{name}: UPLO must be 'L' or 'U', not {uplo!r}")
    return _IS_UPPER[uplo]


def eigh(
    a: Array, UPLO: str = "L", *, check: bool = True, out: tuple[Array, Array] | None = None
) -> EighResult:
    """Ascending eigenvalues, and eigenvectors in columns, each with its largest entry positive."""
    return EighResult(*_eigh((a,), out, check, _is_upper("eigh", UPLO)))


def eigvalsh(a: Array, UPLO: str = "L", *, check: bool = True, out: Array | None = None) -> Array:
    """The ascending eigenvalues of a symmetric matrix."""
    return _eigvalsh((a,), out, check, _is_upper("eigvalsh", UPLO))


def _adjoint(a: Array) -> Array:
    return matrix_transpose(conjugated(a))


def _from_lower(a: Array) -> Array:
    diagonal_too = add(tril(real(a)), multiply(tril(imag(a), -1), 1j)) if is_complex(a) else tril(a)
    return add(diagonal_too, _adjoint(tril(a, -1)))


def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    *,
    check: bool = True,
    out: Any = None,
) -> Any:
    """(U, S, Vh), or S alone. S descends, and the largest entry of each column of U is positive.

    With `hermitian`, only the lower triangle is read.
    """
    a = _from_lower(a) if hermitian else a
    if not compute_uv:
        return _svdvals((a,), out, check)
    return SVDResult(*_svd((a,), out, check, full_matrices))


def svdvals(x: Array, *, check: bool = True, out: Array | None = None) -> Array:
    """The descending singular values."""
    return _svdvals((x,), out, check)


def polar(
    a: Array, side: str = "right", *, check: bool = True, out: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """(u, p) with a = u @ p, or a = p @ u if `side` is "left".

    u is the nearest matrix to a with orthonormal columns or rows, and p is positive semidefinite.
    Their derivatives are exact where singular values repeat.
    """
    if side not in ("right", "left"):
        raise ValueError(f"polar: side must be 'right' or 'left', not {side!r}")
    u, p = _polar((a,), out, check, side == "left")
    return u, p


def pinv(
    a: Array,
    rcond: float | None = None,
    hermitian: bool = False,
    *,
    rtol: float | None = None,
    check: bool = True,
    out: Array | None = None,
) -> Array:
    """The pseudo-inverse. Singular values up to `rcond` or `rtol` times the largest count as 0.

    With `hermitian`, only the lower triangle is read.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: give rcond or rtol, not both")
    return _pinv(
        (_from_lower(a) if hermitian else a,), out, check, rtol if rcond is None else rcond
    )


def lstsq(
    a: Array, b: Array, rcond: float | None = None, *, check: bool = True
) -> tuple[Array, Array, Array, Array]:
    """The least x that minimises |a @ x - b|, the squared residuals, a's rank and singular values.

    As in NumPy, the residuals are empty unless a is tall, and for a lone a of deficient rank. A
    batch has them at any rank, and so has a program, or a call that JAX or PyTorch transforms.
    """
    x, residuals, rank, s = _lstsq((a, b), None, check, rcond)
    rows = shape_of(b)[-1 if x.ndim == s.ndim else -2]
    columns = x.shape[s.ndim - 1]
    if rows <= columns or (rank.ndim == 0 and _is_known(rank) and _as_int(rank) < columns):
        residuals = residuals[..., :0]
    return x, residuals, rank, s


def _is_known(x: Array) -> bool:
    """Whether an integer has a value now. PyTorch's compiler breaks its graph to get one."""
    if _framework.active.is_compiling():
        return True
    kind = kind_of(x)
    return not (has_tracer((x,)) or (kind and kind.intercepts((x,))))


def _as_int(number: Array) -> int:
    return int(to_host(number) if isinstance(number, DeviceArray) else number)


def sqrtm(a: Array, *, check: bool = True, out: Array | None = None) -> Array:
    """The square root of a symmetric matrix with no eigenvalue below rounding error."""
    return _sqrtm((a,), out, check)


def logm(a: Array, *, check: bool = True, out: Array | None = None) -> Array:
    """The logarithm of a symmetric, positive definite matrix."""
    return _logm((a,), out, check)


def expm(a: Array, *, check: bool = True, out: Array | None = None) -> Array:
    """The exponential of a symmetric matrix."""
    return _expm((a,), out, check)


def funm(a: Array, f: Callable[[Array], Array], *, check: bool = True) -> Array:
    """V @ diag(f(w)) @ V.mH, for a symmetric matrix and an elementwise function of its eigenvalues.

    Its gradient is right where eigenvalues repeat, and reaches any traced values that f captures.
    """
    if (kind := kind_of(a)) and kind.tracks((a,)):
        # Step by step, autograd would go through the eigenvectors, which fails at repeated values.
        return retraced(lambda a: funm(a, f), check)(a)
    w, v = _eigh_symmetric((a,), None, check)
    values = f(w)
    if shape_of(values) != tuple(w.shape):
        raise ValueError(
            f"funm: f must be elementwise, but turned {tuple(w.shape)} into {shape_of(values)}"
        )
    result = matmul(multiply(v, expand_dims(values, -2)), _adjoint(v))
    if is_complex(values):
        return result
    symmetric = multiply(add(result, _adjoint(result)), 0.5)
    if not has_tracer((result,)):
        return symmetric
    # The mean only undoes rounding. Its own gradient would drop a skew part that is real.
    return stop_gradient(symmetric) + (result - stop_gradient(result))
