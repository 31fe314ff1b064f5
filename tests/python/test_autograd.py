"""Operations and programs in PyTorch's autograd, against differences and its own functions."""

from math import inf, nan

import numpy as np
import pytest

import lamina as lm
from differences import as_scalar
from test_gradients import CASES

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close


@pytest.fixture
def leaf(device):
    def make(values, dtype=torch.float64):
        tensor = torch.tensor(values, dtype=dtype, device=device)
        return tensor.clone(memory_format=torch.contiguous_format).requires_grad_()

    return make


@pytest.fixture
def x(leaf):
    return leaf(np.random.default_rng(0).normal(size=(4, 3, 3)))


def model(xp, x, ridge):
    """A loss, and a result for each matrix. `xp` is PyTorch or Lamina."""
    low = xp.linalg.cholesky(x @ x.mT + ridge**2 * (x[0] @ x[0].mT))
    return xp.sum(xp.sin(low)), low


def loss(x, ridge=2.0):
    return model(lm, x, ridge)[0]


def check_both_orders(f, *args):
    torch.manual_seed(0)
    options = {"fast_mode": True, "atol": 1e-7, "rtol": 1e-5}
    assert torch.autograd.gradcheck(f, args, **options)
    assert torch.autograd.gradgradcheck(f, args, **options)


# These need a trace: for a negative step, extra vectors, NumPy's indices, or a captured parameter.
TRACED = ("slice", "index_", "blocks", "qr complete", "svd full", "take", "eigh_symmetric")


@pytest.mark.parametrize("name", CASES)
def test_every_operation(leaf, name):
    f, args = CASES[name]
    f = lm.compile(f) if name.startswith(TRACED) else f
    check_both_orders(f, *map(leaf, args))


@pytest.mark.parametrize("name", list(CASES)[::8])
def test_a_scalar_program(leaf, name):
    f, args = CASES[name]
    check_both_orders(lm.compile(as_scalar(f)), *map(leaf, args))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("factor", [1.0, -0.25])
def test_a_loss_agrees_with_pytorch(leaf, x, dtype, factor):
    args = leaf(x.tolist(), dtype), leaf(2.0, dtype)
    ours, theirs = (factor * y for y in (lm.compile(loss)(*args), model(torch, *args)[0]))
    assert_close(ours, theirs)
    gradients = [torch.autograd.grad(y, args) for y in (ours, theirs)]
    assert_close(*gradients, atol=1e3 * torch.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_convolution_agrees_with_pytorch(leaf, layout):
    rng = np.random.default_rng(2)
    x, w, bias = (leaf(rng.normal(size=shape)) for shape in [(2, 4, 9, 8), (6, 2, 3, 2), 6])
    args = x.contiguous(memory_format=layout), w, bias, (2, 1), [1, 2], 2, 2
    ours, theirs = lm.conv2d(*args), torch.nn.functional.conv2d(*args)
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(y.sin().sum(), args[:3]) for y in (ours, theirs)))


@pytest.mark.parametrize("factor", [1, 3])
def test_a_loss_takes_one_pass_and_may_go_backward_twice(x, factor, monkeypatch):
    runs, run = [], lm._core.program_run
    monkeypatch.setattr(lm._core, "program_run", lambda *args: runs.append(args[1]) or run(*args))
    y = factor * lm.compile(loss)(x)
    [first] = torch.autograd.grad(y, x, retain_graph=True)
    assert sum(given.data_ptr() == x.data_ptr() for inputs in runs for given in inputs) == 1
    assert len(runs) == 1 + (factor != 1)  # the other only scales the gradient
    expected = first.clone()
    first.zero_()
    assert_close(torch.autograd.grad(y, x)[0], expected)


@pytest.mark.parametrize(
    ("cotangent", "want"),
    [(0, [nan, 0, 0]), (-4, [-inf, -2, 0]), (inf, [inf, inf, nan]), (nan, [nan, nan, nan])],
)
def test_zero_times_infinity_is_nan_in_each_backward_pass(leaf, cotangent, want):
    x = leaf([0.0, 1.0, inf])
    y = lm.compile(lambda x: lm.sum(lm.sqrt(x)))(x)
    for _ in range(2):
        [got] = torch.autograd.grad(y, x, y.new_tensor(cotangent), retain_graph=True)
        assert_close(got, x.new_tensor(want), equal_nan=True)


def test_a_loss_takes_a_sparse_cotangent(x):
    y = lm.compile(lm.sum)(x)
    y.backward(y.new_tensor(2).to_sparse())
    assert (x.grad == 2).all()


def test_a_loss_may_differ_from_its_arguments_in_dtype_and_device(leaf):
    x, scale = (
        leaf([1.0, 2.0], torch.float32),
        torch.tensor(2.0, dtype=torch.float64).requires_grad_(),
    )
    move = lm.to_device if x.is_cuda else lambda x: x
    (3 * lm.compile(lambda x, scale: lm.sum(x * x) * move(scale))(x, scale)).backward()
    assert_close(x.grad, x.new_tensor([12, 24]))
    assert_close(scale.grad, scale.new_tensor(15))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_scaled_loss_does_not_underflow_in_half_precision(leaf, dtype):
    x = leaf([1.0, 2.0], dtype)
    y = lm.compile(lambda x: lm.sum(x.astype("float32")) * 2**-30)(x)
    (y * 2**20).backward()
    assert (x.grad.dtype, x.grad.tolist()) == (dtype, [2**-10] * 2)


def test_nested_static_and_plain_arguments(x, leaf):
    def f(params, how, scale, *, shift):
        y = getattr(lm, how)(params["x"][0] * params["w"]) * scale + shift
        return {"y": [y, None], "positive": y > 0, "count": lm.sum(y > 0), "same": params["w"]}

    w, shift = leaf([1.0, 2, 3]), np.arange(3.0)[::-1]
    shift = shift if x.is_cpu else torch.tensor(shift.copy(), device=x.device)
    got = lm.compile(f, 1)({"x": (x,), "w": w}, "tanh", 0.5, shift=shift)
    assert [got[key].requires_grad for key in ("positive", "count", "same")] == [False, False, True]
    assert_close(
        torch.autograd.grad(got["y"][0].sum() + got["same"].sum(), (x, w)),
        torch.autograd.grad((x * w).tanh().sum() / 2 + w.sum(), (x, w)),
    )


def test_an_array_argument_is_saved_as_it_was():
    x, weights = torch.ones(2, requires_grad=True), np.array([2, 3], np.float32)
    y = lm.compile(lm.multiply)(x, weights)
    weights[:] = 0
    y.sum().backward()
    assert x.grad.tolist() == [2, 3]


def test_repeated_operations_are_told_apart_by_types_parameters_and_mode(x):
    for given in (x, x[0], x.float(), x.detach()) * 2:
        for axis in 0, -1, (0, 1):
            got = lm.sum(given, axis)
            assert_close(got, given.sum(axis))
            assert got.requires_grad == given.requires_grad


def test_an_unused_result_needs_no_gradient(leaf):
    """That of the square U would be an error."""
    a = leaf(np.random.default_rng(1).normal(size=(5, 2)))
    ours, theirs = (torch.autograd.grad(xp.linalg.svd(a).S[0], a) for xp in (lm, torch))
    assert_close(ours, theirs)
    with pytest.raises(ValueError, match="gradient"):
        lm.linalg.svd(a).U.sum().backward()


def test_cotangents_without_memory_of_their_own(leaf):
    x = leaf([[1.0, -2], [3, 4]])
    (torch.sgn(lm.exp(x)).sum() + x.sum()).backward()
    assert x.grad.tolist() == [[1, 1], [1, 1]]
    row = torch.nn.functional.embedding(torch.tensor(1, device=x.device), lm.abs(x), sparse=True)
    assert torch.autograd.grad(row.sum(), x)[0].tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("f", [lm.exp, lm.compile(loss)])
def test_changing_an_input_before_backward_is_an_error(x, f):
    copy = x + 0
    y = f(copy).sum()
    with torch.no_grad():
        lm.negative(copy, out=copy)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_a_result_may_be_changed_in_place(x):
    assert_close(torch.autograd.grad(lm.exp(x).mul_(2).sum(), x)[0], 2 * x.exp())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nothing_is_recorded_without_grad_mode(x, mode):
    program = lm.compile(loss)
    with mode():
        out = torch.empty_like(x)
        results = program(x), lm.exp(x), lm.exp(x, out=out)
    assert not any(y.requires_grad for y in results)
    assert_close(results, (model(torch, x, 2.0)[0], x.exp(), x.exp()))
    assert program(x).requires_grad


def test_checkpointing(x):
    f = lm.compile(lambda x: model(lm, x, 2.0)[1])
    y = torch.utils.checkpoint.checkpoint(lambda x: f(x.sin()), x, use_reentrant=False)
    assert_close(*(torch.autograd.grad(z.sum(), x) for z in (y, model(torch, x.sin(), 2.0)[1])))


def test_backward_uses_what_was_captured_at_the_trace(x):
    weights, settings = np.full(3, 2.0), {"power": 3}
    y = lm.compile(lambda x: weights * x ** settings["power"])(x)
    weights[:], settings["power"] = 0, 1
    [slope] = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert_close((slope, *torch.autograd.grad(slope.sum(), x)), (6 * x**2, 12 * x))


def scanned(x, w):
    """Its carry is too narrow at first."""
    return lm.scan(lambda c, row: (lm.tanh(c + row[0] @ row[1]), c), w, (x, x.mT))


@pytest.mark.parametrize(
    "f",
    [
        scanned,
        lm.grad(loss, (0, 1)),
        lm.value_and_grad(lambda x, w: lm.sum(scanned(x, w)[1])),
        lambda x, w: lm.vjp(lambda x: lm.sin(x) @ x, x)[1](x * w),
        lambda x, w: lm.einsum("bij,bjk,", x, x, w, dtype=np.float64),
    ],
    ids=["scan", "grad", "value_and_grad", "vjp", "dtype"],
)
def test_transformations_take_part_too(x, leaf, f):
    check_both_orders(f, x, leaf(0.7))


def test_funm_is_exact_at_repeated_eigenvalues(leaf):
    a, weights = leaf(np.eye(3)), leaf([[1.0, 2, 3], [2, 4, 5], [3, 5, 6]])
    assert_close(torch.autograd.grad(lm.linalg.funm(a, lm.log), a, weights)[0], weights)


def test_indices_may_be_a_list(leaf):
    x = leaf([1.0, 2, 3])
    assert torch.autograd.grad(lm.take(x, [2, 0, 2]).sum(), x)[0].tolist() == [1, 0, 2]


def test_stop_gradient_detaches(x):
    assert_close(torch.autograd.grad((x * lm.stop_gradient([x])[0]).sum(), x)[0], x)


@pytest.mark.parametrize("wrap", [lambda f: f, lm.compile])
def test_failures(leaf, wrap):
    a = leaf(np.stack([4 * np.eye(2), -np.eye(2)]))
    with pytest.raises(lm.FailedMatrixError) as caught:
        wrap(lambda a: lm.sum(lm.linalg.cholesky(a)))(a)
    assert caught.value.index == (1,)
    wrap(lambda a: lm.sum(lm.linalg.cholesky(a, check=False)))(a).backward()
    assert a.grad.isnan().flatten(1).all(1).tolist() == [False, True]

    value = wrap(lambda a: lm.linalg.slogdet(a)[1])(leaf(np.ones((2, 2))))
    assert value == -np.inf
    with pytest.raises(lm.FailedMatrixError):
        value.backward()


def test_check_false_holds_for_backward(leaf):
    a = leaf(np.ones((2, 2)))
    lm.compile(lambda a: lm.linalg.slogdet(a)[1][None])(a, check=False).backward()
    assert a.grad.isnan().all()


LOSSES_OF_GRADIENT = {
    "out= takes no part": lambda x: lm.exp(x, out=torch.empty_like(x)),
    "torch.no_grad": lambda x: lm.exp(x.detach(), out=x),
    "captures a tensor": lambda x: lm.compile(lambda y: y * x)(x.detach()),
    "pass it to the program": lambda x: lm.scan(lambda c, _: (c * x, None), x.detach(), length=2),
    "as an argument": lambda x: lm.compile(lambda y, z: y * z, 1)(x.detach(), x),
    "gemm2: alpha": lambda x: lm.linalg.gemm2(x, x, alpha=x.sum()),
    "syrk: alpha": lambda x: lm.compile(lambda y: lm.linalg.syrk(y, alpha=x.sum()))(x),
}


@pytest.mark.parametrize("message", LOSSES_OF_GRADIENT)
def test_a_gradient_is_never_lost_in_silence(x, message):
    with pytest.raises(TypeError, match=message):
        LOSSES_OF_GRADIENT[message](x)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_compile_keeps_no_copy_of_a_parameter(x, mode):
    data, frozen = x.detach(), x.detach()
    of_frozen = lm.compile(lambda y: y * frozen)
    assert_close(of_frozen(data), x * x)
    of_frozen(np.ones(3))
    frozen.requires_grad_()
    for program in lm.compile(lambda y: y * x), lm.compile(lambda y: y * x.exp()), of_frozen:
        for given in data, np.ones(3):
            with mode(), pytest.raises(TypeError, match="captures a tensor"):
                program(given)


@pytest.mark.parametrize("size", [3, 100_000])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_grad_sees_a_parameter_as_it_is_now(leaf, mode, size):
    weight = leaf(np.ones(size))
    slope = lm.grad(lambda y: lm.sum(y * weight + y * weight.square()))
    for want in 2, 6, 12:
        with mode():
            assert (slope(torch.ones_like(weight)) == want).all()
            weight += 1
    with pytest.raises(TypeError, match="captures a tensor"):
        slope(weight.detach())


@pytest.mark.parametrize("size", [3, 100_000])
def test_backward_through_grad_uses_what_each_call_captured(leaf, size):
    x, weights, slopes = leaf(np.ones(size)), np.empty(size), []
    for scale in 1.0, 2.0, 3.0:
        weights[:] = scale
        slopes.append(lm.grad(lambda y: lm.sum(scale * y * y * weights))(x))  # noqa: B023
    assert [torch.autograd.grad(y.sum(), x)[0][-1] for y in slopes] == [2, 8, 18]


# Of a and b, whose values are positive.
WITHOUT_B = {
    "ignored": lambda a, b: a,
    "stopped": lambda a, b: a * lm.stop_gradient(b),
    "compared": lambda a, b: lm.where(b > 0, a, 0.0),
    "as a shape": lambda a, b: a + lm.zeros_like(b),
    "as an integer": lambda a, b: a * b.astype("int32"),
    "in another carry": lambda a, b: lm.scan(
        lambda c, _: ((c[0], c[0] * b), None), (a, b), length=2
    )[0][0],
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("finish", [lm.sum, lm.negative])
@pytest.mark.parametrize("name", WITHOUT_B)
def test_an_unused_argument_gets_no_gradient(leaf, name, finish, create_graph):
    a, b = leaf([2.0, 3]), leaf([1.0, 1])
    y = 2 * lm.compile(lambda b, a: finish(WITHOUT_B[name](a, b)))(b, a).sum()
    of_b, of_a = torch.autograd.grad(y, (b, a), allow_unused=True, create_graph=create_graph)
    assert (of_b, of_a.abs().tolist()) == (None, [2, 2])


def test_an_argument_of_an_unused_result_gets_no_gradient(leaf):
    a, b, c = leaf(2.0), leaf(3.0), leaf(5.0)

    def delayed(a, b, c):
        return lm.scan(lambda x, _: ((x[1], x[2], x[2] * b), None), (1.0, 1.0, a), length=3)[0][
            0
        ], c

    lm.compile(delayed)(a, b, c)[0].backward()
    assert (a.grad, b.grad, c.grad) == (3, 2, None)
    lm.compile(lambda c: lm.stop_gradient(c))(c).backward()
    assert c.grad is None


@pytest.mark.parametrize("power", [-200, 200])
@pytest.mark.parametrize("narrow", ["argument", "intermediate"])
def test_a_narrow_gradient_of_a_wide_loss_stays_in_range(leaf, narrow, power):
    x = leaf([1.0, 2], torch.float32 if narrow == "argument" else torch.float64)
    y = lm.compile(lambda x: lm.sum(x.astype("float32").astype("float64")) * 2.0**power)(x)
    (y * 2.0**-power).backward()
    assert x.grad.tolist() == [1, 1]


def test_loss_scaling_reaches_a_half_precision_intermediate(leaf):
    x = leaf([1.0, 2], torch.float32)
    y = lm.compile(lambda x: lm.sum(x.astype("float16").astype("float32")) * 2**-30)(x)
    (y * 2**20).backward()
    assert x.grad.tolist() == [2**-10] * 2


@pytest.mark.parametrize("check", [True, False])
def test_a_huge_cotangent_keeps_a_gradient_in_range(leaf, check):
    x = leaf([2.0**60, 1], torch.float32)
    y = lm.compile(lambda x: lm.sum(lm.log(x)) * 2.0**-100, check=check)(x)
    y.backward(y.new_tensor(2.0**100))
    is_unread = x.is_cuda and not check
    assert_close(
        x.grad, x.new_tensor([nan if is_unread else 2.0**-60, 1]), atol=0, rtol=0, equal_nan=True
    )


@pytest.mark.parametrize(
    ("cotangent", "want"),
    [(2.0**100, [nan, -1, nan]), (2.0**20, [0, -(2.0**-80), 0]), (0, [0, 0, 0])],
)
def test_a_cotangent_that_cannot_be_read_gives_nan_for_what_underflowed(
    leaf, monkeypatch, cotangent, want
):
    monkeypatch.setattr("lamina._torch.scaling._value_of", lambda *args, **kwargs: None)
    x = leaf([2.0**60, -1, inf], torch.float32)
    y = lm.compile(lambda x: lm.sum(lm.log(abs(x))) * 2.0**-100)(x)
    y.backward(y.new_tensor(cotangent))
    assert_close(x.grad, x.new_tensor(want), atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize("wrap", [lambda f: f, lm.compile])
def test_a_matrix_that_pytorch_computes_may_move_in_a_skew_direction(leaf, wrap):
    p, weights = leaf(np.zeros((3, 3))), leaf(np.arange(9.0).reshape(3, 3) ** 2).detach()
    exponential = wrap(lm.linalg.expm)
    losses = (exponential(p - p.mT) * weights).sum(), (torch.matrix_exp(p - p.mT) * weights).sum()
    slopes = [torch.autograd.grad(y, p, create_graph=True)[0] for y in losses]
    assert_close(*slopes)
    assert_close(*(torch.autograd.grad((slope * weights).sum(), p) for slope in slopes))

    loss = lm.compile(lambda a: lm.sum(lm.linalg.expm(a) * weights.cpu()))
    assert_close(torch.autograd.grad(loss(p - p.mT), p)[0], slopes[1])
    assert_close(torch.autograd.grad(loss(p), p)[0], (weights + weights.mT) / 2)


@pytest.mark.parametrize("f", [lm.multiply, lm.compile(lm.multiply)])
def test_an_inference_tensor_may_stand_beside_a_parameter(x, f):
    with torch.inference_mode():
        weights = x.sin()
    y = f(x, weights)
    with torch.inference_mode():
        weights.zero_()
    assert_close(torch.autograd.grad(y.sum(), x)[0], x.sin())


@pytest.mark.gpu
def test_backward_runs_on_the_stream_of_forward():
    x = torch.zeros(1000, device="cuda", requires_grad=True)

    def work(value):
        return torch.autograd.grad(lm.multiply(x + value, x + value).sum(), x)[0]

    with torch.cuda.stream(torch.cuda.Stream()):
        work(2)  # loading a kernel may wait for the GPU
        torch.cuda._sleep(2_000_000_000)
        got = work(3)
        assert not torch.cuda.current_stream().query()
        assert (got == 6).all()


@pytest.mark.gpu
@pytest.mark.parametrize("result", [0, 1])
def test_forward_and_backward_are_captured(result):
    x, ridge = (torch.rand(s, device="cuda", dtype=torch.float64) for s in [(500, 3, 3), ()])
    x.requires_grad_()
    program = lm.compile(lambda x, ridge: model(lm, x, ridge)[result], check=False)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.autograd.grad(program(x, ridge).sum(), x)
    with torch.cuda.graph(graph, stream=stream):
        got = torch.autograd.grad(program(x, ridge).sum(), x)
    x.detach().add_(torch.eye(3, device="cuda"))
    graph.replay()
    assert_close(got, torch.autograd.grad(model(torch, x, ridge)[result].sum(), x))
