"""`plan` gives as data what `explain` says in words."""

import re

import numpy as np
import pytest

import lamina as lm
from lamina import linalg as la

A = np.tile(np.eye(3), (1000, 1, 1))


def test_a_region():
    def f(a, ts):
        return lm.scan(lambda h, t: (lm.sin(h * t), None), la.cholesky(a), ts)[0]

    (step,) = lm.plan(f, A, np.ones(5)).steps
    assert (step.kind, step.device, step.kernel) == ("region", "cpu", "vector lanes")
    assert (step.batch, step.iterations, step.reason) == (1000, 5, None)
    assert (step.instructions, step.repeated) == (("potrf", "multiply", "sin"), ("multiply", "sin"))
    line = f.__code__.co_firstlineno + 1
    assert {("cholesky", False, __file__, line), ("sin", False, __file__, line)} <= {*step.origins}


def test_a_gradient_is_marked():
    (step,) = lm.plan(lm.grad(lambda a: lm.sin(a).sum()), A).steps
    assert ("sin", True) in [origin[:2] for origin in step.origins]


def test_a_loop_comes_before_its_body():
    def f(a):
        return lm.scan(lambda h, _: (la.cholesky(h), None), a, length=7)[0]

    steps = lm.plan(f, np.eye(400)).steps
    at = [step.kind for step in steps].index("loop")
    assert (steps[at].depth, steps[at].iterations, steps[at].kernel) == (0, 7, None)
    assert "LAPACK" in steps[at].reason
    assert (steps[at + 1].depth, steps[at + 1].instructions) == (1, ("potrf",))


def test_memory_is_in_bytes():
    a, captured = np.ones((64, 64)), np.arange(64.0 * 64).reshape(64, 64)
    ((device, memory),) = lm.plan(lambda a: a @ a @ captured, a).memory.items()
    assert (device, memory.intermediates, memory.constants) == ("cpu", a.nbytes, a.nbytes)
    assert memory.peak == 2 * a.nbytes + memory.workspace


def test_the_text_has_the_same_steps(somewhere):
    def f(x, rows):
        return lm.take(lm.exp(x) @ x.T, rows, axis=0).astype("float16").sum(1)

    args = somewhere.put(np.ones((300, 70))), somewhere.put(np.arange(5))
    kinds = [step.kind for step in lm.plan(f, *args).steps]
    assert len(set(kinds)) > 3
    assert kinds == re.findall(r"^ *\d+  (\w+)", lm.explain(f, *args), re.MULTILINE)


@pytest.mark.parametrize("file", ['a "b" \\ c.py', "two\nlines\u2028.py", "données.py"])
def test_any_files_name_comes_back(file):
    f = eval(compile("lambda x: -x", file, "eval"))
    assert lm.plan(f, A).steps[0].origins == (("negative", False, file, 1),)


def test_a_number_that_recurs_is_one_argument_of_a_region():
    def iterated(x):
        for _ in range(80):  # a region has room for 128 numbers
            x = lm.sin(x) * 0.5 + 1
        return x

    assert len(lm.plan(iterated, np.ones(1000)).steps) == 1
