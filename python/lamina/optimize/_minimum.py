"""What the search has found: whether it is a minimum, how it moves, and how well it is known."""

from typing import NamedTuple

import numpy as np

from lamina._arguments import Array
from lamina._elementwise import isfinite, where
from lamina._gradients import grad, hessian
from lamina._shapes import diagonal, stop_gradient
from lamina.linalg import cho_solve, potri
from lamina.optimize._implicit import differentiable_root, moving_as
from lamina.optimize._quadratic import (
    Bounds,
    Quadratic,
    Residuals,
    factor_free,
    only_free,
    only_free_block,
    quadratic_at,
)

# A parameter is determined if the others leave this many eps of its sensitivity unexplained.
# Rounding alone leaves a few.
LEAST_INDEPENDENCE = 128


class Minimum(NamedTuple):
    """The reals have the derivatives of the minimum; or NaN for those, if it is none."""

    x: Array
    cost: Array
    inverse_normal: Array  # the covariance of x, for residuals of unit variance
    free_count: Array  # of the parameters that no bound holds
    is_genuine: Array


def _inverse_normal(point: Quadratic, held: Array | None) -> Array:
    return only_free_block(held, potri(factor_free(held, point.normal)))


def _is_determined(point: Quadratic, inverse: Array, held: Array | None) -> Array:
    """Whether the Jacobian has full rank, and is not so small that the gradient may underflow."""
    limits = np.finfo(point.x.dtype)
    inflation = point.sensitivity * diagonal(inverse)
    is_independent = inflation < 1 / float(LEAST_INDEPENDENCE * limits.eps)
    is_in_range = point.sensitivity > float(limits.tiny / limits.eps)
    return only_free(held, is_independent & is_in_range, True).all()


def examine(
    residuals: Residuals, point: Quadratic, is_stationary: Array, bounds: Bounds | None
) -> Minimum:
    def cost(x: Array) -> Array:
        return (residuals(x) ** 2).sum() / 2

    held = point.held(bounds)
    inverse = _inverse_normal(point, held)
    # The normal matrix cannot tell a minimum from a saddle, where a symmetric start may end.
    factor = factor_free(held, stop_gradient(hessian(cost)(point.x)))
    is_convex = isfinite(diagonal(factor)).all()
    is_genuine = is_stationary & is_convex & _is_determined(point, inverse, held)
    if bounds is not None:
        is_genuine &= (bounds.lower <= bounds.upper).all()

    def newton_step(x: Array) -> Array:
        """A held parameter follows its bound, and the others keep their gradient at 0."""
        if bounds is not None:
            x = only_free(held, x, where(point.gradient > 0, *bounds))
        imbalance = only_free(held, grad(cost)(x))
        return x - cho_solve(where(is_genuine, factor, np.nan), imbalance)

    moved = quadratic_at(residuals, differentiable_root(point.x, newton_step))
    return Minimum(
        moved.x,
        moving_as(point.cost, moved.cost),
        moving_as(inverse, _inverse_normal(moved, held)),
        len(point.x) if held is None else (~held).astype(point.x.dtype).sum(),
        is_genuine,
    )
