"""A recording as a function that JAX can call. Lamina's own transforms derive others from its tape,
so the user's function is not called again."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax.core import ShapedArray

from lamina import _core, _host, _tape, _trace
from lamina._elementwise import conjugated
from lamina._gradients import jvp, vjp
from lamina._host import CPU
from lamina._kinds import NUMPY
from lamina._mapping import _vmap
from lamina._recording import Recording, Type
from lamina._trace import Mode, Trace, Tracer
from lamina.jax import _ffi, _private
from lamina.jax._functions import Avals, Flat, Function, Positions, picked, replaced
from lamina.jax._primitive import bind

ALIGNMENT = 64  # bytes; JAX takes such memory without a copy


def _narrowed(dtype: str) -> np.dtype[Any]:
    """Without x64, JAX has no dtype of 64 bits."""
    narrowed: np.dtype[Any] = jax.dtypes.canonicalize_dtype(_host.dtype_named(dtype))
    return narrowed


def _fits(type_: Type) -> bool:
    return _narrowed(type_.dtype) == _host.dtype_named(type_.dtype)


def _aval_of(type_: Type) -> ShapedArray:
    return ShapedArray(type_.shape, _narrowed(type_.dtype), type_.is_weak)


def _type_of(aval: ShapedArray) -> Type:
    return Type(aval.shape, aval.dtype.name, CPU, aval.weak_type and not aval.shape)


def _current_trace() -> Trace:
    assert _trace.current.trace
    return _trace.current.trace


def _aligned_empty(aval: ShapedArray) -> Any:
    size = math.prod(aval.shape) * aval.dtype.itemsize
    room = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(aval.shape, aval.dtype, room, -room.ctypes.data % ALIGNMENT)


def _cpu_of(arrays: Sequence[Any]) -> Any | None:
    """The one device that holds them all, if that is a CPU and no mesh is involved."""
    shardings = {x.sharding for x in arrays}
    if len(shardings) != 1 or not jax.sharding.get_abstract_mesh().empty:
        return None
    if not isinstance(sharding := shardings.pop(), jax.sharding.SingleDeviceSharding):
        return None
    [device] = sharding.device_set
    return device if device.platform == "cpu" else None


def _vmap_from_nowhere(flat: Flat, in_axes: Any, out_axes: Any) -> Flat:
    """Its errors name no line, since the one that made it is JAX's."""
    return _vmap(flat, in_axes, out_axes, None, True, ())


def _transposing_vjp(flat: Flat, *point: Any) -> tuple[Any, Flat]:
    """JAX's cotangents are the conjugates of Lamina's."""
    results, pull_back = vjp(flat, *point)

    def transpose(cotangents: Any) -> Any:
        return tuple(map(conjugated, pull_back(tuple(map(conjugated, cotangents)))))

    return results, transpose


class Program(Function):
    transforms = SimpleNamespace(jvp=jvp, vjp=_transposing_vjp, vmap=_vmap_from_nowhere)

    def __init__(self, recording: Recording, check: bool) -> None:
        avals, results = map(_aval_of, recording.types), map(_aval_of, recording.result_types)
        super().__init__("program", avals, results)
        self.recording, self.check = recording, check
        if _ffi.prints(recording):
            self.effects = _private.PRINTING

    def _replay(self, values: Sequence[Tracer], tape: list[_tape.Step]) -> list[Tracer]:
        results = self.recording._replay(_current_trace(), list(values), tape)
        pairs = zip(results, self.result_avals, strict=True)
        return [y.astype(aval.dtype.name, copy=False) for y, aval in pairs]

    def __call__(self, *values: Tracer) -> list[Tracer]:
        return self._replay(values, self.recording._tape)

    def muted(self, *values: Tracer) -> list[Tracer]:
        """What JAX has computed may be symmetric by chance, as p - p.T is at 0."""
        squares, tape = self.recording.squares, _tape.without_prints(self.recording._tape)
        general = [_trace.apply("general_matrix", (x,))[0] for x in picked(values, squares)]
        if _current_trace().modes[-1] is Mode.FORWARD:
            tape = _tape.for_forward_mode(tape)
        return self._replay(replaced(values, squares, general), tape)

    def reached(self, xs: Positions) -> Positions:
        return self.recording.reached(xs)

    def derived(self, flat: Flat, avals: Avals) -> "Program":
        types = [*map(_type_of, avals)]
        recording = Recording(lambda _, inputs: flat(*inputs), NUMPY, types, keeps_tape=True)
        return Program(recording, self.check)

    def lower(self, ctx: Any, *operands: Any) -> Sequence[Any]:
        return _ffi.lower(ctx, self.recording, *operands, check=self.check)

    def run(self, *arrays: Any) -> Sequence[Any] | None:
        """On the CPU, an eager call spares XLA's compiler, and raises Lamina's own exceptions."""
        jax_arrays = [x for x in arrays if isinstance(x, jax.Array)]
        if (device := _cpu_of(jax_arrays)) is None:
            return None
        results = tuple(map(_aligned_empty, self.result_avals))
        inputs = tuple(map(np.asarray, arrays))
        _core.program_run(self.recording.program, inputs, results, self.check, 0)
        with jax.default_device(device):
            place = device if any(x.committed for x in jax_arrays) else None
            return list(jax.device_put(results, place, may_alias=True))


def _program_of(recording: Recording, check: bool, constants: dict[int, Any]) -> Program:
    """The recording with those inputs fixed, and with results that JAX can hold."""
    whole = Program(recording, check)
    if not constants and all(map(_fits, recording.result_types)):
        return whole

    def constant(i: int) -> Tracer:
        type_, capsule = recording.types[i], NUMPY.host_copy(constants[i])
        return _current_trace().add(_core.graph_constant, capsule, type_.is_weak, type_.is_sized)[0]

    def with_constants(*values: Tracer) -> list[Tracer]:
        given, positions = iter(values), range(len(whole.avals))
        return whole(*[constant(i) if i in constants else next(given) for i in positions])

    avals = tuple([aval for i, aval in enumerate(whole.avals) if i not in constants])
    return whole.derived(with_constants, avals)


def call(recording: Recording, leaves: Sequence[Any], check: bool) -> tuple[Any, ...]:
    """What the function captured may be among the leaves. JAX would round one that is too wide for
    it, so that goes in as a constant, unless the call can run at once."""
    wide = {i: leaves[i] for i, type_ in enumerate(recording.types) if not _fits(type_)}
    may_run = wide and not (recording.kind.tracks(leaves) or _ffi.prints(recording))
    if may_run and (results := Program(recording, check).run(*leaves)) is not None:
        return tuple(results)
    key = check, jax.config.jax_enable_x64
    if not wide and key not in recording.wrappers:
        recording.wrappers[key] = _program_of(recording, check, {})
    program = _program_of(recording, check, wide) if wide else recording.wrappers[key]
    arrays = [recording.kind.own(x, CPU) for i, x in enumerate(leaves) if i not in wide]
    return tuple(bind(program, *arrays))
