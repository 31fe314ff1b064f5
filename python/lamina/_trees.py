"""Nested tuples, lists, dicts and dataclasses, taken apart into leaves and put together again."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple


class Static(NamedTuple):
    """A field of a dataclass that belongs to its structure."""

    name: str
    value: Any
    spelling: str  # tells apart what only compares equal, such as 1 and 1.0


class Tree(NamedTuple):
    """The structure alone. `kind` is None for a leaf."""

    kind: Any = None
    keys: tuple[Any, ...] = ()
    children: tuple["Tree", ...] = ()
    statics: tuple["Static", ...] = ()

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
        if not issubclass(self.kind, tuple | list):
            fields = [*zip(self.keys, children, strict=True), *(x[:2] for x in self.statics)]
            return _instance(self.kind, fields)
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
        if self.statics != other.statics:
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


def _instance(cls: Any, fields: list[tuple[str, Any]]) -> Any:
    """Made as a copy is, without __init__: what __post_init__ did is in the fields already."""
    instance = object.__new__(cls)
    for name, value in fields:
        object.__setattr__(instance, name, value)
    return instance


def _is_dataclass(value: Any) -> bool:
    """An array may be one too, as a DeviceArray is."""
    cls = type(value)
    is_array = hasattr(cls, "__array__") or hasattr(cls, "__dlpack__")
    return not is_array and dataclasses.is_dataclass(cls)


def _take_fields_apart(node: Any, leaves: list[Any]) -> Tree:
    keys, children, statics = [], [], []
    fields = dataclasses.fields(node)
    for name in vars(node).keys() - {x.name for x in fields} if hasattr(node, "__dict__") else ():
        if not isinstance(getattr(type(node), name, None), functools.cached_property):
            raise TypeError(
                f"{type(node).__name__}.{name} is no field of the dataclass, so it would be lost; "
                "declare it with dataclasses.field(init=False)"
            )
    for field in fields:
        value = getattr(node, field.name)
        if field.metadata.get("static") or isinstance(value, str):
            statics.append(Static(field.name, value, repr(value)))
        else:
            keys.append(field.name)
            children.append(_take_apart(value, leaves))
    return Tree(type(node), tuple(keys), tuple(children), tuple(statics))


def _take_apart(node: Any, leaves: list[Any]) -> Tree:
    """As a closure, this would be a cycle, and keep the caller's arrays until it is collected."""
    if node is None or isinstance(node, tuple | list | dict):
        keys, parts = (tuple(node), node.values()) if isinstance(node, dict) else ((), node or ())
        return Tree(type(node), keys, tuple([_take_apart(part, leaves) for part in parts]))
    if _is_dataclass(node):
        return _take_fields_apart(node, leaves)
    leaves.append(node)
    return LEAF


def flatten(value: Any) -> tuple[list[Any], Tree]:
    leaves: list[Any] = []
    return leaves, _take_apart(value, leaves)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    leaves, tree = flatten(value)
    return tree.build([function(leaf) for leaf in leaves])
