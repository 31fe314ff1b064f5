"""What a benchmark case is, and how its results are checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# One way to write a case in one library. It takes the library's module, then the operands.
Spelling = Callable[..., Any]

# The largest error accepted, relative to the largest element. TF32, near 3e-4, fails as float32.
TOLERANCE = {"float16": 2e-3, "float32": 3e-5, "float64": 1e-13}


class WrongResult(Exception):
    pass


@dataclass(frozen=True)
class Case:
    operands: Sequence[Array]  # each in C order, or a matrix in Fortran order
    spellings: Mapping[str, Sequence[Spelling]]  # by library; one that is absent sits out
    check: Callable[..., None]  # takes each result; raises WrongResult
    flops: int = 0
    traffic: int = 0  # the bytes of the operands and the results
    checks_in_place: bool = False  # `check` takes a result where it lies, as its library gave it
    trial: "Case | None" = None  # a short batch of the same, that shows which peers are hopeless


def random_array(shape: Sequence[int], dtype: str, seed: int) -> Array:
    """Uniform on [-1, 1), and filled in pieces, so that no large temporary raises peak memory."""
    generator = np.random.default_rng(seed)
    array = np.empty(shape, dtype)
    for piece in np.array_split(array.reshape(-1).view(array.real.dtype), array.size // 2**15 + 1):
        piece[:] = generator.uniform(-1, 1, piece.size)
    return array


def cyclic_array(shape: Sequence[int], dtype: str, seed: int) -> Array:
    """Random numbers that repeat with a prime period, which is far quicker to fill."""
    return np.resize(random_array([100_003], dtype, seed), shape)


def require_form(result: Array, shape: Sequence[int], dtype: str) -> None:
    if result.shape != tuple(shape) or result.dtype != dtype:
        raise WrongResult(f"{result.dtype} {result.shape} where {dtype} {tuple(shape)} is due")


def require_close(result: Array, reference: Array, dtype: str) -> None:
    difference = result - reference
    error = np.abs(difference, out=difference).max() / max(reference.max(), -reference.min())
    if not error <= TOLERANCE[dtype]:  # written so that NaN fails
        raise WrongResult(f"relative error {error:.1e}")


def matches(reference: Array, dtype: str, *, contiguous: bool = False) -> Callable[[Array], None]:
    """The check that a result has this dtype and agrees with a float64 reference."""

    def check(result: Array) -> None:
        require_form(result, reference.shape, dtype)
        if contiguous and not result.flags.c_contiguous:
            raise WrongResult("not contiguous")
        require_close(result, reference, dtype)

    return check


def matches_on_gpu(reference: Any, dtype: str) -> Callable[[Any], None]:
    """The same of a contiguous result, against a CuPy array. Downloads would take the most time."""
    cupy, check = import_module("cupy"), matches(reference, dtype, contiguous=True)
    return lambda result: check(cupy.from_dlpack(result))
