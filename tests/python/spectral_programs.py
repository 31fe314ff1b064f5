"""Seeded programs that use eigenvectors or singular vectors, at spectra that are hard for them.

Each is written once, for Lamina and for mpmath. The reference is a difference quotient in 130
digits, whose step is far smaller than any gap.
"""

import dataclasses
import functools
import math
from types import SimpleNamespace

import mpmath
import numpy as np

import lamina as lm
from modes import along

MP = mpmath.mp.clone()
MP.dps = 130
STEP = MP.mpf(10) ** -40


def precise(x):
    return np.frompyfunc(MP.mpf, 1, 1)(np.asarray(x, float))


def as_array(matrix):
    return np.array(matrix.tolist(), object)


def precise_eigh(a):
    w, v = MP.eigsy(MP.matrix(a.tolist()))
    return as_array(w)[:, 0], as_array(v)


def precise_svd(a):
    u, s, vh = MP.svd_r(MP.matrix(a.tolist()))
    return as_array(u), as_array(s)[:, 0], as_array(vh)


def precise_funm(a, f):
    w, v = precise_eigh(a)
    return (v * f(w)) @ v.T


def precise_scan(f, carry, length):
    for _ in range(length):
        carry = f(carry, None)[0]
    return carry, None


FUNCTIONS = ["exp", "expm1", "log", "log1p", "sqrt", "tanh", "sin", "cos"]
PRECISE = SimpleNamespace(
    **{name: np.frompyfunc(getattr(MP, name), 1, 1) for name in FUNCTIONS},
    **{name: getattr(np, name) for name in ["maximum", "where", "stack", "take", "einsum"]},
    diag=np.diag,
    eigh=precise_eigh,
    svd=precise_svd,
    funm=precise_funm,
    polar=lambda a: (lambda u, s, vh: u @ vh)(*precise_svd(a)),
    scan=precise_scan,
)
LAMINA = SimpleNamespace(
    **{name: getattr(lm, name) for name in FUNCTIONS},
    **{name: getattr(lm, name) for name in ["maximum", "where", "stack", "take", "einsum", "scan"]},
    diag=lm.linalg.makediag,
    eigh=lm.linalg.eigh,
    svd=lambda a: lm.linalg.svd(a, full_matrices=False),
    funm=lm.linalg.funm,
    polar=lambda a: lm.linalg.polar(a)[0],
)

# Of a value w and a parameter t near 1. The first ones are smooth at 0, and bounded or slow.
ODD_WEIGHTS = {
    "ridge": lambda xp, w, t: w / (w * w + t),
    "tanh": lambda xp, w, t: xp.tanh(t * w) + w / 8,
    "cubic": lambda xp, w, t: w * (t + w * w),
    "saturating": lambda xp, w, t: -xp.expm1(-t * w * w) * w + w,
}
SMOOTH_WEIGHTS = {
    **ODD_WEIGHTS,
    "decay": lambda xp, w, t: xp.exp(-t * w),
    "shifted log": lambda xp, w, t: xp.log(t + w),
    "resolvent": lambda xp, w, t: 1 / (w + t),
    "power": lambda xp, w, t: (1 + w) ** (t / 3),
    "wave": lambda xp, w, t: xp.sin(t / (1 + w)) * xp.cos(1 / (2 + w)),
    "softplus": lambda xp, w, t: xp.log1p(xp.exp(-w)) + t * w,
    "normalised": lambda xp, w, t: (w + t) / (w + 1).sum(),
}
WEIGHTS = {
    **SMOOTH_WEIGHTS,
    "log": lambda xp, w, t: t * xp.log(w),
    "inverse root": lambda xp, w, t: t / xp.sqrt(w),
    "inverse": lambda xp, w, t: t / w,
    "floor": lambda xp, w, t: xp.maximum(w, 0.31 * t) * (1 + xp.sqrt(w)),
    "threshold": lambda xp, w, t: xp.where(w > 0.31, t * w * w, w * (1 + w)),
}


def term_by_term(xp, a, f, x):
    w, v = xp.eigh(a)
    return sum(d * (v[:, k] @ x) * v[:, k] for k, d in enumerate(f(w)))


def bands(xp, a, f, x):
    w, v = xp.eigh(a)
    return sum(v[:, h] @ (f(w)[h] * (x @ v[:, h])) for h in (slice(0, 2), slice(2, None)))


def shuffled(xp, a, f, x):
    w, v = xp.eigh(a)
    order = np.roll(np.arange(len(x)), 1)
    v = xp.take(v, order, 1)
    return v @ (xp.take(f(w), order, 0) * (x @ v))


def carried(xp, a, f, x):
    w, v = xp.eigh(a)
    v, y = xp.scan(lambda c, _: ((c[0], c[1] + x @ c[0]), None), (v, 0 * x), length=2)[0]
    return v @ (f(w) * y)


def evolved(xp, a, f, x):
    w, v = xp.eigh(a)
    return xp.scan(lambda y, _: (x + v @ (f(w) * (y @ v)), None), x, length=2)[0]


def whitened(xp, a, f, x):
    w, v = xp.eigh(a)
    root = v / xp.sqrt(1 + w)
    inner = xp.funm(root.T @ (x[:, None] * x + xp.diag(1 + x * x)) @ root, f)
    return root @ (inner @ (x @ root) + x @ root)


def of_eigh(spell):
    return lambda xp, a, f, x: spell(xp, *xp.eigh(a), f, x)


def of_svd(spell):
    return lambda xp, a, f, x: spell(xp, *xp.svd(a), f, x)


# Each with the order up to which it must be exact wherever it is smooth. Past that, it may fail
# unless the values are well apart.
SYMMETRIC = {
    "funm": (2, lambda xp, a, f, x: xp.funm(a, f)),
    "columns": (2, of_eigh(lambda xp, w, v, f, x: (v * f(w)) @ v.T)),
    "diagonal": (2, of_eigh(lambda xp, w, v, f, x: v @ xp.diag(f(w)) @ v.T)),
    "reversed": (2, of_eigh(lambda xp, w, v, f, x: (v[:, ::-1] * f(w[::-1])) @ v[:, ::-1].T)),
    "applied": (2, of_eigh(lambda xp, w, v, f, x: v @ (f(w) * (v.T @ x)))),
    "quadratic": (2, of_eigh(lambda xp, w, v, f, x: ((x @ v) ** 2 * f(w) + f(w)).sum())),
    "entry": (2, of_eigh(lambda xp, w, v, f, x: (v[0] * f(w) * v[1]).sum() + w.sum())),
    "values": (2, lambda xp, a, f, x: (f(xp.eigh(a)[0]) ** 2 + xp.eigh(a)[0]).sum()),
    "each value": (2, lambda xp, a, f, x: sum(d * d for d in f(xp.eigh(a)[0]))),
    "product": (2, lambda xp, a, f, x: math.prod(1 + d for d in f(xp.eigh(a)[0]))),
    "two calls": (2, lambda xp, a, f, x: ((x @ xp.eigh(a)[1]) ** 2 * f(xp.eigh(a)[0])).sum()),
    "evolved": (1, evolved),
    "rescaled": (
        0,
        lambda xp, a, f, x: ((x @ xp.eigh(a)[1]) ** 2 * f(xp.eigh(2 * a)[0] / 2)).sum(),
    ),
    "term by term": (0, term_by_term),
    "bands": (0, bands),
    "shuffled": (0, shuffled),
    "carried": (0, carried),
    "whitened": (0, whitened),
    "projector": (0, of_eigh(lambda xp, w, v, f, x: v[:, :2] @ v[:, :2].T)),
    "one vector": (0, of_eigh(lambda xp, w, v, f, x: (v[:, 0] @ x) ** 2)),
    "fourth powers": (0, of_eigh(lambda xp, w, v, f, x: ((x @ v) ** 4).sum())),
}
GENERAL = {
    "polar": (2, lambda xp, a, f, x: xp.polar(a)),
    "u vh": (2, of_svd(lambda xp, u, s, vh, f, x: u @ vh)),
    "singular values": (2, of_svd(lambda xp, u, s, vh, f, x: (f(s) ** 2).sum())),
    "weighted": (1, of_svd(lambda xp, u, s, vh, f, x: u @ xp.diag(f(s)) @ vh)),
    "solution": (1, of_svd(lambda xp, u, s, vh, f, x: vh.T @ (f(s) * (x @ u)))),
    "right": (1, of_svd(lambda xp, u, s, vh, f, x: (vh.T * f(s) ** 2) @ vh)),
    "left": (1, of_svd(lambda xp, u, s, vh, f, x: ((x @ u) ** 2 * f(s) ** 2).sum())),
    "outer products": (
        0,
        of_svd(
            lambda xp, u, s, vh, f, x: sum(d * u[:, k, None] * vh[k] for k, d in enumerate(f(s)))
        ),
    ),
    "truncated": (0, of_svd(lambda xp, u, s, vh, f, x: (u[:, :2] * f(s[:2])) @ vh[:2])),
    "reflected": (0, of_svd(lambda xp, u, s, vh, f, x: u @ vh - 2 * u[:, -1:] @ vh[-1:])),
    "last vector": (0, of_svd(lambda xp, u, s, vh, f, x: vh[-1, 0] ** 2)),
}
# A tangent of these is a sum over the values, which the next derivative may not recognize.
OF_VALUES_ALONE = {"values", "each value", "product", "singular values"}
# These jump where the matrix is singular.
NEED_FULL_RANK = {"polar", "u vh", "reflected"}


def draw_spectrum(rng, n, dtype):
    """Its kind, and the ascending values."""
    digits = np.finfo(dtype).precision
    kind = rng.choice(["repeated", "near", "near", "near", "graded", "tiny", "singular", "apart"])
    if kind == "apart":
        return "apart", 0.4 * np.arange(1, n + 1) + rng.uniform(0, 0.1, n)
    w = rng.choice([0.5, 1.0, 1.75], n)
    if kind != "repeated":
        w = w * (1 + 10 ** -rng.uniform(1, digits + 2) * rng.normal(size=n))
    if kind == "graded":
        w = w / 10 ** (rng.choice([0, 0.5, 1, 1], n) * digits / 3)
    if kind == "tiny":
        w = w * 10 ** -rng.uniform(2, digits + 2)
    if kind == "singular":
        w[: rng.integers(1, n)] = 0
    return str(kind), np.sort(w)


def draw_frame(rng, rows, n, style):
    """Orthonormal columns. In a "block" frame the last is alone, so its value may be huge."""
    frame = np.eye(rows, n)
    if style == "dense":
        frame = np.linalg.qr(rng.normal(size=(rows, n)))[0]
    if style == "block":
        frame[: n - 1, : n - 1] = np.linalg.qr(rng.normal(size=(n - 1, n - 1)))[0]
    return frame


@dataclasses.dataclass
class Program:
    label: str
    loss: object  # of a namespace, the matrix and the parameter
    a: np.ndarray
    t: np.ndarray
    order: int
    must_be_exact: bool
    inner_mode: str  # of a second derivative
    directions: list  # each a step of the matrix and one of the parameter

    def _differentiated(self):
        """What the last derivative is taken of."""
        f = functools.partial(self.loss, LAMINA)
        steps = [np.asarray(x, self.a.dtype) for x in self.directions[0]]
        return f if self.order == 1 else along(f, steps, self.inner_mode)

    def derivatives(self):
        """Lamina's function of the matrix and the parameter."""
        return lm.grad(self._differentiated(), (0, 1))

    def along_directions(self, gradients):
        of_a, of_t = (np.asarray(x, float) for x in gradients)
        return np.array([(of_a * da).sum() + of_t * dt for da, dt in self.directions])

    def tangents(self):
        """The same along each direction, in forward mode."""
        f = self._differentiated()
        return lm.compile(lambda *xs: lm.stack([lm.jvp(f, xs, ts)[1] for ts in self.directions]))

    def reference(self):
        def slopes(a, t):
            here = self.loss(PRECISE, a, t)
            steps = [(STEP * precise(da), STEP * precise(dt)) for da, dt in self.directions]
            return np.array([self.loss(PRECISE, a + da, t + dt) - here for da, dt in steps]) / STEP

        a, t = precise(self.a), precise(self.t)
        if self.order == 1:
            return slopes(a, t).astype(float)
        da, dt = (precise(x) * STEP for x in self.directions[0])
        return ((slopes(a + da, t + dt) - slopes(a, t)) / STEP).astype(float)


def draw_program(seed, inner_mode="reverse"):
    rng = np.random.default_rng(seed)
    dtype, n, order = rng.choice(["float32", "float64"]), rng.integers(3, 5), rng.integers(1, 3)
    kind, w = draw_spectrum(rng, n, dtype)
    style = rng.choice(["dense", "dense", "block", "diagonal"])
    is_symmetric = rng.random() < 0.6
    forms = SYMMETRIC if is_symmetric else GENERAL
    form = str(rng.choice([f for f in forms if kind != "singular" or f not in NEED_FULL_RANK]))
    exact_order, spell = forms[form]
    if inner_mode == "forward" and form in OF_VALUES_ALONE:
        exact_order = 1
    weights = WEIGHTS
    if kind in ("tiny", "singular"):
        weights = SMOOTH_WEIGHTS if is_symmetric else ODD_WEIGHTS
    weight = str(rng.choice(list(weights)))
    if kind == "graded" and style != "dense":
        w[-1] *= 10 ** rng.uniform(2, 6)

    extra = 0 if is_symmetric else rng.integers(0, 2)
    left = draw_frame(rng, n + extra, n, style)
    a = (left * w) @ (left if is_symmetric else draw_frame(rng, n, n, style)).T
    a = (a + a.T) / 2 if is_symmetric else a.T if rng.random() < 0.5 else a
    x = rng.normal(size=len(a)).astype(dtype)
    mix, in_scan = rng.normal(size=(5, 5)).astype(dtype), rng.random() < 0.15

    def loss(xp, a, t):
        lift = precise if xp is PRECISE else np.asarray

        def once(total, _):
            y = spell(xp, a, lambda w: weights[weight](xp, w, t), lift(x))
            factors = lift(mix[tuple(map(slice, np.shape(y))) + (0,) * (2 - np.ndim(y))])
            return total + ((y * factors).sum() if np.ndim(y) else y), None

        return xp.scan(once, 0 * t, length=2)[0] if in_scan else once(0 * t, None)[0]

    steps = rng.normal(size=(4, *a.shape)).astype(dtype)
    steps = steps + steps.mT if is_symmetric else steps
    if kind == "graded" and style != "dense":  # or the large value would hide the others' errors
        steps[:, n - 1], steps[:, :, n - 1] = 0, 0
    label = f"{seed}: {dtype} {form} {weight}, order {order}, {style} {a.shape} {kind} {w}"
    return Program(
        label + " in a scan" * in_scan,
        loss,
        a.astype(dtype),
        np.asarray(rng.uniform(0.8, 1.2), dtype),
        order,
        order <= exact_order or kind == "apart",
        inner_mode,
        list(zip(steps, rng.normal(size=4).astype(dtype), strict=True)),
    )
