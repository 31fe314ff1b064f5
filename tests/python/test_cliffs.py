"""Neighbouring sizes and spellings get plans that are alike, and the right values."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from bench.suites import cliffs
from plans import intermediates, steps

draw = partial(cliffs.draw, "float64")


def kinds(f, *args):
    return [step.kind for step in steps(f, *args)]


def numpys_regression(x, y):
    w = np.zeros_like(x[:, 0])
    for _ in range(5):
        p = 1 / (1 + np.exp(-np.matvec(x, w)))
        hessian = np.einsum("bni,bn,bnj->bij", x, p * (1 - p), x) + np.eye(3)
        w = w + np.linalg.solve(hessian, (np.vecmat(y - p, x) - w)[..., None])[..., 0]
    return w


# A program, NumPy's if that differs, and the shapes of its operands with n rows.
SUMS_OVER_ROWS = {
    "regression": (
        partial(cliffs.logistic_regression, lm),
        numpys_regression,
        lambda n: [(70, n, 3), (70, n)],
    ),
    "standardized": (partial(cliffs.standardized, lm), None, lambda n: [(70, n)]),
    "gram": (partial(cliffs.weighted_gram, lm), None, lambda n: [(n, 4), (70, n)]),
    "rows first": (lambda x: x / x.sum(0), None, lambda n: [(n, 1100)]),
}


@pytest.mark.parametrize("rows", [48, 49, 257, 1024])
@pytest.mark.parametrize("name", SUMS_OVER_ROWS)
def test_a_sum_over_each_problems_rows_stays_in_its_region(name, rows):
    f, reference, shapes = SUMS_OVER_ROWS[name]
    args = [draw(*shape) for shape in shapes(rows)]
    assert kinds(f, *args) == ["region"]
    assert_allclose(lm.compile(f)(*args), (reference or f)(*args), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("rows", [49, 256])
def test_so_does_a_maximum(rows):
    def f(x):
        return x - x.max(1, keepdims=True)

    x = draw(70, rows)
    assert kinds(f, x) == ["region"]
    assert_allclose(lm.compile(f)(x), f(x))


BROADCASTS = {
    "column": (lambda x, c: np.exp(x - c[:, None]), lambda n: [(300, n), (300,)]),
    "row": (lambda x, r: 2 * (x - r), lambda n: [(300, n), (n,)]),
    "outer": (lambda a, t: np.exp(-a[:, None] * t), lambda n: [(300,), (n,)]),
    "centred": (lambda x: (x - x.mean(0)) ** 2, lambda n: [(300, n)]),
}


@pytest.mark.parametrize("length", [48, 49, 256])
@pytest.mark.parametrize("name", BROADCASTS)
def test_a_row_under_a_broadcast_is_in_the_core(name, length):
    f, shapes = BROADCASTS[name]
    args = [draw(*shape) for shape in shapes(length)]
    assert steps(f, *args)[-1].batch == 300
    assert_allclose(lm.compile(f)(*args), f(*args), rtol=1e-9, atol=1e-12)


def test_so_does_a_sum_over_many_components_that_are_factored():
    def f(xp, points, covs):
        low = xp.linalg.cholesky(covs)
        return xp.exp(-(xp.matvec(low, points[:, None]) ** 2).sum(-1)).sum(-1)

    args = draw(300, 2), np.eye(2) * (1 + draw(49, 1, 1))
    assert kinds(partial(f, lm), *args) == ["region"] * 2
    assert_allclose(lm.compile(partial(f, lm))(*args), f(np, *args))


@pytest.mark.parametrize("n", [64, 65, 90])
def test_a_large_kernel_matrix_stays_in_its_region(n):
    def f(xp, x):
        k = xp.exp(-((x[:, None] - x[..., None]) ** 2)) + xp.eye(n)
        return xp.log(xp.linalg.cholesky(k).diagonal(0, -2, -1)).sum()

    x, direction = draw(64, n), draw(1, 64, n)[0]
    assert intermediates(partial(f, lm), x) < 64 * n * n
    value, slope = lm.value_and_grad(partial(f, lm))(x)
    assert_allclose(value, f(np, x))
    change = f(np, x + 1e-5 * direction) - f(np, x - 1e-5 * direction)
    assert_allclose((slope * direction).sum(), change / 2e-5, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
@pytest.mark.parametrize("shape", [(255, 255), (256, 256), (430, 401), (270, 330)])
def test_qr_in_wide_panels(shape, mode, dtype):
    a = cliffs.draw(dtype, *shape) - 0.5
    close = partial(assert_allclose, rtol=0, atol=1000 * np.finfo(dtype).eps)
    if mode == "r":
        close(lm.linalg.qr(a, mode=mode), lm.linalg.qr(a)[1])
        return
    q, r = lm.linalg.qr(a, mode=mode)
    close(q @ r, a)
    close(q.T @ q, np.eye(len(r)))
    assert (r == np.triu(r)).all()


def test_rows_times_a_wide_shared_matrix_stay_one_product():
    assert kinds(lambda x, w: lm.exp(x) @ w, draw(500, 100), draw(100, 30))[-1] == "gemm"


PARTS = {
    "diagonal": lambda p: p.diagonal(0, -2, -1),
    "upper diagonal": lambda p: p.diagonal(3, -2, -1),
    "antidiagonal": lambda p: p[..., ::-1].diagonal(0, -2, -1),
    "across the batch": lambda p: p.diagonal(0, 0, 1),
    "row": lambda p: p[:, 7],
    "entry": lambda p: p[1, 2, 3],
    "block": lambda p: p[:, None, 50:2:-9, 4:8].mT,
    "repeated": lambda p: np.broadcast_to(p[:, :1, 5], (3, 4)),
}


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("name", PARTS)
def test_only_the_part_of_a_product_that_is_read_is_computed(name, shared):
    def f(a, b):
        return PARTS[name](-2 * (a @ b))

    a, b = draw(3, 90, 20), draw(*(() if shared else (3,)), 20, 90)
    assert intermediates(f, a, b) < a.shape[1] ** 2
    assert_allclose(lm.compile(f)(a, b), f(a, b), rtol=1e-13)


def test_the_diagonal_of_a_gram_matrix():
    def f(a):
        return np.diagonal(a @ a.T)

    a = draw(200, 30)
    assert intermediates(f, a) == 0
    assert_allclose(lm.compile(f)(a), (a * a).sum(1))


def test_where_keeps_a_filters_gradient_in_one_region():
    args = draw(3, 3) / 2, draw(2, 3), draw(6, 70, 2), 1.0 * (draw(6, 70) < 0.7)
    selected, scaled = (
        lm.grad(partial(cliffs.gappy_filter, lm, update), (0, 1))
        for update in (cliffs.selected_step, cliffs.scaled_step)
    )
    assert "loop" not in kinds(selected, *args)
    wanted = scaled(*args)
    args[2][args[3] == 0] = np.nan
    for got, right in zip(selected(*args), wanted, strict=True):
        assert_allclose(got, right, rtol=1e-10)


def test_a_problem_that_is_left_out_gets_nothing_from_a_shared_factor():
    def f(x, shared, used):
        return lm.where(used[:, None], lm.matvec(shared, x), 0).sum()

    shared = np.array([[1, np.inf], [2, 3]])
    slope = lm.grad(f)(np.ones((2, 2)), shared, np.array([True, False]))
    assert slope.tolist() == [[3, np.inf], [0, 0]]
