"""debug.print: its formats, and that each line comes once and in order."""

import contextlib
import io
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm

XS = np.array([1.0, 2, 3])


def lines_of(call, *args):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        call(*args)
    return text.getvalue().splitlines()


class Pair(NamedTuple):
    first: Any
    second: Any


FORMATS = [
    ("plain", lambda x: ((), {})),
    ("", lambda x: ((), {})),
    ("{} and {}", lambda x: ((x, x[0]), {})),
    ("{1} {0} {1}", lambda x: ((x[0], x[1] > 1), {})),
    ("{x:8.3f}|{name:>5}|{n:03d}", lambda x: ((), {"x": x[2], "name": "{a}", "n": 7})),
    ("{0[1]} of {0.shape}, {0!r}", lambda x: ((x,), {})),
    ("{:.{}e}", lambda x: ((x[1], 2), {})),
    ("{}", lambda x: (({"{k}": x, "p": Pair(x[:1], None), "s": ["}", 2]},), {})),
    ('%s %n %d 100% {{}} {{0}} \\n "é" \N{SNOWMAN}\n{}', lambda x: ((x.astype("int8"),), {})),
    ("{} {} {}", lambda x: ((x[:0], x.astype("float16"), x.astype("complex64")), {})),
    ("{} {}", lambda x: ((np.arange(2), 2.5), {})),
    ("{fmt}", lambda x: ((), {"fmt": (x[:, None] * x).T[::-1, ::2]})),
]


@pytest.mark.parametrize(("fmt", "arguments"), FORMATS, ids=range(len(FORMATS)))
def test_a_format_means_what_it_does_in_python(somewhere, fmt, arguments):
    def f(x):
        args, kwargs = arguments(x)
        lm.debug.print(fmt, *args, **kwargs)

    args, kwargs = arguments(XS)
    want = (fmt.format(*args, **kwargs) + "\n").splitlines()
    assert lines_of(lm.compile(f), somewhere.put(XS)) == want
    assert lines_of(f, XS) == want
    assert lines_of(lambda: lm.explain(f, XS, stages=True)) == []


def test_it_prints_at_once_outside_a_program(somewhere):
    assert lines_of(lm.debug.print, "{}", somewhere.put(XS)) == ["[1. 2. 3.]"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lm.debug.print(x), TypeError, "a format first"),
        (lambda x: lm.debug.print("{} {}", x), IndexError, "index"),
        (lambda x: lm.debug.print("{y}"), KeyError, "y"),
        (lambda x: lm.debug.print("x", x), ValueError, "no field for argument 0"),
        (lambda x: lm.debug.print("{", x), ValueError, "Single"),
        (lambda x: lm.debug.print("{:.2f}", x), TypeError, "format string"),
        (lambda x: lm.debug.print("{:{}}", 1, x[0]), TypeError, "cannot be an array"),
        (lambda x: lm.debug.print("a\0b"), ValueError, "null"),
    ],
)
def test_a_bad_format_is_refused_while_tracing(call, error, message):
    with pytest.raises(error, match=message):
        lm.plan(call, XS)


def model(m, scan, xp):
    def f(a, xs):
        def step(h, x):
            m.debug.print("h {:.6f}", h, ordered=True)
            h = xp.sin(a * h + x)
            m.debug.print("x {:.6f} gives {:.6f}", x, h, ordered=True)
            return h, None

        m.debug.print("start", ordered=True)
        last = scan(step, a / 2, xs)[0]
        m.debug.print("end {:.6f}", last, ordered=True)
        return last

    return f


def python_loop(step, carry, xs):
    for x in xs:
        carry, _ = step(carry, x)
    return carry, None


def pulled_back(f):
    return lambda a, xs: lm.vjp(f, a, xs)[1](1.0)


def pulled_back_in_a_scan(f):
    def g(a, xs):
        pullback = lm.vjp(f, a, xs)[1]
        return lm.scan(lambda c, _: (pullback(c)[0], None), a, length=2)[0]

    return lm.compile(g)


ONCE = {
    "compile": lm.compile,
    "unchecked": lambda f: lm.compile(f, check=False),
    "unused": lambda f: lm.compile(lambda a, xs: (f(a, xs), a)[1]),
    "nested": lambda f: lm.compile(lambda a, xs: lm.compile(f)(a, xs)),
    "grad": lm.grad,
    "unchecked grad": lambda f: lm.grad(f, check=False),
    "grad of grad": lambda f: lm.grad(lm.grad(f)),
    "jacfwd": lambda f: lm.jacfwd(f, 1),
    "hessian": lambda f: lm.hessian(f, 1),
    "vjp": pulled_back,
    "vjp in a program": lambda f: lm.compile(pulled_back(f)),
    "pullback in a scan": pulled_back_in_a_scan,
}


@pytest.mark.parametrize("settings", [{}, {"checkpoint": "always"}, {"rewrites": "off"}], ids=str)
@pytest.mark.parametrize("name", ONCE)
def test_each_step_prints_once_as_a_python_loop_does(somewhere, name, settings):
    a, xs = np.array(0.7), np.arange(7.0)
    want = lines_of(model(lm, python_loop, np), a, xs)
    lm.configure(**settings)
    program = ONCE[name](model(lm, lm.scan, lm))
    for _ in range(2):
        assert lines_of(program, somewhere.put(a), somewhere.put(xs)) == want


@pytest.mark.parametrize("in_axes", [(0, 0), (None, 0), (0, None)], ids=str)
@pytest.mark.parametrize("differentiates", [False, True])
def test_vmap_prints_what_jax_does(somewhere, in_axes, differentiates):
    jax = pytest.importorskip("jax")
    a, xs = XS / 4, np.arange(12.0).reshape(3, 4)
    args = [x if axis == 0 else np.asarray(x[0]) for x, axis in zip((a, xs), in_axes, strict=True)]

    def mapped(m, f):
        return m.vmap(m.grad(f) if differentiates else f, in_axes)

    def with_jax():
        with jax.enable_x64(True):
            jax.jit(jax.vmap(model(jax, jax.lax.scan, jax.numpy), in_axes))(*args)
            jax.effects_barrier()

    got = lines_of(mapped(lm, model(lm, lm.scan, lm)), *map(somewhere.put, args))
    assert got == lines_of(with_jax)


def test_nested_vmaps_print_in_row_major_order(somewhere):
    f = lm.vmap(lm.vmap(lambda x, y: lm.debug.print("{} {}", x, y), (None, 0)), (0, None))
    got = lines_of(f, somewhere.put(XS[:2]), somewhere.put(XS))
    assert got == [f"{x} {y}" for x in XS[:2] for y in XS]
    assert lines_of(f, somewhere.put(XS), somewhere.put(XS[:0])) == []


@pytest.mark.parametrize("max_steps", [None, 9, 2000])
def test_finished_items_and_branches_not_taken_print_nothing(somewhere, max_steps):
    def step(n):
        lm.cond(n % 2 == 0, lambda: lm.debug.print("even {}", n), lambda: lm.debug.print("odd"))
        return n - 1

    def f(n):
        return lm.while_loop(lambda n: n > 0, step, n, max_steps=max_steps)

    counts, want = np.array([2.0, 0, 3]), ["even 2.0", "odd", "even 2.0", "odd", "odd"]
    assert lines_of(lm.vmap(f), somewhere.put(counts)) == want
    assert lines_of(lm.vmap(lm.jacfwd(f)), somewhere.put(counts)) == want
    assert lines_of(lm.compile(f), somewhere.put(np.array(3.0))) == ["odd", "even 2.0", "odd"]
    if max_steps:
        lm.configure(checkpoint="always")
        assert lines_of(lm.vmap(lm.grad(f)), somewhere.put(counts)) == want


def test_a_vmap_within_a_branch_prints_if_that_is_taken(somewhere):
    def f(flag, xs):
        lm.cond(flag, lm.vmap(lambda x: lm.debug.print("{}", x)), lambda xs: None, xs)

    flags, xs = np.array([False, True]), np.arange(4).reshape(2, 2)
    assert lines_of(lm.vmap(f), somewhere.put(flags), somewhere.put(xs)) == ["2", "3"]


def test_equal_prints_and_constant_ones_all_come(somewhere):
    inner = lm.compile(lambda x: (lm.debug.print("{}", x[0]), x + 1)[1])

    def f(x):
        for _ in range(4):
            inner(x)
            lm.debug.print("{}", lm.sum(lm.eye(2) * 2))
            lm.scan(lambda c, _: (c, lm.debug.print("step")), None, length=2)
        lm.scan(lambda c, _: (c, lm.debug.print("never")), None, length=0)

    assert lines_of(lm.compile(f), somewhere.put(XS)) == ["1.0", "4.0", "step", "step"] * 4


def test_order_survives_the_scheduler(somewhere):
    """Small work is moved ahead of a long batch, and a long batch goes in chunks."""

    def f(a, x):
        inverse = lm.linalg.inv(a)
        lm.debug.print("first {}", lm.sum(inverse))
        lm.debug.print("second {}", x[0])
        total = lm.sum(lm.sin(inverse.reshape(-1, 4) @ lm.ones((4, 64))) * 0)
        lm.scan(lambda c, y: (c, lm.debug.print("{}", y)), None, x, reverse=True)
        lm.debug.print("last")
        return total

    a = np.tile(np.eye(2), (200_000, 1, 1))
    got = lines_of(lm.compile(f), somewhere.put(a), somewhere.put(XS))
    assert got == ["first 400000.0", "second 1.0", "3.0", "2.0", "1.0", "last"]


def test_a_custom_rule_prints_as_it_is_applied(somewhere):
    @lm.custom_vjp
    def show_gradient(x):
        return x

    show_gradient.defvjp(lambda x: (x, None), lambda _, g: (lm.debug.print("{}", g) or g,))

    def f(x):
        return lm.scan(lambda h, _: (2 * show_gradient(h), None), x, length=5)[0]

    want = ["2.0", "4.0", "8.0", "16.0", "32.0"]
    for checkpoint in ("never", "always"):
        lm.configure(checkpoint=checkpoint)
        assert lines_of(lm.grad(f), somewhere.put(np.array(1.0))) == want
        assert lines_of(lambda x: lm.vjp(f, x)[1](1.0), somewhere.put(np.array(1.0))) == want


def test_a_transposed_rule_has_no_tangents_to_print():
    double = lm.custom_jvp(lambda x: 2 * x)

    @double.defjvp
    def _(primals, tangents):
        lm.debug.print("x {}", primals[0])
        lm.debug.print("t {}", tangents[0])
        return double(*primals), 2 * tangents[0]

    assert lines_of(lm.jvp, double, (3.0,), (5.0,)) == ["x 3.0", "t 5.0"]
    assert lines_of(lm.grad(double), 3.0) == ["x 3.0"]


def test_autograd_does_not_print_again():
    torch = pytest.importorskip("torch")
    f = lm.compile(lambda x: (lm.debug.print("{}", x.astype("bfloat16")), x * x)[1])
    x = torch.tensor(XS, requires_grad=True)
    assert lines_of(lambda: f(x).sum().backward()) == ["[1. 2. 3.]"]
    assert_allclose(x.grad, 2 * XS)


def test_lines_come_before_a_failure_is_raised(somewhere, capsys):
    def f(a):
        lm.debug.print("{}", a[0, 0])
        return lm.linalg.cholesky(a)

    with pytest.raises(lm.FailedMatrixError):
        lm.compile(f)(somewhere.put(-np.eye(2)))
    assert capsys.readouterr().out == "-1.0\n"


def test_the_stream_may_call_lamina_or_end_the_run(somewhere):
    class Stream(io.StringIO):
        def write(self, text):
            assert lm.compile(lm.sum)(XS) == 6
            if text == "2\n":
                raise BrokenPipeError
            return super().write(text)

    count = lambda n, _: (n + 1, lm.debug.print("{:.0f}", n))  # noqa: E731
    with contextlib.redirect_stdout(Stream()) as stream, pytest.raises(BrokenPipeError):
        lm.scan(count, somewhere.put(np.array(0.0)), length=10**12)
    assert stream.getvalue() == "0\n1\n"


def test_a_plan_says_why_its_scan_is_not_fused():
    steps = lm.plan(model(lm, lm.scan, lm), 0.5, XS).steps
    assert [step.reason for step in steps if step.kind == "loop"] == ["a value is printed"]
    assert [step.depth for step in steps if step.kind == "print"] == [0, 1, 1, 0]
