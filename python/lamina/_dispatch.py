"""Calls that the extension cannot take by itself, as it does plain ndarrays and tensors."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from lamina import _core, _device, _framework, _trace
from lamina._host import CPU
from lamina._kinds import LAMINA, NUMPY, Kind, imported, in_memory, kind_of, mixture
from lamina._recording import Recording, Type, type_of

MOST_RECORDINGS = 1024  # of operations under autograd; the least recently used goes first

# The same recordings, for plain tensors, whose types then need not be read in Python.
_by_fingerprint: dict[Any, Recording] = {}


def _home(name: str, values: tuple[Any, ...]) -> tuple[Kind, int]:
    """The one kind and the one device of the arrays among the values."""
    homes = [(kind, kind.gpu_of(value)) for value in values if (kind := kind_of(value))]
    if any(kind.runs_calls for kind, _ in homes):  # its owner takes NumPy's arrays as well
        homes = [home for home in homes if home[0] is not NUMPY]
    kind, gpu = homes[0] if homes else (NUMPY, CPU)
    for other_kind, other_gpu in homes:
        if other_gpu != gpu:
            first, second = ("cpu" if g == CPU else f"cuda:{g}" for g in (gpu, other_gpu))
            raise ValueError(
                f"{name}: the arrays are on different devices, {first} and {second}; "
                "move them to one"
            )
        if other_kind is not kind:
            raise mixture(f"{name}:", kind, other_kind)
    return kind, gpu


def alike(name: str, values: tuple[Any, ...]) -> list[Any]:
    """The values as arrays of one kind on one device, or all as traced values."""
    if _trace.has_tracer(values):
        return list(map(_trace.traced, values))
    values = tuple(map(imported, values))
    kind, gpu = _home(name, values)
    return [kind.own(x, gpu) for x in values]


def moved(x: Any, device: Any) -> Any:
    """x, if it is on that device; else a copy there."""
    if isinstance(x, _trace.Tracer):
        return x.to_device(device)
    kind, gpu = kind_of(x) or NUMPY, _device.gpu_named(device)
    if type_of(kind.view(x)).gpu == gpu:
        return x
    if kind not in (NUMPY, LAMINA):
        raise ValueError(f"{kind.name} is not on {device}; move it with its own library")
    return _device.to_host(x) if gpu == CPU else _device.to_device(x, gpu)


def _targets(name: str, n_results: int, out: Any) -> tuple[Any, ...]:
    if n_results > 1 and not (isinstance(out, tuple) and len(out) == n_results):
        raise TypeError(f"{name}: out must be a tuple of {n_results} arrays")
    targets: tuple[Any, ...] = out if n_results > 1 else (out,)
    for target in targets:
        if (kind := kind_of(target)) is None or kind.runs_calls:
            raise TypeError(
                f"{name}: out must be an array of NumPy, PyTorch, CuPy or Lamina, "
                f"not {type(target).__name__}"
            )
    return targets


def _hashable(param: Any) -> Any:
    if param is None or type(param) in (bool, int):
        return param
    plain = param.tolist() if hasattr(param, "tolist") else param
    return tuple(map(_hashable, plain)) if isinstance(plain, list | tuple) else plain


@functools.lru_cache(MOST_RECORDINGS)
def _recorded(name: str, kind: Kind, params: tuple[Any, ...], types: tuple[Type, ...]) -> Recording:
    """The operation as a program, which can be differentiated."""
    return Recording(lambda _, inputs: _trace.apply(name, inputs, params), kind, types)


def _look_up(
    name: str, kind: Kind, params: tuple[Any, ...], arrays: list[Any]
) -> tuple[Recording, list[Any]]:
    """The operation's recording, and the arrays to run it on."""
    if kind.runs_calls:
        return _recorded(name, kind, params, tuple(map(type_of, arrays))), arrays
    record = functools.partial(_recorded, name, kind)
    return _framework.active.look_up_operation(record, params, arrays)


def _fingerprint(name: str, inputs: tuple[Any, ...], params: tuple[Any, ...]) -> Any:
    """None unless the inputs are plain, and the parameters can be part of a key."""
    if not (
        inputs and hasattr(inputs[0], "requires_grad") and (plain := _core.fingerprint(inputs))
    ):
        return None
    try:
        hash(key := (name, plain[0], _hashable(params)))
    except TypeError:
        return None
    return key


def _keep(key: Any, recording: Recording) -> None:
    if len(_by_fingerprint) >= MOST_RECORDINGS:
        _by_fingerprint.clear()
    _by_fingerprint[key] = recording


def _one_or_all(results: Sequence[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def call(
    name: str,
    n_results: int,
    inputs: tuple[Any, ...],
    out: Any,
    check: bool,
    params: tuple[Any, ...],
) -> Any:
    if _framework.active.is_compiling():
        return _framework.active.call_outside_graph(
            call, name, n_results, inputs, out, check, params
        )
    if _trace.has_tracer(inputs):
        if out is not None:
            raise TypeError(f"{name}: a traced value has no memory for out=; use the result")
        return _one_or_all(_trace.apply(name, inputs, params, check))

    _trace.refuse_tracked_params(name, params)
    key = _fingerprint(name, inputs, params) if out is None else None
    if recording := _by_fingerprint.get(key):
        return _one_or_all(recording.call(inputs, check))

    inputs = tuple(map(imported if out is None else in_memory, inputs))
    targets = () if out is None else _targets(name, n_results, out)
    kind, gpu = _home(name, (*inputs, *targets))
    arrays = [kind.own(x, gpu) for x in inputs]
    if targets:
        kind.refuse_out(name, (*arrays, *targets))
    elif kind.runs_calls or kind.intercepts(arrays):
        recording, arrays = _look_up(name, kind, _hashable(params), arrays)
        if key and all(map(operator.is_, arrays, inputs)):
            _keep(key, recording)
        return _one_or_all(recording.call(arrays, check))

    capsules = tuple(map(kind.capsule, arrays))

    def run(*outputs: object) -> None:
        _core.run(name, capsules, params, outputs, check, kind.stream(gpu))

    if out is None:
        results = [kind.empty(*type_, gpu) for type_ in _core.infer(name, capsules, params)]
        run(*map(kind.capsule, results))
        return _one_or_all([r[()] if kind is NUMPY and r.ndim == 0 else r for r in results])

    direct = [kind.writable_capsule(target) for target in targets]
    temporaries = {
        i: kind.empty(tuple(target.shape), kind.dtype_of(target), gpu)
        for i, target in enumerate(targets)
        if direct[i] is None
    }
    run(*(capsule or kind.capsule(temporaries[i]) for i, capsule in enumerate(direct)))
    for i, array in temporaries.items():
        targets[i][...] = array
    return out
