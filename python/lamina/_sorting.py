"""Sorting, and searching a table. NaN counts as above every number."""

from lamina._arguments import Array
from lamina._core import operation
from lamina._cumulative import along
from lamina._taking import take

_argsort = operation("argsort")
_isin = operation("isin")
_searchsorted = operation("searchsorted")
_sort = operation("sort")

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _check_kind(name: str, kind: str | None) -> None:
    if kind not in _KINDS:
        raise ValueError(f"{name}: kind must be one of {_KINDS}, not {kind!r}")


def sort(
    x: Array,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
    out: Array | None = None,
) -> Array:
    """x in order along an axis, with NaN as the largest.

    It is always stable, so `kind` and `stable` change nothing. An axis of None flattens x.
    """
    _check_kind("sort", kind)
    x, axis = along(x, axis)
    return _sort((x,), out, True, axis, descending)


def argsort(
    x: Array,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
    out: Array | None = None,
) -> Array:
    """The positions that sort x along an axis. Ties keep their order, also if it descends."""
    _check_kind("argsort", kind)
    x, axis = along(x, axis)
    return _argsort((x,), out, True, axis, descending)


def searchsorted(
    x1: Array,
    x2: Array,
    side: str = "left",
    sorter: Array | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Where each entry of x2 would go in the ascending vector x1.

    That is before any equal entries, or on the "right" after them. If x1 is not in order, `sorter`
    has the positions that sort it.
    """
    if side not in ("left", "right"):
        raise ValueError(f"searchsorted: side must be 'left' or 'right', not {side!r}")
    table = x1 if sorter is None else take(x1, sorter, axis=0)
    return _searchsorted((table, x2), out, True, side == "right")


def isin(
    x1: Array,
    x2: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    out: Array | None = None,
) -> Array:
    """Whether each entry of x1 is among those of x2. `assume_unique` changes nothing."""
    return _isin((x1, x2), out, True, invert)
