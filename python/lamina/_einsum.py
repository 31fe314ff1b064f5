"""einsum: its two spellings, and its options for dtypes and for the result's layout."""

import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lamina import _core, _host
from lamina._arguments import Array, shape_of
from lamina._dispatch import alike
from lamina._elementwise import astype, widened_for
from lamina._kinds import NUMPY, kind_of
from lamina._nests import holds_objects
from lamina._trace import Tracer, current

# The first parameter of each is alpha.
_einsum = _core.operation("einsum")
_einsum_labels = _core.operation("einsum_labels")
_astype = _core.operation("astype")

_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


def einsum(
    subscripts: Any = None,
    /,
    *operands: Any,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    order: str = "C",
    casting: str = "same_kind",
    optimize: object = False,
) -> Array:
    """Any contraction, as einsum("ij,jk->ik", a, b) or einsum(a, [0, 1], b, [1, 2], [0, 2]).

    Integer labels may be as large as you like. The order of contraction is always optimised, so
    `optimize` changes nothing. `dtype` converts the operands first, and `casting` limits that and
    the conversion to `out`. `order` is the layout of a new NumPy array, as in NumPy.
    """
    params: tuple[Any, ...]
    if isinstance(subscripts, str):
        run, params = _einsum, (None, subscripts)
    elif isinstance(subscripts, bytes):
        run, params = _einsum, (None, subscripts.decode())
    else:
        operands, *labels = _read_sublists((subscripts, *operands))
        run, params = _einsum_labels, (None, *labels)
    if type(optimize) is list:
        _check_path(optimize[1:], len(operands))
    if out is None and dtype is None and order == "C" and casting == "same_kind":
        return run(operands, None, True, *params)

    if casting not in _CASTINGS:
        raise ValueError(f"einsum: casting must be one of {_CASTINGS}, not {casting!r}")
    if str(order).upper() not in ("C", "F", "A", "K"):
        raise ValueError(f"einsum: order must be 'C', 'F', 'A' or 'K', not {order!r}")
    if dtype is None and out is not None:
        operands = widened_for(out, operands)
    if dtype is not None or casting != "same_kind":
        operands = _converted(operands, dtype, casting)
    if out is None and order.upper() != "C":
        return _in_order(order.upper(), operands, params[1:])
    if kind_of(out) is None or casting == "same_kind":
        return run(operands, out, True, *params)

    given, wanted = _host.promoted(map(_dtype_of, operands)), _dtype_of(out)
    if not _host.can_cast(given, wanted, casting):
        raise TypeError(f"einsum: out is {wanted}, which cannot hold the {given} result")
    if _host.can_cast(given, wanted, "same_kind"):
        return run(operands, out, True, *params)
    return _astype((_cast(run(operands, None, True, *params), wanted),), out, True, wanted)


def _check_path(steps: list[Any], count: int) -> None:
    """It is not followed, but one that is incomplete was made for other operands."""
    if (left := count - sum(len(step) - 1 for step in steps)) != 1:
        raise RuntimeError(f"einsum: the path in optimize leaves {left} operands, not one")


def _dtype_of(array: Any) -> str:
    return array.dtype_name if isinstance(array, Tracer) else _host.name_of(array.dtype)


def _cast(array: Any, dtype: str) -> Any:
    """Only NumPy can drop an imaginary part, with its warning, or read objects."""
    if isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "cO":
        return array.astype(_host.dtype_named(dtype))
    return astype(array, dtype, copy=False)


def _converted(operands: tuple[Any, ...], dtype: DTypeLike | None, casting: str) -> tuple[Any, ...]:
    """Without a dtype, they are only checked against the one that they promote to."""
    if dtype is not None and casting == "unsafe" and current.trace is None:
        operands = tuple(
            _cast(x, _host.name_of(dtype)) if holds_objects(x) else x for x in operands
        )
    arrays = alike("einsum", operands)
    wanted = _host.promoted(map(_dtype_of, arrays)) if dtype is None else _host.name_of(dtype)
    for number, given in enumerate(map(_dtype_of, arrays)):
        if not _host.can_cast(given, wanted, casting):
            raise TypeError(
                f"einsum: dtype is {wanted}, which cannot hold operand {number}, of {given}; "
                "convert that with astype if the loss is meant, or pass casting='unsafe'"
            )
    return tuple(arrays if dtype is None else (_cast(x, wanted) for x in arrays))


def _in_order(order: str, operands: tuple[Any, ...], spelling: tuple[Any, ...]) -> Array:
    """The spelling is an equation, or the operands' labels and the result's."""
    name = "einsum" if len(spelling) == 1 else "einsum_labels"
    run, arrays = _core.OPERATIONS[name], tuple(alike("einsum", operands))
    if not all(isinstance(x, np.ndarray) for x in arrays):
        if order == "F" and not any(isinstance(x, Tracer) for x in arrays):
            raise ValueError("einsum: order='F' takes only NumPy arrays")
        return run(arrays, None, True, None, *spelling)

    [(shape, dtype)] = _core.infer(name, tuple(map(NUMPY.capsule, arrays)), (None, *spelling))
    axes = list(range(len(shape)))  # from the slowest in memory to the fastest
    if order == "F" or (order == "A" and all(x.flags.f_contiguous for x in arrays)):
        axes.reverse()
    elif order == "K":
        labels = spelling if len(spelling) == 2 else _read_equation(spelling[0], arrays)
        axes = _axes_like(arrays, *labels)
    out = NUMPY.empty(tuple(shape[axis] for axis in axes), dtype, _host.CPU)
    result = run(arrays, out.transpose(np.argsort(axes)), True, None, *spelling)
    return result if shape else result[()]


def _axes_like(arrays: Sequence[NDArray[Any]], labels: list[int], output: list[int]) -> list[int]:
    """The result's axes in C order, but for those that the operands all have the other way."""
    unread = iter(labels)
    terms = [{next(unread): abs(stride) for stride in x.strides} for x in arrays]

    def votes(label: int, other: int) -> set[bool]:
        return {t[label] > t[other] for t in terms if t.get(label) and t.get(other)}

    axes: list[int] = []
    for axis, label in enumerate(output):
        place = len(axes)
        for earlier in reversed(range(len(axes))):
            is_slower = votes(label, output[axes[earlier]])
            if False in is_slower:
                break
            place = earlier if is_slower else place
        axes.insert(place, axis)
    return axes


def _read_equation(equation: str, operands: Sequence[Any]) -> tuple[list[int], list[int]]:
    """The labels of one that is known to be sound."""
    terms = equation.replace(" ", "").replace("...", ".").replace("->", ",").split(",")
    sublists = [[... if letter == "." else ord(letter) for letter in term] for term in terms]
    pairs = [item for pair in zip(operands, sublists, strict=False) for item in pair]
    return _read_sublists((*pairs, *sublists[len(operands) :]))[1:]


def _spell_out(sublist: Sequence[Any], width: int) -> list[int]:
    """The labels of a sublist whose ellipsis stands for `width` axes; those get negative labels."""
    if sum(label is Ellipsis for label in sublist) > 1:
        raise ValueError("einsum: a list of labels may have one ellipsis")
    labels: list[int] = []
    for label in sublist:
        if label is Ellipsis:
            labels += range(-width, 0)
        elif 0 <= operator.index(label) < 2**63:
            labels.append(operator.index(label))
        else:
            raise ValueError(f"einsum: label {label} is outside 0 to 2**63 - 1")
    return labels


def _read_sublists(arguments: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[int], list[int]]:
    """The operands, all their labels, and the result's."""
    if len(arguments) < 2:
        raise ValueError("einsum: give an equation, or each operand followed by its labels")
    sublists = [list(sublist) for sublist in arguments[1::2]]
    operands = arguments[: 2 * len(sublists) : 2]
    labels: list[int] = []
    for number, (operand, sublist) in enumerate(zip(operands, sublists, strict=True)):
        rank = len(shape_of(operand))
        spelled = _spell_out(sublist, rank - len(sublist) + 1)
        if len(spelled) != rank:
            raise ValueError(
                f"einsum: operand {number} has rank {rank}, but its labels are {sublist}"
            )
        labels += spelled

    width = -min([0, *labels])
    if len(arguments) % 2:
        output = list(arguments[-1])
    else:
        output = [..., *sorted(k for k, uses in Counter(labels).items() if k >= 0 and uses == 1)]
    if width and Ellipsis not in output:
        raise ValueError("einsum: the operands have axes under '...', but the output has no '...'")
    return operands, labels, _spell_out(output, width)
