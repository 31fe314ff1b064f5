"""The search for a stationary point of a sum of squares.

Each step solves the damped normal equations, by Cholesky's method. The damping adapts as in
Nielsen, "Damping parameter in Marquardt's method" (1999). It is scaled as in Moré, "The
Levenberg-Marquardt algorithm: implementation and theory" (1978), but the scale fades while bounds
are in the way: otherwise a peak that they press flat could never move. Nothing depends on the units
of a parameter.
"""

from typing import NamedTuple

import numpy as np

from lamina._arguments import Array
from lamina._control import while_loop
from lamina._creation import full, zeros
from lamina._elementwise import isfinite, maximum, sqrt, where
from lamina._shapes import stop_gradient
from lamina.linalg import solve_triangular
from lamina.optimize._quadratic import (
    Bounds,
    Quadratic,
    Residuals,
    factor_free,
    only_free,
    plus_diagonal,
    quadratic_at,
    solve_free,
)

FIRST_DAMPING = 1e-3
FASTEST_RELAXATION = 0.1  # of the damping, in one step
FADING = 0.25  # of the scale, at each step that bounds cut short
LEAST_GAIN = 1e-4  # the share of its predicted decrease that a step must achieve
LEAST_SENSITIVITY = 1e-8  # the share that a step must leave, or it has run onto a plateau
ROUNDING = 8  # the error that is allowed for in a sum of products, in units of eps


class Stopping(NamedTuple):
    ftol: float
    xtol: float
    max_steps: int


class _State(NamedTuple):
    here: Quadratic
    scale: Array  # of the damping, for each parameter
    damping: Array
    growth: Array  # of the damping, if the next step is refused
    steps: Array
    has_converged: Array
    is_within_xtol: Array
    can_move: Array


def _is_finite(point: Quadratic) -> Array:
    return isfinite(point.cost + point.size)


def _trial(here: Quadratic, damping: Array, bounds: Bounds | None) -> tuple[Array, Array]:
    """Where the damped step ends, and whether bounds cut it short. The parameters that they do not
    stop make up for that."""
    held, matrix = here.held(bounds), plus_diagonal(here.normal, damping)
    wanted = here.x - solve_free(held, matrix, here.gradient)
    # A parameter that all but cancels is tried at 0, which no relative tolerance would ever reach.
    wanted = where(abs(wanted) < float(np.finfo(wanted.dtype).eps) ** 0.5 * abs(here.x), 0, wanted)
    if bounds is None:
        return wanted, False
    allowed = bounds.project(wanted)
    is_cut = allowed != wanted
    correction = solve_free(held | is_cut, matrix, matrix @ (wanted - allowed))
    return bounds.project(allowed + correction), is_cut.any()


def _gain(here: Quadratic, there: Quadratic, bounds: Bounds | None) -> Array:
    """The decrease of the cost over the decrease that was predicted; or 0, for a useless step."""
    eps, step = float(np.finfo(here.x.dtype).eps), there.x - here.x
    predicted, actual = here.decrease(step), here.cost - there.cost

    # Near a minimum, rounding hides the change in the cost long before that in the gradient.
    noise = eps**0.5 * here.cost + ROUNDING * eps * here.size * sqrt(2 * here.cost)
    by_trapezoid = -(step * (here.gradient + there.gradient)).sum() / 2
    actual = where(maximum(abs(actual), predicted) < noise, by_trapezoid, actual)

    is_felt = there.sensitivity >= LEAST_SENSITIVITY * here.sensitivity
    is_sound = _is_finite(there) & only_free(there.held(bounds), is_felt, True).all()
    return where(is_sound & (predicted > 0), actual / predicted, 0)


def _is_within(here: Quadratic, bounds: Bounds | None, stopping: Stopping) -> tuple[Array, Array]:
    """Whether the undamped step is within ftol, and within xtol; a damped one is short anywhere.

    The first is the relative offset of Bates and Watts (1981). The second serves where the
    residuals vanish.
    """
    limits, held = np.finfo(here.x.dtype), here.held(bounds)
    # The ridge lets a singular fit stop too.
    ridge = ROUNDING * float(limits.eps) * here.sensitivity + float(limits.tiny)
    factor = factor_free(held, plus_diagonal(here.normal, ridge))
    offset = solve_triangular(factor, only_free(held, here.gradient), lower=True)

    def is_under(tolerance: Array) -> Array:
        """It divides first, since a square may underflow."""
        return _is_finite(here) & (((offset / (tolerance + float(limits.tiny))) ** 2).sum() <= 1)

    return is_under(sqrt(2 * stopping.ftol * here.cost)), is_under(stopping.xtol * here.size)


def search(
    residuals: Residuals, x0: Array, bounds: Bounds | None, stopping: Stopping
) -> tuple[Quadratic, Array, Array]:
    """The best point that was found, whether it is stationary, and how many steps were tried. The
    search is not differentiated."""
    start = quadratic_at(residuals, x0 if bounds is None else bounds.project(x0))
    limits = np.finfo(x0.dtype)

    def goes_on(state: _State) -> Array:
        """It counts the steps itself, since the loop's own bound would spoil the best point."""
        return state.can_move & ~state.has_converged & (state.steps < stopping.max_steps)

    def advance(state: _State) -> _State:
        here, scale = state.here, maximum(state.scale, state.here.sensitivity)
        trial, is_cut = _trial(here, state.damping * scale + float(limits.tiny), bounds)
        there = quadratic_at(residuals, trial)
        gain = _gain(here, there, bounds)

        is_taken = gain > LEAST_GAIN
        best = Quadratic(*(where(is_taken, *pair) for pair in zip(there, here, strict=True)))
        change = where(is_taken, maximum(1 - (2 * gain - 1) ** 3, FASTEST_RELAXATION), state.growth)
        damping = maximum(state.damping * change, float(limits.eps) ** 2)
        is_within_ftol, is_within_xtol = _is_within(best, bounds, stopping)
        return _State(
            best,
            scale if bounds is None else where(is_cut, FADING * scale, scale),
            damping,
            growth=where(is_taken, 2, 2 * state.growth),
            steps=state.steps + 1,
            # One large parameter can make xtol loose for the others, so that takes a further step.
            has_converged=is_within_ftol | (is_within_xtol & state.is_within_xtol),
            is_within_xtol=is_within_xtol,
            can_move=(trial != here.x).any() & isfinite(damping),
        )

    is_within_ftol, is_within_xtol = _is_within(start, bounds, stopping)
    first = _State(
        start,
        start.sensitivity,
        damping=full((), FIRST_DAMPING, x0.dtype),
        growth=full((), 2, x0.dtype),
        steps=zeros((), "int32"),
        has_converged=is_within_ftol,
        is_within_xtol=is_within_xtol,
        can_move=_is_finite(start),
    )
    last = while_loop(goes_on, advance, first, stopping.max_steps)
    return Quadratic(*map(stop_gradient, last.here)), last.has_converged, last.steps
