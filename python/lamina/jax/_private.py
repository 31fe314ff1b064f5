"""Every name of JAX's that Lamina needs, and that JAX does not export."""

from jax._src.debugging import debug_effect

# The effects of a call that prints. JAX allows these in loops, and under every transform.
PRINTING = frozenset({debug_effect})
