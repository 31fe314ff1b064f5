"""jacfwd, jacrev and hessian: their meanings, and the plans that they get."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg as la
from plans import steps, work
from test_gradients import CASES, normal
from test_tangents import directions, real_results


@pytest.fixture(params=[lm.jacfwd, lm.jacrev])
def jacobian(request):
    return request.param


@pytest.mark.parametrize("name", CASES)
def test_both_jacobians_give_the_tangent(somewhere, name):
    """Small cases are written out, and large ones are mapped."""
    f, args = real_results(CASES[name][0]), CASES[name][1]
    ts, everything = directions(args, 1), tuple(range(len(args)))

    def errors(*xs):
        return tuple(
            sum(lm.tensordot(block, t, t.ndim) for block, t in zip(row, ts, strict=True)) - tangent
            for jacobian in (lm.jacfwd, lm.jacrev)
            for row, tangent in zip(jacobian(f, everything)(*xs), lm.jvp(f, xs, ts)[1], strict=True)
        )

    for error in somewhere.call(lm.compile(errors), *args):
        assert_allclose(error, 0, atol=1e-11)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 3), (5, 1, 4), (0, 2)])
def test_a_block_has_the_results_axes_and_then_the_arguments(somewhere, jacobian, shape):
    x, a = normal(*shape), normal(2, 3, *shape)
    got = somewhere.call(jacobian(lambda x: lm.tensordot(a, lm.sin(x), x.ndim)), x)
    assert_allclose(got, a * np.cos(x), strict=True)


def test_it_is_nested_as_the_result_and_then_as_the_arguments(jacobian):
    def f(p, name, scale):
        return {name: p["a"] * scale, "b": (p["b"] ** 2, 1.0)}, p["b"] + 1

    p = {"a": np.array([1.0, 2]), "b": 3.0}
    got, aux = jacobian(f, (0, 2), has_aux=True)(p, "a", 5.0)
    assert_array_equal(got["a"][0]["a"], 5 * np.eye(2))
    assert_array_equal(got["a"][0]["b"], np.zeros(2), strict=True)
    assert_array_equal(got["a"][1], p["a"])
    assert (got["b"][0][0]["b"], got["b"][0][1], got["b"][1][1], aux) == (6, 0, 0, 4)
    assert jacobian(f, 2, has_aux=True)(p, "a", 5.0)[0]["b"] == (0, 0)
    assert jacobian(lambda x: None)(1.0) is None
    assert jacobian(lambda x: 1.0)({}) == {}


def test_forward_has_the_results_dtype_and_reverse_the_arguments(somewhere):
    x, f = np.ones(2, np.float32), lambda x: x.astype("float64") ** 2
    assert somewhere.call(lm.jacfwd(f), x).dtype == np.float64
    assert somewhere.call(lm.jacrev(f), x).dtype == np.float32


@pytest.mark.parametrize("n", [3, 30])
def test_half_precision(somewhere, jacobian, n):
    x = np.arange(n, dtype=np.float16)
    got = somewhere.call(jacobian(lambda x: lm.sqrt(x + 1)[::-1]), x)
    assert got.dtype == np.float16
    assert_allclose(got, np.diag(0.5 / np.sqrt(x + 1.0))[::-1], rtol=2e-3)


@pytest.mark.parametrize("n", [2, 5, 40])
def test_the_hessian_of_rosenbrocks_function(somewhere, n):
    scipy = pytest.importorskip("scipy.optimize")
    hessian = lm.hessian(lambda x: lm.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))
    assert_allclose(somewhere.call(hessian, normal(n)), scipy.rosen_hess(normal(n)), atol=1e-11)


def test_a_hessian_has_blocks_and_aux():
    ((xx, xy), (yx, yy)), aux = lm.hessian(lambda x, y: (x * x * y, y), (0, 1), True)(2.0, 3.0)
    assert (xx, xy, yx, yy, aux) == (6, 4, 4, 0, 3)


@pytest.mark.parametrize("n", [2, 5])
def test_the_hessian_of_a_matrix_function_at_the_identity(somewhere, n):
    got = somewhere.call(lm.hessian(lambda a: la.trace(la.expm(a))), np.eye(n))
    same = np.einsum("ik,jl->ijkl", np.eye(n), np.eye(n))
    assert_allclose(got, np.e * (same + same.swapaxes(0, 1)) / 2, atol=1e-14)


@pytest.mark.parametrize("seed", range(60))
def test_the_zeros_of_the_seeds_are_followed_through_slices_and_joins(somewhere, jacobian, seed):
    def moved(xp, x):
        rng = np.random.default_rng(seed)
        for _ in range(3):
            cuts = rng.integers(-4, 5, (3, 2)).tolist()
            pieces = [
                x[a:b][:: rng.choice([1, 1, 2, -1])] * (k + 1) for k, (a, b) in enumerate(cuts)
            ]
            x = xp.concatenate([*pieces, xp.stack([x[-1], x[0][::-1]]), xp.diagonal(x[:2])[None]])
        return x[-4:] if seed % 2 else x[:5]

    want = np.stack([moved(np, x) for x in np.eye(8).reshape(8, 4, 2)], -1)
    got = somewhere.call(jacobian(lambda x: moved(lm, x)), normal(4, 2))
    assert_array_equal(got, want.reshape(got.shape))


def test_through_a_scan(somewhere, jacobian):
    a = normal(3, 3)
    got = somewhere.call(
        jacobian(lambda x: lm.scan(lambda c, _: (a @ c, c), x, length=4)), normal(3)
    )
    powers = [np.linalg.matrix_power(a, k) for k in range(5)]
    assert_allclose(got[0], powers[4])
    assert_allclose(got[1], powers[:4], atol=1e-15)


def test_within_a_scan_whose_carry_changes_its_type(somewhere, jacobian):
    def f(xs):
        return lm.scan(lambda c, x: (lm.sum(jacobian(lambda c: c * c * x)(c)), c), 1.0, xs)[1]

    xs = np.float32([[1, 2], [3, 4], [5, 6]])
    assert_array_equal(somewhere.call(lm.compile(f), xs), [1, 6, 84])


def test_bad_types_are_refused(jacobian):
    with pytest.raises(TypeError, match="convert it to a float"):
        jacobian(lm.sin)(np.arange(3))
    with pytest.raises(TypeError, match="must be a real float"):
        jacobian(lambda x: x > 0)(np.ones(3))
    with pytest.raises(TypeError, match="argnums is 1, but there are 1"):
        jacobian(lm.sin, 1)(1.0)


def test_autograd_goes_through_it(jacobian):
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, 2], requires_grad=True)
    (jacobian(lambda x: x**3)(x).sum() + lm.jvp(lm.square, (x,), (x,))[1].sum()).backward()
    assert x.grad.tolist() == [10, 20]


def test_it_pickles():
    assert pickle.loads(pickle.dumps(lm.hessian(lm.exp)))(0.0) == 1


# ---- Plans ----


def turning(x):
    px, py, speed, heading, rate = x
    moved = px + speed * lm.cos(heading), py + speed * lm.sin(heading)
    return lm.stack([*moved, speed, heading + rate, rate])


def radar(x):
    return lm.stack([lm.sqrt(x[0] ** 2 + x[1] ** 2), lm.atan2(x[1], x[0])])


def test_a_small_jacobian_computes_only_its_entries_that_vary():
    done = work(lm.vmap(lm.jacfwd(turning)), np.ones((1000, 5)))
    assert sorted(done) == ["cos", "multiply", "multiply", "negative", "sin"]


def test_the_hessian_of_an_energy_of_a_matrix_is_one_region():
    stiffness = lm.vmap(lm.hessian(lambda f: lm.sum(f * f) + lm.log(la.det(f)) ** 2))
    assert [step.kind for step in steps(stiffness, np.ones((1000, 3, 3)))] == ["region"]


def test_a_filter_with_jacobians_is_one_region_and_its_gradient_another(jacobian):
    def misfit(noise, x, zs):
        def step(carry, z):
            x, cov, total = carry
            f, x = jacobian(turning)(x), turning(x)
            cov, h, miss = f @ cov @ f.T + noise * np.eye(5), jacobian(radar)(x), z - radar(x)
            gain = la.solve(h @ cov @ h.T + np.eye(2), h @ cov).T
            return (x + gain @ miss, cov - gain @ h @ cov, total + miss @ miss), None

        return lm.scan(step, (x, np.eye(5), 0.0), zs)[0][2]

    mapped, args = lm.vmap(misfit, (None, 0, 0)), (0.1, np.ones((1000, 5)), np.ones((1000, 50, 2)))
    assert [step.kind for step in steps(mapped, *args)] == ["region"]
    assert "loop" not in work(lm.grad(lambda *args: lm.sum(mapped(*args))), *args)


def test_the_graph_of_a_large_jacobian_does_not_grow_with_it(jacobian):
    def nodes(n):
        text = jacobian(lambda x: lm.tanh(lm.sin(x) @ np.ones((n, n)))).explain(
            np.ones(n), stages=True
        )
        return text.split("\n\n")[1].count("\n")

    assert nodes(50) == nodes(200) < 60
