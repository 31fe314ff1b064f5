"""A recording as one node of PyTorch's autograd graph, and one operation of its transforms.

Each rule calls another recording in the same way: the pullback, the pushforward or the map. So the
rules nest to any depth. Only inputs are saved: a fused program has no intermediates in memory.
"""

# mypy: allow-subclassing-any, allow-untyped-calls

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress, count
from typing import Any

import torch

from lamina._errors import FailedMatrixError
from lamina._host import CPU
from lamina._recording import Positions, Recording
from lamina._torch import operators, private, sizes
from lamina._torch.operators import run
from lamina._torch.scaling import Scaling, as_recording
from lamina._torch.tensors import PYTORCH, is_making_graph

Results = tuple[Any, ...]
Axes = tuple[int | None, ...]
Run = Callable[[Recording, Sequence[Any], bool], Results]


def call(recording: Recording, leaves: Sequence[Any], check: bool) -> Results:
    tensors = [x if isinstance(x, torch.Tensor) else PYTORCH.adopt(x, CPU) for x in leaves]
    if is_making_graph():  # the operator's kernels, below, then make the same choices
        return operators.call(recording, tensors, check)
    if private.are_transforms_active():
        return _transform(recording, tensors, check)
    if PYTORCH.tracks(tensors):
        return _differentiate(Recording.run, recording, tensors, check)
    return recording.run(tensors, check)


def _differentiate(how: Run, recording: Recording, tensors: Sequence[Any], check: bool) -> Results:
    """`how` runs the forward pass."""
    if any(map(torch.Tensor.is_inference, tensors)):  # which cannot be saved
        tensors = [x.clone() if x.is_inference() else x for x in tensors]
    if private.is_in_dual_level():
        return _transform(recording, tensors, check)
    results: Results = Lamina.apply(*tensors, (how, recording, check))
    return results


def _transform(recording: Recording, tensors: Sequence[Any], check: bool) -> Results:
    results: Results = LaminaTransform.apply(*tensors, (recording, check))
    return results


def _save(ctx: Any, inputs: Sequence[Any], recording: Recording, check: bool) -> None:
    # What PyTorch has computed may be symmetric by chance, as p - p.mT is at 0.
    if computed := tuple([i for i in recording.squares if not inputs[i].is_leaf]):
        recording = recording.with_general(computed)
    ctx.recording, ctx.check, ctx.gradients = recording, check, None
    ctx.xs = tuple(compress(count(), ctx.needs_input_grad))
    ctx.save_for_backward(*inputs)
    ctx.set_materialize_grads(False)


def _nonzero(derivatives: Sequence[Any]) -> tuple[Positions, list[Any]]:
    """The tangents or cotangents that count, and their positions."""
    found = {
        i: x if x.layout == torch.strided else x.to_dense()
        for i, x in enumerate(derivatives)
        if not (x is None or private.is_zero_tensor(x))
    }
    return tuple(found), list(found.values())


def _spread(values: Sequence[Any], positions: Positions, length: int) -> Results:
    return tuple(map(dict(zip(positions, values, strict=True)).get, range(length)))


def _call_mapped(
    recording: Recording, batches: dict[int, Any], tensors: Any, check: bool
) -> tuple[Results, Axes]:
    """`batches` has the inputs that are mapped, by position, with the items along axis 0."""
    xs, size = tuple(batches), sizes.hint_of(next(iter(batches.values())).shape[0])
    given = [batches.get(i, x) for i, x in enumerate(tensors)]
    results, ys = call(recording.mapped(xs, size), given, check), recording.reached(xs)
    return results, _spread([0] * len(ys), ys, len(results))


def _call_rule(recording: Recording, tensors: Sequence[Any], check: bool) -> Results:
    """`vectorize=True` and `is_grads_batched` batch derivatives by an older vmap, with no rules."""
    mapped = [i for i, x in enumerate(tensors) if private.is_old_batch(x)]
    if not mapped:
        return call(recording, tensors, check)
    batches = {i: private.leave_old_batch(tensors[i], 1, 1, 0) for i in mapped}  # level 1
    if any(map(private.is_old_batch, batches.values())):
        raise NotImplementedError("vectorize=True cannot be nested around Lamina; use torch.func")
    pairs = zip(*_call_mapped(recording, batches, tensors, check), strict=True)
    return tuple([y if axis is None else private.enter_old_batch(y, 0, 1) for y, axis in pairs])


def _backward(ctx: Any, *cotangents: Any) -> Results:
    recording, check = ctx.recording, ctx.check
    inputs = ctx.saved_tensors  # raises if one has been changed in place
    # These are given away, so a second pass must compute its own.
    gradients, ctx.gradients = ctx.gradients, None
    ys, nonzero = _nonzero(cotangents)
    if not (xs := recording.used(ctx.xs, ys)):
        return (None,) * (len(inputs) + 1)

    given = [*inputs, *nonzero]
    if PYTORCH.tracks(given) or any(map(private.is_old_batch, nonzero)):
        gradients = _call_rule(recording.pullback(xs, ys), given, check)
    elif gradients:
        gradients = run(Scaling(recording, xs), [*given, *gradients], check)
    else:
        gradients = run(recording.pullback(xs, ys), given, check)
    return _spread(gradients, xs, len(inputs) + 1)


class Lamina(torch.autograd.Function):
    """Takes a recording's inputs, and then (how, recording, check). PyTorch shows this name."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Results:
        *inputs, (how, recording, check) = args
        _save(ctx, inputs, recording, check)
        if with_gradient := ctx.recording.with_gradient(ctx.xs):
            # If only the gradient fails, that is for the backward pass to report.
            with suppress(FailedMatrixError):
                value, *ctx.gradients = how(with_gradient, inputs, check)
                return (value,)
        results: Results = how(recording, inputs, check)
        return results

    backward = staticmethod(_backward)


class LaminaTransform(torch.autograd.Function):
    """The same, with (recording, check), in the slower form that torch.func needs."""

    @staticmethod
    def forward(*args: Any) -> Results:
        *inputs, (recording, check) = args
        return run(recording, inputs, check)

    @staticmethod
    def setup_context(ctx: Any, args: Any, results: Results) -> None:
        *inputs, (recording, check) = args
        _save(ctx, inputs, recording, check)
        ctx.save_for_forward(*inputs)

    backward = staticmethod(_backward)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Results:
        recording = ctx.recording
        xs, nonzero = _nonzero(tangents)
        dtypes = [type_.dtype for type_ in recording.result_types]
        ys = tuple([i for i, dtype in enumerate(dtypes) if "float" in dtype or "complex" in dtype])
        # Nothing tells a tangent that PyTorch has computed from one that was given.
        if matrices := tuple([i for i in recording.squares if i in xs]):
            recording = recording.with_general(matrices)
        given = [*ctx.saved_tensors, *nonzero]
        pushed = _call_rule(recording.pushforward(xs, ys), given, ctx.check) if ys else ()
        return _spread(pushed, ys, len(recording.result_types))

    @staticmethod
    def vmap(info: Any, axes: Any, *args: Any) -> tuple[Results, Axes]:
        *inputs, (recording, check) = args
        batches = {
            i: x.movedim(axes[i], 0) if axes[i] else x
            for i, x in enumerate(inputs)
            if axes[i] is not None
        }
        return _call_mapped(recording, batches, inputs, check)


def _operator_under_autograd(operator: Any, name: str, inputs: list[Any], check: bool) -> Any:
    if PYTORCH.tracks(inputs) and not private.are_transforms_active():
        return list(
            _differentiate(run, *as_recording(operators.work_for(name, inputs), inputs), check)
        )
    with private.below_autograd():
        return operator(name, inputs, check)


def _operator_under_transforms(name: str, inputs: list[Any], check: bool) -> list[Any]:
    return list(_transform(*as_recording(operators.work_for(name, inputs), inputs), check))


for _operator in operators.RUN, operators.LAUNCH:
    _kernel = functools.partial(_operator_under_autograd, _operator)
    operators.LIBRARY.impl(_operator, _kernel, "Autograd")
    operators.LIBRARY.impl(_operator, _operator_under_transforms, private.BEFORE_TRANSFORMS)
