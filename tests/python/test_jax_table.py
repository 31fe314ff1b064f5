"""Each row of the table from JAX's primitives, against what XLA computes."""

import functools
import random

import numpy as np
import pytest

jax = pytest.importorskip("jax")

from jax import lax  # noqa: E402
from jax import numpy as jnp  # noqa: E402
from jax.extend import core  # noqa: E402
from jax.scipy import linalg as jsl  # noqa: E402

from lamina.jax import _jaxprs, _parts  # noqa: E402
from lamina.jax._primitive import bind  # noqa: E402
from lamina.jax._programs import Program  # noqa: E402
from lamina.jax._table import Refusal  # noqa: E402
from lamina.jax._table.rows import ROWS  # noqa: E402

draw = np.random.default_rng(0)


def reals(*shape):
    return draw.standard_normal(shape).astype("float32")


def ints(*values):
    return np.array(values, "int32")


X, Y, CUBE = reals(5, 3), reals(5, 3), reals(4, 5, 3)
EDGES = np.float32([np.nan, -np.inf, np.inf, 0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 3e9, -3e9])
WHOLE = ints(-(2**31), 2**31 - 1, -7, -1, 0, 1, 2, 7)
SQUARE = reals(60, 4, 4) + 4 * np.eye(4, dtype="float32")[::-1]
DEFINITE = SQUARE @ SQUARE.mT
INDICES = ints(-9, -1, 0, 2, 2, 4, 5, 99)
MODES = "clip", "fill"


def each(names, module=lax):
    return lambda *args: [getattr(module, name)(*args) for name in names.split()]


def in_pairs(values):
    return np.broadcast_arrays(values[:, None], values)


@jax.custom_vjp
def with_custom_vjp(x):
    return 2 * x


with_custom_vjp.defvjp(lambda x: (2 * x, None), lambda _, g: (3 * g,))


def unspecified_integer():
    return core.primitives.empty2_p.bind(
        dtype=np.dtype("int32"), memory_space=jax.memory.Space.Device
    )


def closed_call(x):
    closed, call = jax.make_jaxpr(jnp.cos)(x), core.primitives.closed_call_p
    return call.bind(x, **call.get_bind_params({"call_jaxpr": closed}))


def triangular_solves(a, b, **fixed):
    flags = ("left_side", "lower", "transpose_a", "unit_diagonal")
    options = (dict(zip(flags, map(bool, bits), strict=True)) for bits in np.ndindex(2, 2, 2, 2))
    return [lax.linalg.triangular_solve(a, b, **each, **fixed) for each in options]


def updates(x, key, values, mode):
    at = x.at[key]
    return [getattr(at, name)(values, mode=mode) for name in ("add", "min", "max")]


def eigh(a):
    w, v = jnp.linalg.eigh(a, UPLO="U", symmetrize_input=False)
    return w, v * w[..., None, :] @ v.mT


def svd(a):
    u, s, vh = jnp.linalg.svd(a, full_matrices=False)
    return s, u * s[..., None, :] @ vh, jnp.linalg.svdvals(a), jnp.linalg.svd(a)[1]


def qr(a):
    shapes = a, a[..., :3], a[:, :2], jnp.triu(-a), a[0]
    return [jnp.linalg.qr(x, mode) for x in shapes for mode in ("reduced", "complete")]


CASES = {
    "rounding": (each("abs sign ceil floor neg square is_finite stop_gradient"), EDGES),
    "round": (lambda x: (lax.round(x), jnp.rint(x), jnp.copy(x)), EDGES),
    "roots": (each("sqrt rsqrt cbrt exp exp2 expm1 log log1p logistic erf erfc"), EDGES),
    "angles": (each("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"), EDGES[:-2]),
    "a logarithm, and a slope": (lambda x: (jnp.log2(x), jax.jvp(jnp.tanh, [x], [x])), abs(X)),
    "gamma": (each("lgamma digamma"), abs(X) + 0.1),
    "poles": (each("lgamma digamma"), np.float32([np.nan, -np.inf, np.inf, 0, -0.0, -1, -2, 5])),
    "signs of zero": (lambda x: 1 / lax.sign(x), EDGES),
    "arithmetic": (each("add sub mul div rem max min atan2"), *in_pairs(EDGES)),
    "comparisons": (each("eq ne lt le gt ge"), *in_pairs(EDGES)),
    "nextafter": (lax.nextafter, X, Y),
    "powers": (lambda x, y: [x**y, x ** y.astype(int), *(x**n for n in (-3, 0, 1, 2, 5))], X, Y),
    "integers": (each("add sub mul div rem max min lt"), *in_pairs(WHOLE)),
    "unsigned": (each("add sub mul div rem max lt"), *in_pairs(WHOLE.astype("uint8"))),
    "floors": (lambda i, j: (i // j, i % j, i**3, -i, abs(i), lax.sign(i)), *in_pairs(WHOLE)),
    "bits": (lambda i, j: (i & j, i | j, i ^ j, ~i), *in_pairs(WHOLE)),
    "logic": (lambda p, q: (p & q, p | q, p ^ q, ~p, lax.max(p, q), p < q), X > 0, Y > 0),
    "casts": (lambda x: [x.astype(t) for t in ("int32", "uint32", "int8", "bool")], EDGES),
    "integer casts": (lambda i: [i.astype(t) for t in ("float32", "uint8", "bool")], WHOLE),
    "large literals": (lambda i: (i + 2**30 + 1, i.astype("uint32") + np.uint32(2**32 - 1)), WHOLE),
    "clamp": (lambda x: (lax.clamp(-1.0, x, 2.0), lax.clamp(2.0, x, -1.0)), EDGES),
    "select": (
        lambda x, i: (jnp.where(x > 0, x, 1), lax.select_n(i, x, -x, x * x)),
        X[0],
        ints(2, 0, 1),
    ),
    "making": (lambda: (jnp.eye(3, 4, 1), lax.broadcasted_iota("int8", (2, 3, 4), 1)),),
    "empty": (lambda: (lax.empty((2, 3), "int32") * 0, unspecified_integer() * 0),),
    "views": (
        lambda x: (
            *(x.T, x[::-1, 1:, ::2], x[None, :, None], x[:1, :, :1].squeeze(), x.reshape(2, 30)),
            lax.reshape(x, (12, 5), (2, 0, 1)),
            lax.broadcast_in_dim(x[:, :1], (4, 2, 6, 3), (0, 2, 3)),
        ),
        CUBE,
    ),
    "joining": (lambda x, y: (jnp.hstack([x, y]), jnp.stack([x, y], 1), jnp.tile(x, (2, 3))), X, Y),
    "splitting": (lambda x: (jnp.split(x, [1, 1, 3], 1), jnp.unstack(x, axis=2)), CUBE),
    "padding": (
        lambda x, v: [
            lax.pad(x, v, [rows, (1, 0, 0)])
            for rows in [(1, 2, 0), (0, 0, 2), (-1, -2, 0), (-3, 1, 1), (2, -4, 1), (-6, 3, 0)]
        ],
        X,
        np.float32(7),
    ),
    "reductions": (
        lambda x: [f(x, a) for f in (jnp.sum, jnp.prod, jnp.max, jnp.min) for a in (1, (0, 2), ())],
        CUBE,
    ),
    "wrapping sums": (lambda i: (i.sum(0), i.prod(1), i.cumsum(0)), in_pairs(WHOLE)[0]),
    "truths": (lambda p: (p.any(0), p.all(1), p.max(0), p.min()), X > 0),
    "extremes with NaN": (lambda x: (x.argmax(0), x.argmin(0), x.max(0)), EDGES.reshape(2, 7)),
    "running": (lambda x: (x.cumsum(1), x.cumprod(0), lax.cumsum(x, 2, reverse=True)), CUBE),
    "sorting": (lambda x: lax.sort_key_val(x, jnp.arange(len(x))), EDGES),
    "slices at traced places": (
        lambda x, i: [
            (
                lax.dynamic_slice(x, (j, 1, -j), (2, 3, 3)),
                lax.dynamic_update_slice(x, -x[:2, :3, :1], (j, 1, j)),
                lax.dynamic_update_slice(x, -x, (j, j, j)),
            )
            for j in i[::2]
        ],
        CUBE,
        INDICES,
    ),
    "empty slices at traced places": (
        lambda x, i: (lax.dynamic_slice(x, i, (0, 2)), lax.dynamic_update_slice(x, x[:0], i)),
        X,
        ints(2, 1),
    ),
    "diagonals": (lambda a: (jnp.diagonal(a, 1, 1, 2), jnp.trace(a[0]), jnp.diag(a[0, 0])), SQUARE),
    "products": (
        lambda x, c: (
            *(x @ x.T, c @ x.T, jnp.einsum("aij,bij->iab", c, c), jnp.einsum("ij,aij", x, c)),
            *(lax.dot_general(x, x, (((), ()), ((), ()))), x[:, :0] @ x[:0]),
        ),
        X,
        CUBE,
    ),
    "cholesky": (lambda a: (jnp.linalg.cholesky(a), jsl.cholesky(jnp.triu(a))), DEFINITE),
    "failed cholesky": (jnp.linalg.cholesky, np.float32([np.eye(2), -np.eye(2)])),
    "triangular solves": (triangular_solves, SQUARE[:, ::-1], SQUARE),
    "a shared triangle": (jax.vmap(triangular_solves, (None, 0)), SQUARE[0, ::-1], SQUARE),
    "lu": (lax.linalg.lu, reals(60, 7, 7)),
    "singular lu": (lax.linalg.lu, np.float32([[0, 1, 2], [0, 2, 4], [0, 4, 1]])),
    "solves": (lambda a, b: (jnp.linalg.solve(a, b), jnp.linalg.inv(a)), SQUARE, reals(60, 4, 2)),
    "determinants": (each("det slogdet", jnp.linalg), SQUARE),
    "their gradients": (jax.grad(lambda a: sum(each("det inv", jnp.linalg)(a)).sum()), SQUARE[0]),
    "qr": (qr, SQUARE),
    "eigh": (eigh, np.triu(DEFINITE)),
    "svd": (svd, SQUARE[:, :3]),
    "calls": (lambda x: (jax.checkpoint(jnp.sin)(x), jax.nn.relu(x), with_custom_vjp(x)), X),
    "a closed call": (closed_call, X),
    "scans": (
        lambda x: [
            lax.scan(lambda c, y: (c * x[0] + y, c), x[1], x[:n], reverse=reverse)
            for n, reverse in [(5, False), (5, True), (1, False), (0, False)]
        ],
        X,
    ),
    "the gradient of a scan": (
        jax.grad(lambda x, w: lax.scan(lambda c, y: (c * jnp.sin(w) + y,) * 2, w, x)[1].sum(), 1),
        X,
        Y[0],
    ),
    "branches": (
        lambda x, i: [lax.switch(j, [jnp.sin, jnp.log, jnp.abs], x) for j in i[:5]],
        X,
        ints(-1, 0, 1, 2, 3),
    ),
    "the gradient of a read out of range": (jax.grad(lambda x, i: jnp.sum(x[i] ** 2)), X, INDICES),
}
Z, W = X + 1j * Y, CUBE[0] + 1j * CUBE[1]
TURNED = SQUARE + 1j * reals(60, 4, 4)
HERMITIAN = TURNED @ TURNED.conj().mT
CASES |= {
    "complex parts": (lambda z, x: (*each("real imag conj abs sign")(z), lax.complex(x, -x)), Z, X),
    "complex functions": (each("sqrt rsqrt exp exp2 expm1 log log1p square neg"), Z),
    "complex angles": (each("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"), Z),
    "complex arithmetic": (each("add sub mul div pow eq ne"), Z, W),
    "complex constants": (lambda z, x: (z**-2, z**3, z**0, x * 2j, jnp.where(x > 0, z, 1j)), Z, X),
    "complex reductions": (lambda z: (z.sum(0), z.prod(1), z.cumsum(0), z.var(), z @ z.T), Z),
    "complex indexing": (lambda z, i: (z[i], z.at[i].add(1j), jnp.pad(z, 1), z[::-2]), Z, INDICES),
    "complex cholesky": (jnp.linalg.cholesky, HERMITIAN),
    "complex triangular solves": (
        lambda a, b: [triangular_solves(a, b, conjugate_a=flag) for flag in (False, True)],
        TURNED[:, ::-1],
        TURNED,
    ),
    "complex lu": (lambda a: (lax.linalg.lu(a), each("inv det slogdet", jnp.linalg)(a)), TURNED),
    "complex qr": (qr, TURNED),
    "complex values": (lambda a: each("eigvalsh svdvals", jnp.linalg)(a), HERMITIAN),
    "a complex gradient": (jax.grad(lambda a: abs(jnp.linalg.inv(a)).sum()), TURNED),
}
for mode in MODES:
    CASES |= {
        f"reading, {mode}": (
            functools.partial(
                lambda x, i, mode: [
                    x.at[key].get(mode=mode)
                    for key in [i, (..., i), (i, slice(1, 3), i), (slice(2), i[:, None], i), i[0]]
                ],
                mode=mode,
            ),
            CUBE,
            INDICES,
        ),
        f"reading integers, {mode}": (
            functools.partial(jnp.take, mode=mode),
            WHOLE[:5],
            INDICES.astype("uint8"),
        ),
        f"reading along an axis, {mode}": (
            functools.partial(jnp.take_along_axis, axis=1, mode=mode),
            CUBE,
            draw.integers(-7, 7, (4, 2, 3), "int32"),
        ),
        f"updating, {mode}": (
            functools.partial(
                lambda x, i, mode: [
                    updates(x, key, jnp.cos(x.at[key].get(mode="clip")), mode)
                    for key in [i, (..., i), (i, slice(1, 3), i), (slice(2), i[:, None], i), i[0]]
                ],
                mode=mode,
            ),
            CUBE,
            INDICES,
        ),
        f"updating an axis of one entry, {mode}": (
            functools.partial(updates, mode=mode),
            X[:1],
            INDICES,
            reals(8, 3),
        ),
        f"setting for each item, {mode}": (
            jax.vmap(lambda x, i, mode=mode: x.at[i, 1:].set(i * 1.5, mode=mode), (1, 0)),
            CUBE,
            INDICES[[0, 1, 3, 6, 7]],
        ),
    }


def translated(f, *args):
    program = Program(_parts.translated(jax.make_jaxpr(f)(*args)), check=False)
    return [*map(np.asarray, jax.jit(functools.partial(bind, program))(*args))]


@pytest.mark.parametrize("name", CASES)
def test_a_row_gives_what_xla_does(name):
    f, *args = CASES[name]
    args = list(map(np.array, args))
    expected = map(np.asarray, jax.tree.leaves(jax.jit(f)(*args)))
    for ours, theirs in zip(translated(f, *args), expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype.kind in "fc":
            scale = np.abs(theirs[np.abs(theirs) < 1e6]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=2e-6 * min(scale, 100))
        else:
            np.testing.assert_array_equal(ours, theirs)


def test_the_cases_reach_every_row():
    names = set()
    for f, *args in CASES.values():
        for eqn in jax.make_jaxpr(f)(*args).eqns:
            _jaxprs.has_primitive(eqn, lambda each: names.add(each.primitive.name))
    later = {"log2", "one_minus_square"} if jax.__version_info__ < (0, 11) else set()
    assert ROWS.keys() - names - later == {"while"}  # which only refuses


def test_a_determinant_does_not_lose_a_nan():
    a = np.tile(np.eye(4, dtype="float32"), (300, 1, 1))
    a[np.arange(300)[:, None], *draw.integers(4, size=(2, 300, 3))] = np.nan
    for result in translated(lambda a: (jnp.linalg.det(a), jnp.linalg.slogdet(a)[1]), a):
        assert np.isnan(result).all()


def random_windows(seed):
    """A gather and a scatter with any dimension numbers, and their arguments."""
    choose = random.Random(seed)
    shape = [choose.randint(1, 4) for _ in range(choose.randint(1, 4))]
    batch = tuple(sorted(choose.sample(range(len(shape)), choose.randrange(len(shape)))))
    own = [axis for axis in range(len(shape)) if axis not in batch]
    along = tuple(choose.sample(own, choose.randint(1, len(own))))
    collapsed = tuple(axis for axis in own if choose.random() < 0.4)
    kept = [axis for axis in own if axis not in collapsed]
    sizes = [
        choose.randint(choose.random() < 0.9, n) if i in kept else 1 for i, n in enumerate(shape)
    ]
    places = [choose.choice([0, 1, 2, 2, 3, 3]) for _ in range(len(batch) + choose.randint(0, 2))]
    indices_batch = tuple(choose.sample(range(len(places)), len(batch)))
    for axis, of_indices in zip(batch, indices_batch, strict=True):
        places[of_indices] = shape[axis]
    offsets = tuple(sorted(choose.sample(range(len(places) + len(kept)), len(kept))))
    numbers, mode = (offsets, collapsed, along, batch, indices_batch), choose.choice(MODES)
    scatter = choose.choice([lax.scatter_add, lax.scatter_max])

    def f(x, i):
        found = lax.gather(
            x, i, lax.GatherDimensionNumbers(*numbers), sizes, mode=mode, fill_value=7
        )
        return found, scatter(x, i, -found, lax.ScatterDimensionNumbers(*numbers), mode=mode)

    rng = np.random.default_rng(seed)
    return (
        f,
        rng.random(shape, "float32") - 0.5,
        rng.integers(-1, 4, (*places, len(along)), "int32"),
    )


@pytest.mark.parametrize("seed", range(15))
def test_random_windows(seed):
    f, *args = random_windows(seed)
    for ours, theirs in zip(translated(f, *args), jax.jit(f)(*args), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)


def test_float64_stays_float64():
    a = DEFINITE.astype("float64")
    with jax.enable_x64():
        [ours] = translated(lambda a: jnp.linalg.slogdet(a)[1] + 0.1, a)
    np.testing.assert_allclose(ours, np.linalg.slogdet(a)[1] + 0.1, rtol=1e-13)


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda x: jnp.maximum(x * 1j, 0), "complex"),
        (lambda x: x.astype("bfloat16"), "Lamina fuses no bfloat16"),
        (lambda x: lax.top_k(x, 1), "Lamina has no such operation"),
        (lambda x: x.at[ints(0)].apply(jnp.sin), "a scatter applies a function"),
        (lambda x: lax.sort([x, x], num_keys=2), "several keys"),
        (lambda x: jnp.ones((64, 64)) @ jnp.ones((64, 8)), "a product is large"),
        (lambda x: jnp.linalg.cholesky(jnp.eye(64)), "a matrix is large"),
        (lambda x: lax.linalg.lu(x), "square"),
        (lambda x: lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos), "the platform"),
        (lambda x: lax.linalg.eigh(x.T @ x, subset_by_index=(0, 3)), "has no subset_by_index"),
    ],
)
def test_what_a_row_cannot_do_is_refused_with_the_reason(f, reason):
    with pytest.raises(Refusal, match=reason):
        translated(f, X)
