"""Operations and programs in the graphs of torch.export and make_fx, and their symbolic sizes."""

import numpy as np
import pytest

import lamina as lm
from processes import run_python

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
assert_close = torch.testing.assert_close
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


def factored(xp, x, w):
    return xp.linalg.cholesky(x @ x.mT + w @ w.mT)


class Layer(torch.nn.Module):
    def __init__(self, f):
        super().__init__()
        self.f, self.w = f, torch.nn.Parameter(torch.eye(3, dtype=torch.float64) + 0.5)

    def forward(self, x):
        return self.f(x.sin(), self.w).cos()


THEIRS = Layer(lambda x, w: factored(torch, x, w))
PROGRAM = lm.compile(lambda x, w: factored(lm, x, w))
BATCH = {"x": {0: torch.export.Dim("batch")}}


def batch(size):
    return torch.randn(size, 3, 2, dtype=torch.float64, generator=torch.manual_seed(size))


def calls_of_lamina(graph):
    return [node for node in graph.graph.nodes if str(node.target).startswith("lamina.")]


def with_gradient(module, x):
    y = module(x)
    return y, torch.autograd.grad(y.sum(), module.w)


@pytest.mark.parametrize(
    ("f", "strict"), [(PROGRAM, False), (PROGRAM, True), (lambda x, w: factored(lm, x, w), False)]
)
def test_an_exported_module_takes_any_batch_and_can_be_trained(f, strict):
    if strict:
        pytest.importorskip("torch", "2.12")  # before which Dynamo looks for f in the class
    exported = torch.export.export(Layer(f), (batch(4),), dynamic_shapes=BATCH, strict=strict)
    assert len(calls_of_lamina(exported)) == 1
    for module in exported.module(), exported.run_decompositions({}).module():
        for size in 4, 1, 9:
            assert_close(with_gradient(module, batch(size)), with_gradient(THEIRS, batch(size)))


def test_an_exported_module_takes_part_in_transforms():
    module, x = torch.export.export(Layer(PROGRAM), (batch(2),)).module(), batch(2)
    for transform in torch.func.jacfwd, torch.func.jacrev:
        assert_close(transform(module)(x), transform(THEIRS)(x))
    assert_close(torch.vmap(module)(torch.stack([x, 2 * x])), THEIRS(torch.stack([x, 2 * x])))
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, x)
        assert_close(*(torch.autograd.forward_ad.unpack_dual(f(dual)) for f in (module, THEIRS)))


def test_another_process_loads_an_exported_module(tmp_path):
    mask, halves = np.tril(np.ones((3, 3), bool)).T, torch.full((3,), 0.5, dtype=torch.bfloat16)
    doubled = lm.custom_jvp(lambda x: 1 * x)
    doubled.defjvps(lambda tangent, *_: 2 * tangent)

    @lm.compile
    def f(x, w):
        last, _ = lm.scan(lambda c, row: (c * 0.5 + row, None), w[0], w)
        return lm.where(mask, PROGRAM(x, doubled(w)), -np.pi)[:, ::-1] * last * halves

    layer = Layer(f)
    exported = torch.export.export(layer, (batch(4),), dynamic_shapes=BATCH)
    torch.export.save(exported, tmp_path / "layer.pt2")
    torch.save((batch(6), with_gradient(layer, batch(6))), tmp_path / "expected.pt")
    code = f"""
        import torch, lamina.torch
        module = torch.export.load("{tmp_path}/layer.pt2").module()
        x, expected = torch.load("{tmp_path}/expected.pt")
        y = module(x)
        torch.testing.assert_close((y, torch.autograd.grad(y.sum(), module.w)), expected)
        print("same")
    """
    assert run_python(code) == "same"


@pytest.mark.parametrize(
    ("name", "message"),
    [("0123-456", "of another process"), ("lamina 0.0.0 e30=", "exported with Lamina 0.0.0")],
)
def test_a_program_that_cannot_be_found_is_an_error(name, message):
    make_fx(lm.exp)(torch.ones(2), None)
    with pytest.raises(ValueError, match=message):
        torch.ops.lamina.run(name, [torch.ones(2)], True)


@pytest.mark.parametrize("f", [lambda x, w: factored(lm, x, w), PROGRAM])
@pytest.mark.parametrize("options", [{}, {"tracing_mode": "fake"}, {"tracing_mode": "symbolic"}])
def test_make_fx_records_the_work_and_its_derivative(f, options):
    def step(f, x, w):
        return torch.func.jvp(lambda w: lm.multiply(f(x, w), 2.0), (w,), (w.sin(),))

    w = THEIRS.w.detach()
    graph = make_fx(lambda x, w: step(f, x, w), **options)(batch(4), w)
    args = batch(4) + 1, 2 * w
    assert_close(graph(*args), step(THEIRS.f, *args))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("f", [lm.exp, lm.compile(lm.exp)])
def test_what_a_graph_would_miss_is_refused(f):
    with pytest.raises(NotImplementedError, match="cannot record Lamina"):
        pytest.importorskip("torch.jit._trace").trace(lambda x: f(x), torch.ones(2))
    with pytest.raises(TypeError, match="out= takes no part"):
        make_fx(lambda x: lm.exp(x, out=x))(torch.ones(2))


@pytest.mark.parametrize("operator", ["run", "launch"])
@pytest.mark.parametrize("f", [PROGRAM, lm.compile(lambda x, w: lm.sum(PROGRAM(x, w)))])
def test_opcheck(device, operator, f):
    inputs = [x.detach().to(device).requires_grad_() for x in (batch(4), THEIRS.w)]
    [node] = calls_of_lamina(make_fx(lambda x, w: f(x, w), pre_dispatch=True)(*inputs))
    args = node.args[0], inputs, operator == "run"
    results = torch.library.opcheck(getattr(torch.ops.lamina, operator).default, args)
    assert set(results.values()) == {"SUCCESS"}


def test_only_a_call_that_never_waits_may_be_captured(device):
    def is_captured(f, size=3, check=False):
        program = lm.compile(f, check=check)
        [node] = calls_of_lamina(make_fx(lambda a: program(a))(torch.eye(size, device=device)))
        return torch.Tag.cudagraph_unsafe not in node.target.tags

    assert is_captured(lm.linalg.cholesky) == (device == "cuda")
    assert not is_captured(lm.linalg.cholesky, check=True)
    assert not is_captured(lm.linalg.cholesky, 400)


WAITS = {
    "small matrices": (False, lm.linalg.cholesky, 3),
    "a scan": (False, lambda a: lm.scan(lambda c, row: (c @ c + row, None), a, a)[0], 200),
    "a print": (True, lambda a: lm.debug.print("{}", a) or a, 3),
    "a loop": (True, lambda a: lm.while_loop(lambda a: a[0, 0] < 9, lambda a: 2 * a, a), 3),
    "the library": (True, lm.linalg.cholesky, 400),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_plan_tells_whether_the_host_waits(device, name):
    waits, f, size = WAITS[name]
    traced, _ = lm.compile(f)._look_up((torch.eye(size, device=device),), {})
    assert traced.recording.may_wait() == waits


def stays_symbolic(f, *sizes):
    """Traces for the first size. Any other that its guards admit must give the right result."""
    program = lm.compile(f)
    graph = make_fx(lambda x: program(x), tracing_mode="symbolic")(batch(sizes[0]))
    [given], [call] = graph.graph.find_nodes(op="placeholder"), calls_of_lamina(graph)
    symbol = given.meta["val"].shape[0].node.expr
    for size in sizes if symbol.free_symbols else ():
        want = program(batch(size))
        assert_close(graph(batch(size)), want)
        assert want.shape == tuple(
            n if isinstance(n, int) else size if n.node.expr == symbol else n.node.hint
            for n in call.meta["val"][0].shape
        )
    return bool(symbol.free_symbols)


FOR_ANY_BATCH = {
    "the item's shape": lambda x: x @ x.mT + lm.eye(x.shape[-2]) * math_of(x.shape[1:]) * x.ndim,
    "a sum": lambda x: x.sum(0),
    "a mean": lambda x: x - lm.mean(x, axis=0),
    "a transpose": lambda x: lm.einsum("bij->jb", x),
    "a flattening within": lambda x: lm.max(x.reshape(-1)),
    "differences": lambda x: lm.sum(x[1:] - x[:-1]),
    "the ends": lambda x: x[0] + x[-1],
    "a map": lm.vmap(lambda x: x.reshape(len(x) * x.shape[1]) / x.size),
    "a gradient": lm.grad(lambda x: lm.sum(lm.sin(x))),
}


def math_of(shape):
    return float(np.prod(shape))


FOR_ONE_BATCH = {
    "len": lambda x: x if len(x) < 500 or len(x) > 600 else x[0],
    "shape": lambda x: -x if x.shape[0] == 500 else x,
    "a slice of the shape": lambda x: -x if x.shape[:1] == (500,) else x,
    "unpacking": lambda x: -x if [*x.shape][0] == 500 else x,  # noqa: RUF015
    "membership": lambda x: -x if 500 in lm.exp(x).shape else x,
    "a longer shape": lambda x: -x if ((1,) + x.shape)[1] == 500 else x,  # noqa: RUF005
    "size": lambda x: -x if x.size == 3000 else x,
    "nbytes": lambda x: -x if x.nbytes == 24000 else x,
    "numpy's shape": lambda x: -x if np.shape(x)[0] == 500 else x,
    "numpy's size": lambda x: -x if np.size(x, 0) == 500 else x,
    "a broadcast": lambda x: -x if lm.broadcast_shapes(x.shape, ())[0] == 500 else x,
    "within a program": lambda x: lm.compile(lambda y: -y if len(y) == 500 else y)(x),
    "a loop": lambda x: sum(x),
    "a scan": lambda x: lm.scan(lambda c, row: (c + row, c), x[0], x)[1],
    "a far slice": lambda x: x[:100_000],
    "a near slice": lambda x: x[:3],
    "slices that cancel": lambda x: lm.concat([x[:100], x[200:], x[300:400]]),
    "every other": lambda x: x[::2],
    "a longer result": lambda x: lm.concat([x, x]),
    "a constant": lambda x: x * np.ones((5, 1, 1)),
}


@pytest.mark.parametrize("name", FOR_ANY_BATCH)
def test_a_size_that_changes_nothing_else_stays_a_symbol(name):
    assert stays_symbolic(FOR_ANY_BATCH[name], 5, 2, 3, 40)


@pytest.mark.parametrize("name", FOR_ONE_BATCH)
def test_any_other_size_is_fixed(name):
    assert not stays_symbolic(FOR_ONE_BATCH[name], 5)
