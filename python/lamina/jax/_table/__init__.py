"""The table from JAX's primitives to Lamina's operations. Each module adds its own rows."""

from lamina.jax._table import arrays, control, elementwise, indexing, linalg  # noqa: F401
from lamina.jax._table.rows import Refusal, apply, apply_rule, evaluate, is_anchor, row_of

__all__ = ["Refusal", "apply", "apply_rule", "evaluate", "is_anchor", "row_of"]
