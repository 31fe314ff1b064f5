"""Every operation's gradient, in every input and for every flag, to second order."""

import itertools
import os
import subprocess

import numpy as np
import pytest

import lamina as lm
from differences import check_gradient
from lamina import linalg as la
from repeated_spectra import symmetric


def normal(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).normal(size=shape))


def positive(*shape):
    return np.exp(0.4 * normal(*shape))


def regular(*shape):
    return 0.4 * normal(*shape) + 2 * np.eye(*shape[-2:])


def spread(*shape):
    """Its symmetric part has well separated, positive eigenvalues."""
    return 0.2 * normal(*shape) + np.diag(1.0 + np.arange(shape[-1]))


def graded(*shape):
    return 0.15 * normal(*shape) + np.eye(*shape[-2:]) * (1.0 + np.arange(shape[-1]))


def flags(*names):
    choices = itertools.product([False, True], repeat=len(names))
    return [dict(zip(names, choice, strict=True)) for choice in choices]


CASES = {}


def case(name, f, *args, **options):
    label = f"{name} {options or ''} {[x.shape for x in args]}"
    CASES[label] = (lambda *xs: f(*xs, **options)), args


for name in ["negative", "abs", "sign", "exp", "expm1", "tanh", "sin", "cos"]:
    case(name, getattr(lm, name), normal(3, 5))
for name in ["sqrt", "log", "log1p"]:
    case(name, getattr(lm, name), positive(3, 5))
for name in ["add", "subtract", "multiply", "divide", "power", "maximum", "minimum"]:
    case(name, getattr(lm, name), positive(2, 1, 4), positive(3, 1))
for name in ["positive", "real", "conj", "square", "floor", "ceil", "trunc", "rint", "round"]:
    case(name, getattr(lm, name), normal(3, 5))
for name in ["exp2", "atan", "sinh", "cosh", "asinh"]:
    case(name, getattr(lm, name), normal(3, 5))
for name in ["reciprocal", "cbrt", "log2", "log10", "tan", "asin", "acos", "atanh"]:
    case(name, getattr(lm, name), 0.25 * positive(3, 5))
case("imag", lambda x, y: lm.imag(x * lm.exp(1j * y)), normal(3, 5), normal(5))
case("angle", lambda x, y: lm.angle(x + 1j * y), positive(3, 5), normal(5))
case("acosh", lm.acosh, 1 + positive(3, 5))
for name in ["erf", "erfc", "gammaln", "digamma", "expit", "logit"]:
    case(name, getattr(lm.special, name), 0.25 * positive(3, 5))
for name in ["floor_divide", "remainder", "fmod", "copysign", "nextafter"]:
    case(name, getattr(lm, name), 3 * normal(2, 1, 4), normal(3, 1))
for name in ["hypot", "atan2", "logaddexp"]:
    case(name, getattr(lm, name), 3 * normal(2, 1, 4), normal(3, 1))
case("pow", lm.pow, positive(2, 1, 4), normal(3, 1))
case("xlogy", lm.special.xlogy, normal(2, 1, 4), positive(3, 1))
case("clip", lm.clip, normal(3, 5), -0.5 * positive(5), 0.5 * positive(3, 1))
case("rows that come again", lambda a: tuple(a[i] * a[i - 2] for i in range(4)), normal(4, 9, 3))
case(
    "blocks", lambda a: (a[:, :2, :2], a[:, 2:, :2], a[:, ::-1, 2], a[:, 1:3, 1:]), normal(9, 4, 4)
)
case(
    "slices that meet", lambda a: (a[0], a[:, 0], a[::2], a[1::2], lm.diagonal(a), a), normal(4, 4)
)
case("conv2d", lm.conv2d, normal(2, 3, 5, 6), normal(4, 3, 3, 2))
for options in {"groups": 3, "padding": 1}, {"groups": 3, "stride": (4, 3), "dilation": (2, 3)}:
    case("conv2d", lm.conv2d, normal(2, 6, 9, 8), normal(9, 2, 4, 2), normal(9), **options)
for exponent in 2, 3, -1, -2, 0.5, 1.7, 0, 1:
    case(f"power {exponent}", lambda x, p=exponent: x**p, positive(5))
case("where", lambda a, b: lm.where(a > b, a * b, lm.sin(b)), normal(3, 4), normal(4))
case("astype", lambda x: lm.astype(lm.astype(x, "float64"), float), normal(4))

for name, axis, keepdims in itertools.product(
    ["sum", "mean", "max", "logsumexp"], [None, 1, (0, -1)], [False, True]
):
    case(name, getattr(lm, name), normal(3, 5, 2), axis=axis, keepdims=keepdims)
for name in ["min", "prod", "var", "std"]:
    case(name, getattr(lm, name), normal(3, 5, 2), axis=(0, -1))
for name in ["cumulative_sum", "cumulative_prod"]:
    case(name, getattr(lm, name), normal(3, 5, 2), axis=1, include_initial=True)
case("diff", lm.diff, normal(3, 5), n=2)
case("sort", lm.sort, normal(4, 3), axis=0)
case("softmax", lm.special.softmax, normal(3, 5), axis=1)
case(
    "vector_norm",
    lambda x: tuple(la.norm(x, order, 1) for order in (2, 1, 3.5, -1, np.inf, -np.inf)),
    normal(3, 4) + np.sign(normal(3, 4)),
)
case(
    "matrix_norm",
    lambda x: tuple(la.matrix_norm(x, ord=order) for order in ("fro", "nuc", 2, -2, 1, -np.inf)),
    graded(2, 4, 3),
)

case("reshape", lambda x: lm.reshape(x.mT, (4, -1)), normal(2, 3, 4))
case("transpose", lm.transpose, normal(2, 3, 4), axes=(1, 2, 0))
case("matrix_transpose", lm.matrix_transpose, normal(2, 3, 4))
case("broadcast_to", lm.broadcast_to, normal(3, 1), shape=(2, 3, 4))
case("expand_dims", lm.expand_dims, normal(3, 2), axis=1)
case("swapaxes", lm.swapaxes, normal(2, 3, 4), axis1=0, axis2=-1)
case("moveaxis", lm.moveaxis, normal(2, 3, 4), source=(0, 1), destination=(-1, 0))
case("squeeze", lm.squeeze, normal(1, 3, 1))
case("flip", lm.flip, normal(2, 3, 4), axis=(0, 2))
case("roll", lambda x: (lm.roll(x, 4), lm.roll(x, (1, -1), (0, 1))), normal(2, 3))
case("tile", lambda x: lm.tile(x, (2, 1, 3)), normal(2, 3))
case("repeat", lambda x: (lm.repeat(x, 2, 0), lm.repeat(x, [0, 2, 1], 1)), normal(2, 3))
case("slice", lambda x: (x[1:, ::-2], x[..., :1], x[5:]), normal(3, 5))
case("select", lambda x: (x[1], x[-1, 2], x[None, :, 0]), normal(3, 5))
case("zeros_like", lambda x: lm.zeros_like(x) + x, normal(3))
for offset in -1, 0, 2:
    case("diagonal", lm.diagonal, normal(3, 2, 4), offset=offset, axis1=2, axis2=0)
    case("tril", lm.tril, normal(2, 3, 4), k=offset)
    case("triu", lm.triu, normal(2, 3, 4), k=offset)
case("concatenate", lambda a, b: lm.concatenate([a, b, a], -1), normal(2, 3), normal(2, 1))
case("stack", lambda a, b: lm.stack([a, b * a], 1), normal(2, 3), normal(2, 3, seed=1))
for axis in None, 0, 1:
    case("take", lm.take, normal(3, 4, 2), indices=np.array([[2, -1], [0, 2]]), axis=axis)
case("take_along_axis", lambda x: lm.take_along_axis(x, [[2, -1, 2], [0, 1, 3]]), normal(2, 4))
case("index", lambda x: x[[0, 2, 0], :, [[1], [-1]]], normal(3, 4, 2))
case(
    "slice_set",
    lambda x, v: x.at[1:, ::-2].set(v).at[0, 1].set(x[2, 2]),
    normal(3, 5),
    normal(1, 3),
)
case("slice_set add and max", lambda x, v: x.at[0].add(v).at[:, 1].max(v), normal(3, 3), normal(3))
for how, count in itertools.product(["set", "add", "min", "max"], [4, 20]):
    case(
        f"index_{how}",
        lambda x, v, how=how: getattr(x.at[:, np.arange(len(v)) % 3 - 1], how)(v),
        normal(2, 4, 3),
        normal(count, 3),
    )

case("dot", lm.dot, normal(2, 3, 4), normal(5, 4, 2))
case("dot", lm.dot, normal(), normal(3))
for a, b in [((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((3, 4), (4,)), ((3, 0), (0, 2))]:
    case("matmul", lm.matmul, normal(*a), normal(*b))
case("kron", lm.kron, normal(2, 3), normal(2, 1, 2))
case("cross", la.cross, normal(3, 2), normal(3, 1), axis=0)
case("trace", la.trace, normal(2, 3, 4), offset=1)
for n in -2, 0, 5:
    case("matrix_power", la.matrix_power, regular(2, 3, 3) / 2, n=n)
case("matrix_rank", lambda a: a * la.matrix_rank(a), regular(3, 3))
case("matvec", lm.matvec, normal(3, 4), normal(2, 4))
case("vecdot", lm.vecdot, normal(4, 3), normal(4, 1), axis=0)
case("dotu", la.dotu, normal(2, 4), normal(4), alpha=2.0)
case("tensordot", lm.tensordot, normal(2, 3, 4), normal(4, 5, 2), axes=([0, 2], [2, 0]))
case(
    "outer",
    lambda x, y, o: lm.outer(x, y, O=o, alpha=2, beta=-3),
    normal(2, 2),
    normal(3),
    normal(4, 3),
)
case("ger", la.ger, normal(2, 4), normal(3), normal(4, 3), alpha=2.0, beta=0.5)
for equation, *shapes in [
    ("ii->", (3, 3)),
    ("iij->j", (3, 3, 2)),
    ("ij->i", (3, 4)),
    ("ii->i", (3, 3)),
    ("iji,jk->ki", (3, 2, 3), (2, 4)),
    ("ijx,jk->ik", (2, 3, 4), (3, 2)),
    ("ij,ij->i", (3, 1), (3, 4)),
    ("...ij,jk,kl,l->...i", (2, 3, 4), (4, 2), (2, 5), (5,)),
    ("ii,ii,i->", (3, 3), (3, 3), (1,)),
]:
    operands = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    case(f"einsum {equation}", lambda *xs, e=equation: lm.einsum(e, *xs), *operands)
for batch in (1, 1), (1, 3), (3, 1):
    operands = [normal(*batch, 2, 4), normal(*batch, 4, 3)]
    case("einsum of unit axes", lambda a, b: lm.einsum("xyik,xykj->xyij", a, b), *operands)
case("einsum_labels", lambda a: lm.einsum(a, [7, 99], a, [99, 7]), normal(3, 3))
for options in flags("transpose"):
    case("gemv", la.gemv, normal(2, 3, 3), normal(3), normal(1, 3), alpha=2.0, beta=-1.0, **options)
    case("syrk", la.syrk, normal(2, 3, 4), alpha=-1.5, **options)
for options, axis in itertools.product(flags("transpose_a", "transpose_b"), [-2, 0]):
    a, b, c = (normal(3, 3, 3, seed=seed) for seed in range(3))
    case("gemm", la.gemm, a, b, c, alpha=2.0, beta=-0.5, axis=axis, **options)
    case("gemm2", la.gemm2, a, b, alpha=2.0, axis=axis, **options)

for lower in False, True:
    case("potrf", lambda a, **o: la.potrf(symmetric(a), **o), spread(2, 4, 4), lower=lower)
    case("cholesky", lambda a, **o: la.cholesky(symmetric(a), **o), spread(4, 4), upper=lower)
    case("potri", la.potri, regular(2, 3, 3), lower=lower)
    for b in (3,), (4, 1, 3, 2):
        case("cho_solve", la.cho_solve, regular(2, 3, 3), normal(*b), lower=lower)
    for offset in -1, 0, 1:
        case("extracttrian", la.extracttrian, normal(2, 4, 4), offset=offset, lower=lower)
        case("maketrian", la.maketrian, normal(2, 6), offset=offset, lower=lower)
for options in flags("transpose", "rightside", "lower"):
    b = normal(4, 1, 2, 3) if options["rightside"] else normal(4, 1, 3, 2)
    case("trmm", la.trmm, regular(2, 3, 3), b, alpha=-2.0, **options)
    for unit in False, True:
        case("trsm", la.trsm, regular(2, 3, 3), b, alpha=-2.0, unit_diagonal=unit, **options)
for options in flags("trans", "lower", "unit_diagonal"):
    case("solve_triangular", la.solve_triangular, regular(2, 3, 3), normal(3), **options)
case("sumlogdiag", la.sumlogdiag, regular(2, 3, 3))
for offset in -1, 0, 2:
    case("extractdiag", la.extractdiag, normal(2, 4, 4), offset=offset)
    case("makediag", la.makediag, normal(2, 3), offset=offset)

for a, b in [((2, 3, 3), (3,)), ((3, 3), (2, 3, 2)), ((2, 1, 3, 3), (4, 3, 1))]:
    case("solve", la.solve, regular(*a)[..., ::-1, :].copy(), normal(*b))
for name, n in itertools.product(["inv", "inverse", "det", "slogdet"], [1, 4]):
    case(name, getattr(la, name), regular(2, n, n)[..., ::-1, :].copy())

for shape in (2, 4, 4), (2, 5, 3), (2, 3, 5), (3, 1), (1, 3):
    k = min(shape[-2:])
    case("qr", la.qr, regular(*shape))
    case("qr_r", la.qr, regular(*shape), mode="r")
    case(
        "qr complete",
        lambda a, k=k: (lambda q, r: (q[..., :k], r))(*la.qr(a, "complete")),
        regular(*shape),
    )
    case("svd", la.svd, graded(*shape), full_matrices=False)
    case(
        "svd full",
        lambda a, k=k: (lambda u, s, vh: (u[..., :k], vh.mT[..., 0]))(*la.svd(a)),
        graded(*shape),
    )
    for side in ["left", "right"]:
        case("polar", la.polar, graded(*shape), side=side)
    case("svdvals", la.svdvals, graded(*shape))
    case("pinv", la.pinv, graded(*shape))
    for b in shape[-2:-1], (3, 1, shape[-2], 2):
        case("lstsq", la.lstsq, graded(*shape), normal(*b))
case("gelqf", la.gelqf, regular(2, 3, 5))
case("pinv at rank 2", lambda a, b: la.pinv(a @ b, 1e-9), graded(4, 2), graded(2, 5))
case(
    "lstsq at rank 2",
    lambda a, b, y: la.lstsq(a @ b, y, 1e-9)[0],
    graded(5, 2),
    graded(2, 4),
    normal(5),
)

for name in ["eigh", "eigvalsh", "syevd", "sqrtm", "logm", "expm"]:
    case(name, lambda a, name=name: getattr(la, name)(symmetric(a)), spread(2, 4, 4))
for name in "eigh", "eigvalsh":
    case(f"{name} U", lambda a, name=name: getattr(la, name)(symmetric(a), "U"), spread(3, 3))
case("eigh vectors", lambda a: la.eigh(symmetric(a))[1], spread(3, 3))
case(
    "eigh_symmetric",
    lambda a, t: la.funm(symmetric(a), lambda w: lm.tanh(t * w) / w.sum(-1, keepdims=True)),
    spread(2, 4, 4),
    positive(),
)


@pytest.mark.parametrize("name", CASES)
def test_matches_differences_to_second_order(somewhere, name):
    check_gradient(somewhere, CASES[name][0], *CASES[name][1])


@pytest.mark.parametrize(
    "name", [name for name in CASES if name.startswith(("svd ", "potrf", "det", "eigh "))]
)
def test_on_every_path(solver, name):
    check_gradient(solver, CASES[name][0], *CASES[name][1], second_order=False)


def test_every_operation_with_a_real_result_has_a_case():
    text = subprocess.check_output([os.environ["LAMINA_COMMAND"], "--help"], text=True)
    listed = {
        line.split()[0]
        for line in text.partition("Operations")[2].split("\n\n")[0].splitlines()[1:]
    }
    exact = {"all", "any", "count_nonzero", "isin", "searchsorted"}
    exact |= {n for n in listed if n.startswith(("less", "greater", "logical", "bitwise", "arg"))}
    assert len(listed) > 80
    assert listed - {name.split()[0] for name in CASES} - exact == {
        "equal",
        "not_equal",
        "isnan",
        "isinf",
        "isfinite",
        "signbit",
    }


@pytest.mark.parametrize("name", list(CASES)[::5])
def test_float32_agrees(somewhere, name):
    f, args = CASES[name]

    def loss(*xs):
        results = f(*xs)
        return sum(
            lm.sum(lm.sin(y))
            for y in (results if isinstance(results, tuple) else (results,))
            if y.dtype.kind == "f"
        )

    program = lm.grad(loss, tuple(range(len(args))))
    if "rank 2" in name:  # its cutoff is below float32's rounding
        args = tuple(x[:2, :2] if x.ndim == 2 else x[:2] for x in args)
    narrow = somewhere.call(program, *(x.astype(np.float32) for x in args))
    for got, want in zip(narrow, somewhere.call(program, *args), strict=True):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, want, atol=1e-4 * (1 + np.abs(want).max(initial=0)))


def test_a_pullback_keeps_what_its_function_captured():
    pullbacks = []
    for factor in (1.0, 2.0):
        pullbacks.append(lm.vjp(lambda x: (x * factor, x > 0), np.array(1.0))[1])  # noqa: B023
    assert [pullback((1, False))[0] for pullback in pullbacks] == [1, 2]


def test_settings_are_static_by_keyword_too():
    def f(x, count, sign="+", square=False):
        return lm.sum(x[:count] ** (2 if square else 1)) * (-1 if sign == "-" else 1)

    slope, x = lm.grad(f), np.array([1.0, 2, 3])
    assert slope(x, np.int64(2), sign="-", square=True).tolist() == [-2, -4, 0]
    assert slope(x, count=1).tolist() == [1, 0, 0]


def test_a_tuple_of_settings_is_static():
    slope = lm.grad(lambda x, shape: lm.sum(x.reshape(shape)[0]))
    assert slope(np.ones(4), (2, 2)).tolist() == [1, 1, 0, 0]
    assert slope(np.ones(4), (4, 1)).tolist() == [1, 0, 0, 0]
