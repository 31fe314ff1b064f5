"""What only a GPU's regions have: scalar code, division with no branch, and a warp's algorithms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from conftest import Gpu
from entrywise_programs import results_of

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("dtype", ["float32", "float64"])]


def on_gpu(f, *operands, check=True):
    return Gpu().call(lm.compile(f, check=check), *operands)


@pytest.mark.parametrize("seed", range(16))
def test_random_programs_agree_with_the_cpu(seed, dtype):
    tolerance = seed % 2 * 200 * np.finfo(dtype).eps
    got, due = results_of(seed, dtype, Gpu()), results_of(seed, dtype)
    assert_allclose(got, due, rtol=tolerance, atol=tolerance)


def test_programs_that_differ_in_a_number_share_their_kernel(dtype):
    a = lm.to_device(np.ones((300, 3, 3), dtype))
    explained = [
        lm.explain(lambda a, c=c: lm.sin(a @ np.diag([c, 1, 0]).astype(dtype) + c), a, source=True)
        for c in (0.3, 0.7)
    ]
    assert explained[0] == explained[1]


def any_numbers(rng, dtype, count):
    """Every exponent is as likely. A part have all their bits set, or few."""
    info, integers = np.finfo(dtype), np.dtype(dtype).str.replace("f", "u")
    bits = rng.integers(0, np.iinfo(integers).max, count, integers)
    fraction = np.array((1 << info.nmant) - 1, integers)
    bits[::7] |= fraction
    bits[1::7] &= ~(fraction >> 3)
    specials = [0.0, -0.0, 1.0, -3.0, np.inf, -np.inf, info.max, info.smallest_subnormal]
    return np.where(
        rng.random(count) < 0.1, rng.choice(specials, count).astype(dtype), bits.view(dtype)
    )


def test_a_loops_quotients_are_correctly_rounded_except_near_the_ends_of_the_range(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    a, b = (any_numbers(rng, dtype, 1 << 20) for _ in range(2))
    got = on_gpu(
        lambda a, b: lm.scan(lambda x, y: (x / y, None), a, lm.stack([b, b * 0 + 1]))[0], a, b
    )
    with np.errstate(all="ignore"):
        due = a / b / (b * 0 + 1)
        least = info.smallest_normal * 2.0 ** (info.nmant + 3)
        is_extreme = (abs(a) < least) & (a != 0) | (abs(due) < least) | (abs(due) == info.max)
        is_near = (got == np.nextafter(due, -np.inf)) | (got == np.nextafter(due, np.inf))
    assert_array_equal(got, np.where(is_extreme & is_near, got, due))
    assert_array_equal(np.signbit(got[due == 0]), np.signbit(due[due == 0]))


def test_roots_are_correctly_rounded(dtype):
    x = any_numbers(np.random.default_rng(0), dtype, 1 << 20)
    if dtype == "float32":  # and every number from 1 to 4
        x = np.concatenate([x, (np.arange(1 << 24, dtype="u4") + 0x3F800000).view(dtype)])
    with np.errstate(invalid="ignore"):
        assert_array_equal(on_gpu(lm.sqrt, x), np.sqrt(x))


@pytest.mark.parametrize("n", [13, 16, 24, 31, 33, 48, 64])
def test_a_team_pivots_as_the_cpu_does(n, dtype):
    """Small whole numbers tie, and the first of the largest must win."""
    rng = np.random.default_rng(n)
    a, b = (rng.integers(-2, 3, (37, n, k)).astype(dtype) for k in (n, 2))
    a[3, 2, 1], a[4, 5], a[5, :, 3], a[6, 0, n - 1] = np.nan, a[4, 1], 0, np.inf

    def solved(a, b):
        return lm.linalg.solve(a, b), *lm.linalg.slogdet(a)

    (x, *dets), (due, *due_dets) = (
        on_gpu(solved, a, b, check=False),
        lm.compile(solved, check=False)(a, b),
    )
    assert np.isnan(x[3:7]).all()
    a, b, x, due = (np.delete(each, range(3, 7), 0) for each in (a, b, x, due))
    eps = np.finfo(dtype).eps
    assert (abs(a @ x - b).max((1, 2)) < 30 * n * eps * abs(due).max((1, 2))).all()
    assert_allclose(dets, due_dets, rtol=1e4 * eps)


@pytest.mark.parametrize("mode", ["reduced", "complete"])
@pytest.mark.parametrize("shape", [(12, 12), (19, 19), (30, 13), (32, 32), (47, 45), (64, 64)])
def test_a_teams_qr(shape, mode, dtype):
    a = np.random.default_rng(0).normal(size=(37, *shape)).astype(dtype)
    a[1, :, 3], a[2, :, 5], a[3] = 0, a[2, :, 1], np.triu(a[3])
    a[4] *= np.logspace(-30, 30, shape[1])
    a[5, 2, 1] = np.inf
    q, r = on_gpu(lambda a: tuple(lm.linalg.qr(a, mode)), a, check=False)
    assert np.isnan(q[5]).all()
    assert np.isnan(r[5]).all()
    a, q, r = (np.delete(x, 5, 0).astype(float) for x in (a, q, r))
    bound = 3 * shape[0] * np.finfo(dtype).eps
    assert (abs(q @ r - a).max(1) <= bound * abs(a).max(1)).all()
    assert abs(q.mT @ q - np.eye(q.shape[2])).max() < bound
    assert (np.tril(r, -1) == 0).all()
    assert (np.diagonal(r, 0, 1, 2) >= 0).all()


@pytest.mark.parametrize(
    "sizes", [(11, 13, 7), (17, 17, 17), (24, 12, 24), (40, 3, 33), (5, 47, 2)]
)
def test_a_teams_products_and_moves(sizes, dtype):
    (m, k, n), rng = sizes, np.random.default_rng(0)
    a = rng.normal(size=(3, 203, k, m)).astype(dtype)[:, ::2].mT
    b, c = (rng.normal(size=(3, 102, rows, n)).astype(dtype) for rows in (k, m))

    def products(xp, a, b, c):
        d = xp.tanh(a) @ b - c
        return d, d @ d.mT, xp.tril(d.mT @ xp.tanh(d))

    got, due = on_gpu(lambda *x: products(lm, *x), a, b, c), products(np, a, b, c)
    for each, its_due in zip(got, due, strict=True):
        assert_allclose(each, its_due, atol=100 * np.finfo(dtype).eps * abs(its_due).max())


def test_threads_that_are_done_take_new_items(dtype):
    """There are more items than a GPU has threads. The one that runs out of steps is named."""
    rng = np.random.default_rng(0)
    a, counts = rng.uniform(1, 2, (700_001, 3, 3)).astype(dtype), rng.geometric(0.2, 700_001) % 31

    def raised(a, count):
        x = lm.fori_loop(0, count, lambda _, x: x + a.T, a, 30)
        return x, x.max()

    def each_and_total(a, counts):
        x, largest = lm.vmap(raised)(a, counts)
        return x, largest.sum()

    due = a + counts[:, None, None] * a.mT
    x, total = on_gpu(each_and_total, a, counts)
    assert_allclose(x, due, rtol=30 * np.finfo(dtype).eps)
    assert_allclose(total, due.max((1, 2)).sum(), rtol=30 * np.finfo(dtype).eps)
    counts[[654_321, 699_999]] = 31
    with pytest.raises(RuntimeError, match="654321"):
        on_gpu(each_and_total, a, counts)


@pytest.mark.parametrize("skipped", [0, 1, 4])
def test_matrices_of_an_odd_size_move_from_any_address(skipped, dtype):
    a = (
        np.random.default_rng(0)
        .normal(size=skipped + 333 * 9)
        .astype(dtype)[skipped:]
        .reshape(-1, 3, 3)
    )
    assert_array_equal(on_gpu(lambda a: a + a.mT, a), a + a.mT)


@pytest.mark.parametrize("n", [12, 13, 19, 32, 45, 64])
def test_a_teams_cholesky(n, dtype):
    a = np.random.default_rng(0).normal(size=(37, n, n))
    a = (a @ a.mT + n * np.eye(n)).astype(dtype)
    due = np.linalg.cholesky(a)
    a[3, 7, 7], a[4, n - 1, 2], due[3:5] = -1, np.nan, np.nan
    got = on_gpu(lm.linalg.potrf, np.tril(a) + np.triu(a * np.nan, 1), check=False)
    assert_allclose(got, due, atol=30 * np.finfo(dtype).eps * n**0.5)
