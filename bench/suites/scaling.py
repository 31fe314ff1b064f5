"""How time and memory grow with a job, and how soon Ctrl-C ends one."""

import signal
import time
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from ..case import random_array
from ..process import call_in_fresh_process, status_bytes
from ..report import duration
from ..session import Session

Call = Callable[[], object]


def definite(*batch: int, n: int) -> Any:
    x = random_array((n, n), "float64", 0)
    return np.broadcast_to(x @ x.T + n * np.eye(n), (*batch, n, n))


def batch(lm: Any, count: int) -> Call:
    slope = lm.grad(lambda s, a: lm.sum(lm.linalg.slogdet(a + s * lm.eye(8))[1]))
    a = definite(count, n=8).copy()
    return lambda: slope(1.0, a)


def operands(lm: Any, count: int) -> Call:
    chain = [x for i in range(count) for x in (np.eye(4), [i, i + 1])]
    return lambda: lm.einsum(*chain, [0, count])


def steps(lm: Any, count: int) -> Call:
    def last(w: Any, start: Any) -> Any:
        return lm.sum(lm.scan(lambda h, _: (lm.sin(h @ w + 1), None), start, length=count)[0])

    return lambda: lm.grad(last)(np.eye(4), np.ones((256, 4, 4)))


def calls(lm: Any, count: int) -> Call:
    a = np.ones((100, 100))

    def multiply_new_shapes() -> None:
        for turn in range(count):
            i = turn * 7919 % 10**6  # every shape once, and the large ones no later than the small
            m, k, n = 1 + i % 100, 1 + i // 100 % 100, 1 + i // 10_000
            lm.matmul(a[:m, :k], a[:k, :n])

    return multiply_new_shapes


# Each with its usual size.
JOBS: dict[str, tuple[Callable[[Any, int], Call], int]] = {
    "matrices in a gradient": (batch, 200_000),
    "operands of einsum": (operands, 400),
    "steps in a scan's gradient": (steps, 10_000),
    "calls, each of a new shape": (calls, 100_000),
}

# Each would take several seconds at least.
LONG_CALLS: dict[str, Callable[[Any], object]] = {
    "matmul n=12000": lambda lm: lm.matmul(*[np.broadcast_to(1.0, (12_000, 12_000))] * 2),
    "svd n=160, 5000 of them": lambda lm: lm.linalg.svd(definite(5000, n=160)),
    "eigvalsh n=1000, 500 of them": lambda lm: lm.linalg.eigvalsh(definite(500, n=1000)),
    "conv2d 512 to 512": lambda lm: lm.conv2d(
        np.broadcast_to(1.0, (128, 512, 56, 56)), np.ones((512, 512, 3, 3)), padding=1
    ),
    "scan": lambda lm: lm.compile(
        lambda start: lm.scan(lambda h, _: (lm.sin(h @ h), None), start, length=10**9)[0]
    )(np.ones((40, 4, 4))),
}


def measure_growth(name: str, size: int, settings: Mapping[str, Any]) -> tuple[float, float]:
    """The seconds of a first call, and the megabytes that it adds to the process's peak."""
    lm = import_module("lamina")
    lm.configure(**settings)
    call = JOBS[name][0](lm, size)
    before, start = status_bytes("VmRSS"), time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    return seconds, (status_bytes("VmHWM") - before) / 2**20


def measure_delay(lm: Any, name: str, after: float) -> float:
    """From a signal, sent so many seconds into the call, until its exception."""
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    due = time.perf_counter() + after
    signal.setitimer(signal.ITIMER_REAL, after)
    try:
        LONG_CALLS[name](lm)
    except KeyboardInterrupt:
        return time.perf_counter() - due
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    raise RuntimeError(f"{name} ended before it could be interrupted")


def run_growth(session: Session) -> None:
    note = "A first call in a fresh process: its time, and what it adds to the peak memory."
    session.report.table("Ten times the job", note, ["Usual", "It takes", "Tenfold takes"])
    for name, dtype in session.select(JOBS, ["float64"]):
        size = JOBS[name][1]
        runs = [
            call_in_fresh_process(measure_growth, name, times * size, session.lamina.settings)
            for times in (1, 10)
        ]
        cells = [f"{duration(seconds)}, {megabytes:.0f} MB" for seconds, megabytes in runs]
        session.report.row(name, dtype, [f"{size:,}", *cells], runs=runs)


def run_interrupts(session: Session) -> None:
    session.lamina.activate()
    note = "The longest of five delays from a signal to its KeyboardInterrupt."
    session.report.table("Ctrl-C", note, ["Delay"])
    for name, dtype in session.select(LONG_CALLS, ["float64"]):
        delay = max(measure_delay(session.lamina.module, name, 0.5 + 0.13 * i) for i in range(5))
        session.report.row(name, dtype, [duration(delay)], delay=delay)
