"""Counters, flags and computed indices stay in the region of the reals around them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from plans import intermediates, steps

REALS = ["float32", "float64"]


def reals(dtype, *shape):
    return np.random.default_rng(0).uniform(-4, 4, shape).astype(dtype)


def scan_in_numpy(step, carry, xs):
    ys = []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, np.stack(ys)


def scan_of(xp):
    return lm.scan if xp is lm else scan_in_numpy


def check(place, f, *args):
    """That f is one region, and gives what it does in NumPy."""
    assert [step.kind for step in steps(lambda *args: f(lm, *args), *args)] == ["region"]
    got = place.call(lm.compile(lambda *args: f(lm, *args)), *args)
    for x, y in zip(got, f(np, *args), strict=True):
        assert_array_equal(x, y, strict=True)


@pytest.mark.parametrize("dtype", REALS)
def test_masks_and_counts(backend, dtype):
    def f(xp, x, is_valid, labels):
        wanted = (x > 1) & is_valid & (labels % 3 != 0)
        count = wanted.sum(1)
        return wanted, count, xp.where(count[:, None] > 1, labels, -1), x * xp.astype(labels, dtype)

    x = reals(dtype, 333, 6)
    check(backend, f, x, x[::-1] > -2, np.arange(x.size).reshape(x.shape))


@pytest.mark.parametrize("dtype", REALS)
def test_a_scan_carries_and_stacks_counters_and_flags(backend, dtype):
    def f(xp, xs, seeds):
        def step(carry, x):
            peak, age, time, was_high, seed = carry
            seed = seed * np.uint64(6364136223846793005) + np.uint64(1)
            age = xp.where(x > peak, 0, age + 1)
            carry = xp.maximum(peak, x), age, time + 1, was_high ^ (x > 3), seed
            return carry, age * time + xp.astype(seed >> 60, "int64")

        first = xs[0], xp.zeros_like(xp.astype(xs[0], "int32")), np.array(2**40), xs[0] > 0, seeds
        carries, stacked = scan_of(xp)(step, first, xs)
        return *carries, stacked

    check(backend, f, reals(dtype, 20, 333), np.arange(333, dtype="uint64"))


@pytest.mark.parametrize("dtype", REALS)
def test_carries_that_change_places_and_types(somewhere, dtype):
    def f(xp, x, ts):
        def step(carry, t):
            return (xp.astype(carry[1], dtype), xp.astype(carry[0], "int64"), *carry[:1:-1]), t

        whole = xp.astype(x, "int64")
        return scan_of(xp)(step, (x, whole * 3, whole + 2**60, whole), ts)[0]

    check(somewhere, f, reals(dtype, 100, 2), np.zeros(3, dtype))


# Each takes a batch of 4 by 5 matrices, a shared table of 5 rows, and 4 indices below 5 for each.
GATHERS = {
    "rows of a shared table": lambda xp, a, table, i: xp.take(table, i, axis=0),
    "columns of a shared table": lambda xp, a, table, i: xp.take(table.T, i[:, 0], axis=1),
    "its own entries": lambda xp, a, table, i: xp.take_along_axis(a, i[..., None], 2),
    "computed entries": lambda xp, a, table, i: xp.take_along_axis(a * a, i[..., None], 2),
    "computed rows": lambda xp, a, table, i: xp.take_along_axis((a * a).mT, i[..., None], 1),
    "computed columns": lambda xp, a, table, i: xp.take_along_axis(a * a, i[:, None], 2),
}


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize("case", GATHERS)
def test_a_gather_by_computed_indices(backend, case, real):
    def f(xp, x, *arrays):
        indices, pairs = xp.astype(x, "int64"), zip(arrays[::2], arrays[1::2], strict=True)
        return tuple(GATHERS[case](xp, a, table, indices) for a, table in pairs)

    x, a, table = reals(real, 203, 4), reals(real, 203, 4, 5), reals(real, 5, 3)
    arrays = [a, table, a > 0, table > 0]
    for dtype, scale in ("int8", 30), ("int64", 2.0**60):
        arrays += [(a * scale).astype(dtype), (table * scale).astype(dtype)]
    check(backend, f, x, *arrays)

    x[[150, 151], [0, 0]] = -6, 1e15
    program = lm.compile(lambda *args: f(lm, *args))
    with pytest.raises(IndexError, match=r"the index at \(150,") as raised:
        backend.call(program, x, *arrays)
    assert "test_fused_integers.py" in str(raised.value)
    unchecked = backend.call(program, x, *arrays, check=False)
    x[[150, 151], [0, 0]] = 0
    missed = np.isnan(unchecked[0])
    assert missed.sum() in (2, 6, 8)
    for got, wanted, filler in zip(unchecked, f(np, x, *arrays), [np.nan, 0, 0, 0], strict=True):
        assert_array_equal(got, np.where(missed, filler, wanted))


def test_a_pick_among_large_cores(backend):
    """On a GPU, a team shares each of these tiles."""

    def f(xp, a, indices):
        order = (indices * 7 + 3) % 40
        return xp.take_along_axis(-a, order, 2), xp.take_along_axis(order, indices, 2).sum(1)

    indices = np.random.default_rng(1).integers(-40, 40, (70, 9, 40))
    check(backend, f, reals("float32", 70, 9, 40), indices)
    indices[33, [5, 4], [2, 17]] = 40
    with pytest.raises(IndexError, match=r"the index at \(33, 4, 17\)"):
        backend.call(lm.compile(lambda *args: f(lm, *args)), reals("float32", 70, 9, 40), indices)


def test_a_state_machine_names_the_step_that_fails(somewhere):
    def f(xp, table, first, symbols):
        def step(state, symbol):
            return xp.take(table, 2 * state + symbol), state

        return scan_of(xp)(step, first, symbols)

    table, first = np.array([1, 2, 0, 1, 2, 0], "uint8"), np.zeros(100, "uint8")
    symbols = np.random.default_rng(2).integers(2, size=(30, 100))
    check(somewhere, f, table, first, symbols)
    symbols[17, 64] = 6
    with pytest.raises(IndexError, match=r"in step 17 of a scan, the index at \(64,\)"):
        somewhere.call(lm.compile(lambda *args: f(lm, *args)), table, first, symbols)


def test_the_gradient_of_an_interpolation(somewhere):
    def loss(x, table):
        cell = lm.astype(x, "int64")
        low, high = lm.take(table, cell), lm.take(table, cell + 1)
        return (low + (x - lm.astype(cell, x.dtype)) * (high - low)).sum()

    x, table = reals("float32", 500) + 4, reals("float32", 10)
    assert intermediates(lm.grad(loss), x, table) == 0
    assert_allclose(somewhere.call(lm.grad(loss), x, table), np.diff(table)[x.astype(int)], 0, 1e-6)


def test_a_count_over_the_batch_is_exact(somewhere):
    x = np.ones(2**24 + 3, "float32")
    assert somewhere.call(lm.compile(lambda x: (x > 0).sum()), x) == x.size


# Each takes two batches of integer matrices and one of reals.
STEPS = [
    lambda xp, a, b, x: a * b + 0x55,
    lambda xp, a, b, x: (a ^ b.mT) >> (b & 7),
    lambda xp, a, b, x: a // b - b % a,
    lambda xp, a, b, x: xp.where((x > 0) ^ (a < b), a, ~b),
    lambda xp, a, b, x: a + xp.astype((a > b).sum(-1, keepdims=True), a.dtype),
    lambda xp, a, b, x: a @ b,
    lambda xp, a, b, x: a - xp.max(b, axis=-2, keepdims=True),
    lambda xp, a, b, x: xp.concatenate([a[..., 1:], b[..., :1]], axis=-1)[..., ::-1, :],
    lambda xp, a, b, x: xp.tril(a) | xp.triu(b, 1),
    lambda xp, a, b, x: a.mT.reshape((*a.shape[:-2], -1))[..., ::-1].reshape(a.shape) - b,
    lambda xp, a, b, x: xp.take_along_axis(a, xp.astype(b % a.shape[-1], "int64"), -1),
    lambda xp, a, b, x: xp.take(a.reshape(-1), xp.astype(b & 3, "int32")) + a,
    lambda xp, a, b, x: xp.astype(xp.astype(a & 15, x.dtype) * xp.abs(x), a.dtype) - b,
    lambda xp, a, b, x: xp.astype(xp.astype(a, "int8"), a.dtype) * b[::-1],
    lambda xp, a, b, x: a + xp.astype(b.sum(0), a.dtype),
    lambda xp, a, b, x: scan_of(xp)(
        lambda c, t: ((c[1] + t, c[0].mT * c[1]), t), (a, b), np.arange(3, dtype=a.dtype)
    )[0][1],
]


def check_random_program(place, seed, length):
    rng = np.random.default_rng(seed)
    dtype = rng.choice(["int8", "uint16", "int32", "uint32", "int64", "uint64"])
    n, batch = rng.choice([2, 3, 4, 5, 9]), [(1,), (5,), (70,), (333,), (67, 3)][rng.integers(5)]
    plan = [(rng.integers(len(STEPS)), rng.integers(i + 2)) for i in range(length)]

    def f(xp, a, b, x):
        made = [a, b]
        for step, other in plan:
            made.append(STEPS[step](xp, made[-1], made[other], x))
        return made[-1], made[length // 2 + 1][..., 0] > 0

    limits = np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, *batch, n, n), dtype)
    args = a, b, reals(REALS[seed % 2], *a.shape)
    with np.errstate(all="ignore"):
        wanted = f(np, *args)
    for x, y in zip(place.call(lm.compile(lambda *args: f(lm, *args)), *args), wanted, strict=True):
        assert_array_equal(x, y, strict=True)


@pytest.mark.parametrize("seed", range(16))
def test_random_programs_give_numpys_integers(backend, seed):
    check_random_program(backend, seed, length=4)


@pytest.mark.parametrize("fusion", ["on", "off"])
def test_long_random_programs_on_the_cpu(fusion):
    lm.configure(fusion=fusion)
    for seed in range(100, 300):
        check_random_program(type("Host", (), {"call": lambda f, *xs: f(*xs)}), seed, length=8)
