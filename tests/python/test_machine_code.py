"""The machine code that the CPU makes for small matrices, against the interpreter."""

import ctypes
import platform
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from conftest import accepts
from entrywise_programs import results_of
from guard_pages import beside_guard
from processes import run_python

SEEDS = range(60)
ISAS = [isa for isa in ("avx2", "avx512") if platform.system() == "Linux" and accepts(isa=isa)]
PR_SET_MDWE, PR_GET_MDWE = 65, 66  # whether Linux refuses to make memory executable

pytestmark = pytest.mark.parametrize("isa", ISAS)


def bytes_of_code():
    """In executable mappings that no file backs."""
    maps = Path("/proc/self/maps").read_text()
    found = re.findall(r"^(\w+)-(\w+) r-xp \w+ 00:00 0 *$", maps, re.M)
    return sum(int(end, 16) - int(start, 16) for start, end in found)


def rotated(angle, points):
    c, s, zero, one = lm.cos(angle), lm.sin(angle), lm.zeros_like(angle), lm.ones_like(angle)
    rows = [[c, -s, zero], [s, c, zero], [zero, zero, one]]
    return lm.stack([lm.stack(row, -1) for row in rows], -2) @ points


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_random_programs_agree_with_a_process_that_may_only_interpret(isa, dtype, tmp_path):
    if ctypes.CDLL(None).prctl(PR_GET_MDWE, 0, 0, 0, 0) < 0:
        pytest.skip("this kernel cannot refuse executable memory")
    run_python(
        f"""
        import ctypes, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from entrywise_programs import results_of
        assert ctypes.CDLL(None).prctl({PR_SET_MDWE}, 1, 0, 0, 0) == 0
        lm.configure(isa={isa!r})
        np.savez({str(tmp_path / "due")!r}, *(results_of(s, {dtype!r}) for s in {SEEDS}))
        """
    )
    lm.configure(isa=isa)
    with np.load(tmp_path / "due.npz") as interpreted:
        for seed, due in zip(SEEDS, interpreted.values(), strict=True):
            got = results_of(seed, dtype)
            tolerance = seed % 2 * 200 * np.finfo(dtype).eps
            assert_allclose(got, due, rtol=tolerance, atol=tolerance, err_msg=f"seed {seed}")


def test_code_is_freed_with_its_plan(isa):
    lm.configure(isa=isa)
    before, program = bytes_of_code(), lm.compile(rotated)
    program(np.ones(100), np.ones((100, 3, 3)))
    assert bytes_of_code() > before
    del program
    assert bytes_of_code() <= before


def test_a_matrix_product_skips_known_zeros_but_multiply_does_not(isa):
    lm.configure(isa=isa)
    angle, points = np.zeros(100), np.ones((100, 3, 3))
    points[:, 2] = np.inf
    assert_array_equal(lm.compile(rotated)(angle, points), points)
    masked = lm.compile(lambda angle, x: rotated(angle, x) * lm.zeros_like(x))(angle, points)
    assert_array_equal(np.isnan(masked), np.isinf(points))


@pytest.mark.parametrize("odd_one", [0, 57, 99])
def test_a_constant_that_differs_in_one_item_is_not_taken_for_shared(isa, odd_one):
    lm.configure(isa=isa)
    constant = np.tile(np.eye(3), (100, 1, 1))
    constant[odd_one, 2, 1] = 5
    a = np.random.default_rng(0).uniform(size=(100, 3, 3))
    assert_allclose(lm.compile(lambda a: constant @ a @ a)(a), constant @ a @ a)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_number_that_is_an_argument_is_read_in_each_call(isa, dtype):
    lm.configure(isa=isa)
    a = np.random.default_rng(0).uniform(size=(50, 3, 3)).astype(dtype)
    program = lm.compile(lambda a, scale: (scale * (a @ a)) @ a + scale)
    for scale in (0.0, 1.0, 0.3):
        assert_allclose(program(a, scale), scale * a @ a @ a + scale, rtol=1e-5)


FACTORING = {
    "cholesky": lm.linalg.cholesky,
    "inv": lm.linalg.inv,
    "triangle": lambda a: lm.linalg.solve_triangular(a, a.mT, lower=True),
}


@pytest.mark.parametrize("name", FACTORING)
@pytest.mark.parametrize("bad", [0, np.inf, np.nan])
@pytest.mark.parametrize("index", [(0, 0), (777, 1), (1002, 2)])
def test_a_failed_matrix_is_named_and_spoils_no_other(isa, name, bad, index):
    lm.configure(isa=isa)
    a = np.tile(np.eye(3), (1003, 3, 1, 1))
    a[index][1, 1] = bad
    program = lm.compile(lambda a: FACTORING[name](a + a.mT) * 2 + 1)
    with pytest.raises(lm.linalg.FailedMatrixError) as alone:
        FACTORING[name](a + a.mT)
    with pytest.raises(lm.linalg.FailedMatrixError) as fused:
        program(a)
    assert fused.value.index == alone.value.index == index
    failed = np.zeros(a.shape, bool)
    failed[index] = True
    assert_array_equal(np.isnan(program(a, check=False)), failed)


@pytest.mark.parametrize("batch", [(), (2,), (4,)])
@pytest.mark.parametrize("step", [0, 31, 32, 299])
def test_a_long_series_names_the_step_that_failed(isa, batch, step):
    lm.configure(isa=isa)
    xs = np.tile(np.eye(2), (300, *batch, 1, 1))
    xs[(step, *(n - 1 for n in batch))] *= -1

    def add_factor(total, x):
        return total + lm.linalg.cholesky(x), None

    with pytest.raises(lm.linalg.FailedMatrixError) as caught:
        lm.compile(lambda xs: lm.scan(add_factor, xs[1], xs)[0])(xs)
    assert (caught.value.step, caught.value.index) == (step, tuple(n - 1 for n in batch))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [2, 3, 4])
def test_a_result_may_overwrite_its_operand_or_have_gaps(isa, dtype, n):
    lm.configure(isa=isa)
    a = np.random.default_rng(0).uniform(size=(300, n, n)).astype(dtype) + np.eye(n, dtype=dtype)
    due, room = lm.linalg.potri(a), np.full((300, n + 1, n + 2), 7, dtype)
    assert_array_equal(lm.linalg.potri(a, out=room[:, :n, 1:-1]), due)
    room[:, :n, 1:-1] = 7
    assert (room == 7).all()
    assert_array_equal(lm.linalg.potri(a, out=a), due)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_sine_with_its_cosine_has_the_bits_of_each_alone(isa, dtype):
    lm.configure(isa=isa)
    angles = np.random.default_rng(0).normal(size=1000).astype(dtype) * 10
    angles[::100] = [0, -0.0, 1e6, -1e30, np.inf, np.nan, 1e-40, 3, 4, 5]
    turned = lm.compile(rotated)(angles, np.tile(np.eye(3, dtype=dtype), (1000, 1, 1)))
    assert_array_equal(turned[:, :2, 0].T, [lm.cos(angles), lm.sin(angles)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [2, 7, 25, 49, 200])
def test_an_operand_may_be_broadcast_along_either_axis_of_the_batch(isa, dtype, length):
    lm.configure(isa=isa)
    rng = np.random.default_rng(length)
    shapes = (131, length), (131, 1), (length,)
    a, b, c = (rng.integers(-3, 4, (*batch, 3, 3)).astype(dtype) for batch in shapes)

    def f(a, b, c):
        return a @ b + c @ a.mT, (a @ c).sum()

    for got, due in zip(lm.compile(f)(a, b, c), f(a, b, c), strict=True):
        assert_array_equal(got, due)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("m", "n", "k"), [(8, 8, 8), (15, 1, 15), (49, 3, 3), (3, 3, 64), (1024, 2, 4), (1, 4, 1024)]
)
def test_thin_products_of_a_long_batch(isa, dtype, m, n, k):
    lm.configure(isa=isa)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(261, m, k), (261, k, n)])
    assert_array_equal(lm.matmul(beside_guard(a, True), beside_guard(b, True)), a @ b)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shape", [(1500, 49), (700, 100), (67, 50, 63), (70, 1025), (600, 128)])
def test_every_entry_of_a_long_row_is_taken_once(isa, threads, shape):
    lm.configure(isa=isa, threads=threads)
    rng = np.random.default_rng(0)
    x, column = (rng.integers(-3, 4, s).astype("float32") for s in (shape, (*shape[:-1], 1)))
    due = x - column
    got, total = lm.compile(lambda x, column: (x - column, abs(x - column).sum()))(x, column)
    assert_array_equal(got, due)
    assert total == abs(due).sum()
    assert_array_equal(lm.subtract(x, column, out=x), due)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [1, 2, 5, 12])
@pytest.mark.parametrize("name", FACTORING)
def test_a_long_batch_is_factored_as_a_short_one_is(isa, name, n, dtype):
    """Only the long one gets machine code. Its matrices span the whole range of the dtype."""
    lm.configure(isa=isa)
    a = np.random.default_rng(n).normal(size=(300, n, n))
    scales = 2.0 ** np.linspace(np.finfo(dtype).minexp, np.finfo(dtype).maxexp - 8, 300)
    a = ((a @ a.mT / n + np.eye(n)) * scales[:, None, None]).astype(dtype)
    due = np.concatenate([FACTORING[name](part) for part in np.split(a, 3)])
    errors = abs(FACTORING[name](a) - due).max((1, 2)) / abs(due).max((1, 2))
    assert errors.max() <= 4 * np.finfo(dtype).eps
