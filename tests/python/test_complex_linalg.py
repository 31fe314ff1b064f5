"""Factorizations, solves and functions of complex matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from complex_cases import (
    COMPLEX,
    adjoint,
    check_derivatives,
    close,
    definite,
    draw,
    eps,
    hermitian,
)
from lamina import linalg
from plans import steps

dtypes = pytest.mark.parametrize("dtype", COMPLEX)
squares = pytest.mark.parametrize("shape", [(19, 1), (19, 2), (19, 7), (1, 5), (2, 41)], ids=str)
rectangles = pytest.mark.parametrize(
    "shape", [(19, 1, 1), (19, 7, 3), (19, 2, 5), (1, 6, 6), (2, 45, 36), (1, 35, 40)], ids=str
)


def assert_ratio(got, want, dtype, scale=None):
    """LAPACK's test: the residual's norm, over the size times the precision times the scale."""
    assert got.shape == want.shape

    def norm(a):
        return abs(a).sum(-2).max(-1)

    scale = norm(want) if scale is None else np.prod([norm(x) for x in scale], 0)
    assert np.all(norm(got - want) <= 30 * max(want.shape[-2:]) * eps(dtype) * scale)


def assert_orthonormal(q):
    gram = adjoint(q) @ q
    assert_ratio(gram, np.broadcast_to(np.eye(q.shape[-1]), gram.shape), q.dtype)


def assert_oriented(v):
    """One of the largest entries of each column is real and positive."""
    reals = np.where(v.imag == 0, v.real, 0)
    assert np.all(reals.max(-2) >= abs(v).max(-2) * (1 - 8 * eps(v.dtype)))


@dtypes
@squares
def test_cholesky(solver, shape, dtype):
    a, b = definite(0, *shape, dtype=dtype), draw(1, *shape, 3, dtype=dtype)
    lower = solver.call(linalg.cholesky, np.tril(a) + 1j * np.eye(shape[-1], dtype=dtype))
    assert lower.dtype == dtype
    assert_array_equal(lower, np.tril(lower))
    assert_array_equal(lower.diagonal(0, 1, 2).imag, 0)
    assert_ratio(lower @ adjoint(lower), a, dtype)
    upper = solver.call(linalg.cholesky, np.triu(a), upper=True)
    assert_ratio(adjoint(upper) @ upper, a, dtype)
    for factor, is_lower in (lower, True), (upper, False):
        x = solver.call(linalg.cho_solve, factor, b, is_lower)
        assert_ratio(a @ x, b, dtype, (a, x))


@dtypes
@squares
def test_solve_inverse_and_determinant(solver, shape, dtype):
    a, b = draw(2, *shape, shape[-1], dtype=dtype), draw(3, *shape, 5, dtype=dtype)
    x, inverse = solver.call(linalg.solve, a, b), solver.call(linalg.inv, a)
    assert_ratio(a @ x, b, dtype, (a, x))
    assert_ratio(a @ inverse, np.broadcast_to(np.eye(shape[-1]), a.shape), dtype, (a, inverse))
    sign, logarithm = solver.call(linalg.slogdet, a)
    assert (sign.dtype, logarithm.dtype) == (dtype, a.real.dtype)
    want = np.linalg.det(a.astype(complex))
    assert_allclose(solver.call(linalg.det, a), want, rtol=1000 * eps(dtype))
    assert_allclose(sign * np.exp(logarithm.astype(float)), want, rtol=1000 * eps(dtype))


@pytest.mark.parametrize("n", [5, 40])
@pytest.mark.parametrize("trans", "NTC")
def test_solve_triangular(solver, trans, n):
    a, b = draw(4, 3, n, n) + 4 * np.eye(n), draw(5, n)
    for lower, unit in (True, False), (False, True):
        t = np.tril(a) if lower else np.triu(a, 1) + np.eye(n)
        t = {"N": t, "T": t.mT, "C": adjoint(t)}[trans]
        x = solver.call(
            linalg.solve_triangular, a, b, trans=trans, lower=lower, unit_diagonal=unit
        )[..., None]
        assert_ratio(t @ x, np.broadcast_to(b[:, None], x.shape), complex, (t, x))


@dtypes
@rectangles
def test_qr(solver, shape, dtype):
    a = draw(6, *shape, dtype=dtype)
    for mode in "reduced", "complete":
        q, r = solver.call(linalg.qr, a, mode)
        assert_ratio(q @ r, a, dtype)
        assert_orthonormal(q)
        assert_array_equal(r, np.triu(r))
        assert_array_equal(r.diagonal(0, 1, 2), abs(r.diagonal(0, 1, 2)))
    assert_ratio(solver.call(linalg.qr, a, "r"), r[:, : min(shape[1:])], dtype)


@dtypes
@squares
def test_eigh(solver, shape, dtype):
    a = hermitian(draw(7, *shape, shape[-1], dtype=dtype))
    for uplo, triangle in ("L", np.tril), ("U", np.triu):
        w, v = solver.call(linalg.eigh, triangle(a) + 1j * np.eye(shape[-1], dtype=dtype), uplo)
        assert (w.dtype, v.dtype) == (a.real.dtype, dtype)
        assert_ratio(v * w[:, None] @ adjoint(v), a, dtype)
        assert_orthonormal(v)
        assert_oriented(v)
    close(solver.call(linalg.eigvalsh, a), np.linalg.eigvalsh(a), 64 * eps(dtype))


@dtypes
@rectangles
def test_svd(solver, shape, dtype):
    a, k = draw(8, *shape, dtype=dtype), min(shape[1:])
    for full in False, True:
        u, s, vh = solver.call(linalg.svd, a, full)
        assert (u.dtype, s.dtype, vh.dtype) == (dtype, a.real.dtype, dtype)
        assert_ratio(u[..., :k] * s[:, None] @ vh[:, :k], a, dtype)
        assert_orthonormal(u)
        assert_orthonormal(vh.mT)
        assert_oriented(u[..., :k])
    close(solver.call(linalg.svdvals, a), np.linalg.svdvals(a), 64 * eps(dtype))


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("n", [4, 36])
def test_scales_at_the_ends_of_the_range(solver, scale, n):
    a, p = draw(9, 3, n, n), definite(10, 3, n)
    close(solver.call(linalg.solve, a * scale, p * scale), np.linalg.solve(a, p), 1e-12)
    close(solver.call(linalg.cholesky, p * scale) / scale**0.5, np.linalg.cholesky(p), 1e-13)
    close(solver.call(linalg.eigvalsh, p * scale) / scale, np.linalg.eigvalsh(p), 1e-13)
    close(solver.call(linalg.svdvals, a * scale) / scale, np.linalg.svdvals(a), 1e-13)
    close(solver.call(linalg.qr, a * scale)[0], solver.call(linalg.qr, a)[0], 1e-12)
    close(solver.call(linalg.matrix_norm, a * scale) / scale, np.linalg.matrix_norm(a), 1e-14)
    for got, want in zip(
        solver.call(linalg.slogdet, a * scale), np.linalg.slogdet(a * scale), strict=True
    ):
        close(got, want, 1e-12)


@pytest.mark.parametrize("n", [3, 36])
def test_a_failed_matrix_is_reported_and_spoils_no_other(solver, n):
    for name in ["cholesky", "inv", "qr", "eigh", "svd"]:
        a = definite(11, 5, n)
        a[3, 2, 0] = complex(0, np.nan)
        with pytest.raises(lm.FailedMatrixError, match=r"\b3\b"):
            solver.call(getattr(linalg, name), a)
        results = solver.call(getattr(linalg, name), a, check=False)
        for x in results if isinstance(results, tuple) else (results,):
            assert np.isnan(x[3].real).all()
            assert np.isfinite(x[[0, 1, 2, 4]]).all()


def test_a_repeated_row_is_exactly_singular(somewhere):
    a = draw(12, 20, 7, 7)
    a[:, 5] = a[:, 0]
    assert_array_equal(somewhere.call(linalg.det, a), 0)


def test_degenerate_and_empty_matrices(solver):
    q = np.linalg.qr(draw(13, 9, 6, 6)).Q
    a = hermitian(q * [1, 1, 1, 0, 0, -2] @ adjoint(q))
    w, v = solver.call(linalg.eigh, a)
    assert_ratio(v * w[:, None] @ adjoint(v), a, complex)
    assert_orthonormal(v)
    assert_array_equal(solver.call(linalg.matrix_rank, a), 4)
    assert_array_equal(solver.call(linalg.det, a[:, :0, :0]), 1)
    assert_array_equal(solver.call(linalg.qr, a[0, :, :0], "complete")[0], np.eye(6))
    assert solver.call(linalg.svd, a[:0])[2].shape == (0, 6, 6)


def function_of(a, f):
    w, v = np.linalg.eigh(a)
    return v * f(w)[..., None, :] @ adjoint(v)


def polar_factor(a):
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return u @ vh


A, B, P = draw(14, 3, 4, 4), draw(15, 3, 4, 2), definite(16, 3, 4)
L = np.linalg.cholesky(P)
COMPOSED = {
    "pinv": (lambda a, b, p: linalg.pinv(b.mT), np.linalg.pinv(B.mT)),
    "lstsq": (lambda a, b, p: linalg.lstsq(b, a)[0], np.linalg.pinv(B) @ A),
    "residuals": (
        lambda a, b, p: linalg.lstsq(b, a)[1],
        (abs(B @ np.linalg.pinv(B) @ A - A) ** 2).sum(1),
    ),
    "sqrtm": (lambda a, b, p: linalg.sqrtm(p), function_of(P, np.sqrt)),
    "logm": (lambda a, b, p: linalg.logm(p), function_of(P, np.log)),
    "expm": (lambda a, b, p: linalg.expm(p), function_of(P, np.exp)),
    "funm": (
        lambda a, b, p: linalg.funm(p, lambda w: lm.exp(lm.multiply(1j, w))),
        function_of(P, lambda w: np.exp(1j * w)),
    ),
    "polar": (lambda a, b, p: linalg.polar(b)[0], polar_factor(B)),
    "left polar": (
        lambda a, b, p: linalg.polar(b.mT, "left")[1],
        function_of(B.mT @ B.conj(), np.sqrt),
    ),
    "matrix_power": (lambda a, b, p: linalg.matrix_power(a, -2), np.linalg.matrix_power(A, -2)),
    "hermitian svd": (
        lambda a, b, p: linalg.svd(lm.tril(p), hermitian=True)[1],
        np.linalg.svdvals(P),
    ),
    "potri": (lambda a, b, p: linalg.potri(linalg.potrf(p)), np.linalg.inv(P)),
    "upper potri": (
        lambda a, b, p: linalg.potri(linalg.potrf(p, lower=False), lower=False),
        np.linalg.inv(P),
    ),
    "trmm": (lambda a, b, p: linalg.trmm(a, b, transpose=True, alpha=2.0), 2 * np.tril(A).mT @ B),
    "syrk": (lambda a, b, p: linalg.syrk(b, alpha=0.5), B @ B.mT / 2),
    "sumlogdiag": (lambda a, b, p: linalg.sumlogdiag(a), np.log(A.diagonal(0, 1, 2)).sum(1)),
    "packing": (lambda a, b, p: linalg.maketrian(linalg.extracttrian(a)), np.tril(A)),
    "syevd": (
        lambda a, b, p: linalg.makediag(linalg.syevd(p)[1]),
        linalg.syevd(P)[0] @ P @ adjoint(linalg.syevd(P)[0]),
    ),
    "gelqf": (lambda a, b, p: lm.matmul(*linalg.gelqf(b.mT)[::-1]), B.mT),
}


@pytest.mark.parametrize("name", COMPOSED)
def test_what_is_built_on_the_factorizations(somewhere, name):
    f, want = COMPOSED[name]
    if "mT" not in f.__code__.co_names:
        close(somewhere.call(f, A, B, P), want, 1e-12)
    close(somewhere.call(lm.compile(f), A, B, P), want, 1e-12)
    close(somewhere.call(lm.compile(lm.vmap(f)), A, B, P), want, 1e-12)


def test_a_function_of_a_matrix_that_is_not_hermitian_raises(somewhere):
    with pytest.raises(lm.FailedMatrixError, match="symmetric"):
        somewhere.call(linalg.expm, A + A.mT)


@pytest.mark.parametrize("spaced", [False, True])
def test_any_layout(solver, spaced):
    for a in draw(17, 20, 6, 6), draw(18, 3, 3, 6, 6), draw(19, 36, 36):
        given = np.repeat(a, 2, -1)[..., ::2] if spaced else np.asfortranarray(a)
        out = np.zeros((*a.shape, 2), complex)[..., 0] if spaced else np.zeros_like(given)
        close(solver.call(linalg.inv, given, out=out), np.linalg.inv(a), 1e-12)


def test_an_equaliser_and_its_gradient_are_each_one_region():
    def lmmse(h, y):
        return linalg.cho_solve(linalg.cholesky(h.mH @ h + 0.1 * np.eye(4)), h.mH @ y)

    h, y = draw(0, 1000, 8, 4), draw(1, 1000, 8, 1)
    for f in lm.compile(lmmse), lm.grad(lambda h, y: lm.sum(abs(lmmse(h, y)) ** 2)):
        assert [step.kind for step in steps(f, h, y)] == ["region"]


SMOOTH = {
    **{name: f for name, (f, _) in COMPOSED.items()},
    "cholesky": lambda a, b, p: (linalg.cholesky(p), linalg.cholesky(p, upper=True)),
    "one triangle": lambda a, b, p: linalg.cholesky(a + 9 * np.eye(4), upper=True),
    "cho_solve": lambda a, b, p: (linalg.cho_solve(a, b), linalg.cho_solve(a, b[0, :, 0], False)),
    "solve_triangular": lambda a, b, p: linalg.solve_triangular(a, b, trans="C"),
    "solve": lambda a, b, p: (linalg.solve(a, b.real), linalg.solve(a.imag, b), linalg.inv(a)),
    "det": lambda a, b, p: (linalg.det(a), linalg.det(a[:, :3, :3]), *linalg.slogdet(a)),
    "qr": lambda a, b, p: (*linalg.qr(b), *linalg.qr(b.mT), linalg.qr(b, "complete")[0][..., :2]),
    "eigh": lambda a, b, p: (*linalg.eigh(p), *linalg.eigh(a, "U")),
    "svd": lambda a, b, p: (*linalg.svd(a), *linalg.svd(b, False), *linalg.svd(b.mT, False)),
    "right vectors": lambda a, b, p: linalg.svd(b)[2][:, 0],
    "square polar": lambda a, b, p: linalg.polar(a),
    "truncated pinv": lambda a, b, p: linalg.pinv(a, 0.3),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives(somewhere, name):
    f = SMOOTH[name]
    check_derivatives(somewhere, lambda a, b, p: f(a, b, hermitian(p)), A, B, P, bound=1e-5)


def test_gradient_of_a_large_cholesky_factor():
    p, t, d = definite(0, 330), draw(1, 330, 330), hermitian(draw(2, 330, 330))

    def loss(p):
        return lm.sum(abs(linalg.cholesky(p) - t) ** 2)

    assert_allclose(np.vdot(lm.grad(loss)(p), d).real, lm.jvp(loss, (p,), (d,))[1], rtol=1e-10)


def test_gradient_of_det_at_a_singular_matrix(somewhere):
    a = np.array([[1j, 2], [2j, 4]])
    close(
        somewhere.call(lm.grad(lambda a: linalg.det(a).real), a),
        np.array([[4, 2j], [-2, -1j]]),
        1e-15,
    )


def degenerate():
    q = np.linalg.qr(draw(20, 4, 4)).Q
    return hermitian(q * [1, 1, 2, 2] @ adjoint(q))


@pytest.mark.parametrize("name", ["sqrtm", "logm", "expm", "polar"])
def test_matrix_functions_have_derivatives_at_repeated_values(somewhere, name):
    check_derivatives(somewhere, lambda a: getattr(linalg, name)(hermitian(a)), degenerate())


def propagator(h, t, state):
    w, v = linalg.eigh(h)
    return (v * lm.exp(-1j * w * t)) @ v.mH


def evolved(h, t, state):
    w, v = linalg.eigh(h)
    return v @ (lm.exp(-1j * t * w) * (v.mH @ state))


def projector(h, t, state):
    occupied = linalg.eigh(h)[1][:, :2]
    return occupied @ occupied.mH @ state * t


def resolvent(h, t, state):
    w, v = linalg.eigh(h)
    return lm.einsum("ik,k,jk->ij", v.conj(), 1 / (state[0] - w), v) * t


GAUGE_FREE = {
    "propagator": propagator,
    "real propagator": lambda h, t, state: propagator(h.real, t, state),
    "evolved": evolved,
    "projector": projector,
    "resolvent": resolvent,
    "funm": lambda h, t, state: linalg.funm(h, lambda w: lm.tanh(t * w)),
    "complex funm": lambda h, t, state: linalg.funm(h, lambda w: 2j * lm.exp(w * state[1])),
    "free energy": lambda h, t, state: lm.sum(lm.exp(-t * linalg.eigvalsh(h))),
}


@pytest.mark.parametrize("name", GAUGE_FREE)
def test_degenerate_bands_have_derivatives_as_a_whole(somewhere, name):
    h = np.diag([1, 1, 2, 2]) + 0j if name == "real propagator" else degenerate()
    args = h, np.array(0.7), draw(21, 4)
    check_derivatives(somewhere, lambda h, *rest: GAUGE_FREE[name](hermitian(h), *rest), *args)


def test_degenerate_bands_under_vmap(somewhere):
    f = lm.vmap(lambda h, t, state: evolved(hermitian(h), t, state), (0, 0, None))
    check_derivatives(somewhere, f, np.stack([degenerate(), P[0]]), np.array([0.7, 2]), draw(21, 4))


def test_one_vector_of_a_degenerate_band_has_no_derivative(somewhere):
    def loss(a):
        return lm.sum(abs(linalg.eigh(a)[1][0, 0]) ** 2)

    with pytest.raises(lm.FailedMatrixError, match="too close"):
        somewhere.call(lm.grad(loss), degenerate())
    with pytest.raises(lm.FailedMatrixError, match="too close"):
        somewhere.call(lambda a, d: lm.jvp(loss, (a,), (d,))[1], degenerate(), P[0])
