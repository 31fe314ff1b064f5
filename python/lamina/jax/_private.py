"""Every name of JAX's that Lamina needs, and that JAX does not export."""

from jax._src import checkify
from jax._src.debugging import debug_effect

# The effects of a call that prints. JAX allows these in loops, and under every transform.
PRINTING = frozenset({debug_effect})

# How `checkify` goes through each primitive, and through a jaxpr.
CHECKIFY_RULES, checkify_jaxpr = checkify.error_checks, checkify.checkify_jaxpr
