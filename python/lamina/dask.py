"""Programs over the chunks of Dask arrays, for batches larger than one machine's memory.

Among the arguments, which may be nested, each Dask array has the batch as its first axis. All else
is shared by the chunks. Results are lazy Dask arrays, nested as the function returns them.
"""

import functools
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import _core, _host
from lamina._errors import FailedMatrixError, require
from lamina._program import Program, compile
from lamina._recording import Type
from lamina._trees import Tree, flatten

__all__ = ["map_chunks", "sum_chunks"]

da = require("dask.array", "lamina.dask", "lamina[dask]")
dask, cloudpickle = require("dask", "lamina.dask"), require("cloudpickle", "lamina.dask")

_BATCH = "batch"  # its label in a blockwise call


def map_chunks(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """f of each chunk, with the results joined along the batch, which each must have as an axis.

    That is f of the whole arrays, if f treats each entry of the batch by itself.
    """
    build, results = _apply(f, args, kwargs)
    for result in results:
        if result.batch_axis is None:
            raise ValueError(
                f"map_chunks: a result of shape {result.type.shape} has no batch axis; "
                "use sum_chunks if it is a sum over the batch"
            )
    return build([result.joined() for result in results])


def sum_chunks(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """f of each chunk, with the results added up; but any that has the batch as an axis is joined.

    If f sums over the batch, or is the `value_and_grad` of such a sum, that is f of the whole
    arrays. A term that does not come from the batch, such as a prior, counts once for each chunk.
    """
    build, results = _apply(f, args, kwargs)
    return build([x.summed() if x.batch_axis is None else x.joined() for x in results])


class _Task:
    """The program on one chunk of each array. Dask has a thread for each core, so it takes one."""

    def __init__(self, program: Program, tree: Tree, batched: list[int]) -> None:
        self.program, self.tree, self.batched = program, tree, batched

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (cloudpickle.dumps((self.program, self.tree, self.batched)),)

    def arguments(self, shared: Sequence[Any], chunks: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
        by_position = dict(zip(self.batched, chunks, strict=True))
        args, kwargs = self.tree.build(by_position.get(i, x) for i, x in enumerate(shared))
        return args, kwargs

    def __call__(self, shared: Sequence[Any], start: Any, *chunks: Any) -> list[Any]:
        args, kwargs = self.arguments(shared, chunks)
        _core.work_alone(True)
        try:
            return flatten(self.program(*args, **kwargs))[0]
        except (FailedMatrixError, IndexError) as error:
            error.add_note(
                f"This is within the chunk that starts at entry {start[0]} of the batch."
            )
            raise
        finally:
            _core.work_alone(False)


@functools.lru_cache(64)
def _unpickled(recipe: bytes) -> _Task:
    """So that a worker traces a program once, and not for each chunk or call."""
    return _Task(*pickle.loads(recipe))


def _pick(results: list[Any], position: int, stacks: bool) -> Any:
    result = np.asarray(results[position])
    return result[None] if stacks else result


class _Result(NamedTuple):
    lists: Any  # a Dask array, in name only: each chunk is the list of all the results
    position: int
    type: Type
    batch_axis: int | None

    def joined(self) -> Any:
        labels = [_BATCH if i == self.batch_axis else str(i) for i in range(len(self.type.shape))]
        return self._picked(labels, stacks=False)

    def summed(self) -> Any:
        terms = self._picked([_BATCH, *map(str, range(len(self.type.shape)))], stacks=True)
        is_real = "float" in self.type.dtype
        return terms.sum(0, dtype=np.float64 if is_real else terms.dtype).astype(terms.dtype)

    def _picked(self, labels: list[str], stacks: bool) -> Any:
        return da.blockwise(
            _pick,
            labels,
            *(self.lists, [_BATCH], self.position, None, stacks, None),
            new_axes={axis: self.type.shape[int(axis)] for axis in labels if axis != _BATCH},
            adjust_chunks={_BATCH: 1} if stacks else None,
            meta=np.empty((0,) * len(labels), _host.dtype_named(self.type.dtype)),
        )


def _aligned(arrays: list[Any]) -> list[Any]:
    """With the same chunks along the batch, and each other axis whole."""
    if not arrays:
        raise TypeError("no argument is a Dask array; call the program itself")
    shapes = [array.shape for array in arrays]
    if any(np.isnan(shape).any() for shape in shapes):
        raise ValueError("a Dask array has chunks of unknown size; call compute_chunk_sizes first")
    if () in shapes or len({shape[0] for shape in shapes}) > 1:
        raise ValueError(
            f"each Dask array must have the batch as its first axis, but they are {shapes}; "
            "compute any that the batch shares"
        )
    whole = [array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) for array in arrays]
    return list(da.core.unify_chunks(*_labelled(whole), warn=False)[1])


def _labelled(arrays: list[Any]) -> Iterator[Any]:
    """Each array and then its axes' labels, of which they share only the batch's."""
    for i, array in enumerate(arrays):
        yield array
        yield [_BATCH, *(f"{i}.{axis}" for axis in range(1, array.ndim))]


def _batch_axis(size: int, type_: Type, at_next_size: Type) -> int | None:
    """That of a result, from its types at two sizes of the batch."""
    pairs = list(zip(type_.shape, at_next_size.shape, strict=True))
    changed = [(before, after) for before, after in pairs if before != after]
    if changed not in ([], [(size, size + 1)]):
        raise ValueError(
            f"a result is {type_.shape} for a batch of {size}; "
            "it must have the batch as one whole axis, or not at all"
        )
    return pairs.index(changed[0]) if changed else None


def _snapshot(leaf: Any) -> Any:
    """The work is done later, by when an optimizer may have changed its arrays in place."""
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _apply(f: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, list[_Result]]:
    """What nests the results, and the results."""
    leaves, tree = flatten((args, kwargs))
    batched = [i for i, leaf in enumerate(leaves) if isinstance(leaf, da.Array)]
    arrays = _aligned([leaves[i] for i in batched])
    shared = [None if i in batched else _snapshot(x) for i, x in enumerate(leaves)]
    task = _Task(f if isinstance(f, Program) else compile(f), tree, batched)

    def traced_at(size: int) -> Any:
        chunks = [np.broadcast_to(np.zeros((), x.dtype), (size, *x.shape[1:])) for x in arrays]
        given, keywords = task.arguments(shared, chunks)
        task.program._pop_check(keywords)
        return task.program._look_up(given, keywords)[0]

    sizes = arrays[0].chunks[0]
    size = max(2, *sizes)
    traced, larger = traced_at(size), traced_at(size + 1)
    lists = da.blockwise(
        task,
        [_BATCH],
        *(dask.delayed(shared, traverse=False), None),
        *(da.from_array(np.cumsum([0, *sizes[:-1]]), chunks=1), [_BATCH]),
        *_labelled(arrays),
        adjust_chunks={_BATCH: sizes},
        align_arrays=False,
        concatenate=True,
        meta=np.empty(0, object),
        token=getattr(f, "__name__", "lamina"),
    )
    types = zip(traced.recording.result_types, larger.recording.result_types, strict=True)
    return traced.build, [
        _Result(lists, i, pair[0], _batch_axis(size, *pair)) for i, pair in enumerate(types)
    ]
