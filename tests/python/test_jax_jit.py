"""`lamina.jax.jit` gives what `jax.jit` does, and hands Lamina the right parts."""

import functools
import re
import subprocess
import sys

import numpy as np
import pytest

jax = pytest.importorskip("jax")

from jax import lax  # noqa: E402
from jax import numpy as jnp  # noqa: E402
from jax.experimental import checkify  # noqa: E402

import lamina as lm  # noqa: E402
from lamina.jax import explain, jit  # noqa: E402

draw = np.random.default_rng(0)
ROOTS = draw.standard_normal((70, 3, 3)).astype("float32")
A = ROOTS @ ROOTS.mT + np.eye(3, dtype="float32")
B = draw.standard_normal((70, 3)).astype("float32")


def energy(a, b):
    white = jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(a), b, lower=True)
    return white @ white + jnp.linalg.slogdet(a)[1]


def total(a, b):
    return jax.vmap(energy)(a, b).sum()


def calls_of(jitted, *args, **kwargs):
    """How many calls of Lamina, and of a library's factorizations, XLA is given."""
    text = jitted.lower(*args, **kwargs).as_text()
    return text.count("custom_call @lamina"), len(re.findall("custom_call @(lapack|cu)", text))


def assert_alike(ours, theirs, tolerance=2e-5):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert jax.typeof(x) == jax.typeof(y)
        scale = np.nanmax(np.abs(np.complex128(y)), initial=0)
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * scale)


def test_a_complex_equaliser_and_its_gradient_are_one_call():
    def power(h, y):
        gram = h.conj().T @ h + jnp.eye(3)
        x = jax.scipy.linalg.cho_solve(jax.scipy.linalg.cho_factor(gram), h.conj().T @ y)
        return jnp.vdot(x, x).real

    f, args = jax.vmap(jax.value_and_grad(power, (0, 1))), (ROOTS + 1j * A, B * (1 + 2j))
    assert calls_of(jit(f), *args) == (1, 0)
    assert_alike(jit(f)(*args), jax.jit(f)(*args))


def test_phases_and_the_order_of_complex_numbers_stay_jaxs():
    def f(a):
        b = jnp.linalg.inv(a)
        ordered = jnp.maximum(b, a), b.max(1), jnp.sort(b), b > a, jax.lax.logistic(b), b.round(1)
        return jnp.linalg.eigh(a)[1] ** 2, jnp.linalg.svd(a)[0] ** 2, ordered

    a = A + 0.1j * (ROOTS - ROOTS.mT)
    assert_alike(jit(f)(a), jax.jit(f)(a))


def test_small_factorizations_become_one_call():
    fast = jit(jax.vmap(jax.value_and_grad(energy, (0, 1))))
    assert calls_of(fast, A, B) == (1, 0)
    value, (_, slope) = fast(A, B)
    x = np.linalg.solve(np.float64(A), B[..., None])[..., 0]
    np.testing.assert_allclose(value, np.vecdot(B, x) + np.linalg.slogdet(A)[1], rtol=1e-5)
    np.testing.assert_allclose(slope, 2 * x, atol=1e-5)


TRANSFORMS = {
    "grad": lambda f: jax.grad(lambda a, b: jax.vmap(f)(a, b).sum(), (0, 1)),
    "vmap of grad": lambda f: jax.vmap(jax.value_and_grad(f)),
    "a shared matrix": lambda f: lambda a, b: jax.vmap(f, (None, 1))(a[0], b.T),
    "jvp": lambda f: lambda a, b: jax.jvp(jax.vmap(f), (a, b), (a, -b)),
    "hessian": lambda f: jax.vmap(jax.hessian(f, 1)),
    "scan": lambda f: lambda a, b: lax.map(lambda each: f(*each), (a, b)),
    "checkpoint": lambda f: jax.vmap(jax.grad(jax.checkpoint(f))),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_jax_transforms_the_result(name):
    transformed = jax.jit(TRANSFORMS[name](jit(energy)))
    ours, lapacks = calls_of(transformed, A, B)
    assert (ours > 0, lapacks) == (True, 0)
    assert_alike(transformed(A, B), jax.jit(TRANSFORMS[name](energy))(A, B))


def test_a_gradient_outside_any_jit():
    assert_alike(jax.grad(jit(total))(A, B), jax.jit(jax.grad(total))(A, B))


@jax.custom_vjp
def doubled_backward(x):
    return x


doubled_backward.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))


@jax.custom_jvp
def tripled_forward(x):
    return x


tripled_forward.defjvp(lambda xs, dxs: (xs[0], 3 * dxs[0]))


@pytest.mark.parametrize(
    ("rule", "factor"), [(doubled_backward, 2), (tripled_forward, 3), (lax.stop_gradient, 0)]
)
@pytest.mark.parametrize("outside", [False, True])
def test_custom_derivatives_are_honoured(rule, factor, outside):
    def f(a):
        return jnp.sum(rule(a @ a) * ROOTS)

    gradient = jax.grad(jit(f)) if outside else jit(jax.grad(f))
    np.testing.assert_allclose(gradient(A), factor * (ROOTS @ A.mT + A.mT @ ROOTS), atol=1e-4)


@pytest.mark.parametrize("rule", ["jvp", "vjp"])
def test_a_custom_rule_gives_the_value_too(rule):
    f = getattr(jax, f"custom_{rule}")(lambda a: jnp.linalg.cholesky(a))
    if rule == "jvp":
        f.defjvp(lambda xs, dxs: (xs[0] + 1, dxs[0]))
    else:
        f.defvjp(lambda a: (a + 1, None), lambda _, g: (g,))
    assert_alike(jax.grad(lambda a: jnp.sum(jit(f)(a) ** 2))(A), jnp.asarray(2 * A + 2))


@pytest.mark.parametrize("flat", [lambda x: 0 * lax.stop_gradient(x), lambda x: 1.0 * (x > 99)])
def test_a_result_with_no_tangent_is_not_given_one_of_zeros(flat):
    zeros = jit(lambda a: flat(jnp.linalg.cholesky(a)))
    _, slope = jax.jvp(lambda a: jnp.sqrt(zeros(a)) + a, (A,), (ROOTS,))
    np.testing.assert_array_equal(slope, ROOTS)


def test_a_carry_that_a_batch_shares_has_no_batch():
    def filtered(a, b):
        def step(state, _):
            return (state[0] + a, jnp.linalg.solve(state[0], state[1])), None

        return lax.scan(step, (a, b), length=2)[0]

    shared, _ = jax.vmap(jit(filtered), (None, 0), (None, 0))(A[0], B)
    np.testing.assert_allclose(shared, 3 * A[0], rtol=1e-6)


def test_a_checkpoint_that_stays_with_xla_is_divided_though_it_captures_an_array():
    shifted = jax.jit(lambda a: a + np.diag(np.float32([0, 10, 20])))

    @jax.checkpoint
    def factors(a):
        return jnp.linalg.cholesky(lax.optimization_barrier(shifted(a)))

    gradient = jax.grad(lambda a: jnp.sum(factors(a) ** 2 * ROOTS))
    assert calls_of(jit(gradient), A)[1] == 0
    assert_alike(jit(gradient)(A), jax.jit(gradient)(A))


def test_a_failed_matrix_is_nan_and_spoils_no_other():
    a = A.copy()
    a[7] *= -1
    values = jit(jax.vmap(energy))(a, B)
    assert np.flatnonzero(np.isnan(values)).tolist() == [7]


def test_what_lamina_lacks_stays_with_xla_between_two_parts():
    def f(key, a):
        noise = jax.random.normal(key, a.shape)
        spectrum = jnp.fft.fft(jnp.linalg.cholesky(a) @ noise).real
        return {"x": jnp.linalg.solve(a, spectrum), "key": jax.random.key_data(key), "none": None}

    key = jax.random.key(0)
    assert calls_of(jit(f), key, A) == (2, 0)
    assert_alike(jit(f)(key, A), jax.jit(f)(key, A))


def test_the_bodies_of_loops_that_stay_are_divided():
    def f(key, a):
        def step(a, key):
            low = jnp.linalg.cholesky(a) + jax.random.uniform(key, a.shape)
            return low @ low.mT + jnp.eye(3), None

        a = lax.scan(step, a, jax.random.split(key, 3))[0]
        return lax.while_loop(lambda x: x.max() > 1, lambda x: jnp.linalg.solve(2 * a, x), a)

    key = jax.random.key(0)
    assert calls_of(jit(f), key, A)[1] == 0
    assert_alike(jit(f)(key, A), jax.jit(f)(key, A), 1e-3)


def test_a_network_is_left_as_it_is():
    def network(weights, x):
        for w in weights:
            x = jax.nn.relu(x @ w)
        return jnp.mean(x**2)

    args = [np.ones((64, 64), "float32")] * 2, np.ones((256, 64), "float32")
    ours, theirs = (each(jax.grad(network)).trace(*args).jaxpr for each in (jit, jax.jit))
    assert str(ours) == str(theirs)


def smoothed(x):
    return lax.scan(lambda c, row: (0.9 * c + row,) * 2, x[0], x)[1]


def recurrent(x):
    return lax.scan(lambda h, row: (jnp.tanh(h @ A[0] + row),) * 2, x[0], x)[1]


def filled_in(x):
    return lax.fori_loop(1, len(x), lambda i, x: x.at[i].add(jnp.sin(x[i - 1] @ A[0])), x)


@pytest.mark.parametrize(
    ("f", "shape", "reason"),
    [
        (smoothed, (9, 70, 3), "a scan works entry by entry"),
        (recurrent, (70, 3), "a scan has neither a factorization nor a batch"),
        (filled_in, (70, 3), "a scan would run step by step"),
        (lambda x: x @ x.T, (5, 3), "the batch is short"),
    ],
)
def test_what_xla_does_faster_stays_with_it(f, shape, reason):
    x = draw.standard_normal(shape, "float32")
    with jax.default_device("cpu"):
        assert reason in explain(f, x)
        assert calls_of(jit(f), x) == (0, 0)
        assert_alike(jit(f)(x), jax.jit(f)(x))


@pytest.mark.parametrize(
    ("f", "shape", "is_taken"),
    [
        (smoothed, (9, 70, 3), True),
        (recurrent, (70, 3), True),
        (filled_in, (70, 3), False),
        (lambda x: x @ x, (5000, 4, 4), False),
        (lambda x: x @ x, (100_000, 4, 4), True),
    ],
)
def test_a_gpu_has_rules_of_its_own(monkeypatch, f, shape, is_taken):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    traced = jit(f).trace(jax.ShapeDtypeStruct(shape, "float32"))
    assert ("@lamina" in traced.lower(lowering_platforms=("cuda",)).as_text()) == is_taken


def test_the_gradient_of_a_series_that_a_scan_indexes_takes_no_scatter():
    def last(x):
        return lax.scan(lambda h, t: (jnp.tanh(h @ A[0] + x[t]), None), x[0], jnp.arange(60))[0]

    gradient = jax.grad(lambda xs: jax.vmap(last)(xs).sum())
    xs = draw.standard_normal((70, 60, 3), "float32")
    assert "XLA keeps" not in explain(gradient, xs)
    assert_alike(jit(gradient)(xs), jax.jit(gradient)(xs), 1e-4)


def test_a_small_update_of_a_large_array_stays_with_xla():
    def f(table, i):
        return table.at[i].set(jnp.linalg.inv(A))

    assert "updates a large array in place" in explain(f, np.zeros((60, *A.shape), "float32"), 1)


def test_a_batch_that_comes_later_counts():
    assert calls_of(jax.jit(jax.vmap(jit(recurrent))), np.ones((70, 9, 3), "float32")) == (1, 0)


def test_effects_keep_their_order():
    seen = []

    def f(a):
        low = jnp.linalg.cholesky(a)
        jax.debug.callback(lambda _: seen.append("first"), jnp.linalg.inv(low), ordered=True)
        jax.debug.callback(lambda _: seen.append("second"), a, ordered=True)
        return low

    jit(f)(A)
    jax.effects_barrier()
    assert seen == ["first", "second"]


def test_references_are_read_and_written_in_order():
    def f(ref):
        def step(_, __):
            ref[...] = jnp.linalg.cholesky(ref[...] @ ref[...].mT)
            return None, ref[0]

        before = jnp.linalg.inv(ref[...])
        return before, lax.scan(step, None, length=2), ref[...]

    assert_alike(jit(f)(jax.new_ref(A)), jax.jit(f)(jax.new_ref(A)))


def test_it_takes_the_options_of_jax_jit():
    @jit(static_argnames="power", donate_argnums=0)
    def matrix_power(a, power=1):
        """Its docstring."""
        return jnp.linalg.matrix_power(a, power)

    given = jnp.array(A)
    np.testing.assert_allclose(matrix_power(given, -2) @ A @ A, A * 0 + np.eye(3), atol=1e-3)
    assert given.is_deleted()
    assert (matrix_power.__name__, matrix_power.__doc__) == ("matrix_power", "Its docstring.")
    assert "Lamina takes" in explain(matrix_power, A, power=-1)


def test_weak_types_and_plain_results_pass_through():
    def f(a, scale):
        return jnp.linalg.det(a) * scale, 2 * scale, 3, a

    assert_alike(jit(f)(A, 0.5), jax.jit(f)(A, 0.5))


def test_a_jit_of_ours_within_another_is_fused_again():
    inner = jit(jnp.linalg.cholesky)
    outer = jit(lambda a: inner(a @ a) @ inner(a))
    assert calls_of(outer, A) == (1, 0)
    np.testing.assert_allclose(
        outer(A), np.linalg.cholesky(np.float64(A) @ A) @ np.linalg.cholesky(A), atol=1e-3
    )


def test_a_program_of_lamina_runs_within_it():
    solve = lm.compile(lm.linalg.solve)
    np.testing.assert_allclose(jit(lambda a: solve(a, a @ a))(A), A, atol=1e-3)


def test_checkify_sees_into_a_part():
    checked = checkify.checkify(jit(lambda a, i: (a @ a)[i]), checkify.index_checks)
    assert checked(A, 69)[0].get() is None
    assert "out-of-bounds" in checked(A, 70)[0].get()


def test_it_obeys_disable_jit():
    with jax.disable_jit():
        assert jit(lambda x: 1 if x > 0 else 2)(jnp.float32(-1)) == 2


def test_an_exported_function_needs_no_lamina():
    exported = jax.export.export(jit(total))(A, B)
    assert "@lamina" not in exported.mlir_module()
    assert_alike(exported.call(A, B), jit(total)(A, B))


def test_a_primitive_that_only_shares_a_name_is_not_taken():
    other = jax.extend.core.Primitive("sin")
    other.def_abstract_eval(lambda x: x)
    jax.interpreters.mlir.register_lowering(other, jax.interpreters.mlir.lower_fun(jnp.cos, False))
    np.testing.assert_allclose(jit(lambda a: other.bind(a @ a))(A), np.cos(A @ A), atol=1e-4)


def test_a_part_past_a_limit_stays_with_xla():
    def f(*rows):
        return lax.scan(lambda c, xs: (c + sum(xs).sum(0), None), rows[0][0], rows)[0]

    rows = [B[:2]] * 1030
    assert "over 1024 outer values" in explain(f, *rows)


def test_explain_names_lines_and_reasons():
    def f(a):
        low = jnp.linalg.cholesky(a)
        top = lax.top_k(low, 2)[0]
        return jnp.tanh(top)

    here = functools.partial("    {}:{}: {}".format, __file__)
    first, lines = f.__code__.co_firstlineno, explain(f, A).splitlines()
    assert lines[0].endswith("operations, in one step")
    assert lines[1].startswith(here(first + 1, "transpose, add, div, cholesky"))
    assert lines[2:] == [
        "XLA keeps 1 operation, as Lamina has no such operation",
        here(first + 2, "top_k"),
        "XLA keeps 1 operation, as no work on small matrices is connected",
        here(first + 3, "tanh"),
    ]


def test_jit_refuses_what_is_no_function():
    with pytest.raises(TypeError, match="jit takes a function, not ndarray"):
        jit(A)


SHARDED = """
import jax, numpy as np, lamina.jax
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
a = np.float32(np.eye(3) + np.arange(140).reshape(-1, 1, 1) * np.ones((3, 3)) / 100)
inv = jax.numpy.linalg.inv
for kind in jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit:
    mesh = jax.make_mesh((2,), ("i",), (kind,))
    x = jax.device_put(a, jax.NamedSharding(mesh, jax.P("i")))
    specs = dict(mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))
    for f in lambda a: a @ a, jax.shard_map(lambda a: a @ a, **specs):
        y = lamina.jax.jit(f)(x)
        assert y.sharding.spec[0] == "i" and np.allclose(y, a @ a)
    each = jax.shard_map(inv, **specs, check_vma=False)
    assert "@lamina" in lamina.jax.jit(each).lower(x).as_text()
    assert np.allclose(lamina.jax.jit(each)(x), np.linalg.inv(a), atol=1e-5)
"""


def test_sharded_arrays_stay_sharded():
    subprocess.run([sys.executable, "-c", SHARDED], check=True)
