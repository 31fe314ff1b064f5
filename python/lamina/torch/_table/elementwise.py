"""The rows of elementwise operators."""

import functools
from collections.abc import Callable
from typing import Any

from lamina import _elementwise as ew
from lamina._trace import Tracer
from lamina.torch._table.rows import Refused, cast, common_dtype, row

_ALIKE = """acos acosh asin asinh atan atan2 atanh ceil cos cosh digamma erf erfc exp exp2 expm1
floor hypot log log10 log1p log2 maximum minimum reciprocal round sin sinh sqrt tan tanh trunc"""

# Each of these works in the dtype of its result.
_MAPS: dict[str, Callable[..., Any]] = {name: getattr(ew, name) for name in _ALIKE.split()} | {
    "neg": ew.negative,
    "_conj_physical": ew.conj,
    "mul.Tensor mul.Scalar": ew.multiply,
    "div.Tensor div.Scalar": ew.divide,
    "lgamma": lambda x: ew.gammaln(ew.where(ew.isinf(x), ew.abs(x), x)),  # +inf at -inf
    "sigmoid": ew.expit,
    "rsqrt": lambda x: ew.reciprocal(ew.sqrt(x)),
    "relu": lambda x: ew.maximum(x, 0),
    "clamp_min clamp_min.Tensor": ew.maximum,
    "clamp_max clamp_max.Tensor": ew.minimum,
    "copysign.Tensor copysign.Scalar": ew.copysign,
    "logical_and": ew.logical_and,
    "logical_or": ew.logical_or,
    "logical_xor": ew.logical_xor,
    "logical_not": ew.logical_not,
    "bitwise_and.Tensor bitwise_and.Scalar": ew.bitwise_and,
    "bitwise_or.Tensor bitwise_or.Scalar": ew.bitwise_or,
    "bitwise_xor.Tensor bitwise_xor.Scalar": ew.bitwise_xor,
    "bitwise_not": ew.bitwise_invert,
}
_COMPARISONS = {
    "eq": ew.equal,
    "ne": ew.not_equal,
    "lt": ew.less,
    "le": ew.less_equal,
    "gt": ew.greater,
    "ge": ew.greater_equal,
}
# Each of these takes its operand as it is.
_TESTS = {"abs": ew.abs, "isnan": ew.isnan, "isinf": ew.isinf, "signbit": ew.signbit}

# PyTorch takes these powers by other functions, which differ from pow at -0 and at -inf.
_POWERS: dict[float, Callable[[Any], Any]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: ew.sqrt,
    -0.5: _MAPS["rsqrt"],
    -1: ew.reciprocal,
    -2: lambda x: ew.reciprocal(x * x),
}


def _map(function: Callable[..., Any], dtype: str, *operands: Any) -> Any:
    return function(*(cast(x, dtype) for x in operands))


def _compare(function: Callable[..., Any], _: str, a: Any, b: Any) -> Any:
    return _map(function, common_dtype(a, b), a, b)


def _test(function: Callable[..., Any], _: str, x: Any) -> Any:
    return function(x)


for _names, _function in _MAPS.items():
    row(_names)(functools.partial(_map, _function))
for _name, _function in _COMPARISONS.items():
    row(f"{_name}.Tensor {_name}.Scalar")(functools.partial(_compare, _function))
for _name, _function in _TESTS.items():
    row(_name)(functools.partial(_test, _function))


def scaled(x: Any, factor: Any, dtype: str) -> Any:
    is_one = not isinstance(factor, Tracer) and factor == 1
    return cast(x, dtype) if is_one else cast(x, dtype) * cast(factor, dtype)


@row("add.Tensor add.Scalar")
def _add(dtype: str, a: Any, b: Any, alpha: Any = 1) -> Any:
    return cast(a, dtype) + scaled(b, alpha, dtype)


@row("sub.Tensor sub.Scalar")
def _subtract(dtype: str, a: Any, b: Any, alpha: Any = 1) -> Any:
    return cast(a, dtype) - scaled(b, alpha, dtype)


@row("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def _power(dtype: str, base: Any, exponent: Any) -> Any:
    is_number = not isinstance(exponent, Tracer)
    if "float" not in dtype and "complex" not in dtype and not (is_number and exponent >= 0):
        raise Refused("an integer may have a negative power")
    if is_number and exponent in _POWERS:
        return _POWERS[exponent](cast(base, dtype))
    return _map(ew.power, dtype, base, exponent)


def _divide(function: Callable[..., Any], dtype: str, a: Any, b: Any) -> Any:
    if "float" not in dtype and (isinstance(b, Tracer) or b == 0):
        raise Refused("an integer may be divided by 0")
    return _map(function, dtype, a, b)


row("remainder.Scalar remainder.Tensor")(functools.partial(_divide, ew.remainder))
row("fmod.Scalar fmod.Tensor")(functools.partial(_divide, ew.fmod))


@row("sgn")
def _direction(dtype: str, x: Any) -> Any:
    return ew.sign(x) if ew.is_complex(x) else _sign(dtype, x)


@row("sign")
def _sign(dtype: str, x: Any) -> Any:
    """It is 0 for NaN."""
    return cast(x > 0, dtype) - cast(x < 0, dtype)


@row("complex")
def _complex(_: str, real: Any, imag: Any) -> Any:
    return ew.from_parts(real, imag)


@row("polar")
def _polar(dtype: str, size: Any, angle: Any) -> Any:
    return ew.from_parts(size * ew.cos(angle), size * ew.sin(angle))


@row("where.self")
def _where(dtype: str, condition: Any, a: Any, b: Any) -> Any:
    return ew.where(condition, cast(a, dtype), cast(b, dtype))


@row("prims.convert_element_type")
def _convert(dtype: str, x: Any, _: Any) -> Any:
    return cast(x, dtype)
