"""Lamina as a guest: among threads, across forks, and beside other libraries' threads."""

import multiprocessing
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from processes import run_python
from samples import positive_definite, whole

forks = pytest.mark.filterwarnings("ignore:.*fork")


def square(seed):
    x = whole(np.random.default_rng(seed), (150 + seed, 150 + seed))
    return np.array_equal(lm.matmul(x, x), x.astype(int) @ x.astype(int))


def test_threads_call_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(square, range(32)))


def test_settings_hold_for_every_thread():
    lm.configure(threads=5, engine="own")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lm.info).result() == lm.info() | {"threads": 5, "engine": "own"}


def test_the_gil_is_released():
    """Another thread can see `out` half written only if it runs during the call."""
    lm.configure(threads=1, engine="own")
    a, out = np.tile(np.eye(32), (8000, 1, 1)), np.zeros((8000, 32, 32))
    ends = out[::7999, 0, 0]
    for _ in range(20):
        out[...] = 0
        worker = threading.Thread(target=lambda: lm.linalg.cholesky(a, out=out))
        worker.start()
        seen = set()
        while worker.is_alive():
            seen.add(tuple(ends.tolist()))
        if (1, 0) in seen:
            return
    pytest.fail("no other thread ran during the call")


def every_kind_of_step(seed=0):
    """Checks a product, regions of small and of large matrices, and a gradient."""
    rng = np.random.default_rng(seed)
    small, large = (positive_definite(rng, b, n, np.float64) for b, n in [((500,), 5), ((), 350)])
    for a in small, large:
        eye = np.broadcast_to(np.eye(a.shape[-1]), a.shape)
        slope = lm.grad(lambda a: lm.sum(lm.linalg.slogdet(a)[1]))(a)
        assert_allclose(lm.matmul(slope, a), eye, atol=1e-9)
        factor = lm.linalg.cholesky(a)
        assert_allclose(lm.linalg.cho_solve(factor, a), eye, atol=1e-9)
        assert_allclose(lm.sum(lm.linalg.eigvalsh(a)), np.einsum("...ii", a).sum())
    return True


def test_threads_share_the_blas_and_leave_its_count_as_found():
    lm.configure(threads=2)
    with threadpoolctl.threadpool_limits(3, "blas"), ThreadPoolExecutor(8) as pool:
        found = threadpoolctl.threadpool_info()
        assert all(pool.map(every_kind_of_step, range(8)))
        assert threadpoolctl.threadpool_info() == found


@forks
def test_a_forked_child_can_use_threads():
    lm.configure(threads=2)
    assert every_kind_of_step()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(every_kind_of_step).get(timeout=60)
    assert every_kind_of_step()


@forks
def test_a_fork_in_the_midst_of_another_threads_calls():
    lm.configure(threads=1)
    a, finished = np.tile(4 * np.eye(30), (2, 1, 1)), threading.Event()

    def keep_calling():
        while not finished.is_set():
            lm.linalg.inv(a)

    with ThreadPoolExecutor(1) as other:
        calling = other.submit(keep_calling)
        try:
            for _ in range(10):
                with multiprocessing.get_context("fork").Pool(1) as pool:
                    assert_array_equal(
                        pool.apply_async(lm.linalg.inv, (a,)).get(timeout=60), a / 16
                    )
        finally:
            finished.set()
        calling.result()


@pytest.mark.parametrize("imports", ["torch, lamina as lm", "lamina as lm, torch"])
def test_beside_pytorchs_openmp(imports):
    pytest.importorskip("torch")
    code = """
        import os
        torch.set_num_threads(2)
        lm.configure(threads=3)
        a = torch.ones(300, 300, dtype=torch.float64) + torch.eye(300)

        def agree():
            return all(
                torch.allclose(ours(a), theirs(a))
                for ours, theirs in [(lm.exp, torch.exp), (lm.linalg.inv, torch.linalg.inv)]
            )

        torch.exp(a)
        if os.fork() == 0:  # before Lamina's first call, but after OpenMP's
            os._exit(int(lm.matmul(a.numpy(), a.numpy())[0, 0] != 303))
        print(os.wait()[1], agree(), agree(), torch.get_num_threads())
    """
    assert run_python(code, prelude=f"import {imports}\n") == "0 True True 2"


def test_a_small_stack_is_enough():
    code = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        from test_threads import every_kind_of_step

        def nest(x, depth):
            if depth == 0:
                return lm.linalg.cholesky(x @ x.mT)
            return lm.scan(lambda c, _: (nest(c, depth - 1), None), x, length=2)[0]

        lm.configure(threads=2)
        threading.stack_size(256 << 10)
        with ThreadPoolExecutor(1) as pool:
            deepest = pool.submit(lm.compile(lambda x: lm.sum(nest(x, 8))), np.eye(3))
            print(pool.submit(every_kind_of_step).result(), deepest.result())
    """
    path = os.pathsep.join([os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")])
    assert run_python(code, PYTHONPATH=path) == "True 3.0"


def test_the_default_count_follows_the_environment_and_the_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    report = "import lamina\nprint(lamina.info()['threads'])"
    confine = "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    assert run_python(report, prelude="", OMP_NUM_THREADS="5") == "5"
    assert run_python(report, prelude="") == str(len(os.sched_getaffinity(0)))
    assert run_python(report, prelude=confine) == "1"


def test_the_default_count_follows_openmps_from_call_to_call():
    code = """
        import os, threadpoolctl
        x, program = np.ones(1 << 22), lm.compile(lm.exp)
        lm.info()  # A GPU's driver starts threads of its own.
        before = len(os.listdir("/proc/self/task"))
        lm.exp(x[:1])
        for limit, call in (1, lm.exp), (1, program), (3, lm.exp), (5, program):
            with threadpoolctl.threadpool_limits(limit, "openmp"):
                call(x)
                team = 1 + len(os.listdir("/proc/self/task")) - before
                print(lm.info()["threads"], team, end=" ")
    """
    assert run_python(code, OMP_NUM_THREADS="8") == "1 1 1 1 3 3 5 5"


@pytest.mark.parametrize("answer", ["0", "EAGAIN"], ids=["never start", "are refused"])
def test_a_call_does_the_work_of_threads_that(answer, tmp_path):
    source = f"#include <errno.h>\nint pthread_create() {{ return {answer}; }}"
    (tmp_path / "idle.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "idle.c", "-o", "idle.so"], cwd=tmp_path, check=True)
    code = """
        import hashlib, os, signal
        signal.alarm(60)
        lm.configure(threads=3)
        rng = np.random.default_rng(0)
        a, rows = rng.normal(size=(500, 500)), rng.integers(500, size=2000)
        results = [
            lm.compile(lambda a: lm.sum(lm.exp(a)))(a),
            lm.matmul(a.reshape(4, -1), a.reshape(-1, 4)),
            lm.grad(lambda a: lm.sum(lm.take(a, rows, axis=0) ** 2))(a),
            lm.linalg.inv(a),
            lm.linalg.cholesky(lm.matmul(a, a.T)),
        ]
        print(*(hashlib.sha1(x.tobytes()).hexdigest() for x in results), flush=True)
        os._exit(0)
    """
    run = partial(run_python, code, OPENBLAS_NUM_THREADS="1")
    assert run(LD_PRELOAD=str(tmp_path / "idle.so")) == run()


def test_workers_may_use_every_core_though_openmp_binds_the_caller():
    code = """
        import os, time
        before = set(os.listdir("/proc/self/task"))
        lm.configure(threads=2)
        lm.exp(np.ones(1 << 22))
        (worker,) = set(os.listdir("/proc/self/task")) - before
        while open(f"/proc/self/task/{worker}/stat").read().split()[1:3] != ["(lamina)", "S"]:
            time.sleep(0.01)
        print(len(os.sched_getaffinity(0)), len(os.sched_getaffinity(int(worker))))
    """
    cores = len(os.sched_getaffinity(0))
    assert (
        run_python(
            code, prelude="import lamina as lm, numpy as np\nlm.info()\n", OMP_PROC_BIND="true"
        )
        == f"1 {cores}"
    )


def test_a_dataloaders_worker_takes_one_thread():
    pytest.importorskip("torch")
    code = """
        import torch
        count = lambda *_: lm.info()["threads"]
        torch.set_num_threads(3)
        options = {"num_workers": 1, "collate_fn": count, "multiprocessing_context": "fork"}
        print(count(), *torch.utils.data.DataLoader([0], **options))
    """
    assert run_python(code) == "3 1"


def test_an_openmp_from_before_version_5_is_enough():
    """A process has one libgomp, and the wheels of PyTorch 2.6 bring such a one."""
    with open("/proc/self/maps") as maps:
        (library,) = {line.split()[-1] for line in maps if "/liblamina.so" in line}
    needs = subprocess.check_output(["readelf", "--version-info", library], text=True)
    assert "Version needs" in needs
    assert "OMP_5" not in needs


def test_a_child_keeps_to_one_thread_if_openmp_cannot_dismiss_its_workers(tmp_path):
    (tmp_path / "old.c").write_text("int omp_pause_resource_all(int kind) { return -1; }")
    subprocess.run(["cc", "-shared", "-fPIC", "old.c", "-o", "old.so"], cwd=tmp_path, check=True)
    code = """
        import os, signal
        lm.configure(threads=2)
        x = np.zeros(1 << 22)
        lm.exp(x)
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(lm.info()["threads"] if lm.exp(x).all() else 0)
        print(os.waitstatus_to_exitcode(os.wait()[1]), lm.info()["threads"])
    """
    assert run_python(code, LD_PRELOAD=str(tmp_path / "old.so")) == "1 2"
