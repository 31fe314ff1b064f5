"""Programs that are written for one problem and mapped, against the same batched by hand."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..case import Case
from ..contenders import Lamina
from ..programs import BY_NAME, Program, models
from ..programs.ops import Ops
from ..session import Session, Table
from ..targets import Target
from . import programs

BY_HAND = "lamina-by-hand"


def one_filter(ops: Ops, mean: Any, cov: Any, ys: Any, *model: Any) -> Any:
    def step(carry: Any, y: Any) -> Any:
        mean, cov, total = carry
        mean, cov, log_likelihood = models.kalman_step(ops, mean, cov, y, *model)
        return mean, cov, total + log_likelihood

    return ops.fold(step, (mean, cov, ops.xp.zeros_like(mean[0])), ys)[2]


def one_series(ops: Ops, theta: Any, x: Any, y: Any) -> Any:
    variance, scale, noise = ops.xp.exp(theta)
    k = variance * ops.xp.exp(-0.5 * ((x[:, None] - x) / scale) ** 2) + noise * ops.eye(len(x), x)
    return models.log_normal(ops, ops.cholesky(k), y)


def each(problem: Callable[..., Any], program: Program, ops: Ops, *operands: Any) -> Any:
    return ops.xp.vmap(partial(problem, ops), program.batch_axes)(*operands)


def total(problem: Callable[..., Any], program: Program, ops: Ops, *operands: Any) -> Any:
    return each(problem, program, ops, *operands).sum()


def mapped(program: Program) -> Program:
    """The Kalman step's own spelling serves for one problem too."""
    if program.model is models.kalman_step:
        model = partial(each, models.kalman_step, program)
        return replace(
            program, model=model, objective=partial(total, models.kalman_step_loss, program)
        )
    likelihood = partial(total, one_filter if program.has_loop else one_series, program)
    return replace(program, model=likelihood, objective=likelihood)


NAMES = ("kalman-step 4x2", "kalman-step 8x4", "kalman-filter 4x2", "gp n=8", "gp n=32", "gp n=64")


def case(program: Program, gradient: bool, batch: int, dtype: str) -> Case:
    by_hand = programs.case(program, gradient, batch, dtype)
    ours = programs.built_once(partial(programs.with_lamina, mapped(program), gradient))
    return replace(by_hand, spellings={"lamina": [ours], BY_HAND: by_hand.spellings["lamina"]})


def run(session: Session) -> None:
    ours = session.lamina
    by_hand = Lamina(ours.device, ours.settings, "By hand")
    by_hand.key = BY_HAND
    table = Table(
        "Mapped against batched by hand",
        "Cases of `models`, written for one problem under `vmap`. Both are compiled.",
        {
            program.name + suffix: partial(
                case, program, bool(suffix), programs.batch_on(ours.device, program)
            )
            for program in map(BY_NAME.__getitem__, NAMES)
            for suffix in ("", programs.GRADIENT)
        },
        peers=(BY_HAND,),
        targets=[Target(0.95, floor=0.95, against=(by_hand.name,))],
    )
    session.run_between(ours, [by_hand], table)
    programs.repeated.cache_clear()
