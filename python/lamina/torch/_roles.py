"""Which nodes of a graph Lamina can run with PyTorch's results, and why not the others."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from lamina import _host
from lamina._partition import Operation, Role
from lamina._recording import Type, add_input
from lamina._torch import private
from lamina._trace import Trace
from lamina.torch import _costs, _nodes, _signs
from lamina.torch._nodes import example, examples, hints, is_item, is_size, name_of
from lamina.torch._table import DTYPES, ROWS, Refused


def _require_plain(node: Node) -> None:
    """Its arguments and results must be plain tensors on one device, and sizes."""
    given = [example(arg) for arg in node.all_input_nodes]
    if has_free_unbacked_symbols([x for x in given + examples(node) if x is not None]):
        raise Refused("a size depends on the data")
    tensors = [x for x in given if not isinstance(x, torch.SymInt)]
    for x in tensors + examples(node):
        if not isinstance(x, torch.Tensor) or x.layout != torch.strided:
            raise Refused("an argument is neither a dense tensor nor a size")
        if (dtype := _host.name_of(x.dtype)) not in DTYPES:
            raise Refused(f"a tensor is {dtype}")
        if x.device != examples(node)[0].device or x.device.type not in ("cpu", "cuda"):
            raise Refused("its tensors are not all on the CPU, or all on one CUDA device")
    if any(0 in hints(x.shape) for x in tensors):
        raise Refused("a tensor is empty")


def _rehearse(node: Node) -> list[Any]:
    """Applies the node's rule in a trace that is then dropped."""

    def stand_in(arg: Node) -> Any:
        x = example(arg)
        if is_size(arg):
            return hints([x])[0]
        return add_input(trace, Type(hints(x.shape), _host.name_of(x.dtype), _host.CPU))

    with Trace() as trace:
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), stand_in)
        try:
            given = ROWS[name_of(node)].rule(dtype_of(node), *args, **kwargs)
        except (TypeError, ValueError, ArithmeticError, IndexError) as error:
            raise Refused(f"Lamina does not take its arguments ({error})") from None
    return list(given) if isinstance(given, list | tuple) else [given]


def dtype_of(node: Node) -> str:
    return _host.name_of(examples(node)[0].dtype)


def _require_same_results(node: Node) -> None:
    given, due = _rehearse(node), examples(node)
    read = {user.args[1] for user in node.users if is_item(user) and user.users}
    for i in range(len(due)) if isinstance(example(node), torch.Tensor) else read:
        if given[i] is None:
            raise Refused("its LU factors are read")
        x, y = given[i], due[i]
        if (x.shape, x.dtype_name) != (hints(y.shape), _host.name_of(y.dtype)):
            raise Refused("Lamina's result would have another shape or dtype")


def _role_of(node: Node, roles: dict[Node, Role], largest_anchor: int) -> Role:
    """Raises Refused, with the reason, for a node that stays with PyTorch."""
    if is_item(node):
        role = roles[node.all_input_nodes[0]]
        return Role.FOLLOWER if role is Role.ANCHOR else role
    if name_of(node) not in ROWS:
        raise Refused("Lamina has no such operation")
    _require_plain(node)
    if (role := _costs.role_by_size(node)) is Role.FOLLOWER:
        _costs.require_narrow(node, largest_anchor)
    _require_same_results(node)
    if _signs.may_show(node):
        raise Refused("the signs of its vectors may show in a result")
    return role


def changes_a_tensor(node: Node) -> bool:
    return private.changes_an_argument(node.target)


def _keeps_its_order(node: Node) -> bool:
    """Collectives must have one order in all processes, whose splits may differ."""
    return node.is_impure() or "c10d" in name_of(node)


def operations_of(nodes: Sequence[Node]) -> list[Operation]:
    """One for each of a graph's calls, whose value is the node itself."""
    roles: dict[Node, Role] = {}
    constants: set[Node] = set()
    largest_anchor = max(map(_costs.elements_of, filter(_costs.may_be_anchor, nodes)), default=0)
    operations, effect, is_functional = [], None, True
    for node in nodes:
        is_functional &= not changes_a_tensor(node)
        reads, reason = node.all_input_nodes, ""
        try:
            if not is_functional:
                raise Refused("a tensor is changed in place")
            role = _role_of(node, roles, largest_anchor)
        except Refused as refusal:
            role, reason = Role.FOREIGN, str(refusal)
        if role is Role.FOREIGN and _keeps_its_order(node):
            reads, effect = [*reads, *filter(None, [effect])], node
        if role is not Role.FOREIGN and all(x in constants or is_size(x) for x in reads):
            role = Role.SPREAD
            constants.add(node)
        roles[node] = role
        name, location = _nodes.short_name_of(node), _nodes.location_of(node)
        operations.append(Operation(name, location, tuple(reads), (node,), role, reason))
    return operations
