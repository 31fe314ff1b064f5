"""custom_jvp and custom_vjp, with JAX's meanings. The graph applies the rules; this records them.

A rule may call its own function, whose rule would then be recorded in turn, without end. So each is
recorded only for as many derivatives as are being taken.
"""

import abc
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from lamina import _core, _framework, _nesting, _trace
from lamina._program import Program, Retraced, make_findable, positions
from lamina._tape import Vars
from lamina._trace import Mode, Trace, Tracer, copy_of
from lamina._trees import Tree, flatten, map_leaves

Function = Callable[..., Any]


def _zeros_like(value: Any) -> Any:
    return map_leaves(lambda x: _trace.apply("zeros_like", (x,))[0], value)


def _held(arg: Any) -> Any:
    """An argument that is not differentiated, though it may be traced."""
    if not any(type(x) is Tracer for x in flatten(arg)[0]):
        return arg
    return map_leaves(
        lambda x: _trace.apply("stop_gradient", (x,))[0] if type(x) is Tracer else x, arg
    )


def _pair(result: Any, message: str) -> tuple[Any, Any]:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(message)
    return result[0], result[1]


class _Call(NamedTuple):
    """The arguments of one call, within a trace."""

    trace: Trace
    statics: dict[int, Any]  # by position, in order
    tree: Tree  # of the others
    xs: list[Tracer]

    def others(self) -> Any:
        return self.tree.build(map(copy_of, self.xs))

    def with_held_statics(self) -> "_Call":
        return self._replace(statics={i: _held(arg) for i, arg in self.statics.items()})

    def record(self, f: Function, finish: Function) -> Any:
        """`finish(f(...))`, as the body of a call. Its traced leaves are that call's results."""

        def on_leaves(leaves: list[Tracer]) -> Any:
            args = list(self.tree.build(leaves))
            for i, arg in self.statics.items():
                args.insert(i, arg)
            return finish(f(*args))

        return _nesting.call(self.trace, _nesting.Callee(f, (), on_leaves, None), self.xs)

    def with_rule(
        self, ys: list[Tracer], rule: Function | None, is_vjp: bool, passes_tangents: bool = False
    ) -> list[Tracer]:
        """The ys, with a rule from what `custom_begin` gives to the leaves of the derivatives."""
        trace, values = self.trace, Vars()
        if not ys:
            return ys
        subjects = trace.vars_of(ys), trace.vars_of(self.xs)
        given = trace.add(_core.custom_begin, *subjects, is_vjp, passes_tangents)
        try:
            with trace.in_body():
                values = trace.vars_of(rule(given)) if rule else values
        except BaseException:
            with suppress(Exception):  # the graph's own error, which it keeps
                trace.add(_core.custom_end, values, len(ys), is_vjp)
            raise
        return trace.add(_core.custom_end, values, len(ys), is_vjp)


def _lifted(value: Any) -> Any:
    return map_leaves(copy_of, value)


class _Custom(abc.ABC):
    def __init__(self, fun: Function, nondiff_argnums: Iterable[int] = ()) -> None:
        if not callable(fun):
            raise TypeError(f"{type(self).__name__} takes a function, not {type(fun).__name__}")
        functools.update_wrapper(self, fun, updated=())
        self.fun, self.nondiff_argnums = fun, tuple(sorted(set(positions(nondiff_argnums))))
        self._name = f"{type(self).__name__} of {getattr(fun, '__name__', 'a function')}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _framework.active.is_compiling():
            return _framework.active.call_outside_graph(self.__call__, *args, **kwargs)
        args = self._by_position(args, kwargs)
        if not all(0 <= i < len(args) for i in self.nondiff_argnums):
            raise TypeError(
                f"{self._name}: nondiff_argnums is {self.nondiff_argnums}, "
                f"but there are {len(args)} arguments"
            )
        if (trace := _trace.current.trace) is None:
            return _program_of(self)(*args)
        statics = {i: args[i] for i in self.nondiff_argnums}
        leaves, tree = flatten(tuple([x for i, x in enumerate(args) if i not in statics]))
        return self._add(_Call(trace, statics, tree, [*map(copy_of, leaves)]))

    def __getstate__(self) -> dict[str, Any]:
        make_findable(self.fun)
        return vars(self)

    def _by_position(self, args: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = inspect.signature(self.fun).bind(*args, **kwargs)
        except ValueError:  # it has no signature
            if kwargs:
                raise TypeError(f"{self._name} takes no keyword arguments") from None
            return tuple(args)
        if not str(self.__module__).startswith("lamina."):  # whose `out` no rule would expect
            bound.apply_defaults()
        if unplaced := sorted(bound.kwargs.keys() & kwargs.keys()):
            raise TypeError(f"{self._name}: the argument {unplaced[0]} has no position")
        return bound.args

    @abc.abstractmethod
    def _add(self, call: _Call) -> Any: ...


def _program_of(custom: _Custom) -> Program:
    """Even a call that Lamina does not differentiate is traced, since a framework may."""
    recipe = functools.partial(_program_of, custom)
    return Retraced(custom, lambda i, *_: i in custom.nondiff_argnums, True, recipe)


class _OpenRule:
    """A custom_jvp's rule while it is recorded. A call there with the same arguments is the call
    that the rule is for, so it costs nothing and has a derivative of every order."""

    def __init__(
        self, custom: "custom_jvp", call: _Call, tree: Tree, results: list[Tracer]
    ) -> None:
        self._key, self._tree, self._results = self._key_of(custom, call), tree, results

    @staticmethod
    def _key_of(custom: "custom_jvp", call: _Call) -> Any:
        leaves, tree = flatten(call.statics)
        statics = [x.variable if type(x) is Tracer else (id(x),) for x in leaves]
        return custom, call.tree, call.trace.vars_of(call.xs), tree, statics

    def is_for(self, custom: "custom_jvp", call: _Call) -> bool:
        return bool(self._key == self._key_of(custom, call))

    def value(self) -> Any:
        return self._tree.build(map(copy_of, self._results))

    @contextmanager
    def within(self, trace: Trace) -> Iterator[None]:
        trace.rules.append(self)
        try:
            with trace.differentiated(*trace.modes[:-1]):
                yield
        finally:
            trace.rules.pop()


class custom_jvp(_Custom):
    """A function whose derivative, in both modes, is the rule that `defjvp` gives it.

    The arguments in `nondiff_argnums` reach it as they are, and have no derivative. It must not
    capture a value that is differentiated.
    """

    _jvp: Function | None = None

    def defjvp(self, jvp: Function) -> Function:
        """Sets the rule, `jvp(*nondiff_args, primals, tangents)`, which returns (value, tangent).

        The tangent must be linear in the tangents. The value must be the function's, which is used
        in its place. It returns the rule, and so serves as a decorator.
        """
        self._jvp = jvp
        return jvp

    def defjvps(self, *jvps: Function | None) -> None:
        """Sets the rule as a sum of `jvp(tangent, value, *primals)`, with one or None for each
        argument."""
        if self.nondiff_argnums:
            raise TypeError(f"{self._name}: defjvps cannot be used with nondiff_argnums")

        def jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
            value = self(*primals)
            sums, tree = flatten(_zeros_like(value))
            for rule, tangent in zip(jvps, tangents, strict=True):
                if rule:
                    term = tree.leaves_of(
                        rule(tangent, value, *primals), f"{self._name}: a tangent"
                    )
                    sums = [a + b for a, b in zip(sums, term, strict=True)]
            return value, tree.build(sums)

        self.defjvp(jvp)

    def _add(self, call: _Call) -> Any:
        if (jvp := self._jvp) is None:
            raise AttributeError(f"{self._name} has no rule; give it one with defjvp")
        for known in call.trace.rules:
            if known.is_for(self, call):
                return known.value()
        call = call.with_held_statics()
        ys, tree = flatten(call.record(self.fun, _lifted))

        def rule(given: list[Tracer]) -> list[Any]:
            tangents = call.tree.build(given[len(ys) :])
            with _OpenRule(self, call, tree, given[: len(ys)]).within(call.trace):
                result = jvp(*call.statics.values(), call.others(), tangents)
            value, tangent = _pair(result, f"{self._name}: the rule must return (value, tangent)")
            tree.leaves_of(value, f"{self._name}: the rule's value")
            return tree.leaves_of(tangent, f"{self._name}: the rule's tangent")

        return tree.build(call.with_rule(ys, rule if call.trace.modes else None, is_vjp=False))


def _with_zeros(cotangent: Any, x: Any) -> Any:
    """None, at any depth, stands for zeros."""
    if cotangent is None:
        return _zeros_like(x)
    if isinstance(x, dict) and isinstance(cotangent, dict) and x.keys() == cotangent.keys():
        return {key: _with_zeros(cotangent[key], x[key]) for key in x}
    if isinstance(x, tuple | list) and isinstance(cotangent, tuple | list):
        return [*map(_with_zeros, cotangent, x), *cotangent[len(x) :]]
    return cotangent


def _without_innermost_reverse(modes: Sequence[Mode]) -> list[Mode]:
    outwards = list(reversed(modes))
    outwards.remove(Mode.REVERSE)
    return outwards[::-1]


class custom_vjp(_Custom):
    """A function whose gradient is the rule that `defvjp` gives it. Forward mode refuses it.

    The arguments in `nondiff_argnums` reach it as they are, and have no gradient. It must not
    capture a value that is differentiated.
    """

    _vjp: tuple[Function, Function] | None = None

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """Sets the rule. Under a gradient, `fwd(*args)` is called in place of the function, and
        returns (value, residuals). Then `bwd(*nondiff_args, residuals, cotangent)` returns a tuple
        with a gradient, or None, for each other argument."""
        self._vjp = fwd, bwd

    def _add(self, call: _Call) -> Any:
        if self._vjp is None:
            raise AttributeError(f"{self._name} has no rule; give it one with defvjp")
        (fwd, bwd), trace, call = self._vjp, call.trace, call.with_held_statics()
        if Mode.REVERSE not in trace.modes:
            ys, tree = flatten(call.record(self.fun, _lifted))
            return tree.build(call.with_rule(ys, None, is_vjp=True))

        def with_residuals(result: Any) -> tuple[Any, Any]:
            value, residuals = _pair(result, f"{self._name}: fwd must return (value, residuals)")
            return _lifted(value), residuals

        def rule(cotangents: list[Tracer]) -> list[Any]:
            gradients = bwd(*call.statics.values(), residuals, tree.build(cotangents))
            gradients = _with_zeros(gradients, call.others()) if gradients is not None else None
            return call.tree.leaves_of(gradients, f"{self._name}: the result of bwd")

        passes_tangents = trace.modes[-1] is Mode.REVERSE
        with trace.differentiated(*_without_innermost_reverse(trace.modes)):
            value, residuals = call.record(fwd, with_residuals)
            ys, tree = flatten(value)
            return tree.build(call.with_rule(ys, rule, True, passes_tangents))
