"""Forward mode: every operation's tangent is the transpose of its gradient, to second order."""

import functools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from differences import as_scalar
from lamina import linalg as la
from modes import along, inner, stacks
from repeated_spectra import REPEATED, ROTATION, WEIGHTS, frechet, symmetric
from test_gradients import CASES
from test_spellings_by_hand import EXPONENTIALS


def real_results(f):
    def results(*args):
        ys = f(*args)
        return tuple(y for y in (ys if isinstance(ys, tuple) else (ys,)) if y.dtype.kind == "f")

    return results


def directions(values, seed):
    rng = np.random.default_rng(seed)
    return tuple(np.asarray(rng.normal(size=x.shape), x.dtype) for x in values)


@pytest.mark.parametrize("name", CASES)
def test_a_tangent_is_the_transpose_of_the_gradient(somewhere, name):
    f, args = real_results(CASES[name][0]), CASES[name][1]

    def both_ways(*xs):
        ts = directions(xs, 1)
        ys, tangents = lm.jvp(f, xs, ts)
        assert [(y.shape, y.dtype) for y in ys] == [(t.shape, t.dtype) for t in tangents]
        us = directions(ys, 2)
        return inner(tangents, us), inner(ts, lm.vjp(f, *xs)[1](us))

    assert_allclose(*somewhere.call(lm.compile(both_ways), *args), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_the_modes_agree_at_second_order(somewhere, name):
    loss, args = as_scalar(CASES[name][0]), CASES[name][1]
    ts, us = directions(args, 1), directions(args, 2)
    ways = [along(along(loss, ts, first), us, second) for first, second in stacks(2)]
    want, *got = somewhere.call(lm.compile(lambda *xs: tuple(f(*xs) for f in ways)), *args)
    assert_allclose(got, want, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("name", list(CASES)[::5])
def test_float32_agrees(somewhere, name):
    f, args = real_results(CASES[name][0]), CASES[name][1]
    if "rank 2" in name:  # its cutoff is below float32's rounding
        args = tuple(x[:2, :2] if x.ndim == 2 else x[:2] for x in args)
    program = lm.compile(lambda *xs: lm.jvp(f, xs, directions(args, 1))[1])
    narrow = somewhere.call(program, *(x.astype(np.float32) for x in args))
    for got, want in zip(narrow, somewhere.call(program, *args), strict=True):
        assert_allclose(got, want, atol=1e-4 * (1 + np.abs(want).max(initial=0)))


def test_arguments_and_results_may_be_nested():
    def f(p, scale):
        return {"y": p["a"] * p["b"][0] * scale, "count": p["a"] > 0}, p["a"] + 1

    primals, tangents = (
        ({"a": 2.0, "b": [3.0]}, np.array(5, np.float32)),
        [{"b": (10,), "a": 1.0}, 0.0],
    )
    value, tangent, aux = lm.jvp(f, primals, tangents, has_aux=True)
    assert (value["y"], tangent["y"], tangent["count"], aux) == (30, 115, False, 3)
    assert tangent["y"].dtype == np.float32


def forward(f):
    return lambda t: lm.jvp(f, (t,), (1.0,))[1]


def test_nested_tangents_are_kept_apart():
    assert forward(lambda x: x * forward(lambda y: x * y * y + y)(x))(3.0) == 55  # 2 x^3 + x
    assert forward(lambda x: lm.jvp(lm.square, (x,), (x,))[1])(3.0) == 12


@pytest.mark.parametrize("name", ["trsm", "trmm", "cho_solve", "potri"])
@pytest.mark.parametrize("lower", [False, True])
def test_the_tangent_of_an_unread_triangle_may_be_nan(somewhere, name, lower):
    read = np.tri(4, dtype=bool) if lower else np.tri(4, dtype=bool).T
    rest = () if name == "potri" else (WEIGHTS,)
    f = lm.compile(
        lambda a, t: lm.jvp(lambda a: getattr(la, name)(a, *rest, lower=lower), (a,), (t,))[1]
    )
    got = somewhere.call(f, *(np.where(read, x, np.nan) for x in (REPEATED[1], WEIGHTS)))
    assert_array_equal(got, somewhere.call(f, REPEATED[1], WEIGHTS))


@pytest.mark.parametrize("f", [la.cholesky, la.eigvalsh, la.logm])
@pytest.mark.parametrize("fill", [lambda a: a, lambda a: a + lm.tril(a - REPEATED[1])])
def test_both_modes_have_one_convention_for_a_symmetric_input(somewhere, f, fill):
    a, g = REPEATED[1], lambda a: f(fill(a) + np.diag(np.arange(4.0)))
    assert_allclose(somewhere.call(lm.jacfwd(g), a), somewhere.call(lm.jacrev(g), a), atol=1e-13)


@pytest.mark.parametrize("name", EXPONENTIALS)
def test_every_spelling_of_a_matrix_function_at_repeated_values(somewhere, name):
    steps = np.broadcast_to(symmetric(WEIGHTS), REPEATED.shape)
    got = somewhere.call(
        lm.compile(lambda a: lm.jvp(EXPONENTIALS[name], (a,), (steps,))[1]), REPEATED
    )
    assert_allclose(got, [frechet(scipy.linalg.expm, a) for a in REPEATED], atol=1e-11)


def test_a_vector_has_a_tangent_though_others_have_none(somewhere):
    a, t, last = REPEATED[1], symmetric(WEIGHTS), ROTATION[:, 3]  # its values are 2, 2, 2 and 3
    f = lm.compile(lambda a: lm.jvp(lambda a: la.eigh(a)[1][:, 3], (a,), (t,)))
    v, dv = somewhere.call(f, a)
    assert_allclose(dv * (v @ last), t @ last - last * (last @ t @ last), atol=1e-13)


@pytest.mark.parametrize("f", [lambda a: la.eigh(a)[1][..., 1], lambda a: la.svd(a)[2]])
def test_a_vector_of_a_repeated_value_fails_its_matrix_alone(somewhere, f):
    a = np.stack([np.diag([1.0, 2, 3, 4]), REPEATED[1]])
    tangent = lm.compile(lambda a: lm.jvp(f, (a,), (a @ a + 1,))[1])
    with pytest.raises(lm.FailedMatrixError, match="funm or polar") as caught:
        somewhere.call(tangent, a)
    assert caught.value.index == (1,)
    got = somewhere.call(tangent, a, check=False)
    assert np.isfinite(got[0]).all()
    assert np.isnan(got[1]).all()


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_carries_its_tangents(somewhere, reverse):
    def unrolled(step, carry, xs):
        ys = [None] * len(xs)
        for i in range(len(xs))[:: -1 if reverse else 1]:
            carry, ys[i] = step(carry, xs[i])
        return carry, lm.stack(ys)

    def tangents(scan, *args):
        def f(start, xs, w):
            def step(carry, x):
                p, q, count = carry
                return (lm.tanh(w @ (q + x)), p * count, count + 1), lm.sum(p * x)

            (p, q, _), ys = scan(step, (start, 0.5, 1), xs)
            return p, q, ys

        return lm.jvp(f, args, directions(args, 1))[1]

    args = WEIGHTS[0], WEIGHTS[1:], ROTATION
    scan = functools.partial(lm.scan, reverse=reverse)
    got, want = (
        somewhere.call(lm.compile(functools.partial(tangents, s)), *args) for s in (scan, unrolled)
    )
    for a, b in zip(got, want, strict=True):
        assert_allclose(a, b, rtol=1e-12)


@pytest.mark.parametrize(
    ("primals", "tangents", "error", "message"),
    [
        (np.ones(2), np.ones(2), TypeError, "must be tuples or lists"),
        ((1.0,), (1.0, 2.0), TypeError, "the tangents must have the structure"),
        ((np.ones(2),), (np.ones(3),), ValueError, r"is float64 \(2,\) but its tangent is"),
        ((np.arange(2),), (np.ones(2),), TypeError, "convert it to a float"),
        ((np.ones(2),), (np.ones(2, complex),), TypeError, "its tangent is complex"),
    ],
)
def test_bad_arguments_are_refused(primals, tangents, error, message):
    with pytest.raises(error, match=message):
        lm.jvp(lm.sin, primals, tangents)


def test_a_real_argument_may_have_a_complex_tangent_in_the_result():
    assert lm.jvp(lambda x: x * 1j, (np.ones(2),), (np.ones(2),))[1].tolist() == [1j, 1j]
