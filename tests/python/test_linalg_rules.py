"""What holds for every factorization and solve: layouts, failures, empty inputs and dtypes."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg
from samples import positive_definite, scattered

CAN_FAIL = [
    "potri",
    "inv",
    "qr",
    "gelqf",
    "eigh",
    "eigvalsh",
    "syevd",
    "svd",
    "svdvals",
    "polar",
    "pinv",
    "sqrtm",
    "logm",
    "expm",
]
UNARY = [*CAN_FAIL, "det", "slogdet", "syrk"]
NUMPYS = ["inv", "det", "slogdet", "qr", "eigh", "eigvalsh", "svd", "svdvals", "pinv"]


def results(solver, name, *args, **kwargs):
    got = solver.call(getattr(linalg, name), *args, **kwargs)
    return got if isinstance(got, tuple) else (got,)


def sample(batch, n):
    return positive_definite(np.random.default_rng(n), batch, n, np.float64) / n


@pytest.mark.parametrize("n", [3, 12])
@pytest.mark.parametrize("name", ["inv", "slogdet", "qr", "eigh", "svd", "pinv", "logm"])
def test_every_path_and_layout_gives_one_answer(solver, name, n):
    """Signs and order included. The reference is Lamina's scalar path on the CPU."""
    rng, a = np.random.default_rng(1), sample((3, 7), n)
    alone = [getattr(linalg, name)(matrix) for matrix in a.reshape(-1, n, n)]
    want = [
        np.stack(part)
        for part in (zip(*alone, strict=True) if isinstance(alone[0], tuple) else [alone])
    ]
    want = [part.reshape(3, 7, *part.shape[1:]) for part in want]
    out = tuple(scattered(rng, np.full_like(part, np.nan)) for part in want)
    got = results(solver, name, scattered(rng, a), out=out if len(out) > 1 else out[0])
    for got_part, want_part in zip(got, want, strict=True):
        assert_allclose(got_part, want_part, atol=1e-11)


@pytest.mark.parametrize("n", [3, 12])
@pytest.mark.parametrize(
    ("name", "position"), [("inv", 0), ("qr", 1), ("eigh", 1), ("svd", 0), ("sqrtm", 0)]
)
def test_in_place(solver, name, position, n):
    a = sample((70,), n)
    want = results(solver, name, a.copy())
    out = tuple(a if i == position else np.empty_like(part) for i, part in enumerate(want))
    got = results(solver, name, a, out=out if len(out) > 1 else out[0])
    for got_part, want_part in zip(got, want, strict=True):
        assert_array_equal(got_part, want_part)


@pytest.mark.parametrize("n", [3, 12])
@pytest.mark.parametrize("name", CAN_FAIL)
def test_a_failed_matrix_is_named_and_spoils_nothing_else(solver, name, n):
    """Its neighbours keep their bits, though it would have changed how long a tile iterates."""
    good, bad = sample((3, 7), n), np.zeros((3, 7), bool)
    a = good.copy()
    for index, poison in [
        ((1, 4, -1, 0), np.nan),
        ((2, 0, 0, 0), np.inf),
        ((2, 6, -1, -1), -np.inf),
    ]:
        a[index], bad[index[:2]] = poison, True
    with pytest.raises(lm.FailedMatrixError, match=rf"^{name}: .* \(1, 4\) has a NaN") as caught:
        results(solver, name, a)
    assert caught.value.index == (1, 4)
    for got, want in zip(
        results(solver, name, a, check=False), results(solver, name, good), strict=True
    ):
        assert np.isnan(got[bad]).all()
        assert_array_equal(got[~bad], want[~bad])


@pytest.mark.parametrize("shape", [(6, 3), (3, 6)], ids=str)
def test_a_failed_least_squares_problem(solver, shape):
    a = np.random.default_rng(0).standard_normal((4, *shape))
    a[2, -1, -1] = np.inf
    with pytest.raises(lm.FailedMatrixError, match=r"\(2,\) has a NaN"):
        solver.call(linalg.lstsq, a, np.ones(shape[0]))
    x, _, rank, _ = solver.call(linalg.lstsq, a, np.ones(shape[0]), check=False)
    assert_array_equal(np.isnan(x).sum(-1), [0, 0, shape[1], 0])
    assert_array_equal(rank, [3, 3, 0, 3])


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)], ids=str)
@pytest.mark.parametrize("name", UNARY)
def test_empty_inputs(solver, name, shape):
    sizes = {(): (), (5,): shape[-1:], (5, 5): shape[-2:]}
    full = getattr(linalg, name)(np.eye(5))
    want = [shape[:1] + sizes[part.shape] for part in (full if isinstance(full, tuple) else [full])]
    assert [part.shape for part in results(solver, name, np.zeros(shape))] == want


@pytest.mark.parametrize("shape", [(3, 0), (0, 3)], ids=str)
def test_matrices_with_one_empty_side(solver, shape):
    a, b = np.zeros(shape), np.ones((shape[0], 2))
    for name, *arguments in [("svd",), ("svd", False), ("qr",), ("qr", "complete"), ("lstsq", b)]:
        want = getattr(np.linalg, name)(a, *arguments)
        for got_part, want_part in zip(results(solver, name, a, *arguments), want, strict=True):
            assert_array_equal(got_part, want_part, strict=True)
    assert solver.call(linalg.pinv, a).shape == shape[::-1]


@pytest.mark.parametrize("name", NUMPYS)
@pytest.mark.parametrize("dtype", [np.int8, np.int64, bool, np.float32])
def test_results_have_numpys_types(name, dtype):
    a = np.eye(2, dtype=dtype)
    got, want = getattr(linalg, name)(a), getattr(np.linalg, name)(a)
    assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
    for got_part, want_part in (
        zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]
    ):
        assert (type(got_part), got_part.dtype) == (type(want_part), want_part.dtype)


@pytest.mark.parametrize("name", UNARY)
def test_half_precision_is_refused(name):
    with pytest.raises(TypeError, match=f"{name}: . is float16, but must be float32 or float64"):
        getattr(linalg, name)(np.eye(2, dtype="float16"))


SQUARE, OBLONG = np.eye(3), np.ones((3, 2))
SHARED = np.empty((3, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (partial(linalg.inv, OBLONG), ValueError, r"inv: a is \(3, 2\)"),
        (partial(linalg.qr, np.ones(3)), ValueError, r"qr: a is \(3,\)"),
        (partial(linalg.solve, SQUARE, np.ones(2)), ValueError, "3 != 2"),
        (partial(linalg.lstsq, OBLONG, np.ones((2, 2))), ValueError, "3 != 2"),
        (partial(linalg.gelqf, OBLONG), ValueError, "taller than wide"),
        (partial(linalg.qr, SQUARE, "raw"), ValueError, "mode must be"),
        (partial(linalg.eigh, SQUARE, "X"), ValueError, "UPLO must be"),
        (partial(linalg.pinv, SQUARE, 0.1, rtol=0.1), ValueError, "not both"),
        (partial(linalg.qr, SQUARE, out=SHARED), TypeError, "tuple of 2 arrays"),
        (partial(linalg.qr, SQUARE, out=(SHARED, None)), TypeError, "must be an array"),
        (partial(linalg.qr, SQUARE, out=(SHARED, SHARED.T)), ValueError, "overlap"),
        (partial(linalg.qr, SQUARE, out=(SHARED, SHARED[::-1])), ValueError, "overlap"),
        (partial(linalg.eigh, SQUARE, out=(SHARED[:, 1], SHARED)), ValueError, "overlap"),
        (partial(linalg.eigh, SQUARE, out=(SHARED, SQUARE)), ValueError, r"output 0 is \(3, 3\)"),
        (partial(linalg.det, np.broadcast_to(1.0, (40_000, 40_000))), ValueError, "limit"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
