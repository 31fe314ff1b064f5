"""Programs run as few regions as they should, and give what their operations do one by one."""

import re

import numpy as np
import pytest

import lamina as lm
import random_programs
from bench.programs import BY_NAME, LAMINA, LARGER_PROGRAMS, PROGRAMS
from lamina import linalg as la
from plans import in_a_row, intermediates, peak_bytes, steps


def leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [lm.to_host(tree) if isinstance(tree, lm.DeviceArray) else np.asarray(tree)]


def run(backend, f, *args, **kwargs):
    return leaves(f(*map(backend.put, args), **kwargs))


def definite(batch, n, dtype="float64"):
    a = np.random.default_rng(n).normal(size=(*batch, n, n))
    return (a @ a.mT / n + np.eye(n)).astype(dtype)


def assert_agree(fused, unfused, tolerance):
    for x, y in zip(fused, unfused, strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        assert np.abs(x - y).max() <= tolerance * max(1, np.abs(y).max())


def check_random_program(backend, seed, length):
    dtype, tolerance = ("float32", 2e-4) if seed % 4 == 1 else ("float64", 1e-11)
    program, args = random_programs.draw(seed, dtype, length)
    f = lm.value_and_grad(program, (0, 1, 2, 3), has_aux=True) if seed % 2 else lm.compile(program)
    fused = run(backend, f, *args)
    lm.configure(fusion="off")
    assert_agree(fused, leaves(f(*args)), tolerance)


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_agree_fused_and_unfused(backend, seed):
    check_random_program(backend, seed, length=3)


@pytest.mark.parametrize("seed", range(100, 200))
def test_long_random_programs_agree_on_the_cpu(seed):
    check_random_program(type("Host", (), {"put": staticmethod(np.asarray)}), seed, length=8)


@pytest.mark.parametrize("program", PROGRAMS + LARGER_PROGRAMS, ids=lambda program: program.name)
def test_benchmark_programs_agree_fused_and_unfused(somewhere, program):
    args = program.inputs(259, "float64")
    f = lm.value_and_grad(program.loss(LAMINA), program.argnums)
    fused = run(somewhere, f, *args)
    lm.configure(fusion="off")
    assert_agree(fused, leaves(f(*args)), 1e-10)


# The steps on the whole batch, for the value and with the gradient. A loop's gradient is a second
# loop, and the mean's gradient needs the mean.
PASSES = {"kalman-filter 4x2": (1, 2), "log-euclidean 8x8": (1, 2)}


@pytest.mark.parametrize("batch", [7, 1000])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_each_program_passes_over_its_batch_once(program, batch):
    if program.name.startswith("mixture") and batch < 100:
        batch = 100  # or the components would be as much of a batch as the points
    lm.configure(engine="own")
    args = program.inputs(batch, "float32")
    functions = program.function(LAMINA), lm.grad(program.loss(LAMINA), program.argnums)
    for f, expected in zip(functions, PASSES.get(program.name, (1, 1)), strict=True):
        plan = steps(f, *args)
        assert all(step.kind == "region" for step in plan), plan
        assert sum(step.batch == batch for step in plan) == expected, plan


@pytest.mark.parametrize("name", ["kalman-step 8x4", "vecchia n=16", "mixture d=8 k=8"])
def test_memory_does_not_grow_with_the_batch(name):
    lm.configure(threads=2)  # each has scratch of its own
    program = BY_NAME[name]
    f = lm.value_and_grad(program.loss(LAMINA), program.argnums)
    batches = 40_000, 200_000  # both are cut into as many shares as any batch is
    short, long = (peak_bytes(f, *program.inputs(batch, "float32")) for batch in batches)
    assert long <= 1.1 * short < 1.1e6


def test_a_sum_of_a_scans_outputs_needs_no_memory():
    def f(x, weights):
        return lm.scan(lambda h, w: (lm.tanh(h @ w), (h * h).sum(-1)), x, weights)[1].sum()

    x, weights = np.ones((5000, 3)), np.ones((80, 3, 3)) / 4
    assert intermediates(f, x, weights) in (0, 256)


def test_small_steps_fuse_beside_large_ones():
    def f(a, big):
        return la.sumlogdiag(la.cholesky(a * lm.sum(la.inv(big) ** 2) + a.mT))

    plan = steps(f, definite((500,), 4), definite((), 400))
    assert plan[-1].batch == 500
    assert in_a_row("multiply add potrf sumlog", plan[-1].instructions)


def test_a_cholesky_factor_is_multiplied_as_a_triangle():
    (step,) = steps(lambda a: a @ la.cholesky(a), definite((100,), 6))
    assert in_a_row("potrf trmm", step.instructions)


def test_sums_over_the_batch_repeat_and_are_accurate(somewhere):
    x = np.random.default_rng(0).uniform(0, 1, (1_000_003, 2, 3)).astype("float32")
    f = lm.compile(lambda x: (((x + 1) * x).sum(0), lm.sqrt(x).sum()))
    first = run(somewhere, f, x)
    exact = ((x + 1.0) * x.astype(float)).sum(0), np.sqrt(x.astype(float)).sum()
    for threads in 1, 2, 5:
        lm.configure(threads=threads)
        for result, earlier, expected in zip(run(somewhere, f, x), first, exact, strict=True):
            np.testing.assert_array_equal(result, earlier)
            np.testing.assert_allclose(result, expected, rtol=2e-7)


def test_a_failed_matrix_spoils_only_its_own_results_and_sums(backend):
    a, b = definite((90,), 4), definite((90,), 4)
    a[61] = -a[61]

    @lm.compile
    def f(a, b):
        each = la.sumlogdiag(la.cholesky(a @ b @ a @ b @ a))
        return each, each.sum(), la.inv(b).sum(0)

    with pytest.raises(np.linalg.LinAlgError, match=r"cholesky.*\(61,\)") as caught:
        run(backend, f, a, b)
    assert caught.value.index == (61,)
    each, total, other = run(backend, f, a, b, check=False)
    assert np.flatnonzero(np.isnan(each)).tolist() == [61]
    assert np.isnan(total)
    np.testing.assert_allclose(other, np.linalg.inv(b).sum(0), rtol=1e-12)


def test_the_first_failure_is_that_of_the_programs_order(somewhere):
    """The shared matrix is inverted ahead of the region, though the program does so later."""
    a = definite((80,), 3)
    a[40] = -1
    f = lm.compile(lambda a, w: la.cholesky(a) @ la.inv(w))
    with pytest.raises(np.linalg.LinAlgError, match=r"cholesky.*\(40,\)"):
        run(somewhere, f, a, np.zeros((3, 3)))


def test_a_failure_in_a_layer_is_named(somewhere):
    a = definite((100, 3), 4)
    a[57, 2, 1, 1] = -1
    f = lm.compile(lambda a: lm.logsumexp(la.sumlogdiag(la.cholesky(a)), axis=1))
    assert len(steps(f, a)) == 1
    with pytest.raises(np.linalg.LinAlgError, match=r"\(57, 2\)"):
        run(somewhere, f, a)


@pytest.mark.parametrize(("reverse", "step"), [(False, 2), (True, 4)])
def test_a_failure_in_a_fused_loop_names_its_step(somewhere, reverse, step):
    xs = definite((6, 70), 2)
    xs[2, 66] = xs[4, 9] = -1

    @lm.compile
    def f(xs):
        return lm.scan(lambda c, x: (c + la.cholesky(x), ()), xs[0], xs, reverse=reverse)[0]

    assert len(steps(f, xs)) == 1
    with pytest.raises(np.linalg.LinAlgError, match=f"step {step} .*{9 if reverse else 66}"):
        run(somewhere, f, xs)


def test_a_fused_take_checks_its_indices(somewhere):
    table, rows = np.arange(20.0).reshape(10, 2), np.arange(300).reshape(100, 3) % 19 - 10
    f = lm.compile(lambda table, rows: (lm.take(table, rows, axis=0) ** 2).sum((1, 2)))
    assert len(steps(f, table, rows)) == 1
    expected = (table[rows] ** 2).sum((1, 2))
    np.testing.assert_array_equal(run(somewhere, f, table, rows)[0], expected)
    rows = rows.copy()
    rows[71, 2] = 10
    with pytest.raises(IndexError, match=r"\(71, 2\)"):
        run(somewhere, f, table, rows)
    expected[71] = np.nan
    np.testing.assert_array_equal(run(somewhere, f, table, rows, check=False)[0], expected)


def test_a_region_with_too_many_operands_is_split():
    xs = list(np.random.default_rng(0).normal(size=(300, 70, 2, 2)))
    f = lm.compile(lambda xs: [lm.abs(x @ xs[0]) for x in xs])
    assert "too many operations" in steps(f, xs)[0].reason
    np.testing.assert_allclose(f(xs), np.abs(np.array(xs) @ xs[0]), rtol=0, atol=1e-14)


def test_subnormal_numbers_are_flushed_only_on_request():
    x = np.full(100, -100, "float32")
    assert (lm.exp(x) > 0).all()
    lm.configure(subnormals="flush")
    assert (lm.exp(x) == 0).all()
    assert (np.exp(x) > 0).all()  # the caller's mode is as it was


@pytest.mark.gpu
def test_a_new_batch_size_compiles_nothing_and_no_name_reaches_the_source():
    def loss(secret_name, w):
        return la.sumlogdiag(la.cholesky(secret_name @ w @ secret_name.mT)).mean()

    def sources(batch):
        args = lm.to_device(definite((batch,), 3)), lm.to_device(definite((), 3))
        text = lm.explain(lm.grad(loss, (0, 1)), *args, source=True)
        return re.findall(r"^typedef.*?^}", text, re.MULTILINE | re.DOTALL)

    assert sources(300) == sources(100_001)
    assert "lane_potrf" in "".join(sources(300))
    assert "secret" not in "".join(sources(300))


@pytest.mark.gpu
def test_a_region_that_would_leave_shared_memory_is_split():
    def mix(lows):
        total = sum(lows)
        return sum(abs(low - total) for low in lows)

    def f(*factors):
        return mix([la.cholesky(a) for a in factors])

    factors = [definite((300,), 48) + i * np.eye(48) for i in range(16)]
    placed = [lm.to_device(a) for a in factors]
    text = lm.explain(f, *placed, source=True)
    assert "it would hold too much at once" in [step.reason for step in steps(f, *placed)]
    assert set(re.findall(r"SLOTS_ARE_SHARED (\d)", text)) == {"1"}
    expected = mix([np.linalg.cholesky(a) for a in factors])
    assert_agree(leaves(lm.compile(f)(*placed)), [expected], 1e-13)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(5, 47, 3), (24, 24, 16), (33, 9, 38), (40, 41, 17), (48, 7, 47)]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_that_no_block_divides(somewhere, dtype, m, n, k):
    """Small whole numbers make every sum exact. An infinity must reach only its own line."""

    def f(a, b, c):
        return abs(2 * (a @ b) - c), abs(a @ a.mT), abs(b.mT @ a.mT[:, :, ::-1])

    rng = np.random.default_rng(m)
    args = [rng.integers(1, 9, (259, *core)).astype(dtype) for core in [(m, k), (k, n), (m, n)]]
    args[0][-1, -1, -1] = args[1][3, 0, -1] = np.inf
    with np.errstate(invalid="ignore"):
        expected = f(*args)
    for result, value in zip(run(somewhere, lm.compile(f), *args), expected, strict=True):
        np.testing.assert_array_equal(result, value)


def test_masks_fuse_in_either_dtype(somewhere):
    rng = np.random.default_rng(0)
    ys, seen = rng.normal(size=(9, 100, 3)), rng.uniform(size=(9, 100, 3)) < 0.7

    @lm.compile
    def f(ys, seen):
        def step(mean, x):
            y, is_seen = x
            return lm.where(is_seen & ~(y > 1), (mean + y) / 2, mean), ()

        return lm.scan(step, ys[0], (ys, seen))[0]

    expected = ys[0]
    for y, is_seen in zip(ys, seen, strict=True):
        expected = np.where(is_seen & ~(y > 1), (expected + y) / 2, expected)
    for dtype in "float32", "float64":
        (step,) = steps(f, ys.astype(dtype), seen)
        assert (step.kind, step.iterations) == ("region", 9)
        np.testing.assert_allclose(
            run(somewhere, f, ys.astype(dtype), seen)[0], expected, atol=1e-6
        )


def test_a_loops_sum_over_the_batch_may_start_from_anything(somewhere):
    xs = np.random.default_rng(0).normal(size=(5, 100, 3))
    f = lm.compile(lambda xs, w: lm.scan(lambda t, x: (t / 2 + (x * x).sum(0), ()), w, xs)[0])
    expected = start = np.array([1.0, -2, 3])
    for x in xs:
        expected = expected / 2 + (x * x).sum(0)
    assert len(steps(f, xs, start)) == 1
    np.testing.assert_allclose(run(somewhere, f, xs, start)[0], expected, rtol=1e-14)


def test_what_would_be_slower_in_a_region_stays_out():
    def shared_carry(p, x):
        return lm.scan(lambda c, _: ((la.inv(c[0]), c[1] @ c[0]), ()), (p, x), length=4)[0]

    assert steps(shared_carry, definite((), 8), np.ones((5000, 8)))[2].kind == "loop"
    plan = steps(lambda x, w: lm.tanh(x @ w), np.ones((5000, 48)), np.ones((48, 48)))
    assert plan[0].kind == "gemm"


def test_a_wide_shared_matrix_stays_in_a_region_that_has_heavier_work():
    lm.configure(engine="own")
    program = BY_NAME["kalman-filter 32x16"]
    (step,) = steps(program.function(LAMINA), *program.inputs(300, "float32"))
    assert (step.kind, step.iterations) == ("region", 100)

    def apart(x, w, a):
        return lm.tanh(x @ w), lm.tanh(a @ a)

    plan = steps(apart, np.ones((5000, 32)), np.ones((32, 32)), np.ones((9000, 16, 16)))
    assert any(step.kind == "gemm" for step in plan)


@pytest.mark.parametrize("batch", [2, 64, 1003])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_recurrent_matrixs_gradient_is_totalled_in_the_loop(backend, batch, reverse):
    def loss(w, v, h, xs):
        def step(h, x):
            return lm.tanh(h @ w + lm.matvec(v, x)), None

        return (lm.scan(step, h, xs, reverse=reverse)[0] ** 2).sum() / 2

    rng = np.random.default_rng(batch)
    w, v, h, xs = (rng.normal(size=s) / 2 for s in [(7, 7), (7, 5), (batch, 7), (6, batch, 5)])
    ordered, hs = xs[::-1] if reverse else xs, [h]
    for x in ordered:
        hs.append(np.tanh(hs[-1] @ w + x @ v.T))
    of_h, of_w, of_v = hs[-1], 0, 0
    for t in reversed(range(len(xs))):
        inner = of_h * (1 - hs[t + 1] ** 2)
        of_h, of_w, of_v = inner @ w.T, of_w + hs[t].T @ inner, of_v + inner.T @ ordered[t]

    f = lm.grad(loss, (0, 1))
    assert_agree(run(backend, f, w, v, h, xs), [of_w, of_v], 1e-13)
    lm.configure(engine="own")
    assert batch < 64 or any(each.repeated.count("total") >= 2 for each in steps(f, w, v, h, xs))


@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("decay", [1, 0.5])
def test_outer_products_that_a_loop_carries(somewhere, start, decay):
    def f(xs):
        def step(so_far, x):
            return decay * so_far + lm.einsum("bki,bkj->kij", x, lm.sin(x)), None

        zeros = lm.zeros_like(xs[0, 0, :, :, None] * xs[0, 0, :, None])
        return lm.scan(step, zeros + start if start else zeros, xs)[0]

    xs = np.random.default_rng(0).normal(size=(4, 301, 2, 3))
    expected = np.einsum("t,tbki,tbkj->kij", decay ** np.arange(4.0)[::-1], xs, np.sin(xs))
    assert_agree(run(somewhere, lm.compile(f), xs), [expected + start * decay**4], 1e-13)
