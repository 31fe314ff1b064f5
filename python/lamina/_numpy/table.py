"""The overrides of NumPy's functions, and calling one.

An override has NumPy's own parameters and defaults, but only those that it honours, so any other
is an error. `out` is honoured here for all. A parameter that is annotated as a Tracer is made one,
as numpy.asarray would make it an array.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lamina import _host
from lamina._nests import ADVICE, holds_objects
from lamina._trace import Tracer, sized, traced
from lamina._trees import map_leaves

Function = TypeVar("Function", bound=Callable[..., Any])

_SHAPED_BY_DATA = (
    "argwhere bincount compress extract flatnonzero intersect1d nonzero setdiff1d setxor1d "
    "trim_zeros union1d unique unique_all unique_counts unique_inverse unique_values"
)


class Override(NamedTuple):
    run: Callable[..., Any]
    operands: frozenset[int | str]  # the parameters that are made Tracers, by position and by name
    gives_view: bool | None  # whether NumPy's result may share the first argument's memory
    has_dtype: bool  # and so computes in that of a wider `out`


OVERRIDES: dict[str, Override] = {}


def overrides(*names: str, gives_view: bool | None = False) -> Callable[[Function], Function]:
    """The names are those under `numpy.`. With gives_view=None, it makes its own views."""

    def register(run: Function) -> Function:
        operands: set[int | str] = set()
        parameters = inspect.signature(run).parameters
        for position, parameter in enumerate(parameters.values()):
            if parameter.annotation is Tracer:
                operands |= {position, parameter.name}
        override = Override(run, frozenset(operands), gives_view, "dtype" in parameters)
        OVERRIDES.update({f"numpy.{name}": override for name in names})
        return run

    return register


def unsupported(name: str) -> TypeError:
    if name.rpartition(".")[2] in _SHAPED_BY_DATA.split():
        return TypeError(
            f"{name} cannot take a traced value, since its result's shape depends on the data; "
            "keep every entry, and leave some out with numpy.where"
        )
    return TypeError(
        f"{name} cannot take a traced value; write it with other functions, "
        "or call it outside the program"
    )


def require(name: str, option: str, value: Any, *honoured: Any) -> None:
    if value not in honoured:
        raise TypeError(f"numpy.{name} does not take {option}={value!r} for a traced value")


def store(name: str, out: Any, result: Tracer) -> Any:
    """Writes a result to `out`, and gives that."""
    if isinstance(out, Tracer):
        out._note_write()
        return out._store(result)
    if not holds_objects(out):
        raise TypeError(
            f"{name}: a NumPy array cannot hold a traced value; write a = a + b, not a += b, "
            f"and leave out= out; or {ADVICE}"
        )
    out[...] = np.array(result)
    return out


def widened_for(out: Any, x: Any) -> Any:
    """A traced operand in the dtype of a wider `out`, in which NumPy would add it up."""
    if not (isinstance(x, Tracer) and isinstance(out, Tracer)):
        return x
    return x.astype(_host.widened(x.dtype_name, out.dtype_name) or x.dtype_name, copy=False)


@functools.cache
def _defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return {name: x.default for name, x in inspect.signature(function).parameters.items()}
    except ValueError:  # those written in C have no signature before NumPy 2.4
        return {}


def _is_default(function: Callable[..., Any], name: str, value: Any) -> bool:
    default = _defaults_of(function).get(name, inspect.Parameter.empty)
    return value is default or (isinstance(value, str) and value == default)


def _explain(name: str, run: Callable[..., Any], args: Any, options: dict[str, Any]) -> None:
    """Raises if the arguments are what the override failed on."""
    try:
        inspect.signature(run).bind(*args, **options)
    except TypeError as error:
        taken = ", ".join(inspect.signature(run).parameters)
        raise TypeError(f"{name} {error} for a traced value; it takes {taken}") from None


def call(function: Any, args: Any, options: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    if name not in OVERRIDES:
        raise unsupported(name)
    run, operands, gives_view, has_dtype = OVERRIDES[name]
    options = {key: x for key, x in options.items() if not _is_default(function, key, x)}
    out = options.pop("out", None)

    def operand(key: int | str, value: Any) -> Any:
        if key not in operands:
            return value
        return value if isinstance(value := sized(value), Tracer) else traced(value)

    args = [operand(*each) for each in enumerate(args)]
    options = {key: operand(key, value) for key, value in options.items()}
    if out is not None and has_dtype and "dtype" not in options:
        args = [widened_for(out, x) for x in args]
        options |= {key: widened_for(out, x) for key, x in options.items() if key in operands}
    try:
        result = run(*args, **options)
    except TypeError:
        _explain(name, run, args, options)
        raise
    if out is not None:
        return store(name, out, result)
    if gives_view is None:
        return result
    if not gives_view:
        return map_leaves(lambda y: y.copy() if isinstance(y, Tracer) else y, result)
    base = args[0] if args else next(options[key] for key in options if key in operands)
    return result._view_of(base)
