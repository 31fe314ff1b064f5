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

KEY = "lamina-torch"


class OnTensors(Lamina):
    """Lamina, on PyTorch's tensors."""

    def __init__(self, lamina: Lamina, torch: Library) -> None:
        self.torch = torch
        super().__init__(lamina.device, lamina.settings, "From PyTorch")
        self.key = KEY

    def upload(self, array: Array) -> Any:
        return self.torch.upload(array)

    def download(self, result: Any) -> Array:
        return self.torch.download(result)

    def wait(self, result: Any) -> None:
        self.torch.wait(result)

    def release(self) -> None:
        self.torch.release()


def through_autograd(program: Program, torch: Any, lm: Any) -> Callable[..., Any]:
    loss = lm.compile(program.loss(LAMINA), check=False)
    return programs.by_autograd(loss, program.argnums, torch)


def case(program: Program, gradient: bool, device: str, torch: Any, dtype: str) -> Case:
    plain = programs.case(program, gradient, programs.batch_on(device, program), dtype)
    backward = [programs.built_once(partial(through_autograd, program, torch))]
    spellings = {**plain.spellings, KEY: backward if gradient else plain.spellings["lamina"]}
    return replace(plain, spellings=spellings)


def run(session: Session) -> None:
    torch = next((peer for peer in session.peers if peer.key == "torch"), None)
    if torch is None:
        session.report.paragraph("Skipped the calls from PyTorch, which is not among the peers.")
        return
    lamina, ours = session.lamina, OnTensors(session.lamina, torch)
    table = Table(
        "Programs called from PyTorch",
        f"The cases of `programs`, on {'DeviceArrays' if session.on_gpu else 'NumPy arrays'} and "
        "on tensors. `grad` is `value_and_grad` for the first, and for the second a compiled loss "
        "and then `torch.autograd.grad`.",
        {
            program.name + suffix: partial(case, program, bool(suffix), lamina.device, torch.module)
            for program in PROGRAMS
            for suffix in ("", programs.GRADIENT)
        },
        peers=(lamina.key,),
        targets=[Target(0.7, against=(lamina.name,), ours=ours.name)],
    )
    session.run_between(ours, lamina, table)
    programs.repeated.cache_clear()
