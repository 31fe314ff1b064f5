"""Whole programs over a batch, as values and with their gradients."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from ..case import Case, Spelling
from ..contenders import Jax, Lamina, Library, load_peers
from ..process import call_in_fresh_process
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


def with_lamina(program: Program, gradient: bool, lm: Any) -> Callable[..., Any]:
    if gradient:
        return flat(lm.compile(lm.value_and_grad(program.loss(LAMINA), program.argnums)))
    compiled: Callable[..., Any] = lm.compile(program.function(LAMINA))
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


@contextmanager
def jax_set_up(libraries: Sequence[Library], threads: int, cache: str) -> Iterator[None]:
    with ExitStack() as stack:
        for library in libraries:
            if isinstance(library, Jax):
                stack.enter_context(library.for_batched_programs(threads))
                stack.enter_context(library.caching_in(cache))
        yield


def rehearse(
    device: str, settings: dict[str, Any], keys: list[str], jax_cache: str, chosen: list[list[str]]
) -> None:
    """Compiles some cases into each library's cache on disk. Meant for a fresh process."""
    libraries = [*load_peers(keys, device)[0], Lamina(device, settings)]
    with jax_set_up(libraries, settings["threads"], jax_cache):
        for name, dtype in chosen:
            built = cases_on(device)[name](dtype)
            for library in libraries:
                with suppress(Exception):  # the race itself will report it
                    compile_case(library, built)
                library.release()


def compile_case(library: Library, built: Case) -> None:
    calls = library.calls(built)
    # JAX has compiled by now, and would never give back the memory that a run takes.
    for call in () if isinstance(library, Jax) else calls:
        library.wait(call())


def compile_in_parallel(session: Session, selected: Sequence[tuple[str, str]], cache: str) -> None:
    keys = [peer.key for peer in session.peers if peer.key in ("jax", "torch-compile")]
    # Gradients take longest, so they are dealt out first.
    ordered = sorted(selected, key=lambda pair: not pair[0].endswith(GRADIENT))
    jobs, start = min(session.jobs, len(ordered)), perf_counter()
    job = partial(
        call_in_fresh_process,
        rehearse,
        session.lamina.device,
        session.lamina.settings,
        keys,
        cache,
        environment={"TORCHINDUCTOR_COMPILE_THREADS": "1"},
    )
    with ThreadPoolExecutor(jobs) as pool:
        futures = [pool.submit(job, ordered[i::jobs]) for i in range(jobs)]
    session.report.paragraph(
        f"Compiled beforehand by {jobs} processes, in {duration(perf_counter() - start)}. "
        "A peer that tunes its kernels did so then, on a shared device."
    )
    session.report.failures([f"- A process: {e}" for f in futures if (e := f.exception())])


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
    if not (selected := session.select(table.cases)):
        return
    with TemporaryDirectory() as cache, jax_set_up(session.peers, session.threads, cache):
        if session.jobs > 1:
            compile_in_parallel(session, selected, cache)
        session.run(table)
    repeated.cache_clear()
    judge_clocked_case(session)
