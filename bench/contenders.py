"""The libraries that race: how each takes arrays, finishes its work and describes itself."""

import ctypes
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module, metadata
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import ThreadpoolController

from . import cublas, kernels
from .case import Array, Case, Spelling

Call = Callable[[], Any]

JAX_LEAST_WORKERS = 4  # more than the solves that any of the programs can run at once


class Contender:
    """Anything that is timed. The defaults suit synchronous code on NumPy arrays."""

    name: str
    device = "cpu"
    is_peer = False
    compiles = False  # into a cache on disk

    def calls(self, case: Case) -> list[Call]:
        """Each way to run the case, ready to be timed: operands placed, code compiled."""
        raise NotImplementedError

    def compile(self, case: Case) -> None:
        """Fills that cache."""
        for call in self.calls(case):
            self.wait(call())

    def check(self, case: Case, result: Any) -> None:
        several = isinstance(result, tuple | list)
        results = result if several else [result]
        case.check(*(results if case.checks_in_place else map(self.download, results)))

    def download(self, result: Any) -> Array:
        return np.asarray(result)

    def activate(self) -> None:
        """Restores any global settings that another contender may have changed."""

    def wait(self, result: Any) -> None:
        """Returns once `result`, and all that was queued before it, has been computed."""

    def release(self) -> None:
        """Hands the device's memory that it no longer uses back, for the others."""


class Library(Contender):
    """A contender that runs the spellings which a case lists under `key`."""

    key: str
    is_peer = True

    def __init__(self, device: str) -> None:
        self.device = device
        self.module: Any = import_module(self.key)

    def describe(self) -> str:
        return str(self.module.__version__)

    def upload(self, array: Array) -> Any:
        """This library's version of a C-ordered array, on its device."""
        return array

    def place(self, array: Array) -> Any:
        return self.upload(array) if array.flags.c_contiguous else self.upload(array.T).T

    def bind(self, spelling: Spelling, operands: list[Any]) -> Call:
        return partial(spelling, self.module, *operands)

    def calls(self, case: Case) -> list[Call]:
        spellings = case.spellings.get(self.key, ())
        operands = [self.place(array) for array in case.operands] if spellings else []
        return [self.bind(spelling, operands) for spelling in spellings]


class Lamina(Library):
    key = "lamina"
    is_peer, compiles = False, True

    def __init__(self, device: str, settings: Mapping[str, Any], name: str = "Lamina") -> None:
        super().__init__(device)
        self.name, self.settings = name, settings
        self.activate()  # raises if a setting is refused
        self.upload(np.zeros(1))  # raises if the device is missing

    def describe(self) -> str:
        return "; ".join(f"{key}: {value}" for key, value in self.module.info().items() if value)

    def activate(self) -> None:
        self.module.configure(**self.settings)

    def upload(self, array: Array) -> Any:
        return self.module.to_device(array) if self.device == "cuda" else array

    def place(self, array: Array) -> Any:
        return self.upload(array) if array.flags.c_contiguous else self.upload(array.T).mT

    def download(self, result: Any) -> Array:
        return np.asarray(self.module.to_host(result) if self.device == "cuda" else result)

    def wait(self, result: Any) -> None:
        if self.device == "cuda":
            self.module.synchronize()


class NumPy(Library):
    name, key = "NumPy", "numpy"

    def describe(self) -> str:
        return super().describe() + kernels.openblas(self.key)


class SciPy(NumPy):
    name, key = "SciPy", "scipy"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        import_module("scipy.linalg")


class Tblis(Library):
    name, key = "TBLIS", "pytblis"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        # Without this, BLIS aborts if BLIS_ARCH_TYPE overrides its choice of kernels.
        ctypes.CDLL(self.module._pytblis_impl.__file__).bli_init()

    def describe(self) -> str:
        return f"pytblis {metadata.version(self.key)}" + kernels.blis(self.module._pytblis_impl)


class PyTorch(Library):
    name, key = "PyTorch", "torch"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module.set_float32_matmul_precision("highest")
        self.module.backends.cudnn.allow_tf32 = False
        self.module.backends.cudnn.benchmark = True  # so that it finds its fastest algorithm
        self.upload(np.zeros(1))  # raises if this build cannot reach the device

    def describe(self) -> str:
        if self.device == "cuda":
            return f"{super().describe()} on {self.module.cuda.get_device_name()}"
        return super().describe() + kernels.mkl(self.module._C)

    def upload(self, array: Array) -> Any:
        return self.module.tensor(array, device=self.device)

    def download(self, result: Any) -> Array:
        return np.asarray(result.cpu().numpy())

    def wait(self, result: Any) -> None:
        if self.device == "cuda":
            self.module.cuda.synchronize()

    def release(self) -> None:
        if self.device == "cuda":
            with suppress(RuntimeError):  # some versions refuse once a capture has failed
                self.module.cuda.empty_cache()


class CompiledPyTorch(PyTorch):
    """The spellings call torch.compile themselves, since they know where their loops are."""

    name = "torch.compile"
    compiles = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.key = "torch-compile"

    def describe(self) -> str:
        return "Inductor, whole graphs, static shapes"

    def calls(self, case: Case) -> list[Call]:
        self.module.compiler.reset()  # cases share code, and Dynamo keeps few versions of each
        calls = super().calls(case)
        for call in calls:
            self.wait(call())  # compiles, which the race would mistake for a slow call
        return calls


class GraphedPyTorch(PyTorch):
    """Eager PyTorch, captured once in a CUDA graph and replayed."""

    name = "CUDA graph"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.key = "torch-graph"
        self.stream = self.module.cuda.Stream()
        self.abandoned: list[Any] = []  # PyTorch's allocator may still point to these graphs

    def describe(self) -> str:
        return "eager PyTorch, captured"

    def bind(self, spelling: Spelling, operands: list[Any]) -> Call:
        cuda, call = self.module.cuda, super().bind(spelling, operands)
        graph = cuda.CUDAGraph()
        cuda.synchronize()
        with cuda.stream(self.stream):
            call()  # creates the handles and workspaces, which a capture could not
            self._refuse_if_it_waits(call)
            cuda.synchronize()
            self.release()
            # Not torch.cuda.graph, which stays on its stream if the capture fails. JAX's threads
            # may use the GPU meanwhile, which the default mode would count as an error.
            graph.capture_begin(capture_error_mode="thread_local")
            self.abandoned.append(graph)
            try:
                result = call()
            finally:
                graph.capture_end()
            self.abandoned.pop()

        def replay(kept_alive: list[Any]) -> Any:
            graph.replay()
            return result

        return partial(replay, operands)  # the graph knows them only by address

    def _refuse_if_it_waits(self, call: Call) -> None:
        """A failed capture can leave PyTorch's allocator damaged, so a doomed one is not tried."""
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            self.module.cuda.set_sync_debug_mode("error")
        try:
            call()
        except RuntimeError as error:
            raise RuntimeError(f"cannot be captured: {error}") from error
        finally:
            self.module.cuda.set_sync_debug_mode("default")


class Jax(Library):
    name, key = "JAX", "jax"
    compiles = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module.config.update("jax_enable_x64", True)
        self.module.config.update("jax_default_matmul_precision", "highest")
        self.blas_threads: int | None = None
        self.upload(np.zeros(1))  # raises if the device is missing

    @property
    def target(self) -> Any:
        return self.module.devices(self.device)[0]

    def describe(self) -> str:
        return f"{super().describe()}, jit, on {self.target.device_kind}"

    def upload(self, array: Array) -> Any:
        return self.module.device_put(array, self.target)

    @contextmanager
    def for_batched_programs(self, threads: int) -> Iterator[None]:
        """On the CPU, JAX spreads a batched solve over its pool, from a worker that then waits.

        Independent solves can occupy every worker of a small pool, and hang, so it gets spare
        ones, on the same cores. OpenBLAS gets none, since its own threads only get in their way.
        """
        if self.device != "cpu" or threads == 1:
            yield
            return
        try:
            with patch.dict(os.environ, PJRT_NPROC=str(max(threads, JAX_LEAST_WORKERS))):
                self._reopen()
                self.blas_threads = 1
                yield
        finally:
            self.blas_threads = None
            self._reopen()

    def compile(self, case: Case) -> None:
        self.calls(case)  # JAX would never give back the memory that a run takes

    def _reopen(self) -> None:
        import_module("jax.extend.backend").clear_backends()

    def _waiting(self, call: Call) -> Call:
        """A CPU call returns early too. Queueing many would let them overlap."""
        if self.blas_threads is None:
            return lambda: self.module.block_until_ready(call())
        limited = ThreadpoolController().wrap(limits=self.blas_threads, user_api="blas")
        waiting: Call = limited(lambda: self.module.block_until_ready(call()))
        return waiting

    def calls(self, case: Case) -> list[Call]:
        # JAX has no strided views: a transposed operand is transposed in the compiled function.
        flipped = [not array.flags.c_contiguous for array in case.operands]

        def flip(arrays: Iterable[Any]) -> list[Any]:
            return [x.T if is_flipped else x for x, is_flipped in zip(arrays, flipped, strict=True)]

        def compile_call(spelling: Spelling) -> Call:
            traced = self.module.jit(lambda *arrays: spelling(self.module, *flip(arrays)))
            call = partial(traced.lower(*operands).compile(), *operands)
            return call if self.device == "cuda" else self._waiting(call)

        spellings = case.spellings.get(self.key, ())
        operands = [self.upload(array) for array in flip(case.operands)] if spellings else []
        return [compile_call(spelling) for spelling in spellings]

    def wait(self, result: Any) -> None:
        self.module.block_until_ready(result)


class UnrolledJax(Jax):
    """A column of its own for JAX with its small matrices written out, where a table has one."""

    name = "Unrolled JAX"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.key = "jax-unrolled"

    def describe(self) -> str:
        return "products, factorizations and solves written out"


class CuPy(Library):
    name, key = "CuPy", "cupy"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.wait(None)  # raises if there is no GPU

    def upload(self, array: Array) -> Any:
        return self.module.asarray(array)

    def download(self, result: Any) -> Array:
        return np.asarray(result.get(order="A"))

    def wait(self, result: Any) -> None:
        self.module.cuda.runtime.deviceSynchronize()

    def release(self) -> None:
        self.module.get_default_memory_pool().free_all_blocks()


class Cublas(CuPy):
    """cuBLAS on CuPy's memory. A spelling takes the handle, and returns the call to be timed."""

    name = "cuBLAS"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.key = "cublas"
        self.handle = cublas.Handle(self.module)

    def describe(self) -> str:
        return f"{self.handle.version()} by ctypes, {cublas.WORKSPACE_BYTES >> 20} MB of workspace"

    def bind(self, spelling: Spelling, operands: list[Any]) -> Call:
        call: Call = spelling(self.handle, *operands)
        return call


def summarize(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"
