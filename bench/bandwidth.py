"""The memory-bandwidth limit: a contender that only streams as many bytes as the case must."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from .case import Array, Case
from .contenders import Call, Contender

LIMIT = "Limit"


class Bandwidth(Contender):
    name = LIMIT

    def check(self, case: Case, result: Any) -> None:
        """Streaming does not compute the case's result."""


class CpuBandwidth(Bandwidth):
    """The fastest of a copy, a negation and a sum, which differ in how they read and store."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.pool = ThreadPoolExecutor(threads)

    def calls(self, case: Case) -> list[Call]:
        memory = np.ones(case.traffic // 4, np.float32)
        kernels = (np.copyto, 2), (np.negative, 2), (np.add, 3)
        return [partial(self.stream, kernel, self.split(memory, n)) for kernel, n in kernels]

    def split(self, memory: Array, operands: int) -> Array:
        """Equal runs of whole cache lines, by thread and operand."""
        length = memory.size // (self.threads * operands) // 16 * 16
        return memory[: self.threads * operands * length].reshape(self.threads, operands, length)

    def stream(self, kernel: Any, runs: Array) -> None:
        others = [self.pool.submit(kernel, *operands) for operands in runs[1:]]
        kernel(*runs[0])  # NumPy releases the GIL
        for other in others:
            other.result()


class GpuBandwidth(Bandwidth):
    """A device-to-device copy, through CuPy."""

    device = "cuda"

    def calls(self, case: Case) -> list[Call]:
        self.cupy = import_module("cupy")
        source = self.cupy.arange(case.traffic // 8, dtype="uint32")
        return [partial(self.cupy.copyto, self.cupy.empty_like(source), source)]

    def wait(self, result: Any) -> None:
        self.cupy.cuda.runtime.deviceSynchronize()
