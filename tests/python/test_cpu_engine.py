"""The CPU engine's paths, block edges and thread splits, on every instruction set.

Operands hold small whole numbers, so a result is exact in whatever order it is summed.
"""

import subprocess
import sys

import numpy as np
import pytest

import lamina as lm
from conftest import BACKENDS
from guard_pages import beside_guard
from samples import BFLOAT16, DTYPES, scattered, whole

# One dtype for each way that elements reach a kernel: as they are, widened, or as two parts.
CLASSES = ["float32", "float64", "float16", "complex64", "complex128", "int32", "int8", "bool"]

# Each is an equation, and the extents of its labels in alphabetical order.
PATHS = {
    "tiles, in place": ("ij,jk->ik", 13, 9, 21),
    "tiles, several blocks of each group": ("ij,jk->ik", 110, 530, 150),
    "tiles, both transposed": ("ji,kj->ik", 101, 131, 107),
    "tiles, several blocks of rows": ("ij,jk->ik", 2060, 3, 5),
    "tiles, b streams": ("ij,jk->ik", 14, 300, 530),
    "tiles, b streams in place": ("ij,jk->ik", 3, 140, 1100),
    "tiles, a streams and c is scattered": ("ij,kj->ik", 17, 2100, 130),
    "tiles, c streams": ("ij,jk->ik", 300, 5, 1030),
    "tiles, split depth": ("ji,jk->ik", 19, 9000, 10),
    "tiles, split depth in a batch": ("bij,bjk->bik", 2, 9, 5000, 11),
    "tiles, outer product": ("i,j->ij", 150, 333),
    "tiles, several blocks of a batch": ("bij,bjk->bik", 530, 9, 10, 11),
    "tiles, a batch that is packed": ("abij,bkj->abik", 3, 100, 8, 12, 9),
    "tiles, interleaved columns": ("adb,cd->cba", 48, 22, 7, 30),
    "tiles, columns interleaved by chunks": ("adb,cd->cba", 20, 23, 7, 9),
    "tiles, columns with no divisor": ("adb,cd->cba", 67, 10, 5, 40),
    "tiles, interleaved depth": ("dac,bcd->ba", 11, 13, 32, 38),
    "tiles, short runs in c": ("aged,cbfg->fedcba", 12, 3, 4, 5, 3, 2, 6),
    "dots, one": ("i,i->", 100_003),
    "dots, many": ("ij,ij->i", 270, 37),
    "dots, several blocks of depth": ("ij,j->i", 23, 4500),
    "dots, a few by a few": ("ij,kj->ik", 2, 3000, 2),
    "dots, transposed": ("ij,ji->", 70, 90),
    "dots, a sum": ("ij->i", 9, 4200),
    "dots, a whole sum": ("i->", 100_003),
    "sweep, elementwise": ("i,i->i", 100_003),
    "sweep, transposed": ("ij,ji->ij", 70, 90),
    "sweep, scaled rows": ("ij,i->ij", 300, 19),
    "sweep, scaled columns": ("ij,j->ij", 900, 3),
    "sweep, down columns": ("ij,i->j", 45, 2100),
    "sweep, split depth": ("ij,ij->j", 20_000, 5),
    "sweep, short vectors": ("ij,ij->i", 1500, 3),
    "sweep, batch innermost": ("ijb,jkb->ikb", 70, 3, 4, 2),
    "sweep, tiny matrices": ("bij,bjk->bik", 300, 2, 2, 2),
    "sweep, a sum": ("ij->j", 300, 41),
    "sweep, a short whole sum": ("i->", 3),
    "an empty sum": ("ij,jk->ik", 40, 0, 70),
}


@pytest.fixture(params=[name for name in BACKENDS if name != "blas"])
def isa(request):
    lm.configure(isa=request.param, engine="own")


def shapes_of(equation, extents):
    terms = equation.partition("->")[0].split(",")
    extent = dict(zip(sorted(set("".join(terms))), extents, strict=True))
    return [[extent[label] for label in term] for term in terms]


def widened(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def narrowed(array, dtype):
    array = np.asarray(array)
    return (array.astype(np.int64) if np.dtype(dtype).kind in "iu" else array).astype(dtype)


def expected(equation, operands, dtype):
    return narrowed(np.einsum(equation, *map(widened, operands), optimize=True), dtype)


def assert_same(result, wanted, note=""):
    assert result.dtype == wanted.dtype, note
    if not np.array_equal(result, wanted):
        np.testing.assert_array_equal(widened(result), widened(wanted), note)


def check_path(equation, extents, dtypes):
    rng = np.random.default_rng(1)
    for dtype in dtypes:
        operands = [whole(rng, shape, dtype) for shape in shapes_of(equation, extents)]
        wanted = expected(equation, operands, dtype)
        for threads in (1, 2, 3, 4):
            lm.configure(threads=threads)
            assert_same(lm.einsum(equation, *operands), wanted, f"{dtype}, {threads} threads")
        out = scattered(rng, np.ones_like(wanted))
        lm.einsum(equation, *(scattered(rng, operand) for operand in operands), out=out)
        assert_same(out, wanted, f"{dtype}, scattered")


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("path", PATHS)
def test_every_path(path):
    equation, *extents = PATHS[path]
    check_path(equation, extents, CLASSES)


@pytest.mark.skipif("blas" not in BACKENDS, reason="no BLAS in this build")
@pytest.mark.parametrize("equation", ["ij,jk->ik", "ji,kj->ki", "ij,j->i", "i,ij->j", "bj,bj->b"])
def test_every_blas_routine(equation):
    lm.configure(engine="blas")
    extents = (5, 17, 9)[: len(set(filter(str.isalpha, equation)))]
    check_path(equation, extents, ["float32", "float64", "complex64", "complex128"])


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int64"])
def test_every_shape_of_tile(dtype):
    rng = np.random.default_rng(2)
    a, b, c = (whole(rng, shape, dtype) for shape in ((13, 9), (9, 83), (13, 83)))
    for m in (2, 3, 4, 5, 6, 7, 13):
        for n in range(2, 83, 1 if m in (6, 7) else 5):
            wanted = 2 * a[:m] @ b[:, :n] - c[:m, :n]
            for right in b[:, :n], np.asfortranarray(b[:, :n]):
                assert_same(lm.linalg.gemm(a[:m], right, c[:m, :n], alpha=2, beta=-1), wanted)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["float32", "float16", "complex128", "int16"])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(100, 600, 140), (9, 9000, 10), (30, 4500, 1), (1, 300, 2100), (7, 0, 40)]
)
def test_alpha_and_beta_apply_once(dtype, m, k, n):
    rng = np.random.default_rng(3)
    a, b, c = (whole(rng, shape, dtype) for shape in ((m, k), (k, n), (m, n)))
    wanted = narrowed(-2 * widened(a) @ widened(b) + 3 * widened(c), dtype)
    for threads in (1, 3):
        lm.configure(threads=threads)
        assert_same(lm.linalg.gemm(a, b, c, alpha=-2, beta=3), wanted)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("other", [np.bool_, np.int16, BFLOAT16, np.float32, np.complex64])
@pytest.mark.parametrize("shapes", [((20, 70), (70, 300)), ((9, 300), (300,)), ((9,), (9, 300))])
def test_an_operand_is_converted_as_it_is_packed(other, shapes):
    rng = np.random.default_rng(4)
    for dtypes in (other, np.complex128), (np.complex128, other), (np.float64, other):
        a, b = (whole(rng, shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True))
        wanted = widened(a) @ widened(b)
        assert_same(lm.matmul(a, b), wanted)
        assert_same(lm.matmul(np.asfortranarray(a), np.asfortranarray(b)), wanted)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(
    "shapes", [((50, 3), (50, 3)), ((5, 99), (99,)), ((20, 1, 30), (25, 30)), ((3, 1, 9), (99, 9))]
)
def test_conjugation_follows_its_operand(shapes):
    rng = np.random.default_rng(5)
    x, y = (whole(rng, shape, np.complex64) for shape in shapes)
    assert_same(lm.vecdot(x, y), np.vecdot(x, y))
    assert_same(lm.vecdot(y, x), np.vecdot(y, x))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("path", [name for name in PATHS if "sum" not in name])
def test_zero_times_infinity_spoils_only_its_own_sums(path):
    equation, *extents = PATHS[path]
    a, b = (np.zeros(shape, np.float32) for shape in shapes_of(equation, extents))
    b.flat[-1] = np.inf
    spoiled = expected(equation, [np.ones_like(a), np.isinf(b)], bool)
    assert_same(np.isnan(lm.einsum(equation, a, b)), spoiled)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("path", [name for name in PATHS if "split" in name or "several" in name])
def test_threads_give_the_same_bits_every_time(path):
    equation, *extents = PATHS[path]
    rng = np.random.default_rng(6)
    operands = [rng.standard_normal(shape, np.float32) for shape in shapes_of(equation, extents)]
    lm.configure(threads=4)
    assert len({lm.einsum(equation, *operands).tobytes() for _ in range(8)}) == 1


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "complex64"])
@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_outside_a_tensor_is_touched(dtype, at_end):
    rng = np.random.default_rng(7)
    for equation, *extents in PATHS.values():
        operands = [whole(rng, shape, dtype) for shape in shapes_of(equation, extents)]
        wanted = lm.einsum(equation, *operands)
        out = beside_guard(np.ones_like(wanted), at_end)
        lm.einsum(equation, *(beside_guard(operand, at_end) for operand in operands), out=out)
        assert_same(out, np.asarray(wanted), equation)


@pytest.mark.usefixtures("isa")
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_copies_convert_and_transpose(source):
    rng = np.random.default_rng(8)
    lm.configure(threads=3)
    order = "buifc"
    kind = {dtype: order.index("f" if dtype == BFLOAT16 else dtype.kind) for dtype in DTYPES}
    for shape in (300, 170), (700, 3), (5, 9, 33):
        array = whole(rng, shape, source)
        for target in (dtype for dtype in DTYPES if kind[dtype] >= kind[source]):
            for view in array, array.T, scattered(rng, array):
                out = np.ones(view.shape, target)
                lm.einsum("...->...", view, out=out)
                assert_same(out, view.astype(target), f"to {target}")


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("half", [np.dtype(np.float16), BFLOAT16], ids=str)
def test_every_half_converts_exactly(half):
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    with np.errstate(invalid="ignore", over="ignore"):
        singles = every.astype(np.float32)
        assert_same(lm.einsum("i->i", every, out=np.empty_like(singles)), singles)

        ties = singles[:-1] / 2 + singles[1:] / 2
        values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), singles])
        assert_same(
            lm.einsum("i->i", values, out=np.empty(values.shape, half)), values.astype(half)
        )


@pytest.mark.usefixtures("isa")
def test_float64_is_rounded_to_float16_once():
    values = 1 + 2.0**-11 + np.array([-(2.0**-40), 0, 2.0**-40])
    assert_same(lm.einsum("i->i", values, out=np.empty(3, np.float16)), values.astype(np.float16))


MEASURE_MEMORY = """
import re, sys
import numpy as np
import lamina as lm

def status(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

equation, dtype, *shapes = sys.argv[1:]
a, b, c = (np.ones([int(n) for n in shape.split()], dtype) for shape in shapes)
lm.configure(threads=1, engine="own")
before = status("VmRSS")
lm.einsum(equation, a, b, out=c)
print(status("VmHWM") - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "case",
    [
        ("ji,jk->ik", "float16", "520 2100", "520 4200", "2100 4200"),
        ("ji,jk->ik", "float64", "9000 1100", "9000 100", "1100 100"),
        ("ij,ji->", "int8", "3000 3000", "3000 3000", ""),
        ("ij,jk->ik", "float16", "2 2", "2 5000000", "2 5000000"),
    ],
    ids=["a large narrow result", "a large transposed operand", "a long sum", "a long row"],
)
def test_a_thread_needs_at_most_16_mb(case):
    command = [sys.executable, "-c", MEASURE_MEMORY, *case]
    assert int(subprocess.run(command, check=True, capture_output=True).stdout) <= 16 << 20
