"""Seeded random programs of JAX's, and other people's filters, under both kinds of jit."""

import functools
import os
import random

import numpy as np
import pytest

from conftest import GPUS

jax = pytest.importorskip("jax")

from jax import lax  # noqa: E402
from jax import numpy as jnp  # noqa: E402
from jax.scipy import linalg as jsl  # noqa: E402

import lamina.jax  # noqa: E402
from bench.programs.jax_packages import CALLS  # noqa: E402
from bench.suites.unchanged_jax import spelling  # noqa: E402

N_PROGRAMS = int(os.environ.get("LAMINA_PROGRAMS", "8"))
STEPS = 6


def definite(x):
    return x @ x.T + jnp.eye(len(x))


def scanned(f, reverse):
    def loop(x, y):
        rows = jnp.stack([y * t for t in np.linspace(0.5, 1, STEPS)])

        def step(state, t):
            c, kept = state
            c = jnp.tanh(f(c, rows[t] + rows[jnp.minimum(t + 1, STEPS - 1), 0]))
            return (c, kept.at[t].set(c * y)), c

        (last, kept), each = lax.scan(step, (x, 0 * rows), jnp.arange(STEPS), reverse=reverse)
        return last + each[1] + kept[::2].sum(0)

    return loop


def counted(f):
    return lambda x, y: lax.fori_loop(1, 3, lambda i, c: jnp.sin(f(c, y)) + y[i - 1], x)


# Each takes two square matrices, and gives a third.
LEAVES = [
    lambda x, y: x @ y / 2,
    lambda x, y: jnp.sin(x) * y.T + x[::-1],
    lambda x, y: jnp.linalg.cholesky(definite(x)) - y,
    lambda x, y: jsl.cho_solve(jsl.cho_factor(definite(x)), y),
    lambda x, y: jsl.solve_triangular(definite(x), y[0], trans=1) + y,
    lambda x, y: jnp.linalg.solve(definite(x) + y - y.T, y),
    lambda x, y: jnp.linalg.inv(definite(y)) * jnp.linalg.slogdet(definite(x))[1],
    lambda x, y: jnp.diag(jnp.linalg.eigvalsh(x + y.T)) + jnp.linalg.det(y),
    lambda x, y: jnp.tril(x, -1) + jnp.triu(y) + jnp.diagonal(x),
    lambda x, y: jnp.where(x > 0, jax.nn.softmax(y), jax.nn.logsumexp(x, 0)),
    lambda x, y: x[jnp.argmax(y[0])] + y.at[jnp.argmin(x[0]), 1:].add(x[0, 1:]),
    lambda x, y: jnp.take_along_axis(x, jnp.argsort(y), 1) + jnp.cumsum(y, 0),
    lambda x, y: jnp.concatenate([x[1:], y[:1]]) + jnp.pad(y[1:, 1:], ((1, 0), (0, 1))),
    lambda x, y: lax.cond(x[0, 0] > 0, jnp.matmul, jnp.subtract, x, y),
    lambda x, y: jnp.fft.irfft(jnp.fft.rfft(x), len(x)) @ y,
    lambda x, y: jax.jacfwd(lambda v: jnp.tanh(x @ v))(y[0]),
]


def random_function(draw, depth):
    kind = draw.random() if depth else 1
    if kind < 0.5:
        f, g, h = (random_function(draw, depth - 1) for _ in range(3))
        return lambda x, y: f(jnp.tanh(g(x, y)), h(y, x) if kind < 0.2 else y)
    if kind < 0.85:
        body = random_function(draw, depth - 1)
        return scanned(body, kind < 0.6) if kind < 0.75 else counted(body)
    return draw.choice(LEAVES)


@pytest.mark.parametrize("seed", range(N_PROGRAMS))
def test_a_random_program(seed):
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    f, n, batch = random_function(draw, 2), draw.choice([2, 3, 4]), draw.choice([1, 5, 67])
    axes = draw.choice([(0, 0), (None, 0), (0, None), (2, 1)])
    shapes = ([n, n] if axis is None else np.insert([n, n], axis, batch) for axis in axes)
    args = [numbers.uniform(-1, 1, shape) for shape in shapes]

    def with_gradient(f):
        return jax.value_and_grad(lambda x, y: jnp.sin(jax.vmap(f, axes)(x, y)).sum(), (0, 1))

    def with_tangent(f):
        return lambda x, y: jax.jvp(jax.vmap(f, axes), (x, y), (jnp.cos(x), y))

    transform = draw.choice([lambda f: jax.vmap(f, axes), with_gradient, with_tangent])
    is_outside = draw.random() < 0.3
    ours = jax.jit(transform(lamina.jax.jit(f))) if is_outside else lamina.jax.jit(transform(f))
    with jax.enable_x64():
        found, expected = map(jax.tree.leaves, (ours(*args), jax.jit(transform(f))(*args)))
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_allclose(x, y, rtol=0, atol=1e-9 * (1 + np.abs(np.asarray(y)).max()))


# Each takes JAX seconds to compile, so by default the CPU has only the first.
@pytest.mark.parametrize("name", CALLS if GPUS or N_PROGRAMS > 8 else [*CALLS][:1])
def test_other_peoples_code(name):
    for package in "hidden_markov_model", "linear_gaussian_ssm", "nonlinear_gaussian_ssm":
        pytest.importorskip(f"dynamax.{package}")
    call = CALLS[name]
    f = functools.partial(spelling, call, call.has_gradient, jax)
    args = call.draw(np.random.default_rng(0), 100)
    with jax.enable_x64():
        ours = lamina.jax.jit(f).lower(*args)
        assert "@lamina" in ours.as_text()
        for x, y in zip(ours.compile()(*args), jax.jit(f)(*args), strict=True):
            np.testing.assert_allclose(x, y, rtol=0, atol=1e-8 * np.abs(np.asarray(y)).max())
