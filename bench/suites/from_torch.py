"""What a program loses when PyTorch calls it, and autograd takes its gradient."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..case import Array, Case
from ..contenders import Lamina, Library
from ..programs import LAMINA, PROGRAMS, Program
from ..session import Session, Table
from ..targets import Target
from . import programs


class OnArraysOf(Lamina):
    """Lamina, on another library's arrays."""

    def __init__(self, library: Library, lamina: Lamina) -> None:
        self.library = library
        super().__init__(lamina.device, lamina.settings, f"From {library.name}")
        self.key = f"lamina-{library.key}"

    def upload(self, array: Array) -> Any:
        return self.library.upload(array)

    def download(self, result: Any) -> Array:
        return self.library.download(result)

    def wait(self, result: Any) -> None:
        self.library.wait(result)

    def release(self) -> None:
        self.library.release()


def through_autograd(program: Program, torch: Any, lm: Any) -> Callable[..., Any]:
    loss = lm.compile(program.loss(LAMINA), check=False)
    return programs.by_autograd(loss, program.argnums, torch)


def case(program: Program, gradient: bool, device: str, torch: Any, dtype: str) -> Case:
    plain = programs.case(program, gradient, programs.batch_on(device, program), dtype)
    backward = [programs.built_once(partial(through_autograd, program, torch))]
    own = plain.spellings["lamina"]
    spellings = {"lamina": own, "lamina-cupy": own, "lamina-torch": backward if gradient else own}
    return replace(plain, spellings=spellings)


def run(session: Session) -> None:
    lamina = session.lamina
    on = {p.key: OnArraysOf(p, lamina) for p in session.peers if p.key in ("torch", "cupy")}
    if not (ours := on.pop("torch", None)):
        session.report.paragraph("Skipped the calls from PyTorch, which is not among the peers.")
        return
    baselines, torch = [*on.values(), lamina], ours.library.module
    table = Table(
        "Programs called from PyTorch",
        "The cases of `models`, on tensors and on other arrays. The column of Lamina alone has "
        f"{'DeviceArrays' if session.on_gpu else 'NumPy arrays'}. `grad` is, for tensors, a "
        "compiled loss and then `torch.autograd.grad`, and for the others `value_and_grad`.",
        {
            program.name + suffix: partial(case, program, bool(suffix), lamina.device, torch)
            for program in PROGRAMS
            for suffix in ("", programs.GRADIENT)
        },
        peers=[baseline.key for baseline in baselines],
        targets=[Target(0.7, against=(baseline.name,), ours=ours.name) for baseline in baselines],
    )
    session.run_between(ours, baselines, table)
    programs.repeated.cache_clear()
