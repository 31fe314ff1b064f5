"""Norms of vectors and of matrices: NumPy's values, over the whole range of each float."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg as la
from samples import FLOATS

VECTOR_ORDERS = [2, 1, np.inf, -np.inf, 0, 3, 0.5, 1.5, -1, -2.5]
MATRIX_ORDERS = ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]


def sample(shape, dtype):
    return (4 * np.random.default_rng(shape).standard_normal(shape)).astype(dtype)


def assert_close(got, want):
    want = np.asarray(want)
    assert_allclose(np.asarray(got), want, rtol=64 * np.finfo(want.dtype).eps, strict=True)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8, bool])
def test_vector_norms(dtype):
    x = sample((3, 300, 4), dtype)
    for order, (axis, keepdims) in itertools.product(
        VECTOR_ORDERS, [(None, False), (1, True), (-1, False), ((2, 0), True)]
    ):
        options = {"ord": order, "axis": axis, "keepdims": keepdims}
        with np.errstate(divide="ignore"):
            want = np.linalg.vector_norm(x.astype(float), **options)
        assert_close(la.vector_norm(x, **options), want.astype(dtype if dtype in FLOATS else float))


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
@pytest.mark.parametrize("order", MATRIX_ORDERS)
def test_matrix_norms(order, dtype):
    x = sample((5, 3, 7), dtype)
    assert_close(la.matrix_norm(x, ord=order), np.linalg.matrix_norm(x, ord=order))
    assert_close(la.norm(x[0], order), np.linalg.norm(x[0], order))
    for axis, keepdims in ((2, 0), True), ((0, -2), False), ((-2, -1), True):
        assert_close(la.norm(x, order, axis, keepdims), np.linalg.norm(x, order, axis, keepdims))


def test_norm_chooses_as_numpy_does():
    x = sample((2, 3, 4), float)
    for args in (
        (x,),
        (x, None, None, True),
        (x, None, 1),
        (x, 1, (2,)),
        (x[0, 0], 3),
        (x[0, 0, 0],),
    ):
        assert_close(la.norm(*args), np.linalg.norm(*args))


def test_half_precision_is_rounded_once():
    x = np.array([3e3, 4e3], np.float16)
    assert_array_equal(la.norm(x), np.float16(5e3), strict=True)


def test_special_values():
    x = np.array([[0, -0.0], [0, 2], [np.inf, 2], [np.nan, 2], [np.inf, np.nan], [-np.inf, np.inf]])
    for order in VECTOR_ORDERS:
        with np.errstate(divide="ignore"):
            assert_close(la.norm(x, order, 1), np.linalg.norm(x, order, 1))


def test_empty_arrays():
    for order, want in (2, 0), (1, 0), (np.inf, 0), (0, 0), (3, 0), (-1, np.inf):
        assert_array_equal(la.norm(np.zeros((2, 0)), order, 1), [want, want])
    for order in "fro", "nuc", 1, 2, np.inf:
        assert_array_equal(la.matrix_norm(np.zeros((2, 0, 3)), ord=order), [0, 0])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("order", [2, 3, -2])
def test_values_and_gradients_at_every_scale(somewhere, order, dtype):
    """From subnormal entries, to a norm that only just is finite."""
    info, unit = np.finfo(dtype), np.array([2.0, -3, 6])
    exponents = np.arange(info.minexp - info.nmant, info.maxexp - 2)
    x = np.ldexp(unit, exponents[:, None]).astype(dtype)
    length = np.linalg.norm(unit, order)

    def with_gradient(x):
        return la.norm(x, order, 1), lm.grad(lambda x: lm.sum(la.norm(x, order, 1)))(x)

    norms, gradients = somewhere.call(lm.compile(with_gradient), x)
    want = np.ldexp(length, exponents)
    assert_allclose(norms, want, rtol=4 * info.eps, atol=info.smallest_subnormal)
    slopes = np.sign(unit) * np.abs(unit / length) ** (order - 1)
    assert_allclose(gradients, np.broadcast_to(slopes, x.shape), rtol=16 * info.eps)


@pytest.mark.parametrize("scale", [2.0**-140, 2.0**100])
def test_a_long_vector_out_of_range(somewhere, scale):
    x = np.full(250_000, scale, np.float32)
    assert_allclose(somewhere.call(la.norm, x), 500 * scale, rtol=1e-6)


def test_the_gradient_at_zero_is_zero(somewhere):
    def total(x):
        vectors = sum(la.norm(x[0], order) for order in VECTOR_ORDERS)
        return vectors + sum(la.norm(x, order) for order in MATRIX_ORDERS)

    assert_array_equal(somewhere.call(lm.grad(total), np.zeros((3, 3))), 0)


@pytest.mark.parametrize("order", [2, 1, 1.5, 3, np.inf])
def test_curvature_at_zero_is_not_taken_for_zero(order):
    """The square of the Euclidean norm has a second derivative of 2 there."""
    slope = lm.grad(lambda x: la.norm(x, order) ** 2)
    assert not np.isfinite(lm.grad(lambda x: slope(x)[0])(np.zeros(3))[0])


def test_distances_between_points_leave_out_the_diagonal():
    def energy(x):
        distances = la.norm(x[:, None] - x, axis=-1)
        return lm.sum(lm.where(np.eye(2, dtype=bool), 0, 1 / distances))

    x = np.array([[0.0], [2.0]])
    assert_allclose(lm.grad(energy)(x), [[0.5], [-0.5]])
    assert_allclose(lm.grad(lambda x: lm.grad(energy)(x)[0, 0])(x), [[0.5], [-0.5]])


def test_only_a_spectral_norm_fails_its_matrix():
    x = np.array([np.eye(2), [[1, np.nan], [0, 1]]])
    assert_array_equal(la.matrix_norm(x, ord=1), [1, np.nan])
    assert_array_equal(la.matrix_norm(x, ord=2, check=False), [1, np.nan])
    with pytest.raises(lm.FailedMatrixError, match=r"matrix_norm: .* batch index \(1,\)"):
        la.matrix_norm(x, ord="nuc")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((np.ones((2, 2)), 3), "ord is '3', but must be fro, nuc"),
        ((np.ones(2), "fro"), "ord must be a number"),
        ((np.ones(2), np.nan), "ord is NaN"),
        ((np.ones((2, 2, 2)), 1), "takes one axis or two"),
        ((np.ones((2, 2)), 1, (0, 0)), "axes|repeated"),
        ((np.ones(0), -np.inf), "an empty axis has no minimum"),
    ],
)
def test_bad_input(args, message):
    with pytest.raises(ValueError, match=message):
        la.norm(*args)
