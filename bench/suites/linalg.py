"""Factorizations and solves at every size: long batches, short ones, and one large matrix."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from ..case import Case
from ..programs import kalman_step_program
from ..programs.repeated import DISTINCT
from ..session import CHECKING, Session, Table
from ..targets import Target
from . import programs
from .batched import CPU_BYTES, GPU_BYTES
from .factorizations import OPERATIONS, case

SMALL_SIZES, MEDIUM_SIZES = (2, 3, 4, 8, 16, 32), (33, 64, 128, 256)
MIDSIZE, MIDSIZES = "Between a thread and a library", (12, 16, 24, 32, 48, 64)
SAME_BLAS = "One large matrix, on NumPy's own BLAS"
TERMS = "Every library allocates its results. A solve has one right-hand side."


def long_batch(on_gpu: bool, name: str, n: int, dtype: str) -> Case:
    count = (GPU_BYTES if on_gpu else CPU_BYTES) // (n * n * np.dtype(dtype).itemsize)
    if on_gpu:  # where the peers would take seconds
        count = min(count, {"eigh": 2**20, "svd": 2**17 if n <= 32 else 256}.get(name, count))
    return case(name, (count,), n, dtype, trial=on_gpu)


def run_long_batches(session: Session, sizes: Iterable[int], title: str, target: Target) -> None:
    note = f"{(GPU_BYTES if session.on_gpu else CPU_BYTES) >> 20} MB an operand. {TERMS} {CHECKING}"
    if session.on_gpu:
        note += " eigh has at most 2²⁰ matrices, and svd 2¹⁷, or 256 at n = 64."
    cases: dict[str, Callable[[str], Case]] = {
        f"{name} n={n}": partial(long_batch, session.on_gpu, name, n)
        for n in sizes
        for name in OPERATIONS
    }
    peers = ("numpy", "torch", "jax", "cupy")
    session.run(Table(title, note, cases, peers, [target], rates=["Of limit"], has_grid=True))


def run_small(session: Session) -> None:
    target = Target(8 if session.on_gpu else 6, floor=1.5, share=0.8)
    run_long_batches(session, SMALL_SIZES, "Long batches of small matrices", target)


def run_medium(session: Session) -> None:
    sizes, target = ((64,), Target(2, each=1)) if session.on_gpu else (MEDIUM_SIZES, Target(1.3))
    run_long_batches(session, sizes, "Batches of medium matrices", target)


def run_midsize(session: Session) -> None:
    """On a GPU, where a matrix is too large for one thread and too small for a library."""

    def kalman_step(n: int, gradient: bool, dtype: str) -> Case:
        copies = GPU_BYTES // 2 // (n * n * np.dtype(dtype).itemsize * DISTINCT)
        plain = programs.case(kalman_steps[n], gradient, max(1, copies) * DISTINCT, dtype)
        read = sum(x.nbytes for x in plain.operands)
        written = plain.operands[3:] if gradient else plain.operands[:2]
        return replace(plain, traffic=read + sum(x.nbytes for x in written))

    kalman_steps = {n: kalman_step_program(n, n // 2, 0, 0) for n in MIDSIZES}
    cases: dict[str, Callable[[str], Case]] = {}
    for n in MIDSIZES:
        cases |= {f"{name} n={n}": partial(long_batch, True, name, n) for name in OPERATIONS}
        cases[f"kalman-step n={n}"] = partial(kalman_step, n, False)
        cases[f"kalman-gradient n={n}"] = partial(kalman_step, n, True)
    note = (
        f"{GPU_BYTES >> 20} MB an operand, and half that in a Kalman step, which has n / 2 "
        f"observations. svd has at most 2¹⁷ matrices, or 256 beyond n = 32. {TERMS} {CHECKING}"
    )
    peers = ("torch", "jax", "cupy")
    session.run(Table(MIDSIZE, note, cases, peers, [Target()], rates=["Of limit"], has_grid=True))
    programs.repeated.cache_clear()


def checking(name: str, batch: tuple[int, ...], n: int, dtype: str) -> Case:
    def call(module: Any, *operands: Any) -> Any:
        return getattr(module.linalg, name)(*operands)

    return replace(case(name, batch, n, dtype), spellings={"lamina": [call], "numpy": [call]})


def run_short(session: Session) -> None:
    for count in 1, 9:
        table = Table(
            f"Batches of {count}, from Python",
            f"{TERMS} Both sides check for a failed matrix. OpenBLAS is held to one thread, "
            "since waking a second only slows it.",
            {
                f"{name} n={n}": partial(checking, name, (count,), n)
                for n in SMALL_SIZES
                for name in OPERATIONS
            },
            peers=("numpy",),
            targets=[Target(1.0, floor=1.0)],
            has_grid=True,
        )
        with threadpool_limits(1, user_api="blas"):
            session.run(table)


def run_large(session: Session) -> None:
    n, iterative_n = (4096, 1024) if session.on_gpu else (3000, 1000)
    sizes = {name: iterative_n if name in ("eigh", "svd") else n for name in OPERATIONS}
    on_openblas = Target(0.95, against=("NumPy", "SciPy", "JAX"))
    session.run(
        Table(
            "One large matrix",
            f"{TERMS} {CHECKING}",
            {f"{name} n={size}": partial(case, name, (), size) for name, size in sizes.items()},
            peers=("numpy", "scipy", "torch", "jax", "cupy"),
            targets=[Target(0.95)] if session.on_gpu else [on_openblas, Target()],
        )
    )


def run_on_same_blas(session: Session) -> None:
    if sum(pool["user_api"] == "blas" for pool in threadpool_info()) != 1:
        session.report.paragraph(
            "Skipped the race on NumPy's own BLAS, since several are loaded. It needs a NumPy that "
            "shares Lamina's, as conda-forge's or a system's does, and `--peers numpy`."
        )
        return
    sizes = {"eigh": (500, 1000), "qr": (1000, 2000)}
    cases: dict[str, Callable[[str], Case]] = {
        f"{name} n={n}": partial(case, name, (), n) for name in sizes for n in sizes[name]
    }
    session.run(Table(SAME_BLAS, f"{TERMS} {CHECKING}", cases, ("numpy",), [Target(0.95)]))
