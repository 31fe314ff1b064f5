"""Finding the recording for a call that PyTorch is tracing, transforming or autocasting.

The user's function is traced as if none of that were going on, since what it captures is real.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch

from lamina._program import Program, Statics, Traced, _Call, replaced
from lamina._recording import Recording, Type, type_of
from lamina._torch import private, sizes
from lamina._torch.tensors import is_autocast
from lamina._trees import flatten

Found = TypeVar("Found")

# For each program, the dtypes of the arguments that it takes only once they are widened.
_too_narrow: WeakKeyDictionary[Program, set[tuple[Any, ...]]] = WeakKeyDictionary()


@contextmanager
def _undisturbed() -> Iterator[None]:
    with private.without_transforms(), private.without_modes():
        yield


def fixed(value: Any, integer: Callable[[Any], int] = int) -> Any:
    """With numbers for symbols. Asking for a symbol's value makes that a guard of the graph."""
    if type(value) in (tuple, list, torch.Size):
        return type(value)([fixed(part, integer) for part in value])
    if isinstance(value, torch.SymInt):
        return integer(value)
    if isinstance(value, torch.SymFloat | torch.SymBool):
        return float(value) if isinstance(value, torch.SymFloat) else bool(value)
    return value


def _example(leaf: Any) -> Any:
    """Something of the leaf's type, with hints for its symbolic integers."""
    if not isinstance(leaf, torch.Tensor):
        return fixed(leaf, sizes.hint_of)
    if leaf.is_nested or not any(isinstance(size, torch.SymInt) for size in leaf.shape):
        return leaf
    shape, dtype, device = sizes.shape_of(leaf), leaf.dtype, leaf.device
    with _undisturbed():
        return torch.empty((), dtype=dtype, device=device).expand(shape)


def _widening(
    find: Callable[[Sequence[Any]], Found], leaves: Sequence[Any], refused: set[tuple[Any, ...]]
) -> Found:
    """Under autocast, what refuses half precision gets float32, as PyTorch's own factorizations do.
    `refused` keeps the dtypes for which that has happened."""
    if not any(map(is_autocast, leaves)):
        return find(leaves)
    if (dtypes := tuple([getattr(x, "dtype", None) for x in leaves])) not in refused:
        try:
            return find(leaves)
        except TypeError:
            pass
    found = find([x.float() if is_autocast(x) else x for x in leaves])
    refused.add(dtypes)
    return found


def _statics_of(program: Program, args: Any, kwargs: dict[str, Any]) -> Statics:
    given: Statics = dict([*enumerate(args), *kwargs.items()])
    hinted = {i: fixed(arg, sizes.hint_of) for i, arg in given.items()}
    return {i: fixed(given[i]) for i in program._separate(*replaced(args, kwargs, hinted))[0]}


def look_up(program: Program, args: Any, kwargs: dict[str, Any]) -> tuple[Traced, tuple[Any, ...]]:
    statics = _statics_of(program, args, kwargs)
    given, tree = flatten(replaced(args, kwargs, dict.fromkeys(statics)))

    def find(leaves: Sequence[Any]) -> tuple[Traced, tuple[Any, ...]]:
        examples = [*map(_example, leaves)]
        positional, keywords = tree.build(examples)
        positional, keywords = replaced(positional, keywords, statics)
        with _undisturbed():
            traced, found = program._look_up(tuple(positional), keywords)
            call = _Call(program, positional, keywords)
        sizes.settle(call, call.types, leaves)
        is_symbolic = torch.Tensor | torch.SymInt if call.kind.has_autograd else ()
        ours = [
            x if isinstance(x, is_symbolic) else fixed(x) if isinstance(x, torch.SymInt) else y
            for x, y in zip(leaves, found, strict=False)
        ]
        return traced, (*ours, *found[len(ours) :])

    return _widening(find, given, _too_narrow.setdefault(program, set()))


def look_up_operation(
    record: Callable[[tuple[Any, ...], tuple[Type, ...]], Recording],
    params: tuple[Any, ...],
    tensors: Sequence[Any],
) -> tuple[Recording, list[Any]]:
    def find(given: Sequence[Any]) -> tuple[Recording, list[Any]]:
        return record(fixed(params), tuple([type_of(_example(x)) for x in given])), list(given)

    return _widening(find, tensors, set())
