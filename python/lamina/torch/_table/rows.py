"""What the table's rows are, and what they are written with."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from lamina._creation import full
from lamina._elementwise import astype
from lamina._host import name_of
from lamina._partition import Role
from lamina._trace import Tracer

DTYPES = (
    "float32",
    "float64",
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "complex64",
    "complex128",
)

# It takes the dtype that PyTorch gives its first result, and then the operator's own arguments,
# with tracers for tensors. A result that it cannot give is None.
Rule = Callable[..., Any]


class Refused(Exception):
    """A rule cannot give what PyTorch does for these arguments. The words follow "as"."""


class Row(NamedTuple):
    rule: Rule
    role: Role
    may_fail: bool  # on a matrix or an index, which a run then checks


ROWS: dict[str, Row] = {}  # by the overload's name, such as "aten.add.Tensor"


def row(names: str, role: Role = Role.FOLLOWER, may_fail: bool = False) -> Callable[[Rule], Rule]:
    """Enters a rule. A name need not say that it is ATen's, or that it is the default overload."""

    def enter(rule: Rule) -> Rule:
        for name in names.split():
            name = name if name.startswith("prims.") else f"aten.{name}"
            ROWS[name if name.count(".") == 2 else f"{name}.default"] = Row(rule, role, may_fail)
        return rule

    return enter


def cast(x: Any, dtype: str) -> Any:
    """A tracer or a number in a dtype. Rules cast each operand, so NumPy's promotion never acts."""
    return astype(x, dtype, copy=False) if isinstance(x, Tracer) else full((), x, dtype)


def common_dtype(a: Any, b: Any) -> str:
    """The dtype in which PyTorch compares two operands."""

    def stand_in(x: Any) -> Any:
        if not isinstance(x, Tracer):
            return x
        return torch.empty((1,) * x.ndim, dtype=getattr(torch, x.dtype_name), device="meta")

    return name_of(torch.result_type(stand_in(a), stand_in(b)))


def key_along(x: Any, axis: int, part: Any) -> tuple[Any, ...]:
    """The key that applies a part to one axis of x."""
    return (slice(None),) * (axis % x.ndim) + (part,)
