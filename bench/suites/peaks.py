"""A fit of a Gaussian peak that is written for one spectrum, and mapped over a million."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..case import Array, Case, WrongResult, require_form
from ..session import Session, Table
from ..targets import Target
from .programs import built_once
from .tracking import by_matmul, by_sums

FITS, DISTINCT, NOISE = 1_000_000, 10_000, 0.3
POINTS = np.linspace(-3, 3, 25)
TARGETS = {"cpu": Target(15), "cuda": Target(25)}
TOLERANCE = {"float32": 2e-3, "float64": 1e-6}  # of a parameter, all of which are of order 1
OPTIMISTIX_TOLERANCE = {"float32": 1e-3, "float64": 1e-6}
MOST_STEPS = 100


def peak(xp: Any, p: Any, t: Any) -> Any:
    height, centre, width, floor = p
    return height * xp.exp(-0.5 * ((t - centre) / width) ** 2) + floor


def misfit(xp: Any, p: Any, y: Any) -> Any:
    return peak(xp, p, POINTS.astype(y.dtype)) - y


def with_lamina(lm: Any) -> Any:
    def fit(start: Any, y: Any) -> Any:
        found = lm.optimize.least_squares(partial(misfit, lm), start, (y,), max_steps=MOST_STEPS)
        return found.x, found.success

    return lm.compile(lm.vmap(fit))


def with_optimistix(is_normal: bool, jax: Any) -> Any:
    """By QR, which is its default, or by the normal equations."""
    optimistix, lineax = import_module("optimistix"), import_module("lineax")
    linear = lineax.Normal(lineax.Cholesky()) if is_normal else lineax.QR()

    def fit(start: Any, y: Any) -> Any:
        tolerance = OPTIMISTIX_TOLERANCE[y.dtype.name]
        solver = optimistix.LevenbergMarquardt(tolerance, tolerance, linear_solver=linear)
        with jax.enable_x64(y.dtype == "float64"):  # or it mixes in its own float64
            found = optimistix.least_squares(
                partial(misfit, jax.numpy), solver, start, y, max_steps=MOST_STEPS, throw=False
            )
            return found.value, found.result == optimistix.RESULTS.successful

    return jax.vmap(fit)


def with_plain_jax(times: Callable[..., Any], jax: Any) -> Any:
    """Lamina's steps and its test of convergence, without its guards."""
    jnp = jax.numpy

    def fit(start: Any, y: Any) -> Any:
        eps = float(np.finfo(y.dtype).eps)
        ftol = {"float32": 1e-7, "float64": 1e-14}[y.dtype.name]

        def quadratic_at(x: Any) -> Any:
            r, j = misfit(jnp, x, y), jax.jacfwd(partial(misfit, jnp))(x, y)
            return x, (r * r).sum() / 2, times(r[None], j)[0], times(j.T, j)

        def solve(a: Any, b: Any) -> Any:
            return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(a), True), b)

        def advance(state: Any) -> Any:
            here, scale, damping, growth, steps, _ = state
            x, cost, gradient, normal = here
            scale = jnp.maximum(scale, jnp.diag(normal))
            step = -solve(normal + jnp.diag(damping * scale), gradient)
            there = quadratic_at(x + step)
            predicted, actual = -step @ (gradient + normal @ step / 2), cost - there[1]
            is_hidden = jnp.maximum(abs(actual), predicted) < eps**0.5 * cost
            gain = jnp.where(is_hidden, -step @ (gradient + there[2]) / 2, actual) / predicted
            is_taken = gain > 1e-4
            _, cost, gradient, normal = best = jax.tree.map(
                partial(jnp.where, is_taken), there, here
            )
            damping *= jnp.where(is_taken, jnp.maximum(1 - (2 * gain - 1) ** 3, 0.1), growth)
            has_converged = gradient @ solve(normal, gradient) <= 2 * ftol * cost
            return (
                best,
                scale,
                damping,
                jnp.where(is_taken, 2, 2 * growth),
                steps + 1,
                has_converged,
            )

        one = jnp.ones_like(start[0])
        first = quadratic_at(start), jnp.zeros_like(start), 1e-3 * one, 2 * one, 0, False
        last = jax.lax.while_loop(lambda s: ~s[5] & (s[4] < MOST_STEPS), advance, first)
        return last[0][0], last[5]

    return jax.vmap(fit)


def draw(fits: int) -> tuple[Array, Array, Array]:
    """The true parameters, starts that are read off the spectra, and those spectra."""
    rng = np.random.default_rng(0)
    true = rng.uniform([5, -1, 0.5, 0], [15, 1, 1, 2], (fits, 4))
    y = rng.normal(peak(np, true.T[..., None], POINTS), NOISE)
    starts = np.stack([np.ptp(y, 1), POINTS[y.argmax(1)], np.full(fits, 0.75), y.min(1)], 1)
    return true, starts, y


def reference(true: Array, y: Array) -> Array:
    """Gauss-Newton from the true parameters, in NumPy, with Jacobians by complex steps."""
    x = true
    for _ in range(20):
        nudged = peak(np, (x[:, None] + 1e-30j * np.eye(4)).transpose(2, 0, 1)[..., None], POINTS)
        columns, r = 1e30 * nudged.imag, nudged[:, 0].real - y
        x = x - np.linalg.solve(columns @ columns.mT, columns @ r[..., None])[..., 0]
    return x


def case(has_optimistix: bool, dtype: str) -> Case:
    true, starts, y = draw(min(FITS, DISTINCT))
    want = np.resize(reference(true, y.astype(dtype)), (FITS, 4))

    def check(x: Array, success: Array) -> None:
        require_form(x, want.shape, dtype)
        if not (error := abs(x - want).max()) <= TOLERANCE[dtype]:
            raise WrongResult(f"error {error:.1e}")
        if not success.all():
            raise WrongResult(f"{np.count_nonzero(~success)} fits failed")

    if has_optimistix:
        for_jax = [partial(with_optimistix, is_normal) for is_normal in (False, True)]
    else:
        for_jax = [partial(with_plain_jax, times) for times in (by_matmul, by_sums)]
    operands = [np.resize(x.astype(dtype), (FITS, x.shape[1])) for x in (starts, y)]
    spellings = {"lamina": [built_once(with_lamina)], "jax": [*map(built_once, for_jax)]}
    return Case(operands, spellings, check)


def run(session: Session) -> None:
    has_optimistix = find_spec("optimistix") is not None
    solver = (
        "Optimistix's `LevenbergMarquardt`, by QR or by Cholesky"
        if has_optimistix
        else "the same algorithm as Lamina's, written out, since Optimistix is missing"
    )
    table = Table(
        "Fits of a peak",
        f"{FITS:,} fits of 4 parameters to {len(POINTS)} points, which repeat {DISTINCT:,} "
        f"spectra. JAX's solver is {solver}.",
        {"peaks": partial(case, has_optimistix)},
        peers=("jax",),
        targets=[TARGETS[session.lamina.device]],
    )
    session.run_batched(table)
