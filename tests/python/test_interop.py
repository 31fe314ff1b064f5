"""PyTorch tensors, CuPy arrays and DeviceArrays: kinds, streams and capture."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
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


@pytest.mark.parametrize(
    "f",
    [
        lm.sum,
        lm.compile(lm.sum),
        lambda x: lm.compile(lambda scale: scale * x)(2.0),
        lambda x: lm.negative(x.new_ones(x.shape), out=x.conj()),
    ],
)
@pytest.mark.parametrize("first", [0, 3])
def test_a_tensor_whose_storage_was_freed_is_refused(torch, f, first):
    view = torch.ones(10, 4, 4, dtype=torch.complex64)[first:]
    f(view)
    view.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="storage was freed"):
        f(view)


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
