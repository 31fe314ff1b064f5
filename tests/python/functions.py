"""The elementwise functions by name, in Lamina and in the libraries that it is compared with."""

import mpmath
import numpy as np
import scipy.special

import lamina as lm

MP = mpmath.mp.clone()
MP.prec = 160

SPECIAL = ["erf", "erfc", "gammaln", "digamma", "expit", "logit", "xlogy"]

_FORMULAS = {
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x * x,
    "trunc": lambda x: MP.sign(x) * MP.floor(abs(x)),
    "rint": MP.nint,
    "cbrt": lambda x: MP.sign(x) * MP.cbrt(abs(x)),
    "exp2": lambda x: 2**x,
    "log2": lambda x: MP.log(x, 2),
    "pow": lambda x, y: MP.re(x**y),
    "remainder": lambda x, y: x % y,
    "fmod": lambda x, y: MP.sign(x) * (abs(x) % abs(y)),
    "logaddexp": lambda x, y: max(x, y) + MP.log1p(MP.exp(-abs(x - y))),
    "gammaln": lambda x: MP.re(MP.loggamma(x)),
    "expit": lambda x: 1 / (1 + MP.exp(-x)),
    "logit": lambda x: MP.log(x / (1 - x)),
    "xlogy": lambda x, y: x * MP.log(y),
}


def in_lamina(name):
    return getattr(lm.special if name in SPECIAL else lm, name)


def in_numpy(name):
    return getattr(scipy.special if name in SPECIAL else np, name)


def in_mpmath(name):
    return _FORMULAS.get(name) or getattr(MP, name)


def least_size(name, x):
    """Where a function crosses 0 as a difference, its error counts in ulps of this at least."""
    return {"logaddexp": 1, "gammaln": 32 * (x < 0), "digamma": 32 * (x < 0)}.get(name, 0)


def apply_all(backend, arguments, wrap=lambda f: f):
    """Each function on its own arguments, by name. A GPU compiles one program faster than many."""
    functions = [wrap(in_lamina(name)) for name in arguments]
    program = lm.compile(lambda args: tuple(f(*x) for f, x in zip(functions, args, strict=True)))
    results = backend.call(program, tuple(map(tuple, arguments.values())))
    return dict(zip(arguments, results, strict=True))
