"""The rows of the primitives that work entry by entry."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from lamina import _elementwise as each
from lamina import special
from lamina._creation import ones_like, zeros_like
from lamina._partition import Role
from lamina._trace import Tracer
from lamina.jax._table.rows import Refusal, constant, row

_SAME_NAME = (
    *("abs", "ceil", "floor", "nextafter", "square", "sqrt", "cbrt"),
    *("real", "imag"),
    *("exp", "exp2", "expm1", "log", "log1p", "log2"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(each, name) for name in _SAME_NAME},
    "add": each.add,
    "add_any": each.add,
    "sub": each.subtract,
    "mul": each.multiply,
    "neg": each.negative,
    "max": each.maximum,
    "min": each.minimum,
    "eq": each.equal,
    "ne": each.not_equal,
    "lt": each.less,
    "le": each.less_equal,
    "gt": each.greater,
    "ge": each.greater_equal,
    "and": each.bitwise_and,
    "or": each.bitwise_or,
    "xor": each.bitwise_xor,
    "not": each.bitwise_invert,
    "complex": each.from_parts,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "is_finite": each.isfinite,
    "logistic": special.expit,
    "erf": special.erf,
    "erfc": special.erfc,
}


def _without_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*operands)


for name, function in _FUNCTIONS.items():
    row(name)(_without_options(function))


@row("copy", "stop_gradient", role=Role.VIEW)
def identity(x: Tracer) -> Tracer:
    """JAX takes the derivatives, before a jaxpr gets here."""
    return x


@row("conj")
def conj(x: Tracer, *, input_dtype: Any = None) -> Any:
    return each.conj(x)


@row("sign")
def sign(x: Tracer) -> Any:
    """-0 stays as it is."""
    return each.where(x == 0, x, each.sign(x))


@row("lgamma")
def lgamma(x: Tracer) -> Any:
    return special.gammaln(each.where(x == -np.inf, np.inf, x))


@functools.cache
def _digamma_of_zero() -> float:
    """It is NaN in some versions of JAX, and an infinity in others."""
    with jax.ensure_compile_time_eval():
        return float(jax.lax.digamma(np.float32(0)))


@row("digamma")
def digamma(x: Tracer) -> Any:
    return each.where(x == 0, _digamma_of_zero(), special.digamma(x))


@row("rsqrt")
def rsqrt(x: Tracer) -> Any:
    return 1.0 / each.sqrt(x)


@row("pow")
def power(x: Tracer, y: Tracer) -> Any:
    return each.pow(x, y.astype(x.dtype))


@row("integer_pow")
def integer_power(x: Tracer, *, y: int) -> Any:
    if y < 0:
        return 1.0 / integer_power(x, y=-y)
    if y < 2:
        return x if y else ones_like(x)
    even = each.square(integer_power(x, y=y // 2))
    return even * x if y % 2 else even


@row("rem")
def remainder(x: Tracer, y: Tracer) -> Any:
    return each.where(y == 0, x, each.fmod(x, y)) if x.is_integer else each.fmod(x, y)


@row("div")
def divide(x: Tracer, y: Tracer) -> Any:
    """Integers round toward 0, and dividing one by 0 sets all its bits."""
    if not x.is_integer:
        return x / y
    return each.where(y == 0, ~zeros_like(x), (x - each.fmod(x, y)) // y)


@row("round")
def round_(x: Tracer, *, rounding_method: Any) -> Any:
    if rounding_method == jax.lax.RoundingMethod.TO_NEAREST_EVEN:
        return each.rint(x)
    whole = each.trunc(x)
    return each.where(abs(x - whole) >= 0.5, whole + each.sign(x), whole)


@row("clamp")
def clamp(low: Tracer, x: Tracer, high: Tracer) -> Any:
    return each.minimum(each.maximum(x, low), high)


@row("select_n")
def select(which: Tracer, *cases: Tracer) -> Any:
    if which.dtype == bool:
        return each.where(which, cases[-1], cases[0])
    chosen = cases[0]
    for i, case in enumerate(cases[1:], 1):
        chosen = each.where(which >= i, case, chosen)
    return chosen


@row("convert_element_type")
def convert(x: Tracer, *, new_dtype: np.dtype[Any]) -> Any:
    """A float beyond an integer's range gives the nearer end, and NaN gives 0."""
    if x.dtype.kind == "c" and new_dtype.kind != "c":
        if new_dtype.kind != "f":
            raise Refusal(f"a complex value is converted to {new_dtype}")
        x = x.real
    if x.dtype.kind != "f" or new_dtype.kind not in "iu":
        return x.astype(new_dtype)
    low, high = np.iinfo(new_dtype).min, np.iinfo(new_dtype).max
    within = each.where((x > float(low)) & (x < float(high)), x, 0.0).astype(new_dtype)
    at_least = each.where(x <= float(low), constant(low, new_dtype), within)
    return each.where(x >= float(high), constant(high, new_dtype), at_least)
