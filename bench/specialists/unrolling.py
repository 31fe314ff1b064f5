"""A program as a statement for each scalar operation, found by running it on arrays of symbols.

Known zeros and ones are folded, and each operation is made once. The statements read alike in C
and in Python, where `real(x)` must make a number, and `sin` and its like must be defined.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..programs.unrolled import UnrolledJaxOps

Shape = tuple[int, ...]

# By operation: the cotangent of each operand, from the result's, the result and the operands.
PULLBACKS: dict[str, Callable[..., Sequence[Any]]] = {
    "{} + {}": lambda g, y, a, b: (g, g),
    "{} - {}": lambda g, y, a, b: (g, -g),
    "{} * {}": lambda g, y, a, b: (g * b, g * a),
    "{} / {}": lambda g, y, a, b: (g / b, -(g / b * y)),
    "-{}": lambda g, y, a: (-g,),
    "sin({})": lambda g, y, a: (g * a.cos(),),
    "cos({})": lambda g, y, a: (-(g * a.sin()),),
    "exp({})": lambda g, y, a: (g * y,),
    "log({})": lambda g, y, a: (g / a,),
    "sqrt({})": lambda g, y, a: (0.5 * g / y,),
}


class Symbol:
    """An entry of an operand, or the result of an operation. `made` holds the latter, in order."""

    def __init__(self, made: dict[str, "Symbol"], name: str, form: str = "", *operands: Any):
        self.made, self.name, self.form, self.operands = made, name, form, operands

    def apply(self, form: str, *operands: Any) -> Any:
        if any(isinstance(x, np.ndarray) for x in operands):
            return NotImplemented
        if form in ("{} + {}", "{} * {}"):
            operands = tuple(sorted(operands, key=spelled))
        fresh = Symbol(self.made, f"v{len(self.made)}", form, *operands)
        return self.made.setdefault(form.format(*map(spelled, operands)), fresh)

    def __add__(self, other: Any) -> Any:
        return self if is_number(other, 0) else self.apply("{} + {}", self, other)

    def __sub__(self, other: Any) -> Any:
        return self if is_number(other, 0) else self.apply("{} - {}", self, other)

    def __rsub__(self, other: Any) -> Any:
        return -self if is_number(other, 0) else self.apply("{} - {}", other, self)

    def __mul__(self, other: Any) -> Any:
        if is_number(other, 0):
            return 0.0
        return self if is_number(other, 1) else self.apply("{} * {}", self, other)

    def __truediv__(self, other: Any) -> Any:
        return self.apply("{} / {}", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return 0.0 if is_number(other, 0) else self.apply("{} / {}", other, self)

    def __neg__(self) -> Any:
        return self.apply("-{}", self)

    def __pow__(self, power: int) -> Any:
        return math.prod([self] * power)

    def __getattr__(self, function: str) -> Callable[[], Any]:
        """NumPy's `sin` of an object calls its `sin`."""
        if (form := f"{function}({{}})") not in PULLBACKS:
            raise AttributeError(function)
        return lambda: self.apply(form, self)

    __radd__, __rmul__ = __add__, __mul__


def is_number(x: Any, number: float) -> bool:
    return isinstance(x, int | float) and x == number


def spelled(x: Any) -> str:
    return x.name if isinstance(x, Symbol) else f"real({float(x)!r})"


class SymbolOps(UnrolledJaxOps):
    def __init__(self) -> None:
        self.xp = np


def gradients(loss: Symbol, operands: Iterable[Any]) -> list[Any]:
    cotangents: dict[Symbol, Any] = {loss: 1.0}
    for y in reversed([*loss.made.values()]):
        if y in cotangents:
            terms = PULLBACKS[y.form](cotangents[y], y, *y.operands)
            for x, term in zip(y.operands, terms, strict=True):
                cotangents[x] = cotangents.get(x, 0.0) + term
    return [*map(np.frompyfunc(lambda entry: cotangents.get(entry, 0.0), 1, 1), operands)]


@dataclass(frozen=True)
class Unrolled:
    """Entry e of operand i is the variable `x{i}_{e}`.

    Over a batch, every operand and result has a row for each problem. Along a series, only the
    last operand has a row for each step, and a step's results replace the first operands.
    """

    sizes: Sequence[int]  # of a row of each operand
    statements: Sequence[str]
    results: Sequence[Sequence[str]]  # each one's entries
    shapes: Sequence[Shape]  # of a row of each result
    is_series: bool

    def loads(self, i: int, entry: str) -> list[str]:
        """`entry` is a format of i and e."""
        return [f"x{i}_{e} = {entry.format(i=i, e=e)}" for e in range(self.sizes[i])]

    def stores(self, entry: str) -> Iterator[str]:
        for i, result in enumerate(self.results):
            yield from (f"{entry.format(i=i, e=e)} = {x}" for e, x in enumerate(result))

    def copies(self, to: str, source: str) -> Iterator[str]:
        """Of all the results' entries."""
        for i, result in enumerate(self.results):
            yield from (f"{to} = {source}".format(i=i, e=e) for e in range(len(result)))


def unroll(
    function: Callable[..., Any], rows: Sequence[Shape], is_series: bool = False
) -> Unrolled:
    """The function takes `SymbolOps` and a row of each operand: over a batch, as a batch of one."""
    made: dict[str, Symbol] = {}
    operands = [
        np.reshape([Symbol(made, f"x{i}_{e}") for e in range(math.prod(row))], row)
        for i, row in enumerate(rows)
    ]
    given = (x[()] if is_series else x[None] for x in operands)
    results = [np.asarray(y, object) for y in function(SymbolOps(), *given)]

    live = {entry for y in results for entry in y.flat}
    for symbol in reversed(made.values()):
        live.update(symbol.operands if symbol in live else ())
    return Unrolled(
        [x.size for x in operands],
        [f"{symbol.name} = {text}" for text, symbol in made.items() if symbol in live],
        [[*map(spelled, y.flat)] for y in results],
        [y.shape if is_series else y.shape[1:] for y in results],
        is_series,
    )
