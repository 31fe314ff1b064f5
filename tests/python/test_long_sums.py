"""No long float32 sum drifts. Like terms are the worst case, since they all round the same way."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm

f32 = np.float32
TERM = float(f32(0.7))


def terms(*shape, dtype=f32):
    return np.full(shape, TERM, dtype)


def ones(*shape, dtype=f32):
    return np.ones(shape, dtype)


def repeated(*shape, dtype=f32):
    """Long along the first axis, in little memory."""
    return np.broadcast_to(terms(*shape[1:], dtype=dtype), shape)


@pytest.mark.parametrize("dtype", [f32, np.complex64])
@pytest.mark.parametrize("shape", [(30_000_001,), (10_000_001, 3), (100_003, 300)], ids=str)
def test_a_sum_that_is_a_step_of_its_own(backend, shape, dtype):
    got = backend.call(lm.sum, repeated(*shape, dtype=dtype), axis=0)
    assert_allclose(got, shape[0] * TERM, rtol=2e-5)


def test_a_mean_in_half_precision(backend):
    x = repeated(20_000_000, 2, dtype=np.float16)
    assert_array_equal(backend.call(lm.mean, x, axis=0), x[0])


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 3), (3, 3), (9, 7)])
@pytest.mark.parametrize("order", "CF")
def test_a_product_with_a_long_inner_axis(contractor, m, n, order):
    k = 3_000_001
    got = contractor.call(lm.matmul, np.ones((m, k), f32, order), terms(k, n))
    assert_allclose(got, k * TERM, rtol=3e-5)


@pytest.mark.parametrize("dtype", [f32, np.complex64, np.float16])
@pytest.mark.parametrize(("m", "n"), [(1, 700), (5, 2), (13, 20)])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
def test_a_long_product_takes_each_term_once(contractor, m, n, orders, dtype):
    """Small whole numbers add up exactly."""
    rng, k = np.random.default_rng(m), 140_001 if m > 1 else 9_001
    a, b, c = (
        rng.integers(-1, 2, shape, np.int8).astype(f32) for shape in [(m, k), (k, n), (m, n)]
    )
    factors = a.astype(dtype, orders[0]), b.astype(dtype, orders[1])
    got = contractor.call(lm.linalg.gemm, *factors, c.astype(dtype), alpha=-1, beta=3)
    assert_array_equal(got, (3 * c - a @ b).astype(dtype))


def test_an_infinite_term_gives_an_infinite_sum(backend):
    x = terms(1_000_000, 2)
    x[5] = np.inf, -np.inf
    assert_array_equal(backend.call(lm.sum, x, axis=0), x[5])


@pytest.mark.parametrize("shape", [(3, 4_000_000), (2, 20, 16_384)], ids=str)
def test_syrk_of_long_rows(solver, shape):
    assert_allclose(solver.call(lm.linalg.syrk, terms(*shape)), shape[-1] * TERM**2, rtol=1e-4)
    a = np.random.default_rng(0).integers(-1, 2, shape).astype(f32)
    assert_array_equal(solver.call(lm.linalg.syrk, a.mT, transpose=True, alpha=2), 2 * a @ a.mT)


def test_a_sum_over_many_chunks_is_taken_in_fewer():
    def f(x, w):
        return lm.sum(lm.sin(lm.cos(x) @ w), 0)

    plan = lm.plan(f, repeated(1 << 30, 40), ones(40, 40))
    assert 1024 in [step.chunks for step in plan.steps]


def test_the_gradient_of_a_convolutions_weights(backend):
    gradient = lm.grad(lambda w, x: lm.sum(lm.conv2d(x, w, padding=1)))
    got = backend.call(gradient, ones(4, 2, 1, 1), repeated(10_000, 2, 40, 40))
    assert_allclose(got, 10_000 * 1600 * TERM, rtol=3e-5)


@pytest.mark.parametrize("width", [(), (3,)], ids=str)
def test_the_gradient_of_take(somewhere, width):
    rows = (np.arange(3_000_000) % 3 == 0).astype(np.int32)
    gradient = lm.grad(lambda table, rows: lm.sum(table[rows] * TERM))
    got = somewhere.call(gradient, ones(3, *width), rows)
    assert got.dtype == f32
    assert_allclose(got.T, np.broadcast_to([2e6 * TERM, 1e6 * TERM, 0], got.T.shape), rtol=1e-6)


SCANS = {
    "shared": lambda p, xs: lm.sum(lm.scan(lambda c, x: (c, p * x), 0.0, xs)[1]),
    "handed on": lambda p, xs: lm.sum(lm.scan(lambda c, x: (c, c * x), p, xs)[1]),
    "in the carry": lambda p, xs: lm.sum(lm.scan(lambda c, x: (c + p * x, None), xs[0], xs)[0]),
}


@pytest.mark.parametrize("fusion", ["on", "off"])
@pytest.mark.parametrize("batch", [(), (70,)], ids=str)
@pytest.mark.parametrize("name", SCANS)
def test_the_gradient_of_a_scans_parameter(somewhere, name, batch, fusion):
    lm.configure(fusion=fusion)
    xs = terms(20_000, *batch)
    got = somewhere.call(lm.grad(SCANS[name]), ones(), xs)
    assert_allclose(got, xs.size * TERM, rtol=2e-6)


def test_that_gradient_in_half_precision(somewhere):
    xs = terms(1000, dtype=np.float16)
    got = somewhere.call(lm.grad(SCANS["shared"]), ones(dtype=np.float16), xs)
    assert_allclose(got, xs.sum(dtype=float), rtol=2**-10)


def test_a_long_scans_second_derivative(somewhere):
    slope = lm.grad(lambda p, xs: lm.sum(lm.scan(lambda c, x: (c, p**3 * x), 0.0, xs)[1]))
    got = somewhere.call(lm.grad(slope), 2 * ones(), terms(20_000))
    assert_allclose(got, 12 * 20_000 * TERM, rtol=2e-6)


@pytest.mark.parametrize("steps", [1000, 3000])
def test_the_gradient_of_a_matrix_that_a_fused_scan_shares(backend, steps):
    def loss(w, xs):
        return lm.sum(lm.scan(lambda c, x: (c + x @ w, None), xs[0], xs)[0])

    args = ones(3, 3), repeated(steps, 2048, 3)
    plan = lm.plan(lm.grad(loss), *args)
    assert all(step.kind != "loop" for step in plan.steps)
    assert all("subtract" not in step.instructions for step in plan.steps)
    assert_allclose(backend.call(lm.grad(loss), *args), steps * 2048 * TERM, rtol=2e-5)


def test_a_carried_sum_is_the_python_loops(somewhere):
    xs = terms(20_000)
    total = lm.compile(lambda xs: lm.scan(lambda c, x: (c + x, None), 0.0, xs)[0])
    assert somewhere.call(total, xs) == np.cumsum(xs)[-1]


def cancelling(steps, batch, *core):
    """Each step's sum over the batch is exact in float32, but no entry's sum over the steps is."""
    pairs = np.tile(np.array([100_001, -100_000], f32), batch // 2)
    return np.broadcast_to(pairs.reshape(-1, *[1] * len(core)), (steps, batch, *core)).copy()


def carried(step, start=0.0):
    return lambda xs: lm.scan(lambda c, x: (step(c, x), None), start, xs)[0]


def slope_of(f):
    return lambda xs: lm.grad(lambda p: f(p, xs))(ones())


# What each adds in a step for a pair of entries, what it starts from, and the entries' shape.
CARRIED_SUMS = {
    "plain": (carried(lambda c, x: c + lm.sum(x)), 1, 0, ()),
    "from a start": (carried(lambda c, x: lm.sum(x) + c, 64 * ones()), 1, 64, ()),
    "two terms": (carried(lambda c, x: c - 2 * lm.sum(x) - lm.sum(-x)), -1, 0, ()),
    "a vector": (carried(lambda c, x: c + x.sum(0), 64 * ones(3)), 1, 64, (3,)),
    "a matrix": (carried(lambda c, x: c + x.sum(0), 0 * ones(20, 20)), 1, 0, (20, 20)),
    "outer products": (carried(lambda c, x: c + x.T @ (x * 0 + 1), 0 * ones(3, 3)), 1, 0, (3,)),
    "stacked": (lambda xs: lm.sum(lm.scan(lambda c, x: (c, x.sum()), (), xs)[1]), 1, 0, ()),
    "a gradient": (slope_of(lambda p, xs: carried(lambda c, x: c + lm.sum(p * x))(xs)), 1, 0, ()),
}


@pytest.mark.parametrize("rewrites", ["on", "off"])
@pytest.mark.parametrize("name", CARRIED_SUMS)
def test_terms_that_cancel_in_each_step_of_a_scan(backend, name, rewrites):
    lm.configure(rewrites=rewrites)
    f, each, start, core = CARRIED_SUMS[name]
    xs = cancelling(1000, 64, *core)
    assert_array_equal(backend.call(lm.compile(f), xs), start + each * 1000 * 32)
    if rewrites == "on":
        assert all(step.kind != "loop" for step in lm.plan(f, backend.put(xs)).steps)


@pytest.mark.parametrize(("steps", "batch"), [(20_000, 64), (40, 70), (100, 50_002)])
def test_a_carried_sum_stays_fused_at_any_length_and_batch(somewhere, steps, batch):
    xs = np.random.default_rng(0).integers(-9, 10, (steps, batch)).astype(f32)
    total = lm.compile(carried(lambda c, x: c + lm.sum(x)))
    assert somewhere.call(total, xs) == xs.sum(dtype=float)
    assert all(step.kind != "loop" for step in total.plan(somewhere.put(xs)).steps)


def test_a_carried_sum_that_decays_is_the_python_loops(somewhere):
    want = 0
    for _ in range(1000):
        want = want * (1 - 2**-10) + 32
    total = lm.compile(carried(lambda c, x: c * (1 - 2**-10) + lm.sum(x)))
    assert_allclose(somewhere.call(total, cancelling(1000, 64)), want, rtol=1e-4)


@pytest.mark.parametrize("dtype", [f32, np.float64])
def test_logsumexp_near_zero_and_at_ties(backend, dtype):
    x = np.array([[-45, 0, -50], [0, -np.inf, -20], [3, 3, 1], [-2, -2, -2]], dtype)
    want = [
        np.exp(-45) + np.exp(-50),
        np.log1p(np.exp(-20)),
        3 + np.log(2 + np.exp(-2)),
        np.log(3) - 2,
    ]
    rtol = 8 * np.finfo(dtype).eps
    assert_allclose(backend.call(lm.logsumexp, x, axis=1), want, rtol=rtol)

    slopes = lm.grad(lambda x: lm.sum(lm.logsumexp(x, axis=1)))
    p = scipy.special.softmax(x.astype(float), axis=1)
    assert_allclose(backend.call(slopes, x), p, rtol=rtol)
    curvatures = backend.call(lm.grad(lambda x: lm.sum(slopes(x)[:, 0])), x)
    assert_allclose(curvatures, p[:, :1] * (np.eye(3)[0] - p), rtol=0, atol=rtol)


def test_logsumexp_of_impossible_terms_spoils_no_gradient(backend):
    x = np.array([[-np.inf, -np.inf], [0, 0]])
    value, slopes = backend.call(lm.value_and_grad(lambda x: lm.logsumexp(lm.logsumexp(x, 1))), x)
    assert_allclose(value, np.log(2))
    assert_allclose(slopes, [[0, 0], [0.5, 0.5]])
