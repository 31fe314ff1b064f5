"""An extended Kalman filter that is written for one track, with `jacfwd`, and mapped over many."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..case import Array, Case, Spelling, WrongResult, require_form
from ..session import CHECKING, Session, Table
from ..targets import Target
from .programs import GRADIENT, built_once, by_autograd, flat

TRACKS, STEPS, INTERVAL = 10_000, 50, 0.1
DISTINCT = 250  # tracks, which are then repeated
TARGETS = {"cpu": Target(10), "cuda": Target(20)}
TOLERANCE = {"float32": 2e-3, "float64": 1e-7}  # the reference's gradient is from differences
NOISES = (0, 1)  # the operands that are differentiated; the others have the tracks first


def by_solve(xp: Any, s: Any, b: Any) -> Any:
    """s^-1 b and log det s."""
    return xp.linalg.solve(s, b), xp.linalg.slogdet(s)[1]


def by_formula(xp: Any, s: Any, b: Any) -> Any:
    """The same for a 2 by 2 matrix, written out so that a peer can fuse it."""
    det = s[0, 0] * s[1, 1] - s[0, 1] * s[1, 0]
    rows = s[1, 1] * b[0] - s[0, 1] * b[1], s[0, 0] * b[1] - s[1, 0] * b[0]
    return xp.stack(rows) / det, xp.log(det)


def by_matmul(a: Any, b: Any) -> Any:
    return a @ b


def by_sums(a: Any, b: Any) -> Any:
    """Likewise."""
    return (a[:, :, None] * b).sum(1)


def mapped_step(torch: Any, compiles: bool, step: Any, axes: Any = 0) -> Any:
    """A loop stays in Python, since torch.compile would unroll a scan, and cannot map a while."""
    step = torch.func.vmap(step, axes)
    return torch.compile(step, fullgraph=True, dynamic=False) if compiles else step


def torch_spellings(build: Callable[[bool, Any], Any]) -> dict[str, list[Spelling]]:
    """`build` takes whether to compile, and PyTorch."""
    keys = {"torch": False, "torch-compile": True}
    return {key: [built_once(partial(build, compiles))] for key, compiles in keys.items()}


class Filter(NamedTuple):
    """A target that turns at a steady rate, seen by its range and its bearing."""

    xp: Any
    jacobian: Any
    solve: Callable[..., Any] = by_solve
    times: Callable[..., Any] = by_matmul

    def move(self, x: Any) -> Any:
        xp, (px, py, speed, heading, rate) = self.xp, x
        east, north = (
            px + INTERVAL * speed * xp.cos(heading),
            py + INTERVAL * speed * xp.sin(heading),
        )
        return xp.stack([east, north, speed, heading + INTERVAL * rate, rate])

    def see(self, x: Any) -> Any:
        return self.xp.stack([self.xp.sqrt(x[0] ** 2 + x[1] ** 2), self.xp.atan2(x[1], x[0])])

    def step(self, q: Any, r: Any, belief: Any, z: Any) -> Any:
        (x, p, misfit), xp, times = belief, self.xp, self.times
        f, x = self.jacobian(self.move)(x), self.move(x)
        p = times(times(f, p), f.T) + q
        h, miss = self.jacobian(self.see)(x), z - self.see(x)
        hp = times(h, p)
        solved, log_det = self.solve(xp, times(hp, h.T) + r, xp.concat([hp, miss[:, None]], axis=1))
        x = x + (hp * solved[:, 5:]).sum(0)
        return x, p - times(hp.T, solved[:, :5]), misfit + (miss * solved[:, 5]).sum() + log_det


def scanned(model: Filter, scan: Any, vmap: Any) -> Callable[..., Any]:
    """The total misfit of the tracks, from Q, R, and each one's first belief and sightings."""

    def one_track(q: Any, r: Any, x: Any, p: Any, zs: Any) -> Any:
        start = x, p, model.xp.zeros_like(x[0])
        return scan(lambda belief, z: (model.step(q, r, belief, z), None), start, zs)[0][2]

    return lambda *operands: vmap(one_track, (None, None, 0, 0, 0))(*operands).sum()


def with_lamina(gradient: bool, lm: Any) -> Any:
    total = scanned(Filter(lm, lm.jacfwd), lm.scan, lm.vmap)
    return flat(lm.compile(lm.value_and_grad(total, NOISES))) if gradient else lm.compile(total)


def with_jax(gradient: bool, spelling: tuple[Any, ...], jax: Any) -> Any:
    total = scanned(Filter(jax.numpy, jax.jacfwd, *spelling), jax.lax.scan, jax.vmap)
    return flat(jax.value_and_grad(total, NOISES)) if gradient else total


def with_torch(gradient: bool, compiles: bool, torch: Any) -> Any:
    """With jacrev, since torch.compile fails on a number times a scalar under jacfwd."""
    model = Filter(torch, torch.func.jacrev, by_formula, by_sums)
    step = mapped_step(torch, compiles, model.step, (None, None, 0, 0))

    def total(q: Any, r: Any, x: Any, p: Any, zs: Any) -> Any:
        belief = x, p, torch.zeros_like(x[:, 0])
        for z in zs.unbind(1):
            belief = step(q, r, belief, z)
        return belief[2].sum()

    return by_autograd(total, NOISES, torch) if gradient else total


def reference(q: Array, r: Array, x: Array, p: Array, zs: Array) -> float:
    """In NumPy, with Jacobians that were worked out by hand."""
    model, total = Filter(np, None), 0.0
    for z in zs.swapaxes(0, 1):
        f, h = np.tile(np.eye(5), (len(x), 1, 1)), np.zeros((len(x), 2, 5))
        along = INTERVAL * np.stack([np.cos(x[:, 3]), np.sin(x[:, 3])], 1)
        f[:, :2, 2], f[:, :2, 3], f[:, 3, 4] = along, x[:, 2:3] * along[:, ::-1] * [-1, 1], INTERVAL
        x, p = model.move(x.T).T, f @ p @ f.swapaxes(1, 2) + q
        seen = model.see(x.T).T
        h[:, 0, :2], h[:, 1, :2] = x[:, :2] / seen[:, :1], x[:, 1::-1] * [-1, 1] / seen[:, :1] ** 2
        hp, miss = h @ p, (z - seen)[..., None]
        s = hp @ h.swapaxes(1, 2) + r
        gain = np.linalg.solve(s, hp).swapaxes(1, 2)
        x, p = x + (gain @ miss)[..., 0], p - gain @ hp
        total += np.sum(miss * np.linalg.solve(s, miss)) + np.linalg.slogdet(s)[1].sum()
    return total


def draw(tracks: int) -> list[Array]:
    rng, model = np.random.default_rng(0), Filter(np, None)
    starts = rng.normal([20, 10, 2, 0, 0], [2, 2, 0.3, 1, 0.2], (tracks, 5))
    x, zs = starts + rng.normal(0, 0.3, starts.shape), []
    for _ in range(STEPS):
        x = model.move(x.T).T
        zs.append(model.see(x.T).T + rng.normal(0, [0.2, 0.02], (tracks, 2)))
    p = np.tile(0.1 * np.eye(5), (tracks, 1, 1))
    return [0.01 * np.eye(5), np.diag([0.1, 0.001]), starts, p, np.stack(zs, 1)]


def agrees(operands: list[Array], copies: int, gradient: bool, dtype: str) -> Callable[..., None]:
    """Each gradient is checked along its own noise."""
    exact = [x.astype(float) for x in operands]

    def scaled(i: int, factor: float) -> float:
        return reference(*(x * factor if k == i else x for k, x in enumerate(exact)))

    slopes = [(scaled(i, 1 + 1e-4) - scaled(i, 1 - 1e-4)) / 2e-4 for i in NOISES if gradient]
    want = copies * np.array([reference(*exact), *slopes])

    def check(value: Array, *gradients: Array) -> None:
        require_form(value, (), dtype)
        got = [value, *(np.sum(g * x) for g, x in zip(gradients, exact, strict=False))]
        if not (error := np.abs(np.array(got) / want - 1).max()) <= TOLERANCE[dtype]:
            raise WrongResult(f"relative error {error:.1e}")

    return check


def case(gradient: bool, dtype: str) -> Case:
    short, copies = [x.astype(dtype) for x in draw(DISTINCT)], TRACKS // DISTINCT
    operands = [x if i in NOISES else np.concatenate([x] * copies) for i, x in enumerate(short)]
    for_jax = [(by_solve, by_matmul), (by_formula, by_matmul), (by_formula, by_sums)]
    builders: dict[str, list[Any]] = {
        "lamina": [partial(with_lamina, gradient)],
        "jax": [partial(with_jax, gradient, spelling) for spelling in for_jax],
    }
    spellings = {key: [*map(built_once, each)] for key, each in builders.items()}
    spellings |= torch_spellings(partial(with_torch, gradient))
    return Case(operands, spellings, agrees(short, copies, gradient, dtype))


def run(session: Session) -> None:
    table = Table(
        "An extended Kalman filter",
        f"{TRACKS:,} tracks of {STEPS} steps, with 5 states and 2 measurements. `grad` adds the "
        "gradient for the noises. The peers also have their small matrices written out, and "
        f"PyTorch takes `jacrev`, and compiles one step. {CHECKING}",
        {"tracker" + suffix: partial(case, bool(suffix)) for suffix in ("", GRADIENT)},
        peers=("torch", "torch-compile", "jax"),
        targets=[TARGETS[session.lamina.device]],
    )
    session.run_batched(table)
