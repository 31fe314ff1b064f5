"""Indexing a traced value, and the updates of `.at`, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from plans import steps
from samples import BFLOAT16

UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}
UPDATES = ["set", *UFUNCS]


def random_slice(rng):
    ends = [None, None, None, -9, -2, 0, 1, 3, 60]
    return slice(*(ends[i] for i in rng.integers(9, size=2)), int(rng.choice([-2, -1, 1, 1, 3])))


def random_key(rng, shape):
    """Parts of every kind, in any order. A mask is the only array in its key."""
    common = [(), (4,), (2, 3), (20,)][rng.integers(4)]
    kinds = ["slice", "integer", "mask" if rng.random() < 0.2 else "array", "array"]
    parts = []
    for extent in shape:
        kind = rng.choice(kinds[:3] if kinds[2] == "mask" else kinds)
        if kind == "array":
            own = [n if rng.random() < 0.8 else 1 for n in common[rng.integers(2) :]]
            dtype = rng.choice(["int64", "int32", "int8"])
            parts.append(np.asarray(rng.integers(-extent, extent, own), dtype))
        elif kind == "mask" and not any(isinstance(part, np.ndarray) for part in parts):
            parts.append(rng.random(extent) < 0.6)
        else:
            parts.append(
                int(rng.integers(-extent, extent)) if kind == "integer" else random_slice(rng)
            )
    begin, end = sorted(rng.integers(len(parts) + 1, size=2))
    if rng.random() < 0.4:
        parts[begin:end] = [...]
    while rng.random() < 0.3:
        parts.insert(rng.integers(len(parts) + 1), None)
    return tuple(parts)


def is_indices(part):
    return isinstance(part, np.ndarray) and part.dtype != bool


def with_traced_keys(f, keys):
    """f(x, keys) as a program, of which the keys' arrays of integers are arguments too."""

    def program(x, *arrays):
        given = iter(arrays)
        return f(x, [tuple(next(given) if is_indices(p) else p for p in key) for key in keys])

    return lm.compile(program), [part for key in keys for part in key if is_indices(part)]


def updated_by_numpy(x, key, how, values):
    x = x.copy()
    if how == "set":
        x[key] = values
    else:
        with np.errstate(invalid="ignore"):  # some NumPys misread values that they must broadcast
            UFUNCS[how].at(x, key, np.broadcast_to(values, x[key].shape))
    return x


def cases_on(somewhere, count):
    """Each costs a GPU several kernels."""
    return count if type(somewhere).__name__ == "Host" else count // 20


SHAPES = [(3, 4, 5), (60, 2, 3), (2, 55, 1, 4), (7,)]


@pytest.mark.parametrize("seed", range(len(SHAPES)))
def test_random_keys_read_what_numpy_does(somewhere, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=SHAPES[seed])
    keys = [random_key(rng, x.shape) for _ in range(cases_on(somewhere, 120))]
    program, arrays = with_traced_keys(lambda x, keys: tuple((-x)[key] for key in keys), keys)
    constant = lm.compile(lambda x: tuple(-x[key] for key in keys))
    for results in somewhere.call(program, x, *arrays), somewhere.call(constant, x):
        for key, got in zip(keys, results, strict=True):
            assert_array_equal(got, -x[key], str(key), strict=True)


@pytest.mark.parametrize("seed", range(len(SHAPES)))
@pytest.mark.parametrize("how", UPDATES)
def test_random_keys_update_what_numpy_does(somewhere, how, seed):
    rng = np.random.default_rng([seed, UPDATES.index(how)])
    x = rng.integers(-99, 99, SHAPES[seed]).astype(["f8", "f4", "i4", "f8"][seed])
    keys = [random_key(rng, x.shape) for _ in range(cases_on(somewhere, 40))]
    shapes = [x[key].shape[rng.integers(3) :] for key in keys]
    values = [np.asarray(rng.integers(-99, 99, shape), x.dtype) for shape in shapes]

    def update(x, keys):
        return tuple(getattr(x.at[key], how)(v) for key, v in zip(keys, values, strict=True))

    program, arrays = with_traced_keys(update, keys)
    for key, v, got in zip(keys, values, somewhere.call(program, x, *arrays), strict=True):
        assert_array_equal(got, updated_by_numpy(x, key, how, v), str(key), strict=True)


KEYS = [
    ([0, 2], slice(None), [1, 3]),
    (0, slice(None), [1, 3]),
    (slice(None), [0], ..., [1]),
    (slice(None), [0], None, [1]),
    (np.arange(12).reshape(3, 4) % 5 == 0,),
    (..., np.eye(4, 5, dtype=bool)),
    (True, 1),
    (slice(None), np.False_, ...),
    ([True, False, True], -1),
    ([], 1),
    (range(2), (1, 0)),
    (np.array([2], np.uint8), np.array([[3]], np.uint64)),
]


def test_the_corners_of_numpys_rules(somewhere):
    x = np.arange(60.0).reshape(3, 4, 5)
    f = lm.compile(lambda x: tuple(y for key in KEYS for y in (x[key], x.at[key].set(-1))))
    results = iter(somewhere.call(f, x))
    for key in KEYS:
        assert_array_equal(next(results), x[key], str(key), strict=True)
        assert_array_equal(next(results), updated_by_numpy(x, key, "set", -1), str(key))


def test_traced_integers_index(somewhere):
    table = np.arange(200.0).reshape(50, 4)

    def f(x, i, j):
        window = x[i + lm.arange(3), 0]
        return x[i], x[i, j], x[:, j], window, lm.take(table, i, 0), x.at[i, j].add(0.5)[i]

    wanted = table[-7], table[-7, 2], table[:, 2], table[-7:-4, 0], table[-7]
    wanted += (table[-7] + [0, 0, 0.5, 0],)
    for got, want in zip(somewhere.call(lm.compile(f), table, -7, 2), wanted, strict=True):
        assert_array_equal(got, want, strict=True)


def test_a_key_fits_a_carry_that_gains_a_batch(somewhere):
    def step(carry, x):
        return carry.at[..., 0].add(1).at[..., [1, 1]].add(carry[..., 2:]) + x, None

    xs = np.arange(24.0).reshape(4, 2, 3)
    want = np.ones((2, 3))
    for x in xs:
        want = want + np.stack([np.ones(2), 2 * want[:, 2], np.zeros(2)], 1) + x
    assert_array_equal(
        somewhere.call(lm.compile(lambda c, xs: lm.scan(step, c, xs)[0]), np.ones(3), xs), want
    )


DTYPES = [
    bool,
    np.int8,
    np.uint16,
    np.int64,
    np.uint64,
    np.float16,
    BFLOAT16,
    np.complex64,
    complex,
]


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_updated(somewhere, dtype, count):
    rng = np.random.default_rng(count)
    kind = np.dtype(dtype).kind
    if kind in "iu":
        info = np.iinfo(dtype)
        x, values = (rng.integers(info.min, info.max, (n, 2), dtype) for n in (5, count))
    else:
        x, values = (
            rng.integers(-2, 3, (n, 2)) * (1 + 2j if kind == "c" else 1) for n in (5, count)
        )
        x, values = x.astype(dtype), values.astype(dtype)
    hows, rows = UPDATES[: 2 if kind == "c" else 4], rng.integers(-4, 4, count)
    f = lm.compile(lambda x, i, v: tuple(getattr(x.at[i], how)(v) for how in hows))
    for how, got in zip(hows, somewhere.call(f, x, rows, values), strict=True):
        assert_array_equal(got, updated_by_numpy(x, rows, how, values), how, strict=True)


@pytest.mark.parametrize("repeats", [1, 10])
@pytest.mark.parametrize("extent", [8, 800])
def test_special_values_are_updated(somewhere, extent, repeats):
    x = np.resize([1, np.nan, np.inf, 2, 3, -0.0, 1e-310, 4], extent)
    rows = np.tile([0, 0, 1, 2, 3, 3, 4, 4, 6], repeats)
    values = np.tile([np.nan, 5, 1, -np.inf, np.inf, -np.inf, -np.inf, 1e300, 1e-310], repeats)
    f = lm.compile(lambda x, i, v: tuple(getattr(x.at[i], how)(v) for how in UPDATES))
    for how, got in zip(UPDATES, somewhere.call(f, x, rows, values), strict=True):
        assert_array_equal(got, updated_by_numpy(x, rows, how, values), how)
        assert np.signbit(got[5])


@pytest.mark.parametrize(
    ("shape", "picks", "axis"),
    [
        ((100, 5), (100, 3), -1),
        ((70, 60), (9, 60), 0),
        ((4, 5, 6), (4, 7, 6), 1),
        ((100, 5, 3), (100, 2, 1), 1),
        ((1, 5, 3), (100, 2, 3), 1),
        ((1, 4, 5), (6, 4, 2), 2),
        ((6, 1, 5), (1, 3, 20), 2),
        ((3, 0), (3, 0), 1),
        ((3, 4), (5,), None),
    ],
)
def test_take_along_axis(somewhere, shape, picks, axis):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    extent = max(x.size if axis is None else shape[axis], 1)
    indices = rng.integers(-extent, extent, picks)
    want = np.take_along_axis(x, indices, axis)
    assert_array_equal(somewhere.call(lm.take_along_axis, x, indices, axis), want, strict=True)

    def f(x, i, w):
        y, pullback = lm.vjp(lambda x: 2 * lm.take_along_axis(x, i, axis), x)
        return y, pullback(w)[0]

    weights = rng.normal(size=want.shape)
    sources = np.take_along_axis(np.arange(x.size).reshape(shape), indices, axis)
    slope = np.bincount(sources.ravel(), 2 * weights.ravel(), x.size).reshape(shape)
    y, got = somewhere.call(lm.compile(f), x, indices, weights)
    assert_array_equal(y, 2 * want)
    assert_allclose(got, slope, atol=1e-13)


@pytest.mark.parametrize("mode", ["wrap", "clip"])
def test_takes_modes(somewhere, mode):
    x, indices = np.arange(12.0).reshape(3, 4), np.array([-9, -1, 0, 3, 4, 127], np.int8)
    for f in lm.take, lm.compile(lm.take, (2, 3, 4)):
        for axis in None, -1:
            assert_array_equal(
                somewhere.call(f, x, indices, axis, None, mode), x.take(indices, axis, mode=mode)
            )


# ---- Gradients at their edges ----


@pytest.mark.parametrize("padding", [0, 30])
def test_ties_share_a_gradient_and_the_last_value_has_it(somewhere, padding):
    x, rows = np.array([1.0, 5, 2]), np.array([0, 0, 0, 1, 2, 2] + [1] * padding)
    values = np.array([1.0, 1, 0, 4, 3, 3] + [0] * padding)

    def slopes(x, i, v):
        losses = [lambda x, v: x.at[i].max(v), lambda x, v: -(-x).at[i].min(-v)]
        losses.append(lambda x, v: x.at[i[:6]].set(v[:6]))
        return sum((lm.grad(lambda *a, f=f: f(*a).sum(), (0, 1))(x, v) for f in losses), ())

    got = somewhere.call(lm.compile(slopes), x, rows, values)
    shared = [1 / 3, 1, 0], [1 / 3, 1 / 3, 0, 0, 0.5, 0.5] + [0] * padding
    last = [0, 0, 0], [0, 0, 1, 1, 0, 1] + [0] * padding
    for each, want in zip(got, [*shared, *shared, *last], strict=True):
        assert_allclose(each, want, rtol=1e-15)


LEFT_OUT = {
    "overwritten by a slice": lambda y: y.at[:1].set(7),
    "overwritten by an index": lambda y: y.at[[0]].set(7),
    "overwritten by a later value": lambda y: lm.zeros(1).at[[0, 0]].set(y),
    "beaten": lambda y: lm.zeros(1).at[[0, 0]].max(y),
    "added where nothing reads": lambda y: lm.zeros(2).at[[0, 1]].add(y)[1],
    "set where nothing reads": lambda y: lm.zeros(3).at[1:].set(y)[2],
    "not picked": lambda y: y[None][[0], [1]],
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_an_entry_that_is_left_out_may_have_an_infinite_slope(somewhere, name):
    slope = lm.grad(lambda x: LEFT_OUT[name](lm.sqrt(x)).sum())
    assert_array_equal(somewhere.call(slope, np.array([0.0, 4])), [0, 0.25])


# ---- Plans ----


def kinds(f, *args):
    return [step.kind for step in steps(f, *args)]


def test_slices_and_short_axes_are_updated_within_a_region(backend):
    def f(x, i):
        y = (
            lm.zeros((len(x), 3, 3), x.dtype)
            .at[:, 0, 1]
            .set(x[:, 0])
            .at[:, 1:, ::2]
            .add(x[:, None, 1:])
        )
        y = lm.exp(y).at[:, 2].max(x).at[:, [0, 0], 2].add(x[:, :2])
        return y @ y + lm.take_along_axis(x, i, 1)[:, None]

    rng = np.random.default_rng(0)
    x, i = rng.normal(size=(200, 3)), rng.integers(3, size=(200, 3))
    y = np.zeros((200, 3, 3))
    y[:, 0, 1] = x[:, 0]
    y[:, 1:, ::2] += x[:, None, 1:]
    y = np.exp(y)
    y[:, 2] = np.maximum(y[:, 2], x)
    y[:, 0, 2] += x[:, 0] + x[:, 1]
    want = y @ y + np.take_along_axis(x, i, 1)[:, None]
    assert_allclose(backend.call(lm.compile(f), x, i), want, rtol=1e-13, atol=1e-14)
    assert "scatter" not in kinds(lm.grad(lambda x, i: f(x, i).sum()), x, i)


# ---- Bad input ----

X = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize(("row", "column"), [(0, 4), (1, -5), (3, 0), (-4, 3), (2**62, 0)])
def test_each_index_is_checked_against_its_own_axis(somewhere, row, column, count):
    rows, columns = np.zeros(count, int), np.zeros(count, int)
    rows[1], columns[1] = row, column
    read = lm.compile(lambda x, i, j: x[i, j])
    add = lm.compile(lambda x, i, j: x.at[i, j].add(1))
    unused = lm.compile(lambda x, i, j: (x.at[i, j].set(1), x + 1)[1])
    for f, name in (read, "index"), (add, "index_add"), (unused, "index_set"):
        line = f.__wrapped__.__code__.co_firstlineno
        message = rf"^{name}: the index at \(1,\) is out of range.*test_indexing.py.*\b{line}\b"
        with pytest.raises(IndexError, match=f"(?s){message}"):
            somewhere.call(f, X, rows, columns)

    assert np.isnan(somewhere.call(read, X, rows, columns, check=False)).nonzero()[0].tolist() == [
        1
    ]
    added = somewhere.call(add, X, rows, columns, check=False)
    assert_array_equal(added, updated_by_numpy(X, (0, 0), "add", count - 1))


def test_nothing_is_in_range_of_an_empty_axis(somewhere):
    for f in lambda x, i: x[i, i], lambda x, i: x.at[i].set(1):
        with pytest.raises(IndexError, match="out of range"):
            somewhere.call(lm.compile(f), X[:0], np.zeros(30, int))


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x, i: x[x > 0], IndexError, "use lamina.where"),
        (lambda x, i: x.at[x > 0].set(0), IndexError, "use lamina.where"),
        (
            lambda x, i: x[[True, False]],
            IndexError,
            r"a mask has shape \(2,\), but its axes have \(3,\)",
        ),
        (lambda x, i: x[x], IndexError, "must be an integer"),
        (lambda x, i: x[i, i, i], IndexError, "too many indices"),
        (lambda x, i: x[i, [0, 1, 2]], IndexError, r"\(2,\) and \(3,\) do not broadcast"),
        (lambda x, i: x[i[0] : i[0] + 2], TypeError, r"x\[start \+ lamina.arange\(length\)\]"),
        (lambda x, i: x.at[::0].set(1), ValueError, "step is 0"),
        (lambda x, i: x.at[3].set(1), IndexError, "index 3 is out of range on axis 0"),
        (
            lambda x, i: x.at[0].set(x),
            ValueError,
            r"values are \(3, 4\), but the part .* is \(4,\)",
        ),
        (
            lambda x, i: x.at[i].add(x),
            ValueError,
            r"values are \(3, 4\), but the part .* is \(2, 4\)",
        ),
        (lambda x, i: i.at[0].add(0.5), TypeError, "cannot hold float64"),
        (lambda x, i: x.at[i].set(1j), TypeError, "cannot hold complex128"),
        (lambda x, i: (x * 1j).at[i].max(0), TypeError, "no order"),
        (lambda x, i: X[i], TypeError, r"lamina.asarray\(table\)\[i\]"),
        (lambda x, i: X[i[0], 1], TypeError, r"lamina.asarray\(table\)\[i\]"),
        (lambda x, i: np.take(X, i), TypeError, r"lamina.asarray\(table\)\[i\]"),
        (lambda x, i: lm.take_along_axis(x, i), ValueError, r"x is \(3, 4\) but indices is \(2,\)"),
        (lambda x, i: lm.take_along_axis(x, i[:, None]), ValueError, "but indices is"),
        (lambda x, i: lm.take(x, i, mode="fill"), ValueError, "mode must be"),
    ],
)
def test_bad_input(f, error, message):
    with pytest.raises(error, match=message):
        lm.compile(f)(X, np.array([0, 1]))
