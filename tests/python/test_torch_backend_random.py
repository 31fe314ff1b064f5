"""Seeded programs on batches of 3 x 3 matrices agree with eager PyTorch, and so do their gradients.

LAMINA_TORCH_PROGRAMS sets how many there are. With LAMINA_TORCH_REST=inductor, that has the rest.
"""

import os
import random

import pytest

from torch_backend import assert_agrees, compiled, draw, taking_everything, torch

la, nn = torch.linalg, torch.nn.functional


def definite(a):
    return a @ a.mT + torch.diag(torch.arange(1, 4, dtype=a.dtype, device=a.device))


def eye(like):
    return torch.eye(3, device=like.device)


def assigned(a, b):
    a = a.clone()
    a[..., 1, ::2] = b[..., 0, 1:]
    a.diagonal(0, -2, -1).add_(b[..., 2])
    return a


def spectral(a, b):
    w, v = la.eigh(definite(a))
    return v * w.log()[..., None, :] @ v.mT


# Each takes two arrays of matrices, which may have different batches.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b.mT,
    lambda a, b: a @ b,
    lambda a, b: a.mT @ b @ a,
    lambda a, b: a / (1 + b * b),
    lambda a, b: torch.einsum("...ij,...kj,...k->...ik", a, b, b[..., 0]),
    lambda a, b: torch.where(a > 0.1, a, b.sin()),
    lambda a, b: a.softmax(-1) + b.logsumexp(-2, True),
    lambda a, b: a.tril() - b.triu(1).flip(-1),
    lambda a, b: torch.stack([a[..., 0], a[..., 2, :].cos(), a.sum(-1)], -1),
    lambda a, b: torch.stack([a, a.exp()]).prod(0),
    lambda a, b: a[..., [2, 0, 0], :] + b.roll(1, -1),
    lambda a, b: a - a.mean(0),
    lambda a, b: a.flatten(-2).cumsum(-1).view(a.shape),
    lambda a, b: a * b.max(-1, True).values,
    lambda a, b: a.gather(-1, a.argsort(-1)),
    lambda a, b: la.cross(*torch.broadcast_tensors(a, b)),
    lambda a, b: nn.normalize(a + 2, dim=-1) + nn.pad(b[..., 1:], (1, 0)),
    lambda a, b: a * (b > 0).sum(-1, True),
    lambda a, b: assigned(*torch.broadcast_tensors(a, b)),
    lambda a, b: la.cholesky(definite(a)),
    lambda a, b: torch.cholesky_solve(b, la.cholesky(definite(a), upper=True), upper=True),
    lambda a, b: la.solve(*torch.broadcast_tensors(a + 4 * eye(a), b)),
    lambda a, b: la.solve_triangular(definite(a), b, upper=False, left=False),
    lambda a, b: la.inv(definite(a)) @ b,
    lambda a, b: b * la.det(a + eye(a))[..., None, None],
    lambda a, b: b + la.slogdet(definite(a).mT)[1][..., None, None],
    lambda a, b: b * la.svdvals(definite(a))[..., None],
    spectral,
    lambda a, b: torch.fft.fft(a).real,
    lambda a, b: torch.special.i0(a),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("LAMINA_TORCH_PROGRAMS", 3))))
def test_a_program(device, seed):
    rng = random.Random(seed)
    batch = rng.choice([(5,), (300,), (4, 70), (70, 4)])
    args = [
        draw(*shape, 3, 3, seed=i).to(device) for i, shape in enumerate([batch, batch[-1:], ()])
    ]
    args = [(x.mT if rng.random() < 0.3 else x).requires_grad_() for x in args]
    steps = [(rng.choice(STEPS), rng.randrange(i), rng.choice([0, i - 1])) for i in range(3, 9)]

    def f(*args):
        values = [x.tanh() for x in args]
        for step, i, j in steps:
            values.append(step(values[j], values[i]).tanh())
        return values[-1], values[-2][..., 0], sum(x.sum() for x in values)

    options = {"rest": os.environ.get("LAMINA_TORCH_REST", "eager")}
    with taking_everything():
        runs = assert_agrees(compiled(f, dynamic=seed % 6 == 5, options=options), f, *args)
    assert runs.calls
    assert not runs.fallbacks
