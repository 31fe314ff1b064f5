"""What an operation makes of values that are computed from one chunk of a batch.

Whatever no rule allows is a fault, which passes to all that is computed from it.
"""

import enum
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from lamina import _core
from lamina._host import CPU
from lamina._recording import Type, add_input
from lamina._trace import Trace


class Role(enum.Enum):
    SHARED = enum.auto()  # the same for every chunk
    ROWS = enum.auto()  # along one axis, each entry of the batch has results of its own
    SUM = enum.auto()  # the chunks' values add up to the whole batch's


class Value(NamedTuple):
    types: tuple[Type, ...]  # at each length
    role: Role = Role.SHARED
    run: int = 1  # of rows: how many neighbours along the axis belong to one entry of the batch
    priors: frozenset[int] = frozenset()  # of a sum: the shared values that were added to it
    is_zero: bool = False
    fault: str = ""

    @property
    def axes(self) -> list[int]:
        """Those whose extents change with the length."""
        extents = zip(*(type_.shape for type_ in self.types), strict=True)
        return [axis for axis, each in enumerate(extents) if len(set(each)) > 1]


# The faults, each with its remedy.
LENGTH = "it uses the batch's length; pass the length of the whole batch as a number"
NUMBER = (
    "it uses a number that changes with the batch's length, or from call to call; "
    "pass that as an argument, such as the length of the whole batch"
)
POSITION = "it makes an array that varies along the batch; pass that as a Dask array"
PRIOR = (
    "a term that does not come from the batch, such as a prior, would count once for each chunk; "
    "leave it out, and add it to the result"
)
MEAN = "it takes a mean over the batch; take the sum, and divide by the length of the whole batch"
REDUCTION = (
    "it takes {0} over the batch; return each entry's value from map_chunks, "
    "and reduce those with Dask"
)
MIXING = (
    "{0} goes along the batch, so one entry's result depends on the others or on its place; "
    "do that to the Dask array, before or after"
)
WHOLE_BATCH = "{0} is applied to the whole batch; write it for one entry, under vmap"
FINISHED_SUM = (
    "{0} needs a finished sum over the batch; compute that with sum_chunks first, "
    "and then use it or pass it as an argument"
)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# What keeps the sum of its inputs' chunks a sum. A product does so for one factor at a time, and
# but for einsum may have an addend as its third input.
_REARRANGING = _names(
    "reshape transpose matrix_transpose broadcast_to expand_dims slice select diagonal concatenate "
    "stack astype identity stop_gradient to_device to_host "
    "swapaxes moveaxis squeeze flip roll tile repeat"
)
_LINEAR = _REARRANGING | _names(
    "add subtract negative sum mean tril triu extractdiag makediag extracttrian maketrian trace"
)
_EINSUMS = _names("einsum einsum_labels")
_PRODUCTS = _EINSUMS | _names("dot matmul matvec vecdot outer tensordot gemm gemm2 gemv ger dotu")
_SOLVES = _names("solve solve_triangular cho_solve lstsq trsm trmm")
_LINEAR_IN = {
    "divide": (0,),
    "take": (0,),
    "take_along_axis": (0,),
    "index": (0,),
    "slice_set": (0, 1),
    "index_set": (0, 1),
    "index_add": (0, 1),
    "where": (1, 2),
}

# Their first parameter is the axis, or the axes, of their first input that they index.
_INDEXING = _names(
    "slice take take_along_axis index slice_set index_set index_add index_min index_max"
)

# How many last axes an operation mixes. Any that is not here is taken to work on matrices.
_REDUCTIONS = _names(
    "sum prod mean var std max min argmax argmin all any count_nonzero logsumexp vector_norm"
)
_ALONG_AN_AXIS = _names("cumulative_sum cumulative_prod diff sort argsort")
_ENTRYWISE = _names(
    "negative abs sign sqrt exp expm1 log log1p tanh sin cos isnan logical_not add subtract "
    "multiply divide power maximum minimum equal not_equal less less_equal greater greater_equal "
    "logical_and logical_or logical_xor where positive square reciprocal pow floor ceil trunc rint "
    "real imag conj angle "
    "round clip copysign nextafter signbit isinf isfinite floor_divide remainder fmod cbrt hypot "
    "exp2 log2 log10 logaddexp tan asin acos atan atan2 sinh cosh asinh acosh atanh erf erfc "
    "gammaln digamma expit logit xlogy bitwise_and bitwise_or bitwise_xor bitwise_invert "
    "bitwise_left_shift bitwise_right_shift"
)
_CORE_RANKS = {
    **dict.fromkeys(_ENTRYWISE | _REARRANGING | _REDUCTIONS | _PRODUCTS | {"syrk"}, 0),
    "cross": 0,
    "kron": 0,
    "makediag": 1,
    "maketrian": 1,
    "conv2d": 3,
}


def described_type(described: "_core.Described") -> Type:
    _, shape, dtype, is_weak = described
    return Type(shape, dtype, CPU, is_weak and not shape)


@functools.lru_cache(1 << 14)
def _inferred(name: str, inputs: tuple[Type, ...], params: tuple[Any, ...]) -> list[Type]:
    with Trace() as trace:
        given = trace.vars_of([add_input(trace, type_) for type_ in inputs])
        return list(map(described_type, _core.graph_apply(trace.graph, name, given, params, False)))


def _accepts(name: str, inputs: Sequence[Type], params: tuple[Any, ...]) -> bool:
    try:
        _inferred(name, tuple(inputs), params)
    except ValueError:
        return False
    return True


def _are_aligned(name: str, inputs: Sequence[Value], params: tuple[Any, ...]) -> bool:
    """Whether a product pairs each entry of the batch with itself, and not with every other. Then
    two operands cannot differ in length, even if the rest are broadcast."""
    rows = [i for i, x in enumerate(inputs) if x.role is Role.ROWS]

    def with_extents(extents: dict[int, int]) -> list[Type]:
        types = [x.types[0] for x in inputs]
        for i in rows:
            shape = list(types[i].shape)
            shape[inputs[i].axes[0]] = extents.get(i, 1)
            types[i] = types[i]._replace(shape=tuple(shape))
        return types

    return all(
        _accepts(name, with_extents({rows[0]: 2, i: 2}), params)
        and not _accepts(name, with_extents({rows[0]: 2, i: 3}), params)
        for i in rows[1:]
    )


def _mixed_axes(name: str, position: int, rank: int, params: tuple[Any, ...]) -> Sequence[int]:
    """Those of an input along which entries may meet, or be told apart, though the axis stays."""
    if name in ("flip", "roll"):
        return range(rank) if params[-1] is None else [axis % rank for axis in params[-1]]
    if name in _INDEXING and position == 0:
        axes = params[0] if isinstance(params[0], tuple) else (params[0] or 0,)
        return [axis % rank for axis in axes]
    if name in _INDEXING:
        return range(rank) if position > 1 and name != "index" else []
    if name in _ALONG_AN_AXIS:
        return [params[0] % rank]
    if name == "softmax":
        return range(rank) if params[0] is None else [axis % rank for axis in params[0]]
    if name in ("searchsorted", "isin"):
        is_table = position == (name == "isin")
        return range(rank if is_table else 0)
    if name == "diagonal":
        return [axis % rank for axis in params[1:]]
    if name in _SOLVES and position == 1 and rank > 1:
        is_on_right = name in ("trsm", "trmm") and params[2]
        return [rank - 1 if is_on_right else rank - 2]
    return range(rank - _CORE_RANKS.get(name, 2), rank)


def _adds_by_rows(xs: Sequence[Value]) -> bool:
    """Whether the inputs of an index_add have each entry of the batch add terms of its own."""
    places = {(x.axes[0] - len(x.types[0].shape), x.run) for x in xs[2:] if x.role is Role.ROWS}
    runs = {x.run for x in xs if x.role is Role.ROWS}
    return len(places) == len(runs) == 1 and all(x.role is not Role.SUM for x in xs[1:])


def _gives_zero(name: str, xs: Sequence[Value]) -> bool:
    """A gradient may be taken with respect to an identity, so that counts as no zero."""
    if name in _PRODUCTS | {"multiply"} and len(xs) == 2:
        return any(x.is_zero for x in xs)
    return name in _LINEAR - {"identity"} and all(x.is_zero for x in xs)


def _run_after_reshape(x: Value, y: Value, length: int) -> int:
    """0 unless each entry of the batch keeps whole runs along y's axis."""
    (before, *_), (after, *_) = x.types, y.types
    stride = x.run * math.prod(before.shape[x.axes[0] + 1 :])
    run, rest = divmod(stride, max(math.prod(after.shape[y.axes[0] + 1 :]), 1))
    return run if run and not rest and after.shape[y.axes[0]] % (run * length) == 0 else 0


class Roles:
    """The values of a function's variables, as traced at these lengths of the batch."""

    def __init__(self, lengths: Sequence[int], values: dict[int, Value]) -> None:
        self.lengths, self.values = lengths, values

    def as_rows(self, y: Value, run: int = 0) -> Value:
        """y, if the batch is one of its axes, whole or repeated. Without a `run`, any will do."""
        if len(y.axes) != 1:
            return y._replace(fault=LENGTH)
        extents = [type_.shape[y.axes[0]] for type_ in y.types]
        repeats = extents[0] // self.lengths[0]
        if extents != [repeats * length for length in self.lengths]:
            return y._replace(fault=LENGTH)
        return y._replace(role=Role.ROWS, run=run or repeats)

    def applied(self, name: str, variables: Sequence[int], params: list[Any]) -> list[Value]:
        """The results of an operation, given its parameters at each length."""
        xs = [self.values[var] for var in variables]
        types = [_inferred(name, tuple(x.types[i] for x in xs), at) for i, at in enumerate(params)]
        ys = [Value(each) for each in zip(*types, strict=True)]
        if name == "zeros_like":
            return [self.as_rows(y) if y.axes else y._replace(is_zero=True) for y in ys]
        if fault := next((x.fault for x in xs if x.fault), ""):
            return [y._replace(fault=fault) for y in ys]
        if name == "slice" and all(
            at[1:] == (0, type_.shape[at[0]], 1)
            for at, type_ in zip(params, xs[0].types, strict=True)
        ):
            return xs
        if len(set(params)) > 1 and name not in ("reshape", "broadcast_to"):
            return [y._replace(fault=LENGTH) for y in ys]

        roles = {x.role for x in xs}
        if Role.ROWS in roles:
            return [self._of_rows(name, variables, params[0], y) for y in ys]
        if Role.SUM in roles:
            return [self._of_sums(name, variables, y) for y in ys]
        if any(y.axes for y in ys):
            return [
                self.as_rows(y) if name == "broadcast_to" else y._replace(fault=LENGTH) for y in ys
            ]
        return [y._replace(is_zero=_gives_zero(name, xs)) for y in ys]

    def _of_rows(self, name: str, variables: Sequence[int], params: Any, y: Value) -> Value:
        xs = [self.values[var] for var in variables]
        rows = {i: x for i, x in enumerate(xs) if x.role is Role.ROWS}
        first = next(iter(rows.values()))
        if name == "index_add" and not y.axes and y.types[0].dtype != "bool" and _adds_by_rows(xs):
            return y._replace(role=Role.SUM, priors=self._priors(variables[:1]))
        addends = variables[2:] if name in _PRODUCTS - _EINSUMS and not y.axes else ()
        if any(x.role is Role.SUM for x in xs[: len(xs) - len(addends)]):
            return y._replace(fault=FINISHED_SUM.format(name))

        mixed = y._replace(fault=MIXING.format(name))
        if (
            any(
                x.axes[0] in _mixed_axes(name, i, len(x.types[0].shape), params)
                for i, x in rows.items()
            )
            or any(x.run != first.run for x in rows.values())
            or (name in _PRODUCTS and not _are_aligned(name, xs, params))
        ):
            return mixed
        if not y.axes:
            if name in _PRODUCTS | {"sum", "syrk"} and y.types[0].dtype != "bool":
                return y._replace(role=Role.SUM, priors=self._priors(addends))
            if name in _REDUCTIONS:
                return y._replace(fault=MEAN if name == "mean" else REDUCTION.format(name))
            return mixed
        if (y := self.as_rows(y, first.run)).fault:
            return mixed
        if name == "reshape":
            run = _run_after_reshape(first, y, self.lengths[0])
            return y._replace(run=run) if run else mixed
        keeps_extent = y.types[0].shape[y.axes[0]] == first.types[0].shape[first.axes[0]]
        return y if keeps_extent or (name == "concatenate" and len(rows) == len(xs)) else mixed

    def _priors(self, terms: Sequence[int]) -> frozenset[int]:
        """Those of the total of these sums and shared values."""
        xs = {var: self.values[var] for var in terms}
        shared = [var for var, x in xs.items() if x.role is Role.SHARED and not x.is_zero]
        return frozenset(shared).union(*(x.priors for x in xs.values()))

    def _of_sums(self, name: str, variables: Sequence[int], y: Value) -> Value:
        sums = [i for i, var in enumerate(variables) if self.values[var].role is Role.SUM]
        terms: Sequence[int] = (
            range(len(variables)) if name in _LINEAR else _LINEAR_IN.get(name, ())
        )
        if name in _SOLVES - {"lstsq"}:
            terms = (1,)
        elif name in _EINSUMS or name == "multiply":
            terms = sums[:1]
        elif name in _PRODUCTS:
            terms = [min(sums[0], 1), *range(2, len(variables))]

        dtype = y.types[0].dtype
        rounds = name == "astype" and "float" not in dtype and "complex" not in dtype
        if not set(terms).issuperset(sums) or y.axes or rounds:
            return y._replace(fault=FINISHED_SUM.format(name))
        priors = self._priors([variables[i] for i in terms])
        factors = [var for i, var in enumerate(variables) if priors and i not in terms]
        return y._replace(role=Role.SUM, priors=priors.union(factors))
