"""Preparing the joint graph of a function and its gradient, before PyTorch cuts that in two."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from lamina._torch import private
from lamina.torch import _costs, _roles, _signs
from lamina.torch._nodes import add_before, example, is_item
from lamina.torch._splitting import divide

aten = torch.ops.aten

_DTYPES = torch.float32, torch.float64, torch.complex64, torch.complex128
_DET, _SOLVE = aten._linalg_det.default, aten._linalg_solve_ex.default
_PIVOTS = {_DET: 2, _SOLVE: 2, aten._linalg_slogdet.default: 3}  # among the results, after the LU


def _source(node: Any) -> Any:
    while node.target is aten.alias.default:
        node = node.args[0]
    return node


def _factors_transpose(node: Node) -> bool:
    """To spare a copy, some operators factor the transpose of a contiguous matrix. Which of them do
    has changed between versions of PyTorch, so this tries the operator."""
    with private.without_modes():
        like = example(node.all_input_nodes[0])
        probe = torch.tensor([[1.0, 1.0], [0.0, 2.0]], dtype=like.dtype, device=like.device)
        operands = (probe, probe) if node.target is _SOLVE else (probe,)
        is_transposed = not node.target(*operands)[_PIVOTS[node.target] - 1].equal(probe)
    return is_transposed and like.is_contiguous()


def _transposed(place: Node, a: Node) -> Node:
    *batch, rows, columns = range(example(a).ndim)
    return add_before(place, aten.permute.default, a, [*batch, columns, rows])


def _conjugated(place: Node, x: Node) -> Node:
    return add_before(place, aten._conj_physical.default, x) if example(x).is_complex() else x


def _zero_where_singular(place: Node, x: Node, a: Node) -> Node:
    """PyTorch's gradient of a determinant multiplies by it, and moves its zero pivots off 0."""
    det = add_before(place, operator.getitem, add_before(place, _DET, a), 0)
    is_singular = add_before(place, aten.eq.Scalar, det, 0)
    for _ in range(2):
        is_singular = add_before(place, aten.unsqueeze.default, is_singular, -1)
    zero = add_before(place, aten.mul.Tensor, place.args[2], 0)
    return add_before(place, aten.where.self, is_singular, zero, x)


def _is_for_lamina(maker: Node) -> bool:
    """Whether it would take a factorization, together with the solve in its gradient."""
    return (
        maker.target in _PIVOTS
        and example(maker)[0].dtype in _DTYPES
        and _costs.may_be_anchor(maker)
        and _costs.repays([maker, maker])
    )


def _solve_with_matrices(graph: Graph) -> None:
    """PyTorch's gradients reuse LU factors, whose conventions are its own. These solve afresh."""
    solved: dict[Node, Node] = {}  # by what factored it
    for node in graph.find_nodes(op="call_function", target=aten.linalg_lu_solve.default):
        pivots = _source(node.args[1])
        if not (is_item(pivots) and _is_for_lamina(maker := pivots.args[0])):
            continue
        a, b = maker.args[0], node.args[2]
        if example(b).ndim < example(a).ndim:  # it could pass for vectors
            continue
        is_adjoint = node.kwargs.get("adjoint", False)
        if is_adjoint != _factors_transpose(maker):
            a = _transposed(maker, a)
        b = _conjugated(node, b) if is_adjoint else b
        whole = add_before(node, _SOLVE, a, b, left=node.kwargs.get("left", True))
        x = add_before(node, operator.getitem, whole, 0)
        x = _conjugated(node, x) if is_adjoint else x
        node.replace_all_uses_with(_zero_where_singular(node, x, a) if maker.target is _DET else x)
        solved[maker] = a
    if solved:
        graph.eliminate_dead_code()

    # If a determinant has the solve's own factors, the rounding of a tiny pivot cancels.
    for maker, a in solved.items():
        if maker.target is _DET and maker.users and all(x.args[1] == 0 for x in maker.users):
            maker.update_arg(0, a)


def _changes_an_argument(graph: Graph) -> bool:
    """Within the graph, or after it."""
    results = graph.output_node().meta.get("desc", ())
    is_after = any(isinstance(result, private.ChangedArgument) for result in results)
    return is_after or any(map(_roles.changes_a_tensor, graph.nodes))


def _recompute_parts(graph: Graph) -> None:
    """A part is bound by memory, so its gradient had better compute its values than load them."""
    division = divide(graph)
    for part in division.parts:
        for i in part.operations:
            division.nodes[i].meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)


def prepare(graph: Graph) -> None:
    if any(map(_costs.may_be_anchor, graph.nodes)):
        _solve_with_matrices(graph)
        _signs.mark(graph, filter(_costs.may_be_anchor, graph.nodes))
        if not _changes_an_argument(graph):
            _recompute_parts(graph)
