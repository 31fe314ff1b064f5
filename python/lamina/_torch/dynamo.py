"""Programs within torch.compile, which imports this module as it first meets one.

A program's call is traced by running it on tensors that have no data. Each recording that it would
run, forward or backward, becomes a call of one custom operator.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import torch

from lamina._host import CPU
from lamina._program import BY_NAME
from lamina._recording import Recording
from lamina._torch import autograd, private
from lamina._torch.tensors import PYTORCH
from lamina._trees import map_leaves

# Compiled graphs refer to these for good. They are also kept on disk, so no two processes may give
# the same name.
_recordings: dict[str, Recording | autograd.Scaling] = {}
_PROCESS = uuid.uuid4().hex

private.require_supported()
_REASON = "only a program from lamina.compile can be part of a graph"


@torch.library.custom_op(
    "lamina::run", mutates_args=(), schema="(str name, Tensor[] inputs, bool check) -> Tensor[]"
)
def _operator(name: str, inputs: list[torch.Tensor], check: bool) -> list[torch.Tensor]:
    results = _recordings[name].run(inputs, check)
    return [y.clone() if any(y is x for x in inputs) else y for y in results]


@_operator.register_fake
def _(name: str, inputs: list[torch.Tensor], check: bool) -> list[torch.Tensor]:
    return [PYTORCH.empty(t.shape, t.dtype, t.gpu) for t in _recordings[name].result_types]


def _run(
    recording: Recording | autograd.Scaling, inputs: Sequence[Any], check: bool
) -> tuple[Any, ...]:
    name = f"{_PROCESS}-{id(recording)}"
    _recordings[name] = recording
    return tuple(_operator(name, list(inputs), check))


def _fixed(leaf: Any) -> Any:
    """A recording has no symbols. Asking for a symbol's value makes that a guard of the graph."""
    if isinstance(leaf, torch.SymInt):
        return int(leaf)
    return float(leaf) if isinstance(leaf, torch.SymFloat) else leaf


def _as_tensor(leaf: Any, dtype: str) -> Any:
    if isinstance(leaf, int | float | complex):
        return PYTORCH.empty((), dtype, CPU).fill_(leaf)
    return leaf if isinstance(leaf, torch.Tensor) else PYTORCH.adopt(leaf, CPU)


@private.nonstrict_trace
@torch.compiler.disable  # for when the arguments break the graph, and this is simply called
def call_program(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    program, (args, kwargs) = BY_NAME[name], map_leaves(_fixed, (args, kwargs))
    check = program._pop_check(kwargs)
    with private.without_modes():  # what the function captures is real
        traced, leaves = program._look_up(args, kwargs)
    recording = traced.recording
    if recording.kind is not PYTORCH:
        return traced.build(recording.run(leaves, check))
    tensors = [_as_tensor(x, t.dtype) for x, t in zip(leaves, recording.types, strict=True)]
    if PYTORCH.tracks(tensors):
        return traced.build(autograd.call(_run, recording, tensors, check))
    return traced.build(_run(recording, tensors, check))


@torch.compiler.disable(reason=_REASON)
def outside_graph(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)
