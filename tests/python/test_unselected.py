"""What `where` leaves unselected spoils no gradient, whatever it has been through."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from lamina import linalg as la

RNG = np.random.default_rng(0)
SHARED = RNG.normal(size=(3, 3)) / 4 + np.eye(3)
DATA = RNG.normal(size=(2, 3, 3)) / 4 + np.eye(3)


def spd(x):
    return x @ x.mT


def by_hand(x):
    w, v = la.eigh(spd(x), check=False)
    return (v * lm.log(w)[..., None, :]) @ v.mT


OPERATIONS = {
    "matmul": lambda p, x: x @ p,
    "einsum": lambda p, x: lm.einsum("bii,ij->bj", x, p),
    "solve": lambda p, x: la.solve(p, x),
    "solve a vector": lambda p, x: la.solve(p * x, p[0]),
    "trsm": lambda p, x: la.trsm(p, x),
    "trmm": lambda p, x: la.trmm(p, x),
    "cho_solve": lambda p, x: la.cho_solve(p, x),
    "cho_solve with many": lambda p, x: la.cho_solve(p * x, p),
    "syrk": lambda p, x: la.syrk(p + x),
    "cholesky": lambda p, x: la.cholesky(spd(p + x)),
    "potri": lambda p, x: la.potri(p + x),
    "inv": lambda p, x: la.inv(p + x),
    "det": lambda p, x: la.det(p + x),
    "slogdet": lambda p, x: la.slogdet(p + x)[1],
    "qr": lambda p, x: la.qr(p + x)[1],
    "gelqf": lambda p, x: la.gelqf(p + x)[1],
    "eigh": lambda p, x: la.eigh(spd(p + x))[1],
    "svd": lambda p, x: la.svd(p + x)[0],
    "pinv": lambda p, x: la.pinv(p + x),
    "lstsq": lambda p, x: la.lstsq(p + x, x)[0],
    "sqrtm": lambda p, x: la.sqrtm(spd(p + x)),
    "funm by hand": lambda p, x: by_hand(p + x),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_unselected_matrix_may_be_nan(backend, name):
    def losses(p, x):
        return lm.sum(lm.reshape(lm.sin(OPERATIONS[name](p, x)), (len(x), -1)), 1)

    selected = lm.grad(lambda p, x, keep: lm.sum(lm.where(keep, losses(p, x), 0)), check=False)
    spoilt = np.stack([DATA[0], np.full((3, 3), np.nan), DATA[1]])
    want = backend.call(lm.grad(lambda p, x: lm.sum(losses(p, x))), SHARED, DATA)
    got = backend.call(selected, SHARED, spoilt, np.array([True, False, True]))
    assert_allclose(got, want, rtol=1e-11, atol=1e-13)
    assert np.isnan(backend.call(selected, SHARED, spoilt, np.ones(3, bool))).any()


def test_a_kalman_filter_skips_missing_observations(backend):
    def likelihood(noise, ys, missing):
        def step(carry, given):
            (mean, cov), (y, skip) = carry, given
            cov = cov + noise * np.eye(2)
            total, residual = cov + np.eye(2), y - mean
            gain = la.solve(total, cov).T
            loss = residual @ la.solve(total, residual) + la.slogdet(total)[1]
            mean = lm.where(skip, mean, mean + gain @ residual)
            return (mean, lm.where(skip, cov, cov - gain @ cov)), lm.where(skip, 0, loss)

        return lm.sum(lm.scan(step, (np.zeros(2), np.eye(2)), (ys, missing))[1])

    ys, missing = RNG.normal(size=(5, 2)), np.arange(5) == 2
    gaps = np.where(missing[:, None], np.nan, ys)
    value, h = lm.compile(likelihood), 1e-6
    want = (value(0.5 + h, ys, missing) - value(0.5 - h, ys, missing)) / (2 * h)
    assert_allclose(
        backend.call(lm.grad(likelihood), np.array(0.5), gaps, missing), want, rtol=1e-7
    )


def test_a_cotangent_that_is_zero_by_chance_keeps_its_derivative():
    def inner(scale):
        return lm.grad(lambda p: lm.sum(lm.where(True, la.solve(SHARED, DATA[0] @ p), 0) * scale))

    got = lm.grad(lambda scale: lm.sum(inner(scale)(np.ones(3))))(0.0)
    assert_allclose(got, np.linalg.solve(SHARED, DATA[0]).sum())
