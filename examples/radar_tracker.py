"""Follows 2,000 turning targets by range and bearing, and learns how noisy the radar is.

The extended Kalman filter is written for one target. `jacfwd` linearizes its motion and its
sightings, `vmap` runs it for them all, and `hessian` gives Newton's method for the radar's noise,
with a standard error. The targets are simulated, so the true noise is known.
"""

import sys
from typing import Any

import numpy as np

import lamina as lm

TARGETS, STEPS, INTERVAL = 2000, 50, 0.1
DRIFT = np.array([0.01, 0.01, 0.05, 0.02, 0.02])  # of each state in a step
DOUBT = np.array([0.3, 0.3, 0.2, 0.1, 0.05])  # of each state at the start
NOISE = np.array([0.5, 0.01])  # of a range and of a bearing


def move(state: Any) -> Any:
    east, north, speed, heading, rate = state
    east, north = (
        east + INTERVAL * speed * np.cos(heading),
        north + INTERVAL * speed * np.sin(heading),
    )
    return np.stack([east, north, speed, heading + INTERVAL * rate, rate])


def sight(state: Any) -> Any:
    return np.stack([np.hypot(state[0], state[1]), np.arctan2(state[1], state[0])])


def follow(log_noise: Any, start: Any, sightings: Any) -> Any:
    """Minus the log-likelihood of a target's sightings, but for a constant; and its last state."""

    def step(belief: Any, seen: Any) -> Any:
        state, cov, misfit = belief
        f, state = lm.jacfwd(move)(state), move(state)
        cov = f @ cov @ f.T + np.diag(DRIFT**2)
        h, surprise = lm.jacfwd(sight)(state), seen - sight(state)
        low = lm.linalg.cholesky(h @ cov @ h.T + np.diag(np.exp(2 * log_noise)))
        gain = lm.linalg.solve_triangular(low, h @ cov, lower=True).T
        white = lm.linalg.solve_triangular(low, surprise, lower=True)
        misfit = misfit + white @ white / 2 + lm.linalg.sumlogdiag(low)
        return (state + gain @ white, cov - gain @ gain.T, misfit), None

    (state, _, misfit), _ = lm.scan(step, (start, np.diag(DOUBT**2), 0.0), sightings)
    return misfit, state


follow_all = lm.vmap(follow, in_axes=(None, 0, 0))


def total_misfit(*args: Any) -> Any:
    return follow_all(*args)[0].sum()


def simulate() -> tuple[Any, Any, Any]:
    """Where each target is thought to start, its sightings, and where it ends."""
    rng = np.random.default_rng(0)
    starts = rng.normal([60, 20, 3, 0, 0], [5, 5, 0.5, 2, 0.2], (TARGETS, 5))
    states, sightings = rng.normal(starts, DOUBT), []
    for _ in range(STEPS):
        states = rng.normal(move(states.T).T, DRIFT)
        sightings.append(rng.normal(sight(states.T).T, NOISE))
    return starts, np.stack(sightings, 1), states


def main() -> None:
    starts, sightings, ends = simulate()
    slope, curvature = lm.compile(lm.grad(total_misfit)), lm.compile(lm.hessian(total_misfit))
    log_noise = np.log([0.2, 0.004])
    for _ in range(8):
        covariance = np.linalg.inv(curvature(log_noise, starts, sightings))
        log_noise -= covariance @ slope(log_noise, starts, sightings)
    noise, errors = np.exp(log_noise), np.exp(log_noise) * np.sqrt(np.diag(covariance))
    missed = np.linalg.norm((follow_all(log_noise, starts, sightings)[1] - ends)[:, :2], axis=1)

    print(f"{TARGETS} targets, each sighted {STEPS} times\n")
    print(f"Noise of a range   {noise[0]:.5f} ± {errors[0]:.5f}  (true: {NOISE[0]})")
    print(f"Noise of a bearing {noise[1]:.5f} ± {errors[1]:.5f}  (true: {NOISE[1]})")
    print(f"Mean error in the last position: {missed.mean():.2f}")
    if not np.all(np.abs(noise - NOISE) < 4 * errors):
        sys.exit("The fit does not reach the true noise")


if __name__ == "__main__":
    main()
