"""Reductions, running sums, sorts and searches, against NumPy."""

import functools
import itertools
import warnings

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from samples import BFLOAT16, FLOATS, NUMPY_DTYPES, scattered

REAL_DTYPES = [dtype for dtype in NUMPY_DTYPES if dtype.kind != "c"]
PICKING = ["max", "min", "argmax", "argmin", "all", "any", "count_nonzero"]
REDUCTIONS = [*PICKING, "sum", "prod", "mean", "var", "std"]
RUNNING = ["cumsum", "cumprod", "diff"]
SORTS = ["sort", "argsort"]
# Either side of the longest core axis, of the longest line, and of a block of blocks.
LENGTHS = [1, 2, 3, 7, 48, 49, 256, 257, 1031]


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def sample(shape, dtype, specials=0.0, seed=0):
    """With many ties. `specials` is the share of a dtype's extreme values, and of NaN."""
    rng, dtype = np.random.default_rng([seed, *shape]), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.7
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x = rng.choice([1, 1, 3, 5, 2] + [-1, -3] * (low < 0), shape)
        edges = [0, low, low + 1, high, high - 1, high // 2, high // 2 + 1, high - high // 2**40]
    else:
        x = rng.choice([-1, 1], shape) * 2.0 ** (rng.integers(-2, 3, shape) / 16)
        x = x * np.exp(1j * x) if dtype.kind == "c" else x
        edges = [0.0, -0.0, 0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan]
    special = rng.choice(np.array(edges, dtype), shape)
    return np.where(rng.random(shape) < specials, special, np.asarray(x).astype(dtype))


def from_numpy(name, x, **options):
    """Half precision is computed in float32, and sorts are stable."""
    if name in SORTS:
        options["stable"] = True
    if x.dtype != np.float16:
        return np.asarray(getattr(np, name)(x, **options))
    wide = from_numpy(name, x.astype(np.float32), **options)
    return wide.astype(np.float16) if wide.dtype.kind == "f" else wide


def assert_like_numpy(got, name, x, **options):
    got, want = np.asarray(got), from_numpy(name, x, **options)
    where = f"{name} of {x.dtype} {x.shape}, {options}"
    assert (got.shape, got.dtype) == (want.shape, want.dtype), where
    if want.dtype.kind in "biu" or name in [*PICKING, *SORTS, "diff"]:
        assert_array_equal(got, want, err_msg=where)
    else:
        # Each term may add a rounding. Those of a sum are relative to its terms, which are near 1.
        terms = x.shape[options["axis"]] if type(options.get("axis")) is int else x.size
        error = np.finfo(want.dtype).eps * (1 if x.dtype == np.float16 else 2 * terms)
        scale = 0 if "prod" in name else np.abs(x[np.isfinite(x)].astype(complex)).max(initial=0)
        scale *= terms if "sum" in name else 1
        assert_allclose(got, want, rtol=error, atol=error * scale, err_msg=where)
    if want.dtype.kind == "f" and name in ["sort", "prod", "cumprod", "cumsum", "diff"]:
        is_zero = (want == 0) & (got == 0)
        assert_array_equal(np.signbit(got[is_zero]), np.signbit(want[is_zero]), err_msg=where)


def check(names, x, **options):
    for name in names:
        assert_like_numpy(getattr(lm, name)(x, **options), name, x, **options)


def all_of(names, **options):
    return lm.compile(lambda x: tuple(getattr(lm, name)(x, **options) for name in names))


def check_in_one_program(backend, names, x, **options):
    for name, got in zip(names, backend.call(all_of(names, **options), x), strict=True):
        assert_like_numpy(got, name, x, **options)


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_every_dtype_and_length(dtype):
    for length in LENGTHS:
        x = sample((11, length), dtype, specials=min(0.4, 2 / length))
        check(REDUCTIONS + RUNNING + SORTS, x, axis=1)
        check(REDUCTIONS + RUNNING + SORTS, np.ascontiguousarray(x[:3].T), axis=0)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_sums_and_products(dtype):
    for length in LENGTHS:
        check(["sum", "mean", "prod", *RUNNING], sample((3, length), dtype), axis=1)


def test_bfloat16():
    x = sample((5, 60), np.float32, specials=0.02).astype(BFLOAT16)
    for name in ["max", "min", "argmax", "any", "prod", "cumsum", "var", *SORTS]:
        got, want = getattr(lm, name)(x, axis=1), from_numpy(name, x.astype(np.float32), axis=1)
        assert got.dtype == (BFLOAT16 if want.dtype.kind == "f" else want.dtype)
        assert_allclose(got.astype(float), want.astype(float), rtol=2**-8, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
@pytest.mark.parametrize("shape", [(), (3, 1, 4, 2, 5), (60, 7, 300), (2, 300, 270)], ids=str)
def test_every_choice_of_axes_in_any_layout(shape, dtype):
    x = scattered(np.random.default_rng(0), sample(shape, dtype, specials=1e-4))
    sets = [c for count in (0, 2) for c in itertools.combinations(range(x.ndim), count)]
    for i, axis in enumerate([None, *range(-x.ndim, 0), *sets]):
        names = [name for name in REDUCTIONS if "arg" not in name or type(axis) is not tuple]
        check(names, x, axis=axis, keepdims=i % 2 == 1)
    for axis in range(x.ndim):
        check(RUNNING + SORTS, x, axis=axis)
    check(["cumsum", "cumprod", *SORTS], x, axis=None)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((203, 5), 1, np.float32),
        ((70, 3, 19, 2), 2, np.float64),
        ((9, 100), 1, np.float32),
        ((300, 7), 1, np.int64),
        ((5003, 3), 0, np.float64),
    ],
    ids=str,
)
def test_in_programs_on_every_back_end(backend, shape, axis, dtype):
    x = sample(shape, dtype, specials=min(0.2, 1 / shape[axis]))
    check_in_one_program(backend, REDUCTIONS + RUNNING + SORTS, x, axis=axis)


@pytest.mark.parametrize("core", [(), (3,), (2, 3, 2), (40,)], ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_extremes_over_the_batch(backend, core, dtype):
    """Beside a sum, and with entries of one sign, so that no stray 0 could win."""
    x = np.random.default_rng(1).uniform(1, 2, (30_011, *core)).astype(dtype)
    f = lm.compile(lambda x: (lm.max(-x, 0), lm.min(x, 0), lm.sum(-x, 0)))
    for where, value in (-1, 0.5), (0, 0.25), (17_000, np.nan):
        x.reshape(len(x), -1)[where, 0] = value
        largest, smallest, total = backend.call(f, x)
        assert_array_equal(largest, (-x).max(0))
        assert_array_equal(smallest, x.min(0))
        assert_allclose(total, -x.sum(0, float), rtol=1e-6)


def test_extremes_of_a_batch_that_is_taken_in_chunks():
    rng = np.random.default_rng(2)
    x, w = rng.uniform(1, 2, (200_000, 4)), rng.uniform(1, 2, (4, 128))

    def extremes(x, w):
        y = lm.sqrt(x @ w)
        return lm.max(-y, 0), lm.min(y, 0)

    assert lm.plan(extremes, x, w).steps[-1].chunks > 1
    smallest = np.sqrt(x @ w).min(0)
    assert_allclose(lm.compile(extremes)(x, w), [-smallest, smallest], rtol=1e-14)


def test_where_both_axes_are_long(somewhere):
    x = sample((300, 4099), np.float32, specials=1e-4)
    for axis in 0, 1, None:
        check_in_one_program(somewhere, ["max", "argmin"], x, axis=axis)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
def test_empty_axes(dtype):
    x = np.zeros((3, 0, 2), dtype)
    for axis in 0, 1, None:
        check([name for name in REDUCTIONS if name not in PICKING[:4]], x, axis=axis)
        check(["cumsum", "cumprod", *SORTS], x, axis=axis)
    check([*PICKING, "diff"], x, axis=0)
    check(["diff"], x, axis=1)
    for name in PICKING[:4]:
        with pytest.raises(ValueError, match=f"an empty axis has no {name[-3:]}imum"):
            getattr(lm, name)(x, 1)


@pytest.mark.parametrize("length", [0, 1, 5, 300])
@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_include_initial(name, length):
    for dtype in np.int8, np.float32:
        check([name], sample((length, 2), dtype), axis=0, include_initial=True)
    check([name], sample((length,), np.float64), include_initial=True)
    check([name], np.array(3.0))


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        ("int8", "int8"),
        ("uint8", "int16"),
        ("bool", "bool"),
        ("float32", "float64"),
        ("int32", "f"),
    ],
)
def test_a_dtype_to_compute_in(given, dtype):
    x = sample((4, 9), given, specials=0.3)
    names = ["sum", "prod", "cumsum", "cumprod"] + ["mean", "var"] * (np.dtype(dtype).kind == "f")
    check(names, x, axis=1, dtype=dtype)
    out = np.zeros(4, dtype)
    assert lm.sum(x, 1, dtype, out) is out
    assert_like_numpy(out, "sum", x, axis=1, dtype=dtype)


@pytest.mark.parametrize("name", ["var", "std"])
def test_degrees_of_freedom(name):
    """One after another, since a plan must not serve another correction."""
    x = sample((2, 5), np.float64)
    for correction in 0, 1, 2, 3, 0.5, 1.5, -1, 5, 6:
        check([name], x, axis=1, correction=correction)
        check([name], x, axis=1, ddof=correction)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, bool])
@pytest.mark.parametrize("length", [6, 300])
def test_descending_keeps_ties_in_order(length, dtype):
    x = sample((5, length), dtype, specials=0.4)
    ranks = np.stack([np.unique(row, return_inverse=True)[1] for row in x])
    order = np.argsort(-ranks, stable=True)
    assert_array_equal(lm.argsort(x, descending=True), order)
    assert lm.sort(x, descending=True).tobytes() == np.take_along_axis(x, order, 1).tobytes()


def test_every_short_length_is_sorted():
    rng = np.random.default_rng(3)
    for length in range(1, 70):
        check(SORTS, rng.integers(0, length, (64, length)).astype(np.float32), axis=-1)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_that_round_to_one_float(dtype):
    rng = np.random.default_rng(4)
    for length in 9, 700:
        x = dtype(np.iinfo(dtype).max) - rng.integers(0, 2**17, (3, length)).astype(dtype)
        for near in x, ~x:
            check([*PICKING, "prod", *RUNNING, *SORTS], near, axis=1)


def test_products_overflow_only_where_numpys_do(somewhere):
    counts = np.arange(3000.0)
    falling_and_rising = np.r_[np.full(600, 0.5), np.full(1200, 2.0)]
    for x in counts, falling_and_rising:
        got = somewhere.call(all_of(["prod", "cumprod"]), x)
        assert_array_equal(got[0], x.prod())
        assert_array_equal(got[1], x.cumprod())


def test_a_long_sort(somewhere):
    x = np.random.default_rng(5).standard_normal(300_001).astype(np.float32).round(3)
    x[::1001] = np.nan
    check_in_one_program(somewhere, SORTS, x, axis=0)


def test_long_float32_results_do_not_drift(somewhere):
    tenths = np.full(3_000_001, 0.7, np.float32)
    exact = float(tenths[0]) * np.arange(1, len(tenths) + 1)
    assert_allclose(somewhere.call(lm.cumsum, tenths), exact, rtol=2e-6)
    assert_allclose(somewhere.call(lm.linalg.norm, tenths), np.sqrt(0.7 * exact[-1]), rtol=1e-5)
    far = (1e4 + np.random.default_rng(6).standard_normal(len(tenths))).astype(np.float32)
    assert_allclose(somewhere.call(lm.var, far), far.var(dtype=float), rtol=1e-5)
    assert somewhere.call(lm.std, tenths) == 0


def test_positions_and_counts_past_what_float32_holds():
    x = np.ones(2**24 + 3, np.float32)
    x[-2] = 2
    assert lm.argmax(x) == 2**24 + 1
    assert lm.count_nonzero(x) == len(x)
    x[5] = 0
    assert not lm.all(x)


def test_diff():
    for dtype, n in itertools.product([np.float32, np.uint8, bool], [0, 2, 6, 9]):
        check(["diff"], sample((3, 7), dtype, specials=0.2), n=n)
    x = sample((3, 7), np.float64)
    for options in {"prepend": 0.5}, {"append": x[:, :2]}, {"prepend": x, "append": 2, "axis": 0}:
        check(["diff"], x, **options)
        assert_like_numpy(
            lm.compile(functools.partial(lm.diff, **options))(x), "diff", x, **options
        )


@pytest.mark.parametrize("dtype", REAL_DTYPES, ids=str)
def test_searching_a_table(dtype):
    x = sample((9, 20), dtype, specials=0.5, seed=1)
    for length in 0, 1, 48, 49, 50, 300:
        table = sample((length,), dtype, specials=min(0.5, 4 / (length + 1)))
        order = np.argsort(table)
        for side in "left", "right":
            want = np.searchsorted(table, x, side, order)
            assert_array_equal(lm.searchsorted(table[order], x, side), want, strict=True)
        assert_array_equal(lm.searchsorted(table, x, "right", order), want)
        assert_array_equal(lm.isin(x, table), np.isin(x, table), strict=True)
    assert_array_equal(lm.isin(x, table.reshape(3, -1), invert=True), ~np.isin(x, table))


@pytest.mark.parametrize("length", [7, 1000])
def test_searching_in_a_program(somewhere, length):
    rng = np.random.default_rng(7)
    table, x = np.sort(rng.integers(0, 3 * length, length)) / 2, rng.integers(-2, 2 * length, 500)

    def search(table, x):
        return lm.searchsorted(table, x), lm.searchsorted(table, 2.25), lm.isin(x, table)

    want = np.searchsorted(table, x), np.searchsorted(table, 2.25), np.isin(x, table)
    for got, each in zip(somewhere.call(lm.compile(search), table, x), want, strict=True):
        assert_array_equal(got, each, strict=True)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int64])
def test_softmax(dtype):
    x = (1000 + 3 * sample((4, 300, 3), dtype)).astype(dtype)
    if dtype in FLOATS:
        x[0, :, 0], x[1, 1, 1], x[2, 2, 2] = -np.inf, -np.inf, np.nan
    for axis in 0, 1, -1, (0, 2), None:
        want = scipy.special.softmax(x, axis)
        assert_allclose(lm.special.softmax(x, axis), want, rtol=1e-5, strict=True)
    assert lm.special.softmax(x[:, :0], 1).shape == (4, 0, 3)


def test_a_result_may_replace_its_argument(somewhere):
    for name, shape in itertools.product(["sort", "cumsum"], [(100, 5), (2, 300)]):
        x = sample(shape, np.float64)
        placed = somewhere.put(x.copy())
        getattr(lm, name)(placed, 1, out=placed)
        assert_like_numpy(somewhere.get(placed), name, x, axis=1)


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lm.argmax(X, 2), ValueError, "axis 2 is out of range"),
        (lambda: lm.prod(X, (0, -2)), ValueError, "axis -2 is repeated"),
        (lambda: lm.cumsum(X, -3), ValueError, "axis -3 is out of range"),
        (lambda: lm.sort(np.float64(1)), ValueError, "axis -1 is out of range"),
        (lambda: lm.special.softmax(X, 5), ValueError, "axis 5 is out of range"),
        (lambda: lm.cumulative_sum(X), ValueError, "so it needs an axis"),
        (lambda: lm.diff(X, -1), ValueError, "must not be negative"),
        (lambda: lm.var(X, ddof=1, correction=1), ValueError, "give only one"),
        (lambda: lm.sort(X, kind="bogo"), ValueError, "kind must be one of"),
        (lambda: lm.searchsorted(X, 1), ValueError, "must have one axis"),
        (lambda: lm.searchsorted(X[0], 1, "top"), ValueError, "side must be"),
        (lambda: lm.sort(X + 0j), TypeError, "must be real"),
        (lambda: lm.isin(X, X + 0j), TypeError, "table is complex128, but must be real"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
