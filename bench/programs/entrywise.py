"""Programs that are written entry by entry. Every operand and result has the batch first."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from ..case import Array
from . import Program, models
from .ops import Ops

# Each link's length, twist and offset, as Denavit and Hartenberg define them.
LINKS = [(0, 1, 0.09), (-0.42, 0, 0), (-0.39, 0, 0), (0, 1, 0.11), (0, -1, 0.09), (0, 0, 0.08)]
STEP = 0.1  # seconds


def columns(x: Any) -> list[Any]:
    return [x[:, i] for i in range(x.shape[1])]


def matrix(ops: Ops, rows: Sequence[Sequence[Any]], like: Any) -> Any:
    """Stacks entries, of which some are plain numbers."""

    def full(entry: Any) -> Any:
        return ops.xp.full_like(like, entry) if isinstance(entry, int | float) else entry

    return ops.xp.stack([ops.xp.stack([full(entry) for entry in row], -1) for row in rows], -2)


def sandwich(ops: Ops, a: Any, middle: Any) -> Any:
    return ops.matmul(ops.matmul(a, middle), a.mT)


def normalized(ops: Ops, x: Any) -> Any:
    return x / ops.xp.sqrt((x * x).sum(-1))[:, None]


def rotation_of(ops: Ops, quaternion: Any) -> Any:
    w, x, y, z = columns(quaternion)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    return matrix(ops, rows, w)


def arm(ops: Ops, angles: Any) -> Any:
    """The pose of the hand of an arm with six joints."""
    pose = None
    for angle, (length, twist, offset) in zip(columns(angles), LINKS, strict=True):
        c, s = ops.xp.cos(angle), ops.xp.sin(angle)
        turn = matrix(ops, [[c, -s, 0, 0], [s, c, 0, 0], [0, 0, 1, offset], [0, 0, 0, 1]], c)
        flat = 1 - abs(twist)
        shift: list[list[float]] = [[1, 0, 0, length], [0, flat, -twist, 0], [0, twist, flat, 0]]
        link = ops.matmul(turn, matrix(ops, [*shift, [0, 0, 0, 1]], c))
        pose = link if pose is None else ops.matmul(pose, link)
    return (pose,)


def attitude(ops: Ops, quaternion: Any, spin: Any, inertia: Any) -> Any:
    """Turns a rigid body for one step: its quaternion, and its inertia in the world's axes."""
    (w, x, y, z), (p, q, r) = columns(quaternion), columns(spin * (STEP / 2))
    turned = [w - x * p - y * q - z * r, x + w * p + y * r - z * q]
    turned += [y + w * q + z * p - x * r, z + w * r + x * q - y * p]
    quaternion = normalized(ops, ops.xp.stack(turned, -1))
    rotation = rotation_of(ops, quaternion)
    return quaternion, ops.matmul(rotation * inertia[:, None, :], rotation.mT)


def neo_hookean(ops: Ops, edges: Any, rest_inverse: Any) -> Any:
    """A tetrahedron's energy density, and the forces on three of its corners."""
    f = ops.matmul(edges, rest_inverse)

    def cofactor(i: int, j: int) -> Any:
        a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
        return f[:, a, c] * f[:, b, d] - f[:, a, d] * f[:, b, c]

    cofactors = matrix(ops, [[cofactor(i, j) for j in range(3)] for i in range(3)], f[:, 0, 0])
    volume = (f[:, 0] * cofactors[:, 0]).sum(-1)
    strain = ops.xp.log(volume)
    energy = 0.5 * ((f * f).sum((1, 2)) - 3) - strain + 2 * strain * strain
    stress = f + ((4 * strain - 1) / volume)[:, None, None] * cofactors
    return energy, -ops.matmul(stress, rest_inverse.mT)


def radar_step(ops: Ops, mean: Any, cov: Any, seen: Any) -> Any:
    """An extended Kalman filter for a turning vehicle, whose range and direction are seen."""
    x, y, speed, heading, rate = columns(mean)
    c, s = STEP * ops.xp.cos(heading), STEP * ops.xp.sin(heading)
    rows: list[list[Any]] = [[1, 0, c, -speed * s, 0], [0, 1, s, speed * c, 0], [0, 0, 1, 0, 0]]
    f = matrix(ops, [*rows, [0, 0, 0, 1, STEP], [0, 0, 0, 0, 1]], x)
    x, y = x + speed * c, y + speed * s
    mean = ops.xp.stack([x, y, speed, heading + STEP * rate, rate], -1)
    cov = sandwich(ops, f, cov) + 0.01 * ops.eye(5, cov)
    distance = ops.xp.sqrt(x * x + y * y)
    h = matrix(ops, [[x / distance, y / distance, 0, 0, 0], [-y / (x * x), 1 / x, 0, 0, 0]], x)
    cross = ops.matmul(h, cov)
    gain = ops.cho_solve(ops.cholesky(ops.matmul(cross, h.mT) + 0.1 * ops.eye(2, cov)), cross).mT
    innovation = seen - ops.xp.stack([distance, y / x], -1)
    return mean + ops.matvec(gain, innovation), cov - ops.matmul(gain, cross)


def markov_step(ops: Ops, belief: Any, log_likelihoods: Any, transitions: Any) -> Any:
    """A hidden Markov filter's next belief, and the logarithm of the evidence."""
    weights = belief * ops.xp.exp(log_likelihoods)
    evidence = weights.sum(-1)
    return ops.matvec(transitions.mT, weights / evidence[:, None]), ops.xp.log(evidence)


def riccati_step(ops: Ops, state: Any, steering: Any, cost: Any) -> Any:
    """A step back in a car's regulator: the gain for its throttle and wheel, and the cost to go."""
    _, _, heading, speed = columns(state)
    c, s = STEP * ops.xp.cos(heading), STEP * ops.xp.sin(heading)
    turn = STEP * ops.xp.sin(steering) / ops.xp.cos(steering)
    rows: list[list[Any]] = [[1, 0, -speed * s, c], [0, 1, speed * c, s], [0, 0, 1, turn]]
    a = matrix(ops, [*rows, [0, 0, 0, 1]], c)
    b = matrix(ops, [[0, 0], [0, 0], [0, speed * (STEP + turn * turn / STEP)], [STEP, 0]], c)
    pulled = ops.matmul(b.mT, cost)
    cross = ops.matmul(pulled, a)
    gain = ops.cho_solve(ops.cholesky(ops.matmul(pulled, b) + 0.1 * ops.eye(2, cost)), cross)
    return gain, ops.eye(4, cost) + sandwich(ops, a.mT, cost) - ops.matmul(cross.mT, gain)


def splat(ops: Ops, centre: Any, quaternion: Any, log_scales: Any) -> Any:
    """A Gaussian as a camera sees it: its place, and the inverse of its covariance there."""
    axes = rotation_of(ops, normalized(ops, quaternion)) * ops.xp.exp(log_scales)[:, None, :]
    x, y, z = columns(centre)
    u, v = x / z, y / z
    seen = ops.matmul(matrix(ops, [[1 / z, 0, -u / z], [0, 1 / z, -v / z]], z), axes)
    cov = ops.matmul(seen, seen.mT) + 0.3 * ops.eye(2, seen)
    a, b, c = cov[:, 0, 0], cov[:, 0, 1], cov[:, 1, 1]
    return ops.xp.stack([u, v], -1), ops.xp.stack([c, -b, a], -1) / (a * c - b * b)[:, None]


def optical_flow(ops: Ops, patch: Any, change: Any) -> Any:
    """Lucas and Kanade's motion of a 5 by 5 patch, and Shi and Tomasi's measure of its texture."""
    across, down = patch[:, 1:4, 2:] - patch[:, 1:4, :3], patch[:, 2:, 1:4] - patch[:, :3, 1:4]

    def total(a: Any, b: Any) -> Any:
        return (a * b).sum((1, 2))

    a, b, c = total(across, across) + 1, total(across, down), total(down, down) + 1
    p, q = total(across, change), total(down, change)
    motion = ops.xp.stack([b * q - c * p, b * p - a * q], -1) * (2 / (a * c - b * b))[:, None]
    return motion, (a + c - ops.xp.sqrt((a - c) ** 2 + 4 * b * b)) / 2


Draw = Callable[[Generator, int], Array]  # of an operand, for a batch


def near(centre: float, *shape: int) -> Draw:
    return lambda rng, batch: centre + rng.uniform(-1, 1, (batch, *shape))


def near_identity(n: int) -> Draw:
    """Symmetric and positive definite."""

    def draw(rng: Generator, batch: int) -> Array:
        noise = rng.uniform(-1, 1, (batch, n, n)) / (4 * math.sqrt(n))
        return np.asarray(np.eye(n) + (noise + noise.mT) / 2)

    return draw


def misfit(model: Callable[..., Any], ops: Ops, *operands: Any) -> Any:
    """Not from zero, since a rotation's entries have a constant sum of squares."""
    return sum(((result - 0.5) ** 2).sum() for result in model(ops, *operands))


def program(name: str, model: Callable[..., Any], *draws: Draw, gpu_batch: int = 2**20) -> Program:
    return Program(
        name,
        model,
        partial(misfit, model),
        lambda rng, batch: [draw(rng, batch) for draw in draws],
        argnums=tuple(range(len(draws))),
        batch_axes=(0,) * len(draws),
        cpu_batch=16_384,
        gpu_batch=gpu_batch,
        is_tiny=True,
    )


def kalman_step(n: int, m: int, gpu_batch: int) -> Program:
    square = near_identity(n)
    draws = near(0, n), square, near(0, m), square, square, near(0, m, n), near_identity(m)
    return program(f"kalman {n}x{m}", models.kalman_step, *draws, gpu_batch=gpu_batch)


ENTRYWISE = (
    program("riccati-step", riccati_step, near(2, 4), near(0), near_identity(4)),
    program("radar-step", radar_step, near(3, 5), near_identity(5), near(2, 2)),
    program("arm", arm, near(0, 6)),
    program("splat", splat, near(3, 3), near(2, 4), near(0, 3)),
    program("attitude", attitude, near(2, 4), near(0, 3), near(2, 3)),
    program("neo-hookean", neo_hookean, near_identity(3), near_identity(3)),
    program("optical-flow", optical_flow, near(1, 5, 5), near(0, 3, 3)),
    program("markov-step", markov_step, near(2, 5), near(-2, 5), near(2, 5, 5)),
    kalman_step(4, 2, gpu_batch=2**19),
    kalman_step(8, 4, gpu_batch=2**17),
)
