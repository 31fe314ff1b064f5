"""A change in place is seen through every name and view that would see it in NumPy, or raises."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lamina as lm
from lamina._trees import flatten

X = np.arange(1.0, 13).reshape(3, 4)

# Each is given x, and leaves its results in the other variables.
AS_IN_NUMPY = [
    "y = x; x += 1; y *= 2",
    "y = [x]; y[0] -= x[0]; x /= 2; x **= 2; x %= 7; x //= 2",
    "y = x[:, :3].copy(); z = y; y @= x[:, 1:]",
    "y = x.astype(np.float32); z = y; y += x",
    "y = x.astype(int); z = y; y <<= 2; y |= 1; y &= 29; y ^= 6; y >>= 1",
    "y = x[1]; z = x[:, ::2]; x += 1",
    "y = x[1]; z = x[:, ::2]; y *= 2; z[0] = 0",
    "y = x[1:][::-1][..., None]; y[0, 2] += 5; y -= 1",
    "y = x[..., 0][..., 1]; y += 1; x *= 2",
    "x[0] += x[1]; x[:, 1] *= 2; x[1, 2] -= 1; x[[0, 2], 1:3] += 1",
    "x[1:] = x[:-1]; x[0], x[2] = x[2], x[0]",
    "y = x[0, 0]; z = y; y += 1; w = x.sum(); v = w; w *= 2",
    "y = x[0, 0]; z = x[[0, 1]]; x += 1; z += 1",
    "y = x[np.argmax(x[:, 0])]; y += 1",
    "y = x[np.argmax(x, 0)[0, ...]]; y += 1",
    "y = np.linalg.matrix_power(x[:, :3], 1); y += 1",
    "for y in x: y /= y[0]",
    "y, z = np.split(x, 2, 1); w = np.flipud(x); y += z; v = np.atleast_3d(x); v *= 2",
    "y = x[...]; z = np.diff(np.asarray(x, like=x), 0); w = x.astype(float, copy=False); y += 1",
    "ys = [+x, x.copy(), copy.copy(x[0]), np.copy(x), x.flatten(), np.roll(x, 0), np.tile(x, 1)]\n"
    "ys += [np.clip(x, None, None), np.array(x, like=x), np.pad(x, 0)]\n"
    "for y in ys: y += 1\n"
    "x *= 2",
    "y = (2 * x).T; z = y[0]; y += 1; y[1] *= 2; w = (x + 1).reshape(2, 6); w[0, 0] = 5",
    "y = np.zeros_like(x); y[..., 0] = x[..., 1]; y[1] = [1, x[0, 0], 2, 3]; y[0, 1] = 7",
    "y = np.eye(3, like=x); y[0, 1:] = x[0, :2]",
    "x[x > 5] = 0; y = x.copy(); y[x[:, 0] > 2] = x[0]",
    "y = x[0]; np.add(x, 1, out=x); np.negative(x[1], out=x[2]); x.sort(0)",
    "y = np.array([x[0], x[1]]); y[0, 1] += 1; y += x[2]; z = y[1, 0]; z *= 2",
    "y = np.array(x); x += 1; y[0] = 0",
]


def as_function(code):
    def f(x):
        names = {"np": np, "copy": copy, "x": x}
        exec(code, names)
        return {name: value for name, value in names.items() if len(name) == 1 or name == "ys"}

    return f


@pytest.mark.parametrize("code", AS_IN_NUMPY)
def test_as_in_numpy(code):
    given = X.copy()
    got, want = lm.compile(as_function(code))(given), as_function(code)(X.copy())
    for name in want:
        for ours, theirs in zip(flatten(got[name])[0], flatten(want[name])[0], strict=True):
            assert_allclose(ours, theirs, rtol=1e-15, strict=True, err_msg=name)
    assert (given == X).all()


VIEWS = [
    "x.T",
    "x.mT[0]",
    "x.reshape(-1)",
    "x.ravel()",
    "np.flip(x)",
    "np.moveaxis(x, 0, 1)",
    "np.squeeze(x[None])",
    "np.einsum('ij->ji', x)",
]


@pytest.mark.parametrize(
    "view", [*VIEWS, "np.diag(x)", "np.broadcast_to(x, (2, 3, 4))", "np.asarray(x)"]
)
def test_a_view_that_cannot_follow_its_base_raises(view):
    with pytest.raises(TypeError, match=r"may share its memory .* a = a \+ b"):
        lm.compile(as_function(f"y = {view}; x += 1"))(X)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("use", ["x", "row", "x[0]", "np.add(row, 1, out=x)"])
def test_a_base_that_cannot_follow_its_view_raises(view, use):
    def f(x):
        names = {"np": np, "x": x, "row": x[0]}
        exec(f"y = {view}; y += 1", names)
        return eval(use, names)

    with pytest.raises(TypeError, match="may share its memory"):
        lm.compile(f)(X)


def test_an_array_of_objects_that_numpy_would_share_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        lm.compile(as_function("y = np.asarray(x); y[0, 0] = 1"))(X)


def test_what_a_view_cannot_hold_raises():
    with pytest.raises(TypeError, match=r"cannot write float64 \(4,\) in place of int64"):
        lm.compile(as_function("x[0] += 0.5"))(X.astype(int))
    with pytest.raises(
        ValueError, match=r"cannot write float64 \(3, 4\) in place of float64 \(4,\)"
    ):
        lm.compile(as_function("x[0] += x"))(X)


def squares(x):
    x *= x
    x[0] = 0
    return x.sum()


@pytest.mark.parametrize("wrap", [lambda f: f, lm.compile], ids=["alone", "nested"])
def test_a_transformed_function_changes_only_its_own_copy(somewhere, wrap):
    slope = 2 * X * [[0], [1], [1]]

    def f(x):
        value, pullback = lm.vjp(lambda x: x * squares(x.copy()), x)
        if not isinstance(value, lm.DeviceArray):  # which has no operators
            value += 1
        return (
            lm.compile(lambda x: (squares(x), x))(x)[0],
            lm.grad(squares)(x),
            pullback(X * 0 + 1)[0],
            x,
        )

    value, gradient, pulled, x = somewhere.call(wrap(f), X)
    assert_allclose(value, (X[1:] ** 2).sum())
    assert_allclose(gradient, slope)
    assert_allclose(pulled, value + X.sum() * slope)
    assert_allclose(x, X)


@pytest.mark.parametrize("nests", [False, True])
@pytest.mark.parametrize(
    "code",
    [
        "x[0] = 1; y = x.sum()",
        "x[1][2] += 1; y = x + 0",
        "x.reshape(-1)[0] = 1; y = 0.0",
        "np.negative(x, out=x); y = x.sum()",
        "x.sort(); y = x.sum()",
        "x += 1; y = None",
    ],
)
def test_a_change_that_the_caller_would_miss_is_refused(code, nests):
    program = lm.compile(lambda x: as_function(code)(x)["y"])
    with pytest.raises(TypeError, match="changes an argument in place"):
        (lm.compile(lambda x: (program(x), x)) if nests else program)(X)


@pytest.mark.parametrize("start", [np.zeros(4), np.zeros(1), 0.0], ids=str)
def test_a_scan_may_change_its_carry_and_its_slice(somewhere, start):
    def step(total, row):
        before = +total
        row *= 2
        total += row
        return total, before

    last, earlier = somewhere.call(lambda start, x: lm.scan(step, start, x), start, X)
    assert_allclose(last, 2 * X.sum(0))
    assert_allclose(earlier, 2 * (np.cumsum(X, 0) - X))


def test_a_scan_cannot_change_what_it_captures():
    def f(x):
        return lm.scan(lambda carry, row: (carry, x.__iadd__(row)), 0.0, x)

    with pytest.raises(ValueError, match="a branch or a call that has ended"):
        lm.compile(f)(X)


def test_a_shape_cannot_be_assigned_to():
    with pytest.raises(TypeError, match=r"a = a\.reshape"):
        lm.compile(as_function("x.shape = 4, 3"))(X)
