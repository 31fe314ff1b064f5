"""The wait for the first batched Cholesky on the GPU, whose kernel is compiled on demand."""

from importlib import import_module
from time import perf_counter

import numpy as np

from ..process import call_with_empty_then_warm_cache
from ..report import duration
from ..session import Session
from ..targets import judge
from .batched import CPU_BYTES, cholesky

SIZES = {f"n={n}": n for n in (8, 16, 32)}
TARGET_SECONDS = 2


def measure(n: int, dtype: str) -> dict[str, float]:
    """Seconds to open the GPU, and then to finish one factorization. Needs a fresh process."""
    lm = import_module("lamina")
    case = cholesky(n, CPU_BYTES, dtype)

    start = perf_counter()
    lm.to_device(np.zeros(1))
    lm.synchronize()
    opening = perf_counter() - start

    matrices = lm.to_device(case.operands[0])
    lm.synchronize()
    start = perf_counter()
    factors = lm.linalg.cholesky(matrices)
    lm.synchronize()
    call = perf_counter() - start

    case.check(lm.to_host(factors))
    return {"call": call, "with_opening": opening + call}


def run(session: Session) -> None:
    report = session.report
    if not (selected := session.select(SIZES)):
        return
    report.table(
        "The first Cholesky call",
        "One run each, in a fresh process, with the kernel cache empty and then warm. The driver's "
        "own cache is off. Opening the GPU loads the plug-in and creates the CUDA context, on a "
        "card that another process already holds. Neither figure includes `import lamina`.",
        ["Empty", "Empty, with opening", "Warm", "Warm, with opening"],
    )
    cold_runs, failures = [], []
    for name, dtype in selected:
        try:
            cold, warm = call_with_empty_then_warm_cache(measure, SIZES[name], dtype)
        except RuntimeError as error:
            failures.append(f"- Lamina on `{name}`, {dtype}: {error}")
            report.row(name, dtype, ["failed"] * 4, failures={"Lamina": str(error)})
        else:
            cold_runs.append(cold)
            cells = [duration(seconds) for seconds in (*cold.values(), *warm.values())]
            report.row(name, dtype, cells, empty=cold, warm=warm)

    for key, scope in ("call", "the call alone"), ("with_opening", "with opening the GPU"):
        if cold_runs:
            slowest = max(cold[key] for cold in cold_runs)
            verdict = judge(f"{TARGET_SECONDS} s", slowest < TARGET_SECONDS and not failures)
            report.paragraph(f"Empty cache, {scope}: at most **{duration(slowest)}**. {verdict}")
    session.failed |= bool(failures)
    report.failures(failures)
