"""Numba and Warp, given the scalar code for one problem that their users would write."""

import sys
from collections.abc import Iterable
from functools import partial
from importlib import import_module, util
from typing import Any

import numpy as np

from ..case import Array
from ..contenders import Call
from .specialist import Specialist, cached_file, parameters
from .unrolling import Unrolled

FUNCTIONS = "cos, exp, log, sin, sqrt"
THREADS_IN_BLOCK = 128


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def one_problem(program: Unrolled) -> list[str]:
    loads = (x for i in range(len(program.sizes)) for x in program.loads(i, "in{i}[row, {e}]"))
    return [*loads, *program.statements, *program.stores("out{i}[row, {e}]")]


def along_series(program: Unrolled) -> list[str]:
    *fixed, last = range(len(program.sizes))
    step = [*program.loads(last, "in{i}[row, {e}]"), *program.statements]
    step += [*program.stores("y{i}_{e}"), *program.copies("x{i}_{e}", "y{i}_{e}")]
    return [
        *(load for i in fixed for load in program.loads(i, "in{i}[0, {e}]")),
        f"for row in range(len(in{last})):",
        *indented(step),
        *program.copies("out{i}[0, {e}]", "x{i}_{e}"),
    ]


def kernel_of(head: Iterable[str], arrays: Iterable[str], body: Iterable[str]) -> Any:
    """From a file, since both libraries key their caches by the source."""
    source = "\n".join([*head, f"def run({', '.join(arrays)}):", *indented(body), ""])
    path = cached_file(source, ".py", lambda draft: draft.write_text(source))
    if path.stem not in sys.modules:
        spec: Any = util.spec_from_file_location(path.stem, path)
        sys.modules[path.stem] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[path.stem])
    return sys.modules[path.stem].run


def numba_imports(dtype: Any) -> list[str]:
    return [f"from math import {FUNCTIONS}", f"from numba import {dtype.name} as real"]


class Numba(Specialist):
    name, key = "Numba", "numba"

    def describe(self) -> str:
        return f"{super().describe()}, fastmath, prange"

    def launcher(self, program: Unrolled, dtype: Any, count: int, arrays: list[Any]) -> Call:
        is_parallel = not program.is_series and self.module.config.NUMBA_NUM_THREADS > 1
        options = f"cache=True, fastmath=True, error_model='numpy', parallel={is_parallel}"
        head = [*numba_imports(dtype), "from numba import njit, prange", f"@njit({options})"]
        loop = ["for row in prange(len(in0)):", *indented(one_problem(program))]
        body = along_series(program) if program.is_series else loop
        return partial(kernel_of(head, parameters(program), body), *arrays)


class NumbaCuda(Specialist):
    """A batch must fill whole blocks."""

    name, key = "Numba", "numba"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.cuda = import_module("numba.cuda")
        self.wait(None)  # raises if there is no GPU

    def upload(self, array: Array) -> Any:
        return self.cuda.to_device(array)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return self.cuda.device_array(shape, dtype)

    def download(self, result: Any) -> Array:
        return np.asarray(result.copy_to_host())

    def wait(self, result: Any) -> None:
        self.cuda.synchronize()

    def launcher(self, program: Unrolled, dtype: Any, count: int, arrays: list[Any]) -> Call:
        head = [*numba_imports(dtype), "from numba import cuda", "@cuda.jit(cache=True)"]
        kernel = kernel_of(head, parameters(program), ["row = cuda.grid(1)", *one_problem(program)])
        return partial(kernel[count // THREADS_IN_BLOCK, THREADS_IN_BLOCK], *arrays)


class Warp(Specialist):
    name, key = "Warp", "warp"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module.config.log_level = self.module.LOG_ERROR
        self.module.init()
        self.wait(None)  # raises if the device is missing

    def describe(self) -> str:
        return super().describe() + (", which has one thread" if self.device == "cpu" else "")

    def upload(self, array: Array) -> Any:
        return self.module.array(array, self._type_of(array.dtype), device=self.device)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return self.module.empty(shape, self._type_of(dtype), device=self.device)

    def download(self, result: Any) -> Array:
        return np.asarray(result.numpy())

    def wait(self, result: Any) -> None:
        self.module.synchronize_device(self.device)

    def _type_of(self, dtype: Any) -> Any:
        return getattr(self.module, dtype.name)

    def launcher(self, program: Unrolled, dtype: Any, count: int, arrays: list[Any]) -> Call:
        head = ["import warp", f"from warp import {FUNCTIONS}, {dtype.name} as real"]
        head.append("@warp.kernel(enable_backward=False)")
        typed = (f"{name}: warp.array2d(dtype=real)" for name in parameters(program))
        kernel = kernel_of(head, typed, ["row = warp.tid()", *one_problem(program)])
        recorded = self.module.launch(kernel, count, arrays, device=self.device, record_cmd=True)
        launch: Call = recorded.launch
        return launch
