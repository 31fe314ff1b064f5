"""The backward pass of a scalar program, whose gradients came with its value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from lamina._recording import Positions, Recording, Shapes
from lamina._torch import private

# A gradient that was taken for a cotangent of 1 may have left the range that a larger or smaller
# one would have kept it in.
MOST_SCALING = 2.0**24


def _value_of(cotangent: Any, may_wait: bool) -> float | None:
    """None if it has no data yet, or reading that would wait for a GPU when that is not allowed."""
    if type(cotangent) is not torch.Tensor or private.is_functional_tensor(cotangent):
        return None
    if cotangent.is_cuda and (not may_wait or torch.cuda.is_current_stream_capturing()):
        return None
    return float(cotangent.item())


class Scaling(NamedTuple):
    """Runs as a recording does: from the inputs of a scalar one, its cotangent, and the gradients
    that came with its value, to those for that cotangent. It may give back what it is given."""

    recording: Recording
    xs: Positions

    def resized(self, shapes: Shapes) -> "Scaling":
        return Scaling(self.recording.resized(shapes[: len(self.recording.types)]), self.xs)

    def run(self, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        given, gradients = leaves[: -len(self.xs)], leaves[-len(self.xs) :]
        factor = _value_of(given[-1], may_wait=check)
        if factor == 1:
            return tuple(gradients)
        if factor and not 1 / MOST_SCALING <= abs(factor) <= MOST_SCALING:
            return self.recording.pullback(self.xs, (0,)).run(given, check)
        scaling = self.recording.scaling(self.xs, is_guarded=factor is None)
        return scaling.run([given[-1], *gradients], False)


Work = Recording | Scaling


def as_recording(work: Work, inputs: Sequence[Any]) -> tuple[Recording, Sequence[Any]]:
    """A recording with the same results, and those of the inputs that it takes."""
    if isinstance(work, Recording):
        return work, inputs
    return work.recording.pullback(work.xs, (0,)), inputs[: -len(work.xs)]
