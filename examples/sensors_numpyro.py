"""NumPyro's NUTS on a likelihood that is a Lamina program.

Each of 200 simulated sensors reads a smooth signal, through noise, at 8 times of its own. The
signals are Gaussian processes, so each step of the sampler factors 200 small matrices.
"""

from typing import Any

import jax
import numpy as np
import numpyro
from numpyro.distributions import LogNormal
from numpyro.infer import MCMC, NUTS

import lamina as lm

TRUTH = {"scale": 0.5, "noise": 0.2}


def covariance(times: Any, scale: Any, noise: Any) -> Any:
    gaps = (times[..., :, None] - times[..., None, :]) / scale
    return lm.exp(-(gaps**2) / 2) + noise**2 * lm.eye(times.shape[-1], dtype=times.dtype)


@lm.compile(check=False)  # a matrix that fails gives NaN, and the sampler rejects that step
def log_likelihood(times: Any, readings: Any, scale: Any, noise: Any) -> Any:
    low = lm.linalg.cholesky(covariance(times, scale, noise))
    white = lm.linalg.solve_triangular(low, readings[..., None], lower=True)
    return -lm.sum(white**2) / 2 - lm.sum(lm.linalg.sumlogdiag(low))


def model(times: Any, readings: Any) -> None:
    scale, noise = (numpyro.sample(name, LogNormal(-1.0, 1.0)) for name in TRUTH)
    numpyro.factor("readings", log_likelihood(times, readings, scale, noise))


def main() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    times = rng.uniform(0, 3, (200, 8))
    low = lm.linalg.cholesky(covariance(times, **TRUTH))
    readings = lm.matvec(low, rng.standard_normal(times.shape))

    sampler = MCMC(NUTS(model), num_warmup=300, num_samples=500, progress_bar=False)
    sampler.run(jax.random.key(0), times, readings)
    samples: dict[str, Any] = sampler.get_samples()
    for name, truth in TRUTH.items():
        print(f"{name}: {samples[name].mean():.3f} ± {samples[name].std():.3f}  (truth: {truth})")
    return samples


if __name__ == "__main__":
    main()
