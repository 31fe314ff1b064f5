"""Programs that are written entry by entry. Every operand and result has the batch first."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..case import Array, random_array
from . import models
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


def arm(ops: Ops, angles: Any) -> Any:
    """The pose of the hand of an arm with six joints."""
    pose = None
    for angle, (length, twist, offset) in zip(columns(angles), LINKS, strict=True):
        c, s = ops.xp.cos(angle), ops.xp.sin(angle)
        turn = matrix(ops, [[c, -s, 0, 0], [s, c, 0, 0], [0, 0, 1, offset], [0, 0, 0, 1]], c)
        flat = 1 - abs(twist)
        shift: list[list[float]] = [[1, 0, 0, length], [0, flat, -twist, 0], [0, twist, flat, 0]]
        link = turn @ matrix(ops, [*shift, [0, 0, 0, 1]], c)
        pose = link if pose is None else pose @ link
    return (pose,)


def attitude(ops: Ops, quaternion: Any, spin: Any, inertia: Any) -> Any:
    """Turns a rigid body for one step: its quaternion, and its inertia in the world's axes."""
    (w, x, y, z), (p, q, r) = columns(quaternion), columns(spin * (STEP / 2))
    turned = [w - x * p - y * q - z * r, x + w * p + y * r - z * q]
    turned += [y + w * q + z * p - x * r, z + w * r + x * q - y * p]
    quaternion = ops.xp.stack(turned, -1)
    quaternion = quaternion / ops.xp.sqrt((quaternion * quaternion).sum(-1))[:, None]
    w, x, y, z = columns(quaternion)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    rotation = matrix(ops, rows, w)
    return quaternion, (rotation * inertia[:, None, :]) @ rotation.mT


def neo_hookean(ops: Ops, edges: Any, rest_inverse: Any) -> Any:
    """A tetrahedron's energy density, and the forces on three of its corners."""
    f = edges @ rest_inverse

    def cofactor(i: int, j: int) -> Any:
        a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
        return f[:, a, c] * f[:, b, d] - f[:, a, d] * f[:, b, c]

    cofactors = matrix(ops, [[cofactor(i, j) for j in range(3)] for i in range(3)], f[:, 0, 0])
    volume = (f[:, 0] * cofactors[:, 0]).sum(-1)
    strain = ops.xp.log(volume)
    energy = 0.5 * ((f * f).sum((1, 2)) - 3) - strain + 2 * strain * strain
    stress = f + ((4 * strain - 1) / volume)[:, None, None] * cofactors
    return energy, -(stress @ rest_inverse.mT)


def radar_step(ops: Ops, mean: Any, cov: Any, seen: Any) -> Any:
    """An extended Kalman filter for a turning vehicle, whose range and direction are seen."""
    x, y, speed, heading, rate = columns(mean)
    c, s = STEP * ops.xp.cos(heading), STEP * ops.xp.sin(heading)
    rows: list[list[Any]] = [[1, 0, c, -speed * s, 0], [0, 1, s, speed * c, 0], [0, 0, 1, 0, 0]]
    f = matrix(ops, [*rows, [0, 0, 0, 1, STEP], [0, 0, 0, 0, 1]], x)
    x, y = x + speed * c, y + speed * s
    mean = ops.xp.stack([x, y, speed, heading + STEP * rate, rate], -1)
    cov = f @ cov @ f.mT + 0.01 * ops.eye(5, cov)
    distance = ops.xp.sqrt(x * x + y * y)
    h = matrix(ops, [[x / distance, y / distance, 0, 0, 0], [-y / (x * x), 1 / x, 0, 0, 0]], x)
    cross = h @ cov
    gain = ops.cho_solve(ops.cholesky(cross @ h.mT + 0.1 * ops.eye(2, cov)), cross).mT
    innovation = seen - ops.xp.stack([distance, y / x], -1)
    return mean + ops.matvec(gain, innovation), cov - gain @ cross


def markov_step(ops: Ops, belief: Any, log_likelihoods: Any, transitions: Any) -> Any:
    """A hidden Markov filter's next belief, and the logarithm of the evidence."""
    weights = belief * ops.xp.exp(log_likelihoods)
    evidence = weights.sum(-1)
    return ops.matvec(transitions.mT, weights / evidence[:, None]), ops.xp.log(evidence)


# Makes an operand, from a batch, a dtype and a seed.
Draw = Callable[[int, str, int], Array]


def near(centre: float, *shape: int) -> Draw:
    return lambda batch, dtype, seed: centre + random_array((batch, *shape), dtype, seed)


def near_identity(n: int) -> Draw:
    """Symmetric and positive definite."""

    def draw(batch: int, dtype: str, seed: int) -> Array:
        noise = random_array((batch, n, n), dtype, seed) / (4 * math.sqrt(n))
        return np.ascontiguousarray(np.eye(n, dtype=dtype) + (noise + noise.mT) / 2)

    return draw


@dataclass(frozen=True)
class Entrywise:
    function: Callable[..., Any]
    draws: Sequence[Draw]

    def operands(self, batch: int, dtype: str) -> list[Array]:
        return [draw(batch, dtype, seed) for seed, draw in enumerate(self.draws)]


def kalman_step(n: int, m: int) -> Entrywise:
    square = near_identity(n)
    draws = [near(0, n), square, near(0, m), square, square, near(0, m, n), near_identity(m)]
    return Entrywise(models.kalman_step, draws)


ENTRYWISE = {
    "arm": Entrywise(arm, [near(0, 6)]),
    "attitude": Entrywise(attitude, [near(2, 4), near(0, 3), near(2, 3)]),
    "neo-hookean": Entrywise(neo_hookean, [near_identity(3), near_identity(3)]),
    "radar-step": Entrywise(radar_step, [near(3, 5), near_identity(5), near(2, 2)]),
    "markov-step": Entrywise(markov_step, [near(2, 5), near(-2, 5), near(2, 5, 5)]),
    "kalman-step 4x2": kalman_step(4, 2),
    "kalman-step 8x4": kalman_step(8, 4),
}
