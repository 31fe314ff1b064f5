"""Each pass fires, and changes no value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from lamina import linalg as la
from plans import in_a_row, intermediates, steps, work, work_of

RNG = np.random.default_rng(0)
A, B, C = (RNG.normal(size=(60, 60)) + 20 * np.eye(60) for _ in range(3))
V = RNG.normal(size=60)


def both_ways(backend, f, *args):
    results = []
    for rewrites in "on", "off":
        lm.configure(rewrites=rewrites)
        results.append(backend.call(f, *args))
    return results


# A program, and for each of its steps some of the work that it does.
FIRES = {
    "common": (lambda a, b, c, v: (lm.exp(a @ b), lm.exp(a @ b) + 1), ["gemm", "exp add"]),
    "common factorization": (lambda a, b, c, v: la.inv(a) + la.inv(a), ["lu", "add"]),
    "constants": (lambda a, b, c, v: a * lm.exp(2 * lm.eye(60) @ B / 99), ["multiply"]),
    "scale": (lambda a, b, c, v: 3 * (-a @ b) * 4, ["gemm"]),
    "transposes": (lambda a, b, c, v: ((-a).T @ b.T).T * 3, ["gemm"]),
    "sum": (lambda a, b, c, v: 2 * c - (a.T @ b).T, ["copy", "gemm"]),
    "difference": (lambda a, b, c, v: a @ b - v, ["copy", "gemm"]),
    "inner product": (lambda a, b, c, v: lm.sum(a * b), ["dot"]),
    "syrk": (lambda a, b, c, v: 2 * (a[:50] @ a[:50].T), ["syrk"]),
    "syrk of columns": (lambda a, b, c, v: a.T @ a + c, ["syrk", "add"]),
    "solve": (lambda a, b, c, v: la.inv(a) @ b, ["lu permute trsm trsm"]),
    "solve for a vector": (lambda a, b, c, v: v @ la.inverse(a), ["lu permute trsm trsm"]),
    "solve from the right": (
        lambda a, b, c, v: c - b[:7].T[:, :1] @ v[None] @ la.inv(a).T,
        ["ger", "lu permute", "add"],
    ),
    "a gradient's sum": (
        lambda a, b, c, v: lm.grad(lambda v: lm.sum(b * ((a - v) @ c)))(v),
        ["sum", "gemv"],
    ),
    "trace": (lambda a, b, c, v: lm.sum(lm.einsum("ii", a @ b)), ["dot", "sum"]),
}


@pytest.mark.parametrize("name", FIRES)
def test_it_fires(name):
    f, patterns = FIRES[name]
    rewritten = steps(f, A, B, C, V)
    assert len(rewritten) == len(patterns), rewritten
    assert all(map(in_a_row, patterns, map(work_of, rewritten))), rewritten
    lm.configure(rewrites="off")
    assert steps(f, A, B, C, V) != rewritten


@pytest.mark.parametrize("name", FIRES)
def test_it_keeps_the_values(somewhere, name):
    on, off = both_ways(
        somewhere, lm.compile(lambda *args: FIRES[name][0](*(x / 20 for x in args))), A, B, C, V
    )
    assert_allclose(on, off, rtol=1e-12, atol=1e-13)


def test_nothing_is_left_of_what_was_merged_or_folded():
    def last_step(name):
        return steps(FIRES[name][0], A, B, C, V)[-1]

    assert last_step("common").instructions == ("exp", "add")
    assert last_step("constants").instructions == ("multiply",)
    assert [last_step(name).adds for name in ("scale", "sum", "difference")] == [False, True, True]
    assert steps(FIRES["trace"][0], A, B, C, V)[0].batch == 60


def test_dead_code_goes():
    assert len(steps(lambda a: (a @ a, lm.exp(a), la.det(a))[0], A)) == 1


def test_passes_reach_into_a_scan():
    f = lambda a, xs: lm.scan(lambda c, x: (la.inv(a) @ c + x, None), V, xs)[0]  # noqa: E731
    assert in_a_row("lu permute", work(f, A, B))


@pytest.mark.parametrize(
    ("f", "pattern"),
    [
        (lambda a, b: (lambda y: (y @ b, y))(la.inv(a)), "lu eye"),
        (lambda a, b: la.inv(a) @ lm.stack([b, a]), "lu eye"),
        (lambda a, b: (a @ b) * 1e-200, "multiply"),
        (lambda a, b: a @ b + 0 * a, "multiply"),
    ],
)
def test_it_holds_back(f, pattern):
    assert in_a_row(pattern, work(f, A, B))


@pytest.mark.parametrize(
    "f",
    [
        lambda d, x, v: d @ x @ v,
        lambda d, x, v: v.T @ (x.T @ d.T),
        lambda d, x, v: (d @ x).sum(1),
        lambda d, x, v: (x.T @ d[0]).sum(),
        lambda d, x, v: (d[0] * x.T).sum(1).sum(),
        lambda d, x, v: lm.einsum("ii", d @ x @ (v @ v.T)[:, 1:]),
    ],
)
@pytest.mark.parametrize("n", [6, 80])
def test_differences_that_are_written_first_are_taken_first(somewhere, f, n):
    rng = np.random.default_rng(n)
    args = np.diff(np.eye(n), axis=0), 4e6 + rng.integers(0, 9, (n, n)), rng.random((n, 1))
    got = somewhere.call(lm.compile(f), *(x.astype(np.float32) for x in args))
    want = np.asarray(f(*args))
    assert_allclose(got, want, rtol=0, atol=1e-5 * n * abs(want).max())


@pytest.mark.parametrize(
    "f", [lambda x: (x * 0.001).sum(), lambda x: ((0.001 * x) @ np.ones(100, np.float32)).sum()]
)
def test_a_scale_that_keeps_a_sum_in_range_stays_inside_it(somewhere, f):
    got = somewhere.call(lm.compile(f), np.full((2, 100), 1e38, np.float32))
    assert_allclose(got, 2e37, rtol=1e-5)


def test_a_solve_reports_the_failure_of_its_inverse(somewhere):
    a = np.stack([np.eye(3), np.zeros((3, 3))])
    for f in (
        lambda a: la.inv(a) @ a,
        lambda a: la.inv(a) @ la.cholesky(a[::-1]),
        lambda a: la.inv(a) @ a[..., :0],
        lambda a: la.inv(a) @ lm.stack([a, a]),
    ):
        with pytest.raises(lm.FailedMatrixError, match=r"^inv: the matrix at batch index \(1,\)"):
            somewhere.call(lm.compile(f), a)


@pytest.mark.parametrize("beta", [0, 2])
def test_a_product_keeps_the_batch_that_only_its_addend_has(somewhere, beta):
    def f(a, b, v, c):
        added = la.gemm(a, b, c, beta=beta), la.gemv(a @ b, v, c[:, 0], beta=beta)
        return *added, lm.sum(la.gemm(b, a, c, beta=beta)), lm.sum(la.ger(v, v, c, beta=beta))

    c = np.stack([C, -2 * C, C.T])
    wanted = A @ B + beta * c, A @ B @ V + beta * c[:, 0]
    wanted += (B @ A + beta * c).sum(), (np.outer(V, V) + beta * c).sum()
    for got, want in zip(somewhere.call(lm.compile(f), A, B, V, c), wanted, strict=True):
        assert_allclose(got, want, atol=1e-9, strict=True)


def test_a_chain_of_products_holds_few_intermediates():
    def f(a):
        x = a
        for _ in range(50):
            x = x @ a
        return x

    assert intermediates(f, A) < 3 * A.nbytes


def conditioned(x):
    return lm.tanh(x) / x.shape[-1] + 2 * lm.eye(x.shape[-1])


# Each takes square matrices, or batches of them, and gives another.
MOVES = [
    lambda a, b: a @ b,
    lambda a, b: a @ a.mT,
    lambda a, b: a.mT @ a - b,
    lambda a, b: a.mT,
    lambda a, b: a + b,
    lambda a, b: 0.5 * a - b,
    lambda a, b: -a * b,
    lambda a, b: a * 0.25,
    lambda a, b: lm.tanh(a),
    lambda a, b: lm.where(a > 0.1, b, a[..., ::-1, :]),
    lambda a, b: la.inv(conditioned(a)) @ b,
    lambda a, b: b.mT @ la.inv(conditioned(a)).mT,
    lambda a, b: la.cholesky(conditioned(a + a.mT)),
    lambda a, b: (a @ b[..., :1]) @ b[..., :1, :],
    lambda a, b: a + (a @ b).sum(-1, keepdims=True) / 4,
    lambda a, b: b * lm.einsum("...ii", a @ b)[..., None, None] / 4,
    lambda a, b: (a * b).reshape(-1, *a.shape[-2:]).mean(0),
    lambda a, b: lm.concatenate([a[..., 1:], a[..., :1]], -1) + lm.tril(b),
    lambda a, b: a @ lm.exp(-lm.eye(a.shape[-1])),
    lambda a, b: lm.scan(lambda c, _: (lm.tanh(c @ b), None), a, length=2)[0],
]


def random_program(seed):
    def f(*inputs):
        rng, values = np.random.default_rng(seed), list(inputs)
        for _ in range(12):
            a, b = values[-1 - int(rng.integers(2))], values[rng.integers(len(values))]
            values.append(MOVES[rng.integers(len(MOVES))](a, b))
        return lm.sum(lm.sin(values[-1])), values[-2]

    return f


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_agree(somewhere, seed):
    rng = np.random.default_rng(seed)
    n, batch = [(1, (3,)), (2, (40,)), (3, (2, 1)), (5, (1,)), (30, (2,)), (50, ())][seed % 6]
    args = [rng.normal(size=(*lead, n, n)) / (2 * np.sqrt(n)) for lead in (batch, (), batch[-1:])]

    def flat(*args):
        (value, other), gradients = lm.value_and_grad(random_program(seed), (0, 1, 2), True)(*args)
        return value, other, *gradients

    for on, off in zip(*both_ways(somewhere, lm.compile(flat), *args), strict=True):
        assert_allclose(on, off, rtol=0, atol=1e-10 * (1 + np.abs(off).max()), equal_nan=False)


ROWS, SHARED = RNG.normal(size=(60, 50, 3, 3)), RNG.normal(size=(3, 3))
FOLDED = {
    "rows": lambda x, w: lm.sin((lm.cos(x).reshape(-1, 3) @ w + w[0]).reshape(x.shape)) * x,
    "columns": lambda x, w: la.det((w @ lm.cos(x).reshape(-1, 3).T).T.reshape(x.shape)),
    "two products": lambda x, w: x + (lm.cos(x).reshape(-1, 3) @ w @ w.T).reshape(x.shape),
    "batches": lambda x, w: (
        x
        * (lm.cos(x).reshape(-1, 3, 3) @ lm.broadcast_to(x[0], x.shape).reshape(-1, 3, 3)).reshape(
            x.shape
        )
    ),
    "a sum of rows": lambda x, w: lm.cos(x).reshape(-1, 3).T @ lm.sin(x).reshape(-1, 3),
    "a stack": lambda x, w: (
        lm.concatenate([lm.cos(x := x.reshape(-1, 9)), x, x * x]).reshape(3, -1, 9).prod(0)
    ),
}


@pytest.mark.parametrize("name", FOLDED)
def test_a_folded_batch_stays_in_one_region(name):
    f = FOLDED[name]
    assert [step.kind for step in steps(f, ROWS, SHARED)] == ["region"]
    lm.configure(rewrites="off")
    assert len(steps(f, ROWS, SHARED)) > 1


@pytest.mark.parametrize("name", FOLDED)
def test_unfolding_changes_no_value_or_gradient(backend, name):
    f = FOLDED[name]
    for g in lm.compile(f), lm.grad(lambda x, w: lm.sin(f(x, w)).sum(), (0, 1)):
        for got, want in zip(*both_ways(backend, g, ROWS, SHARED), strict=True):
            assert_allclose(got, want, rtol=1e-9, atol=1e-9)
