"""The cost of one call from Python, on matrices too small for their arithmetic to matter."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ..case import Case, Spelling, matches
from ..contenders import Library
from ..session import Session, Table
from ..targets import Target
from .batched import general, positive_definite
from .from_torch import OnArraysOf

# These are spelled alike in Lamina and NumPy.
SHARED: dict[str, Spelling] = {
    "matmul": lambda xp, a, b: xp.matmul(a, b),
    "dot": lambda xp, a, b: xp.dot(a, b),
    "einsum": lambda xp, a, b: xp.einsum("ij,jk->ik", a, b),
    "tensordot": lambda xp, a, b: xp.tensordot(a, b, 1),
    "cholesky": lambda xp, a, b: xp.linalg.cholesky(a),
}


def shared(spelling: Spelling, dtype: str) -> Case:
    a, b = positive_definite(4, dtype)[0], general(4, dtype, 1)[0]
    expected = spelling(np, a.astype(np.float64), b.astype(np.float64))
    return Case((a, b), {"lamina": [spelling], "numpy": [spelling]}, matches(expected, dtype))


def solve_triangular(dtype: str) -> Case:
    a, b = np.triu(positive_definite(4, dtype)[0]), general(4, dtype, 1)[0]
    return Case(
        (a, b),
        {
            "lamina": [lambda lm, a, b: lm.linalg.solve_triangular(a, b)],
            "scipy": [lambda sp, a, b: sp.linalg.solve_triangular(a, b, check_finite=False)],
        },
        matches(np.linalg.solve(a.astype(np.float64), b), dtype),
    )


def on_tensors(spelling: Spelling, dtype: str) -> Case:
    a, b = positive_definite(6, dtype)[0], general(6, dtype, 1)[0]
    expected = spelling(np, a.astype(np.float64), b.astype(np.float64))
    return Case((a, b), {"lamina-torch": [spelling], "torch": [spelling]}, matches(expected, dtype))


def run_on_tensors(session: Session, torch: Library) -> None:
    ours = OnArraysOf(torch, session.lamina)
    table = Table(
        "One 6×6 call on PyTorch's tensors",
        "No tensor requires a gradient. Both sides allocate a tensor for their result, and check "
        "for a failed matrix.",
        {"cholesky of a tensor": partial(on_tensors, SHARED["cholesky"])},
        peers=("torch",),
        targets=[Target(0.8, floor=0.8, ours=ours.name)],
    )
    session.run_between(ours, [torch], table)


def run(session: Session) -> None:
    cases = {name: partial(shared, spelling) for name, spelling in SHARED.items()}
    table = Table(
        "One 4×4 call from Python",
        "Both sides allocate their result and check for a failed matrix. SciPy is spared its scan "
        "for infinities, and OpenBLAS is held to one thread, since waking a second only slows it.",
        {**cases, "solve_triangular": solve_triangular},
        peers=("numpy", "scipy"),
        targets=[Target(1.0, floor=1.0)],
    )
    with threadpool_limits(1, user_api="blas"):
        session.run(table)
    if torch := next((peer for peer in session.peers if peer.key == "torch"), None):
        run_on_tensors(session, torch)
