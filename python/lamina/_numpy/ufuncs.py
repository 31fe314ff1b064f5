"""NumPy's and SciPy's ufuncs, and their methods."""

import math
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from lamina import _host
from lamina._numpy.table import store, unsupported, widened_for
from lamina._products import matvec, vecdot
from lamina._trace import Tracer, apply, dropping_nans, sized, traced

_SAME_NAME = (
    "add bitwise_and bitwise_or bitwise_xor cbrt ceil copysign cos cosh divide equal exp exp2 "
    "expm1 floor floor_divide fmod greater greater_equal hypot isfinite isinf isnan less "
    "less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor "
    "matmul matvec maximum minimum multiply negative nextafter not_equal positive power "
    "reciprocal remainder rint sign signbit sin sinh sqrt square subtract tan tanh trunc"
)
_INVERSES = "cos cosh sin sinh tan tan2 tanh"
_SPECIAL = "cbrt erf erfc exp2 expit expm1 gammaln log1p logit xlogy"

# Those that are a row of the operation table.
ROWS = {
    **{f"numpy.{name}": name for name in _SAME_NAME.split()},
    **{f"numpy.arc{name}": f"a{name}" for name in _INVERSES.split()},
    **{f"numpy.{name}": f"bitwise_{name}" for name in ("invert", "left_shift", "right_shift")},
    "numpy.absolute": "abs",
    **{f"scipy.special.{name}": name for name in _SPECIAL.split()},
    "scipy.special.psi": "digamma",
}


def as_float(x: Any) -> Tracer:
    """Integers in the narrowest float that holds them, as a ufunc converts them."""
    y = traced(x)
    is_exact = y.is_integer or y.dtype_name == "bool"
    return y.astype(_host.promoted([y.dtype_name, "float16"])) if is_exact else y


def real(name: str, x: Any) -> Tracer:
    if "complex" in (y := traced(x)).dtype_name:
        raise TypeError(f"numpy.{name} cannot take a complex traced value")
    return y


def _conjugate(x: Any) -> Any:
    if "complex" in (x := traced(x)).dtype_name:
        return x._operate("conj", (x,))
    return x.astype("int8") if x.dtype_name == "bool" else x.copy()


def _float_power(x1: Any, x2: Any) -> Any:
    base = traced(x1)
    return base.astype(_host.promoted([base.dtype_name, "float64"])) ** x2


def _heaviside(x1: Any, x2: Any) -> Any:
    x1 = as_float(real("heaviside", x1))
    return np.where(x1 == 0, x2, np.where(np.isnan(x1), x1, x1 > 0))


def _modf(x: Any) -> Any:
    whole = np.trunc(x := as_float(x))
    with dropping_nans():
        fraction = x - whole
    return np.copysign(np.where(np.isinf(x), 0, fraction), x), whole


def _ignoring_nan(pick: np.ufunc) -> Callable[[Any, Any], Any]:
    def function(x1: Any, x2: Any) -> Any:
        a, b = traced(x1), traced(x2)
        return pick(np.where(np.isnan(a), b, a), np.where(np.isnan(b), a, b))

    return function


COMPOSITIONS: dict[str, Callable[..., Any]] = {
    "numpy.conjugate": _conjugate,
    "numpy.deg2rad": lambda x: as_float(real("deg2rad", x)) * (math.pi / 180),
    "numpy.radians": np.deg2rad,
    "numpy.rad2deg": lambda x: as_float(real("rad2deg", x)) * (180 / math.pi),
    "numpy.degrees": np.rad2deg,
    "numpy.divmod": lambda x1, x2: (np.floor_divide(x1, x2), np.remainder(x1, x2)),
    "numpy.fabs": lambda x: abs(as_float(real("fabs", x))),
    "numpy.float_power": _float_power,
    "numpy.fmax": _ignoring_nan(np.maximum),
    "numpy.fmin": _ignoring_nan(np.minimum),
    "numpy.heaviside": _heaviside,
    "numpy.modf": _modf,
    "numpy.vecdot": lambda x1, x2, axis=-1: vecdot(x1, x2, axis=axis),
    "numpy.vecmat": lambda x1, x2: matvec(traced(x2).mT, traced(x1).conjugate()),
    "scipy.special.log_expit": lambda x: -np.logaddexp(0, -x),
    "scipy.special.ndtr": lambda x: apply("erfc", (x * -math.sqrt(0.5),))[0] / 2,
}

_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
    np.logaddexp: lambda x, axis, keepdims=False: apply(
        "logsumexp", (as_float(x),), (axis if axis is None else np.atleast_1d(axis), keepdims)
    )[0],
}
_UPDATES = {np.add: "add", np.minimum: "min", np.maximum: "max"}
_DEFAULTS = {"casting": "same_kind", "subok": True, "where": True, "dtype": None}


def _name_of(ufunc: np.ufunc) -> str:
    """A ufunc does not know its module, and another library's may have the name of one of these."""
    for module in "numpy", "scipy.special":
        if getattr(sys.modules.get(module), ufunc.__name__, None) is ufunc:
            return f"{module}.{ufunc.__name__}"
    return f"the ufunc {ufunc.__name__}"


def _refuse(name: str, options: dict[str, Any]) -> None:
    if options:
        raise TypeError(f"{name} does not take {', '.join(options)} for a traced value")


def _for_loop(ufunc: np.ufunc, inputs: Any, dtype: Any) -> list[Tracer]:
    """The inputs, in the dtypes that the ufunc itself would compute in."""
    xs = list(map(traced, inputs))
    given = [type(x.dtype.type().item()) if x.is_weak and x.dtype != bool else x.dtype for x in xs]
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature)
    return [x.astype(wanted, copy=False) for x, wanted in zip(xs, loop, strict=False)]


def _call(name: str, ufunc: np.ufunc, inputs: Any, options: dict[str, Any]) -> Any:
    if name not in ROWS and name not in COMPOSITIONS:
        raise unsupported(name)
    dtype = options.pop("dtype", None)
    axis = {"axis": options.pop("axis")} if name == "numpy.vecdot" and "axis" in options else {}
    _refuse(name, options)
    if dtype is not None or (
        name.startswith("scipy.")
        and any(traced(x).dtype_name not in ("float32", "float64") for x in inputs)
    ):
        inputs = _for_loop(ufunc, inputs, dtype)
    if name in COMPOSITIONS:
        return COMPOSITIONS[name](*inputs, **axis)
    first = next((x for x in inputs if isinstance(x, Tracer)), None)
    return sized((traced(inputs[0]) if first is None else first)._operate(ROWS[name], inputs))


def _outer(name: str, ufunc: np.ufunc, inputs: Any, options: dict[str, Any]) -> Any:
    a, b = (traced(sized(x)) for x in inputs)
    return _call(name, ufunc, (a.reshape(a.shape + (1,) * b.ndim), b), options)


def _reduce(name: str, ufunc: np.ufunc, inputs: Any, options: dict[str, Any]) -> Any:
    if ufunc not in _REDUCTIONS:
        raise unsupported(f"{name}.reduce")
    if ufunc is np.logaddexp:
        _refuse(
            f"{name}.reduce", {k: x for k, x in options.items() if k not in ("axis", "keepdims")}
        )
    x = traced(inputs[0])
    return _REDUCTIONS[ufunc](x, **{"axis": 0 if x.shape else None} | options)


def _accumulate(name: str, ufunc: np.ufunc, inputs: Any, options: dict[str, Any]) -> Any:
    x, axis = traced(inputs[0]), options.pop("axis", 0)
    if ufunc in (np.add, np.multiply):
        return (np.cumsum if ufunc is np.add else np.cumprod)(x, axis, **options)
    if ufunc not in _REDUCTIONS:
        raise unsupported(f"{name}.accumulate")
    _refuse(f"{name}.accumulate", options)

    # After each pass, an entry has taken in twice as many of those before it.
    x = np.moveaxis(x.astype(ufunc(x, x).dtype_name), axis, 0)
    for shift in (2**power for power in range(max(len(x) - 1, 0).bit_length())):
        x = np.concatenate([x[:shift], ufunc(x[:-shift], x[shift:])])
    return np.moveaxis(x, 0, axis).copy()


def _at(name: str, ufunc: np.ufunc, inputs: Any, options: dict[str, Any]) -> None:
    if ufunc not in _UPDATES:
        raise unsupported(f"{name}.at")
    x, key, values = inputs
    store(f"{name}.at", x, getattr(traced(x).at[key], _UPDATES[ufunc])(values))


_METHODS = {
    "__call__": _call,
    "outer": _outer,
    "reduce": _reduce,
    "accumulate": _accumulate,
    "at": _at,
}


def call(ufunc: Any, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    name = _name_of(ufunc)
    if method not in _METHODS:
        raise unsupported(f"{name}.{method}")
    if not options:
        return _METHODS[method](name, ufunc, inputs, options)

    outs = options.pop("out", None)
    options.pop("order", None)  # a traced value has no layout
    options = {
        key: x
        for key, x in options.items()
        if not (key in _DEFAULTS and isinstance(x, type(_DEFAULTS[key])) and x == _DEFAULTS[key])
    }
    mask = options.pop("where", None) if outs and method != "reduce" else None
    if outs and method in ("reduce", "accumulate") and "dtype" not in options:
        inputs = [widened_for(outs[0], traced(inputs[0]))]
    has_floats = any(isinstance(x, Tracer) and "float" in x.dtype_name for x in inputs)
    with dropping_nans() if mask is not None and has_floats else nullcontext():
        results = _METHODS[method](name, ufunc, inputs, options)
    if not outs:
        return results

    def write(out: Any, result: Tracer) -> Any:
        if out is None:
            return result
        if mask is not None:
            result = np.where(mask, result, out)
        if method == "__call__" and not ufunc.signature:
            result = np.broadcast_to(result, np.shape(out))
        return store(name, out, result)

    return write(outs[0], results) if ufunc.nout == 1 else tuple(map(write, outs, results))
