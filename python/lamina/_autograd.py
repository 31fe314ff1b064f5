"""A recording as one node of PyTorch's autograd graph.

Its backward pass is the recording's pullback, as a node of the same sort, and so can be
differentiated again. Only inputs are saved: a fused program has no intermediates in memory.
"""

# mypy: allow-subclassing-any

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch

from lamina._errors import FailedMatrixError
from lamina._host import CPU
from lamina._kinds import PYTORCH, refuse_torch_func
from lamina._recording import Positions, Recording

# Recording.run, or its stand-in under torch.compile.
Run = Callable[[Recording, Sequence[Any], bool], tuple[Any, ...]]


def call(run: Run, recording: Recording, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
    refuse_torch_func()
    tensors = [x if isinstance(x, torch.Tensor) else PYTORCH.adopt(x, CPU) for x in leaves]
    results: tuple[Any, ...] = Lamina.apply(*tensors, (run, recording, check))
    return results


def _refuse_complex(recording: Recording, xs: Positions) -> None:
    for type_ in (*(recording.types[i] for i in xs), *recording.result_types):
        if type_.dtype.startswith("complex"):
            raise TypeError(
                f"a tensor requires a gradient, but Lamina has none for {type_.dtype}; "
                "detach it, or work on the real and imaginary parts"
            )


def _is_a_loss(recording: Recording, xs: Positions) -> bool:
    """Whether its gradient is known, but for a factor, before the cotangent is.

    That of half precision is not: it may underflow without the factor.
    """
    results = recording.result_types
    return [type_.shape for type_ in results] == [()] and all(
        type_.dtype in ("float32", "float64")
        for type_ in (*results, *(recording.types[i] for i in xs))
    )


def _scaled(gradients: Sequence[Any], cotangent: Any) -> Sequence[Any]:
    is_readable = type(cotangent) is torch.Tensor and cotangent.is_cpu
    if is_readable and cotangent.item() == 1:
        return gradients
    return [gradient.mul_(cotangent.to(gradient.device)) for gradient in gradients]


class Lamina(torch.autograd.Function):
    """Takes a recording's inputs, and then (run, recording, check). PyTorch shows this name."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> tuple[Any, ...]:
        *inputs, ctx.how = args
        run, recording, check = ctx.how
        ctx.xs = tuple(i for i, is_needed in enumerate(ctx.needs_input_grad) if is_needed)
        _refuse_complex(recording, ctx.xs)
        ctx.save_for_backward(*inputs)
        ctx.set_materialize_grads(False)

        ctx.gradients = None
        if _is_a_loss(recording, ctx.xs):
            # If only the gradient fails, that is for the backward pass to report.
            with suppress(FailedMatrixError):
                value, *ctx.gradients = run(recording.with_gradient(ctx.xs), inputs, check)
                return (value,)
        results: tuple[Any, ...] = run(recording, inputs, check)
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        run, recording, check = ctx.how
        inputs = ctx.saved_tensors  # raises if one has been changed in place
        # These are given away, so a second pass must compute its own.
        gradients, ctx.gradients = ctx.gradients, None
        ys = tuple(i for i, y in enumerate(cotangents) if not (y is None or y._is_zerotensor()))
        if not ys:
            return (None,) * (len(inputs) + 1)

        if gradients and not torch.is_grad_enabled():
            gradients = _scaled(gradients, cotangents[0])
        else:
            pullback = recording.pullback(ctx.xs, ys)
            given = [*inputs, *(cotangents[i].to_dense() for i in ys)]
            if PYTORCH.tracks(given):
                gradients = call(run, pullback, given, check)
            else:
                gradients = run(pullback, given, check)
        return tuple(map(dict(zip(ctx.xs, gradients, strict=True)).get, range(len(inputs) + 1)))
