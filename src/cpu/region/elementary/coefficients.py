"""Writes coefficients.h. Run it from this folder, with mpmath, and then clang-format the result."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

mp.mp.dps = 120
NODES = 96

Function = Callable[[mp.mpf], mp.mpf]


class Fit(NamedTuple):
    """A polynomial in t. Its error times the weight is the relative error of its user's result."""

    name: str
    comment: str
    interval: tuple[float, float]
    function: Function
    weight: Function


def odd_tail(name: str, text: str, f: Function, end: float) -> Fit:
    """For f(x) = x + x³ p(x²)."""
    return Fit(
        name,
        f"{text} = x + x^3 p(x^2), for |x| up to {end}.",
        (0, end**2),
        lambda t: (f(mp.sqrt(t)) / mp.sqrt(t) - 1) / t,
        lambda t: t**1.5 / f(mp.sqrt(t)),
    )


def atanh_tail(t: mp.mpf) -> mp.mpf:
    return 2 * (mp.atanh(mp.sqrt(t)) / mp.sqrt(t) - 1) / t


def scaled_erfc(t: mp.mpf) -> mp.mpf:
    u = t + 0.25
    x = 1 / u - 2
    return mp.erfc(x) * mp.exp(x * x) / u


def gammaln_factor(t: mp.mpf) -> mp.mpf:
    return mp.loggamma(t + 2) / (t * (t + 1))


def stirling_tail(t: mp.mpf) -> mp.mpf:
    x = 1 / mp.sqrt(t)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def fits(bits: int) -> list[Fit]:
    erf_end, erfc_end = (4, 10.1) if bits == 24 else (6, 27.3)
    return [
        Fit(
            "EXP_TAIL",
            "exp x = 1 + x + x^2 p(x), for |x| up to half of log 2.",
            (-0.347, 0.347),
            lambda t: (mp.expm1(t) - t) / t**2,
            lambda t: t**2 / abs(mp.expm1(t)),
        ),
        odd_tail("SINH_TAIL", "sinh x", mp.sinh, 1),
        Fit(
            "ATANH_TAIL",
            "2 atanh x = 2 x + x^3 p(x^2), for |x| up to 3 - sqrt 8.",
            (0, 0.1716**2),
            atanh_tail,
            lambda t: t / 2,
        ),
        Fit(
            "LONG_ATANH_TAIL",
            "The same, with all the digits of p itself.",
            (0, 0.1716**2),
            atanh_tail,
            lambda t: 0.25 / atanh_tail(t),
        ),
        Fit(
            "CBRT_GUESS",
            "cbrt(1 + x) = p(x) to half the digits, for 1 + x within a factor of sqrt 2 of 1.",
            (-0.293, 0.415),
            lambda t: mp.cbrt(1 + t),
            lambda t: mp.mpf(2) ** (-bits // 2) / mp.cbrt(1 + t),
        ),
        odd_tail("SIN_TAIL", "sin x", mp.sin, 0.795),
        Fit(
            "COS_TAIL",
            "cos x = 1 + x^2 p(x^2), for |x| up to 0.795.",
            (0, 0.795**2),
            lambda t: (mp.cos(mp.sqrt(t)) - 1) / t,
            lambda t: t / mp.cos(mp.sqrt(t)),
        ),
        odd_tail("ASIN_TAIL", "asin x", mp.asin, 0.5),
        odd_tail("ATAN_TAIL", "atan x", mp.atan, 1),
        Fit(
            "ERF_TAIL",
            "erf x = x + x p(x^2), for |x| up to 1.",
            (0, 1),
            lambda t: mp.erf(mp.sqrt(t)) / mp.sqrt(t) - 1,
            lambda t: mp.sqrt(t) / mp.erf(mp.sqrt(t)),
        ),
        Fit(
            "LOG_ERFC",
            f"erf(1 + x) = 1 - exp p(x), for x from 0 to {erf_end - 1}.",
            (0, erf_end - 1),
            lambda t: mp.log(mp.erfc(1 + t)),
            lambda t: mp.erfc(1 + t) + mp.mpf(2) ** -bits,
        ),
        Fit(
            "SCALED_ERFC",
            f"erfc x = exp(-x^2) u p(u - 1/4), with u = 1 / (x + 2), for x from 1/2 to {erfc_end}.",
            (1 / (erfc_end + 2) - 0.25, 0.15),
            scaled_erfc,
            lambda t: 1 / scaled_erfc(t),
        ),
        Fit(
            "GAMMALN_FACTOR",
            "gammaln(2 + x) = x (1 + x) p(x), for |x| up to 1.",
            (-1, 1),
            gammaln_factor,
            lambda t: 1 / gammaln_factor(t),
        ),
        Fit(
            "STIRLING_TAIL",
            "gammaln x = (x - 1/2) log x - x + log(2 pi) / 2 + p(1 / x^2) / x, for x from 3 on.",
            (0, 1 / 9),
            stirling_tail,
            lambda t: mp.sqrt(t) / mp.loggamma(1 / mp.sqrt(t)),
        ),
    ]


def rounded(x: mp.mpf, bits: int) -> mp.mpf:
    with mp.workprec(bits):
        return +x


def least_squares(rows: mp.matrix, values: mp.matrix, bits: int) -> mp.matrix:
    """Rounds the unknowns from the last to the first, so that each makes up for those before."""
    lower = mp.cholesky(rows.T * rows)
    rest = mp.lu_solve(lower, rows.T * values)
    solution = mp.zeros(rows.cols, 1)
    for i in reversed(range(rows.cols)):
        solution[i] = rounded(rest[i] / lower[i, i], bits)
        rest -= lower[i, :].T * solution[i]
    return solution


def coefficients(fit: Fit, bits: int) -> list[mp.mpf]:
    """The fewest whose error is within a rounding's. Least squares at Chebyshev's nodes comes
    within a bit of the best polynomial."""
    start, end = fit.interval
    turns = [mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES)) for i in range(NODES)]
    nodes = [(start + end + (end - start) * turn) / 2 for turn in turns]
    weights = [fit.weight(t) for t in nodes]
    values = mp.matrix([w * fit.function(t) for t, w in zip(nodes, weights, strict=True)])
    for terms in count(2):
        powers = range(terms - 1, -1, -1)
        rows = mp.matrix([[w * t**p for p in powers] for t, w in zip(nodes, weights, strict=True)])
        solution = least_squares(rows, values, bits)
        if mp.norm(rows * solution - values, mp.inf) < 0.75 * mp.mpf(2) ** -bits:
            break
    return list(solution)[::-1]


def parts_of(x: mp.mpf, bits: int, how_many: int) -> list[mp.mpf]:
    first = rounded(x, bits)
    return [first, *parts_of(x - first, bits, how_many - 1)] if how_many else []


def array(name: str, comment: str, numbers: list[mp.mpf], bits: int) -> str:
    texts = (f"{float(x):#.9g}F" if bits == 24 else repr(float(x)) for x in numbers)
    return f"/* {comment} */\nstatic const element {name}[] = {{{', '.join(texts)}}};\n"


def arrays(bits: int) -> str:
    half_pi = array("HALF_PI", "Their sum is pi / 2.", parts_of(mp.pi / 2, bits, 3), bits)
    fitted = (array(fit.name, fit.comment, coefficients(fit, bits), bits) for fit in fits(bits))
    return "".join([half_pi, *fitted])


Path("coefficients.h").write_text(
    f"""/* Written by coefficients.py. Each polynomial p has its constant first. */
#ifndef LAM_CPU_REGION_ELEMENTARY_COEFFICIENTS_H
#define LAM_CPU_REGION_ELEMENTARY_COEFFICIENTS_H

#if ELEMENT_BYTES == 4

{arrays(24)}
#else

{arrays(53)}
#endif

#endif
"""
)
