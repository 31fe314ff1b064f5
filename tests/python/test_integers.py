"""Integers and bool are exactly NumPy's, within float32 regions and float64 ones alike."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina as lm

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
EXACT = ["bool", *INTEGERS]
REALS = ["float32", "float64"]
UNARY = ["abs", "bitwise_invert", "logical_not", "negative", "sign"]
UNARY += ["isnan", "isinf", "isfinite", "signbit", "floor", "square"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
BINARY = ["add", "subtract", "multiply", "floor_divide", "remainder", "fmod", "maximum", "minimum"]
BINARY += ["bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift"]
BINARY += ["logical_and", "logical_or", "logical_xor", *COMPARISONS]
NOT_FOR_BOOL = {"negative", "sign", "subtract"}


def extremes(dtype):
    """The ends of the range, what floats round, counts around each width, and a few at random."""
    if dtype == "bool":
        return np.array([False, True])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [low, low + 1, high // 2, high // 2 + 1, high - 1, high]
    edges += [2**bits + k for bits in (3, 4, 5, 6, 24, 31, 32, 53) for k in (-1, 0, 1)]
    edges += [*range(4), *(-x for x in edges), -1, -2, -3]
    drawn = np.random.default_rng(0).integers(low, high, 8, dtype)
    return np.unique([*np.array([x for x in edges if low <= x <= high], dtype), *drawn])


def all_pairs(first, second):
    return tuple(x.ravel() for x in np.meshgrid(extremes(first), extremes(second)))


def assert_same(got, wanted, names=()):
    for x, y, name in itertools.zip_longest(got, wanted, names, fillvalue=""):
        assert_array_equal(x, y, str(name), strict=True)


def beside(real, f):
    """f in a program whose regions have that dtype, since its arguments are chosen by a real."""

    def program(x, *args):
        return f(lm, *(lm.where(x > 0, a, lm.zeros_like(a)) for a in args))

    compiled = lm.compile(program)
    return lambda place, *args: place.call(compiled, np.ones(args[0].shape, real), *args)


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize("dtype", EXACT)
def test_every_function_of_extreme_values(backend, dtype, real):
    names = [name for name in UNARY + BINARY if dtype != "bool" or name not in NOT_FOR_BOOL]

    def f(xp, a, b):
        results = [getattr(xp, name)(*((a,) if name in UNARY else (a, b))) for name in names]
        return *results, xp.where(a, b, a), xp.pow(a, xp.maximum(b, xp.zeros_like(b)))

    a, b = all_pairs(dtype, dtype)
    assert_same(beside(real, f)(backend, a, b), f(np, a, b), names)


@pytest.mark.parametrize("dtype", EXACT)
def test_eager_calls_on_few_entries_and_on_many(dtype):
    a, b = all_pairs(dtype, dtype)
    for name in [name for name in BINARY if dtype != "bool" or name not in NOT_FOR_BOOL]:
        for x, y in (a, b), (a[:2], b[-2:]), (extremes(dtype)[:, None], extremes(dtype)[::-1]):
            assert_same([getattr(lm, name)(x, y)], [getattr(np, name)(x, y)], [name])


def test_every_pair_of_dtypes():
    for first, second in itertools.permutations(EXACT, 2):
        a, b = all_pairs(first, second)
        names = BINARY if np.result_type(a, b).kind != "f" else ["add", "logical_or", *COMPARISONS]
        got = [getattr(lm, name)(a, b) for name in names]
        wanted = [getattr(np, name)(a, b) for name in names]
        assert_same(got, wanted, [(name, first, second) for name in names])


def test_int64_is_compared_with_uint64_exactly(somewhere):
    def f(xp, a, b):
        return tuple(getattr(xp, name)(*pair) for name in COMPARISONS for pair in [(a, b), (b, a)])

    a, b = all_pairs("int64", "uint64")
    assert_same(beside("float32", f)(somewhere, a, b), f(np, a, b))


@pytest.mark.parametrize("real", REALS)
def test_conversions_in_a_region(backend, real):
    def from_exact(xp, *xs):
        return tuple(xp.astype(x, to) for x in xs for to in [*EXACT, real] if x.dtype != to)

    xs = [np.resize(extremes(dtype), 200) for dtype in EXACT]
    assert_same(beside(real, from_exact)(backend, *xs), from_exact(np, *xs))

    def from_reals(xp, *xs):
        return tuple(xp.astype(x, to) for x, to in zip(xs, EXACT, strict=True))

    # Just within the range, and with fractions.
    xs = [(x * (1 - 2.0**-20)).astype(real) for x in xs]
    assert_same(beside(real, from_reals)(backend, *xs), from_reals(np, *xs))


@pytest.mark.parametrize("real", REALS)
def test_large_constants_are_exact(somewhere, real):
    def f(xp, a):
        return a + (2**24 + 1), a * (1 - 2**53), a ^ (2**63 - 1), xp.maximum(a, -(2**53) - 1)

    a = np.resize(extremes("int64"), 100)
    assert_same(beside(real, f)(somewhere, a), f(np, a))


@pytest.mark.parametrize("real", REALS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64"])
def test_sums_and_products_over_core_axes(backend, dtype, real):
    def f(xp, a):
        wide = xp.astype(a, "int64")
        sums = a.sum(1), a.sum((1, 2)), xp.max(a, axis=-1), xp.einsum("bij,bkj->bik", wide, wide)
        return *sums, xp.einsum("bij,bij->bj", a, xp.astype(a, "int16"))

    a = np.random.default_rng(1).choice(extremes(dtype), (70, 3, 9))
    assert_same(beside(real, f)(backend, a), f(np, a))


LAYOUTS = {
    "transposed and reversed": lambda x: x[::-1].mT,
    "the batch innermost": np.asfortranarray,
    "two of them": lambda x: x[:2],
    "every other number": lambda x: x.ravel()[::2],
    "two batch axes": lambda x: x.reshape(50, 53, 15)[:, 1:],
    "three core axes": lambda x: x.reshape(265, 2, 5, 15),
}


@pytest.mark.parametrize("dtype", ["bool", "int16", "int64"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_loaded_and_stored(backend, layout, dtype):
    def f(xp, a):
        return (xp.concatenate([~a, a[..., ::-1] ^ a], axis=-1),)

    a = LAYOUTS[layout](np.random.default_rng(2).choice(extremes(dtype), (2650, 3, 5)))
    assert_same(beside("float32", f)(backend, a), f(np, a))


def test_a_negative_power_of_an_integer_fails(somewhere):
    bases, exponents = np.full((100, 3), 2), np.ones((100, 3), "int8")
    exponents[[71, 80], [2, 0]] = -1
    with pytest.raises(ValueError, match=r"the exponent at \(71, 2\) is negative"):
        somewhere.call(lm.pow, bases, exponents)
    with pytest.raises(ValueError, match="the exponent is negative"):
        somewhere.call(lm.compile(lambda x: x**-1), bases)
    got = somewhere.call(lm.compile(lm.pow), np.arange(-2, 3), np.full(5, -3), check=False)
    assert_array_equal(got, [0, -1, 0, 1, 0])


@pytest.mark.parametrize("dtypes", [("float32", "int32"), ("int64", "uint64")])
def test_only_integers_have_bits(dtypes):
    with pytest.raises(TypeError, match=r"bitwise_and: takes only integers and bool.* float64"):
        lm.bitwise_and(*(np.ones(2, dtype) for dtype in dtypes))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_numpy_scalar_keeps_its_dtype_beside_a_python_integer(dtype):
    def step(seed, _):
        seed = np.where(seed > 5, seed, 9)[()] * 101 + 7
        return seed ^ (seed >> 3), seed % 11

    want = seed = np.dtype(dtype).type(3)
    for _ in range(20):
        want = step(want, None)[0]
    inner = lm.compile(lambda seed: lm.scan(step, seed, length=20)[0])
    for got in lm.scan(step, seed, length=20)[0], inner(seed), lm.compile(lambda s: inner(s))(seed):
        assert_array_equal(got, want, strict=True)
    assert_array_equal(lm.compile(lambda s, n: s * n)(seed, 100), seed * 100, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: np.dot(x, n),
        lambda x, n: np.outer(n, x),
        lambda x, n: np.inner(x, n),
        lambda x, n: np.kron(x, n),
        lambda x, n: np.einsum("i,->i", x, n),
        lambda x, n: np.convolve(x, n),
        lambda x, n: np.polyval(x, n),
        lambda x, n: np.multiply.outer(x, n),
        lambda x, n: np.diff(x, prepend=n, append=n),
        lambda x, n: (n + (x[0] > 0)) * x,
        lambda x, n: np.where(x[0] > 0, n, 0) * x,
    ],
)
def test_an_integer_that_numpy_makes_an_int64_does_not_wrap(f):
    x = np.array([100, -100, 127], np.int8)
    assert_array_equal(lm.compile(f)(x, 3), f(x, 3), strict=True)
    assert_array_equal(lm.compile(lambda x: f(x, 3))(x), f(x, 3), strict=True)


@pytest.mark.parametrize("f", [np.abs, np.sum, lambda n: np.maximum(n, 2)])
def test_a_numpy_function_of_an_integer_gives_an_int64(f):
    x = np.array([100, -100], np.int8)
    assert_array_equal(lm.compile(lambda x, n: f(n) * x)(x, 3), [300, -300], strict=True)


def test_a_count_in_a_scan_does_not_wrap():
    x = np.full(3, 100, np.int8)
    _, ys = lm.scan(lambda count, x: (count + (x > 0), count * x), 1, x)
    assert_array_equal(ys, [100, 200, 300], strict=True)


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_a_carry_that_starts_as_an_integer_may_go_to_numpy(dtype):
    x = np.array([-3, 1, 2], dtype)
    last, ys = lm.scan(lambda total, x: (np.maximum(total, 0) + x, np.sum(total)), 0, x)
    assert_array_equal(last, x.dtype.type(3), strict=True)
    assert ys.tolist() == [0, -3, 1]


def test_differences_from_a_number_do_not_wrap():
    x = np.array([200, 1], np.uint8)
    assert_array_equal(lm.diff(x, prepend=0), [200, -199], strict=True)
    assert_array_equal(lm.diff(x, 0, prepend=0), x, strict=True)
