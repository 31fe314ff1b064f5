"""The limit for a small program: C on vectors, or CUDA with a thread for each problem.

The operands have the layout that Lamina is given, so this code transposes them too.
"""

import ctypes
import os
import subprocess
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..contenders import Call, CuPy
from .specialist import Specialist, cached_file, parameters
from .unrolling import Unrolled

# By instruction set: a vector's bytes, its letter in the names of glibc's functions, and flags.
ISAS = {
    "avx2": (32, "d", ["-mavx2", "-mfma"]),
    "avx512": (64, "e", ["-march=skylake-avx512", "-mtune=generic"]),
}
C_TYPES = {"float32": "float", "float64": "double"}
THREADS_IN_BLOCK = 64


def block(statements: Iterable[str], declared: str = "") -> str:
    return "".join(f"{declared}{statement};\n" for statement in statements)


def signature(program: Unrolled) -> str:
    arrays = (f"{'const ' * (p[0] == 'i')}real *__restrict__ {p}" for p in parameters(program))
    return f"void run({', '.join(arrays)}, long count)"


def over_batch(program: Unrolled) -> str:
    """The work on some problems from `first` on, for a prelude that has lane, load and store."""
    text = ""
    for i, size in enumerate(program.sizes):
        text += f"lane x{i}[{size}];\nload(x{i}, in{i} + first * {size}, {size});\n"
        text += block(program.loads(i, "x{i}[{e}]"), "const lane ")
    text += block(program.statements, "const lane ")
    for i, result in enumerate(program.results):
        text += f"const lane y{i}[] = {{{', '.join(result)}}};\n"
        text += f"store(y{i}, out{i} + first * {len(result)}, {len(result)});\n"
    return text


def along_series(program: Unrolled) -> str:
    *fixed, last = range(len(program.sizes))
    row = f"in{last}[step * {program.sizes[last]} + {{e}}]"
    step = [*program.loads(last, row), *program.statements, *program.stores("y{i}_{e}")]
    return (
        f"{signature(program)} {{\n"
        + block((load for i in fixed for load in program.loads(i, "in{i}[{e}]")), "real ")
        + "for (long step = 0; step < count; step++) {\n"
        + block(step, "const real ")
        + block(program.copies("x{i}_{e}", "y{i}_{e}"))
        + "}\n"
        + block(program.copies("out{i}[{e}]", "x{i}_{e}"))
        + "}\n"
    )


def prelude(name: str) -> str:
    return Path(__file__).with_name(name).read_text()


def c_source(program: Unrolled, dtype: str, isa: str) -> str:
    head = f"typedef {C_TYPES[dtype]} real;\n"
    if program.is_series:
        return f"#include <tgmath.h>\n{head}#define real(x) (real)(x)\n{along_series(program)}"
    (vector_bytes, letter, _), entry_bytes = ISAS[isa], np.dtype(dtype).itemsize
    width = vector_bytes // entry_bytes
    head += f"#define WIDTH {width}\n#define BYTES {entry_bytes}\n"
    head += f"#define PREFIX _ZGV{letter}N{width}v_\n{prelude('tiles.c')}"
    loop = "#pragma omp parallel for\nfor (long first = 0; first < count; first += WIDTH)"
    return f"{head}{signature(program)} {{\n{loop} {{\n{over_batch(program)}}}}}\n"


def cuda_source(program: Unrolled, dtype: str, is_staged: bool) -> str:
    head, kernel = f"typedef {C_TYPES[dtype]} real;\n", 'extern "C" __global__ '
    if program.is_series:
        return head + kernel + along_series(program)
    longest = max(*program.sizes, *map(len, program.results))
    head += f"#define BLOCK {THREADS_IN_BLOCK}\n#define LONGEST {longest}\n"
    head += f"#define IS_STAGED {int(is_staged)}\n{prelude('threads.cuh')}"
    first = "const long first = (long)blockIdx.x * BLOCK;"
    return f"{head}{kernel}{signature(program)} {{\n{first}\n{over_batch(program)}}}\n"


def best_isa() -> str:
    """The peers' instruction set, which is lowered along with Lamina's."""
    flags = Path("/proc/cpuinfo").read_text().split()
    if "avx2" not in flags:
        raise RuntimeError("it needs AVX2")
    is_capped = os.environ.get("ATEN_CPU_CAPABILITY") == "avx2"
    return "avx512" if "avx512vl" in flags and not is_capped else "avx2"


class UnrolledC(Specialist):
    """A batch must fill whole vectors."""

    name, key = "Unrolled C", "unrolled"

    def __init__(self, device: str) -> None:
        self.version = subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()
        self.isa = best_isa()

    def describe(self) -> str:
        return f"GCC {self.version}, {self.isa}, OpenMP, glibc's elementary functions"

    def launcher(self, program: Unrolled, dtype: Any, count: int, arrays: list[Any]) -> Call:
        source = c_source(program, dtype.name, self.isa)
        flags = ["-O3", "-fno-math-errno", "-fopenmp", "-shared", "-fPIC", *ISAS[self.isa][2]]

        def build(library: Path) -> None:
            command = ["gcc", *flags, "-xc", "-", "-o", str(library), "-lmvec", "-lm"]
            subprocess.run(command, input=source, text=True, check=True)

        library = cached_file(f"{self.version} {flags} {source}", ".so", build)
        addresses = (ctypes.c_void_p(x.ctypes.data) for x in arrays)
        return partial(ctypes.CDLL(str(library)).run, *addresses, ctypes.c_long(count))


class UnrolledCuda(Specialist, CuPy):
    """A batch must fill whole blocks."""

    name = "Unrolled CUDA"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.key, self.is_staged = "unrolled", False

    def describe(self) -> str:
        return "a thread for each problem; the faster of direct and staged transfers; NVRTC"

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return self.module.empty(shape, dtype)

    def calls(self, case: Any) -> list[Call]:
        calls = []
        for self.is_staged in False, True:
            calls += super().calls(case)
        return calls

    def launcher(self, program: Unrolled, dtype: Any, count: int, arrays: list[Any]) -> Call:
        kernel = self.module.RawKernel(cuda_source(program, dtype.name, self.is_staged), "run")
        kernel.compile()
        threads = 1 if program.is_series else THREADS_IN_BLOCK
        blocks = 1 if program.is_series else count // threads
        return partial(kernel, (blocks,), (threads,), (*arrays, np.int64(count)))
