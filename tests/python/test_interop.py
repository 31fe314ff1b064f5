"""PyTorch tensors, CuPy arrays and DeviceArrays: kinds, streams and capture."""

import dataclasses
import re
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina._torch import private
from processes import run_python
from samples import positive_definite

A = np.arange(60.0).reshape(6, 10)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int64", "complex64", "bool"])
def test_tensors_give_tensors(torch, device, dtype):
    a = torch.tensor(A % 3, device=device).to(getattr(torch, dtype))
    got = lm.matmul(a, a.T)
    want = (a.cpu().to(torch.complex128) @ a.cpu().T.to(torch.complex128)).real.to(a.dtype)
    assert (type(got), got.device) == (torch.Tensor, a.device)
    assert torch.equal(got.cpu(), want)


def test_a_plain_call_takes_no_python_and_gives_an_ordinary_tensor(torch, device):
    a = 4 * torch.eye(6, device=device)
    lm.linalg.cholesky(a)
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    low, (_, log_det) = lm.linalg.cholesky(a), lm.linalg.slogdet(a)
    sys.setprofile(None)
    assert "call" not in entered
    torch.testing.assert_close((low, log_det), (a / 2, a.logdet()))
    assert low.resize_(100).shape == (100,)


def test_lazy_conjugates_are_honoured(torch, device):
    z = torch.tensor([1 + 2j, 3j], device=device)
    assert lm.dot(z.conj(), z).item() == 14
    out = torch.zeros_like(z).conj()
    assert torch.equal(lm.dot(z, 2, out), 2 * z)


def test_mixed_kinds_are_refused(torch):
    with pytest.raises(TypeError, match="both a PyTorch tensor and a NumPy array; convert one"):
        lm.dot(torch.ones(3), np.ones(3))


def test_a_program_tells_its_tensor_arguments_apart(torch):
    traces = []

    @lm.compile
    def same(*args):
        traces.append(args)
        return args

    x, y = torch.ones(2), torch.zeros(2)
    calls = [(x, y), (x[:1], y), (x.double(), y), ([x], y), ([x, y],), ((x, y),), (x, None, y)]
    calls += [({"a": x, "b": y},), ({"b": x, "a": y},)]
    for args in calls * 2:
        got = same(*args)
        torch.testing.assert_close(got, args)
        assert repr(got) == repr(args)
    assert len(traces) == len(calls)


def test_a_program_reads_each_sort_of_tensor_as_its_values(torch, device):
    """They all have the shape and dtype of the first, for which the program is then known."""

    class Marked(torch.Tensor):
        pass

    double = lm.compile(lambda x: lm.dot(x, 2))
    x, z = torch.arange(6.0, device=device), torch.full((6,), 1 + 2j, device=device)
    zeros = torch._efficientzerotensor(8, device=device)
    plain = x, x[:1].expand(6), z.imag, torch.nn.Parameter(x), x.as_subclass(Marked), z
    for tensor in (*plain, z.conj(), z.conj().imag, zeros[:6], zeros[2:]) * 2:
        assert double(tensor).tolist() == [2 * entry for entry in tensor.clone().tolist()]
    assert double(torch.nn.Parameter(x)).requires_grad
    with pytest.raises(TypeError, match="make it dense first"):
        double(x.to_sparse())
    assert type(double(x.cpu().numpy())) is np.ndarray


@pytest.mark.parametrize("container", [list, lambda xs: dict(zip("ab", xs, strict=True))])
def test_a_container_may_change_while_its_tensors_are_read(torch, container):
    """As by another thread. Reading one calls its methods, which a mode can watch."""

    class Emptying(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            given.clear()
            return function(*args, **kwargs or {})

    program = lm.compile(lambda xs: sum(xs.values() if isinstance(xs, dict) else xs))
    program(container([torch.ones(2), torch.ones(2)]))
    given = container([torch.full((2,), 3.0), torch.full((2,), 4.0)])
    with Emptying():
        result = program(given)
    assert result.tolist() == [7, 7]


def test_a_static_float_among_tensors_stays_static(torch):
    program = lm.compile(lambda x, power: x**power, static_argnums=1)
    assert [program(torch.tensor(2.0), power).item() for power in (2.0, 3.0)] == [4, 8]


@pytest.mark.gpu
def test_mixed_devices_are_refused():
    with pytest.raises(ValueError, match="different devices, cuda:0 and cpu"):
        lm.matmul(lm.to_device(A), A.T)
    with pytest.raises(RuntimeError, match="there is no cuda:63"):
        lm.to_device(A, 63)


@pytest.mark.gpu
@pytest.mark.parametrize("key", [1, (-1, 2), (..., slice(None, None, -3)), (None, slice(2, 2))])
def test_device_arrays_are_indexed_as_numpys(key):
    assert_array_equal(lm.to_host(lm.to_device(A)[key]), A[key], strict=True)


@pytest.mark.gpu
def test_device_arrays_cross_to_other_libraries(torch, cupy):
    assert_array_equal(torch.from_dlpack(lm.to_device(A).mT).cpu(), A.T)
    assert_array_equal(cupy.from_dlpack(lm.dot(lm.to_device(A), 2)).get(), 2 * A)


@pytest.mark.gpu
def test_a_reversed_device_array_crosses_as_a_copy(torch, cupy):
    a = lm.to_device(A)
    assert_array_equal(torch.from_dlpack(a[::-1, ::-3]).cpu(), A[::-1, ::-3])
    assert_array_equal(cupy.from_dlpack(a[:1][::-1]).get(), A[:1])
    lm.negative(A[0].tolist(), out=a[0, ::-1])
    assert_array_equal(lm.to_host(a[0]), -A[0, ::-1])


def test_no_negative_stride_is_exported(monkeypatch):
    """The arrays have addresses and no memory, so this needs no GPU."""
    forward = lm.DeviceArray((3,), np.dtype("f4"), 0, (1,), 4096, None)
    monkeypatch.setattr(
        lm._device, "copy_of", lambda _: dataclasses.replace(forward, _address=8192)
    )
    exports = forward.__dlpack__(), forward[::-1].__dlpack__(), forward.__dlpack__(copy=True)
    layouts = [lm._core.describe_capsule(capsule)[2:] for capsule in exports]
    assert layouts == [((1,), 4096), ((1,), 8192), ((1,), 8192)]
    with pytest.raises(BufferError, match="negative stride"):
        forward[::-1].__dlpack__(copy=False)


def ones_like(x):
    return sys.modules["torch"].ones(x.shape, dtype=x.dtype, device=x.device)


each_use = pytest.mark.parametrize(
    "use",
    [
        lm.sum,
        lm.compile(lm.sum),
        lambda x: lm.compile(lambda scale: scale * x)(2.0),
        lambda x: lm.negative(ones_like(x), out=x),
        lambda x: lm.negative(ones_like(x), out=x.conj()),
    ],
    ids=["operand", "argument", "captured", "out", "lazy out"],
)


@each_use
@pytest.mark.parametrize("first", [0, 3])
@pytest.mark.parametrize("size", [0, 1279])
def test_a_tensor_whose_storage_was_freed_or_shrunk_is_refused(torch, device, use, first, size):
    view = torch.ones(10, 4, 4, dtype=torch.complex64, device=device)[first:, ::3]
    use(view)
    view.untyped_storage().resize_(size)
    with pytest.raises(ValueError, match=f"needs 1280 bytes, .* freed or shrunk, and has {size}$"):
        use(view)


def test_a_storage_may_be_shrunk_to_what_a_tensor_needs(torch):
    view = torch.arange(10.0)[1:6:2]
    view.untyped_storage().resize_(24)
    assert lm.sum(view) == lm.compile(lm.sum)(view) == 9


@each_use
@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("sort", ["fake", "wrapper", "functional"])
def test_a_tensor_without_memory_is_refused(torch, use, row, sort):
    class Wrapper(torch.Tensor):
        """As a DTensor is."""

        __torch_dispatch__ = classmethod(lambda *_, **__: NotImplemented)

    x = torch.ones(2, 3)[row]
    use(x)
    hollow = {
        "fake": torch._subclasses.FakeTensorMode().from_tensor,
        "wrapper": lambda x: Wrapper._make_wrapper_subclass(Wrapper, (3,), (1,), 3 * row),
        "functional": torch._to_functional_tensor,
    }[sort](x)
    with pytest.raises(TypeError, match="has no memory of its own"):
        use(hollow)


def test_out_may_be_a_saved_tensor_where_pytorch_allows_it(torch, device):
    x = torch.tensor([1.0, 2], device=device, requires_grad=True)
    weights = torch.tensor([3.0, 4], device=device)
    with torch.autograd.graph.allow_mutation_on_saved_tensors():
        loss = (x * weights).sum()
        lm.negative(weights, out=weights)
        loss.backward()
    assert (x.grad.tolist(), weights.tolist()) == ([3, 4], [-3, -4])


def test_out_may_be_an_inference_tensor_only_in_inference_mode(torch):
    with torch.inference_mode():
        out = lm.negative(torch.ones(2), out=torch.empty(2))
    with pytest.raises(ValueError, match="out is an inference tensor"):
        lm.exp(torch.ones(2), out=out)
    assert out.tolist() == [-1, -1]


def test_pytorch_may_be_half_imported(monkeypatch):
    """As it is while another thread imports it."""
    monkeypatch.setitem(sys.modules, "torch", types.ModuleType("torch"))
    assert lm.compile(lm.sum)(A) == lm.sum(A.tolist()) == A.sum()
    assert lm.vjp(lm.sum, A)[0] == lm.scan(lambda c, x: (c + x, None), 0.0, A.ravel())[0] == A.sum()


def test_an_old_pytorch_is_named_and_numpy_still_works(torch):
    code = """
        import torch
        torch.__version__ = "2.9.1+cpu"
        for call in lm.exp, lm.compile(lm.exp), lm.exp:
            try:
                call(torch.ones(2))
            except RuntimeError as error:
                print(error)
        print(lm.compile(lm.exp)(0.0))
    """
    *messages, value = run_python(code).splitlines()
    assert value == "1.0"
    assert [m.split(";")[0] for m in messages] == [
        "Lamina needs PyTorch 2.11 or later, but this is 2.9.1+cpu"
    ] * 3


@pytest.mark.parametrize("name", private.HOMES)
def test_pytorch_has_each_private_name(torch, name):
    if "cuda" in private.HOMES[name] and not torch.backends.cuda.is_built():
        pytest.skip("this build of PyTorch has no CUDA")
    assert getattr(private, name) is not None


def test_no_other_module_names_what_is_private_to_pytorch():
    sources = set(Path(lm.__file__).parent.rglob("*.py")) - {Path(private.__file__)}
    pattern = re.compile(r"(?<![.\w])torch(\.\w+)*\._[A-Za-z]|from torch\S* import _")
    assert [path.name for path in sources if pattern.search(path.read_text())] == []


@pytest.mark.gpu
def test_cupy_arrays_give_cupy_arrays(cupy):
    a = cupy.asarray(A)
    with cupy.cuda.Stream(non_blocking=True):
        cupy.cuda.Device().synchronize()
        assert_array_equal(lm.matmul(a[::-1, ::-2], a.T[::2]).get(), A[::-1, ::-2] @ A.T[::2])


@pytest.mark.gpu
def test_a_program_reads_cupy_arrays_as_they_lie(cupy):
    program = lm.compile(lambda a, b, scale: (scale * a @ b.mT, lm.sum(a)))
    a = cupy.asarray(A)
    for key in [np.s_[:], np.s_[::-1, ::-2], np.s_[:, ::2], np.s_[2:2]] * 2:
        product, total = program(a[key], a[key], 3.0)
        assert_array_equal(product.get(), 3 * A[key] @ A[key].T, strict=True)
        assert total.get() == A[key].sum()
    assert type(program(lm.to_device(A), lm.to_device(A), 3.0)[0]) is lm.DeviceArray


@pytest.mark.gpu
def test_work_is_queued_on_the_callers_stream(torch):
    x = torch.empty(2, 64, 64, device="cuda")

    def work(diagonal):
        x.copy_(diagonal * torch.eye(64, device="cuda"))
        return lm.linalg.cholesky(lm.einsum("bij,bkj->bik", x, x), check=False)

    with torch.cuda.stream(torch.cuda.Stream()):
        work(2)  # loading a kernel may wait for the GPU
        torch.cuda._sleep(2_000_000_000)
        got = work(3)
        assert not torch.cuda.current_stream().query()  # so nothing has waited
        assert torch.equal(got, x)


@pytest.mark.gpu
def test_a_captured_graph_outlives_larger_calls(torch):
    rng = np.random.default_rng(1)
    a = torch.zeros(500, 8, 8, device="cuda", dtype=torch.float64)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        with pytest.raises(ValueError, match="being captured"):
            lm.linalg.cholesky(a)
        low = lm.linalg.cholesky(a, check=False)
        total = lm.einsum("bij,bkj->ik", low, low)
    with torch.cuda.stream(stream):
        big = torch.ones(200, 200, 200, device="cuda")
        assert lm.einsum("bij,bkj->ik", big, big)[0, 0].item() == 200 * 200

    values = positive_definite(rng, (500,), 8, np.float64)
    a.copy_(torch.tensor(values))
    graph.replay()
    assert_allclose(total.cpu(), values.sum(0), atol=1e-9)


def test_a_dtype_may_be_given_as_pytorch_names_it(torch):
    a = torch.ones(2, 2, dtype=torch.float64)
    results = [
        lm.astype(a, torch.float32),
        lm.zeros_like(a, torch.float32),
        lm.compile(lambda a: a.astype(torch.float32) + lm.eye(2, dtype=torch.float32))(a),
    ]
    assert [x.dtype for x in results] == [torch.float32] * 3
    assert lm.eye(2, dtype=torch.float32).dtype == np.float32


@pytest.mark.parametrize("tracked", [False, True])
def test_einsum_converts_tensors_within_their_kind(torch, tracked):
    a = torch.full((2,), 1.5, requires_grad=tracked)
    got = lm.einsum("i,->", a, 2.0, dtype="bfloat16")
    assert (got.item(), got.dtype, got.requires_grad) == (6, torch.bfloat16, tracked)
    with pytest.raises(TypeError, match="dtype is int64, which cannot hold operand 0, of float32"):
        lm.einsum("i->", a, dtype=int)


def test_a_dtype_that_is_not_supported_is_named_with_a_remedy(torch):
    a = torch.ones(2, 2)
    narrow = a.to(torch.float8_e4m3fn)
    for call in (lambda: lm.matmul(a, narrow), lambda: lm.matmul(a, a, out=narrow)):
        with pytest.raises(TypeError, match=r"float8_e4m3fn is not supported; convert .* float32"):
            call()
