"""scan, against a Python loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from differences import check_gradient
from lamina import linalg as la

RNG = np.random.default_rng(0)


def recurrence(scan, reverse):
    def f(a, start, xs):
        def step(carry, x):
            h, total, count = carry
            h = lm.tanh(lm.matvec(a, h) + x)
            return (h, total + lm.sum(h * h) * count, count + 1), h[..., 0] * total

        (h, total, _), ys = scan(step, (start, 0.0, 1), xs, reverse=reverse)
        return h, total, ys

    return f


def python_loop(f, carry, xs, reverse):
    ys = [None] * len(xs)
    for t in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[t] = f(carry, xs[t])
    return carry, np.stack(ys)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("steps", [1, 4, 5])
def test_values_and_gradients(somewhere, steps, reverse):
    args = RNG.normal(size=(3, 3)), RNG.normal(size=3), RNG.normal(size=(steps, 2, 3))
    got = somewhere.call(lm.compile(recurrence(lm.scan, reverse)), *args)
    for ours, theirs in zip(got, recurrence(python_loop, reverse)(*args), strict=True):
        assert_allclose(ours, theirs, rtol=1e-12)
    check_gradient(somewhere, recurrence(lm.scan, reverse), *args, rtol=1e-6)


def test_nested_scans_and_gradients_within(somewhere):
    def f(scale, xs):
        def row(carry, x):
            inner = lambda c, e: (lm.sin(c) * scale + lm.grad(lambda e: lm.cos(e * c))(e), c)  # noqa: E731
            return lm.scan(inner, carry, x)

        return lm.scan(row, 0.3, xs)

    check_gradient(somewhere, f, np.array(0.7), RNG.normal(size=(3, 2)), rtol=1e-6)


def test_carries_may_swap_and_pass_through():
    (a, b, c), ys = lm.scan(lambda c, _: ((c[1], c[0] + c[1], c[2]), c[0]), (0, 1, 7), length=10)
    assert (a, b, c, ys.tolist()) == (55, 89, 7, [0, 1, 1, 2, 3, 5, 8, 13, 21, 34])


def test_the_carry_takes_the_type_that_the_body_gives_it():
    xs = np.ones((4, 2, 3), np.float32)

    def step(carry, x):
        return {"b": carry["a"], "a": carry["a"] + x}, {
            "size": lm.zeros_like(carry["b"]) + carry["b"].size
        }

    last, ys = lm.scan(step, {"a": 0.0, "b": np.zeros(3, np.float32)}, xs)
    assert (last["a"].dtype, last["b"].shape, ys["size"].shape) == (np.float32, (2, 3), (4, 2, 3))
    assert_array_equal([last["a"][0, 0], last["b"][0, 0], ys["size"][0, 0, 0]], [4, 3, 6])


@pytest.mark.parametrize("shape", [(100,), (60, 3), (9, 23, 23), (3, 86, 2, 2)])
@pytest.mark.parametrize("kept", [0.0, 0.5])
def test_a_sum_over_the_batch_may_fill_a_carry(somewhere, shape, kept):
    def step(carry, x):
        return (kept * carry + x.sum() if kept else x.sum()), None

    xs = np.random.default_rng(0).normal(size=(3, *shape))
    got = somewhere.call(lm.compile(lambda xs: lm.scan(step, xs[0], xs)[0]), xs)
    assert_allclose(got, kept**3 * xs[0] + sum(kept ** (2 - t) * xs[t].sum() for t in range(3)))


def test_the_gradient_of_a_carrys_mean_reaches_every_entry(somewhere):
    def loss(first, xs):
        return lm.sum(lm.scan(lambda carry, x: (x, lm.mean(carry) * x), first, xs)[1] ** 2)

    xs = np.random.default_rng(0).normal(size=(3, 100))
    got = somewhere.call(lm.grad(loss), np.ones(100), xs)
    assert_allclose(got, np.full(100, 2 * np.mean(xs[0] ** 2)))


def test_no_steps(somewhere):
    f = lambda x, xs: lm.scan(lambda c, e: (c * e, c), x, xs)  # noqa: E731
    last, ys = somewhere.call(lm.compile(f), np.ones(2), np.ones((0, 2)))
    assert (last.tolist(), ys.shape) == ([1, 1], (0, 2))
    gradients = somewhere.call(
        lm.grad(lambda *a: lm.sum(f(*a)[0]), (0, 1)), np.ones(2), np.ones((0, 2))
    )
    assert (gradients[0].tolist(), gradients[1].shape) == ([1, 1], (0, 2))


def test_the_plan_does_not_grow_with_the_steps():
    f = lm.grad(lambda *args: recurrence(lm.scan, False)(*args)[1])
    lengths = {
        len(lm.explain(f, np.eye(3), np.ones(3), np.ones((steps, 3))).splitlines())
        for steps in (10, 100_000)
    }
    assert len(lengths) == 1


@pytest.mark.parametrize(("reverse", "step", "index"), [(False, 2, (3,)), (True, 5, (1,))])
def test_a_failure_names_its_step(solver, reverse, step, index):
    a = np.tile(np.eye(2), (7, 4, 1, 1))
    a[2, 3] = a[5, 1] = -1

    def f(a):
        return lm.scan(
            lambda c, x: (c + la.inv(a[0]) + la.cholesky(x), None), 0.0, a, reverse=reverse
        )[0].sum()

    for program in lm.compile(f), lm.grad(f), lm.compile(lambda a: (f(a), a)[1]):
        with pytest.raises(
            lm.FailedMatrixError, match=f"cholesky: in step {step} of a scan"
        ) as caught:
            solver.call(program, a)
        assert (caught.value.step, caught.value.index) == (step, index)
    assert np.isnan(solver.call(lm.compile(f, check=False), a))


def escaping(x):
    kept = []
    lm.scan(lambda c, e: (kept.append(e) or c, None), 0.0, x)
    return kept[0] + 1


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: lm.scan(lambda c, e: c, 0.0, x), TypeError, "must return a pair"),
        (lambda x: lm.scan(lambda c, e: ((c, c), e), 0.0, x), TypeError, "must have the structure"),
        (
            lambda x: lm.scan(lambda c, e: (c[:2], e), x, x),
            ValueError,
            r"a carry is \(3,\), but the body makes it \(2,\)",
        ),
        (lambda x: lm.scan(lambda c, e: (c[None], e), x, x), ValueError, "the limit is 32"),
        (lambda x: lm.scan(lambda c, e: (c, e), 0.0), ValueError, "give it a length"),
        (lambda x: lm.scan(lambda c, e: (c, e), 0.0, x, 4), ValueError, "it has 4 steps"),
        (lambda x: lm.scan(lambda c, e: (c, e), 0.0, (x, x[1:])), ValueError, "it has 3 steps"),
        (lambda x: lm.scan(lambda c, e: (c, e), 0.0, x[0]), ValueError, "no time axis"),
        (lambda x: lm.scan(lambda c, e: (c, e), 0.0, length=-2), ValueError, "negative"),
        (
            lambda x: lm.scan(lambda c, e: (c, lm.to_host(e)), 0.0, x),
            ValueError,
            "runs on one device",
        ),
        (escaping, ValueError, "a result of that scan"),
    ],
)
def test_bad_input(f, error, message):
    with pytest.raises(error, match=message):
        lm.compile(f)(np.ones(3))


def test_a_pullback_may_be_called_in_the_body(backend):
    def jacobian(f, x):
        _, pullback = lm.vjp(f, x)
        return lm.scan(lambda carry, row: (carry, pullback(row)[0]), 0.0, np.eye(3))[1]

    def hessian_of_cubes(x):
        return jacobian(lm.grad(lambda v: lm.sum(v**3) * v[0]), x)

    x = np.array([1.0, 2, 3])
    assert_allclose(
        backend.call(lm.compile(lambda x: jacobian(lambda v: v**2, x)), x), np.diag(2 * x)
    )
    want = [[12, 12, 27], [12, 12, 0], [27, 0, 18]]
    assert_allclose(backend.call(lm.compile(hessian_of_cubes), x), want)
    trace = lm.grad(lambda x: lm.sum(jacobian(lambda v: v**3, x)))
    assert_allclose(backend.call(trace, x), 6 * x)
