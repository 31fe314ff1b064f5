"""No spelling of a decomposition's derivative gives a finite wrong number.

LAMINA_PROGRAMS sets how many programs are tried on the CPU. A GPU, which compiles each, takes a
tenth.
"""

import os

import numpy as np
import pytest

import lamina as lm
from conftest import Gpu
from modes import MODES
from spectral_programs import draw_program

COUNT, GROUPS = int(os.environ.get("LAMINA_PROGRAMS", "600")), 30
TWO_DIGITS, EXACT = 1e-2, {"float32": 1e-3, "float64": 1e-8}


def slopes(backend, program, mode):
    if mode == "forward":
        return backend.call(program.tangents(), program.a, program.t)
    return program.along_directions(backend.call(program.derivatives(), program.a, program.t))


@pytest.mark.parametrize("group", range(GROUPS))
@pytest.mark.parametrize("mode", MODES)
def test_a_derivative_is_right_or_loud(somewhere, group, mode):
    for seed in range(group, COUNT // 10 if isinstance(somewhere, Gpu) else COUNT, GROUPS):
        program = draw_program(seed, inner_mode=MODES[seed // GROUPS % 3 == 0])
        try:
            got, cause = slopes(somewhere, program, mode), "NaN"
        except lm.FailedMatrixError as error:
            got, cause = np.array(np.nan), str(error)
        if np.isnan(got).any():
            assert not program.must_be_exact, f"{program.label}: {cause}"
            assert cause == "NaN" or "funm or polar" in cause, program.label
            continue
        want = program.reference()
        bound = EXACT[program.a.dtype.name] if program.must_be_exact else TWO_DIGITS
        assert np.linalg.norm(got - want) <= bound * np.linalg.norm(want) + 1e-14, program.label
