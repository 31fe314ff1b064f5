"""Complex numbers in elementwise functions, reductions, products, indexing and transforms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from complex_cases import COMPLEX, adjoint, check_derivatives, close, draw, eps
from plans import steps

dtypes = pytest.mark.parametrize("dtype", COMPLEX)

HOLOMORPHIC = [
    *("sqrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "reciprocal", "square"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
]
OTHERS = ["negative", "positive", "abs", "sign", "real", "imag", "conj", "angle"]
CUT = ["sqrt", "log", "log2", "log10", "log1p", "asin", "acos", "atan", "asinh", "acosh", "atanh"]


def near(got, want, ulps):
    """Each entry, as a whole."""
    assert got.dtype == want.dtype
    assert np.all(abs(got - want) <= ulps * eps(want.dtype) * abs(want))


def numpys(name, z):
    """In the next wider precision. NumPy's own log1p loses its digits near 0."""
    wide = z.astype(np.clongdouble if z.dtype == np.complex128 else np.complex128)
    want = getattr(np, name)(wide)
    if name == "log1p":
        small = wide[abs(z) < 0.5]
        want[abs(z) < 0.5] = 2 * np.atanh(small / (2 + small))
    return want.astype(z.dtype if np.iscomplexobj(want) else z.real.dtype)


@dtypes
@pytest.mark.parametrize("name", HOLOMORPHIC + OTHERS)
def test_functions(somewhere, name, dtype):
    z = (draw(0, 5, 60) * np.array([[1e-9], [1e-3], [0.5], [1], [4]])).astype(dtype)
    near(somewhere.call(getattr(lm, name), z), numpys(name, z), 16)


@pytest.mark.parametrize("name", [*CUT, "abs", "sign", "angle", "reciprocal", "tanh", "tan"])
def test_functions_at_the_ends_of_the_range(somewhere, name):
    z = draw(1, 2, 60) * np.array([[1e-300], [1e300]])
    near(somewhere.call(getattr(lm, name), z), numpys(name, z), 16)


@pytest.mark.parametrize("name", CUT)
def test_the_sign_of_zero_chooses_the_side_of_a_cut(somewhere, name):
    parts = [(x, zero) for x in (-3.0, 3.0) for zero in (0.0, -0.0)]
    z = np.array([complex(*p) for p in parts] + [complex(*p[::-1]) for p in parts])
    near(somewhere.call(getattr(lm, name), z), getattr(np, name)(z), 16)


def test_arithmetic_with_reals_lands_on_numpys_side_of_a_cut(somewhere):
    def f(z):
        return tuple(map(np.log, (-1 * z, z * z - 9, z * -z + 1, 1 - z, 1 / z, 1j * (1j * z))))

    z = np.array([complex(x, zero) for x in (-2.0, 2.0) for zero in (0.0, -0.0)])
    assert_allclose(somewhere.call(lm.compile(f), z), f(z), atol=1e-15)


def test_special_values(somewhere):
    inf, nan = np.inf, np.nan
    z = np.array([0, inf, -inf, complex(1, inf), complex(nan, 1), 1000, -1000 + 2j])
    for name in ["sqrt", "log", "abs", "isnan", "isinf", "isfinite", "logical_not"]:
        with np.errstate(all="ignore"):
            assert_allclose(somewhere.call(getattr(lm, name), z), getattr(np, name)(z), rtol=1e-15)
    assert_array_equal(somewhere.call(lm.exp, z[[0, 1, 2, 5, 6]]), [1, inf, 0, inf, 0])
    powers = somewhere.call(lm.power, np.zeros(3, complex), np.array([0, 2.5, 2 + 1j]))
    assert_array_equal(powers, [1, 0, 0])


@dtypes
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide", "power"])
def test_binary_functions_mix_dtypes(somewhere, name, dtype):
    z, w = draw(2, 50, 3, dtype=dtype), draw(3, 3, dtype=dtype)
    for a, b in (z, w), (z.real, w), (z, w.real), (z, 2), (1.5j, z), (z, np.arange(1, 4)):
        near(somewhere.call(getattr(lm, name), a, b), getattr(np, name)(a, b), 32)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_division_at_the_ends_of_the_range(somewhere, scale):
    z, w = draw(4, 50), draw(5, 50)
    near(somewhere.call(lm.divide, z * scale, w * scale), z / w, 8)


Z, W = draw(6, 70, 3, 4), draw(7, 70, 3, 4)
PICKS = np.array([2, 0, 2, 1])
PROGRAMS = {
    "where": lambda z, w: np.where(abs(z) > 1, z, 2j * w.real),
    "equal": lambda z, w: (z == z.conj()) | (z != w) & np.isclose(z, z) ^ np.logical_and(z, w),
    "round": lambda z, w: np.round(z, 1) + np.rint(w),
    "whole powers": lambda z, w: z**3 - w**-2 + z**0.5 + 2**w,
    "phases": lambda z, w: np.exp(-1j * z.real) * np.angle(w),
    "matmul": lambda z, w: z.conj().mT @ w @ w.mT.real,
    "vecdot": lambda z, w: np.vecdot(z, w) + np.vdot(z, w),
    "einsum": lambda z, w: np.einsum("bij,bkj,k->bi", z, w.conj(), w[0, :, 0]),
    "kron and cross": lambda z, w: np.kron(np.cross(z[0].T, w[0].T), w[1]),
    "large product": lambda z, w: (z.reshape(70, 12) * 2) @ w.reshape(70, 12).T.conj(),
    "sums": lambda z, w: z.sum(0) + w.mean(0) + (z * w).sum() + np.trace(z[0]),
    "moments": lambda z, w: z.var(1) + w.std(axis=(0, 1), ddof=1),
    "products": lambda z, w: z.prod(-1, keepdims=True) + np.cumprod(w, 1) + np.cumsum(z, 0),
    "counts": lambda z, w: np.count_nonzero(np.round(z), axis=-1) + np.all(w, 2) + np.any(z),
    "norms": lambda z, w: sum(np.linalg.norm(z, p, -1) for p in (1, 2, 3, np.inf)),
    "matrix norms": lambda z, w: sum(np.linalg.norm(z, p, (1, 2)) for p in ("fro", "nuc", 1, 2)),
    "slices": lambda z, w: (z * w)[:, ::-1, ::2] + z.mT[:, 1:3].mT - w[:, :, 3:],
    "triangles": lambda z, w: np.tril(z) + np.triu(w, 1) * np.diff(z, axis=1)[:, :1],
    "diagonals": lambda z, w: np.diag(np.diagonal(z * w, 0, 1, 2)[0]),
    "joins": lambda z, w: np.concatenate([np.stack([z, w.real], -1)[..., 0, :], 2 * w], -1),
    "joined along the batch": lambda z, w: np.concatenate([z, z * w]),
    "reshapes": lambda z, w: (z * w).mT.reshape(-1, 2, 6) + np.roll(z, 1, 2).reshape(-1, 2, 6),
    "gathers": lambda z, w: z[:, PICKS] * (w * z)[:, PICKS] + (w + 1)[PICKS].sum(),
    "conversions": lambda z, w: (
        (z * w).astype(np.complex64).astype(complex) * z.astype(np.complex64)
    ),
    "covariance": lambda z, w: np.cov(z[:, 0].T),
}
FLAT = ("equal", "round", "counts", "conversions")


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(somewhere, name):
    got, want = somewhere.call(lm.compile(PROGRAMS[name]), Z, W), PROGRAMS[name](Z, W)
    assert got.dtype == want.dtype
    close(got * 1, want * 1, 1e-6 if name == "conversions" else 1e-14)


LAYOUTS = {
    "transposed": lambda z: np.ascontiguousarray(z.mT).mT,
    "batch last": np.asfortranarray,
    "spaced": lambda z: np.repeat(z, 2, -1)[..., ::2],
    "reversed": lambda z: np.ascontiguousarray(z[::-1, :, ::-1])[::-1, :, ::-1],
    "shared": lambda z: np.broadcast_to(z[:1, :1], z.shape),
}


@dtypes
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(backend, layout, dtype):
    z, w = LAYOUTS[layout](Z.astype(dtype)), W.astype(dtype)
    close(
        backend.call(lm.compile(lambda z, w: z.mH @ (z / w)), z, w),
        adjoint(z) @ (z / w),
        16 * eps(dtype),
    )
    if layout != "shared":
        want = w * w
        close(backend.call(lm.multiply, w, w, out=z), want, 4 * eps(dtype))


def test_in_place(somewhere):
    z = Z.copy()
    close(somewhere.call(lm.multiply, z, W, out=z), Z * W, 1e-15)


def test_real_and_complex_work_is_one_region():
    def f(h, y, x):
        z = h.mH @ (h * np.exp(1j * x)[..., None]) @ y
        return z / abs(z).sum(-2, keepdims=True), np.angle(z)

    h, y = draw(0, 1000, 8, 4), draw(1, 1000, 4, 1)
    [step] = steps(lm.compile(f), h, y, h.real[..., 0].copy())
    assert step.kind == "region"


@pytest.mark.parametrize("name", [*HOLOMORPHIC, *OTHERS])
def test_derivatives_of_functions(somewhere, name):
    check_derivatives(somewhere, getattr(lm, name), draw(8, 20))


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in FLAT])
def test_derivatives_of_programs(somewhere, name):
    count = 70 if name == "large product" else 5
    check_derivatives(somewhere, PROGRAMS[name], Z[:count], W[:count])


def test_derivatives_mix_real_and_complex(somewhere):
    check_derivatives(
        somewhere, lambda x, z: (x / z + z**x + x**z) @ x, abs(draw(0, 4)), draw(1, 4)
    )
    check_derivatives(
        somewhere, lambda z, v: z.at[PICKS].add(v).at[1:3].set(v[0]), draw(0, 60), draw(1, 4)
    )


def test_the_gradient_is_the_direction_of_steepest_ascent():
    z = np.array([3 + 4j, 0])
    assert_array_equal(lm.grad(lambda z: lm.sum(abs(z) ** 2))(z), 2 * z)
    assert_allclose(lm.grad(lambda z: lm.sum(abs(z)))(z), [0.6 + 0.8j, 0])
    assert_array_equal(lm.grad(lambda z: lm.sum(z.imag))(z), [1j, 1j])
    assert_array_equal(lm.vjp(lambda z: 2j * z, z)[1](z)[0], -2j * z)


def test_squared_magnitude_is_smooth_at_zero():
    gradient = lm.grad(lambda z: lm.sum(abs(z) ** 2))
    assert_array_equal(lm.jvp(gradient, (np.zeros(1, complex),), (np.array([1j]),))[1], [2j])


def test_what_where_leaves_out_does_not_spoil_a_gradient():
    gradient = lm.grad(lambda z: lm.sum(lm.where(z != 0, lm.log(z), 0).real))
    assert_allclose(gradient(np.array([0, 2j])), [0, 0.5j])


def test_jacobians():
    x, z = np.array([0.5, 2.0]), draw(0, 2)
    assert_allclose(lm.jacfwd(lambda x: lm.exp(1j * x))(x), np.diag(1j * np.exp(1j * x)))
    assert_allclose(lm.jacrev(lambda z: abs(z) ** 2)(z), np.diag(2 * z))


def test_custom_derivatives(somewhere):
    forward, reverse = lm.custom_jvp(lambda z: z * z), lm.custom_vjp(lambda z: z * z)
    forward.defjvp(lambda zs, dzs: (forward(*zs), 2 * zs[0] * dzs[0]))
    reverse.defvjp(lambda z: (z * z, z), lambda z, g: (2 * z.conj() * g,))
    z, t = draw(0, 3), draw(1, 3)
    for f in forward, reverse:
        gradient = lm.grad(lambda z, f=f: lm.sum(abs(f(z) - t) ** 2))
        close(somewhere.call(gradient, z), 4 * z.conj() * (z * z - t), 1e-14)


def evolve(state, turns, gain):
    def step(state, turn):
        state = gain * lm.tanh(turn @ state)
        return state, state[..., 0, 0]

    return lm.scan(step, state, turns)


@pytest.mark.parametrize("batch", [(), (70,)], ids=str)
def test_scan(somewhere, batch):
    args = draw(0, *batch, 2, 1) / 3, draw(1, 5, *batch, 2, 2) / 3, draw(2, 1)
    state, firsts = args[0], []
    for turn in args[1]:
        state = args[2] * np.tanh(turn @ state)
        firsts.append(state[..., 0, 0])
    for got, want in zip(
        somewhere.call(lm.compile(evolve), *args), (state, np.array(firsts)), strict=True
    ):
        close(got, want, 1e-14)
    check_derivatives(somewhere, evolve, *args)


def test_vmap_of_a_while_loop_and_a_branch(somewhere):
    def root(z):
        start = lm.cond(z.real > 0, lambda z: z, lambda z: 1j * z.imag + 1, z)
        return lm.while_loop(lambda r: abs(r * r - z) > 1e-14, lambda r: (r + z / r) / 2, start, 40)

    z = draw(0, 70)
    close(somewhere.call(lm.compile(lm.vmap(root)), z), np.sqrt(z), 1e-13)
    close(
        somewhere.call(lm.vmap(lm.grad(lambda z: root(z).real)), z), np.conj(0.5 / np.sqrt(z)), 1e-9
    )


def test_debug_nans_sees_complex_results():
    lm.configure(debug_nans="on")
    with pytest.raises(FloatingPointError, match="divide"):
        lm.compile(lambda z: z / z)(np.zeros(2, complex))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: lm.maximum(z, z), "takes no complex values"),
        (lambda z: lm.less(z, 0), "takes no complex values"),
        (lambda z: lm.clip(z, 0, 1), "takes no complex values"),
        (lm.floor, "takes no complex values"),
        (lm.special.erf, "takes no complex values"),
        (lm.max, "must be real"),
        (lm.sort, "must be real"),
        (lambda z: lm.astype(z, "float64"), "lose its imaginary part"),
        (lm.grad(lm.sum), "take its real part"),
        (lm.jacfwd(lm.exp), "must be real; use jacrev"),
        (lm.jacrev(lm.exp), "must be real; use jacfwd"),
        (lambda z: lm.jvp(lm.exp, (z.real,), (z,)), "tangent is complex128"),
        (lm.compile(lambda z: lm.vjp(lm.abs, z)[1](z)), "cotangent is complex128"),
    ],
)
def test_what_has_no_meaning_raises(call, message):
    with pytest.raises(TypeError, match=message):
        call(draw(0, 3))
