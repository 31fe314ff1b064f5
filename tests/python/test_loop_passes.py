"""The passes that take indices, tables and shared work out of loops, against NumPy's own loops."""

import random

import numpy as np
import pytest

import lamina as lm

draw = np.random.default_rng(0)
T, BATCH = 60, 300
SERIES = draw.standard_normal((BATCH, T, 2))


def kinds(f, *args, **options):
    return [step.kind for step in lm.plan(f, *args, **options).steps]


def instructions(f, *args, **options):
    return {name for step in lm.plan(f, *args, **options).steps for name in step.instructions}


def in_numpy(step, carry, xs, reverse=False):
    ys = {}
    for i in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[i] = step(carry, xs[i])
    return carry, np.stack([ys[i] for i in range(len(xs))])


INDICES = {
    "t": lambda t: t,
    "from the end": lambda t: -1 - t,
    "every other": lambda t: 2 * t + 1,
    "held at the end": lambda t: np.minimum(t + 40, T - 1),
    "round and round": lambda t: t % 7,
}


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", INDICES)
def test_reading_by_the_counter(name, reverse, somewhere):
    def smoothed(scan, y):
        def step(c, t):
            return (np.sin(c) + y[:, INDICES[name](t)],) * 2

        return scan(step, y[:, 0], np.arange(T // 2), reverse=reverse)

    program = lm.compile(lambda y: smoothed(lm.scan, y))
    for ours, theirs in zip(
        program(somewhere.put(SERIES)), smoothed(in_numpy, SERIES), strict=True
    ):
        np.testing.assert_allclose(somewhere.get(ours), theirs, atol=1e-12)
    is_even = name in ("t", "from the end", "every other")
    assert is_even == (not instructions(program, SERIES) & {"gather", "lookup", "pick"})


def test_a_counter_past_the_end_still_fails_at_its_step():
    def total(y):
        return lm.fori_loop(0, T + 1, lambda t, c: c + y[:, t], y[:, 0])

    with pytest.raises(IndexError, match=f"step {T}"):
        lm.compile(total)(SERIES)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("method", ["set", "add", "max"])
@pytest.mark.parametrize("name", INDICES)
def test_updating_by_the_counter(name, method, reverse):
    def recorded(y):
        def step(state, t):
            c, kept = state
            c = lm.sin(c) + y[:, t]
            return (c, getattr(kept.at[:, INDICES[name](t)], method)(c)), None

        return lm.scan(step, (y[:, 0], y), lm.arange(T // 2), reverse=reverse)[0][1]

    expected, c = SERIES.copy(), SERIES[:, 0]
    for t in range(T // 2)[:: -1 if reverse else 1]:
        c, row = np.sin(c) + SERIES[:, t], expected[:, INDICES[name](t)]
        row[...] = {"set": c, "add": row + c, "max": np.maximum(row, c)}[method]
    np.testing.assert_allclose(lm.compile(recorded)(SERIES), expected, atol=1e-12)
    assert "loop" not in kinds(recorded, SERIES)


def test_a_table_that_the_loop_reads_back_stays_in_it():
    def fibonacci(first):
        return lm.fori_loop(2, T, lambda t, f: f.at[t].set(f[t - 1] + f[t - 2]), first)

    assert lm.compile(fibonacci)(np.eye(T, dtype=int)[1])[-1] == 956722026041


@pytest.mark.parametrize("method", ["set", "add"])
def test_a_sum_of_updates_of_zeros_is_one_update(method):
    def spread(y):
        def step(total, t):
            return total + getattr(lm.zeros(y.shape[::-1]).at[:, t % 7], method)(
                2 * y[:, t].T
            ).T, None

        return lm.scan(step, y, lm.arange(T))[0]

    expected = SERIES.copy()
    np.add.at(expected, (slice(None), np.arange(T) % 7), 2 * SERIES)
    np.testing.assert_allclose(lm.compile(spread)(SERIES), expected, atol=1e-12)
    assert "loop" not in kinds(spread, SERIES)


@pytest.mark.parametrize("extent", [4, T])
@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x.reshape(2, -1),
        lambda x: x[::-1],
        lambda x: x[:, :1],
    ],
)
def test_terms_go_into_a_carry_one_by_one(arrange, extent):
    terms = np.array([[1e308, 1e20], [1e308, 1]])
    first = np.zeros((extent, 2))
    first[1] = -terms[0]

    def total(first, terms):
        def step(t, c):
            return c + arrange(lm.zeros((extent, 2)).at[0 * t + 1].add(terms[t]))

        return lm.fori_loop(0, 2, step, first)

    expected = arrange(np.where(first != 0, terms[1], 0))
    np.testing.assert_array_equal(lm.compile(total)(arrange(first), terms), expected)


@pytest.mark.parametrize("read", [lambda x, t, k: x[t + k], lambda x, t, k: x[k:][t]])
def test_more_reads_than_a_loop_may_have_operands(read):
    def filtered(scan, x):
        return scan(
            lambda c, t: (c + sum(read(x, t, k) for k in range(1030)), c), x[0], np.arange(3)
        )

    x = np.arange(1040.0)
    assert lm.compile(lambda x: filtered(lm.scan, x))(x)[0] == filtered(in_numpy, x)[0]


def kalman(scan, xp, h, y):
    def step(state, row):
        mean, p = state
        gain = xp.linalg.solve(h @ p @ h.T + np.eye(2), h @ p)
        mean = mean + (row - mean @ h.T) @ gain
        return (mean, p - p @ h.T @ gain + np.eye(6)), mean

    (_, p), means = scan(step, (np.zeros((BATCH, 6)), h.T @ h), y.swapaxes(0, 1))
    return p, means


def test_a_covariance_that_a_batch_shares_gets_a_loop_of_its_own():
    h, program = draw.standard_normal((2, 6)), lm.compile(lambda h, y: kalman(lm.scan, lm, h, y))
    expected = kalman(in_numpy, np, h, SERIES)
    for ours, theirs in zip(program(h, SERIES, check=False), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)
    loops = [
        step.batch for step in lm.plan(program, h, SERIES, check=False).steps if step.iterations
    ]
    assert loops == [1, BATCH]


def test_what_one_scan_stacks_for_another_is_computed_again():
    def there_and_back(scan, y):
        def forward(c, row):
            return np.sin(c) + row, np.cos(c[..., None] * np.arange(8)) * row[..., None]

        def backward(c, wide):
            return c * wide[..., 1] + wide.sum(-1), c

        last, wides = scan(forward, y[:, 0], y.swapaxes(0, 1))
        return scan(backward, last, wides, reverse=True)[0]

    program = lm.compile(lambda y: there_and_back(lm.scan, y), check=False)
    np.testing.assert_allclose(program(SERIES), there_and_back(in_numpy, SERIES), atol=1e-9)
    assert program.plan(SERIES).memory["cpu"].intermediates < 2 * SERIES.nbytes


def test_a_loop_of_one_step_does_not_keep_another_from_fusing():
    def nested(y):
        def step(c, row):
            c, each = lm.scan(lambda c, x: (c * x, c), c, row[None])
            return lm.sin(c) + each[0], None

        return lm.scan(step, y[:, 0], y.swapaxes(0, 1))[0]

    expected, _ = in_numpy(lambda c, x: (np.sin(c * x) + c, c), SERIES[:, 0], SERIES.swapaxes(0, 1))
    np.testing.assert_allclose(lm.compile(nested)(SERIES), expected, atol=1e-6)
    assert kinds(nested, SERIES) == ["region"]


def test_empty_arrays_do_not_keep_a_loop_from_fusing():
    def controlled(y, gain, inputs):
        return lm.scan(
            lambda c, u: (lm.concat([lm.sin(c), c[:, :0]], axis=1) + gain @ u, u), y[:, 0], inputs
        )

    args = SERIES, np.ones((2, 0)), np.ones((2, 0))
    last, stacked = lm.compile(controlled)(*args)
    np.testing.assert_allclose(last, np.sin(np.sin(SERIES[:, 0])))
    assert stacked.shape == (2, 0)
    assert "loop" not in kinds(controlled, *args)


@pytest.mark.parametrize("seed", range(150))
def test_constant_indices_pick_what_numpy_does(seed):
    """Most are evenly spaced, and so become views and assemblies."""
    choose = random.Random(seed)
    x = np.random.default_rng(seed).standard_normal((3, 5, 6, 2))
    grid = np.indices([choose.randint(1, 3) for _ in range(choose.randint(0, 2))])

    def indices(extent):
        steps = np.array([choose.choice([0, 0, 1, 1, -1, 2]) for _ in grid], int)
        found = (choose.randrange(extent) + np.tensordot(steps, grid, 1)) % extent
        return np.asarray(found - extent * choose.randint(0, 1))

    key = tuple(choose.choice([slice(None), indices(extent)]) for extent in x.shape)

    def f(x):
        picked = x[key]
        return picked, x.at[key].add(2 * picked), lm.zeros_like(x).at[key].set(picked)

    added, replaced = x.copy(), np.zeros_like(x)
    np.add.at(added, key, 2 * x[key])
    replaced[key] = x[key]
    for ours, theirs in zip(lm.compile(f)(x), (x[key], added, replaced), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-14, strict=True)


def test_a_diagonal_by_indices_is_a_view():
    def log_diagonal(a):
        return lm.log(lm.linalg.cholesky(a).mT[:, np.arange(3), np.arange(3)])

    a = np.tile(np.diag([1.0, 4, 9]), (BATCH, 1, 1))
    np.testing.assert_allclose(lm.compile(log_diagonal)(a)[7], np.log([1, 2, 3]))
    assert instructions(log_diagonal, a) == {"potrf", "log"}


@pytest.mark.parametrize("right", [False, True])
@pytest.mark.parametrize("sides", [(BATCH,), (2, BATCH), (BATCH, 2), (2, 70, 3)])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_many_right_hand_sides_are_a_batch(batch, sides, right):
    a = np.tril(draw.standard_normal((*batch, 3, 3))) + 4 * np.eye(3)
    b = draw.standard_normal((*batch, *sides, 3) if right else (*batch, 3, *sides))
    flat = (*batch, -1, 3) if right else (*batch, 3, -1)

    def solved(a, b):
        return lm.sin(lm.linalg.trsm(a, lm.cos(b).reshape(flat), rightside=right).reshape(b.shape))

    inverse, given = np.linalg.inv(a), np.cos(b).reshape(flat)
    expected = np.sin(given @ inverse if right else inverse @ given).reshape(b.shape)
    np.testing.assert_allclose(lm.compile(solved)(a, b, check=False), expected, atol=1e-14)
    assert batch or kinds(solved, a, b, check=False) == ["region"]


def test_identities_change_no_bit():
    x = np.array([0.0, -0.0, 5e-324, 1e-308, 3.0, 1.7e308, np.inf, np.nan])

    def f(x):
        return x / 2, x / -0.25, x / 1, x / 3, x - 0.0, x - -0.0, -(-x)  # noqa: B002

    with np.errstate(over="ignore"):
        for ours, theirs in zip(lm.compile(f)(x), f(x), strict=True):
            assert ours[:-1].tobytes() == theirs[:-1].tobytes()
    assert instructions(lambda x: lm.sin(-(-x) / 1 - 0.0) / 4, x) == {"sin", "multiply"}  # noqa: B002
