"""The operations that MKL has compact routines for, on one thread."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..case import Case
from ..contenders import Lamina
from ..session import CHECKING, Session, Table
from ..specialists.compact import Routines
from ..targets import Target
from . import batched

TITLE = "Against MKL's compact routines"
SIZES, OPERAND_BYTES = (3, 4, 8, 16, 32), 4 << 20

OPERATIONS = {
    "cholesky": (batched.cholesky, Routines.potrf),
    "trsm": (batched.trsm, Routines.trsm),
    "matmul": (batched.gemm, Routines.gemm),
}


def case(build: Callable[..., Case], routine: Any, n: int, dtype: str) -> Case:
    plain = build(n, OPERAND_BYTES, dtype)
    check = (lambda low: plain.check(np.tril(low))) if routine is Routines.potrf else plain.check
    return replace(plain, spellings={**plain.spellings, "compact": [routine]}, check=check)


def run(session: Session) -> None:
    table = Table(
        TITLE,
        f"{OPERAND_BYTES >> 20} MB an operand, on one thread. MKL's time includes packing and "
        "unpacking. It reuses its result's memory, and does not clear a factor's other triangle. "
        f"Its compact LU has no pivoting, and its QR forms no Q, so those are left out. {CHECKING}",
        {
            f"{name} n={n}": partial(case, *operation, n)
            for name, operation in OPERATIONS.items()
            for n in SIZES
        },
        peers=("compact",),
        targets=[Target()],
        has_grid=True,
    )
    alone = Lamina("cpu", {**session.lamina.settings, "threads": 1})
    session.run_between(alone, session.peers, table)
    session.lamina.activate()
