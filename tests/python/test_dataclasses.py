"""Dataclasses as the arguments and results of programs, gradients and scans."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm

X = np.array([1.0, 2, 3])


@dataclasses.dataclass(frozen=True, slots=True)
class State:
    mean: Any
    spread: Any = None


@dataclasses.dataclass
class Twin:
    mean: Any
    spread: Any = None


@dataclasses.dataclass
class Model:
    weights: Any
    link: str = "exp"
    order: Any = dataclasses.field(default=1, metadata={"static": True})
    total: Any = dataclasses.field(init=False)

    def __post_init__(self):
        self.weights = 2 * np.asarray(self.weights)
        self.total = self.weights.sum()

    @functools.cached_property
    def first(self):
        return self.weights[0]


def test_as_arguments_and_results(somewhere):
    program = lm.compile(lambda s, k: {"next": State(k * (s.mean + s.spread["a"]), [s])})
    got = program(State(somewhere.put(X), {"a": 1.0}), 2.0)["next"]
    assert type(got) is type(got.spread[0]) is State
    assert_allclose(somewhere.get(got.mean), 2 * X + 2)
    assert lm.to_host(got.spread[0].spread["a"]) == 1


def test_what_has_the_same_leaves_has_a_trace_of_its_own():
    program = lm.compile(lambda s: s)
    values = [(X, X), State(X, X), Twin(X, X), {"mean": X, "spread": X}]
    for value in values * 2:
        assert type(program(value)) is type(value)


def test_a_changed_instance_is_read_again():
    program, twin = lm.compile(lambda s: s.mean * s.spread), Twin(X, 2.0)
    assert_allclose(program(twin), 2 * X)
    twin.mean, twin.spread = X[:2], 3.0
    assert_allclose(program(twin), 3 * X[:2])


def test_it_is_rebuilt_without_its_initializer():
    model = Model(X)
    assert model.first == 2
    same, first = lm.compile(lambda m: (m, m.first))(model)
    assert (same.weights.tolist(), same.total, same.link, first) == ([2, 4, 6], 12, "exp", 2)


def test_text_and_marked_fields_are_static():
    program = lm.compile(lambda m: getattr(np, m.link)(m.weights[: len(str(m.order))]))
    for link, order in ("exp", 1), ("log", 1), ("log", 1.0):
        want = getattr(np, link)(2 * X[: len(str(order))])
        assert_allclose(program(Model(X, link, order)), want, strict=True)
    with pytest.raises(TypeError, match="must be hashable"):
        program(Model(X, order=[]))


def test_an_attribute_that_is_no_field_is_refused():
    twin = Twin(X)
    twin.extra = 1.0
    with pytest.raises(TypeError, match=r"Twin\.extra is no field"):
        lm.compile(lambda s: s.mean)(twin)


def test_a_gradient_has_its_class():
    gradient = lm.grad(lambda s: lm.sum(s.mean**2) * s.spread)(State(X, 2.0))
    assert (gradient.mean.tolist(), gradient.spread) == ([4, 8, 12], 14)


def test_as_a_carry():
    last, means = lm.scan(lambda s, x: (State(s.mean + x, s.spread * x), s), State(0.0, 1.0), X)
    assert (last, means.mean.tolist()) == (State(6, 6), [0, 1, 3])
    with pytest.raises(TypeError, match=r"must have the structure State\(mean=\*, spread=None\)"):
        lm.scan(lambda s, x: (State(x, x), None), State(0.0), X)
