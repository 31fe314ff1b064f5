"""Calls of dynamax, as its users write them for a batch of series, and a network."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from ..case import Array

STEPS, STATES, EMISSIONS, HIDDEN = 100, 4, 2, 5


class Call(NamedTuple):
    """`function` takes the operands, and gives a list of arrays."""

    function: Callable[..., list[Any]]
    draw: Callable[[np.random.Generator, int], list[Array]]  # for so many series
    factors: bool = True
    has_gradient: bool = True


def _linear_operands(rng: np.random.Generator, series: int, own: bool) -> list[Array]:
    batch = (series,) if own else ()
    dynamics = 0.9 * np.eye(STATES) + rng.normal(0, 0.03, (*batch, STATES, STATES))
    weights = rng.normal(size=(*batch, EMISSIONS, STATES))
    noises = [np.eye(n) * rng.uniform(0.1, 0.5, (*batch, 1, 1)) for n in (STATES, EMISSIONS)]
    return [dynamics, noises[0], weights, noises[1], rng.normal(size=(series, STEPS, EMISSIONS))]


def _over_series(one: Callable[..., Any], *operands: Any) -> list[Any]:
    """The last operand has the series, and the others have them if they are three-dimensional."""
    jax = import_module("jax")
    posterior = jax.vmap(one, [0 if x.ndim == 3 else None for x in operands])(*operands)
    return list(jax.tree.leaves(posterior))


def _linear(name: str, own: bool) -> Call:
    def one(f: Any, q: Any, h: Any, r: Any, emissions: Any) -> Any:
        jnp, package = map(import_module, ("jax.numpy", "dynamax.linear_gaussian_ssm.inference"))
        params = package.make_lgssm_params(jnp.zeros(STATES), jnp.eye(STATES), f, q, h, r)
        return getattr(package, name)(params, emissions)

    return Call(lambda *xs: _over_series(one, *xs), lambda rng, n: _linear_operands(rng, n, own))


def _nonlinear(name: str, *settings: str) -> Call:
    def one(f: Any, q: Any, h: Any, r: Any, emissions: Any) -> Any:
        jnp, package = map(import_module, ("jax.numpy", "dynamax.nonlinear_gaussian_ssm"))
        params = package.ParamsNLGSSM(
            *(jnp.zeros(STATES), jnp.eye(STATES)),
            *(lambda x: f @ x - 0.1 * jnp.sin(x), q),
            *(lambda x: h @ x + 0.1 * jnp.tanh(h @ x), r),
        )
        return getattr(package, name)(params, emissions, *(getattr(package, x)() for x in settings))

    return Call(lambda *xs: _over_series(one, *xs), lambda rng, n: _linear_operands(rng, n, False))


def _markov_operands(rng: np.random.Generator, series: int) -> list[Array]:
    transitions = rng.dirichlet(np.ones(HIDDEN), HIDDEN) / 2 + np.eye(HIDDEN) / 2
    # Sixteenths add up exactly, so that float32 finds the same best path.
    likelihoods = rng.integers(-64, 0, (series, STEPS, HIDDEN)) / 16
    return [rng.dirichlet(np.ones(HIDDEN)), transitions, likelihoods]


def _markov(name: str, has_gradient: bool = True) -> Call:
    def function(*operands: Any) -> list[Any]:
        package = import_module("dynamax.hidden_markov_model")
        return _over_series(getattr(package, name), *operands)

    return Call(function, _markov_operands, False, has_gradient)


CALLS = {
    "lgssm_filter": _linear("lgssm_filter", own=True),
    "lgssm_smoother": _linear("lgssm_smoother", own=True),
    "lgssm_filter, one model": _linear("lgssm_filter", own=False),
    "extended_kalman_filter": _nonlinear("extended_kalman_filter"),
    "unscented_kalman_filter": _nonlinear("unscented_kalman_filter", "UKFHyperParams"),
    "hmm_filter": _markov("hmm_filter"),
    "hmm_smoother": _markov("hmm_smoother"),
    "hmm_posterior_mode": _markov("hmm_posterior_mode", has_gradient=False),
}


def _network(x: Any, *weights: Any) -> list[Any]:
    for w in weights:
        x = import_module("jax.numpy").tanh(x @ w)
    return [x]


MLP = Call(
    _network,
    lambda rng, rows: [rng.normal(size=(rows, 256)), *rng.normal(0, 1 / 16, (3, 256, 256))],
    factors=False,
)
