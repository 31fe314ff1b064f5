"""Each function and ufunc that NumPy hands to Lamina gives what NumPy gives, or raises."""

import inspect
import pkgutil
import re
import warnings

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina._numpy.table import OVERRIDES
from lamina._numpy.ufuncs import COMPOSITIONS, ROWS
from lamina._trees import flatten
from numpy_calls import ONLY_TRACED, SHARED, SPECIAL, changed, operands

DTYPES = ["float64", "float32", "special", "int64", "int16", "uint8", "bool", "complex128"]
X = np.arange(6.0).reshape(2, 3)


def numpys(f, *args):
    """Its result, or None if NumPy itself refuses."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return f(*args)
        except (TypeError, ValueError, OverflowError):
            return None


def assert_same(got, want, label):
    for ours, theirs in zip(flatten(got)[0], flatten(want)[0], strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), label
        if theirs.dtype.kind not in "fc":
            assert_array_equal(ours, theirs, label)
            continue
        bound = (4 if theirs.dtype == np.float16 else 200) * np.finfo(theirs.dtype).eps
        assert_allclose(ours, theirs, rtol=bound, atol=bound, err_msg=label)


def compare(f, ours, values, dtype):
    """Gives whether there was anything to compare. Only complex values may be refused."""
    if (want := numpys(f, values)) is None:
        return False
    try:
        got = ours(values)
    except TypeError:
        if dtype != "complex128":
            raise
        return False
    assert_same(got, want, dtype)
    return True


def function_of(call, library=np):
    code = compile(call, "call", "eval")
    return lambda values: eval(code, {"np": library, "changed": changed, **values})


@pytest.mark.parametrize("call", SHARED + ONLY_TRACED)
def test_in_a_program(call):
    f = function_of(call)
    assert sum([compare(f, lm.compile(f), operands(dtype), dtype) for dtype in DTYPES]) >= 3


@pytest.mark.parametrize("call", SHARED)
def test_eagerly(call):
    f, ours = function_of(call), function_of(call, lm)
    assert sum([compare(f, ours, operands(dtype), dtype) for dtype in DTYPES]) >= 3


UFUNCS = [name for name in ROWS | COMPOSITIONS if not pkgutil.resolve_name(name).signature]


@pytest.mark.parametrize("name", UFUNCS)
def test_a_ufunc(name):
    ufunc, counts = pkgutil.resolve_name(name), 0
    for dtype in [*DTYPES, "float16"]:
        values = [operands(dtype)[each] for each in "av"]
        if dtype == "special":
            values = [np.array(SPECIAL)[:, None], np.array(SPECIAL)]
        if "power" in name and "int" in dtype:  # to which NumPy takes no negative power
            values[1] = abs(values[1])
        if "reciprocal" in name and ("int" in dtype or dtype == "bool"):  # 1 / 0 is undefined
            values[0] = np.where(values[0], values[0], True)
        if "gammaln" in name and dtype == "special":  # SciPy overflows at a subnormal number
            values[0] = values[0][values[0] != 1e-310]

        def f(values):
            return ufunc(*values[: ufunc.nin])

        counts += compare(f, lm.compile(f), values, dtype)
    assert counts >= 3


def test_every_function_has_a_case():
    called = set(re.findall(r"np\.([\w.]+)", " ".join(SHARED + ONLY_TRACED)))
    mapped = {name.removeprefix("numpy.") for name in OVERRIDES | ROWS | COMPOSITIONS}
    assert mapped - called - {name.removeprefix("numpy.") for name in UFUNCS} == set()


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="no signatures in C")
@pytest.mark.parametrize("name", OVERRIDES)
def test_an_override_has_numpys_names_places_and_defaults(name):
    """So no argument is taken for another. Lamina's own options are all keywords."""
    theirs = inspect.signature(pkgutil.resolve_name(name)).parameters
    ours = inspect.signature(OVERRIDES[name].run).parameters.values()
    for place, own in enumerate(ours):
        if own.kind is own.KEYWORD_ONLY:
            twin = theirs.get(own.name, own)
        else:
            twin = list(theirs.values())[place]
            assert own.name == twin.name or twin.kind is twin.POSITIONAL_ONLY
        assert twin.default in (own.default, np._NoValue)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (np.fft.fft, r"numpy\.fft\.fft cannot take a traced value"),
        (np.linalg.eig, r"numpy\.linalg\.eig cannot take"),
        (np.spacing, r"numpy\.spacing cannot take"),
        (scipy.special.j0, r"scipy\.special\.j0 cannot take"),
        (np.frompyfunc(abs, 1, 1), r"the ufunc abs .* cannot take"),
        (np.subtract.reduce, r"numpy\.subtract\.reduce cannot take"),
        (lambda x: np.add.reduceat(x, [0]), r"numpy\.add\.reduceat cannot take"),
        (np.unique, r"numpy\.unique .* shape depends on the data"),
        (lambda x: np.where(x > 0), r"numpy\.where with one argument.* shape depends on the data"),
        (lambda x: np.repeat(x, x[0].astype(int), 1), "decide the result's shape"),
        (
            lambda x: np.all(x, where=x > 0),
            r"numpy\.all got an unexpected keyword argument 'where'",
        ),
        (lambda x: np.sum(x, 0, None, None), r"numpy\.sum too many positional arguments"),
        (lambda x: np.nan_to_num(x, copy=False), "'copy'"),
        (lambda x: np.ravel(x, "K"), "does not take order='K'"),
        (lambda x: np.pad(x, 1, "mean"), "does not take mode='mean'"),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "'reflect_type'"),
        (lambda x: np.exp(x, where=x > 0, out=None), r"numpy\.exp does not take where"),
        (lambda x: np.add(x, 1, casting="no"), r"numpy\.add does not take casting"),
        (lambda x: np.matmul(x, x, axes=[(0, 1), (1, 0), (0, 1)]), "does not take axes"),
        (lambda x: np.add(x, 1, dtype=int), "Cannot cast"),
        (lambda x: np.einsum("ij", x, dtype=np.float32), "cannot hold operand 0"),
        (lambda x: np.sum(x, 0, out=np.zeros(3)), "a NumPy array cannot hold a traced value"),
    ],
)
def test_what_is_not_honoured_is_named(f, message):
    with pytest.raises(TypeError, match=message):
        lm.compile(f)(X)


def test_a_default_may_be_spelled_out():
    def f(x):
        return np.sum(np.add(x, 1, where=True, casting="same_kind"), out=None, where=True)

    assert lm.compile(f)(X) == 21
    assert lm.compile(lambda x: np.copy(a=x, subok=False))(X).tolist() == X.tolist()


def test_an_error_names_the_users_line():
    def f(a):
        return np.linalg.inv(np.tile(a, (3, 1)))

    with pytest.raises(np.linalg.LinAlgError, match=f"{__file__}:{f.__code__.co_firstlineno + 1}"):
        lm.compile(f)(X[0])


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", [(2,), (2, 1), (1, 1)])
def test_trapezoid_broadcasts_its_spacings_as_numpy_does(axis, shape):
    y = np.arange(6.0).reshape((3, 2) if axis == 0 else (2, 3)) ** 2
    dx = np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
    got = lm.compile(lambda y, dx: np.trapezoid(y, dx=dx, axis=axis))(y, dx)
    assert got.tolist() == np.trapezoid(y, dx=dx, axis=axis).tolist()


@pytest.mark.parametrize(
    ("xp", "fp"),
    [([0, 1, 2, 3], [-np.inf, 1, np.inf, np.inf]), ([-np.inf, 0, 1, np.inf], [1, 2, np.nan, 4])],
)
def test_interp_between_samples_that_are_not_finite(xp, fp):
    x = np.append(np.arange(-1, 4, 0.5), np.nan)
    got = lm.compile(np.interp)(x, np.array(xp), np.array(fp))
    np.testing.assert_array_equal(got, np.interp(x, xp, fp))


def test_a_masked_mean_of_half_precision_does_not_overflow():
    x = np.array([6e4, 6e4, 1], np.float16)
    got = lm.compile(lambda x: np.mean(x, where=x > 1))(x)
    np.testing.assert_array_equal(got, x[0], strict=True)


@pytest.mark.parametrize("key", [np.arange(2), slice(None)])
@pytest.mark.parametrize(("ufunc", "values"), [(np.minimum, [300, 5]), (np.maximum, [-1, 200])])
def test_an_integer_out_of_range_does_not_win_an_update(ufunc, values, key):
    def f(x, values):
        ufunc.at(x, key, values)
        return x

    x, values = np.array([100, 100], np.uint8), np.array(values)
    assert lm.compile(f)(x, values).tolist() == f(x.copy(), values).tolist()
