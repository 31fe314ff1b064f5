"""Whole programs over batches of small matrices, for any library, with their inputs.

for p in PROGRAMS:
    operands = p.inputs(1000, "float32")
    lm.compile(p.function(LAMINA))(*operands)
    lm.compile(lm.value_and_grad(p.loss(LAMINA), p.argnums))(*operands)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..case import Array
from . import draws, models
from .ops import LAMINA, NUMPY, Function, Ops

__all__ = [
    "BY_NAME",
    "LAMINA",
    "LARGER_PROGRAMS",
    "NUMPY",
    "PROGRAMS",
    "Program",
    "kalman_step_program",
]


TINY = 8


@dataclass(frozen=True)
class Program:
    name: str
    model: Function  # gives an array, or a tuple of them
    objective: Function  # gives a scalar
    draw: Callable[[np.random.Generator, int], list[Array]]
    argnums: tuple[int, ...]  # the operands that would be trained
    batch_axes: tuple[int | None, ...]  # by operand; None for one that the batch shares
    cpu_batch: int
    gpu_batch: int
    has_loop: bool = False
    averages: bool = False  # over the batch, where the others sum
    is_tiny: bool = False  # its matrices are small enough for a peer to write out entry by entry

    def function(self, ops: Ops) -> Function:
        return lambda *operands: self.model(ops, *operands)

    def loss(self, ops: Ops) -> Function:
        return lambda *operands: self.objective(ops, *operands)

    def inputs(self, batch: int, dtype: str) -> list[Array]:
        """C-ordered, and the same on every call. Indices are int64."""
        drawn = self.draw(np.random.default_rng(0), batch)
        return [np.ascontiguousarray(x, dtype if x.dtype.kind == "f" else "int64") for x in drawn]


def kalman_step_program(n: int, m: int, cpu_batch: int, gpu_batch: int) -> Program:
    """Each filter has its own F, Q, H and R."""
    return Program(
        f"kalman-step {n}x{m}",
        models.kalman_step,
        models.kalman_step_loss,
        partial(draws.kalman_step, n=n, m=m),
        argnums=(3, 4, 5, 6),
        batch_axes=(0,) * 7,
        cpu_batch=cpu_batch,
        gpu_batch=gpu_batch,
        is_tiny=n <= TINY,
    )


def _kalman_filter(n: int, m: int, cpu_batch: int, gpu_batch: int) -> Program:
    return Program(
        f"kalman-filter {n}x{m}",
        models.kalman_filter,
        models.kalman_filter,
        partial(draws.kalman_filter, n=n, m=m, steps=100),
        argnums=(3, 4, 5, 6),
        batch_axes=(0, 0, 1, None, None, None, None),
        cpu_batch=cpu_batch,
        gpu_batch=gpu_batch,
        has_loop=True,
        is_tiny=n <= TINY,
    )


def _gp(n: int, cpu_batch: int, gpu_batch: int) -> Program:
    return Program(
        f"gp n={n}",
        models.gp_likelihood,
        models.gp_likelihood,
        partial(draws.gp, n=n),
        argnums=(0,),
        batch_axes=(None, 0, 0),
        cpu_batch=cpu_batch,
        gpu_batch=gpu_batch,
        is_tiny=n <= TINY,
    )


def _mixture(d: int, k: int, cpu_batch: int, gpu_batch: int) -> Program:
    return Program(
        f"mixture d={d} k={k}",
        models.mixture_density,
        models.mixture_loss,
        partial(draws.mixture, d=d, k=k),
        argnums=(1, 2, 3),
        batch_axes=(0, None, None, None),
        cpu_batch=cpu_batch,
        gpu_batch=gpu_batch,
        is_tiny=d <= TINY,
    )


def _log_euclidean(n: int, cpu_batch: int, gpu_batch: int) -> Program:
    return Program(
        f"log-euclidean {n}x{n}",
        models.log_euclidean_mean,
        models.log_euclidean_loss,
        partial(draws.log_euclidean, n=n),
        argnums=(0,),
        batch_axes=(0,),
        cpu_batch=cpu_batch,
        gpu_batch=gpu_batch,
        averages=True,
    )


def _chain(n: int, cpu_batch: int, gpu_batch: int) -> Program:
    return Program(
        f"chain n={n}",
        models.chain,
        models.chain_loss,
        partial(draws.chain, n=n),
        argnums=(0, 1, 2, 3),
        batch_axes=(0,) * 4,
        cpu_batch=cpu_batch,
        gpu_batch=gpu_batch,
    )


PROGRAMS = (
    kalman_step_program(4, 2, cpu_batch=32_768, gpu_batch=262_144),
    kalman_step_program(8, 4, cpu_batch=16_384, gpu_batch=262_144),
    kalman_step_program(16, 8, cpu_batch=4096, gpu_batch=262_144),
    _kalman_filter(4, 2, cpu_batch=1024, gpu_batch=16_384),
    _gp(8, cpu_batch=32_768, gpu_batch=65_536),
    _gp(16, cpu_batch=8192, gpu_batch=65_536),
    _gp(32, cpu_batch=2048, gpu_batch=65_536),
    Program(
        "vecchia n=16",
        models.vecchia_likelihood,
        models.vecchia_likelihood,
        partial(draws.vecchia, n=16),
        argnums=(0,),
        batch_axes=(None, 0, 0, 0),
        cpu_batch=8192,
        gpu_batch=65_536,
    ),
    _mixture(8, 8, cpu_batch=131_072, gpu_batch=1_048_576),
    Program(
        "kabsch 3x3",
        models.kabsch,
        models.kabsch_loss,
        partial(draws.kabsch, points=8),
        argnums=(0,),
        batch_axes=(0, 0),
        cpu_batch=16_384,
        gpu_batch=65_536,
        is_tiny=True,
    ),
    _log_euclidean(8, cpu_batch=8192, gpu_batch=65_536),
)

# Where fusing has least to gain: the matrices crowd fast memory, and arithmetic outweighs traffic.
LARGER_PROGRAMS = (
    kalman_step_program(24, 12, cpu_batch=1024, gpu_batch=16_384),
    kalman_step_program(32, 16, cpu_batch=512, gpu_batch=16_384),
    kalman_step_program(48, 24, cpu_batch=256, gpu_batch=8192),
    kalman_step_program(64, 32, cpu_batch=256, gpu_batch=4096),
    _kalman_filter(16, 8, cpu_batch=256, gpu_batch=4096),
    _kalman_filter(32, 16, cpu_batch=256, gpu_batch=2048),
    _gp(64, cpu_batch=512, gpu_batch=8192),
    _mixture(16, 8, cpu_batch=16_384, gpu_batch=262_144),
    _log_euclidean(32, cpu_batch=256, gpu_batch=8192),
    _chain(16, cpu_batch=4096, gpu_batch=65_536),
    _chain(24, cpu_batch=2048, gpu_batch=32_768),
    _chain(32, cpu_batch=1024, gpu_batch=16_384),
    _chain(48, cpu_batch=512, gpu_batch=8192),
)
BY_NAME = {program.name: program for program in (*PROGRAMS, *LARGER_PROGRAMS)}
