"""Derivatives are as right under vmap as without it: at repeated eigenvalues, and where zero meets
infinity. The forward pass is made once."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from conftest import Gpu
from lamina import linalg as la
from modes import MODES, derivative
from plans import work
from spectral_programs import LAMINA, draw_program
from test_infinite_slopes import DISTANCES, POINTS, UNCERTAIN, matern
from test_spectral_programs import EXACT, TWO_DIGITS
from test_unselected import DATA, OPERATIONS, SHARED

COUNT, GROUPS = 150, 10


def summed(f, in_axes=0):
    return lambda *args: lm.sum(lm.vmap(f, in_axes)(*args))


def spellings(program):
    """Each gives the derivatives of the first of two equal items, from the matrix and the
    parameter of one. The last shares the matrix."""
    loss = functools.partial(program.loss, LAMINA)
    da, dt = (np.asarray(x, program.a.dtype) for x in program.directions[0])

    def slope(a, t):
        of_a, of_t = lm.grad(loss, (0, 1))(a, t)
        return (of_a * da).sum() + of_t * dt

    def twice(x):
        return lm.stack([x, x])

    def around(a, t):
        gradient = lm.grad(summed(loss), (0, 1))

        def slopes(a, t):
            of_a, of_t = gradient(a, t)
            return (of_a * da).sum() + (of_t * dt).sum()

        last = gradient if program.order == 1 else lm.grad(slopes, (0, 1))
        return tuple(x[0] for x in last(twice(a), twice(t)))

    def within(a, t):
        return tuple(x[0] for x in lm.vmap(program.derivatives())(twice(a), twice(t)))

    def sharing(a, t):
        total = summed(loss if program.order == 1 else slope, (None, 0))
        of_a, of_t = lm.grad(total, (0, 1))(a, twice(t))
        return of_a / 2, of_t[0]

    return around, within, sharing


def needs_a_spectrum_each(f, program):
    """Weights that are written one by one have a limit at repeated values only if no other item's
    come from the same spectrum."""
    is_piecewise = any(f" {form} " in program.label for form in ("each value", "product"))
    return f.__name__ == "sharing" and program.order == 2 and is_piecewise


@pytest.mark.parametrize("group", range(GROUPS))
def test_a_spectral_derivative_is_right_or_loud(somewhere, group):
    for seed in range(group, COUNT // 10 if isinstance(somewhere, Gpu) else COUNT, GROUPS):
        program = draw_program(seed)
        want = program.reference()
        bound = EXACT[program.a.dtype.name] if program.must_be_exact else TWO_DIGITS
        for f in spellings(program):
            label = f"{f.__name__} {program.label}"
            gradients = somewhere.call(lm.compile(f, check=False), program.a, program.t)
            got = program.along_directions(gradients)
            if np.isnan(got).any():
                assert not program.must_be_exact or needs_a_spectrum_each(f, program), label
            else:
                assert np.linalg.norm(got - want) <= bound * np.linalg.norm(want) + 1e-14, label


def test_items_that_share_a_spectrum_may_weigh_it_whole_or_map_it(somewhere):
    def curvature(total, in_axes, a):
        slope = lm.grad(lambda a, t: total(t * la.eigvalsh(a)))
        return lm.grad(summed(lambda a, t: lm.sum(slope(a, t) * ones), in_axes))(
            a, somewhere.put(t)
        )

    ones, t = np.ones((2, 2)), np.array([1.0, 2])
    want = np.multiply.outer(t * t * np.exp(t), ones)
    whole = functools.partial(curvature, lambda w: lm.exp(w).sum(), (None, 0))
    assert_allclose(somewhere.call(whole, np.eye(2)), want.sum(0))
    pieces = functools.partial(curvature, lambda w: lm.exp(w[0]) + lm.exp(w[1]), 0)
    assert_allclose(somewhere.call(pieces, np.stack([np.eye(2)] * 2)), want)


def test_a_gradient_that_is_lost_names_its_item(somewhere):
    def loss(a):
        return lm.sum(la.eigh(a + a.T)[1][:, 0] ** 3)

    a = np.stack([np.diag([1.0, 2, 3]), np.eye(3)])
    for f in lm.vmap(lm.grad(loss)), lm.grad(summed(loss)):
        with pytest.raises(lm.FailedMatrixError, match="too close") as caught:
            somewhere.call(f, a)
        assert caught.value.index == (1,)


def test_a_gradient_sees_that_a_shared_matrix_is_diagonal(somewhere):
    def slopes(a):
        identity = lm.eye(3)

        def loss(a):
            w, v = la.eigh(a)
            return lm.sum(v @ (identity * lm.exp(w)) @ v.T)

        return lm.vmap(lm.grad(loss))(a)

    got = somewhere.call(lm.compile(slopes), np.tile(np.eye(3), (2, 1, 1)))
    assert_allclose(got, np.full((2, 3, 3), np.e))


def each_order(f, order):
    """The derivative of that order for each item, with vmap at each depth among the gradients.
    Those within it are in either mode."""
    for inner, mode in itertools.product(range(order + 1), MODES):
        g = lm.vmap(derivative(f, [mode] * inner))
        for _ in range(order - inner):
            g = lm.grad(lambda x, g=g: lm.sum(g(x)))
        yield g


@pytest.mark.parametrize("name", UNCERTAIN)
def test_an_uncertain_product_is_not_taken_for_zero(somewhere, name):
    f, x, order = UNCERTAIN[name]
    for g in each_order(f, order):
        assert not np.isfinite(somewhere.call(g, np.full(2, float(x)))).any()


def test_an_unselected_branch_cannot_spoil_a_gradient(backend):
    for g in each_order(lambda x: lm.where(x > 0, lm.sqrt(x) * lm.log(x) + 1 / x, 3 * x), 1):
        assert_allclose(backend.call(g, np.array([-1.0, 0.0, 1.0])), [3, 3, 0])


@pytest.mark.parametrize("name", DISTANCES)
def test_coincident_points_have_a_first_derivative(somewhere, name):
    def total(x):
        return lm.sum(matern(DISTANCES[name](x[:, None] - x)))

    def by_pairs(x):
        row = lm.vmap(lambda p, q: matern(DISTANCES[name](p - q)), (None, 0))
        return lm.sum(lm.vmap(row, (0, None))(x, x))

    for g in (*each_order(total, 1), *each_order(by_pairs, 1)):
        got = somewhere.call(g, np.stack([POINTS, POINTS]))
        assert_allclose(got, [np.outer([2, -4, 2], POINTS[1]) / np.e] * 2)


def test_a_kernels_diagonal_spoils_no_second_derivative(somewhere):
    def total(t):
        x = t * np.array([0.0, 1]) + 5
        return lm.sum(lm.vmap(lambda p: matern(abs(p - x)))(x))

    for g in each_order(total, 2):
        assert_allclose(somewhere.call(g, np.full(2, 3.0)), 4 * np.exp(-3))


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "einsum"])
def test_an_unselected_item_may_be_nan(somewhere, name):
    def loss(p, x):
        return lm.sum(lm.sin(OPERATIONS[name](p, x)))

    want = sum(somewhere.call(lm.grad(loss), SHARED, x) for x in DATA)
    spoilt = np.stack([DATA[0], np.full((3, 3), np.nan), DATA[1]])
    within = summed(lambda p, x, keep: lm.where(keep, loss(p, x), 0), (None, 0, 0))

    def around(p, x, keep):
        return lm.sum(lm.where(keep, lm.vmap(loss, (None, 0))(p, x), 0))

    for f in within, around:
        got = somewhere.call(lm.grad(f, check=False), SHARED, spoilt, np.array([True, False, True]))
        assert_allclose(got, want, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("factorization", ["potrf", "eigh"])
def test_the_forward_pass_is_made_once(factorization):
    def loss(a):
        return lm.sum(lm.sin((la.cholesky if factorization == "potrf" else la.logm)(a @ a.T)))

    a = np.ones((100, 3, 3))
    for f in lm.vmap(lm.value_and_grad(loss)), lm.value_and_grad(summed(loss)):
        assert work(f, a).count(factorization) == 1
