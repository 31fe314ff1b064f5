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
from processes import run_python

SEEDS = range(40)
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
