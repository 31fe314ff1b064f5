"""Arrays that are written out as nested lists of traced values and numbers.

numpy.array cannot be overridden, and gives an array of objects for such a list. NumPy computes with
that through the entries' own operators, and an operation takes it as the list that it holds.
"""

import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import _host
from lamina._aliasing import Link
from lamina._methods import ArrayMethods
from lamina._trees import flatten

MOST_OBJECTS = 256  # entries of one traced value, each of which is then a value of its own

ADVICE = (
    "write lamina.asarray(...) in place of numpy.array(...) or numpy.asarray(...), or add like=x "
    "to that call, for any traced x; do the same to a numpy.zeros or numpy.eye that is assigned to"
)


def holds_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def is_nest(value: Any, has_made_objects: bool) -> bool:
    """Once a trace has made an array of objects, one that has only numbers may be a part of it."""
    if holds_objects(value):
        return has_made_objects or is_nest(list(value.flat), False)
    return isinstance(value, list | tuple) and any(
        isinstance(part, ArrayMethods) or is_nest(part, has_made_objects) for part in value
    )


_NAN_TO_NUM = inspect.unwrap(np.nan_to_num).__code__


def _refuse_nan_to_num(frame: FrameType, event: str, result: Any) -> None:
    if event == "return" and frame.f_code is _NAN_TO_NUM and is_nest([result], False):
        raise TypeError(f"numpy.nan_to_num does not look into an array of objects; {ADVICE}")


def watch_numpy() -> bool:
    """numpy.nan_to_num gives objects back unread, so only a profile function can tell that it has
    had them. Sets one for this thread, unless there is one already, and says whether it did."""
    if is_free := sys.getprofile() is None:
        sys.setprofile(_refuse_nan_to_num)
    return is_free


def stop_watching() -> None:
    if sys.getprofile() is _refuse_nan_to_num:
        sys.setprofile(None)


def common_dtype(values: list[ArrayMethods]) -> str:
    """Numbers widen no float, but among integers they keep their range."""
    strong = {x.dtype_name for x in values if not x.is_weak}
    weak = {x.dtype_name for x in values if x.is_weak}
    if any("float" in name or "complex" in name for name in strong):
        return _host.promoted(strong, [1j for name in weak if "complex" in name])
    return _host.promoted(strong | weak)


def _lifted(nest: Any, lift: Callable[[Any], Any]) -> Any:
    if holds_objects(nest):  # which only floats can have made
        return _lifted(nest.tolist(), lambda x: lift(float(x) if isinstance(x, int) else x))
    return [_lifted(x, lift) for x in nest] if isinstance(nest, list | tuple) else lift(nest)


def joined(nest: Any, lift: Callable[[Any], Any]) -> Any:
    """The nest as one traced value. If its entries are arrays, a number among them is broadcast."""
    nest = _lifted(nest, lift)
    leaves = flatten(nest)[0]
    dtype, arrays = common_dtype(leaves), {leaf.shape for leaf in leaves} - {()}

    def depths(part: Any) -> set[int]:
        return {1 + d for x in part for d in depths(x)} if isinstance(part, list) else {0}

    shape = arrays.pop() if len(arrays) == len(depths(nest)) == 1 else ()

    def build(part: Any) -> Any:
        if isinstance(part, list):
            return np.stack([build(x) for x in part])
        part = part.astype(dtype, copy=False)
        return np.broadcast_to(part, shape) if shape and not part.shape else part

    return build(nest)


def as_objects(x: ArrayMethods, dtype: Any, copy: bool | None) -> NDArray[Any]:
    """For __array__. Only real floats will do: as objects, bool and integers would be summed in
    their own dtype, and complex numbers taken for real ones."""
    if x.is_integer:
        raise TypeError(
            "traced integers have no data to index a NumPy array by, or to make one of; write "
            f"lamina.asarray(table)[i] in place of table[i] or numpy.take(table, i); {ADVICE}"
        )
    is_real = "float" in x.dtype_name
    if not is_real or x.size > MOST_OBJECTS or dtype not in (None, np.dtype(object)):
        raise TypeError(f"a traced value has no data to make a NumPy array of; {ADVICE}")
    objects = np.empty(x.shape, object)
    if not x.shape and x._view:  # within a list, NumPy keeps x itself
        x._view = x._view._replace(link=Link.ENTRY)
    entries = [x.copy()]
    for _ in x.shape:
        entries = [part for whole in entries for part in whole]
    for index, entry in zip(np.ndindex(x.shape), entries, strict=True):
        objects[index] = entry if copy or x._is_number() else entry._as_view(Link.ENTRY, x)
    objects.flags.writeable = bool(copy)  # a change to it would not reach x
    return objects
