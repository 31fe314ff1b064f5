"""cond, against Python's `if` and JAX."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from lamina import linalg as la
from mapped import as_tuple, assert_same, loop
from plans import steps
from test_gradients import normal
from test_locations import line_of, places, raised


def python_cond(pred, true_fun, false_fun, *operands):
    return (true_fun if pred else false_fun)(*operands)


def three_ways(xp, cond, w, x):
    """Each branch is NaN, or has an infinite slope, where another is taken."""

    def positive(x):
        return cond(x > 1, lambda: xp.log(x - 1) * w, lambda: xp.sqrt((1.5 - x) * x * w))

    return cond(x > 0, positive, lambda x: xp.sqrt(1 - x * w), x).sum()


W, X = np.array([1.5, 0.3]), np.array([-2, 0, 0.5, 1, 1.5, 4])


@pytest.mark.parametrize("pred", [True, False, 0, -3, 0.5, np.array(True), np.float32(0)])
def test_a_cond_by_itself(somewhere, pred):
    def f(cond, pred, x):
        def swapped(a, b):
            return {"second": 2, "first": b * a}

        chosen = cond(pred, lambda a, b: {"first": a - b, "second": b[0]}, swapped, 2.0, x)
        return chosen["first"], chosen["second"]

    x = normal(3).astype(np.float32)
    want = [np.asarray(y, np.float32) for y in f(python_cond, pred, x)]
    assert_same(somewhere.call(functools.partial(f, lm.cond), pred, x), want, 1e-6)


def test_each_item_takes_its_own_branch_in_one_region(backend):
    f, x = lm.vmap(functools.partial(three_ways, lm, lm.cond), (None, 0)), normal(1000)
    want = loop(functools.partial(three_ways, np, python_cond), (None, 0), W, x)
    assert_same([backend.call(f, W, x)], want)
    assert len(steps(f, W, x)) == 1


DERIVATIVES = {
    "grad": lambda lib, f: lib.grad(f, (0, 1)),
    "jacfwd": lambda lib, f: lib.jacfwd(f, (0, 1)),
    "hessian": lambda lib, f: lib.hessian(f, (0, 1)),
    "grad of grad": lambda lib, f: lib.grad(lambda w, x: lib.grad(f)(w, x).sum(), (0, 1)),
}


@pytest.mark.parametrize("derivative", DERIVATIVES.values(), ids=DERIVATIVES)
def test_the_branch_not_taken_spoils_no_derivative(somewhere, derivative):
    def by_python(w, x):
        def taking(start):
            choices = iter([start > 0, start > 1])
            return lambda _, *rest: python_cond(next(choices), *rest)

        return sum(three_ways(lm, taking(start), w, x[i]) for i, start in enumerate(X))

    f = lm.vmap(functools.partial(three_ways, lm, lm.cond), (None, 0))
    got = somewhere.call(as_tuple(derivative(lm, lambda w, x: f(w, x).sum())), W, X)
    assert_same(got, as_tuple(derivative(lm, by_python))(W, X))


def test_mapped_gradients_agree_with_jax(somewhere):
    jax = pytest.importorskip("jax")

    def mapped(lib, xp, cond):
        return lib.vmap(lib.grad(functools.partial(three_ways, xp, cond), (0, 1)), (None, 0))

    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        want = [*map(np.asarray, jax.jit(mapped(jax, jax.numpy, jax.lax.cond))(W, X))]
    assert_same(somewhere.call(mapped(lm, lm, lm.cond), W, X), want)


@lm.custom_vjp
def with_solving_rule(a):
    return a * a


with_solving_rule.defvjp(lambda a: (a * a, a), lambda a, g: (la.solve(a, g) * lm.log(a),))

OPERATIONS = {
    "cholesky": la.cholesky,
    "inv": la.inv,
    "solve": lambda a: la.solve(a, a[0] ** 2),
    "solve_triangular": lambda a: la.solve_triangular(a, a, lower=True),
    "det": la.det,
    "slogdet": lambda a: la.slogdet(a)[1],
    "qr": lambda a: la.qr(a[:, :2])[0],
    "eigh": lambda a: la.eigh(a)[1],
    "svd": lambda a: la.svd(a[:2], full_matrices=False)[2],
    "pinv": la.pinv,
    "lstsq": lambda a: la.lstsq(a[:, :2], a[0])[0],
    "logm": la.logm,
    "expm": la.expm,
    "polar": lambda a: la.polar(a[::-1])[0],
    "matrix_rank": lambda a: la.matrix_rank(a) * a,
    "a gradient": lm.grad(lambda a: la.slogdet(a)[1] + la.eigh(a)[1][0, 0]),
    "a vmap": lambda a: lm.vmap(lambda row: la.solve(a, row * row))(a),
    "a scan": lambda a: lm.scan(lambda c, row: (la.solve(a, c + row), c), a[0], a)[1],
    "a while loop": lambda a: lm.while_loop(lambda c: ~(c[0, 0] > 9), lambda c: c * 2, a, 9),
    "a custom rule": with_solving_rule,
    "indices": lambda a: a.at[(a[0, 0] != 4) * 9].set(a[(a[1, 1] != 3) * 9]),
}
GOOD = np.array([[4, 1, 0.5], [1, 3, 0.2], [0.5, 0.2, 1]])
MATRICES = np.stack([np.zeros((3, 3)), GOOD, np.full((3, 3), np.nan), -np.eye(3)])


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_the_branch_not_taken_raises_nothing(somewhere, operation):
    def taken(w, a):
        return lm.sum(lm.sin(operation(a * w)))

    def total(w, matrices):
        return lm.vmap(lambda a: lm.cond(a[0, 0] > 0, taken, lambda *_: 0.0, w, a))(matrices).sum()

    value, (of_w, of_a) = lm.value_and_grad(taken, (0, 1))(np.ones(()), GOOD)
    got = somewhere.call(as_tuple(lm.value_and_grad(total, (0, 1))), np.ones(()), MATRICES)
    assert_same(got, [value, of_w, np.array([0, 1, 0, 0])[:, None, None] * of_a])
    if operation is not with_solving_rule:
        assert_same([somewhere.call(lm.jacfwd(total), np.ones(()), MATRICES)], [of_w])


def test_the_branch_not_taken_starts_no_loop(somewhere):
    def f(x):
        return lm.cond(x > 0, lambda: lm.while_loop(lambda y: y < 9, lambda y: 2 * y, x), lambda: x)

    for check in True, False:
        got = somewhere.call(lm.vmap(f, check=check), np.array([-1, 0, 1.5]))
        assert_array_equal(got, [-1, 0, 12])


def factor_if(wanted, a):
    return lm.cond(wanted, la.cholesky, lambda a: a, a)


def test_the_branch_that_is_taken_fails_as_usual(somewhere):
    wanted = np.array([False, True, False, True])
    error = raised(la.FailedMatrixError, somewhere.call, lm.vmap(factor_if), wanted, MATRICES)
    assert error.index == (3,)
    assert places(error)[0] == (__file__, line_of(factor_if, "cholesky"))
    got = somewhere.call(lm.vmap(factor_if, check=False), wanted, MATRICES)
    assert_allclose(got[1], np.linalg.cholesky(GOOD))
    assert np.isnan(got[3, 0, 0])

    shared = lm.vmap(factor_if, (0, None))
    assert_array_equal(somewhere.call(shared, np.zeros(2, bool), -GOOD), [-GOOD, -GOOD])
    assert raised(la.FailedMatrixError, somewhere.call, shared, wanted, -GOOD).index == (1,)


def test_a_chain_of_branches_and_one_with_no_result():
    def sorted_into(x, bin=0):
        return bin if bin == 12 else lm.cond(x <= bin, lambda: bin, lambda: sorted_into(x, bin + 1))

    assert_array_equal(lm.vmap(sorted_into)(np.array([-1, 6.5, 99])), [0, 7, 12])
    assert lm.cond(True, lambda: None, lambda: None) is None


MISUSE = {
    r"the true one gives float64 \(3,\) and the false one float64 \(\)": lambda x: lm.cond(
        x[0] > 0, lambda: x, lambda: 0.0
    ),
    r"cond: the condition is bool \(3,\)": lambda x: lm.cond(x > 0, lambda: x, lambda: -x),
}


@pytest.mark.parametrize(("message", "f"), MISUSE.items(), ids=range(len(MISUSE)))
def test_misuse_names_the_line(message, f):
    with pytest.raises(ValueError, match=message) as caught:
        lm.compile(f)(np.ones(3))
    assert places(caught.value)[0] == (__file__, f.__code__.co_firstlineno)


def test_the_branches_must_have_one_structure():
    with pytest.raises(TypeError, match=r"must have the structure \(\*, \*\), not \*"):
        lm.cond(True, lambda: (1, 2), lambda: 1)
