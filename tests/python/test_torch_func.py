"""Operations and programs under PyTorch's transforms, against its own functions under the same."""

import numpy as np
import pytest

import lamina as lm
from test_gradients import CASES

torch = pytest.importorskip("torch")
func, forward_ad, assert_close = torch.func, torch.autograd.forward_ad, torch.testing.assert_close
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


def layer(xp, x, w):
    low = xp.linalg.cholesky(x @ x.mT + w @ w.mT)
    return xp.sin(low) @ w


@pytest.fixture(params=["operations", "program"])
def ours(request):
    def f(x, w):
        return layer(lm, x, w)

    return f if request.param == "operations" else lm.compile(f)


def theirs(x, w):
    return layer(torch, x, w)


@pytest.fixture
def args(device):
    torch.manual_seed(0)
    return tuple(torch.randn(2, 3, dtype=torch.float64, device=device) for _ in range(2))


def total(f):
    return lambda *args: f(*args).square().sum()


def stacked(x, axis=0):
    return torch.stack([x, x.cos(), 2 * x, x + 1], axis)


def pushed(f):
    return lambda x, w: func.jvp(f, (x, w), (w.exp(), x * x))


def dual(f, x, w):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(f(forward_ad.make_dual(x, w), w)))


def dual_through_backward(f, x, w):
    with forward_ad.dual_level():
        x = forward_ad.make_dual(x.clone().requires_grad_(), w)
        return forward_ad.unpack_dual(torch.autograd.grad(total(f)(x, w), x)[0]).tangent


def backward_through(g, x, w):
    w = w.clone().requires_grad_()
    return torch.autograd.grad(g(x, w).sin().sum(), w)


def vmap_of_backward(f, x, w):
    y = f(x := x.clone().requires_grad_(), w)
    return torch.vmap(lambda u: torch.autograd.grad(y, x, u, retain_graph=True))(stacked(w))


functional = torch.autograd.functional
TRANSFORMS = {
    "grad": lambda f, x, w: func.grad_and_value(total(f), (0, 1))(x, w),
    "vjp": lambda f, x, w: func.vjp(f, x, w)[1](w),
    "jvp": lambda f, x, w: pushed(f)(x, w),
    "jacrev": lambda f, x, w: func.jacrev(f, (0, 1))(x, w),
    "jacfwd": lambda f, x, w: func.jacfwd(f, 1)(x, w),
    "hessian": lambda f, x, w: func.hessian(total(f), (0, 1))(x, w),
    "jacfwd twice": lambda f, x, w: func.jacfwd(func.jacfwd(f))(x, w),
    "jacrev twice": lambda f, x, w: func.jacrev(func.jacrev(f), 1)(x, w),
    "jacrev of jacfwd": lambda f, x, w: func.jacrev(func.jacfwd(f))(x, w),
    "jvp of jvp of grad": lambda f, x, w: pushed(pushed(func.grad(total(f))))(x, w),
    "linearize": lambda f, x, w: func.linearize(f, x, w)[1](w, x),
    "vmap": lambda f, x, w: torch.vmap(f, (2, None), 1)(stacked(x, 2), w),
    "vmap of one": lambda f, x, w: torch.vmap(f)(x[None], w[None]),
    "vmap in chunks": lambda f, x, w: torch.vmap(f, chunk_size=3)(stacked(x), stacked(w)),
    "vmap of nothing": lambda f, x, w: torch.vmap(lambda s: s * f(x, w))(x[0]),
    "vmap twice": lambda f, x, w: torch.vmap(torch.vmap(f, (0, None)), (None, 1))(
        stacked(x), stacked(w, 1)
    ),
    "vmap of grad": lambda f, x, w: torch.vmap(func.grad(total(f), 1), (0, None))(stacked(x), w),
    "grad of vmap": lambda f, x, w: func.grad(total(torch.vmap(f, (0, None))), 1)(stacked(x), w),
    "backward of vmap": lambda f, x, w: backward_through(torch.vmap(f, (0, None)), stacked(x), w),
    "backward of grad": lambda f, x, w: backward_through(func.grad(total(f)), x, w),
    "vmap of backward": vmap_of_backward,
    "dual": dual,
    "dual through backward": dual_through_backward,
    "vectorized jacobian": lambda f, x, w: functional.jacobian(f, (x, w), vectorize=True),
    "vectorized forward": lambda f, x, w: functional.jacobian(
        f, (x, w), vectorize=True, strategy="forward-mode"
    ),
    "vectorized hessian": lambda f, x, w: functional.hessian(total(f), (x, w), vectorize=True),
}


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_agrees_with_pytorch(ours, args, name):
    assert_close(TRANSFORMS[name](ours, *args), TRANSFORMS[name](theirs, *args))


@pytest.mark.parametrize("name", list(CASES)[3::8])
def test_pytorchs_own_checks_of_forward_mode_and_of_batches(device, name):
    f, args = CASES[name]
    args = [torch.tensor(np.array(x, np.float64), device=device, requires_grad=True) for x in args]
    checks = "check_forward_ad", "check_batched_grad", "check_batched_forward_grad"
    torch.manual_seed(0)
    options = dict.fromkeys(checks, True) | {"fast_mode": True, "atol": 1e-7, "rtol": 1e-5}
    assert torch.autograd.gradcheck(lm.compile(f), args, **options)


def test_the_function_is_called_once_for_every_transform(args):
    calls = []
    program = lm.compile(lambda x, w: calls.append(x) or layer(lm, x, w))
    for name in "hessian", "vmap of grad", "jacfwd twice", "dual", "vmap twice":
        TRANSFORMS[name](program, *args)
    assert len(calls) == 1


def test_lamina_transforms_and_loops_take_part(args):
    def halved(x):
        return lm.while_loop(lambda x: lm.sum(x * x) > 1, lambda x: x / 2, x, max_steps=8)

    def ours(x):
        last, _ = lm.scan(lambda c, row: (c * row, None), x[0], x)
        return lm.grad(lambda y: lm.sum(y**3))(last) + lm.vjp(lm.sin, x)[1](x)[0] + halved(x)

    def theirs(x):
        scale = 0.5 ** torch.log2(x.detach().norm()).ceil().clamp(min=0)
        return 3 * (x[0] * x.prod(0)) ** 2 + x.cos() * x + x * scale

    for transform in torch.vmap, lambda f: torch.vmap(func.jacfwd(f)), func.jacrev:
        x = args[0] if transform is func.jacrev else stacked(args[0])
        assert_close(transform(ours)(x), transform(theirs)(x))


def test_numbers_constants_and_integer_results(args):
    x, w = args

    @lm.compile
    def f(x, scale, shift):
        return x * scale * w.exp() + shift, lm.argmax(x), x > 0

    shift = np.arange(3.0) if x.is_cpu else torch.arange(3.0, device=x.device)
    (y, index, _), (tangent, _, _) = func.jvp(lambda x: f(x, 2, shift), (x,), (w,))
    assert_close(y, 2 * x * w.exp() + torch.as_tensor(shift))
    assert_close((index, tangent), (x.argmax(), 2 * w * w.exp()))
    assert_close(torch.vmap(f, (0, None, None))(stacked(x), 2, shift)[2], stacked(x) > 0)


def test_a_result_that_the_items_share_is_not_repeated(args):
    x, w = args
    f = lm.compile(lambda x, w: (x * w, lm.exp(w)))
    assert_close(torch.vmap(f, (0, None), (0, None))(stacked(x), w), (stacked(x) * w, w.exp()))
    assert_close(torch.vmap(f, (0, None))(stacked(x), w)[1], w.exp().expand(4, 2, 3))


def test_lstsq_does_not_ask_for_an_items_rank(args):
    a, b = stacked(args[0].mT), stacked(args[1].mT)
    assert_close(torch.vmap(lm.linalg.lstsq)(a, b), lm.linalg.lstsq(a, b))


def test_a_failed_item_is_named(device):
    a = torch.stack([torch.eye(2), torch.eye(2), -torch.eye(2)]).to(device)
    with pytest.raises(lm.FailedMatrixError) as caught:
        torch.vmap(lm.linalg.cholesky)(a)
    assert caught.value.index == (2,)
    lows = torch.vmap(lambda a: lm.linalg.cholesky(a, check=False))(a)
    assert lows.isnan().flatten(1).any(1).tolist() == [False, False, True]


@pytest.mark.parametrize("jacobian", [func.jacfwd, func.jacrev])
def test_a_computed_matrix_may_move_in_a_skew_direction(device, jacobian):
    p = torch.zeros(2, 3, 3, dtype=torch.float64, device=device)
    ours, theirs = (
        jacobian(torch.vmap(lambda p, f=f: f(p - p.mT)))(p)
        for f in (lm.linalg.expm, torch.matrix_exp)
    )
    assert_close(ours, theirs)


def test_custom_rules_hold_in_each_mode(args):
    x, w = args
    steep, clipped = lm.custom_jvp(lm.round), lm.custom_vjp(lambda x: 1 * x)
    steep.defjvp(lambda primals, tangents: (steep(*primals), 3 * tangents[0]))
    clipped.defvjp(lambda x: (1 * x, None), lambda _, u: (lm.clip(u, -1, 1),))
    assert_close(func.jvp(steep, (x,), (w,))[1], 3 * w)
    assert_close(torch.vmap(func.grad(lambda x: steep(x).sum()))(x), torch.full_like(x, 3))
    assert_close(torch.vmap(func.grad(lambda x, w: clipped(x) @ w))(x, w), w.clamp(-1, 1))
    with pytest.raises(ValueError, match="forward mode cannot go through a custom_vjp"):
        func.jvp(clipped, (x,), (w,))


@pytest.mark.parametrize("size", [3, 100_000])
@pytest.mark.parametrize("wrap", [lm.compile, lm.grad])
@pytest.mark.parametrize(
    "transform",
    [torch.vmap, func.grad, lambda f: lambda x: func.jvp(f, (x,), (x,))],
    ids=["vmap", "grad", "jvp"],
)
def test_a_transformed_tensor_cannot_be_captured(transform, wrap, size):
    def f(x):
        return wrap(lambda s: lm.sum(s * x))(torch.tensor(2.0))

    with pytest.raises(TypeError, match="pass it to the program as an argument"):
        transform(f)(torch.ones(2, size))


def test_what_would_lose_a_derivative_is_refused(args):
    x, w = args
    with pytest.raises(TypeError, match="out= takes no part"):
        torch.vmap(lambda x: lm.exp(x, out=w[0]))(x)

    with pytest.raises(TypeError, match="gemm2: alpha"):
        func.grad(lambda s: lm.linalg.gemm2(x, x.mT, alpha=s).sum())(x[0, 0])
    with forward_ad.dual_level(), pytest.raises(TypeError, match="captures a tensor"):
        lm.compile(lambda s, y=forward_ad.make_dual(x, w): s * y)(w)  # noqa: B008


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("wrap", [lambda f: f, lm.compile])
def test_autocast_widens_what_refuses_half_precision(device, wrap, needs_gradient):
    traces = []
    cholesky = wrap(lambda a: traces.append(a) or lm.linalg.cholesky(a))
    x = (torch.eye(3, device=device) + 0.25).requires_grad_(needs_gradient)
    with torch.autocast(device, torch.bfloat16):
        a = x @ x.mT
        got, want = cholesky(a), torch.linalg.cholesky(a.float())
        count = len(traces)
        assert_close(cholesky(a), want)
        assert wrap(lm.matmul)(a, a).dtype == a.dtype == torch.bfloat16
    assert not isinstance(cholesky, lm.Program) or len(traces) == count
    if needs_gradient:
        assert_close(*(torch.autograd.grad(y.sum(), a) for y in (got, want)))
    with pytest.raises(TypeError, match="bfloat16"):
        cholesky(a)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
@pytest.mark.parametrize("f", [lm.exp, lm.compile(lm.exp)])
def test_a_nested_tensor_is_refused(f, layout, needs_gradient):
    parts = [torch.ones(2, 3), torch.ones(4, 3)]
    nested = torch.nested.nested_tensor(parts, layout=layout, requires_grad=needs_gradient)
    with pytest.raises(TypeError, match="a tensor is nested; pad it"):
        f(nested)
