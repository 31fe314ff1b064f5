"""NumPy's functions, for traced values: a table from their names to Lamina's operations.

The core reaches this only through `NumPyProtocol`.
"""

from lamina import _methods
from lamina._numpy import arrays, joins, linalg, numbers, shapes, signals, statistics, table, ufuncs

__all__ = ["arrays", "install", "joins", "linalg", "numbers", "shapes", "signals", "statistics"]


class NumPy:
    call_function = staticmethod(table.call)
    call_ufunc = staticmethod(ufuncs.call)


def install() -> None:
    _methods.Installed.protocol = NumPy()
