"""The likeliest states of many hidden Markov chains: two scans, with integer indices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..case import Array, Case, WrongResult, random_array, require_form
from ..session import CHECKING, Session, Table
from ..targets import Target
from .programs import built_once

STATES, SYMBOLS, STEPS = 5, 16, 100
CHAINS = {"cpu": 10_000, "cuda": 100_000}
TARGETS = {"cpu": Target(2), "cuda": Target(5)}


def by_argmax(xp: Any, scores: Any) -> Any:
    return scores.max(1), scores.argmax(1)


def by_comparisons(xp: Any, scores: Any) -> Any:
    """The same with no reduction, so that XLA fuses it."""
    best, origin = scores[:, 0], 0
    for state in range(1, STATES):
        origin = xp.where(scores[:, state] > best, state, origin)
        best = xp.maximum(best, scores[:, state])
    return best, origin


def viterbi(
    best_of: Any, index: str, xp: Any, scan: Any, transitions: Any, emissions: Any, seen: Any
) -> Any:
    """For log-probabilities (from, to) and (symbol, state), and symbols (step, chain)."""

    def forward(scores: Any, symbols: Any) -> Any:
        best, origins = best_of(xp, scores[:, :, None] + transitions)
        return best + emissions[symbols], origins.astype(index)

    def backward(state: Any, origins: Any) -> Any:
        return xp.take_along_axis(origins, state[:, None], axis=1)[:, 0], state

    start = xp.zeros((seen.shape[1], STATES), emissions.dtype)
    scores, origins = scan(forward, start, seen)
    return scan(backward, scores.argmax(1).astype(index), origins, reverse=True)[1]


def is_likeliest(
    index: str, transitions: Array, emissions: Array, seen: Array
) -> Callable[[Array], None]:
    """Near a tie, rounding may choose another path. So it is the path's score that is checked."""
    a, b = transitions.astype(float), emissions.astype(float)
    best = np.zeros((seen.shape[1], STATES))
    for symbols in seen:
        best = (best[:, :, None] + a).max(1) + b[symbols]
    tolerance = STEPS * np.finfo(transitions.dtype).eps

    def check(path: Array) -> None:
        require_form(path, seen.shape, index)
        score = a.max(0)[path[0]] + a[path[:-1], path[1:]].sum(0) + b[seen, path].sum(0)
        error = np.abs(score / best.max(1) - 1).max()
        if not error <= tolerance:
            raise WrongResult(f"a path's score is short by {error:.1e}")

    return check


def case(chains: int, index: str, dtype: str) -> Case:
    transitions = random_array((STATES, STATES), dtype, 0) - 2
    emissions = random_array((SYMBOLS, STATES), dtype, 1) - 3
    seen = np.random.default_rng(2).integers(SYMBOLS, size=(STEPS, chains), dtype=np.int32)

    def with_lamina(lm: Any) -> Any:
        return lm.compile(partial(viterbi, by_argmax, index, lm, lm.scan))

    def with_jax(best_of: Any, jax: Any, *operands: Any) -> Any:
        return viterbi(best_of, index, jax.numpy, jax.lax.scan, *operands)

    spellings: dict[str, list[Callable[..., Any]]] = {
        "lamina": [built_once(with_lamina)],
        "jax": [partial(with_jax, best_of) for best_of in (by_argmax, by_comparisons)],
    }
    operands = transitions, emissions, seen
    return Case(operands, spellings, is_likeliest(index, *operands))


def run(session: Session) -> None:
    device = session.lamina.device
    note = (
        f"{CHAINS[device]:,} chains of {STEPS} steps, with {STATES} states and {SYMBOLS} symbols. "
        f"A case is named for the dtype of the states. {CHECKING}"
    )
    cases = {index: partial(case, CHAINS[device], index) for index in ("int8", "int32", "int64")}
    session.run(Table("Viterbi's algorithm", note, cases, ("jax",), [TARGETS[device]]))
