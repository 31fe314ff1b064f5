"""Gradients where a cutoff drops eigenvalues or singular values, or a filter weighs them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from conftest import Gpu
from differences import check_gradient
from lamina import linalg as la
from repeated_spectra import REPEATED, ROTATION, WEIGHTS, applied, symmetric


def test_a_truncated_spectrum_may_repeat_on_both_sides(somewhere):
    f = lambda a: (lambda w, v: applied(w[2:], v[:, 2:]))(*la.eigh(symmetric(a)))  # noqa: E731
    check_gradient(somewhere, f, REPEATED[2], second_order=False)


SPECTRA = {"equal": [1, 1, 1], "pair": [3, 2, 2], "one zero": [2, 2, 0], "zeros": [2, 0, 0]}


OF_SINGULAR_VALUES = {
    "itself": lambda u, s, vh: (u * s) @ vh,
    "odd function": lambda u, s, vh: u @ la.makediag(lm.tanh(s)) @ vh,
    "shrunk": lambda u, s, vh: (u * lm.maximum(s - 0.5, 0)) @ vh,
    "ridge": lambda u, s, vh: vh.mT @ (s / (s**2 + 1) * (u.mT @ WEIGHTS[0, : len(u)])),
    "right vectors": lambda u, s, vh: (vh.mT * s**2) @ vh,
}


@pytest.mark.parametrize("name", OF_SINGULAR_VALUES)
@pytest.mark.parametrize("shape", ["square", "tall", "wide", "sliced"])
def test_singular_vectors_weighted_at_repeated_values(somewhere, name, shape):
    def f(a):
        u, s, vh = la.svd(a.mT if shape == "wide" else a, full_matrices=shape == "sliced")
        return OF_SINGULAR_VALUES[name](u[:, :3], s, vh)

    turn = np.linalg.qr(WEIGHTS[:3, :3])[0]
    for values in SPECTRA.values():
        a = ((turn.T if shape == "square" else ROTATION[:, :3]) * values) @ turn
        check_gradient(somewhere, f, a, second_order=False)


@pytest.mark.parametrize("shape", [(4, 4), (2, 5, 3), (3, 6)])
@pytest.mark.parametrize("name", ["pinv", "lstsq"])
def test_a_cutoff_may_drop_values_that_are_not_zero(somewhere, name, shape):
    rng = np.random.default_rng(7)
    u, s, vh = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    a, b = (u * [1, 0.8, 0.4, 0.1][: s.shape[-1]]) @ vh, rng.normal(size=(shape[-2], 2))
    args = (a,) if name == "pinv" else (a, b)
    check_gradient(
        somewhere,
        lambda *args: getattr(la, name)(*args, 0.6),
        *args,
        second_order=a.ndim == 3 or not isinstance(somewhere, Gpu),  # there, a minute's compiling
        rtol=1e-6,
    )


def test_the_gradient_of_a_truncated_inverse_at_repeated_values(somewhere):
    a = (ROTATION * [2, 2, 0.5, 0.5]) @ ROTATION.T
    check_gradient(somewhere, lambda a: la.pinv(a, 0.5), a, second_order=False)


FILTERS = {
    "tikhonov": lambda s: 1 / (s + 0.1 / s),
    "essential": lambda s: lm.exp(-1 / s),
    "power": lambda s: s ** (1 + s),
    "entropy": lambda s: s * lm.log(s),
    "square": lambda s: s * s,
}


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("is_even", [False, True])
def test_a_filter_of_singular_values_may_take_infinite_steps_at_zero(somewhere, name, is_even):
    def f(a):
        u, s, vh = la.svd(a, full_matrices=False)
        return (u * FILTERS[name](s)) @ (u.mT if is_even else vh)

    check_gradient(somewhere, f, ROTATION[:, :3] * [2, 1.2, 0.5])


def test_maximum_leaves_out_an_infinite_weight(somewhere):
    clamped = lm.grad(lambda a: lm.sum(la.funm(a, lambda w: lm.maximum(lm.log(w), -9))))
    across = (np.log(2) + 9) / 2
    assert_allclose(somewhere.call(clamped, np.diag([0.0, 2])), [[0, across], [across, 0.5]])


def test_a_soft_threshold_of_a_singular_matrix(somewhere):
    def shrunk(a):
        return la.funm(symmetric(a), lambda w: lm.sign(w) * lm.maximum(lm.abs(w) - 0.3, 0))

    batch = np.stack([(ROTATION * [-tiny, tiny, 2, 3]) @ ROTATION.T for tiny in (0, 1e-15, 1e-14)])
    check_gradient(somewhere, shrunk, batch, second_order=False)


def test_pieces_that_are_level_but_not_flat_have_no_gradient():
    def loss(a):
        w, v = la.eigh(a)
        return lm.sum((v * (w * np.array([1.0, 2]))) @ v.mT)

    with pytest.raises(lm.FailedMatrixError, match="too close"):
        lm.grad(loss)(np.zeros((2, 2)))
