"""Programs and operations within torch.compile, which imports this module as it meets a program.

Dynamo does not read such a call, but runs it on tensors that have no data, as torch.export does.
Each recording that it would run, forward or backward, becomes a call of an operator.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import collections
import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from lamina import _core
from lamina._dispatch import alike
from lamina._elementwise import with_weak_scalars
from lamina._program import BY_NAME
from lamina._torch import private
from lamina._torch.tracing import fixed
from lamina._trees import Tree, flatten

private.require_supported()
_serials = itertools.count()
_REASON = (
    "only an operation, or a program from lamina.compile, can be part of a graph; and only on "
    "tensors and numbers, in tuples, lists and dicts"
)


@torch.compiler.disable(reason=_REASON)
def outside_graph(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, tuple | list | dict):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in _leaves(part)]
    return [value]


def _fits_graph(arguments: Any) -> bool:
    """A NumPy array does not: Dynamo would pass it on as a tensor."""
    others = (bool, int, float, complex, str, type(None), torch.dtype)
    leaves = _leaves(arguments)
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
    return len(tensors) > 0 and all(isinstance(x, (torch.Tensor, *others)) for x in leaves)


class _Trees:
    """The structure of each program's result, under the name of its `_flat_class`."""


@functools.cache
def _flat_class(tree: Tree, count: int) -> Any:
    """A node of a graph can give a named tuple of tensors, but no dict and no dataclass."""
    setattr(_Trees, name := f"Flat{next(_serials)}", tree)
    return collections.namedtuple(name, [f"leaf{i}" for i in range(count)])


@torch.compiler.allow_in_graph
@torch.compiler.disable  # for when the graph breaks after all, and this is simply called
def _program_node(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves, tree = flatten(BY_NAME[name]._call(args, dict(kwargs)))
    return _flat_class(tree, len(leaves))(*leaves)


@torch.compiler.disable(reason=_REASON)
def _program_outside(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return BY_NAME[name]._call(args, kwargs)


def call_program(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not _fits_graph((args, kwargs)):
        return _program_outside(name, args, kwargs)
    flat = _program_node(name, args, kwargs)
    return getattr(_Trees, type(flat).__name__).build(flat)


@torch.compiler.allow_in_graph
@torch.compiler.disable
def _operation_node(name: str, inputs: Any, check: bool, params: tuple[Any, ...]) -> Any:
    return _core.OPERATIONS[name](tuple(inputs), None, check, *params)


@torch.compiler.disable(reason=_REASON)
def _operation_outside(name: str, *args: Any) -> Any:
    return _core.OPERATIONS[name](*args)


def _substitute(name: str) -> None:
    """Dynamo cannot read the extension's function, so it is given one that it can."""

    @torch.compiler.substitute_in_graph(_core.OPERATIONS[name], skip_signature_check=True)
    def operation(inputs: tuple[Any, ...], out: Any, check: bool, *params: Any) -> Any:
        if out is None and _fits_graph((inputs, params)):
            return _operation_node(name, inputs, check, params)
        return _operation_outside(name, inputs, out, check, *params)


@torch.compiler.allow_in_graph
@torch.compiler.disable
def _scalars_node(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(alike("an operation", with_weak_scalars(tuple(map(fixed, values)))))


@torch.compiler.substitute_in_graph(with_weak_scalars)
def _with_weak_scalars(values: tuple[Any, ...]) -> Any:
    """The original gives NumPy's scalars, which a graph cannot hold."""
    if not any(isinstance(x, int | float | complex) for x in values) and _fits_graph(values):
        return values
    if _fits_graph(values) and all(isinstance(x, torch.Tensor | int | float) for x in values):
        return _scalars_node(values)
    return outside_graph(with_weak_scalars, values)


for _name in list(_core.OPERATIONS):
    _substitute(_name)
