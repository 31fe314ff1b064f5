"""Lamina as a guest on a GPU: beside other streams and contexts, and at the limits of memory."""

import gc
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lamina as lm
from conftest import STRATEGIES
from processes import run_python
from samples import positive_definite
from test_interrupts import alarm

pytestmark = pytest.mark.gpu

PAST = 2**31 + 5


@pytest.fixture
def torch():
    yield (module := pytest.importorskip("torch"))
    module.cuda.empty_cache()


def repeated(value, *shape):
    """A DeviceArray of any size that takes no memory."""
    one = lm.to_device(np.float32(value))
    return one._view_like(np.broadcast_to(one._stand_in(), shape))


def still_works():
    x = lm.to_device(np.full((300, 300), 2.0))
    return (lm.to_host(lm.einsum("ij,jk,kl->il", x, x, x)) == 8 * 300**2).all()


def test_a_result_that_does_not_fit_is_refused():
    with pytest.raises(MemoryError, match="allocating a tensor: out of memory"):
        lm.outer(repeated(1, 2**20), repeated(1, 2**20))
    assert still_works()


def test_scratch_that_does_not_fit_is_refused_and_nothing_is_written():
    lm.configure(strategy="permute")
    line, out = (lm.to_device(np.full(shape, 7.0)) for shape in [64, (64, 64)])
    a = line._view_like(np.broadcast_to(line._stand_in(), (2**33, 64)))
    with pytest.raises(MemoryError, match="allocating scratch memory: out of memory"):
        lm.matmul(a.mT, a, out=out)
    assert_array_equal(lm.to_host(out), 7)
    assert still_works()


@lm.compile
def with_scratch(x):
    """For n rows of one value v: n² v³, by way of intermediates and a sum in layers."""
    return lm.einsum("ki,kj->ij", x, x) @ x[:64] * (x.shape[0] / 64)


def test_two_streams_run_at_once(torch):
    lm.configure(strategy="tiles")
    streams = [torch.cuda.Stream() for _ in range(2)]
    inputs = [torch.full((4096, 64), value, device="cuda") for value in (1.0, 2.0)]
    results = [[], []]
    torch.cuda.synchronize()
    for turn in range(200):
        for stream, x, found in zip(streams, inputs, results, strict=True):
            with torch.cuda.stream(stream):
                if turn == 1:  # both queues fill, and then drain together
                    torch.cuda._sleep(100_000_000)
                found.append(with_scratch(x))
    torch.cuda.synchronize()
    assert [torch.stack(found).unique().tolist() for found in results] == [[2**24], [2**27]]


def test_threads_share_a_program_each_on_its_own_stream(torch):
    def work(value):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.full((4096, 64), float(value), device="cuda")
            return torch.stack([with_scratch(x) for _ in range(20)]).unique().tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, 2 ** np.arange(8))) == [[2**24 * 8**i] for i in range(8)]


def captured(torch, f, x):
    """A graph of f(x) and its result. PyTorch captures every graph on one stream."""
    f(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = f(x)
    return graph, result


def test_two_graphs_are_replayed_at_once(torch):
    lm.configure(strategy="tiles", rewrites="off")
    streams = [torch.cuda.Stream() for _ in range(2)]
    inputs = [torch.full((4096, 64), value, device="cuda") for value in (1.0, 2.0)]
    graphs = [captured(torch, with_scratch, x) for x in inputs]
    results = [[], []]
    torch.cuda.synchronize()
    for turn in range(200):
        for stream, (graph, result), found in zip(streams, graphs, results, strict=True):
            with torch.cuda.stream(stream):
                if turn == 1:  # both queues fill, and then drain together
                    torch.cuda._sleep(100_000_000)
                graph.replay()
                found.append(result.clone())
    torch.cuda.synchronize()
    assert [torch.stack(found).unique().tolist() for found in results] == [[2**24], [2**27]]


def test_a_graph_outlives_its_program_and_its_thread(torch):
    lm.configure(strategy="tiles", rewrites="off")
    x = torch.ones(4096, 64, device="cuda")

    def times(factor):
        constant = np.arange(64, dtype=np.float32) * factor
        return lm.compile(lambda x: with_scratch(x) * constant)

    with ThreadPoolExecutor(1) as pool:
        graph, result = pool.submit(lambda: captured(torch, times(1), x)).result()
    time.sleep(0.2)  # the thread's context goes a moment after the thread is joined
    gc.collect()
    lm.release_memory()
    times(-1)(x)  # this would take over any memory that was freed
    x.fill_(2)
    graph.replay()
    assert_array_equal(result.cpu(), np.tile(np.arange(64.0) * 2**27, (64, 1)))


def test_scratch_goes_on_request_or_with_its_graph(torch):
    lm.configure(strategy="permute")  # which copies both operands: 1 GB
    x = torch.ones(2**21, 64, device="cuda")

    def gram(x):
        return lm.matmul(x.mT, x)

    def gigabytes_held():
        torch.cuda.synchronize()
        free, total = torch.cuda.mem_get_info()
        return (total - free - torch.cuda.memory_reserved()) / 2**30

    gram(x)
    lm.release_memory()
    before = gigabytes_held()
    graph, result = captured(torch, gram, x)
    with_both = gigabytes_held() - before
    lm.release_memory()
    with_graphs = gigabytes_held() - before
    assert with_both - 0.4 > with_graphs > 0.4
    graph.replay()
    assert result.unique().tolist() == [2**21]

    del graph
    deadline = time.monotonic() + 10
    while gigabytes_held() - before > 0.3:  # the driver ends a graph's loans in its own time
        assert time.monotonic() < deadline
        lm.release_memory()


def test_the_current_context_is_left_as_found():
    """A thread's current device is that of its current context: none, or one of the caller's."""
    run_python(
        """
        import ctypes
        driver, own, found = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
        for has_context in False, True:
            if has_context:
                assert driver.cuCtxCreate_v2(ctypes.byref(own), 0, 0) == 0
            for n in 3, 200:  # a generated kernel; cuBLAS and cuSOLVER
                a = lm.to_device(2 * np.eye(n + has_context))
                assert lm.to_host(lm.linalg.cholesky(lm.matmul(a, a)))[0, 0] == 2
            try:
                lm.linalg.cholesky(lm.multiply(a, -1))
            except lm.FailedMatrixError:
                del a
            assert driver.cuCtxGetCurrent(ctypes.byref(found)) == 0 and found.value == own.value
        """
    )


def test_ctrl_c_ends_a_loop_of_kernels():
    lm.configure(fusion="off")
    endless = lm.compile(lambda x: lm.scan(lambda c, _: (lm.cos(c), None), x, length=10**10)[0])
    x = lm.to_device(np.zeros(5))
    endless.explain(x)
    with alarm(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        endless(x)
    assert still_works()


def doubled(max_steps, x):
    return lm.while_loop(lambda x: x < 8, lambda x: 2 * x, x, max_steps)


def test_ctrl_c_ends_a_fused_while_loop():
    endless = lm.compile(lm.vmap(lambda x: doubled(None, x)))
    x = lm.to_device(np.arange(1000.0))
    endless.explain(x)
    with alarm(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        endless(x)
    assert still_works()


@pytest.mark.parametrize("max_steps", [9, 3000])
def test_a_graph_captures_a_bounded_while_loop(torch, max_steps):
    x = torch.ones(1000, device="cuda")
    f = lm.compile(lm.vmap(lambda x: doubled(max_steps, x)), check=False)
    graph, result = captured(torch, f, x)
    x[::2] = 0.375
    graph.replay()
    assert result.tolist() == [12, 8] * 500


@pytest.mark.parametrize("strategy", ["auto", *STRATEGIES])
@pytest.mark.parametrize("axis", range(3))
def test_strides_past_an_int(torch, axis, strategy):
    lm.configure(strategy=strategy)
    a = torch.tensor(positive_definite(np.random.default_rng(0), (3,), 3, np.float32)).cuda()
    strides = [9, 3, 1]
    strides[axis] = PAST // 2
    far = torch.empty(PAST + 27, device="cuda").as_strided(a.shape, strides).copy_(a)
    torch.testing.assert_close(lm.matmul(far, far), a @ a)
    torch.testing.assert_close(lm.take(far, torch.tensor([2, 0]).cuda(), axis=1), a[:, [2, 0]])
    torch.testing.assert_close(lm.linalg.cholesky(far), torch.linalg.cholesky(a))
    torch.testing.assert_close(lm.matmul(a, a, out=far), a @ a)


def test_a_summed_axis_past_an_int(torch):
    x = torch.zeros(PAST, dtype=torch.float16, device="cuda")
    for place, value in (0, 1), (2**31 - 1, 2), (2**31, 4), (-1, 8):
        x[place] = value
    assert lm.vecdot(x, x).item() == 85


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_result_past_an_int(torch, strategy):
    lm.configure(strategy=strategy)
    a, b = (torch.ones(s, dtype=torch.float16, device="cuda") for s in [(2**16, 2), (2, 2**15 + 1)])
    a[-1], b[:, -1] = 3, 5
    product = lm.matmul(a, b)
    assert (product[:-1, :-1].amin().item(), product[:-1, :-1].amax().item()) == (2, 2)
    assert torch.equal(product[-1], 6 * b[0])
    assert torch.equal(product[:, -1], 10 * a[:, 0])


def test_a_transpose_past_an_int(torch):
    x = torch.randint(100, (2**16, 2**15 + 1), dtype=torch.int8, device="cuda")
    assert torch.equal(lm.concatenate([x.T]), x.T)


def test_a_batch_past_an_int_and_the_index_of_its_failure():
    rows, columns = (np.full(s, 2, np.float32) for s in [(2**16, 1, 1, 1), (2**15 + 1, 1, 1)])
    rows[-1] = columns[-1] = -1
    program = lm.compile(lambda a, b: lm.sum(lm.linalg.cholesky(a + b)))
    with pytest.raises(np.linalg.LinAlgError) as failure:
        program(lm.to_device(rows), lm.to_device(columns))
    assert failure.value.index == (2**16 - 1, 2**15)
