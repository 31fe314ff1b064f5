"""einsum over many operands, and with integer labels."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from samples import whole


@pytest.mark.parametrize(
    "sublists",
    [
        [[0, 1], [1, 2]],
        [[7, 3], [3, 1]],
        [[0, 1], [1, 2], [2, 0]],
        [[..., 1], [1, ...]],
        [[0, ...], [..., 2], [2, ..., 0]],
        [[0, 0], [1, 2], []],
    ],
    ids=str,
)
def test_sublists_are_numpys(sublists):
    rng = np.random.default_rng(1)
    arguments = [whole(rng, (3, 3)), sublists[0], whole(rng, (3, 3)), *sublists[1:]]
    assert_array_equal(lm.einsum(*arguments), np.einsum(*arguments), strict=True)


def test_a_shuffled_chain_of_hundreds(backend):
    rng = np.random.default_rng(2)
    rotations = np.linalg.qr(rng.standard_normal((300, 5, 5))).Q
    step = 10**12
    arguments = []
    for i in rng.permutation(len(rotations)):
        arguments += [rotations[i], [i * step, (i + 1) * step]]
    got = backend.call(lm.einsum, *arguments, [0, len(rotations) * step])
    assert_allclose(got, functools.reduce(np.matmul, rotations), atol=1e-13)


def test_the_norm_of_a_matrix_product_state():
    """Contracted ket first, it would hold 2^200 numbers."""
    sites, bond = 200, 8
    rng = np.random.default_rng(3)
    isometries = np.linalg.qr(rng.standard_normal((sites, 2 * bond, bond))).Q
    arguments = []
    for layer in (1000, 2000):
        for i, site in enumerate(isometries.reshape(sites, bond, 2, bond)):
            arguments += [site, [layer + i if i else 999, i, layer + i + 1]]
    got = lm.einsum(*arguments, [1000 + sites, 2000 + sites])
    assert_allclose(got, np.eye(bond), atol=1e-12)


def test_a_lattice_counts_its_loop_configurations():
    """Each site allows an even number of its bonds, which leaves a free choice on each face."""
    side = 10
    arguments = []
    for row in range(side):
        for col in range(side):
            right, down = 2 * (row * side + col), 2 * (row * side + col) + 1
            bonds = [right] * (col < side - 1) + [right - 2] * (col > 0)
            bonds += [down] * (row < side - 1) + [down - 2 * side] * (row > 0)
            arguments += [1.0 - np.indices((2,) * len(bonds)).sum(0) % 2, bonds]
    assert lm.einsum(*arguments, []) == 2.0 ** ((side - 1) ** 2)


def test_a_label_that_many_operands_share():
    x = np.random.default_rng(4).uniform(0.9, 1.1, (60, 7))
    assert_allclose(lm.einsum(",".join("i" * 60) + "->i", *x), x.prod(0), rtol=1e-13)


def test_the_order_avoids_a_huge_intermediate():
    tall = np.ones((10**6, 1))
    assert_array_equal(lm.einsum("ia,ja,jb->ib", tall, tall, tall), 10**6 * tall)
