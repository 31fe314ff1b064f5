"""The wait for the first call of a program on the GPU, whose kernels are compiled on demand."""

from importlib import import_module
from time import perf_counter

import numpy as np

from ..process import call_with_empty_then_warm_cache
from ..programs import BY_NAME
from ..report import duration
from ..session import Session
from ..targets import judge
from .programs import GRADIENT, case

PROGRAM = BY_NAME["kalman-step 8x4"]
EMPTY_SECONDS = {PROGRAM.name: 2, PROGRAM.name + GRADIENT: 10}
WARM_SECONDS = 0.05


def measure(gradient: bool, dtype: str) -> float:
    """Seconds to trace, plan, compile and run the program. Needs a fresh process."""
    lm = import_module("lamina")
    built = case(PROGRAM, gradient, PROGRAM.gpu_batch, dtype)
    operands = [lm.to_device(operand) for operand in built.operands]
    lm.synchronize()

    start = perf_counter()
    results = built.spellings["lamina"][0](lm, *operands)
    lm.synchronize()
    seconds = perf_counter() - start

    built.check(*(np.asarray(lm.to_host(result)) for result in results))
    return seconds


def run(session: Session) -> None:
    report = session.report
    if not (selected := session.select(EMPTY_SECONDS)):
        return
    report.table(
        "The first call of a program",
        f"From tracing to the results for {PROGRAM.gpu_batch:,} filters. One run each, in a fresh "
        "process, with the kernel cache empty and then warm. The driver's own cache is off. The "
        "GPU is already open, and holds the operands.",
        ["Empty", "Warm"],
    )
    runs: dict[str, list[tuple[float, float]]] = {}
    failures = []
    for name, dtype in selected:
        try:
            empty, warm = call_with_empty_then_warm_cache(measure, name.endswith(GRADIENT), dtype)
        except RuntimeError as error:
            failures.append(f"- Lamina on `{name}`, {dtype}: {error}")
            report.row(name, dtype, ["failed"] * 2, failures={"Lamina": str(error)})
        else:
            runs.setdefault(name, []).append((empty, warm))
            report.row(name, dtype, [duration(empty), duration(warm)], empty=empty, warm=warm)

    for name, times in runs.items():
        empty, warm = np.max(times, axis=0)
        for cache, seconds, limit in (
            ("empty", empty, EMPTY_SECONDS[name]),
            ("warm", warm, WARM_SECONDS),
        ):
            verdict = judge(duration(limit), seconds < limit and not failures)
            report.paragraph(f"`{name}`, {cache} cache: at most **{duration(seconds)}**. {verdict}")
    session.failed |= bool(failures)
    report.failures(failures)
