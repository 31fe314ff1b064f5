"""What the primitive calls: flat functions of arrays, and their derivatives and batches.

A front end says how to call, trace and lower its own kind of function. What is derived from one is
only a closure over it, which is traced if it comes to run: most are just transformed again.
"""

import abc
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import jax
from jax.core import ShapedArray
from jax.extend.core import no_effects

Avals = tuple[ShapedArray, ...]  # only their shapes, dtypes and weak types count
Positions = tuple[int, ...]  # among a function's arguments, or its results
Axes = tuple[int | None, ...]  # of each argument's batch
Flat = Callable[..., Sequence[Any]]
Kept = TypeVar("Kept")


def picked(values: Sequence[Any], positions: Iterable[int]) -> tuple[Any, ...]:
    return tuple([values[i] for i in positions])


def replaced(values: Iterable[Any], positions: Positions, others: Iterable[Any]) -> list[Any]:
    new = dict(zip(positions, others, strict=True))
    return [new.get(i, x) for i, x in enumerate(values)]


class Function(abc.ABC):
    """A function from arrays of fixed types to a list of them. It is hashed by identity."""

    transforms: Any  # a module whose `jvp`, `vjp` and `vmap` take it: jax, or Lamina's own
    effects: Any = no_effects  # JAX's. With any, a call is never dead.

    def __init__(self, name: str, avals: Iterable[Any], result_avals: Iterable[Any]) -> None:
        self.name = name
        self.avals: Avals = tuple(avals)
        self.result_avals: Avals = tuple(result_avals)
        self._kept: dict[Hashable, Any] = {}

    def __repr__(self) -> str:
        return self.name

    @abc.abstractmethod
    def __call__(self, *values: Any) -> Sequence[Any]:
        """Its results, for tracers of the sort that `derived` and `transforms` give."""

    @abc.abstractmethod
    def derived(self, flat: Flat, avals: Avals) -> "Function":
        """Traces a function that calls this one, as another of this kind."""

    @abc.abstractmethod
    def lower(self, ctx: Any, *operands: Any) -> Sequence[Any]:
        """Its MLIR lowering rule."""

    def run(self, *arrays: Any) -> Sequence[Any] | None:
        """Its results at once, outside any jit; or None, to have XLA compile a call of it."""
        return None

    def reached(self, xs: Positions) -> Positions:
        """The results that may depend on those arguments. Any other has no tangent or batch."""
        return tuple(range(len(self.result_avals)))

    def under_jvp(self, function: "Function", xs: Positions) -> tuple["Function", Positions]:
        """What gives the values beside tangents, and the results that have one. `function` is this
        one, or is derived from it."""
        return primal(function), function.reached(xs)

    def under_vmap(self, function: "Function", in_axes: Axes, avals: Avals) -> Positions:
        """Likewise, the results that have a batch, if the arguments with theirs are `avals`."""
        return function.reached(tuple([i for i, axis in enumerate(in_axes) if axis is not None]))

    def muted(self, *values: Any) -> Sequence[Any]:
        """As a call, but without its effects, since a derivative does the work again."""
        return self(*values)

    def kept(self, make: Callable[..., Kept], *args: Hashable) -> Kept:
        """`make(self, *args)`, made once. JAX's caches then know it again."""
        if (key := (make, args)) not in self._kept:
            self._kept[key] = make(self, *args)
        made: Kept = self._kept[key]
        return made


class _Derived(Function):
    def __init__(
        self, base: Function, name: str, avals: Iterable[Any], result_avals: Iterable[Any]
    ) -> None:
        super().__init__(name, avals, result_avals)
        self.base, self.transforms = base, base.transforms

    @functools.cached_property
    def traced(self) -> Function:
        return self.derived(self, self.avals)

    def derived(self, flat: Flat, avals: Avals) -> Function:
        return self.base.derived(flat, avals)

    def under_jvp(self, function: Function, xs: Positions) -> tuple[Function, Positions]:
        return self.base.under_jvp(function, xs)

    def under_vmap(self, function: Function, in_axes: Axes, avals: Avals) -> Positions:
        return self.base.under_vmap(function, in_axes, avals)

    def lower(self, ctx: Any, *operands: Any) -> Sequence[Any]:
        return self.traced.lower(ctx, *operands)

    def run(self, *arrays: Any) -> Sequence[Any] | None:
        return self.traced.run(*arrays)


class Pruned(_Derived):
    """Only some of the results."""

    def __init__(self, base: Function, ys: Positions) -> None:
        super().__init__(base, base.name, base.avals, picked(base.result_avals, ys))
        self.ys, self.effects = ys, base.effects

    def __call__(self, *values: Any) -> Sequence[Any]:
        return picked(self.base(*values), self.ys)

    def muted(self, *values: Any) -> Sequence[Any]:
        return picked(self.base.muted(*values), self.ys)

    def reached(self, xs: Positions) -> Positions:
        reached = self.base.reached(xs)
        return tuple([i for i, y in enumerate(self.ys) if y in reached])


class Primal(_Derived):
    """The function, as the value beside a derivative. Where a custom_vjp refuses tangents, this
    lets them through its forward pass, as a Hessian needs."""

    def __init__(self, base: Function) -> None:
        super().__init__(base, base.name, base.avals, base.result_avals)
        self.traced, self.effects = base, base.effects

    def __call__(self, *values: Any) -> Sequence[Any]:
        return self.base(*values)

    def muted(self, *values: Any) -> Sequence[Any]:
        return tuple(self.transforms.vjp(self.base.muted, *values)[0])

    def reached(self, xs: Positions) -> Positions:
        return self.base.reached(xs)


def _with_axis(aval: ShapedArray, axis: int | None, size: int) -> ShapedArray:
    shape = aval.shape if axis is None else (*aval.shape[:axis], size, *aval.shape[axis:])
    return ShapedArray(shape, aval.dtype, aval.weak_type)


class Batched(_Derived):
    """For each item along those axes of the arguments. A result has them first, if it has any."""

    def __init__(self, base: Function, in_axes: Axes, size: int) -> None:
        with_axis = functools.partial(_with_axis, size=size)
        avals = tuple(map(with_axis, base.avals, in_axes))
        mapped = base.under_vmap(base, in_axes, avals)
        out_axes = tuple([0 if i in mapped else None for i in range(len(base.result_avals))])
        results = map(with_axis, base.result_avals, out_axes)
        super().__init__(base, f"vmap({base})", avals, results)
        self.in_axes, self.out_axes, self.effects = in_axes, out_axes, base.effects

    def _mapped(self, flat: Flat, values: Sequence[Any]) -> Sequence[Any]:
        mapped = self.transforms.vmap(lambda *item: tuple(flat(*item)), self.in_axes, self.out_axes)
        return tuple(mapped(*values))

    def __call__(self, *values: Any) -> Sequence[Any]:
        return self._mapped(self.base, values)

    def muted(self, *values: Any) -> Sequence[Any]:
        return self._mapped(self.base.muted, values)

    def reached(self, xs: Positions) -> Positions:
        return self.base.reached(xs)


class _Derivative(_Derived):
    """Of the results `ys` by the arguments `xs`. It takes all the arguments, and then its seeds."""

    def __init__(
        self, base: Function, name: str, xs: Positions, ys: Positions, seeds: Avals, gives: Avals
    ) -> None:
        super().__init__(base, f"{name}({base})", (*base.avals, *seeds), gives)
        self.xs, self.ys = xs, ys

    def _parts(self, values: Sequence[Any]) -> tuple[Flat, tuple[Any, ...], tuple[Any, ...]]:
        """The function from the xs to the ys, the point, and the seeds."""
        args, seeds = values[: len(self.base.avals)], values[len(self.base.avals) :]

        def restricted(*moved: Any) -> tuple[Any, ...]:
            return picked(self.base.muted(*replaced(args, self.xs, moved)), self.ys)

        return restricted, picked(args, self.xs), tuple(seeds)


class Tangent(_Derivative):
    """To the tangents of the ys, from those of the xs."""

    def __init__(self, base: Function, xs: Positions, ys: Positions) -> None:
        super().__init__(base, "jvp", xs, ys, picked(base.avals, xs), picked(base.result_avals, ys))

    def __call__(self, *values: Any) -> Sequence[Any]:
        return tuple(self.transforms.jvp(*self._parts(values))[1])

    def reached(self, xs: Positions) -> Positions:
        sources = (*range(len(self.base.avals)), *self.xs)
        reached = self.base.reached(tuple(sorted(set(picked(sources, xs)))))
        return tuple([i for i, y in enumerate(self.ys) if y in reached])


class Pullback(_Derivative):
    """To the cotangents of the xs, from those of the ys."""

    def __init__(self, base: Function, xs: Positions, ys: Positions) -> None:
        super().__init__(base, "vjp", xs, ys, picked(base.result_avals, ys), picked(base.avals, xs))

    def __call__(self, *values: Any) -> Sequence[Any]:
        restricted, point, cotangents = self._parts(values)
        return tuple(self.transforms.vjp(restricted, *point)[1](cotangents))


def primal(function: Function) -> Function:
    return function if isinstance(function, Primal | _Derivative) else function.kept(Primal)


def pruned(function: Function, ys: Positions) -> Function:
    """A tangent stays one, so that it is transposed by its function's own reverse rules."""
    if isinstance(function, Tangent):
        return function.base.kept(Tangent, function.xs, picked(function.ys, ys))
    return function.kept(Pruned, ys)


def inexact(avals: Avals, positions: Iterable[int]) -> Positions:
    return tuple([i for i in positions if jax.dtypes.issubdtype(avals[i].dtype, jax.numpy.inexact)])
