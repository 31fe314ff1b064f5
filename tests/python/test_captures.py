"""What a function captures: grad, vjp and scan see it as it is now, and still keep their plans."""

import gc
import pickle
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import _retracing
from plans import work

LARGE = 100_000  # elements, so many that an array is taken by reference
X = np.array([1.0, 2.0, 3.0])


@pytest.fixture
def programs_made(monkeypatch):
    """Each is planned anew, and on a GPU may compile kernels."""
    made, create = [], lm._core.program_create
    monkeypatch.setattr(_retracing, "_families", {})
    monkeypatch.setattr(lm._core, "program_create", lambda *args: made.append(1) or create(*args))
    return made


CHANGING = {
    "float": lambda k: k / 2,
    "int": lambda k: k,
    "bool": lambda k: k % 2 == 0,
    "NumPy scalar": np.float32,
    "list": lambda k: [k, 1.0, 2.0],
    "small array": lambda k: k * X,
    "strided array": lambda k: np.arange(k, k + 6, dtype=">f4")[::-2],
    "large array": lambda k: np.full((LARGE, 3), k, np.float32),
}


@pytest.mark.parametrize("name", CHANGING)
def test_grad_sees_each_new_value_with_two_plans_at_most(somewhere, programs_made, name):
    for k in 0, 1, 2, 3, 0, 4:
        weights = CHANGING[name](k)
        got = somewhere.call(lm.grad(lambda x: lm.sum(weights * x**2)), X)  # noqa: B023
        assert_allclose(got, np.sum(np.atleast_2d(weights) * 2 * X, 0), rtol=1e-12)
    assert len(programs_made) == (1 if name == "large array" else 2)


@pytest.mark.parametrize("size", [3, LARGE])
def test_grad_sees_a_change_in_place_but_compile_does_not(size):
    target, x = np.zeros(size), np.ones(size)
    slope = lm.grad(lambda x: lm.sum((x - target) ** 2))
    compiled, of_compiled = (
        lm.compile(slope),
        lm.grad(lm.compile(lambda x: lm.sum((x - target) ** 2))),
    )
    for want in 2, 0, -2:
        assert [f(x)[-1] for f in (slope, of_compiled, compiled)] == [want, want, 2]
        target += 1


def test_grad_follows_a_new_branch_or_parameter():
    settings = {}
    slope = lm.grad(lambda x: lm.sum(settings["f"](x[settings["index"]])))
    for f, derivative in (lm.sin, np.cos), (lm.exp, np.exp), (lm.sin, np.cos):
        for index in 0, 2, slice(1, 3):
            settings.update(f=f, index=index)
            want = np.zeros(3)
            want[index] = derivative(X[index])
            assert_allclose(slope(X), want)


def test_zeros_of_either_sign_are_told_apart():
    for zero in 0.0, -0.0, 0.0:
        aux = lm.grad(lambda x: (x, 1 / (x * zero)), has_aux=True)(1.0)[1]  # noqa: B023
        assert aux == np.copysign(np.inf, zero)


def test_a_changing_number_stays_weak():
    for rate in 0.1, 0.2, 0.3:
        value, _ = lm.value_and_grad(lambda x: lm.sum(x * rate))(X.astype(np.float32))  # noqa: B023
        assert (value.dtype, value) == (np.float32, pytest.approx(6 * rate))


def test_what_rewrites_read_stays_constant():
    def f(x):
        return lm.sum(scale * x**power * np.arange(3) ** count), lm.astype(x, "int32") ** count

    slope = lm.grad(f, has_aux=True)
    for scale, power, count in (1.5, 2, 2), (2.5, 3, 5), (3.5, 2, 6), (4.5, 2.5, 6), (5.5, 2, 6):
        gradient, powers = slope(X)
        assert_allclose(gradient, scale * power * X ** (power - 1) * np.arange(3) ** count)
        assert_array_equal(powers, X**count)
        assert ("power" in work(slope, X)) == (power == 2.5)


def test_a_triangular_mask_stays_constant(programs_made):
    for mask in np.tri(3), np.tri(3).T, np.eye(3), np.tri(3):
        assert_array_equal(lm.grad(lambda a: lm.sum(a * mask))(np.ones((3, 3))), mask)  # noqa: B023
    assert len(programs_made) == 3


def test_more_changing_values_than_a_scan_can_take():
    def f(x):
        def step(c, _):
            return sum(c * weight for weight in weights.tolist()), None

        return lm.scan(step, x, length=2)[0]

    for seed in range(3):
        weights = np.random.default_rng(seed).random(1100)
        assert lm.grad(f)(1.0) == pytest.approx(weights.sum() ** 2)


def test_a_large_array_is_neither_copied_nor_kept():
    data = np.ones((1000, 1000))
    slope, gone = lm.grad(lambda w, data=data: lm.sum(data.T @ w + data @ w)), weakref.ref(data)
    tracemalloc.start()
    try:
        assert (slope(np.ones(1000)) == 2000).all()
        assert tracemalloc.get_traced_memory()[1] < data.nbytes / 10
    finally:
        tracemalloc.stop()
    gc.disable()
    try:
        slope.__wrapped__.__wrapped__.__defaults__ = data = None
        assert gone() is None
    finally:
        gc.enable()


@pytest.mark.gpu
def test_a_large_array_on_a_gpu_stays_there(monkeypatch):
    data = lm.to_device(np.full(LARGE, 2.0))
    slope = lm.grad(lambda w: lm.sum(w * data))
    with monkeypatch.context() as patch:
        patch.delattr(lm._device, "to_host")
        on_gpu, on_host = slope(lm.to_device(np.ones(LARGE))), slope(np.ones(LARGE))
    assert_array_equal([lm.to_host(on_gpu), on_host], 2)


def test_a_large_array_within_a_scan(somewhere, programs_made):
    def f(x):
        return lm.scan(lambda c, _: (c * lm.mean(c * data[::-1]), None), x, length=2)[0]

    for k in 1.0, 2.0, 3.0:
        data = np.full(LARGE, k)
        assert somewhere.call(lm.grad(f), np.array(1.0)) == pytest.approx(4 * k**3)
    assert len(programs_made) == 1


def refilling(buffer):
    def f(x):
        total = 0.0
        for k in 1, 2:
            buffer[...] = k
            total = total + lm.sum(x * buffer[:-1])
        return total

    return lm.grad(f)


def test_a_small_buffer_may_be_refilled_by_the_function():
    assert refilling(np.empty(4))(1.0) == 9


def test_a_large_buffer_may_not():
    for buffer in np.empty(LARGE), np.frombuffer(bytearray(8 * LARGE)):
        with pytest.raises(ValueError, match="must not write to it"):
            refilling(buffer)(1.0)


LAYOUTS = {
    "dense": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-1],
    "strided": lambda a: a[:, ::2],
    "cropped": lambda a: a[:, :-2],
    "broadcast": lambda a: np.broadcast_to(a, (2, *a.shape)),
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a, 2, 0),
}


def swap(row):
    row[[0, 2]] = row[[2, 0]]


def negate(row):
    np.negative(row, out=row)


def change_one(row):
    row[-3] += 1


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_write_through_an_earlier_view_is_seen(layout, dtype):
    def f(x, write):
        total = lm.sum(x * used)
        write(row)
        return total

    for write in swap, negate, change_one:
        whole = (np.arange(401 * 403).reshape(401, 403) % 100).astype(dtype)
        used, row = LAYOUTS[layout](whole), whole[-1]
        assert lm.grad(f)(np.ones(()), len) == used.sum(dtype=float)
        with pytest.raises(ValueError, match="must not write to it"):
            lm.grad(f)(np.ones(()), write)


def test_a_write_beside_a_large_array_does_no_harm():
    whole = np.ones((LARGE, 2))

    def f(x):
        total = lm.sum(x * whole[:, 0])
        whole[:, 1] = 7
        return total

    assert lm.grad(f)(1.0) == LARGE


def on_gpu(library, array):
    return lm.to_device(array) if library == "lamina" else pytest.importorskip("cupy").array(array)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["lamina", "cupy"])
def test_a_large_array_on_a_gpu_is_read_as_it_was_used(library):
    data, one = on_gpu(library, np.full(LARGE, 2.0)), on_gpu(library, np.ones(()))

    def f(x, uses_again):
        total = lm.sum(x * data) + lm.sum(x * data)
        lm.negative(data, out=data)
        return total + lm.sum(x * data) if uses_again else total

    slope = lm.grad(f)(one, False)
    assert (lm.to_host(slope) if library == "lamina" else slope.get()) == 4 * LARGE
    with pytest.raises(ValueError, match="must not write to it"):
        lm.grad(f)(one, True)


@pytest.mark.parametrize("is_inference", [False, True])
def test_nor_may_a_large_tensor(device, is_inference):
    torch = pytest.importorskip("torch")
    with (
        torch.inference_mode(is_inference),
        pytest.raises(ValueError, match="must not write to it"),
    ):
        refilling(torch.empty(LARGE, device=device))(torch.ones((), device=device))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
@pytest.mark.parametrize("size", [3, LARGE])
def test_changing_tensors(device, programs_made, size, dtype):
    torch = pytest.importorskip("torch")
    weights = torch.zeros(size, dtype=getattr(torch, dtype), device=device)
    slope = lm.grad(lambda x: lm.sum(x * weights))
    for want in range(4):
        assert (slope(torch.ones(size, device=device)) == want).all()
        assert (slope(np.ones(size)) == want).all()
        weights += 1
    assert len(programs_made) <= 4


def test_scan_sees_what_it_captures_now(programs_made):
    for rate in 2.0, 3.0, 4.0, 5.0:
        assert lm.scan(lambda c, x: (c * rate + x, None), 0.0, X)[0] == np.polyval(X, rate)  # noqa: B023
    assert len(programs_made) == 2


@pytest.mark.parametrize("size", [8, LARGE])
def test_vjp_calls_its_function_once(somewhere, size):
    rng, noise = np.random.default_rng(0), np.empty(size)

    def f(x):
        return x * rng.random(out=noise), x

    pairs = [lm.vjp(f, somewhere.put(np.ones(size)), has_aux=True)[:2] for _ in range(3)]
    for (value, pullback), want in zip(
        pairs, np.random.default_rng(0).random((3, size)), strict=True
    ):
        assert_array_equal(somewhere.get(value), want)
        assert_array_equal(somewhere.call(pullback, np.ones(size))[0], want)
    assert_array_equal(somewhere.call(lm.compile(pullback), np.ones(size))[0], want)


def test_the_cache_is_bounded(programs_made, monkeypatch):
    monkeypatch.setattr(_retracing, "MOST_FAMILIES", 4)
    for i in range(10):
        lm.grad(lambda x: x[i])(np.ones(10))  # noqa: B023
    assert len(_retracing._families) == 4
    monkeypatch.setattr(_retracing, "MOST_BYTES", 1)
    for count in range(40):
        lm.grad(lambda x: x * x.astype("int64") ** count)(1.0)  # noqa: B023
    [family] = _retracing._families.values()
    assert len(family.variants) == _retracing.MOST_VARIANTS


def test_threads_see_their_own_values():
    data, results = np.ones(LARGE), {}

    def work(k):
        results[k] = [lm.grad(lambda x: lm.mean(x * data[1:]) * (k + i))(1.0) for i in range(30)]  # noqa: B023

    threads = [threading.Thread(target=work, args=(k,)) for k in (100, 200, 300)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_allclose([results[k] for k in (100, 200, 300)], np.add.outer([100, 200, 300], range(30)))


RATE = [1.0]


def scaled(x):
    return RATE[0] * x


def test_a_pickle_traces_as_often_as_its_original():
    programs = [
        pickle.loads(pickle.dumps(f)) for f in (lm.grad(scaled), lm.compile(lm.grad(scaled)))
    ]
    for RATE[0] in 2.0, 3.0:
        assert [f(1.0) for f in programs] == [RATE[0], 2]


def test_a_refusal_that_the_function_catches_is_raised_at_each_call():
    def f(x):
        if refused:
            with pytest.raises(ValueError, match="matmul"):
                x @ x[:2]
        return x

    refused = False
    lm.vjp(f, X)
    refused = True
    with pytest.raises(ValueError, match="matmul"):
        lm.vjp(f, X)
