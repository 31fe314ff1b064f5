"""Whole programs over batches of small matrices, for any library, with their inputs.

for p in PROGRAMS:
    operands = p.inputs(1000, "float32")
    lm.compile(p.function(LAMINA))(*operands)
    lm.value_and_grad(p.loss(LAMINA), p.argnums)(*operands)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..case import Array
from . import draws, models
from .ops import LAMINA, NUMPY, Function, Ops

__all__ = ["BY_NAME", "LAMINA", "NUMPY", "PROGRAMS", "Program"]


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

    def function(self, ops: Ops) -> Function:
        return lambda *operands: self.model(ops, *operands)

    def loss(self, ops: Ops) -> Function:
        return lambda *operands: self.objective(ops, *operands)

    def inputs(self, batch: int, dtype: str) -> list[Array]:
        """C-ordered, and the same on every call. Indices are int64."""
        drawn = self.draw(np.random.default_rng(0), batch)
        return [np.ascontiguousarray(x, dtype if x.dtype.kind == "f" else "int64") for x in drawn]


def _kalman_step(n: int, m: int, cpu_batch: int) -> Program:
    """Each filter has its own F, Q, H and R."""
    return Program(
        f"kalman-step {n}x{m}",
        models.kalman_step,
        models.kalman_step_loss,
        partial(draws.kalman_step, n=n, m=m),
        argnums=(3, 4, 5, 6),
        batch_axes=(0,) * 7,
        cpu_batch=cpu_batch,
        gpu_batch=262_144,
    )


def _gp(n: int, cpu_batch: int) -> Program:
    return Program(
        f"gp n={n}",
        models.gp_likelihood,
        models.gp_likelihood,
        partial(draws.gp, n=n),
        argnums=(0,),
        batch_axes=(None, 0, 0),
        cpu_batch=cpu_batch,
        gpu_batch=65_536,
    )


PROGRAMS = (
    _kalman_step(4, 2, cpu_batch=32_768),
    _kalman_step(8, 4, cpu_batch=16_384),
    _kalman_step(16, 8, cpu_batch=4096),
    Program(
        "kalman-filter 4x2",
        models.kalman_filter,
        models.kalman_filter,
        partial(draws.kalman_filter, n=4, m=2, steps=100),
        argnums=(3, 4, 5, 6),
        batch_axes=(0, 0, 1, None, None, None, None),
        cpu_batch=1024,
        gpu_batch=16_384,
        has_loop=True,
    ),
    _gp(8, cpu_batch=32_768),
    _gp(16, cpu_batch=8192),
    _gp(32, cpu_batch=2048),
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
    Program(
        "mixture d=8 k=8",
        models.mixture_density,
        models.mixture_loss,
        partial(draws.mixture, d=8, k=8),
        argnums=(1, 2, 3),
        batch_axes=(0, None, None, None),
        cpu_batch=131_072,
        gpu_batch=1_048_576,
    ),
    Program(
        "kabsch 3x3",
        models.kabsch,
        models.kabsch_loss,
        partial(draws.kabsch, points=8),
        argnums=(0,),
        batch_axes=(0, 0),
        cpu_batch=16_384,
        gpu_batch=65_536,
    ),
    Program(
        "log-euclidean 8x8",
        models.log_euclidean_mean,
        models.log_euclidean_loss,
        partial(draws.log_euclidean, n=8),
        argnums=(0,),
        batch_axes=(0,),
        cpu_batch=8192,
        gpu_batch=65_536,
        averages=True,
    ),
)
BY_NAME = {program.name: program for program in PROGRAMS}
