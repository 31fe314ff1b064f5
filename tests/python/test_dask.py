"""lamina.dask, in this process and on a cluster of processes."""

import os
import pickle
import signal
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from processes import run_python
from samples import positive_definite

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
cloudpickle = pytest.importorskip("cloudpickle")
lamina_dask = pytest.importorskip("lamina.dask")
map_chunks, sum_chunks = lamina_dask.map_chunks, lamina_dask.sum_chunks

A = positive_definite(np.random.default_rng(0), (11,), 3, np.float64)
B = np.random.default_rng(1).normal(size=(11, 3))
CHUNKED = da.from_array(A, chunks=4)


def test_complex_chunks():
    def f(a):
        return lm.angle(lm.linalg.inv(a.mH * 1j + a.real))

    z = A + 1j * B[..., None]
    assert_allclose(map_chunks(lm.compile(f), da.from_array(z, 4)).compute(), lm.compile(f)(z))


def test_results_are_joined_along_their_batch_axis():
    def f(system, shift, *, how):
        x = lm.linalg.solve(system["a"] + shift, system["b"][..., None])[..., 0]
        return {"x": x, "others": (getattr(lm, how)(x.T), None, x[:, 0] > 0)}

    system = {"a": da.from_array(A, ((1, 0, 7, 3), 2, 1)), "b": da.from_array(B, 5)}
    program = lm.compile(lambda system, shift, how: f(system, shift, how=how), 2)
    lazy = map_chunks(program, system, np.eye(3), "exp")
    assert [(y.shape, y.dtype) for y in lazy["others"][::2]] == [((3, 11), float), ((11,), bool)]

    [got], x = dask.compute(lazy), np.linalg.solve(A + np.eye(3), B[..., None])[..., 0]
    assert_allclose(got["x"], x)
    assert_allclose(got["others"][0], np.exp(x.T))
    assert_array_equal(got["others"][2], x[:, 0] > 0)


def log_det(shift, a):
    return lm.sum(lm.linalg.slogdet(a + shift)[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_and_shared_gradients_are_summed(dtype):
    shift, inverses = np.eye(3, dtype=dtype), np.linalg.inv(A + np.eye(3))
    lazy = sum_chunks(lm.value_and_grad(log_det, (0, 1)), shift, CHUNKED.astype(dtype))
    shift[:] = np.nan
    value, (of_shift, of_a) = dask.compute(*lazy)
    expected = np.linalg.slogdet(A + np.eye(3))[1].sum(), inverses.sum(0), inverses
    for got, want in zip((value, of_shift, of_a), expected, strict=True):
        assert got.dtype == dtype
        assert_allclose(got, want, rtol=0, atol=200 * np.finfo(dtype).eps)


def test_query_planning():
    """Dask chooses it for good as it is imported."""
    code = """
        import dask
        dask.config.set({"array.query-planning": True})
        import dask.array as da, numpy as np
        from lamina.dask import map_chunks, sum_chunks
        assert da.array_expr_enabled()
        x, w = np.arange(12.0).reshape(6, 2), np.ones((2, 2))
        a, b, whole = (da.from_array(x, chunks) for chunks in ((4, 1), 3, -1))
        assert (map_chunks(lambda a, b, w: a @ w + b, a, b, w).compute() == x @ w + x).all()
        assert (map_chunks(lm.negative, whole).compute() == -x).all()
        loss = lm.value_and_grad(lambda w, a: (a @ w).sum())
        value, slope = dask.compute(*sum_chunks(loss, w, a))
        print(value, slope.tolist())
    """
    assert run_python(code) == "132.0 [[30.0, 30.0], [36.0, 36.0]]"


def test_chunks_are_added_in_double_precision():
    terms = da.from_array(np.float32([2**24, 1, 1, 1, 1, -(2**24)]), chunks=1)
    assert sum_chunks(lm.sum, terms).compute() == 4


def test_sums_of_any_dtype_and_shape_take_one_run_of_each_chunk(monkeypatch):
    def totals(a, counts):
        mixed = counts.sum(), a.sum(0), (a > 0).sum(0), (a * 1j).sum(0), a.sum(0)[:0]
        return *mixed, a.astype("float32").sum(0)[0], a[:, 0]

    runs, run = [], lamina_dask._Task.__call__
    monkeypatch.setattr(lamina_dask._Task, "__call__", lambda *args: runs.append(1) or run(*args))
    a, counts = A.round(), 2**55 + np.arange(11)
    got = dask.compute(*sum_chunks(totals, da.from_array(a, 4), da.from_array(counts, 4)))
    for result, expected in zip(got, totals(a, counts), strict=True):
        assert_array_equal(result, expected, strict=True)
    assert len(runs) == 3


def test_different_calls_are_not_confused():
    scaled = [lm.compile(lambda a, s, k=k: k * s * a) for k in (1.0, 2.0)]
    lazy = [map_chunks(f, CHUNKED, s=s) for f in scaled for s in (3.0, 5.0)]
    assert_allclose(dask.compute(*lazy), np.multiply.outer([3, 5, 6, 10], A))


def test_a_failure_names_its_chunk():
    a = da.from_array(np.where(np.arange(11)[:, None, None] == 9, -A, A), chunks=4)
    with pytest.raises(lm.FailedMatrixError, match="starts at entry 8") as caught:
        map_chunks(lm.linalg.cholesky, a).compute()
    assert caught.value.index == (1,)
    unchecked = map_chunks(lambda a: lm.linalg.cholesky(a), a, check=False).compute()
    assert np.isnan(unchecked[:, 0, 0]).nonzero()[0].tolist() == [9]


MISUSES = {
    "no argument is a Dask array": (TypeError, lm.exp, A),
    "use sum_chunks": (ValueError, lm.sum, CHUNKED),
    "one whole axis": (ValueError, lambda a: a[1:], CHUNKED),
    "for a batch of 4": (ValueError, lambda a: a[:, 0] @ a[:, 0].T, CHUNKED),
    "compute any that the batch shares": (ValueError, lm.add, CHUNKED, CHUNKED[0]),
    "first axis": (ValueError, lm.exp, CHUNKED.sum()),
    "compute_chunk_sizes": (ValueError, lm.exp, CHUNKED[CHUNKED[:, 0, 0] > 2]),
    "3 != 2": (ValueError, lm.matmul, CHUNKED, np.eye(2)),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse_is_refused_before_any_work(message):
    error, *args = MISUSES[message]
    with pytest.raises(error, match=message):
        map_chunks(*args)


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_a_task_takes_one_thread_and_the_caller_keeps_its_own(scheduler):
    lm.configure(threads=5)
    # The last chunk's size is new, so the task itself traces this.
    lazy = map_chunks(lambda a: lm.zeros_like(a[:, 0, 0]) + lm.info()["threads"], CHUNKED)
    assert lazy.compute(scheduler=scheduler)[-1] == 1
    assert lm.info()["threads"] == 5


MEMORY_LIMIT = 300 * 2**20
ROWS, CHUNKS = 16_384, 96  # of 8×8 matrices


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with (
        patch.dict(os.environ),  # where Dask leaves its workers' settings
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            memory_limit=MEMORY_LIMIT,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def check_log_det(client, chunks, on_chunk):
    """Chunk k holds multiples of the identity, from k + 1 to k + 2."""

    def scales(k):
        return k + 1 + np.arange(ROWS) / ROWS

    def load(block_id):
        on_chunk(block_id[0])
        return scales(block_id[0])[:, None, None] * np.eye(8)

    a = da.map_blocks(load, chunks=((ROWS,) * chunks, 8, 8), meta=np.empty((0, 0, 0)))
    program = lm.value_and_grad(
        lambda ridge, a: lm.sum(lm.linalg.slogdet(a + ridge * lm.eye(8))[1])
    )
    got = dask.compute(*sum_chunks(program, 0.5, a), scheduler=client)
    shifted = scales(np.arange(chunks)[:, None]) + 0.5
    assert_allclose(got, [8 * np.log(shifted).sum(), 8 * (1 / shifted).sum()], rtol=1e-12)
    return a.nbytes


def test_more_data_than_the_workers_can_hold(client):
    before = client.run(os.getpid)
    assert check_log_det(client, CHUNKS, lambda k: None) > 2 * MEMORY_LIMIT
    assert client.run(os.getpid) == before  # none was restarted for its memory


def test_a_worker_traces_a_program_once(client, tmp_path):
    def f(a):
        with (tmp_path / str(os.getpid())).open("a") as log:
            log.write("traced\n")
        return lm.sum(a)

    program, a = lm.compile(f), da.ones((64, 2), chunks=2)
    for _ in range(2):
        assert sum_chunks(program, a).compute(scheduler=client) == 128
    logs = [tmp_path / str(pid) for pid in client.run(os.getpid).values()]
    assert {log.read_text() for log in logs if log.exists()} == {"traced\n"}


def test_a_worker_is_killed_midway(client, tmp_path):
    def die_once(k):
        """On the twelfth chunk to be loaded, so that finished work is lost too."""
        (tmp_path / str(k)).touch()
        if len(os.listdir(tmp_path)) >= 12 and not (tmp_path / "victim").exists():
            (tmp_path / "victim").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)

    before = client.run(os.getpid).values()
    check_log_det(client, 24, die_once)
    victim = int((tmp_path / "victim").read_text())
    assert victim in before
    assert victim not in client.run(os.getpid).values()


def test_an_operation_takes_its_settings():
    assert_allclose(map_chunks(lm.einsum, "bii->b", CHUNKED).compute(), np.einsum("bii->b", A))
    assert_allclose(map_chunks(lm.sum, CHUNKED, axis=(1, 2)).compute(), A.sum((1, 2)))
    upper = map_chunks(lm.linalg.cholesky, CHUNKED, upper=True)
    assert_allclose(pickle.loads(cloudpickle.dumps(upper)).compute(), np.linalg.cholesky(A).mT)
    assert np.isnan(map_chunks(lm.linalg.cholesky, -CHUNKED, check=False).compute()).all()
