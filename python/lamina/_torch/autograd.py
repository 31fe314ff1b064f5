"""A recording as one node of PyTorch's autograd graph.

Its backward pass is the recording's pullback, as a node of the same sort, and so can be
differentiated again. Only inputs are saved: a fused program has no intermediates in memory.
"""

# mypy: allow-subclassing-any

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress, count
from typing import Any, NamedTuple

import torch

from lamina._errors import FailedMatrixError
from lamina._host import CPU
from lamina._recording import Positions, Recording, Type
from lamina._torch import private
from lamina._torch.tensors import PYTORCH, refuse_torch_func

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

    @property
    def result_types(self) -> list[Type]:
        return self.recording.scaling(self.xs, False).result_types

    def run(self, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
        given, gradients = leaves[: -len(self.xs)], leaves[-len(self.xs) :]
        factor = _value_of(given[-1], may_wait=check)
        if factor == 1:
            return tuple(gradients)
        if factor and not 1 / MOST_SCALING <= abs(factor) <= MOST_SCALING:
            return self.recording.pullback(self.xs, (0,)).run(given, check)
        scaling = self.recording.scaling(self.xs, is_guarded=factor is None)
        return scaling.run([given[-1], *gradients], False)


# `run_now`, or its stand-in under torch.compile.
Run = Callable[[Recording | Scaling, Sequence[Any], bool], tuple[Any, ...]]


def run_now(work: Recording | Scaling, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
    return work.run(leaves, check)


def call(run: Run, recording: Recording, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
    refuse_torch_func()
    tensors = [x if isinstance(x, torch.Tensor) else PYTORCH.adopt(x, CPU) for x in leaves]
    # What PyTorch has computed may be symmetric by chance, as p - p.mT is at 0.
    if computed := tuple([i for i in recording.squares if not tensors[i].is_leaf]):
        recording = recording.with_general(computed)
    results: tuple[Any, ...] = Lamina.apply(*tensors, (run, recording, check))
    return results


def _refuse_complex(recording: Recording, xs: Positions) -> None:
    for type_ in (*(recording.types[i] for i in xs), *recording.result_types):
        if type_.dtype.startswith("complex"):
            raise TypeError(
                f"a tensor requires a gradient, but Lamina has none for {type_.dtype}; "
                "detach it, or work on the real and imaginary parts"
            )


class Lamina(torch.autograd.Function):
    """Takes a recording's inputs, and then (run, recording, check). PyTorch shows this name."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Any, ...]:
        *inputs, ctx.how = args
        run, recording, check = ctx.how
        ctx.xs = tuple(compress(count(), ctx.needs_input_grad))
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)

        ctx.gradients = None
        if with_gradient := recording.with_gradient(ctx.xs):
            # If only the gradient fails, that is for the backward pass to report.
            with suppress(FailedMatrixError):
                value, *ctx.gradients = run(with_gradient, inputs, check)
                return (value,)
        _refuse_complex(recording, ctx.xs)
        results: tuple[Any, ...] = run(recording, inputs, check)
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        run, recording, check = ctx.how
        inputs = ctx.saved_tensors  # raises if one has been changed in place
        # These are given away, so a second pass must compute its own.
        gradients, ctx.gradients = ctx.gradients, None
        ys = tuple(
            [i for i, y in enumerate(cotangents) if not (y is None or private.is_zero_tensor(y))]
        )
        if not (xs := recording.used(ctx.xs, ys)):
            return (None,) * (len(inputs) + 1)

        given = [*inputs, *(cotangents[i].to_dense() for i in ys)]
        if PYTORCH.tracks(given):
            gradients = call(run, recording.pullback(xs, ys), given, check)
        elif gradients:
            gradients = run(Scaling(recording, xs), [*given, *gradients], check)
        else:
            gradients = run(recording.pullback(xs, ys), given, check)
        return tuple(map(dict(zip(xs, gradients, strict=True)).get, range(len(inputs) + 1)))
