"""A fit of a Gaussian peak that is written for one spectrum, and mapped over a million."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from ..case import Array, Case, WrongResult, require_form
from ..session import Session, Table
from ..targets import Target
from .programs import built_once
from .tracking import by_matmul, by_sums, mapped_step

FITS, DISTINCT, NOISE = 1_000_000, 1000, 0.3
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


def by_cholesky(jax: Any, a: Any, b: Any) -> Any:
    return jax.scipy.linalg.cho_solve((jax.numpy.linalg.cholesky(a), True), b)


def by_elimination(xp: Any, a: Any, b: Any) -> Any:
    """The same, written out so that a peer can fuse it."""
    rows = [*xp.concat([a, b[:, None]], axis=1)]
    for k in range(len(rows)):
        pivot = rows[k] / rows[k][k]
        rows = [pivot if i == k else row - row[k] * pivot for i, row in enumerate(rows)]
    return xp.stack([row[-1] for row in rows])


class Solver(NamedTuple):
    """Lamina's steps and its test of convergence, without its guards."""

    xp: Any
    jacobian: Any
    times: Callable[..., Any]
    solve: Callable[..., Any]

    def quadratic_at(self, t: Any, y: Any, x: Any) -> Any:
        r, j = peak(self.xp, x, t) - y, self.jacobian(partial(peak, self.xp))(x, t)
        return x, (r * r).sum() / 2, self.times(r[None], j)[0], self.times(j.T, j)

    def start(self, t: Any, y: Any, x: Any) -> Any:
        one = self.xp.ones_like(x[0])
        return self.quadratic_at(t, y, x), self.xp.zeros_like(x), 1e-3 * one, 2 * one, one < 0

    def advance(self, t: Any, y: Any, state: Any) -> Any:
        """A fit that has converged stays where it is."""
        xp, eps = self.xp, self.xp.finfo(y.dtype).eps
        here, scale, damping, growth, has_converged = state
        x, cost, gradient, normal = here
        scale = xp.maximum(scale, xp.diag(normal))
        step = -self.solve(normal + xp.diag(damping * scale), gradient)
        there = self.quadratic_at(t, y, x + step)
        predicted = -(step * (gradient + (normal * step).sum(1) / 2)).sum()
        actual = cost - there[1]
        is_hidden = xp.maximum(abs(actual), predicted) < eps**0.5 * cost
        gain = xp.where(is_hidden, -(step * (gradient + there[2])).sum() / 2, actual) / predicted
        is_taken = (gain > 1e-4) & ~has_converged
        best = tuple(xp.where(is_taken, there[i], old) for i, old in enumerate(here))
        _, cost, gradient, normal = best
        damping = damping * xp.where(is_taken, xp.clip(1 - (2 * gain - 1) ** 3, 0.1), growth)
        ftol = 1e-7 if eps > 1e-10 else 1e-14
        has_converged = (gradient * self.solve(normal, gradient)).sum() <= 2 * ftol * cost
        return best, scale, damping, xp.where(is_taken, 2, 2 * growth), has_converged


def with_plain_jax(is_written_out: bool, jax: Any) -> Any:
    solver = Solver(jax.numpy, jax.jacfwd, by_matmul, partial(by_cholesky, jax))
    if is_written_out:
        solver = solver._replace(times=by_sums, solve=partial(by_elimination, jax.numpy))

    def fit(start: Any, y: Any) -> Any:
        t = POINTS.astype(y.dtype)
        last, _ = jax.lax.while_loop(
            lambda carry: ~carry[0][-1] & (carry[1] < MOST_STEPS),
            lambda carry: (solver.advance(t, y, carry[0]), carry[1] + 1),
            (solver.start(t, y, start), 0),
        )
        return last[0][0], last[-1]

    return jax.vmap(fit)


def with_torch(torch: Any) -> Any:
    """Compiled only: eager PyTorch would keep gigabytes of temporaries."""

    def by_point(model: Any) -> Any:
        """torch.compile fails on jacfwd here, and jacrev would go back 25 times over all points."""
        return torch.func.vmap(torch.func.grad(model), (None, 0))

    solver = Solver(torch, by_point, by_sums, partial(by_elimination, torch))
    start, advance = (
        mapped_step(torch, True, f, (None, 0, 0)) for f in (solver.start, solver.advance)
    )

    def fit(starts: Any, ys: Any) -> Any:
        t = ys.new_tensor(POINTS)
        state = start(t, ys, starts)
        for _ in range(MOST_STEPS):
            if (state := advance(t, ys, state))[-1].all():
                break
        return state[0][0], state[-1]

    return fit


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
        for_jax = [partial(with_plain_jax, is_written_out) for is_written_out in (False, True)]
    operands = [np.resize(x.astype(dtype), (FITS, x.shape[1])) for x in (starts, y)]
    spellings = {"lamina": [built_once(with_lamina)], "jax": [*map(built_once, for_jax)]}
    spellings["torch-compile"] = [built_once(with_torch)]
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
        f"spectra. JAX's solver is {solver}. PyTorch has Lamina's algorithm, "
        "and compiles one step.",
        {"peaks": partial(case, has_optimistix)},
        peers=("torch-compile", "jax"),
        targets=[TARGETS[session.lamina.device]],
    )
    session.run_batched(table)
