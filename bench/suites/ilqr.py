"""An iteration of iLQR that is written for one cart-pole, with `jacfwd`, and mapped over many."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..case import Array, Case, WrongResult, require_form
from ..session import Session, Table
from ..targets import Target
from .programs import built_once
from .tracking import by_matmul, by_sums, mapped_step, torch_spellings

PROBLEMS, STEPS, INTERVAL = 1000, 50, 0.02
TARGETS = {"cpu": Target(8), "cuda": Target(15)}
TOLERANCE = {"float32": 1e-3, "float64": 1e-10}

CART, POLE, LENGTH, GRAVITY = 1.0, 0.1, 0.5, 9.81
# The cost is a weighted sum of squares, of each state and force, and of the last state.
RUNNING, EFFORT, FINAL = np.array([1, 10, 0.1, 0.1]), 0.1, np.array([10.0, 100, 10, 10])
FRACTIONS = np.array([1, 0.5, 0.25, 0.125])  # of the full step, which the line search tries


def move(xp: Any, x: Any, force: Any) -> Any:
    """By Euler's method. The angle is from upright."""
    place, angle, speed, spin = x
    sin, cos = xp.sin(angle), xp.cos(angle)
    push = (force + POLE * LENGTH * spin**2 * sin) / (CART + POLE)
    turning = (GRAVITY * sin - cos * push) / (LENGTH * (4 / 3 - POLE / (CART + POLE) * cos**2))
    speeding = push - POLE * LENGTH / (CART + POLE) * turning * cos
    changes = zip((place, angle, speed, spin), (speed, spin, speeding, turning), strict=True)
    return xp.stack([value + INTERVAL * rate for value, rate in changes])


class Planner(NamedTuple):
    xp: Any
    jacfwd: Any
    scan: Any
    vmap: Any
    times: Callable[..., Any] = by_matmul
    linearizes_first: bool = False  # every step at once, before the scan

    def linearize(self, x: Any, u: Any) -> Any:
        return self.jacfwd(partial(move, self.xp), (0, 1))(x, u)

    def step_back(self, weights: Any, value: Any, nominal: Any) -> Any:
        """Of the Riccati recursion. The weights are the running ones, and their matrix."""
        (slope, curvature), (x, u, jacobians), times = value, nominal, self.times
        a, b = jacobians or self.linearize(x, u)
        pulled = times(curvature, b[:, None])[:, 0]
        q_u, q_uu = EFFORT * u + (b * slope).sum(), EFFORT + (b * pulled).sum()
        q_x, q_ux = weights[0] * x + times(slope[None], a)[0], times(pulled[None], a)[0]
        q_xx = weights[1] + times(a.T, times(curvature, a))
        feedforward, feedback = -q_u / q_uu, -q_ux / q_uu
        value = q_x + feedforward * q_ux, q_xx + feedback[:, None] * q_ux
        return value, (feedforward, feedback)

    def step_on(self, running: Any, fraction: Any, carry: Any, nominal: Any) -> Any:
        (x, cost), (old_x, old_u, (feedforward, feedback)) = carry, nominal
        u = old_u + fraction * feedforward + (feedback * (x - old_x)).sum()
        cost, x = cost + (running * x**2).sum() + EFFORT * u**2, move(self.xp, x, u)
        return (x, cost), (x, u)

    def gains(self, xs: Any, us: Any) -> Any:
        running, final = (w.astype(xs.dtype) for w in (RUNNING, FINAL))
        jacobians = self.vmap(self.linearize)(xs[:-1], us) if self.linearizes_first else ()
        step, last = partial(self.step_back, (running, np.diag(running))), final * xs[-1]
        return self.scan(step, (last, np.diag(final)), (xs[:-1], us, jacobians), reverse=True)[1]

    def roll_out(self, xs: Any, us: Any, gains: Any, fraction: Any) -> Any:
        """The cost, the states and the forces, with this much of the feedforward."""
        running, final = (w.astype(xs.dtype) for w in (RUNNING, FINAL))
        step, start = partial(self.step_on, running, fraction), self.xp.zeros_like(fraction)
        (x, cost), (states, forces) = self.scan(step, (xs[0], start), (xs[:-1], us, gains))
        return (cost + (final * x**2).sum()) / 2, states, forces

    def iterate(self, xs: Any, us: Any) -> Any:
        roll_out = partial(self.roll_out, xs, us, self.gains(xs, us))
        fractions = self.xp.asarray(FRACTIONS, dtype=xs.dtype)
        costs = self.vmap(lambda fraction: roll_out(fraction)[0])(fractions)
        return roll_out(fractions[costs.argmin()])


def with_lamina(lm: Any) -> Any:
    return lm.compile(lm.vmap(Planner(lm, lm.jacfwd, lm.scan, lm.vmap).iterate))


def with_jax(spelling: tuple[Any, ...], jax: Any) -> Any:
    return jax.vmap(Planner(jax.numpy, jax.jacfwd, jax.lax.scan, jax.vmap, *spelling).iterate)


def with_torch(compiles: bool, torch: Any) -> Any:
    """It keeps the trajectory of every fraction, which saves a third loop."""
    planner = Planner(torch, torch.func.jacrev, None, None, by_sums)
    step_back = mapped_step(torch, compiles, planner.step_back, (None, 0, 0))
    each_fraction = torch.func.vmap(planner.step_on, (None, 0, 0, None))
    step_on = mapped_step(torch, compiles, each_fraction, (None, None, 0, 0))

    def iterate(xs: Any, us: Any) -> Any:
        running, final, fractions = map(xs.new_tensor, (RUNNING, FINAL, FRACTIONS))
        nominals = [*zip(xs.unbind(1), us.unbind(1), strict=False)]
        value = final * xs[:, -1], final.diag().repeat(len(xs), 1, 1)
        weights, gains, steps = (running, running.diag()), [], []
        for x, u in reversed(nominals):
            value, gain = step_back(weights, value, (x, u, ()))
            gains.append(gain)
        carry = xs[:, :1].repeat(1, len(fractions), 1), xs.new_zeros(len(xs), len(fractions))
        for x, u in nominals:
            carry, step = step_on(running, fractions, carry, (x, u, gains.pop()))
            steps.append(step)
        costs = (carry[1] + (final * carry[0] ** 2).sum(-1)) / 2
        best = torch.arange(len(xs), device=xs.device), costs.argmin(1)
        return costs[best], *(torch.stack(each, 2)[best] for each in zip(*steps, strict=True))

    return iterate


def reference_gains(xs: Array, us: Array) -> list[tuple[Array, Array]]:
    """In NumPy, with Jacobians by complex steps."""
    slope, curvature, gains = (FINAL * xs[:, -1])[..., None], np.diag(FINAL), []
    weights = np.append(RUNNING, EFFORT)
    for t in reversed(range(STEPS)):
        z = np.column_stack([xs[:, t], us[:, t]])
        nudged = (z[:, None] + 1e-30j * np.eye(5)).T
        f = 1e30 * move(np, nudged[:4], nudged[4]).imag.transpose(2, 0, 1)
        q, qq = (weights * z)[..., None] + f.mT @ slope, np.diag(weights) + f.mT @ curvature @ f
        feedforward, feedback = -q[:, 4:] / qq[:, 4:, 4:], -qq[:, 4:, :4] / qq[:, 4:, 4:]
        slope = q[:, :4] + qq[:, :4, 4:] @ feedforward
        curvature = qq[:, :4, :4] + qq[:, :4, 4:] @ feedback
        gains.append((feedforward[:, 0, 0], feedback[:, 0]))
    return gains[::-1]


def reference(xs: Array, us: Array) -> tuple[Array, Array, Array]:
    """The costs, states and forces of each fraction."""
    x, states, forces = np.tile(xs[:, 0], (len(FRACTIONS), 1, 1)), [], []
    cost = np.zeros(x.shape[:2])
    for t, (feedforward, feedback) in enumerate(reference_gains(xs, us)):
        u = us[:, t] + FRACTIONS[:, None] * feedforward + (feedback * (x - xs[:, t])).sum(-1)
        cost, x = cost + x**2 @ RUNNING + EFFORT * u**2, move(np, x.T, u.T).T
        states.append(x)
        forces.append(u)
    return (cost + x**2 @ FINAL) / 2, np.stack(states, 2), np.stack(forces, 2)


def draw(problems: int) -> list[Array]:
    """The poles start tilted, and fall under random forces."""
    rng = np.random.default_rng(0)
    xs, us = (
        [rng.normal(0, [0.5, 0.1, 0.2, 0.2], (problems, 4))],
        rng.normal(size=(problems, STEPS)),
    )
    for u in us.T:
        xs.append(move(np, xs[-1].T, u).T)
    return [np.stack(xs, 1), us]


def agrees(operands: list[Array], dtype: str) -> Callable[..., None]:
    """Where two fractions are as good as each other, either will do."""
    wanted = reference(*(x.astype(float) for x in operands))

    def check(*results: Array) -> None:
        errors = [wanted[0] / wanted[0].min(0) - 1]
        for got, want in zip(results, wanted, strict=True):
            require_form(got, want.shape[1:], dtype)
            each = tuple(range(2, want.ndim))
            errors.append(abs(got - want).max(each) / abs(want).max(each))
        if not (error := np.max(errors, 0).min(0).max()) <= TOLERANCE[dtype]:
            raise WrongResult(f"relative error {error:.1e}")

    return check


def case(dtype: str) -> Case:
    operands = [x.astype(dtype) for x in draw(PROBLEMS)]
    for_jax = [(times, first) for times in (by_matmul, by_sums) for first in (False, True)]
    spellings = {
        "lamina": [built_once(with_lamina)],
        "jax": [built_once(partial(with_jax, spelling)) for spelling in for_jax],
        **torch_spellings(with_torch),
    }
    return Case(operands, spellings, agrees(operands, dtype))


def run(session: Session) -> None:
    table = Table(
        "An iteration of iLQR",
        f"{PROBLEMS:,} cart-poles, over {STEPS} steps: the backward pass, a line search among "
        f"{len(FRACTIONS)} step lengths, and the new trajectory. JAX also has its small products "
        "written out, and its Jacobians taken before the scan. PyTorch takes `jacrev`, and "
        "compiles one step of each loop.",
        {"cart-pole": case},
        peers=("torch", "torch-compile", "jax"),
        targets=[TARGETS[session.lamina.device]],
    )
    session.run_batched(table)
