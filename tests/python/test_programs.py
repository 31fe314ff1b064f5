"""compile, grad, vjp and explain, as a user meets them."""

import collections
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg as la
from plans import work

X = np.array([1.0, 2.0, 3.0])
Point = collections.namedtuple("Point", "x y")


def counted(f):
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return f(*args, **kwargs)

    wrapper.calls = 0
    return wrapper


def test_it_is_traced_once_for_each_signature():
    f = counted(lambda x, scale: x * scale)
    program = lm.compile(f)
    for x, scale, traces in [
        (X, 2.0, 1),
        (X[::-1], 3.0, 1),
        (X.astype(">f8"), np.float64(4), 1),
        (X[:2], 2.0, 2),
        (X.astype(np.float32), 2.0, 3),
        (X, 2, 4),
        (X, 5.0, 4),
    ]:
        assert_array_equal(program(x, scale), x * scale)
        assert f.calls == traces


def test_static_arguments():
    f = counted(lambda x, times, name: getattr(lm, name)(sum(x for _ in range(times))))
    program = lm.compile(f, static_argnums=(1, -1))
    for times in 2, 3, 2:
        assert_allclose(program(X, times, "log"), np.log(times * X))
    assert f.calls == 2
    with pytest.raises(TypeError, match="must be hashable"):
        program(X, [2], "log")
    assert_array_equal(lm.grad(lambda x, n: sum(x[i] for i in range(n)))(X, 2), [1, 1, 0])


def test_static_arguments_that_only_compare_equal_are_traced_apart():
    program, x = lm.compile(lambda x, by: x * by[0], 1), np.int8([50])
    assert [program(x, (by,)).dtype for by in (2, 2.0)] == [np.int8, np.float64]
    assert [np.signbit(program(x, (by,))[0]) for by in (0.0, -0.0)] == [False, True]


def test_nested_arguments_and_results():
    def f(params, *, shift):
        return {
            "sum": params["a"][0] + params["b"].y + shift,
            "rest": [None, (1.5, params["a"][1])],
        }

    for _ in "ab":
        got = lm.compile(f)({"a": [X, 2], "b": Point(None, X)}, shift=1.0)
        assert_array_equal(got["sum"], 2 * X + 1)
        assert got["rest"] == [None, (1.5, 2)]
    gradient = lm.grad(lambda p: lm.sum(p["w"] * p["q"].x) + p["q"].y)
    for params in {"w": X, "q": Point(X, 1.0)}, {"q": Point(X, 1.0), "w": X}:
        got = gradient(params)
        assert (list(got), got["q"].y) == (list(params), 1)
        assert_array_equal(got["w"], X)


def test_a_captured_array_is_copied_and_results_are_new():
    captured = X.copy()
    program = lm.compile(lambda x: (captured + x, captured, x, x))
    for result in program(X):
        result[:] = 0
    captured[:] = -1
    assert_array_equal(program(X), [2 * X, X, X, X])


def test_arrays_stand_on_either_side_of_an_operator():
    def f(x, xp=np):
        m = np.eye(3) + 1
        return (
            m @ x,
            x @ m,
            X - x,
            X / x,
            2**x,
            x > X,
            (X > 1) & ~(x > 2),
            np.float32(2) * x,
            np.exp(x),
        )

    for got, want in zip(lm.compile(f)(X[::-1]), f(X[::-1]), strict=True):
        assert_allclose(got, want)


def test_value_and_grad_with_aux():
    f = lambda x, y: (lm.sum(x * x * y), {"x": x})  # noqa: E731
    (value, aux), (of_y, of_x) = lm.value_and_grad(f, (1, 0), has_aux=True)(X, 2.0)
    assert (value, of_y) == (28, 14)
    assert_array_equal([of_x, aux["x"]], [4 * X, X])
    gradient, aux = lm.grad(f, has_aux=True)(X, 2.0)
    assert_array_equal([gradient, aux["x"]], [4 * X, X])


def test_gradients_nest_and_keep_their_variables_apart():
    assert lm.grad(lm.grad(lm.grad(lambda x: x**4)))(2.0) == 48
    assert lm.grad(lambda x: x * lm.grad(lambda y: x + y)(x))(1.0) == 1
    assert lm.grad(lambda x: x * lm.grad(lambda y: x * y)(2.0))(3.0) == 6
    assert lm.compile(lambda x: lm.grad(lambda a, b: a * b * b)(x, x))(3.0) == 9
    assert lm.grad(lambda x: x * lm.stop_gradient(x))(3.0) == 3
    assert_array_equal(lm.grad(lambda x: 1.0)(X), [0, 0, 0])


def test_vjp():
    x = X.copy()
    value, pullback = lm.vjp(lambda x, y: {"a": x * y, "b": (x > 1, lm.sum(x))}, x, 2.0)
    x[:] = 0
    assert_array_equal(value["a"], 2 * X)
    of_x, of_y = pullback({"b": (X, 10.0), "a": X})
    assert_array_equal(of_x, 2 * X + 10)
    assert of_y == 14
    with pytest.raises(TypeError, match="must have the structure"):
        pullback((X, 1.0))
    with pytest.raises(ValueError, match="but its cotangent is"):
        pullback({"b": (X, 10.0), "a": X[:2]})


def test_the_first_failing_operation_is_named(solver):
    a = np.tile(np.eye(3), (4, 5, 1, 1))
    b = a.copy()
    a[3, 1, 2, 2], b[0, 2, 1, 1] = -1, 0

    def f(a, b):
        return la.sumlogdiag(la.cholesky(a)) + lm.sum(la.inv(b), (-1, -2))

    for program, name, index in (
        (f, "cholesky", (3, 1)),
        (lambda a, b: (la.inv(b), f(a, b)), "inv", (0, 2)),
    ):
        with pytest.raises(lm.FailedMatrixError, match=f"^{name}: the matrix at batch") as caught:
            solver.call(lm.compile(program), a, b)
        assert (caught.value.index, caught.value.step) == (index, None)
        assert pickle.loads(pickle.dumps(caught.value)).index == index
    for got in (
        solver.call(lm.compile(f, check=False), a, b),
        solver.call(lm.compile(f), a, b, check=False),
    ):
        assert np.argwhere(np.isnan(got)).tolist() == [[0, 2], [3, 1]]


def test_checks_belong_to_their_operations():
    a = -np.eye(2)
    assert np.isnan(lm.compile(lambda a: la.cholesky(a, check=False))(a)).all()
    assert np.isnan(lm.compile(lambda a: lm.compile(la.cholesky, check=False)(a))(a)).all()
    for f in (
        lambda a: (la.cholesky(a), a)[1],
        lambda a: (la.cholesky(a, check=False), la.cholesky(a))[0],
        lambda a: (la.cholesky(-lm.eye(2)), a)[1],
    ):
        with pytest.raises(lm.FailedMatrixError):
            lm.compile(f)(a)


def test_threads_share_a_program():
    program, results = lm.value_and_grad(lambda a: la.slogdet(a)[1].sum()), {}

    def work(k):
        results[k] = [program(np.tile(k * np.eye(2), (50, 1, 1)))[1][-1, 0, 0] for _ in range(50)]

    threads = [threading.Thread(target=work, args=(k,)) for k in (1, 2, 4, 8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {k: [1 / k] * 50 for k in (1, 2, 4, 8)}
    assert program(np.tile(np.eye(2), (50, 1, 1)))[0] == 0


def test_a_deep_graph_needs_no_recursion():
    def f(x):
        for _ in range(20_000):
            x = x * 1.0001
        return x

    assert lm.grad(f)(1.0) == pytest.approx(1.0001**20_000)


def test_pytorch_tensors_give_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(3.0)
    value, gradient = lm.value_and_grad(lambda x, s: lm.sum(x * x * torch.ones(3) * s))(x, 0.5)
    assert (value.item(), gradient.dtype, gradient.tolist()) == (2.5, torch.float32, [0, 1, 2])


def test_explain_shows_steps_kernels_widening_and_memory():
    text = lm.explain(
        lambda a, b: la.cholesky(a @ b + lm.eye(64)), *[np.ones((64, 64), np.float32)] * 2
    )
    assert "gemm float32, m=64 n=64 k=64  [cpu: tiles]  <- matmul" in text
    assert "region float64, batch 64: widen" in text
    assert "potrf" in text
    assert "peak memory on cpu" in text.splitlines()[-1]
    alone = lm.explain(lambda a: lm.astype(a, "float64"), np.ones((64, 64), np.float32))
    assert "widen 4096 float32 to float64" in alone


def leak(x):
    leak.value = x
    return x


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: lm.grad(lambda x: x)(X),
            ValueError,
            r"float64 \(3,\), which is no scalar: sum it, or use vjp",
        ),
        (lambda: lm.grad(lambda x: (x, x))(1.0), TypeError, "has_aux=True"),
        (
            lambda: lm.grad(lambda x: x * 1.0)(1),
            TypeError,
            "with respect to int64 .* convert it to a float",
        ),
        (lambda: lm.grad(lambda x: x > 0)(1.0), TypeError, "must be a real float"),
        (lambda: lm.grad(lambda x: x, 1)(1.0), TypeError, "argnums is 1"),
        (lambda: lm.grad(lambda x: x, has_aux=True)(1.0), TypeError, "must return a pair"),
        (lambda: lm.compile(lambda x: x if x > 0 else -x)(1.0), TypeError, "use lamina.where"),
        (lambda: lm.compile(lambda n: range(n))(1), TypeError, "static_argnums"),
        (lambda: lm.compile(lm.conv2d)(X, X, stride=2), TypeError, "conv2d: .* static_argnums"),
        (lambda: lm.compile(la.syrk)(X, alpha=2.0), TypeError, "syrk: .* static_argnums"),
        (lambda: lm.compile(lambda x: X.copy().__iadd__(x))(X), TypeError, r"not a \+= b"),
        (lambda: lm.compile(lambda x: lm.exp(x, out=X))(X), TypeError, "no memory for out="),
        (lambda: lm.compile(lambda x: x[x > 0])(X), IndexError, "use lamina.where"),
        (lambda: lm.compile(lambda x: x[3])(X), IndexError, "index 3 is out of range"),
        (lambda: lm.compile(lambda x: x[0, 0])(X), IndexError, "too many indices"),
        (lambda: lm.compile(lambda x: x[::0])(X), ValueError, "the step is 0"),
        (lambda: lm.compile(lambda x: x & x)(X), TypeError, "only integers and bool"),
        (lambda: lm.compile(lambda x: x)("x"), TypeError, "static_argnums"),
        (
            lambda: lm.compile(lambda x: x @ x[:2])(X),
            ValueError,
            r"matmul: a is \(3,\) but b is \(2,\)",
        ),
        (lambda: lm.compile(leak)(X) + leak.value, TypeError, "outside the call that traced it"),
        (
            lambda: (lm.compile(leak)(X), lm.compile(lambda x: x + leak.value)(X)),
            TypeError,
            "outside the call",
        ),
        (
            lambda: (lm.compile(leak)(X), lm.compile(lm.exp)(leak.value)),
            TypeError,
            "outside the call",
        ),
        (
            lambda: lm.compile(lambda x: lm.to_device(x) + lm.to_host(x))(X),
            ValueError,
            "move one with to_device",
        ),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("limit", [256, -1, 2**32 + 100, 100])
def test_an_integer_argument_is_compared_at_its_full_range(limit):
    x = np.array([100], np.uint8)
    less, equal = lm.compile(lambda x, k: (x < k, x == k))(x, limit)
    assert (less[0], equal[0]) == (limit > 100, limit == 100)


MEETINGS = {
    "add": lambda x, k: x + k,
    "maximum": lambda x, k: lm.maximum(k, x),
    "where": lambda x, k: lm.where(x > 0, k, x),
    "stack": lambda x, k: lm.stack([x[0], k]),
    "computed": lambda x, k: x * (k + 1 - 1),
    "first carry": lambda x, k: lm.scan(lambda c, x: (lm.maximum(c, x), None), k, x)[0],
    "next carry": lambda x, k: lm.scan(lambda c, _: (k, None), x[0], x)[0],
}


@pytest.mark.parametrize("meeting", MEETINGS)
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint64"])
def test_an_integer_argument_must_fit_those_that_it_meets(somewhere, meeting, dtype):
    program, x, held = lm.compile(MEETINGS[meeting]), np.array([1, 0], dtype), np.iinfo(dtype)
    for k in held.min, min(held.max, 2**63 - 2):
        want = somewhere.call(program, x, np.array(k, dtype))
        assert_array_equal(somewhere.call(program, x, k), want, strict=True)
    for k in held.min - 1, held.max + 1 if held.bits < 64 else -(2**63):
        for check in True, False:
            with pytest.raises(ValueError, match="integer does not fit"):
                somewhere.call(program, x, k, check=check)


def test_checking_that_an_integer_fits_checks_nothing_else(somewhere):
    program = lm.compile(lambda x, k, a: (x + k, la.cholesky(a)), check=False)
    total, low = somewhere.call(program, np.ones(2, np.int8), 100, -np.eye(2))
    assert_array_equal(total, np.int8([101, 101]), strict=True)
    assert np.isnan(low).all()


@pytest.mark.parametrize("meeting", MEETINGS)
def test_a_numpy_integer_argument_widens_as_an_array_does(somewhere, meeting):
    program, x = lm.compile(MEETINGS[meeting]), np.array([100, 0], np.int8)
    assert somewhere.call(program, x, 1).dtype == np.int8
    within = lm.compile(lambda x: program(x, np.int64(1000)))
    want = somewhere.call(program, x, np.array(1000))
    assert_array_equal(somewhere.call(program, x, np.int64(1000)), want, strict=True)
    assert_array_equal(somewhere.call(within, x), want, strict=True)


def test_a_numpy_integer_argument_promotes_as_numpy_does_but_for_floats():
    program = lm.compile(lambda x, k: (x * k, np.int8([100]) * k))
    for k in np.int8(2), np.uint8(2), np.int32(2), np.int64(2):
        for x in np.int8([100]), np.uint16([60_000]), np.array([True]):
            for got, want in zip(program(x, k), (x * k, np.int8([100]) * k), strict=True):
                assert_array_equal(got, want, strict=True)
        assert program(np.ones(2, np.float32), k)[0].dtype == np.float32


def test_a_constant_that_fits_is_not_checked_at_each_run():
    x = np.arange(3, dtype=np.int16)
    assert not {"take", "gather"} & {*work(lambda x: x + 1000, x)}


def test_a_function_with_its_own_check_is_given_it():
    program, a = lm.compile(la.cholesky), -np.eye(2)
    assert np.isnan(program(a, check=False)).all()
    with pytest.raises(lm.FailedMatrixError):
        program(a, check=True)
