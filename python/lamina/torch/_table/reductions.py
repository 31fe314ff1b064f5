"""The rows of operators that work along axes: reductions, running sums and sorting."""

import functools
from collections.abc import Callable
from typing import Any

from lamina import _cumulative, _reductions, _sorting
from lamina.torch._table.rows import Refused, cast, row

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum sum.dim_IntList": _reductions.sum,
    "mean mean.dim": _reductions.mean,
    "prod prod.dim_int": _reductions.prod,
    "amax max": _reductions.max,
    "amin min": _reductions.min,
    "any any.dim any.dims": _reductions.any,
}


def _axes(dim: Any) -> Any:
    """An empty list means all the axes."""
    return (tuple(dim) or None) if isinstance(dim, list) else dim


def _reduce(
    function: Callable[..., Any],
    result: str,
    x: Any,
    dim: Any = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> Any:
    if function is _reductions.any and dim == []:
        return cast(x, result)
    return cast(function(cast(x, result), _axes(dim), keepdims=keepdim), result)


def _position(
    function: Callable[..., Any], _: str, x: Any, dim: Any = None, keepdim: bool = False
) -> Any:
    return function(x, dim, keepdims=keepdim)


def _accumulate(
    function: Callable[..., Any], result: str, x: Any, dim: int, dtype: Any = None
) -> Any:
    return cast(function(cast(x, result), dim), result)


for _names, _function in _REDUCTIONS.items():
    row(_names)(functools.partial(_reduce, _function))
row("argmax")(functools.partial(_position, _reductions.argmax))
row("argmin")(functools.partial(_position, _reductions.argmin))
row("cumsum")(functools.partial(_accumulate, _cumulative.cumsum))
row("cumprod")(functools.partial(_accumulate, _cumulative.cumprod))


@row("max.dim")
def _max(_: str, x: Any, dim: int, keepdim: bool = False) -> Any:
    return _reductions.max(x, dim, keepdims=keepdim), _reductions.argmax(x, dim, keepdims=keepdim)


@row("min.dim")
def _min(_: str, x: Any, dim: int, keepdim: bool = False) -> Any:
    return _reductions.min(x, dim, keepdims=keepdim), _reductions.argmin(x, dim, keepdims=keepdim)


@row("var.correction")
def _variance(
    _: str, x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False
) -> Any:
    ddof = 1 if correction is None else correction
    return _reductions.var(x, _axes(dim), ddof=ddof, keepdims=keepdim)


@row("sort sort.stable")
def _sort(_: str, x: Any, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    if descending:
        raise Refused("a descending sort may order ties and NaN in another way")
    return _sorting.sort(x, dim), _sorting.argsort(x, dim)
