"""Elementwise functions, reductions and shapes, against NumPy: eagerly, and in programs."""

import itertools

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm

UNARY = ["negative", "abs", "sign", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos"]
UNARY += ["isnan", "logical_not"]
BINARY = ["add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "logical_and"]
BINARY += ["logical_or", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def awkward(dtype):
    info = np.finfo(dtype)
    edges = [0, info.smallest_subnormal, info.tiny, info.eps, 1, 2, info.max, np.inf, np.nan]
    edges += [np.log(info.max) - 0.01, np.log(info.max) + 0.01]
    scales = np.geomspace(1e-6, 800, 150)
    positive = np.concatenate([edges, scales, np.linspace(0, 3, 50)]).astype(dtype)
    return np.stack([positive, -positive])


def assert_same(got, want, ulps=0):
    want = np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if ulps and want.dtype.kind in "fc":
        info = np.finfo(want.dtype)
        assert_allclose(got, want, rtol=ulps * info.eps, atol=2 * info.smallest_subnormal)
    else:
        assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("name", UNARY)
def test_unary(backend, name, dtype):
    x = awkward(dtype)
    want = getattr(np, name)(x.astype(np.longdouble))
    want = want if want.dtype == bool else want.astype(dtype)
    assert_same(backend.call(getattr(lm, name), x), want, ulps=4)
    assert_same(backend.call(getattr(lm, name), x[1, 20:21]), want[1, 20:21], ulps=4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BINARY)
def test_binary(backend, name, dtype):
    a, b = awkward(dtype)[:, :, None], awkward(dtype).ravel()[::3]
    assert_same(
        backend.call(getattr(lm, name), a, b), getattr(np, name)(a, b), ulps=4 * (name == "power")
    )


@pytest.mark.parametrize("dtype", [bool, *INTEGERS])
def test_integers_are_exact(somewhere, dtype):
    low, high = (0, 1) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    a = np.array([low, low + 1, 0, 1, high - 1, high, high // 2], dtype)
    names = {*BINARY, "abs", "sign", "negative", "isnan", "logical_not"} - {"power"}
    for name in sorted(names - ({"subtract", "negative", "sign"} if dtype is bool else set())):
        args = (a,) if name in UNARY else (a[:, None], a)
        assert_same(somewhere.call(getattr(lm, name), *args), getattr(np, name)(*args))
    assert_same(somewhere.call(lm.where, a > 0, a[::-1], a), np.where(a > 0, a[::-1], a))
    for name in "max", "sum":
        assert_same(somewhere.call(getattr(lm, name), a), getattr(np, name)(a))
    assert_same(somewhere.call(lm.sqrt, a), np.sqrt(a), ulps=1)
    if dtype is not bool:
        assert_same(somewhere.call(lm.compile(lambda x: x**5), a), a**5)


def test_promotion_follows_numpy(somewhere):
    dtypes = [
        bool,
        np.int8,
        np.uint8,
        np.int32,
        np.uint64,
        np.int64,
        np.float16,
        np.float32,
        np.float64,
    ]
    for first, second in itertools.product(dtypes, repeat=2):
        a, b = np.array([0, 1, 3]).astype(first), np.array([2, 1, 1]).astype(second)
        for name in "add", "divide", "maximum", "less":
            assert_same(somewhere.call(getattr(lm, name), a, b), getattr(np, name)(a, b), ulps=1)
        assert_same(somewhere.call(lm.astype, a, second), a.astype(second))


REALS = [bool, *INTEGERS, np.float16, np.float32, np.float64]


@pytest.mark.parametrize("source", REALS)
def test_astype_to_every_dtype(backend, source):
    """Fractions are truncated. A long array would show a write of the wrong width."""
    for dtype in [*REALS, np.complex64, np.complex128]:
        is_unsigned = "u" in np.dtype(source).kind + np.dtype(dtype).kind
        values = [-0.5, 0, 0.5, 99.9, 127, 2.7 if is_unsigned else -2.7]
        x = np.resize(values, (37, 41)).astype(source)
        for layout in x, x.T, x[::-1, ::3]:
            assert_same(backend.call(lm.astype, layout, dtype), layout.astype(dtype))


@pytest.mark.parametrize("name", ["divide", "logical_and", "logical_or", "less"])
def test_an_integer_argument_keeps_its_range(name):
    f = lm.compile(lambda x, s: getattr(lm, name)(x, s) * np.ones(3, np.float32))
    for dtype, scalar in (np.uint8, 256), (np.uint8, -1), (np.int16, 32768), (np.int8, 2):
        x = np.array([0, 30, 100], dtype)
        assert_same(f(x, scalar), getattr(np, name)(x, np.array(scalar)) * np.ones(3, np.float32))


def test_halves_widen_no_more_and_no_less_than_they_must():
    x = np.full((1, 2), 300, np.float16)
    assert_same(lm.add(x, 1j), x + 1j)
    assert_same(lm.compile(lm.add)(x, 1j), x + 1j)
    assert_same(lm.linalg.gemm(x, x.T, np.ones((1, 1), np.float32)), np.float32([[180_001]]))


def test_complex_arithmetic(somewhere):
    a, b = np.array([1 + 2j, 3 - 1j], np.complex64), np.array([[2.0], [-4.0]], np.float32)
    assert_same(
        somewhere.call(lm.compile(lambda a, b: (-a * a + b - 2j).mean(0)), a, b),
        (-a * a + b - 2j).mean(0),
    )
    with pytest.raises(TypeError, match="takes no complex values"):
        lm.floor(a)


@pytest.mark.parametrize("scalar", [0.5, 2, np.float64(0.5), np.int64(2), True])
def test_a_scalar_never_widens(scalar):
    x = np.ones(3, np.float32)
    assert lm.maximum(scalar, x).dtype == lm.where(x > 0, x, scalar).dtype == np.float32
    captured = lm.compile(lambda x: lm.where(x > 0, 1.0, scalar) * (scalar * x) + (x > 0) * 0.5)
    passed = lm.compile(lambda x, s: lm.stack([lm.exp(s * 1.0) * x[0], s, lm.dot(x, s)[0]]))
    assert captured(x).dtype == passed(x, scalar).dtype == np.float32


@pytest.mark.parametrize(
    ("f", "a", "b"),
    [
        (lambda xp, a, b: xp.where(a > 0, 2, 1) * b, np.int8([1, -1]), np.int8([100, -100])),
        (lambda xp, a, b: xp.where(a > 0, 1, -1) * b, np.int8([1, -1]), np.uint8([200, 1])),
        (lambda xp, a, b: a * 0.5 * b, np.int32([200_000]), np.float16([0.5])),
        (lambda xp, a, b: a * 1.0 - b, np.int64([1_700_000_001]), np.float32([1.7e9])),
        (lambda xp, a, b: xp.add(a, np.True_) * b, np.uint64([2**63]), np.uint8([1])),
        (lambda xp, a, b: xp.multiply(a, np.int64(2)) + b, np.int8([100]), np.int8([1])),
        (lambda xp, a, b: xp.subtract(np.int16(1), a) * b, np.uint8([200]), np.uint8([2])),
        (lambda xp, a, b: xp.where(a > 0, np.int32(100), a) * b, np.int8([1]), np.int8([2])),
    ],
)
def test_an_array_keeps_its_digits_after_meeting_a_scalar(somewhere, f, a, b):
    assert_same(somewhere.call(lm.compile(lambda a, b: f(lm, a, b)), a, b), f(np, a, b))
    assert_same(f(lm, a, b), f(np, a, b))


def test_scalars_that_meet_each_other_first_never_widen():
    x = np.ones(3, np.float32)
    assert lm.compile(lambda x, n: n * np.int64(2) * x)(x, 3).dtype == np.float32


def test_an_integer_scalar_does_not_wrap():
    x = np.array([0, 200], np.uint8)
    for run in (lambda f: f(x)), (lambda f: lm.compile(f)(x)):
        assert run(lambda x: lm.less(x, 256)).all()
        assert run(lambda x: lm.greater(x, -1)).all()
        assert run(lambda x: lm.add(x, 1)).dtype == np.uint8


@pytest.mark.parametrize(
    "shape", [(1000,), (3, 200), (7, 130, 3), (5, 49, 50), (300, 2, 2), (2, 0, 3), ()]
)
def test_any_layout_and_broadcast(backend, shape):
    rng = np.random.default_rng(0)
    x = np.asarray(rng.normal(size=shape))
    f = lm.compile(lambda a, b: lm.maximum(a * b - 1, b) / 2)
    others = [x, np.asfortranarray(x), np.flip(x), np.array(3.0)]
    others += [x.max(axis, keepdims=True, initial=0) for axis in range(x.ndim)]
    for other in map(np.asarray, others):
        assert_allclose(backend.call(f, x, other), np.maximum(x * other - 1, other) / 2, atol=1e-15)


def test_out_may_overlap(backend):
    x = np.arange(400.0).reshape(20, 20)
    for view in (lambda x: x), (lambda x: x.T), (lambda x: x[::-1]), (lambda x: x[0]):
        y = x.copy()
        assert_array_equal(backend.call(lm.add, y, view(y), out=y), x + view(x))


@pytest.mark.parametrize("name", ["sum", "mean", "max", "logsumexp"])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_reductions(somewhere, name, axis, keepdims):
    x = np.random.default_rng(1).normal(size=(5, 1, 67)) * 400
    reference = scipy.special.logsumexp if name == "logsumexp" else getattr(np, name)
    got, want = (
        somewhere.call(getattr(lm, name), x, axis, keepdims=keepdims),
        reference(x, axis, keepdims=keepdims),
    )
    assert got.shape == want.shape
    assert_allclose(got, want, rtol=1e-12)


def test_reductions_at_the_edges(somewhere):
    x = np.array([[-np.inf, -np.inf], [np.inf, 0], [np.nan, 1]])
    assert_array_equal(somewhere.call(lm.logsumexp, x, 1), [-np.inf, np.inf, np.nan])
    assert_array_equal(somewhere.call(lm.max, x, 1), [-np.inf, np.inf, np.nan])
    empty = np.zeros((2, 0))
    for f, want in (lm.sum, 0), (lm.mean, np.nan), (lm.logsumexp, -np.inf):
        assert_array_equal(somewhere.call(f, empty, 1), [want, want])


@pytest.mark.parametrize("shape", [(1 << 24,), (1 << 22, 3)])
def test_a_long_float32_sum_stays_accurate(somewhere, shape):
    """Summing in blocks loses √n roundings at worst. A running total would be off by over 1%."""
    got = somewhere.call(lm.mean, np.full(shape, 0.1, np.float32), 0)
    assert_allclose(got, 0.1, rtol=2**-24 * np.sqrt(shape[0]))


X = np.arange(120).reshape(2, 3, 4, 5)
ARRANGEMENTS = {
    "reshape": lambda xp, x: xp.reshape(x, (6, -1, 2)),
    "reshape a transpose": lambda xp, x: xp.reshape(xp.transpose(x, (0, 2, 1, 3)), -1),
    "transpose": lambda xp, x: xp.transpose(x),
    "matrix_transpose": lambda xp, x: xp.matrix_transpose(x),
    "broadcast_to": lambda xp, x: xp.broadcast_to(x, (2, 2, 3, 4, 5)),
    "expand_dims": lambda xp, x: xp.expand_dims(x, -2),
    "diagonal": lambda xp, x: xp.diagonal(x),
    "far diagonal": lambda xp, x: xp.diagonal(x, -2, 3, 1),
    "empty diagonal": lambda xp, x: xp.diagonal(x, 9),
    "tril": lambda xp, x: xp.tril(x, 1),
    "triu": lambda xp, x: xp.triu(xp.reshape(x, -1), -2),
    "concatenate": lambda xp, x: xp.concatenate([x, xp.zeros_like(x), x], -2),
    "concatenate flat": lambda xp, x: xp.concatenate([x, xp.diagonal(x)], axis=None),
    "stack": lambda xp, x: xp.stack([x, xp.tril(x)], 2),
    "take": lambda xp, x: xp.take(x, [[-1, 0], [2, 2]], 2),
    "take flat": lambda xp, x: xp.take(x, 17),
}


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, bool])
@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_arrangements(somewhere, name, dtype):
    f, x = ARRANGEMENTS[name], X.astype(dtype)[:, ::-1]
    assert_same(somewhere.call(lambda x: f(lm, x), x), f(np, x))
    assert_same(somewhere.call(lm.compile(lambda x: f(lm, x)), x), f(np, x))


def test_eye(somewhere):
    f = lm.compile(
        lambda x: (x * lm.eye(3), lm.eye(2, 4, 1, np.int32), lm.eye(200, k=-3, dtype=bool))
    )
    wanted = np.eye(3), np.eye(2, 4, 1, np.int32), np.eye(200, k=-3, dtype=bool)
    for got, want in zip(somewhere.call(f, np.array(1.0)), wanted, strict=True):
        assert_same(got, want)


@pytest.mark.parametrize("stray", [3, -4, 2**62])
def test_an_index_out_of_range(somewhere, stray):
    x, indices = np.ones((3, 2)), np.array([[0, 1], [stray, -3]])
    with pytest.raises(IndexError, match=r"take: the index at \(1, 0\) is out of range"):
        somewhere.call(lm.take, x, indices, 0)
    got = somewhere.call(lm.take, x, indices, 0, check=False)
    assert_array_equal(got[..., 0], [[1, 1], [np.nan, 1]])
    gradient = lm.grad(lambda x, i: lm.sum(lm.take(x, i, 0)), check=False)
    assert_array_equal(somewhere.call(gradient, x, indices)[:, 0], [2, 1, 0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lm.add(np.ones(3), np.ones(4)), ValueError, r"add: a is \(3,\) but b is \(4,\)"),
        (lambda: lm.sum(X, 4), ValueError, "axis 4 is out of range"),
        (lambda: lm.sum(X, (1, -3)), ValueError, "axis -3 is repeated"),
        (lambda: lm.max(X[:0], 0), ValueError, "an empty axis has no maximum"),
        (
            lambda: lm.reshape(X, (7, -1)),
            ValueError,
            r"x is \(2, 3, 4, 5\) but the result is \(7, \?\)",
        ),
        (lambda: lm.reshape(X, (-1, -1)), ValueError, "negative extent"),
        (lambda: lm.reshape(X, (2**62, 2**62)), ValueError, "but the result is"),
        (lambda: lm.reshape(X, (1,) * 40), ValueError, "the limit is 32"),
        (lambda: lm.transpose(X, (0, 1)), ValueError, "2 axes are listed"),
        (lambda: lm.broadcast_to(X, (3, 4, 5)), ValueError, "but the result is"),
        (lambda: lm.broadcast_to(1.0, (2**40, 2**40)), ValueError, "overflows"),
        (lambda: lm.diagonal(X, 0, 1, 1), ValueError, "the same"),
        (lambda: lm.concatenate([X, X[0]]), ValueError, "operand 0 is .* but operand 1 is"),
        (lambda: lm.stack([X, X[:1]]), ValueError, "operand 0 is .* but operand 1 is"),
        (lambda: lm.stack([]), ValueError, "at least 1"),
        (lambda: lm.take(X, [0.5]), TypeError, "must be integers"),
        (lambda: lm.astype(np.ones(1, complex), float), TypeError, "imaginary"),
        (lambda: lm.negative(X > 0), TypeError, "does not take bool"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_product_is_rounded_before_it_is_subtracted(backend):
    x = np.linspace(0.1, 7, 200)
    assert not backend.call(lm.compile(lambda a, b: lm.sqrt(a * a - b * b)), x, x.copy()).any()
