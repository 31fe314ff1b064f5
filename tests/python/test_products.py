"""The table of products, against NumPy, on every back end."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina as lm
from samples import BFLOAT16, DTYPES, FLOATS, NUMPY_DTYPES, scattered, whole

# (function, its leading arguments, the operands' shapes, its keywords)
CASES = [
    *(("dot", (), shapes, {}) for shapes in [
        [(), ()], [(), (3, 4)], [(2, 3), ()], [(5,), (5,)], [(3, 5), (5,)], [(5,), (5, 4)],
        [(3, 5), (5, 4)], [(2, 3, 5), (4, 5, 6)], [(5,), (2, 5, 3)], [(0, 3), (3, 2)],
        [(4, 0), (0, 6)], [(70000,), (70000,)],
    ]),
    *(("matmul", (), shapes, {}) for shapes in [
        [(5,), (5,)], [(5,), (2, 5, 3)], [(2, 3, 5), (5,)], [(1, 1), (1, 1)], [(37, 19), (19, 41)],
        [(130, 300), (300, 70)], [(2, 1, 3, 4), (5, 4, 6)], [(7, 9, 11), (11, 13)],
        [(9, 11), (7, 11, 13)], [(0, 3, 4), (4, 5)], [(4, 5, 0), (4, 0, 6)], [(5, 1), (1, 7)],
        [(1001, 2, 2), (1001, 2, 2)], [(301, 3, 3), (301, 3, 1)], [(301, 1, 4), (301, 4, 3)],
        [(301, 5, 7), (301, 7, 6)], [(7, 43, 4, 4), (43, 4, 4)], [(259, 13, 9), (259, 9, 18)],
        [(257, 32, 32), (257, 32, 32)], [(1003, 3), (3, 3)],
    ]),
    *(("matvec", (), shapes, {}) for shapes in [
        [(3, 5), (5,)], [(2, 1, 3, 5), (4, 5)], [(150, 200), (200,)], [(3, 0), (0,)],
    ]),
    ("vecdot", (), [(5,), (5,)], {}),
    ("vecdot", (), [(300, 3), (2, 1, 3)], {}),
    ("vecdot", (), [(4, 200, 3), (4, 200, 1)], {"axis": 1}),
    ("vecdot", (), [(6, 3), (2, 6, 3)], {"axis": -2}),
    ("outer", (), [(3,), (4,)], {}),
    ("outer", (), [(2, 3), (4, 1, 5)], {}),
    ("outer", (), [(), (0, 2)], {}),
    ("tensordot", (), [(3, 4, 5), (4, 5, 6)], {}),
    ("tensordot", (), [(2, 3), (4,)], {"axes": 0}),
    ("tensordot", (), [(), (4,)], {"axes": ((), ())}),
    ("tensordot", (), [(3, 4), (4, 2)], {"axes": np.int64(1)}),
    ("tensordot", (), [(3, 4), (2, 3)], {"axes": (0, -1)}),
    ("tensordot", (), [(3, 4, 5), (4, 3, 2)], {"axes": ([1, 0], [0, -2])}),
    *(("einsum", (equation,), shapes, {}) for equation, shapes in [
        ("", [()]), ("->", [()]), ("ij", [(3, 4)]), ("ji", [(3, 4)]), ("aB", [(3, 4)]),
        ("ii", [(5, 5)]), ("ii->i", [(5, 5)]), ("iij->j", [(3, 3, 4)]), ("ij->", [(300, 400)]),
        ("ij->j", [(3000, 4)]), ("...ii->...i", [(2, 3, 3)]), ("i...j->j...", [(2, 3, 4, 5)]),
        (" i j , j k -> k i ", [(3, 4), (4, 5)]), ("ij,jk", [(3, 1), (4, 5)]),
        ("ij,ij->ij", [(30, 40), (30, 40)]), ("ij,ij->j", [(30, 1), (30, 40)]),
        (",ij->ji", [(), (3, 4)]), ("ij,kl->", [(3, 4), (5, 6)]), ("ijx,j->i", [(3, 4, 5), (4,)]),
        ("ijx,jky->ik", [(3, 4, 2), (4, 5, 3)]), ("iij,jkk->ik", [(3, 3, 4), (4, 5, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 6)]), ("i...,i...->...", [(3, 2), (3, 4, 1)]),
        ("dca,cbd->ba", [(7, 9, 24), (9, 10, 7)]), ("adb,cd->cba", [(24, 9, 16), (5, 9)]),
        ("aged,cbfg->fedcba", [(8, 5, 2, 3), (2, 3, 2, 5)]),
        ("ibj,jbk->kbi", [(6, 3, 7), (7, 3, 8)]),
        ("ij,jk,kl->il", [(9, 2), (2, 8), (8, 3)]), ("i,ij,j", [(3,), (3, 4), (4,)]),
        ("bi,bi,bi->b", [(4, 3)] * 3), ("i,j,k->kji", [(2,), (3,), (4,)]),
        ("bij,bjk,bkl->bil", [(300, 3, 3)] * 3), ("ij,jk,k->i", [(3, 0), (0, 4), (4,)]),
        ("ab,bc,cd,de,ea", [(2, 3), (3, 4), (4, 2), (2, 3), (3, 2)]), ("ij,j->i", [(3, 1), (0,)]),
    ]),
]  # fmt: skip
every_case = pytest.mark.parametrize(
    ("name", "lead", "shapes", "keywords"), CASES, ids=lambda part: str(part).replace(" ", "")
)


@pytest.fixture
def backend(contractor):
    return contractor


def reference(name, lead, operands, keywords):
    """Exact, and then rounded once."""
    dtype = np.result_type(*operands)
    wide = {"c": np.complex128, "b": np.bool_, "u": np.uint64}.get(dtype.kind, np.int64)
    exact = getattr(np, name)(*lead, *(x.astype(wide) for x in operands), **keywords)
    return np.asarray(exact).astype(dtype)


@every_case
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "i4"])
def test_dense(backend, name, lead, shapes, keywords, dtype):
    rng = np.random.default_rng(1)
    operands = [whole(rng, shape, dtype) for shape in shapes]
    got = backend.call(getattr(lm, name), *lead, *operands, **keywords)
    assert_array_equal(got, reference(name, lead, operands, keywords), strict=True)


@every_case
def test_any_strides_and_stale_out(backend, name, lead, shapes, keywords):
    rng = np.random.default_rng(2)
    operands = [scattered(rng, whole(rng, shape, np.float32)) for shape in shapes]
    want = reference(name, lead, operands, keywords)
    out = scattered(rng, np.full_like(want, np.nan))
    backend.call(getattr(lm, name), *lead, *operands, out=out, **keywords)
    assert_array_equal(backend.get(out), want)
    gaps = backend.get(out.base).copy(order="K")
    assert gaps.sum(dtype=np.float64) == want.sum(dtype=np.float64) + gaps.size - want.size


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(21, 300), (300, 19)]),
        ("bij,bjk->bik", [(50, 2, 3), (50, 3, 2)]),
        ("i,i", [(20000,), (20000,)]),
        ("ij->ji", [(5, 7)]),
        ("ij,jk,kl->il", [(5, 40), (40, 30), (30, 6)]),
    ],
)
def test_every_dtype(backend, equation, shapes, dtype):
    rng = np.random.default_rng(3)
    operands = [whole(rng, shape, dtype) for shape in shapes]
    want = reference("einsum", (equation,), operands, {})
    assert_array_equal(backend.call(lm.einsum, equation, *operands), want, strict=True)


@pytest.mark.parametrize("first", NUMPY_DTYPES, ids=str)
def test_promotion(backend, first):
    rng = np.random.default_rng(4)
    for second in NUMPY_DTYPES:
        a, b = whole(rng, (6, 7), first), whole(rng, (7, 5), second)
        a, b = (x % 4 if x.dtype.kind == "u" else x for x in (a, b))
        assert_array_equal(backend.call(lm.matmul, a, b), a @ b, strict=True)


def test_promotion_of_three_is_numpys():
    for dtypes in itertools.product(NUMPY_DTYPES, repeat=3):
        assert lm.einsum("i,i,i", *(np.ones(2, d) for d in dtypes)).dtype == np.result_type(*dtypes)


@pytest.mark.parametrize(
    ("other", "want"),
    [("?", BFLOAT16), ("i1", BFLOAT16), ("i2", "f4"), ("i4", "f8"), ("f2", "f4"), ("c8", "c8")],
)
def test_promotion_of_bfloat16(other, want):
    got = lm.dot(np.full(3, 1.5, BFLOAT16), np.ones(3, other))
    assert (got, got.dtype) == (4.5, want)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "u8"])
def test_integers_are_exact_and_wrap(backend, dtype):
    rng, limits = np.random.default_rng(5), np.iinfo(dtype)
    a, b = (rng.integers(limits.min, limits.max, s, dtype) for s in [(20, 24), (24, 18)])
    assert_array_equal(backend.call(lm.matmul, a, b), a @ b, strict=True)


def test_bool_counts_do_not_wrap(backend):
    assert backend.call(lm.dot, np.ones(2**16, bool), np.ones(2**16, bool)).item() is True


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16], ids=str)
@pytest.mark.parametrize("rows", [1, 9])
def test_half_precision_is_summed_in_float32(backend, dtype, rows):
    stalls = np.ones(5120)
    overflows = np.concatenate([np.full(600, 40960.0), np.full(600, -40960.0), [6.0]])
    for terms in (stalls, overflows):
        columns = np.repeat(terms[:, None], rows, axis=1).astype(dtype)
        got = backend.call(lm.matmul, np.ones((rows, len(terms)), dtype), columns)
        assert_array_equal(got.astype(float), terms.sum())


def test_half_precision_intermediates_are_not_rounded(backend):
    big, small = np.full((2, 2), 1024, np.float16), np.full((2, 50), 2.0**-14, np.float16)
    assert_array_equal(backend.call(lm.einsum, "ij,jk,kl->il", big, big, small), 256)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("batch", "m", "k", "n"),
    [(1, 1, 1, 2), (1, 1, 5, 3), (1, 40, 1, 30), (1, 1, 50, 1), (1, 40, 40, 1), (1, 20, 20, 20),
     (300, 3, 3, 3)],
)  # fmt: skip
def test_zero_times_infinity_is_nan(backend, dtype, batch, m, k, n):
    b = np.ones((batch, k, n), dtype)
    b[:, -1, -1] = np.inf
    want = np.zeros((batch, m, n), dtype)
    want[..., -1] = np.nan
    assert_array_equal(backend.call(lm.matmul, np.zeros((batch, m, k), dtype), b), want)
    ones = np.ones((batch, m, k), dtype)
    assert_array_equal(backend.call(lm.linalg.gemm2, ones, b, alpha=0.0), want)


def test_an_empty_sum_is_zero_whatever_else_is_there(backend):
    got = backend.call(
        lm.einsum, "ij,jk,k->i", np.ones((3, 0)), np.ones((0, 2)), np.full(2, np.nan)
    )
    assert_array_equal(got, np.zeros(3))


def test_a_complex_sum_keeps_an_infinite_part_apart(backend):
    got = backend.call(lm.einsum, "i->", np.array([complex(np.inf, 1), 2j]))
    assert (got.real, got.imag) == (np.inf, 3)


def test_broadcast_operands(backend):
    rng = np.random.default_rng(6)
    a = np.broadcast_to(whole(rng, (1, 9, 1)), (4, 9, 8))
    b = np.broadcast_to(whole(rng, (4, 8, 1)), (4, 8, 7))
    assert_array_equal(backend.call(lm.matmul, a, b), a @ b)


@pytest.mark.parametrize("shape", [(3, 3), (150, 150), (1000, 3, 3), (300, 12, 12)])
@pytest.mark.parametrize("out_of", [lambda x: x, lambda x: x.mT, lambda x: x[::-1]])
@pytest.mark.parametrize("target", [0, 1])
def test_out_may_overlap_an_operand(backend, shape, out_of, target):
    rng = np.random.default_rng(7)
    pair = [whole(rng, shape), whole(rng, shape)]
    want = pair[0] @ pair[1]
    assert_array_equal(backend.call(lm.matmul, *pair, out=out_of(pair[target])), want)


def test_integers_are_added_up_in_a_wider_out(somewhere):
    x, large = np.full(3, 100, np.int8), np.full(4, 2**62)
    assert somewhere.call(lm.einsum, "i,i", x, x, out=np.zeros((), np.int32)) == 30_000
    assert somewhere.call(lm.einsum, x > 0, [0], x > 0, [0], out=np.zeros((), int)) == 3
    assert somewhere.call(lm.sum, large, out=np.zeros(())) == 2.0**64


@pytest.mark.parametrize(
    "f",
    [
        lambda xp, x, out: xp.sum(x, 0, out=out[0]),
        lambda xp, x, out: xp.prod(x, 0, out=out[0]),
        lambda xp, x, out: xp.mean(x, 0, out=out[0]),
        lambda xp, x, out: xp.cumsum(x, 0, out=out),
        lambda xp, x, out: xp.einsum("ij,ij->j", x, x, out=out[0]),
        lambda xp, x, out: np.multiply.reduce(x, out=out[0]),
        lambda xp, x, out: np.add.accumulate(x, out=out),
    ],
)
@pytest.mark.parametrize("x", [np.int8(100), np.int64(2**62), np.float16(6e4), np.float32(3e38)])
def test_a_total_does_not_overflow_on_its_way_to_a_wider_out(f, x):
    x = np.full((2, 3), x)
    want = f(np, x, np.zeros((2, 3)))
    assert_array_equal(f(lm, x, np.zeros((2, 3))), want)
    assert_array_equal(lm.compile(lambda x, out: f(np, x, out))(x, np.zeros((2, 3))), want)


def test_out_may_overlap_across_the_batch(backend):
    x = whole(np.random.default_rng(8), (40, 40, 2, 2))
    want = np.einsum("pqij,qpjk->pqik", x, x)
    assert_array_equal(backend.call(lm.einsum, "pqij,qpjk->pqik", x, x, out=x), want)


@pytest.mark.parametrize("shift", [0, 1])
def test_a_transpose_may_overwrite_its_operand(backend, shift):
    x = whole(np.random.default_rng(9), (41, 40))
    want = x[:40].T.copy()
    assert_array_equal(backend.call(lm.einsum, "ij->ji", x[:40], out=x[shift:][:40]), want)


@pytest.mark.parametrize(
    ("given", "out"), [("f8", "f4"), ("f2", "f8"), ("i1", "i4"), ("?", "f4"), ("f4", "c16")]
)
def test_out_of_another_dtype_gets_the_same_values(backend, given, out):
    rng = np.random.default_rng(10)
    a, b = ((whole(rng, shape) * 11).astype(given) for shape in [(6, 20), (20, 7)])
    want = reference("matmul", (), [a, b], {}).astype(out)
    assert_array_equal(backend.call(lm.matmul, a, b, out=np.zeros((6, 7), out)), want, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c16"])
def test_rounding_error_is_within_the_classical_bound(backend, dtype):
    rng = np.random.default_rng(11)
    a, b = (rng.standard_normal(shape).astype(dtype) for shape in [(64, 128), (128, 64)])
    exact = a.astype(np.clongdouble) @ b.astype(np.clongdouble)
    summing = np.finfo(np.promote_types(dtype, "f4")).eps * 16 * (abs(a) @ abs(b)).astype(float)
    error = abs(backend.call(lm.matmul, a, b) - exact)
    assert (error <= summing + np.finfo(dtype).eps * abs(exact)).all()


@pytest.mark.parametrize("seed", range(40))
def test_random_equations(backend, seed):
    rng = np.random.default_rng(seed)
    extents = dict(zip("abcdef", rng.choice([1, 2, 3, 5, 8], 6), strict=True))
    terms = ["".join(rng.choice(list(extents), rng.integers(5))) for _ in range(rng.integers(1, 5))]
    used = sorted(set("".join(terms)))
    kept = "".join(rng.permutation(used)[: rng.integers(len(used) + 1)])
    equation = f"{','.join(terms)}->{kept}"
    operands = []
    for term in terms:
        own = {label: 1 if rng.random() < 0.1 else extent for label, extent in extents.items()}
        dtype = rng.choice(["f4", "f8", "i2", "c8"])
        operands.append(scattered(rng, whole(rng, [own[label] for label in term], dtype)))
    want = reference("einsum", (equation,), operands, {})
    assert_array_equal(backend.call(lm.einsum, equation, *operands), want, equation, strict=True)


@pytest.mark.parametrize("seed", range(30))
def test_random_overlaps(backend, seed):
    """Both operands and the result are views of one small array, in any layout."""
    rng = np.random.default_rng(seed)
    memory = whole(rng, (5, 12, 12), rng.choice(["f4", "f8", "i4", "c8"]))

    def view(*shape):
        picked = memory.mT if rng.integers(2) else memory
        for axis, extent in enumerate(shape):
            step = rng.choice([1, 1, 2]) if 2 * extent <= picked.shape[axis] else 1
            start = rng.integers(picked.shape[axis] - (extent - 1) * step)
            picked = picked[(slice(None),) * axis + (slice(start, start + extent * step, step),)]
            picked = np.flip(picked, axis) if rng.random() < 0.3 else picked
        return picked

    batch, m, k, n = rng.integers(1, [6, 13, 13, 13])
    a, b, out = view(batch, m, k), view(batch, k, n), view(batch, m, n)
    want = a @ b
    assert_array_equal(backend.call(lm.matmul, a, b, out=out), want)
