"""vmap's meanings, its tracing, its errors and its plans."""

import dataclasses
import pickle
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lamina as lm
from bench.programs import BY_NAME, LAMINA
from bench.suites import mapping
from lamina import linalg as la
from mapped import as_tuple, assert_same, loop
from plans import steps
from test_gradients import normal
from test_locations import BAD, GOOD, line_of, places, raised

# ---- Axes ----


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclasses.dataclass
class Model:
    weights: Any
    offset: Any


def affine(params, x, scale=1.0):
    y = params["w"] @ x * scale + params["b"][0]
    return {"y": y, "rest": (Pair(params["b"][1], 2.5), None)}


PARAMS = {"w": normal(2, 3, 3), "b": [normal(3, 2), normal(4)]}
AXES = [
    (({"w": 1, "b": [0, None]}, 0), 0),
    (({"b": [-2, None], "w": -1}, -1), {"rest": (Pair(-1, 0), None), "y": 1}),
    ([{"w": 2, "b": [0, None]}, 1], {"y": -2, "rest": None}),
]


@pytest.mark.parametrize(("in_axes", "out_axes"), AXES, ids=str)
def test_trees_of_axes_mean_what_they_do_in_jax(in_axes, out_axes):
    jax = pytest.importorskip("jax")
    args, scale = (PARAMS, normal(3, 3)), normal(3)
    got = lm.vmap(affine, in_axes, out_axes)(*args, scale=scale)
    with jax.enable_x64(True):
        want = jax.vmap(affine, in_axes, out_axes)(*args, scale=scale)
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert_allclose(ours, theirs, rtol=1e-14, strict=True)


@pytest.mark.parametrize("in_axis", range(-3, 3))
@pytest.mark.parametrize("out_axis", range(-3, 3))
def test_each_axis_in_and_out(somewhere, in_axis, out_axis):
    x = normal(2, 3, 4)
    got = somewhere.call(lm.vmap(lambda a: a[::-1] * a[0, 0], in_axis, out_axis), x)
    [want] = loop(lambda a: a[::-1] * a[0, 0], (in_axis,), x)
    assert_array_equal(got, np.moveaxis(want, 0, out_axis), strict=True)


def test_a_dataclass_of_axes():
    f = lm.vmap(lambda m: Model(m.weights + m.offset, m.offset), (Model(1, None),), Model(0, None))
    got = f(Model(normal(2, 3), normal(2)))
    assert_array_equal(got.weights, normal(2, 3).T + normal(2))
    assert_array_equal(got.offset, normal(2))


def test_a_size_serves_without_an_argument(somewhere):
    f = lm.vmap(lambda x: 2 * x, None, axis_size=3)
    assert_array_equal(somewhere.call(f, np.arange(2)), [[0, 2]] * 3)
    assert lm.vmap(lambda: 1.5, axis_size=0)().shape == (0,)


def test_a_shared_argument_with_no_array_arrives_as_it_is():
    def f(x, scale, options):
        return options["f"](x[: options["count"]]) * (scale if scale > 1 else 0)

    mapped, options = lm.vmap(f, (0, None, None)), {"f": lm.sum, "count": 2}
    for call in mapped, lambda x, *rest: lm.compile(lambda x: mapped(x, *rest))(x):
        assert [call(np.ones((1, 3)), scale, options)[0] for scale in (0.5, 2.0, 3.0)] == [0, 4, 6]


def test_weak_numbers_stay_weak():
    def f(x, scale):
        product, constant = lm.vmap(lambda x, scale: (x * scale, 2.0), (0, None))(x, scale)
        return product * constant

    assert lm.compile(f)(np.ones(3, np.float32), 0.5).dtype == np.float32


def test_a_change_in_place_stays_within_the_body():
    def f(x, shared):
        x[0] = 5
        shared += x
        return shared

    def g(x, shared):
        return lm.vmap(f, (0, None))(x, shared), x, shared

    y, x, shared = lm.compile(g)(np.zeros((2, 2)), np.ones(2))
    assert (y.tolist(), x.sum(), shared.sum()) == ([[6, 1]] * 2, 0, 2)


def test_nesting_as_deep_as_an_array_goes(somewhere):
    f = lm.sin
    for _ in range(32):
        f = lm.vmap(f, -1, -1)
    x = normal(2, 3).reshape((2,) + (1,) * 30 + (3,))
    assert_allclose(somewhere.call(f, x), np.sin(x))
    with pytest.raises(ValueError, match="rank 33"):
        lm.vmap(lambda x: lm.sum(x[None]))(x)


def test_nested_batches_of_one_length_stay_apart(somewhere):
    a, b = normal(3, 3, 3), normal(3, 3)
    table = lm.vmap(lambda a: lm.vmap(lambda b: la.solve(a, b))(lm.asarray(b)))
    assert_allclose(somewhere.call(table, a), np.linalg.solve(a, b.T).mT, rtol=1e-12)


# ---- With the other transforms ----


def decay(rate, start, xs):
    """The first carry is never mapped, and the second becomes so only through the third."""

    def step(carry, x):
        count, late, state = carry
        return (count + 1, state, rate * state + x * count), (late, count, x)

    return lm.scan(step, (0.0, lm.zeros(2), start), xs, reverse=True)


@pytest.mark.parametrize("in_axes", [(0, None, None), (None, 0, None), (None, None, 1), (0, 1, 2)])
def test_around_a_scan(somewhere, in_axes):
    def f(*args):
        def loss(*args):
            return sum(lm.sum(lm.sin(y)) for y in as_tuple(decay)(*args))

        return decay(*args), lm.grad(loss, (0, 1, 2))(*args)

    items = zip([(), (2,), (4, 2)], in_axes, strict=True)
    args = [normal(*s) if i is None else np.moveaxis(normal(4, *s), 0, i).copy() for s, i in items]
    want = loop(lambda *xs: somewhere.call(lm.compile(as_tuple(f)), *xs), in_axes, *args)
    assert_same(somewhere.call(lm.vmap(as_tuple(f), in_axes), *args), want)


def test_what_a_scan_does_for_all_the_items_stays_shared():
    f = lm.vmap(decay, (0, None, None), ((None, 0, 0), (0, None, None)))
    (count, _, _), (_, counts, _) = f(normal(3), normal(2), normal(4, 2))
    assert (count, counts.tolist()) == (4, [3, 2, 1, 0])


def test_within_a_scan_whose_carry_changes_its_type(somewhere):
    def total(scan, each, w, xs):
        return scan(lambda c, x: (each(lambda x: lm.tanh(w @ x + lm.mean(c)))(x), None), 0, xs)[
            0
        ].sum()

    def unrolled(step, carry, xs):
        for x in xs:
            carry = step(carry, x)[0]
        return carry, None

    def looped(f):
        return lambda xs: lm.stack([f(x) for x in xs])

    def slopes(scan, each):
        return somewhere.call(lm.grad(lambda *xs: total(scan, each, *xs), (0, 1)), *args)

    args = normal(3, 3), normal(4, 3, 3)
    assert_same(slopes(lm.scan, lm.vmap), slopes(unrolled, looped))


def test_a_mapped_pullback_gives_a_jacobian(somewhere):
    def jacobian(x):
        return lm.vmap(lm.vjp(lambda x: lm.sin(x) * x[0], x)[1])(lm.eye(3))[0]

    x = normal(3)
    want = np.diag(np.cos(x) * x[0]) + np.outer(np.sin(x), [1, 0, 0])
    assert_allclose(somewhere.call(lm.compile(jacobian), x), want)
    assert_allclose(jacobian(x), want)


def test_the_pullback_of_a_map(somewhere):
    def pulled(w, x, cotangent):
        return lm.vjp(lm.vmap(lm.multiply, (None, 1), 1), w, x)[1](cotangent)

    w, x, cotangent = normal(3), normal(3, 3), normal(3, 3, seed=1)
    want = (x * cotangent).sum(1), w[:, None] * cotangent
    assert_same(somewhere.call(pulled, w, x, cotangent), want)


def test_autograd_goes_through(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    f = lm.compile(lm.vmap(lambda a, b, unused: la.solve(a, b), (None, 0, 0)))
    for size in 3, 4:
        given = normal(3, 3), normal(size, 3), normal(size)
        a, b, unused = (torch.tensor(x, device=device, requires_grad=True) for x in given)
        got = torch.autograd.grad(f(a, b, unused).sin().sum(), (a, b, unused), allow_unused=True)
        want = torch.autograd.grad(torch.linalg.solve(a, b.T).sin().sum(), (a, b))
        torch.testing.assert_close(got[:2], want)
        assert got[2] is None


def test_it_takes_jaxs_arrays():
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.ones((2, 3), np.float32), jax.devices("cpu")[0])
    assert lm.vmap(lm.vecdot, (0, None))(x, x[0]).tolist() == [3, 3]


@pytest.mark.gpu
def test_a_body_may_move_its_items():
    f = lm.vmap(lambda x: (lm.to_device(x) * 2, x + 1))
    doubled, incremented = f(np.ones((2, 3)))
    assert isinstance(doubled, lm.DeviceArray)
    assert_array_equal(lm.to_host(doubled), incremented)


# ---- Tracing ----


@lm.vmap
def doubled(x):
    return 2 * x


def test_it_pickles():
    assert pickle.loads(pickle.dumps(doubled))(np.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize(
    "spell",
    [
        lambda f: lm.compile(lm.vmap(lm.vmap(f, (1, None)), (0, None))),
        lambda f: lm.vmap(lm.vmap(lm.compile(f), (1, None)), (0, None)),
        lambda f: lm.vmap(lm.compile(lm.vmap(f, (1, None))), (0, None)),
    ],
)
def test_one_trace_serves_every_batch(somewhere, spell):
    shapes = []

    def f(x, w):
        shapes.append(x.shape)
        return x @ w * len(x)

    program = spell(f)
    for outer, n, inner in (5, 3, 2), (1, 3, 70), (0, 3, 3), (5, 4, 2), (5, 3, 2), (2, 4, 2):
        x, w = normal(outer, n, inner), normal(n)
        assert_allclose(somewhere.call(program, x, w), n * (w @ x), rtol=1e-13, strict=True)
    assert shapes == [(3,), (4,)]


def test_maps_of_one_compiled_function_share_their_traces():
    calls = []
    f = lm.compile(lambda x: calls.append(x.shape) or x.sum())
    for size in 2, 3, 2:
        assert lm.vmap(f)(np.ones((size, 4))).tolist() == [4] * size
    assert lm.vmap(f, 1)(np.ones((4, 4))).tolist() == [4] * 4
    assert len(calls) == 2


def test_what_is_captured():
    table = np.ones(2)
    eager = lm.vmap(lambda x: x * table)
    compiled = lm.compile(eager)
    assert eager(np.ones(1)).sum() == compiled(np.ones(1)).sum() == 2
    table[:] = 3
    assert (eager(np.ones(2)).sum(), compiled(np.ones(2)).sum()) == (12, 4)


def test_a_static_argument_stays_static():
    f = lm.vmap(lm.compile(lambda x, count: x[:count], static_argnums=1), (0, None))
    assert [f(np.ones((size, 3)), size).shape for size in (1, 2)] == [(1, 1), (2, 2)]


# ---- Errors ----


def factor(a):
    return la.cholesky(a).sum()


@pytest.mark.parametrize(
    "f", [lm.vmap(factor), lm.vmap(lm.grad(factor)), lm.grad(lambda a: lm.vmap(factor)(a).sum())]
)
def test_a_failed_matrix_names_its_item_and_its_line(somewhere, f):
    error = raised(lm.FailedMatrixError, somewhere.call, f, BAD)
    assert (error.index, places(error)) == ((41,), [(__file__, line_of(factor, "cholesky"))])


def test_a_failure_names_each_batch_from_the_outermost_and_then_its_step(somewhere):
    def f(matrices):
        return lm.scan(lambda _, a: (None, factor(a)), None, matrices)[1]

    bad = BAD.reshape(2, 7, 5, 3, 3)
    error = raised(lm.FailedMatrixError, somewhere.call, lm.vmap(lm.vmap(f), 2), bad)
    assert (error.index, error.step) == ((1, 1), 1)
    error = raised(lm.FailedMatrixError, somewhere.call, lm.vmap(lm.vmap(factor), 1), bad[1])
    assert error.index == (1, 1)
    error = raised(
        lm.FailedMatrixError, somewhere.call, lm.vmap(factor, 1), BAD.reshape(10, 7, 3, 3)
    )
    assert error.index == (6, 5)


def test_without_checks_only_that_item_is_nan(somewhere):
    for f in lm.vmap(factor, check=False), lm.vmap(lm.compile(factor, check=False)):
        assert np.flatnonzero(np.isnan(somewhere.call(f, BAD))).tolist() == [41]


def test_a_body_with_no_result_is_still_checked():
    f = lm.vmap(lambda a: (factor(a), None)[1])
    assert f(GOOD) is None
    assert raised(lm.FailedMatrixError, f, BAD).index == (41,)


@pytest.mark.parametrize("in_axes", [(None, 0), (0, 0)])
def test_a_bad_index_names_its_item(somewhere, in_axes):
    indices = np.zeros((4, 2, 3), int)
    indices[3, 1, 2] = 5
    table = np.ones((4, 2, 5))[0 if in_axes[0] is None else ...]
    with pytest.raises(IndexError, match=r"index at \(3, 1, 2\)"):
        somewhere.call(lm.vmap(lambda x, i: lm.take_along_axis(x, i, 1), in_axes), table, indices)


def test_unequal_lengths_name_the_users_line():
    def within(a, b):
        return lm.vmap(lm.add, (0, 1))(a, b)

    def alone():
        return lm.compile(lm.vmap(lm.add, (0, 1)))

    for f, source in (lm.compile(within), within), (within, within), (alone(), alone):
        f(np.ones((3, 2)), np.ones((2, 3)))
        error = raised(ValueError, f, np.ones((3, 2)), np.ones((2, 4)))
        assert "axis 0 of float64 (3, 2) has 3 items, but axis 1 of float64 (2, 4) has 4" in str(
            error
        )
        assert places(error) == [(__file__, line_of(source, "vmap"))]


X = np.ones((2, 3))
MISUSES = {
    "takes a function": lambda: lm.vmap(3),
    "only integers and None": lambda: lm.vmap(lm.sin, 0.0),
    "out_axes may hold only": lambda: lm.vmap(lm.sin, 0, [True]),
    "for each positional argument": lambda: lm.vmap(lm.sin, {"x": 0}),
    "so many axes": lambda: lm.vmap(lm.sin, 0, -(2**63)),
    "must not be negative": lambda: lm.vmap(lm.sin, axis_size=-1),
    "has 2 entries, but there are 1": lambda: lm.vmap(lm.sin, (0, 0))(X),
    r"in_axes has \(0, 0\) for a value": lambda: lm.vmap(lm.sin, ((0, 0),))(X),
    "in_axes has {'a': 0}": lambda: lm.vmap(len, ({"a": 0},))({"b": X}),
    r"out_axes has \(0, 0\)": lambda: lm.vmap(lm.sin, 0, (0, 0))(X),
    "no argument is mapped": lambda: lm.vmap(lm.sin, None)(X),
    "has no axis 2": lambda: lm.vmap(lm.sin, 2)(X),
    r"\(\), which has no axis 0": lambda: lm.vmap(lambda x, y: x)(X, y=1.0),
    "its size is 4": lambda: lm.vmap(lm.sin, axis_size=4)(X),
    "cannot be its axis -3": lambda: lm.vmap(lm.sin, 0, -3)(X),
    "depends on a mapped array": lambda: lm.vmap(lm.sin, 0, None)(X),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse(message):
    with pytest.raises((TypeError, ValueError), match=message):
        MISUSES[message]()


def test_a_trace_goes_on_after_an_exception_in_a_body():
    def f(x):
        with pytest.raises(ZeroDivisionError):
            lm.vmap(lambda x: x * (1 / 0))(x)
        return x + 1

    assert lm.compile(f)(X).sum() == 12


def test_an_item_cannot_leave_its_body():
    def f(x):
        items = []
        lm.vmap(items.append)(x)
        return items[0] + 1

    with pytest.raises(ValueError, match="a branch or a call that has ended"):
        lm.compile(f)(X)


# ---- Plans ----


def regions(f, *args):
    return [(step.kind, step.batch) for step in steps(f, *args)]


@pytest.mark.parametrize("name", mapping.NAMES)
def test_a_mapped_model_has_the_results_and_the_regions_of_one_batched_by_hand(somewhere, name):
    by_hand = BY_NAME[name]
    args = by_hand.inputs(70, "float64")
    for spell in (
        lambda program: program.function(LAMINA),
        lambda program: lm.value_and_grad(program.loss(LAMINA), program.argnums),
    ):
        ours, theirs = (lm.compile(as_tuple(spell(p))) for p in (mapping.mapped(by_hand), by_hand))
        assert_same(somewhere.call(ours, *args), somewhere.call(theirs, *args))
        placed = [*map(somewhere.put, args)]
        assert len(regions(ours, *placed)) <= len(regions(theirs, *placed))
        assert regions(ours, *placed).count(("region", 70)) == regions(theirs, *placed).count(
            ("region", 70)
        )


def test_a_shared_matrix_is_factored_once():
    plan = steps(lm.vmap(la.solve, (None, 0)), normal(100, 100), normal(1000, 100))
    assert [step.batch for step in plan if "lu" in step.instructions] == [1]


def standardized(x):
    return (x - x.mean()) / x.std()


@pytest.mark.parametrize("size", [16, 1000])
@pytest.mark.parametrize("f", [standardized, lm.special.softmax])
def test_a_long_axis_that_each_item_sums_is_in_the_core(backend, f, size):
    x = normal(size, 100)
    both = lm.value_and_grad(lambda x: lm.sum(lm.sin(f(x))))
    assert regions(lm.vmap(both), x) == [("region", size)]
    got = backend.call(lm.vmap(both), x)
    assert_same([y[-3:] for y in got], loop(lambda x: backend.call(both, x), (0,), x[-3:]))


def test_products_alone_are_planned_as_by_hand():
    def slopes(dot):
        return lm.grad(lambda x, y: lm.sum(dot(x, y) ** 2), (0, 1))

    x = normal(1000, 100)
    assert regions(slopes(lm.vmap(lm.vecdot)), x, x) == regions(slopes(lm.vecdot), x, x)


def test_so_is_a_map_that_is_only_summed():
    def distance(x, y):
        return lm.sum(abs(x - y), -1)

    x = normal(1000, 100)
    assert regions(lm.vmap(distance), x, x) == regions(distance, x, x)


def swing(state):
    return state + 0.1 * lm.stack([state[1], -lm.sin(state[0])])


def test_a_short_batch_of_loops_is_a_batch(backend):
    def f(state):
        return lm.scan(lambda state, _: (swing(state), None), state, length=20)[0]

    states = normal(16, 2)
    assert regions(lm.vmap(f), states) == [("region", 16)]
    assert_same(
        [backend.call(lm.vmap(f), states)], loop(lambda x: backend.call(f, x), (0,), states)
    )


@pytest.mark.parametrize("batch", [(), (1000,)])
def test_the_rows_of_one_problems_jacobian_stay_in_its_core(batch):
    def step(carry, _):
        state, spread = carry
        following, pullback = lm.vjp(swing, state)
        [jacobian] = lm.vmap(pullback)(lm.eye(2))
        return (following, jacobian @ spread @ jacobian.T), None

    def f(state):
        return lm.scan(step, (state, lm.eye(2)), length=20)[0]

    assert regions(lm.vmap(f) if batch else f, normal(*batch, 2)) == [("region", np.prod(batch))]


def test_the_recording_has_one_node():
    recorded = lm.explain(lm.vmap(lambda x: (x, 1.0), -1, (0, None)), X, stages=True)
    assert "vmap[in_axes=(-1), out_axes=(0, none)](%0)" in recorded
