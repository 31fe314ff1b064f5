"""Nested tuples, lists and dicts, taken apart into their leaves and put together again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple


class Tree(NamedTuple):
    """The structure alone. `kind` is None for a leaf."""

    kind: Any = None
    keys: tuple[Any, ...] = ()
    children: tuple["Tree", ...] = ()

    def build(self, leaves: Iterable[Any]) -> Any:
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children]
        if issubclass(self.kind, dict):
            items = dict(zip(self.keys, children, strict=True))
            return items if hasattr(self.kind, "default_factory") else self.kind(items)
        if self.kind is type(None):
            return None
        return self.kind(*children) if hasattr(self.kind, "_fields") else self.kind(children)

    def leaves_of(self, value: Any, what: str) -> list[Any]:
        """The leaves of a value with this structure, whatever the order of its dicts."""
        leaves, found = flatten(value)
        order = self._order_in(found, iter(range(len(leaves))))
        if order is None:
            raise TypeError(f"{what} must have the structure {self}, not {found}")
        return [leaves[position] for position in order]

    def _order_in(self, other: "Tree", positions: Iterator[int]) -> list[int] | None:
        """Where each of this tree's leaves is among the other's. A list may stand for a tuple."""
        if self.kind is None or other.kind is None:
            return [next(positions)] if self == other else None
        if len(self.children) != len(other.children) or set(self.keys) != set(other.keys):
            return None
        own = dict(zip(self.keys or range(len(self.children)), self.children, strict=True))
        orders = {}
        for key, child in zip(other.keys or own, other.children, strict=True):
            if (order := own[key]._order_in(child, positions)) is None:
                return None
            orders[key] = order
        return [position for key in own for position in orders[key]]

    def __str__(self) -> str:
        return repr(self._build(iter(lambda: ..., None))).replace("Ellipsis", "*")


LEAF = Tree()


def _is_node(value: Any) -> bool:
    return value is None or isinstance(value, tuple | list | dict)


def _take_apart(node: Any, leaves: list[Any]) -> Tree:
    """As a closure, this would be a cycle, and keep the caller's arrays until it is collected."""
    if not _is_node(node):
        leaves.append(node)
        return LEAF
    keys, children = (tuple(node), node.values()) if isinstance(node, dict) else ((), node or ())
    return Tree(type(node), keys, tuple([_take_apart(child, leaves) for child in children]))


def flatten(value: Any) -> tuple[list[Any], Tree]:
    leaves: list[Any] = []
    return leaves, _take_apart(value, leaves)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    leaves, tree = flatten(value)
    return tree.build([function(leaf) for leaf in leaves])
