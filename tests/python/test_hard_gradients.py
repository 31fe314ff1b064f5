"""Gradients at singular matrices, repeated values, ties and infinite slopes."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from conftest import Gpu
from differences import check_gradient
from lamina import linalg as la

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(4, 4))
ROTATION = np.linalg.qr(RNG.normal(size=(4, 4)))[0]
REPEATED = np.stack(
    [np.eye(4), *((ROTATION * w) @ ROTATION.T for w in ([2, 2, 2, 3], [1, 1, 4, 4]))]
)


def symmetric(x):
    return (x + x.mT) * 0.5


def cofactors(a):
    n = len(a)
    minor = lambda i, j: np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))  # noqa: E731
    return np.array([[(-1) ** (i + j) * minor(i, j) for j in range(n)] for i in range(n)])


@pytest.mark.parametrize("n", [1, 2, 3, 5, 9, 30])
def test_det_gives_the_cofactors_at_any_rank(solver, n):
    rng = np.random.default_rng(n)
    matrices = [np.zeros((n, n)), np.eye(n, k=1), np.eye(n, k=-1), rng.normal(size=(n, n))]
    for lost in (1, 2)[:n]:
        matrices.append(rng.integers(-2, 3, (n, n - lost)) @ rng.integers(-2, 3, (n - lost, n)) / 4)
        matrices.append(rng.normal(size=(n, n)) * (np.arange(n) >= lost))
    got = solver.call(lm.grad(lambda a: lm.sum(la.det(a))), np.stack(matrices))
    for a, slopes in zip(matrices, got, strict=True):
        scale = np.prod(np.linalg.svd(a, compute_uv=False)[: max(n - 2, 0)]) * max(
            np.linalg.norm(a), 1
        )
        assert_allclose(slopes, cofactors(a), rtol=0, atol=1e-13 * n * scale)


@pytest.mark.parametrize(
    ("dtype", "entries"),
    [(np.float64, [1e-200, 1e-200]), (np.float64, [1e200, 1e200]), (np.float64, [1e-300, 3, 5]),
     (np.float32, [1e-30, 1e-30]), (np.float32, [1e30, 1e30]), (np.float32, [1e-15] * 3)],
)  # fmt: skip
def test_det_gradient_is_right_where_det_is_out_of_range(backend, dtype, entries):
    a = np.diag(np.array(entries, dtype))
    want = [np.prod(np.delete(np.diag(a), i)) for i in range(len(a))]
    assert_allclose(backend.call(lm.grad(la.det), a), np.diag(want), rtol=1e-6)


def frechet(f, a):
    """The derivative along WEIGHTS, from the corner of f of a block matrix. It is self-adjoint."""
    return f(np.block([[a, symmetric(WEIGHTS)], [0 * a, a]]))[:4, 4:]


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
    check_gradient(somewhere, f, REPEATED, np.array(1e-2), second_order=False)


def test_funm_in_float32_on_a_graded_spectrum(somewhere):
    w = np.array([1e-4, 4e-3, 1], np.float32)
    got = somewhere.call(lm.grad(lambda a: lm.sum(la.funm(a, lm.log))), np.diag(w))
    x = w.astype(float)
    want = (np.log(x)[:, None] - np.log(x) + np.eye(3)) / (x[:, None] - x + np.diag(x))
    assert_allclose(got, want, rtol=1e-4)


@pytest.mark.parametrize(
    ("shape", "upper"),
    [((700, 700), False), ((2, 330, 330), True), ((2, 545, 545), True), ((2081, 2081), False)],
)
def test_a_large_cholesky_gradient(somewhere, shape, upper):
    rng = np.random.default_rng(0)
    a = rng.normal(size=shape) / 100 + np.eye(shape[-1])
    a, weights = a @ a.mT, rng.normal(size=shape)
    got = somewhere.call(lm.grad(lambda a: lm.sum(la.cholesky(a, upper) * weights)), a)
    low = np.linalg.cholesky(a)
    inner = np.tril(low.mT @ (weights.mT if upper else weights))
    inner = (inner + np.tril(inner, -1).mT) / 2
    assert_allclose(low.mT @ got @ low, inner, atol=1e-11)
    assert_array_equal(got, got.mT)


def test_a_large_cholesky_gradient_is_as_accurate_as_substitution(somewhere):
    """For a smooth process in order, where multiplying by inverses alone is ten times worse."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(-2, 2, 1200))
    a = np.float32(np.exp(-2 * np.subtract.outer(x, x) ** 2) + 1e-3 * np.eye(len(x)))
    weights = np.float32(np.tril(rng.normal(size=a.shape)))

    def factor_and_gradient(a):
        low, pullback = lm.vjp(la.cholesky, a)
        return low, pullback(weights)[0]

    low, got = somewhere.call(lm.compile(factor_and_gradient), a)
    inner = np.tril(low.T.astype(float) @ weights)
    inner = (inner + np.tril(inner, -1).T) / 2
    half = scipy.linalg.solve_triangular(low, np.float32(inner), trans="T", lower=True)
    substituted = symmetric(scipy.linalg.solve_triangular(low, half.T, trans="T", lower=True))
    ours, theirs = (
        np.linalg.norm(low.T @ y.astype(float) @ low - inner) for y in (got, substituted)
    )
    assert ours <= 2 * theirs


def test_a_large_cholesky_has_a_second_derivative(somewhere):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(520, 520)) / 100 + np.eye(520)
    a, direction = a @ a.T, symmetric(rng.normal(size=a.shape))
    slope = lm.grad(lambda a: lm.sum(la.sumlogdiag(la.cholesky(a))))
    got = somewhere.call(lm.grad(lambda a: lm.sum(slope(a) * direction)), a)
    assert_allclose(got, -np.linalg.solve(a, np.linalg.solve(a, direction).T) / 2, atol=1e-11)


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
        (kabsch, RNG.normal(size=(3, 3))),
    ],
    ids=["log det", "projector", "nuclear norm", "polar", "pinv", "tall pinv", "kabsch"],
)
def test_what_is_well_defined_at_repeated_values(solver, f, a):
    check_gradient(solver, f, a, second_order=False)


def applied(w, v, x=WEIGHTS):
    return v @ (lm.exp(w)[..., None] * (v.mT @ x))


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
    "term by term": term_by_term,
    "inverse": lambda w, v: v @ la.makediag(lm.sqrt(w)) @ la.inv(v),
    "broadcast": lambda w, v: (v * w[:, None] ** np.arange(2.0).reshape(2, 1, 1, 1)) @ v.mT,
    "normalised": lambda w, v: applied(w / w.sum(-1, keepdims=True), v),
    "reshaped": lambda w, v: (v * w[:, None]).reshape(12, 4).reshape(3, 4, 4) @ v.mT,
    "gathered": lambda w, v: applied(lm.take(w, [2, 0, 3, 1], -1), lm.take(v, [2, 0, 3, 1], -1)),
    "twice": lambda w, v: applied(-w, v, lm.tanh(applied(w / 4, v))),
    "beside a formed one": lambda w, v: (v * w[:, None] ** 2) @ v.mT * applied(w, v),
    "selected": lambda w, v: applied(lm.where(w > 1.5, lm.log(w - 1.5), 0.0), v),
    "a norm": lambda w, v: lm.sum(lm.matvec(v, w) ** 2, -1),
    "in a scan": evolved,
    "whitening": relative_spectrum,
    "whitening and back": relative_exponential,
    "layers": layers,
}


@pytest.mark.parametrize("name", UNFORMED)
def test_eigenvectors_weighted_in_any_way_at_repeated_values(somewhere, name):
    f = lambda a: UNFORMED[name](*la.eigh(symmetric(a)))  # noqa: E731
    check_gradient(somewhere, f, REPEATED, second_order=False)


def test_a_truncated_spectrum_may_repeat_on_both_sides(somewhere):
    f = lambda a: (lambda w, v: applied(w[2:], v[:, 2:]))(*la.eigh(symmetric(a)))  # noqa: E731
    check_gradient(somewhere, f, REPEATED[2], second_order=False)


def test_the_limit_at_repeated_values_holds_in_float32(somewhere):
    weights = WEIGHTS.astype(np.float32)
    f = lm.grad(lambda a: lm.sum(lm.diagonal(applied(*la.eigh(a), weights), 0, -2, -1)))
    got = somewhere.call(f, REPEATED.astype(np.float32))
    assert got.dtype == np.float32
    assert_allclose(got, [frechet(scipy.linalg.expm, a) for a in REPEATED], atol=2e-4)


@pytest.mark.parametrize("gap", 10.0 ** np.arange(-15, -2))
def test_nearly_repeated_values_lose_at_most_half_the_digits(somewhere, gap):
    a = (ROTATION * [1, 1 + gap, 2, 2 + 3 * gap]) @ ROTATION.T
    got = somewhere.call(lm.grad(lambda a: lm.sum(lm.diagonal(applied(*la.eigh(a))))), a)
    assert_allclose(got, frechet(scipy.linalg.expm, a), atol=1e-6)


def test_the_limit_is_taken_in_the_body_of_a_scan(somewhere):
    def f(a):
        return lm.scan(lambda x, m: (applied(*la.eigh(symmetric(m) / 4), x), None), WEIGHTS, a)[0]

    check_gradient(somewhere, f, REPEATED, second_order=False)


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


def test_the_limit_needs_no_second_derivative_of_what_follows(backend):
    """That of det fails at a singular matrix."""
    singular = np.outer(WEIGHTS[0], WEIGHTS[1])
    f = lambda a: la.det(applied(*la.eigh(symmetric(a)), singular)[:2, :2])  # noqa: E731
    assert_allclose(backend.call(lm.grad(f), np.eye(4)), 0, atol=1e-12)


def test_a_failure_that_only_the_limit_meets_is_not_reported(backend):
    def f(a):
        w, v = la.eigh(a)
        return la.det((v * (w - 1))[:2, :2])

    assert np.isfinite(backend.call(lm.grad(f), np.diag([1.0, 2, 3]))).all()


@pytest.mark.parametrize("carries_gauge", [False, True])
def test_a_chain_of_decompositions_has_a_gradient_of_linear_size(carries_gauge):
    def instructions(steps):
        def f(x):
            for _ in range(steps):
                w, v = la.eigh(x @ x.mT)
                x = (v * w).mT @ x if carries_gauge else x + applied(w, v, x)
            return lm.sum(x)

        return lm.explain(lm.grad(f), WEIGHTS).count("gemm")

    assert 0 < instructions(32) - instructions(16) <= 2.1 * (instructions(16) - instructions(8))


def test_an_unselected_branch_cannot_spoil_a_gradient(backend):
    f = lm.grad(lambda x: lm.sum(lm.where(x > 0, lm.sqrt(x) * lm.log(x) + 1 / x, 3 * x)))
    assert_allclose(backend.call(f, np.array([-1.0, 0.0, 1.0])), [3, 3, 0])


def test_a_zero_distance_cannot_spoil_a_gradient(backend):
    squares = np.array([0.0, 4.0])
    f = lm.grad(lambda scale: lm.sum(lm.exp(-lm.sqrt(squares * scale))))
    assert_allclose(backend.call(f, np.array(1.0)), -np.exp(-2))


def test_ties_share_the_gradient(backend):
    x = np.array([[0.0, 2, 2, 2], [5, 0, 1, 0]])
    assert_allclose(
        backend.call(lm.grad(lambda x: x.max(1).sum()), x), [[0, *[1 / 3] * 3], [1, 0, 0, 0]]
    )
    assert_array_equal(
        backend.call(lm.grad(lambda x: lm.maximum(x, 2).sum()), x), (np.sign(x - 2) + 1) / 2
    )
    assert_array_equal(backend.call(lm.grad(lambda x: abs(x).sum()), x - 2), np.sign(x - 2))


def test_logsumexp_of_infinities(backend):
    x = np.array([[1e300, 1e300], [-np.inf, 0]])
    assert_array_equal(
        backend.call(lm.grad(lambda x: lm.logsumexp(x, 1).sum()), x), [[0.5, 0.5], [0, 1]]
    )


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("name", ["trsm", "trmm", "cho_solve"])
def test_an_unread_triangle_may_hold_nan_and_gets_zeros(somewhere, lower, name):
    read = np.tri(4, dtype=bool) if lower else np.tri(4, dtype=bool).T
    f = lm.grad(lambda a: lm.sum(getattr(la, name)(a, WEIGHTS, lower=lower) ** 2))
    got = somewhere.call(f, np.where(read, REPEATED[1], np.nan))
    assert_array_equal(got, somewhere.call(f, REPEATED[1]))
    assert not got[~read].any()


@pytest.mark.parametrize(
    "f", [lambda a: la.qr(a)[0], lambda a: la.slogdet(a)[1]], ids=["qr", "slogdet"]
)
def test_a_matrix_without_a_gradient_fails(solver, f):
    a = np.stack([np.eye(3), np.array([[1.0, 2, 0], [2, 4, 1], [4, 8, 3]])])
    with pytest.raises(lm.FailedMatrixError, match="has no gradient") as caught:
        solver.call(lm.grad(lambda a: lm.sum(f(a))), a)
    assert caught.value.index == (1,)
    got = solver.call(lm.grad(lambda a: lm.sum(f(a)), check=False), a)
    assert np.isfinite(got[0]).all()
    assert np.isnan(got[1]).all()


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda a: la.svd(a)[0], ValueError, "full_matrices=False"),
        (lambda a: la.svd(a)[0][:, 1:3], ValueError, "extra vectors"),
        (lambda a: la.qr(a, "complete")[0], ValueError, "mode 'reduced'"),
    ],
)
def test_an_unsupported_gradient_is_an_error(f, error, message):
    with pytest.raises(error, match=message):
        lm.grad(lambda a: lm.sum(f(a)))(WEIGHTS[:, :2])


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


def test_funm_has_a_mixed_derivative_where_f_is_linear_by_chance():
    def slope(power):
        return lm.grad(lambda a: la.funm(a, lambda w: w**power)[0, 1])(np.diag([1.0, 9]))[0, 1]

    assert_allclose(lm.grad(slope)(1.0), 9 * np.log(9) / 16)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [3, 8])
def test_det_has_no_second_derivative_where_it_is_lost_in_rounding(somewhere, n, dtype):
    rng = np.random.default_rng(n)
    a = (rng.normal(size=(40, n, n - 1)) @ rng.normal(size=(40, n - 1, n))).astype(dtype)
    units = 10.0 ** np.linspace(-6, 6, n)
    a[0] = np.diag(units)

    def slope(a):
        return lm.sum(lm.grad(lambda a: lm.sum(la.det(a)))(a)[:, 0, 0])

    with pytest.raises(lm.FailedMatrixError, match="has no gradient"):
        somewhere.call(lm.grad(slope), a)
    got = somewhere.call(lm.grad(slope, check=False), a)
    assert_allclose(np.diag(got[0])[1:], 1 / (units[0] * units[1:]), rtol=1e-5)
    assert np.isnan(got[1:]).all()


@pytest.mark.parametrize("shape", [(4, 4), (2, 5, 3), (3, 6)])
@pytest.mark.parametrize("name", ["pinv", "lstsq"])
def test_a_cutoff_may_drop_values_that_are_not_zero(somewhere, name, shape):
    rng = np.random.default_rng(1)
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
