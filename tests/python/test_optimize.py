"""least_squares, against SciPy, closed forms and finite differences."""

from functools import partial

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from differences import check_gradient
from lamina.optimize import least_squares

T = np.linspace(-3, 3, 25)
TRUE, START = np.array([5, 0.3, 0.8, 1]), np.array([4.0, 0, 1, 0.5])
EXACTLY = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "jac": "cs"}


def peak(p, t=T):
    return p[0] * np.exp(-0.5 * ((t - p[1]) / p[2]) ** 2) + p[3]


def misfit(p, y):
    return peak(p, T.astype(y.dtype)) - y


def spectra(count, noise=0.3):
    return np.random.default_rng(0).normal(peak(TRUE), noise, (count, len(T)))


def by_scipy(y, sigma=1.0, **options):
    return scipy.optimize.least_squares(lambda p: misfit(p, y) / sigma, START, **EXACTLY, **options)


def covariance_of(found, free=slice(None)):
    j = found.jac[:, free]
    return np.linalg.inv(j.T @ j) * 2 * found.cost / (j.shape[0] - j.shape[1])


fit_each = lm.vmap(lm.compile(lambda start, y: least_squares(misfit, start, (y,))))
fit_each_within = lm.vmap(
    lm.compile(
        lambda start, y, lower, upper, sigma: least_squares(
            misfit, start, (y,), bounds=(lower, upper), sigma=sigma
        )
    )
)


# ---- Values ----


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-4), ("float64", 2e-7)])
def test_fits_agree_with_scipy(somewhere, dtype, tolerance):
    ys = spectra(19).astype(dtype)
    x, cost, success, steps, covariance = somewhere.call(
        fit_each, np.tile(START, (19, 1)).astype(dtype), ys
    )
    wanted = [by_scipy(y) for y in ys.astype(float)]
    assert x.dtype == cost.dtype == covariance.dtype == dtype
    assert success.dtype == bool
    assert success.all()
    assert 2 < steps.min() < steps.max() < 20
    assert_allclose(x, [found.x for found in wanted], atol=tolerance, rtol=0)
    assert_allclose(cost, [found.cost for found in wanted], rtol=tolerance)
    assert_allclose(covariance, [*map(covariance_of, wanted)], atol=tolerance / 20, rtol=0)


def test_a_batch_of_fits_is_one_region():
    plan = lm.plan(fit_each, np.ones((1000, 4), "float32"), np.ones((1000, 25), "float32"))
    assert [step.kind for step in plan.steps] == ["region"]


@pytest.mark.parametrize("points", [25, 256])
def test_the_iteration_fuses_with_bounds_and_weights(points):
    t = np.linspace(-3, 3, points, dtype="float32")

    def fit(start, y):
        return least_squares(lambda p: peak(p, t) - y, start, bounds=(0, 9), sigma=y)

    plan = lm.plan(lm.vmap(fit), np.ones((1000, 4), "float32"), np.ones((1000, points), "float32"))
    assert {step.kind for step in plan.steps} == {"region"}


def test_a_line_has_its_closed_form():
    design, y = np.stack([T, np.ones_like(T)], 1), spectra(1)[0]
    found = least_squares(lambda p: design @ p - y, [0, 0])
    x, [squares], *_ = np.linalg.lstsq(design, y)
    assert found.success
    assert_allclose(found.x, x, rtol=1e-6)
    assert_allclose(found.cost, squares / 2)
    assert_allclose(found.covariance, np.linalg.inv(design.T @ design) * squares / 23, atol=1e-15)


def brown_dennis(x):
    t = np.arange(1, 21) / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


def rosenbrock(x):
    return [10 * (x[1] - x[0] ** 2), 1 - x[0]]


@pytest.mark.parametrize(
    ("residuals", "start", "solution"),
    [
        (rosenbrock, [-1.2, 1], [1, 1]),
        (lambda x: [x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2], [1, 1], [1e6, 2e-6]),
        (brown_dennis, [25, 5, -5, -1], [-11.59444, 13.20363, -0.4034395, 0.2367788]),
        (lambda x: np.log(x) + 5, 1, [np.exp(-5)]),  # the first step leaves the domain
    ],
    ids=["a curved valley", "bad scaling", "large residuals", "a domain"],
)
def test_hard_problems(residuals, start, solution):
    found = least_squares(residuals, start)
    assert found.success
    assert_allclose(found.x, solution, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_residuals_may_vanish(dtype):
    found = fit_each(START[None].astype(dtype), peak(TRUE)[None].astype(dtype))
    assert found.success
    assert_allclose(found.x[0], TRUE, rtol=1000 * np.finfo(dtype).eps)
    at_zero = least_squares(lambda p: p[0] * T.astype(dtype) + p[1], np.ones(2, dtype))
    assert at_zero.success
    assert not at_zero.x.any()


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_a_far_start_does_not_loosen_the_tolerance(size):
    t = T.astype("float32")
    found = least_squares(lambda p: p[0] * t - t / size**0.5, np.float32([size**0.5]))
    assert found.success
    assert_allclose(found.x, size**-0.5, rtol=1e-6)


def test_one_large_parameter_does_not_loosen_the_others():
    ys = (spectra(19, noise=0.01) + 1e4).astype("float32")
    found = fit_each(np.tile(np.float32(START + np.array([0, 0, 0, 1e4])), (19, 1)), ys)
    assert found.success.all()
    assert_allclose(found.x[:, :3], [by_scipy(y - 1e4).x[:3] for y in ys.astype(float)], atol=1e-3)


def test_units_make_no_difference():
    y, units = spectra(1)[0], 2.0 ** np.array([-60, 40, 0, 20])
    plain = least_squares(misfit, START, (y,))
    scaled = least_squares(lambda p: 2.0**-100 * misfit(p / units, y), START * units)
    assert scaled.success
    assert scaled.steps == plain.steps
    assert_allclose(scaled.x / units, plain.x, rtol=1e-12)


def test_many_points_and_many_parameters():
    rng = np.random.default_rng(0)
    design, true = rng.normal(size=(300, 20)), rng.normal(0, 0.2, (3, 20))
    found = lm.vmap(lambda y: least_squares(lambda p: np.tanh(design @ p) - y, np.zeros(20)))(
        np.tanh(true @ design.T)
    )
    assert found.success.all()
    assert_allclose(found.x, true, atol=1e-12)


# ---- Bounds and weights ----


def test_bounds_and_weights_agree_with_scipy(somewhere):
    rng, ys = np.random.default_rng(1), spectra(12)
    lower, upper = (
        START + side * rng.uniform(0.1, 1.2, (12, 4)) * [1, 0.4, 0.4, 1] for side in (-1, 1)
    )
    sigmas = rng.uniform(0.5, 2, ys.shape)
    x, _, success, steps, covariance = somewhere.call(
        fit_each_within, np.tile(START, (12, 1)), ys, lower, upper, sigmas
    )
    held = (x == lower) | (x == upper)
    assert success.all()
    assert steps.max() < 30
    assert (x == lower).any()
    assert (x == upper).any()
    for i, free in enumerate(~held):
        found = by_scipy(ys[i], sigmas[i], bounds=(lower[i], upper[i]))
        assert_allclose(x[i], found.x, atol=1e-6)
        assert_allclose(covariance[i][free][:, free], covariance_of(found, free), atol=1e-7)
        assert not covariance[i][~free].any()


def test_a_start_is_brought_within_bounds_and_equal_bounds_fix_a_parameter():
    y = spectra(1)[0]
    found = least_squares(misfit, [4, 0, -1, 0], (y,), bounds=([0, -1, 0.5, 2], [9, 1, np.inf, 2]))
    fewer = least_squares(lambda p: misfit([*p, 2], y), START[:3])
    assert found.success
    assert_allclose(found.x, [*fewer.x, 2], rtol=1e-6)
    assert_allclose(found.covariance, np.pad(fewer.covariance, (0, 1)), atol=1e-8)


def test_a_peak_that_a_bound_presses_flat_still_finds_its_place():
    y = peak([5, 1.5, 0.6, 1])
    found = least_squares(misfit, [2, -0.5, 0.6, 1], (y,), bounds=([0, -9, 0.1, -9], np.inf))
    assert found.success
    assert_allclose(found.x, [5, 1.5, 0.6, 1])


def test_a_step_onto_a_plateau_is_refused():
    t = np.arange(1.0, 9)
    found = least_squares(lambda p: p[0] * np.expm1(-p[1] * t) - 300 * np.expm1(-t / 2), [1, 1])
    assert found.success
    assert_allclose(found.x, [300, 0.5])


def test_a_bound_in_a_curved_valley():
    found = least_squares(rosenbrock, [2, 2], bounds=([-np.inf, 1.5], np.inf))
    assert found.success
    assert_allclose(found.x, [1.22437075, 1.5])


@pytest.mark.parametrize("absolute_sigma", [False, True])
@pytest.mark.parametrize("sigma", [1 + T**2, 0.5 ** abs(T[:, None] - T)], ids=["each", "matrix"])
def test_sigma_is_curve_fits(sigma, absolute_sigma):
    y, options = spectra(1)[0], {"sigma": sigma, "absolute_sigma": absolute_sigma}
    found = least_squares(misfit, START, (y,), **options)
    x, covariance = scipy.optimize.curve_fit(
        lambda t, *p: peak(p, t), T, y, START, method="trf", **options, **EXACTLY
    )
    assert_allclose(found.x, x, rtol=1e-6)
    assert_allclose(found.covariance, covariance, rtol=1e-5, atol=1e-8)


def test_an_infinite_sigma_leaves_a_point_out():
    y, kept = spectra(1)[0], np.arange(25) % 4 > 0

    def with_gaps(y):
        return least_squares(misfit, START, (y,), sigma=np.where(kept, 1, np.inf))

    def without(y):
        return least_squares(lambda p: peak(p, T[kept]) - y, START)

    gappy = np.where(kept, y, np.nan)
    for got, want in zip(with_gaps(gappy), without(y[kept]), strict=True):
        assert_allclose(got, want, rtol=1e-9)
    slopes = lm.jacrev(lambda y: with_gaps(y).x)(gappy)
    assert_allclose(slopes[:, kept], lm.jacrev(lambda y: without(y).x)(y[kept]), atol=1e-12)
    assert not slopes[:, ~kept].any()


def test_no_degrees_of_freedom_give_an_infinite_covariance():
    assert np.isposinf(least_squares(rosenbrock, [0, 0]).covariance).all()
    assert np.isfinite(least_squares(rosenbrock, [0, 0], absolute_sigma=True).covariance).all()


# ---- Failures ----


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_bad_fit_fails_alone(somewhere, dtype):
    starts, ys = np.tile(START, (19, 1)).astype(dtype), spectra(19).astype(dtype)
    clean = somewhere.call(fit_each, starts.copy(), ys.copy())
    ys[1, 3], ys[4, 0], ys[6], ys[9] = np.nan, np.inf, 1, T**2  # no peak; one of infinite width
    starts[11, 2], starts[12, 0], starts[17, 1] = 0, np.nan, 1e4
    bad = np.isin(np.arange(19), [1, 4, 6, 9, 11, 12, 17])
    starts[6] = 0, 0, 1, 1
    spoilt = somewhere.call(fit_each, starts, ys)
    assert_array_equal(spoilt[2], ~bad)
    assert np.isnan(spoilt[4][bad]).all()
    for got, want in zip(spoilt, clean, strict=True):
        assert_array_equal(got[~bad], want[~bad])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("residuals", "start"),
    [
        (lambda p, t: p[0] * p[1] * t - np.sin(t), [1, 2]),
        (lambda p, t: p[0] * t - np.sin(t), [1, 2]),
        (lambda p, t: p[0] + 3 * p[1] - 1, [1, 2]),
        (lambda p, t: [p[0], p[0] ** 2 - 1], [0]),
        (lambda p, t: [p[0], p[0] ** 2 - 1, p[1] - 2], [0, 0]),
        (lambda p, t: np.exp(-p), [0]),
        (lambda p, t: abs(p - 0.3) + 1, [1]),
        (lambda p, t: 0 * p[0] * t + 1, [1]),
    ],
    ids=["redundant", "unused", "too few", "maximum", "saddle", "asymptote", "corner", "flat"],
)
def test_only_a_determined_minimum_is_a_success(residuals, start, dtype):
    found = least_squares(residuals, np.array(start, dtype), (T.astype(dtype),))
    assert not found.success
    assert np.isnan(found.covariance).all()


def test_a_fit_that_runs_out_of_steps_gives_its_best():
    costs = []
    for most in 0, 4, 8:
        found = least_squares(rosenbrock, [-1.2, 1], max_steps=most)
        assert (found.success, found.steps) == (False, most)
        assert_allclose(found.cost, np.sum(np.square(rosenbrock(found.x))) / 2)
        costs.append(found.cost)
    assert costs[0] > costs[1] > costs[2]


def test_bad_bounds_and_weights_fail_their_own_fits(somewhere):
    lower, upper, sigmas = np.full((12, 4), -9.0), np.full((12, 4), 9.0), np.ones((12, 25))
    lower[0, 1], upper[1, 2], sigmas[2, 5], sigmas[3, 5], sigmas[4] = 10, np.nan, 0, np.nan, np.inf
    found = somewhere.call(
        fit_each_within, np.tile(START, (12, 1)), spectra(12), lower, upper, sigmas
    )
    assert_array_equal(found[2], np.arange(12) > 4)


def test_a_failed_matrix_in_the_residuals_raises_nothing():
    def fit(start):
        return least_squares(lambda p: lm.linalg.cholesky(p[None]) - 0.1, start)

    found = lm.vmap(fit)(np.array([1.0, -1]))
    assert found.success.tolist() == [True, False]
    assert_allclose(found.x[0], 0.01)


# ---- Derivatives ----

TIGHT = {"ftol": 1e-26}  # differences would magnify the error that the default leaves


def test_derivatives_agree_with_differences(somewhere):
    """Large residuals tell the true Hessian from the normal matrix."""

    def fit(y, t, sigma, upper):
        found = least_squares(
            lambda p, y: peak(p, t) - y, START, (y,), bounds=(-9, upper), sigma=sigma, **TIGHT
        )
        return found.x, found.cost, found.covariance

    args = spectra(1, noise=1)[0], T.copy(), 1 + T**2 / 9, np.array([3.0, 9, 9, 9])
    assert fit(*args)[0][0] == 3
    check_gradient(somewhere, fit, *args, second_order=False, rtol=1e-6)


def test_both_modes_agree_inside_and_outside_a_map():
    def fit(y, upper):
        return least_squares(misfit, START, (y,), bounds=(-9, upper)).x

    ys, upper = spectra(3), np.array([4.5, 9, 9, 9])
    by_y, by_bound = lm.vmap(lm.jacrev(fit, (0, 1)), (0, None))(ys, upper)
    assert_allclose(by_bound[:, 0], [[1, 0, 0, 0]] * 3)
    assert not by_bound[..., 1:].any()
    tangents = ys[::-1], np.ones(4)
    want = np.einsum("bij,bj->bi", by_y, tangents[0]) + by_bound @ tangents[1]
    assert_allclose(lm.jvp(lm.vmap(fit, (0, None)), (ys, upper), tangents)[1], want, atol=1e-12)


def nearest(a):
    """The point of a parabola that is nearest to (0, a) has x**2 = a - 1/2."""
    return least_squares(lambda x: [x[0], x[0] ** 2 - a], [1.0], **TIGHT).x[0]


@pytest.mark.parametrize(
    "modes", ["r", "f", "rr", "rf", "fr", "ff", "rrr", "frf"], ids=lambda modes: modes
)
def test_every_order_is_right(modes):
    f, want = nearest, 2.0
    for order, mode in enumerate(modes):
        f, want = (lm.grad if mode == "r" else lm.jacfwd)(f), want * (0.5 - order) / 4
    assert_allclose(f(4.5), want, rtol=1e-10)


def test_the_start_has_no_derivative():
    assert not lm.jacfwd(lambda start: least_squares(rosenbrock, start).x)(np.zeros(2)).any()


@pytest.mark.parametrize("jacobian", [lm.jacfwd, lm.jacrev])
def test_data_that_do_not_move_may_have_infinite_slopes(jacobian):
    t = np.linspace(0, 4, 5)

    def scale(y, t):
        return least_squares(lambda p: p[0] * np.sqrt(t) - y, [1.0]).x[0]

    assert_allclose(jacobian(scale)(t, t), np.sqrt(t) / t.sum())


def test_a_failed_fit_has_nan_for_a_derivative_unless_it_is_left_out():
    def centres(t, ys):
        found = lm.vmap(lambda y: least_squares(lambda p: peak(p, t) - y, START))(ys)
        return found.x[:, 1], found.success

    def total(t, ys):
        x, success = centres(t, ys)
        return lm.where(success, x, 0).sum()

    ys = spectra(5)
    ys[1, 3], ys[3] = np.nan, T**2
    by_y = lm.grad(lambda ys: centres(T, ys)[0].sum())(ys)
    assert np.isnan(by_y).any(1).tolist() == [False, True, False, True, False]
    assert_allclose(lm.grad(total)(T, ys), lm.grad(total)(T, ys[::2]), rtol=1e-10)


def test_pytorch_differentiates_to_third_order_and_refuses_a_fourth():
    torch = pytest.importorskip("torch")
    a = torch.tensor(4.5, dtype=torch.float64, requires_grad=True)
    y = lm.compile(nearest)(a)
    for want in 1 / 4, -1 / 32:
        [y] = torch.autograd.grad(y, a, create_graph=True)
        assert y.item() == pytest.approx(want, rel=1e-10)
    assert torch.autograd.grad(y, a, retain_graph=True)[0].item() == pytest.approx(3 / 256)
    with pytest.raises(ValueError, match="no rule was traced for a derivative of this order"):
        torch.autograd.grad(torch.autograd.grad(y, a, create_graph=True), a)


# ---- Arguments ----


def test_args_may_be_anything_and_may_be_changed_in_place():
    def residuals(p, data, kind, model):
        assert kind == "peak"
        data["y"] -= model(p).reshape(5, 5)
        return data["y"]

    y = spectra(1)[0]
    found = least_squares(residuals, START, ({"y": y.reshape(5, 5)}, "peak", peak))
    assert_allclose(found.x, by_scipy(y).x, rtol=1e-6)


def test_residuals_may_make_a_large_array_anew():
    t = np.linspace(-3, 3, 70_000)
    assert_allclose(least_squares(lambda p: peak(p, t) - peak(TRUE, t), START).x, TRUE)


POWER_LAWS = {
    "a power": lambda p, t: p[0] * t ** p[1] + p[2],
    "Hill's": lambda p, t: p[0] / (1 + (t / p[1]) ** p[2]),
    "a stretched exponential": lambda p, t: p[0] * np.exp(-((t * p[2]) ** p[1])),
    "an onset": lambda p, t: p[0] * np.maximum(t - p[1], 0) ** p[2],
}


@pytest.mark.parametrize("name", POWER_LAWS)
def test_a_fitted_exponent_may_have_a_base_of_zero(name):
    model, t = POWER_LAWS[name], np.linspace(0, 4, 20)
    y = model([2, 0.7, 1.5], t) + 0.01 * np.sin(37 * t)
    want, covariance = scipy.optimize.curve_fit(lambda t, *p: model(p, t), t, y, [1, 1, 1.2])
    found = least_squares(lambda p: model(p, t) - y, [1, 1, 1.2])
    assert found.success
    assert_allclose(found.x, want, rtol=1e-6)
    assert_allclose(found.covariance, covariance, rtol=1e-3)


def test_bounds_may_be_scipys():
    found = least_squares(lambda p: p - 3, [0, 0], bounds=scipy.optimize.Bounds(-1, [2, 5]))
    assert_allclose(found.x, [2, 3])


def test_residuals_may_hold_a_scan():
    def decay(p):
        return lm.scan(lambda x, _: (x * p[1], x), p[0], length=8)[1]

    assert_allclose(least_squares(lambda p: decay(p) - 3 * 0.7 ** np.arange(8), [1, 1]).x, [3, 0.7])


def test_the_wider_dtype_is_used():
    y = spectra(1)[0]
    assert least_squares(misfit, START.astype("float32"), (y,)).x.dtype == "float64"
    narrow = least_squares(misfit, START.astype("float32"), (y.astype("float32"),), sigma=y * 0 + 1)
    assert narrow.x.dtype == "float32"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"residuals": None}, TypeError, "takes a function"),
        ({"residuals": lambda p: p > 0}, TypeError, "are float64 and bool"),
        ({"x0": np.ones((3, 2))}, ValueError, "for a batch of fits, use vmap"),
        ({"x0": np.ones(0)}, ValueError, "must be a vector"),
        ({"x0": np.ones(2, "float16")}, TypeError, "must be float32 or float64"),
        ({"args": T}, TypeError, "args must be a tuple"),
        ({"bounds": [(0, 1)] * 3}, TypeError, "must be a pair"),
        ({"bounds": [(0, 5), (0, 5)]}, ValueError, "not a pair for each parameter"),
        ({"bounds": (0, None)}, TypeError, "a bound must hold only numbers, not None"),
        ({"residuals": lambda p: None}, TypeError, "the residuals must hold only numbers"),
        ({"x0": {"rate": 1.0}}, TypeError, "x0 must hold only numbers"),
        ({"bounds": (0, np.ones(3))}, ValueError, r"a bound has shape \(3,\), where \(2,\)"),
        ({"sigma": np.ones((2, 1))}, ValueError, r"sigma has shape \(2, 1\), where \(2,\)"),
        ({"ftol": np.nan}, ValueError, "ftol is nan"),
        ({"max_steps": -1}, ValueError, "max_steps is -1"),
    ],
)
def test_bad_arguments_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        partial(least_squares, residuals=rosenbrock, x0=[0, 0])(**options)
