"""Complex matrices: the factorizations, and programs from wireless, audio and band theory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..case import Array, Case, WrongResult, random_array, require_form
from ..session import CHECKING, Session, Table
from ..targets import Target
from . import factorizations, linalg
from .programs import GRADIENT, built_once, by_autograd, flat

COMPLEX = {"float32": "complex64", "float64": "complex128"}
DTYPES = "float32 stands for complex64, and float64 for complex128."
PEERS = "numpy", "torch", "jax", "cupy"
DISTINCT = 256  # problems, which are then repeated
TOLERANCE = {"float32": 1e-3, "float64": 1e-6}  # the reference's gradient is from differences


class Ops(NamedTuple):
    xp: Any
    solve_definite: Callable[[Any, Any], Any]


def adjoint(a: Any) -> Any:
    return a.conj().swapaxes(-1, -2)


def lmmse(ops: Ops, h: Any, y: Any, noise: Any) -> Any:
    """The symbols that were sent, from each subcarrier's channel and what was received."""
    return ops.solve_definite(adjoint(h) @ h + noise, adjoint(h) @ y)


def mvdr(ops: Ops, frames: Any, steering: Any, loading: Any) -> Any:
    """The frames of each frequency, through the weights of least power that keep the target."""
    weights = ops.solve_definite(frames @ adjoint(frames) + loading, steering)
    return adjoint(weights / (adjoint(steering) @ weights).real) @ frames


def berry(ops: Ops, k: Any, along_x: Any, along_y: Any, on_site: Any) -> Any:
    """The curvature of the lower two of four bands on a square lattice, by Kubo's formula."""
    x, y = (t * ops.xp.exp(1j * k[:, i, None, None]) for i, t in enumerate([along_x, along_y]))
    energies, states = ops.xp.linalg.eigh(on_site + x + y + adjoint(x + y))
    filled, empty = adjoint(states[:, :, :2]), states[:, :, 2:]
    vx, vy = (filled @ (1j * (hop - adjoint(hop))) @ empty for hop in (x, y))
    gaps = energies[:, :2, None] - energies[:, None, 2:]
    return -2 * ((vx * vy.conj()).imag / gaps**2).sum((1, 2))


class Program(NamedTuple):
    function: Callable[..., Any]
    draw: Callable[[str], list[Array]]  # the operands; those with a batch come first
    n_batched: int
    argnum: int
    copies: dict[str, int]  # by device


def draw_link(n: int, m: int, dtype: str) -> list[Array]:
    h, y = (random_array((DISTINCT, n, k), COMPLEX[dtype], k) for k in (m, 1))
    return [h, y, np.eye(m, dtype=dtype) / 2]


def draw_room(dtype: str) -> list[Array]:
    frames, steering = (random_array((DISTINCT, 6, k), COMPLEX[dtype], k) for k in (16, 1))
    return [frames, steering, np.eye(6, dtype=dtype) / 2]


def draw_crystal(dtype: str) -> list[Array]:
    hoppings = [random_array((4, 4), COMPLEX[dtype], seed) / 8 for seed in (1, 2)]
    on_site = np.diag([-3, -1, 1, 3]).astype(dtype)
    return [3 * random_array((DISTINCT, 2), dtype, 0), *hoppings, on_site]


PROGRAMS = {
    "lmmse 8x4": Program(lmmse, partial(draw_link, 8, 4), 2, 0, {"cpu": 128, "cuda": 1024}),
    "lmmse 32x8": Program(lmmse, partial(draw_link, 32, 8), 2, 0, {"cpu": 32, "cuda": 256}),
    "mvdr 6x16": Program(mvdr, draw_room, 2, 0, {"cpu": 64, "cuda": 512}),
    "berry 4x4": Program(berry, draw_crystal, 1, 1, {"cpu": 64, "cuda": 256}),
}


def by_lu(xp: Any) -> Ops:
    return Ops(xp, xp.linalg.solve)


def power(program: Program, ops: Ops, *operands: Any) -> Any:
    y = program.function(ops, *operands)
    return (y * y.conj()).real.sum()


def with_lamina(program: Program, gradient: bool, lm: Any) -> Any:
    ops = Ops(lm, lambda a, b: lm.linalg.cho_solve(lm.linalg.cholesky(a), b))
    if not gradient:
        return lm.compile(partial(program.function, ops))
    return flat(lm.compile(lm.value_and_grad(partial(power, program, ops), (program.argnum,))))


def with_jax(program: Program, gradient: bool, factors: bool, jax: Any) -> Any:
    def by_cholesky(a: Any, b: Any) -> Any:
        return jax.scipy.linalg.cho_solve((jax.lax.linalg.cholesky(a), True), b)

    def value_and_grad(*operands: Any) -> Any:
        value, slope = jax.value_and_grad(partial(power, program, ops), program.argnum)(*operands)
        return value, slope.conj()

    ops = Ops(jax.numpy, by_cholesky) if factors else by_lu(jax.numpy)
    return value_and_grad if gradient else partial(program.function, ops)


def with_torch(program: Program, gradient: bool, factors: bool, torch: Any) -> Any:
    def solve(a: Any, b: Any) -> Any:
        if factors:
            return torch.cholesky_solve(b, torch.linalg.cholesky_ex(a).L)
        return torch.linalg.solve_ex(a, b).result

    ops = Ops(torch, solve)
    if gradient:
        return by_autograd(partial(power, program, ops), [program.argnum], torch)
    return partial(program.function, ops)


def require_near(got: Any, want: Any, dtype: str) -> None:
    if not (error := np.abs(got - want).max() / np.abs(want).max()) <= TOLERANCE[dtype]:
        raise WrongResult(f"relative error {error:.1e}")


def agrees(program: Program, short: Sequence[Array], copies: int, dtype: str) -> Any:
    """The check of a value; or of a loss, and of its gradient along one direction."""
    exact, i = [x.astype(np.result_type(x, float)) for x in short], program.argnum
    direction = exact[i] * np.exp(0.5j)

    def loss(step: float) -> Any:
        moved = (x + step * direction if k == i else x for k, x in enumerate(exact))
        return copies * power(program, by_lu(np), *moved)

    def check(value: Array, gradient: Array | None = None) -> None:
        if gradient is None:
            want = program.function(by_lu(np), *exact)
            require_near(value.reshape(copies, *want.shape), want, dtype)
            return
        require_form(value, (), dtype)
        require_near(value, loss(0), dtype)
        slope = np.sum(gradient.reshape(-1, *direction.shape).conj() * direction).real
        require_near(slope, (loss(1e-5) - loss(-1e-5)) / 2e-5, dtype)

    return check


def case(program: Program, gradient: bool, copies: int, dtype: str) -> Case:
    short, n = program.draw(dtype), program.n_batched
    operands = [np.concatenate([x] * copies) for x in short[:n]] + short[n:]
    ways = (False,) if program.function is berry else (False, True)
    builders: dict[str, list[Any]] = {
        "lamina": [partial(with_lamina, program, gradient)],
        "jax": [partial(with_jax, program, gradient, way) for way in ways],
        "torch": [partial(with_torch, program, gradient, way) for way in ways],
    }
    if not gradient:
        builders["numpy"] = builders["cupy"] = [lambda xp: partial(program.function, by_lu(xp))]
    spellings = {key: [*map(built_once, each)] for key, each in builders.items()}
    return Case(operands, spellings, agrees(program, short, copies, dtype))


def run_programs(session: Session) -> None:
    device = session.lamina.device
    batches = "; ".join(f"{k}, {DISTINCT * p.copies[device]:,}" for k, p in PROGRAMS.items())
    table = Table(
        "Complex programs",
        f"{DTYPES} `grad` is the power of the result, with its gradient. PyTorch and JAX solve by "
        f"LU or by Cholesky, whichever is faster. {CHECKING} Batches: {batches}.",
        {
            name + suffix: partial(case, program, bool(suffix), program.copies[device])
            for name, program in PROGRAMS.items()
            for suffix in ("", GRADIENT)
        },
        PEERS,
        [Target(20 if session.on_gpu else 10)],
    )
    session.run_batched(table)


def factorization(name: str, batch: tuple[int, ...], n: int, dtype: str) -> Case:
    return factorizations.case(name, batch, n, COMPLEX[dtype])


def run_small(session: Session) -> None:
    def count(name: str, n: int) -> int:
        """On a GPU, the peers take far longer for the orthogonal factorizations."""
        if session.on_gpu and name not in ("qr", "eigh", "svd"):
            return 2**24 // max(n, 4) ** 2
        return min(2**15, (2**21 if session.on_gpu else 2**19) // n**2)

    table = Table(
        "Long batches of small complex matrices",
        f"{DTYPES} {linalg.TERMS} {CHECKING}",
        {
            f"{name} n={n}": partial(factorization, name, (count(name, n),), n)
            for n in linalg.SMALL_SIZES
            for name in factorizations.OPERATIONS
        },
        PEERS,
        [Target(12 if session.on_gpu else 8, floor=2)],
        has_grid=True,
    )
    session.run(table)


def run_large(session: Session) -> None:
    n, iterative_n = (2048, 512) if session.on_gpu else (1500, 500)
    sizes = {k: iterative_n if k in ("eigh", "svd") else n for k in factorizations.OPERATIONS}
    table = Table(
        "One large complex matrix",
        f"{DTYPES} {linalg.TERMS} {CHECKING}",
        {f"{name} n={n}": partial(factorization, name, (), n) for name, n in sizes.items()},
        ("scipy", *PEERS),
        [Target(0.95)],
    )
    session.run(table)
