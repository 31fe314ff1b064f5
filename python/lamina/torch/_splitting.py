"""Replacing the parts of a forward or a backward graph that Lamina takes, each by one operator."""

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from lamina._partition import Operation, Part, Role, Split, partition
from lamina.torch import _costs, _nodes, _parts, _roles, _sizes
from lamina.torch._nodes import add_before, example, is_size

aten = torch.ops.aten


class Division(NamedTuple):
    nodes: list[Node]  # the graph's calls
    operations: list[Operation]  # one for each
    split: Split

    @property
    def parts(self) -> list[Part]:
        return [step for step in self.split if isinstance(step, Part)]


def _calls(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.op == "call_function"]


def _misfits(division: Division, part: Part) -> Iterator[tuple[int, str]]:
    """The operations that PyTorch had better have back, now that their part is known."""
    nodes, operations, _ = division
    members = {nodes[i]: i for i in part.operations}
    if not _costs.repays(members):
        anchors = (i for i in part.operations if operations[i].role is Role.ANCHOR)
        yield from ((i, "Lamina would be no faster") for i in anchors)
    for node, i in members.items():
        if node in part.gives and _nodes.axes_in_memory(example(node)) is None:
            yield i, "its result has gaps in memory"


def divide(graph: Graph) -> Division:
    """A graph with nothing for Lamina is left as it is."""
    nodes = _calls(graph)
    if not any(map(_costs.may_be_anchor, nodes)):
        return Division(nodes, [], [])
    _sizes.free_sizes(graph)
    nodes = _calls(graph)
    operations = _roles.operations_of(nodes)
    while True:
        split = partition(operations, graph.output_node().all_input_nodes)
        division = Division(nodes, operations, split)
        if not (given_back := dict(x for part in division.parts for x in _misfits(division, part))):
            return division
        for i, reason in given_back.items():
            operations[i] = operations[i]._replace(role=Role.FOREIGN, reason=reason)
            for item in filter(_nodes.is_item, nodes[i].users):
                k = nodes.index(item)
                operations[k] = operations[k]._replace(role=Role.FOREIGN)


class _Call:
    """The arguments of `lamina::part` for one part."""

    def __init__(self, members: list[Node], reads: list[Node], gives: list[Node]) -> None:
        self.tensors = [node for node in reads if not is_size(node)]
        self.sizes = [node for node in reads if is_size(node)]
        self._values = {node: i for i, node in enumerate(self.tensors + members)}
        self.results = [*map(self._result, gives)]
        self.text = _parts.text_of([*map(self._step, members)], self.results)

    def _reference(self, node: Node) -> Any:
        return {"size": self.sizes.index(node)} if is_size(node) else {"value": self._values[node]}

    def _step(self, node: Node) -> _parts.Step:
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), self._reference)
        return _parts.Step(_nodes.name_of(node), args, kwargs, _roles.dtype_of(node))

    def _extent(self, graph: Graph, size: Any) -> Any:
        if not isinstance(node := _sizes.node_of_size(graph, size), Node):
            return node
        self.sizes.append(node)
        return self._reference(node)

    def _result(self, node: Node) -> _parts.Result:
        tensor = example(node)
        axes = _nodes.axes_in_memory(tensor) or []
        shape = [self._extent(node.graph, tensor.shape[axis]) for axis in axes]
        return _parts.Result(self._values[node], axes, shape, _roles.dtype_of(node))


def call_of(division: Division, part: Part) -> _Call:
    members = [division.nodes[i] for i in part.operations]
    return _Call(members, list(part.reads), list(part.gives))


def _add_part(end: Node, call: _Call, stand_ins: dict[Node, Node]) -> list[Node]:
    tensors = [stand_ins.get(node, node) for node in call.tensors]
    whole = add_before(end, _parts.operator_for(call.text), call.text, tensors, call.sizes)
    given = []
    for i, result in enumerate(call.results):
        node = add_before(end, operator.getitem, whole, i)
        if result.axes != sorted(result.axes):
            inverse = [*map(result.axes.index, sorted(result.axes))]
            node = add_before(end, aten.permute.default, node, inverse)
        given.append(node)
    return given


def replace_parts(graph: Graph, division: Division) -> None:
    if not division.parts:
        return
    calls = {part: call_of(division, part) for part in division.parts}
    end, stand_ins = graph.output_node(), dict[Any, Node]()
    for step in division.split:
        if isinstance(step, Part):
            stand_ins.update(zip(step.gives, _add_part(end, calls[step], stand_ins), strict=True))
        else:
            end.prepend(division.nodes[step])
    for node, stand_in in stand_ins.items():
        node.replace_all_uses_with(stand_in)
    kept = set(division.split)
    for i, node in reversed(list(enumerate(division.nodes))):
        if i not in kept:
            graph.erase_node(node)
    graph.lint()
