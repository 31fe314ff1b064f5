"""Whole programs over a batch, as values and with their gradients."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from ..case import Case, Spelling
from ..programs import LAMINA, PROGRAMS, Program
from ..programs.ops import JaxOps, TorchOps
from ..programs.repeated import DISTINCT, Repeated
from ..programs.unrolled import UnrolledJaxOps
from ..report import duration
from ..session import CHECKING, Session, Table
from ..targets import Target, judge
from ..timing import lower_quartile

TITLES = {"cpu": "Programs on the CPU", "cuda": "Programs on the GPU"}
TARGETS = {"cpu": Target(12, floor=4), "cuda": Target(10, floor=3)}
GRADIENT = " grad"  # ends the name of a case that also takes the gradient
CLOCKED_CASE, CLOCKED_SECONDS = ("kalman-step 8x4", "float32"), {"H200": 160e-6, "H100": 220e-6}

# Gives the function of a case's operands, from a library's module.
Builder = Callable[[Any], Callable[..., Any]]


def with_lamina(
    program: Program, gradient: bool, lm: Any, check: bool = True
) -> Callable[..., Any]:
    if gradient:
        value_and_grad = lm.value_and_grad(program.loss(LAMINA), program.argnums)
        return flat(lm.compile(value_and_grad, check=check))
    compiled: Callable[..., Any] = lm.compile(program.function(LAMINA), check=check)
    return compiled


def with_jax(
    program: Program, gradient: bool, jax: Any, ops: type[JaxOps] = JaxOps
) -> Callable[..., Any]:
    if gradient:
        return flat(jax.value_and_grad(program.loss(ops(jax)), program.argnums))
    return program.function(ops(jax))


def with_torch(
    program: Program, gradient: bool, torch: Any, compiles: bool = False
) -> Callable[..., Any]:
    """Compiling a function also compiles the backward pass that autograd then runs."""
    compile_whole = partial(torch.compile, fullgraph=True, dynamic=False)
    ops = TorchOps(torch, compile_whole) if compiles and program.has_loop else TorchOps(torch)
    function = program.loss(ops) if gradient else program.function(ops)
    if compiles and not program.has_loop:
        function = compile_whole(function)
    return by_autograd(function, program.argnums, torch) if gradient else function


def by_autograd(loss: Callable[..., Any], argnums: Sequence[int], torch: Any) -> Callable[..., Any]:
    def value_and_grad(*given: Any) -> Any:
        trained = {i: given[i].detach().requires_grad_() for i in argnums}
        value = loss(*(trained.get(i, x) for i, x in enumerate(given)))
        return value.detach(), *torch.autograd.grad(value, list(trained.values()))

    return value_and_grad


def flat(value_and_grad: Callable[..., Any]) -> Callable[..., Any]:
    def call(*operands: Any) -> Any:
        value, gradients = value_and_grad(*operands)
        return value, *gradients

    return call


def built_once(build: Builder) -> Spelling:
    build = lru_cache(1)(build)
    return lambda module, *operands: build(module)(*operands)


repeated = lru_cache(1)(Repeated)  # a gradient follows its value, and has the same operands


def case(program: Program, gradient: bool, batch: int, dtype: str) -> Case:
    builders: dict[str, Callable[..., Any]] = {
        "lamina": with_lamina,
        "jax": with_jax,
        "torch": with_torch,
        "torch-graph": with_torch,
        "torch-compile": partial(with_torch, compiles=True),
    }
    spellings = {
        key: [built_once(partial(build, program, gradient))] for key, build in builders.items()
    }
    if program.is_tiny:
        unrolled = partial(with_jax, program, gradient, ops=UnrolledJaxOps)
        spellings["jax"].append(built_once(unrolled))
    data = repeated(program, batch, dtype)
    return Case(data.operands, spellings, data.check_gradients if gradient else data.check_values)


def batch_on(device: str, program: Program) -> int:
    return program.gpu_batch if device == "cuda" else program.cpu_batch


def cases_on(device: str, chosen: Sequence[Program] = PROGRAMS) -> dict[str, Callable[[str], Case]]:
    return {
        program.name + suffix: partial(case, program, bool(suffix), batch_on(device, program))
        for program in chosen
        for suffix in ("", GRADIENT)
    }


def judge_clocked_case(session: Session) -> None:
    report = session.report
    for record in report.records:
        if (record["table"], record["case"], record["dtype"]) != (TITLES["cuda"], *CLOCKED_CASE):
            continue
        if samples := record["samples"].get("Lamina"):
            seconds, setup = lower_quartile(samples), " ".join(report.setup.values())
            verdicts = [
                judge(f"{duration(limit)} on an {card}", seconds <= limit)
                for card, limit in CLOCKED_SECONDS.items()
                if card in setup
            ]
            verdict = " ".join(verdicts) or "There is no target for this card."
            report.paragraph(f"The float32 8×4 Kalman step: **{duration(seconds)}**. {verdict}")


def run(session: Session) -> None:
    device = session.lamina.device
    batches = "; ".join(f"{p.name}, {batch_on(device, p):,}" for p in PROGRAMS)
    table = Table(
        TITLES[device],
        f"`grad` is a scalar loss with its gradient. {CHECKING} "
        "Each Kalman step has its own F, Q, H and R; "
        "the filter shares them, and takes 100 steps, of which `torch.compile` compiles one. "
        f"A batch repeats {DISTINCT} problems. Batches: {batches}.",
        cases_on(device),
        peers=("torch", "torch-graph", "torch-compile", "jax"),
        targets=[TARGETS[device]],
    )
    session.run_batched(table)
    repeated.cache_clear()
    judge_clocked_case(session)
