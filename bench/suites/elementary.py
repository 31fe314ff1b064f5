"""Each elementary and special function, fused with a little arithmetic, against jax.jit."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import scipy.special

from ..case import Case, matches, random_array
from ..session import Session, Table
from ..targets import Target

ENTRIES = 1 << 20

Range = tuple[float, float]

# The range of each argument.
RANGES: dict[str, tuple[Range, ...]] = {
    **dict.fromkeys(["sqrt", "log", "log2", "log10", "log1p"], ((0.01, 100),)),
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh", "tanh", "expit"], ((-10, 10),)),
    **dict.fromkeys(["sin", "cos", "tan", "atan", "asinh", "cbrt"], ((-100, 100),)),
    **dict.fromkeys(["asin", "acos", "atanh"], ((-0.99, 0.99),)),
    **dict.fromkeys(["erf", "erfc"], ((-4, 4),)),
    **dict.fromkeys(["acosh"], ((1, 100),)),
    **dict.fromkeys(["gammaln", "digamma"], ((0.1, 20),)),
    **dict.fromkeys(["logit"], ((0.01, 0.99),)),
    **dict.fromkeys(["atan2", "hypot", "logaddexp"], ((-10, 10), (-10, 10))),
    **dict.fromkeys(["remainder", "fmod", "floor_divide", "xlogy"], ((-100, 100), (0.5, 10))),
    **dict.fromkeys(["pow"], ((0.1, 10), (-3, 3))),
}

# These take an instruction or two, so they time the loads and stores around them.
CHEAP: dict[str, tuple[Range, ...]] = {
    **dict.fromkeys(["abs", "floor", "ceil", "trunc", "rint"], ((-100, 100),)),
    **dict.fromkeys(["copysign"], ((-10, 10), (-10, 10))),
}


def fused(f: Any, x: Any, *others: Any) -> Any:
    """Halving is exact, so every library gives f the same argument."""
    return f(0.5 * x, *others) * x


def function(name: str, dtype: str) -> Case:
    operands = []
    for seed, (low, high) in enumerate((RANGES | CHEAP)[name]):
        drawn = (high + low + (high - low) * random_array([ENTRIES], "float64", seed)) / 2
        operands.append(np.asarray(drawn if seed else 2 * drawn, dtype))

    is_special = not hasattr(np, name)
    reference = getattr(scipy.special if is_special else np, name)
    lm = import_module("lamina")
    program = lm.compile(partial(fused, getattr(lm.special if is_special else lm, name)))

    def with_jax(jax: Any, *args: Any) -> Any:
        return fused(getattr(jax.scipy.special if is_special else jax.numpy, name), *args)

    return Case(
        operands,
        {"lamina": [lambda lm, *args: program(*args)], "jax": [with_jax]},
        matches(fused(reference, *(x.astype(np.float64) for x in operands)), dtype),
        traffic=(len(operands) + 1) * operands[0].nbytes,
    )


def run(session: Session) -> None:
    note = (
        f"`f(x / 2) * x` or `f(x / 2, y) * x` on {ENTRIES:,} entries, compiled. "
        "Every library allocates its result."
    )
    for title, names, target in [
        ("Elementary functions", RANGES, Target(1, floor=1)),
        ("Rounding and signs", CHEAP, Target()),
    ]:
        cases = {name: partial(function, name) for name in names}
        session.run(Table(title, note, cases, peers=("jax",), targets=[target]))
