"""Symbolic sizes as nodes that need nothing but a graph's arguments."""

from typing import Any

import torch
from torch.fx import Graph, Node, Proxy
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from lamina._torch import private
from lamina.torch._nodes import add_before, example, is_size

_SIZE = torch.ops.aten.sym_size.int


def _node_of_argument(place: Node, expression: Any) -> Node | None:
    """An argument that is that size, or else the size of one of an argument's axes."""
    arguments = place.graph.find_nodes(op="placeholder")
    for node in filter(is_size, arguments):
        if example(node).node.expr == expression:
            return node
    for node in arguments:
        for axis, size in enumerate(getattr(example(node), "shape", ())):
            if isinstance(size, torch.SymInt) and size.node.expr == expression:
                return add_before(place, _SIZE, node, axis)
    return None


class _Builder(torch.fx.proxy.GraphAppendingTracer):
    def __init__(self, place: Node) -> None:
        super().__init__(place.graph)
        self._place = place

    def create_node(self, kind: str, target: Any, args: Any, *_: Any, **__: Any) -> Node:
        return add_before(self._place, target, *args)


def node_of_size(graph: Graph, size: Any) -> Node | int:
    """It is computed first of all."""
    if private.is_concrete(size):
        return int(size)
    first, expression = next(x for x in graph.nodes if x.op != "placeholder"), size.node.expr
    if node := _node_of_argument(first, expression):
        return node
    builder = _Builder(first)
    symbols = {x: Proxy(_node_of_argument(first, x), builder) for x in expression.free_symbols}
    return private.evaluate_size(private.PythonArithmetic, symbols, expression).node


def free_sizes(graph: Graph) -> None:
    """To ask a tensor for its size would make a part give that tensor."""
    for node in graph.find_nodes(op="call_function", target=_SIZE):
        is_known = is_size(node) and not has_free_unbacked_symbols(example(node))
        if not is_known or node.args[0].op == "placeholder":
            continue
        if isinstance(size := node_of_size(graph, example(node)), Node):
            node.replace_all_uses_with(size)
            graph.erase_node(node)
