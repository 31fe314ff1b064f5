"""A sum of squares near one point, as Gauss and Newton model it, within bounds."""

from collections.abc import Callable
from typing import NamedTuple

from lamina._arguments import Array
from lamina._creation import eye
from lamina._elementwise import clip, sqrt, where
from lamina._gradients import jacfwd
from lamina._shapes import diagonal
from lamina.linalg import cho_solve, cholesky

Residuals = Callable[[Array], Array]  # from a vector to a vector


class Bounds(NamedTuple):
    lower: Array
    upper: Array

    def project(self, x: Array) -> Array:
        return clip(x, self.lower, self.upper)


class Quadratic(NamedTuple):
    """The cost at x + s is about cost + gradient @ s + s @ normal @ s / 2."""

    x: Array
    cost: Array
    gradient: Array
    normal: Array  # J.T @ J

    @property
    def sensitivity(self) -> Array:
        """The squared norm of each column of the Jacobian."""
        return diagonal(self.normal)

    @property
    def size(self) -> Array:
        """Of x, in the units of the residuals. Rounding x changes them by up to eps times this."""
        return (sqrt(self.sensitivity) * abs(self.x)).sum()

    def decrease(self, step: Array) -> Array:
        return -(step * (self.gradient + self.normal @ step / 2)).sum()

    def held(self, bounds: Bounds | None) -> Array | None:
        """The active set: each parameter that presses on a bound, or has no room between them."""
        if bounds is None:
            return None
        below = (self.x <= bounds.lower) & (self.gradient > 0)
        above = (self.x >= bounds.upper) & (self.gradient < 0)
        return below | above | (bounds.lower == bounds.upper)


def quadratic_at(residuals: Residuals, x: Array) -> Quadratic:
    jacobian, r = jacfwd(lambda x: (residuals(x),) * 2, has_aux=True)(x)
    return Quadratic(x, r @ r / 2, r @ jacobian, jacobian.T @ jacobian)


def only_free(held: Array | None, vector: Array, otherwise: Array = 0) -> Array:
    return vector if held is None else where(held, otherwise, vector)


def only_free_block(held: Array | None, matrix: Array, otherwise: Array = 0) -> Array:
    return matrix if held is None else where(held[:, None] | held, otherwise, matrix)


def plus_diagonal(matrix: Array, vector: Array) -> Array:
    return matrix + eye(len(matrix), dtype=matrix.dtype) * vector


def factor_free(held: Array | None, matrix: Array) -> Array:
    """The Cholesky factor, with the identity's row and column for each parameter that is held. It
    is NaN unless the rest is positive definite."""
    identity = eye(len(matrix), dtype=matrix.dtype)
    return cholesky(only_free_block(held, matrix, identity))


def solve_free(held: Array | None, matrix: Array, vector: Array) -> Array:
    """Solves for the free parameters, and gives 0 for the others."""
    return cho_solve(factor_free(held, matrix), only_free(held, vector))
