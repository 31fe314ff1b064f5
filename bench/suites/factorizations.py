"""Cases of the factorizations and solves: their spellings and their checks."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..accuracy import ratios
from ..case import Array, Case, Spelling, WrongResult, random_array
from .batched import CHOLESKY, DISTINCT

# Ten times LAPACK's threshold, which some peers' Jacobi iterations do not meet.
LARGEST_RATIO = 10 * ratios.THRESHOLD


@dataclass(frozen=True)
class Operation:
    spellings: Mapping[str, Sequence[Spelling]]
    ratio: Callable[..., float]  # of the operands, then the results
    written: Callable[[int], int]  # the elements of one matrix's results
    is_symmetric: bool = False


def _det_ratio(a: Array, det: Array) -> float:
    error = abs(det / np.linalg.det(a.astype(np.result_type(a, float))) - 1).max()
    return float(error / (a.shape[-1] * np.finfo(a.dtype).eps))


def _like_numpy(name: str, **keywords: Any) -> dict[str, list[Spelling]]:
    def call(module: Any, *operands: Any) -> Any:
        return getattr(module.linalg, name)(*operands, **keywords)

    spellings: dict[str, list[Spelling]] = {
        library: [call] for library in ("lamina", "numpy", "torch", "cupy")
    }
    return spellings | {"jax": [lambda jax, *operands: call(jax.numpy, *operands)]}


UNCHECKED = {"check_finite": False}
OPERATIONS = {
    "cholesky": Operation(
        CHOLESKY | {"scipy": [lambda sp, a: sp.linalg.cholesky(a.T, **UNCHECKED).T]},
        ratios.cholesky,
        lambda n: n * n,
        is_symmetric=True,
    ),
    "solve": Operation(
        _like_numpy("solve")
        | {
            "torch": [lambda torch, a, b: torch.linalg.solve_ex(a, b).result],
            "scipy": [
                lambda sp, a, b: sp.linalg.lu_solve(
                    sp.linalg.lu_factor(a, **UNCHECKED), b, **UNCHECKED
                )
            ],
        },
        ratios.solve,
        lambda n: n,
    ),
    "inv": Operation(
        _like_numpy("inv")
        | {
            "torch": [lambda torch, a: torch.linalg.inv_ex(a).inverse],
            "scipy": [lambda sp, a: sp.linalg.inv(a, **UNCHECKED)],
        },
        ratios.inv,
        lambda n: n * n,
    ),
    "det": Operation(
        _like_numpy("det") | {"scipy": [lambda sp, a: sp.linalg.det(a, **UNCHECKED)]},
        _det_ratio,
        lambda n: 1,
    ),
    "qr": Operation(
        _like_numpy("qr") | {"scipy": [lambda sp, a: sp.linalg.qr(a, **UNCHECKED)]},
        ratios.qr,
        lambda n: 2 * n * n,
    ),
    "eigh": Operation(
        _like_numpy("eigh")
        | {
            "jax": [lambda jax, a: jax.numpy.linalg.eigh(a, symmetrize_input=False)],
            "scipy": [lambda sp, a: sp.linalg.eigh(a, driver="evd", **UNCHECKED)],
        },
        ratios.eigh,
        lambda n: n * n + n,
        is_symmetric=True,
    ),
    "svd": Operation(
        _like_numpy("svd") | {"scipy": [lambda sp, a: sp.linalg.svd(a, **UNCHECKED)]},
        ratios.svd,
        lambda n: 2 * n * n + n,
    ),
}


@functools.lru_cache(2)
def _matrices(count: int, n: int, dtype: str, symmetric: bool) -> Array:
    """Well conditioned, with a determinant in range. General ones need their rows exchanged."""
    noise = random_array((count, n, n), dtype, n) / np.sqrt(4 * n).astype(dtype)
    if symmetric:
        return np.asarray(np.eye(n, dtype=dtype) + (noise + noise.conj().mT) / 2)
    rows = np.random.default_rng(n).permuted(np.tile(np.arange(n), (count, 1)), axis=1)
    return np.asarray(noise + np.eye(n, dtype=dtype)[rows])


def case(name: str, batch: tuple[int, ...], n: int, dtype: str, *, trial: bool = False) -> Case:
    """`batch` has at most one axis. A solve has one right-hand side."""
    operation, count = OPERATIONS[name], batch[0] if batch else 1
    stacks = [_matrices(min(count, DISTINCT), n, dtype, operation.is_symmetric)]
    if name == "solve":
        stacks.append(random_array((len(stacks[0]), n, 1), dtype, 1))
    operands = [np.resize(stack, (*batch, *stack.shape[1:])) for stack in stacks]
    checked = (
        np.unique(np.linspace(0, count - 1, max(2, 2**16 // n**2), dtype=int)) if batch else None
    )

    def check(*results: Array) -> None:
        sampled = [np.asarray(array)[checked] for array in (*operands, *results)]
        if not (ratio := operation.ratio(*sampled)) < LARGEST_RATIO:
            raise WrongResult(f"residual ratio {ratio:.0f}")

    traffic = sum(x.nbytes for x in operands) + count * operation.written(n) * stacks[0].itemsize
    short = case(name, (DISTINCT,), n, dtype) if trial and count > DISTINCT else None
    return Case(operands, operation.spellings, check, traffic=traffic, trial=short)
