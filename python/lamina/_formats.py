"""The formats of `debug.print`. What is known while tracing is written into the text then, so a
graph holds only plain text with numbered fields, one for each array."""

import string
import sys
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lamina import _host
from lamina._trees import LEAF, flatten

_MARK = uuid.uuid4().hex  # which no text of the user's holds


class _Hole:
    """Stands for an array while the container that holds it is formatted."""

    def __init__(self, index: int) -> None:
        self._index = index

    def __repr__(self) -> str:
        return f"{_MARK}{{{self._index}!r}}{_MARK}"


class _Splitter(string.Formatter):
    """Formats as `str.format` does, but leaves each array's field open, between two marks."""

    def __init__(self, is_array: Callable[[Any], bool]) -> None:
        self._is_array = is_array
        self.arrays: list[Any] = []

    def _number(self, array: Any) -> int:
        self.arrays.append(array)
        return len(self.arrays) - 1

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return value, conversion

    def format_field(self, value: Any, format_spec: str) -> str:
        value, conversion = value
        if _MARK in format_spec:
            raise TypeError("debug.print: a width or a precision cannot be an array")
        leaves, tree = flatten(value)
        if tree == LEAF and self._is_array(value):
            converted = f"!{conversion}" if conversion else ""
            return f"{_MARK}{{{self._number(value)}{converted}:{format_spec}}}{_MARK}"
        if any(map(self._is_array, leaves)):
            if format_spec:
                raise TypeError(f"debug.print: a {type(value).__name__} takes no format")
            value = tree.build(_Hole(self._number(x)) if self._is_array(x) else x for x in leaves)
        return format(super().convert_field(value, conversion), format_spec)

    def check_unused_args(
        self, used_args: set[int | str], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        if unused := [key for key in (*range(len(args)), *kwargs) if key not in used_args]:
            raise ValueError(
                f"debug.print: the format has no field for argument {unused[0]!r}; "
                "if it is an f-string, leave out the f"
            )


def split(
    fmt: str, args: Sequence[Any], kwargs: Mapping[str, Any], is_array: Callable[[Any], bool]
) -> tuple[str, list[Any]]:
    """A format whose only fields are the arrays', by number, and those arrays."""
    splitter = _Splitter(is_array)
    pieces = splitter.vformat(fmt, args, kwargs).split(_MARK)
    pieces[::2] = [text.replace("{", "{{").replace("}", "}}") for text in pieces[::2]]
    return "".join(pieces), splitter.arrays


def array_of(contents: bytes, dtype: str, shape: tuple[int, ...]) -> Any:
    """bfloat16, which NumPy lacks, is the upper half of a float32."""
    if dtype == "bfloat16":
        widened = np.frombuffer(contents, np.uint16).astype(np.uint32) << 16
        return widened.view(np.float32).reshape(shape)
    return np.frombuffer(contents, _host.dtype_named(dtype)).reshape(shape)


def write_line(fmt: str, values: Sequence[tuple[bytes, str, tuple[int, ...]]]) -> None:
    """The extension calls this for each line of a run."""
    sys.stdout.write(fmt.format(*(array_of(*value) for value in values)) + "\n")
