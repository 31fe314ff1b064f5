"""Whether a function's results can be put together from its results on chunks of a batch.

The function is traced at several lengths of the batch, which shows where each value has the batch
as an axis. Then each value gets a role from those of its inputs: by `_roles` for an operation, and
here for constants, gradients, control flow and vmaps. A fault matters only if it reaches a result.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lamina import _core, _host, _tape
from lamina._host import CPU
from lamina._recording import Type, add_input
from lamina._tape import Step, Vars
from lamina._trace import Trace, Tracer
from lamina.dask._roles import (
    FINISHED_SUM,
    MIXING,
    NUMBER,
    POSITION,
    PRIOR,
    WHOLE_BATCH,
    Role,
    Roles,
    Value,
    described_type,
)


class Sample(NamedTuple):
    """The function, as it was traced at one length."""

    length: int
    tape: list[Step]
    inputs: dict[int, Type]
    results: Vars
    result_types: list[Type]


LONGEST_CONSTANT = 1 << 18  # a function that makes one as long as the batch is traced up to this

WORK = (
    "it does different work at different lengths of the batch; "
    "write it for whole arrays, with no Python loop over the batch and no test of its length"
)


def sample_of(
    function: Callable[[Trace, list[Tracer]], Iterable[Any]], types: Sequence[Type], length: int
) -> Sample:
    with Trace() as trace:
        inputs = [add_input(trace, type_) for type_ in types]
        results = [trace.lift(y) for y in function(trace, inputs)]
        _core.graph_check(trace.graph)
    by_var = {x.variable: type_ for x, type_ in zip(inputs, types, strict=True)}
    result_types = [Type(y.shape, y.dtype_name, CPU) for y in results]
    tape, outputs = _tape.inlined(trace.tape, trace.vars_of(results))
    return Sample(length, tape, by_var, outputs, result_types)


_BEGINNINGS = (
    _core.scan_begin,
    _core.vmap_begin,
    _core.custom_begin,
    _core.while_begin,
    _core.branch_begin,
)
_ENDS = (
    _core.scan_end,
    _core.scan_cancel,
    _core.vmap_end,
    _core.custom_end,
    _core.while_end,
    _core.branch_end,
)


class _Scope(NamedTuple):
    """The steps of a loop, a branch, a vmap or a custom rule."""

    begin: tuple[Step, ...]
    body: list["tuple[Step, ...] | _Scope"]
    end: tuple[Step, ...]


def _nested(steps: Iterator[tuple[Step, ...]]) -> tuple[list[Any], tuple[Step, ...]]:
    """The steps up to the end of the scope that they are in, and that end."""
    body: list[Any] = []
    for step in steps:
        if step[0].function in _ENDS:
            return body, step
        body.append(_Scope(step, *_nested(steps)) if step[0].function in _BEGINNINGS else step)
    return body, ()


def _wiring(sample: Sample) -> list[Any]:
    """The tape without its shapes, constants and parameters."""
    made = [*sample.inputs, *(result[0] for step in sample.tape for result in step.results)]
    numbers = {var: i for i, var in enumerate(made)}
    wiring: list[Any] = [[numbers[var] for var in sample.results]]
    for function, args, results, _ in sample.tape:
        name = args[0] if function is _core.graph_apply else function
        wiring += name, [[numbers[var] for var in x] for x in args if type(x) is Vars]
        wiring.append([(len(shape), dtype) for _, shape, dtype, _ in results])
    return wiring


class _Analysis(Roles):
    """A step is here a tuple of the samples' own. Values go by the first sample's numbers."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        types = zip(*(sample.inputs.values() for sample in samples), strict=True)
        inputs = [Value(each) for each in types]
        values = {
            var: x._replace(role=Role.ROWS) if x.axes else x
            for var, x in zip(samples[0].inputs, inputs, strict=True)
        }
        super().__init__([sample.length for sample in samples], values)
        self.tape = samples[0].tape
        self._follow(_nested(zip(*(sample.tape for sample in samples), strict=True))[0])

    def _follow(self, steps: list[Any]) -> None:
        rules: dict[Any, Callable[[Any], list[Value]]] = {
            _core.graph_number: self._constant,
            _core.graph_constant: self._constant,
            _core.graph_apply: self._operation,
            _core.graph_choose: self._choice,
            _core.graph_vjp: self._gradients,
            _core.graph_jvp: functools.partial(self._within_an_entry, "jvp"),
            _core.graph_jacobian: functools.partial(self._within_an_entry, "a Jacobian"),
        }
        scopes: dict[Any, Callable[[_Scope], list[Value]]] = {
            _core.scan_end: self._loop,
            _core.while_end: self._while_loop,
            _core.branch_end: self._branch,
            _core.vmap_end: self._mapped,
            _core.custom_end: functools.partial(self._scope_within_an_entry, "a custom derivative"),
        }
        for step in steps:
            if isinstance(step, _Scope):
                if step.end[0].function is not _core.scan_cancel:
                    self._name(step.end, scopes[step.end[0].function](step))
            elif step[0].function not in (_core.scan_bind, _core.graph_print):
                self._name(step, rules[step[0].function](step))

    def _name(self, step: tuple[Step, ...], values: list[Value]) -> None:
        self.values.update(zip((result[0] for result in step[0].results), values, strict=True))

    def _constant(self, step: tuple[Step, ...]) -> list[Value]:
        y = Value(tuple(described_type(each.results[0]) for each in step))
        is_number = step[0].function is _core.graph_number
        contents = [
            np.float64(each.args[0]).tobytes() if is_number else _core.contents(each.args[0])
            for each in step
        ]
        if y.axes:
            y, axis = self.as_rows(y), y.axes[0]
            if y.fault or not all(contents):
                return [y]
            before = math.prod(y.types[0].shape[:axis])
            entries = [
                np.frombuffer(data, np.uint8).reshape(before, length, -1)
                for data, length in zip(contents, self.lengths, strict=True)
            ]
            is_uniform = all((each == entries[0][:, :1]).all() for each in entries)
            return [y if is_uniform else y._replace(fault=POSITION)]
        if len(set(contents)) == 1:
            return [y._replace(is_zero=not contents[0].strip(b"\0"))]

        # A multiple of the length is a sum of equal terms.
        dtype = _host.dtype_named(y.types[0].dtype)
        terms = [np.frombuffer(x, dtype) / n for x, n in zip(contents, self.lengths, strict=True)]
        if np.allclose(terms, terms[0], rtol=8 * np.finfo(terms[0].dtype).eps, atol=0):
            return [y._replace(role=Role.SUM)]
        return [y._replace(fault=NUMBER)]

    def _operation(self, step: tuple[Step, ...]) -> list[Value]:
        name, variables = step[0].args[:2]
        return self.applied(name, variables, [each.args[2] for each in step])

    def _gradients(self, step: tuple[Step, ...]) -> list[Value]:
        """Those of the total of each y times its cotangent."""
        ys, cotangents, xs = step[0].args
        everywhere = [()] * len(step)
        terms = [self.values[y] for y in ys]
        if cotangents is not None:
            pairs = zip(ys, cotangents, strict=True)
            terms = [self.applied("multiply", pair, everywhere)[0] for pair in pairs]
        fault = next((term.fault for term in terms if term.fault), "")
        priors = {var for term in terms for var in term.priors}
        for factors in filter(None, (ys, cotangents)):
            priors |= {
                x for x, term in zip(factors, terms, strict=True) if term.role is Role.SHARED
            }
        is_shared = all(term.role is Role.SHARED for term in terms)

        def gradient(var: int) -> Value:
            x = self.values[var]
            y = Value(x.types, x.role, x.run, fault=x.fault or fault)
            if x.role is Role.SUM:
                return y._replace(fault=FINISHED_SUM.format("a gradient"))
            if x.role is Role.ROWS or is_shared:
                return y
            has_prior = priors and _tape.between(self.tape, {var: x.types[0].dtype}, priors)
            return y._replace(role=Role.SUM, priors=frozenset(priors if has_prior else ()))

        return list(map(gradient, xs))

    def _within_an_entry(
        self, name: str, step: tuple[Step, ...], *others: tuple[Step, ...]
    ) -> list[Value]:
        """The results of a step that is followed only if it sees nothing of the batch."""
        lists = [x for each in (step, *others) for x in each[0].args if type(x) is Vars]
        xs = [self.values[var] for variables in lists for var in variables]
        fault = next((x.fault for x in xs if x.fault), "")
        if not fault and any(x.role is not Role.SHARED for x in xs):
            fault = WHOLE_BATCH.format(name)
        return [Value(types, fault=fault) for types in _types_of(step)]

    def _scope_within_an_entry(self, name: str, scope: _Scope) -> list[Value]:
        self._name(scope.begin, self._within_an_entry(name, scope.begin))
        self._follow(scope.body)
        return self._within_an_entry(name, scope.end, scope.begin)

    def _while_loop(self, loop: _Scope) -> list[Value]:
        results = self._scope_within_an_entry("while_loop", loop)
        has_one_bound = len({each.args[1] for each in loop.begin}) == 1
        return results if has_one_bound else [y._replace(fault=NUMBER) for y in results]

    def _branch(self, branch: _Scope) -> list[Value]:
        """Its condition counts where its results are chosen."""
        self._follow(branch.body)
        return [self.values[var] for var in branch.end[0].args[0]]

    def _choice(self, step: tuple[Step, ...]) -> list[Value]:
        return self.applied("where", step[0].args[0], [()] * len(step))

    def _loop(self, loop: _Scope) -> list[Value]:
        """Follows the body until the carries are as they have been before."""
        steps = [step[0] for step in loop.body if not isinstance(step, _Scope)]
        bindings = [step for step in steps if step.function is _core.scan_bind]
        carries = {x.results[0][0]: self.values[x.args[0][0]] for x in bindings if x.args[1]}
        sliced = {x.results[0][0]: self.values[x.args[0][0]] for x in bindings if not x.args[1]}
        lengths = {type_.shape[0] for x in sliced.values() for type_ in x.types}
        lengths = lengths or {each.args[0] for each in loop.begin}
        if len(lengths) > 1:
            return [Value(each, fault=MIXING.format("scan")) for each in _types_of(loop.end)]
        [length], outputs = lengths, loop.end[0].args[0]
        for var, x in sliced.items():
            self.values[var] = _reshaped(x, lambda shape: shape[1:])

        states, stacked = [list(carries.values())], []
        while len(states) <= max(length, 1) and states[-1] not in states[:-1]:
            self.values.update(zip(carries, states[-1], strict=True))
            self._follow(loop.body)
            states.append([self.values[var] for var in outputs[: len(carries)]])
            stacked.append([self.values[var] for var in outputs[len(carries) :]])
        if length >= len(states):
            start = states.index(states[-1])
            last = states[start + (length - start) % (len(states) - 1 - start)]
        else:
            last = states[length]
        ys = map(self._joined, outputs[len(carries) :], zip(*stacked, strict=True))
        return [*last, *(_reshaped(y, lambda shape: (length, *shape)) for y in ys)]

    def _mapped(self, vmap: _Scope) -> list[Value]:
        """Along any axis but the batch's, an item has the role of its array."""
        _, arguments, axes = vmap.begin[0].args
        xs, values = [self.values[var] for var in arguments], vmap.end[0].args[0]
        sizes = {each.args[0] for each in vmap.begin}
        sizes = {type_.shape[axes[0]] for type_ in xs[0].types} if xs else sizes
        items = zip(xs, _types_of(vmap.begin), strict=True)
        if len(sizes) > 1:
            self._name(vmap.begin, [Value(types, fault=x.fault) for x, types in items])
        else:
            self._name(vmap.begin, [x._replace(types=types) for x, types in items])
        self._follow(vmap.body)

        results = []
        for var, axis, types in zip(values, vmap.end[0].args[1], _types_of(vmap.end), strict=True):
            y = self.values[var]._replace(types=types)
            results.append(self._of_entries(xs, y) if len(sizes) > 1 and axis is not None else y)
        return results

    def _of_entries(self, xs: Sequence[Value], y: Value) -> Value:
        """A result of a vmap along the batch. Within it one entry is all that there is, so it must
        see nothing else of the batch."""
        runs = {x.run for x in xs}
        if y.fault:
            return y
        if y.role is Role.SUM:
            return y._replace(fault=FINISHED_SUM.format("vmap"))
        if y.role is Role.ROWS or len(runs) > 1:
            return y._replace(fault=MIXING.format("vmap"))
        return self.as_rows(Value(y.types), *runs)

    def _joined(self, var: int, steps: Sequence[Value]) -> Value:
        """What a variable is at different steps is broadcast to one type, as in a sum."""
        earlier, (whole, *rest) = -1, steps  # no variable has that number
        for step in rest:
            self.values[earlier], self.values[var] = whole, step
            [whole] = self.applied("add", (earlier, var), [()] * len(self.lengths))
            if earlier in whole.priors:
                whole = whole._replace(priors=whole.priors - {earlier} | {var})
        return whole


def _types_of(step: tuple[Step, ...]) -> list[tuple[Type, ...]]:
    """For each result, its type at each length."""
    return list(zip(*(map(described_type, each.results) for each in step), strict=True))


def _reshaped(x: Value, change: Callable[[tuple[int, ...]], tuple[int, ...]]) -> Value:
    return x._replace(types=tuple(Type(change(t.shape), t.dtype, CPU) for t in x.types))


def _constant_shapes(sample: Sample) -> list[tuple[int, ...]]:
    return [step.results[0][1] for step in sample.tape if step.function is _core.graph_constant]


def faults_of(
    samples: Sequence[Sample], sample_at: Callable[[int], Sample], sizes: Sequence[int]
) -> list[str]:
    """For each result, why it would depend on the chunks, or "". Starts from two samples at lengths
    above 1, and takes others at the chunks' `sizes` and at the whole batch's."""
    first, second = samples
    wiring, whole = _wiring(first), sum(sizes)
    if _constant_shapes(first) != _constant_shapes(second):
        whole = min(whole, LONGEST_CONSTANT)
    others = sorted({*sizes, whole} - {0, first.length, second.length})
    alike = [first]
    for sample in itertools.chain([second], map(sample_at, others)):
        if _wiring(sample) != wiring:
            return [WORK] * len(first.results)
        alike.append(sample)

    values = _Analysis(alike).values
    results = [values[var] for var in first.results]
    return [
        y.fault or (PRIOR if y.priors or (y.role is Role.SHARED and not y.is_zero) else "")
        for y in results
    ]
