"""The gradient of a long scan keeps checkpoints, and no loop stacks a carry that stays as it is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from lamina import linalg as la
from test_gradients import normal

# With no tail and with one; the shortest that is cut, and one that is not.
LENGTHS = [3, 4, 5, 12, 23]


def recurrence(xp, scan, reverse=False):
    """It has something of each kind: shared, carried, sliced and stacked; and an integer carry."""

    def loss(w, h, xs):
        def step(carry, x):
            h, count = carry
            h = xp.sin(h @ w + x * count / 8)
            return (h, count + 1), h * h

        (last, _), ys = scan(step, (h, 0), xs, reverse=reverse)
        return xp.sum(last**3) + xp.sum(ys[::2] * xs[::2])

    return loss


def python_loop(step, carry, xs, reverse=False):
    ys = []
    for x in list(xs)[:: -1 if reverse else 1]:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, lm.stack(ys[:: -1 if reverse else 1])


def operands(length, *batch):
    return normal(3, 3) / 2, normal(*batch, 3), normal(length, *batch, 3)


def assert_all_close(got, want, rtol=1e-11):
    for ours, theirs in zip(got, want, strict=True):
        assert_allclose(ours, theirs, rtol=rtol, atol=rtol)


def loops_of(plan):
    return [(step.kind, step.depth, step.iterations) for step in plan.steps if step.iterations]


def peak(plan):
    return max(memory.intermediates for memory in plan.memory.values())


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", LENGTHS)
def test_a_gradient_is_that_of_a_python_loop(somewhere, length, reverse):
    args = operands(length, 60)
    want = lm.grad(recurrence(lm, python_loop, reverse), (0, 1, 2))(*args)
    lm.configure(checkpoint="always")
    gradient = lm.grad(recurrence(lm, lm.scan, reverse), (0, 1, 2))
    assert_all_close(somewhere.call(gradient, *args), want)
    assert any(depth for _, depth, _ in loops_of(gradient.plan(*args))) == (length > 3)


def stacks(m):
    """Stacks of transforms, for Lamina or JAX, of a loss of (w, h, xs) with a batch of 2."""
    each = (None, 0, 1)

    def slope(f):
        return lambda *args: (m.grad(f)(*args) ** 2).sum()

    return {
        "vmap of grad": lambda f: m.vmap(m.grad(f), each),
        "grad of vmap": lambda f: m.grad(lambda *args: m.vmap(f, each)(*args).sum()),
        "grad of grad": lambda f: m.grad(slope(f)),
        "third order": lambda f: m.grad(slope(slope(f))),
        "hessian": m.hessian,
        "vmap of hessian": lambda f: m.vmap(m.hessian(f), each),
        "jacrev of jacfwd": lambda f: m.jacrev(m.jacfwd(f)),
    }


@pytest.mark.parametrize("name", stacks(lm))
def test_stacks_of_transforms_agree_with_jax(somewhere, name):
    jax = pytest.importorskip("jax")
    args = operands(11, 2)
    with jax.enable_x64(True):
        want = jax.jit(stacks(jax)[name](recurrence(jax.numpy, jax.lax.scan)))(*args)
    lm.configure(checkpoint="always")
    program = stacks(lm)[name](recurrence(lm, lm.scan))
    assert_allclose(somewhere.call(program, *args), want, rtol=1e-9)
    assert "segment=3" in program.explain(*args, stages=True)


def nested(w, h, xs):
    def outer(h, x):
        return lm.scan(lambda h, _: (lm.tanh(h @ w + x), None), h, length=7)[0], None

    return lm.sum(lm.scan(outer, h, xs)[0])


def layers(w, h, xs):
    for _ in range(5):
        xs = lm.scan(lambda h, x: (lm.tanh(h @ w + x),) * 2, h, xs)[1]
    return lm.sum(xs)


def lookup(w, h, xs):
    step = lambda h, x: (lm.sin(h + w[lm.argmax(x, axis=-1)]), None)  # noqa: E731
    return lm.sum(lm.scan(step, h, xs)[0])


def root_of_a_choice(w, h, xs):
    step = lambda h, x: (lm.where(x > 0, lm.sqrt(x * (1 + h * h)), h @ w), None)  # noqa: E731
    return lm.sum(lm.scan(step, h, xs)[0])


def stopping(w, h, xs):
    def item(h):
        step = lambda h: 0.9 * lm.tanh(h @ w / 4 + h / 2)  # noqa: E731
        return lm.while_loop(lambda h: h @ h > 1e-2, step, h + xs[0, 0], max_steps=103)

    return lm.sum(lm.vmap(item)(h))


def widening(w, h, xs):
    return lm.sum(lm.scan(lambda h, x: (lm.cos(h * w[0] + x), h), 0.5, xs)[1]) + lm.sum(h)


@pytest.mark.parametrize("fusion", ["on", "off"])
@pytest.mark.parametrize("f", [nested, layers, lookup, root_of_a_choice, stopping, widening])
def test_checkpoints_change_no_gradient(somewhere, f, fusion):
    args, gradient = operands(14, 50), lm.grad(f, (0, 1, 2))
    want = gradient(*args)
    lm.configure(checkpoint="always", fusion=fusion)
    assert_all_close(somewhere.call(gradient, *args), want)
    assert "segment=" in gradient.explain(*args, stages=True)


def decay(length):
    """Its gradients have a closed form, and need the carries."""
    return lambda a, h: lm.sum(lm.scan(lambda h, _: (a * h, None), h, length=length)[0])


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-10), ("float32", 1e-4)])
def test_a_long_scan_is_checkpointed_by_default(somewhere, dtype, rtol):
    length = 300_007  # a prime
    a, h = np.ones((), dtype), np.full(2048, 0.1, dtype)
    gradient = lm.grad(decay(length))
    plan = gradient.plan(somewhere.put(a), somewhere.put(h))
    assert peak(plan) < 3 * length**0.5 * h.nbytes
    assert_allclose(somewhere.call(gradient, a, h), length * h.sum(dtype="float64"), rtol=rtol)


def last_state(length):
    def loss(w, start):
        return lm.sum(lm.scan(lambda h, _: (lm.sin(h @ w + 1), None), start, length=length)[0])

    return loss


LONG = {
    "grad": lambda f: lm.grad(f),
    "vmap of grad": lambda f: lm.vmap(lm.grad(f), (None, 0)),
    "grad of grad": lambda f: lm.grad(lambda w, h: lm.sum(lm.grad(f)(w, h) ** 2)),
    "jvp of grad": lambda f: lambda w, h: lm.jvp(lambda w: lm.grad(f)(w, h), (w,), (w,))[1],
}


@pytest.mark.parametrize("name", LONG)
def test_memory_grows_as_a_root_and_each_segment_is_fused(somewhere, name):
    w, start = somewhere.put(np.eye(4)), somewhere.put(np.ones((256, 4, 4)))
    plan = lm.plan(LONG[name](last_state(10**6)), w, start)
    assert peak(plan) < 12 * 1000 * 256 * 16 * 8
    assert set(loops_of(plan)) == {("loop", 0, 1000), ("region", 1, 1000)}


def test_the_budget_and_the_setting_decide():
    w, start = np.eye(4), np.ones((256, 4, 4))
    within, beyond = (lm.grad(last_state(length)) for length in (16_000, 17_000))
    assert 500e6 < peak(within.plan(w, start)) < 512 << 20
    assert peak(beyond.plan(w, start)) < 20e6
    lm.configure(checkpoint="never")
    assert peak(beyond.plan(w, start)) > 512 << 20
    with pytest.raises(ValueError, match="auto, always or never"):
        lm.configure(checkpoint="on")


def test_carries_that_no_gradient_reads_do_not_count():
    def loss(h):
        return lm.sum(lm.scan(lambda h, _: (h / 2 + 1, None), h, length=10**6)[0])

    assert {depth for _, depth, _ in loops_of(lm.grad(loss).plan(np.ones(1000)))} == {0}


def test_a_carry_of_the_highest_rank_but_one_keeps_every_step():
    h = np.full((1,) * 30 + (2,), 0.5)
    xs = np.ones((9, *h.shape))
    gradient = lm.grad(lambda h, xs: lm.sum(lm.scan(lambda h, x: (lm.sin(h * x), None), h, xs)[0]))
    want = gradient(h, xs)
    lm.configure(checkpoint="always")
    assert_allclose(gradient(h, xs), want, rtol=1e-14)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("bad", [0, 3, 4, 19, 20, 22])
def test_a_failed_matrix_names_its_step(somewhere, bad, reverse):
    def step(total, a):
        return lm.sin(total) + la.cholesky(a).sum((-2, -1)), None

    def loss(start, matrices):
        return lm.sum(lm.scan(step, start, matrices, reverse=reverse)[0])

    matrices = np.tile(np.eye(2), (23, 5, 1, 1))
    matrices[bad, 3] = -1
    matrices[slice(None, bad) if reverse else slice(bad + 1, None), 1] = -1  # which come later
    lm.configure(checkpoint="always")
    with pytest.raises(lm.FailedMatrixError, match=f"in step {bad} of a scan") as failure:
        somewhere.call(lm.grad(loss, (0, 1)), np.zeros(5), matrices)
    assert (failure.value.step, failure.value.index) == (bad, (3,))
    assert f":{step.__code__.co_firstlineno + 1}" in str(failure.value)


# ---- Carries that do not change ----


def inner_scan(w, h):
    return lm.scan(lambda c, _: ((c[0], lm.cos(c[1])), None), (w, h), length=2)[0][0]


HANDS_ON = {
    "as it is": lambda w, h: w,
    "stopped": lambda w, h: lm.stop_gradient(w),
    "through a scan": inner_scan,
}


def carrying(hand_on, scan):
    def step(carry, x):
        w, h = carry
        return (hand_on(w, h), lm.sin(w @ h + x)), h

    return lambda w, h, xs: lm.sum(scan(step, (w, h), xs)[0][1])


@pytest.mark.parametrize("name", HANDS_ON)
def test_an_unchanged_carry_is_not_stored(somewhere, name):
    loss, unrolled = (carrying(HANDS_ON[name], scan) for scan in (lm.scan, python_loop))
    w, h, xs = normal(40, 40) / 8, normal(40), normal(1000, 40)
    lm.configure(checkpoint="never")
    assert peak(lm.grad(loss).plan(*map(somewhere.put, (w, h, xs)))) < 4 * xs.nbytes

    def curvature(f):
        return lm.grad(lambda *args: lm.sum(lm.grad(f)(*args) ** 2), (0, 1))

    for transform in (lambda f: lm.grad(f, (0, 1)), curvature):
        want = transform(unrolled)(w, h, xs[:5])
        assert_all_close(somewhere.call(transform(loss), w, h, xs[:5]), want)
