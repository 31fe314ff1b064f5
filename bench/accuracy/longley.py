"""Longley's regression, from NIST's Statistical Reference Datasets. Its condition number is 5e9."""

from fractions import Fraction

import numpy as np
from statsmodels.datasets import longley

from ..case import Array


def problem() -> tuple[Array, Array]:
    data = longley.load_pandas()
    return np.column_stack([np.ones(len(data.endog)), data.exog]), np.array(data.endog, float)


def exact_solution() -> Array:
    """The normal equations, in rational arithmetic."""
    rows = np.vectorize(lambda x: Fraction(str(x)))(np.column_stack(problem()))
    system = rows[:, :-1].T @ rows
    for k in range(len(system)):
        pivot_row = system[k] / system[k, k]
        system -= np.outer(system[:, k], pivot_row)
        system[k] = pivot_row
    return np.array(system[:, -1], float)


def correct_digits(x: Array) -> float:
    """Of the worst coefficient."""
    return float(-np.log10(abs(x / exact_solution() - 1).max()))
