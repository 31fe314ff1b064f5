"""Lamina within JAX. Importing this imports JAX, which `import lamina` does not."""

from lamina.jax import _version  # noqa: F401  # before all that needs a recent JAX
from lamina.jax._jit import explain, jit

__all__ = ["explain", "jit"]
