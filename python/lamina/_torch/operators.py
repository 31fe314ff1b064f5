"""A recording as an operator, for whatever makes a graph of PyTorch's calls.

The graph names the recording with a string. `autograd` adds the kernels for derivatives and maps.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

from collections.abc import Sequence
from typing import Any

import torch

from lamina._host import CPU
from lamina._recording import Recording
from lamina._torch import names, sizes
from lamina._torch.scaling import Work, as_recording
from lamina._torch.tensors import PYTORCH, is_making_graph

LIBRARY = torch.library.Library("lamina", "FRAGMENT")


def work_for(name: str, inputs: Sequence[Any]) -> Work:
    return names.work_named(name).resized(tuple(map(sizes.shape_of, inputs)))


def _compute(name: str, inputs: list[Any], check: bool) -> list[Any]:
    results = work_for(name, inputs).run(inputs, check)
    is_given = (any(y is x for x in inputs) for y in results)
    return [
        y.clone(memory_format=torch.contiguous_format) if given else y
        for y, given in zip(results, is_given, strict=True)
    ]


def _describe(name: str, inputs: list[Any], check: bool) -> list[Any]:
    recording, given = as_recording(work_for(name, inputs), inputs)
    pairs = zip(sizes.result_shapes(recording, given), recording.result_types, strict=True)
    return [PYTORCH.empty(tuple(shape), type_.dtype, type_.gpu) for shape, type_ in pairs]


def _define(name: str, *tags: Any) -> Any:
    tags = *tags, torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout
    LIBRARY.define(f"{name}(str program, Tensor[] inputs, bool check) -> Tensor[]", tags=tags)
    LIBRARY.impl(name, _compute, "CompositeExplicitAutograd")
    torch.library.register_fake(f"lamina::{name}", _describe, lib=LIBRARY)
    return getattr(torch.ops.lamina, name).default


# They differ only in whether mode="reduce-overhead" may capture them in a CUDA graph.
RUN, LAUNCH = _define("run", torch.Tag.cudagraph_unsafe), _define("launch")


def _only_launches(recording: Recording, inputs: Sequence[Any], check: bool) -> bool:
    """Whether the host has nothing to wait for. The smaller a batch, the sooner it goes to
    cuSOLVER, so a symbolic size is taken at its least."""
    if check or any(type_.gpu == CPU for type_ in (*recording.types, *recording.result_types)):
        return False
    least = [[sizes.LEAST if sizes.is_symbol(n) else int(n) for n in x.shape] for x in inputs]
    try:
        return not recording.resized(tuple(map(tuple, least))).may_wait()
    except (ValueError, IndexError, RuntimeError):  # it needs larger sizes, or there is no GPU here
        return False


def call(work: Work, inputs: Sequence[Any], check: bool) -> tuple[Any, ...]:
    operator = LAUNCH if _only_launches(*as_recording(work, inputs), check) else RUN
    return tuple(operator(names.name_of(work), list(inputs), check))


def run(work: Work, inputs: Sequence[Any], check: bool) -> tuple[Any, ...]:
    """Adds the work to the graph that is being made; or, if there is none, does it."""
    return call(work, inputs, check) if is_making_graph() else work.run(inputs, check)
