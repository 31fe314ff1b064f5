"""Reading and adding the nodes of an FX graph. Each has an example of its result, with no data."""

import operator
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node

from lamina._tape import Location
from lamina._torch import private

_FRAME = re.compile(r'File "(.*)", line (\d+)')


def example(node: Node) -> Any:
    return node.meta.get("val")


def examples(node: Node) -> list[Any]:
    """One for each of its results."""
    return list(x) if isinstance(x := example(node), list | tuple) else [x]


def hints(sizes: Iterable[Any]) -> tuple[int, ...]:
    """The values that sizes had in the call that is being compiled, or 0 for one that depends on
    the data. This adds no guard."""
    return tuple([(private.hint_of(n) or 0) if isinstance(n, torch.SymInt) else n for n in sizes])


def is_size(node: Node) -> bool:
    return isinstance(example(node), torch.SymInt)


def is_item(node: Node) -> bool:
    """Whether it picks one of an operator's results."""
    return node.target is operator.getitem


def name_of(node: Node) -> str:
    return "getitem" if is_item(node) else str(node.target)


def short_name_of(node: Node) -> str:
    name = str(node.args[1]) if name_of(node) == "with_effects" else name_of(node)
    return name.split(".")[1] if "." in name else getattr(node.target, "__name__", name)


def location_of(node: Node) -> Location:
    """The innermost line that is not PyTorch's own, if there is one."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(node.stack_trace or "")]
    users = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + "/")]
    return (users or frames)[-1] if frames else ()


def axes_in_memory(tensor: Any) -> list[int] | None:
    """From the longest stride to the shortest; or None, if its memory has gaps."""
    if hints([tensor.storage_offset()]) != (0,):
        return None
    shape, strides = hints(tensor.shape), hints(tensor.stride())
    axes, size = sorted(range(len(shape)), key=lambda axis: -strides[axis]), 1
    for axis in reversed(axes):
        if shape[axis] != 1 and strides[axis] != size:
            return None
        size *= shape[axis]
    return axes


def add_before(place: Node, target: Any, *args: Any, **kwargs: Any) -> Node:
    """A new node, which is of the same line and the same pass as `place`."""
    with place.graph.inserting_before(place):
        node = place.graph.call_function(target, args, kwargs)
    inherited = "stack_trace", "partitioner_tag"
    node.meta.update({key: place.meta[key] for key in inherited if key in place.meta})
    node.meta["val"] = target(*torch.fx.map_arg(args, example), **kwargs)
    return node
