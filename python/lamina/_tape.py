"""A tape: the calls that made a graph, from which it can be made again, compared or searched."""

import itertools
import struct
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lamina import _core

if TYPE_CHECKING:
    from lamina._core import Described


class Vars(tuple[int, ...]):
    """Values of a graph, among the arguments of a step."""


Location = tuple[str, int] | tuple[()]  # a file and a line of the user's, if there is one


class Step(NamedTuple):
    """A call of one of the extension's functions that add to a graph."""

    function: Callable[..., list["Described"]]
    args: tuple[Any, ...]
    results: list["Described"]
    location: Location


class Constant(NamedTuple):
    described: "Described"
    contents: bytes  # row-major
    is_sized: bool


class Outline(NamedTuple):
    """Equal in `structure` for two tapes that differ only in the contents of their constants."""

    structure: tuple[Any, ...]
    constants: list[Constant]

    @property
    def contents(self) -> list[bytes]:
        return [constant.contents for constant in self.constants]

    def is_like(self, other: "Outline") -> bool:
        return self.structure == other.structure and self.contents == other.contents


def outline(tape: Iterable[Step], inputs: Iterable[int], outputs: Iterable[int]) -> Outline:
    """Values are numbered in the order of their making. One from outside keeps its own number,
    which is larger than any of those."""
    numbers = {var: i for i, var in enumerate(inputs)}
    structure: list[Any] = []
    constants = []
    for function, args, results, _ in tape:
        if function is _core.graph_number or function is _core.graph_constant:
            is_number = function is _core.graph_number
            contents = struct.pack("d", args[0]) if is_number else _core.contents(args[0])
            is_sized = not is_number and args[2]
            constants.append(Constant(results[0], contents, is_sized))
            structure += results[0][1:], is_sized
        else:
            structure.append(function)
            structure += [tuple(map(numbers.get, x, x)) if type(x) is Vars else x for x in args]
        for result in results:
            numbers[result[0]] = len(numbers)
    structure.append(tuple([numbers.get(var, var) for var in outputs]))
    return Outline(tuple(structure), constants)


def _calls(tape: Sequence[Step]) -> dict[int, Sequence[Step]]:
    """The steps of each call, from its beginning to its end, by its first result."""
    calls, beginnings = {}, []
    for i, (function, _, results, _) in enumerate(tape):
        if function is _core.subgraph_begin:
            beginnings.append(i)
        elif function is _core.subgraph_end:
            calls[results[0][0] if results else -1] = tape[beginnings.pop() : i + 1]
    return calls


def inlined(tape: Sequence[Step], outputs: Iterable[int] = ()) -> tuple[list[Step], Vars]:
    """The tape as it would be if each call's steps stood in its place, and its outputs there.

    A value keeps its number where it is first made. Its copies in a repeated call are below -1.
    """
    if not (calls := _calls(tape)):
        return list(tape), Vars(outputs)
    names: dict[int, int] = {}
    spare_names = itertools.count(-2, -1)

    def renamed(values: Iterable[int]) -> Vars:
        return Vars([names.get(var, var) for var in values])

    steps, waiting = [], list(reversed(tape))
    while waiting:
        function, args, results, location = waiting.pop()
        made = [result[0] for result in results]
        if function is _core.subgraph_repeat:
            begin, *body, end = calls[args[0][0]]
            waiting += end._replace(results=results), *reversed(body), begin._replace(args=args)
        elif function is _core.subgraph_begin or function is _core.subgraph_end:
            names.update(zip(made, renamed(args[-1]), strict=True))
        else:
            args = tuple([renamed(x) if type(x) is Vars else x for x in args])
            names.update({var: next(spare_names) if var in names else var for var in made})
            results = [(names[var], shape, dtype, weak) for var, shape, dtype, weak in results]
            steps.append(Step(function, args, results, location))
    return steps, renamed(outputs)


def without_identities(tape: Iterable[Step], outputs: Iterable[int]) -> tuple[list[Step], Vars]:
    """Leaves out each +x. It is recorded for a Python integer alone, and changes no other value."""
    steps, names = [], dict[int, int]()

    def renamed(values: Iterable[int]) -> Vars:
        return Vars([names.get(var, var) for var in values])

    for step in tape:
        args = tuple([renamed(x) if type(x) is Vars else x for x in step.args])
        if step.function is _core.graph_apply and args[0] == "positive":
            names[step.results[0][0]] = args[1][0]
        else:
            steps.append(step._replace(args=args))
    return steps, renamed(outputs)


def without_prints(tape: Iterable[Step]) -> list[Step]:
    """Those in custom rules stay, since they come only when a derivative is taken."""
    steps, open_rules = [], 0
    for step in tape:
        open_rules += (step.function is _core.custom_begin) - (step.function is _core.custom_end)
        if open_rules or step.function is not _core.graph_print:
            steps.append(step)
    return steps


def for_forward_mode(tape: Sequence[Step]) -> list[Step]:
    """A tape that was recorded for gradients lets tangents through each custom_vjp, as a Hessian
    needs. This one refuses them, where it goes on to take no gradient of its own."""
    takers = _core.graph_vjp, _core.graph_jacobian
    last = max((i for i, step in enumerate(tape) if step.function in takers), default=-1)
    return [
        step._replace(args=(*step.args[:-1], False))
        if i > last and step.function is _core.custom_begin
        else step
        for i, step in enumerate(tape)
    ]


_OPENING = (
    _core.scan_begin,
    _core.while_begin,
    _core.branch_begin,
    _core.vmap_begin,
    _core.custom_begin,
)
_CLOSING = _core.scan_end, _core.while_end, _core.branch_end, _core.vmap_end, _core.custom_end
_NESTING: dict[Any, int] = dict.fromkeys(_OPENING, 1) | dict.fromkeys(
    (*_CLOSING, _core.scan_cancel), -1
)


def dependents(tape: Sequence[Step], xs: Iterable[int], ys: Iterable[int]) -> tuple[int, ...]:
    """The positions of the ys whose values may depend on the xs. A body counts as one step."""
    tape, ys = inlined(tape, ys)
    found, made, is_reached, depth = set(xs), list[int](), False, 0
    for function, args, results, _ in tape:
        is_reached |= any(type(x) is Vars and not found.isdisjoint(x) for x in args)
        made += [result[0] for result in results]
        if not (depth := depth + _NESTING.get(function, 0)):
            found.update(made if is_reached else ())
            made, is_reached = [], False
    return tuple([i for i, y in enumerate(ys) if y in found])


def _sources(tape: Iterable[Step]) -> dict[int, list[int]]:
    """For each value, those to which it may pass a cotangent."""
    sources: dict[int, list[int]] = defaultdict(list)
    carries: list[list[int]] = []  # of each loop or branch that is open
    subjects: list[list[int]] = []  # the ys and the xs of each custom rule that is open
    for function, args, results, _ in tape:
        made = [result[0] for result in results]
        if function is _core.scan_begin or function is _core.branch_begin:
            carries.append([])
        elif function is _core.while_begin:
            carries.append(made)
            sources.update({var: [x] for var, x in zip(made, args[2], strict=True)})
        elif function is _core.scan_cancel:
            carries.pop()
        elif function is _core.scan_bind:
            sources[made[0]] += args[0]
            carries[-1] += made if args[1] else []
        elif function in (_core.scan_end, _core.while_end, _core.branch_end):
            carried, outputs = carries.pop(), args[1 if function is _core.while_end else 0]
            for carry, following in zip(carried, outputs, strict=False):
                sources[carry].append(following)
            for result, source in zip(made, [*carried, *outputs[len(carried) :]], strict=True):
                sources[result].append(source)
        elif function is _core.vmap_begin or function is _core.vmap_end:
            given = next(x for x in args if type(x) is Vars)
            sources.update({var: [x] for var, x in zip(made, given, strict=True)})
        elif function is _core.graph_vjp:
            sources.update({var: [*args[0], *(args[1] or ())] for var in made})
        elif function in (_core.graph_jvp, _core.graph_jacobian, _core.graph_choose):
            sources.update({var: [v for x in args if type(x) is Vars for v in x] for var in made})
        elif function is _core.custom_begin:
            subjects.append([*args[0], *args[1]])
        elif function is _core.custom_end:
            used = [*subjects.pop(), *args[0]]
            sources.update({var: list(used) for var in made})
        elif function is _core.graph_apply and args[0] not in ("stop_gradient", "zeros_like"):
            sources.update({var: list(args[1]) for var in made})
    return sources


def _reached(
    starts: Iterable[int], edges: Mapping[int, list[int]], within: Container[int]
) -> set[int]:
    reached, waiting = set(), list(starts)
    while waiting:
        if (var := waiting.pop()) in within and var not in reached:
            reached.add(var)
            waiting += edges.get(var, ())
    return reached


def between(tape: Sequence[Step], xs: Mapping[int, str], ys: Iterable[int]) -> dict[int, str]:
    """The values through which a gradient may flow from the ys to the xs, with their dtypes."""
    tape, ys = inlined(tape, ys)
    dtypes = {var: dtype for step in tape for var, _, dtype, _ in step.results} | dict(xs)
    inexact = {var for var, dtype in dtypes.items() if "float" in dtype or "complex" in dtype}
    sources, users = _sources(tape), defaultdict(list)
    for var, its_sources in sources.items():
        for source in its_sources:
            users[source].append(var)
    return {var: dtypes[var] for var in _reached(xs, users, _reached(ys, sources, inexact))}
