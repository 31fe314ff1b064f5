"""Past 2**31: counts, extents and strides. Sparse memory and broadcasting keep these affordable."""

import mmap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from conftest import BACKENDS
from samples import positive_definite, whole

PAST = 2**31 + 5
MAP_NORESERVE = 0x4000


@pytest.fixture(params=[name for name in BACKENDS if name in ("auto", "blas")])
def engine(request):
    lm.configure(engine=request.param)


def sparse(length, dtype):
    """Zeros that take memory only where they are written."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE
    return np.frombuffer(mmap.mmap(-1, length * np.dtype(dtype).itemsize, flags), dtype)


def far_apart(array, axis, stride):
    """A copy with that many elements between neighbours along the axis."""
    moved = np.ascontiguousarray(np.moveaxis(array, axis, 0))
    room = sparse((len(moved) - 1) * stride + moved[0].size, array.dtype)
    strides = (stride * array.itemsize, *moved.strides[1:])
    view = np.lib.stride_tricks.as_strided(room, moved.shape, strides)
    view[...] = moved
    return np.moveaxis(view, 0, axis)


CALLS = {
    "matmul": lambda xp, a, b: xp.matmul(a, b),
    "matvec": lambda xp, a, b: xp.matvec(a, b[..., 0]),
    "vecdot": lambda xp, a, b: xp.vecdot(a[0, :, 0], b[0, 0]),
    "solve": lambda xp, a, b: xp.linalg.solve(a, b),
    "eigvalsh": lambda xp, a, b: xp.linalg.eigvalsh(a),
    "maximum": lambda xp, a, b: xp.maximum(a, b),
    "sum": lambda xp, a, b: xp.sum(a, axis=(0, 2)),
    "take": lambda xp, a, b: xp.take(a, [2, 0], axis=1),
    "concatenate": lambda xp, a, b: xp.concatenate([a, b], axis=1),
}


# Either one stride is past an int, or only its multiples are.
@pytest.mark.parametrize("stride", [PAST, 2**30 + 3])
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("batch", "n"), [(19, 3), (2, 40)])
def test_strides(engine, batch, n, axis, stride):
    rng = np.random.default_rng(0)
    a, b = positive_definite(rng, (batch,), n, np.float64), whole(rng, (batch, n, n))
    far_a, far_b, out = (far_apart(x, axis, stride) for x in (a, b, b))
    for name, call in CALLS.items():
        assert_allclose(call(lm, far_a, far_b), call(np, a, b), atol=1e-9, err_msg=name)
    assert_allclose(lm.matmul(far_a, far_b, out=out), a @ b, atol=1e-9)
    assert_allclose(lm.linalg.cholesky(far_a, out=out), np.linalg.cholesky(a), atol=1e-9)
    assert_allclose(lm.conv2d(far_a[None], far_b[None]), np.vdot(a, b), atol=1e-9)


def test_a_summed_axis(engine):
    x = sparse(PAST, np.float32)
    x[[0, 2**31 - 1, 2**31, -1]] = 1, 2, 4, 8
    assert lm.vecdot(x, x) == 85


def test_a_result():
    column, row = np.ones((2**16, 1), np.int8), np.ones((1, 2**15 + 1), np.int8)
    column[-1], row[0, -1] = 3, 5
    product = lm.matmul(column, row)
    assert product.size > 2**31
    assert product[::4099, :-1].min() == 1
    assert_array_equal(product[-1], 3 * row[0])
    assert_array_equal(product[:, -1], 5 * column[:, 0])


def test_a_batch_and_the_index_of_its_failure():
    """A matrix for each pair of a row and a column, of which only the last is not positive."""
    rows, columns = (
        np.full((2**16, 1, 1, 1), 2, np.float32),
        np.full((2**15 + 1, 1, 1), 2, np.float32),
    )
    rows[-1] = columns[-1] = -1
    with pytest.raises(np.linalg.LinAlgError) as failure:
        lm.compile(lambda a, b: lm.sum(lm.linalg.cholesky(a + b)))(rows, columns)
    assert failure.value.index == (2**16 - 1, 2**15)


@pytest.mark.parametrize("count", [65_535, 65_537, 200_003])
def test_more_matrices_than_a_grid_has_rows(somewhere, count):
    scales = np.arange(1.0, count + 1)[:, None, None]
    a = scales**2 * np.eye(2)
    assert_array_equal(somewhere.call(lm.linalg.cholesky, a), scales * np.eye(2))
    assert_array_equal(somewhere.call(lm.matmul, a, np.ones((count, 2, 1))), scales**2 + [[0], [0]])


@pytest.mark.parametrize("shape", [(2**50, 0, 0), (2**50, 0, 3), (10**6, 2**29, 0)])
def test_empty_matrices_take_no_time(somewhere, shape):
    """Walking their other axes would take days."""
    a = np.empty(shape)
    assert somewhere.call(lm.linalg.pinv, a).shape == a.mT.shape
    assert somewhere.call(lm.linalg.qr, a)[1].shape == (shape[0], 0, shape[2])
