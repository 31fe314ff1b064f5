"""Functions that reduce, accumulate or sort along axes."""

from collections.abc import Callable
from typing import Any

from lamina import _reductions
from lamina._numpy.table import overrides
from lamina._trace import Tracer


def _plain(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def override(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
        return reduce(a, axis, keepdims=keepdims)

    return override


overrides("sum")(_plain(_reductions.sum))
overrides("mean")(_plain(_reductions.mean))
overrides("max")(_plain(_reductions.max))
