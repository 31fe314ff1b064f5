"""A part of a graph as one operator: `lamina::part`, or `lamina::sure_part` if it cannot fail.

Its first argument is a text that lists the part's ATen operators. So a compiled graph needs nothing
from the process that made it, and PyTorch can keep it on disk.
"""

import functools
import json
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import torch

from lamina._errors import FailedMatrixError
from lamina._program import compile
from lamina._shapes import transpose
from lamina.torch._table import ROWS, Refused

MOST_PARTS = 1024  # whose programs are kept
MOST_SIZES = 256  # for which a part keeps a program


class Step(NamedTuple):
    """Among its arguments, {"value": i} is the i-th of the part's tensors and then of its steps'
    results, and {"size": i} is the i-th of the part's sizes."""

    operator: str  # an overload's name, or "getitem"
    args: list[Any]
    kwargs: dict[str, Any]
    dtype: str  # of its first result


class Result(NamedTuple):
    """It is given dense, with its axes in the order that PyTorch would have them in memory."""

    value: int
    axes: list[int]
    shape: list[Any]  # in that order
    dtype: str


def encoded(constant: Any) -> Any:
    """For what JSON lacks."""
    if isinstance(constant, complex):
        return {"complex": [constant.real, constant.imag]}
    if isinstance(constant, torch.device):
        return {"device": str(constant)}
    if isinstance(constant, torch.dtype | torch.layout | torch.memory_format):
        return {"torch": str(constant).removeprefix("torch.")}
    raise Refused(f"an argument is a {type(constant).__name__}")


def text_of(steps: Sequence[Step], results: Sequence[Result]) -> str:
    return json.dumps([steps, results], default=encoded, separators=(",", ":"))


def _decoded(arg: Any, values: Sequence[Any], sizes: Sequence[Any]) -> Any:
    match arg:
        case list():
            return [_decoded(each, values, sizes) for each in arg]
        case {"value": i}:
            return values[i]
        case {"size": i}:
            return sizes[i]
        case {"complex": parts}:
            return complex(*parts)
        case {"device": name}:
            return torch.device(name)
        case {"torch": name}:
            return getattr(torch, name)
    return arg


def _by_lamina(step: Step) -> Callable[..., Any]:
    return functools.partial(ROWS[step.operator].rule, step.dtype)


def _by_pytorch(step: Step) -> Callable[..., Any]:
    """The part's tensors may have any strides, which only `view` would mind."""
    return attrgetter(step.operator.replace("aten.view.", "aten.reshape."))(torch.ops)


class Runner:
    def __init__(self, text: str) -> None:
        steps, results = json.loads(text)
        self.steps, self.results = [Step(*x) for x in steps], [Result(*x) for x in results]
        self.may_fail = any(x.operator in ROWS and ROWS[x.operator].may_fail for x in self.steps)
        self._programs: dict[tuple[int, ...], Any] = {}

    def _evaluate(
        self, by: Callable[[Step], Callable[..., Any]], tensors: Sequence[Any], sizes: Sequence[int]
    ) -> list[Any]:
        values = list(tensors)
        for step in self.steps:
            args = _decoded(step.args, values, sizes)
            kwargs = {name: _decoded(arg, values, sizes) for name, arg in step.kwargs.items()}
            is_item = step.operator == "getitem"
            values.append(args[0][args[1]] if is_item else by(step)(*args, **kwargs))
        return [values[result.value] for result in self.results]

    def trace(self, sizes: Sequence[int], *tracers: Any) -> tuple[Any, ...]:
        pairs = zip(self._evaluate(_by_lamina, tracers, sizes), self.results, strict=True)
        return tuple(transpose(x, result.axes) for x, result in pairs)

    def run_in_pytorch(self, tensors: Sequence[Any], sizes: Sequence[int]) -> list[Any]:
        pairs = zip(self._evaluate(_by_pytorch, tensors, sizes), self.results, strict=True)
        dense = torch.contiguous_format
        return [x.permute(result.axes).clone(memory_format=dense) for x, result in pairs]

    def program(self, sizes: tuple[int, ...]) -> Any:
        if (program := self._programs.get(sizes)) is None:
            if len(self._programs) >= MOST_SIZES:
                self._programs.pop(next(iter(self._programs), ()), None)
            traced = functools.partial(self.trace, sizes)
            program = self._programs[sizes] = compile(traced, check=self.may_fail)
        return program


runner_of = functools.lru_cache(MOST_PARTS)(Runner)


def _run(text: str, tensors: list[Any], sizes: list[int]) -> list[Any]:
    """Only PyTorch knows what it gives for a failed matrix, and what it raises for a bad index."""
    runner = runner_of(text)
    try:
        return list(runner.program(tuple(sizes))(*tensors))
    except (FailedMatrixError, IndexError, Refused):
        pass
    return runner.run_in_pytorch(tensors, sizes)


def _infer(text: str, tensors: list[Any], sizes: list[Any]) -> list[Any]:
    return [
        tensors[0].new_empty(_decoded(result.shape, (), sizes), dtype=getattr(torch, result.dtype))
        for result in runner_of(text).results
    ]


def _define(name: str, *tags: Any) -> Any:
    schema = "(str text, Tensor[] tensors, SymInt[] sizes) -> Tensor[]"
    torch.library.define(f"lamina::{name}", schema, tags=(torch.Tag.flexible_layout, *tags))
    torch.library.impl(f"lamina::{name}", "default", _run)
    torch.library.register_fake(f"lamina::{name}", _infer)
    return getattr(torch.ops.lamina, name).default


# On a GPU, a part that may fail waits to learn whether it has, which a CUDA graph cannot do.
_PART, _SURE_PART = _define("part", torch.Tag.cudagraph_unsafe), _define("sure_part")


def operator_for(text: str) -> Any:
    return _PART if runner_of(text).may_fail else _SURE_PART
