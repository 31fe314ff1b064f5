"""Gradients of what users write with the results of eigh and svd, where values repeat."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import lamina as lm
from differences import check_gradient
from lamina import linalg as la
from plans import work
from repeated_spectra import REPEATED, ROTATION, WEIGHTS, applied, frechet, symmetric


def by_hand(spell):
    return lambda a: spell(*la.eigh(a))


EXPONENTIALS = {
    "expm": la.expm,
    "funm": lambda a: la.funm(a, lm.exp),
    "columns": by_hand(lambda w, v: (v * lm.exp(w)[..., None, :]) @ v.mT),
    "rows": by_hand(lambda w, v: v @ (lm.exp(w[..., None]) * v.mT)),
    "both": by_hand(lambda w, v: (lambda half: half @ half.mT)(v * lm.exp(w / 2)[..., None, :])),
    "divided": by_hand(lambda w, v: (v / lm.exp(-w)[..., None, :]) @ v.mT),
    "makediag": by_hand(lambda w, v: v @ la.makediag(lm.exp(w)) @ v.mT),
    "makediag right": by_hand(lambda w, v: v @ (la.makediag(lm.exp(w)) @ v.mT)),
    "eye": by_hand(lambda w, v: v @ (lm.exp(w)[..., None] * lm.eye(4)) @ v.mT),
    "numpy eye": by_hand(lambda w, v: v @ (np.eye(4) * lm.exp(w)[..., None, :]) @ v.mT),
    "einsum": by_hand(lambda w, v: lm.einsum("...ij,...j,...kj->...ik", v, lm.exp(w), v)),
    "gemm2": by_hand(lambda w, v: la.gemm2(v * lm.exp(w)[..., None, :] * 2, v, False, True, 0.5)),
    "syrk": by_hand(lambda w, v: la.syrk(v * lm.exp(w / 2)[..., None, :])),
    "syrk of rows": by_hand(lambda w, v: la.syrk(v.mT * lm.exp(w / 2)[..., None], True)),
    "syevd": lambda a: (lambda u, w: u.mT @ (lm.exp(w)[..., None] * u))(*la.syevd(a)),
}


@pytest.mark.parametrize("name", EXPONENTIALS)
@pytest.mark.parametrize("a", [REPEATED, REPEATED[1], REPEATED[:1]], ids=["batch", "lone", "one"])
def test_every_spelling_of_a_matrix_function_at_repeated_values(somewhere, name, a):
    got = somewhere.call(lm.grad(lambda x: lm.sum(EXPONENTIALS[name](symmetric(x)) * WEIGHTS)), a)
    want = [frechet(scipy.linalg.expm, x) for x in a.reshape(-1, 4, 4)]
    assert_allclose(got.reshape(-1, 4, 4), want, atol=1e-11)


def projector(a):
    v = la.eigh(symmetric(a))[1][..., :2]
    return v @ v.mT


def kabsch(points):
    u, _, vh = la.svd(points.mT @ (WEIGHTS[:3, :3] - WEIGHTS[:3, :3].mean(0)))
    return (u * lm.stack([1.0, 1.0, lm.sign(la.det(u @ vh))])) @ vh


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: lm.sum(lm.log(la.eigvalsh(symmetric(a))), -1), REPEATED),
        (projector, REPEATED[2]),
        (lambda a: lm.sum(la.svdvals(a), -1), REPEATED),
        (lambda a: (lambda u, s, vh: u @ vh)(*la.svd(a, False)), REPEATED[:, :, :3].copy()),
        (la.pinv, REPEATED),
        (la.pinv, np.eye(4, 2)),
        (kabsch, np.random.default_rng(1).normal(size=(3, 3))),
    ],
    ids=["log det", "projector", "nuclear norm", "polar", "pinv", "tall pinv", "kabsch"],
)
def test_what_is_well_defined_at_repeated_values(solver, f, a):
    check_gradient(solver, f, a, second_order=False)


def term_by_term(w, v):
    return sum(
        lm.exp(w[..., k, None, None]) * v[..., k, None] * v[..., None, :, k] for k in range(4)
    )


def evolved(w, v):
    return lm.scan(lambda x, _: (lm.tanh(applied(w - 3, v, x)), None), WEIGHTS, length=3)[0]


def relative_spectrum(w, v):
    whitener = v / lm.sqrt(w)[..., None, :]
    return la.eigvalsh(whitener.mT @ symmetric(WEIGHTS) @ whitener)


def relative_exponential(w, v):
    whitener = v / lm.sqrt(w)[..., None, :]
    return whitener @ la.funm(whitener.mT @ symmetric(WEIGHTS) @ whitener, lm.exp) @ whitener.mT


def layers(w, v):
    for _ in range(4):
        x = applied(-w, v, 2 * ROTATION)
        w, v = la.eigh(x @ x.mT)
    return applied(w, v)


UNFORMED = {
    "applied": applied,
    "from the left": lambda w, v: WEIGHTS @ v @ la.makediag(lm.log(w)) @ v.mT,
    "quadratic form": lambda w, v: lm.sum((WEIGHTS[0] @ v) ** 2 / w + lm.log(w), -1),
    "diagonal": lambda w, v: lm.matvec(v**2, lm.sqrt(w)),
    "inverse": lambda w, v: v @ la.makediag(lm.sqrt(w)) @ la.inv(v),
    "broadcast": lambda w, v: (v * w[:, None] ** np.arange(2.0).reshape(2, 1, 1, 1)) @ v.mT,
    "normalised": lambda w, v: applied(w / w.sum(-1, keepdims=True), v),
    "reshaped": lambda w, v: (v * w[:, None]).reshape(12, 4).reshape(3, 4, 4) @ v.mT,
    "twice": lambda w, v: applied(-w, v, lm.tanh(applied(w / 4, v))),
    "beside a formed one": lambda w, v: (v * w[:, None] ** 2) @ v.mT * applied(w, v),
    "selected": lambda w, v: applied(lm.where(w > 1.5, lm.log(w - 1.5), 0.0), v),
    "in a scan": evolved,
    "layers": layers,
}


@pytest.mark.parametrize("name", UNFORMED)
def test_eigenvectors_weighted_in_any_way_at_repeated_values(somewhere, name):
    f = lambda a: UNFORMED[name](*la.eigh(symmetric(a)))  # noqa: E731
    check_gradient(somewhere, f, REPEATED, second_order=False)


UNPROVEN = {
    "term by term": term_by_term,
    "gathered": lambda w, v: applied(lm.take(w, [2, 0, 3, 1], -1), lm.take(v, [2, 0, 3, 1], -1)),
    "a norm": lambda w, v: lm.sum(lm.matvec(v, w) ** 2, -1),
    "whitening": relative_spectrum,
    "whitening and back": relative_exponential,
    "zero weights": lambda w, v: term_by_term(w, v * lm.log(w)[..., None, :]),
    "bands": lambda w, v: sum(applied(w[..., h], v[..., h]) for h in (slice(0, 1), slice(1, 4))),
    "one vector": lambda w, v: v[..., 0] ** 2,
}


@pytest.mark.parametrize("name", UNPROVEN)
def test_any_other_spelling_fails_just_the_matrices_with_repeated_values(somewhere, name):
    f = lambda a: UNPROVEN[name](*la.eigh(symmetric(a)))  # noqa: E731
    a = np.stack([(ROTATION * [1, 2, 3, 4]) @ ROTATION.T, REPEATED[0], REPEATED[1]])
    check_gradient(somewhere, f, a[:1], second_order=False)
    with pytest.raises(lm.FailedMatrixError, match="with funm or polar") as caught:
        somewhere.call(lm.grad(lambda a: lm.sum(f(a))), a)
    assert caught.value.index == (1,)
    got = somewhere.call(lm.grad(lambda a: lm.sum(f(a)), check=False), a)
    assert np.isfinite(got[0]).all()
    assert np.isnan(got[1:]).all()


def test_one_vector_has_a_gradient_though_the_others_repeat(somewhere):
    f = lambda a: la.eigh(symmetric(a))[1][:, -1] ** 2  # noqa: E731
    check_gradient(somewhere, f, REPEATED[1], second_order=False)


@pytest.mark.parametrize("scale", [1e-4, 1])
def test_a_gradient_that_vanishes_at_an_optimum_is_no_failure(somewhere, scale):
    a = np.float32(scale * (ROTATION * [1, 2, 3, 4]) @ ROTATION.T)
    target = np.float32(ROTATION[:, 0])
    got = somewhere.call(lm.grad(lambda a: (la.eigh(a)[1][:, 0] @ target) ** 2), a)
    assert_allclose(got * scale, 0, atol=1e-5)


def of_eigh(spell):
    return lambda xp, a, x: spell(*xp.linalg.eigh(symmetric(a)), x)


def of_svd(spell):
    return lambda xp, a, x: spell(*xp.linalg.svd(a), x)


BESIDE_A_LARGE_VALUE = {
    "process": of_eigh(lambda w, v, x: ((x @ v) ** 2 / w).sum()),
    "least vector": of_eigh(lambda w, v, x: (v[:, 0] @ x) ** 2),
    "rotation": of_svd(lambda u, s, vh, x: x @ u @ vh[:, 2]),
    "ridge": of_svd(lambda u, s, vh, x: (x @ u * s / (s * s + 1) @ vh)[1]),
}


@pytest.mark.parametrize("name", BESIDE_A_LARGE_VALUE)
def test_small_values_beside_a_large_one_are_distinct(somewhere, name):
    loss = BESIDE_A_LARGE_VALUE[name]
    a, x = np.array([[3e6, 0, 0], [0, 3, 1], [0, 1, 1]]), np.array([0, 1, -2], np.float32)
    step = np.array([[0, 0, 0], [0, 1, 2], [0, 5, -1]])
    got = somewhere.call(lm.grad(lambda a: loss(lm, a, x)), np.float32(a))
    want = (loss(np, a + 1e-5 * step, x) - loss(np, a - 1e-5 * step, x)) / 2e-5
    assert_allclose((got * step).sum(), want, rtol=1e-4)


def test_values_and_vectors_may_come_from_two_calls(somewhere):
    f = lambda a: applied(la.eigvalsh(symmetric(a)), la.eigh(symmetric(a))[1])  # noqa: E731
    check_gradient(somewhere, f, REPEATED, second_order=False)


def test_weights_that_pytorch_applies_fail_at_repeated_values():
    torch = pytest.importorskip("torch")
    for weigh in (torch.reciprocal, torch.log):  # the second makes the cotangent zero
        w, v = la.eigh(torch.eye(3, dtype=torch.float64, requires_grad=True))
        with pytest.raises(lm.FailedMatrixError, match="with funm or polar"):
            (v.sum(0) ** 2 * weigh(w)).sum().backward()


def test_values_that_are_not_treated_alike_have_no_second_derivative():
    slope = lm.grad(lambda a: (la.eigvalsh(a)[0] - 1) ** 2)
    with pytest.raises(lm.FailedMatrixError, match="too close"):
        lm.grad(lambda a: lm.sum(slope(a) * WEIGHTS))(np.eye(4))


def test_a_reflection_is_mended_among_repeated_values(somewhere):
    def nearest_rotation(a):
        u, _, vh = la.svd(a)
        last = lm.where(la.det(a) < 0, -u[:, 2:], u[:, 2:])
        return lm.concatenate([u[:, :2], last], 1) @ vh

    for values in ([1, 1, 1], [2, 2, -1]):
        check_gradient(somewhere, nearest_rotation, np.diag(np.float64(values)), second_order=False)


def test_weighted_vectors_at_repeated_values_in_float32(somewhere):
    weights = WEIGHTS.astype(np.float32)
    f = lm.grad(lambda a: lm.sum(lm.diagonal(applied(*la.eigh(a), weights), 0, -2, -1)))
    got = somewhere.call(f, REPEATED.astype(np.float32))
    assert got.dtype == np.float32
    assert_allclose(got, [frechet(scipy.linalg.expm, a) for a in REPEATED], atol=2e-4)


@pytest.mark.parametrize("gap", 10.0 ** np.arange(-15, -2))
def test_nearly_repeated_values_lose_no_digits(somewhere, gap):
    a = (ROTATION * [1, 1 + gap, 2, 2 + 3 * gap]) @ ROTATION.T
    got = somewhere.call(lm.grad(lambda a: lm.sum(lm.diagonal(applied(*la.eigh(a))))), a)
    assert_allclose(got, frechet(scipy.linalg.expm, a), atol=1e-12)


def test_a_decomposition_in_the_body_of_a_scan(somewhere):
    def f(a):
        return lm.scan(lambda x, m: (applied(*la.eigh(symmetric(m) / 4), x), None), WEIGHTS, a)[0]

    check_gradient(somewhere, f, REPEATED, second_order=False)


def test_a_gradient_needs_no_second_derivative_of_what_follows(backend):
    """That of det fails at a singular matrix."""
    singular = np.outer(WEIGHTS[0], WEIGHTS[1])
    f = lambda a: la.det(applied(*la.eigh(symmetric(a)), singular)[:2, :2])  # noqa: E731
    assert_allclose(backend.call(lm.grad(f), np.eye(4)), 0, atol=1e-12)


@pytest.mark.parametrize("carries_vectors", [False, True])
def test_a_chain_of_decompositions_has_a_gradient_of_linear_size(carries_vectors):
    def instructions(steps):
        def f(x):
            for _ in range(steps):
                w, v = la.eigh(x @ x.mT)
                x = (v * w).mT @ x if carries_vectors else x + applied(w, v, x)
            return lm.sum(x)

        return work(lm.grad(f), WEIGHTS).count("gemm")

    assert 0 < instructions(32) - instructions(16) <= 2.1 * (instructions(16) - instructions(8))


DIAGONALS = {
    "negative": (lambda d: -d, lambda x: -x),
    "sum": (lambda d: d * d + np.eye(4), lambda x: x @ x),
    "root": (lm.sqrt, scipy.linalg.sqrtm),
    "inverse": (la.inv, np.linalg.inv),
}


@pytest.mark.parametrize("name", DIAGONALS)
def test_a_diagonal_matrix_is_recognised_through_arithmetic(backend, name):
    of_diagonal, of_matrix = DIAGONALS[name]

    def loss(a):
        w, v = la.eigh(a)
        return lm.sum(v @ of_diagonal(la.makediag(w)) @ v.mT * WEIGHTS)

    want = [frechet(of_matrix, a) for a in REPEATED]
    assert_allclose(backend.call(lm.grad(loss), REPEATED), want, atol=1e-7)


@pytest.mark.parametrize("values", [la.eigvalsh, la.svdvals])
def test_a_smooth_loss_of_magnitudes_has_a_second_derivative(somewhere, values):
    batch = np.concatenate([REPEATED, -REPEATED])
    check_gradient(somewhere, lambda a: lm.sum(lm.log(lm.abs(values(symmetric(a))))), batch)


def test_a_magnitude_of_zero_hides_no_curvature():
    slope = lm.grad(lambda a: lm.sum(lm.cos(lm.abs(la.eigvalsh(a)))))
    assert np.isnan(lm.grad(lambda a: slope(a)[0, 0])(np.diag([0.0, 1]))[0, 0])
