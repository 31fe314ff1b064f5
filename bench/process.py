"""The process that is measured: its settings, its threads, and fresh copies of it."""

import json
import os
import platform
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

# Freed memory is kept for reuse, on huge pages. Otherwise each large result and temporary is
# faulted in anew, at a cost that depends on a library's allocator and not on its kernels.
RECYCLING = "mmap_max=0", f"trim_threshold={2**34}"
MALLOC = {"cpu": (*RECYCLING, "arena_max=1", "hugetlb=1"), "cuda": RECYCLING}

THREADED = "OMP", "OPENBLAS", "MKL", "TBLIS", "NUMBA"
WITHOUT_AVX512 = {
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "BLIS_ARCH_TYPE": "haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
}


def cpu_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cpu_name() -> str:
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.machine()


def cache_folder() -> Path:
    """For what the peers compile, if they keep no cache of their own. It is safe to delete."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lamina-bench")


def restart_with_equal_settings(device: str, threads: int, isa: str | None) -> None:
    """Re-executes Python unless the settings, which libraries read as they load, are in force."""
    settings = {f"{name}_NUM_THREADS": str(threads) for name in THREADED}
    settings |= {
        "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{setting}" for setting in MALLOC[device]),
        # Workers spin for 2^23 cycles: across consecutive calls, but not into another's turn.
        "OPENBLAS_THREAD_TIMEOUT": "23",
        "JAX_PLATFORMS": device,
        # XLA divides its loops by the number of threads, which the keys of its cache leave out.
        "JAX_COMPILATION_CACHE_DIR": str(cache_folder() / f"jax-{threads}"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "CUPY_TF32": "0",
    }
    if isa == "avx2":
        settings |= WITHOUT_AVX512
    if sys.platform == "linux" and device == "cpu":  # JAX sizes its pool by the affinity mask
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    if not settings.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)


def status_bytes(field: str) -> int:
    """Such as VmRSS. Unlike getrusage's peak, VmHWM is not inherited from the parent."""
    [kilobytes] = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024


def grow_heap(size: int = 2 << 30) -> None:
    """Touches and frees memory, so that no peer's temporaries are the first to fault it in."""
    np.ones(size, np.uint8)


def wait_until_idle(timeout: float = 0.25) -> None:
    """Returns once no other thread of this process is running, so that none spins on a core."""
    tasks = Path("/proc/self/task")
    if not tasks.is_dir():
        time.sleep(0.02)
        return
    others = [task for task in tasks.iterdir() if int(task.name) != threading.get_native_id()]
    deadline = time.monotonic() + timeout
    while any(map(_is_running, others)) and time.monotonic() < deadline:
        time.sleep(0.001)


def _is_running(task: Path) -> bool:
    try:
        return (task / "stat").read_text().rpartition(") ")[2].startswith("R")
    except OSError:  # the thread has ended
        return False


def call_in_fresh_process(
    function: Callable[..., Any], *arguments: Any, environment: Mapping[str, str] | None = None
) -> Any:
    """Calls a module-level function in a new interpreter, with the system's ordinary malloc.

    Arguments and the result travel as JSON. Raises RuntimeError if the process fails.
    """
    program = (
        f"import json, sys; from {function.__module__} import {function.__name__} as function; "
        "print(json.dumps(function(*json.loads(sys.argv[1]))))"
    )
    inherited = {"GLIBC_TUNABLES": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    child = subprocess.run(
        [sys.executable, "-c", program, json.dumps(arguments)],
        env={**os.environ, **inherited, **(environment or {})},
        capture_output=True,
        text=True,
        check=False,
    )
    if child.returncode != 0:
        last_line = child.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(last_line or f"exit status {child.returncode}")
    return json.loads(child.stdout.splitlines()[-1])


def call_with_empty_then_warm_cache(
    function: Callable[..., Any], *arguments: Any
) -> tuple[Any, Any]:
    """Calls in two fresh processes that share a new kernel cache. The driver's own cache is off."""
    with TemporaryDirectory() as cache:
        environment = {"LAMINA_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        empty = call_in_fresh_process(function, *arguments, environment=environment)
        warm = call_in_fresh_process(function, *arguments, environment=environment)
    return empty, warm
