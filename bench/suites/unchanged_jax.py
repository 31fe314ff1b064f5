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
from .unchanged import agrees, race_packages

SERIES = {"cpu": 512, "cuda": 32_768}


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
    ramps = [jax.numpy.linspace(0.5, 1, y.shape[-1], dtype=y.dtype) for y in results]
    return [*results, *pull_back([*map(jax.numpy.broadcast_to, ramps, map(np.shape, results))])]


def case(series: int, call: Call, gradient: bool, dtype: str) -> Case:
    jax, spelled = import_module("jax"), partial(spelling, call, gradient)
    operands = [x.astype(dtype) for x in call.draw(np.random.default_rng(0), series)]
    with jax.enable_x64():
        exact = jax.jit(partial(spelled, jax))(*(x.astype(float) for x in operands))
    return Case(operands, {"jax": [spelled]}, agrees([*map(np.asarray, exact)], dtype))


def run(session: Session) -> None:
    jax = next((peer for peer in session.peers if isinstance(peer, Jax)), None)
    if not (jax and find_spec("dynamax")):
        session.report.paragraph("Skipped JAX's packages: it needs dynamax, and JAX as a peer.")
        return
    for package in "hidden_markov_model", "linear_gaussian_ssm", "nonlinear_gaussian_ssm":
        import_module(f"dynamax.{package}")  # which makes arrays, and so must not be traced
    series, dtype = SERIES[session.lamina.device], session.dtype or "float32"
    note = f"{series:,} series of {STEPS} steps. Lamina is `lamina.jax.jit`, on JAX's own code."
    with jax.for_batched_programs(session.threads), jax.module.enable_x64(dtype == "float64"):
        ours = replace(session, lamina=OurJit(jax, session.lamina), dtype=dtype)
        race_packages(ours, "JAX", note, ["jax"], CALLS, MLP, partial(case, series))
    session.failed |= ours.failed
