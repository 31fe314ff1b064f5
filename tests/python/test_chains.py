"""Runs of elementwise functions, thin products and carries within a region, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from plans import steps

# Each keeps its result near 1. Only `where` jumps, and on an input, which both sides have exactly.
LINKS = [
    lambda xp, a, b, given: (a + b) / 2,
    lambda xp, a, b, given: (a - b) / 2,
    lambda xp, a, b, given: a * b,
    lambda xp, a, b, given: a / (2 + b * b),
    lambda xp, a, b, given: xp.maximum(a, b),
    lambda xp, a, b, given: xp.where(given > 0, a, b),
    lambda xp, a, b, given: xp.exp(-abs(a)) * b,
    lambda xp, a, b, given: (1 + abs(a)) ** xp.sin(b) / 2,
    lambda xp, a, b, given: xp.log1p(a * a) - xp.tanh(b) / 2,
    lambda xp, a, b, given: xp.tril(a + given) / 2 + xp.triu(b * given, 1),
    lambda xp, a, b, given: (a + (b * given).mT) / 2,
    lambda xp, a, b, given: a * (b * given)[..., :1, :],
]


def check_random_chain(backend, seed):
    rng = np.random.default_rng(seed)
    plan = [(rng.integers(len(LINKS)), rng.integers(-min(i + 3, 5), 0, 2)) for i in range(10)]
    n, batch = rng.choice([1, 2, 3, 5, 13]), [(1,), (7,), (500,), (41, 3)][seed % 4]
    dtype = "float32" if seed % 3 else "float64"

    def chain(xp, given, column, shared):
        made = [given, column, shared]
        for link, (first, second) in plan:
            made.append(LINKS[link](xp, made[first], made[second], given))
        return made[-1] + given, made[6] + given

    shapes = (*batch, n, n), (*batch, n, 1), (n, n)
    args = [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]
    got = backend.call(lm.compile(lambda *x: chain(lm, *x)), *args)
    assert_allclose(got, chain(np, *args), rtol=0, atol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("seed", range(16))
def test_random_chains(backend, seed):
    check_random_chain(backend, seed)


def test_a_product_is_rounded_before_it_is_added(backend):
    x, y = np.random.default_rng(0).normal(size=(2, 50, 3, 3))
    errors = lm.compile(lambda x, y, product, square: (x * y - product, x * x - square))
    assert_array_equal(backend.call(errors, x, y, x * y, x * x), 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_shared_divisor_gives_correctly_rounded_quotients(backend, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    scales = np.ldexp(1.0, np.linspace(info.minexp - info.nmant, info.maxexp - 2, 60).astype(int))
    x = (scales[:, None, None] * rng.uniform(-2, 2, (60, 64, 12))).astype(dtype).reshape(-1, 12)
    x[::97, 3], x[::89, 4], x[::701, 5], x[::703, 6] = 0.0, -0.0, np.inf, np.nan
    divide = lm.compile(lambda x, divisor: -x / divisor)
    awkward = [0, -3, 2 - info.eps, 1 + info.eps, info.tiny, info.max, np.inf, np.nan]
    for divisor in np.array([*awkward, *np.geomspace(1e-37, 1e37, 40), 3, 10], dtype)[:, None]:
        got, want = backend.call(divide, x, divisor), -x / divisor
        assert_array_equal(got, want)
        assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("n", [5, 8, 11])
def test_thin_products(backend, n):
    def products(xp, a, x):
        x = xp.tanh(x)
        return a @ x, x.mT @ a - x.mT, a - 2 * (x @ x[..., ::-1, :].mT), xp.tril(x @ a[..., :1, :])

    a = np.random.default_rng(n).normal(size=(70, n, n))
    got = backend.call(lm.compile(lambda *args: products(lm, *args)), a, a[..., :1].copy())
    for x, y in zip(got, products(np, a, a[..., :1]), strict=True):
        assert_allclose(x, y, atol=1e-13)


@pytest.mark.parametrize("m", range(1, 10))
def test_products_of_every_small_shape(backend, m):
    def products(xp, a, b, c, shared):
        a, column = xp.tanh(a), b[..., :1]
        terms = a @ b, c - a @ b, 2 * c + 3 * (a[..., ::-1] @ b), c[..., :1] + shared @ column
        return *terms, (a[..., :1] * b[..., :1, :]).sum(0)

    fused = lm.compile(lambda *args: products(lm, *args))
    for n in range(1, 10):
        shapes = (160, m, 3), (160, 3, n), (160, m, n), (m, 3)
        args = [np.random.default_rng(n).normal(size=shape) for shape in shapes]
        for x, y in zip(backend.call(fused, *args), products(np, *args), strict=True):
            assert_allclose(x, y, atol=1e-13, rtol=1e-13)


@pytest.mark.parametrize("n", range(2, 11))
def test_products_of_which_a_triangle_is_read(backend, n):
    def triangles(xp, a, b):
        low = xp.linalg.cholesky(b @ b.mT + np.eye(n))
        return xp.tril(a @ b), xp.triu(b @ a), xp.tril(low.mT @ (a * b)), xp.triu(low @ (a - b))

    a, b = np.random.default_rng(n).normal(size=(2, 70, n, n))
    got = backend.call(lm.compile(lambda *args: triangles(lm, *args)), a, b)
    assert_allclose(got, triangles(np, a, b), atol=1e-12)


@pytest.mark.parametrize("n", [1, 2, 5, 9])
def test_a_shared_triangle_meets_columns(backend, n):
    def both(t, x):
        solved = lm.linalg.solve_triangular(t, lm.tanh(x), lower=True)
        return solved, lm.linalg.trmm(t, solved, transpose=True)

    rng = np.random.default_rng(n)
    t, x = np.tril(rng.uniform(1, 2, (3, n, n))) + np.eye(n), rng.normal(size=(1003, 3, n, 1))
    solved = np.linalg.solve(t, np.tanh(x))
    assert_allclose(backend.call(lm.compile(both), t, x), (solved, t.mT @ solved), atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_factors_log_determinant_at_any_scale(backend, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    exponents = rng.integers(info.minexp - 10, info.maxexp - 1, (40, 20))
    exponents[:3] = [[info.minexp - 10], [0], [info.maxexp - 2]]
    diagonals = np.ldexp(rng.uniform(1, 2, exponents.shape), exponents).astype(dtype)
    diagonals[5, 7] = -1
    f = lm.compile(lambda a: lm.linalg.sumlogdiag(lm.linalg.cholesky(a, check=False)))
    got = backend.call(f, diagonals[:, None] * np.eye(20, dtype=dtype))
    halves = np.log(abs(diagonals).astype(np.longdouble)) / 2
    errors = abs(got - halves.sum(1)) / abs(halves).sum(1)
    assert np.isnan(got[5])
    assert np.delete(errors, 5).max() < 4 * info.eps


STEPS = {
    "added to": lambda p, q, a: (p + a @ q, q),
    "added to, transposed": lambda p, q, a: (p.mT + a @ q, q),
    "a factor": lambda p, q, a: (p @ a, q),
    "transposed": lambda p, q, a: ((a @ q).mT, p),
    "read later": lambda p, q, a: (a @ q, a @ p),
    "handed to both": lambda p, q, a: (a @ q,) * 2,
    "read as a result": lambda p, q, a: (a @ q, (a @ q) * a),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_product_that_becomes_a_carry(somewhere, name):
    step = STEPS[name]
    p, q, a = np.random.default_rng(0).normal(size=(3, 300, 6, 6)) / 2
    loop = lm.compile(
        lambda p, q, a: lm.scan(lambda c, _: (step(*c, a), None), (p, q), length=3)[0]
    )
    assert 3 in [each.iterations for each in steps(loop, p, q, a) if each.kind == "region"]
    got = somewhere.call(loop, p, q, a)
    for _ in range(3):
        p, q = step(p, q, a)
    assert_allclose(got, (p, q), atol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("count", [16, 1024, 1040, 10_001, 12_288])
def test_plain_arrays_are_used_where_they_lie(backend, dtype, count):
    """They are not aligned, and nothing beside them is touched."""
    x, y = np.random.default_rng(0).integers(1, 9, (2, count + 2)).astype(dtype)

    def f(x, y):
        z = x * y - x
        return z, 2 * z + y, lm.scan(lambda c, row: (c + row, c * row), x, lm.stack([y, z]))[1]

    z, w, products = backend.call(lm.compile(f), x[1:-1], y[1:-1])
    assert_array_equal(z, (x * y - x)[1:-1])
    assert_array_equal(w, 2 * z + y[1:-1])
    assert_array_equal(products, [(x * y)[1:-1], (x + y)[1:-1] * z])

    want = np.concatenate([x[:1], np.maximum(x, y)[1:-1], x[-1:]])
    backend.call(lm.maximum, x[1:-1], y[1:-1], out=x[1:-1])
    assert_array_equal(backend.get(x), want)
