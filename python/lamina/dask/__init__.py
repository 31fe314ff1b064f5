"""Programs over the chunks of Dask arrays, for batches larger than one machine's memory.

Among the arguments, which may be nested, each Dask array has the batch as its first axis. All else
is shared by the chunks. Results are lazy Dask arrays, nested as the function returns them.
"""

import functools
import itertools
import math
import operator
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import _core, _host
from lamina._errors import FailedMatrixError, require
from lamina._program import Program, _Call, is_setting
from lamina._recording import Type
from lamina._trees import Tree, flatten
from lamina.dask._chunking import Sample, faults_of, sample_of

__all__ = ["map_chunks", "sum_chunks"]

da = require("dask.array", "lamina.dask", "lamina[dask]")
layers, cloudpickle = (require(name, "lamina.dask") for name in ("dask.layers", "cloudpickle"))

_BATCH = "batch"  # its label in a blockwise call
_TERMS = 16  # the chunks' results that one task adds up


def map_chunks(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """f of the whole arrays, from f of each chunk. Each result must have the batch as an axis.

    Raises ValueError unless f treats each entry of the batch by itself.
    """
    build, lists, results = _apply(f, args, kwargs)
    for result in results:
        result.require_sound("map_chunks")
        if result.batch_axis is None:
            raise ValueError(
                f"map_chunks: a result of shape {result.type.shape} has no batch axis; "
                "use sum_chunks if it is a sum over the batch"
            )
    return build([_joined(lists, result) for result in results])


def sum_chunks(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """As `map_chunks`, but a result may also be a sum over the batch, or the gradient of one.

    Raises ValueError for any other, such as a mean, a maximum, or a sum with a prior added to it.
    """
    build, lists, results = _apply(f, args, kwargs)
    for result in results:
        result.require_sound("sum_chunks")
    arrays = {x: _joined(lists, x) for x in results if x.batch_axis is not None}
    terms = [x for x in results if x.batch_axis is None]
    for wide in {x.dtype_of_sum for x in terms}:
        alike = [x for x in terms if x.dtype_of_sum == wide]
        arrays.update(zip(alike, _summed(lists, alike, wide), strict=True))
    return build([arrays[x] for x in results])


def _with_settings(f: Callable[..., Any]) -> Program:
    """f as a program, for which each argument that looks like a setting is static."""
    if not callable(f):
        raise TypeError(f"the first argument must be a function, not {type(f).__name__}")
    recipe = functools.partial(_with_settings, f)
    return Program(f, lambda _, __, arg: is_setting(arg), True, recipe)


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

    def __call__(self, place: tuple[slice], box: Any, *chunks: Any) -> list[Any]:
        args, kwargs = self.arguments(box[0], chunks)
        _core.work_alone(True)
        try:
            return flatten(self.program(*args, **kwargs))[0]
        except (FailedMatrixError, IndexError) as error:
            error.add_note(
                f"This is within the chunk that starts at entry {place[0].start} of the batch."
            )
            raise
        finally:
            _core.work_alone(False)


@functools.lru_cache(64)
def _unpickled(recipe: bytes) -> _Task:
    """So that a worker traces a program once, and not for each chunk or call."""
    return _Task(*pickle.loads(recipe))


class _Result(NamedTuple):
    position: int  # in each chunk's list of results
    type: Type
    batch_axis: int | None
    fault: str  # why it would depend on the chunks, if it would

    def require_sound(self, caller: str) -> None:
        if self.fault:
            raise ValueError(
                f"{caller}: result {self.position} would depend on the chunks, since {self.fault}"
            )

    @property
    def dtype(self) -> np.dtype[Any]:
        return _host.dtype_named(self.type.dtype)

    @property
    def dtype_of_sum(self) -> np.dtype[Any]:
        if "float" in self.type.dtype:
            return np.dtype(np.float64)
        return np.dtype(np.complex128) if self.dtype.kind == "c" else self.dtype


def _joined(lists: Any, result: _Result) -> Any:
    shape = result.type.shape
    labels = [_BATCH if axis == result.batch_axis else str(axis) for axis in range(len(shape))]
    return da.blockwise(
        operator.getitem,
        labels,
        *(lists, [_BATCH], result.position, None),
        new_axes={label: n for label, n in zip(labels, shape, strict=True) if label != _BATCH},
        meta=np.empty((0,) * len(shape), result.dtype),
    )


def _pack(results: list[Any], positions: tuple[int, ...], wide: np.dtype[Any]) -> Any:
    return np.concatenate([np.asarray(results[i], wide).ravel() for i in positions])[None]


def _unpack(total: Any, part: slice, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return total[part].reshape(shape).astype(dtype)[()]


def _summed(lists: Any, results: list[_Result], wide: np.dtype[Any]) -> Iterator[Any]:
    """Side by side in one row for each chunk, since each of Dask's tasks costs milliseconds."""
    ends = np.cumsum([math.prod(x.type.shape) for x in results]).tolist()
    rows = da.blockwise(
        functools.partial(_pack, positions=tuple(x.position for x in results), wide=wide),
        [_BATCH, "entry"],
        *(lists, [_BATCH]),
        new_axes={"entry": ends[-1]},
        adjust_chunks={_BATCH: 1},
        meta=np.empty((0, 0), wide),
    )
    total = rows.sum(0, dtype=wide, split_every=_TERMS)
    for result, start, end in zip(results, [0, *ends], ends, strict=False):
        shape = result.type.shape
        labels = [str(axis) for axis in range(len(shape))]
        yield da.blockwise(  # under query planning, a Dask array has no reshape
            functools.partial(_unpack, part=slice(start, end), shape=shape, dtype=result.dtype),
            labels,
            *(total, ["entry"]),
            new_axes=dict(zip(labels, shape, strict=True)),
            concatenate=True,
            meta=np.empty((0,) * len(shape), result.dtype),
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
    ends = sorted({end for x in arrays for end in itertools.accumulate(x.chunks[0])} - {0})
    sizes = tuple(np.diff([0, *ends]).tolist()) or (0,)
    return [x.rechunk((sizes, *x.shape[1:])) for x in arrays]


def _labelled(arrays: list[Any]) -> Iterator[Any]:
    """Each array and then its axes' labels, of which they share only the batch's."""
    for i, array in enumerate(arrays):
        yield array
        yield [_BATCH, *(f"{i}.{axis}" for axis in range(1, array.ndim))]


def _boxed(value: Any) -> Any:
    """As the entry of a Dask array with one chunk, which every task shares. Query planning would
    lose a delayed value."""
    box = np.empty(1, object)
    box[0] = value
    return da.from_array(box, chunks=1, name=False)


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


def _apply(f: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, Any, list[_Result]]:
    """What nests the results; a Dask array whose chunks are lists of them; and what they are."""
    leaves, tree = flatten((args, kwargs))
    batched = [i for i, leaf in enumerate(leaves) if isinstance(leaf, da.Array)]
    arrays = _aligned([leaves[i] for i in batched])
    shared = [None if i in batched else _snapshot(x) for i, x in enumerate(leaves)]
    task = _Task(f if isinstance(f, Program) else _with_settings(f), tree, batched)

    def call_at(size: int) -> _Call:
        chunks = [np.broadcast_to(np.zeros((), x.dtype), (size, *x.shape[1:])) for x in arrays]
        given, keywords = task.arguments(shared, chunks)
        task.program._pop_check(keywords)
        return _Call(task.program, given, keywords)

    def sample_at(size: int) -> Sample:
        call = call_at(size)
        return sample_of(call, call.types, size)

    sizes = arrays[0].chunks[0]
    size = max(2, *sizes)
    call = call_at(size)
    sample, larger = sample_of(call, call.types, size), sample_at(size + 1)
    types = sample.result_types
    axes = [_batch_axis(size, *pair) for pair in zip(types, larger.result_types, strict=False)]
    faults = faults_of((sample, larger), sample_at, sizes)
    lists = da.blockwise(
        task,
        [_BATCH],
        *(layers.ArraySliceDep((sizes,)), [_BATCH]),  # first, to give the result its chunks
        *(_boxed(shared), [_BATCH]),
        *_labelled(arrays),
        align_arrays=False,
        concatenate=True,
        meta=np.empty(0, object),
        token=getattr(f, "__name__", "lamina"),
    )
    results = map(_Result, itertools.count(), types, axes, faults)
    return call.build, lists, list(results)
