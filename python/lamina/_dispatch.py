"""Calls whose arrays are not all plain ndarrays; the extension takes those by itself."""

from typing import Any

from lamina import _core
from lamina._host import CPU
from lamina._kinds import NUMPY, Kind, kind_of


def _home(name: str, values: tuple[Any, ...]) -> tuple[Kind, int]:
    """The one kind and the one device of the arrays among the values."""
    homes = [(kind, kind.gpu_of(value)) for value in values if (kind := kind_of(value))]
    kind, gpu = homes[0] if homes else (NUMPY, CPU)
    for other_kind, other_gpu in homes:
        if other_gpu != gpu:
            first, second = ("cpu" if g == CPU else f"cuda:{g}" for g in (gpu, other_gpu))
            raise ValueError(
                f"{name}: the arrays are on different devices, {first} and {second}; "
                "move them to one"
            )
        if other_kind is not kind:
            raise TypeError(f"{name}: got both {kind.name} and {other_kind.name}; convert one")
    return kind, gpu


def call(name: str, inputs: tuple[Any, ...], out: Any, check: bool, params: tuple[Any, ...]) -> Any:
    if out is not None and kind_of(out) is None:
        raise TypeError(f"{name}: out must be an array, not {type(out).__name__}")
    kind, gpu = _home(name, (*inputs, out))
    capsules = tuple(kind.capsule(x if kind_of(x) else kind.adopt(x, gpu)) for x in inputs)

    def run(*outputs: object) -> None:
        _core.run(name, capsules, params, outputs, check, kind.stream(gpu))

    if out is None:
        results = [kind.empty(*type_, gpu) for type_ in _core.infer(name, capsules, params)]
        run(*map(kind.capsule, results))
        results = [r[()] if kind is NUMPY and r.ndim == 0 else r for r in results]
        return results[0] if len(results) == 1 else tuple(results)

    if (capsule := kind.writable_capsule(out)) is not None:
        run(capsule)
    else:
        staged = kind.empty(tuple(out.shape), kind.dtype_of(out), gpu)
        run(kind.capsule(staged))
        out[...] = staged
    return out


def astype(value: Any, dtype: str) -> Any:
    """A copy with another dtype, under NumPy's same_kind casting."""
    kind, gpu = _home("einsum", (value,))
    array = value if kind_of(value) else kind.adopt(value, gpu)
    copy = kind.empty(tuple(array.shape), dtype, gpu)
    return call("einsum", (array,), copy, False, (None, "..."))
