"""The suites, by device and name, in the order they run. Each is a function of a Session."""

from collections.abc import Callable

from ..session import Session
from . import (
    batched,
    calls,
    convolution,
    first_call,
    first_program,
    from_torch,
    gemm,
    gradients,
    linalg,
    memory,
    programs,
    scaling,
    tccg,
    workers,
)

SUITES: dict[str, dict[str, Callable[[Session], None]]] = {
    "cpu": {
        "tccg": tccg.run,
        "gemm": gemm.run_on_cpu,
        "conv": convolution.run,
        "depthwise": convolution.run_depthwise,
        "batched-gemm": batched.run_gemm,
        "cholesky": batched.run_cholesky,
        "trsm": batched.run_trsm,
        "calls": calls.run,
        "memory": memory.run,
        "linalg-small": linalg.run_small,
        "linalg-short": linalg.run_short,
        "linalg-medium": linalg.run_medium,
        "linalg-large": linalg.run_large,
        "likelihood": gradients.run_likelihood,
        "overheads": gradients.run_overheads,
        "programs": programs.run,
        "from-torch": from_torch.run,
        "dask": workers.run,
        "growth": scaling.run_growth,
        "interrupts": scaling.run_interrupts,
    },
    "cuda": {
        "cholesky": batched.run_cholesky,
        "first-call": first_call.run,
        "gemm": gemm.run_on_gpu,
        "conv": convolution.run,
        "depthwise": convolution.run_depthwise,
        "batched-gemm": batched.run_gemm,
        "trsm": batched.run_trsm,
        "linalg-small": linalg.run_small,
        "linalg-medium": linalg.run_medium,
        "linalg-large": linalg.run_large,
        "likelihood": gradients.run_likelihood,
        "programs": programs.run,
        "from-torch": from_torch.run,
        "first-program": first_program.run,
    },
}
