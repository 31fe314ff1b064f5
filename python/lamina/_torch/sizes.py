"""Symbolic sizes, which let one graph of PyTorch's serve every size of a batch.

A recording has no symbols, but its tape can be replayed for other shapes. So a size may stay a
symbol if the function records the same tape whatever the size is, and each axis of a result either
has that size or does not depend on it. Any other size is fixed: asking a symbol for its value makes
that a guard of the graph, which is then compiled again for another value.

Both conditions are tried at the least size, the next, the actual one, and one beyond any memory.
Between those, only the user's own code could choose another path, so it must not read the size.
And each step's shape must be affine in the size at all four, which no slice that clamps it is.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from lamina import _core, _tape
from lamina._recording import Recording, Type, add_input
from lamina._torch import private
from lamina._trace import PACKAGE, Trace, Tracer

LEAST, HUGE = 2, (1 << 40) + 15  # PyTorch itself fixes the sizes 0 and 1

Function = Callable[[Trace, list[Tracer]], Iterable[Any]]
Places = dict[tuple[int, int], Any]  # the symbols of one size, by input and axis


def is_symbol(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not private.is_concrete(size)


def hint_of(size: Any) -> int:
    """The size that the graph is being traced with. Asking for it adds no guard."""
    if not isinstance(size, torch.SymInt):
        return int(size)
    hint = private.hint_of(size)
    return int(size if hint is None else hint)


def shape_of(tensor: Any) -> tuple[int, ...]:
    return tuple(map(hint_of, tensor.shape))


class _SizeWasRead(BaseException):
    """Ends a trace before the user's code can act on the huge size."""


def _is_huge(size: int) -> bool:
    return size > HUGE // 2


def _require_unseen() -> None:
    """For a method of `_WatchedShape`. Lamina may read it, unless to hand the size on."""
    reader = sys._getframe(2).f_code
    hands_on = reader.co_qualname.startswith(("ArrayMethods.size", "ArrayMethods.__len__", "_size"))
    if hands_on or not reader.co_filename.startswith(PACKAGE):
        raise _SizeWasRead


class _WatchedShape(tuple[int, ...]):
    """A shape that holds the huge size. The user's code may see only its other entries."""

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if isinstance(part, tuple):
            return _watched(part)
        if _is_huge(part):
            _require_unseen()
        return part

    def __radd__(self, other: tuple[Any, ...]) -> tuple[Any, ...]:
        _require_unseen()
        return (*other, *self)


def _reading(name: str) -> Callable[..., Any]:
    def method(self: _WatchedShape, *args: Any) -> Any:
        _require_unseen()
        return getattr(tuple, name)(self, *args)

    return method


for _name in ("iter", "contains", "hash", "repr", "add", "mul", "rmul", "getnewargs"):
    setattr(_WatchedShape, f"__{_name}__", _reading(f"__{_name}__"))
for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__", "count", "index"):
    setattr(_WatchedShape, _name, _reading(_name))


def _watched(shape: tuple[int, ...]) -> tuple[int, ...]:
    return _WatchedShape(shape) if any(map(_is_huge, shape)) else shape


def _watch(x: Tracer) -> Tracer:
    x._shape = _watched(x._shape)
    return x


class _WatchedTrace(Trace):
    def add(self, *args: Any, **options: Any) -> list[Tracer]:
        return [*map(_watch, super().add(*args, **options))]


class _Sample(NamedTuple):
    outline: _tape.Outline
    sizes: list[int]  # of each axis of each value
    result_shapes: list[tuple[int, ...]]


def _sample(function: Function, types: Sequence[Type], places: Places, size: int) -> _Sample:
    shapes = [
        [size if (i, j) in places else n for j, n in enumerate(x.shape)]
        for i, x in enumerate(types)
    ]
    with _WatchedTrace(has_autograd=True) as trace:
        resized = (x._replace(shape=tuple(shape)) for x, shape in zip(types, shapes, strict=True))
        inputs = [_watch(add_input(trace, type_)) for type_ in resized]
        variables = trace.vars_of(inputs)
        results = [*map(trace.lift, function(trace, inputs))]
        _core.graph_check(trace.graph)
    sizes = [n for step in trace.tape for _, shape, _, _ in step.results for n in shape]
    outline = _tape.outline(trace.tape, variables, trace.vars_of(results))
    return _Sample(outline, sizes, [tuple(y.shape) for y in results])


def _axes_that_follow(
    function: Function, types: Sequence[Type], places: Places, hint: int
) -> list[tuple[int, int]] | None:
    """The axes of the results that have the size at those places. None if it must be fixed."""
    try:
        least, second = (_sample(function, types, places, n) for n in (LEAST, LEAST + 1))
        if not least.outline.is_like(second.outline):
            return None
        slopes = [b - a for a, b in zip(least.sizes, second.sizes, strict=True)]
        for size in hint, HUGE:
            sample = _sample(function, types, places, size)
            affine = [a + k * (size - LEAST) for a, k in zip(least.sizes, slopes, strict=True)]
            if sample.sizes != affine or not least.outline.is_like(sample.outline):
                return None
    except (Exception, _SizeWasRead):  # it has been seen to work at the actual size
        return None
    changes = {
        (i, axis): ends
        for i, shapes in enumerate(zip(least.result_shapes, sample.result_shapes, strict=True))
        for axis, ends in enumerate(zip(*shapes, strict=True))
        if ends[0] != ends[1]
    }
    return list(changes) if set(changes.values()) <= {(LEAST, HUGE)} else None


def _symbols_of(inputs: Sequence[Any]) -> dict[int, Places]:
    """By their hints. Sizes that are equal now are taken to vary together."""
    symbols: dict[int, Places] = defaultdict(dict)
    for i, x in enumerate(inputs):
        for axis, size in enumerate(x.shape if isinstance(x, torch.Tensor) else ()):
            if is_symbol(size):
                symbols[hint_of(size)][i, axis] = size
    return symbols


def settle(
    function: Function, types: Sequence[Type], inputs: Sequence[Any]
) -> dict[tuple[int, int], Any]:
    """Adds the guards under which the function's tape for those types serves the inputs. Gives the
    symbols of the results, by result and axis."""
    found = {}
    for hint, places in _symbols_of(inputs).items():
        with private.without_modes():
            axes = _axes_that_follow(function, types, places, hint)
        first, *others = places.values()
        for size in others:
            bool(size == first)
        if axes is None:
            int(first)
        found.update(dict.fromkeys(axes or (), first))
    return found


def result_shapes(recording: Recording, inputs: Sequence[Any]) -> Iterator[list[Any]]:
    """For inputs that have the recording's shapes as their hints."""
    symbols = settle(recording._replay, recording.types, inputs)
    for i, type_ in enumerate(recording.result_types):
        yield [symbols.get((i, axis), size) for axis, size in enumerate(type_.shape)]
