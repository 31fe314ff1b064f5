"""Loops that are written for one problem and mapped, so that each item stops by itself."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..case import Array, Case, WrongResult, require_form
from ..contenders import Lamina
from ..session import CHECKING, Session, Table
from ..targets import Target
from .programs import built_once
from .tracking import mapped_step, torch_spellings

ITEMS, MEAN_STEPS, MOST_STEPS = 100_000, 7, 40
LINKS = (0.16, 0.2, 0.2, 0.22, 0.2, 0.2, 0.13)
REST = (0, 0.6, 0, -1.2, 0, 0.6, 0)
TOLERANCE = 1e-4  # in metres
TARGETS = {"cpu": Target(10), "cuda": Target(20)}
FIXED = "lamina-fixed"


def by_solve(xp: Any, j: Any, damping: Any, miss: Any) -> Any:
    """j^T (j j^T + damping)^-1 miss."""
    return j.T @ xp.linalg.solve(j @ j.T + damping * xp.eye(3, dtype=j.dtype), miss)


def by_formula(xp: Any, j: Any, damping: Any, miss: Any) -> Any:
    """The same by Cramer's rule, written out so that a peer can fuse it."""
    a, b, c = (j[:, None] * j).sum(2) + damping * xp.diag(xp.ones_like(miss))
    adjugate = xp.stack([xp.linalg.cross(x, y) for x, y in ((b, c), (c, a), (a, b))])
    solution = (adjugate * miss).sum(1) / (adjugate[0] * a).sum()
    return (j * solution[:, None]).sum(0)


def one_by_one(f: Callable[[Any], Any], x: Any) -> Any:
    return [f(entry) for entry in x]


def at_once(f: Callable[[Any], Any], x: Any) -> Any:
    return f(x)


class Arm(NamedTuple):
    """Seven joints that twist and bend in turn, moved by damped Gauss-Newton steps."""

    xp: Any
    jacfwd: Any
    solve: Callable[..., Any] = by_solve
    of_each: Callable[..., Any] = one_by_one

    def hand(self, angles: Any) -> Any:
        cos, sin = (self.of_each(f, angles) for f in (self.xp.cos, self.xp.sin))
        x, y, z = 0.05, 0.0, 0.0
        for joint in reversed(range(len(LINKS))):
            c, s, z = cos[joint], sin[joint], z + LINKS[joint]
            if joint % 2:
                x, z = c * x + s * z, c * z - s * x
            else:
                x, y = c * x - s * y, s * x + c * y
        return self.xp.stack([x, y, z])

    def step(self, target: Any, angles: Any, miss: Any) -> Any:
        damping = (miss * miss).sum() / 2 + 1e-4
        angles = angles + self.solve(self.xp, self.jacfwd(self.hand)(angles), damping, miss)
        return angles, target - self.hand(angles)

    def reach(self, while_loop: Any, rest: Any, target: Any) -> Any:
        def is_short(state: Any) -> Any:
            return ((state[1] * state[1]).sum() > TOLERANCE**2) & (state[2] < MOST_STEPS)

        def step(state: Any) -> Any:
            return *self.step(target, *state[:2]), state[2] + 1

        return while_loop(is_short, step, (rest, target - self.hand(rest), 0))[0]


def with_lamina(lm: Any) -> Any:
    while_loop = partial(lm.while_loop, max_steps=MOST_STEPS)
    return lm.compile(lm.vmap(partial(Arm(lm, lm.jacfwd).reach, while_loop), (None, 0)))


def with_jax(spelling: tuple[Any, ...], jax: Any) -> Any:
    arm = Arm(jax.numpy, jax.jacfwd, *spelling)
    return jax.vmap(partial(arm.reach, jax.lax.while_loop), (None, 0))


def with_torch(compiles: bool, torch: Any) -> Any:
    arm = Arm(torch, torch.func.jacrev, by_formula, at_once)

    def step(target: Any, angles: Any, miss: Any) -> Any:
        is_short = (miss * miss).sum() > TOLERANCE**2
        moved, left = arm.step(target, angles, miss)
        return torch.where(is_short, moved, angles), torch.where(is_short, left, miss), is_short

    step = mapped_step(torch, compiles, step)

    def reach(rest: Any, targets: Any) -> Any:
        angles, misses = rest.repeat(len(targets), 1), targets - arm.hand(rest)
        for _ in range(MOST_STEPS):
            angles, misses, have_moved = step(targets, angles, misses)
            if not have_moved.any():
                break
        return angles

    return reach


def draw(dtype: str) -> list[Array]:
    """The angles at rest, and targets that can be reached."""
    poses = np.random.default_rng(0).uniform(-2, 2, (len(LINKS), ITEMS))
    return [np.array(REST, dtype), np.ascontiguousarray(Arm(np, None).hand(poses).T, dtype)]


def arm_case(dtype: str) -> Case:
    operands = draw(dtype)

    def check(angles: Array) -> None:
        """A few searches run out of steps."""
        require_form(angles, (ITEMS, len(LINKS)), dtype)
        misses = np.linalg.norm(Arm(np, None).hand(angles.T.astype(float)).T - operands[1], axis=1)
        if not (share := np.mean(misses < 1.1 * TOLERANCE)) >= 0.98:
            raise WrongResult(f"only {share:.1%} of the targets are reached")

    spellings = (by_solve, at_once), (by_formula, at_once), (by_formula, one_by_one)
    for_jax = [built_once(partial(with_jax, spelling)) for spelling in spellings]
    others = {"jax": for_jax, **torch_spellings(with_torch)}
    return Case(operands, {"lamina": [built_once(with_lamina)], **others}, check)


# ---- Against a fixed number of steps ----


def kepler_step(xp: Any, mean: Any, anomaly: Any) -> Any:
    """Newton's method for Kepler's equation, at an eccentricity of a half."""
    return anomaly - (anomaly - xp.sin(anomaly) / 2 - mean) / (1 - xp.cos(anomaly) / 2)


def root_step(xp: Any, a: Any, x: Any) -> Any:
    """Towards the positive root of x^2 + x = a."""
    return (x + xp.linalg.solve(x + xp.eye(x.shape[-1], dtype=x.dtype), a)) / 2


def draw_angles(rng: np.random.Generator) -> Array:
    return rng.uniform(-3, 3, ITEMS)


def draw_matrices(size: int, rng: np.random.Generator) -> Array:
    a = rng.normal(size=(ITEMS, size, size))
    return a @ a.swapaxes(1, 2) / size**2 + np.eye(size)


ITERATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Array]]] = {
    "kepler": (kepler_step, draw_angles),
    "root n=3": (root_step, partial(draw_matrices, 3)),
    "root n=8": (root_step, partial(draw_matrices, 8)),
}


def iterated(step: Callable[..., Any], is_fixed: bool, lm: Any) -> Any:
    def one(a: Any, count: Any) -> Any:
        count = MEAN_STEPS if is_fixed else count
        return lm.fori_loop(0, count, lambda _, x: step(lm, a, x), a, MOST_STEPS)

    return lm.compile(lm.vmap(one))


def iteration_case(step: Callable[..., Any], draw_items: Callable[..., Array], dtype: str) -> Case:
    rng = np.random.default_rng(0)
    items = draw_items(rng).astype(dtype)
    counts = np.minimum(rng.geometric(1 / MEAN_STEPS, ITEMS), MOST_STEPS).astype(np.int32)
    history = [items[:1000].astype(float)]
    for _ in range(MOST_STEPS):
        history.append(step(np, history[0], history[-1]))
    wanted = history[MEAN_STEPS], np.array([history[n][i] for i, n in enumerate(counts[:1000])])

    def check(result: Array) -> None:
        """The first items, after either number of steps."""
        require_form(result, items.shape, dtype)
        error = min(np.abs(result[:1000] - want).max() for want in wanted)
        if not error <= 1000 * np.finfo(dtype).eps:
            raise WrongResult(f"error {error:.1e}")

    ours, fixed = (built_once(partial(iterated, step, is_fixed)) for is_fixed in (False, True))
    return Case([items, counts], {"lamina": [ours], FIXED: [fixed]}, check)


def run(session: Session) -> None:
    ours = session.lamina
    table = Table(
        "Inverse kinematics",
        f"A 7-joint arm reaches for {ITEMS:,} targets, each in up to {MOST_STEPS} steps with "
        f"`jacfwd`. The peers also have their 3 × 3 solve written out, and PyTorch takes `jacrev`, "
        f"and compiles one step. {CHECKING}",
        {"arm": arm_case},
        peers=("torch", "torch-compile", "jax"),
        targets=[TARGETS[ours.device]],
    )
    session.run_batched(table)

    fixed = Lamina(ours.device, ours.settings, f"{MEAN_STEPS} fixed steps")
    fixed.key = FIXED
    table = Table(
        "Loops that stop, against fixed steps",
        f"{ITEMS:,} items each take a geometrically distributed number of steps: {MEAN_STEPS} on "
        f"average, and {MOST_STEPS} at most.",
        {name: partial(iteration_case, *each) for name, each in ITERATIONS.items()},
        peers=(FIXED,),
        targets=[Target(0.4, floor=0.4, against=(fixed.name,))],
    )
    session.run_between(ours, [fixed], table)
