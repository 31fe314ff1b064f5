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
        return {"b": carry["a"], "a": carry["a"] + x}, {"was": carry["b"]}

    last, ys = lm.scan(step, {"a": 0.0, "b": np.zeros(3, np.float32)}, xs)
    assert (last["a"].dtype, last["b"].shape, ys["was"].shape) == (np.float32, (2, 3), (4, 2, 3))
    assert_array_equal([last["a"][0, 0], last["b"][0, 0], *ys["was"][:, 0, 0]], [4, 3, 0, 0, 1, 2])


def nested(xp, scan, c, x):
    inner = scan(lambda d, e: (d + c * e, d), np.zeros((), np.float32), x[0].astype("float32"))
    return c + x.sum() + 1e-9, inner[0]


# A first carry, and a body that gives it another shape or dtype. Each x is float64 (3, 3).
CHANGING = {
    "sum": (1.0, lambda xp, _, c, x: (c + x, xp.sum(c))),
    "average": (0.5, lambda xp, _, c, x: (0.9 * c + x, c * x)),
    "row": (np.arange(3.0), lambda xp, _, c, x: (c * x, xp.sum(c[0]) + xp.sum(c[..., 1]))),
    "product": (np.arange(3.0), lambda xp, _, c, x: (xp.tanh(c @ x) + x, xp.mean(c.T))),
    "shrinking": (np.ones(3), lambda xp, _, c, x: (xp.sum(x), xp.sum(c))),
    "sliced": (np.arange(4.0), lambda xp, _, c, x: (c[:2] * x[0, 0], xp.sum(c))),
    "delayed": ((1.0, 2.0, 3.0), lambda xp, _, c, x: ((c[0] * x, c[0], c[1]), xp.sum(c[2]))),
    "wrapping": (
        np.array(100, np.int8),
        lambda xp, _, c, x: (xp.add(c, c) + x[0, 0], xp.add(c, c)),
    ),
    "no longer weak": (
        0.1,
        lambda xp, _, c, x: (c + x + 1e-9, c * x.astype("float32") * np.ones(3)),
    ),
    "no longer weak within": (0.5, nested),
}


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("steps", [1, 2, 5])
@pytest.mark.parametrize("name", CHANGING)
def test_each_step_sees_the_carry_as_the_last_left_it(somewhere, name, steps, reverse):
    init, body = CHANGING[name]

    def run(xp, scan, xs):
        inner = lambda f, first, xs: scan(f, first, xs, reverse=False)  # noqa: E731
        last, ys = scan(lambda c, x: body(xp, inner, c, x), init, xs, reverse=reverse)
        return (*last, ys) if isinstance(last, tuple) else (last, ys)

    xs = np.random.default_rng(steps).integers(1, 9, (steps, 3, 3)) / 8
    got = somewhere.call(lm.compile(lambda xs: run(lm, lm.scan, xs)), xs)
    for ours, theirs in zip(got, run(np, python_loop, xs), strict=True):
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, rtol=1e-7)
    if "weak" not in name:
        check_gradient(somewhere, lambda xs: run(lm, lm.scan, xs), xs, rtol=1e-6)


def test_a_carry_that_is_no_longer_weak_keeps_its_digits():
    def step(c, x):
        return c + np.array(2.0**-40), (c * x, lm.scan(lambda d, _: (c * x, None), x, length=1)[0])

    for ys in lm.scan(step, 1.0, np.ones(3, np.float32))[1]:
        assert (ys - 1).tolist() == [0, 2.0**-40, 2.0**-39]


def test_a_number_takes_the_dtype_of_the_carry_that_it_replaces():
    last, ys = lm.scan(lambda c, x: (0.5, c * x), np.ones((), np.float32), np.ones(3, np.float32))
    assert (last.dtype, ys.dtype, ys.tolist()) == (np.float32, np.float32, [1, 0.5, 0.5])


def test_no_step_is_peeled_off_an_elementwise_carry():
    def plan(first):
        f = lambda xs: lm.scan(lambda c, x: (0.9 * c + lm.sin(x), c), first, xs)  # noqa: E731
        return len(lm.plan(f, np.ones((5, 100), np.float32)).steps)

    assert plan(0.0) <= plan(np.zeros(100, np.float32))


def test_no_steps_leave_the_carry_as_given(somewhere):
    def f(first, xs):
        last, ys = lm.scan(lambda c, x: (c + x, c), first, xs)
        return lm.sum(last), ys

    got = somewhere.call(
        lm.value_and_grad(lambda *args: f(*args)[0]), np.array(2.0), np.ones((0, 3))
    )
    assert got == (2, 1)
    assert somewhere.call(lm.compile(f), 2.0, np.ones((0, 3)))[1].shape == (0, 3)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("step", range(4))
def test_a_failure_names_its_step_where_the_carry_changes(somewhere, step, reverse):
    def f(a):
        body = lambda c, x: (la.cholesky(x) + c @ c, lm.sum(la.slogdet(x)[1]))  # noqa: E731
        return lm.scan(body, np.eye(2), a, reverse=reverse)[0]

    def slope(a):
        body = lambda c, x: (c @ c + 0 * x, lm.sum(la.slogdet(x)[1]))  # noqa: E731
        return lm.sum(lm.scan(body, np.eye(2), a, reverse=reverse)[1])

    a = np.tile(np.eye(2), (4, 3, 1, 1))
    a[step, 2] = 0
    for program in lm.compile(f), lm.grad(slope):
        with pytest.raises(lm.FailedMatrixError) as caught:
            somewhere.call(program, a)
        assert (caught.value.step, caught.value.index) == (step, (2,))


@pytest.mark.parametrize("size", [(), 3, 100_000])
@pytest.mark.parametrize("wrap", [lambda f: f, lm.compile])
def test_a_body_must_do_the_same_at_each_call(wrap, size):
    def run(draw, length):
        return wrap(lambda: lm.scan(lambda c, _: (c + draw(size), None), 0.0, length=length)[0])()

    with pytest.raises(ValueError, match="such as random numbers, in the carry"):
        run(RNG.random, 2)
    assert (run(np.ones, 3) == 3).all()
    draws = iter([np.ones(size)])
    assert (run(lambda _: next(draws), 1) == 1).all()


@pytest.mark.parametrize("shape", [(100,), (60, 3), (9, 23, 23), (3, 86, 2, 2)])
@pytest.mark.parametrize("kept", [0.0, 0.5])
def test_a_sum_over_the_batch_may_fill_a_carry(somewhere, shape, kept):
    def step(carry, x):
        return lm.broadcast_to(kept * carry + x.sum() if kept else x.sum(), shape), None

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
        len(lm.plan(f, np.eye(3), np.ones(3), np.ones((steps, 3))).steps) for steps in (10, 100_000)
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
            lambda x: lm.scan(lambda c, e: (c[:2], c), x, x),
            ValueError,
            r"cannot stack float64 \(3,\)",
        ),
        (lambda x: lm.scan(lambda c, e: (c[None], e), x, x), ValueError, "carry 0 never settles"),
        (lambda x: lm.scan(lambda c, e: (c[::-1], e), (x, x[0]), x), ValueError, "never settles"),
        (
            lambda x: lm.scan(lambda c, e: (c + x, c.size), 0.0, x),
            ValueError,
            r"start that as float64 \(3,\)",
        ),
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
        (escaping, ValueError, "a result of that body"),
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
