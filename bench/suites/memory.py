"""The memory that a two-operand contraction needs beyond its operands and its result."""

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from ..case import matches
from ..process import call_in_fresh_process, status_bytes
from ..session import Session
from ..targets import judge
from .tccg import parse_extents, random_operands, reference

MB = 1 << 20
MB_PER_THREAD = 16

# Each has a tensor of over 30 million elements, so that a copy of it shows even in float16.
EXTENTS = {
    "ab,bc->ac": "a=128,b=1024,c=32768",  # a wide operand
    "ba,cb->ac": "a=6144,b=400,c=6144",  # a large result, summed over more than one panel
    "dca,cbd->ba": "a=64,b=64,c=768,d=768",  # a long, permuted sum
    "dabe,ec->dcba": "a=96,b=64,c=24,d=64,e=96",  # a permuted operand
    "aged,cbfg->fedcba": "a=24,b=16,c=16,d=24,e=16,f=16,g=24",  # a permuted result
}


def measure(equation: str, dtype: str, settings: Mapping[str, Any]) -> dict[str, int]:
    """Bytes held by the tensors, and the peak beyond them. Needs a process with no earlier peak."""
    lm = import_module("lamina")
    lm.configure(**settings)
    operands = random_operands(equation, parse_extents(EXTENTS[equation]), dtype)
    before = status_bytes("VmRSS")
    result = lm.einsum(equation, *operands)
    extra = status_bytes("VmHWM") - before - result.nbytes
    matches(reference(equation, operands), dtype, contiguous=True)(result)
    return {"tensors": sum(tensor.nbytes for tensor in (*operands, result)), "extra": extra}


def run(session: Session) -> None:
    report = session.report
    if not (selected := session.select(EXTENTS, ("float16", "float32", "float64"))):
        return
    if sys.platform != "linux":
        report.paragraph("Skipped the memory suite, which reads Linux's /proc.")
        return
    report.table(
        "Memory of a contraction",
        "Extra is the growth of peak resident memory, less the result, over the first `einsum` of "
        "a fresh process. It includes the threads' stacks and the code that is paged in.",
        ["Tensors", "Extra"],
    )
    extras, failures = [], []
    for equation, dtype in selected:
        try:
            sizes = call_in_fresh_process(measure, equation, dtype, session.lamina.settings)
        except RuntimeError as error:
            failures.append(f"- Lamina on `{equation}`, {dtype}: {error}")
            report.row(equation, dtype, ["–", "failed"], failures={"Lamina": str(error)})
        else:
            extras.append(sizes["extra"] / MB)
            cells = [f"{sizes['tensors'] / MB:.0f} MB", f"{extras[-1]:.1f} MB"]
            report.row(equation, dtype, cells, **sizes)

    if extras:
        per_thread = max(extras) / session.threads
        verdict = judge(f"{MB_PER_THREAD} MB", per_thread <= MB_PER_THREAD and not failures)
        report.paragraph(f"At most **{per_thread:.1f} MB** a thread. {verdict}")
    session.failed |= bool(failures)
    report.failures(failures)
