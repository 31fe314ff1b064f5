"""Seeded loops that count, index and print. The passes must change no result, failure or line."""

import contextlib
import io
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm

N = 3
PLACES = [
    lambda t, extent: t,
    lambda t, extent: -1 - t,
    lambda t, extent: 2 * t,
    lambda t, extent: t % 2,
    lambda t, extent: t + extent - 2,  # soon out of range
    lambda t, extent: lm.minimum(t + 3, extent - 1),
    lambda t, extent: t + np.arange(2),
    lambda t, extent: 0 * t + np.array([1, 1]),
    lambda t, extent: np.array([2, 0]),
    lambda t, extent: lm.asarray(np.array([3, 0, 2, 2, 1, 0]))[t],
]
# Each value has the shape (N,) or (batch, N).
WORK = [
    lambda a, b: lm.sin(a) + b,
    lambda a, b: a * b / 2 - 0.0,
    lambda a, b: lm.where(a > 0, a, -b),
    lambda a, b: lm.concat([a[..., :0], a[..., ::-1]], axis=-1) + a[..., :0] @ np.ones((0, N)),
    lambda a, b: a + lm.cos(a[..., None] * np.arange(12.0)).mean(-1),
    lambda a, b: a @ spread(b) / 4,
    lambda a, b: lm.linalg.solve(spread(b), a.T).T,
    lambda a, b: lm.linalg.trsm(lm.linalg.cholesky(spread(b)), a.reshape(-1, N).T).T.reshape(
        a.shape
    ),
    lambda a, b: a @ lm.linalg.cholesky(spread(b) - 1.99 * np.eye(N) - 0.02 * b.mean() * np.eye(N)),
]


def spread(x):
    x = lm.tanh(x if x.ndim == 1 else x[0])
    return x[:, None] * x + 2 * np.eye(N)


def like(x, carry):
    return x.mean(0) if x.ndim > carry.ndim else lm.broadcast_to(x, carry.shape)


def read(choose, table, t):
    place = choose.choice(PLACES)(t, table.shape[-2])
    found = table[..., place, :]
    return found.sum(-2) if place.ndim else found


def updated(choose, table, t, x):
    place, method = choose.choice(PLACES)(t, table.shape[-2]), choose.choice(["set", "add", "max"])
    x = like(x, table[..., 0, :])
    x = x[..., None, :] * np.array([[1.0], [-2.0]]) if place.ndim else x
    if choose.random() < 0.3:
        return table + getattr(lm.zeros_like(table).at[..., place, :], method)(x)
    return getattr(table.at[..., place, :], method)(x)


def body(choose, made, tables, counters, kept, depth):
    """Adds to what is made, and gives the tables that are kept."""
    for _ in range(choose.randint(1, 4)):
        luck, a, b, t = choose.random(), *choose.choices(made, k=2), choose.choice(counters)
        if luck < 0.35:
            made.append(a + read(choose, choose.choice(tables + kept * (luck < 0.1)), t))
        elif luck < 0.42:
            lm.debug.print("{} {}", t, a.sum() > 0.123)
        elif luck < 0.55 and depth == 0:
            made.append(loop(choose.random(), made, tables, counters, 1)[0])
        else:
            made.append(choose.choice(WORK)(choose.choice(made[-2:]), b))
    return [updated(choose, x, choose.choice(counters), choose.choice(made[-3:])) for x in kept]


def loop(seed, values, tables, counters=(), depth=0):
    choose = random.Random(seed)
    length, start = choose.choice([0, 1, 1, 2, 3, 3, 5, 5]), choose.choice([0, 0, 1])
    first = (
        choose.choices(values, k=choose.randint(1, 3)),
        choose.choices(tables, k=choose.randint(0, 2)),
    )

    def step(state, own):
        choose, (carries, kept) = random.Random(seed + 1), state
        made = [*choose.choices(values, k=2), *carries]
        kept = body(choose, made, tables, [*counters, *own], kept, depth)
        following = [
            like(lm.tanh(choose.choice(made[-2:])), c) / 2 + choose.choice([c / 2, 0.1])
            for c in carries
        ]
        return (following, kept), choose.choices(made, k=choose.randint(0, 3))

    def counted(state, t):
        inner, ys = step(state[0], [t, state[1]])
        return (inner, state[1] + 1), ys

    if choose.random() < 0.3:
        last, ys = lm.fori_loop(start, start + length, lambda t, s: step(s, [t])[0], first), []
    else:
        (last, _), ys = lm.scan(
            counted, (first, np.int32(start)), lm.arange(length), reverse=choose.random() < 0.4
        )
    if ys and choose.random() < 0.6:  # a second loop, which slices the first
        total, _ = lm.scan(
            lambda c, y: (lm.sin(c) + like(sum(y), c), None), last[0][0], ys, reverse=True
        )
        return [total, *last[1]]
    return [last[0][0], *(x for x in (*last[0][1:], *last[1], *ys) if choose.random() < 0.7)]


def program_and_arguments(seed):
    choose, draw = random.Random(seed), np.random.default_rng(seed)
    batch, extent = choose.choice([2, 70, 70]), choose.choice([6, 6, 60])
    args = [draw.uniform(-1, 1, s) for s in [(N,), (batch, N), (extent, N), (batch, extent, N)]]

    def plain(*args):
        return loop(seed + 0.5, args[:2], list(args[2:]))

    def total(*args):
        return sum(lm.sin(y).sum() for y in plain(*args))

    def mapped(a, b, *tables):
        return lm.vmap(lambda b: plain(a, b, *tables))(lm.stack([b, -b]))

    def guarded(*args):
        return [lm.cond(args[0][0] > 0, lambda: total(*args), lambda: args[0].sum())]

    def tangents(*args):
        return lm.jvp(plain, args, args)[1]

    gradients = lm.grad(total, (0, 1, 2, 3))
    return lm.compile(
        choose.choice([plain, plain, mapped, guarded, tangents, gradients, gradients])
    ), args


def outcome(program, args, check):
    """The results, the failure and the lines."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        try:
            return program(*args, check=check), None, text.getvalue()
        except (IndexError, np.linalg.LinAlgError) as error:
            return [], repr(error), text.getvalue()


@pytest.mark.parametrize("seed", range(60))
def test_the_passes_change_nothing(seed):
    program, args = program_and_arguments(seed)
    lm.configure(checkpoint="always" if seed % 3 == 0 else "auto")
    for check in True, False:
        lm.configure(rewrites="off")
        expected = outcome(program, args, check)
        lm.configure(rewrites="on")
        program.explain(*args, check=check)  # verifies the graph after each pass
        found = outcome(program, args, check)
        assert found[1:] == expected[1:]
        for ours, theirs in zip(found[0], expected[0], strict=True):
            assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10, strict=True)
