"""Seeded programs for one problem, under random stacks of vmap, grad, scan and compile."""

import random

import numpy as np
import pytest

import lamina as lm
from mapped import assert_same
from random_programs import STEPS


def looped(f, in_axes, out_axis):
    """vmap as a Python loop, which a trace unrolls."""

    def mapped(*args):
        pairs = list(zip(args, in_axes, strict=True))
        [size] = {x.shape[axis] for x, axis in pairs if axis is not None}
        items = (
            [x if axis is None else lm.moveaxis(x, axis, 0)[k] for x, axis in pairs]
            for k in range(size)
        )
        return lm.stack([f(*item) for item in items], out_axis)

    return mapped


def in_a_scan(xp, scan, f):
    """f twice over, where the first result moves the first argument."""

    def twice(first, *rest):
        def step(carry, weight):
            y = f(carry, *rest)
            return carry + weight * xp.tanh(y.mean()), y

        return scan(step, first, xp.asarray([0.1, 0.2]))[1][1]

    return twice


def stacked(seed, f, shapes, xp, vmap, grad, scan, compile):
    """f under one to three transforms, of which a vmap is one; and the arguments for that."""
    rng, shapes = random.Random(seed), [list(shape) for shape in shapes]
    transforms = [
        "vmap",
        *rng.choices(["vmap", "grad", "grad", "scan", "compile"], k=rng.randint(0, 2)),
    ]
    rng.shuffle(transforms)
    for transform in transforms:
        if transform == "vmap":
            size, sure = rng.randint(1, 3), rng.randrange(len(shapes))
            in_axes = tuple(
                rng.randint(-len(shape) - 1, len(shape))
                if i == sure or rng.random() < 0.5
                else None
                for i, shape in enumerate(shapes)
            )
            for shape, axis in zip(shapes, in_axes, strict=True):
                if axis is not None:
                    shape.insert(axis % (len(shape) + 1), size)
            f = vmap(f, in_axes, rng.choice([0, -1]))
        elif transform == "grad":
            f = grad(lambda *xs, f=f: xp.sin(f(*xs)).sum(), rng.randrange(len(shapes)))
        else:
            f = in_a_scan(xp, scan, f) if transform == "scan" else compile(f)
    return f, [np.random.default_rng([seed, i]).uniform(-1, 1, x) for i, x in enumerate(shapes)]


def draw(seed, steps):
    """A function of two matrices, a vector and a third matrix; and their shapes."""
    rng = random.Random(f"body {seed}")
    n, plan = rng.randint(2, 4), [(rng.choice(steps), rng.randrange(i + 2)) for i in range(3)]

    def program(tanh, a, b, x, w):
        made = [a, b]
        for step, other in plan:
            made.append(tanh(step(made[-1], made[other], x, w)))
        return made[-1]

    return program, [(n, n), (n, n), (n,), (n, n)]


@pytest.mark.parametrize("seed", range(120))
def test_against_a_loop(somewhere, seed):
    program, shapes = draw(seed, STEPS)

    def result(vmap):
        transforms = vmap, lm.grad, lm.scan, lm.compile
        f, args = stacked(seed, lambda *xs: program(lm.tanh, *xs), shapes, lm, *transforms)
        return somewhere.call(lm.compile(f), *args)

    assert_same([result(lm.vmap)], [result(looped)], rtol=1e-9)


# Each takes two long vectors, a tall matrix and a third vector, and gives a long vector.
LONG_STEPS = [
    lambda a, b, x, w: (a - a.mean()) / b.std(),
    lambda a, b, x, w: lm.special.softmax(a * w) * len(a),
    lambda a, b, x, w: a - lm.max(b + w) + lm.argmin(w) / len(w),
    lambda a, b, x, w: lm.cumsum(a * b) / 8,
    lambda a, b, x, w: lm.sort(a + w) * b,
    lambda a, b, x, w: x @ lm.sin(a @ x),
    lambda a, b, x, w: x @ lm.linalg.solve((x.T * b**2) @ x + lm.eye(3), a @ x),
    lambda a, b, x, w: lm.concatenate([lm.diff(a), b[:1]]) / lm.linalg.norm(a),
    lambda a, b, x, w: a[lm.argsort(w)] * lm.sum(w > 0) / len(w),
    lambda a, b, x, w: lm.exp(-((a[:, None] - b) ** 2)).mean(1),
    lambda a, b, x, w: lm.scan(lambda c, t: (lm.sin(c) - t * c.mean() * b, None), a, w[:3])[0],
]


@pytest.mark.parametrize("seed", range(40))
def test_long_cores_against_a_loop(somewhere, seed):
    program, n = draw(seed, LONG_STEPS)[0], (49, 100, 256, 300)[seed % 4]

    def result(vmap):
        shapes, transforms = [(n,), (n,), (n, 3), (n,)], (vmap, lm.grad, lm.scan, lm.compile)
        f, args = stacked(seed, lambda *xs: program(lm.tanh, *xs), shapes, lm, *transforms)
        return somewhere.call(lm.compile(f), *args)

    assert_same([result(lm.vmap)], [result(looped)], rtol=1e-9)


def steps_in(xp):
    """As random_programs has them, in what JAX spells alike."""

    def definite(a):
        return a @ a.T + xp.eye(len(a))

    def updated(a, b, x, w):
        return a.at[xp.argmax(x)].set(b[0]).at[:, xp.argsort(x) // 2].add(w)

    return [
        lambda a, b, x, w: w @ a @ w.T + b,
        lambda a, b, x, w: xp.where(a > b, xp.sin(a), b / (2 + x * x)),
        lambda a, b, x, w: a - xp.max(b, axis=0) + xp.mean(w) * xp.cumsum(x),
        lambda a, b, x, w: xp.einsum("ii,jk,k->jk", w, a, x) + xp.tril(b),
        lambda a, b, x, w: xp.concatenate([a[1:], x[None]]).T.reshape(-1)[::-1].reshape(a.shape),
        lambda a, b, x, w: xp.sort(a + w, axis=0) * b[xp.argmin(x)],
        lambda a, b, x, w: xp.take_along_axis(a, xp.argsort(w), 1),
        updated,
        lambda a, b, x, w: xp.linalg.cholesky(definite(a)) @ b,
        lambda a, b, x, w: xp.linalg.solve(definite(w), x) * a,
        lambda a, b, x, w: xp.linalg.inv(definite(a)) * xp.linalg.slogdet(definite(w))[1],
        lambda a, b, x, w: xp.linalg.svdvals(a + w) * b,
    ]


@pytest.mark.parametrize("seed", range(24))
def test_against_jax(somewhere, seed):
    jax = pytest.importorskip("jax")

    def spelled(xp, *transforms):
        program, shapes = draw(seed, steps_in(xp))
        return stacked(seed, lambda *xs: program(xp.tanh, *xs), shapes, xp, *transforms)

    ours, args = spelled(lm, lm.vmap, lm.grad, lm.scan, lm.compile)
    theirs, _ = spelled(jax.numpy, jax.vmap, jax.grad, jax.lax.scan, jax.jit)
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        want = np.asarray(jax.jit(theirs)(*args))
    assert_same([somewhere.call(lm.compile(ours), *args)], [want], rtol=1e-9)
