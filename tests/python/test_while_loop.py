"""while_loop and fori_loop, against Python's loops and JAX's."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from conftest import Gpu
from lamina import linalg as la
from mapped import as_tuple, assert_same, loop
from plans import steps
from test_gradients import normal
from test_locations import line_of, places, raised

BOUNDS = pytest.mark.parametrize("max_steps", [None, 200, 2100])


def python_while(cond, body, carry):
    while cond(carry):
        carry = body(carry)
    return carry


def bounded(max_steps):
    return functools.partial(lm.while_loop, max_steps=max_steps)


def counts(size, mean=5):
    return np.minimum(np.random.default_rng(size).geometric(1 / mean, size) - 1, 40)


def root(while_loop, a):
    def step(state):
        return (state[0] + a / state[0]) / 2, state[1] + 1

    return while_loop(lambda state: abs(state[0] ** 2 - a) > 1e-13 * a, step, (a, 0))


def collatz(while_loop, n):
    def step(state):
        n, taken, highest = state
        return np.where(n % 2 == 0, n // 2, 3 * n + 1), taken + 1, np.maximum(n, highest)

    return while_loop(lambda state: state[0] != 1, step, (n, 0, n))


# ---- Values ----


@BOUNDS
def test_a_loop_by_itself(somewhere, max_steps):
    f = functools.partial(root, bounded(max_steps))  # a DeviceArray has no operators for it to use
    got = somewhere.call(lm.compile(f) if isinstance(somewhere, Gpu) else f, np.array(200.0))
    want = root(python_while, 200.0)
    assert got[0] == pytest.approx(want[0], rel=1e-15)
    assert got[1] == want[1]


@BOUNDS
@pytest.mark.parametrize("size", [1, 2, 7, 1003])
def test_each_item_stops_by_itself(backend, max_steps, size):
    n = np.arange(1, size + 1)
    got = backend.call(lm.vmap(functools.partial(collatz, bounded(max_steps))), n)
    assert_same(got, loop(functools.partial(collatz, python_while), (0,), n))


def with_everything(while_loop, table, a, rows, count):
    """Its steps factor, look up, gather, convert, and read what the end reads too."""
    scale = np.cos(a)

    def step(state):
        x, i, flag = state
        x = np.linalg.solve(x @ x.T + np.eye(len(a), dtype=a.dtype), scale) + table[i] * table[rows]
        return x * rows.astype(a.dtype) / 64, i + 1, ~flag

    x, i, flag = while_loop(lambda state: state[1] < count, step, (a, count * 0, count > 2))
    return x * scale, i, flag


@functools.cache
def everything_by_python(dtype, size, n):
    """Its arguments, and its results."""
    table, a = normal(40).astype(dtype), normal(size, n, n).astype(dtype)
    args = table, a, np.random.default_rng(0).integers(0, 40, (size, n)), counts(size)
    return args, loop(functools.partial(with_everything, python_while), (None, 0, 0, 0), *args)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("size", "n"), [(2500, 2), (601, 9)])
def test_items_keep_their_own_data_as_others_finish(backend, dtype, size, n):
    args, want = everything_by_python(dtype, size, n)
    f = lm.vmap(functools.partial(with_everything, bounded(40)), (None, 0, 0, 0))
    assert_same(backend.call(f, *args), want, 1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("max_steps", [None, 2048, 2049, 5000])
def test_a_long_loop_goes_on_from_round_to_round(somewhere, max_steps):
    n = np.array([0, 1, 1023, 1024, 1025, 2048, min(max_steps or 4100, 4100)])
    f = lm.vmap(lambda n: lm.fori_loop(0, n, lambda i, total: total + i, 0, max_steps))
    assert_array_equal(somewhere.call(f, n), n * (n - 1) // 2)


@pytest.mark.parametrize("max_steps", [None, 40, 41])
def test_a_loop_that_no_region_holds(somewhere, max_steps):
    def f(while_loop, x, count):
        def step(state):
            return np.sort(np.sin(state[0]) + x), state[1] + 1

        return while_loop(lambda state: state[1] < count, step, (x, 0))

    args = normal(5, 300), np.array([0, 3, 2, 6, 1])
    got = somewhere.call(lm.vmap(functools.partial(f, bounded(max_steps))), *args)
    assert_same(got, loop(functools.partial(f, python_while), (0, 0), *args))


@pytest.mark.parametrize("in_axes", [(0, 0), (0, None), (None, 0)], ids=str)
@pytest.mark.parametrize("shape", [(3, 3), (70, 3), (3, 70)], ids=str)
def test_nested_vmaps(somewhere, in_axes, shape):
    def f(while_loop, x, limit):
        return while_loop(lambda c: c[0] < limit, lambda c: (c[0] * 1.5, c[1] + c[0]), (x, 0.0))

    pair = 0.1 + abs(normal(*shape)), 9 * abs(normal(*shape)[::-1])
    args = [x if axis == 0 else x[:, 0] for x, axis in zip(pair, in_axes, strict=True)]
    got = somewhere.call(lm.vmap(lm.vmap(functools.partial(f, bounded(99)), in_axes)), *args)
    inner = functools.partial(loop, functools.partial(f, python_while), in_axes)
    assert_same(got, loop(inner, (0, 0), *args))


@pytest.mark.parametrize("max_steps", [None, 30])
def test_a_finished_item_does_not_start_an_inner_loop(somewhere, max_steps):
    """Doubling would never bring the last x of each item, which is negative, up to 1."""

    def f(while_loop, x):
        def step(state):
            grown = while_loop(lambda y: y < 1, lambda y: 2 * y, state[0])
            return state[0] - 0.3, state[1] + grown

        return while_loop(lambda state: state[0] > 0, step, (x, 0.0))

    x = np.array([-1, 0.1, 0.5, 2.2])
    got = somewhere.call(lm.vmap(functools.partial(f, bounded(max_steps))), x)
    assert_same(got, loop(functools.partial(f, python_while), (0,), x))


def test_a_batch_by_hand_with_one_condition(somewhere):
    def f(while_loop, x, n):
        def step(c):
            return np.cos(c[0]), c[1] + c[0].sum(), c[2] + 1

        counted = while_loop(lambda c: c[2] < n, step, (x, 1.0, 0))
        return *counted, while_loop(lambda x: np.max(abs(x)) > 0.01, lambda x: x / 2, x)

    args = normal(3000, 2), np.array(5)
    got = somewhere.call(lm.compile(functools.partial(f, bounded(50))), *args)
    assert_same(got, [*map(np.asarray, f(python_while, *args))])


def test_no_items_and_no_steps(somewhere):
    for max_steps in None, 0, 9:
        f = lm.vmap(lambda x, n=max_steps: lm.while_loop(lambda x: x > 5, lambda x: x - 1, x, n))
        assert somewhere.call(f, np.zeros(0)).shape == (0,)
        assert_array_equal(somewhere.call(f, np.arange(3.0)), [0, 1, 2])


def test_weak_carries_take_the_dtypes_that_they_meet():
    def f(x):
        start = {"total": 0, "i": 0, "on": True}
        return lm.while_loop(
            lambda c: c["on"],
            lambda c: {"on": c["i"] < 3, "i": c["i"] + 1, "total": c["total"] + x * c["i"]},
            start,
        )

    got = lm.compile(f)(np.array(0.5, np.float32))
    assert got == {"total": 3, "i": 4, "on": False}
    assert got["total"].dtype == np.float32


@pytest.mark.parametrize(("lower", "upper"), [(0, 4), (-2, 3), (3, 3), (5, 1)])
def test_fori_loop(somewhere, lower, upper):
    def f(lower, upper, x):
        return lm.fori_loop(lower, upper, lambda i, x: np.sin(x) + i * x / 4, x)

    x = want = normal(3).astype(np.float32)
    for i in range(lower, upper):
        want = np.sin(want) + i * want / 4
    assert_same([somewhere.call(f, lower, upper, x)], [want], 1e-6)
    assert_same([somewhere.call(lm.compile(f), lower, upper, x)], [want], 1e-6)
    assert_same([somewhere.call(lm.compile(f, 0), lower, np.array(upper), x)], [want], 1e-6)


def test_a_narrow_lower_bound_does_not_wrap_round():
    def count(lower, upper):
        return lm.fori_loop(lower, upper, lambda i, n: n + (i >= 0), 0, max_steps=999)

    lowers = np.array([0, 3], "int8")
    assert lm.vmap(count)(lowers, np.array([200, 5], "int32")).tolist() == [200, 2]
    assert lm.vmap(count)(lowers, np.array([200, 5], "uint8")).tolist() == [200, 2]
    assert lm.vmap(count, (0, None))(lowers, 200).tolist() == [200, 197]
    with pytest.raises(ValueError, match="does not fit"):
        lm.compile(lambda upper: lm.vmap(count, (0, None))(lowers, upper))(200)


def test_static_bounds_need_no_max_steps_for_a_gradient():
    assert lm.grad(lambda x: lm.fori_loop(1, 4, lambda i, y: y * x * i, 1.0))(2.0) == 72


# ---- Failures ----


def running_out(a, table, count):
    """One more step would meet a matrix that is not definite, and an index past the end."""

    def step(state):
        i, total = state
        low = la.cholesky(a * (count - i))
        scattered = table.at[i + len(table) - count].add(1.0)
        power = 2 ** (count - i - 1)
        return i + 1, total + low.sum() + la.inv(low)[0, 0] + table[i - count] * scattered[
            -1
        ] + power

    return lm.while_loop(lambda state: state[0] < count, step, (0, 0.0), 5)[1]


def test_a_finished_item_raises_nothing(backend):
    a, table, count = np.array([[2.0, 1], [1, 3]]), normal(5), np.arange(40) % 6
    f = lm.vmap(running_out, (None, None, 0))

    def by_python(count):
        lows = [np.linalg.cholesky(a * k) for k in range(count, 0, -1)]
        terms = [table[-k] * (table[-1] + (k == 1)) + 2 ** (k - 1) for k in range(1, count + 1)]
        return sum(terms) + sum(low.sum() + 1 / low[0, 0] for low in lows) + 0.0

    assert_allclose(backend.call(f, a, table, count), [*map(by_python, count)], rtol=1e-13)


def factoring(a, count, max_steps):
    return lm.fori_loop(0, count, lambda i, total: total + la.cholesky(a - i)[0, 0], 0.0, max_steps)


@BOUNDS
def test_an_item_that_goes_on_fails_by_its_own_index(backend, max_steps):
    a, count = np.full((3000, 1, 1), 99.0), counts(3000)
    a[2345], count[2345] = 20.5, 30
    f = lm.vmap(factoring, (0, 0, None))
    error = raised(la.FailedMatrixError, backend.call, f, a, count, max_steps)
    assert (error.index, error.step) == ((2345,), None)
    assert places(error)[0] == (__file__, line_of(factoring, "cholesky"))


def test_a_failure_ends_a_loop_that_its_nan_would_keep_going(somewhere):
    def f(a):
        return lm.while_loop(lambda x: ~(x[0, 0] > 0), lambda x: la.cholesky(x), a)

    with pytest.raises(la.FailedMatrixError):
        somewhere.call(f, -np.eye(2))


def doubling(x, max_steps):
    return lm.while_loop(lambda c: c[0] < 16, lambda c: (2 * c[0], c[1] + 1), (x, 0), max_steps)


def test_reaching_the_bound_fails_the_item(somewhere):
    x = np.array([1.0, 20, 0.5, 3])
    assert_array_equal(somewhere.call(lm.vmap(doubling, (0, None)), x, 5)[1], [4, 0, 5, 3])
    error = raised(RuntimeError, somewhere.call, lm.vmap(doubling, (0, None)), x, 4)
    assert "while_loop: the condition at (2,) still holds after max_steps" in str(error)
    assert places(error)[0] == (__file__, line_of(doubling, "while_loop"))

    values, taken = somewhere.call(lm.vmap(doubling, (0, None), check=False), x, 4)
    assert_array_equal(values, [16, 20, np.nan, 24])
    assert_array_equal(taken, [4, 0, 4, 3])
    for derivative in lm.grad, lm.jacfwd:
        slope = derivative(lambda x: doubling(x, 4)[0], check=False)
        got = somewhere.call(lm.compile(lm.vmap(slope)), x)
        assert_array_equal(got, [16, 1, np.nan, 8])


def test_an_endless_loop_with_a_large_bound_fails_too(somewhere):
    with pytest.raises(RuntimeError, match="max_steps"):
        somewhere.call(lambda x: doubling(x, 3000), np.array(-1.0))


# ---- Derivatives ----


def shrinking(xp, while_loop, w, x):
    """The step that would follow the last has NaN for its value and its slopes."""

    def step(state):
        y, total = state
        return y - 0.4, total + xp.sqrt(y * w[0]) * xp.log(y) + w[1] * total

    return while_loop(lambda state: state[0] > 0, step, (x, 0.0))[1]


def unrolled(w, x, starts):
    """The total for those items, with as many steps as each takes from its start."""

    def like(start):
        def while_loop(_, body, carry):
            for _ in range(max(int(np.ceil(start / 0.4)), 0)):
                carry = body(carry)
            return carry

        return while_loop

    return sum(shrinking(lm, like(start), w, x[i]) for i, start in enumerate(starts))


DERIVATIVES = {
    "grad": lambda f: lm.grad(f, (0, 1)),
    "jacfwd": lambda f: lm.jacfwd(f, (0, 1)),
    "hessian": lambda f: lm.hessian(f, (0, 1)),
    "grad of jacfwd": lambda f: lm.grad(lambda w, x: lm.jacfwd(f)(w, x).sum(), (0, 1)),
    "grad of grad": lambda f: lm.grad(lambda w, x: lm.grad(f)(w, x).sum(), (0, 1)),
}
W, X = np.array([1.5, 0.3]), np.array([-1, 0.3, 1.1, 1.9, 0])


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_a_finished_item_spoils_no_derivative(somewhere, derivative):
    f = lm.vmap(functools.partial(shrinking, lm, bounded(8)), (None, 0))
    got = somewhere.call(as_tuple(derivative(lambda w, x: f(w, x).sum())), W, X)
    assert_same(got, as_tuple(derivative(lambda w, x: unrolled(w, x, X)))(W, X))


def test_a_gradient_through_rounds(somewhere):
    f = lm.vmap(lm.grad(lambda x, n: lm.fori_loop(0, n, lambda _, y: y * x, 1.0, 2100)), (None, 0))
    n = np.array([0, 3, 1030, 2100])
    assert_allclose(somewhere.call(f, np.array(1.001), n), n * 1.001 ** (n - 1), rtol=1e-11)


@pytest.mark.parametrize("order", [1, 2])
def test_forward_mode_needs_no_bound_and_agrees_with_jax(somewhere, order):
    jax = pytest.importorskip("jax")

    def mapped(lib, xp, while_loop):
        f = functools.partial(shrinking, xp, while_loop)
        for _ in range(order):
            f = lib.jacfwd(f)
        return lib.vmap(f, (None, 0))

    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        want = np.asarray(mapped(jax, jax.numpy, jax.lax.while_loop)(W, X))
    assert_same([somewhere.call(mapped(lm, lm, lm.while_loop), W, X)], [want])


def test_a_gradient_needs_a_bound_only_if_it_passes_through_the_loop():
    with pytest.raises(ValueError, match="give max_steps") as caught:
        lm.grad(lambda x: doubling(x, None)[0])(1.0)
    assert places(caught.value)[0] == (__file__, line_of(doubling, "while_loop"))
    assert lm.grad(lambda x: x * doubling(x, None)[1])(1.0) == 4

    implicit = lm.custom_jvp(lambda a: root(lm.while_loop, a)[0])
    implicit.defjvps(lambda t, x, a: t / (2 * x))
    assert_allclose(lm.vmap(lm.grad(implicit))(np.array([4.0, 25])), [0.25, 0.1], rtol=1e-12)


def test_a_loop_within_a_scan_and_a_scan_within_a_loop(somewhere):
    def f(while_loop, scan, x):
        def inner(y):
            return scan(lambda c, k: (c + la.cholesky((1 - y) * np.eye(1))[0, 0] * k, None), y, W)[
                0
            ]

        return scan(lambda c, k: (while_loop(lambda y: y < 1, inner, c * k / 3), None), x, W)[0]

    def python_scan(step, carry, xs):
        return functools.reduce(lambda c, x: step(c, x)[0], xs, carry), None

    ours = functools.partial(f, bounded(6), lm.scan)
    by_python = functools.partial(f, python_while, python_scan)
    x = np.array([-9, 0.5, 3, 30])
    assert_allclose(somewhere.call(lm.vmap(ours), x), [*map(by_python, x)], rtol=1e-13)
    slopes = [(by_python(x + 1e-6) - by_python(x - 1e-6)) / 2e-6 for x in x]
    assert_allclose(somewhere.call(lm.vmap(lm.grad(ours)), x), slopes, atol=1e-7)


def test_autograd():
    torch = pytest.importorskip("torch")
    w, x = (torch.tensor(each, requires_grad=True) for each in (W, X))
    lm.vmap(functools.partial(shrinking, lm, bounded(8)), (None, 0))(w, x).sum().backward()
    assert_same(
        [w.grad.numpy(), x.grad.numpy()], lm.grad(lambda w, x: unrolled(w, x, X), (0, 1))(W, X)
    )


# ---- Plans ----


def test_a_mapped_loop_is_one_region():
    a = np.ones(1000)
    [region] = steps(lm.vmap(functools.partial(root, bounded(50))), a)
    assert (region.kind, region.iterations) == ("region", 50)
    everything = lm.vmap(functools.partial(with_everything, bounded(40)), (None, 0, 0, 0))
    assert len(steps(everything, *everything_by_python("float32", 2500, 2)[0])) == 1
    text = lm.compile(lm.vmap(functools.partial(root, bounded(None)))).explain(a)
    assert "loop until it is done" in text
    assert text.count("(up to 1024 times:") == 1


def test_a_loop_leaves_once_it_is_done(somewhere):
    """Its bound would take days."""
    f = lm.vmap(functools.partial(root, bounded(10**12)))
    assert_allclose(somewhere.call(f, np.full(1000, 9.0))[0], 3)


# ---- Misuse ----

TICKS = itertools.count()
MISUSE = {
    r"turns carry 1 from float64 \(\) into float64 \(3,\)": (
        ValueError,
        lambda x: lm.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + x), (0, 0.0)),
    ),
    r"turns carry 0 from float64 \(3,\) into float64 \(6,\)": (
        ValueError,
        lambda x: lm.while_loop(lambda c: c[0] < 3, lambda c: lm.concat([c, c]), x),
    ),
    "start it with the dtype": (
        TypeError,
        lambda x: lm.while_loop(lambda c: c[0] < 3, lambda c: c / 2, x.astype(int)),
    ),
    r"the condition is bool \(3,\), but must be a scalar bool": (
        ValueError,
        lambda x: lm.while_loop(lambda c: c < 3, lambda c: c + 1, x),
    ),
    r"the condition is float64 \(\)": (
        TypeError,
        lambda x: lm.while_loop(lambda c: c[0], lambda c: c + 1, x),
    ),
}


@pytest.mark.parametrize(("message", "case"), MISUSE.items(), ids=range(len(MISUSE)))
def test_misuse_names_the_line(message, case):
    sort, f = case
    with pytest.raises(sort, match=message) as caught:
        lm.compile(f)(np.ones(3))
    assert places(caught.value)[0] == (__file__, f.__code__.co_firstlineno)


def test_other_misuse():
    with pytest.raises(TypeError, match=r"the new carry must have the structure \(\*, \*\)"):
        lm.while_loop(lambda c: c[0] < 3, lambda c: c[0], (0, 0))
    with pytest.raises(ValueError, match="must not be negative"):
        lm.while_loop(lambda c: c < 3, lambda c: c + 1, 0, -1)
    with pytest.raises(ValueError, match="something to carry"):
        lm.while_loop(lambda c: False, lambda c: c, None)
    with pytest.raises(ValueError, match="while_loop: the body does something else"):
        lm.while_loop(lambda c: c < 3, lambda c: c + next(TICKS), 0)
    with pytest.raises(TypeError, match="upper must be a scalar integer"):
        lm.fori_loop(0, 2.5, lambda i, c: c, 0)
    with pytest.raises(ValueError, match=r"shape of carry 0 from \(\) into \(2,\)"):
        lm.fori_loop(0, 2, lambda i, c: c + np.ones(2), 0.0)
    with pytest.raises(RuntimeError, match="max_steps"):
        lm.fori_loop(0, 5, lambda i, c: c + 1, 0, max_steps=4)


def test_four_can_be_nested():
    def nested(depth, x):
        if depth == 0:
            return x + 1
        return lm.while_loop(lambda y: y < x + depth, functools.partial(nested, depth - 1), x)

    assert nested(4, 0.0) == 4  # by steps of 1, 1, 2 and 4
    with pytest.raises(ValueError, match="a while loop counts as two"):
        nested(5, 0.0)


def test_a_trace_goes_on_after_an_error_in_a_body():
    def f(x):
        with pytest.raises(ZeroDivisionError):
            lm.while_loop(lambda c: c < 3, lambda c: 1 / 0, x)
        with pytest.raises(ZeroDivisionError):
            lm.cond(x > 0, lambda: x, lambda: 1 / 0)
        return x * x

    assert lm.grad(f)(2.0) == 4


@pytest.mark.parametrize("batch", [49, 50, 53])
def test_the_last_item_of_a_tile_that_is_not_full_stops_in_a_later_round(backend, batch):
    def count_to(n):
        return lm.while_loop(lambda count: count < n, lambda count: count + 1, 0 * n, 2048)

    counts = 1000.0 + np.arange(batch)
    counts[[0, -1]] = 1500, 1040
    np.testing.assert_array_equal(backend.call(lm.vmap(count_to), counts), counts)
