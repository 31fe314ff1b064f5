"""The derivatives of a root, by the implicit function theorem.

A step of Newton's method from a root goes nowhere, but its derivative is the root's. Each further
step, with the same Jacobian, makes one more order right. Unlike a custom rule for the solver, this
also sees the values that the function captures, and spends nothing on those that do not move.
"""

from collections.abc import Callable
from typing import Any

from lamina._arguments import Array
from lamina._creation import ones_like
from lamina._custom import custom_jvp


@custom_jvp
def _one(x: Array) -> Array:
    """Its rule calls it anew, so an unforeseen order is an error, and not a wrong value."""
    return ones_like(x)


@_one.defjvp
def _one_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _one(*primals), 0 * tangents[0] * _one(1 * primals[0])


@custom_jvp
def moving_as(value: Array, other: Array) -> Array:
    """The value, with the derivatives of the other, which is computed only for those."""
    return value


@moving_as.defjvp
def _moving_as_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return moving_as(*primals), tangents[1] * _one(primals[1])


def differentiable_root(root: Array, newton_step: Callable[[Array], Array]) -> Array:
    """The root, which has no derivative of its own, with as many as are being taken."""
    x = root
    for _ in root.traced_by.modes:
        x = moving_as(root, newton_step(x))
    return x
