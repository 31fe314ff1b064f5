"""The derivatives of the elementwise functions: against mpmath, at their edges, and of matrices."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from functions import MP, apply_all, in_lamina, in_mpmath
from lamina import linalg as la

REALS, INSIDE, POSITIVE = [-7.3, -0.6, 0.2, 1.1, 12.4], [-0.99, -0.3, 0.1, 0.6, 0.9], [0.01, 3, 1e4]
POINTS = {
    **dict.fromkeys(["cbrt", "exp2", "tan", "atan", "sinh", "cosh", "asinh"], REALS),
    **dict.fromkeys(["erf", "erfc", "expit", "reciprocal"], REALS),
    **dict.fromkeys(["asin", "acos", "atanh"], INSIDE),
    **dict.fromkeys(["log2", "log10"], (*POSITIVE, 0.5, 1)),
    **dict.fromkeys(["gammaln", "digamma"], (*POSITIVE, -0.3, -6.8)),
    "acosh": [1.001, 1.5, 3, 100, 1e4],
    "logit": [0.001, 0.2, 0.4, 0.7, 0.999],
}


def derivative(f, order, argnum=0):
    def slope(*args):
        return lm.grad(lambda *xs: lm.sum(derivative(f, order - 1, argnum)(*xs)), argnum)(*args)

    return slope if order else f


def slopes(f):
    return lambda x, y: lm.stack([derivative(f, 1, argnum)(x, y) for argnum in (0, 1)])


@pytest.mark.parametrize(("dtype", "order"), [("f4", 1), ("f4", 2), ("f8", 1), ("f8", 4)])
def test_against_mpmath(somewhere, dtype, order):
    arguments = {name: [np.array(x, dtype)] for name, x in POINTS.items()}
    info = np.finfo(dtype)
    for name, got in apply_all(somewhere, arguments, lambda f: derivative(f, order)).items():
        with MP.workprec(400):  # erf(12.4) is 1 to 220 bits
            want = [float(MP.diff(in_mpmath(name), x, order)) for x in arguments[name][0].tolist()]
        assert_allclose(got, want, rtol=200 * info.eps, atol=info.tiny, err_msg=name)


def test_digamma_has_derivatives_of_high_order():
    x = np.array([0.3, 2, 9, 40])
    got = derivative(lm.special.digamma, 6)(x)
    assert_allclose(got, scipy.special.polygamma(6, x), rtol=1e-13)


def test_mixed_derivatives_against_mpmath(somewhere):
    x, y = np.array([0.3, -2, 5, 1.5]), np.array([0.7, 3, 0.01, 1.5])
    arguments = dict.fromkeys(["hypot", "atan2", "logaddexp", "xlogy"], (x, y))
    exact = {"logaddexp": lambda x, y: MP.log(MP.exp(x) + MP.exp(y))}
    for orders in (1, 1), (2, 1), (0, 3):
        results = apply_all(
            somewhere, arguments, lambda f, n=orders: derivative(derivative(f, n[0]), n[1], 1)
        )
        for name, got in results.items():
            f = exact.get(name) or in_mpmath(name)
            want = [float(MP.diff(f, point, orders)) for point in zip(x, y, strict=True)]
            assert_allclose(got, want, rtol=1e-10, atol=1e-15, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_slopes_of_hypot_and_atan2_keep_their_digits_at_any_size(backend, dtype):
    info = np.finfo(dtype)
    sizes = np.array([info.smallest_subnormal, info.tiny, 1e-25, 0.3, 1, 1e25, info.max], dtype)
    a, b = (x.ravel() for x in np.meshgrid(np.r_[dtype(0), sizes, -sizes], np.r_[sizes, -sizes]))
    got = apply_all(backend, dict.fromkeys(["hypot", "atan2"], (a, b)), slopes)
    a, b = (np.array([MP.mpf(x) for x in v.tolist()]) for v in (a, b))
    squares = a * a + b * b
    wanted = {"hypot": [a, b] / squares**0.5, "atan2": [b, -a] / squares}
    for name, want in wanted.items():
        with np.errstate(over="ignore"):
            want = want.astype(float).astype(dtype)
        assert_allclose(got[name], want, rtol=8 * info.eps, atol=4 * info.smallest_subnormal)


def test_hypot_has_a_slope_at_the_origin_but_no_curvature(somewhere):
    zero = np.zeros(1)
    assert_array_equal(somewhere.call(slopes(lm.hypot), zero, zero), 0)
    for f in lm.hypot, lambda x, y: lm.hypot(x, y) ** 2:
        assert np.isnan(somewhere.call(derivative(f, 2), zero, zero))
    assert np.isnan(somewhere.call(slopes(lm.atan2), zero, zero)).all()


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_distance_of_zero_spoils_no_derivative_in_its_scale(order):
    def total(rate):
        gaps = np.array([[0, 3.0], [0, 4]]) * rate
        return lm.exp(-lm.hypot(gaps[0], gaps[1]))

    assert_allclose(derivative(total, order)(np.array(0.2)), (-5) ** order / np.e)


def test_slopes_at_the_edges(somewhere):
    inf = np.inf
    edges = {  # a, b, and the two slopes
        "xlogy": [(0, 0, -inf, 0), (0, 2, np.log(2), 0), (5e-324, 5e-324, np.log(5e-324), 1)],
        "logaddexp": [(0, -inf, 1, 0), (1e300, 1e300, 0.5, 0.5), (-800, 0, 0, 1)],
        "remainder": [(7, 2, 1, -3), (-7, 2, 1, 4), (1, 0.1, 1, -9)],
        "fmod": [(7, 2, 1, -3), (-7, 2, 1, 3), (1, 0.1, 1, -9)],
        "copysign": [(2, -0.0, -1, 0), (-2, -1, 1, 0), (0, 1, 0, 0)],
        "atan2": [(0, -2, -0.5, 0), (4, 0, 0, -0.25), (-4, 0, 0, 0.25)],
    }
    columns = {name: np.array(rows, float).T.copy() for name, rows in edges.items()}
    results = apply_all(somewhere, {name: x[:2] for name, x in columns.items()}, slopes)
    for name, got in results.items():
        assert_allclose(got, columns[name][2:], rtol=1e-15, err_msg=name)


def test_slopes_keep_their_digits_in_the_tails(somewhere):
    tails = {
        "expit": (600, np.exp(-600)),
        "asinh": (1e300, 1e-300),
        "acosh": (1e300, 1e-300),
        "atanh": (1 - 2.0**-40, 2.0**39 / (1 - 2.0**-41)),
        "asin": (1, np.inf),
        "cbrt": (0, np.inf),
    }
    arguments = {name: [np.array([x], float)] for name, (x, _) in tails.items()}
    for name, got in apply_all(somewhere, arguments, lambda f: derivative(f, 1)).items():
        assert_allclose(got, tails[name][1], rtol=2e-15, err_msg=name)


def divided_difference(f, *points):
    first, *rest = sorted(points)
    if not rest or first == rest[-1]:
        return MP.diff(f, first, len(rest)) / MP.factorial(len(rest))
    rise = divided_difference(f, *rest) - divided_difference(f, first, *rest[:-1])
    return rise / (rest[-1] - first)


WEIGHTS = {
    **{name: lambda of, w, name=name: of(name)(w) for name in POINTS},
    "acosh": lambda of, w: of("acosh")(1 + w),
    "digamma of negatives": lambda of, w: of("digamma")(w - 3),
    "hypot": lambda of, w: of("hypot")(w, 1 - 2 * w),
    "logaddexp": lambda of, w: of("logaddexp")(3 * w, -w),
    "xlogy": lambda of, w: of("xlogy")(w, w),
}
# The gaps pass through the one at which a secant changes its form.
SPECTRUM = 0.3 + np.array([0, 0, 1e-9, 1e-3, 3e-3, 8e-3, 2e-2, 0.5])


@pytest.mark.parametrize("name", WEIGHTS)
def test_a_function_of_a_matrix_at_repeated_values(name):
    """Of a diagonal matrix, the derivatives are sums of divided differences."""
    a, w = np.diag(SPECTRUM), [MP.mpf(x) for x in SPECTRUM]
    slope = lm.grad(lambda a: lm.sum(la.funm(a, lambda w: WEIGHTS[name](in_lamina, w))))

    def differences(*points):
        return float(divided_difference(lambda w: WEIGHTS[name](in_mpmath, w), *points))

    assert_allclose(slope(a), [[differences(x, y) for x in w] for y in w], rtol=1e-12)
    w, a = w[1::2], a[1::2, 1::2]
    want = [[2 * sum(differences(x, y, z) for z in w) for x in w] for y in w]
    assert_allclose(lm.grad(lambda a: lm.sum(slope(a)))(a), want, rtol=1e-7)


def test_a_function_with_jumps_needs_values_that_are_apart():
    slope = lm.grad(lambda a: lm.sum(la.funm(a, lambda w: lm.atan2(w, -1.0))))
    across = (np.arctan2(2, -1) - np.arctan2(-1, -1)) / 3
    assert_allclose(slope(np.diag([-1.0, 2])), [[-0.5, across], [across, -0.2]])
    with pytest.raises(lm.FailedMatrixError, match="too close"):
        slope(np.eye(2))
