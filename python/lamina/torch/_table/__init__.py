"""The table from ATen's operators to Lamina's operations. Importing a module enters its rows."""

from lamina.torch._table import arrays, elementwise, indexing, linalg, reductions  # noqa: F401
from lamina.torch._table.rows import DTYPES, ROWS, Refused

__all__ = ["DTYPES", "ROWS", "Refused"]
