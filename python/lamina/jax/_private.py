"""Every name of JAX's that Lamina needs, and that JAX does not export."""

from typing import Any

from jax._src import checkify
from jax._src.debugging import debug_effect

# The effects of a call that prints. JAX allows these in loops, and under every transform.
PRINTING = frozenset({debug_effect})

# How `checkify` goes through each primitive, and through a jaxpr.
CHECKIFY_RULES, checkify_jaxpr = checkify.error_checks, checkify.checkify_jaxpr


def split_checkify_args(args: Any) -> tuple[Any, Any, Any, Any]:
    """Those of a rule: a context if this JAX has one, the error, the checks, and the operands."""
    start = int(hasattr(checkify, "CheckifyContext"))
    return args[:start], args[start], args[start + 1], args[start + 2 :]


def scan_counts(params: Any) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carries."""
    if "ft_in" not in params:  # before JAX 0.11
        return params["num_consts"], params["num_carry"]
    consts, carries, _ = params["ft_in"].unpack()
    return len(consts), len(carries)
