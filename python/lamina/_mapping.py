"""vmap, with JAX's meanings. The graph maps the function; this only says along which axes."""

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from lamina import _core, _framework, _trace
from lamina._program import Mapped, Program, Retraced, Shapes, Statics, is_setting, replaced
from lamina._tape import Location, Vars
from lamina._trace import Trace
from lamina._trees import LEAF, Tree, flatten

Axes = Any  # an integer, None, or a tree of those that is the top of another


def _checked(axes: Axes, name: str) -> Axes:
    leaves, tree = flatten(axes)
    if not all(hasattr(axis, "__index__") and not isinstance(axis, bool) for axis in leaves):
        raise TypeError(f"vmap: {name} may hold only integers and None, but is {axes!r}")
    if not all(abs(axis) < 1 << 31 for axis in map(operator.index, leaves)):
        raise ValueError(f"vmap: {name} is {axes!r}, but no array has so many axes")
    return tree.build(map(operator.index, leaves))


def _branches(axes: Axes, tree: Tree) -> Sequence[Axes] | None:
    """The axes for each child of the tree, or None if they do not fit. A list is like a tuple."""
    if axes is None or isinstance(axes, int):
        return [axes] * len(tree.children)
    if tree == LEAF:
        return None
    if isinstance(axes, tuple | list):
        fits = issubclass(tree.kind, tuple | list) and len(axes) == len(tree.children)
        return axes if fits else None
    if isinstance(axes, dict):
        fits = issubclass(tree.kind, dict) and axes.keys() == set(tree.keys)
        return [axes[key] for key in tree.keys] if fits else None
    return [getattr(axes, key) for key in tree.keys] if type(axes) is tree.kind else None


def _by_leaf(axes: Axes, tree: Tree, name: str) -> list[int | None]:
    if (branches := _branches(axes, tree)) is None:
        raise ValueError(f"vmap: {name} has {axes!r} for a value with the structure {tree}")
    if tree == LEAF:
        return [axes]
    pairs = zip(branches, tree.children, strict=True)
    return [axis for branch, child in pairs for axis in _by_leaf(branch, child, name)]


def _without(shape: tuple[int, ...], axis: int | None) -> tuple[int, ...]:
    return tuple([n for i, n in enumerate(shape) if axis not in (i, i - len(shape))])


class _MappedFunction(Mapped):
    """f for each item, within a trace. `made_at` is the line to blame if the trace has none."""

    def __init__(
        self,
        f: Callable[..., Any],
        in_axes: Axes,
        out_axes: Axes,
        size: int | None,
        made_at: Location,
    ) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f, self._in_axes, self._out_axes = f, in_axes, out_axes
        self._size, self._made_at = size, made_at

    def shares(self, i: int | str, count: int) -> bool:
        """Whether all the items are given the whole of that argument."""
        return isinstance(i, int) and self._by_argument(count)[i] is None

    def _by_argument(self, count: int) -> Sequence[Axes]:
        if not isinstance(self._in_axes, tuple):
            return [self._in_axes] * count
        if len(self._in_axes) != count:
            raise ValueError(
                f"vmap: in_axes has {len(self._in_axes)} entries, "
                f"but there are {count} positional arguments"
            )
        return self._in_axes

    def _axes_in(self, arguments: Tree) -> list[int | None]:
        """By leaf of (args, kwargs)."""
        positional = self._by_argument(len(arguments.children[0].children))
        return _by_leaf((positional, 0), arguments, "in_axes")

    def item_shapes(self, arguments: Tree, shapes: Shapes) -> Shapes:
        shapes = tuple(map(_without, shapes, self._axes_in(arguments)))
        inner = self._f._function if isinstance(self._f, Program) else None
        return inner.item_shapes(arguments, shapes) if isinstance(inner, Mapped) else shapes

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        trace = _trace.current.trace
        assert trace
        shared: Statics = {i: arg for i, arg in enumerate(args) if self.shares(i, len(args))}
        leaves, tree = flatten(replaced(args, kwargs, dict.fromkeys(shared)))
        axes = {i: axis for i, axis in enumerate(self._axes_in(tree)) if axis is not None}
        if not axes and self._size is None:
            raise ValueError("vmap: no argument is mapped; map one in in_axes, or give axis_size")

        location = trace.users_line() or self._made_at
        arguments = trace.vars_of([leaves[i] for i in axes])
        size = -1 if self._size is None else self._size
        items = trace.add(_core.vmap_begin, size, arguments, (*axes.values(),), location=location)
        for i, item in zip(axes, items, strict=True):
            leaves[i] = item
        positional, keywords = tree.build(leaves)
        return self._finish(trace, *replaced(positional, keywords, shared), location)

    def _finish(self, trace: Trace, args: Any, kwargs: Any, location: Location) -> Any:
        """Records the body that has been begun, and ends it whatever happens."""
        try:
            with trace.in_body():
                leaves, tree = flatten(self._f(*args, **kwargs))
            axes = tuple(_by_leaf(self._out_axes, tree, "out_axes"))
            values = trace.vars_of(leaves)
        except BaseException:
            with suppress(Exception):  # the graph's own error, which it keeps
                trace.add(_core.vmap_end, Vars(), (), location=location)
            raise
        return tree.build(trace.add(_core.vmap_end, values, axes, location=location))


class _Eager(Retraced):
    """The map of a function that is not compiled. A shared argument with no array in it reaches
    that as it is."""

    _function: _MappedFunction

    def _separate(self, args: Any, kwargs: Any) -> tuple[Statics, Any]:
        statics, _ = super()._separate(args, kwargs)
        for i, arg in enumerate(args):
            is_shared = i not in statics and self._function.shares(i, len(args))
            if is_shared and not any(hasattr(leaf, "shape") for leaf in flatten(arg)[0]):
                statics[i] = arg
        return statics, replaced(args, kwargs, dict.fromkeys(statics))


def _vmap(
    f: Callable[..., Any],
    in_axes: Axes,
    out_axes: Axes,
    size: int | None,
    check: bool,
    made_at: Location,
) -> Program:
    function = _MappedFunction(f, in_axes, out_axes, size, made_at)

    def is_static(i: int | str, count: int, arg: Any) -> bool:
        is_fixed = f._is_static(i, count, arg) if isinstance(f, Program) else is_setting(arg)
        return is_fixed and function.shares(i, count)

    recipe = functools.partial(_vmap, f, in_axes, out_axes, size, check, made_at)
    if not (isinstance(f, Program) and f.keeps_traces):
        return _Eager(function, is_static, check, recipe)
    program = Program(function, is_static, check, recipe)
    axes, tree = flatten((in_axes, out_axes))
    return program.as_transform_of(f, (vmap, tree, *axes, size))


def vmap(
    f: Callable[..., Any],
    in_axes: Axes = 0,
    out_axes: Axes = 0,
    *,
    axis_size: int | None = None,
    check: bool = True,
) -> Program:
    """A program that applies f, which is written for one item, to each item of a batch.

    `in_axes` says which axis of each argument counts the items, or None for one that they share.
    `out_axes` says where each result has them. Either is one value for all, or is nested as the
    arguments or the results are. Keyword arguments are mapped along axis 0. Each call traces f
    again, unless it is compiled; `compile(vmap(f))` traces it once for all sizes of batch.
    """
    if not callable(f):
        raise TypeError(f"vmap takes a function, not {type(f).__name__}")
    in_axes = _checked(tuple(in_axes) if isinstance(in_axes, list) else in_axes, "in_axes")
    if not isinstance(in_axes, int | tuple | None):
        raise TypeError(
            "vmap: in_axes must be an integer, None, or a tuple with an entry for each "
            f"positional argument, but is {in_axes!r}"
        )
    size = None if axis_size is None else operator.index(axis_size)
    if size is not None and size < 0:
        raise ValueError(f"vmap: axis_size is {size}, but must not be negative")
    made_at = () if _framework.active.is_compiling() else _trace.users_line(sys._getframe(1))
    return _vmap(f, in_axes, _checked(out_axes, "out_axes"), size, check, made_at)
