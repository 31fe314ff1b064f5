"""Diagonals and triangles as vectors, on every back end."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lamina.linalg import extractdiag, extracttrian, makediag, maketrian
from samples import scattered


@pytest.mark.parametrize(("n", "offset"), [(1, 0), (3, 0), (3, 2), (9, -2), (9, -8), (300, 7)])
def test_diagonals(backend, n, offset):
    rng = np.random.default_rng(n)
    a = rng.standard_normal((3, 7, n, n))
    diagonal = backend.call(extractdiag, scattered(rng, a), offset)
    assert_array_equal(diagonal, np.diagonal(a, offset, -2, -1), strict=True)
    assert_array_equal(
        backend.call(makediag, diagonal, offset), a * np.eye(n, k=offset), strict=True
    )


@pytest.mark.parametrize(
    ("n", "offset", "lower"),
    [(1, 0, True), (3, 0, True), (3, 0, False), (9, 2, True), (9, -8, False), (300, -7, True)],
)
def test_triangles(backend, n, offset, lower):
    a = np.random.default_rng(n).standard_normal((19, n, n)).astype(np.float32)
    is_lower = offset < 0 if offset else lower
    inside = (np.tril if is_lower else np.triu)(np.ones((n, n), bool), offset)
    packed = backend.call(extracttrian, np.where(inside, a, np.float32("nan")), offset, lower)
    assert_array_equal(packed, a[:, inside], strict=True)
    assert_array_equal(backend.call(maketrian, packed, offset, lower), a * inside, strict=True)


def test_nothing_makes_zeros(backend):
    assert_array_equal(
        backend.call(makediag, np.zeros((2, 0)), -2), np.zeros((2, 2, 2)), strict=True
    )
    assert backend.call(maketrian, np.zeros((2, 0))).shape == (2, 0, 0)


@pytest.mark.parametrize(
    ("function", "shape", "offset", "message"),
    [
        (extractdiag, (3, 3), 3, r"offset 3 is out of range: a is \(3, 3\)"),
        (extracttrian, (3, 3), -(2**70), "out of range"),
        (extractdiag, (3, 4), 0, "3 != 4"),
        (maketrian, (5,), 0, "a triangle has 3 or 6 entries"),
        (makediag, (5,), 2**70, "limit"),
        (makediag, (), 0, "makediag: a "),
    ],
)
def test_refusals(function, shape, offset, message):
    with pytest.raises(ValueError, match=message):
        function(np.ones(shape), offset)
