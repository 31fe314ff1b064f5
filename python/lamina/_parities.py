"""The algebra by which a front end proves that the signs of eigenvectors cancel.

Each entry of each value that depends on them has a *parity*: the set of the vectors whose reversal
negates it. A product's is the symmetric difference of its factors', and the terms of a sum must
have the same. If they do not, the signs may show.

Each vector of each matrix has a random number, and a set is the exclusive or of its members'. The
lowest bit is set unless the entry is known to be 0. So an operation that moves entries, or fills in
zeros, does just the same to an array of parities. Those are int64, in NumPy or in PyTorch.
"""

import functools
from typing import Any

EVEN = 1


class SignsShow(Exception):
    pass


def times(a: Any, b: Any) -> Any:
    return (a ^ b | EVEN) * (a & b & EVEN)


def plus(a: Any, b: Any) -> Any:
    if ((a != b) & (a != 0) & (b != 0)).any():
        raise SignsShow
    return a | b


def product(a: Any, b: Any) -> Any:
    """Of matrices, with at least one term."""
    terms = (times(a[..., k, None], b[..., k, None, :]) for k in range(a.shape[-1]))
    return functools.reduce(plus, terms)


def inverse(a: Any) -> Any:
    """Each entry's parity must be that of its row, times that of its column."""
    a = a | EVEN
    if (a[..., :1] ^ a[..., :1, :] ^ a[..., :1, :1] != a).any():
        raise SignsShow
    return a.mT


def determinant(a: Any) -> Any:
    a = inverse(a)
    return functools.reduce(times, (a[..., k, k] for k in range(a.shape[-1])))
