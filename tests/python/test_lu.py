"""solve, inv, det and slogdet, on every back end."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from bench.accuracy import matrices, ratios
from differences import check_gradient
from lamina.linalg import det, inv, inverse, slogdet, solve
from plans import work
from samples import SQUARE_CASES, scattered


@pytest.mark.parametrize(("n", "dtype"), SQUARE_CASES)
def test_hard_matrices(solver, n, dtype):
    a = matrices.general(n, n, dtype, full_rank=True)
    got = solver.call(inv, a)
    assert got.dtype == dtype
    assert ratios.inv(a, got) < ratios.THRESHOLD
    b = np.random.default_rng(n).standard_normal((len(a), n, 1 + n % 3)).astype(dtype)
    assert ratios.solve(a, b, solver.call(solve, a, b)) < ratios.THRESHOLD


@pytest.mark.parametrize(("n", "dtype"), SQUARE_CASES)
def test_the_gradient_of_a_solve_solves_with_the_transpose(solver, n, dtype):
    a = matrices.general(n, n, dtype, full_rank=True)
    b = np.random.default_rng(n).standard_normal((len(a), n, 1 + n % 3)).astype(dtype)
    got = solver.call(lm.grad(lambda x, a, b: lm.sum(b * solve(a, x))), b, a, b)
    assert ratios.solve(a.mT, b, got) < ratios.THRESHOLD


def test_a_matrix_is_factored_once(solver):
    def loss(a, b):
        return lm.sum(slogdet(a)[1]) + lm.sum(b * solve(a, b)) + lm.sum(inv(a)) + lm.sum(det(a))

    a, b = np.split(np.random.default_rng(0).standard_normal((300, 5, 6)), [5], axis=-1)
    program = lm.value_and_grad(loss)
    assert work(program, a, b).count("lu") == 1
    it = np.linalg.inv(a).mT
    want = it * (1 + np.linalg.det(a)[:, None, None]) - it @ (b @ b.mT + 1) @ it
    assert_allclose(solver.call(program, a, b)[1], want, rtol=1e-7)


def test_a_singular_matrix_spoils_only_its_own_gradient(solver):
    a = np.random.default_rng(0).standard_normal((20, 5, 5))
    a[3, :, 1] = 0
    slope = lm.grad(lambda b, a: lm.sum(solve(a, b)), check=False)
    got = solver.call(slope, np.ones((20, 5, 1)), a)
    assert np.isnan(got[3]).all()
    assert np.isfinite(np.delete(got, 3, axis=0)).all()


@pytest.mark.parametrize(("n", "dtype"), SQUARE_CASES)
def test_determinants(solver, n, dtype):
    """Of p l u, whose determinant is known."""
    rng = np.random.default_rng(n)
    diagonal = rng.uniform(0.8, 1.25, (19, n)) * rng.choice([-1, 1], (19, n))
    low, up = np.tril(rng.standard_normal((2, 19, n, n)), -1) / n
    permutations = np.eye(n)[rng.permuted(np.tile(np.arange(n), (19, 1)), axis=1)]
    a = (permutations @ (low + np.eye(n)) @ (up.mT + diagonal[..., None] * np.eye(n))).astype(dtype)
    want = np.linalg.det(permutations) * diagonal.prod(-1)
    assert_allclose(solver.call(det, a), want, rtol=4 * n * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [1, 3, 16, 70])
@pytest.mark.parametrize(("dtype", "scale"), matrices.EXTREME_SCALE.items())
def test_slogdet_where_the_determinant_is_out_of_range(solver, n, dtype, scale):
    base = np.random.default_rng(n).standard_normal((n, n)) + 3 * np.sqrt(n) * np.eye(n)[::-1]
    scales = np.array([1, scale, 1 / scale])
    sign, logarithm = solver.call(slogdet, (base * scales[:, None, None]).astype(dtype))
    want = np.linalg.slogdet(base)
    assert_array_equal(sign, np.full(3, want.sign, dtype), strict=True)
    assert_allclose(logarithm, want.logabsdet + n * np.log(scales), rtol=10 * np.finfo(dtype).eps)


def test_a_small_determinant_does_not_cancel(solver):
    """c + 2 I has the eigenvalues 2, 2 and 3c + 2. By cofactors, terms of c cubed would cancel."""
    c = np.linspace(9001, 20011, 19).round()
    a = (c[:, None, None] + 2 * np.eye(3)).astype(np.float32)
    assert_allclose(solver.call(det, a), 4 * (3 * c + 2), rtol=3 * c.max() * np.finfo("f4").eps)


def test_no_partial_product_overflows(solver):
    a = np.diag([1e300, 1e300, 1e300, 1e-300, -1e-300, 1e-300, 2.0**1000, 2.0**74, 5e-324])
    assert_allclose(solver.call(det, a), -1, rtol=1e-14)
    assert_array_equal(solver.call(det, np.eye(3) * [[[1e200]], [[-1e-200]]]), [np.inf, 0])


@pytest.mark.parametrize("n", [2, 3, 4])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_tiny_determinant_whose_columns_have_any_scale(solver, n, dtype):
    """Powers of two scale it exactly, though products of entries leave the range on both sides."""
    rng, info = np.random.default_rng(n), np.finfo(dtype)
    rows = rng.permuted(np.tile(np.arange(n), (400, 1)), axis=1)
    base = (rng.integers(-2, 3, (400, n, n)) + 20 * np.eye(n)[rows]).astype(dtype)
    exponents = rng.integers(info.minexp + 12, info.maxexp - 12, (400, 1, n))
    with np.errstate(over="ignore"):
        want = np.ldexp(np.linalg.det(base).round(), exponents.sum((1, 2)))
    got = solver.call(det, np.ldexp(base, exponents))
    assert_allclose(got, want, rtol=4 * n * info.eps, atol=info.smallest_subnormal)


@pytest.mark.parametrize("n", [2, 3, 4])
def test_a_tiny_determinant_ignores_its_neighbours(solver, n):
    a = np.random.default_rng(n).standard_normal((32, n, n))
    alone = solver.call(det, a)
    a[1], a[9, 0, 0], a[17, -1, -1], a[25] = 0, np.inf, np.nan, 1e200 * a[25]
    alone[1::8] = 0, np.nan, np.nan, np.inf * alone[25]
    assert_array_equal(solver.call(det, a), alone)


@pytest.mark.parametrize("n", [2, 3, 4])
def test_a_tiny_determinant_with_a_repeated_row_is_zero(n):
    a = np.random.default_rng(n).standard_normal((100, n, n))
    a[:, 0] = a[:, -1]
    assert not det(a).any()


def test_a_tiny_determinant_keeps_its_factors_only_for_another_reader():
    a = np.random.default_rng(0).standard_normal((300, 5, 3, 3))
    assert work(det, a)[0] == "det"
    assert work(lm.grad(lambda a: det(a).sum()), a)[:2] == ["lu", "det"]
    in_layers = lm.compile(lambda a: det(a.mT[..., 1:, ::2]).sum(-1))
    assert_allclose(in_layers(a), np.linalg.det(a.mT[..., 1:, ::2]).sum(-1), atol=1e-13)


def test_a_tiny_determinant_of_a_carry():
    a, xs = np.split(np.random.default_rng(0).standard_normal((4, 300, 3, 3)), [1])
    run = lm.compile(lambda a, xs: lm.scan(lambda c, x: (c + x, det(c)), a, xs)[1])
    want = np.linalg.det(np.concatenate([a, xs[:-1]]).cumsum(0))
    assert_allclose(run(a[0], xs), want, atol=1e-12)


def test_a_tiny_matrix_with_subnormal_pivots(solver):
    a = np.array([[1, 1, 1], [1, 1 + 2.0**-40, 1], [1, 1 + 2.0**-41, 3]]) * 2.0**-1000
    assert_allclose(solver.call(slogdet, a), [1, -3039 * np.log(2)], rtol=1e-15)


@pytest.mark.parametrize("n", [3, 16, 70])
def test_a_singular_matrix(solver, n):
    a = np.random.default_rng(n).standard_normal((5, n, n))
    a[3, :, 1] = 0
    assert solver.call(det, a)[3] == 0
    sign, logarithm = solver.call(slogdet, a)
    assert (sign[3], logarithm[3]) == (0, -np.inf)
    with pytest.raises(lm.FailedMatrixError, match=r"inverse: .* \(3,\) is singular"):
        solver.call(inverse, a)


@pytest.mark.parametrize("n", [3, 16, 70])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_one_bad_entry_anywhere_is_noticed(solver, n, poison):
    """Even in a permutation, where most multipliers are zero."""
    rng = np.random.default_rng(n)
    a = np.stack([rng.permutation(np.eye(n)) for _ in range(64)])
    a[range(64), *rng.integers(n, size=(2, 64))] = poison
    assert np.isnan(solver.call(det, a)).all()
    assert np.isnan(solver.call(inv, a, check=False)).all()


@pytest.mark.parametrize(
    ("a_batch", "b_shape"),
    [((), (5,)), ((), (40, 5, 2)), ((40,), (5,)), ((6, 1), (9, 5, 3)), ((5,), (5, 5))],
    ids=str,
)
def test_batches_broadcast(solver, a_batch, b_shape):
    rng = np.random.default_rng(4)
    a, b = rng.standard_normal((*a_batch, 5, 5)), rng.standard_normal(b_shape)
    got = solver.call(solve, scattered(rng, a), scattered(rng, b))
    assert_allclose(got, np.linalg.solve(a, b), rtol=1e-9, strict=True)


def test_a_shared_matrix_fails_for_all_who_share_it(solver):
    a = np.stack([np.eye(2), np.zeros((2, 2))])[:, None]
    with pytest.raises(lm.FailedMatrixError) as caught:
        solver.call(solve, a, np.ones((3, 2, 1)))
    assert caught.value.index == (1, 0)


def test_nan_on_the_right_spoils_its_column_alone(solver):
    got = solver.call(solve, np.array([[0, 2.0], [1, 0]]), np.array([[1, np.nan], [2, 3]]))
    assert_array_equal(got, [[2, np.nan], [0.5, np.nan]])


def test_the_empty_determinant(solver):
    assert_array_equal(solver.call(det, np.zeros((3, 0, 0))), np.ones(3), strict=True)
    assert_array_equal(solver.call(slogdet, np.zeros((3, 0, 0))), [[1] * 3, [0] * 3])


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(("n", "dtype"), [(432, "float32"), (611, "float64")])
def test_one_large_matrix_shared_by_threads(threads, n, dtype):
    """In whole panels, and with a narrow last one."""
    lm.configure(threads=threads)
    a, b = np.random.default_rng(n).standard_normal((2, n, n)).astype(dtype)
    assert ratios.inv(a, inv(a)) < ratios.THRESHOLD
    assert ratios.inv(a.T, inv(a.T)) < ratios.THRESHOLD
    assert ratios.solve(a, b, solve(a, b)) < ratios.THRESHOLD
    assert_allclose(slogdet(a), np.linalg.slogdet(a), rtol=n * np.finfo(dtype).eps)
    a[:, 300] = 0
    assert det(a) == 0
    with pytest.raises(lm.FailedMatrixError, match="is singular"):
        inv(a)


def with_order(a):
    return tuple(lm._trace.apply("lu_with_order", [a]))


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 5, 5), (2, 1, 4, 4), (20, 20)])
def test_the_factors_and_their_derivatives(somewhere, shape):
    a, da = np.random.default_rng(0).standard_normal((2, *shape))
    factors, order = somewhere.call(lm.compile(with_order), a)
    lower, upper = np.tril(factors, -1) + np.eye(shape[-1]), np.triu(factors)
    assert_allclose(lower @ upper, np.take_along_axis(a, order[..., None], -2), atol=1e-13)

    moved = somewhere.call(
        lm.compile(lambda a, da: lm.jvp(lambda a: with_order(a)[0], (a,), (da,))[1]), a, da
    )
    product_rule = np.tril(moved, -1) @ upper + lower @ np.triu(moved)
    assert_allclose(product_rule, np.take_along_axis(da, order[..., None], -2), atol=1e-11)
    check_gradient(somewhere, with_order, a, rtol=1e-5)


def test_the_factors_of_each_item(somewhere):
    a = np.random.default_rng(0).standard_normal((4, 6, 4))

    def slopes(a):
        return lm.grad(lambda a: lm.sin(with_order(a)[0]).sum())(a)

    def both(a):
        return *with_order(a), slopes(a)

    expected = somewhere.call(lm.compile(both), a.swapaxes(0, 1).copy())
    for ours, theirs in zip(somewhere.call(lm.compile(lm.vmap(both, 1)), a), expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-12, strict=True)
