"""Ctrl-C. Left alone, each of these calls would take minutes or hours."""

import contextlib
import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina as lm
from conftest import BACKENDS


def repeated(block, *batch):
    return np.broadcast_to(block, (*batch, *np.shape(block)))


def iterate(step, start):
    return lm.compile(lambda x: lm.scan(lambda c, _: (step(c), None), x, length=10**10)[0])(start)


def factor_again(c):
    return lm.linalg.cholesky(c + lm.eye(c.shape[-1]))


def through_the_blas():
    lm.configure(engine="blas" if "blas" in BACKENDS else "own")
    return iterate(lambda c: c @ c, repeated(np.eye(200), 50))


ENDLESS = {
    "a long sum": lambda: lm.vecdot(repeated(1.0, 10**13), repeated(2.0, 10**13)),
    "a deep product": lambda: lm.matmul(repeated(1.0, 500, 10**9), repeated(1.0, 10**9, 500)),
    "a long batch": lambda: lm.compile(lambda a, b: lm.sum(lm.linalg.eigvalsh(a + b)))(
        np.ones((10**5, 1, 4, 4)), np.ones((10**5, 4, 4))
    ),
    "a fused scan of one value": lambda: iterate(lm.cos, np.zeros(())),
    "a fused scan of few matrices": lambda: iterate(factor_again, np.zeros((48, 20, 20))),
    "a scan of large factorizations": lambda: iterate(factor_again, np.zeros((500, 500))),
    "a scan of gathers": lambda: iterate(
        lambda c: lm.take(c, np.arange(999, -1, -1)), np.ones(1000)
    ),
    "a while loop": lambda: lm.while_loop(lambda x: x < 2, lm.cos, 0.0),
    "one with a vast bound": lambda: lm.while_loop(lambda x: x < 2, lm.cos, 0.0, 10**14),
    "one item of a mapped one": lambda: lm.vmap(
        lambda x: lm.while_loop(lambda x: x < 2, lambda x: 2 * x, x)
    )(np.arange(1e4)),
    "a scan of the BLAS's products": through_the_blas,
}


@contextlib.contextmanager
def alarm(handler):
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_ends_a_call_and_the_next_is_right(name, threads):
    lm.configure(threads=threads)
    with alarm(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        ENDLESS[name]()
    assert_array_equal(
        lm.matmul(np.ones((200, 300)), np.ones((300, 200))), np.full((200, 200), 300)
    )


def test_a_handler_may_call_lamina_and_let_the_call_go_on():
    a, seen = repeated(np.ones(1000), 1000), []

    def handler(*_):
        seen.append(lm.matmul(a[:300], a[:300].T).min())
        signal.setitimer(signal.ITIMER_REAL, 0.02)

    length = 10**8
    with alarm(handler):
        while len(seen) < 3:  # until one call is long enough
            seen.clear()
            length *= 2
            assert lm.vecdot(repeated(1.0, length), repeated(2.0, length)) == 2 * length
    assert set(seen) == {1000}


@pytest.mark.parametrize("fusion", ["on", "off"])
@pytest.mark.parametrize("shape", [(0,), (40, 0, 3), (40, 3, 3)])
def test_a_scan_that_does_nothing_ends_or_can_be_ended(shape, fusion):
    lm.configure(fusion=fusion)
    idle = lm.compile(lambda x: lm.scan(lambda c, _: (c, None), x, length=10**13)[0] + 1)
    with alarm(signal.default_int_handler), contextlib.suppress(KeyboardInterrupt):
        assert_array_equal(idle(np.ones(shape)), np.full(shape, 2))
