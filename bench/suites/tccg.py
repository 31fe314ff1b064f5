"""Tensor contractions from the TCCG benchmark (Springer and Bientinesi, arXiv:1607.00145)."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from ..case import Array, Case, matches, random_array
from ..session import Session, Table
from ..targets import Target

DEFAULT_SET = 24  # the leading rows of tccg.tsv


def random_operands(equation: str, extents: Mapping[str, int], dtype: str) -> list[Array]:
    terms = equation.partition("->")[0].split(",")
    return [random_array([extents[i] for i in t], dtype, seed) for seed, t in enumerate(terms)]


def reference(equation: str, operands: list[Array]) -> Array:
    widened = [operand.astype(np.float64, copy=False) for operand in operands]
    return np.ascontiguousarray(np.einsum(equation, *widened, optimize=True))


def contraction(equation: str, extents: Mapping[str, int], dtype: str) -> Case:
    operands = random_operands(equation, extents, dtype)
    left, right, output = equation.replace("->", ",").split(",")
    summed = [index for index in left if index in right]
    axes = [left.index(i) for i in summed], [right.index(i) for i in summed]
    kept = [index for index in left + right if index not in summed]
    order = [kept.index(index) for index in output]
    return Case(
        operands,
        {
            "lamina": [lambda lm, a, b: lm.einsum(equation, a, b)],
            "numpy": [
                lambda np, a, b: np.ascontiguousarray(np.einsum(equation, a, b, optimize=True)),
                lambda np, a, b: np.ascontiguousarray(np.tensordot(a, b, axes).transpose(order)),
            ],
            # The order of the operands decides which transposes are made.
            "torch": [
                lambda torch, a, b: torch.einsum(equation, a, b).contiguous(),
                lambda torch, a, b: torch.einsum(f"{right},{left}->{output}", b, a).contiguous(),
            ],
            "jax": [lambda jax, a, b: jax.numpy.einsum(equation, a, b)],
            "pytblis": [lambda tblis, a, b: tblis.contract(equation, a, b)],
        },
        matches(reference(equation, operands), dtype, contiguous=True),
        flops=2 * math.prod(extents.values()),
    )


def parse_extents(text: str) -> dict[str, int]:
    """Reads 'a=72,b=48'."""
    return {item[0]: int(item[2:]) for item in text.split(",")}


def run(session: Session) -> None:
    cases = {
        equation: partial(contraction, equation, parse_extents(extents))
        for _, equation, extents in session.read_rows("tccg.tsv")[:DEFAULT_SET]
    }
    session.run(
        Table(
            "Tensor contractions (TCCG)",
            "Every library allocates its result, which must be C-contiguous.",
            cases,
            peers=("numpy", "torch", "jax", "pytblis"),
            targets=[Target(1.4, floor=0.9)],
            rates=["GFLOPS"],
        )
    )
