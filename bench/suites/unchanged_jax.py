"""Other people's JAX code under lamina.jax.jit, against the same under jax.jit."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..case import Case
from ..contenders import Call as Timed
from ..contenders import Jax, Lamina
from ..programs.jax_packages import CALLS, MLP, STEPS, Call
from ..session import Session
from .from_torch import OnArraysOf
from .unchanged import Batch, race_packages

SERIES = {"cpu": 512, "cuda": 16_384}
DISTINCT = 64


class OurJit(OnArraysOf):
    def __init__(self, jax: Jax, lamina: Lamina) -> None:
        super().__init__(jax, lamina)
        self.name = "Lamina"

    def calls(self, case: Case) -> list[Timed]:
        [theirs], jit = case.spellings["jax"], import_module("lamina.jax").jit
        ours = {"jax": [lambda jax, *operands: jit(partial(theirs, jax))(*operands)]}
        return self.library.calls(replace(case, spellings=ours))


def spelling(call: Call, gradient: bool, jax: Any, *operands: Any) -> list[Any]:
    """The results, and then the gradient of every operand for fixed cotangents."""
    if not gradient:
        return call.function(*operands)
    results, pull_back = jax.vjp(call.function, *operands)
    lengths = [y.shape[-1] if y.ndim > 1 else 1 for y in results]  # each series has the same
    ramps = [jax.numpy.linspace(0.5, 1, n, dtype=results[0].dtype) for n in lengths]
    return [*results, *pull_back([*map(jax.numpy.broadcast_to, ramps, map(np.shape, results))])]


def case(batch: Batch, call: Call, gradient: bool, dtype: str) -> Case:
    jax, spelled = import_module("jax"), partial(spelling, call, gradient)
    operands = [x.astype(dtype) for x in call.draw(np.random.default_rng(0), batch.distinct)]
    with jax.enable_x64():
        exact = jax.jit(partial(spelled, jax))(*(x.astype(float) for x in operands))
    return batch.case(operands, {"jax": [spelled]}, [*map(np.asarray, exact)])


def run(session: Session) -> None:
    jax = next((peer for peer in session.peers if isinstance(peer, Jax)), None)
    if not (jax and find_spec("dynamax")):
        session.report.paragraph("Skipped JAX's packages: it needs dynamax, and JAX as a peer.")
        return
    for package in "hidden_markov_model", "linear_gaussian_ssm", "nonlinear_gaussian_ssm":
        import_module(f"dynamax.{package}")  # which makes arrays, and so must not be traced
    series, dtype = SERIES[session.lamina.device], session.dtype or "float32"
    batch = Batch(series, DISTINCT, session.lamina.device)
    note = (
        f"{series:,} series of {STEPS} steps, which repeat {DISTINCT}. "
        "Lamina is `lamina.jax.jit`, on JAX's own code."
    )
    with jax.for_batched_programs(session.threads), jax.module.enable_x64(dtype == "float64"):
        ours = replace(session, lamina=OurJit(jax, session.lamina), dtype=dtype)
        race_packages(ours, "JAX", note, ["jax"], CALLS, MLP, partial(case, batch))
    session.failed |= ours.failed
