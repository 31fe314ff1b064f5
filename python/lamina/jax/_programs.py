"""A recording as a function that JAX can call. Lamina's own transforms derive others from its tape,
so the user's function is not called again."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import jax
from jax._src.debugging import debug_effect  # JAX has no public way to say that a call prints
from jax.core import ShapedArray

from lamina import _host, _tape, _trace
from lamina._gradients import jvp, vjp
from lamina._host import CPU
from lamina._kinds import NUMPY
from lamina._mapping import vmap
from lamina._recording import Recording, Type
from lamina._trace import Tracer
from lamina.jax import _ffi
from lamina.jax._functions import Avals, Flat, Function


def _aval_of(type_: Type) -> ShapedArray:
    """Without x64, JAX has only the narrower dtype."""
    dtype = jax.dtypes.canonicalize_dtype(_host.dtype_named(type_.dtype))
    return ShapedArray(type_.shape, dtype, type_.is_weak)


def _type_of(aval: ShapedArray) -> Type:
    return Type(aval.shape, aval.dtype.name, CPU)


def _cast(x: Tracer, dtype: str) -> Tracer:
    return x if x.dtype_name == dtype else x.astype(dtype)


class Program(Function):
    transforms = SimpleNamespace(jvp=jvp, vjp=vjp, vmap=vmap)

    def __init__(self, recording: Recording, check: bool) -> None:
        avals, results = map(_aval_of, recording.types), map(_aval_of, recording.result_types)
        super().__init__("program", avals, results)
        self.recording, self.check = recording, check
        if _ffi.prints(recording):
            self.effects = frozenset({debug_effect})

    def _replay(self, values: Sequence[Tracer], tape: list[_tape.Step]) -> list[Tracer]:
        trace = _trace.current.trace
        assert trace
        return self.recording._replay(trace, list(values), tape)

    def __call__(self, *values: Tracer) -> list[Tracer]:
        return self._replay(values, self.recording._tape)

    def muted(self, *values: Tracer) -> list[Tracer]:
        return self._replay(values, _tape.without_prints(self.recording._tape))

    def derived(self, flat: Flat, avals: Avals) -> Function:
        types = [*map(_type_of, avals)]
        recording = Recording(lambda _, inputs: flat(*inputs), NUMPY, types, keeps_tape=True)
        return Program(recording, self.check)

    def lower(self, ctx: Any, *operands: Any) -> Sequence[Any]:
        return _ffi.lower(ctx, self.recording, *operands, check=self.check)
