"""Pairs of programs that do nearly the same work, and so should take nearly the same time."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from ..report import duration
from ..session import Session
from ..targets import judge
from ..timing import lower_quartile

MOST_RATIO = 1.3
SAMPLES = 15

Call = Callable[[], Any]
Pair = Callable[
    [Any, str], tuple[Call, Call]
]  # from Lamina and a dtype: a program, and its neighbour


def draw(dtype: str, *shape: int) -> Any:
    return np.random.default_rng(shape).random(shape).astype(dtype)


def logistic_regression(lm: Any, x: Any, y: Any) -> Any:
    """Five steps of iteratively reweighted least squares."""

    def step(w: Any, _: None) -> Any:
        p = lm.special.expit(lm.matvec(x, w))
        hessian = (x * (p * (1 - p))[..., None]).mT @ x + lm.eye(x.shape[-1], dtype=x.dtype)
        slope = lm.matvec(x.mT, y - p) - w
        return w + lm.linalg.solve(hessian, slope[..., None])[..., 0], None

    return lm.scan(step, lm.zeros_like(x[:, 0]), length=5)[0]


def standardized(lm: Any, x: Any) -> Any:
    return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)


def weighted_gram(lm: Any, basis: Any, w: Any) -> Any:
    return (basis.T * w[:, None]) @ basis


def scaled_step(seen: Any, old: Any, change: Any) -> Any:
    return old + seen * change


def selected_step(seen: Any, old: Any, change: Any) -> Any:
    return np.where(seen > 0, old + change, old)


def gappy_filter(lm: Any, update: Callable[..., Any], f: Any, h: Any, ys: Any, seen: Any) -> Any:
    """The log-likelihood of series with missing data, which `update` leaves out."""
    (k, n), batch, eye = h.shape, ys.shape[1], partial(lm.eye, dtype=f.dtype)

    def step(carry: Any, given: Any) -> Any:
        (mean, cov, total), (y, s) = carry, given
        mean, cov = lm.matvec(f, mean), f @ cov @ f.mT + eye(n)
        innovation, cross = y - lm.matvec(h, mean), h @ cov
        low = lm.linalg.cholesky(cross @ h.mT + eye(k))
        gain = lm.linalg.cho_solve(low, cross).mT
        white = lm.linalg.solve_triangular(low, innovation[..., None], lower=True)[..., 0]
        return (
            update(s[:, None], mean, lm.matvec(gain, innovation)),
            update(s[:, None, None], cov, -(gain @ cross)),
            update(s, total, -0.5 * (white**2).sum(-1) - lm.linalg.sumlogdiag(low)),
        ), None

    start = tuple(lm.zeros((batch, *core), dtype=f.dtype) for core in [(n,), (n, n), ()])
    return lm.scan(step, start, (ys, seen))[0][2].sum()


def sizes(f: Callable[..., Any], shapes: Callable[[int], list[tuple[int, ...]]], n: int) -> Pair:
    """At a size, and at the one before."""

    def call(lm: Any, dtype: str, size: int) -> Call:
        return partial(lm.compile(partial(f, lm)), *(draw(dtype, *shape) for shape in shapes(size)))

    return lambda lm, dtype: (call(lm, dtype, n), call(lm, dtype, n - 1))


def spellings(f: Callable[..., Any], g: Callable[..., Any], *shapes: tuple[int, ...]) -> Pair:
    def pair(lm: Any, dtype: str) -> tuple[Call, Call]:
        operands = [draw(dtype, *shape) for shape in shapes]
        return partial(lm.compile(partial(f, lm)), *operands), partial(
            lm.compile(partial(g, lm)), *operands
        )

    return pair


def masking(lm: Any, dtype: str) -> tuple[Call, Call]:
    seen = (draw(dtype, 50, 1000) < 0.8).astype(dtype)
    operands = draw(dtype, 8, 8) / 5, draw(dtype, 4, 8), draw(dtype, 50, 1000, 4), seen
    selected, scaled = (
        lm.compile(lm.grad(partial(gappy_filter, lm, update), (0, 1)))
        for update in (selected_step, scaled_step)
    )
    return partial(selected, *operands), partial(scaled, *operands)


PAIRS: dict[str, Pair] = {
    "IRLS, 49 rows against 48": sizes(logistic_regression, lambda n: [(4000, n, 4), (4000, n)], 49),
    "softmax, 49 entries against 48": sizes(
        lambda lm, x: lm.special.softmax(x, axis=1), lambda n: [(20_000, n)], 49
    ),
    "standardizing, 49 entries against 48": sizes(standardized, lambda n: [(20_000, n)], 49),
    "a shared row, 49 entries against 48": sizes(
        lambda lm, x, row: 2 * (x - row), lambda n: [(20_000, n), (n,)], 49
    ),
    "weighted Gram matrix, 49 rows against 48": sizes(
        weighted_gram, lambda n: [(n, 8), (10_000, n)], 49
    ),
    "weighted Gram matrix against einsum": spellings(
        weighted_gram, lambda lm, b, w: lm.einsum("mi,bm,mj->bij", b, w, b), (100, 8), (10_000, 100)
    ),
    "diagonal of a product against a sum": spellings(
        lambda lm, a: lm.diagonal(a @ a.T), lambda lm, a: (a * a).sum(-1), (2000, 500)
    ),
    "Kalman gradient, where against multiplying": masking,
}


def seconds_of(call: Call, before: Call = lambda: None) -> float:
    before()
    start = perf_counter()
    call()
    return perf_counter() - start


def time_pair(lm: Any, pair: Pair, dtype: str) -> list[float]:
    calls = pair(lm, dtype)
    rounds = [[seconds_of(call) for call in calls] for _ in range(SAMPLES)]
    return [lower_quartile(samples) for samples in zip(*rounds, strict=True)]


def time_after_numpy(session: Session, dtype: str) -> list[float]:
    """On all the threads, and on one. NumPy's workers go on spinning after its product."""
    a, matrices = draw(dtype, 400, 400), draw(dtype, 6000, 6, 6) + np.eye(6, dtype=dtype)
    lm, medians = session.lamina.module, []
    for threads in session.threads, 1:
        lm.configure(threads=threads)
        call, product = partial(lm.linalg.inv, matrices), partial(np.matmul, a, a)
        medians.append(float(np.median([seconds_of(call, product) for _ in range(SAMPLES)])))
    session.lamina.activate()
    return medians


def run(session: Session) -> None:
    session.lamina.activate()
    timers = {name: partial(time_pair, session.lamina.module, pair) for name, pair in PAIRS.items()}
    timers["after NumPy's product, all threads against one"] = partial(time_after_numpy, session)
    note = "Each program beside a neighbour: the next size, or another spelling."
    session.report.table("Cliffs", note, ["Program", "Neighbour", "Ratio"])
    ratios = []
    for name, dtype in session.select(timers):
        own, other = timers[name](dtype)
        ratios.append(own / other)
        cells = [duration(own), duration(other), f"{ratios[-1]:.2f}×"]
        session.report.row(name, dtype, cells, seconds=[own, other])
    if ratios:
        session.report.paragraph(judge(f"at most {MOST_RATIO}×", max(ratios) <= MOST_RATIO))
