"""Other people's PyTorch code under torch.compile(backend="lamina"), against eager and Inductor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ..case import Case
from ..contenders import Call as Timed
from ..contenders import Lamina, Library, PyTorch
from ..programs.torch_packages import CALLS, MLP, Call, Draws
from ..session import Session
from .from_torch import OnArraysOf
from .unchanged import Batch, race_packages

BATCH = {"cpu": 20_000, "cuda": 500_000}
DISTINCT = 1000
BACKENDS = {"lamina-torch": "lamina", "torch-compile": "inductor", "torch": None}


class Backend(OnArraysOf):
    def __init__(self, torch: Library, lamina: Lamina) -> None:
        super().__init__(torch, lamina)
        self.name = "Lamina"
        import_module("lamina.torch")

    def calls(self, case: Case) -> list[Timed]:
        self.library.module.compiler.reset()  # cases share code, and Dynamo keeps few versions
        calls = super().calls(case)
        for call in calls:
            self.wait(call())  # compiles, which the race would mistake for a slow call
        return calls


def spelling(call: Call, gradient: bool, backend: str | None) -> Callable[..., Any]:
    """The results, and then the gradient of every operand for fixed cotangents."""
    torch = import_module("torch")
    made: list[Any] = []  # at the first call: the function, and the cotangents

    def results_of(f: Any, operands: Any) -> list[Any]:
        return list(ys) if isinstance(ys := f(*operands), tuple) else [ys]

    def cotangent(y: Any) -> Any:
        distinct = y.new_tensor(np.random.default_rng(1).normal(size=(DISTINCT, *y.shape[1:])))
        return torch.cat([distinct] * (len(y) // DISTINCT))

    def run(_: Any, *operands: Any) -> list[Any]:
        if not made:
            f = call.function(operands[0])
            fast = torch.compile(f, backend=backend, dynamic=False) if backend else f
            made.extend([fast, [*map(cotangent, results_of(f, operands))] if gradient else []])
        if not gradient:
            return results_of(made[0], operands)
        xs = [x.detach().requires_grad_() for x in operands]
        ys = results_of(made[0], xs)
        return [*(y.detach() for y in ys), *torch.autograd.grad(ys, xs, made[1])]

    return run


def case(batch: Batch, call: Call, gradient: bool, dtype: str) -> Case:
    torch, operands = import_module("torch"), [x.astype(dtype) for x in call.draw(Draws(DISTINCT))]
    exact = spelling(call, gradient, None)(torch, *(torch.tensor(x).double() for x in operands))
    spellings = {key: [spelling(call, gradient, backend)] for key, backend in BACKENDS.items()}
    return batch.case(operands, spellings, [x.numpy() for x in exact])


def run(session: Session) -> None:
    peers = [peer for peer in session.peers if peer.key in BACKENDS]
    if not peers:
        session.report.paragraph("Skipped PyTorch's packages: PyTorch is not among the peers.")
        return
    device = session.lamina.device
    installed = {name: c for name, c in CALLS.items() if c.is_available()}
    if absent := CALLS.keys() - installed.keys():
        session.report.paragraph(
            f"Skipped, for want of a package or a version: {', '.join(sorted(absent))}."
        )
    torch = next((peer for peer in peers if peer.key == "torch"), None) or PyTorch(device)
    ours = replace(session, lamina=Backend(torch, session.lamina), dtype=session.dtype or "float32")
    note = (
        f"{BATCH[device]:,} problems, which repeat {DISTINCT:,}. "
        'Lamina is `torch.compile` with `backend="lamina"`, on the same code as the peers.'
    )
    batch = Batch(BATCH[device], DISTINCT, device)
    race_packages(ours, "PyTorch", note, [*BACKENDS], installed, MLP, partial(case, batch))
    session.failed |= ours.failed
