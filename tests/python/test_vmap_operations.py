"""Every operation under vmap, with each choice of which inputs are mapped, against a loop."""

import itertools

import numpy as np
import pytest

import lamina as lm
from differences import as_scalar
from lamina import linalg as la
from mapped import as_tuple, assert_same, loop
from test_gradients import CASES, graded, normal, spread

SIZE = 3  # as many axes of the cases are, so that a mix-up raises nothing


def choices_of_axes(count):
    """Every input mapped, along its last axis; and each alone, along its first."""
    alone = [tuple(0 if i == k else None for i in range(count)) for k in range(count)]
    return [(-1,) * count, *alone[: count if count > 1 else 0]]


def near(x, axis, size=SIZE):
    """Items that are within 2% of x, and so stay in its function's domain."""
    if axis is None:
        return x
    items = x * np.random.default_rng(x.size).uniform(0.98, 1.02, (size, *x.shape))
    return np.ascontiguousarray(np.moveaxis(items, 0, axis))


def joined(per_item, in_axes):
    """The gradients of a sum over the items, from each item's own."""
    pairs = zip(per_item, in_axes, strict=True)
    return [g.sum(0) if axis is None else np.moveaxis(g, 0, axis) for g, axis in pairs]


@pytest.mark.parametrize("name", CASES)
def test_values_and_two_derivatives(somewhere, name):
    f, item = CASES[name]
    f, everything = as_tuple(f), tuple(range(len(item)))
    loss = as_scalar(f)
    gradient = lm.grad(loss, everything)
    slope = as_scalar(gradient, seed=1)
    reference = lm.compile(lambda *xs: (f(*xs), gradient(*xs), lm.grad(slope, everything)(*xs)))

    for in_axes in choices_of_axes(len(item)):

        def mapped(*xs, in_axes=in_axes):
            def of_total(g):
                return lm.grad(lambda *xs: lm.sum(lm.vmap(g, in_axes)(*xs)), everything)(*xs)

            each = *lm.vmap(f, in_axes)(*xs), *lm.vmap(gradient, in_axes)(*xs)
            return *each, *of_total(loss), *of_total(slope)

        args = tuple(map(near, item, in_axes))
        each, n = (
            loop(lambda *xs: somewhere.call(as_tuple(reference), *xs), in_axes, *args),
            len(item),
        )
        want = *each[:-n], *joined(each[-2 * n : -n], in_axes), *joined(each[-n:], in_axes)
        assert_same(somewhere.call(lm.compile(mapped), *args), want)


@pytest.mark.parametrize("name", list(CASES)[::2])
def test_nested_batches_of_one_item_and_of_none(somewhere, name):
    f, item = CASES[name]
    f, everything = as_tuple(f), tuple(range(len(item)))
    both = lm.compile(lambda *xs: (*f(*xs), *lm.grad(as_scalar(f), everything)(*xs)))
    want = somewhere.call(both, *item)
    for batch in (2, 1), (0, 2):
        args = [np.broadcast_to(x, batch + x.shape).copy() for x in item]
        got = somewhere.call(lm.vmap(lm.vmap(both)), *args)
        assert_same(got, [np.broadcast_to(y, batch + y.shape) for y in want])


def check_each_choice(backend, f, *batches, rtol=1e-10):
    """Each argument is mapped along its first axis, or its first item is shared."""
    f = as_tuple(f)
    for in_axes in list(itertools.product([0, None], repeat=len(batches)))[:-1]:
        args = [x[0, ...] if axis is None else x for x, axis in zip(batches, in_axes, strict=True)]
        want = loop(lambda *xs: backend.call(f, *xs), in_axes, *args)
        assert_same(backend.call(lm.vmap(f, in_axes), *args), want, rtol)


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


def along(table, indices):
    return lm.take_along_axis(table, indices, 1)


INDEXING = {
    "take": (lambda x, i: lm.take(x, i, 1), (2, 5, 3), (4, 2)),
    "one index": (lambda x, i: x[i], (5, 3), ()),
    "two arrays": (lambda x, i: x[i, :, i[::-1]], (5, 2, 5), (4,)),
    "along the last axis": (along, (3, 5), (3, 4)),
    "along a middle axis": (along, (3, 5, 2), (3, 4, 2)),
    "along, with outer axes": (lambda x, i: lm.take_along_axis(x, i[None], 2), (2, 3, 5), (3, 4)),
    "a long table": (lambda x, i: x[i * 13], (70, 20), (30,)),
}


@pytest.mark.parametrize("name", INDEXING)
def test_mapped_indices(somewhere, name):
    f, table, indices = INDEXING[name]
    x, i = normal(SIZE, *table), integers(-5, 5, SIZE, *indices)
    loss = as_scalar(f)
    check_each_choice(somewhere, lm.compile(lambda x, i: (f(x, i), lm.grad(loss)(x, i))), x, i)

    shared = lm.grad(lambda x, i: lm.sum(lm.vmap(loss, (None, 0))(x, i)))
    [each] = loop(lambda x, i: somewhere.call(lm.grad(loss), x, i), (None, 0), x[0], i)
    assert_same([somewhere.call(shared, x[0], i)], [each.sum(0)])


@pytest.mark.parametrize("how", ["set", "add", "min", "max"])
@pytest.mark.parametrize(("extent", "count"), [(5, 3), (70, 40)], ids=["maps", "a step"])
def test_mapped_scatters(somewhere, how, extent, count):
    def update(x, i, v):
        return getattr(x.at[:, i], how)(v)

    f = lm.compile(lambda x, i, v: (update(x, i, v), *lm.grad(as_scalar(update), (0, 2))(x, i, v)))
    x, v = normal(SIZE, 2, extent, 3), normal(SIZE, count, 3)
    check_each_choice(somewhere, f, x, integers(-extent, extent, SIZE, count), v)


@pytest.mark.parametrize("length", [5, 100, 1000])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_lines_of_any_length(somewhere, length, dtype):
    def f(x, y):
        ordered = lm.sort(x)
        found = lm.searchsorted(ordered, y), lm.isin(y, x), lm.argsort(x, descending=True)
        extremes = x.max(), lm.argmin(x), lm.min(x[:, None] * y), lm.any(x > y[0])
        return ordered, lm.cumsum(x), lm.cumprod(lm.sign(x) + (x == 0)), *found, *extremes

    x, y = integers(-900, 900, SIZE, length), integers(-900, 900, SIZE, 4)
    check_each_choice(somewhere, lm.compile(f), x.astype(dtype), y.astype(dtype), rtol=0)


def test_more_long_lines_than_a_region_can_reduce(somewhere):
    x = normal(300, 700)
    got = somewhere.call(lm.vmap(lm.value_and_grad(lm.max)), x)
    assert_same(got, (x.max(1), 1.0 * (x == x.max(1, keepdims=True))), 0)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "complex64"])
def test_other_dtypes(somewhere, dtype):
    def f(a, b, bias):
        images = lm.conv2d(a[None, None], b[None, None, :2, :2], bias)
        return a @ b, a * b, lm.concatenate([a, b.T]), a.at[0].set(b[1]), lm.sum(a, 0), images

    shapes = (SIZE, 4, 4), (SIZE, 4, 4), (SIZE, 1)
    a, b, bias = (integers(0, 3, *shape).astype(dtype) for shape in shapes)
    check_each_choice(somewhere, lm.compile(f), a, b.swapaxes(1, 2), bias, rtol=0)


@pytest.mark.parametrize("groups", [1, 2])
def test_convolutions_and_their_gradients(somewhere, groups):
    def convolve(x, w, bias):
        return lm.conv2d(x, w, bias, stride=(2, 1), padding=1, groups=groups)

    def f(x, w, bias, cotangent):
        y, pullback = lm.vjp(convolve, x, w, bias)
        return y, *pullback(cotangent)

    shapes = (2, 4, 5, 4), (6, 4 // groups, 3, 2), (6,), (2, 6, 3, 5)
    check_each_choice(somewhere, lm.compile(f), *(normal(SIZE, *shape) for shape in shapes))


def test_only_the_addend_of_a_product_is_mapped(somewhere):
    f = lm.compile(lambda a, c: la.gemm(a, a, c, alpha=2.0, beta=-3.0))
    check_each_choice(somewhere, f, normal(SIZE, 3, 3), normal(SIZE, 3, 3, seed=1))


def test_a_cutoff_of_lstsq_holds_for_a_matrix_that_is_broadcast(somewhere):
    def loss(a, b):
        return lm.sum(lm.sin(la.lstsq(a, b, 0.45)[0]))

    a, b = near(graded(4, 3), 0), normal(SIZE, 2, 4, 2)
    assert (np.linalg.svdvals(a)[:, 2] < 0.45 * np.linalg.svdvals(a)[:, 0]).all()
    got = somewhere.call(lm.grad(lambda a, b: lm.sum(lm.vmap(loss)(a, b))), a, b)
    assert_same([got], loop(lambda *xs: somewhere.call(lm.grad(loss), *xs), (0, 0), a, b))


@pytest.mark.parametrize("f", [la.sqrtm, lambda a: la.polar(a + spread(3, 3))[0]])
def test_a_mapped_pullback_of_a_matrix_function_can_be_differentiated(somewhere, f):
    """The spectrum has the outer batch alone, and the cotangents have the inner one too."""

    def row(a, cotangent):
        return lm.sum(lm.sin(lm.vjp(lambda a: f(a + a.T), a)[1](cotangent)[0]))

    def total(a, cotangents):
        return lm.sum(lm.vmap(lm.vmap(row, (None, 0)), (0, None))(a, cotangents))

    a, cotangents = np.stack([np.eye(3), spread(3, 3), 2 * np.eye(3)]), normal(SIZE, 3, 3)
    each = [
        loop(lambda *xs: somewhere.call(lm.grad(row), *xs), (0, None), a, c) for c in cotangents
    ]
    assert_same([somewhere.call(lm.grad(total), a, cotangents)], np.sum(each, 0))


def test_on_every_path(solver):
    def f(a, b):
        low = la.cholesky(a @ a.T + lm.eye(4))
        return lm.sum(la.cho_solve(low, b) ** 2) + lm.sum(la.svdvals(a)) + la.det(a) * b[0]

    a, b = normal(19, 4, 4), normal(19, 4)
    check_each_choice(solver, lm.compile(lm.value_and_grad(f, (0, 1))), a, b)
