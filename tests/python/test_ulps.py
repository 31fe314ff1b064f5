"""Each function's error against mpmath is within the bound that the manual states."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

from conftest import Gpu
from functions import MP, apply_all, in_mpmath, least_size

COUNT = 400  # of the samples from each range
PAGE = (Path(__file__).parents[2] / "docs/elementwise.md").read_text()
BOUNDS = {
    name: {"cpu": int(cpu), "gpu": int(gpu)}
    for names, cpu, gpu in re.findall(r"^\| (`.*`) \| (\d+) \| (\d+) \|$", PAGE, re.M)
    for name in re.findall(r"`(\w+)`", names)
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def samples(name, dtype):
    """Each function has three ranges of arguments."""
    rng, info = np.random.default_rng(list(name.encode())), np.finfo(dtype)
    least, most, eps = float(info.smallest_subnormal), float(info.max), float(info.eps)
    overflow = np.log(most)

    def even(low, high):
        return rng.uniform(low, high, COUNT)

    def spread(low=least, high=most):
        return np.exp2(even(np.log2(low), np.log2(high) - 1e-6))

    def signed(x):
        return x * rng.choice([-1, 1], COUNT)

    def anywhere():
        return signed(spread())

    def near_one():
        return 1 + signed(spread(eps, 0.5))

    match name:
        case "sqrt" | "log" | "log2" | "log10":
            return [[spread(), even(0, 4), near_one()]]
        case "log1p":
            return [[spread(), even(-1, 2), -spread(high=1)]]
        case "exp" | "expm1" | "sinh" | "cosh" | "tanh" | "expit":
            return [[even(-1.2 * overflow, 1.01 * overflow), even(-3, 3), signed(spread(high=30))]]
        case "exp2":
            return [[even(-1.8 * overflow, 1.5 * overflow), even(-3, 3), signed(spread(high=30))]]
        case "sin" | "cos" | "tan":
            return [[anywhere(), even(-10, 10), np.rint(spread(1, 2.0**42)) * (np.pi / 2)]]
        case "asin" | "acos" | "atanh":
            return [[even(-1, 1), signed(spread(high=1)), signed(1 - spread(eps, 0.5))]]
        case "acosh":
            return [[spread(1), even(1, 4), 1 + spread(eps, 1)]]
        case "erf" | "erfc":
            return [[even(-6, 1.1 * np.sqrt(overflow)), even(-2, 2), signed(spread(high=1))]]
        case "gammaln" | "digamma":
            zeros = rng.choice([1, 2] if name == "gammaln" else [1.4616321449683622], COUNT)
            return [[spread(), even(-20, 20), zeros * near_one()]]
        case "logit":
            return [[spread(high=1), 1 - spread(eps, 1), near_one() / 2]]
        case "pow":
            bases = [spread(), near_one(), even(-10, 10)]
            wide = [even(-1.2, 1.01) * overflow / np.log(x.astype(dtype)) for x in bases[:2]]
            return [bases, [*wide, np.where(bases[2] < 0, np.rint(even(-9, 9)), even(-9, 9))]]
        case "hypot" | "atan2":
            scale = spread(1e3 * least, most / 4)
            return [[anywhere(), even(-3, 3), even(-3, 3) * scale] for _ in "xy"]
        case "fmod" | "remainder":
            y = even(-3, 3).astype(dtype)
            multiples = y * np.rint(spread(1, 4 / eps))
            return [[anywhere(), even(-99, 99), multiples], [anywhere(), even(-3, 3), y]]
        case "logaddexp":
            return [[even(-1e4, 1e4), even(-30, 30), even(-2, 2)] for _ in "xy"]
        case "xlogy":
            return [[anywhere(), even(-3, 3), even(-3, 3)], [spread(), even(0, 4), near_one()]]
        case _:
            return [[anywhere(), even(-4, 4), np.rint(signed(spread(1, 8 / eps))) / 2]]


def rounded(exact, dtype):
    """Once, even if it is subnormal."""
    info = np.finfo(dtype)
    step = max(int(MP.mag(exact)) - 1 if exact else 0, info.minexp) - info.nmant
    return dtype(float(MP.ldexp(MP.nint(MP.ldexp(exact, -step)), step)))


@functools.cache
def cases(dtype):
    """By name, the arguments and the correctly rounded results."""
    arguments = {
        name: [np.concatenate(ranges).astype(dtype) for ranges in samples(name, dtype)]
        for name in BOUNDS
    }
    return arguments, {
        name: np.array(
            [
                rounded(in_mpmath(name)(*map(MP.mpf, point)), dtype)
                for point in np.transpose(args).tolist()
            ]
        )
        for name, args in arguments.items()
    }


def rank(x):
    """Neighbouring floats get neighbouring integers."""
    magnitude = np.abs(x).view(f"i{x.itemsize}").astype(object)
    return np.where(np.signbit(x), -magnitude, magnitude)


def ulps(name, x, got, want):
    floor = least_size(name, x)
    absolute = np.abs(got - want) / np.spacing(np.asarray(floor, want.dtype))
    return np.where(np.abs(want) < floor, absolute, np.abs(rank(got) - rank(want)).astype(float))


def check(backend, dtype, part):
    arguments, wanted = cases(dtype)
    arguments = {name: [x[part].copy() for x in args] for name, args in arguments.items()}
    too_large = {}
    for name, got in apply_all(backend, arguments).items():
        errors = ulps(name, arguments[name][0], got, wanted[name][part])
        if not errors.max() <= BOUNDS[name]["gpu" if isinstance(backend, Gpu) else "cpu"]:
            too_large[name] = errors.max(), [x[errors.argmax()] for x in arguments[name]]
    assert too_large == {}


def test_the_manual_has_its_table():
    assert {"sqrt", "sin", "pow", "atan2", "digamma", "xlogy"} <= set(BOUNDS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_errors(backend, dtype):
    check(backend, dtype, slice(None))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_errors_in_scalar_lanes(backend, dtype):
    if isinstance(backend, Gpu):
        pytest.skip("a GPU has one kind of lane")
    for start in range(0, 3 * COUNT, 50):
        check(backend, dtype, slice(start, start + 2))
