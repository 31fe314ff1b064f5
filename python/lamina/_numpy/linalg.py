"""Products, and numpy.linalg."""

import itertools
import math
from typing import Any

import numpy as np

from lamina import _einsum, _products, linalg
from lamina._numpy.numbers import inexact
from lamina._numpy.table import overrides
from lamina._trace import Tracer, dropping_nans, traced


@overrides("dot")
def _dot(a: Tracer, b: Tracer) -> Any:
    return _products.dot(a, b)


@overrides("vdot")
def _vdot(a: Tracer, b: Tracer, /) -> Any:
    if a.size != b.size:
        raise ValueError(f"vdot: a is {a.shape} but b is {b.shape}")
    return _products.vecdot(a.ravel(), b.ravel())


@overrides("inner")
def _inner(a: Tracer, b: Tracer, /) -> Any:
    return _products.tensordot(a, b, (-1, -1) if a.shape and b.shape else 0)


@overrides("outer")
def _outer(a: Tracer, b: Tracer) -> Any:
    return _products.outer(a, b)


@overrides("tensordot")
def _tensordot(a: Tracer, b: Tracer, axes: Any = 2) -> Any:
    return _products.tensordot(a, b, axes)


@overrides("kron")
def _kron(a: Tracer, b: Tracer) -> Any:
    return _products.kron(a, b)


@overrides("einsum", gives_view=None)
def _numpy_einsum(
    *operands: Any,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
    casting: str = "safe",
) -> Any:
    """Without a dtype, promotion is always safe."""
    casting = "same_kind" if dtype is None and casting == "safe" else casting
    result = traced(_einsum.einsum(*operands, dtype=dtype, casting=casting))
    arrays = operands[1:] if isinstance(operands[0], str | bytes) else operands[:-1:2]
    if len(arrays) > 1 or not isinstance(x := arrays[0], Tracer):
        return result
    probe = np.zeros((1,) * x.ndim)
    is_view = np.may_share_memory(probe, np.einsum(*(probe if y is x else y for y in operands)))
    return result._view_of(x) if is_view else result


@overrides("cross")
def _cross(
    a: Tracer, b: Tracer, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, int(x.shape[-1] == 2))]) for x in (a, b))
    return np.moveaxis(linalg.cross(a, b), -1, axisc)


@overrides("trace")
def _trace(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return linalg.trace(np.moveaxis(a, (axis1, axis2), (-2, -1)), offset=offset, dtype=dtype)


@overrides("linalg.multi_dot")
def _multi_dot(arrays: Any) -> Any:
    """einsum finds the cheapest order."""
    ranks = list(map(np.ndim, arrays := list(map(traced, arrays))))
    if len(ranks) == 2:
        return _products.dot(*arrays)
    if len(ranks) < 2 or set(ranks[1:-1]) != {2} or not {1, 2}.issuperset(ranks):
        raise ValueError("multi_dot: takes two or more matrices, or vectors at the ends")
    labels = [[i, i + 1] for i in range(len(ranks))]
    labels[0], labels[-1] = labels[0][-ranks[0] :], labels[-1][: ranks[-1]]
    for a, b in itertools.pairwise(arrays):
        if a.shape[-1] != b.shape[0]:
            raise ValueError(f"multi_dot: a matrix of {a.shape} is followed by {b.shape}")
    return _einsum.einsum(*(x for pair in zip(arrays, labels, strict=True) for x in pair))


@overrides("linalg.matmul")
def _matmul(x1: Tracer, x2: Tracer, /) -> Any:
    return _products.matmul(x1, x2)


@overrides("linalg.vecdot")
def _vecdot(x1: Tracer, x2: Tracer, /, *, axis: int = -1) -> Any:
    return _products.vecdot(x1, x2, axis=axis)


@overrides("linalg.tensordot")
def _standard_tensordot(x1: Tracer, x2: Tracer, /, *, axes: Any = 2) -> Any:
    return _products.tensordot(x1, x2, axes)


# These have the standard's parameters in both libraries.
overrides("linalg.cross")(linalg.cross)
overrides("linalg.diagonal", gives_view=True)(linalg.diagonal)
overrides("linalg.matrix_norm")(linalg.matrix_norm)
overrides("linalg.outer")(linalg.outer)
overrides("linalg.trace")(linalg.trace)
overrides("linalg.vector_norm")(linalg.vector_norm)
# And these have NumPy's.
_AS_IN_NUMPY = "cholesky det eigh eigvalsh inv qr slogdet solve svd svdvals"
for name in _AS_IN_NUMPY.split():
    overrides(f"linalg.{name}")(getattr(linalg, name))


@overrides("linalg.norm")
def _norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return linalg.norm(x, ord, axis, keepdims)


@overrides("linalg.matrix_power", gives_view=None)
def _matrix_power(a: Tracer, n: int) -> Any:
    power = linalg.matrix_power(a, n)  # which checks the shape
    return a if n == 1 else power


@overrides("linalg.matrix_rank")
def _matrix_rank(A: Tracer, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if A.ndim < 2:
        return np.any(A).astype("int64")
    A = np.tril(A) + np.tril(A, -1).conj().mT if hermitian else A
    return linalg.matrix_rank(A, tol, rtol=rtol)


@overrides("linalg.pinv")
def _pinv(a: Tracer, rcond: Any = None, hermitian: bool = False, *, rtol: Any = False) -> Any:
    """rtol=None stands for the standard's default, which is not NumPy's."""
    if rtol is None and rcond is None:
        rtol = max(a.shape[-2:]) * float(np.finfo(inexact(a).dtype).eps)
    return linalg.pinv(a, rcond, hermitian, rtol=None if rtol is False else rtol)


@overrides("linalg.lstsq")
def _lstsq(a: Tracer, b: Tracer, rcond: float | None = None) -> Any:
    """A negative rcond is LAPACK's, for the unit roundoff."""
    return linalg.lstsq(a, b, 2.0**-53 if rcond is not None and rcond < 0 else rcond)


@overrides("linalg.cond")
def _cond(x: Tracer, p: Any = None) -> Any:
    if p in (None, 2, -2):
        s = linalg.svdvals(x)
        with dropping_nans():
            ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        norm = linalg.matrix_norm(x, ord=p)
        with dropping_nans():
            ratio = norm * linalg.matrix_norm(linalg.inv(x), ord=p)
    return np.where(np.isnan(ratio) & ~np.any(np.isnan(x), (-2, -1)), math.inf, ratio)
