"""Whether Lamina is faster: what each node is worth, and whether a part repays its call.

The times are in nanoseconds, and rough. They were measured on one core of a Xeon, and on an H200.
"""

import math
from collections.abc import Iterable

from torch import Tensor
from torch.fx import Node

from lamina._partition import Role
from lamina.torch._nodes import example, examples, hints, name_of, short_name_of
from lamina.torch._table import ROWS, Refused

CALL, CALL_ON_GPU = 30_000, 50_000  # what a part costs, however short its batch

LARGEST_MATRIX = 64  # the longest side of one that Lamina factors, or solves with
LARGEST_FACTOR = 16  # likewise, of a product's
LONGEST_CORE_AXIS = 48
SHORTEST_BATCH = 16
VECTOR = 16  # Inductor vectorizes along rows that are this long

_PRODUCTS = "bmm", "baddbmm"
_FOLDED_PRODUCTS = "mm", "addmm"
_SINGLE_CALLS = "linalg_cholesky_ex", "linalg_solve_triangular"  # the others take several
_JOINS = {"cat": 1, "select_scatter": 2}  # where each has its axis among its arguments
_TRANSCENDENTAL = "acos", "asin", "atan", "atan2", "cos", "exp", "log", "sin", "tan", "tanh"


def _shapes_of(node: Node) -> list[tuple[int, ...]]:
    """Of its first result, and then of its tensor arguments."""
    values = examples(node)[0], *map(example, node.all_input_nodes)
    return [hints(x.shape) for x in values if isinstance(x, Tensor)]


def elements_of(node: Node) -> int:
    """Of its largest tensor."""
    return max(map(math.prod, _shapes_of(node)))


def _batch_and_side(node: Node) -> tuple[int, int]:
    """How many matrices it works on, and the longest side of any."""
    matrices, *others = _shapes_of(node)[1:]
    shapes = [matrices, *(x for x in others if len(x) >= len(matrices))]
    return max(math.prod(x[:-2]) for x in shapes), max(max(x[-2:], default=1) for x in shapes)


def _joins_entries(node: Node) -> bool:
    """Where Inductor makes small vectors or matrices that way, its code for the CPU is scalar, and
    that for a GPU goes over the whole result for each piece."""
    if (name := short_name_of(node)) not in _JOINS:
        return False
    shape, axis = hints(example(node).shape), (*node.args, 0)[_JOINS[name]]
    batch, core = math.prod(shape[:axis]), math.prod(shape[axis:])
    return batch > LONGEST_CORE_AXIS and core <= LARGEST_FACTOR


def role_by_size(node: Node) -> Role:
    """Raises Refused for work on large matrices."""
    name, role = short_name_of(node), ROWS[name_of(node)].role
    if name in _FOLDED_PRODUCTS:  # with a matrix that the batch shares, or for its gradient
        sides = *hints(example(node.args[-2]).shape), _shapes_of(node)[0][1]
        if sorted(sides)[1] > LARGEST_FACTOR:
            raise Refused("its matrices are large")
    if role is not Role.ANCHOR:
        return Role.ANCHOR if _joins_entries(node) else role
    batch, side = _batch_and_side(node)
    if side > (LARGEST_FACTOR if name in _PRODUCTS else LARGEST_MATRIX):
        raise Refused("its matrices are large")
    return role if batch >= SHORTEST_BATCH else Role.FOLLOWER


def may_be_anchor(node: Node) -> bool:
    """A quick test, which lets a graph with no work on small matrices pass untouched."""
    try:
        return name_of(node) in ROWS and role_by_size(node) is Role.ANCHOR
    except Refused:
        return False


def require_narrow(node: Node, largest_anchor: int) -> None:
    """Inductor is faster on long rows, such as a network's activations, beside a few matrices."""
    for shape in _shapes_of(node):
        is_wide = len(shape) > 1 and shape[-1] > LONGEST_CORE_AXIS
        if is_wide and math.prod(shape) > 4 * largest_anchor:
            raise Refused("its rows are long")


def _gain(node: Node, is_scalar_code: bool) -> float:
    name = short_name_of(node)
    if name_of(node) not in ROWS or (role := ROWS[name_of(node)].role) is Role.SPREAD:
        return 0
    if role is Role.ANCHOR:  # PyTorch calls a library for each matrix
        batch, side = _batch_and_side(node)
        if name in _PRODUCTS:
            return 4000 + batch * (50 if side <= 6 else 20 if side <= 8 else 3)
        return 8000 + batch * (60 + side**3 / 300)
    shape = _shapes_of(node)[0]
    has_short_rows = len(shape) < 2 or shape[-1] < VECTOR
    if is_scalar_code and has_short_rows and name in _TRANSCENDENTAL:
        return 4 * elements_of(node)
    return elements_of(node) * (1 if is_scalar_code and name == "select_scatter" else -0.05)


def _gain_on_gpu(node: Node) -> float:
    """Most of it is the host's time to call a library. Inductor fuses the rest as well."""
    if name_of(node) in ROWS and _joins_entries(node):
        return 0.002 * (len(node.all_input_nodes) - 1) * elements_of(node)
    if name_of(node) not in ROWS or ROWS[name_of(node)].role is not Role.ANCHOR:
        return 0
    name, (batch, side) = short_name_of(node), _batch_and_side(node)
    if name in _PRODUCTS:
        return 12_000 + batch
    if name in _SINGLE_CALLS:
        return 30_000 + batch * side / 3
    return 80_000 + batch * side


def repays(nodes: Iterable[Node]) -> bool:
    nodes = list(nodes)
    if examples(nodes[0])[0].is_cuda:
        return sum(map(_gain_on_gpu, nodes)) > CALL_ON_GPU
    is_scalar_code = any(map(_joins_entries, nodes))
    return sum(_gain(node, is_scalar_code) for node in nodes) > CALL
