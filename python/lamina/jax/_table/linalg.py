"""The rows of products, factorizations and solves."""

import math
from collections.abc import Sequence
from typing import Any

from lamina import _trace, linalg
from lamina._einsum import einsum
from lamina._elementwise import conjugated, isnan, where
from lamina._partition import Role
from lamina._shapes import concatenate
from lamina._trace import Tracer
from lamina.jax._table.rows import LONGEST_CORE_AXIS, Refusal, row

# Of a matrix that all the rows of a batch are multiplied by. A larger one is a network's layer.
MOST_SHARED_ENTRIES = 400


def _is_long(extents: Sequence[int]) -> bool:
    return max(extents, default=1) > LONGEST_CORE_AXIS


@row("dot_general", role=Role.ANCHOR)
def dot_general(
    a: Tracer, b: Tracer, *, dimension_numbers: Any, preferred_element_type: Any = None
) -> Any:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    shared = dict(zip((*b_summed, *b_batch), map(int, (*a_summed, *a_batch)), strict=True))
    b_labels = [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    a_free = [axis for axis in range(a.ndim) if axis not in shared.values()]
    b_free = [axis for axis in range(b.ndim) if axis not in shared]

    sides = [[x.shape[i] for i in axes] for x, axes in [(a, a_free), (b, b_free), (a, a_summed)]]
    short = [math.prod(side) for side in sides if not _is_long(side)]
    if len(short) < 2 or (len(short) == 2 and math.prod(short) > MOST_SHARED_ENTRIES):
        raise Refusal("a product is large")
    if (
        a.dtype != b.dtype
        or a.dtype.kind not in "fc"
        or preferred_element_type not in (None, a.dtype)
    ):
        raise Refusal("a product is of integers, or of two dtypes")
    labels = [*map(int, a_batch), *a_free, *(b_labels[axis] for axis in b_free)]
    return einsum(a, [*range(a.ndim)], b, b_labels, labels)


def _require_small(a: Tracer) -> None:
    if _is_long(a.shape[-2:]):
        raise Refusal("a matrix is large")


@row("cholesky", role=Role.ANCHOR)
def cholesky(a: Tracer) -> Any:
    _require_small(a)
    return linalg.cholesky(a)


@row("triangular_solve", role=Role.ANCHOR)
def triangular_solve(
    a: Tracer,
    b: Tracer,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Any:
    _require_small(a)
    a = conjugated(a) if conjugate_a else a
    return linalg.trsm(a, b, transpose_a, not left_side, lower, unit_diagonal=unit_diagonal)


def _pivots_of(order: Tracer) -> Any:
    """LAPACK's: the row that is exchanged with each in turn, to bring the rows into that order."""
    pivots, places = [], order
    for k in range(order.shape[-1]):
        pivots.append(places[..., k : k + 1])
        places = where(places == k, pivots[-1], places)
    return concatenate(pivots or [order], -1)


@row("lu", role=Role.ANCHOR)
def lu(a: Tracer) -> list[Any]:
    _require_small(a)
    if a.shape[-1] != a.shape[-2]:
        raise Refusal("Lamina's LU is of square matrices")
    factors, order = _trace.apply("lu_with_order", [a])
    # Pivoting prefers 0 to NaN, and JAX takes a pivot of 0 for a determinant of 0.
    has_nan = isnan(linalg.diagonal(factors)).any(-1)[..., None, None]
    return [where(has_nan, math.nan, factors), _pivots_of(order), order]


@row("qr", role=Role.ANCHOR)
def qr(a: Tracer, *, pivoting: bool, full_matrices: bool) -> Any:
    _require_small(a)
    if pivoting:
        raise Refusal("Lamina's QR does not pivot")
    return _trace.apply("householder_qr", [a], (bool(full_matrices),))


@row("eigh", role=Role.ANCHOR)
def eigh(a: Tracer, *, lower: bool, sort_eigenvalues: bool) -> Any:
    _require_small(a)
    return linalg.eigh(a, "L" if lower else "U")[::-1]


@row("svd", role=Role.ANCHOR)
def svd(a: Tracer, *, full_matrices: bool, compute_uv: bool) -> list[Any]:
    _require_small(a)
    if not compute_uv:
        return [linalg.svdvals(a)]
    u, s, vh = linalg.svd(a, full_matrices)
    return [s, u, vh]
