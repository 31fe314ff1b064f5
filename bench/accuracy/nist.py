"""Fits the nonlinear regression problems of NIST's Statistical Reference Datasets.

The data are NIST's (https://www.itl.nist.gov/div898/strd/nls/nls_main.shtml), and each file credits
its own source. They are not in this repository.
"""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy import arctan, cos, exp, pi, sin

import lamina as lm

from ..case import Array

DIGITS = 4  # that every parameter must have for a fit to count
CERTIFIED_DIGITS = 11


def _decays(b: Any, x: Any) -> Any:
    return sum(b[i] * exp(-b[i + 1] * x) for i in (0, 2, 4))


def _peaks(b: Any, x: Any) -> Any:
    peaks = (b[i] * exp(-((x - b[i + 1]) ** 2) / b[i + 2] ** 2) for i in (2, 5))
    return b[0] * exp(-b[1] * x) + sum(peaks)


def _rational(b: Any, x: Any) -> Any:
    degree = len(b) // 2
    above = sum(b[k] * x**k for k in range(degree + 1))
    return above / (1 + sum(b[degree + k] * x**k for k in range(1, degree + 1)))


def _cycles(b: Any, x: Any) -> Any:
    cycles = (12, b[1], b[2]), (b[3], b[4], b[5]), (b[6], b[7], b[8])
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in cycles)


# By the beginning of a file's name.
MODELS: dict[str, Callable[..., Any]] = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss": _peaks,
    "Hahn1": _rational,
    "Kirby2": _rational,
    "Lanczos": _decays,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x1, x2: b[0] - b[1] * x1 * exp(-b[2] * x2),  # of log y
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _rational,
}


class Problem(NamedTuple):
    name: str
    model: Callable[..., Any]
    data: Array  # the response, and then each predictor
    starts: Array
    parameters: Array  # certified, as are their standard deviations
    deviations: Array

    def residuals(self, b: Any, y: Any, *predictors: Any) -> Any:
        return self.model(b, *predictors) - y


def read(path: Path) -> Problem:
    [model] = (model for name, model in MODELS.items() if path.stem.startswith(name))
    table = np.loadtxt(re.findall(r"^\s*b\d+ =(.*)", path.read_text(), re.MULTILINE)).T
    data = np.loadtxt(path, skiprows=60).T
    if path.stem == "Nelson":
        data[0] = np.log(data[0])
    return Problem(path.stem, model, data, table[:2], table[2], table[3])


def correct_digits(got: Array, want: Array) -> float:
    """Of the worst entry."""
    error = np.nan_to_num(abs(got / want - 1).max(), nan=1)
    return float(abs(np.log10(np.clip(error, 10.0**-CERTIFIED_DIGITS, 1))))


def fit_both_starts(problem: Problem, dtype: str) -> lm.optimize.LeastSquaresResult:
    def fit(start: Any, data: Any) -> Any:
        return lm.optimize.least_squares(problem.residuals, start, tuple(data))

    fits: lm.optimize.LeastSquaresResult = lm.vmap(fit, (0, None))(
        problem.starts.astype(dtype), problem.data.astype(dtype)
    )
    return fits


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy.nist", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NIST's .dat files")
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float64")
    arguments = parser.parse_args()
    if not (paths := sorted(arguments.folder.glob("*.dat"))):
        parser.error(f"{arguments.folder} has no .dat files")

    print("| Problem | Start | Success | Steps | Digits | Digits of the deviations |")
    print("|---|--:|---|--:|--:|--:|")
    outcomes = []
    for problem in map(read, paths):
        fits = zip(*fit_both_starts(problem, arguments.dtype), strict=True)
        for start, (x, _, success, steps, covariance) in enumerate(fits, 1):
            digits = correct_digits(x, problem.parameters)
            spread = correct_digits(np.sqrt(np.diag(covariance)), problem.deviations)
            print(
                f"| {problem.name} | {start} | {success} | {steps} | {digits:.1f} | {spread:.1f} |"
            )
            outcomes.append((bool(success), digits >= DIGITS))
    print(
        f"\nOf {len(outcomes)} fits, {outcomes.count((True, True))} succeed with {DIGITS} digits, "
        f"and {outcomes.count((True, False))} with fewer."
    )


if __name__ == "__main__":
    main()
