"""Seeded programs on small matrices that are stacked from entries, many of them zeros and ones."""

import numpy as np

import lamina as lm
from guard_pages import beside_guard

SPECIALS = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]


def stacked(rng, a, b):
    n = a.shape[-1]

    def entry():
        if rng.random() < 0.5:
            return lm.full_like(a[:, 0, 0], rng.choice([0.0, 0.0, 1.0, -1.0, 0.3]))
        return (a, b)[rng.integers(2)][:, rng.integers(n), rng.integers(n)]

    return lm.stack([lm.stack([entry() for _ in range(n)], -1) for _ in range(n)], -2)


def factor(a):
    return lm.linalg.cholesky(a @ a.mT + lm.eye(a.shape[-1], dtype=a.dtype))


def looped(a, b):
    """The carries change places, and one is stacked from before it changes."""
    (a, b), past = lm.scan(lambda c, t: ((c[1].mT, lm.sin(c[0] @ c[1] + t)), c[0]), (a, b), a[:3])
    return a + b * past.mean(0)


def halved(a):
    def is_large(m):
        return abs(m).max() > 0.1

    return lm.vmap(lambda m: lm.while_loop(is_large, lambda m: lm.tanh(m @ m.mT) / 8, m))(a)


def regular(a):
    """It needs its rows exchanged."""
    return lm.tanh(a) / a.shape[-1] + 2 * lm.eye(a.shape[-1], dtype=a.dtype)[::-1]


def along_series(rng, a, b):
    """A long scan with no batch."""
    links = [SMOOTH[i] for i in rng.integers(OF_EACH_MATRIX, size=2)]
    seed = rng.integers(1000)

    def step(carry, x):
        same = np.random.default_rng(seed)
        carry = lm.tanh(links[0](same, carry, x[None]) + links[1](same, x[None], carry)) / 4
        return carry, carry[0]

    last, past = lm.scan(step, b[:1], a[np.arange(70) % len(a)], reverse=bool(rng.integers(2)))
    return b * last + past[rng.integers(70)]


def pairs(a, b):
    """Over two batch axes, along each of which an operand is broadcast."""
    stack = a[:, None] + 0 * b
    return lm.tanh(lm.linalg.solve(regular(stack), b) @ a[:, None]).mean(0)


# These round alike however they are run, so they may jump, and are given special values.
EXACT = [
    lambda rng, a, b: stacked(rng, a, b),
    lambda rng, a, b: a + b.mT,
    lambda rng, a, b: -a - b[:, :1],
    lambda rng, a, b: a * b[:, :, :1],
    lambda rng, a, b: a / b.mT,
    lambda rng, a, b: lm.sqrt(abs(a)) * lm.sign(b.mT),
    lambda rng, a, b: lm.maximum(a, b.mT) - lm.minimum(a.mT, b),
    lambda rng, a, b: lm.where((a < b) | (a.mT >= 1) & ~(b == 0), a, -b.mT),
    lambda rng, a, b: lm.where(lm.isfinite(a) ^ (a.mT != b), b, lm.isnan(b.mT) * a),
    lambda rng, a, b: lm.where(lm.isinf(a) | (a <= b.mT), lm.floor(b), a > b),
    lambda rng, a, b: a.max(-1, keepdims=True) - b.min(-2, keepdims=True),
    lambda rng, a, b: lm.tril(a) + lm.triu(b.mT, 1),
    lambda rng, a, b: lm.fmod(a, b.mT) + lm.fmod(b.mT, a),
]

# These keep their results near 1.
SMOOTH = [
    lambda rng, a, b: stacked(rng, a, b),
    lambda rng, a, b: stacked(rng, a, b) @ b / a.shape[-1],
    lambda rng, a, b: (a @ b.mT - b) / a.shape[-1],
    lambda rng, a, b: lm.sin(a @ a.mT) * b,
    lambda rng, a, b: a / (1 + (b * b).sum(-1, keepdims=True)),
    lambda rng, a, b: lm.exp(-a * a) * lm.atan2(b, 2 + a.mT**2),
    lambda rng, a, b: lm.linalg.cho_solve(factor(a), b),
    lambda rng, a, b: factor(a).mT @ b / a.shape[-1],
    lambda rng, a, b: lm.grad(lambda a: lm.cos(a @ stacked(rng, a, b)).sum())(a) / a.shape[-1],
    lambda rng, a, b: lm.linalg.solve(regular(a), b) + lm.linalg.inv(regular(b)).mT,
    lambda rng, a, b: lm.linalg.solve_triangular(regular(a)[:, ::-1], b, lower=rng.random() < 0.5),
    lambda rng, a, b: lm.grad(lambda a: (lm.linalg.solve(regular(a), b) ** 2).sum())(a),
    lambda rng, a, b: lm.grad(lambda a: lm.linalg.sumlogdiag(factor(a)).sum())(a) + b,
    lambda rng, a, b: lm.sin(a) * lm.cos(a) / (1 + lm.linalg.sumlogdiag(factor(b)))[:, None, None],
    lambda rng, a, b: a * lm.cos(b).mean(0),
    lambda rng, a, b: a * (lm.sin(a @ b) * b).mean() + (a @ b)[:, :1].mean(0),
    along_series,
    lambda rng, a, b: a + pairs(a, b[: rng.choice([3, 25])]).mean(0),
    lambda rng, a, b: lm.concat([a[:, 1:], b[:, :1]], 1),
    lambda rng, a, b: looped(a, b),
    lambda rng, a, b: b + halved(a),
]
OF_EACH_MATRIX = 14  # the first links, which need no batch


def laid_out(rng, x):
    """The same numbers, with any order of axes, gaps and directions, beside a guard page."""
    if rng.random() < 0.4:
        return beside_guard(x, rng.random() < 0.7)
    order = rng.permutation(x.ndim)
    steps = rng.choice([1, 1, 1, 2, -1], x.ndim)
    spans = np.array(x.shape)[order] * abs(steps) + rng.choice([0, 0, 1], x.ndim)
    room = beside_guard(np.zeros(spans, x.dtype), rng.random() < 0.7)
    ends = tuple(slice(-n, None) for n in np.array(x.shape)[order])
    view = room[tuple(slice(None, None, step) for step in steps)][ends].transpose(order.argsort())
    view[...] = x
    return view


def results_of(seed, dtype, backend=None):
    """An even seed's are exact. The program is built anew, so it is planned anew."""
    rng = np.random.default_rng(seed)
    links, n = (EXACT, SMOOTH)[seed % 2], rng.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 9])
    shapes = [(rng.choice([5, 64, 256, 333]), n, n)] * 2 + [(n, n)]
    operands = [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]
    for x in operands if links is EXACT else ():
        x[...] = np.where(rng.random(x.shape) < 0.1, rng.choice(SPECIALS, x.shape), x)

    views = [laid_out(rng, x) for x in operands]

    def program(a, b, shared):
        made = [a, b * shared]
        for _ in range(8):
            first, second = (made[i] for i in rng.integers(-min(len(made), 4), 0, 2))
            made.append(links[rng.integers(len(links))](rng, first, second))
        return made[-1], made[-2], made[5], made[-3][:, 0, : rng.integers(1, n + 1)]

    compiled = lm.compile(program)
    results = backend.call(compiled, *operands) if backend else compiled(*views)
    return np.concatenate([y.ravel() for y in results])
