"""Programs within torch.compile. The back end traces both passes as Inductor does, but builds
nothing, which would take a minute."""

import pytest

import lamina as lm

torch = pytest.importorskip("torch")


def factored(xp, params, x, shift=1.0, square=False):
    low = xp.linalg.cholesky(x @ x.mT + params["ridge"] * params["eye"])
    return {"low": (low * low if square else low) + shift, "signs": x > 0}


@pytest.fixture
def agrees(device):
    """Compares f(Lamina's function, ...), compiled, with f(PyTorch's, ...), on each batch."""
    torch.compiler.reset()
    torch.manual_seed(0)

    def check(f, ours, theirs, fullgraph, batches=(4,)):
        compiled = torch.compile(f, fullgraph=fullgraph, backend="aot_eager")
        for batch in batches:
            x = torch.randn(batch, 3, 3, dtype=torch.float64, device=device, requires_grad=True)
            ridge = torch.tensor(2.0, dtype=x.dtype, device=device, requires_grad=True)
            args = {"ridge": ridge, "eye": torch.eye(3, dtype=x.dtype, device=device)}, x, batch / 2
            results = compiled(ours, *args), f(theirs, *args)
            torch.testing.assert_close(*((y, torch.autograd.grad(y, (x, ridge))) for y in results))

    return check


def test_a_program_is_part_of_the_graph_at_each_shape(agrees):
    def f(layer, params, x, shift):
        result = layer(params, x.sin(), shift, True)
        return (result["low"] * result["signs"]).cos().sum()

    ours = lm.compile(lambda *args: factored(lm, *args), static_argnums=3)
    agrees(f, ours, lambda *args: factored(torch, *args), fullgraph=True, batches=(4, 5, 4))


def test_a_loss_is_part_of_the_graph(agrees):
    weights = torch.tensor([1.0, 2, 3])
    agrees(
        lambda loss, params, x, _: -3 * loss(params, x.sin()),
        lm.compile(lambda *args: lm.sum(factored(lm, *args)["low"] * weights)),
        lambda params, x: (factored(torch, params, x)["low"] * weights.to(x.device)).sum(),
        fullgraph=True,
    )


def test_a_convolution_is_part_of_the_graph(agrees):
    def layer(conv2d, ridge, x):
        return conv2d(x[:, None], x[:2, None, :2] * ridge, x[0, 0, :2], (2, 1), 1)

    agrees(
        lambda f, params, x, _: f(params["ridge"], x.sin()).cos().sum(),
        lm.compile(lambda *args: layer(lm.conv2d, *args)),
        lambda *args: layer(torch.nn.functional.conv2d, *args),
        fullgraph=True,
    )


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_the_rest_breaks_the_graph_and_works(agrees):
    def ours(params, x):
        last, _ = lm.scan(lambda total, row: (total + row, None), params["ridge"], x)
        return lm.vjp(lambda y: y**3, lm.exp(last))[0]

    agrees(
        lambda f, params, x, _: f(params, x.sin()).log().sum(),
        ours,
        lambda params, x: (params["ridge"] + x.sum(0)).exp() ** 3,
        fullgraph=False,
    )


def test_a_failed_matrix_is_reported(device):
    program = lm.compile(lm.linalg.cholesky)
    f = torch.compile(lambda a: program(-a), fullgraph=True, backend="aot_eager")
    with pytest.raises(lm.FailedMatrixError):
        f(torch.eye(2, device=device))


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_grad_alone_sees_what_it_captures_now(device):
    weights, x = torch.ones(2, device=device), torch.ones(2, device=device)
    slope = lm.grad(lambda x: lm.sum(x * weights))
    f = torch.compile(lambda x: 2 * slope(x.sin()), backend="aot_eager")
    for want in 2, 4, 6:
        assert f(x).tolist() == [want] * 2
        weights += 1
    compiled = lm.compile(slope)
    whole = torch.compile(lambda x: 2 * compiled(x.sin()), fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert whole(x).tolist() == [8, 8]


def test_a_huge_cotangent_keeps_a_gradient_in_range(device):
    torch.compiler.reset()
    loss = lm.compile(lambda x: lm.log(x) * 2.0**-100)
    compiled = torch.compile(lambda x: loss(x), fullgraph=True, backend="aot_eager")
    x = torch.tensor(2.0**60, device=device, requires_grad=True)
    for cotangent, want in (2.0**100, 2.0**-60), (1.0, 0):
        assert torch.autograd.grad(compiled(x), x, x.new_tensor(cotangent))[0] == want


def test_a_computed_matrix_may_move_in_a_skew_direction(device):
    torch.compiler.reset()
    corner = lm.compile(lambda a: lm.linalg.expm(a)[0, 1])
    p = torch.zeros(2, 2, device=device, requires_grad=True)
    within, around = (
        torch.compile(f, fullgraph=True, backend="aot_eager")
        for f in (lambda p: corner(p - p.mT), lambda a: corner(a))
    )
    for y in within(p), around(p - p.mT):
        assert torch.autograd.grad(y, p)[0].tolist() == [[0, 1], [-1, 0]]
