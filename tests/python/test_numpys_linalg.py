"""The complex cases of NumPy's own tests of linalg, with Lamina's functions in their place."""

import numpy as np
import pytest

import lamina as lm

pytest.importorskip("numpy", "2.4")
numpys = pytest.importorskip("numpy.linalg.tests.test_linalg")

NAMES = "cholesky det eigh eigvalsh inv lstsq pinv qr slogdet solve svd"
CHECKS = {
    "square": ["SolveCases", "InvCases", "DetCases", "SVDCases", "PinvCases", "LstsqCases"],
    "nonsquare": ["PinvCases", "LstsqCases"],
    "hermitian": ["TestEighCases", "TestEigvalshCases", "SVDHermitianCases", "PinvHermitianCases"],
}


@pytest.fixture(autouse=True)
def _in_their_place(monkeypatch):
    for name in NAMES.split():
        monkeypatch.setattr(np.linalg, name, getattr(lm.linalg, name))


@pytest.mark.parametrize(("tag", "name"), [(tag, n) for tag in CHECKS for n in CHECKS[tag]])
def test_the_table_of_cases(tag, name):
    cases = [case for case in numpys.CASES if tag in case.tags and np.iscomplexobj(case.a)]
    assert cases
    for case in cases:
        if name != "LstsqCases" or "generalized" not in case.tags:
            case.check(getattr(numpys, name)().do)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_qr_and_cholesky(dtype):
    for shape in (3, 4), (4, 3), (2, 4, 4), (2, 3, 3, 0):
        a = np.random.default_rng(0).random((*shape, 2)) @ [1, 1j]
        numpys.TestQR().check_qr_stacked(a.astype(dtype))
    for shape in (1, 1), (3, 3), (50, 50), (3, 10, 10):
        for upper in False, True:
            numpys.TestCholesky().test_basic_property(shape, dtype, upper)
