"""Finds the joint angles that bring a robot's hand to each of 100,000 points.

The search is written for one point. `jacfwd` linearizes the arm, `while_loop` takes damped
Gauss-Newton steps until the hand is there, and `vmap` lets each point stop by itself. The arm has
seven joints, which twist and bend in turn.
"""

import sys
from typing import Any

import numpy as np

import lamina as lm

TARGETS = 100_000
LINKS = (0.16, 0.2, 0.2, 0.22, 0.2, 0.2, 0.13)  # in metres, after each joint
REST = np.array([0, 0.6, 0, -1.2, 0, 0.6, 0])  # the angles that each search starts from
TOLERANCE, MOST_STEPS = 1e-6, 40


def hand(angles: Any) -> Any:
    """Where the hand is. It is followed inward, from each joint's frame to the one before."""
    x, y, z = 0.05, 0.0, 0.0
    for joint in reversed(range(len(LINKS))):
        c, s, z = np.cos(angles[joint]), np.sin(angles[joint]), z + LINKS[joint]
        if joint % 2:
            x, z = c * x + s * z, c * z - s * x
        else:
            x, y = c * x - s * y, s * x + c * y
    return np.stack([x, y, z])


def reach(target: Any) -> Any:
    """The angles, how far they leave the hand from the target, and the steps that it took."""

    def is_short(state: Any) -> Any:
        _, miss, steps = state
        return (miss @ miss > TOLERANCE**2) & (steps < MOST_STEPS)

    def step(state: Any) -> Any:
        angles, miss, steps = state
        j = lm.jacfwd(hand)(angles)
        damping = (miss @ miss / 2 + 1e-6) * np.eye(3)
        angles = angles + j.T @ np.linalg.solve(j @ j.T + damping, miss)
        return angles, target - hand(angles), steps + 1

    angles, miss, steps = lm.while_loop(is_short, step, (REST, target - hand(REST), 0), MOST_STEPS)
    return angles, np.linalg.norm(miss), steps


def main() -> None:
    poses = np.random.default_rng(0).uniform(-2, 2, (len(LINKS), TARGETS))
    targets = hand(poses).T  # so each can be reached
    angles, misses, steps = lm.vmap(reach)(targets)
    is_reached = misses <= TOLERANCE

    print(f"Reached {is_reached.sum():,} of {TARGETS:,} targets, to {TOLERANCE} m")
    print(f"Mean steps: {steps.mean():.1f}\n\nSteps  Targets")
    for first in range(1, MOST_STEPS, 5):
        count = np.sum((steps >= first) & (steps < first + 5))
        print(f"{first:2}-{first + 4:<2}  {count:7,}  {'#' * round(50 * count / TARGETS)}".rstrip())
    if not np.allclose(hand(angles[is_reached].T).T, targets[is_reached], rtol=0, atol=2e-6):
        sys.exit("The angles do not bring the hand to its targets")


if __name__ == "__main__":
    main()
