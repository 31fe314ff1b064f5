"""A recording as one custom call of XLA's, whose handler is in python/src/xla.c."""

import hashlib
import uuid
from collections.abc import Sequence
from typing import Any

import jax

from lamina import _core, _tape
from lamina._recording import Recording

TARGET = "lamina"
PLATFORMS = {"cpu": "cpu", "cuda": "CUDA"}  # as lowering names each, and as XLA does


def _register(platform: str) -> None:
    """JAX puts this off until it has loaded the platform."""
    handler, type_id, type_info = _core.xla_target(platform == "CUDA")
    jax.ffi.register_ffi_type(TARGET, {"type_id": type_id, "type_info": type_info}, platform)
    jax.ffi.register_ffi_target(TARGET, {"instantiate": handler, "execute": handler}, platform)


for _platform in PLATFORMS.values():
    _register(_platform)


def key_of(recording: Recording, check: bool) -> str:
    """A digest of what the recording does, and of the lines that its errors name. So it is the same
    in another process, where JAX's persistent cache then serves. Without a tape it is random."""
    if not recording._tape:
        return uuid.uuid4().hex
    outline = _tape.outline(recording._tape, recording._inputs, recording._results)
    structure = [getattr(x, "__name__", x) for x in outline.structure]
    lines = [step.location for step in recording._tape]
    digest = hashlib.blake2b(digest_size=16)
    digest.update(repr((list(recording.types), structure, lines, check)).encode())
    for contents in outline.contents:
        digest.update(contents)
    return digest.hexdigest()


def prints(recording: Recording) -> bool:
    return any(step.function is _core.graph_print for step in recording._tape)


def lower(ctx: Any, recording: Recording, *operands: Any, check: bool) -> Sequence[Any]:
    """A lowering rule that runs the recording on the operands, wherever XLA has them.

    `ctx.avals_in` and `ctx.avals_out` must have the shapes and dtypes of its inputs and results. It
    should have kept its tape. Under `check`, a failed matrix fails the computation.
    """
    module = ctx.module_context
    if module.lowering_parameters.for_export:
        raise NotImplementedError(
            "jax.export cannot store a Lamina program, which lives in the process that traced it"
        )
    if others := set(ctx.platforms or module.platforms) - PLATFORMS.keys():
        raise NotImplementedError(f"Lamina runs on cpu and cuda, not on {others.pop()}")
    key = key_of(recording, check)
    module.add_keepalive(_core.xla_offer(recording.program, key, check))
    rule = jax.ffi.ffi_lowering(TARGET, has_side_effect=prints(recording))
    results: Sequence[Any] = rule(ctx, *operands, program=key)
    return results
