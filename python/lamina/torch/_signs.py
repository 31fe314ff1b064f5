"""Whether the signs of eigenvectors, singular vectors or QR's factors can show in a result.

Lamina's signs are not LAPACK's, so it takes such a factorization only if they cancel. If an
operator is not known here, the signs may show. `_parities` has the method.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from lamina._parities import EVEN, SignsShow, determinant, inverse, plus, product, times
from lamina._torch import private
from lamina.torch._nodes import example, examples, hints, is_item, is_size, name_of, short_name_of
from lamina.torch._table import ROWS

_MARK = "lamina_signs_cancel"

# For each result that has signs, the axis that counts the vectors.
_SIGNED = {"_linalg_eigh": {1: -1}, "_linalg_svd": {0: -1, 2: -2}, "linalg_qr": {0: -1, 1: -2}}
_RESHAPES = {"view", "reshape", "_unsafe_view"}
_VIEWS = {"alias", "diagonal", "expand", "permute", "select", "slice", "squeeze", "unsqueeze"}
_MOVES = {"cat", "clone", "getitem", "repeat", "rev", "split", "split_with_sizes", "unbind"}
_UPDATES = {"copy", "diagonal_scatter", "select_scatter", "slice_scatter"}


def _is_complex(node: Node) -> bool:
    return any(isinstance(x, torch.Tensor) and x.is_complex() for x in examples(node))


def _sum(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    plus(x, x.amax(dim or (), keepdim=True))
    return x.amax(dim or (), keepdim=keepdim)


def _solution(a: Any, b: Any, left: bool = True, unitriangular: bool = False, **_: Any) -> Any:
    if unitriangular or b.ndim < a.ndim:
        raise SignsShow
    return product(inverse(a), b) if left else product(b, inverse(a))


def _filled(parity: int, like: Any) -> Any:
    return torch.tensor(parity).expand(hints(like.shape))


def _of_operand(x: Any) -> Any:
    """It is a parity already, or a number."""
    return x if isinstance(x, torch.Tensor) else torch.tensor(0 if x == 0 else EVEN)


def _at_source(source: Node) -> list[Any]:
    results = [_filled(EVEN, x) for x in examples(source)]
    for i, axis in _SIGNED[short_name_of(source)].items():
        if results[i].numel():
            shape = *results[i].shape[:-2], results[i].shape[axis]
            numbers = torch.randint(2**62, shape, generator=torch.Generator().manual_seed(0))
            results[i] = (numbers | EVEN).unsqueeze(-3 - axis).expand_as(results[i])
    return results


def _constant(node: Node, depth: int = 8) -> Any:
    """The value of a mask, such as that of a triangle. Raises LookupError if it is not known."""
    if depth == 0 or name_of(node) not in ROWS or "empty" in name_of(node):
        raise LookupError
    args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda x: _constant(x, depth - 1))
    return node.target(*args, **kwargs).cpu()


def _choice(condition: Node, a: Any, b: Any) -> Any:
    try:
        return torch.where(_constant(condition), a, b)
    except LookupError:
        return plus(a, b)


class _Proof:
    def __init__(self, source: Node) -> None:
        self._parities: dict[Node, Any] = {source: _at_source(source)}

    def _of(self, node: Node, depth: int) -> Any:
        """Of a value that is even, this looks `depth` operators back for its zeros."""
        if node in self._parities:
            return self._parities[node]
        if is_size(node):
            return hints([example(node)])[0]
        if not isinstance(example(node), torch.Tensor):
            raise SignsShow
        name = short_name_of(node) if name_of(node) in ROWS else None
        if depth and name in {"where", "mul", *_VIEWS, *_RESHAPES, *_UPDATES}:
            return self._apply(node, depth - 1) & EVEN
        is_zero = name in ("full", "scalar_tensor") and node.args[-1] == 0
        return _filled(0 if is_zero else EVEN, example(node))

    def _apply(self, node: Node, depth: int = 6) -> Any:
        if not (is_item(node) or name_of(node) in ROWS):
            raise SignsShow
        if any(map(_is_complex, node.all_input_nodes)) and not is_item(node):
            raise SignsShow  # a complex vector has a phase, which two factors do not cancel
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), lambda x: self._of(x, depth))
        x, y = map(_of_operand, (*args, None)[:2])
        operator: Any = node.target
        match name := short_name_of(node):
            case _ if name in _VIEWS | _MOVES:
                return operator(*args, **kwargs)
            case _ if name in _UPDATES:
                return operator(x.contiguous(), *args[1:], **kwargs)
            case _ if name in _RESHAPES:
                return x.reshape(args[1])
            case "neg" | "sign" | "convert_element_type" if example(node).is_floating_point():
                return x
            case "eq" | "ne" if isinstance(args[1], int | float) and args[1] == 0:
                return _filled(EVEN, example(node))
            case "abs":
                return x & EVEN
            case "pow" if isinstance(args[1], int | float) and args[1] % 1 == 0:
                return x | EVEN if args[1] % 2 else torch.full_like(x, EVEN)
            case "mul":
                return times(x, y)
            case "div":
                return times(x, y | EVEN)
            case "add" | "sub":
                return plus(x, y)
            case "sum" | "mean":
                return _sum(*args)
            case "mm" | "bmm":
                return product(x, y)
            case "where" if node.args[0] not in self._parities:
                return _choice(node.args[0], y, args[2]).expand(hints(example(node).shape))
            case "linalg_solve_triangular":
                return _solution(x, y, **kwargs)
            case "_linalg_solve_ex":  # LU factors and pivots get the matrix's, and so show
                return _solution(x, y, **kwargs), x, x, _filled(EVEN, examples(node)[3])
            case "_linalg_det":
                return determinant(x), x, x
        raise SignsShow

    def follow(self, node: Node) -> None:
        """Keeps only the parities that are odd somewhere, and that will be read."""
        if is_size(node) or not any(x in self._parities for x in node.all_input_nodes):
            return
        parity = self._apply(node)
        if not isinstance(parity, torch.Tensor) or (parity > EVEN).any():
            self._parities[node] = parity
        for x in node.all_input_nodes:
            if max(x.users) is node:
                self._parities.pop(x, None)


def _cancel(graph: Graph, source: Node) -> bool:
    try:
        with private.without_modes(), torch.device("cpu"):
            proof = _Proof(source)
            for node in graph.nodes:
                if node.users or node.is_impure():
                    proof.follow(node)
    except SignsShow:
        return False
    return True


def mark(graph: Graph, nodes: Iterable[Node]) -> None:
    """Marks those of the nodes whose signs cancel, in a graph that has the gradient too. That is to
    use the same vectors, so they are saved."""
    for node in nodes:
        if short_name_of(node) in _SIGNED and _cancel(graph, node):
            node.meta[_MARK] = True
            for each in node, *node.users:
                each.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def may_show(node: Node) -> bool:
    return short_name_of(node) in _SIGNED and _MARK not in node.meta
