"""A compiled function that is called within a trace, where it is one node with a body.

Its earlier traces are not used, since what it captures may have changed. Within one body of one
trace, it is called until it has recorded the same twice in a row. Then that recording is repeated,
for as long as the variables that the function names hold what they held.
"""

import functools
import gc
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from lamina import _core, _tape
from lamina._host import CPU
from lamina._kinds import kind_of
from lamina._loans import Loan
from lamina._tape import Step, Vars
from lamina._trace import Trace, Tracer, has_tracer
from lamina._trees import Tree, flatten

DEEPEST = 48  # a graph nests only so many bodies, so a deeper call is added in place

_CONTAINERS = (tuple, list, dict, CellType, MethodType, functools.partial)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _class_of(x: Any) -> type:
    return x if isinstance(x, type) else type(x)


class _Captures:
    """The objects that a function reaches through its variables and containers, and through the
    functions, classes and instances of its own module."""

    def __init__(self, function: Callable[..., Any], statics: Sequence[Any]) -> None:
        module, seen = getattr(function, "__module__", None), set()
        self.objects = [function, *statics]
        for x in self.objects:  # which grows
            if id(x) in seen:
                continue
            seen.add(id(x))
            if isinstance(x, FunctionType) and x.__module__ == module:
                self.objects += x.__closure__, x.__defaults__, x.__kwdefaults__
                self.objects += map(x.__globals__.get, _names_in(x.__code__))
            elif isinstance(x, _CONTAINERS) or _class_of(x).__module__ == module:
                self.objects += gc.get_referents(x)
            if callable(x):
                self.objects.append(getattr(x, "__wrapped__", None))
        self.vars = [x.variable for x in self.objects if type(x) is Tracer and x._is_current()]
        self.loans: list[Loan] = []

    def watch_arrays(self) -> bool:
        """Whether a write to any of them will now be seen. One on a GPU is too dear to watch."""
        arrays = {id(x): (kind, x) for x in self.objects if (kind := kind_of(x))}.values()
        if any(kind.gpu_of(x) != CPU for kind, x in arrays):
            return False
        with suppress(TypeError):  # for a dtype that Lamina cannot read
            self.loans = [kind.loan(x) for kind, x in arrays]
            return True
        return False

    def is_like(self, other: "_Captures") -> bool:
        return (
            self.vars == other.vars
            and [*map(id, self.objects)] == [*map(id, other.objects)]
            and not any(loan.has_changed() for loan in self.loans)
        )


class _Recorded(NamedTuple):
    steps: list[Step]  # from the call's beginning to its end
    leaves: list[Any]  # of the function's result; only the tracers are results of the call
    tree: Tree
    captures: _Captures | None = None  # once the call may be repeated

    @property
    def results(self) -> Vars:
        return Vars([result[0] for result in self.steps[-1].results])

    def build(self, results: list[Tracer]) -> Any:
        following = iter(results)
        return self.tree.build([next(following) if type(x) is Tracer else x for x in self.leaves])

    def outline(self) -> _tape.Outline:
        begin, *body, _ = self.steps
        return _tape.outline(body, [x[0] for x in begin.results], self.steps[-1].args[0])

    def is_like(self, other: "_Recorded") -> bool:
        ours, theirs = ([type(x) is Tracer or id(x) for x in r.leaves] for r in (self, other))
        return (self.tree, ours) == (other.tree, theirs) and self.outline().is_like(other.outline())

    def can_repeat(self, captures: _Captures) -> bool:
        """Not if a change to a traced value that it uses would go unseen; nor if an operation has
        no line of its own, and names that of the call."""
        begin, *rest = self.steps
        known = {result[0] for step in self.steps for result in step.results}.union(captures.vars)
        uses = (x for step in rest for x in step.args if type(x) is Vars)
        has_own_lines = all(step.location != begin.location for step in rest[:-1])
        return bool(self.results) and has_own_lines and all(map(known.issuperset, uses))


class Callee(NamedTuple):
    function: Callable[..., Any]
    statics: Sequence[Any]
    on_leaves: Callable[[list[Tracer]], Any]  # calls the function
    key: Hashable | None  # equal for calls that differ only in their leaves; None if none are


def _record(trace: Trace, callee: Callee, arguments: Vars) -> tuple[_Recorded, list[Tracer]]:
    start, name = len(trace.tape), str(getattr(callee.function, "__name__", ""))
    parameters = trace.add(_core.subgraph_begin, name, arguments)
    try:
        with trace.in_body():
            leaves, tree = flatten(callee.on_leaves(parameters))
        leaves = [trace.lift(x) if has_tracer([x]) else x for x in leaves]
        values = trace.vars_of([x for x in leaves if type(x) is Tracer])
    except BaseException:
        with suppress(Exception):  # the graph's own error, which it keeps
            trace.add(_core.subgraph_end, Vars())
        raise
    results = trace.add(_core.subgraph_end, values)
    return _Recorded(trace.tape[start:], leaves, tree), results


def call(trace: Trace, callee: Callee, leaves: list[Tracer]) -> Any:
    if trace.depth >= DEEPEST:
        return callee.on_leaves(leaves)
    arguments = trace.vars_of(leaves)
    key = callee.key, tuple([(x.shape, x.dtype_name, x.is_weak) for x in leaves])
    if callee.key is None or (last := trace.calls.get(key)) is None:
        recorded, results = _record(trace, callee, arguments)
        trace.calls.setdefault(key, recorded)
        return recorded.build(results)

    captures = _Captures(callee.function, callee.statics)
    if last.captures and last.captures.is_like(captures):
        return last.build(trace.add(_core.subgraph_repeat, last.results, arguments))
    is_watched = captures.watch_arrays()
    recorded, results = _record(trace, callee, arguments)
    if not (is_watched and recorded.is_like(last) and recorded.can_repeat(captures)):
        trace.calls[key] = None  # for good, as it is not the same each time
    else:
        trace.calls[key] = recorded._replace(captures=captures)
    return recorded.build(results)
