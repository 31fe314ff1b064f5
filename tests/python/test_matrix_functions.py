"""Gradients of sqrtm, funm, polar and their kin, where values repeat or nearly do."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import lamina as lm
from differences import check_gradient
from lamina import linalg as la
from repeated_spectra import REPEATED, ROTATION, WEIGHTS, applied, frechet, symmetric


@pytest.mark.parametrize("name", ["sqrtm", "logm"])
def test_matrix_functions_at_repeated_values(solver, name):
    got = solver.call(lm.grad(lambda x: lm.sum(getattr(la, name)(x) * WEIGHTS)), REPEATED)
    assert_allclose(got, [frechet(getattr(scipy.linalg, name), a) for a in REPEATED], atol=1e-9)


@pytest.mark.parametrize("name", ["sqrtm", "logm", "expm", "pinv"])
@pytest.mark.parametrize("gap", [0, 1e-13, 1e-10, 1e-7, 1e-5, 1e-3])
def test_matrix_functions_have_second_derivatives_at_repeated_values(somewhere, name, gap):
    a = REPEATED + gap * symmetric(WEIGHTS)
    check_gradient(somewhere, lambda x: getattr(la, name)(symmetric(x)), a)


def test_funm_reaches_the_parameters_of_its_function(somewhere):
    f = lambda a, t: la.funm(symmetric(a), lambda w: lm.sqrt(w + t) - 1)  # noqa: E731
    check_gradient(somewhere, f, REPEATED, np.array(1e-2))


def test_funm_in_float32_on_a_graded_spectrum(somewhere):
    w = np.array([1e-4, 4e-3, 1], np.float32)
    got = somewhere.call(lm.grad(lambda a: lm.sum(la.funm(a, lm.log))), np.diag(w))
    x = w.astype(float)
    want = (np.log(x)[:, None] - np.log(x) + np.eye(3)) / (x[:, None] - x + np.diag(x))
    assert_allclose(got, want, rtol=1e-4)


SECOND_ORDER = {
    "funm": lambda a: la.funm(symmetric(a), lambda w: lm.tanh(w) / (1 + w**2.5)),
    "applied": lambda a: applied(*la.eigh(symmetric(a) / 2)),
    "polar": lambda a: la.polar(a),
    "tall polar": lambda a: la.polar(a[:, :3], "left"),
    "u @ vh": lambda a: (lambda u, s, vh: u @ vh)(*la.svd(a[:3], full_matrices=False)),
    "eigenvalues": lambda a: lm.logsumexp(la.eigvalsh(symmetric(a)) ** 2),
    "singular values": lambda a: lm.sum(lm.log(la.svdvals(a)) ** 2),
    "one by one": lambda a: (lambda s: lm.log(s[0] * s[1] * s[2] * s[3]) ** 2)(la.svdvals(a)),
}


@pytest.mark.parametrize("name", SECOND_ORDER)
@pytest.mark.parametrize("gap", [0, 1e-12, 1e-7])
def test_second_derivatives_at_repeated_values(somewhere, name, gap):
    check_gradient(somewhere, SECOND_ORDER[name], REPEATED[1] + gap * symmetric(WEIGHTS))


@pytest.mark.parametrize("name", ["expm", "logm", "sqrtm", "funm"])
def test_a_matrix_function_follows_a_skew_direction(somewhere, name):
    ours = (lambda a: la.funm(a, lm.exp)) if name == "funm" else getattr(la, name)
    theirs, a = getattr(scipy.linalg, name.replace("fun", "exp")), REPEATED[1]
    slope = lm.grad(lambda p: lm.sum(ours(a + p - p.T) * WEIGHTS))
    corner = theirs(np.block([[a, WEIGHTS], [0 * a, a]]))[:4, 4:]
    assert_allclose(somewhere.call(slope, 0 * a), corner - corner.T, atol=1e-9)

    skew = WEIGHTS - WEIGHTS.T
    blocks = np.kron(np.eye(3), a) + np.kron(np.eye(3, k=1), skew)
    curvature = lm.grad(lambda t: lm.sum(slope(t * WEIGHTS) * WEIGHTS))
    want = 2 * np.sum(theirs(blocks)[:4, 8:] * WEIGHTS)
    assert_allclose(somewhere.call(curvature, np.zeros(())), want, rtol=1e-7)


SPELLINGS_OF_A_CUBIC = {
    "stack": lambda w: lm.sum(lm.stack([w, w**3]), 0),
    "product": lambda w: w[..., None] ** np.array([1.0, 3]) @ np.ones(2),
    "einsum": lambda w: w + lm.einsum("...,...,...->...", w, w, w),
    "scan": lambda w: w + lm.scan(lambda power, _: (power * w, None), w, length=2)[0],
    "grad": lm.grad(lambda w: lm.sum(w**2 / 2 + w**4 / 4)),
}


@pytest.mark.parametrize("spelling", SPELLINGS_OF_A_CUBIC)
def test_funm_finds_the_slope_however_f_is_written(backend, spelling):
    f = SPELLINGS_OF_A_CUBIC[spelling]
    got = backend.call(lm.grad(lambda a: lm.sum(la.funm(a, f) * WEIGHTS)), REPEATED)
    want = [frechet(lambda x: x + x @ x @ x, a) for a in REPEATED]
    assert_allclose(got, want, atol=1e-11)


def test_funm_has_a_mixed_derivative_where_f_is_linear_by_chance():
    def slope(power):
        return lm.grad(lambda a: la.funm(a, lambda w: w**power)[0, 1])(np.diag([1.0, 9]))[0, 1]

    assert_allclose(lm.grad(slope)(1.0), 9 * np.log(9) / 16)


@pytest.mark.parametrize(
    ("f", "by_products"),
    [
        (lambda w, t: w**4 * (1 + t), lambda a, t: a @ a @ a @ a * (1 + t)),
        (lambda w, t: 1 + t * w**3, lambda a, t: lm.eye(4) + t * a @ a @ a),
    ],
    ids=["even", "flat"],
)
def test_equal_weights_on_distinct_values_have_second_derivatives(somewhere, f, by_products):
    def second(matrix_function):
        def slope(a, t):
            first = lm.grad(lambda a: lm.sum(WEIGHTS * matrix_function(symmetric(a), t)))(a)
            return lm.sum(first * WEIGHTS.T)

        a = (ROTATION * [-2, -1, 1, 2]) @ ROTATION.T
        return somewhere.call(lm.grad(slope, (0, 1)), a, np.zeros(()))

    got = second(lambda a, t: la.funm(a, lambda w: f(w, t)))
    for ours, theirs in zip(got, second(by_products), strict=True):
        assert_allclose(ours, theirs, atol=1e-9)
