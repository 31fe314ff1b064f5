"""A compiled function within another is one node, and does what its operations would in place."""

import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm

la = lm.linalg
RNG = np.random.default_rng(16)
X = RNG.normal(size=(100, 3))
ROOTS = RNG.normal(size=(100, 3, 3))
A = ROOTS @ ROOTS.transpose(0, 2, 1) + np.eye(3)


def in_place(f, **_):
    return f


def recording_of(f, *args):
    return lm.explain(f, *args, stages=True).partition("== after differentiation")[0]


def repeated(step, count=5):
    def f(x):
        for _ in range(count):
            x = step(x)
        return x

    return f


def chain(wrap):
    solve = wrap(lambda a, x: lm.tanh(la.solve(a, x[..., None])[..., 0]))
    return lambda a, x: lm.sum(repeated(lambda x: solve(a, x))(x))


def captures(wrap):
    def f(a, x):
        low = la.cholesky(a)
        return lm.sum(repeated(wrap(lambda x: lm.sin(lm.matvec(low, x))))(x))

    return f


def argument_that_is_captured_too(wrap):
    def f(a, x):
        times_x = wrap(lambda y: y * x)
        return lm.sum(times_x(x) + times_x(x) + times_x(a[:, 0]))

    return f


def around_a_scan(wrap):
    inner = wrap(lambda a, x: lm.scan(lambda c, _: (lm.tanh(lm.matvec(a, c)), None), x, None, 3)[0])
    return lambda a, x: lm.sum(inner(a, x))


def within_a_scan_whose_carry_grows(wrap):
    blend = wrap(lambda c, x: 0.5 * c + x)

    def step(c, x):
        return blend(blend(blend(c, x), x), blend(x, x)), None

    return lambda a, x: lm.sum(lm.scan(step, 0.0, lm.transpose(a, (1, 0, 2)))[0] * x)


def gradient_within(wrap):
    force = wrap(lm.grad(lambda x: lm.sum(lm.cos(x))))
    return lambda a, x: lm.sum(repeated(force, 3)(x * a[:, 0]) * x)


def pullback_from_outside(wrap):
    def f(a, x):
        _, pullback = lm.vjp(wrap(lambda x: lm.sin(lm.matvec(a, x))), x)
        return lm.sum(wrap(lambda y: pullback(y)[0])(x))

    return f


def matrix_function_across_calls(wrap):
    decompose, compose = wrap(lambda a: la.eigh(a)), wrap(lambda w, v: (v * w[:, None]) @ v.mT)

    def f(a, x):
        w, v = decompose(a - lm.stop_gradient(a) + lm.eye(3))  # all its values are equal
        return lm.sum(compose(lm.exp(w), v) * x[:, None])

    return f


def constant_exponent(wrap):
    power = wrap(lambda x, p: x**p)
    return lambda a, x: lm.sum(power(x, 2.0) + power(a[0, 0], 3.0))


PROGRAMS = [
    chain,
    captures,
    argument_that_is_captured_too,
    around_a_scan,
    within_a_scan_whose_carry_grows,
    gradient_within,
    pullback_from_outside,
    matrix_function_across_calls,
    constant_exponent,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_values_gradients_and_plans_are_those_of_the_operations_in_place(somewhere, program):
    nested, flat = (lm.value_and_grad(program(wrap), (0, 1)) for wrap in (lm.compile, in_place))
    (value, slopes), (wanted, wanted_slopes) = (
        f(somewhere.put(A), somewhere.put(X)) for f in (nested, flat)
    )
    for ours, theirs in zip((value, *slopes), (wanted, *wanted_slopes), strict=True):
        assert np.isfinite(somewhere.get(ours)).all()
        assert_allclose(somewhere.get(ours), somewhere.get(theirs), rtol=1e-11, atol=1e-12)
    ours, theirs = (
        [(step.kind, sorted(step.instructions)) for step in lm.plan(f, A, X).steps]
        for f in (nested, flat)
    )
    assert ours == theirs
    assert "= call[" in recording_of(nested, A, X)


def test_the_recording_has_one_node_for_each_call():
    @lm.compile
    def double(x):
        return x + x

    assert recording_of(repeated(double, 3), np.ones(2)).splitlines()[1:-1] == [
        "graph(%0: float64 (2,)) {",
        '  %1 = call[name="double", n_arguments=1](%0) : float64 (2,)',
        "    body(%2: float64 (2,)) {",
        "      %3 = add(%2, %2) : float64 (2,)",
        "      return %3",
        "    }",
        '  %4 = call[name="double", n_arguments=1](%1) : float64 (2,)',
        "    body(%5: float64 (2,)) {",
        "      %6 = add(%5, %5) : float64 (2,)",
        "      return %6",
        "    }",
        '  %7 = call[name="double", n_arguments=1](%4) : float64 (2,)',
        "    body as above",
        "  return %7",
        "}",
    ]


def test_it_is_called_twice_for_each_set_of_types_in_each_trace():
    calls = itertools.count()

    def f(x, w):
        @lm.compile
        def step(x):
            next(calls)
            return x * w

        return repeated(step, 50)(x) + repeated(step, 50)(x[0])

    assert_allclose(lm.compile(f)(X, 1.01), (X + X[0]) * 1.01**50)
    assert next(calls) == 4


class Settings:
    rate = 1.0


def test_it_sees_what_it_captures_change():
    rate, rates, settings, noise = 1.0, {"rate": 1.0}, Settings(), np.random.default_rng(0)
    scaled = lm.compile(lambda x: x * rate * rates["rate"] * settings.rate)
    noisy = lm.compile(lambda x: x + noise.normal())

    def f(x):
        nonlocal rate
        x = repeated(scaled)(x)
        rate = 2.0
        x = scaled(x)
        return repeated(noisy)(x)

    assert_allclose(lm.compile(f)(1.0), 2 + np.random.default_rng(0).normal(size=5).sum())

    def g(x, change):
        x = repeated(scaled)(x)
        change(x)
        return scaled(x)

    for change in (lambda x: rates.update(rate=x), lambda x: setattr(settings, "rate", x)):
        rate, rates["rate"], settings.rate = 1.0, 1.0, 1.0
        assert lm.compile(g, 1)(3.0, change) == 9


def test_a_traced_value_that_it_reaches_in_another_way_is_never_stale(monkeypatch):
    scaled = lm.compile(lambda x: x * sys.weight)

    def f(x):
        monkeypatch.setattr(sys, "weight", x, raising=False)
        x = repeated(scaled, 3)(x)
        sys.weight = x
        return scaled(x)

    assert lm.compile(f)(2.0) == 256


def test_it_sees_a_captured_view_change():
    def f(x):
        head = x[:2]
        scaled = lm.compile(lambda y: y * head)
        y = repeated(scaled)(np.ones(2))
        x += 1
        return scaled(y)

    assert lm.compile(f)(np.ones(3)).tolist() == [2, 2]


def test_it_may_return_an_array_that_numpy_made_of_tracers():
    turned = lm.compile(lambda x: np.array([-x[1], x[0]]))
    assert lm.compile(repeated(turned))(np.array([1.0, 2.0])).tolist() == [-2, 1]


def test_grad_sees_a_constant_of_a_repeated_call_change():
    rate = 2.0
    scaled = lm.compile(lambda x: rate * x)
    slope = lm.grad(repeated(scaled, 4))
    for rate in (2.0, 3.0, 5.0):
        assert slope(1.0) == rate**4


@pytest.mark.parametrize("dtype", [float, object])
def test_a_repeated_call_sees_a_write_to_an_array(dtype):
    rates = np.array([2.0], dtype)
    scaled = lm.compile(lambda x: float(rates[0]) * x)

    def f(x):
        x = repeated(scaled, 4)(x)
        rates[0] = 3.0
        return scaled(x)

    assert lm.compile(f)(1.0) == 48


def test_weak_scalars_stay_weak_both_ways():
    half, product = lm.compile(lambda s: s / 2), lm.compile(lambda x, s: x * s)
    x = np.ones(3, np.float32)
    assert lm.compile(lambda x: product(x, half(3.0)))(x).dtype == np.float32
    assert lm.compile(lambda x: product(x, half(np.array(3.0))))(x).dtype == np.float64


def test_results_that_are_not_traced_pass_through():
    inner = lm.compile(lambda x, n: {"y": x * len(n), "n": len(n), "none": None}, 1)

    def f(x):
        results = [inner(x, [0, 0]) for _ in range(4)]  # a list cannot be hashed
        return [result["y"][: result["n"]] for result in results]

    assert_allclose(lm.compile(f)(np.ones(3)), np.full((4, 2), 2))


def line_of(error):
    return int(str(error.value).rpartition(f"{__file__}:")[2].split()[0])


def test_failures_name_the_inner_line_and_obey_check():
    def factor(a):
        return la.cholesky(a)

    def last_fails(inner, **options):
        return lambda a: [inner(sign * a, **options) for sign in (1.0, 2.0, 3.0, -1.0)][-1]

    inner = lm.compile(factor)
    with pytest.raises(lm.FailedMatrixError, match="cholesky") as error:
        lm.compile(last_fails(inner))(A)
    assert line_of(error) == factor.__code__.co_firstlineno + 1
    for f in (last_fails(inner, check=False), last_fails(lm.compile(factor, check=False))):
        assert np.isnan(lm.compile(f)(A)).all()
    assert np.isnan(lm.compile(last_fails(inner), check=False)(A)).all()
    with pytest.raises(lm.FailedMatrixError):
        lm.compile(lambda a: (last_fails(inner, check=False)(a), inner(-2.0 * a))[0])(A)


def test_an_operation_with_no_line_of_its_own_names_each_call():
    inner = lm.compile(la.cholesky)

    def f(a):
        repeated(lambda a: inner(a) @ inner(a).mT, 2)(a)
        return inner(-a)

    with pytest.raises(lm.FailedMatrixError) as error:
        lm.compile(f)(A)
    assert line_of(error) == f.__code__.co_firstlineno + 2


def test_an_exception_that_is_caught_leaves_the_trace_sound():
    @lm.compile
    def refuses(x):
        lm.exp(x)
        raise KeyError

    def f(x):
        try:
            return refuses(x)
        except KeyError:
            return x + 1

    assert lm.compile(f)(1.0) == 2
    with pytest.raises(ValueError, match="matmul"):
        lm.compile(lambda x: lm.compile(lambda x: x @ x)(x))(X)


def test_its_own_tracers_end_with_it():
    kept = []
    inner = lm.compile(lambda x: kept.append(x + 1))
    with pytest.raises(ValueError, match="a call that has ended"):
        lm.compile(lambda x: inner(x) or kept[0] * 2)(1.0)


def test_deep_recursion():
    power = lm.compile(lambda x, n: x * power(x, n - 1) if n else 1.0, 1)
    assert_allclose(lm.grad(lambda x: power(x, 70))(1.01), 70 * 1.01**69)


def test_autograd_sees_through_calls():
    torch = pytest.importorskip("torch")

    @lm.compile
    def pair(x, y):
        return 2 * x, 3 * y

    f = lm.compile(lambda x, y: lm.sum(repeated(lambda both: pair(*both), 4)((x, y))[0]))
    x, y = (torch.ones(3, requires_grad=True) for _ in range(2))
    of_x, of_y = torch.autograd.grad(f(x, y), (x, y), allow_unused=True)
    assert of_x.tolist() == [16] * 3
    assert of_y is None


def test_dask_sees_through_calls():
    da, chunks = pytest.importorskip("dask.array"), pytest.importorskip("lamina.dask")
    x = da.from_array(X, (30, 3))

    @lm.compile
    def centred(x, y):
        return x - y.mean(0)

    def f(x, last):
        for y in (np.ones((100, 3)),) * 3:
            x = centred(x, y)
        return centred(x, x if last else y)

    assert_allclose(chunks.map_chunks(f, x, False).compute(), X - 4)
    with pytest.raises(ValueError, match="chunk"):
        chunks.map_chunks(f, x, True)
