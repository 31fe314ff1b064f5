"""least_squares: its arguments, its weights and its result."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina._arguments import Array
from lamina._assembling import asarray
from lamina._elementwise import where
from lamina._kinds import imported, kind_of
from lamina._program import retraced
from lamina._shapes import broadcast_to
from lamina._trace import Tracer, copy_of
from lamina._trees import flatten
from lamina.linalg import cholesky, solve_triangular
from lamina.optimize._levenberg_marquardt import Stopping, search
from lamina.optimize._minimum import examine
from lamina.optimize._quadratic import Bounds, Residuals

# By dtype, ftol and xtol.
TOLERANCES = {"float32": (1e-7, 5e-7), "float64": (1e-14, 1e-14)}


class LeastSquaresResult(NamedTuple):
    x: Array  # the parameters; after a failure, the best that were found
    cost: Array  # half the sum of the squared, weighted residuals
    success: Array  # whether x is a local minimum that the data determine
    steps: Array  # that were tried, each with one evaluation of the residuals and their Jacobian
    covariance: Array  # of x; NaN after a failure


def least_squares(
    residuals: Callable[..., Array],
    x0: Array,
    args: Sequence[Any] = (),
    *,
    bounds: Any = None,
    sigma: Array | None = None,
    absolute_sigma: bool = False,
    ftol: float | None = None,
    xtol: float | None = None,
    max_steps: int = 1000,
) -> LeastSquaresResult:
    """Finds the vector x that minimizes the sum of `residuals(x, *args) ** 2`, starting from x0.

    It is Levenberg-Marquardt for one problem; `vmap` it for many. A fit that fails raises nothing,
    and has `success` false. The result is differentiable in all that the residuals depend on.

    `bounds` is (lower, upper), as in SciPy. `sigma` and `absolute_sigma` are as in its `curve_fit`,
    and an infinite sigma leaves its residual out. The fit has converged once a Gauss-Newton step
    would lower the cost by under `ftol` of itself; or, twice in a row, would change the residuals
    by less than a relative change of `xtol` in x could. The defaults depend on the dtype.
    """
    if not callable(residuals):
        raise TypeError(f"least_squares takes a function, not {type(residuals).__name__}")
    if not isinstance(args, tuple | list):
        raise TypeError(f"least_squares: args must be a tuple, not {type(args).__name__}")
    bounds = None if bounds is None else _as_pair(bounds)
    for name, value in ("ftol", ftol), ("xtol", xtol), ("max_steps", operator.index(max_steps)):
        if value is not None and not 0 <= float(value) < math.inf:
            raise ValueError(
                f"least_squares: {name} is {value}, but must be finite and not negative"
            )

    leaves, tree = flatten(args)
    arrays = {i: x for i, x in enumerate(leaves) if isinstance(x, Tracer) or kind_of(imported(x))}

    def fit(x0: Array, arrays: dict[int, Any], bounds: Any, sigma: Any) -> LeastSquaresResult:
        def at(x: Array) -> Array:
            """The function gets copies, which it may change in place."""
            given = (copy_of(arrays[i]) if i in arrays else leaf for i, leaf in enumerate(leaves))
            return _as_array("the residuals", residuals(copy_of(x), *tree.build(given)))

        problem = _problem(at, x0)
        default_ftol, default_xtol = TOLERANCES[problem.x0.dtype_name]
        stopping = Stopping(
            default_ftol if ftol is None else float(ftol),
            default_xtol if xtol is None else float(xtol),
            operator.index(max_steps),
        )
        bounds = _as_bounds(bounds, problem.x0)
        return _solve(_weighted(problem, sigma), bounds, absolute_sigma, stopping)

    fit.__wrapped__ = residuals  # type: ignore[attr-defined]  # which its plans are filed under
    result: LeastSquaresResult = retraced(fit, check=False)(x0, arrays, bounds, sigma)
    return result


def _as_pair(bounds: Any) -> Any:
    if hasattr(bounds, "lb"):  # SciPy's Bounds
        bounds = bounds.lb, bounds.ub
    if not (hasattr(bounds, "__len__") and len(bounds) == 2):
        raise TypeError("least_squares: bounds must be a pair (lower, upper)")
    lower, upper = (flatten(each)[0] for each in bounds)
    if all(isinstance(x, int | float) for x in lower + upper) and lower == upper:
        raise ValueError(
            "least_squares: the bounds fix every parameter; they are (lower, upper), "
            "and not a pair for each parameter"
        )
    return bounds


class _Problem(NamedTuple):
    residuals: Residuals
    x0: Tracer
    shape: tuple[int, ...]  # of the user's residuals
    count: Array  # of those that are not left out


def _as_array(name: str, value: Any) -> Array:
    try:
        return asarray(value)
    except TypeError as error:
        raise TypeError(f"least_squares: {name} must hold only numbers, not {value!r}") from error


def _problem(residuals: Callable[[Array], Array], x0: Array) -> _Problem:
    """It is solved in the wider of the dtypes of x0 and the residuals."""
    x = _as_array("x0", x0)
    if x.ndim > 1 or x.size == 0:
        raise ValueError(
            f"least_squares: x0 must be a vector of parameters, but has shape {x.shape}; "
            "for a batch of fits, use vmap"
        )
    x = x.astype("float64" if x.is_integer else x.dtype).reshape(-1)
    r = residuals(x)
    if not {x.dtype_name, r.dtype_name} <= TOLERANCES.keys():
        raise TypeError(
            "least_squares: x0 and the residuals must be float32 or float64, "
            f"but are {x.dtype_name} and {r.dtype_name}"
        )
    dtype = np.result_type(x.dtype, r.dtype)
    return _Problem(
        lambda x: residuals(x).astype(dtype).reshape(-1), x.astype(dtype), r.shape, r.size
    )


def _broadcast(name: str, value: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    array = _as_array(name, value).astype(dtype)
    pairs = zip(reversed(array.shape), reversed(shape), strict=False)
    if array.ndim > len(shape) or any(have not in (1, want) for have, want in pairs):
        raise ValueError(f"least_squares: {name} has shape {array.shape}, where {shape} is needed")
    return broadcast_to(array, shape)


def _as_bounds(bounds: Any, x0: Tracer) -> Bounds | None:
    if bounds is None:
        return None
    return Bounds(*(_broadcast("a bound", bounds[i], x0.shape, x0.dtype) for i in (0, 1)))


def _weighted(problem: _Problem, sigma: Array | None) -> _Problem:
    """The problem whose residuals are independent, and have equal variances."""
    if sigma is None:
        return problem
    sigma, plain = asarray(sigma).astype(problem.x0.dtype), problem.residuals
    if len(problem.shape) == 1 and sigma.shape == problem.shape * 2:
        factor = cholesky(sigma)
        return problem._replace(residuals=lambda x: solve_triangular(factor, plain(x), lower=True))
    weights = 1 / _broadcast("sigma", sigma, problem.shape, sigma.dtype).reshape(-1)
    return problem._replace(
        residuals=lambda x: where(weights == 0, 0, weights * plain(x)),
        count=(weights != 0).astype(sigma.dtype).sum(),
    )


def _solve(
    problem: _Problem, bounds: Bounds | None, absolute_sigma: bool, stopping: Stopping
) -> LeastSquaresResult:
    point, is_stationary, steps = search(problem.residuals, problem.x0, bounds, stopping)
    x, cost, covariance, free_count, success = examine(
        problem.residuals, point, is_stationary, bounds
    )
    if not absolute_sigma:
        freedom = problem.count - free_count
        covariance = where(freedom > 0, covariance * (2 * cost / freedom), np.inf)
    return LeastSquaresResult(x, cost, success, steps, where(success, covariance, np.nan))
