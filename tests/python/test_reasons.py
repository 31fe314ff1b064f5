"""`explain` gives the real reason why a region ends or a scan runs step by step."""

import re
from pathlib import Path

import numpy as np
import pytest

import lamina as lm
from lamina import linalg as la

ROOT = Path(__file__).parents[2]

A = np.tile(np.eye(3), (1000, 1, 1))
X = np.ones((1000, 3))
STEPS = np.ones(5)
ROWS = np.zeros(1000, "int64")


def reasons(kind, f, *args):
    return [step.reason for step in lm.plan(f, *args).steps if step.kind == kind and step.reason]


def repeat(step):
    """The program that applies `step` to its first argument, five times."""
    return lambda x, *rest: lm.scan(lambda h, t: (step(h * t, *rest), None), x, STEPS)[0]


def sines(x):
    for _ in range(600):
        x = lm.sin(x)
    return x


def add_pairs(x, y):
    return x + (x @ y.T) @ y


ENDINGS = {
    "a sum over its batch is used": (lambda x: lm.exp(x) - lm.exp(x).mean(0), X),
    "one of its results is read across the batch": (lambda a: la.inv(a)[::-1] @ a, A),
    "the batch changes": (lambda a: la.inv(la.inv(a)[:500]), A),
    "the dtype changes": (lambda x, y: (lm.exp(x), lm.exp(y)), X, X.astype("float32")),
    "work on large matrices meets other work": (lambda a: la.cholesky(lm.exp(a)), np.eye(400)),
    "a second scan begins": (lambda x: repeat(lm.sin)(repeat(lm.cos)(x)), X),
    "one kernel would have too many operations, arrays or numbers": (sines, X),
    "a value is half-precision, or complex in a large product or a look-up": (
        lambda x: lm.astype(lm.exp(x), "float16"),
        X,
    ),
    "a sum of integers or bool is not a plain one over core axes": (lambda x: (x > 0).sum(), X),
    "an array is empty": (lambda x: lm.linalg.gemm(x[:, :0], x[:0], lm.exp(x)), X),
    "an operation has no work on its batch that is worth fusing with": (
        lambda x: lm.exp(x)[:500].sum(1),
        X,
    ),
    "a sum runs over a part of the batch": (lambda x: lm.exp(x).sum(0), np.ones((2000, 200, 3))),
    "a product pairs entries of the batch with one another": (lambda x: lm.exp(x) @ x.T, X),
    "a product is too large, or has too many axes": (
        lambda x: lm.einsum("bijk,bjkl->bil", lm.exp(x), x),
        np.ones((1000, 5, 5, 5)),
    ),
    "rows times one large matrix are faster as a single product": (
        lambda x, w: lm.exp(x) @ w,
        np.ones((1000, 30)),
        np.ones((30, 30)),
    ),
    "take reads long rows": (
        lambda table, rows: lm.take(lm.exp(table), rows, axis=0),
        np.ones((100, 500)),
        ROWS,
    ),
    "a scatter has a long axis, or many indices": (
        lm.grad(lambda table, rows: lm.sin(lm.take(table, rows, axis=0)).sum()),
        X,
        ROWS,
    ),
    "a convolution is always a step of its own": (
        lambda x, w: lm.conv2d(lm.exp(x), w),
        np.ones((100, 2, 8, 8)),
        np.ones((4, 2, 3, 3)),
    ),
    "arrays are joined along the batch": (lambda x: lm.concatenate([lm.exp(x), x]), X),
    "a reshape has to move elements": (lambda x: lm.exp(x)[::-1].reshape(-1), X),
    "a result cannot be computed in its output": (lambda x: (lm.exp(x), x), X),
    "the next scan runs step by step": (lambda x: repeat(repeat(lm.sin))(lm.exp(x)), X),
}

STEPWISE = {
    "its body holds another scan": (repeat(repeat(lm.sin)), X),
    "a while loop that may be long runs in rounds, so that it can be ended": (
        lambda x: lm.while_loop(lambda x: x[0, 0] < 1, lm.exp, x),
        X,
    ),
    "its matrices are large enough for LAPACK or cuSOLVER": (repeat(la.cholesky), np.eye(400)),
    "its body uses the rank of a matrix": (
        repeat(lambda a: a + la.lstsq(a, a)[2][:, None, None]),
        A,
    ),
    "it takes a maximum or a minimum over the batch": (repeat(lambda x: x / x.max(0)), X),
    "each step needs a finished sum over the batch": (repeat(lambda x: x - x.mean(0)), X),
    "it stacks a sum over the batch": (
        lambda x: lm.scan(lambda h, t: (lm.sin(h * t), h.sum(0)), x, STEPS),
        X,
    ),
    "it scales or reads a carried float32 sum over the batch": (
        lambda s, xs: lm.scan(lambda s, x: (s / 2 + lm.sin(x).sum(), None), s, xs)[0],
        np.zeros((), "float32"),
        np.ones((33, 100), "float32"),
    ),
    "most of its work is the same for the whole batch": (
        lambda *xp: lm.scan(lambda c, t: ((c[0] @ c[1], lm.linalg.inv(c[1])), None), xp, STEPS)[0],
        np.ones((1000, 12)),
        np.eye(12),
    ),
    "it has large elementwise work and no batch": (repeat(lm.sin), np.ones((30, 30))),
    "an array filled with one number has to be in memory": (
        repeat(lambda x, rows: x + lm.take(lm.zeros_like(x), rows, axis=0)),
        X,
        ROWS,
    ),
    "the batch changes": (repeat(lambda x: x + lm.exp(x[:500])[0]), X),
    "a product pairs entries of the batch with one another": (repeat(add_pairs), X, X),
    "one kernel would have too many operations, arrays or numbers": (repeat(sines), X),
}


@pytest.mark.parametrize("reason", ENDINGS)
def test_why_a_region_ends(reason):
    assert reasons("region", *ENDINGS[reason])[:1] == [reason]


@pytest.mark.parametrize("reason", STEPWISE)
def test_why_a_scan_runs_step_by_step(reason):
    assert reasons("loop", *STEPWISE[reason])[:1] == [reason]


def test_a_sum_that_nothing_reads_is_not_blamed():
    def f(x):
        return lm.exp(x).sum(0), lm.sin(lm.exp(x)[:500])

    assert reasons("region", f, X) == ["the batch changes"]


def test_a_scan_names_the_operation_to_blame():
    text, line = lm.explain(repeat(add_pairs), X, X), add_pairs.__code__.co_firstlineno + 1
    assert re.search(f"runs step by step as .*, at matmul in test_reasons.py:{line}\n", text)


def test_a_number_is_not_taken_for_a_batch():
    def f(x, rows):
        return lm.exp(x) + lm.take(lm.zeros_like(x), rows, axis=0)

    assert reasons("region", f, X, ROWS) == ["an array filled with one number has to be in memory"]


def test_following_the_advice_fuses_the_scan():
    before = STEPWISE["it stacks a sum over the batch"]
    assert "to fuse more, stack the terms, and sum them after the scan" in lm.explain(*before)

    def after(x):
        return lm.scan(lambda h, t: (lm.sin(h * t), h), x, STEPS)[1].sum(1)

    assert reasons("loop", after, X) == []


def test_fusion_that_is_off_is_the_reason():
    lm.configure(fusion="off")
    assert reasons("region", lambda x: lm.sin(lm.exp(x)).sum(1), X) == ["fusion is off"] * 2
    assert reasons("loop", repeat(lm.sin), X) == ["fusion is off"]


@pytest.mark.gpu
def test_a_transfer_ends_a_region():
    assert reasons("region", lambda x: lm.to_device(lm.exp(x)), X) == ["the device changes"]


def test_the_manual_lists_every_reason():
    source = (ROOT / "src/schedule/analysis/reasons.c").read_text()
    causes = re.findall(r'\(lam_advice\)\{\s*"(.*?)"', source)
    page = (ROOT / "docs/fusion.md").read_text()
    assert {*ENDINGS, *STEPWISE} <= set(causes)
    assert [cause for cause in causes if f"| {cause} |" not in page] == []
