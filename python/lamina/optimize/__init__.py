"""Solvers for one problem, under SciPy's names. `vmap` makes each a solver for a batch."""

from lamina.optimize._least_squares import LeastSquaresResult, least_squares

__all__ = ["LeastSquaresResult", "least_squares"]
