"""The Gaussian process of co2_vecchia.py, drawn with its uncertainty.

Each date is predicted from the readings around it, which takes one small Cholesky factorization.
The model is fitted without every tenth reading, so that those can test the band. The band takes
the trend as known, so past the record it is too narrow.

    python examples/co2_plot.py [FILE.png]
"""

import sys
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import lamina as lm
from co2_vecchia import (
    NEIGHBOURS,
    NOISE,
    Array,
    covariance,
    fit_trend,
    load_record,
    misfit,
    windows,
)

AROUND = 24  # the readings behind each prediction
Z = 1.96  # standard deviations, for 95%
CLOSE_UP = 1962.5, 1965.5  # has the record's longest gap


class Process(NamedTuple):
    scale: float
    noise: float
    variance: float


def fit(years: Array, anomalies: Array) -> Process:
    times, values = windows(years, anomalies, NEIGHBOURS)
    values = values[..., None]
    scale, noise = np.exp(minimize(misfit, np.log([0.5, NOISE]), (times, values), jac=True).x)
    factors = lm.linalg.cholesky(covariance(times, scale, noise))
    innovations = lm.linalg.solve_triangular(factors, values, lower=True)[:, -1]
    return Process(scale, noise, np.mean(innovations**2))


@lm.compile
def condition(process: Process, times: Any, values: Any) -> Any:
    """The mean and deviation of a reading at each window's last time, given those at the others."""
    factors = lm.linalg.cholesky(covariance(times, process.scale, process.noise, lm))
    whitened = lm.linalg.solve_triangular(factors[:, :-1, :-1], values[..., None], lower=True)
    mean = lm.vecdot(factors[:, -1, :-1], whitened[..., 0])
    return mean, lm.sqrt(process.variance) * factors[:, -1, -1]


def predict(process: Process, years: Array, anomalies: Array, dates: Array) -> Any:
    first = np.clip(np.searchsorted(years, dates) - AROUND // 2, 0, len(years) - AROUND)
    rows = first[:, None] + np.arange(AROUND)
    return condition(process, np.column_stack([years[rows], dates]), anomalies[rows])


def draw(years: Array, ppm: Array, curves: Array, trend: Array) -> Figure:
    """`curves` has the dates, and the anomaly's mean and deviation. `trend` is at those dates."""
    dates, mean, deviation = curves
    figure = Figure(figsize=(9, 9), layout="constrained")
    whole, anomalies, close_up = figure.subplots(3)
    less_trend = ppm - np.interp(years, dates, trend)
    panels = [
        (whole, "Mauna Loa CO₂, weekly", ppm, trend + mean, 1),
        (anomalies, "Less the trend and the seasons", less_trend, mean, 1),
        (close_up, "Where weeks are missing, the band widens", less_trend, mean, 3),
    ]
    for axes, title, readings, fitted, dot_size in panels:
        band = fitted - Z * deviation, fitted + Z * deviation
        axes.fill_between(dates, *band, alpha=0.3, linewidth=0, label="95% of readings")
        axes.plot(years, readings, ".", color="black", markersize=dot_size, label="readings")
        axes.plot(dates, fitted, linewidth=1, label="fit")
        axes.set(title=title, ylabel="ppm", xlim=(dates[0], dates[-1]))
    close_up.set(xlim=CLOSE_UP, xticks=np.arange(np.ceil(CLOSE_UP[0]), CLOSE_UP[1]))
    whole.legend(markerscale=4)
    return figure


def main(path: str = "co2.png") -> None:
    years, ppm = load_record()
    is_held = np.arange(len(years)) % 10 == 5
    trend = fit_trend(years[~is_held], ppm[~is_held])
    anomalies = ppm - trend(years)
    known = years[~is_held], anomalies[~is_held]
    process = fit(*known)

    mean, deviation = predict(process, *known, years[is_held])
    covered = np.mean(abs(anomalies[is_held] - mean) < Z * deviation)
    print(f"Length scale {process.scale:.2f} years, noise {process.noise:.2f}")
    print(f"Held-out readings within the 95% band: {covered:.3f} of {is_held.sum()}")

    dates = np.arange(years[0], years[-1] + 2, 1 / 365.25)
    curves = np.array([dates, *predict(process, *known, dates)])
    draw(years, ppm, curves, trend(dates)).savefig(path, dpi=120)
    print(f"Drew {len(dates):,} daily predictions in {path}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
