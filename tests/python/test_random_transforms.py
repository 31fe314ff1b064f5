"""Seeded programs under seeded stacks of transforms, against JAX.

LAMINA_STACKS sets how many are tried. Most of the time is JAX's.
"""

import functools
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm

jax = pytest.importorskip("jax")
COUNT = int(os.environ.get("LAMINA_STACKS", "16"))


class Lamina:
    xp = transforms = lm
    scan, compile = staticmethod(lm.scan), staticmethod(lm.compile)
    cond, fori_loop = staticmethod(lm.cond), staticmethod(lm.fori_loop)
    while_loop = staticmethod(lm.while_loop)


class Jax:
    xp, transforms = jax.numpy, jax
    scan, compile = staticmethod(jax.lax.scan), staticmethod(jax.jit)
    cond = staticmethod(jax.lax.cond)

    @staticmethod
    def fori_loop(lower, upper, body, init):
        """Past a gradient, JAX's own forgets the custom rules in its body."""
        return functools.reduce(lambda carry, i: body(i, carry), range(lower, upper), init)

    @staticmethod
    def while_loop(cond, body, init, max_steps):
        """JAX's own has no gradient."""
        return jax.lax.fori_loop(
            0, max_steps, lambda _, c: jax.lax.cond(cond(c), body, lambda c: c, c), init
        )


def definite(a):
    return a @ a.T + np.diag([1.0, 4, 9])


def spectral(xp, a, b):
    w, v = xp.linalg.eigh(definite(a / 2))
    return (v * xp.log(w)) @ v.T @ b


def looped(lib, a, b):
    carry, ys = lib.scan(lambda c, row: (lib.xp.sin(c @ a + row), c * row), b[0], b)
    return ys + carry


def branched(lib, a, b):
    """The true branch is NaN where it is not taken."""
    return lib.cond(a[0, 1] > 0, lambda b: lib.xp.sqrt(a[0, 1]) * b, lambda b: a @ b, b)


def stopping(lib, a, b):
    """Each row takes its own number of steps, and one more would be NaN."""

    def one(row):
        def step(state):
            x, left = state
            return lib.xp.sin(x @ b + lib.xp.sqrt(left)), left - 0.6

        return lib.while_loop(lambda state: state[1] > 0, step, (row, row[0] + 0.7), 3)[0]

    return lib.transforms.vmap(one)(lib.xp.tanh(a))


def custom(lib, a, b):
    """Its rule is not its derivative."""
    f = lib.transforms.custom_jvp(lambda a, b: lib.xp.sin(a) @ b)
    f.defjvp(lambda p, t: (f(*p), t[0] @ f(*p) + p[0] * t[1]))
    return f(a, b)


def with_jacobian(jacobian, lib, a, b):
    return getattr(lib.transforms, jacobian)(lambda x: lib.xp.tanh(a @ x) * x[0])(b[1])


# Each takes a library and two 3 by 3 matrices, and gives another.
STEPS = [
    lambda lib, a, b: a @ b,
    lambda lib, a, b: a * b.T / (2 + a * a),
    lambda lib, a, b: lib.xp.where(a > 0.1, lib.xp.exp(a), b * b),
    lambda lib, a, b: lib.xp.sqrt(1 + a * a) * lib.xp.atan2(b, 2 + a),
    lambda lib, a, b: lib.xp.stack([a[0] * b[1, 2], b[:, 0], a[2, ::-1] ** 3]),
    lambda lib, a, b: lib.xp.tril(a).at[1].set(b[0] * a[1]).at[np.array([2, 2])].add(b[:2]),
    lambda lib, a, b: lib.xp.sort(a + np.arange(3) / 7, axis=1) * lib.xp.max(b + np.eye(3) / 9, 0),
    lambda lib, a, b: lib.xp.cumulative_prod(a, axis=0) + lib.xp.prod(b, axis=1),
    lambda lib, a, b: a / lib.xp.linalg.norm(2 + b) + lib.xp.linalg.det(b / 4 + np.eye(3)),
    lambda lib, a, b: lib.xp.linalg.solve(definite(a), b),
    lambda lib, a, b: lib.xp.linalg.cholesky(definite(a)) @ b,
    lambda lib, a, b: lib.xp.linalg.qr(definite(a))[0] ** 2 + b,
    lambda lib, a, b: lib.xp.linalg.svdvals(definite(a / 2) + b / 4) * b / 4,
    lambda lib, a, b: spectral(lib.xp, a, b),
    lambda lib, a, b: lib.transforms.vmap(lambda x, y: x * (y @ a), (0, 1))(a, b),
    looped,
    branched,
    stopping,
    custom,
    functools.partial(with_jacobian, "jacfwd"),
    functools.partial(with_jacobian, "jacrev"),
]


def weights(shape):
    return np.random.default_rng(shape).normal(size=shape)


def folded(y):
    """Any array as a 3 by 3 matrix, to which every entry matters."""
    return (y.reshape(-1) @ weights((y.size, 9))).reshape(3, 3) / np.sqrt(y.size)


def in_a_scan(lib, f):
    return lambda x: lib.scan(lambda c, k: (lib.xp.tanh(f(c * k)), None), x, np.array([1, 0.5]))[0]


def in_a_while_loop(lib, f):
    def step(state):
        return lib.xp.tanh(f(state[0])), state[1] - 1

    return lambda x: lib.while_loop(lambda c: c[1] > 0, step, (x, 1 + lib.xp.sin(9 * x[0, 0])), 2)[
        0
    ]


def pulled_back(lib, f, x):
    return lib.transforms.vjp(f, x)[1](lib.xp.cos(x))[0]


# Each takes a function of one matrix to another, whose result is then folded. With its order.
TRANSFORMS = {
    "jvp": (1, lambda lib, f: lambda x: lib.transforms.jvp(f, (x,), (lib.xp.cos(x),))[1]),
    "vjp": (1, lambda lib, f: functools.partial(pulled_back, lib, f)),
    "grad": (1, lambda lib, f: lib.transforms.grad(lambda x: lib.xp.sum(lib.xp.sin(f(x))))),
    "jacfwd": (1, lambda lib, f: lambda x: lib.transforms.jacfwd(lambda r: f(x * r))(x[0])),
    "jacrev": (1, lambda lib, f: lib.transforms.jacrev(lambda x: f(x)[1])),
    "wide jacfwd": (
        1,
        lambda lib, f: (
            lambda x: lib.transforms.jacfwd(lambda y: f(y[0] * y[1]))(lib.xp.stack([x, 1 - x / 4]))
        ),
    ),
    "hessian": (2, lambda lib, f: lambda x: lib.transforms.hessian(lambda r: f(x * r)[0, 1])(x[1])),
    "vmap": (
        0,
        lambda lib, f: lambda x: lib.transforms.vmap(f, -1)(x[..., None] * np.array([1, -0.5])),
    ),
    "scan": (0, in_a_scan),
    "while_loop": (0, in_a_while_loop),
    "fori_loop": (0, lambda lib, f: lambda x: lib.fori_loop(1, 3, lambda i, y: f(y / i), x)),
    "cond": (0, lambda lib, f: lambda x: lib.cond(x[1, 1] > -0.3, f, lib.xp.cos, x)),
    "compile": (0, lambda lib, f: lib.compile(f)),
}


def draw(seed):
    """The names of some transforms, and a function of a library and a matrix."""
    rng = np.random.default_rng(seed)
    plan = [(rng.integers(len(STEPS)), rng.integers(i + 1)) for i in range(3)]
    names = []
    while not 1 <= sum(TRANSFORMS[name][0] for name in names) <= 3:
        names = rng.choice(list(TRANSFORMS), rng.integers(2, 5)).tolist()

    def transformed(lib, x):
        def f(x):
            made = [x]
            for step, other in plan:
                made.append(lib.xp.tanh(STEPS[step](lib, made[-1], made[other])))
            return made[-1]

        for name in names:
            f = functools.partial(lambda g, x: folded(g(x)), TRANSFORMS[name][1](lib, f))
        return f(x)

    return names, transformed, rng.uniform(-1, 1, (3, 3))


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_stack_of_transforms_agrees_with_jax(somewhere, seed):
    names, f, x = draw(seed)
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        want = np.asarray(jax.jit(functools.partial(f, Jax))(x))
    got = somewhere.call(lm.compile(functools.partial(f, Lamina)), x)
    assert np.isfinite(got).all()
    if not np.isfinite(want).all():
        pytest.skip(f"JAX {jax.__version__} has no answer")
    assert_allclose(got, want, rtol=0, atol=1e-9 * np.abs(want).max() + 1e-14, err_msg=str(names))
