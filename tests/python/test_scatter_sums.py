"""Sums by index: their bits, their accuracy and their memory; and a table's gradient in a scan."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from differences import check_gradient
from plans import peak_bytes, steps

add_rows = lm.compile(lambda x, rows, values: x.at[rows].add(values))


def exact_sums(x, rows, values):
    sums = x.astype(np.longdouble)
    np.add.at(sums, rows, values)
    return sums


def with_a_popular_row(rng, extent, count):
    return np.where(rng.random(count) < 0.5, extent // 3, rng.integers(extent, size=count))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("extent", [1, 5, 3000, 400_000])
def test_sums_neither_drift_nor_change(somewhere, extent, dtype):
    """A plain float32 sum of these would be off in its fourth digit. The columns' scales differ."""
    rng, count = np.random.default_rng(extent), 200_000
    x = np.zeros((extent, 3), dtype)
    rows = with_a_popular_row(rng, extent, count)
    values = np.stack(
        [np.full(count, 0.1), 1e-20 * rng.random(count), -1e20 * rng.random(count)], 1
    )
    values = values.astype(dtype)
    got = somewhere.call(add_rows, x, rows, values)
    assert_allclose(got, exact_sums(x, rows, values), rtol=2e-6 if dtype == "float32" else 1e-11)
    for threads in 1, 2, 5:
        lm.configure(threads=threads)
        assert_array_equal(somewhere.call(add_rows, x, rows, values), got)


def test_the_cpu_adds_in_order():
    rng = np.random.default_rng(3)
    rows, values = rng.integers(0, 5000, 40_000), rng.normal(size=(2, 40_000, 3))
    want = rng.normal(size=(2, 5000, 3))
    lm.configure(threads=3)
    got = lm.compile(lambda x, i, v: x.at[:, i].add(v))(want, rows, values)
    np.add.at(want, (slice(None), rows), values)
    assert_array_equal(got, want)


@pytest.mark.parametrize("how", ["set", "add", "max"])
def test_computed_values_are_scattered_a_chunk_at_a_time(somewhere, how):
    def f(x, rows, t):
        return getattr(x.at[rows], how)(t[:, None] * (x[0] + 1))

    rng, count = np.random.default_rng(0), 500_000
    x, t = rng.random((50, 16), "float32"), rng.random(count, "float32")
    rows = rng.integers(49, size=count, dtype="int32")
    want, values = x.astype(float), (t[:, None] * (x[0] + 1)).astype(float)
    if how == "set":
        want[rows] = values
    else:
        {"add": np.add, "max": np.maximum}[how].at(want, rows, values)
    assert_allclose(somewhere.call(lm.compile(f), x, rows, t), want, rtol=2e-7)
    assert peak_bytes(f, x, rows, t) < 10 << 20

    rows[-2] = 50
    with pytest.raises(IndexError, match=rf"the index at \({count - 2},\)"):
        somewhere.call(lm.compile(f), x, rows, t)


def test_the_gradient_of_a_large_table_needs_no_copy_of_it():
    table, rows = np.zeros((1 << 20, 8), "float32"), np.zeros(5000, int)
    slope = lm.grad(lambda table, rows: lm.sin(table[rows]).sum())
    assert [step.kind for step in steps(slope, table, rows)] == ["region", "scatter"]
    assert peak_bytes(slope, table, rows) < table.nbytes / 8


# ---- A table that a scan reads ----

READS = {
    "a row": lambda table, i: table[i[0]],
    "rows": lambda table, i: table[i].sum(0),
    "two indices": lambda table, i: table[i[0], (i[1] > 0).astype(int)],
    "a column": lambda table, i: table[i[0], 1] * table.T[:, i[1]],
    "a fixed row too": lambda table, i: table[i[0]] * table[7],
    "along an axis": lambda table, i: lm.take_along_axis(table, i[None], 0)[0],
    "chosen": lambda table, i: lm.where(i[0] > 9, lm.sqrt(table[i[1]] ** 2 + 1), 0),
    "in a scan": lambda table, i: lm.scan(lambda s, k: (s * table[k], None), lm.ones(2), i)[0],
}


def scanned(read, is_carried=False):
    def loss(table, indices):
        def step(carry, i):
            state = lm.tanh(carry[0] + read(carry[1] if is_carried else table, i))
            return (state, carry[1]), state

        (_, last), states = lm.scan(step, (lm.zeros(2), table if is_carried else 0.0), indices)
        return lm.sum(states**2) + lm.sum(lm.sin(last))

    return loss


def table_and_indices():
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 2)), rng.integers(-300, 300, (6, 2)) // [1, 100]


@pytest.mark.parametrize("name", READS)
def test_a_tables_gradient_in_a_scan(somewhere, name):
    table, indices = table_and_indices()
    check_gradient(somewhere, lambda table: scanned(READS[name])(table, indices), table)


def test_a_table_that_is_carried_or_read_whole(somewhere):
    table, indices = table_and_indices()
    losses = scanned(READS["a row"], True), scanned(lambda t, i: t[i[0]] * t.mean())
    check_gradient(somewhere, lambda table: tuple(loss(table, indices) for loss in losses), table)


@pytest.mark.parametrize("name", READS)
def test_no_step_of_the_scan_handles_the_whole_table(name):
    """Otherwise the table's gradient would be carried, in scratch memory or in a tile."""
    table, indices = np.zeros((1 << 20, 2)), np.zeros((100, 2), int)
    text = lm.explain(lm.grad(scanned(READS[name])), table, indices, stages=True)
    loops = [line for line in text.splitlines() if " = loop" in line]
    assert loops
    assert not any(str(len(table)) in line.partition(" = ")[0] for line in loops)


def test_an_entry_that_no_step_reads_may_have_an_infinite_slope(somewhere):
    def loss(table, indices):
        roots = lm.sqrt(table)
        return lm.scan(lambda s, i: (s + roots[i], None), 0.0, indices)[0]

    got = somewhere.call(lm.grad(loss), np.array([0.0, 4, 1]), np.array([1, 2, 1]))
    assert_array_equal(got, [0, 0.5, 0.5])


def test_a_long_scan_and_its_gradient_are_two_regions_and_a_scatter(somewhere):
    def loss(table, indices):
        start = lm.zeros((), table.dtype)
        return lm.scan(lambda s, i: (s + table[i] ** 2, None), start, indices)[0]

    rng, length = np.random.default_rng(0), 50_000
    table, indices = rng.normal(size=length).astype("f4"), with_a_popular_row(rng, length, length)
    slope = lm.value_and_grad(loss)
    want = 2.0 * table * np.bincount(indices, minlength=length)
    assert_allclose(somewhere.call(slope, table, indices)[1], want, rtol=2e-7)
    assert [step.kind for step in steps(slope, table, indices)].count("scatter") == 1
    assert "loop" not in [step.kind for step in steps(slope, table, indices)]
