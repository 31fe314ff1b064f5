"""float32 products on the tensor cores, against cuBLAS's SGEMM: their speed, and their error."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

from ..case import Case, cyclic_array, matches_on_gpu
from ..contenders import Lamina
from ..session import Session, Table
from ..targets import Target, judge

SIZES = (4096, 8192)
ODD_SIZES = (4100, 6000)  # that are only timed
MOST_ERROR = 2  # times SGEMM's

DRAWS: dict[str, Callable[[Any, tuple[int, int]], Any]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "positive": lambda rng, shape: rng.random(shape),
    "log-normal": lambda rng, shape: 2 ** (3 * rng.standard_normal(shape)),
}


def product(n: int, dtype: str) -> Case:
    cupy = import_module("cupy")
    a, b, out = (cyclic_array((n, n), dtype, seed) for seed in range(3))
    return Case(
        (a, b, out),
        {
            "lamina": [lambda lm, a, b, out: lm.matmul(a, b, out=out)],
            "cublas": [lambda handle, a, b, out: handle.bind_gemm(a, b, out)],
        },
        matches_on_gpu(cupy.asarray(a).astype("float64") @ cupy.asarray(b), dtype),
        flops=2 * n**3,
        checks_in_place=True,
    )


def report_errors(session: Session, ours: Lamina) -> None:
    cupy = import_module("cupy")
    note = "The Frobenius norm of the error, over that of the float64 product."
    session.report.table("Errors of split products", note, ["Split", "SGEMM", "Split ÷ SGEMM"])
    ours.activate()
    ratios = []
    for name, draw in DRAWS.items():
        for n in SIZES:
            a, b = (draw(cupy.random.default_rng(seed), (n, n)).astype("f4") for seed in (0, 1))
            exact = a.astype("f8") @ b
            errors = [
                float(cupy.linalg.norm(result - exact) / cupy.linalg.norm(exact))
                for result in (ours.module.matmul(a, b), a @ b)
            ]
            ratios.append(errors[0] / errors[1])
            cells = [*(f"{error:.1e}" for error in errors), f"{ratios[-1]:.2f}×"]
            session.report.row(f"{name} n={n}", "float32", cells, errors=errors, failures={})
    session.report.paragraph(judge(f"at most {MOST_ERROR}×", max(ratios) <= MOST_ERROR))


def run(session: Session) -> None:
    ours = Lamina("cuda", {**session.lamina.settings, "precision": "split"})
    splitting = replace(session, lamina=ours, dtype="float32")
    splitting.run(
        Table(
            "Split products",
            'With `precision="split"`, splitting included. Both write to an existing output.',
            {f"n={n}": partial(product, n) for n in sorted(SIZES + ODD_SIZES)},
            peers=("cublas",),
            targets=[Target(2, floor=2)],
            rates=["GFLOPS"],
        )
    )
    report_errors(session, ours)
    session.failed |= splitting.failed
