"""Zero times infinity in a derivative: 0 where that is certain, and NaN where it is not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg as la
from modes import DERIVATIVES, derivative, stacks

TO_THIRD_ORDER = pytest.mark.parametrize("modes", stacks(1) + stacks(2) + stacks(3), ids="-".join)


@pytest.fixture(params=DERIVATIVES)
def grad(request):
    return DERIVATIVES[request.param]


def test_an_unselected_branch_cannot_spoil_a_gradient(backend, grad):
    f = grad(lambda x: lm.sum(lm.where(x > 0, lm.sqrt(x) * lm.log(x) + 1 / x, 3 * x)))
    assert_allclose(backend.call(f, np.array([-1.0, 0.0, 1.0])), [3, 3, 0])


def test_a_zero_distance_cannot_spoil_a_gradient(backend, grad):
    squares = np.array([0.0, 4.0])
    f = grad(lambda scale: lm.sum(lm.exp(-lm.sqrt(squares * scale))))
    assert_allclose(backend.call(f, np.array(1.0)), -np.exp(-2))


def length(t):
    return lm.sqrt(lm.sum((t * np.array([0.6, 0.8])) ** 2))


def matern(r):
    return (1 + r) * lm.exp(-r)


def in_a_scan(f, x):
    return lm.scan(lambda c, _: (f(c), None), x, length=2)[0]


# Each has a derivative of that order at the point, and it is not 0.
UNCERTAIN = {
    "a squared root": (lambda x: lm.sqrt(x) ** 2, 0, 1),
    "a selected one": (lambda x: lm.where(x >= 0, lm.sqrt(x) ** 2, 0), 0, 1),
    "an indexed one": (lambda x: (lm.sqrt(x + np.arange(2)) ** 2)[0], 0, 1),
    "one in a scan": (lambda x: in_a_scan(lambda c: lm.where(c >= 0, lm.sqrt(c) ** 2, 0), x), 0, 1),
    "terms that cancel": (lambda x: matern(lm.sqrt(x)), 0, 1),
    "the root of a cube": (lambda x: (x**3) ** (1 / 3), 0, 1),
    "the norm of sqrtm": (lambda x: lm.sum(la.sqrtm(x * np.eye(2)) ** 2), 0, 1),
    "an overflow": (lambda x: lm.log(1 + lm.exp(x)), 1000, 1),
    "an underflow": (lambda x: lm.log(lm.exp(-x)), 1000, 1),
    "logsumexp of a logarithm": (lambda x: lm.logsumexp(lm.log(x + np.arange(2))), 0, 1),
    "logsumexp of an overflow": (lambda x: lm.logsumexp(lm.exp(x * np.arange(2))), 1000, 1),
    "a curvature through a length": (lambda t: matern(length(t)), 0, 2),
    "a curvature through abs": (lambda t: lm.cos(abs(t)), 0, 2),
    "the root of a fourth power": (lambda t: lm.sqrt(t**4), 0, 2),
    "the length of a square": (lambda t: length(t * t), 0, 2),
    "the same by vecdot": (lambda t: DISTANCES["vecdot"](t * t * np.ones(2)), 0, 2),
    "the same by norm": (lambda t: la.norm(t * t * np.ones(2)), 0, 2),
    "the same by hypot": (lambda t: lm.hypot(lm.cos(t) - 1, 0), 0, 2),
    "the same by std": (lambda t: lm.std(t * t * np.arange(2)), 0, 2),
    "its square in a scan": (lambda t: length(in_a_scan(lambda c: c + t * t, 0 * t)), 0, 2),
    "its root in a scan": (lambda t: in_a_scan(length, t * t), 0, 2),
    "a base that is zero for now": (lambda t: lm.grad(lambda p: t**p)(1.0), 0, 1),
    "a factor that is zero for now": (lambda t: lm.grad(lambda x: t * lm.sqrt(x))(0.0), 0, 1),
}


@pytest.mark.parametrize("name", UNCERTAIN)
def test_an_uncertain_product_is_not_taken_for_zero(somewhere, name):
    f, x, order = UNCERTAIN[name]
    for modes in stacks(order):
        assert not np.isfinite(somewhere.call(derivative(f, modes), np.array(float(x)))), modes


POINTS = np.array([[0.0, 0], [0.6, 0.8], [0, 0]])  # four ordered pairs at distance 1, five at 0
DISTANCES = {
    "squares": lambda d: lm.sqrt(lm.sum(d**2, -1)),
    "a product": lambda d: lm.sqrt(lm.sum((d + 0) * (d + 0), -1)),
    "vecdot": lambda d: lm.sqrt(lm.vecdot(d, d)),
    "einsum": lambda d: lm.einsum("...i,...i->...", d, d) ** 0.5,
}


@pytest.mark.parametrize("name", DISTANCES)
def test_coincident_points_have_a_first_derivative(somewhere, name, grad):
    f = grad(lambda x: lm.sum(matern(DISTANCES[name](x[:, None] - x))))
    assert_allclose(somewhere.call(f, POINTS), np.outer([2, -4, 2], POINTS[1]) / np.e)


@pytest.mark.parametrize("name", DISTANCES)
@TO_THIRD_ORDER
def test_a_kernels_diagonal_spoils_no_derivative_in_its_scale(somewhere, name, modes):
    gaps = POINTS[:, None] - POINTS
    by_rate = derivative(lambda rate: lm.sum(matern(DISTANCES[name](gaps * rate))), modes)
    by_scale = derivative(lambda rate: lm.sum(matern(DISTANCES[name](gaps / (1 / rate)))), modes)
    want = 4 * np.exp(-3) * (-1) ** len(modes) * (4 - len(modes))
    assert_allclose([somewhere.call(f, np.array(3.0)) for f in (by_rate, by_scale)], want)


@pytest.mark.parametrize("distance", [lambda d: lm.sqrt(d * d), abs], ids=["root", "abs"])
@TO_THIRD_ORDER
def test_a_kernels_diagonal_spoils_no_derivative_in_its_points(somewhere, distance, modes):
    def total(t):
        x = t * np.array([0.0, 1]) + 5
        return lm.sum(matern(distance(x[:, None] - x)))

    want = 2 * np.exp(-3) * (-1) ** len(modes) * (4 - len(modes))
    assert_allclose(somewhere.call(derivative(total, modes), np.array(3.0)), want)


def stacked_by_a_scan(x):
    return lm.scan(lambda c, y: (c + y, c + y), 0.0, x)[1]


# Each takes the first of three entries.
LEAVING_OUT = {
    "where": lambda y: lm.sum(lm.where(np.arange(3) == 0, y, 0)),
    "an index": lambda y: y[0],
    "a slice": lambda y: lm.sum(y[:1]),
    "take": lambda y: lm.sum(lm.take(y, [0])),
    "a reshape": lambda y: y.reshape(1, 3, 1)[0, 0, 0],
    "a concatenation": lambda y: lm.concatenate([y, y])[3],
    "a product": lambda y: (y[:, None] @ np.ones((1, 2)))[0, 1],
    "a triangle": lambda y: lm.tril(y * np.ones((3, 1)))[0].sum(),
    "a packed triangle": lambda y: la.extracttrian(y * np.ones((3, 1)))[0],
    "a solve": lambda y: 1 / la.solve(y[:, None, None], np.ones((1, 1)), check=False)[0, 0, 0],
    "a scan's steps": lambda y: stacked_by_a_scan(y)[0],
    "a scan's carry": lambda y: in_a_scan(lambda c: lm.sqrt(c * c), y)[0],
}


@pytest.mark.parametrize("name", LEAVING_OUT)
@TO_THIRD_ORDER
def test_what_is_left_out_spoils_no_derivative(somewhere, name, modes):
    def f(t):
        return LEAVING_OUT[name](lm.sqrt(t + np.array([0, -4, np.nan])) ** 3)

    assert_allclose(
        somewhere.call(derivative(f, modes), np.array(4.0)), [3, 3 / 8, -3 / 64][len(modes) - 1]
    )


def test_a_clamp_or_a_mask_leaves_out_an_infinite_slope(somewhere, grad):
    def f(x):
        roots = lm.sqrt(x)
        return lm.sum(lm.maximum(lm.log(x), -9) + lm.maximum(roots, 0.5) + np.arange(2) * roots)

    assert_array_equal(somewhere.call(grad(f), np.array([0.0, 4])), [0, 0.75])
    of_largest = grad(lambda x: lm.sqrt(x).max())
    assert_array_equal(somewhere.call(of_largest, np.array([0.0, 4])), [0, 0.25])


STAYING = {
    "where": lambda x: lm.where(x > 0, x, 0),
    "maximum": lambda x: lm.maximum(x, 0),
    "a mask": lambda x: x * (np.arange(2) > 0),
    "a concatenation": lambda x: lm.concatenate([np.zeros(3), x[1:]]),
    "an update": lambda x: x.at[0].set(0),
    "a diagonal": lambda x: la.makediag(x[1:] * np.ones(1), offset=1),
    "a sum": lambda x: lm.sum(lm.where(x > 0, x, 0)[:, None] * np.full(2, 0.5), 1),
    "a scan's first carry": lambda x: lm.scan(lambda c, _: (x[1], c), 0.0, length=2)[1],
}


@pytest.mark.parametrize("name", STAYING)
@TO_THIRD_ORDER
def test_the_root_of_a_zero_that_stays_spoils_no_derivative(somewhere, name, modes):
    f = derivative(lambda t: lm.sum(lm.sqrt(STAYING[name](t + np.array([-5, 0])))), modes)
    assert_allclose(somewhere.call(f, np.array(4.0)), [1 / 4, -1 / 32, 3 / 256][len(modes) - 1])


BASES = {
    "a constant": lambda t: np.arange(2.0),
    "a product": lambda t: np.arange(2.0) * t,
    "a quotient": lambda t: np.arange(2.0) / t,
    "a maximum": lambda t: lm.maximum(t - np.array([3, 0]), 0),
}


@pytest.mark.parametrize("name", BASES)
@TO_THIRD_ORDER
def test_a_base_that_stays_zero_spoils_no_derivative_in_its_exponent(somewhere, name, modes):
    both = derivative(lambda t: lm.sum(BASES[name](t) ** t), modes)
    second = derivative(lambda t: lm.exp(t * lm.log(BASES[name](t)[1])), modes)
    assert_allclose(somewhere.call(both, np.array(0.5)), second(0.5))


def test_a_zero_that_stays_is_followed_into_a_scan(somewhere, grad):
    def f(rate):
        squares = rate * np.array([0.0, 1])
        step = lambda total, x: (lm.sqrt(x) + lm.sqrt(total) + lm.sum(lm.sqrt(squares)), None)  # noqa: E731
        return lm.scan(step, 0.0, squares)[0]

    assert_allclose(somewhere.call(grad(f), np.array(16.0)), 2 / 8 + 1 / 32)


@pytest.mark.parametrize("jacobian", [lm.jacfwd, lm.jacrev])
@pytest.mark.parametrize("n", [2, 40])
def test_an_infinite_slope_spoils_only_its_own_entry_of_a_jacobian(somewhere, jacobian, n):
    x = 4.0 * (np.arange(n) > 0)
    assert_array_equal(somewhere.call(jacobian(lm.sqrt), x), np.diag(np.where(x, 0.25, np.inf)))


def test_the_last_carry_of_a_scan_may_go_unused(somewhere, grad):
    f = grad(lambda x: lm.sum(lm.scan(lambda c, y: (lm.sqrt(y), c), 0.0, x)[1]))
    assert_array_equal(somewhere.call(f, np.array([4.0, 0])), [0.25, 0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_slope_of_tanh_keeps_its_digits_in_the_tails(backend, dtype):
    x = np.array([0, 1e-3, -2, 11, -40, 1e4, -np.inf], dtype)
    slope = lm.grad(lambda x: lm.sum(lm.tanh(x)))
    want = np.cosh(np.clip(x.astype(float), -700, 700)) ** -2
    assert_allclose(backend.call(slope, x), want, rtol=8 * np.finfo(dtype).eps)
    curvature = backend.call(lm.grad(lambda x: lm.sum(slope(x))), x)
    assert_allclose(curvature, -2 * np.tanh(x.astype(float)) * want, rtol=1e-3, atol=1e-30)
