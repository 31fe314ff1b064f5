"""Programs: the gradient of one large likelihood, and what compiling and calling cost."""

import functools
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
import scipy.linalg

from ..case import Array, Case, WrongResult, random_array
from ..report import duration
from ..session import CHECKING, Session, Table
from ..targets import Target, judge
from ..timing import lower_quartile

POINTS = 2000
TOLERANCE = {"float32": 2e-3, "float64": 1e-10}  # the covariance's condition number is near 10⁴


def covariance(xp: Any, theta: Any, x: Any, identity: Any) -> Any:
    """A squared exponential plus noise; theta has the logarithms of its three parameters."""
    gaps = x[:, None] - x[None, :]
    return xp.exp(theta[0] - 0.5 * gaps**2 * xp.exp(-2 * theta[1])) + xp.exp(theta[2]) * identity


@functools.cache
def lamina_program(lm: Any) -> Any:
    def loss(theta: Any, x: Any, y: Any) -> Any:
        factor = lm.linalg.cholesky(covariance(lm, theta, x, lm.eye(len(x), dtype=x.dtype)))
        white = lm.linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * lm.sum(white**2) + lm.linalg.sumlogdiag(factor)

    return lm.compile(lm.value_and_grad(loss))


def with_jax(jax: Any, *operands: Any) -> Any:
    jnp = jax.numpy

    def loss(theta: Any, x: Any, y: Any) -> Any:
        k = covariance(jnp, theta, x, jnp.eye(len(x), dtype=x.dtype))
        factor = jax.lax.linalg.cholesky(k, symmetrize_input=False)
        white = jax.scipy.linalg.solve_triangular(factor, y, lower=True)
        return 0.5 * jnp.sum(white**2) + jnp.sum(jnp.log(jnp.diagonal(factor)))

    return jax.value_and_grad(loss)(*operands)


def with_torch(torch: Any, theta: Any, x: Any, y: Any) -> Any:
    theta = theta.detach().requires_grad_()
    identity = torch.eye(len(x), dtype=x.dtype, device=x.device)
    factor = torch.linalg.cholesky_ex(covariance(torch, theta, x, identity)).L
    white = torch.linalg.solve_triangular(factor, y[:, None], upper=False)
    loss = 0.5 * (white**2).sum() + factor.diagonal().log().sum()
    return loss.detach(), *torch.autograd.grad(loss, theta)


def closed_form(theta: Array, x: Array, y: Array) -> Array:
    """The value, and then each slope as the trace of (K⁻¹ - K⁻¹ y yᵀ K⁻¹) ∂K / 2."""
    noise = np.exp(theta[2]) * np.eye(len(x))
    signal = covariance(np, theta, x, 0)
    inverse = scipy.linalg.inv(signal + noise)
    weights = inverse - np.outer(inverse @ y, inverse @ y)
    slopes = signal, signal * np.subtract.outer(x, x) ** 2 * np.exp(-2 * theta[1]), noise
    value = y @ inverse @ y + np.linalg.slogdet(signal + noise)[1]
    return np.array([value / 2, *(np.sum(weights * slope) / 2 for slope in slopes)])


def likelihood(dtype: str) -> Case:
    x = 2 * random_array((POINTS,), dtype, 0)
    operands = np.array([0, -0.5, -2], dtype), x, np.sin(3 * x) + random_array(x.shape, dtype, 1)
    expected = closed_form(*(operand.astype(float) for operand in operands))

    def check(value: Array, gradient: Array) -> None:
        error = np.abs(np.append(value, gradient) - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE[dtype] or gradient.dtype != dtype:
            raise WrongResult(f"relative error {error:.1e}, in {gradient.dtype}")

    spellings: dict[str, list[Callable[..., Any]]] = {
        "lamina": [lambda lm, *given: lamina_program(lm)(*given)],
        "jax": [with_jax],
        "torch": [with_torch],
    }
    return Case(operands, spellings, check)


def run_likelihood(session: Session) -> None:
    session.run(
        Table(
            "Value and gradient of a Gaussian-process likelihood",
            "From the points and three parameters, by each library's own differentiation. "
            + CHECKING,
            {f"n={POINTS}": likelihood},
            peers=("torch", "jax"),
            targets=[Target(1.2)],
        )
    )


def time_compiling(lm: Any, operations: int, x: Any) -> tuple[float, float]:
    """Seconds in the Python function, and in all the rest of a first call that the next lacks."""
    tracing = 0.0

    def f(x: Any, w: Any) -> Any:
        nonlocal tracing
        start = perf_counter()
        for _ in range(operations // 4):
            x = 0.9 * lm.tanh(x @ w + x)
        tracing = perf_counter() - start
        return lm.sum(x)

    program = lm.compile(lm.value_and_grad(f, (0, 1)))
    times = [perf_counter()]
    for _ in range(2):
        program(x, x)
        times.append(perf_counter())
    return tracing, (times[1] - times[0]) - (times[2] - times[1]) - tracing


def time_calls(function: Callable[..., Any], *operands: Any) -> float:
    calls, start = 5000, perf_counter()
    for _ in range(calls):
        function(*operands)
    return (perf_counter() - start) / calls


def run_overheads(session: Session) -> None:
    lm, report = session.lamina.module, session.report
    if not session.select(["overheads"], ["float64"]):
        return
    session.lamina.activate()
    x = random_array((8, 8), "float64", 0) / 8
    report.table(
        "Compiling a gradient",
        "A chain of 8×8 products and elementwise functions, each time as a new program. Tracing is "
        "the time in the Python function; compiling is all else that a first call adds.",
        ["Tracing", "Compiling"],
    )
    runs = [{n: time_compiling(lm, n, x) for n in (1000, 10_000)} for _ in range(9)]
    compiling = {}
    for n in runs[0]:
        tracing, compiling[n] = (lower_quartile([run[n][i] for run in runs]) for i in (0, 1))
        cells = [duration(tracing), duration(compiling[n])]
        report.row(f"{n} operations", "float64", cells, tracing=tracing, compiling=compiling[n])
    growth = compiling[10_000] / compiling[1000]
    report.paragraph(judge("50 ms for 1,000", compiling[1000] < 50e-3))
    report.paragraph(
        f"Ten times as many take **{growth:.1f}×** as long. {judge('15×', growth <= 15)}"
    )

    program = lm.compile(lm.matmul)
    rounds = [(time_calls(program, x, x), time_calls(lm.matmul, x, x)) for _ in range(9)]
    compiled, eager = (lower_quartile(times) for times in zip(*rounds, strict=True))
    report.paragraph(
        f"An 8×8 product takes {duration(compiled)} as a program and {duration(eager)} eagerly, so "
        f"a program adds **{duration(compiled - eager)}**. {judge('5 µs', compiled - eager < 5e-6)}"
    )
