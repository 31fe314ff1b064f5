"""Programs as operations of JAX's, against JAX's own results for the same mathematics."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm

jax = pytest.importorskip("jax")
jnp = jax.numpy

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(3, 3)), RNG.normal(size=3)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


def assert_trees_close(got, want, rtol=1e-9):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert isinstance(ours, jax.Array)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        assert_allclose(ours, theirs, rtol=rtol, atol=rtol)


def calls_in(f, *args):
    return jax.jit(f).lower(*args).compile().as_text().count('custom_call_target="lamina"')


def likelihood(xp, a, b):
    low = xp.linalg.cholesky(a @ a.mT + xp.eye(3))
    return xp.sum(xp.sin(xp.linalg.solve(low, b[:, None]))) + xp.sum(xp.log(xp.diagonal(low)))


def batch_of(x, axis=0):
    return jnp.stack([x, 0.5 * x], axis)


def tangent(f):
    return lambda a, b: jax.jvp(f, (a, b), (jnp.cos(a), b * b))[1]


def scanned(f):
    def step(a, b):
        return a * 0.9 + f(a, b) / 10, f(a, b)

    return lambda a, b: jax.lax.scan(step, a, batch_of(b))[1].sum()


def transposed(f):
    def g(a, b):
        pushed = jax.vmap(jax.linearize(lambda a: f(a, b), a)[1])
        return jax.linear_transpose(pushed, batch_of(a))(b[:2])

    return g


STACKS = {
    "value": lambda f: f,
    "grad": lambda f: jax.value_and_grad(f, (0, 1)),
    "jvp": tangent,
    "hessian": lambda f: jax.hessian(f, (0, 1)),
    "reverse twice": lambda f: jax.jacrev(jax.jacrev(f, 1), 0),
    "reverse of forward": lambda f: jax.grad(tangent(f)),
    "third order": lambda f: tangent(jax.grad(tangent(f), 1)),
    "vmap": lambda f: lambda a, b: jax.vmap(f, (2, None))(batch_of(a, 2), b),
    "vmap twice": lambda f: (
        lambda a, b: jax.vmap(jax.vmap(f, (None, 1)), (0, None))(batch_of(a), batch_of(b, 1))
    ),
    "vmap of grad": lambda f: lambda a, b: jax.vmap(jax.grad(f), (None, 0))(a, batch_of(b)),
    "grad of vmap": lambda f: jax.grad(lambda a, b: jax.vmap(f, (None, 0))(a, batch_of(b)).prod()),
    "scan": lambda f: jax.grad(scanned(f), (0, 1)),
    "cond": lambda f: jax.grad(lambda a, b: jax.lax.cond(b[0] < 9, f, lambda a, b: b[0], a, b)),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(lambda a, b: f(a, b) ** 2)),
    "transpose of a batch of tangents": transposed,
}
OURS = lm.compile(functools.partial(likelihood, lm))


@pytest.mark.parametrize("name", STACKS)
def test_transforms_agree_with_jaxs_own(x64, name):
    a, b, stack = jnp.asarray(A), jnp.asarray(B), STACKS[name]
    want = jax.jit(stack(functools.partial(likelihood, jnp)))(a, b)
    assert_trees_close(jax.jit(stack(OURS))(a, b), want)
    assert_trees_close(stack(OURS)(a, b), want)


def test_single_operations_are_transformed_too(x64):
    def f(xp, a):
        return xp.sum(xp.linalg.inv(xp.add(xp.matmul(a, A), 2.0)))

    ours, theirs = (jax.hessian(functools.partial(f, xp)) for xp in (lm, jnp))
    assert_trees_close(jax.jit(ours)(A), jax.jit(theirs)(A))


def test_a_traced_rank_does_not_decide_a_shape(x64):
    a, b = jnp.asarray(A[:, :2]), jnp.asarray(B)
    got, want = jax.jit(lm.linalg.lstsq)(a, b), jnp.linalg.lstsq(a, b)
    assert_trees_close(got[:2], want[:2])


def test_a_gradient_is_one_call_and_the_function_is_traced_once():
    traces = []
    program = lm.compile(lambda a, b: traces.append(1) or likelihood(lm, a, b))
    assert calls_in(jax.grad(program), A, B) == 1
    assert calls_in(jax.vmap(jax.grad(program), (0, None)), batch_of(A), B) == 1
    assert calls_in(jax.hessian(program), A, B) == 1
    assert traces == [1]


def test_a_result_that_is_not_used_is_not_computed():
    both = lm.compile(lambda a: (lm.outer(a, a), a * 2))
    second, a = jax.jit(lambda a: both(a)[1]), jnp.ones(7)
    assert "7x7" not in second.lower(a).as_text()
    assert_array_equal(second(a), 2 * a)


def test_a_result_has_no_batch_or_tangent_from_what_it_does_not_read():
    def both(x, y):
        return x * y, lm.scan(lambda c, e: (c + e, None), y[0], y)[0]

    x, y = jnp.ones((2, 3)), jnp.arange(3.0)
    assert jax.vmap(lm.compile(both), (0, None), (0, None))(x, y)[1] == 3
    # The slope of the root would be 0 × Inf, if that tangent were not known to be 0.
    slope = jax.jvp(lambda x: jnp.sqrt(lm.compile(both)(x, y)[1] - 3), (x,), (x,))[1]
    assert slope == 0


def test_a_value_that_a_loop_carries_late_is_still_reached():
    def shifted(x, y):
        return lm.scan(lambda c, _: ((c[1], x), None), (y, y), length=2)[0][0]

    assert jax.grad(lm.compile(shifted))(1.0, 5.0) == 1


def test_integers_go_in_and_out_beside_what_is_differentiated():
    def f(xp, x, i):
        return xp.sum(xp.take(x, i) ** 2), xp.argmax(x)

    x, i = jnp.float32([1, 5, 2]), jnp.int32([0, 2, 2])
    ours, theirs = lm.compile(functools.partial(f, lm)), functools.partial(f, jnp)
    got, want = (jax.jit(jax.grad(g, has_aux=True))(x, i) for g in (ours, theirs))
    assert_trees_close(got, want)


def test_a_linear_program_is_transposed(x64):
    product = lm.compile(lambda a, x: a @ x)
    [got] = jax.linear_transpose(lambda x: product(jnp.asarray(A), x), B)(B)
    assert_allclose(got, A.T @ B)

    def solved(matvec, b):
        return jax.scipy.sparse.linalg.cg(matvec, b, tol=1e-12)[0].sum()

    spd = jnp.asarray(A @ A.T + np.eye(3))
    slopes = jax.grad(lambda b: solved(lambda x: product(spd, x), b))(B)
    assert_allclose(slopes, np.linalg.solve(spd, np.ones(3)))


def test_a_matrix_that_is_symmetric_by_chance_gets_its_whole_gradient(x64):
    def f(expm, p):
        return jnp.sum(expm(p - p.T) * A)

    got = jax.grad(functools.partial(f, lm.linalg.expm))(jnp.zeros((3, 3)))
    assert_allclose(got, A - A.T, atol=1e-12)


def test_a_function_of_a_matrix_is_differentiated_at_repeated_eigenvalues(x64):
    def f(a, scale):
        return jnp.trace(lm.linalg.funm(a, lambda w: lm.exp(w * scale)))

    by_a, by_scale = jax.jit(jax.grad(f, (0, 1)))(jnp.eye(3), 2.0)
    assert_allclose(by_a, 2 * np.exp(2) * np.eye(3), atol=1e-12)
    assert_allclose(by_scale, 3 * np.exp(2))


def test_custom_derivatives_are_honoured():
    rounded = lm.custom_jvp(lm.round)
    rounded.defjvps(lambda t, y, x: 3 * t)
    assert jax.grad(rounded)(0.4) == jax.jacfwd(rounded)(0.4) == 3

    cube = lm.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, g: (5 * x**2 * g,))
    assert jax.jit(jax.grad(cube))(2.0) == 20
    assert jax.hessian(cube)(2.0) == jax.jacfwd(lm.grad(cube))(2.0) == 20
    with pytest.raises(ValueError, match="through a custom_vjp"):
        jax.jacfwd(cube)(2.0)


def test_laminas_transforms_take_jaxs_tracers(x64):
    def f(m, xp, a, b):
        value, pullback = m.vjp(functools.partial(likelihood, xp), a, b)
        mapped = m.vmap(m.grad(functools.partial(likelihood, xp), 1), (None, 0))(a, batch_of(b))
        return value + pullback(value)[0].sum() + mapped.sum()

    got, want = (jax.jit(jax.grad(functools.partial(f, *m)))(A, B) for m in ((lm, lm), (jax, jnp)))
    assert_trees_close(got, want)


def test_a_transform_may_capture_what_jax_is_tracing(x64):
    doubled = lm.custom_jvp(lambda x: x)
    doubled.defjvps(lambda t, y, x: 2 * t)

    def f(rate):
        return lm.scan(lambda c, x: (doubled(c) * rate + x, None), 0.0, np.ones(3))[0]

    assert jax.jit(jax.value_and_grad(f))(0.5) == (1.75, 2.5)


def test_a_loop_takes_a_bound_that_jax_is_tracing():
    assert jax.jit(lambda n: lm.fori_loop(0, n, lambda i, total: total + i, 0))(5) == 10


def test_a_compiled_function_may_not():
    with pytest.raises(TypeError, match=r"JAX is tracing.* as an argument"):
        jax.jit(lambda x: lm.compile(lambda y: y * x)(x))(1.0)


def test_a_large_captured_array_is_an_argument():
    table = jnp.arange(100_000.0)
    got = jax.jit(lm.vmap(lambda i: lm.take(table, i)))(jnp.int32([5, 99_999]))
    assert_array_equal(got, [5, 99_999])


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_what_is_captured_keeps_its_precision_without_x64(wrap):
    def offsets(origin):
        def f(x):
            offset = x.astype("float64") + origin - 1e10
            return offset, offset.astype("int64")

        return wrap(lm.vmap(f))(jnp.zeros(2))

    for offset in 1, 2, 3:  # the second makes an argument of the constant
        want = jnp.float32([offset] * 2), jnp.int32([offset] * 2)
        assert_trees_close(offsets(np.full((), 1e10 + offset)), want)


@pytest.mark.parametrize("is_x64", [False, True])
def test_dtypes_are_jaxs(is_x64):
    def f(xp, x, scale, wide):
        return x * scale, x * wide, xp.argmax(x), xp.sum(x > 0), xp.argmax(x) / 2

    with jax.enable_x64(is_x64):
        args = jnp.ones(3, jnp.bfloat16), 2.0, np.ones(3)
        want = jax.jit(functools.partial(f, jnp))(*args)
        ours = lm.compile(functools.partial(f, lm))
        assert_trees_close(ours(*args), want)
        assert_trees_close(jax.jit(ours)(*args), want)


def test_a_weak_number_is_differentiated_and_mapped(x64):
    def f(xp, scale, x):
        return xp.sum(x * scale)

    def stack(f):
        return jax.jit(jax.vmap(jax.value_and_grad(f), (0, None)))(jnp.full(2, 3.0), np.float32(B))

    got, want = stack(lm.compile(functools.partial(f, lm))), stack(functools.partial(f, jnp))
    assert_trees_close(got, want, rtol=1e-6)


@pytest.mark.parametrize("dtype", lm._core.DTYPES)
def test_every_dtype_goes_through(x64, dtype):
    x = jnp.arange(6).reshape(2, 3).astype(dtype)
    assert_array_equal(np.asarray(jax.jit(lm.matrix_transpose)(x)), np.asarray(x.T), strict=True)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit])
def test_empty_arrays_and_many_arguments(wrap):
    assert wrap(lm.exp)(jnp.ones((0, 3))).shape == (0, 3)
    assert wrap(lm.compile(sum))([jnp.float32(i) for i in range(20)]) == 190


def test_a_failed_matrix_raises_or_is_nan():
    a = jnp.stack([jnp.eye(2), -jnp.eye(2)])
    with pytest.raises(lm.linalg.FailedMatrixError) as caught:
        lm.linalg.cholesky(jax.device_put(a, jax.devices("cpu")[0]))
    assert caught.value.index == (1,)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"cholesky.*\(1,\).*positive definite"):
        jax.jit(lm.linalg.cholesky)(a).block_until_ready()
    low = jax.jit(jax.vmap(functools.partial(lm.linalg.cholesky, check=False)))(a)
    assert_array_equal(np.isnan(low).all((1, 2)), [False, True])


def test_a_program_prints_once_even_if_nothing_uses_it(capsys):
    @lm.compile
    def noisy(x):
        lm.debug.print("x is {}", x)
        return x * x

    jax.jit(lambda x: (noisy(x), x)[1])(1.0)
    jax.effects_barrier()
    jax.jit(jax.grad(noisy))(2.0)
    jax.effects_barrier()
    jax.jit(jax.vmap(noisy))(jnp.float32([3, 4]))
    jax.effects_barrier()
    jax.jit(lambda x: lm.debug.print("x is {}", x))(5.0)
    jax.effects_barrier()
    assert capsys.readouterr().out.split("\n") == [*(f"x is {x}.0" for x in range(1, 6)), ""]


def test_out_takes_jax_arrays_as_inputs_only():
    out = np.empty(2, np.float32)
    assert_array_equal(lm.negative(jnp.ones(2), out=out), [-1, -1])
    with pytest.raises(TypeError, match="out must be an array of NumPy"):
        lm.negative(out, out=jnp.ones(2))


@pytest.mark.parametrize("use", [lm.to_host, lambda x: lm.exp(x, out=np.empty(2, np.float32))])
def test_a_tracer_has_no_data(use):
    with pytest.raises(TypeError, match="JAX is tracing has no data"):
        jax.jit(use)(jnp.ones(2))


def test_a_key_is_no_array_of_numbers():
    with pytest.raises(TypeError, match=r"dtype key<\w+> is not supported"):
        lm.exp(jax.random.key(0))


def equalised(xp, h, noise):
    gram = xp.conj(h).mT @ h + noise * xp.eye(3)
    return xp.exp(xp.linalg.solve(xp.linalg.cholesky(gram), h)) * xp.linalg.eigvalsh(gram)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: jax.grad(lambda *args: f(*args).imag.sum(), (0, 1)),
        lambda f: lambda h, s: jax.jvp(f, (h, s), (h * h, s)),
        lambda f: lambda h, s: jax.vjp(f, h, s)[1](h * h),
        lambda f: jax.jacrev(jax.grad(lambda *args: abs(f(*args)).sum(), 1), (0, 1)),
        lambda f: jax.jacfwd(jax.grad(lambda *args: abs(f(*args)).sum()), 1),
    ],
)
def test_complex_derivatives_follow_jaxs_convention(x64, transform):
    args = jnp.array(A + 1j * B), jnp.array(0.5)
    ours, theirs = lm.compile(functools.partial(equalised, lm)), functools.partial(equalised, jnp)
    assert_trees_close(transform(ours)(*args), jax.jit(transform(theirs))(*args))


def test_a_complex_operation_follows_jaxs_convention():
    assert jax.grad(lm.abs)(3 + 4j) == pytest.approx(0.6 - 0.8j)
