"""custom_jvp and custom_vjp. Many rules here are wrong on purpose, to show that they were used."""

import dataclasses
import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg as la
from modes import DERIVATIVES, derivative, stacks
from plans import steps
from test_gradients import normal, regular

TO_THIRD_ORDER = pytest.mark.parametrize("modes", stacks(1) + stacks(2) + stacks(3), ids="-".join)


@pytest.fixture(params=DERIVATIVES)
def grad(request):
    return DERIVATIVES[request.param]


def with_jvp(f, rule, **options):
    custom = lm.custom_jvp(f, **options)
    custom.defjvp(
        lambda *args: (custom(*args[:-2], *args[-2]), rule(*args[:-2], *args[-2], *args[-1]))
    )
    return custom


def with_vjp(f, rule, **options):
    """The residuals are the arguments."""
    custom = lm.custom_vjp(f, **options)
    custom.defvjp(lambda *args: (f(*args), args), lambda *args: rule(*args[-2], args[-1]))
    return custom


softplus = with_jvp(lambda x: lm.log(1 + lm.exp(x)), lambda x, t: lm.special.expit(x) * t)
rounded = with_jvp(lm.round, lambda x, t: t)
clipped = with_vjp(lambda x: x, lambda x, g: (lm.clip(g, -1, 1),))


def test_a_rule_mends_an_overflow(somewhere, grad):
    x = np.array([-1000.0, 0, 1000])
    assert_array_equal(somewhere.call(grad(lambda x: lm.sum(softplus(x))), x), [0, 0.5, 1])
    assert softplus(0.0) == np.log(2)


def test_a_rule_gives_a_slope_to_what_has_none(somewhere, grad):
    assert somewhere.call(grad(lambda x: rounded(x) ** 2), np.array(2.7)) == 6


@lm.custom_jvp
def tripling(x):
    return lm.exp(x)


@tripling.defjvp
def tripling_jvp(primals, tangents):
    y = tripling(*primals)
    return y, 3 * y * tangents[0]


@TO_THIRD_ORDER
def test_a_rule_that_calls_its_function_serves_every_order(somewhere, modes):
    assert_allclose(
        somewhere.call(derivative(tripling, modes), np.array(1.0)), 3 ** len(modes) * np.e
    )


@TO_THIRD_ORDER
def test_a_rule_may_call_its_function_with_other_arguments(somewhere, modes):
    wave = with_jvp(lm.sin, lambda x, t: 2 * wave(x + np.pi / 2) * t)
    want = 2 ** len(modes) * np.sin(1 + len(modes) * np.pi / 2)
    assert_allclose(somewhere.call(derivative(wave, modes), np.array(1.0)), want)


@TO_THIRD_ORDER
def test_a_rule_may_call_its_function_on_the_tangents(somewhere, modes):
    solve = with_jvp(
        lambda a, b: la.solve(a, b), lambda a, b, da, db: solve(a, db - da @ solve(a, b))
    )

    def through(solve):
        f = derivative(
            lambda t: lm.sum(solve(regular(3, 3) + t * normal(3, 3), t * normal(3))), modes
        )
        return somewhere.call(f, np.array(0.2))

    assert_allclose(through(solve), through(la.solve), rtol=1e-12)


@TO_THIRD_ORDER
def test_an_iteration_is_differentiated_at_its_fixed_point(somewhere, modes):
    def newton(a):
        return lm.stop_gradient(lm.scan(lambda x, _: ((x + a / x) / 2, None), a, length=20)[0])

    root = with_jvp(newton, lambda a, t: t / (2 * root(a)))
    want = [1 / 4, -1 / 32, 3 / 256][len(modes) - 1]
    assert_allclose(somewhere.call(derivative(root, modes), np.array(4.0)), want)


def test_a_rule_may_hold_a_scan_and_other_derivatives(somewhere, grad):
    def rule(x, t):
        moved = lm.jvp(lambda a: la.eigh(a)[1][0] ** 2, (lm.tril(x),), (lm.tril(t),))[1]
        return lm.scan(lambda c, w: (c * w + moved, None), 0 * moved, np.array([5.0, 2]))[0]

    def f(x):
        return la.eigh(lm.tril(x))[1][0] ** 2

    got, want = (
        somewhere.call(grad(lambda x, h=h: h(x)[1]), regular(3, 3)) for h in (with_jvp(f, rule), f)
    )
    assert_allclose(got, 3 * want, atol=1e-14)


NOT_LINEAR = {
    "a square": lambda x, t: t * t,
    "a clamp": lambda x, t: lm.maximum(t, 0),
    "a floor": lambda x, t: t + lm.floor(t),
    "a scan": lambda x, t: lm.scan(lambda c, _: (c * t, None), x, length=2)[0],
}


@pytest.mark.parametrize("name", NOT_LINEAR)
def test_only_a_linear_rule_is_transposed(name):
    f = with_jvp(lm.sin, NOT_LINEAR[name])
    assert lm.jvp(f, (1.0,), (0.5,))[1] == lm.compile(NOT_LINEAR[name])(1.0, 0.5)
    with pytest.raises(ValueError, match="not linear in its tangents"):
        lm.grad(f)(1.0)


def test_what_is_left_out_spoils_no_transposed_rule(somewhere):
    root = with_jvp(lm.sqrt, lambda x, t: t / root(x))
    f = lm.grad(lambda x: lm.sum(lm.where(x > 0, root(x), 0)))
    assert_array_equal(somewhere.call(f, np.array([-1.0, 0, 4])), [0, 0, 0.5])


@dataclasses.dataclass
class Point:
    x: float
    n: int


def test_nested_arguments_keywords_and_integers(grad):
    @lm.custom_jvp
    def f(p, scale=2.0):
        return {"y": p.x * scale, "n": p.n + 1}

    @f.defjvp
    def _(primals, tangents):
        (p, scale), (dp, dscale) = primals, tangents
        return f(p, scale), {"n": dp.n, "y": 10 * p.n * dp.x + 100 * dscale}

    assert grad(lambda x: f(Point(x, 3))["y"])(1.0) == 30
    assert grad(lambda x: f(scale=x, p=Point(x, 3))["y"] * f(Point(x, 1))["n"])(1.0) == 260


def test_defjvps_adds_a_term_for_each_argument(grad):
    f = lm.custom_jvp(lambda x, y, z: x * y * z)
    f.defjvps(lambda t, value, x, y, z: t * value, None, lambda t, value, x, y, z: t * y)
    assert grad(f, (0, 1, 2))(2.0, 3.0, 5.0) == (30, 0, 3)


def test_arguments_that_are_not_differentiated(grad):
    applied = with_jvp(
        lambda f, k, x: k * f(x), lambda f, k, x, t: k * f(t), nondiff_argnums=(0, 1)
    )
    assert applied(lm.negative, 2, 3.0) == -6
    assert grad(lambda x: applied(lm.negative, x, x))(3.0) == -3

    @functools.partial(lm.custom_vjp, nondiff_argnums=(1,))
    def named(x, name, y):
        return x * y

    named.defvjp(lambda x, name, y: (x * y, len(name)), lambda name, n, g: (n * g, None))
    assert lm.grad(lambda x, y: named(x, "four", y), (0, 1))(2.0, 3.0) == (4, 0)


def test_a_vjp_rule_need_not_be_linear(somewhere):
    f = lm.grad(lambda x: lm.sum(clipped(x) ** 2))
    assert_array_equal(somewhere.call(f, np.array([-3.0, 0.25, 2])), [-1, 0.5, 1])
    assert lm.vjp(clipped, 1.0)[1](7.0) == (1,)
    assert_array_equal(somewhere.call(lm.jacrev(lambda x: 5 * clipped(x)), np.ones(20)), np.eye(20))


def test_a_vjp_rule_gets_zeros_for_an_unused_result_and_may_give_none():
    f = with_vjp(lambda p: (p["a"], p["b"]), lambda p, g: ({"a": g[0] + g[1] + 1, "b": None},))
    assert lm.grad(lambda p: f(p)[0])({"a": 1.0, "b": 2.0}) == {"a": 2, "b": 0}


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_vjp_rule_that_calls_its_function(somewhere, order):
    f = lm.custom_vjp(lm.exp)
    f.defvjp(lambda x: (f(x),) * 2, lambda y, g: (3 * y * g,))
    assert_allclose(somewhere.call(derivative(f, ["reverse"] * order), np.array(0.0)), 3**order)


def test_forward_mode_refuses_a_vjp_rule():
    for transform in lm.jacfwd, lambda f: lm.grad(lm.jacfwd(f)):
        with pytest.raises(ValueError, match="forward mode cannot go through a custom_vjp"):
            transform(clipped)(1.0)
    assert lm.jacfwd(lambda x, y: x * clipped(y))(1.0, 2.0) == 2


def test_a_hessian_goes_forward_through_a_gradient_with_a_vjp_rule(somewhere):
    f = with_vjp(lm.sin, lambda x, g: (3 * lm.cos(x) * g,))
    assert_allclose(somewhere.call(lm.hessian(lambda x: f(x) ** 2), np.array(1.0)), 6 * np.cos(2))


PRODUCTS = {
    "jvp": with_jvp(lambda w, x: w @ x, lambda w, x, dw, dx: 2 * dw @ x + 3 * w @ dx),
    "vjp": with_vjp(lambda w, x: w @ x, lambda w, x, g: (2 * g[:, None] * x, 3 * g @ w)),
}


def four_times(f, w, x):
    return sum(f(w, x[i % 2, i]) for i in range(4))


AROUND = {
    "vmap": lambda f: lambda w, x: lm.vmap(f, (None, 0))(w, x[0]),
    "vmap of both": lambda f: lambda w, x: lm.vmap(f)(w + x[0, :, :1, None] * 0, x[0]),
    "nested vmaps": lambda f: lm.vmap(lm.vmap(f, (None, 0)), (None, 1)),
    "crossed vmaps": lambda f: (
        lambda w, x: lm.vmap(lm.vmap(f, (None, 0)), (0, None))(lm.stack([w, -w * w]), x[0])
    ),
    "a scan": lambda f: lambda w, x: lm.scan(lambda c, y: (c, f(w, y)), 0.0, x[0])[1],
    "a mapped scan": lambda f: lm.vmap(
        lambda w, x: lm.scan(lambda c, y: (c + f(w, y), None), 0.0, x)[0], (None, 0)
    ),
    "calls": lambda f: functools.partial(four_times, lm.compile(f)),
}


@pytest.mark.parametrize("kind", PRODUCTS)
@pytest.mark.parametrize("name", AROUND)
def test_a_rule_survives_what_is_around_it(somewhere, kind, name):
    def gradients(f, transform):
        loss = transform(lambda w, x: lm.sum(lm.sin(AROUND[name](f)(w, x))), (0, 1))
        return somewhere.call(loss, normal(2, 3), normal(2, 4, 3))

    want = gradients(lm.matmul, lm.grad)
    for transform in [lm.grad, lm.jacfwd][: 1 + (kind == "jvp")]:
        for factor, got, plain in zip(
            (2, 3), gradients(PRODUCTS[kind], transform), want, strict=True
        ):
            assert_allclose(got, factor * plain, rtol=1e-12)


def test_a_function_that_was_first_called_without_a_derivative_keeps_its_rule():
    compiled = lm.compile(lambda x: rounded(x))
    f = lm.compile(lambda x: [compiled(x) for _ in range(3)][-1] + lm.grad(compiled)(x))
    assert f(2.2) == 3


def test_it_pickles():
    assert pickle.loads(pickle.dumps(lm.grad(tripling)))(0.0) == 3


def test_a_rule_fuses():
    f = lm.vmap(lm.value_and_grad(lambda x: lm.sum(softplus(clipped(x)))))
    assert [step.kind for step in steps(f, np.ones((1000, 3)))] == ["region"]


def test_autograd_uses_the_rule():
    torch = pytest.importorskip("torch")
    for f in tripling, lm.compile(tripling), lm.compile(lambda x: tripling(rounded(x))):
        x = torch.zeros((), dtype=torch.float64, requires_grad=True)
        (slope,) = torch.autograd.grad(f(x), x, create_graph=True)
        assert (slope, *torch.autograd.grad(slope, x)) == (3, 9)
    x = torch.ones(2, requires_grad=True)
    (5 * clipped(x)).sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_a_matrix_that_fails_in_a_rule_is_reported(grad):
    f = with_jvp(lambda a: a, lambda a, t: la.solve(a, t))
    with pytest.raises(lm.FailedMatrixError, match="singular"):
        grad(lambda a: lm.sum(f(a)))(np.ones((2, 2)))
    assert np.isnan(grad(lambda a: lm.sum(f(a)), check=False)(np.ones((2, 2)))).all()


def test_a_captured_value_must_not_be_differentiated(grad):
    def f(x, y):
        return with_jvp(lambda x: x * y, lambda x, t: 2 * y * t)(x)

    assert grad(f)(1.0, 3.0) == 6
    with pytest.raises(ValueError, match="pass that as an argument"):
        grad(f, 1)(1.0, 3.0)
    with pytest.raises(ValueError, match="pass that as an argument"):
        lm.grad(lambda y: with_vjp(lambda x: x * y, lambda x, g: (g,))(1.0))(3.0)


def defined(kind, *rules):
    custom = kind(lambda x: x)
    (custom.defjvp if kind is lm.custom_jvp else custom.defvjp)(*rules)
    return custom


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lm.custom_jvp(lm.sin), AttributeError, "give it one with defjvp"),
        (lm.custom_vjp(lm.sin), AttributeError, "give it one with defvjp"),
        (defined(lm.custom_jvp, lambda p, t: t[0]), TypeError, r"must return \(value, tangent\)"),
        (defined(lm.custom_jvp, lambda p, t: (p[0], t)), TypeError, "tangent must have the struct"),
        (with_jvp(lm.sin, lambda x, t: t[0]), ValueError, r"gives float64 \(\) as derivative 0"),
        (defined(lm.custom_vjp, lm.sin, None), TypeError, r"must return \(value, residuals\)"),
        (with_vjp(lm.sin, lambda x, g: g), TypeError, "the result of bwd must have the structure"),
        (with_vjp(lm.sin, lambda x, g: (g[:1],)), ValueError, r"gives float64 \(1,\) as deriv"),
        (with_jvp(lm.sin, lambda x, t: 1 / 0), ZeroDivisionError, "division"),
        (with_jvp(lm.sin, None, nondiff_argnums=(1,)), TypeError, "nondiff_argnums is"),
    ],
)
def test_a_bad_rule_is_refused(f, error, message):
    with pytest.raises(error, match=message):
        lm.grad(lambda x: lm.sum(f(x)))(np.ones(3))
