"""Looking into programs as they run. See also `configure(debug_nans="on")`."""

from typing import Any

import numpy as np

from lamina import _core, _formats, _framework, _host, _trace
from lamina._errors import NaNError
from lamina._kinds import NUMPY, is_foreign_tracer, kind_of
from lamina._program import retraced
from lamina._recording import type_of
from lamina._trace import Tracer

__all__ = ["NaNError", "print"]


def _is_array(x: Any) -> bool:
    """A float counts, so that a function which captures a changing one keeps its plan."""
    if isinstance(x, np.ndarray):
        return x.dtype.kind not in "OSUMm"
    return isinstance(x, Tracer | float) or kind_of(x) is not None


def _copy_of(array: Any) -> tuple[bytes, str, tuple[int, ...]]:
    if isinstance(array, Tracer):
        raise _trace.escaped()
    kind, type_ = kind_of(array) or NUMPY, type_of(array)
    return _core.contents(kind.host_copy(kind.detached(array))), type_.dtype, type_.shape


def _zeros_like(x: Tracer) -> Any:
    dtype = "float32" if x.dtype_name == "bfloat16" else x.dtype_name
    return np.zeros([min(extent, 1) for extent in x.shape], _host.dtype_named(dtype))


def print(fmt: str, /, *args: Any, ordered: bool = False, **kwargs: Any) -> None:
    """Prints `fmt.format(*args, **kwargs)` each time the program runs, with tracers as arrays.

    A scan prints at each step, and vmap for each item that a value depends on. A derivative does
    not print again. Lines always come in order, so JAX's `ordered` changes nothing.
    """
    if _framework.active.is_compiling():
        return _framework.active.call_outside_graph(print, fmt, *args, **kwargs)
    if not isinstance(fmt, str):
        raise TypeError(
            f"debug.print takes a format first, not {type(fmt).__name__}; write print('{{}}', x)"
        )
    text, arrays = _formats.split(fmt, args, kwargs, _is_array)
    if (trace := _trace.current.trace) is None:
        if any(map(is_foreign_tracer, arrays)):
            retraced(lambda: print(fmt, *args, **kwargs))()
            return None
        return _formats.write_line(text, [*map(_copy_of, arrays)])
    values = [*map(trace.lift, arrays)]
    text.format(*map(_zeros_like, values))  # raises now, if a field does not suit its value
    trace.add(_core.graph_print, text, trace.vars_of(values))
    return None
