"""Programs within torch.compile. The back end traces both passes as Inductor does, but builds
nothing, which would take a minute."""

import copy
import dataclasses
import functools
import importlib

import numpy as np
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


class Layer(torch.nn.Module):
    def __init__(self, f):
        super().__init__()
        f = functools.partial(f) if torch.__version__ < "2.12" else f  # as the manual says
        self.f, self.ridge = f, torch.nn.Parameter(torch.tensor(2.0, dtype=torch.float64))

    def forward(self, x):
        return self.f(x.sin(), self.ridge, len(x)).cos()


def layer(xp, x, ridge, count):
    eye = lm.eye(x.shape[-1]) if xp is lm else torch.eye(3, device=x.device)
    return xp.linalg.cholesky(x @ x.mT + ridge * eye) / count


def counting(graphs):
    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    return backend


@pytest.mark.parametrize(("dynamic", "n_graphs"), [(None, 2), (True, 1)])
@pytest.mark.parametrize("finish", [lambda y: y, lambda y: y.sum()], ids=["layer", "loss"])
def test_a_modules_program_has_one_graph_for_all_batches(device, finish, dynamic, n_graphs):
    torch.compiler.reset()
    ours = Layer(lm.compile(lambda *args: finish(layer(lm, *args)))).to(device)
    theirs = Layer(lambda *args: finish(layer(torch, *args))).to(device)
    compiled = torch.compile(ours, fullgraph=True, dynamic=dynamic, backend=counting(graphs := []))
    for size in 4, 5, 9, 40, 2:
        x = torch.randn(size, 3, 3, dtype=torch.float64, device=device, requires_grad=True)
        pairs = (compiled(x), ours.ridge), (theirs(x), theirs.ridge)
        torch.testing.assert_close(*((y, torch.autograd.grad(y.sum(), (x, p))) for y, p in pairs))
    assert len(graphs) == n_graphs


def test_modules_of_one_class_keep_their_own_programs():
    torch.compiler.reset()
    x = torch.ones(2, dtype=torch.float64)
    for f in lm.add, lm.multiply:
        module = Layer(lm.compile(lambda x, ridge, _, f=f: f(x, ridge)))
        for each in module, copy.deepcopy(module):
            compiled = torch.compile(each, fullgraph=True, backend="aot_eager")
            torch.testing.assert_close(compiled(x), f(x.sin(), 2.0).cos())


@pytest.mark.gpu
@pytest.mark.parametrize("check", [False, True])
def test_reduce_overhead_replays_a_program_that_does_not_wait(check):
    torch.compiler.reset()
    program = lm.compile(lambda x, ridge: layer(lm, x, ridge, 2), check=check)
    fast = torch.compile(
        lambda x, ridge: program(x.sin(), ridge).cos(), fullgraph=True, mode="reduce-overhead"
    )
    for step in range(5):  # to warm up, to capture, and to replay
        x = torch.randn(100, 3, 3, dtype=torch.float64, device="cuda", requires_grad=True)
        ridge = x.new_full((), 1.0 + step)
        torch.compiler.cudagraph_mark_step_begin()
        results = fast(x, ridge), layer(torch, x.sin(), ridge, 2).cos()
        torch.testing.assert_close(*((y, torch.autograd.grad(y.sum(), x)) for y in results))


def test_a_function_that_reads_the_batchs_size_is_compiled_for_each():
    torch.compiler.reset()
    program = lm.compile(lambda x: x[:2] if len(x) == 7 else x)
    f = torch.compile(lambda x: 2 * program(x), fullgraph=True, backend="aot_eager")
    assert [len(f(torch.ones(n))) for n in (4, 5, 7, 8)] == [4, 5, 2, 8]


def test_transforms_and_autocast_within_a_graph(device):
    torch.compiler.reset()

    def f(cholesky, x):
        with torch.autocast(device, torch.bfloat16):
            low = cholesky(x @ x.mT)
        return low, torch.vmap(torch.func.grad(lambda x: cholesky(x @ x.mT).sum()))(x)

    compiled = torch.compile(f, fullgraph=True, backend=counting(graphs := []))
    ours = lm.compile(lm.linalg.cholesky)
    for size in 4, 5, 6:
        x = torch.eye(3, device=device) + torch.rand(size, 3, 3, device=device) / 4
        torch.testing.assert_close(
            compiled(ours, x), f(lambda a: torch.linalg.cholesky(a.float()), x)
        )
    assert len(graphs) == 2


def test_operations_are_part_of_one_graph_for_all_batches(device):
    importlib.import_module("lamina._torch.dynamo")
    torch.compiler.reset()

    def f(xp, x):
        low = xp.linalg.cholesky(xp.add(xp.einsum("bij,bkj->bik", x, x), torch.eye(3).to(x)))
        return xp.sum(xp.multiply(xp.linalg.svd(low).S, 0.5), -1), xp.linalg.solve(low, x)

    compiled = torch.compile(f, fullgraph=True, backend=counting(graphs := []))
    for size in 4, 5, 6:
        x = torch.randn(size, 3, 3, dtype=torch.float64, device=device, requires_grad=True)
        results = compiled(lm, x), f(torch, x)
        torch.testing.assert_close(*((y, torch.autograd.grad(y[0].sum(), x)) for y in results))
    assert len(graphs) == 2


def test_what_a_graph_cannot_hold_runs_outside_it():
    importlib.import_module("lamina._torch.dynamo")
    torch.compiler.reset()
    doubled = lm.compile(lambda x: 2 * x)

    @torch.compile(backend="aot_eager")
    def f(x, array):
        lm.negative(x + 1, out=x)
        return x * 2, doubled(array), lm.negative(array)

    x, *arrays = f(torch.ones(2), np.ones(2))
    assert [(type(y), y.tolist()) for y in (x, *arrays)] == [
        (torch.Tensor, [-4, -4]),
        (np.ndarray, [2, 2]),
        (np.ndarray, [-1, -1]),
    ]


@dataclasses.dataclass
class Factors:
    low: object
    rest: object


def test_a_program_may_return_any_structure():
    torch.compiler.reset()
    program = lm.compile(lambda a: Factors(lm.linalg.cholesky(a), [None, lm.linalg.eigh(a)]))
    other = lm.compile(lambda a: {"twice": 2 * a})
    f = torch.compile(lambda a: (program(4 * a), other(a)), fullgraph=True, backend="aot_eager")
    got, doubled = f(torch.eye(1))
    assert (got.low, got.rest[0], got.rest[1].eigenvalues, doubled) == (2, None, 4, {"twice": 2})
