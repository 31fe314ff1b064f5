"""MKL's compact routines, which keep a matrix in each lane of a vector, as Lamina does.

They take a layout of their own, so a batch is packed and unpacked, in pieces that stay in cache.
"""

import ctypes
from importlib import metadata
from typing import Any

import numpy as np

from ..case import Array
from ..contenders import Call, Library

ROW_MAJOR, NO_TRANSPOSE, LOWER, NON_UNIT, LEFT = 101, 111, 122, 131, 141
SEQUENTIAL = 1
PIECE_BYTES = 128 << 10
MOST_LANES = 16


class Routines:
    """For n by n matrices of one dtype. Each takes packed operands, and overwrites the last."""

    def __init__(self, mkl: Any, n: int, dtype: Any) -> None:
        self.mkl, self.n, self.format = mkl, n, mkl.mkl_get_format_compact()
        self.letter, real = ("s", ctypes.c_float) if dtype == "float32" else ("d", ctypes.c_double)
        self.zero, self.one, self.info = real(0), real(1), ctypes.pointer(ctypes.c_int())

    def call(self, name: str, count: int, *arguments: Any) -> None:
        routine = getattr(self.mkl, f"mkl_{self.letter}{name}_compact")
        routine(ROW_MAJOR, *arguments, self.format, count)

    def move(self, name: str, count: int, matrices: Any, packed: Any) -> None:
        self.call(name, count, self.n, self.n, matrices, self.n, packed, self.n)

    def potrf(self, count: int, a: Any) -> None:
        self.call("potrf", count, LOWER, self.n, a, self.n, self.info)

    def trsm(self, count: int, a: Any, b: Any) -> None:
        n, kind = self.n, (LEFT, LOWER, NO_TRANSPOSE, NON_UNIT)
        self.call("trsm", count, *kind, n, n, self.one, a, n, b, n)

    def gemm(self, count: int, a: Any, b: Any, c: Any) -> None:
        n, kind = self.n, (NO_TRANSPOSE, NO_TRANSPOSE)
        self.call("gemm", count, *kind, n, n, n, self.one, a, n, b, n, self.zero, c, n)


def address(array: Array) -> ctypes.c_void_p:
    return array.ctypes.data_as(ctypes.c_void_p)  # which keeps the array alive


def addresses_of(matrices: Array) -> ctypes.c_void_p:
    return address(matrices.ctypes.data + matrices.strides[0] * np.arange(len(matrices)))


class CompactMkl(Library):
    """A spelling is a method of `Routines`. It runs on one thread, into a result that it keeps."""

    name, key = "MKL compact", "compact"

    def __init__(self, device: str) -> None:
        [library] = (f for f in metadata.files("mkl") or () if f.name.startswith("libmkl_rt.so"))
        self.module = ctypes.CDLL(str(library.locate()))
        self.module.MKL_Set_Threading_Layer(SEQUENTIAL)

    def describe(self) -> str:
        return metadata.version("mkl")

    def bind(self, spelling: Any, operands: list[Any]) -> Call:
        result: Array = np.empty_like(operands[0])
        routines = Routines(self.module, result.shape[-1], result.dtype)
        length = max(1, PIECE_BYTES // result[0].nbytes // MOST_LANES) * MOST_LANES
        room = np.zeros(3 * length * result[0].nbytes + 64, np.uint8)
        rooms = np.split(room[-room.ctypes.data % 64 :][: room.size - 64], 3)
        packed = [*map(address, rooms[: len(operands) + (spelling is Routines.gemm)])]
        pieces = [
            (len(result[at]), [addresses_of(x[at]) for x in operands], addresses_of(result[at]))
            for at in (slice(first, first + length) for first in range(0, len(result), length))
        ]

        def call(kept_alive: list[Any] = operands) -> Array:
            for count, sources, destination in pieces:
                for source, to in zip(sources, packed, strict=False):
                    routines.move("gepack", count, source, to)
                spelling(routines, count, *packed)
                routines.move("geunpack", count, destination, packed[-1])
            return result

        return call
