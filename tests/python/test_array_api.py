"""The array API standard, 2025.12: its names and signatures, and what NumPy has no like of."""

import inspect
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg as la

X = np.arange(6.0).reshape(2, 3)

# The names that share each signature. Left out are fft, eig, eigvals, the complex functions, and
# those whose result's shape depends on the data.
REDUCED = "x, /, *, axis=None, keepdims=False"
SIGNATURES = {
    "x, /": """abs acos acosh asin asinh atan atanh bitwise_invert ceil cos cosh exp expm1 floor
        isfinite isinf isnan log log1p log2 log10 logical_not negative positive reciprocal round
        sign signbit sin sinh square sqrt tan tanh trunc matrix_transpose finfo iinfo linalg.det
        linalg.eigh linalg.eigvalsh linalg.inv linalg.matrix_transpose linalg.slogdet
        linalg.svdvals""",
    "x1, x2, /": """add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift
        bitwise_xor copysign divide equal floor_divide greater greater_equal hypot less less_equal
        logaddexp logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal
        pow remainder subtract matmul can_cast tile linalg.matmul linalg.matrix_power linalg.outer
        linalg.solve""",
    "x1, x2, x3, /": "where moveaxis",
    "x, /, min=None, max=None": "clip",
    "start, /, stop=None, step=1, *, dtype=None, device=None": "arange",
    "obj, /, *, dtype=None, device=None, copy=None": "asarray",
    "shape, *, dtype=None, device=None": "empty ones zeros",
    "x, /, *, dtype=None, device=None": "empty_like ones_like zeros_like",
    "n_rows, n_cols=None, /, *, k=0, dtype=None, device=None": "eye",
    "x, /, *, device=None, copy=None": "from_dlpack",
    "shape, fill_value, *, dtype=None, device=None": "full",
    "x, /, fill_value, *, dtype=None, device=None": "full_like",
    "start, stop, /, num, *, dtype=None, device=None, endpoint=True": "linspace",
    "*arrays, indexing='xy'": "meshgrid",
    "x, /, *, k=0": "tril triu",
    "x, dtype, /, *, copy=True, device=None": "astype",
    "dtype, kind": "isdtype",
    "*arguments": "result_type broadcast_arrays broadcast_shapes",
    "x, indices, /, *, axis=None": "take repeat",
    "x, indices, /, *, axis=-1": "take_along_axis vecdot linalg.vecdot linalg.cross",
    "": "__array_namespace_info__",
    "x1, x2, /, *, axes=2": "tensordot linalg.tensordot",
    "x, /, shape": "broadcast_to",
    "x, /, *, axis=0": "concat stack unstack",
    "x, /, axis": "expand_dims squeeze",
    "x, /, *, axis=None": "flip",
    "x, /, axes": "permute_dims",
    "x, /, shape, *, copy=None": "reshape",
    "x, /, shift, *, axis=None": "roll",
    REDUCED: "argmax argmin count_nonzero max mean min all any",
    f"{REDUCED}, dtype=None": "prod sum",
    f"{REDUCED}, correction=0.0": "std var",
    f"{REDUCED}, ord=2": "linalg.vector_norm",
    "x1, x2, /, *, side='left', sorter=None": "searchsorted",
    "x1, x2, /, *, invert=False": "isin",
    "x, /, *, axis=-1, descending=False, stable=True": "argsort sort",
    "x, /, *, axis=None, dtype=None, include_initial=False": "cumulative_prod cumulative_sum",
    "x, /, *, axis=-1, n=1, prepend=None, append=None": "diff",
    "x, /, *, upper=False": "linalg.cholesky",
    "x, /, *, offset=0": "linalg.diagonal",
    "x, /, *, keepdims=False, ord='fro'": "linalg.matrix_norm",
    "x, /, *, rtol=None": "linalg.matrix_rank linalg.pinv",
    "x, /, *, mode='reduced'": "linalg.qr",
    "x, /, *, full_matrices=True": "linalg.svd",
    "x, /, *, offset=0, dtype=None": "linalg.trace",
}
STANDARD = {name: text for text, names in SIGNATURES.items() for name in names.split()}
# These defaults are spelled another way.
MEANINGS = {("std", "correction"): None, ("var", "correction"): None, ("eye", "dtype"): float}


@pytest.mark.parametrize("name", STANDARD)
def test_a_function_takes_every_call_that_the_standard_allows(name):
    ours = inspect.signature(operator.attrgetter(name)(lm))
    theirs = inspect.signature(eval(f"lambda {STANDARD[name]}: None")).parameters.values()
    placed = [x for x in theirs if x.kind < x.KEYWORD_ONLY]
    for own, x in zip(list(ours.parameters.values())[: len(placed)], placed, strict=True):
        assert own.kind == x.kind or (own.kind, x.kind) == (
            x.POSITIONAL_OR_KEYWORD,
            x.POSITIONAL_ONLY,
        )
        assert own.name == x.name or x.kind != x.POSITIONAL_OR_KEYWORD
        assert x.default in (x.empty, own.default)
    for x in (x for x in theirs if x.kind == x.KEYWORD_ONLY):
        assert ours.parameters[x.name].default == MEANINGS.get((name, x.name), x.default)
    ours.bind(*(x for x in placed if x.default is x.empty))


def test_a_tracer_has_every_member_of_the_standards_array():
    binary = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
    others = "abs neg pos invert lt le gt ge eq ne getitem setitem"
    methods = [side + name for name in binary.split() for side in ("", "r", "i")] + others.split()
    assert [name for name in methods if not hasattr(lm.Tracer, f"__{name}__")] == []

    def f(x):
        xp = x.__array_namespace__(api_version=lm.__array_api_version__)
        assert (xp, x.dtype, x.ndim, x.size, x.T.shape) == (lm, lm.float64, 2, 6, x.mT.shape)
        return x.to_device("cpu") + xp.ones(x.shape, dtype=x.dtype, device=x.device)

    assert_array_equal(lm.compile(f)(X), X + 1)
    with pytest.raises(ValueError, match="api_version"):
        lm.compile(lambda x: x.__array_namespace__(api_version="2020.10"))(X)


def test_an_operator_leaves_what_is_no_array_to_its_own():
    class Quantity:
        def __rmul__(self, factor):
            return 3 * factor

    assert_array_equal(lm.compile(lambda x: x * Quantity())(X), 3 * X)
    with pytest.raises(TypeError, match="unsupported operand"):
        lm.compile(lambda x: x + Quantity())(X)


def test_constants_and_inspection():
    assert (lm.e, lm.pi, lm.inf, lm.newaxis) == (np.exp(1), np.arccos(-1), float("inf"), None)
    assert np.isnan(lm.nan)
    info = lm.__array_namespace_info__()
    assert len(info.dtypes()) == 13
    assert all(getattr(lm, name) == dtype == name for name, dtype in info.dtypes().items())
    assert set(info.dtypes(kind=("bool", "complex floating"))) == {
        "bool",
        "complex64",
        "complex128",
    }
    assert info.default_dtypes()["real floating"] == lm.asarray(1.0).dtype
    assert info.default_dtypes()["indexing"] == lm.argmax(X).dtype
    assert info.devices()[0] == info.default_device() == X.device
    assert len(info.devices()) == 1 + lm.gpu_count()
    rank = info.capabilities()["max dimensions"]
    assert lm.reshape(1.0, (1,) * rank).ndim == rank
    with pytest.raises(ValueError, match="limit"):
        lm.reshape(1.0, (1,) * (rank + 1))


def test_the_dtype_functions_say_what_operations_do():
    dtypes = [*lm.__array_namespace_info__().dtypes().values(), lm.float16]
    for a, b in ((np.zeros(1, a), np.zeros(1, b)) for a in dtypes for b in dtypes):
        assert lm.result_type(a, b.dtype) == lm.add(a, b).dtype
        assert lm.can_cast(a, b.dtype) == np.can_cast(a.dtype, b.dtype)
    assert lm.result_type(lm.float32, 1.0) == lm.result_type(lm.int8, lm.float32) == lm.float32
    assert (lm.finfo(X).eps, lm.finfo(lm.complex64).bits, lm.iinfo(lm.int8).min) == (
        2.0**-52,
        32,
        -128,
    )
    assert lm.isdtype(lm.uint8, ("real floating", "integral"))
    assert not lm.isdtype(lm.uint8, ("signed integer", lm.uint16))


def test_bfloat16_is_a_real_float():
    pytest.importorskip("ml_dtypes")
    assert lm.isdtype("bfloat16", "real floating")
    assert lm.finfo("bfloat16").eps == 2**-7
    assert [lm.result_type("bfloat16", x).name for x in (1.0, lm.float16)] == [
        "bfloat16",
        "float32",
    ]


def test_asarray_copies_only_when_it_must(somewhere):
    x = somewhere.put(X)
    assert lm.asarray(x) is lm.asarray(x, lm.float64, device=x.device, copy=False) is x
    assert lm.astype(x, lm.float64, copy=False) is x
    assert lm.asarray(x, copy=True) is not x
    assert_array_equal(somewhere.get(lm.asarray(x, lm.int8)), X.astype(np.int8), strict=True)
    assert_array_equal(somewhere.get(lm.asarray([x[0], [6, 7, 8]])), [X[0], [6, 7, 8]])
    assert_array_equal(somewhere.get(lm.asarray(X.tolist(), device=x.device)), X, strict=True)
    assert_array_equal(lm.asarray(x, device="cpu"), X, strict=True)
    assert_array_equal(lm.asarray(2), np.array(2), strict=True)
    for call in lambda: lm.asarray(x, lm.int8, copy=False), lambda: lm.asarray([1], copy=False):
        with pytest.raises(ValueError, match="copy"):
            call()
    with pytest.raises(ValueError, match="a device is 'cpu'"):
        lm.asarray(x, device="gpu")


def test_from_dlpack_shares_memory_unless_told(somewhere):
    x = somewhere.put(X.copy())
    shared, copied = lm.from_dlpack(x), lm.from_dlpack(x, copy=True)
    lm.negative(x, out=x)
    assert_array_equal([somewhere.get(shared), somewhere.get(copied)], [-X, X])


def test_a_buffer_is_shared_unless_told():
    data = memoryview(bytearray(b"\1\2"))
    shared, copied = lm.asarray(data, copy=False), lm.asarray(data, copy=True)
    data[0] = 7
    assert (shared.tolist(), copied.tolist()) == ([7, 2], [1, 2])


def compositions(xp, a, b):
    return (
        xp.moveaxis(xp.swapaxes(a, 1, 2), 0, -1),
        xp.squeeze(xp.flip(a, (0, 2))[:, :1], 1),
        xp.roll(a, (1, -1), (1, 2)),
        xp.tile(a, (1, 2)),
        xp.repeat(a, 2, 1),
        xp.kron(a, b[:2, :2]),
        xp.block([[b, b[:, :1]], [b[:1], 1]]),
        xp.meshgrid(b[0], b[1])[1],
        xp.linalg.cross(a, b),
        xp.linalg.trace(a),
        xp.linalg.matrix_power(a, 3),
        xp.linalg.matrix_power(b, -2),
        xp.linalg.matrix_rank(a),
    )


@pytest.mark.parametrize("wrap", [lambda f: f, lm.compile], ids=["eagerly", "compiled"])
def test_the_compositions_on_a_batch(somewhere, wrap):
    a = np.random.default_rng(0).integers(-1, 2, (200, 3, 3)).astype(float)
    b = np.array([[2.0, 1, 0], [-1, 3, 1], [0, 1, 4]])
    got = somewhere.call(wrap(lambda a, b: compositions(lm, a, b)), a, b)
    for ours, theirs in zip(got, compositions(np, a, b), strict=True):
        assert_allclose(ours, theirs, rtol=1e-14, strict=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: lm.flip(a, -1),
        lambda a: lm.roll(a, 1, -2),
        lambda a: lm.tile(a, (1, 2)),
        lambda a: lm.repeat(a, 2, 1),
        lambda a: la.cross(a, a.mT),
        la.trace,
        lambda a: la.matrix_power(a, -5),
    ],
)
def test_work_on_each_matrix_fuses(f):
    plan = lm.plan(lambda a: lm.exp(f(lm.sin(a))), np.ones((1000, 3, 3)))
    assert [step.kind for step in plan.steps] == ["region"]


def test_the_rank_of_float32_is_not_lost_in_the_decompositions_rounding():
    left, right = np.random.default_rng(1).normal(size=(2, 2000, 3, 2))
    assert (la.matrix_rank((left @ right.mT).astype(np.float32)) == 2).all()


def test_a_failed_matrix_has_the_name_that_was_called(somewhere):
    a = np.stack([np.eye(2), np.zeros((2, 2)), np.full((2, 2), np.nan)])
    with pytest.raises(lm.FailedMatrixError, match=r"^matrix_power: .*\(1,\)"):
        somewhere.call(la.matrix_power, a, -1)
    with pytest.raises(lm.FailedMatrixError, match=r"^matrix_rank: .*\(2,\)"):
        somewhere.call(la.matrix_rank, a)
    assert_array_equal(somewhere.call(la.matrix_power, a, 2), a)


@pytest.mark.parametrize("pair", [False, True])
def test_cho_solve_takes_scipys_pair(pair):
    scipy_linalg = pytest.importorskip("scipy.linalg")
    a = X @ X.T
    assert_allclose(
        la.cho_solve(scipy_linalg.cho_factor(a, lower=pair), X), np.linalg.solve(a, X), atol=1e-13
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lm.squeeze(X, 0), r"axis 0 must have extent 1, but x is float64 \(2, 3\)"),
        (lambda: lm.squeeze(X, (0, 1, 2)), "squeeze"),
        (lambda: lm.swapaxes(X, 0, 2), "axis 2 is out of range"),
        (lambda: lm.moveaxis(X, (0, 1), 0), "differ in length: 2 != 1"),
        (lambda: lm.moveaxis(X, (0, 1), (1, -1)), "axis -1 is repeated"),
        (lambda: lm.expand_dims(X, (0, 0)), "repeated axis"),
        (lambda: lm.flip(X, (1, 1)), "axis 1 is repeated"),
        (lambda: lm.roll(X, (1, 2, 3), (0, 1)), "differ in length: 3 != 2"),
        (lambda: lm.roll(X, 1, 2), "axis 2 is out of range"),
        (lambda: lm.tile(X, (1, -1)), "cannot make -1 copies"),
        (lambda: lm.tile(X, 2**62), "axis 1 of the result is too long"),
        (lambda: lm.tile(X, (1,) * 33), "limit is 32"),
        (lambda: lm.repeat(X, -2), "cannot make -2 copies"),
        (lambda: lm.repeat(X, [1, 2], 1), "broadcast"),
        (lambda: lm.reshape(X, -1, copy=False), "copy cannot be False"),
        (lambda: lm.meshgrid(X, indexing="yx"), "indexing must be"),
        (lambda: lm.block([[X], X]), "at one depth"),
        (lambda: la.cross(X, X, axis=0), r"axis 0 of float64 \(2, 3\) must have 3 entries"),
        (lambda: la.cross(X, np.ones((4, 3))), r"a is \(2, 3\) but b is \(4, 3\)"),
        (lambda: la.outer(X, X[0]), "takes two vectors"),
        (lambda: la.trace(X[0]), r"a cannot be \(3,\)"),
        (lambda: la.matrix_power(X, 2), "must be square"),
        (lambda: la.matrix_rank(X, 1, rtol=1), "not both"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
