"""One long series: a scan of tiny steps, with no batch to fill a vector or a GPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ..case import Array, Case, WrongResult, require_form
from ..programs import LAMINA, NUMPY, draws, models
from ..programs.ops import JaxOps, Ops
from ..programs.unrolled import UnrolledJaxOps
from ..session import CHECKING, Session, Table
from ..specialists.unrolling import unroll
from ..targets import Target
from .programs import GRADIENT, built_once, flat

TITLE = "One long series"
STEPS = {"cpu": 100_000, "cuda": 5000}
PERIOD = 100  # the observations repeat, and the filters forget, so two periods tell the rest
TOLERANCE = {"float32": 2e-3, "float64": 1e-7}  # the reference's gradient is from differences


def garch(ops: Ops, total: Any, variance: Any, theta: Any, x: Any) -> Any:
    """The variance of a price's returns."""
    total = total - 0.5 * (ops.xp.log(variance) + x * x / variance)
    return total, theta[0] + theta[1] * x * x + theta[2] * variance


def markov(ops: Ops, total: Any, belief: Any, transitions: Any, likelihoods: Any) -> Any:
    weights = belief * likelihoods
    evidence = weights.sum()
    return total + ops.xp.log(evidence), ops.matvec(transitions.mT, weights / evidence)


def kalman(ops: Ops, total: Any, mean: Any, cov: Any, *others: Any) -> Any:
    *model, y = others
    mean, cov, log_likelihood = models.kalman_step(ops, mean, cov, y, *model)
    return total + log_likelihood, mean, cov


def draw_garch(rng: np.random.Generator) -> list[Array]:
    return [np.array(1.0), np.array([0.2, 0.2, 0.6]), rng.normal(size=PERIOD)]


def draw_markov(rng: np.random.Generator) -> list[Array]:
    return [np.full(4, 0.25), rng.dirichlet([2] * 4, 4), rng.uniform(0.1, 1, (PERIOD, 4))]


def draw_kalman(rng: np.random.Generator) -> list[Array]:
    return [np.zeros(4), np.eye(4), *draws.state_space(rng, (), 4, 2), rng.normal(size=(PERIOD, 2))]


@dataclass(frozen=True)
class Series:
    """The operands are the log-likelihood so far, the other carries, the model, and the data."""

    step: Callable[..., Any]
    draw: Callable[[np.random.Generator], list[Array]]  # all but the first
    carries: int  # the operand after them is differentiated

    def log_likelihood(self, ops: Ops, *operands: Any) -> Any:
        start, (*model, xs) = operands[: self.carries], operands[self.carries :]
        return ops.fold(lambda carry, x: self.step(ops, *carry, *model, x), start, xs)[0]

    def reference(self, operands: Sequence[Array], factor: float = 1) -> float:
        """With the differentiated operand scaled."""
        *exact, xs = (x.astype(float) for x in operands)
        exact[self.carries] *= factor
        one, two = (self.log_likelihood(NUMPY, *exact, xs[: n * PERIOD]) for n in (1, 2))
        return float(one + (len(xs) // PERIOD - 1) * (two - one))


SERIES = {
    "garch": Series(garch, draw_garch, 2),
    "markov 4": Series(markov, draw_markov, 2),
    "kalman 4x2": Series(kalman, draw_kalman, 3),
}


def function(series: Series, gradient: bool, ops: Ops, library: Any) -> Any:
    value = partial(series.log_likelihood, ops)
    return flat(library.value_and_grad(value, (series.carries,))) if gradient else value


def case(series: Series, gradient: bool, steps: int, dtype: str) -> Case:
    *others, period = np.zeros(()), *series.draw(np.random.default_rng(0))
    operands = [x.astype(dtype) for x in (*others, np.concatenate([period] * (steps // PERIOD)))]
    reference = cache(partial(series.reference, operands))

    def check(value: Array, *rest: Array) -> None:
        """A specialist also gives the other carries."""
        require_form(value, (), dtype)
        error = abs(float(value) / reference() - 1)
        if gradient:
            slope = (reference(1 + 1e-5) - reference(1 - 1e-5)) / 2e-5
            error += abs(np.vdot(rest[0], operands[series.carries]) / slope - 1)
        if not error <= TOLERANCE[dtype]:
            raise WrongResult(f"relative error {error:.1e}")

    def with_jax(ops: type[JaxOps]) -> Any:
        return built_once(lambda jax: function(series, gradient, ops(jax), jax))

    spellings = {
        "lamina": [built_once(lambda lm: lm.compile(function(series, gradient, LAMINA, lm)))],
        "jax": [with_jax(JaxOps), with_jax(UnrolledJaxOps)],
    }
    if not gradient:
        rows = [*(x.shape for x in others), period.shape[1:]]
        spellings["unrolled"] = spellings["numba"] = [partial(unroll, series.step, rows, True)]
    return Case(operands, spellings, check)


def run(session: Session) -> None:
    steps = STEPS[session.lamina.device]
    table = Table(
        TITLE,
        f"The log-likelihood of {steps:,} observations. `grad` adds the gradient for the model, "
        f"which the specialists do not take. JAX also has its matrices written out. {CHECKING}",
        {
            name + suffix: partial(case, series, bool(suffix), steps)
            for name, series in SERIES.items()
            for suffix in ("", GRADIENT)
        },
        peers=("jax", "unrolled") if session.on_gpu else ("jax", "numba", "unrolled"),
        targets=[Target(against=("JAX",)), Target()],
    )
    session.run(table)
