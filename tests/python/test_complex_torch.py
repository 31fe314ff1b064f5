"""Complex tensors in PyTorch's autograd, by its own checks and against its own functions."""

import pytest

import lamina as lm
from complex_cases import draw

torch = pytest.importorskip("torch")
la = lm.linalg


def gram(a):
    return a @ a.mH + torch.eye(3, device=a.device)


FUNCTIONS = {
    "elementwise": lambda a: lm.exp(a) / lm.sqrt(lm.conj(a)),
    "parts": lambda a: (lm.abs(a), lm.angle(a), lm.real(a), lm.imag(a)),
    "from reals": lambda a: lm.multiply(lm.astype(a.real, "complex128"), a.imag),
    "products": lambda a: lm.vecdot(lm.matmul(a, a.mH), a),
    "cholesky": lambda a: la.cholesky(gram(a)),
    "trsm": lambda a: la.trsm(gram(a), a),
    "solve": lambda a: (la.solve(a, a.mH), la.inv(a)),
    "determinants": lambda a: (la.det(a), *la.slogdet(a)),
    "qr": lambda a: tuple(la.qr(a[..., :2])),
    "eigh": lambda a: tuple(la.eigh(gram(a))),
    "svd": lambda a: tuple(la.svd(a[..., :2], full_matrices=False)),
    "pinv": lambda a: la.pinv(a[..., :2]),
    "a program": lm.compile(lambda a: la.solve(a.mH @ a + lm.eye(3), a.mH) * abs(a)),
}


@pytest.fixture
def a(device):
    return torch.tensor(draw(0, 2, 3, 3), device=device, requires_grad=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradcheck(a, name):
    torch.manual_seed(0)
    assert torch.autograd.gradcheck(FUNCTIONS[name], a, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(FUNCTIONS[name], a, fast_mode=True)


def loss(xp, a):
    return xp.sum(xp.abs(xp.linalg.solve(a, xp.sin(a.mH))))


@pytest.mark.parametrize(
    "transform",
    [
        torch.func.grad,
        lambda f: torch.vmap(torch.func.grad(f)),
        lambda f: lambda a: torch.func.jvp(torch.func.grad(f), (a,), (a.conj(),)),
    ],
)
def test_transforms_give_what_pytorch_does(a, transform):
    ours, theirs = (transform(lambda a, xp=xp: loss(xp, a))(a.detach()) for xp in (lm, torch))
    torch.testing.assert_close(ours, theirs)


def test_laminas_own_gradient_is_pytorchs(a):
    [want] = torch.autograd.grad(loss(torch, a), a)
    torch.testing.assert_close(lm.grad(lambda a: loss(lm, a))(a.detach()), want)


def test_within_torch_compile(a):
    program = lm.compile(lambda a: loss(lm, a))
    fast = torch.compile(lambda a: program(a * 1j), backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(*(torch.autograd.grad(y, a) for y in (fast(a), loss(torch, a * 1j))))
