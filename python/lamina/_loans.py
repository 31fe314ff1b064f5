"""Large arrays that a trace takes by reference. They are read only once the function has returned,
so it must not write to one that it has used. NumPy and CuPy count no writes, and any view can make
one, so it is their contents that are watched."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lamina import _core, _host


class Loan(NamedTuple):
    array: Any  # what the program is to read
    has_changed: Callable[[], bool]  # whether the original has, since the loan began
    is_copy: bool = False  # then a write after the function's last use of it does no harm

    def verify(self) -> None:
        if self.has_changed():
            raise ValueError(
                "a large array that a traced function captures is read after the function returns, "
                "so the function must not write to it; use a copy of it, or a new array"
            )


def _is_read_only(array: Any) -> bool:
    """Whether it is, and all that it is a view of."""
    while array is not None:
        if isinstance(array, np.ndarray) and array.flags.writeable:
            return False
        array = getattr(array, "base", None)
    return True


def by_checksum(array: NDArray[Any]) -> Loan:
    if _is_read_only(array):
        return Loan(array, lambda: False)
    capsule = _host.capsule_of(array)
    before = _core.checksum(capsule)
    return Loan(array, lambda: _core.checksum(capsule) != before)
