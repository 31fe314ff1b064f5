"""The limit for a small program: C with a statement for each scalar operation, on vectors.

The program is run on NumPy arrays of symbols. Known zeros and ones are folded, and GCC does the
rest. The operands have the layout that Lamina is given, so the C transposes them too.
"""

import ctypes
import math
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..case import Array
from .unrolled import UnrolledJaxOps

# By instruction set: a vector's bytes, its letter in the names of glibc's functions, and flags.
ISAS = {
    "avx2": (32, "d", ["-mavx2", "-mfma"]),
    "avx512": (64, "e", ["-march=skylake-avx512", "-mtune=generic"]),
}


class Symbol:
    """A variable in a list of statements."""

    def __init__(self, statements: list[str], expression: str) -> None:
        self.statements, self.name = statements, f"v{len(statements)}"
        statements.append(f"const lane {self.name} = {expression};")

    def __str__(self) -> str:
        return self.name

    def then(self, form: str, other: Any = 0) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        return Symbol(self.statements, form.format(self, spelled(other)))

    def __add__(self, other: Any) -> Any:
        return self if is_number(other, 0) else self.then("{} + {}", other)

    def __sub__(self, other: Any) -> Any:
        return self if is_number(other, 0) else self.then("{} - {}", other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        if is_number(other, 0):
            return 0.0
        return self if is_number(other, 1) else self.then("{} * {}", other)

    def __truediv__(self, other: Any) -> Any:
        return self.then("{} / {}", other)

    def __rtruediv__(self, other: Any) -> Any:
        return 0.0 if is_number(other, 0) else self.then("{1} / {0}", other)

    def __neg__(self) -> Any:
        return self.then("-{}")

    def __pow__(self, power: int) -> Any:
        return math.prod([self] * power)

    def __getattr__(self, function: str) -> Callable[[], Any]:
        """NumPy's `sin` of an object calls its `sin`."""
        if function not in ("sin", "cos", "exp", "log", "sqrt"):
            raise AttributeError(function)
        return lambda: self.then(f"lane_{function}({{}})")

    __radd__, __rmul__ = __add__, __mul__


def is_number(x: Any, number: float) -> bool:
    return isinstance(x, int | float) and x == number


def spelled(x: Any) -> str:
    return str(x) if isinstance(x, Symbol) else f"SPLAT({float(x)!r})"


class SymbolOps(UnrolledJaxOps):
    def __init__(self) -> None:
        self.xp = np


def source_of(function: Callable[..., Any], cores: Sequence[Any]) -> tuple[str, list[Any]]:
    """The body of a loop over tiles, and the cores of the results."""
    lines: list[str] = []
    operands = []
    for i, core in enumerate(cores):
        size = math.prod(core)
        lines.append(f"lane in{i}[{size}]; load(in{i}, arrays[{i}] + first * {size}, {size});")
        symbols = [Symbol(lines, f"in{i}[{entry}]") for entry in range(size)]
        operands.append(np.array(symbols, object).reshape(1, *core))
    results = function(SymbolOps(), *operands)
    for i, result in enumerate(results, len(cores)):
        lines.append(f"const lane out{i}[] = {{{', '.join(map(spelled, result.flat))}}};")
        lines.append(f"store(out{i}, arrays[{i}] + first * {result.size}, {result.size});")
    return "\n".join(lines), [result.shape[1:] for result in results]


def compiled(
    function: Callable[..., Any], operands: Sequence[Array], isa: str
) -> Callable[[], list[Array]]:
    """A call on one thread, into results that it keeps. The batch must fill whole vectors."""
    batch, dtype = len(operands[0]), operands[0].dtype
    body, cores = source_of(function, [x.shape[1:] for x in operands])
    vector_bytes, letter, flags = ISAS[isa]
    width = vector_bytes // dtype.itemsize
    macros = [f"-DWIDTH={width}", f"-DBYTES={dtype.itemsize}", f"-DPREFIX=_ZGV{letter}N{width}v_"]
    with TemporaryDirectory() as folder:
        Path(folder, "body.h").write_text(body)
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/unrolled.so"
        command = ["gcc", "-O3", "-shared", "-fPIC", *flags, *macros, "-I", folder, str(source)]
        subprocess.run([*command, "-o", library, "-lmvec", "-lm"], check=True)
        run = ctypes.CDLL(library).run
    results = [np.empty((batch, *core), dtype) for core in cores]
    arrays = [*operands, *results]
    addresses = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))

    def call() -> list[Array]:
        run(addresses, ctypes.c_long(batch))
        return arrays[len(operands) :]

    return call
