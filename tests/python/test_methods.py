"""`compile` as a decorator with options, and on methods."""

import dataclasses
import gc
import itertools
import pickle
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm

X = np.arange(3.0)
TRACES = itertools.count()


class Plain:
    def __init__(self, weights, order=1):
        self.weights, self.order = weights, order

    @lm.compile
    def apply(self, x):
        for _ in range(self.order):
            x = x * self.weights
        return x

    @lm.compile(static_argnums=(0, 2))
    def first(self, x, count):
        return self.apply(x)[:count]


@dataclasses.dataclass
class Changing:
    weights: np.ndarray
    calls: int = 0

    @lm.compile
    def apply(self, x):
        self.calls += 1
        return x * self.weights


def scaled(self, x):
    next(TRACES)
    return x * self.weights


@dataclasses.dataclass(frozen=True)
class Frozen:
    weights: np.ndarray
    apply = lm.compile(scaled)


class Pair(NamedTuple):
    weights: np.ndarray
    apply = lm.compile(scaled)


def test_options_without_a_function_give_a_decorator():
    @lm.compile(static_argnums=1, check=False)
    def factor(a, n):
        return lm.linalg.cholesky(a[:n, :n])

    assert isinstance(factor, lm.Program)
    assert factor.__name__ == "factor"
    assert np.isnan(factor(-np.eye(3), 2)).tolist() == [[True] * 2] * 2
    assert lm.compile()(lm.negative)(1.0) == -1
    with pytest.raises(TypeError, match="takes a function, not NoneType"):
        lm.compile(None)


def test_a_method_sees_each_instance_as_it_is_now(somewhere):
    one, other = Plain(np.full(3, 2.0)), Plain(np.full(3, 3.0), order=2)

    def check():
        for model in (one, other):
            assert_allclose(somewhere.call(model.apply, X), X * model.weights**model.order)
            assert_allclose(somewhere.call(model.first, X, 2), (X * model.weights**model.order)[:2])

    check()
    one.weights[1], other.order = 7, 3
    check()
    one.weights = 0.5
    check()
    assert_allclose(Plain.apply(one, X), X / 2)


def test_a_method_may_change_its_instance():
    model = Changing(X)
    assert_allclose([model.apply(X), model.apply(X)], [X * X] * 2)
    assert model.calls == 2


@pytest.mark.parametrize("record", [Frozen, Pair])
def test_a_record_of_arrays_is_traced_once(record):
    before = next(TRACES)
    for weights in (X, X + 1, X + 2):
        assert_allclose(record(weights).apply(X), X * weights)
    assert next(TRACES) == before + 2
    assert_allclose(lm.grad(lambda model: lm.sum(model.apply(X)))(record(X + 1)).weights, X)


@pytest.mark.parametrize("model", [Plain, Changing, Frozen])
def test_no_instance_is_kept(model):
    instance = model(np.ones(3))
    instance.apply(X)
    reference = weakref.ref(instance)
    lm.grad(lambda x: lm.sum(reference().apply(reference().apply(x))))(X)
    del instance
    gc.collect()
    assert reference() is None


def test_a_method_within_a_program():
    model = Plain(2.0)

    def f(x):
        for model.weights in (2.0, 2.0, 2.0, 5.0):
            x = model.apply(x)
        return lm.sum(x)

    assert_allclose(lm.grad(f)(X), 40)


def test_a_method_has_a_plan_and_pickles():
    first = Plain(2.0).first
    assert lm.plan(first, X, 2) == first.plan(X, 2)
    assert "multiply" in lm.explain(first, X, 2)
    assert "multiply" in first.explain(X, 2)
    assert_allclose(pickle.loads(pickle.dumps(first))(X, 2), [0, 2])


def test_a_method_under_torch_compile():
    torch = pytest.importorskip("torch")
    model = Plain(2.0)
    f = torch.compile(lambda x: model.apply(x) + 1, backend="eager")
    for model.weights in (2.0, 3.0):
        assert f(torch.ones(2)).tolist() == [model.weights + 1] * 2
