"""zeros, arange and their kin, against NumPy; and the memory that they take in a program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm

X = np.ones((2, 3), np.float32)
MADE = [
    lambda xp, x: xp.zeros(3),
    lambda xp, x: xp.zeros((2, 0), np.int8),
    lambda xp, x: xp.ones((), bool),
    lambda xp, x: xp.ones([2, 3], dtype="complex64"),
    lambda xp, x: xp.full((2, 2), -0.0),
    lambda xp, x: xp.full(4, 2**62 + 1),
    lambda xp, x: xp.full(4, 2.7, np.int16),
    lambda xp, x: xp.full((2, 3), [1, 2, 3], np.float16),
    lambda xp, x: xp.full(2, True),
    lambda xp, x: xp.zeros_like(x, bool),
    lambda xp, x: xp.zeros_like(x, shape=(4, 1)),
    lambda xp, x: xp.ones_like(x),
    lambda xp, x: xp.ones_like(x, bool),
    lambda xp, x: xp.full_like(x, -0.0),
    lambda xp, x: xp.full_like(x, 200, np.uint8, shape=2),
    lambda xp, x: xp.full_like(x, [np.nan, np.inf, 0.1]),
    lambda xp, x: xp.eye(2, 4, k=-1, dtype=np.int32),
    lambda xp, x: xp.arange(5),
    lambda xp, x: xp.arange(3, 3),
    lambda xp, x: xp.arange(7, 8, 100, np.uint8),
    lambda xp, x: xp.arange(250, 3, -7, np.uint8),
    lambda xp, x: xp.arange(2**62, 2**62 + 9, 2),
    lambda xp, x: xp.arange(np.float32(4)),
    lambda xp, x: xp.arange(0.1, 9, 0.3),
    lambda xp, x: xp.arange(-3, 3, 0.5, dtype=int),
    lambda xp, x: xp.arange(1, 2, 0.01, dtype=np.float32),
    lambda xp, x: xp.arange(40_000, dtype=np.int32),
    lambda xp, x: xp.arange(9, -50_000.0, -1.7),
    lambda xp, x: xp.linspace(0, 1),
    lambda xp, x: xp.linspace(-3, 0.7, 30_001),
    lambda xp, x: xp.linspace(2, 3, 5, endpoint=False),
    lambda xp, x: xp.linspace(2, 3, 1),
    lambda xp, x: xp.linspace(2, 3, 0),
    lambda xp, x: xp.linspace(-5, 5, 8, dtype=int),
    lambda xp, x: xp.linspace(x, 5, 7, axis=-1),
    lambda xp, x: xp.linspace(0, 1j, 3),
]


def assert_same(got, want, label):
    assert_array_equal(got, want, str(label), strict=True)
    if want.dtype.kind == "f":
        assert_array_equal(np.signbit(got), np.signbit(want), str(label))


def test_a_program_makes_what_numpy_does(somewhere):
    results = somewhere.call(lm.compile(lambda x: tuple(make(lm, x) for make in MADE)), X)
    for i, (got, make) in enumerate(zip(results, MADE, strict=True)):
        assert_same(got, make(np, X), i)


def test_outside_a_program_they_are_arrays():
    for i, make in enumerate(MADE):
        assert isinstance(make(lm, X), np.ndarray), i
        assert_same(make(lm, X), make(np, X), i)
    assert lm.empty((2, 3), int).shape == lm.empty_like(X).shape == (2, 3)


def test_like_keeps_the_kind_and_the_device(somewhere):
    x = somewhere.put(X)
    for made in (
        lm.ones_like(x),
        lm.full_like(x, 1, shape=(2, 3)),
        lm.ones((2, 3), "f4", device=x.device),
    ):
        assert type(made) is type(x)
        assert_array_equal(somewhere.get(made), X, strict=True)


def test_values_and_ends_may_be_traced(somewhere):
    def f(a, b):
        line, step = lm.linspace(a, b, 5, retstep=True)
        return lm.sum(line**2) + step + lm.sum(lm.full((2, 3), a) * lm.full_like(X, b, float))

    got = somewhere.call(lm.grad(f, (0, 1)), np.array(1.0), np.array(3.0))
    t, line = np.linspace(0, 1, 5), np.linspace(1, 3, 5)
    assert_allclose(got, [2 * line @ (1 - t) - 0.25 + 18, 2 * line @ t + 0.25 + 6])


N = 1 << 20
FREE = {
    "zeros": lambda xp, x: x + xp.zeros(N, x.dtype),
    "ones": lambda xp, x: xp.where(xp.ones(N, bool), x, xp.ones_like(x)),
    "full": lambda xp, x: x * xp.full(N, 3, x.dtype) + xp.full_like(x, 2),
    "broadcast": lambda xp, x: (
        x.reshape(-1, 4) * np.broadcast_to(np.arange(4, dtype=x.dtype), (N // 4, 4))
    ),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", FREE)
def test_they_take_no_memory(backend, name, dtype):
    x, f = np.random.default_rng(0).random(N, dtype), lm.compile(lambda x: FREE[name](lm, x))
    assert_allclose(backend.call(f, x), FREE[name](np, x), rtol=3e-7, strict=True)
    plan = f.plan(x)
    assert [step.kind for step in plan.steps] == ["region"]
    assert all(use.intermediates + use.constants < 1024 for use in plan.memory.values())


def test_a_broadcast_constant_is_never_copied_whole():
    vast = np.broadcast_to(np.array([1.0, 2, 3]), (1 << 40, 3))
    for transform in lm.compile, lm.grad:
        got = transform(lambda x: lm.sum(x * lm.asarray(vast)[5]))(np.ones(3))
        assert np.sum(got) == 6


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda n: lm.zeros(-1), ValueError, "negative"),
        (lambda n: lm.zeros(2.5), TypeError, "integer"),
        (lambda n: lm.zeros(n), TypeError, "static_argnums"),
        (lambda n: lm.ones(3, object), TypeError, "not supported"),
        (lambda n: lm.ones(3, device="tpu"), ValueError, "a device is"),
        (lambda n: lm.full(3, 300, np.uint8), OverflowError, "out of bounds"),
        (lambda n: lm.full_like(n, [1, 2]), ValueError, "but the result is"),
        (lambda n: lm.arange(n), TypeError, "cannot be traced"),
        (lambda n: lm.arange(0, 5, 0), ZeroDivisionError, "zero"),
        (lambda n: lm.linspace(0, 1, -1), ValueError, "non-negative"),
    ],
)
def test_bad_input(f, error, message):
    with pytest.raises(error, match=message):
        lm.compile(f)(3)
