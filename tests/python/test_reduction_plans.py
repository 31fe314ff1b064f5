"""How reductions, running sums and sorts are planned, and their gradients at the hard points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from conftest import Host
from differences import check_gradient
from plans import intermediates, steps, work

NAMES = "max min argmax argmin prod var std all any count_nonzero cumsum cumprod diff sort argsort"
ALONG_AN_AXIS = {
    **{name: getattr(lm, name) for name in NAMES.split()},
    "norm": lm.linalg.norm,
    "softmax": lm.special.softmax,
}
each_function = pytest.mark.parametrize("f", ALONG_AN_AXIS.values(), ids=ALONG_AN_AXIS)


def unread(*shape, dtype=np.float64):
    """For a plan. Its pages are never touched."""
    return np.empty(shape, dtype)


@each_function
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_core_axis_fuses_with_its_gradient(f, dtype):
    def each(x):
        return lm.sin(lm.astype(f(lm.tanh(x), axis=1), dtype))

    x = unread(1000, 6, 3, dtype=dtype)
    keeps = each(np.ones((1, 6, 3))).ndim == 3
    for program in each, lm.grad(lambda x: lm.sum(each(x) * lm.sum(x * x, 1, keepdims=keeps))):
        assert [step.kind for step in steps(program, x)] == ["region"]


@each_function
def test_a_scan_stays_one_region(f):
    def step(h, t):
        y = lm.astype(f(h * t, axis=-1), float)
        return lm.sin(h + (y if y.ndim == 1 else y[:, 0])[:, None]), ()

    def run(h, times):
        return lm.scan(step, h, times)[0]

    rng = np.random.default_rng(0)
    h, times = rng.standard_normal((100, 5)), rng.standard_normal(4)
    assert [step.iterations for step in steps(run, h, times)] == [4]
    unrolled = lm.compile(lambda h: [h := step(h, t)[0] for t in times][-1])
    assert_allclose(lm.compile(run)(h, times), unrolled(h), atol=1e-12)


def test_an_extreme_and_its_position_are_one_instruction():
    def best(x):
        return lm.max(x, 1) + lm.astype(lm.argmax(x, 1), float)

    found = work(best, unread(1000, 5, 5))
    assert found.count("argmax") == 1
    assert "max" not in found


def test_an_extreme_over_the_batch_joins_the_region():
    def worst(a):
        return lm.max(lm.abs(lm.linalg.inv(a) @ a))

    (region,) = steps(worst, unread(1000, 4, 4))
    assert region.instructions[-1] == "batch-max"


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((10**7 + 1,), None),
        ((3000, 3001), None),
        ((10**6, 7), 0),
        ((7, 10**6), 1),
        ((10**5, 100), 1),
        ((100, 10**5), 0),
        ((10**4, 1009), 1),
    ],
    ids=str,
)
def test_an_extreme_needs_no_temporary(shape, axis):
    assert intermediates(lambda x: lm.max(x, axis), unread(*shape)) == 0


def test_an_extreme_between_long_axes_needs_little():
    x = unread(5000, 20_000)
    assert intermediates(lambda x: lm.min(x, 1), x) < x.nbytes / 100


@each_function
def test_a_long_axis_has_a_short_plan(f):
    most = 70 if f in (lm.sort, lm.argsort) else 30
    assert len(steps(lambda x: f(x, axis=0), unread(4_000_037))) <= most


@pytest.mark.parametrize("name", ["prod", "cumprod", "cumsum", "sort", "max"])
def test_gradients_along_a_long_axis(name):
    x = 1 + 0.05 * np.random.default_rng(1).standard_normal((2, 263))
    if name in ("sort", "max"):  # no step of the differences may reorder them
        x = np.random.default_rng(1).permutation(526).reshape(2, 263) / 100
    check_gradient(Host(), lambda x: getattr(lm, name)(x, axis=1), x)


def hessian(f, x):
    rows = [lm.grad(lambda x, i=i: lm.grad(f)(x)[i])(x) for i in range(len(x))]
    return np.array(rows)


@pytest.mark.parametrize("zeros", [0, 1, 2, 3])
def test_products_with_zeros(zeros):
    x = np.array([2.0, 3, 5, 7])
    x[1 : 1 + zeros] = 0

    def without(count, *left_out):
        is_term = max(left_out) < count and len(set(left_out)) == len(left_out)
        return np.delete(x[:count], left_out).prod() if is_term else 0

    for f, counts in (lm.prod, [4]), (lambda x: lm.sum(lm.cumprod(x)), [1, 2, 3, 4]):
        assert_array_equal(lm.grad(f)(x), [sum(without(n, i) for n in counts) for i in range(4)])
        want = [[sum(without(n, i, j) for n in counts) for j in range(4)] for i in range(4)]
        assert_array_equal(hessian(f, x), want)


def test_a_product_that_leaves_the_range_keeps_its_gradient(somewhere):
    x = np.array([[2.0**-600, 2.0**-700], [2.0**600, 2.0**700], [np.inf, 2]])
    assert_array_equal(somewhere.call(lm.grad(lambda x: lm.sum(lm.prod(x, 1))), x), x[:, ::-1])


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("length", [6, 300])
def test_the_gradient_of_a_sort_is_a_permutation(somewhere, length, descending):
    x = np.random.default_rng(2).choice([0.0, -0.0, 1, 1, -2], (3, length))
    weights = np.arange(1.0, length + 1)
    f = lm.grad(lambda x: lm.sum(lm.sort(x, descending=descending) * weights))
    order = np.argsort(-x if descending else x, stable=True)
    assert_array_equal(somewhere.call(f, x), weights[np.argsort(order)])


@pytest.mark.parametrize("length", [6, 1000])
def test_ties_share_the_gradient_over_all_axes(length):
    x = np.ones((2, length))
    x[0, :2] = x[1, -1] = 0
    assert_allclose(lm.grad(lm.min)(x), (x == 0) / 3)


@pytest.mark.parametrize(
    ("pick", "want"),
    [
        (lambda y: lm.cumsum(y)[1], [0.25, 0.5, 0, 0]),
        (lambda y: lm.cumprod(y)[1], [0.25, 1, 0, 0]),
        (lambda y: lm.sort(y)[2], [0.25, 0, 0, 0]),
        (lambda y: lm.prod(y.reshape(2, 2), 1)[0], [0.25, 1, 0, 0]),
        (lambda y: lm.linalg.norm(y.reshape(2, 2), axis=1)[0], [0.05**0.5, 0.05**0.5, 0, 0]),
    ],
)
def test_what_is_left_out_cannot_spoil_a_gradient(pick, want):
    assert_allclose(lm.grad(lambda x: pick(lm.sqrt(x)))(np.array([4.0, 1, 0, -1])), want)


def test_sums_that_are_added_up_leave_the_batch_in_one_region():
    def loss(a):
        return sum(((x - 0.5) ** 2).sum() for x in (lm.sin(a[:, 0]), a @ lm.cos(a)))

    plan = steps(lm.value_and_grad(loss), np.ones((1000, 3, 3)))
    assert sum("total" in step.instructions for step in plan) == 1
