"""Gathering and scattering: forces on a mesh, sums by index, and the gradients of tables."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..case import Array, Case, WrongResult, matches, random_array, require_form
from ..session import CHECKING, Session, Table
from ..targets import Target, judge
from ..timing import lower_quartile
from .programs import built_once

CUBES_ALONG_SIDE = 44  # of six tetrahedra each, which makes 511,104
MU, LAMBDA = 1.0, 2.0  # Lamé's parameters
SCATTERED_ROWS = 4_000_000
STEPS = (5_000, 50_000)
SCANNED_TABLE = "The gradient of a scan that indexes a table"
LARGE_TABLE, LOOKUPS = (1_000_000, 32), 100_000


def agrees(reference: Array, dtype: str, tolerance: float) -> Callable[[Array], None]:
    """For a sum that the peers take in float32, in any order."""

    def check(result: Array) -> None:
        require_form(result, reference.shape, dtype)
        error = np.abs(result - reference).max() / np.abs(reference).max()
        if not error <= (tolerance if dtype == "float32" else 1e-11):
            raise WrongResult(f"relative error {error:.1e}")

    return check


def summed_by_index(indices: Array, rows: Array, extent: int) -> Array:
    columns = rows.reshape(indices.size, -1).T
    return np.stack([np.bincount(indices.ravel(), column, extent) for column in columns], -1)


# ---- Corotated forces ----


def cube_mesh(n: int) -> tuple[Array, Array]:
    """The vertices of a grid of n³ cubes, and six tetrahedra around each cube's diagonal."""
    grid = np.arange((n + 1) ** 3).reshape(n + 1, n + 1, n + 1)
    strides = (n + 1) ** 2, n + 1, 1
    paths = [np.cumsum([0, *order]) for order in itertools.permutations(strides)]
    tets = grid[:-1, :-1, :-1].reshape(-1, 1, 1) + np.array(paths)
    return np.indices(grid.shape).reshape(3, -1).T.astype(float), tets.reshape(-1, 4)


def corner_forces(
    xp: Any, rotation_of: Any, matmul: Any, corners: Any, rest: Any, volume: Any
) -> Any:
    """For corners (…, 4, 3), and the inverses of the edges at rest. Vectors are rows."""
    f = matmul(rest, corners[:, 1:] - corners[:, :1])
    r = rotation_of(f)
    dilation = (r * f).sum((1, 2)) - 3
    stress = 2 * MU * (f - r) + LAMBDA * dilation[:, None, None] * r
    forces = -volume[:, None, None] * matmul(rest.mT, stress)
    return xp.concatenate([-forces.sum(1)[:, None], forces], axis=1)


def by_svd(xp: Any, f: Any) -> Any:
    u, _, vh = xp.linalg.svd(f, full_matrices=False)
    return u @ vh


def by_sums(a: Any, b: Any) -> Any:
    """A product that a compiler fuses, where a library's batched one is slow at this size."""
    return (a[..., None] * b[:, None]).sum(2)


def forces_with_lamina(lm: Any) -> Any:
    def forces(x: Any, tets: Any, *rest: Any) -> Any:
        each = corner_forces(lm, lambda f: lm.linalg.polar(f)[0], lm.matmul, x[tets], *rest)
        return lm.zeros_like(x).at[tets].add(each)

    return lm.compile(forces)


def forces_with_jax(matmul: Any, jax: Any, x: Any, tets: Any, *rest: Any) -> Any:
    each = corner_forces(jax.numpy, partial(by_svd, jax.numpy), matmul, x[tets], *rest)
    return jax.numpy.zeros_like(x).at[tets].add(each)


def forces_with_torch(matmul: Any, torch: Any, x: Any, tets: Any, *rest: Any) -> Any:
    each = corner_forces(torch, partial(by_svd, torch), matmul, x[tets], *rest)
    return torch.zeros_like(x).index_add_(0, tets.reshape(-1), each.reshape(-1, 3))


def forces_with_numpy(xp: Any, x: Array, tets: Array, *rest: Array) -> Array:
    each = corner_forces(xp, partial(by_svd, xp), xp.matmul, x[tets], *rest)
    return summed_by_index(tets, each, len(x)).astype(x.dtype)


def compiled_forces(torch: Any) -> Any:
    return torch.compile(partial(forces_with_torch, by_sums, torch), fullgraph=True, dynamic=False)


def corotated(dtype: str) -> Case:
    vertices, tets = cube_mesh(CUBES_ALONG_SIDE)
    edges = vertices[tets[:, 1:]] - vertices[tets[:, :1]]
    x = (vertices + 0.15 * random_array(vertices.shape, "float64", 0)).astype(dtype)
    rest = np.linalg.inv(edges).astype(dtype), (np.abs(np.linalg.det(edges)) / 6).astype(dtype)
    reference = forces_with_numpy(np, x.astype(float), tets, *(a.astype(float) for a in rest))
    products = (lambda a, b: a @ b), by_sums
    spellings: dict[str, list[Callable[..., Any]]] = {
        "lamina": [built_once(forces_with_lamina)],
        "numpy": [forces_with_numpy],
        "jax": [partial(forces_with_jax, matmul) for matmul in products],
        "torch": [partial(forces_with_torch, matmul) for matmul in products],
        "torch-compile": [built_once(compiled_forces)],
    }
    return Case((np.ascontiguousarray(x), tets, *rest), spellings, agrees(reference, dtype, 1e-4))


def run_corotated(session: Session) -> None:
    count = 6 * CUBES_ALONG_SIDE**3
    table = Table(
        "Corotated forces on a mesh",
        "Each tetrahedron gathers its vertices, takes the rotation of its deformation, and "
        "scatters its forces back. The peers take the rotation from their batched SVD. " + CHECKING,
        {f"{count} tetrahedra": corotated},
        peers=("numpy", "torch", "torch-compile", "jax"),
        targets=[Target(8)],
    )
    session.run_batched(table)


# ---- Sums by index ----


def scatter(extent: int, width: int, dtype: str) -> Case:
    indices = np.random.default_rng(0).integers(extent, size=SCATTERED_ROWS)
    rows = random_array((SCATTERED_ROWS, width), dtype, 1)

    def with_lamina(lm: Any) -> Any:
        return lm.compile(lambda i, v: lm.zeros((extent, width), v.dtype).at[i].add(v))

    spellings: dict[str, list[Callable[..., Any]]] = {
        "lamina": [built_once(with_lamina)],
        "torch": [lambda torch, i, v: v.new_zeros(extent, width).index_add_(0, i, v)],
    }
    check = agrees(summed_by_index(indices, rows, extent), dtype, 1e-3)
    return Case((indices, rows), spellings, check)


def run_scatter(session: Session) -> None:
    note = (
        f"{SCATTERED_ROWS:,} rows are added to a table, by random indices. Lamina checks them, and "
        "gives the same bits in every run; on a GPU, PyTorch's `index_add` does not."
    )
    few_rows = Target(1, floor=1) if session.on_gpu else Target()
    for title, extents, target in [
        ("A scatter into a few rows", (8, 100), few_rows),
        ("A scatter into many rows", (100_000,), Target()),
    ]:
        cases = {
            f"{n}x{width}": partial(scatter, n, width) for n in extents for width in (1, 3, 16)
        }
        session.run(Table(title, note, cases, ("torch",), [target]))


# ---- The gradient of a table ----


def scanned_loss(xp: Any, scan: Any, table: Any, indices: Any) -> Any:
    def step(state: Any, index: Any) -> Any:
        return 0.5 * state + table[index] ** 2, state

    return scan(step, xp.zeros_like(table[0]), indices)[1].sum()


def scanned_table(steps: int, dtype: str) -> Case:
    """The table has a row for each step, so a cost of the table in each step would be quadratic."""
    table = random_array((steps, 4), dtype, 0)
    indices = np.random.default_rng(1).integers(steps, size=steps)
    weights = 2 - 2 * 0.5 ** np.arange(steps)[::-1]  # of each step's term, in all later states
    reference = summed_by_index(indices, 2 * table[indices] * weights[:, None], steps)

    def with_lamina(lm: Any) -> Any:
        return lm.compile(lm.grad(partial(scanned_loss, lm, lm.scan)))

    def with_jax(jax: Any, *operands: Any) -> Any:
        return jax.grad(partial(scanned_loss, jax.numpy, jax.lax.scan))(*operands)

    spellings: dict[str, list[Callable[..., Any]]] = {
        "lamina": [built_once(with_lamina)],
        "jax": [with_jax],
    }
    return Case((table, indices), spellings, matches(reference, dtype))


def large_table(dtype: str) -> Case:
    table = random_array(LARGE_TABLE, dtype, 0)
    indices = np.random.default_rng(1).integers(len(table), size=LOOKUPS)
    reference = summed_by_index(indices, 2 * table[indices], len(table))

    def loss(table: Any, indices: Any) -> Any:
        return (table[indices] ** 2).sum()

    def with_torch(torch: Any, table: Any, indices: Any) -> Any:
        table = table.detach().requires_grad_()
        return torch.autograd.grad((table.index_select(0, indices) ** 2).sum(), table)[0]

    spellings: dict[str, list[Callable[..., Any]]] = {
        "lamina": [built_once(lambda lm: lm.compile(lm.grad(loss)))],
        "jax": [lambda jax, *operands: jax.grad(loss)(*operands)],
        "torch": [with_torch],
    }
    return Case((table, indices), spellings, matches(reference, dtype))


def judge_growth(session: Session) -> None:
    seconds = {
        (record["case"], record["dtype"]): lower_quartile(samples)
        for record in session.report.records
        if record["table"] == SCANNED_TABLE and (samples := record["samples"].get("Lamina"))
    }
    short, long = (f"{steps} steps" for steps in STEPS)
    growths = [
        taken / seconds[short, dtype]
        for (case, dtype), taken in seconds.items()
        if case == long and (short, dtype) in seconds
    ]
    if growths:
        verdict = judge("15×", max(growths) <= 15)
        session.report.paragraph(
            f"Ten times the steps take at most **{max(growths):.1f}×** as long. {verdict}"
        )


def run_tables(session: Session) -> None:
    note = "Each step reads one row of four numbers. The table has as many rows as there are steps."
    cases = {f"{steps} steps": partial(scanned_table, steps) for steps in STEPS}
    session.run(Table(SCANNED_TABLE, note, cases, ("jax",), [Target()]))
    judge_growth(session)
    session.run(
        Table(
            "The gradient of a large table",
            f"{LOOKUPS:,} rows are read, and the whole gradient is written.",
            {"{}x{}".format(*LARGE_TABLE): large_table},
            peers=("torch", "jax"),
            targets=[Target()],
        )
    )
