"""Lamina takes eigenvectors and singular vectors from JAX only where their signs cancel."""

import numpy as np
import pytest

jax = pytest.importorskip("jax")

from jax import numpy as jnp  # noqa: E402
from jax.numpy.linalg import det, eigh, svd  # noqa: E402

import lamina.jax  # noqa: E402

X = np.random.default_rng(0).standard_normal((5, 3, 3)).astype("float32")


def of_eigh(f):
    return jax.vmap(lambda x: f(*eigh(x + x.T + jnp.diag(9 * jnp.arange(3.0)))))


def kabsch(x):
    u, _, vh = svd(x)
    return u @ jnp.diag(jnp.array([1, 1, det(u) * det(vh)])) @ vh


def in_a_scan(f):
    return lambda x: jax.lax.scan(lambda c, _: (jnp.tanh(f(c)), None), x, length=2)[0]


CANCEL = {
    "values": of_eigh(lambda w, v: w),
    "a function": of_eigh(lambda w, v: v * jnp.sin(w) @ v.T),
    "by a diagonal matrix": of_eigh(lambda w, v: v @ jnp.diag(w**2) @ v.T),
    "a projector": of_eigh(lambda w, v: jnp.outer(v[:, 0], v[:, 0])),
    "squares": of_eigh(lambda w, v: (v.T @ w) ** 2 + v[0] ** 2),
    "signs of its own": of_eigh(lambda w, v: v * jnp.sign(v[0])),
    "kabsch": jax.vmap(kabsch),
    "pinv": lambda x: jnp.linalg.pinv(x[:, :2]),
}
SHOW = {
    "vectors": of_eigh(lambda w, v: v),
    "a root": of_eigh(lambda w, v: v * jnp.sqrt(abs(w))),
    "a sum of vectors": of_eigh(lambda w, v: v.sum(1) ** 2),
    "by a full matrix": of_eigh(lambda w, v: v @ jnp.outer(w, w) @ v.T),
    "a comparison": of_eigh(lambda w, v: (v > 0) * w),
    "a cube": of_eigh(lambda w, v: v**3),
    "one number": lambda x: svd(x[0, :1, :1])[0],
    "two matrices": lambda x: svd(x)[0] @ svd(x + 1)[2],
    "neighbours in a batch": lambda x: svd(x)[0] @ svd(x)[2][::-1],
    "a sum over the batch": lambda x: svd(x)[0].sum(0) ** 2,
    "in a scan": in_a_scan(lambda x: svd(x)[0] + x),
}
SHOWING = "the signs of its vectors may show"


def with_gradient(f):
    return jax.value_and_grad(lambda x: jnp.sin(f(x)).sum())


@pytest.mark.parametrize("name", CANCEL)
def test_signs_that_cancel_are_taken(name):
    if name == "kabsch" and jax.__version_info__ >= (0, 11):
        pytest.skip("the gradient of det goes through LU factors")
    f = with_gradient(CANCEL[name])
    with jax.enable_x64():
        x = np.float64(X)
        assert SHOWING not in lamina.jax.explain(f, x)
        for ours, theirs in zip(lamina.jax.jit(f)(x), jax.jit(f)(x), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)


def test_signs_that_cancel_within_each_step_of_a_scan():
    f = in_a_scan(lambda x: jax.vmap(kabsch)(x) + abs(svd(x)[0]))
    assert "XLA keeps" not in lamina.jax.explain(f, X)
    np.testing.assert_allclose(lamina.jax.jit(f)(X), jax.jit(f)(X), atol=1e-4)


@pytest.mark.parametrize("name", SHOW)
def test_signs_that_show_stay_with_xla(name):
    assert SHOWING in lamina.jax.explain(SHOW[name], X)


def test_vectors_have_the_signs_that_jax_gives():
    f = SHOW["vectors"]
    np.testing.assert_allclose(lamina.jax.jit(f)(X), jax.jit(f)(X), atol=1e-5)
