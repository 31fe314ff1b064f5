"""Whole programs, written for NumPy with no thought of Lamina; and matrices written as lists."""

import pkgutil
import re
import sys
import traceback
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

import lamina as lm
from differences import check_gradient

RNG = np.random.default_rng(17)


def range_and_bearing_step(x, P, z, dt):
    F = np.array([[1, 0, dt, 0], [0, 1, 0, dt], [0, 0, 1, 0], [0, 0, 0, 1]])
    G = np.vstack([0.5 * dt**2 * np.eye(2), dt * np.eye(2)])
    x = F @ x
    P = F @ P @ F.T + 0.1 * G @ G.T

    px, py = x[:2]
    r = np.hypot(px, py)
    H = np.array([[px / r, py / r, 0, 0], [-py / r**2, px / r**2, 0, 0]])
    y = z - np.array([r, np.arctan2(py, px)])
    y[1] = (y[1] + np.pi) % (2 * np.pi) - np.pi
    S = H @ P @ H.T + np.diag([0.25, np.deg2rad(1.0) ** 2])
    K = np.dot(P.dot(H.T), np.linalg.inv(S))
    x += K @ y
    return x, (np.identity(4) - K @ H) @ P, y @ np.linalg.solve(S, y) + np.linalg.slogdet(S)[1]


def rigid_alignment(source, target):
    centres = source.mean(axis=0), target.mean(axis=0)
    u, _, vt = np.linalg.svd((target - centres[1]).T @ (source - centres[0]))
    u[:, -1] *= np.sign(np.linalg.det(u @ vt))
    R = u @ vt
    angle = np.arccos(np.clip((np.trace(R) - 1) / 2, -1, 1))
    return np.block([[R, (centres[1] - R @ centres[0])[:, None]], [np.zeros((1, 3)), 1]]), angle


def triangle_normals(corners):
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    lengths = np.linalg.norm(normals, axis=-1, keepdims=True)
    normals /= np.where(np.isclose(lengths, 0), 1, lengths)
    return normals, np.rad2deg(np.arcsin(normals[:, 2]))


def logistic_newton_step(w, t, labels):
    design = np.column_stack([np.ones_like(t), t, t**2])
    p = scipy.special.expit(np.polyval(w[::-1], t))
    hessian = np.einsum("ni,n,nj->ij", design, p * (1 - p), design) + 1e-3 * np.eye(3)
    return w - np.linalg.solve(hessian, design.T @ (p - labels)), np.mean((p > 0.5) == labels)


def planar_arm(angles):
    pose = np.eye(3)
    for angle in angles:
        c, s = np.cos(angle), np.sin(angle)
        pose = pose @ np.array([[c, -s, c], [s, c, s], [0, 0, 1]])
    return pose[:2, 2], np.sqrt(np.sum(pose[:2, 2] ** 2))


PROGRAMS = {
    range_and_bearing_step: (
        np.array([-9.0, 0.4, 1, -1]),
        np.eye(4) + 0.1,
        np.array([9, 3.1]),
        0.5,
    ),
    rigid_alignment: (RNG.normal(size=(20, 3)), RNG.normal(size=(20, 3))),
    triangle_normals: (RNG.normal(size=(100, 3, 3)) * (np.arange(100) > 0)[:, None, None],),
    logistic_newton_step: (RNG.normal(size=3), RNG.normal(size=60), RNG.integers(0, 2, 60)),
    planar_arm: (RNG.normal(size=4),),
}


@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_it_runs_unchanged(somewhere, f):
    for got, want in zip(somewhere.call(lm.compile(f), *PROGRAMS[f]), f(*PROGRAMS[f]), strict=True):
        assert_allclose(got, want, rtol=1e-11, atol=1e-13, strict=True)


def test_it_differentiates(somewhere):
    x, P, z, dt = PROGRAMS[range_and_bearing_step]
    check_gradient(
        somewhere,
        lambda x, z: range_and_bearing_step(x, P + 0 * x, z, dt),
        x,
        z,
        second_order=False,
    )


def test_work_on_a_batch_fuses():
    plan = lm.plan(triangle_normals, np.ones((1000, 3, 3)))
    assert [step.kind for step in plan.steps] == ["region"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_list_of_a_batch_of_entries_fuses(somewhere, dtype):
    def turned(angle, points):
        c, s = np.cos(angle), np.sin(angle)
        matrices = np.moveaxis(lm.asarray([[c, -s, 0], [s, c, 0], [0, 0, 1]]), -1, 0)
        return np.matvec(matrices, points)

    angle, points = RNG.normal(size=1000).astype(dtype), RNG.normal(size=(1000, 3)).astype(dtype)
    plane = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * angle)
    want = np.column_stack([plane.real, plane.imag, points[:, 2]])
    got = somewhere.call(lm.compile(turned), angle, points)
    assert_allclose(got, want, atol=8 * np.finfo(dtype).eps, strict=True)
    plan = lm.plan(turned, somewhere.put(angle), somewhere.put(points))
    assert [step.kind for step in plan.steps] == ["region"]


@pytest.mark.parametrize(
    "make", [lambda rows: rows, lm.asarray, np.array], ids=["list", "lm", "np"]
)
def test_any_operation_takes_a_nest(make):
    def f(t):
        a = make([[t, 1], [2, t * t]])
        return lm.linalg.det(a), lm.sum(a, 0), lm.tril(a), t * a, lm.einsum("ii", a, dtype=t.dtype)

    got = lm.compile(f)(np.array(3, np.float32))
    wanted = 25, [5, 10], [[3, 0], [2, 9]], [[9, 3], [6, 27]], 12
    for ours, want in zip(got, wanted, strict=True):
        assert_allclose(ours, np.float32(want), rtol=1e-6, strict=True)
    assert lm.grad(lambda t: lm.linalg.det(make([[t, 1], [2, t * t]])))(3.0) == pytest.approx(27)
    assert lm.grad(lambda t: t * lm.sum(lm.asarray(lm.stop_gradient(make([t, t])))))(3.0) == 6


def test_a_nest_of_integers_keeps_their_range():
    got = lm.compile(lambda x: lm.asarray([x[0], 1000]))(np.array([1], np.int8))
    assert_allclose(got, np.array([1, 1000]), strict=True)


def test_a_ragged_nest_raises():
    with pytest.raises(ValueError, match=r"stack: .* \(2,\) but .* \(1,\)"):
        lm.compile(lambda t: lm.asarray([[t, t], [t]]))(1.0)


def assigned(x):
    F = np.eye(2)
    F[0, 1] = x[0]


@pytest.mark.parametrize(
    "f",
    [
        assigned,
        lambda x: np.array([x[0], 1], dtype=float),
        lambda x: np.asarray(x, float),
        lambda x: np.asarray(np.tile(x, 1000)),
        lambda x: np.array([x[0] > 0, x[1] > 0]).sum(),
        lambda x: np.linalg.inv(np.array([x, x])),
        lambda x: np.isnan(np.array([x[0], x[1]])),
        lambda x: np.nan_to_num(np.array([x[0], x[1]])),
        lambda x: np.nan_to_num([x[0], x[1]]),
        lambda x: np.maximum(np.array([x[0], x[1]]), 0),
        lambda x: scipy.linalg.expm(np.diag(x)),
    ],
)
def test_what_numpy_cannot_do_says_what_to_write(f):
    with pytest.raises((TypeError, ValueError)) as caught:
        lm.compile(f)(np.ones(2))
    shown = "".join(traceback.format_exception(caught.value))
    assert re.search(r"write lamina\.asarray.* add like=x", shown)


def test_numpy_computes_with_an_array_of_objects_rightly_or_raises():
    """Every function of NumPy's that takes one vector or matrix, on traced entries and a number."""
    names = [f"numpy.{name}" for name in dir(np)] + [f"numpy.linalg.{n}" for n in np.linalg.__all__]
    dispatchers = np.ufunc, type(np.sum)
    functions = {
        name: f for name in names if isinstance(f := pkgutil.resolve_name(name), dispatchers)
    }
    wrong, right = set(), set()
    for name, f in functions.items():
        for x in np.array([0.5, np.nan, -np.inf]), np.array([[0.5, -2], [3, 0.25]]):
            with warnings.catch_warnings(action="ignore"):
                try:
                    want = np.asarray(f(x.copy()), float)
                    got = lm.compile(lambda x, f=f: f(np.array(x)))(x)
                except Exception:
                    continue
            is_right = np.shape(got) == want.shape and np.allclose(got, want, equal_nan=True)
            (right if is_right else wrong).add(name)
    assert {"numpy.sin", "numpy.sum", "numpy.linalg.norm", "numpy.transpose"} <= right
    assert not wrong


def test_no_profile_function_outlasts_a_trace():
    def f(x):
        return np.array([x[0], 1]) * np.nan_to_num([np.nan, 2]) + np.nan_to_num(x)

    assert lm.compile(f)(np.array([1, np.nan])).tolist() == [1, 2]
    assert sys.getprofile() is None
