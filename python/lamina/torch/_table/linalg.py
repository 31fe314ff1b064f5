"""The rows of products, factorizations and solves.

Each checks for failed matrices. A part that has one is run again by PyTorch, so here every `info`
is 0. LU factors and pivots are never given: see _joint.py.
"""

from typing import Any

from lamina import linalg
from lamina._creation import zeros
from lamina._partition import Role
from lamina.torch._table.elementwise import scaled
from lamina.torch._table.rows import Refused, row


def _no_failures(a: Any) -> Any:
    return zeros(a.shape[:-2], "int32")


@row("bmm", Role.ANCHOR)
def _product(_: str, a: Any, b: Any) -> Any:
    return a @ b


row("mm")(_product)


@row("baddbmm", Role.ANCHOR)
def _product_and_sum(dtype: str, c: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    product = scaled(a @ b, alpha, dtype)
    return product + scaled(c, beta, dtype) if beta else product


row("addmm")(_product_and_sum)


@row("linalg_cholesky_ex", Role.ANCHOR, may_fail=True)
def _cholesky(_: str, a: Any, upper: bool = False, check_errors: bool = False) -> Any:
    return linalg.cholesky(a, upper), _no_failures(a)


@row("cholesky_solve", Role.ANCHOR, may_fail=True)
def _cholesky_solve(_: str, b: Any, factor: Any, upper: bool = False) -> Any:
    return linalg.cho_solve(factor, b, not upper)


@row("cholesky_inverse", Role.ANCHOR, may_fail=True)
def _cholesky_inverse(_: str, factor: Any, upper: bool = False) -> Any:
    return linalg.potri(factor, not upper)


@row("linalg_solve_triangular", Role.ANCHOR, may_fail=True)
def _solve_triangular(
    _: str, a: Any, b: Any, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    return linalg.trsm(a, b, rightside=not left, lower=not upper, unit_diagonal=unitriangular)


@row("_linalg_solve_ex", Role.ANCHOR, may_fail=True)
def _solve(_: str, a: Any, b: Any, left: bool = True, check_errors: bool = False) -> Any:
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        x = linalg.solve(a if left else a.mT, b[..., None])[..., 0]
    else:
        x = linalg.solve(a, b) if left else linalg.solve(a.mT, b.mT).mT
    return x, None, None, _no_failures(a)


@row("linalg_inv_ex", Role.ANCHOR, may_fail=True)
def _inverse(_: str, a: Any, check_errors: bool = False) -> Any:
    return linalg.inv(a), _no_failures(a)


@row("_linalg_det", Role.ANCHOR, may_fail=True)
def _determinant(_: str, a: Any) -> Any:
    return linalg.det(a), None, None


@row("_linalg_slogdet", Role.ANCHOR, may_fail=True)
def _log_determinant(_: str, a: Any) -> Any:
    return *linalg.slogdet(a), None, None


@row("_linalg_eigh", Role.ANCHOR, may_fail=True)
def _eigh(_: str, a: Any, UPLO: str = "L", compute_v: bool = True) -> Any:
    return tuple(linalg.eigh(a, UPLO)) if compute_v else (linalg.eigvalsh(a, UPLO), None)


def _require_unique(is_unique: bool) -> None:
    if not is_unique:
        raise Refused("the vectors that complete a basis are not unique")


@row("_linalg_svd", Role.ANCHOR, may_fail=True)
def _svd(
    _: str, a: Any, full_matrices: bool = False, compute_uv: bool = True, driver: Any = None
) -> Any:
    if not compute_uv:
        return None, linalg.svdvals(a), None
    _require_unique(not full_matrices or a.shape[-2] == a.shape[-1])
    return tuple(linalg.svd(a, False))


@row("linalg_qr", Role.ANCHOR, may_fail=True)
def _qr(_: str, a: Any, mode: str = "reduced") -> Any:
    if mode == "r":
        return None, linalg.qr(a, mode)
    _require_unique(mode == "reduced" or a.shape[-2] <= a.shape[-1])
    return tuple(linalg.qr(a))
