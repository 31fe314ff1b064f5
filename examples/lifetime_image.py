"""Fits a decay to each pixel of an image, as fluorescence lifetime microscopy does.

The fit is written for one pixel, and `vmap` runs it for them all. The data are synthetic: photon
counts that are drawn from known lifetimes, with a few dead pixels. So the errors that the fits
report can be checked against the errors that they make.

    python examples/lifetime_image.py [FILE.png]
"""

import sys
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

import lamina as lm
from lamina.optimize import LeastSquaresResult

SIDE, CELLS, DEAD = 128, 14, 0.002
TIMES = np.arange(32, dtype=np.float32) / 3  # in nanoseconds
BOUNDS = [0, 0.1, 0], [np.inf, 10, np.inf]


def decay(brightness: Any, lifetime: Any, background: Any) -> Any:
    return brightness * np.exp(-TIMES / lifetime) + background


def fit_pixel(counts: Any) -> LeastSquaresResult:
    """Anscombe's transform gives every count a variance of 1."""

    def residuals(p: Any) -> Any:
        return 2 * (np.sqrt(decay(*p) + 1 / 8) - np.sqrt(counts + 3 / 8))

    start = [counts[0], 2.0, counts[-1]]
    return lm.optimize.least_squares(
        residuals, start, bounds=BOUNDS, absolute_sigma=True, max_steps=50
    )


def simulate() -> tuple[Any, Any]:
    """The true lifetimes, and the counts: of round cells, each with a nucleus, in a dim medium."""
    rng = np.random.default_rng(0)
    places = np.indices((SIDE, SIDE)).T / SIDE
    brightness, lifetime = np.full((SIDE, SIDE), 80.0), np.full((SIDE, SIDE), 1.0)
    for centre, own in zip(rng.random((CELLS, 2)), rng.uniform(1.6, 2.6, CELLS), strict=True):
        radius = np.linalg.norm(places - centre, axis=-1) / rng.uniform(0.09, 0.15)
        brightness = np.where(radius < 1, 900 - 600 * radius**2, brightness)
        lifetime = np.where(radius < 1, own + 0.7 * (radius < 0.4), lifetime)
    counts = rng.poisson(decay(brightness[..., None], lifetime[..., None], 10)).astype(np.float32)
    counts[rng.random((SIDE, SIDE)) < DEAD] = np.nan
    return lifetime, counts


def draw(counts: Any, lifetime: Any, error: Any) -> Figure:
    figure = Figure(figsize=(10, 3.1), layout="constrained")
    figure.suptitle(f"{lifetime.size:,} fits to synthetic data; those that failed are red")
    panels = {
        "Photons": (counts.sum(-1), "gray"),
        "Fitted lifetime, ns": (lifetime, "viridis"),
        "Its standard error, ns": (error, "cividis"),
    }
    for axes, (title, (image, colours)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        palette = colormaps[colours].resampled(32).with_extremes(bad="red")
        figure.colorbar(axes.imshow(image, palette, interpolation="nearest"))
        axes.set(title=title, xticks=[], yticks=[])
    return figure


def main(path: str = "lifetime_image.png") -> None:
    true, counts = simulate()
    fits = lm.vmap(lm.vmap(fit_pixel))(counts)
    lifetime = np.where(fits.success, fits.x[..., 1], np.nan)
    error = np.sqrt(fits.covariance[..., 1, 1])

    covered = np.mean((abs(lifetime - true) < 1.96 * error)[fits.success])
    print(f"{true.size:,} pixels of synthetic data, in {fits.steps.mean():.1f} steps on average")
    print(f"Dead pixels: {np.isnan(counts[..., 0]).sum()}. Failed fits: {np.sum(~fits.success)}")
    print(f"True lifetimes within their 95% intervals: {covered:.3f}")
    draw(counts, lifetime, error).savefig(path, dpi=80, bbox_inches="tight")
    print(f"Drew them in {path}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
