"""Functions that are traced at each call, so that they see what they capture as it is now.

Tracing is cheap and planning is not, so the recording that has the plan is found by the structure
of the new tape. Large captured arrays are arguments of that recording. Numbers and small arrays are
constants, which rewrites can read, until they turn out to change; then they are arguments too.
"""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import _core, _framework, _host, _tape
from lamina._host import CPU
from lamina._kinds import LAMINA, NUMPY, Kind, kind_of, mixture
from lamina._loans import Loan
from lamina._recording import Recording, Type, add_input, type_of
from lamina._tape import Constant, Outline
from lamina._trace import Trace, Tracer

MOST_COPIED = 1 << 16  # elements of a captured array; a larger one is taken by reference
MOST_ARGUMENTS = 256  # made of large arrays, and again of constants: a scan can take both

SIMPLE_POWERS = (0.5, *range(-4, 5))  # which the library takes by products and roots

# The cache. What was used least recently goes first.
MOST_FAMILIES, MOST_VARIANTS = 256, 16
MOST_BYTES, BYTES_IN_A_STEP = 1 << 27, 1 << 10


class Reference(NamedTuple):
    tracer: Tracer
    type: Type
    loan: Loan
    holder: object  # keeps the address that the reference is known by


class Retrace(Trace):
    """A trace that takes large arrays by reference, for arguments of that kind on that device."""

    def __init__(self, kind: Kind, gpu: int) -> None:
        super().__init__(kind.has_autograd)
        self.kind, self.gpu = kind, gpu
        self.references: dict[Any, Reference] = {}

    def capture_tracked(self, kind: Kind, value: Any) -> Tracer:
        """Another library's tracer becomes an argument, and the call becomes that library's."""
        if not kind.runs_calls:
            return super().capture_tracked(kind, value)
        if self.kind not in (kind, LAMINA):
            raise mixture("a program", kind, self.kind)
        self.kind = kind
        return self._by_identity(value)

    def _by_identity(self, value: Any) -> Tracer:
        """For an array that never changes."""
        if id(value) not in self.references:
            type_, loan = type_of(value), self.kind.loan(value)
            self.references[id(value)] = Reference(add_input(self, type_), type_, loan, value)
        return self.references[id(value)].tracer

    def capture(self, kind: Kind, value: Any) -> Tracer:
        if math.prod(getattr(value, "shape", ())) <= MOST_COPIED:
            return super().capture(kind, value)
        if kind.runs_calls and kind is self.kind and not self.is_rehearsal:
            return self._by_identity(value)
        if kind.runs_calls:
            kind = kind_of(value := kind.view(value)) or NUMPY
        type_ = type_of(value)._replace(is_movable=True)
        # Another library's stream is not ordered with this call's, and a program has one GPU.
        if type_.gpu != CPU and (kind is not self.kind or self.gpu not in (CPU, type_.gpu)):
            return super().capture(kind, value)

        capsule = kind.capsule(kind.detached(value))
        place = _core.describe_capsule(capsule)
        if place in self.references:
            self.references[place].loan.verify()
            return self.references[place].tracer
        if self.is_rehearsal:  # the function may have made its array anew
            contents = _contents_of(value)
            for known in reversed(self.references.values()):  # the body's own is the latest
                if known.type == type_ and _contents_of(known.loan.array) == contents:
                    return known.tracer
        if len(self.references) == MOST_ARGUMENTS:
            return super().capture(kind, value)
        self.gpu = max(self.gpu, type_.gpu)
        self.references[place] = Reference(add_input(self, type_), type_, kind.loan(value), capsule)
        return self.references[place].tracer


def _contents_of(array: Any) -> bytes:
    return _core.contents((kind_of(array) or NUMPY).host_copy(array))


def _type_of(constant: Constant) -> Type:
    _, shape, dtype, is_weak = constant.described
    return Type(shape, dtype, CPU, is_weak, is_movable=True, is_sized=constant.is_sized)


def _array_of(constant: Constant) -> Any:
    _, shape, dtype, _ = constant.described
    flat = _framework.active.bfloat16_array(constant.contents) if dtype == "bfloat16" else None
    if flat is None:
        flat = np.frombuffer(constant.contents, _host.dtype_named(dtype))
    return flat.reshape(shape)


def _is_triangular_mask(constant: Constant) -> bool:
    """Rewrites take an identity or such a mask for the structure of a matrix, not for data."""
    _, shape, dtype, _ = constant.described
    if len(shape) < 2 or shape[-1] != shape[-2] or shape[-1] < 2 or dtype == "bfloat16":
        return False
    array = _array_of(constant)
    if not ((array == 0) | (array == 1)).all():
        return False
    return not (np.tril(array, -1).any() and np.triu(array, 1).any())


class Family:
    """The recordings of one structure. Each has some of the constants, by position, as arguments.

    The first has none. A constant that has once differed from the first's is an argument from then
    on, so values that change at each call lead to one more plan.
    """

    def __init__(self, trace: Trace, outline: Outline) -> None:
        self.first = outline.contents
        self.changed: frozenset[int] = frozenset()
        self.variants: dict[Any, Recording] = {}
        self.bytes_in_each = sum(map(len, self.first)) + BYTES_IN_A_STEP * len(trace.tape)
        self.last_used = 0
        exponents = [
            (step.args[1][1], step.results[0][2])
            for step in _tape.inlined(trace.tape)[0]
            if step.function is _core.graph_apply and step.args[0] == "power"
        ]
        positions = {constant.described[0]: i for i, constant in enumerate(outline.constants)}
        self.exponents = {positions.get(var) for var, _ in exponents}
        self.integer_exponents = {positions.get(var) for var, of in exponents if "float" not in of}

    def _must_stay(self, i: int, constant: Constant) -> bool:
        if i in self.exponents and math.prod(constant.described[1]) == 1:
            return i in self.integer_exponents or _array_of(constant).item() in SIMPLE_POWERS
        return _is_triangular_mask(constant)

    def sort(self, constants: Sequence[Constant]) -> tuple[tuple[int, ...], Any]:
        """The constants that are to be arguments, and the key of that variant."""
        differing = [i for i, x in enumerate(constants) if x.contents != self.first[i]]
        if not differing:
            return (), None
        changed = self.changed = self.changed.union(differing)
        free = [i for i in sorted(changed) if not self._must_stay(i, constants[i])]
        arguments = tuple(free[:MOST_ARGUMENTS])
        staying = sorted(set(differing).difference(arguments))
        return arguments, (arguments, tuple([(i, constants[i].contents) for i in staying]))


_families: dict[Any, Family] = {}
_clock = itertools.count(1)


def _make_room() -> None:
    """Other threads may be changing the cache, so it is read from copies."""
    newest_first = sorted(_families.copy().items(), key=lambda item: -item[1].last_used)
    total = 0
    for count, (key, family) in enumerate(newest_first):
        for oldest in list(family.variants)[:-MOST_VARIANTS]:
            family.variants.pop(oldest, None)
        total += family.bytes_in_each * (1 + len(family.variants))
        if count and (count >= MOST_FAMILIES or total > MOST_BYTES):
            _families.pop(key, None)


def source_of(function: Callable[..., Any]) -> Any:
    """What closures of one definition share. Two definitions never share a family, so neither's
    constants become arguments on account of the other's."""
    innermost = inspect.unwrap(function)
    return getattr(innermost, "__code__", type(innermost))


def retrace(
    function: Callable[[Trace, list[Tracer]], Iterable[Any]],
    source: Any,
    kind: Kind,
    types: Sequence[Type],
) -> tuple[Recording, tuple[Any, ...]]:
    """Calls the function. Gives a recording of what it did, and the captured values that this takes
    after the function's own arguments."""
    gpu = max((type_.gpu for type_ in types), default=CPU)
    with Retrace(kind, gpu) as trace:
        arguments = [add_input(trace, type_) for type_ in types]
        results = trace.vars_of(function(trace, arguments))
        _core.graph_check(trace.graph)
    if trace.kind is not kind:  # whose derivatives need the custom rules to be recorded
        return retrace(function, source, trace.kind, types)
    references = trace.references.values()
    for reference in references:
        if not reference.loan.is_copy:
            reference.loan.verify()
    inputs = [x.variable for x in (*arguments, *(reference.tracer for reference in references))]
    types = (*types, *(reference.type for reference in references))
    trace.references = {}  # their tracers refer to the trace, and a cycle would keep the arrays

    outline = _tape.outline(trace.tape, inputs, results)
    # A recording names its lines when it fails, so the same work from other lines needs its own.
    key = source, kind, types, outline.structure, tuple([step.location for step in trace.tape])
    family = _families.get(key) or _families.setdefault(key, Family(trace, outline))
    family.last_used = next(_clock)
    positions, variant = family.sort(outline.constants)
    freed = [outline.constants[i] for i in positions]
    inputs += [constant.described[0] for constant in freed]

    def again(other: Trace, given: list[Tracer]) -> list[Tracer]:
        return other.replay(trace.tape, dict(zip(inputs, given, strict=True)), results)

    if not (recording := family.variants.get(variant)):
        recording = Recording(again, kind, (*types, *map(_type_of, freed)), keeps_tape=True)
        family.variants[variant] = recording
        _make_room()
    return recording, (*(reference.loan.array for reference in references), *map(_array_of, freed))
