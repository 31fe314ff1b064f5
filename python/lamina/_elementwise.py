"""NumPy's elementwise functions. A scalar never widens the dtype of an array that it meets."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from lamina import _host
from lamina._arguments import Array
from lamina._core import operation
from lamina._dispatch import moved
from lamina._kinds import imported, kind_of
from lamina._recording import type_of
from lamina._trace import SCALARS, Tracer, apply, has_tracer

_astype = operation("astype")
_clip = operation("clip")
_round = operation("round")
_where = operation("where")

# A scalar takes the dtype of an array of its own rank here, or of a higher one.
_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def with_weak_scalars(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Gives the scalars the dtype of the arrays. A graph does the same by itself."""
    if not any(isinstance(value, SCALARS) for value in values) or has_tracer(values):
        return values
    values = tuple(map(imported, values))
    arrays = [(kind, value) for value in values if (kind := kind_of(value))]
    if not arrays:
        return values
    kind, array = arrays[0]
    name = kind.dtype_of(array)
    _host.code_named(name)  # refuses what is no number
    dtype = np.dtype("float32" if name == "bfloat16" else name)

    def weakened(scalar: Any) -> Any:
        if _KINDS[np.asarray(scalar).dtype.kind.replace("O", "i")] > _KINDS[dtype.kind]:
            return np.complex64(scalar) if dtype in (np.float16, np.float32) else scalar
        if dtype.kind in "iu" and _host.is_wider(scalar, dtype):
            return scalar
        if name == "bfloat16":
            return astype(kind.adopt(float(scalar), kind.gpu_of(array)), name)
        return dtype.type(scalar)

    return tuple(weakened(value) if isinstance(value, SCALARS) else value for value in values)


class Unary(Protocol):
    def __call__(self, x: Array, /, out: Array | None = None) -> Array: ...


class Binary(Protocol):
    def __call__(self, a: Array, b: Array, /, out: Array | None = None) -> Array: ...


def _unary(name: str, summary: str) -> Unary:
    run = operation(name)

    def function(x: Array, /, out: Array | None = None) -> Array:
        return run((x,), out, True)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


def _binary(name: str, summary: str) -> Binary:
    run = operation(name)

    def function(a: Array, b: Array, /, out: Array | None = None) -> Array:
        return run(with_weak_scalars((a, b)), out, True)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


negative = _unary("negative", "-x.")
positive = _unary("positive", "+x.")
abs = _unary("abs", "The magnitude of each entry. Its slope at 0 is 0.")
sign = _unary("sign", "-1, 0 or 1 for each entry; or for a complex one, x / abs(x).")
floor = _unary("floor", "Each entry, rounded down.")
ceil = _unary("ceil", "Each entry, rounded up.")
trunc = _unary("trunc", "Each entry, rounded towards 0.")
rint = _unary("rint", "The nearest whole number, as a float; of two, the even one.")
real = _unary("real", "The real part of each entry.")
imag = _unary("imag", "The imaginary part of each entry.")
conj = _unary("conj", "The complex conjugate of each entry.")
angle = _unary("angle", "Each entry's angle in the complex plane, from -pi to pi.")
square = _unary("square", "x * x.")
reciprocal = _unary("reciprocal", "1 / x, which for integers is rounded towards 0.")
sqrt = _unary("sqrt", "The square root of each entry.")
cbrt = _unary("cbrt", "The cube root of each entry.")
exp = _unary("exp", "The exponential of each entry.")
exp2 = _unary("exp2", "2 ** x.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near 0.")
log = _unary("log", "The natural logarithm of each entry.")
log2 = _unary("log2", "The logarithm of each entry, to base 2.")
log10 = _unary("log10", "The logarithm of each entry, to base 10.")
log1p = _unary("log1p", "log(1 + x), accurate near 0.")
sin = _unary("sin", "The sine of each entry.")
cos = _unary("cos", "The cosine of each entry.")
tan = _unary("tan", "The tangent of each entry.")
asin = _unary("asin", "The inverse sine of each entry.")
acos = _unary("acos", "The inverse cosine of each entry.")
atan = _unary("atan", "The inverse tangent of each entry.")
sinh = _unary("sinh", "The hyperbolic sine of each entry.")
cosh = _unary("cosh", "The hyperbolic cosine of each entry.")
tanh = _unary("tanh", "The hyperbolic tangent of each entry.")
asinh = _unary("asinh", "The inverse hyperbolic sine of each entry.")
acosh = _unary("acosh", "The inverse hyperbolic cosine of each entry.")
atanh = _unary("atanh", "The inverse hyperbolic tangent of each entry.")
isnan = _unary("isnan", "Whether each entry is NaN.")
isinf = _unary("isinf", "Whether each entry is infinite.")
isfinite = _unary("isfinite", "Whether each entry is neither infinite nor NaN.")
signbit = _unary("signbit", "Whether each entry has a minus sign, as -0.0 has.")
logical_not = _unary("logical_not", "Whether each entry is 0.")

add = _binary("add", "a + b.")
subtract = _binary("subtract", "a - b.")
multiply = _binary("multiply", "a * b.")
divide = _binary("divide", "a / b.")
floor_divide = _binary("floor_divide", "a // b.")
remainder = _binary("remainder", "a % b, which has the sign of b.")
fmod = _binary("fmod", "The remainder of a / b that has the sign of a.")
power = _binary("power", "a ** b. An integer has no negative power.")
pow = _binary("pow", "a ** b, as `power`.")
hypot = _binary("hypot", "sqrt(a**2 + b**2), without overflow. Its slopes at the origin are 0.")
atan2 = _binary("atan2", "The angle of the point (b, a), from -π to π.")
logaddexp = _binary("logaddexp", "log(exp(a) + exp(b)), without overflow.")
copysign = _binary("copysign", "The magnitude of a, with the sign of b.")
nextafter = _binary("nextafter", "The number that follows a in its dtype, towards b.")
maximum = _binary(
    "maximum", "The larger of a and b, or NaN if either is. A tie shares the gradient."
)
minimum = _binary(
    "minimum", "The smaller of a and b, or NaN if either is. A tie shares the gradient."
)
equal = _binary("equal", "a == b.")
not_equal = _binary("not_equal", "a != b.")
less = _binary("less", "a < b.")
less_equal = _binary("less_equal", "a <= b.")
greater = _binary("greater", "a > b.")
greater_equal = _binary("greater_equal", "a >= b.")
logical_and = _binary("logical_and", "Whether neither a nor b is 0.")
logical_or = _binary("logical_or", "Whether a or b is not 0.")
logical_xor = _binary("logical_xor", "Whether just one of a and b is 0.")

# These are public in lamina.special.
erf = _unary("erf", "The error function of each entry.")
erfc = _unary("erfc", "1 - erf(x), accurate for a large x.")
gammaln = _unary("gammaln", "log |Γ(x)|.")
digamma = _unary("digamma", "The derivative of `gammaln`.")
expit = _unary("expit", "1 / (1 + exp(-x)), the logistic sigmoid.")
logit = _unary("logit", "log(x / (1 - x)), which undoes `expit`.")
xlogy = _binary("xlogy", "a * log(b); but 0 where a is, unless b is NaN.")


def is_complex(x: Array) -> bool:
    """Whether an array of any kind, or a tracer, has a complex dtype."""
    if isinstance(x, Tracer):
        return "complex" in x.dtype_name
    kind = kind_of(x := imported(x))
    return "complex" in kind.dtype_of(x) if kind else bool(np.iscomplexobj(x))


def from_parts(real: Tracer, imag: Tracer) -> Tracer:
    """Unlike `real + 1j * imag`, it keeps infinities and the signs of zeros."""
    return apply("complex", [real, imag])[0]


def conjugated(x: Array) -> Array:
    """`conj`; but a real array is not copied."""
    return conj(x) if is_complex(x) else x


def round(x: Array, /, decimals: int = 0, out: Array | None = None) -> Array:
    """x to that many digits after the point. A tie goes to the even digit."""
    return _round((x,), out, True, decimals)


def clip(
    x: Array, /, min: Array | None = None, max: Array | None = None, out: Array | None = None
) -> Array:
    """x, brought between two bounds, either of which may be None. A tie shares the gradient."""
    if min is None:
        return positive(x, out) if max is None else minimum(x, max, out)
    if max is None:
        return maximum(x, min, out)
    return _clip(with_weak_scalars((x, min, max)), out, True)


bitwise_invert = _unary("bitwise_invert", "~x: each bit flipped.")
bitwise_and = _binary("bitwise_and", "a & b: the bits that are set in both.")
bitwise_or = _binary("bitwise_or", "a | b: the bits that are set in either.")
bitwise_xor = _binary("bitwise_xor", "a ^ b: the bits that are set in just one.")
bitwise_left_shift = _binary(
    "bitwise_left_shift", "a << b. A count that is negative, or not below the width, gives 0."
)
bitwise_right_shift = _binary(
    "bitwise_right_shift",
    "a >> b, keeping the sign. A count that is negative, or not below the width, gives 0 or -1.",
)


def where(condition: Array, a: Array, b: Array, /) -> Array:
    """a where the condition holds, and else b. The other cannot spoil a gradient, even if NaN."""
    if has_tracer((condition, a, b)):
        condition = astype(condition, "bool")
    return _where((condition, *with_weak_scalars((a, b))), None, True)


def astype(x: Array, dtype: DTypeLike, /, *, copy: bool = True, device: Any = None) -> Array:
    """x in another dtype. Floats become integers by rounding towards 0.

    With `copy=False`, an array that has the dtype already is returned as it is.
    """
    name = _host.name_of(dtype)
    if isinstance(x, Tracer):
        x = x.astype(name, copy=copy)
    elif copy or not (kind := kind_of(x)) or kind.dtype_of(x) != name:
        x = _astype((x,), None, True, name)
    return x if device is None else moved(x, device)


def widened_for(out: Any, operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """The operands in the dtype of a wider `out`, in which NumPy would add them up."""
    if kind_of(out) is None or has_tracer(operands):
        return operands
    wanted, *given = (type_of(imported(x)).dtype for x in (out, *operands))
    wider = [name for dtype in given if (name := _host.widened(dtype, wanted))]
    if len(wider) < len(given):
        return operands
    triples = zip(operands, given, wider, strict=True)
    return tuple(x if dtype == name else astype(x, name) for x, dtype, name in triples)
