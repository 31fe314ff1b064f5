"""NumPy's views and changes in place, for traced values, which have no memory.

A change gives an array a new value, which all its names then see. A view that was made by indexing
follows the changes of its base, and passes its own on. Any other view has no such rule, since NumPy
may or may not have copied. So once one side of it has changed, a use of the other raises.
"""

import enum
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple, Self


class Link(enum.Enum):
    INDEXED = enum.auto()  # base[key]
    REARRANGED = enum.auto()  # by a transpose, a reshape or the like
    ENTRY = enum.auto()  # a number in an array of objects, which has no changes to pass on


class View(NamedTuple):
    link: Link
    base: Any
    key: Any
    version: int  # of the owner, when the view had its value


_versions = itertools.count(1)
_LOST = -1  # in place of the version of an owner that a view has changed, and could not tell how


def _unsure() -> TypeError:
    return TypeError(
        "this array may share its memory with one that has been changed in place, through a "
        "transpose, a reshape or the like; write a = a + b for a += b, or change a .copy()"
    )


class Aliased:
    """An array that is a view of another, or else the owner of its values."""

    __slots__ = ("_is_written", "_version", "_view")
    _is_written: bool  # by an assignment to its entries, as opposed to an operator such as +=
    _version: int
    _view: View | None

    def _picked(self, key: Any) -> Self:
        """The entries at that index, as a new array."""
        raise NotImplementedError

    def _replaced(self, key: Any, value: Any) -> Self:
        """A new array that has the value at that index."""
        raise NotImplementedError

    def _become(self, other: Self) -> None:
        raise NotImplementedError

    def _owner(self) -> "Aliased":
        array = self
        while array._view:
            array = array._view.base
        return array

    def _as_view(self, link: Link, base: "Aliased", key: Any = None) -> Self:
        """Makes this new array a view."""
        if self is not base:
            self._view = View(link, base, key, base._owner()._version)
        return self

    def _is_current(self) -> bool:
        version = self._owner()._version
        return version != _LOST and (not self._view or self._view.version == version)

    def _present(self) -> Self:
        """An array with the value that this one has now."""
        if self._is_current():
            return self
        if not self._view or self._view.link is not Link.INDEXED:
            raise _unsure()
        present: Self = self._view.base._present()._picked(self._view.key)
        return present

    def _note_write(self) -> None:
        self._owner()._is_written = True

    def _assign(self, value: Self) -> None:
        """Changes the array in place. The value has its shape."""
        if (view := self._view) and view.link is Link.INDEXED:
            view.base._assign(view.base._replaced(view.key, value))
            self._as_view(view.link, view.base, view.key)
        elif self._is_current():
            self._owner()._version = _LOST
            self._view, self._version = None, next(_versions)
        else:
            raise _unsure()
        self._become(value)


def require_returned(arguments: Iterable[Any], results: Iterable[Any]) -> None:
    """A program cannot change its caller's arrays, so what it writes to one must come back as a
    result. `x += y` is also a way to say `x = x + y`, unless there is nothing else to show for it.
    """
    returned = {id(y._owner()) for y in results if isinstance(y, Aliased)}
    for x in arguments:
        is_changed = isinstance(x, Aliased) and (x._is_written or (x._version and not returned))
        if is_changed and id(x) not in returned:
            raise TypeError(
                "the function changes an argument in place, but a program cannot change the "
                "caller's array; return that argument too, or change a .copy() of it"
            )
