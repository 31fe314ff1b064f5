"""A plan as data: what `explain` puts into words."""

import json
from typing import Any, NamedTuple

VIA_LIBRARY = "a matrix at a time"  # the kernel of a region that goes to LAPACK or cuSOLVER


class Origin(NamedTuple):
    """An operation of the user's that a step does a part of."""

    operation: str
    is_gradient: bool
    file: str | None = None
    line: int | None = None


class Step(NamedTuple):
    kind: str
    device: str
    depth: int  # how many loops it is in
    origins: tuple[Origin, ...]
    kernel: str | None = None
    batch: int | None = None  # of a region or a product
    adds: bool = False  # a product is added to what its output holds
    instructions: tuple[str, ...] = ()
    iterations: int | None = None  # of a loop, or of the scan within a region
    repeated: tuple[str, ...] = ()  # those of the instructions that are in that scan
    reason: str | None = None  # why a region ends, or why a loop is not in a region
    chunks: int = 1  # in which the `chunked_steps` steps that end with this one are run
    chunked_steps: int = 0
    to: str | None = None  # the device that a transfer goes to


class Memory(NamedTuple):
    """In bytes, beyond the arguments and results."""

    intermediates: int
    workspace: int
    constants: int

    @property
    def peak(self) -> int:
        return sum(self)


class Plan(NamedTuple):
    """The steps in order, each loop before the steps of its body; and each device's memory."""

    steps: tuple[Step, ...]
    memory: dict[str, Memory]


def _step(origins: list[dict[str, Any]], **fields: Any) -> Step:
    fields = {name: tuple(x) if isinstance(x, list) else x for name, x in fields.items()}
    return Step(origins=tuple(dict.fromkeys(Origin(**each) for each in origins)), **fields)


def read_plan(explanation: str) -> Plan:
    """From what lam_program_explain writes under LAM_JSON."""
    steps, memory = [], {}
    for fields in map(json.loads, explanation.split("\n")[:-1]):
        if fields["kind"] == "memory":
            memory[fields["device"]] = Memory(*(fields[name] for name in Memory._fields))
        else:
            steps.append(_step(**fields))
    return Plan(tuple(steps), memory)
