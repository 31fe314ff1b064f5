"""Large batches of small matrices: products, Cholesky factors and triangular solves."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..case import Array, Case, Spelling, random_array, require_close, require_form
from ..session import CHECKING, Session, Table
from ..targets import Target

CPU_SIZES, CPU_BYTES = (2, 3, 4, 6, 8, 12, 16, 24, 32), 16 << 20
GPU_SIZES, GPU_BYTES = (4, 6, 8, 12, 16, 24, 32), 128 << 20
GPU_POWERS_OF_TWO = (4, 8, 16, 32)

# A batch cycles through this many matrices, which makes it cheap to build and to check in full.
# The number is prime, so a result that is displaced by a tile or a block does not pass.
DISTINCT = 1009


def general(n: int, dtype: str, seed: int = 0) -> Array:
    return random_array((DISTINCT, n, n), dtype, seed)


def positive_definite(n: int, dtype: str) -> Array:
    root = general(n, "float64")
    return np.asarray(root @ root.mT / n + np.eye(n), dtype)


def batch_case(
    matrices: Sequence[Array],
    reference: Callable[..., Array],
    spellings: Mapping[str, Sequence[Spelling]],
    operand_bytes: int,
) -> Case:
    """Repeats each stack of DISTINCT matrices to fill an operand. The result has their shape."""
    first = matrices[0]
    shape, dtype = (operand_bytes // first[0].nbytes, *first.shape[1:]), first.dtype.name
    expected = reference(*(stack.astype(np.float64) for stack in matrices))

    def check(result: Array) -> None:
        require_form(result, shape, dtype)
        for start in range(0, len(result), DISTINCT):
            cycle = result[start : start + DISTINCT]
            require_close(cycle, expected[: len(cycle)], dtype)

    operands = [np.resize(stack, shape) for stack in matrices]
    return Case(operands, spellings, check, traffic=(len(operands) + 1) * operands[0].nbytes)


def gemm(n: int, operand_bytes: int, dtype: str) -> Case:
    spellings: dict[str, list[Spelling]] = {
        "lamina": [lambda lm, a, b: lm.matmul(a, b)],
        "numpy": [lambda np, a, b: a @ b],
        "torch": [lambda torch, a, b: torch.bmm(a, b)],
        "cupy": [lambda cupy, a, b: a @ b],
        "jax": [lambda jax, a, b: a @ b],
    }
    if n <= 8:  # XLA fuses this into one loop, which beats its batched dot on the smallest sizes
        spellings["jax"].append(lambda jax, a, b: (a[..., None] * b[..., None, :, :]).sum(-2))
    return batch_case(
        [general(n, dtype), general(n, dtype, 1)], np.matmul, spellings, operand_bytes
    )


CHOLESKY: dict[str, list[Spelling]] = {
    "lamina": [lambda lm, a: lm.linalg.cholesky(a)],
    "numpy": [lambda np, a: np.linalg.cholesky(a)],
    # PyTorch works in column-major order, so the second needs no transposing copy.
    "torch": [
        lambda torch, a: torch.linalg.cholesky_ex(a).L,
        lambda torch, a: torch.linalg.cholesky_ex(a.mT, upper=True).L.mT,
    ],
    "jax": [lambda jax, a: jax.lax.linalg.cholesky(a, symmetrize_input=False)],
    "cupy": [lambda cupy, a: cupy.linalg.cholesky(a)],
}


def cholesky(n: int, operand_bytes: int, dtype: str) -> Case:
    return batch_case([positive_definite(n, dtype)], np.linalg.cholesky, CHOLESKY, operand_bytes)


def trsm(n: int, operand_bytes: int, dtype: str) -> Case:
    def with_cupy(cupy: Any, a: Any, b: Any) -> Any:
        return import_module("cupyx.scipy.linalg").solve_triangular(a, b, lower=True)

    spellings: dict[str, list[Spelling]] = {
        "lamina": [lambda lm, a, b: lm.linalg.solve_triangular(a, b, lower=True)],
        # NumPy has no triangular solve, and SciPy's loops over a batch in Python.
        "numpy": [lambda np, a, b: np.linalg.solve(a, b)],
        "torch": [lambda torch, a, b: torch.linalg.solve_triangular(a, b, upper=False)],
        "jax": [
            lambda jax, a, b: jax.lax.linalg.triangular_solve(a, b, left_side=True, lower=True)
        ],
        "cupy": [with_cupy],
    }
    factors = np.linalg.cholesky(positive_definite(n, dtype))
    return batch_case([factors, general(n, dtype, 1)], np.linalg.solve, spellings, operand_bytes)


def run(
    session: Session,
    title: str,
    build: Callable[[int, int, str], Case],
    gpu_sizes: Sequence[int],
    gpu_target: Target,
) -> None:
    sizes, operand_bytes, target = (
        (gpu_sizes, GPU_BYTES, gpu_target)
        if session.on_gpu
        else (CPU_SIZES, CPU_BYTES, Target(5, share=0.8))
    )
    session.run(
        Table(
            title,
            f"{operand_bytes >> 20} MB an operand. Every library allocates its result. Limit is "
            f"the time to stream as many bytes as the operands and the result hold. {CHECKING}",
            {f"n={n}": partial(build, n, operand_bytes) for n in sizes},
            peers=("numpy", "torch", "jax", "cupy"),
            targets=[target],
            rates=["Of limit"],
        )
    )


def run_gemm(session: Session) -> None:
    run(session, "Batched products", gemm, CPU_SIZES, Target(share=0.8))


def run_cholesky(session: Session) -> None:
    run(session, "Batched Cholesky", cholesky, GPU_SIZES, Target(5))


def run_trsm(session: Session) -> None:
    run(session, "Batched triangular solves, n right-hand sides", trsm, GPU_POWERS_OF_TWO, Target())
