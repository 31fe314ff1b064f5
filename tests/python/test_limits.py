"""Past a limit, the refusal comes at once; below it, memory grows no faster than the job."""

import mmap
import re

import numpy as np
import pytest

import lamina as lm
from plans import peak_bytes
from processes import run_python


def test_refusals_need_little_memory():
    code = """
        import resource

        def unrolled(x):
            while True:
                x = x * x

        def nested(x):
            return lm.scan(lambda c, _: (nested(c), None), x, length=1)[0]

        one = np.ones(())
        vast = np.broadcast_to(one, (2**16, 2**16))
        calls = [
            lambda: lm.sum(np.ones((1,) * 33)),
            lambda: lm.tensordot(np.ones((1,) * 20), np.ones((1,) * 20), 0),
            lambda: lm.einsum("," * 4096, *[one] * 4097),
            lambda: lm.einsum(" " * 10**7, one),
            lambda: lm.linalg.det(vast),
            lambda: lm.compile(unrolled)(one),
            lambda: lm.compile(sum)([one] * 16_385),
            lambda: lm.compile(lambda x: [-x] * 16_385)(one),
            lambda: lm.compile(nested)(one),
            lambda: lm.configure(threads=1025),
        ]
        with open("/proc/self/statm") as pages:
            cap = int(pages.read().split()[0]) * resource.getpagesize() + (400 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for call in calls:
            try:
                call()
            except ValueError as error:
                print(str(error).splitlines()[0])
    """
    limits = [32, 32, 4096, 65536, r"2\^30", 262144, 16384, 16384, 8, 1024]
    for limit, message in zip(limits, run_python(code).splitlines(), strict=True):
        assert re.search(rf"\b{limit}\b", message)


def by_rows(a):
    return sum(lm.sum(a[i] * a[i - 1]) for i in range(len(a)))


def recur(a):
    return lm.sum(lm.scan(lambda c, x: (lm.tanh(c @ x), None), a[0], a)[0])


def log_det(a):
    return lm.sum(lm.linalg.slogdet(a)[1])


@pytest.mark.parametrize(
    ("function", "shape", "growth"),
    [(log_det, (100_000, 4, 4), 1), (by_rows, (100, 1000), 10), (recur, (100, 1000, 4, 4), 10)],
)
def test_a_gradients_memory_at_ten_times_the_length(function, shape, growth):
    usual, longer = (
        peak_bytes(lm.grad(function), np.broadcast_to(1.0, (times * shape[0], *shape[1:])))
        for times in (1, 10)
    )
    assert longer <= 1.1 * growth * usual


def test_changing_shapes_leave_memory_flat():
    """The plan cache is full after the first round."""
    code = """
        a = np.ones((80, 80))
        for depth in range(1, 5):
            for m in range(1, 81):
                for n in range(1, 81):
                    lm.matmul(a[:m, :depth], a[:depth, :n])
            print(open("/proc/self/statm").read().split()[1])
    """
    first, *_, last = map(int, run_python(code).split())
    assert (last - first) * mmap.PAGESIZE < 4e6  # 19,200 more plans, if kept, would be far more
