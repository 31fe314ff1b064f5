"""configure(debug_nans="on") raises for the first NaN that an operation gives, and for no other."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from lamina import linalg as la
from test_gradients import normal


@pytest.fixture(autouse=True)
def _searching(_default_settings):
    lm.configure(debug_nans="on")


def raised(call, *args):
    with pytest.raises(lm.debug.NaNError) as failure:
        call(*args)
    return failure.value


def assert_blames(error, operation, function, offset):
    assert str(error).startswith(f"{operation}: ")
    assert str(error).endswith(f"{__file__}:{function.__code__.co_firstlineno + offset}")


def step(h, x):
    moved = h + x
    return lm.log(moved) * 0 + 1, moved


def track(xs, reverse=False):
    return lm.sum(lm.scan(step, lm.ones(2, dtype=xs.dtype), xs, reverse=reverse)[0])


def tracks(dtype="float64"):
    xs = np.ones((70, 11, 2), dtype)
    xs[41, 6, 1] = xs[3, 7, 0] = -5
    return xs


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("settings", [{}, {"fusion": "off"}, {"checkpoint": "always"}], ids=str)
@pytest.mark.parametrize("transform", [lambda f: f, lm.grad], ids=["value", "grad"])
def test_it_names_the_line_the_item_and_the_step(somewhere, transform, settings, dtype):
    lm.configure(**settings)
    error = raised(somewhere.call, lm.vmap(transform(track)), tracks(dtype))
    assert (error.index, error.step) == ((41, 1), 6)
    assert "in step 6 of a scan, the result for item 41 has a NaN at (1,)" in str(error)
    assert_blames(error, "log", step, 2)


def test_first_is_in_the_order_of_running(somewhere):
    error = raised(somewhere.call, lm.vmap(lambda xs: track(xs, True)), tracks())
    assert (error.index, error.step) == ((3, 0), 7)


def test_the_error_is_a_floating_point_error_and_pickles(somewhere):
    error = raised(somewhere.call, lm.vmap(lm.vmap(lm.sqrt)), np.array([[1.0, 2], [-1, 3]]))
    assert isinstance(error, FloatingPointError)
    assert "the result for item (1, 0) is NaN" in str(error)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.index, copy.step) == (str(error), (1, 0), None)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_an_eager_call_is_checked(somewhere, dtype):
    x = np.array([[1, np.inf]], dtype)
    assert raised(somewhere.call, lm.subtract, x, x).index == (0, 1)
    assert raised(somewhere.call, lm.matmul, x, np.zeros((2, 1), dtype)).index == (0, 0)


def test_a_nan_counts_though_the_user_drops_it(somewhere):
    def f(x):
        return lm.where(x > 0, lm.log(x), 0)

    assert_blames(raised(somewhere.call, lm.compile(f), np.array([1.0, -1])), "log", f, 1)


def test_a_nan_that_was_given_counts_once_it_is_computed_with(somewhere):
    def masked(x):
        first = x.T[0].astype("float32")
        return lm.where(lm.isnan(first), 0, first) + lm.where(x[0, 1] > 9, np.nan, 1)

    x = np.array([[np.nan, 1], [2, 3]])
    assert_allclose(somewhere.call(lm.compile(masked), x), [1, 3])
    assert str(raised(somewhere.call, lm.compile(lambda x: x.T + 1), x)).startswith("add")


def test_a_failed_matrix_is_reported_as_that(somewhere):
    with pytest.raises(lm.FailedMatrixError):
        somewhere.call(lm.compile(la.cholesky), -np.eye(2))


def test_unchecked_work_is_left_alone(somewhere):
    def f(x):
        roots, slopes = lm.compile(lm.sqrt, check=False)(x), lm.jacfwd(lm.sqrt, check=False)(x)
        return lm.where(x > 0, roots, 0), lm.isnan(slopes)

    x = np.array([4.0, -1])
    assert_allclose(somewhere.call(lm.compile(f), x)[0], [2, 0])
    assert np.isnan(somewhere.call(lm.compile(lm.sqrt, check=False), x)[1])


def kinked(x):
    """At 0 its value is 0, but its slope is the difference of two infinities."""
    root = lm.sqrt(x)
    return lm.sum(root - lm.sqrt(x * 2))


@pytest.mark.parametrize("checkpoint", ["never", "always"])
def test_a_gradient_blames_the_operation_whose_rule_made_the_nan(somewhere, capsys, checkpoint):
    def f(xs):
        lm.debug.print("once")
        return lm.scan(lambda total, x: (lm.sin(total) + kinked(x), None), 0.0, xs)[0]

    lm.configure(checkpoint=checkpoint)
    xs = np.ones((5, 9, 2))
    xs[3, 4] = 0
    error = raised(somewhere.call, lm.vmap(lm.grad(f)), xs)
    assert (error.index, error.step) == ((3, 0), 4)
    assert "the derivative for item 3" in str(error)
    assert_blames(error, "sqrt", kinked, 2)
    assert capsys.readouterr().out == "once\n"
    assert lm.info()["debug_nans"] == "on"


def test_a_tangent_does_too(somewhere):
    error = raised(lm.jvp, kinked, (somewhere.put(np.zeros(2)),), (somewhere.put(np.ones(2)),))
    assert_blames(error, "subtract", kinked, 3)


def root_or_zero(x):
    return lm.cond(x > 0, lambda: lm.sqrt(x), lambda: 0 * x)


def logs_until_small(x):
    return lm.while_loop(lambda x: x > 0.5, lm.log, x, max_steps=9)


@pytest.mark.parametrize("transform", [lambda f: f, lm.grad, lm.jacfwd, lm.hessian])
@pytest.mark.parametrize("f", [root_or_zero, logs_until_small])
def test_finished_items_and_branches_not_taken_do_not_count(somewhere, f, transform):
    assert not np.isnan(somewhere.call(lm.vmap(transform(f)), np.array([-1, 0, 0.6, 50]))).any()


def test_a_branch_that_is_taken_does(somewhere):
    def f(x):
        return lm.cond(x > -2, lambda: lm.sqrt(x), lambda: x)

    error = raised(somewhere.call, lm.vmap(f), np.array([-3.0, 1, -1]))
    assert error.index == (2,)
    assert_blames(error, "sqrt", f, 1)


@pytest.mark.parametrize("derivative", [lm.grad, lm.jacfwd])
def test_a_derivative_does_not_blame_a_branch_that_is_not_taken(somewhere, derivative):
    def f(x):
        before, after = root_or_zero(x - 5), logs_until_small(x - 5)
        return before + kinked(x) + root_or_zero(x - 6) + after

    error = raised(somewhere.call, lm.vmap(derivative(f)), np.array([1.0, 0]))
    assert error.index == (1,)
    assert str(error).endswith(tuple(f":{kinked.__code__.co_firstlineno + i}" for i in (2, 3)))


def funm_at_repeats(a):
    w, v = la.eigh(a)
    return lm.sum((v * lm.exp(w)) @ v.mT)


def constant_start(x):
    return lm.scan(lambda h, _: (kinked(h) + x, None), 0.0, length=3)[0]


EDGES = np.array([-np.inf, -1, 0, 0, 1, np.inf])
HARMLESS = {
    "logsumexp": (lambda x: lm.logsumexp(x), np.full(3, -np.inf)),
    "xlogy": (lambda x: lm.special.xlogy(x, x - 1), np.zeros(2)),
    "logaddexp": (lambda x: lm.logaddexp(x, x), EDGES),
    "norm": (lm.grad(la.vector_norm), np.zeros(3)),
    "pinv": (la.pinv, np.zeros((3, 2))),
    "det": (lm.grad(la.det), np.zeros((3, 3))),
    "prod": (lm.grad(lm.prod), np.array([0.0, 2, 0])),
    "funm": (lm.grad(funm_at_repeats), np.eye(3)),
    "unselected": (lm.grad(lambda x: lm.sqrt(x)[1]), np.array([0.0, 4])),
    "dropped by a later rule": (lm.grad(lambda x: kinked(lm.maximum(x, 0))), -np.ones(2)),
    "of a constant carry": (lm.grad(constant_start), np.array(1.0)),
    "sinc": (np.sinc, EDGES[1:-1]),
    "isclose": (lambda x: np.isclose(x, x, rtol=0), EDGES),
    "modf": (lambda x: np.modf(x)[0], EDGES),
    "nan_to_num": (np.nan_to_num, np.array([np.nan, np.inf])),
    "nanmean": (np.nanmean, np.array([np.nan, 1])),
    "nanmax": (np.nanmax, np.array([np.nan, 1])),
    "fmax": (lambda x: np.fmax(x, 1), np.array([np.nan, 2])),
    "heaviside": (lambda x: np.heaviside(x, 0.5), EDGES),
    "interp": (lambda x: np.interp(x[1:-1] / 2, [-1, 0, 0, 1], x[[0, 2, 3, 5]]), EDGES),
    "cond": (np.linalg.cond, np.zeros((2, 2))),
    "cond in the 1-norm": (lambda a: np.linalg.cond(a, 1), np.zeros((2, 2))),
    "masked ufunc": (lambda x: np.sqrt(x, out=np.zeros_like(x), where=x > 0), EDGES),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_nan_of_laminas_own_does_not_count(somewhere, name):
    f, x = HARMLESS[name]
    got = somewhere.call(lm.compile(f), x)
    lm.configure(debug_nans="off")
    assert not np.isnan(got).any()
    assert_allclose(got, lm.compile(f)(x), rtol=1e-12)


def test_a_composed_function_still_reports_its_result(somewhere):
    assert raised(somewhere.call, lm.compile(np.sinc), EDGES[1:]).index == (4,)


def test_it_leaves_no_trace_in_a_plan_once_it_is_off():
    program, xs = lm.vmap(lm.grad(track)), normal(70, 11, 2)
    assert "nan_check" in program.explain(xs, stages=True)
    lm.configure(debug_nans="off")
    assert "check" not in program.explain(xs, stages=True)
    assert np.isnan(lm.vmap(track)(tracks())).sum() == 2
