"""A graph's division, in words."""

from collections import Counter
from typing import Any

import torch

from lamina import _partition
from lamina._partition import Operation, Part
from lamina._program import plan
from lamina._torch import private
from lamina.torch import _parts, _roles
from lamina.torch._nodes import example, hints, is_item, is_size
from lamina.torch._splitting import Division, call_of


def _manner(division: Division, part: Part) -> str:
    """The steps that the part's program has."""
    call = call_of(division, part)
    tensors = [example(node) for node in call.tensors]
    program = _parts.runner_of(call.text).program(hints(map(example, call.sizes)))
    with private.without_modes():
        given = [torch.empty(hints(x.shape), dtype=x.dtype, device=x.device) for x in tensors]
        kinds = Counter(step.kind for step in plan(program, *given).steps)
    return "in steps of these kinds: " + ", ".join(f"{n} {kind}" for kind, n in kinds.items())


def describe(kind: str, division: Division) -> str:
    operations = division.operations or _roles.operations_of(division.nodes)

    def listed(positions: Any) -> list[Operation]:
        nodes = division.nodes
        return [operations[i] for i in positions if not (is_item(nodes[i]) or is_size(nodes[i]))]

    taken = [(listed(part.operations), _manner(division, part)) for part in division.parts]
    left = [step for step in division.split or range(len(operations)) if isinstance(step, int)]
    return f"{kind} graph\n{_partition.describe('PyTorch', taken, listed(left))}"
