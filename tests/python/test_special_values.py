"""Each function against NumPy or SciPy: its dtypes, zeros, infinities, NaN and exact results."""

import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from conftest import Gpu
from functions import SPECIAL, apply_all, in_lamina, in_mpmath, in_numpy, least_size

EXACT = ["positive", "square", "reciprocal", "floor", "ceil", "trunc", "rint", "round", "clip"]
EXACT += ["isinf", "isfinite", "signbit", "logical_xor", "copysign", "nextafter"]
EXACT += ["fmod", "remainder", "floor_divide"]
ROUNDED = ["cbrt", "pow", "hypot", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"]
ROUNDED += ["logaddexp", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"]
ROUNDED += ["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]
NAMES = [*EXACT, *ROUNDED, *SPECIAL]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def grids(names, *axes):
    """For each function, every combination of as many values as it takes."""
    arities = {name: 3 if name == "clip" else getattr(in_numpy(name), "nin", 1) for name in names}
    pairs = [x.ravel() for x in np.meshgrid(axes[0], axes[-1])]
    return {name: [*pairs, pairs[1][::-1].copy()][:arity] for name, arity in arities.items()}


def special_values(dtype):
    info = ml_dtypes.finfo(dtype)
    positive = [0, info.smallest_subnormal, info.tiny, info.eps, 0.1, 0.5, 1 - info.epsneg, 1]
    positive += [1 + info.eps, 1.5, 2, 2.5, 3, 7, 1000, 1 / info.eps + 1, info.max, np.inf]
    return np.array([*positive, *(-float(x) for x in positive), np.nan], dtype)


def disagreements(arguments, results, reference):
    """By name, the first arguments for which the result is wrong, with it and the right one."""
    found = {}
    for name, got in results.items():
        want = reference(name, *arguments[name])
        assert (name, got.dtype) == (name, want.dtype)
        is_right = got == want
        if want.dtype.kind not in "biu":
            info = ml_dtypes.finfo(want.dtype)
            got, want = got.astype(float), want.astype(float)
            if name != "clip":  # NumPy does not say which of two equal zeros it takes
                is_right &= np.signbit(got) == np.signbit(want)
            is_right |= np.isnan(got) & np.isnan(want)
            if name not in EXACT:
                size = np.maximum(np.abs(want), least_size(name, arguments[name][0].astype(float)))
                slack = 8 * float(info.eps) * size + float(info.smallest_subnormal)
                is_right |= (np.abs(got - want) <= slack) & np.isfinite(want) & (got != want)
        for i in np.flatnonzero(~is_right)[:3]:
            found[name, *(x[i].item() for x in arguments[name])] = got[i], want[i]
    return found


def by_numpy(name, *args):
    return in_numpy(name)(*args)


def by_best_reference(name, *args):
    """NumPy and SciPy, mended. NumPy's half precision rounds some functions twice, and its
    nextafter keeps the first of two equal zeros. SciPy loses digits next to a pole."""
    x = args[0]
    if name == "nextafter":
        return np.where(x == args[1], args[1], np.nextafter(*args))
    if name in EXACT:
        want = in_numpy(name)(*args)
        return want if want.dtype == bool else want.astype(x.dtype)
    want = in_numpy(name)(*(arg.astype(float) for arg in args))
    if name in ("gammaln", "digamma"):
        is_regular = np.isfinite(x) & ((x > 0) | (x != np.floor(x)))
        want[is_regular] = [in_mpmath(name)(float(each)) for each in x[is_regular]]
    return want.astype(x.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats(backend, dtype):
    arguments = grids(NAMES, special_values(dtype))
    assert disagreements(arguments, apply_all(backend, arguments), by_best_reference) == {}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves(somewhere, dtype):
    arguments = grids(NAMES, special_values(dtype))
    assert disagreements(arguments, apply_all(somewhere, arguments), by_best_reference) == {}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_half_has_its_neighbours(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    x = x[~np.isnan(x)]
    for toward in np.array([np.inf, -np.inf, 0], dtype)[:, None]:
        want = by_best_reference("nextafter", x, toward)
        assert_array_equal(lm.nextafter(x, toward).view(np.uint16), want.view(np.uint16))


def small_integers(dtype):
    return np.array([1, 0, 2, 5, 11, -1, -3]).astype(dtype)


INTEGERS = [bool, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
OF_INTEGERS = {"pow", "fmod", "remainder", "floor_divide", "reciprocal", "positive"}


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_and_bool(dtype):
    arguments = grids(sorted(set(NAMES) - OF_INTEGERS), small_integers(dtype))
    results = {name: in_lamina(name)(*args) for name, args in arguments.items()}
    assert disagreements(arguments, results, by_numpy) == {}


@pytest.mark.parametrize("dtype", INTEGERS[1:])
def test_integers_keep_all_their_digits(somewhere, dtype):
    x = np.array([np.iinfo(dtype).min + 1, np.iinfo(dtype).max, 1, 2], dtype)
    arguments = grids(
        ["positive", "square", "reciprocal", "floor", "ceil", "trunc", "round", "clip"], x
    )
    assert disagreements(arguments, apply_all(somewhere, arguments), by_numpy) == {}


def test_two_dtypes_promote_as_in_numpy():
    for first, second in itertools.product([*INTEGERS, np.float16, np.float32], repeat=2):
        a, b = np.ones(2, first), np.ones(2, second)
        for name in "atan2", "hypot", "copysign", "nextafter", "logaddexp":
            assert in_lamina(name)(a, b).dtype == in_numpy(name)(a, b).dtype, (name, first, second)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_results_are_exact_on_the_cpu(backend, dtype):
    if isinstance(backend, Gpu):
        pytest.skip("CUDA promises no such thing")
    info = np.finfo(dtype)
    n = np.arange(-250, 251).astype(dtype)
    assert_array_equal(lm.cbrt(n * n * n), n)
    assert_array_equal(lm.hypot(3 * n, 4 * n), 5 * abs(n))
    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_array_equal(lm.exp2(twos.astype(dtype)), np.ldexp(dtype(1), twos))
    assert_array_equal(lm.log2(np.ldexp(dtype(1), twos)), twos)
    assert_array_equal(lm.log10(np.array([float(10**k) for k in range(38)], dtype)), range(38))
    powers = [(x, y, x**y) for x in range(-300, 300) for y in range(54) if abs(x**y) < 1 / info.eps]
    x, y, want = np.array(powers, dtype).T
    assert_array_equal(lm.pow(x, y), want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floor_divide_agrees_with_numpy_near_whole_quotients(backend, dtype):
    rng = np.random.default_rng(0)
    y = rng.uniform(-3, 3, 2000).astype(dtype)
    x = (y * np.rint(np.exp(rng.uniform(0, 40, 2000)))).astype(dtype)
    assert_array_equal(backend.call(lm.floor_divide, x, y), x // y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_round_to_decimals(somewhere, dtype):
    x = np.array([0.125, -0.375, 2.5, 1234.5678, -1250, 1350, 7e6]).astype(dtype)
    places = -3, -2, 0, 1, 2
    got = somewhere.call(lm.compile(lambda x: tuple(lm.round(x, n) for n in places)), x)
    for result, decimals in zip(got, places, strict=True):
        assert result.dtype == dtype
        assert_array_equal(result, np.round(x, decimals))


def test_round_leaves_what_has_no_such_digits():
    x = np.array([1e308, -np.inf, 0, 0.1])
    assert_array_equal(lm.round(x, 2), x)
    assert_array_equal(lm.round(x, 400), x)


def test_clip_takes_scalars_and_missing_bounds():
    x = np.array([-2, 0.5, 3, np.nan], np.float32)
    for bounds in (0, 1), (None, 1.5), (-1, None), (None, None), (2, 1):
        for got in lm.clip(x, *bounds), lm.compile(lambda x, b=bounds: lm.clip(x, *b))(x):
            assert got.dtype == np.float32
            assert_array_equal(got, np.clip(x, *bounds))


def test_a_captured_zero_keeps_its_sign(somewhere):
    f = lm.compile(lambda x: (lm.copysign(x, -0.0), lm.copysign(x, 0.0), lm.atan2(-0.0, -x)))
    assert_allclose(somewhere.call(f, np.ones(1)), [[-1], [1], [-np.pi]])


def test_a_batch_sum_does_not_take_two_zeros_for_mirror_images(backend):
    """Of x[i] - x[j] for equal entries, both are +0; times a skew matrix, they are +0 and -0."""

    def total(xp, x, y):
        zeros = (x[..., None] - x[..., None, :]) * (y[..., None] - y[..., None, :])
        return xp.sum(xp.atan2(zeros, -1.0), 0)

    x, y = np.ones((100, 3)), np.arange(300.0).reshape(100, 3)
    assert_allclose(backend.call(lm.compile(lambda *a: total(lm, *a)), x, y), total(np, x, y))


def test_complex_values():
    z = np.array([1 + 2j, -3j])
    assert_array_equal(lm.square(lm.positive(z)), z * z)
    for name in "trunc", "cbrt", "erf":
        with pytest.raises(TypeError, match=f"{name}: takes no complex values"):
            in_lamina(name)(z)


def test_a_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(lm.special.erf)) is lm.special.erf
